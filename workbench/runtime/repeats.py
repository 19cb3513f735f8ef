"""Noticing that a traced step copies the same large feed as the step before.

Only feeds that were copied are read again, and only once the step is over, so no span grows.
"""

import zlib
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from workbench.ir.node import tensor_name
from workbench.trace.record import StepRecord
from workbench.trace.span import Span

LEAST_BYTES = 1 << 18
_MARK = ", the same value as in the step before"
_SAMPLES = 4096


def is_repeat(feed: Span) -> bool:
    return feed.detail.endswith(_MARK)


class Repeats:
    """One session's memory of its last traced step. It keeps no fed value alive."""

    def __init__(self) -> None:
        self._digests: dict[str, Hashable] = {}

    def note(
        self, record: StepRecord, feeds: Sequence[str], values: Sequence[Any], again: bool
    ) -> None:
        """Mark the repeats' feed spans. `again` vouches that the values are the last step's."""
        if not record.intervals:  # where copies are
            return
        copied = {
            span.name
            for span, _, _, nbytes in record.intervals
            if nbytes >= LEAST_BYTES and span.kind == "copy"
        }
        before = self._digests
        self._digests = digests = {
            name: before[name] if again and name in before else _digest(value)
            for name, value in zip(map(tensor_name, feeds), values, strict=True)
            if name in copied and isinstance(value, np.ndarray) and not value.dtype.hasobject
        }
        if not (repeats := {name for name in digests if before.get(name) == digests[name]}):
            return

        def marked(span: Any) -> Any:
            is_repeated = span is not None and span.kind == "feed" and span.name in repeats
            return span._replace(detail=span.detail + _MARK) if is_repeated else span

        record.laps = [([*map(marked, lap[0])], *lap[1:]) for lap in record.laps]
        record.intervals = [(marked(entry[0]), *entry[1:]) for entry in record.intervals]


def _digest(value: Any) -> Hashable:
    """The sum sees a change of any one element, at memory's speed. The sample sees a shuffle."""
    data = np.asarray(value).ravel("K").view(np.uint8)
    whole = data.size // 8 * 8
    words = data[:whole].view(np.uint64)
    sample = words[:: words.size // _SAMPLES | 1].tobytes() + data[whole:].tobytes()
    return value.shape, value.strides, int(words.sum()), zlib.crc32(sample)

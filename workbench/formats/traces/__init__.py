"""Open a trace file: ours or another program's, Chrome trace JSON or RunMetadata.

events       the slices of time in any Chrome trace
chrome       our own traces, which it also writes
foreign      another program's Chrome trace
tensorflow   TensorFlow's step stats
"""

import gzip
import io
import json
import os
import re
from decimal import Decimal
from typing import Any

from workbench.base.files import as_path
from workbench.errors import InvalidArgumentError, ResourceExhaustedError
from workbench.formats.reading import DAMAGED_GZIP, reading
from workbench.formats.traces.chrome import own_trace
from workbench.formats.traces.events import LATEST_NS
from workbench.formats.traces.foreign import foreign_trace
from workbench.formats.traces.tensorflow import binary_run_metadata, text_run_metadata
from workbench.trace.trace import Trace

MAX_BYTES = 256_000_000
"""After decompression."""
MAX_JSON_VALUES = 20_000_000
"""A value of a few bytes takes up to a hundred in memory, so the size alone is no bound."""

_WHAT_OPENS = (
    "load_trace opens Chrome trace JSON and TensorFlow's RunMetadata. A graph opens with "
    "load_graph, and a profiler's own format must first be exported as a Chrome trace."
)


def load_trace(path: str | os.PathLike[str]) -> Trace:
    """Read Chrome trace JSON, or a RunMetadata in binary or text form, gzipped or not.

    >>> import tempfile
    >>> from pathlib import Path
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "trace.json")
    ...     _ = path.write_text('[{"ph": "X", "name": "sort", "ts": 10, "dur": 2.5}]')
    ...     [(span.name, span.duration_ns) for span in load_trace(path).spans]
    [('sort', 2500)]
    """
    path = as_path(path)
    with reading(path), open(path, "rb") as file:
        return _read(_content(file))


def parse_trace(content: bytes) -> Trace:
    """The trace in a file's content, for a caller that has no disk to read it from."""
    try:
        return _read(_content(io.BufferedReader(io.BytesIO(content))))
    except DAMAGED_GZIP as error:
        raise InvalidArgumentError(f"It is a damaged gzip file: {error}.") from None


def _content(file: io.BufferedReader) -> bytes:
    source = gzip.GzipFile(fileobj=file) if file.peek().startswith(b"\x1f\x8b") else file
    content = source.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ResourceExhaustedError(
            f"It holds more than the limit of {MAX_BYTES // 10**6} MB. Record fewer steps."
        )
    return content


def _read(content: bytes) -> Trace:
    trace = _decoded(content)
    if spans := trace.spans:
        first, last = spans[0].start_ns, max(span.start_ns + span.duration_ns for span in spans)
        if max(-first, last, last - first) >= LATEST_NS - 10**6:  # saving rounds such times
            raise InvalidArgumentError(
                "Its times are damaged: they reach over a century from one another, or from 1970. "
                "Export it again, with times in microseconds."
            )
    return trace


def _decoded(content: bytes) -> Trace:
    """Pick the reader by what the file holds, since names are often wrong."""
    if (trace := binary_run_metadata(content)) is not None:  # first: it too can begin with "\n{"
        return trace
    text = content.decode(json.detect_encoding(content), errors="replace").rstrip()
    if not text:
        raise InvalidArgumentError("The file is empty.")
    if re.match(r"\s*[\[{]", text):
        return _from_json(_parse_json(text))
    if re.search(r"^[ \t]*(step_stats|dev_stats)[ \t:]*[{<]", text, re.MULTILINE):
        return text_run_metadata(text)
    raise InvalidArgumentError(f"This is not a trace, or it is cut short. {_WHAT_OPENS}")


def _parse_json(text: str) -> Any:
    if max(text.count(","), text.count("[") + text.count("{")) > MAX_JSON_VALUES:
        raise ResourceExhaustedError(
            f"It holds more than the limit of {MAX_JSON_VALUES:,} JSON values. Record fewer steps."
        )
    if re.match(r"\s*\[", text):  # the format lets a writer stop without closing the array
        text = text.removesuffix("]").rstrip().removesuffix(",") + "]"
    try:
        # A float cannot hold microseconds since 1970 to the nanosecond.
        return json.loads(text, parse_float=Decimal, strict=False)
    except json.JSONDecodeError as error:
        rest = text[error.pos : error.pos + 8]
        at_end = (len(rest) < 8 and "}" not in rest) or error.msg.startswith("Unterminated")
        raise InvalidArgumentError(
            f"The JSON is {'cut short' if at_end else 'damaged'} at line {error.lineno}, column "
            f"{error.colno} ({error.msg.removesuffix(' starting at')}). Export or copy it again."
        ) from None
    except (RecursionError, ValueError, ArithmeticError):
        raise InvalidArgumentError(
            "The JSON is nested too deeply, or has too long a number, to be a trace."
        ) from None


def _from_json(document: Any) -> Trace:
    events = document.get("traceEvents") if isinstance(document, dict) else document
    if not isinstance(events, list):
        raise InvalidArgumentError(f'This JSON has no list of "traceEvents". {_WHAT_OPENS}')
    if events and not any(isinstance(event, dict) and "ph" in event for event in events):
        raise InvalidArgumentError(f'This JSON list has no event with a "ph". {_WHAT_OPENS}')
    if isinstance(document, dict) and "workbench" in document:
        return own_trace(events, document["workbench"])
    return foreign_trace(events)

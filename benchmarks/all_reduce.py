"""100 small tensors, summed over two devices, with and without the scoped allocator."""

from typing import Any

import numpy as np

import workbench as wb
from benchmarks.contenders import Step
from benchmarks.timing import median_seconds, print_table

_TENSORS, _ELEMENTS = 100, 256


def _contender(devices: tuple[str, str], scoped: bool) -> tuple[Step, int]:
    values = np.random.default_rng().standard_normal((_TENSORS, 2, _ELEMENTS), np.float32)
    sums: list[Any] = []
    with wb.Graph() as g:
        for pair in values:
            parts = []
            for device, value in zip(devices, pair, strict=True):
                with wb.device(device):
                    parts.append(wb.variable(value) * 2)
            sums += wb.all_reduce(parts)
    session = wb.Session(g, cpus=2, emulate=True, scoped_allocator=scoped)
    np.testing.assert_allclose(session.run(sums), np.repeat(2 * values.sum(1), 2, 0))
    copies = sum(span.kind == "copy" for span in session.trace([], targets=sums).spans)
    return session.make_callable([], targets=sums), copies


def all_reduce() -> None:
    gpu = wb.Session(wb.Graph(), emulate=True).devices[-1].label
    rows = []
    for other, label in (("cpu:1", "CPU:1"), ("gpu:0", gpu)):
        (plain, many), (scoped, few) = (_contender(("cpu:0", other), on) for on in (False, True))
        t = median_seconds({"plain": plain, "scoped": scoped})
        times = t["plain"] * 1e6, t["scoped"] * 1e6, t["plain"] / t["scoped"]
        rows.append((f"CPU:0 and {label}", many, few, *times))
    header = ["devices", "copies", "copies, scoped", "µs", "µs, scoped", "speed-up"]
    print_table(f"All-reduce of {_TENSORS} tensors of {_ELEMENTS} floats", header, rows)

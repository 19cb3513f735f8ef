"""Timing contenders side by side, and printing the figures as Markdown tables."""

import random
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

ROUNDS = 21
BATCH_SECONDS = 0.03
SETTLE_SECONDS = 0.15  # BLAS and the peers leave threads spinning for a while after a call


def median_seconds(contenders: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Seconds per call: the median of warm batches, taken in turns and in shuffled order."""
    calls = {}
    for name, function in contenders.items():
        function()
        calls[name] = max(2, round(BATCH_SECONDS / _batch(function, 3)))
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name in random.sample(list(contenders), len(contenders)):
            samples[name].append(_batch(contenders[name], calls[name]))
            _wait_for_other_threads()
    return {name: statistics.median(times) for name, times in samples.items()}


def seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def _batch(function: Callable[[], object], calls: int) -> float:
    function()
    start = time.perf_counter()
    for _ in range(calls):
        function()
    return (time.perf_counter() - start) / calls


def _wait_for_other_threads() -> None:
    deadline = time.perf_counter() + SETTLE_SECONDS
    while time.perf_counter() < deadline:
        used = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used < 0.001:
            return


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

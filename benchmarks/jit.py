"""The JIT beside `jax.jit` and TensorFlow's XLA."""

import statistics
from collections.abc import Iterator, Sequence

from benchmarks.contenders import Contest
from benchmarks.suite import MAIN, OTHERS, Contests
from benchmarks.timing import median_seconds, print_table, seconds
from benchmarks.workloads import Workload, log_sum_exp

_HEADER = ["workload", "JIT", "JIT off", "`jax.jit`", "TF XLA", "copy"]
_HEADER += ["JIT off ÷ JIT", "`jax.jit` ÷ JIT", "XLA ÷ JIT", "JIT ÷ copy"]
_LARGE_FEED = 1 << 20


def steps() -> None:
    print_table("Microseconds per step, JIT on", _HEADER, _rows(MAIN))


def other_steps() -> None:
    print_table("Microseconds per step, other formulas and shapes", _HEADER, _rows(OTHERS))


def _rows(contests: Contests) -> Iterator[Sequence[object]]:
    gains = []
    for name, make in contests.items():
        contest = make()
        contenders = {
            "jit": contest.callable(jit=True),
            "off": contest.callable(),
            "jax": contest.jax(),
            "xla": contest.tensorflow_callable(xla=True),
        }
        t = median_seconds({**contest.checked(contenders), "copy": contest.feeds[0].copy})
        gains.append([t[peer] / t["jit"] for peer in ("off", "jax", "xla")])
        large = contest.feeds[0].nbytes >= _LARGE_FEED
        copy, ratio = (t["copy"] * 1e6, t["jit"] / t["copy"]) if large else ("", "")
        yield name, *(t[key] * 1e6 for key in contenders), copy, *gains[-1], ratio
    means = map(statistics.geometric_mean, zip(*gains, strict=True))
    yield "geometric mean", *[""] * 5, *means, ""


def first_steps() -> None:
    unrelated = Contest(Workload(log_sum_exp, ((5, 7),)))
    unrelated.run(jit=True)(), unrelated.jax()()
    rows = []
    for name, make in MAIN.items():
        contests = [make() for _ in range(7)]
        times = [(seconds(contest.run(jit=True)), seconds(contest.jax())) for contest in contests]
        ours, jax = map(statistics.median, zip(*times, strict=True))
        rows.append((name, ours * 1e3, jax * 1e3, ours / jax))
    header = ["workload", "first JIT step", "JAX's first call", "ratio"]
    print_table("Milliseconds for the first step, planning and compiling included", header, rows)

"""A step without the JIT: its time, its memory, and what tracing adds."""

import tracemalloc
from collections.abc import Iterator, Sequence

from benchmarks.contenders import Step, tensorflow
from benchmarks.suite import MAIN
from benchmarks.timing import median_seconds, print_table


def steps() -> None:
    header = ["workload", "NumPy", "`run`", "callable", "TF `run`", "TF callable", "`jax.jit`"]
    header += ["callable ÷ NumPy", "TF `run` ÷ `run`", "`jax.jit` ÷ `run`", "peak memory ÷ NumPy"]
    print_table("Microseconds per step, JIT off", header, _step_rows())


def _step_rows() -> Iterator[Sequence[object]]:
    for name, make in MAIN.items():
        contest = make()
        contenders = {
            "numpy": contest.numpy(),
            "run": contest.run(),
            "callable": contest.callable(),
            "tf": contest.tensorflow_run(),
            "tf callable": contest.tensorflow_callable(),
            "jax": contest.jax(),
        }
        t = median_seconds(contest.checked(contenders))
        memory = _peak_bytes(contenders["callable"]) / _peak_bytes(contenders["numpy"])
        ratios = t["callable"] / t["numpy"], t["tf"] / t["run"], t["jax"] / t["run"], memory
        yield name, *(seconds * 1e6 for seconds in t.values()), *ratios


def _peak_bytes(step: Step) -> int:
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def tracing() -> None:
    contest, tf, ops = MAIN["chain"](), tensorflow(), 999
    session, y, feeds = contest.graph()
    theirs, their_y, their_feeds = contest.tensorflow_graph()
    full = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    t = median_seconds(
        {
            "off": lambda: session.run(y, feeds),
            "on": lambda: session.trace(y, feeds),
            "read": lambda: session.trace(y, feeds).spans,
            "tf off": lambda: theirs.run(their_y, their_feeds),
            "tf on": lambda: theirs.run(their_y, their_feeds, full, tf.RunMetadata()),
        }
    )
    peer = (t["tf on"] - t["tf off"]) / ops
    added = {"recording": "on", "recording, then reading every span": "read"}
    print_table(
        "Nanoseconds that tracing adds per op, on chain",
        ["", "workbench", "TensorFlow", "TensorFlow ÷ workbench"],
        [
            (label, cost * 1e9, peer * 1e9, peer / cost)
            for label, key in added.items()
            for cost in [(t[key] - t["off"]) / ops]
        ],
    )

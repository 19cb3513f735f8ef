"""Everything that needs a GPU: its tests, its benchmark, and traces of the example graphs.

It needs neither Jupyter nor Node. The exit status is 0 if every part ran and every test and result
was right, whether or not the targets of speed were met.
"""

import argparse
import os
import platform
import subprocess
import sys
import traceback
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import workbench as wb
from benchmarks import gpu_steps
from benchmarks.suite import MAIN, OTHERS
from benchmarks.timing import print_table
from workbench.devices import discovery
from workbench.examples.gallery import GALLERY
from workbench.examples.mlp import mlp_training

ROOT = Path(__file__).parents[1]
# These import Jupyter or Dask, and none of their tests is marked `gpu`.
_LEFT_OUT = (
    "browser",
    "distributed",
    "endurance",
    "server",
    "support",
    "widgets",
    "test_docs.py",
    "test_notebooks.py",
)
_TRACED_STEPS = 10


def main(argv: Sequence[str] | None = None) -> int:
    parts = {"tests": _tests, "benchmark": _benchmark, "traces": _traces}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    parser.add_argument(
        "--out", type=Path, default="gpu-traces", help="for the traces (default: %(default)s)"
    )
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if not (gpus := discovery.find_gpus()).names:
        parser.error(f"there is no GPU. {gpus.problem}")

    import cupy

    print(f"{', '.join(gpus.names)}; CuPy {cupy.__version__}, Python {platform.python_version()}")
    failed = []
    for name in arguments.parts or parts:
        try:
            parts[name](arguments)
        except Exception:  # time on a card is scarce, so the other parts still run
            traceback.print_exc()
            failed.append(name)
    print(f"\nFailed: {', '.join(failed)}." if failed else "\nPassed.")
    return 1 if failed else 0


def pytest_command() -> list[str]:
    ignored = [f"--ignore=tests/{name}" for name in _LEFT_OUT]
    return [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "tests", *ignored]


def _tests(_: argparse.Namespace) -> None:
    sys.stdout.flush()
    subprocess.run(pytest_command(), cwd=ROOT, check=True)


def _benchmark(_: argparse.Namespace) -> None:
    jax = _jax_on_gpu()
    gains = gpu_steps.steps(MAIN, jax)
    gpu_steps.steps(OTHERS, jax)
    shares = gpu_steps.bandwidth(gpu_steps.LARGE)
    targets: list[tuple[str, float | None, float]] = [
        *((f"{name}: share of a copy's bandwidth", share, 0.8) for name, share in shares.items()),
        ("eager CuPy ÷ JIT, geometric mean", gains["eager CuPy"], 3.0),
        ("`jax.jit` ÷ JIT, geometric mean", gains.get("`jax.jit`"), 1.0),
    ]
    rows = [
        (what, least, "", "not measured")
        if value is None
        else (what, least, value, "met" if value >= least else "missed")
        for what, value, least in targets
    ]
    print_table("Targets", ["what", "at least", "measured", "verdict"], rows)


def _jax_on_gpu() -> Any:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or it takes most of the card
    if find_spec("jax"):
        import jax

        if jax.default_backend() == "gpu":
            jax.config.update("jax_default_matmul_precision", "highest")  # float32, as for the rest
            return jax
    print('JAX is left out, since it has no GPU here. To add it: pip install "jax[cuda12]"')
    return None


def _traces(arguments: argparse.Namespace) -> None:
    arguments.out.mkdir(parents=True, exist_ok=True)
    for jit in (False, True):
        for name, trace in _example_traces(jit):
            trace.save(arguments.out / f"{name}{'-jit' * jit}.trace.json")
    print(f"\nSaved the examples' traces in {arguments.out}. wb.load_trace opens them anywhere.")


def _example_traces(jit: bool) -> Iterator[tuple[str, wb.Trace]]:
    for name, start in GALLERY.items():
        graph = start.graph()
        read = {tensor.partition(":")[0] for node in graph for tensor in node.inputs}
        ends = [n.name for n in graph if n.name not in read and not n.op.startswith("Assign")]
        with wb.Session(gpu_steps.on_gpu(graph), gpus=1, jit=jit) as session:
            yield name, session.trace(ends, start.feeds, steps=_TRACED_STEPS)

    training = mlp_training(["gpu:0"])
    with wb.Session(training.graph, gpus=1, jit=jit) as session:
        yield "mlp", session.trace(training.loss, targets=training.step, steps=_TRACED_STEPS)

    matrix = np.random.default_rng(0).random((2048, 2048), np.float32)
    yield "power-iteration-2048", wb.power_iteration(matrix, device="gpu:0", jit=jit).trace


if __name__ == "__main__":
    sys.exit(main())

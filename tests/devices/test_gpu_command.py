"""`python -m benchmarks.gpu`, on the stand-in and small sizes. It checks paths, never times."""

import subprocess
import sys
from functools import partial

import pytest

import workbench as wb
from benchmarks import gpu as command
from benchmarks import gpu_steps, timing
from benchmarks.contenders import Contest
from benchmarks.training import Training
from benchmarks.workloads import Workload, softmax
from workbench.devices import discovery

SMALL = {"softmax": partial(Contest, Workload(softmax, ((8, 64),)))}
pytestmark = pytest.mark.parametrize("gpu", ["cupy stand-in"], indirect=True)


@pytest.fixture
def small(callers_stream, monkeypatch):
    monkeypatch.setattr(command, "MAIN", SMALL | {"train": Training})
    monkeypatch.setattr(command, "OTHERS", SMALL)
    monkeypatch.setattr(command, "_jax_on_gpu", lambda: None)
    monkeypatch.setattr(gpu_steps, "LARGE", SMALL)
    monkeypatch.setattr(gpu_steps, "_SAMPLES", 3)
    monkeypatch.setattr(gpu_steps, "_session", _unfused_training(gpu_steps._session))
    for name, value in {"ROUNDS": 1, "BATCH_SECONDS": 0, "SETTLE_SECONDS": 0}.items():
        monkeypatch.setattr(timing, name, value)


def _unfused_training(session):
    """Compiling its many kernels for the host would take longer than all the rest."""
    return lambda contest, jit: session(contest, jit and not isinstance(contest, Training))


def test_the_benchmark_prints_its_tables_and_never_passes_what_it_did_not_measure(small, capsys):
    assert command.main(["benchmark"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("stand-in") and lines[-1] == "Passed."
    assert sum(line.startswith(("| softmax", "| train")) for line in lines) == 5
    assert "| `jax.jit` ÷ JIT, geometric mean | 1 |  | not measured |" in lines


def test_a_wrong_result_or_a_failed_test_fails_the_command(small, monkeypatch, capsys):
    monkeypatch.setattr(sys.modules["cupy"], "exp", sys.modules["cupy"].cos)
    monkeypatch.setattr(command, "pytest_command", lambda: [sys.executable, "-c", "exit(1)"])
    assert command.main(["tests", "benchmark"]) == 1
    assert capsys.readouterr().out.endswith("Failed: tests, benchmark.\n")


def test_the_traces_show_the_gpu_and_open_again(gpu, tmp_path, monkeypatch):
    record = command._example_traces
    monkeypatch.setattr(command, "_example_traces", lambda jit: () if jit else record(jit))
    monkeypatch.setattr(command, "_TRACED_STEPS", 2)
    assert command.main(["traces", "--out", str(tmp_path / "new")]) == 0
    paths = list((tmp_path / "new").iterdir())
    assert len(paths) == len(command.GALLERY) + 2
    for path in paths:
        assert any(s.kind == "op" and "GPU" in s.device for s in wb.load_trace(path).spans), path


def test_without_a_gpu_it_says_why_and_does_not_pass_by_skipping(gpu, monkeypatch, capsys):
    monkeypatch.setattr(discovery, "find_gpus", lambda: discovery.Gpus(problem="No driver."))
    with pytest.raises(SystemExit, match="2"):
        command.main([])
    assert "there is no GPU. No driver." in capsys.readouterr().err


def test_it_finds_the_gpu_tests_without_jupyter_dask_or_tensorflow(gpu):
    absent = """anywidget ipywidgets IPython jupyter_server jupyterlab nbformat playwright plotly
    distributed tensorflow"""
    arguments = [*command.pytest_command()[3:], "--collect-only", "--assert=plain", "-pno:xdist"]
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({absent.split()})); "
        f"import benchmarks.gpu, pytest; sys.exit(pytest.main({arguments}))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=command.ROOT, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()[-3000:] + done.stderr.decode()
    assert b"test_resident_arrays.py" in done.stdout and b"stand-in" not in done.stdout

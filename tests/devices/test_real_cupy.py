"""Real CuPy with its driver stubbed. That lasts as long as a process, so each test starts one."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import stubbed_driver
from tests.support.cuda_tools import missing

ROOT = Path(__file__).parents[2]


def python(*arguments):
    if not stubbed_driver.FOLDER.is_dir():
        missing("CuPy is not installed; `make test` installs it on Linux for x86-64")
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
    return done.stdout


@pytest.mark.parametrize(
    "tests",
    [
        "tests/devices/test_kernels.py",
        "tests/devices --ignore=tests/devices/test_kernels.py",
        "tests/runtime/test_capturable_ops.py",
    ],
)
def test_the_gpu_tests_pass(tests):
    plugins = "-p tests.support.stubbed_cupy -p no:cacheprovider"
    printed = python(*f"-m pytest {plugins} -q --tb=short -m gpu {tests}".split())
    assert " passed" in printed and " skipped" not in printed, printed


def test_a_card_that_runs_no_kernel_is_reported_and_emulation_works():
    """With only the driver stubbed, CuPy's own search for CUDA's libraries decides the cause."""
    code = """if True:
        from tests.support import stubbed_driver
        stubbed_driver.install_driver()
        import os, workbench as wb
        try:
            wb.Session(wb.Graph(), gpus=1)
        except wb.errors.FailedPreconditionError as error:
            print(error)
        print(wb.Session(wb.Graph(), emulate=True).devices[-1].label, flush=True)
        os._exit(0)
    """
    problem, label = python("-c", code).splitlines()
    assert "card 0 (stubbed driver) cannot run a kernel" in problem
    assert label == "GPU:0 (emulated)"


def test_the_extras_bring_cupy_14_and_cudas_libraries():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for cuda in ("cuda12", "cuda13"):
        assert project["optional-dependencies"][cuda] == [f"cupy-{cuda}x[ctk]>=14"]

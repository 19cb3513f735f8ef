"""The lessons, run as a reader runs them: for the tests, and for their time and memory."""

import os
import re
import tempfile
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
import psutil
from nbclient import NotebookClient

from benchmarks.timing import print_table

ROOT = Path(__file__).resolve().parents[1]
LESSONS = sorted(ROOT.glob("notebooks/*.ipynb"))
MAX_SECONDS = 60
MAX_BYTES = 2e9  # what Binder gives


class Outcome(NamedTuple):
    outputs: list[dict[str, Any]]
    left_running: list[str]  # the command lines of the kernel's children, after the last cell
    peak_bytes: int  # resident, of the kernel and its children together


def read(path: Path) -> Any:
    return nbformat.read(path, as_version=4)  # type: ignore[no-untyped-call]


def prose(notebook: Any) -> str:
    return "\n\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")


def solutions(notebook: Any) -> list[str]:
    """The Python that is hidden in `<details>`, for the reader to paste into a cell."""
    hidden = "\n".join(re.findall(r"<details>.*?</details>", prose(notebook), re.DOTALL))
    return re.findall(r"```python\n(.*?)```", hidden, re.DOTALL)


def sources(notebook: Any) -> list[str]:
    """Every code cell, and then every solution."""
    cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    return cells + solutions(notebook)


def run(cells: Iterable[str]) -> Outcome:
    """Run them in one fresh kernel in an empty folder. An error in a cell raises."""
    v4: Any = nbformat.v4
    notebook = v4.new_notebook(cells=[v4.new_code_cell(source) for source in cells])
    client = NotebookClient(notebook, timeout=4 * MAX_SECONDS)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as profile:
        environment = os.environ | {"PYTHONPATH": str(ROOT), "IPYTHONDIR": profile}
        environment["OPENBLAS_NUM_THREADS"] = "1"  # as in binder/start
        # Under pytest, ipykernel would not show what C code and child processes write to stderr.
        environment.pop("PYTEST_CURRENT_TEST", None)
        if os.name == "posix":  # over TCP, another process may take a port before the kernel does
            client.config.KernelManager.transport = "ipc"
            client.config.KernelManager.ip = os.path.join(profile, "kernel")
        with client.setup_kernel(cwd=folder, env=environment):
            manager: Any = client.km
            kernel = psutil.Process(manager.provisioner.pid)
            with _PeakMemory(kernel) as memory:
                for index, cell in enumerate(notebook.cells):
                    client.execute_cell(cell, index)
            left_running = _children(kernel)
    outputs = [output for cell in notebook.cells for output in cell.outputs]
    return Outcome(outputs, left_running, memory.peak)


def _children(kernel: psutil.Process) -> list[str]:
    """All but multiprocessing's own tracker, which by design lasts as long as its parent."""
    commands = []
    for child in kernel.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            commands.append(" ".join(child.cmdline()))
    return [command for command in commands if "multiprocessing.resource_tracker" not in command]


class _PeakMemory:
    """Looks twenty times a second. Pages that processes share count once for each."""

    def __init__(self, process: psutil.Process) -> None:
        self.peak = 0
        self._process = process
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self) -> "_PeakMemory":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._done.wait(0.05):
            with suppress(psutil.NoSuchProcess):
                family = [self._process, *self._process.children(recursive=True)]
                self.peak = max(self.peak, sum(one.memory_info().rss for one in family))


def lessons() -> None:
    def measure(cells: list[str]) -> tuple[float, int]:
        start = time.perf_counter()
        peak = run(cells).peak_bytes
        return time.perf_counter() - start, peak

    def row(path: Path) -> tuple[object, ...]:
        seconds, peak = measure(sources(read(path)))
        fits = "yes" if seconds < MAX_SECONDS and peak < MAX_BYTES else "NO"
        return path.stem, seconds, seconds / bare_seconds, peak / 1e6, peak / bare_peak, fits

    bare_seconds, bare_peak = measure(["import numpy"])
    print_table(
        "Each lesson with its solutions, beside a kernel that only imports NumPy",
        ["lesson", "seconds", "÷ bare", "peak MB", "÷ bare", "under a minute and 2 GB"],
        map(row, LESSONS),
    )

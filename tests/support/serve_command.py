"""`workbench serve` as a process of its own."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.raw_client import PATIENCE

ROOT = Path(__file__).resolve().parents[2]


@contextmanager
def serving(*options, program=("-m", "workbench"), **popen):
    """The process, once it is ready, with the `target` that it printed."""
    command = [sys.executable, *program, "serve", "--port=0", "--gpus=0", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, **pipes, **popen) as process:
        try:
            process.target = process.stdout.readline().strip()
            assert process.target, process.stderr.read()
            yield process
        finally:
            process.kill()


def assert_stops_cleanly(process, signal):
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal)
    out, err = process.communicate(timeout=PATIENCE)
    assert (process.returncode, out, "Traceback" in err) == (0, "", False), err
    left = psutil.wait_procs(children, timeout=5)[1]
    assert [child for child in left if child.status() != psutil.STATUS_ZOMBIE] == []
    return err

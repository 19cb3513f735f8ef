"""Damaged input gives an error of ours, and never a crash, a hang or a stray warning."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import CORPUS

QUICK = {
    "graph_files": 160,
    "trace_files": 70,
    "matrix_files": 400,
    "array_files": 150,
    "rpc_requests": 80,
}
# Each thread and each arena takes address space, so the cap would depend on the number of cores.
ENVIRONMENT = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}


@pytest.mark.timeout(0)  # each mutant has its own deadline
@pytest.mark.parametrize("subject", QUICK)
def test_damaged(subject):
    count = int(os.environ.get("WORKBENCH_SEEDS", QUICK[subject]))
    corpus = ["--corpus", str(CORPUS)] if CORPUS.is_dir() else []
    child = subprocess.run(
        [sys.executable, "-m", "tests.damage", subject, "0", "--count", str(count), *corpus],
        cwd=Path(__file__).parents[2],
        env=ENVIRONMENT,
        capture_output=True,
        errors="replace",
    )
    lines = [line.split("\t") for line in child.stdout.splitlines()]
    failed = [seed for seed, verdict, *_ in lines if verdict != "fine"]
    if failed:
        replay = " ".join(["python -m tests.damage", subject, failed[0], *corpus, "--keep FOLDER"])
        pytest.fail(
            f"{child.stderr[:6000]}\nThese seeds failed: {' '.join(failed[:50])}\n"
            f"To replay the first: {replay}",
            pytrace=False,
        )
    assert (child.returncode, child.stderr, len(lines)) == (0, "", count)
    if count >= QUICK[subject]:  # damage that is always fatal, or never, would test little
        for stage in importlib.import_module(f"tests.damage.{subject}").STAGES:
            assert 0 < sum(stage in line for line in lines) < count, stage

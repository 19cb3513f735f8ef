"""The manual's examples run, page by page, in order."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/graphs.md",
        "docs/compiler.md",
        "docs/devices.md",
        "docs/numpy.md",
        "docs/profiling.md",
        "docs/predicting.md",
        "docs/sharing.md",
        "docs/clusters.md",
        "docs/debugging.md",
    ],
)
@pytest.mark.filterwarnings("error::workbench.errors.PlacementWarning")
def test_examples(page, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks:
        exec(compile(block, page, "exec"), names)

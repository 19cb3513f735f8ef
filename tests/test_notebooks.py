"""Every lesson runs from top to bottom in a fresh kernel, with no error and no stray warning."""

import os
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


def complaints(notebook, folder):
    """Run `notebook`, and give what it wrote to stderr. An error in a cell raises."""
    client = NotebookClient(notebook, timeout=120, resources={"metadata": {"path": str(folder)}})
    client.execute(env={**os.environ, "PYTHONPATH": str(ROOT), "IPYTHONDIR": str(folder)})
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [output.text for output in outputs if output.get("name") == "stderr"]


def test_there_are_lessons():
    assert NOTEBOOKS


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_lesson_runs_cleanly(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert complaints(notebook, tmp_path) == []


def test_a_warning_would_be_noticed(tmp_path):
    cell = nbformat.v4.new_code_cell("import warnings; warnings.warn('stray')")
    assert "stray" in "".join(complaints(nbformat.v4.new_notebook(cells=[cell]), tmp_path))

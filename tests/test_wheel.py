"""What the wheel holds. It is packed from views that are built already, so this needs no Node."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXTENSION = "share/jupyter/labextensions/dataflow-workbench"


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_it_holds_the_package_the_lessons_and_the_extensions_and_nothing_else(tmp_path):
    if not (ROOT / "workbench/static/views.js").exists():
        pytest.skip("The views are not built: run 'make setup'.")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("workbench", "notebooks", "extension/prefix"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    lessons = {f"notebooks/{path.name}" for path in ROOT.glob("notebooks/[0-9][0-9]-*.ipynb")}
    package = files_in(tmp_path / "workbench") | lessons
    for stray in ("notebooks/Untitled.ipynb", "notebooks/spirals.pb"):
        (tmp_path / stray).touch()

    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    subprocess.run(build, cwd=tmp_path, env=os.environ | {"SKIP_JUPYTER_BUILDER": "1"}, check=True)
    (wheel,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed := tmp_path / "installed")

    (data,), (about,) = installed.glob("*.data/data"), installed.glob("*.dist-info")
    assert {*installed.iterdir()} == {installed / "workbench", data.parent, about}
    assert files_in(installed / "workbench") == package
    assert len(lessons) == 10
    assert files_in(data) == files_in(tmp_path / "extension/prefix")
    assert files_in(data) >= {
        f"{EXTENSION}/package.json",
        "etc/jupyter/jupyter_server_config.d/dataflow-workbench.json",
    }
    assert "workbench = workbench.cli:main" in (about / "entry_points.txt").read_text()

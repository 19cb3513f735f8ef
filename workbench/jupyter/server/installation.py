"""Where the lessons and our two extensions are, found out without importing Jupyter."""

import re
import site
import sysconfig
from pathlib import Path

from workbench.errors import FailedPreconditionError

_PACKAGE = Path(__file__).parents[2]
_NAME = re.compile(r"\d\d-[a-z0-9-]+")  # not "Untitled", nor "03-placement-Copy1"
_PARTS = {
    "JupyterLab": ("share/jupyter/labextensions/dataflow-workbench", "package.json"),
    "server": ("etc/jupyter/jupyter_server_config.d", "dataflow-workbench.json"),
}


def report() -> list[str]:
    """A line for each extension, for `workbench doctor`."""
    prefixes = [Path(sysconfig.get_path("data")), Path(site.getuserbase())]
    lines = []
    for part, (folder, file) in _PARTS.items():
        found = [prefix / folder for prefix in prefixes if (prefix / folder / file).is_file()]
        missing = "not installed. Install the package again, or in the checkout, run: make setup"
        lines.append(f"{part:<20}{f'installed in {found[0]}' if found else missing}")
    return lines


def find_lessons() -> list[Path]:
    """In order. A wheel has them inside the package, and a checkout beside it.

    `make lab` works in the checkout's folder, so that also holds the user's own notebooks.
    """
    for folder in (_PACKAGE, _PACKAGE.parent):
        found = folder.glob("notebooks/*.ipynb")
        if lessons := sorted(path for path in found if _NAME.fullmatch(path.stem)):
            return lessons
    raise FailedPreconditionError("This installation has no notebooks. Install it again.")

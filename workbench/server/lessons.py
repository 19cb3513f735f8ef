"""Where the lessons are, for `workbench lab` and the launcher to copy."""

from pathlib import Path

from workbench.errors import FailedPreconditionError

_PACKAGE = Path(__file__).parents[1]


def find_lessons() -> list[Path]:
    """A wheel has them inside the package, and a checkout beside it."""
    for folder in (_PACKAGE, _PACKAGE.parent):
        if lessons := sorted(folder.glob("notebooks/*.ipynb")):
            return lessons
    raise FailedPreconditionError("This installation has no notebooks. Install it again.")

"""Where the lessons are, for `workbench lab` and the launcher to copy."""

import re
from pathlib import Path

from workbench.errors import FailedPreconditionError

_PACKAGE = Path(__file__).parents[2]
_NAME = re.compile(r"\d\d-[a-z0-9-]+")  # not "Untitled", nor "03-placement-Copy1"


def find_lessons() -> list[Path]:
    """In order. A wheel has them inside the package, and a checkout beside it.

    `make lab` works in the checkout's folder, so that also holds the user's own notebooks.
    """
    for folder in (_PACKAGE, _PACKAGE.parent):
        found = folder.glob("notebooks/*.ipynb")
        if lessons := sorted(path for path in found if _NAME.fullmatch(path.stem)):
            return lessons
    raise FailedPreconditionError("This installation has no notebooks. Install it again.")

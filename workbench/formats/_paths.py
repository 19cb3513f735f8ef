"""A file's path, as its user gave it."""

import os
from pathlib import Path

from workbench.errors import InvalidArgumentError


def as_path(path: str | os.PathLike[str]) -> Path:
    """A leading ~ is a home folder. Where no such user exists, `Path.expanduser` would raise.

    >>> as_path("~draft.pb").name
    '~draft.pb'
    """
    if not isinstance(path, str | os.PathLike):
        raise InvalidArgumentError(f"A file is named by a path, not by a {type(path).__name__}.")
    return Path(os.path.expanduser(path))

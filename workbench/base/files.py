"""A user's path, and saving to it so that a failure leaves the old one whole."""

import os
import shutil
import uuid
from pathlib import Path

from workbench.errors import InvalidArgumentError, NotFoundError, PermissionDeniedError


def as_path(path: str | os.PathLike[str]) -> Path:
    """A leading ~ is a home folder. Where no such user exists, `Path.expanduser` would raise.

    >>> as_path("~draft.pb").name
    '~draft.pb'
    """
    if not isinstance(path, str | os.PathLike):
        raise InvalidArgumentError(f"A file is named by a path, not by a {type(path).__name__}.")
    return Path(os.path.expanduser(path))


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    target = as_path(path).resolve()
    draft = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        with draft.open("xb") as file:
            try:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
                file.close()
                if target.is_file():
                    shutil.copymode(target, draft)
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
    except FileNotFoundError:
        raise NotFoundError(f"Cannot save {path}: create its folder first.") from None
    except OSError as error:
        kind = PermissionDeniedError if isinstance(error, PermissionError) else InvalidArgumentError
        raise kind(f"Cannot save {path}: {error.strerror}. Choose another place.") from None

"""Saving a file so that a failure leaves the old one whole."""

import os
import shutil
import uuid

from workbench.errors import InvalidArgumentError, NotFoundError, PermissionDeniedError
from workbench.formats._paths import as_path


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

"""What can go wrong while reading any user's file, as errors that name the file."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workbench.errors import (
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    UnimplementedError,
)

DAMAGED_GZIP = (EOFError, zlib.error, gzip.BadGzipFile)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        with out_of_memory_explained():
            yield
    except FileNotFoundError:
        raise NotFoundError(f"There is no file {path.absolute()}. Check the path.") from None
    except DAMAGED_GZIP as error:
        raise InvalidArgumentError(f"{path.name} is a damaged gzip file: {error}.") from None
    except OSError as error:
        raise InvalidArgumentError(f"Cannot read {path}: {error.strerror}.") from None
    except (InvalidArgumentError, ResourceExhaustedError, UnimplementedError) as error:
        raise type(error)(f"{path.name}: {error}", node=error.node) from None


@contextmanager
def out_of_memory_explained() -> Iterator[None]:
    """Raise our own error for a MemoryError, which a file within every limit can still cause."""
    try:
        yield
    except MemoryError:
        raise ResourceExhaustedError(
            "Memory ran out. Close other notebooks, or use a machine with more."
        ) from None

"""A file within every limit can still be too much for this machine."""

from collections.abc import Iterator
from contextlib import contextmanager

from workbench.errors import ResourceExhaustedError


@contextmanager
def out_of_memory_explained() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise ResourceExhaustedError(
            "Memory ran out. Close other notebooks, or use a machine with more."
        ) from None

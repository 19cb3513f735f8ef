"""One check serves twice: on static shapes when a node is made, and on arrays when it runs.

So the checks here and in each family raise plain ValueError, and let unknown sizes pass. A session
blames a kernel's error on its node, and `blaming` does the same for a shape rule.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from workbench.errors import UnimplementedError, WorkbenchError
from workbench.ir.registry import Site
from workbench.ir.shapes import Dims, Shape, compatible, merge


@contextmanager
def blaming(site: Site) -> Iterator[None]:
    try:
        yield
    except WorkbenchError:
        raise
    except ValueError as error:
        inputs = ", ".join(map(site.describe, range(len(site.inputs))))
        site.fail(f"cannot work on {inputs}: {error}.")
    except NotImplementedError as error:
        message = f"{site.op} {site.name!r} does not support {error}."
        raise UnimplementedError(message, node=site.name) from None


def of_rank(shape: Shape, rank: int, what: str) -> Dims:
    if shape is None:
        return (None,) * rank
    if len(shape) != rank:
        raise ValueError(f"{what} must have rank {rank}, not {len(shape)}")
    return shape


def agreed(shape: Shape, expected: Shape, what: str) -> Shape:
    """All that is known of a shape that has to be `expected`."""
    if not compatible(shape, expected):
        raise ValueError(f"{what} must have shape {expected}, not {shape}")
    return merge(shape, expected)

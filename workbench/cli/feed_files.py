"""Feeds as a command line gives them: NAME=VALUE, NAME=FILE.npy, or a FILE.npz of many."""

import json
from collections.abc import Sequence
from pathlib import Path

from workbench.errors import InvalidArgumentError
from workbench.formats import npy
from workbench.formats.reading import reading
from workbench.ir.dtypes import Array, as_array
from workbench.ir.shapes import Dims, as_shape


def read_feeds(options: Sequence[str]) -> dict[str, Array]:
    feeds: dict[str, Array] = {}
    for option in options:
        name, equals, text = option.partition("=")
        if not equals and option.endswith(".npz"):
            feeds |= _read_arrays(Path(option), "")
        elif equals and text.endswith(".npy"):
            feeds |= _read_arrays(Path(text), name)
        else:
            try:
                feeds[name] = as_array(json.loads(text), f"The feed for {name!r}")
            except (ValueError, RecursionError):
                raise InvalidArgumentError(
                    f"--feed {option} is not a feed. Write NAME=FILE.npy, NAME=[[1,2],[3,4]], or "
                    "FILE.npz for arrays named after their tensors."
                ) from None
    return feeds


def read_shapes(options: Sequence[str]) -> dict[str, Dims]:
    shapes = {}
    for option in options:
        name, equals, text = option.partition("=")
        sizes = [size.strip() for size in text.split(",") if size.strip()]
        if not equals or not all(size.isdecimal() and len(size) < 20 for size in sizes):
            raise InvalidArgumentError(f"--shape {option} is not a shape. Write NAME=32,784.")
        shapes[name.removesuffix(":0")] = as_shape(map(int, sizes)) or ()
    return shapes


def _read_arrays(path: Path, name: str) -> dict[str, Array]:
    """The array of a .npy file under `name`, or those of a .npz file under their own."""
    arrays = {}
    with reading(path), open(path, "rb") as file:
        if not file.peek().startswith(b"PK"):
            arrays[name] = npy.read_values(file, npy.read_header(file))
        else:
            with npy.archive_in(file) as archive:
                for member in archive.namelist():
                    with archive.open(member) as inner:
                        header = npy.read_header(inner)
                        arrays[member.removesuffix(".npy")] = npy.read_values(inner, header)
    return {key: as_array(array, f"{key!r} in {path}") for key, array in arrays.items()}

"""Feeds as a command line gives them: NAME=VALUE, NAME=FILE.npy, or a FILE.npz of many."""

import json
import zipfile
import zlib
from collections.abc import Sequence

import numpy as np

from workbench.errors import InvalidArgumentError, NotFoundError
from workbench.graph.dtypes import Array, as_array
from workbench.graph.shapes import Dims, as_shape


def read_feeds(options: Sequence[str]) -> dict[str, Array]:
    feeds: dict[str, Array] = {}
    for option in options:
        name, equals, text = option.partition("=")
        if not equals and option.endswith(".npz"):
            feeds |= _read_arrays(option, "")
        elif equals and text.endswith(".npy"):
            feeds |= _read_arrays(text, name)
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


def _read_arrays(path: str, name: str) -> dict[str, Array]:
    try:
        with open(path, "rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {name: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except FileNotFoundError:
        raise NotFoundError(f"There is no file {path}. Check the path.") from None
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InvalidArgumentError(
            f"{path} does not hold arrays of numbers. Write it with np.save or np.savez."
        ) from None
    return {key: as_array(array, f"{key!r} in {path}") for key, array in arrays.items()}

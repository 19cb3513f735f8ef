"""Variables' values as an .npz file: one .npy member per variable, under the variable's name."""

import io
import os
import warnings
import zipfile
from collections.abc import Mapping

import numpy as np

from workbench.base.files import as_path, write_atomically
from workbench.errors import InvalidArgumentError
from workbench.formats import npy
from workbench.formats.reading import reading
from workbench.graph.graph import Graph
from workbench.ir.dtypes import Array, convert
from workbench.ir.node import TensorSpec
from workbench.ir.shapes import compatible
from workbench.ops.variables import VARIABLES, value_spec

_NAMES_SHOWN = 5


def save_variables(values: Mapping[str, Array], path: str | os.PathLike[str]) -> None:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:  # np.savez cannot take a variable named "file"
        for name, value in values.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, value, allow_pickle=False)
    write_atomically(path, content.getvalue())


def load_variables(graph: Graph, path: str | os.PathLike[str]) -> dict[str, Array]:
    specs = {node.name: value_spec(node) for node in graph if node.op in VARIABLES}
    path = as_path(path)
    with reading(path), open(path, "rb") as file, npy.archive_in(file) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        if strangers := [name for name in members if name not in specs]:
            raise InvalidArgumentError(
                f"It has values for {_some(strangers)}, but the graph has no such variables. "
                "Restore it into the graph that it was saved from."
            )
        values = {n: _read(archive, member, n, specs[n]) for n, member in members.items()}
    if missing := [name for name in specs if name not in values]:
        warnings.warn(f"{path} has no value for {_some(missing)}, left unchanged.", stacklevel=3)
    return values


def _read(archive: zipfile.ZipFile, member: str, name: str, spec: TensorSpec) -> Array:
    """The header is checked first, so a file cannot ask for more memory than the variable takes."""
    with archive.open(member) as file:
        header = npy.read_header(file)
        if not compatible(header.shape, spec.shape):
            raise InvalidArgumentError(
                f"The saved value of {name!r} is {header.dtype} {header.shape}, but the variable "
                f"is {spec}.",
                node=name,
            )
        value = npy.read_values(file, header)
    return convert(value, spec.dtype, f"The saved value of {name!r}")


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + ", ..." * (len(names) > _NAMES_SHOWN)

"""The matrices that the power iteration's widget starts from: examples, files and typed ones."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from workbench.errors import InvalidArgumentError
from workbench.examples.import_graph import google_matrix, import_graph
from workbench.formats.matrices import read_file, read_typed, read_upload

UPLOAD_LIMIT = 8_000_000  # Jupyter's server drops the connection on a message of over 10 MiB
_MAX_TYPED_ROWS = 8

PRESETS: dict[str, Callable[[], Any]] = {
    "Eigenvalues 2 and 1": lambda: [[3, 2], [-1, 0]],
    "Fibonacci numbers": lambda: [[1, 1], [1, 0]],
    "A negative eigenvalue": lambda: [[-3, 1], [1, 1]],
    "A close race": lambda: [[1, 0.04], [0.04, 0.9]],
    "A rotation": lambda: [[0.8, -0.6], [0.6, 0.8]],
    "A mirror": lambda: [[0, 1], [1, 0]],
    "Weather, as a Markov chain": lambda: [[0.7, 0.3, 0.2], [0.2, 0.4, 0.3], [0.1, 0.3, 0.5]],
    "PageRank of Python's modules": lambda: google_matrix(import_graph()[1]),
}


class Matrix(NamedTuple):
    values: Any
    origin: str = ""
    """The name of its file or example."""
    note: str = ""
    """What was left out of its table."""
    typed: str | None = None

    @property
    def text(self) -> str:
        """As it was typed. Or else its rows, aligned, unless it is too large to edit by hand."""
        if self.typed is not None:
            return self.typed
        if np.shape(self.values)[0] > _MAX_TYPED_ROWS:
            return ""
        dense = self.values.toarray() if scipy.sparse.issparse(self.values) else self.values
        rows = [[str(x).strip("()").removesuffix(".0") for x in row] for row in np.asarray(dense)]
        width = max(len(cell) for row in rows for cell in row)
        return "\n".join("  ".join(cell.rjust(width) for cell in row) for row in rows)

    @property
    def description(self) -> str:
        rows, columns = np.shape(self.values)
        size = f"{rows:,}×{columns:,}"
        if scipy.sparse.issparse(self.values):
            size += f", sparse with {self.values.nnz:,} entries"
        return f"{self.origin}: {size}" if self.origin and self.origin not in PRESETS else size


def preset(name: str) -> Matrix:
    if name not in PRESETS:
        raise InvalidArgumentError(f"There is no example {name!r}. Pick one of {list(PRESETS)}.")
    return Matrix(PRESETS[name](), name)


def given(matrix: Any) -> Matrix:
    if matrix is None:
        return preset(next(iter(PRESETS)))
    if isinstance(matrix, str | os.PathLike):
        values, note = read_file(matrix)
        return Matrix(values, Path(matrix).name, note)
    return Matrix(matrix)


def typed(text: str) -> Matrix:
    values, note = read_typed(text)
    return Matrix(values, note=note, typed=text)


def uploaded(name: str, content: bytes) -> Matrix:
    values, note = read_upload(content, name)
    return Matrix(values, name, note)

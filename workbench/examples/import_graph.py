"""A matrix from real life that every Python has: which standard modules import which.

>>> names, links = import_graph()
>>> int(links[names.index("os"), names.index("pathlib")])  # pathlib imports os
1
"""

import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from workbench.errors import InvalidArgumentError, NotFoundError

__all__ = ["google_matrix", "import_graph"]

# Strings and comments are matched too, so that an import quoted in one is passed over. This takes
# a tenth of the time that parsing the library with `ast` does.
_IMPORT = re.compile(
    rb'''
      """ (?s:.*?) """ | \'\'\' (?s:.*?) \'\'\'
    | " (?:[^"\\\n]|\\(?s:.))* " | ' (?:[^'\\\n]|\\(?s:.))* ' | \# .*
    | \n [ \t]* (?: from [ ]+ (?P<package>\w+) [\w.]* [ ]+ import \b
                  | import [ ]+ (?P<modules>(?:[\w., ]|\\\r?\n)+) )
    ''',
    re.VERBOSE,
)
_TEST_FOLDERS = {"test", "tests", "idle_test"}


def import_graph() -> tuple[list[str], Any]:
    """The standard library's public modules, and a sparse matrix of the imports between them.

    `links[i, j]` is 1 if module `j` imports module `i`, so a column holds one module's votes. A
    package counts as one module. The source is read but never run, and a module written in C has
    no source, so it imports nothing.
    """
    library = Path(sysconfig.get_path("stdlib"))
    names = sorted(name for name in sys.stdlib_module_names if not name.startswith("_"))
    index = {name: i for i, name in enumerate(names)}
    pairs = {
        (index[imported], index[name])
        for name in names
        for file in _source_files(library, name)
        for imported in _imports(file.read_bytes())
        if imported in index and imported != name
    }
    if not pairs:
        raise NotFoundError(f"This Python has no source files of its library in {library}.")
    rows, columns = np.array(sorted(pairs)).T
    shape = (len(names), len(names))
    return names, scipy.sparse.csr_array((np.ones(len(pairs)), (rows, columns)), shape=shape)


def google_matrix(links: Any, damping: float = 0.85) -> NDArray[np.float64]:
    """The dense matrix whose dominant eigenvector is the PageRank of `links`.

    `links[i, j]` is the weight of the link from `j` to `i`. A reader follows a link with
    probability `damping`, and otherwise, or at a dead end, jumps to any page. The dominant
    eigenvalue is then 1, and no other is larger in size than `damping`.

    >>> google_matrix([[0, 0], [1, 0]], damping=0.5)
    array([[0.25, 0.5 ],
           [0.75, 0.5 ]])
    """
    if not 0 <= damping <= 1:
        raise InvalidArgumentError(f"damping is a probability, from 0 to 1, but got {damping!r}.")
    weights = np.array(links.toarray() if scipy.sparse.issparse(links) else links, dtype=float)
    if weights.ndim != 2 or not 0 < len(weights) == weights.shape[1] or not np.all(weights >= 0):
        raise InvalidArgumentError("links must be a square matrix of weights that are 0 or more.")
    weights[:, ~weights.any(axis=0)] = 1
    follow: NDArray[np.float64] = weights / weights.sum(axis=0)
    return damping * follow + (1 - damping) / len(weights)


def _source_files(library: Path, name: str) -> Iterator[Path]:
    if (single := library / f"{name}.py").is_file():
        yield single
    for folder, subfolders, files in os.walk(library / name):
        subfolders[:] = set(subfolders) - _TEST_FOLDERS
        yield from (Path(folder, file) for file in files if file.endswith(".py"))


def _imports(source: bytes) -> Iterator[str]:
    """The top-level packages that `source` imports by their absolute names."""
    for match in _IMPORT.finditer(b"\n" + source):
        for clause in (match["package"] or match["modules"] or b"").split(b","):
            if name := re.search(rb"\w+", clause):  # `os` in `os.path as p`
                yield name[0].decode()

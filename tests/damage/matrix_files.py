"""A damaged matrix is loaded or pasted, and iterated on."""

import bz2
import io
from functools import cache

import numpy as np

import workbench as wb
from tests.damage import mutations
from workbench.formats.matrices import parse_matrix

STAGES = {"load", "paste", "iterate"}
_BANNER = "%%MatrixMarket matrix "
_TEXTS = [
    _BANNER + "coordinate real symmetric\n% a note\n3 3 3\n1 1 1.5\n2 1 -2\n3 3 1e3\n",
    _BANNER + "coordinate integer skew-symmetric\n3 3 2\n2 1 4\n3 1 -7\n",
    _BANNER + "coordinate complex general\n2 2 3\n1 1 1 2\n2 2 3 0\n1 1 1 1\n",
    _BANNER + "coordinate pattern general\n2 2 2\n1 2\n2 2\n",
    _BANNER + "array complex hermitian\n2 2\n1 0\n2 1\n3 0\n",
    _BANNER + "array unsigned-integer skew-symmetric\n2 2\n1\n",
    _BANNER + "array real general\n2 2\n1\n2.5D0\n3\n4\n",
    '\ufeffTitle;;\r\n\r\nid;"a";b\r\n1;1.001,5;2\r\n2;−3;4\r\nA note\r\n',
    ",0,1\n0,1.5,2\n1,3,4\n",
    "from\\to\tsun\train\nsun\t90%\t1/10\nrain\t2+3i\t(1-1j)\n",
    "1 2 3\n4 5 6\n7 8 9\n",
    "A = np.array([[3, 2], [-1, 0]])",
    "[3 2; -1 i]",
    "[[1.  +2.j 0.25-1.j]\n [0.  +0.j 3.  +1.j]]",
    "      0    1\nname\na   1.5  2.0\nb   3.0  4.0\n",
]


@cache
def _originals():
    files = [text.encode() for text in _TEXTS]
    for dtype, version in [("<f8", (1, 0)), (">i2", (2, 0)), ("<c8", (3, 0)), ("<f2", (1, 0))]:
        file = io.BytesIO()
        np.lib.format.write_array(file, np.array([[3, 2], [-1, 0]], dtype).T, version)
        files.append(file.getvalue())
    return [*files, bz2.compress(files[0])]


def damage_npy_header(rng, content):
    """The header's length is kept true, so that its text is parsed."""
    start, end = content.index(b"{"), content.index(b"\n") + 1
    header = mutations.damage_text(rng, content[start:end].rstrip())[:60_000] + b"\n"
    return content[:8] + len(header).to_bytes(start - 8, "little") + header + content[end:]


def attempt(trial):
    rng, real = trial.rng, trial.real_file("matrices", 2000)
    content = real.read_bytes() if real else rng.choice(_originals())
    damage = damage_npy_header if content.startswith(b"\x93NUMPY") else mutations.damage_text
    content = rng.choice([damage, damage, mutations.damage_bytes])(rng, content)
    name = rng.choice(["matrix"] * 9 + ["matrix.mtx", "matrix.npy", "matrix.csv.gz"])
    path, matrices = trial.write(name, mutations.perhaps_gzipped(rng, content)), []
    with trial.stage("paste"):
        matrices.append(parse_matrix(content.decode(errors="replace")))
    with trial.stage("load"):
        matrices.append(wb.load_matrix(path))
    assert all(matrix.ndim == 2 and matrix.dtype.kind in "biufc" for matrix in matrices)
    if matrices:
        with trial.stage("iterate"):
            repr(wb.power_iteration(matrices[-1], max_steps=40, gpus=0))

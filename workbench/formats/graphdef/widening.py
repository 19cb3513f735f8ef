"""The kernels that we have and TensorFlow lacks, and how it can compute the same.

Mostly a wider dtype does: sums and products that wrap in int64 have the right low bits.
A test checks these tables against TensorFlow's own list of kernels.
"""

import numpy as np

from workbench.ir.dtypes import DType
from workbench.ir.node import Node

_UNSIGNED = "uint8 uint16 uint32 uint64"
_RARE = f"int8 int16 {_UNSIGNED}"

# ops, their type attr, the dtypes that TensorFlow lacks, and the one to use instead
_WIDER = [
    ("MatMul Einsum SquaredDifference Diag DiagPart", "T", _RARE, "int64"),
    ("BatchMatMul BatchMatMulV2", "T", _RARE, "int64"),
    ("Neg Pow", "T", _UNSIGNED, "int64"),
    ("Sign", "T", _UNSIGNED, "float32"),
    ("MaxPool", "T", "uint32 uint64", "int64"),
    ("ResizeBilinear", "T", "uint32 uint64", "float64"),
    ("MatrixSolve LinSpace", "T", "float16", "float32"),
    ("SparseTensorDenseMatMul", "T", "int8 int16 uint8 uint16 uint32", "int32"),
    ("SparseTensorDenseMatMul", "T", "int64 uint64", "float64"),
    ("TensorScatterAdd SpaceToBatchND BatchToSpaceND ListDiff", "T", "bool", "int32"),
    ("Range", "Tidx", _RARE, "int64"),
    ("ArgMax ArgMin", "Tidx", "uint16", "int32"),
    ("ScatterNd TensorScatterUpdate", "Tindices", "int16 uint16", "int64"),
]

# an op, the values of T that TensorFlow lacks, and an op that means the same for them
_OTHER_OPS = [
    ("Add", "uint16 uint32 uint64", "AddV2"),
    ("Abs", _UNSIGNED, "Identity"),
    ("Round", _RARE, "Identity"),
    ("TruncateDiv", "complex64 complex128", "Div"),
    ("RealDiv", f"int32 int64 {_RARE}", "Div"),
]

WIDER: dict[str, dict[tuple[str, DType], DType]] = {}
for _ops, _attr, _lacking, _wider in _WIDER:
    for _op in _ops.split():
        _rows = {(_attr, np.dtype(name)): np.dtype(_wider) for name in _lacking.split()}
        WIDER.setdefault(_op, {}).update(_rows)

OTHER_OPS = {
    (op, np.dtype(name)): other for op, lacking, other in _OTHER_OPS for name in lacking.split()
}


def wider_types(node: Node) -> dict[str, DType]:
    """The type attrs that must change for TensorFlow to run `node`."""
    rows = WIDER.get(node.op, {}).items()
    return {attr: wider for (attr, lacking), wider in rows if node.attrs.get(attr) is lacking}


def other_op(node: Node) -> str | None:
    dtype = node.attrs.get("T")
    return OTHER_OPS.get((node.op, dtype)) if isinstance(dtype, np.dtype) else None

"""Small inputs and attrs for every op, from which a test can make a node in any of its dtypes.

A tuple stands for random values of that shape, and anything else is the input's value. An op that
is not listed is taken to be element-wise. A new op of another kind needs a row here.
"""

import itertools
from typing import NamedTuple

import numpy as np

from tests.support.arrays import DTYPES, sample
from workbench.ir.registry import OPS


class Example(NamedTuple):
    inputs: tuple
    attrs: dict


EXAMPLES = {}


def _add(names, *inputs, **attrs):
    for name in names.split():
        EXAMPLES.setdefault(name, []).append(Example(inputs, attrs))


M, NONE, SQUARE = (3, 4), (0, 4), 5 * np.eye(3) + 1

_add("Equal NotEqual", M, (4,))
_add("Equal NotEqual", M, (5,), incompatible_shape_error=False)
_add("RealDiv FloorDiv FloorMod DivNoNan", M, [1, 0, 2, 3])
_add("Pow", M, [1, 0, -2, 3])
_add("AddN", M)
_add("AddN IdentityN ShapeN Pack", M, M, M)
for _dtype in DTYPES:
    _add("Cast", M, DstT=_dtype)
_add("Cast", M, DstT="float16", Truncate=True)
_add("PlaceholderWithDefault", M, shape=M)
_add("SelectV2", (3, 1), M, ())
_add("Select", (3,), M, M)
_add("Select", (), M, M)
_add("NoOp")

for _shape, _axes in [(M, 1), (M, [0, 1]), (M, []), (NONE, 0), ((), [])]:
    _add("Sum Mean Max Min All Any", _shape, _axes, keep_dims=_axes == 0)
_add("Mean", (70_000,), 0)
for _shape, _axis in [(M, 0), (M, -1), (NONE, 0), (NONE, 1), ((4,), 0)]:
    _add("Prod ArgMax ArgMin Cumsum Cumprod", _shape, _axis)
_add("Cumsum Cumprod", M, 1, exclusive=True, reverse=True)

for _a, _b in [(M, (4, 2)), ((3, 0), (0, 2)), (NONE, (4, 1))]:
    _add("MatMul", _a, _b)
    _add("BatchMatMul BatchMatMulV2", (2, *_a), (2, *_b))
_add("MatMul", M, (2, 3), transpose_a=True, transpose_b=True)
_add("BatchMatMulV2", (2, 1, *M), (3, 2, 3), adj_x=True, adj_y=True)
_add("_FusedMatMul", M, (4, 2), (2,), fused_ops=["BiasAdd", "Relu"], num_args=1)
_add("SparseTensorDenseMatMul", [[2, 0], [0, 1]], (2,), [3, 3], M)
_add("SparseTensorDenseMatMul", [[2, 0]], (1,), [4, 3], M, adjoint_a=True, adjoint_b=True)
_add("Einsum", M, (2, 4), equation="ij,kj->ki")
_add("Einsum", (2, 3, 3), equation="...ii->...")
_add("Einsum", (4,), equation="i->ii")
for _matrix in (SQUARE, [SQUARE, SQUARE], np.ones((3, 3)), np.ones((0, 3, 3))):
    _add("MatrixInverse", _matrix, adjoint=True)
    _add("MatrixSolve", _matrix, (*np.shape(_matrix)[:-1], 2))
_add("Qr", M)
_add("Qr", (2, 4, 3), full_matrices=True)
_add("MatrixBandPart", (2, *M), 0, 1)
_add("DiagPart", (3, 3))
_add("Cross", (2, 3), (2, 3))

for _x in (M, NONE):
    _add("Reshape", _x, [-1, 2])
    _add("Transpose", _x, [1, 0])
    _add("ExpandDims", _x, -1)
    _add("BroadcastTo", _x, [2, *_x])
    _add("ConcatV2", _x, M, 0)
    _add("Pad", _x, [[1, 2], [3, 0]])
    _add("PadV2", _x, [[1, 2], [3, 0]], ())
    _add("Tile", _x, [2, 3])
    _add("ReverseV2", _x, [1])
    _add("Roll", _x, [1, -2], [0, 1])
    _add("Split", 1, _x, num_split=2)
    _add("SplitV", _x, [1, -1], 1, num_split=2)
    _add("Unpack", _x, num=4, axis=1)
    _add("Slice", _x, [0, 1], [-1, 2])
    _add("StridedSlice", _x, [0, 3], [3, 0], [2, -1])
    _add("Fill", [*_x], ())
    _add("TopKV2", _x, 2)
    _add("RandomUniform RandomStandardNormal TruncatedNormal", [*_x], seed=3)
    _add("Softmax LogSoftmax BiasAddGrad", _x)
    _add("SoftmaxCrossEntropyWithLogits", _x, _x)
    _add("SparseSoftmaxCrossEntropyWithLogits", _x, [3, 0, 1][: _x[0]])
    _add("BiasAdd", _x, (4,))
_add("RandomUniform RandomStandardNormal TruncatedNormal", [])
_add("SparseSoftmaxCrossEntropyWithLogits", M, [3, 0, 4])
_add("MirrorPad", M, [[1, 2], [3, 0]], mode="REFLECT")
_add("ParallelConcat", (1, 4), (1, 4), shape=(2, 4))
_add("StridedSlice", M, [1, 2], [2, 3], [1, 1], shrink_axis_mask=3)
_add("StridedSliceGrad", [*M], [0, 3], [3, 0], [2, -1], (2, 3))
_add("TensorStridedSliceUpdate", M, [0, 3], [3, 0], [2, -1], (3,))
_add("BroadcastGradientArgs", [2, 1, 3], [4, 1])
_add("Range", 1, 11, 3)
_add("LinSpace", (), (), 7)
_add("Diag", (3,))

for _rows in ([2, 0, 2], [0, 3, 1]):  # the second is out of range
    _points = [[row, 1] for row in _rows]
    _add("Gather", M, _rows)
    _add("GatherV2", (3, 3, 2), _rows, 1, batch_dims=1)
    _add("GatherV2", (4, 3), _rows[1], 1)
    _add("UnsortedSegmentSum", M, _rows, 3)
    _add("DynamicPartition", M, _rows, num_partitions=3)
    _add("OneHot", _rows, 3, (), ())
    for _policy in ("", "IGNORE"):
        _add("GatherNd", M, _points, bad_indices_policy=_policy)
        _add("ScatterNd", _points, (3,), [*M], bad_indices_policy=_policy)
        _add("TensorScatterAdd TensorScatterUpdate", M, _points, (3,), bad_indices_policy=_policy)
_add("DynamicStitch ParallelDynamicStitch", [2, 0], 1, (2, 3), (3,))
_add("Where", [[0, 2], [1, 0]])
_add("Where", NONE)
_add("ListDiff", [3, 1, 2, 3], [1, 5])
_add("InvertPermutation", [2, 0, 1])
_add("InvertPermutation", [1, 1])

IMAGE, VOLUME = (2, 5, 6, 3), (1, 4, 4, 4, 2)
for _layout, _order in [("NHWC", (0, 1, 2, 3)), ("NCHW", (0, 3, 1, 2))]:

    def _laid(*sizes, order=_order):
        return tuple(sizes[axis] for axis in order)

    _x, _y = _laid(*IMAGE), _laid(2, 3, 3, 3)
    _window = {"strides": _laid(1, 2, 2, 1), "padding": "SAME", "data_format": _layout}
    for _name, _w in [("Conv2D", (3, 2, 3, 3)), ("DepthwiseConv2dNative", (3, 2, 3, 1))]:
        _add(_name, _x, _w, **_window)
        _add(f"{_name}BackpropInput", [*_x], _w, _y, **_window)
        _add(f"{_name}BackpropFilter", _x, [*_w], _y, **_window)
    for _side in (2, 7, 16):  # a call for each tap, a reduction, and more taps than a byte counts
        _pool = _window | {"ksize": _laid(1, _side, _side, 1)}
        _add("MaxPool AvgPool", _x, **_pool)
        _add("MaxPoolGrad", _x, _y, _y, **_pool)
        _add("MaxPoolGradGrad", _x, _y, _x, **_pool)
        _add("AvgPoolGrad", [*_x], _y, **_pool)
    # CuPy 13 made float32 into float64 when it was divided by a count of 65,536 or more.
    for _batch, _training in [(_x, False), (_x, True), (_laid(1, 256, 256, 3), True)]:
        _norm = {"data_format": _layout, "is_training": _training, "exponential_avg_factor": 0.5}
        _add("FusedBatchNorm FusedBatchNormV3", _batch, *[(3,)] * 4, **_norm)
    _add("BiasAdd", _laid(*IMAGE), (3,), data_format=_layout)
    _add("SpaceToDepth DepthToSpace", _laid(1, 2, 4, 4), block_size=2, data_format=_layout)
_w, _y, _window = (2, 2, 2, 2, 1), (1, 3, 3, 3, 1), {"strides": [1] * 5, "padding": "VALID"}
_add("Conv3D", VOLUME, _w, **_window)
_add("Conv3DBackpropInputV2", [*VOLUME], _w, _y, **_window)
_add("Conv3DBackpropFilterV2", VOLUME, [*_w], _y, **_window)
_add("ResizeBilinear", IMAGE, [9, 4], half_pixel_centers=True)
_add("ResizeBilinearGrad", (2, 9, 4, 3), IMAGE)
_add("SpaceToBatchND", IMAGE, [2, 3], [[1, 0], [0, 0]])
_add("BatchToSpaceND", (4, 2, 2, 1), [2, 2], [[0, 1], [0, 0]])


def _choices_of_types(op):
    """Each dtype of each type attr, though not in every combination."""
    choices = {attr: sorted(dtypes, key=str) for attr, dtypes in op.types.items()}
    rounds = max(map(len, choices.values()), default=1)
    return [{attr: each[n % len(each)] for attr, each in choices.items()} for n in range(rounds)]


def calls(name, rng):
    """The op's examples in all of its dtypes, as arrays and attrs."""
    op, count = OPS[name], len(OPS[name].signature.split())
    elementwise = [Example((shape,) * count, {}) for shape in (M, NONE, ())]
    examples = EXAMPLES.get(name, []) + elementwise * (name not in EXAMPLES or op.takes_out)
    for (inputs, attrs), types in itertools.product(examples, _choices_of_types(op)):
        dtypes = [
            types.get(kind, "float32" if kind == "any" else kind)
            for _, kind in op.parameters(len(inputs))
        ]
        arrays = [
            sample(rng, dtype, x, positive=True) if type(x) is tuple else np.array(x).astype(dtype)
            for x, dtype in zip(inputs, dtypes, strict=False)
        ]
        chosen = {attr: dtype for attr, dtype in types.items() if attr in op.attrs}
        chosen.pop("Tout", None)  # it follows from T
        yield arrays, attrs | chosen

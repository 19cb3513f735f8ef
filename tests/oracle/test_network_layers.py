"""Activations, losses, biases, batch norm, resizing and blocks against TensorFlow."""

import numpy as np
import pytest

import workbench as wb
from tests.support.arrays import DTYPES, FLOATS, INTEGERS, assert_same, sample
from tests.support.layouts import check_channels_first, run_op
from tests.support.tensorflow_oracle import check_op, tensorflow, tensorflow_result

COMPLEX = ["complex64", "complex128"]
EXTREMES = [0, 6, -1e4, 1e4, -30, 30, 1e-4, -1e-4, np.inf, np.nan]


@pytest.mark.parametrize("op", ["Elu", "Selu", "LeakyRelu", "Relu6", "Softplus", "Softsign"])
def test_activations(target, rng, op):
    for dtype in FLOATS:
        check_op(target, op, np.append(sample(rng, dtype) * 3, np.array(EXTREMES, dtype)))
    for shape in [(), (0, 3)]:
        check_op(target, op, sample(rng, "float32", shape))


def test_activations_attrs_and_integers(target, rng):
    for alpha in (0.01, -0.5, 3):
        check_op(target, "LeakyRelu", sample(rng, "float64"), alpha=alpha)
    for dtype in INTEGERS:
        check_op(target, "Relu6", sample(rng, dtype))


@pytest.mark.parametrize(
    ("op", "more"), [("ReluGrad", INTEGERS), ("SigmoidGrad", COMPLEX), ("TanhGrad", COMPLEX)]
)
def test_activations_backprops(target, rng, op, more):
    for dtype, shape in [*((d, (3, 4)) for d in FLOATS + more), ("float32", ()), ("float32", (0,))]:
        check_op(target, op, sample(rng, dtype, shape), sample(rng, dtype, shape))


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_softmax(target, rng, op):
    for dtype in FLOATS:
        check_op(target, op, sample(rng, dtype, (2, 3, 5)))
    for shape in [(1,), (0, 3), (3, 0)]:
        check_op(target, op, sample(rng, "float32", shape))
    check_op(target, op, np.float32([[1e4, 0, -1e4], [-np.inf, 1, 2], [-1e4, -1e4, -1e4]]))


def test_cross_entropy(target, rng):
    op = "SoftmaxCrossEntropyWithLogits"
    for dtype in FLOATS:
        check_op(target, op, sample(rng, dtype), rng.dirichlet([1] * 4, 3).astype(dtype))
    for shapes in [((3, 4), (4,)), ((1, 4), (3, 4)), ((3, 1), (3, 4)), ((0, 4), (0, 4))]:
        check_op(target, op, *[sample(rng, "float64", shape) for shape in shapes])


def test_sparse_cross_entropy(target, rng):
    op = "SparseSoftmaxCrossEntropyWithLogits"
    for dtype, index in zip(FLOATS, ["int32", "int64", "int32"], strict=True):
        check_op(target, op, sample(rng, dtype, (6, 4)), rng.integers(0, 4, 6, index))
    check_op(target, op, np.zeros((0, 3)), np.zeros(0, "int64"))
    check_op(target, op, np.float32([[1e4, -1e4], [-np.inf, 0]]), np.int32([1, 1]))


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_bias(target, rng, layout):
    shapes = [(2, 3), (2, 3, 4), (2, 3, 4, 5), (2, 3, 1, 2, 4), (0, 3, 2, 2), (2, 0)]
    cases = [(dtype, shapes[2]) for dtype in DTYPES[1:]] + [("float32", s) for s in shapes]
    for dtype, shape in cases:
        x, bias = (
            sample(rng, dtype, shape),
            sample(rng, dtype, shape[1 if layout == "NCHW" else -1]),
        )
        check_op(target, "BiasAdd", x, bias, data_format=layout)
        check_op(target, "BiasAddGrad", x, slack=64, data_format=layout)


@pytest.mark.parametrize(
    "activation", [None, "Relu", "Relu6", "Elu", "LeakyRelu", "Tanh", "Sigmoid"]
)
def test_fused_matmul(target, rng, activation):
    """TensorFlow has no Python function for it, so the oracle is its parts."""
    flips = {"transpose_a": bool(rng.integers(2)), "transpose_b": bool(rng.integers(2))}
    a, b, bias = (sample(rng, "float32", shape) for shape in [(4, 4), (4, 4), (4,)])
    (y,) = tensorflow_result("BiasAdd", [*tensorflow_result("MatMul", [a, b], flips), bias], {})
    if activation:
        (y,) = tensorflow_result(
            activation, [y], {"alpha": 0.3} if activation == "LeakyRelu" else {}
        )
    attrs = flips | {"fused_ops": ["BiasAdd", activation][: 1 + bool(activation)], "num_args": 1}
    assert_same(run_op(target, "_FusedMatMul", a, b, bias, leakyrelu_alpha=0.3, **attrs)[0], y, 64)


def batch_norm_inputs(rng, dtype, shape, layout):
    channels = shape[1 if layout.startswith("NC") else -1]
    return sample(rng, dtype, shape), *sample(rng, "float32", (4, channels), positive=True)


@pytest.mark.parametrize("is_training", [False, True])
@pytest.mark.parametrize(
    ("op", "dtype", "layout", "factor"),
    [
        ("FusedBatchNorm", "float32", "NHWC", 1.0),
        ("FusedBatchNorm", "float32", "NCHW", 0.25),
        ("FusedBatchNormV3", "float16", "NHWC", 0.5),
        ("FusedBatchNormV3", "float32", "NDHWC", 0.1),
        ("FusedBatchNormV3", "float32", "NCDHW", 1.0),
    ],
)
def test_batch_norm(target, rng, op, dtype, layout, factor, is_training):
    inputs = batch_norm_inputs(rng, dtype, (2, 3, 4, 5, 2)[: len(layout)], layout)
    attrs = {"data_format": layout, "exponential_avg_factor": factor, "is_training": is_training}
    check_op(target, op, *inputs, outputs=5 if is_training else 3, slack=64, epsilon=0.01, **attrs)


@pytest.mark.parametrize("shape", [(2, 3, 2, 3), (1, 1, 1, 3), (0, 2, 2, 3)])
def test_batch_norm_trains_without_statistics(target, rng, shape):
    x, scale, offset, *_ = batch_norm_inputs(rng, "float32", shape, "NHWC")
    nothing = np.zeros(0, "float32")
    check_op(target, "FusedBatchNormV3", x, scale, offset, nothing, nothing, outputs=3, slack=64)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("is_training", [False, True])
def test_batch_norm_gradient(target, rng, layout, is_training):
    """The op has no float64, so the oracle is TensorFlow's derivative of the formula."""
    tf, arrays = tensorflow(), batch_norm_inputs(rng, "float32", (2, 3, 4, 5), layout)
    weights, axes = (
        sample(rng, "float32", (2, 3, 4, 5)),
        [0, 1, 2] if layout == "NHWC" else [0, 2, 3],
    )
    with tf.GradientTape() as tape:
        tape.watch(watched := [tf.constant(x) for x in arrays])
        scale, offset, *given = (v if layout == "NHWC" else v[:, None, None] for v in watched[1:])
        moments = tf.nn.moments(watched[0], axes, keepdims=True) if is_training else given
        y = tf.nn.batch_normalization(watched[0], *moments, offset, scale, 1e-4)
    expected = tape.gradient(y, watched, tf.constant(weights), unconnected_gradients="zero")
    with target.graph():
        xs = [wb.constant(x) for x in arrays]
        y = wb.op("FusedBatchNormV3", *xs, data_format=layout, is_training=is_training)[0]
        found = wb.gradients(y * weights, xs)
    for actual, wanted in zip(target.run(found), expected, strict=True):
        assert_same(actual, wanted, 1024)


@pytest.mark.parametrize("attrs", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
def test_resize(target, rng, attrs):
    dtypes = [*FLOATS, "uint8", "int16", "int64"]
    for dtype, size in zip(
        dtypes, [(9, 4), (3, 13), (1, 1), (5, 7), (2, 2), (10, 14)], strict=True
    ):
        x = sample(rng, dtype, (2, 5, 7, 3))
        check_op(target, "ResizeBilinear", x, np.int32(size), slack=64, **attrs)
        if dtype in FLOATS:
            dy, slack = sample(rng, "float32", (2, *size, 3)), 2**33 if dtype == "float64" else 64
            check_op(target, "ResizeBilinearGrad", dy, x, slack=slack, **attrs)  # float32 weights
    for shape in [(0, 2, 2, 3), (1, 1, 1, 2)]:
        check_op(target, "ResizeBilinear", sample(rng, "float32", shape), np.int32([3, 2]), **attrs)


@pytest.mark.parametrize(
    ("op", "shape"), [("SpaceToDepth", (6, 12, 2)), ("DepthToSpace", (2, 3, 36))]
)
def test_space_and_depth(target, rng, op, shape):
    for dtype, batch, side in [
        ("float32", 2, 2),
        ("int8", 1, 3),
        ("bool", 1, 2),
        ("float64", 0, 3),
    ]:
        x = sample(rng, dtype, (batch, *shape))
        check_op(target, op, x, block_size=side)
        check_channels_first(target, op, x, images=(0, "result"), block_size=side)


@pytest.mark.parametrize(
    ("dtype", "shape", "block", "margins"),
    [
        ("float32", (2, 5, 4, 3), [2, 3], [[1, 0], [2, 3]]),
        ("int16", (3, 4), [2], [[0, 0]]),
        ("float16", (1, 2, 3, 4, 2, 2), [1, 3, 2], [[0, 1], [0, 0], [1, 1]]),
        ("float64", (2, 3, 2), [1, 1], [[0, 0], [0, 0]]),
        ("float32", (0, 4, 2), [2], [[1, 1]]),
        ("uint8", (2, 0, 2), [2], [[1, 1]]),
    ],
)
def test_space_and_batch(target, rng, dtype, shape, block, margins):
    x, operands = sample(rng, dtype, shape), (np.int32(block), np.int64(margins))
    check_op(target, "SpaceToBatchND", x, *operands)
    (y,) = tensorflow_result("SpaceToBatchND", (x, *operands), {})
    check_op(target, "BatchToSpaceND", sample(rng, dtype, y.shape), *operands)

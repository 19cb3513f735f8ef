"""The networks' ops against finite differences, and a whole network against TensorFlow."""

from functools import partial

import numpy as np
import pytest

import workbench as wb
from tests.support.arrays import assert_same, sample
from tests.support.finite_differences import check_gradients
from tests.support.tensorflow_oracle import tensorflow

IMAGE, DEPTHWISE = (2, 4, 5, 2), "DepthwiseConv2dNative"
SAME = {"strides": [1, 2, 1, 1], "padding": "SAME"}
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 0, 0, 1, 0, 1, 1]}
FIRST = {"data_format": "NCHW", "strides": [1, 1, 2, 1]}


def op(name, *operands, **attrs):
    return lambda *xs: wb.op(name, *xs, *operands, **attrs)


def both_outputs(loss, backprop):
    return loss[:, None] + backprop


def dense_cross_entropy(logits, scores):
    return both_outputs(*wb.op("SoftmaxCrossEntropyWithLogits", logits, wb.softmax(scores)))


CASES = {
    **{
        name: (op(name), (3, 4))
        for name in ("Elu", "Selu", "Softplus", "Softsign", "Softmax", "LogSoftmax")
    },
    **{name: (op(name), (3, 2), (3, 2)) for name in ("ReluGrad", "SigmoidGrad", "TanhGrad")},
    "LeakyRelu": (op("LeakyRelu", alpha=0.3), (3, 4)),
    "Relu6": (lambda x: wb.op("Relu6", x * 4), (5, 4)),
    "relu and sigmoid": (lambda x: wb.relu(x) + wb.sigmoid(x), (3, 4)),
    "cross_entropy": (lambda x: wb.cross_entropy(x, [2, 0, 2]), (3, 4)),
    "sparse, both outputs": (
        lambda x: both_outputs(*wb.op("SparseSoftmaxCrossEntropyWithLogits", x, [1, 3])),
        (2, 4),
    ),
    "dense": (dense_cross_entropy, (3, 4), (3, 4)),
    "dense, one row of labels": (dense_cross_entropy, (3, 4), (4,)),
    "dense, one row of logits": (dense_cross_entropy, (1, 4), (3, 4)),
    "BiasAdd": (op("BiasAdd"), (2, 3, 4), (4,)),
    "BiasAdd NCHW": (op("BiasAdd", data_format="NCHW"), (2, 3, 4), (3,)),
    "BiasAddGrad": (op("BiasAddGrad"), (2, 3, 4)),
    "BiasAddGrad NCHW": (op("BiasAddGrad", data_format="NCHW"), (2, 3, 4)),
    "_FusedMatMul": (op("_FusedMatMul", fused_ops=["BiasAdd"]), (2, 3), (3, 4), (4,)),
    "_FusedMatMul, LeakyRelu": (
        op("_FusedMatMul", fused_ops=["BiasAdd", "LeakyRelu"], transpose_b=True),
        *[(2, 3), (4, 3), (4,)],
    ),
    "conv2d": (partial(wb.conv2d, strides=(2, 1), padding="SAME"), IMAGE, (3, 2, 2, 3)),
    "conv2d, groups": (partial(wb.conv2d, dilations=2), IMAGE, (2, 2, 1, 4)),
    "Conv2D NCHW": (op("Conv2D", **FIRST, **EXPLICIT), (1, 2, 4, 3), (2, 3, 2, 2)),
    "Conv3D": (
        op("Conv3D", strides=[1, 2, 1, 2, 1], padding="SAME"),
        *[(1, 3, 2, 4, 2), (2, 2, 3, 2, 1)],
    ),
    DEPTHWISE: (op(DEPTHWISE, **SAME), IMAGE, (2, 3, 2, 2)),
    "Conv2DBackpropInput": (
        lambda w, dy: wb.op("Conv2DBackpropInput", IMAGE, w, dy, **SAME),
        *[(3, 2, 2, 1), (2, 2, 5, 1)],
    ),
    "Conv2DBackpropFilter": (
        lambda x, dy: wb.op("Conv2DBackpropFilter", x, (3, 2, 2, 1), dy, **SAME),
        *[IMAGE, (2, 2, 5, 1)],
    ),
    "max_pool": (wb.max_pool, IMAGE),
    "max_pool, overlapping": (partial(wb.max_pool, size=3, strides=(2, 1), padding="SAME"), IMAGE),
    "MaxPool NCHW": (op("MaxPool", ksize=[1, 1, 2, 3], **FIRST, **EXPLICIT), (1, 2, 4, 3)),
    "avg_pool": (wb.avg_pool, IMAGE),
    "avg_pool, overlapping": (partial(wb.avg_pool, size=3, strides=(2, 1), padding="SAME"), IMAGE),
    "SpaceToDepth": (op("SpaceToDepth", block_size=2), (1, 2, 4, 2)),
    "DepthToSpace": (op("DepthToSpace", block_size=2, data_format="NCHW"), (1, 8, 2, 1)),
    "SpaceToBatchND": (op("SpaceToBatchND", [2], [[1, 2]]), (2, 3, 2)),
    "BatchToSpaceND": (op("BatchToSpaceND", [2], [[1, 2]]), (4, 3, 2)),
}


@pytest.mark.parametrize("known_shapes", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_gradient(rng, case, known_shapes):
    function, *shapes = CASES[case]
    check_gradients(function, [sample(rng, "float64", s) for s in shapes], rng, known_shapes)


@pytest.mark.parametrize("order", [2, 3])
@pytest.mark.parametrize("pool", [wb.max_pool, wb.avg_pool])
def test_higher_derivatives_of_pooling(rng, pool, order):
    def derivative(x):
        y = np.sin(pool(x, 3, 2, "SAME"))
        for _ in range(order - 1):
            (y,) = wb.gradients(y * y, [x])
        return y

    check_gradients(derivative, [sample(rng, "float64", (1, 4, 5, 2))], rng)


def test_gradients_of_resizing(rng):
    """It is linear, and float32: the gradient of y · weights, times x, must be y · weights."""
    x, weights = sample(rng, "float32", IMAGE), sample(rng, "float32", (2, 7, 3, 2))
    with wb.Graph() as g:
        images, dy = wb.placeholder("float32", (None,) * 4), wb.placeholder("float32", (None,) * 4)
        y = wb.op("ResizeBilinear", images, [7, 3], half_pixel_centers=True)
        (dx,) = wb.gradients(y * dy, [images])
        backprop = wb.op("ResizeBilinearGrad", dy, images, half_pixel_centers=True)
        (y_again,) = wb.gradients(backprop * images, [dy])
    y, dx, y_again = wb.Session(g, gpus=0).run([y, dx, y_again], {images: x, dy: weights})
    assert_same(np.sum(dx * x), np.sum(y * weights), 1024)
    assert_same(y_again, y)


@pytest.mark.parametrize("jit", [False, True])
def test_a_small_network(target, rng, jit):
    tf, labels = tensorflow(), rng.integers(0, 5, 4)
    shapes = [(4, 8, 8, 2), (3, 3, 2, 6), (6,), (2, 2, 6, 3), (12, 5)]
    arrays = [sample(rng, "float32", shape) / 6 for shape in shapes]
    with tf.GradientTape() as tape:
        tape.watch(watched := [tf.constant(x) for x in arrays])
        x, first, bias, second, dense = watched
        x = tf.nn.max_pool(tf.nn.relu(tf.nn.conv2d(x, first, 1, "SAME") + bias), 2, 2, "VALID")
        x = tf.nn.avg_pool(tf.nn.elu(tf.nn.conv2d(x, second, 1, "VALID")), 2, 2, "SAME")
        logits = tf.reshape(x, (-1, 12)) @ dense
        loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    expected = [loss, *tape.gradient(loss, watched)]
    with target.graph():
        xs = [wb.placeholder("float32", (None, 8, 8, 2)), *map(wb.variable, arrays[1:])]
        x, first, bias, second, dense = xs
        x = wb.max_pool(wb.relu(wb.op("BiasAdd", wb.conv2d(x, first, padding="SAME"), bias)))
        x = wb.avg_pool(wb.op("Elu", wb.conv2d(x, second)), padding="SAME")
        loss = wb.cross_entropy(x.reshape(-1, 12) @ dense, labels)
        fetches = [loss, *wb.gradients(loss, xs)]
    found = target.run(fetches, {xs[0]: arrays[0]}, jit=jit)
    for actual, wanted in zip(found, expected, strict=True):
        assert_same(actual, wanted, 256)

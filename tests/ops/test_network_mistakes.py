"""What the networks' ops refuse, what they infer from partial shapes, and which of them fuse."""

import numpy as np
import pytest

import workbench as wb
from workbench.errors import InvalidArgumentError, UnimplementedError

IMAGE, FILTER, ONES = (2, 5, 5, 4), (3, 3, 4, 6), [1, 1, 1, 1]
CONV = {"strides": ONES, "padding": "VALID"}
POOL = CONV | {"ksize": [1, 2, 2, 1]}
SPARSE = "SparseSoftmaxCrossEntropyWithLogits"


def arrays(inputs):
    """A tuple is the shape of a float32 input, and a list is an int32 one."""
    return [np.ones(x, "float32") if isinstance(x, tuple) else np.int32(x) for x in inputs]


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "words"),
    [
        ("Conv2D", [IMAGE, (3, 3, 3, 6)], CONV, "reads 3 channels, and the image has 4"),
        ("Conv2D", [IMAGE, (3, 3, 2, 5)], CONV, "2 groups cannot share"),
        ("Conv2D", [IMAGE[1:], FILTER], CONV, "must have rank 4, not 3"),
        ("Conv2D", [IMAGE, (0, 3, 4, 6)], CONV, "window is empty"),
        ("Conv2D", [IMAGE, FILTER], CONV | {"dilations": [1, 3, 1, 1]}, "spans 7 does not fit"),
        ("Conv2D", [IMAGE, FILTER], CONV | {"strides": [2, 2]}, "for each axis of NHWC"),
        ("Conv2D", [IMAGE, FILTER], CONV | {"padding": "same"}, "one of SAME, VALID, EXPLICIT"),
        ("Conv2D", [IMAGE, FILTER], CONV | {"padding": "EXPLICIT"}, "two sizes per axis"),
        ("Conv2D", [IMAGE, FILTER], CONV | {"explicit_paddings": [0] * 8}, "needs padding="),
        ("DepthwiseConv2dNative", [IMAGE, (3, 3, 2, 2)], CONV, "reads 2 channels"),
        ("Conv2DBackpropInput", [[*IMAGE], FILTER, IMAGE], CONV, r"shape \(2, 3, 3, 6\)"),
        ("Conv2DBackpropFilter", [IMAGE, [*FILTER], IMAGE], CONV, r"shape \(2, 3, 3, 6\)"),
        ("MaxPool", [(2, 1, 5, 4)], POOL, "does not fit"),
        ("MaxPoolGrad", [IMAGE, IMAGE, IMAGE], POOL, r"shape \(2, 4, 4, 4\)"),
        ("AvgPoolGrad", [[*IMAGE], IMAGE], POOL, r"shape \(2, 4, 4, 4\)"),
        ("BiasAdd", [IMAGE, (1,)], {}, r"bias must have shape \(4,\)"),
        ("BiasAddGrad", [(4,)], {}, "a batch axis and a channel axis"),
        ("FusedBatchNormV3", [IMAGE, (4,), (1,), (4,), (4,)], {}, "offset must have shape"),
        ("FusedBatchNorm", [IMAGE, (4,), (4,), (0,), (0,)], {"is_training": False}, "the mean"),
        ("ReluGrad", [(3,), (1,)], {}, "shape"),
        ("Softmax", [()], {}, "axis of classes"),
        ("SoftmaxCrossEntropyWithLogits", [(3,), (3,)], {}, r"\(rows, classes\)"),
        (SPARSE, [(3, 4), [1, 2]], {}, "per row"),
        ("ResizeBilinear", [IMAGE, [0, 2]], {}, "above 0"),
        ("SpaceToDepth", [IMAGE], {"block_size": 2}, "height of 5 is not a multiple of 2"),
        ("DepthToSpace", [IMAGE], {"block_size": 1}, "at least 2"),
        ("SpaceToBatchND", [IMAGE, [2], [[1, 1]]], {}, "7 is not a multiple of 2"),
        ("BatchToSpaceND", [IMAGE, [2], [[6, 5]]], {}, "remove more than there is"),
        ("_FusedMatMul", [(2, 3), (3, 4), (3,)], {"fused_ops": ["BiasAdd"]}, "bias must have"),
    ],
)
def test_a_mistake_fails_as_soon_as_it_shows(target, op, inputs, attrs, words):
    values, message = arrays(inputs), f"{op} 'culprit' .*{words}"
    with wb.Graph(), pytest.raises(InvalidArgumentError, match=message):
        wb.op(op, *values, name="culprit", **attrs)
    with pytest.raises(InvalidArgumentError, match=message):
        with target.graph():
            tensors = [wb.placeholder(x.dtype) for x in values]
            made = wb.op(op, *tensors, name="culprit", **attrs)
        first = made[0] if isinstance(made, tuple) else made
        target.run(first, dict(zip(tensors, values, strict=True)))


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "words"),
    [
        ("Conv2D", [IMAGE, FILTER], CONV | {"strides": [2, 1, 1, 1]}, "N and C must be 1"),
        ("Conv2D", [IMAGE, FILTER], CONV | {"dilations": [1, 1, 1, 2]}, "N and C must be 1"),
        ("MaxPool", [IMAGE], POOL | {"ksize": [2, 1, 1, 1]}, "across the batch"),
        ("AvgPool", [IMAGE], POOL | {"ksize": [1, 1, 1, 2]}, "across channels"),
        ("MaxPool", [(*IMAGE, 4)], POOL | {"data_format": "NCHW_VECT_C"}, "quantised"),
        ("SpaceToDepth", [IMAGE], {"block_size": 2, "data_format": "NCHW_VECT_C"}, "quantised"),
        ("_FusedMatMul", [(2, 3), (3, 4), (4,)], {"fused_ops": ["BiasAdd", "Cos"]}, "Cos"),
    ],
)
def test_an_unsupported_attr_is_never_ignored(op, inputs, attrs, words):
    with wb.Graph(), pytest.raises(UnimplementedError, match=f"{op} 'culprit' .*{words}"):
        wb.op(op, *arrays(inputs), name="culprit", **attrs)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_outside_the_classes(target, label, jit):
    with target.graph():
        labels = wb.placeholder("int64", (2,))
        loss = wb.cross_entropy(np.zeros((2, 3)), labels, name="loss")
    with pytest.raises(InvalidArgumentError, match=f"'loss' .*label {label} .* 0 to 2"):
        target.run(loss, {labels: [0, label]}, jit=jit)


def test_batch_statistics_have_no_gradient():
    with wb.Graph():
        x, vector = wb.placeholder("float32", IMAGE), np.ones(4, "float32")
        mean = wb.op("FusedBatchNormV3", x, *[vector] * 4)[1]
        with pytest.raises(UnimplementedError, match="depends on its statistics"):
            wb.gradients(mean, [x])


def test_partial_shapes():
    with wb.Graph():
        x, w = wb.placeholder("float32", (None, 9, None, 4)), np.ones(FILTER, "float32")
        assert wb.conv2d(x, w, 2).shape == (None, 4, None, 6)
        assert wb.conv2d(wb.placeholder("float32"), w).shape == (None, None, None, 6)
        assert wb.max_pool(x, 2, padding="SAME").shape == (None, 5, None, 4)
        assert wb.op("DepthToSpace", x, block_size=2).shape == (None, 18, None, 1)
        assert wb.cross_entropy(wb.placeholder("float32", (None, 3)), [0, 1]).shape == (2,)
        with pytest.raises(InvalidArgumentError, match="a pair for the height and the width"):
            wb.avg_pool(x, (2, 2, 2))


def test_layers_compile_into_one_cluster(rng):
    vector = rng.uniform(0.5, 1, 4).astype("float32")
    with wb.Graph() as g:
        y = x = wb.placeholder("float32", (4, 2, 2, 4))
        y = wb.op("FusedBatchNormV3", wb.op("BiasAdd", y, vector), *[vector] * 4)[0]
        for name in ("Elu", "Selu", "LeakyRelu", "Softplus", "Softsign", "Relu6", "LogSoftmax"):
            y = wb.op(name, y)
        y = wb.op("BatchToSpaceND", wb.op("DepthToSpace", y, block_size=2), [2], [[1, 1]])
        y = wb.op("ReluGrad", wb.op("TanhGrad", y, y), wb.op("SigmoidGrad", -y, y)).reshape(-1, 4)
        y = wb.op("_FusedMatMul", y, np.diag(vector), vector, fused_ops=["BiasAdd", "Tanh"])
        y = wb.op("BiasAddGrad", wb.op("SoftmaxCrossEntropyWithLogits", y, wb.softmax(-y))[1])
    feeds, records = {x: rng.standard_normal(x.shape)}, []
    listener = wb.add_activity_listener(records.append)
    try:
        fused = wb.Session(g, gpus=0, jit=True).run(y, feeds)
    finally:
        listener.remove()
    assert [type(each) for each in records] == [wb.ClusteringActivity, wb.CompilationActivity]
    np.testing.assert_allclose(fused, wb.Session(g, gpus=0).run(y, feeds), atol=1e-5)

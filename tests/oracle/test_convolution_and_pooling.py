"""Convolutions and pooling against TensorFlow, on seeded random windows."""

import tracemalloc

import numpy as np
import pytest

import workbench as wb
from tests.support.arrays import FLOATS, assert_same, sample
from tests.support.layouts import check_channels_first, run_op
from tests.support.tensorflow_oracle import check_op, tensorflow, tensorflow_result
from workbench.ops.nn import images as image_ops

PADDINGS = ["VALID", "SAME", "EXPLICIT"]
DEPTHWISE = "DepthwiseConv2dNative"
BACKPROPS = {
    "Conv2D": ("Conv2DBackpropInput", "Conv2DBackpropFilter"),
    "Conv3D": ("Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"),
    DEPTHWISE: (f"{DEPTHWISE}BackpropInput", f"{DEPTHWISE}BackpropFilter"),
}
SLACK = 256  # sums of a hundred terms, taken in another order


def sizes(array):
    return np.array(array.shape, "int32")


def random_window(rng, padding, rank=2):
    """The shape of an image's space, the window's, and the attrs."""
    space, taps = rng.integers(5, 9, rank).tolist(), rng.integers(1, 5, rank).tolist()
    attrs = {"strides": [1, *rng.integers(1, 4, rank).tolist(), 1], "padding": padding}
    if rank == 3:  # see test_strides_wider_than_a_3d_window
        attrs["strides"] = np.minimum(attrs["strides"], [1, *np.add(taps, 1), 1]).tolist()
    if padding == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *rng.integers(0, np.repeat(taps, 2)).tolist(), 0, 0]
    return space, taps, attrs


def check_convolution(target, rng, op, x, w, **attrs):
    """The op and both of its gradients, in both layouts."""
    dy = sample(rng, x.dtype, tensorflow_result(op, (x, w), attrs)[0].shape)
    calls = [(op, x, w), (BACKPROPS[op][0], sizes(x), w, dy), (BACKPROPS[op][1], x, sizes(w), dy)]
    for call, images in zip(calls, [(0, "result"), (0, 2, "result"), (0, 2)], strict=True):
        check_op(target, *call, slack=SLACK, **attrs)
        check_channels_first(target, *call, images=images, slack=SLACK, **attrs)


@pytest.mark.parametrize(
    ("op", "padding"),
    [(op, p) for op in BACKPROPS for p in PADDINGS if (op, p) != ("Conv3D", "EXPLICIT")],
)
def test_convolutions(target, rng, op, padding):
    for dtype in ("float32", "float64"):
        for ins, outs in [(1, 2), (3, 2), (3, 1)]:
            space, taps, attrs = random_window(rng, padding, 3 if op == "Conv3D" else 2)
            if op == DEPTHWISE:  # TensorFlow's kernel has one stride for both axes
                attrs["strides"][2] = attrs["strides"][1]
            x, w = sample(rng, dtype, (2, *space, ins)), sample(rng, dtype, (*taps, ins, outs))
            check_convolution(target, rng, op, x / 3, w / 3, **attrs)


@pytest.mark.parametrize("op", BACKPROPS)
def test_float16_convolutions_round_once(target, rng, op):
    space, taps, attrs = random_window(rng, "SAME", 3 if op == "Conv3D" else 2)
    attrs["strides"][2] = attrs["strides"][1]
    x, w = sample(rng, "float16", (2, *space, 3)), sample(rng, "float16", (*taps, 3, 2))
    (exact,) = tensorflow_result(op, (x.astype("float64"), w.astype("float64")), attrs)
    assert_same(run_op(target, op, x, w, **attrs)[0], exact.astype("float16"), slack=1)


def test_strides_wider_than_a_3d_window(target, rng):
    """Here TensorFlow's CPU kernel shifts the window, so a volume of depth 1 stands in."""
    x, w = sample(rng, "float64", (2, 8, 6, 3)), sample(rng, "float64", (2, 1, 3, 2))
    (y,) = tensorflow_result("Conv2D", (x, w), {"strides": [1, 4, 3, 1], "padding": "SAME"})
    attrs = {"strides": [1, 1, 4, 3, 1], "padding": "SAME"}
    assert_same(run_op(target, "Conv3D", x[:, None], w[None], **attrs)[0], y[:, None], SLACK)


def test_integer_convolution(target, rng):
    x, w = sample(rng, "int32", (2, 5, 6, 3)), sample(rng, "int32", (3, 2, 3, 4))
    attrs = {"strides": [1, 2, 1, 1], "padding": "SAME", "use_cudnn_on_gpu": False}
    check_op(target, "Conv2D", x, w, **attrs)
    check_op(
        target, "Conv2DBackpropInput", sizes(x), w, sample(rng, "int32", (2, 3, 6, 4)), **attrs
    )


def by_plain_convolutions(x, w, op, dilations, **attrs):
    """Groups and dilations from neither, since TensorFlow's CPU has few kernels for them."""
    tf = tensorflow()
    for axis, gap in enumerate(dilations[1:-1]):
        spread = np.eye((w.shape[axis] - 1) * gap + 1)[:, ::gap]
        w = tf.experimental.numpy.moveaxis(tf.tensordot(spread, w, [[1], [axis]]), 0, axis)
    if op == DEPTHWISE:
        w = tf.reshape(w, (*w.shape[:2], 1, -1))
    groups, plain = x.shape[-1] // w.shape[-2], getattr(tf.raw_ops, f"Conv{len(x.shape) - 2}D")
    parts = zip(tf.split(x, groups, -1), tf.split(w, groups, -1), strict=True)
    return tf.concat([plain(input=a, filter=b, **attrs) for a, b in parts], -1)


@pytest.mark.parametrize("padding", ["VALID", "SAME"])
@pytest.mark.parametrize(
    ("op", "ins"), [("Conv2D", 2), ("Conv2D", 1), ("Conv3D", 3), (DEPTHWISE, 6)]
)
def test_groups_and_dilations(target, rng, monkeypatch, op, ins, padding):
    tf, rank = tensorflow(), 3 if op == "Conv3D" else 2
    monkeypatch.setattr(image_ops, "BLOCK_ELEMENTS", int(rng.choice([1, 300, 3000])))
    _, taps, attrs = random_window(rng, padding, rank)
    attrs["dilations"] = [1, *rng.permutation([2, 1, 2][:rank]).tolist(), 1]
    x, w = (
        sample(rng, "float64", (2, *[8, 9, 7][:rank], 6)),
        sample(rng, "float64", (*taps, ins, 6)),
    )
    with tf.GradientTape() as tape:
        tape.watch(watched := [tf.constant(x), tf.constant(w)])
        y = by_plain_convolutions(*watched, op, **attrs)
    dy = sample(rng, "float64", y.shape)
    dx, dw = tape.gradient(y, watched, tf.constant(dy))
    assert_same(run_op(target, op, x, w, **attrs)[0], y, 4096)
    assert_same(run_op(target, BACKPROPS[op][0], sizes(x), w, dy, **attrs)[0], dx, 4096)
    assert_same(run_op(target, BACKPROPS[op][1], x, sizes(w), dy, **attrs)[0], dw, 4096)


def test_tensorflows_own_groups_and_dilations(target, rng):
    x, attrs = sample(rng, "float32", (2, 7, 8, 4)), {"strides": [1, 1, 1, 1], "padding": "SAME"}
    check_op(target, "Conv2D", x, sample(rng, "float32", (3, 2, 2, 6)), slack=SLACK, **attrs)
    w = sample(rng, "float32", (3, 2, 4, 2))
    check_op(target, "Conv2D", x, w, slack=SLACK, dilations=[1, 2, 3, 1], **attrs)


def test_input_sizes_may_be_only_height_and_width(target, rng):
    w, dy = sample(rng, "float32", (3, 3, 2, 4)), sample(rng, "float32", (2, 3, 2, 4))
    attrs = {"strides": [1, 2, 2, 1], "padding": "SAME"}
    check_op(target, "Conv2DBackpropInput", np.int32([5, 4]), w, dy, slack=SLACK, **attrs)


@pytest.mark.parametrize("op", ["Conv2D", DEPTHWISE])
@pytest.mark.parametrize("shape", [(0, 5, 5, 3), (2, 0, 5, 3), (1, 1, 1, 3)])
def test_empty_and_tiny_images(target, rng, op, shape):
    x, w = sample(rng, "float32", shape), sample(rng, "float32", (3, 3, 3, 2))
    attrs = {"strides": [1, 2, 2, 1], "padding": "SAME"}
    if x.size:
        check_convolution(target, rng, op, x, w, **attrs)
        return
    (dy,) = tensorflow_result(op, (x, w), attrs)
    check_op(target, op, x, w, **attrs)
    check_op(target, BACKPROPS[op][0], sizes(x), w, dy, **attrs)
    # A sum of no terms, where TensorFlow gives uninitialised memory.
    assert_same(run_op(target, BACKPROPS[op][1], x, sizes(w), dy, **attrs)[0], np.zeros_like(w))


def test_patches_are_not_all_in_memory_at_once():
    x, w = np.ones((1, 256, 256, 8), "float32"), np.ones((9, 9, 8, 1), "float32")
    with wb.Graph() as g:
        images, filters = wb.placeholder("float32", x.shape), wb.placeholder("float32", w.shape)
        y = wb.conv2d(images, filters, padding="SAME")
        fetches = [y, *wb.gradients(y, [images, filters])]
    with wb.Session(g, gpus=0) as session:
        tracemalloc.start()
        try:
            found = session.run(fetches, {images: x, filters: w})
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert [found[0].max(), found[1].max(), found[2].max()] == [9 * 9 * 8, 9 * 9, 256 * 256]
    assert peak < 81 * x.nbytes / 5


def check_pooling(target, rng, kind, x, **attrs):
    (y,) = tensorflow_result(kind, [x], attrs)
    dy = sample(rng, x.dtype, y.shape)
    calls = [(kind, x)]
    if kind == "AvgPool":
        calls += [("AvgPoolGrad", sizes(x), dy)]
    else:
        calls += [
            ("MaxPoolGrad", x, y, dy),
            ("MaxPoolGradGrad", x, y, sample(rng, x.dtype, x.shape)),
        ]
    for op, *inputs in calls:
        check_op(target, op, *inputs, **attrs)
        check_channels_first(target, op, *inputs, images=(0, 1, 2, "result"), **attrs)


@pytest.mark.parametrize("padding", ["VALID", "SAME"])
@pytest.mark.parametrize("kind", ["MaxPool", "AvgPool"])
def test_pooling(target, rng, monkeypatch, kind, padding):
    monkeypatch.setattr(image_ops, "BLOCK_ELEMENTS", 200)
    for dtype in FLOATS + (["uint8", "int8", "int64"] if kind == "MaxPool" else []):
        space, taps, attrs = random_window(rng, padding)
        x = sample(rng, dtype, (2, *space, 3)).round() // 4  # with many ties
        check_pooling(target, rng, kind, x, ksize=[1, *taps, 1], **attrs)


@pytest.mark.parametrize("kind", ["MaxPool", "AvgPool"])
@pytest.mark.parametrize(
    ("shape", "side", "padding"),
    [((0, 4, 4, 3), 2, "SAME"), ((2, 17, 17, 2), 17, "VALID"), ((1, 2, 3, 1), 7, "SAME")],
)
def test_pooling_edge_shapes(target, rng, kind, shape, side, padding):
    attrs = {"ksize": [1, side, side, 1], "strides": [1, 1, 1, 1], "padding": padding}
    check_pooling(target, rng, kind, sample(rng, "float32", shape), **attrs)


def test_max_pool_with_explicit_padding(target, rng):
    """TensorFlow's CPU has none, so it is given an image padded with values that never win."""
    for _ in range(3):
        space, taps, attrs = random_window(rng, "EXPLICIT")
        attrs["ksize"], x = [1, *taps, 1], sample(rng, "float32", (2, *space, 3))
        pairs = np.reshape(attrs["explicit_paddings"], (4, 2))
        padded = np.pad(x, pairs, constant_values=-99)
        valid = attrs | {"padding": "VALID", "explicit_paddings": []}
        (y,) = tensorflow_result("MaxPool", [padded], valid)
        dy = sample(rng, "float32", y.shape)
        (dx,) = tensorflow_result("MaxPoolGrad", [padded, y, dy], valid)
        inside = tuple(slice(a, a + n) for (a, _), n in zip(pairs, x.shape, strict=True))
        assert_same(run_op(target, "MaxPool", x, **attrs)[0], y)
        assert_same(run_op(target, "MaxPoolGrad", x, y, dy, **attrs)[0], dx[inside])


def test_max_pool_across_channels(target, rng):
    x, window = sample(rng, "float32", (2, 3, 2, 6)), [1, 1, 1, 3]
    check_op(target, "MaxPool", x, ksize=window, strides=window, padding="VALID")

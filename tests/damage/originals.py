"""Sound graphs to damage. Between them they have most families of ops, and all our own fields."""

from functools import cache

import numpy as np

import workbench as wb
from tests.support.numpy_programs import PROGRAMS


def _training():
    x = wb.placeholder("float32", (None, 2), name="x")
    weights = wb.variable(np.eye(2, dtype="float32"), name="the weights")
    logits = []
    for device in ("/cpu:0", "/gpu:0"):
        with wb.device(device):
            logits.append(wb.relu(x @ weights))
    labels = wb.placeholder("int32", (None,), name="labels")
    loss = np.mean(wb.cross_entropy(wb.all_reduce(logits)[0], labels))
    with wb.control_dependencies([loss]):
        wb.assign(weights, weights - wb.gradients(loss, [weights])[0], name="train")


def _images():
    x = wb.placeholder("float32", (1, 4, 4, 1), name="x")
    filters, one = wb.constant(np.ones((2, 2, 1, 1), "float32")), np.ones(1, "float32")
    y = wb.op("BiasAdd", wb.conv2d(x, filters), one)
    wb.gradients(np.sum(wb.avg_pool(wb.max_pool(y, 2), 1)), [x, filters])


def _layers():
    x, one = wb.placeholder("float32", (1, 4, 4, 1), name="x"), np.ones(1, "float32")
    pair, none = np.int32([2, 2]), np.zeros((2, 2), "int32")
    wb.op("DepthToSpace", wb.op("SpaceToDepth", x, block_size=2), block_size=2)
    wb.op("BatchToSpaceND", wb.op("SpaceToBatchND", x, pair, none), pair, none)
    wb.op("ResizeBilinear", x, pair)
    wb.op("FusedBatchNorm", x, one, one, one, one, is_training=False)
    wb.op("DepthwiseConv2dNative", x, x.reshape(2, 2, 1, 4), strides=(1, 1, 1, 1), padding="SAME")


def _moves():
    x = wb.placeholder("float32", (2, 4), name="x")
    np.tile(np.pad(x, 1), (2, 1))[1:, ::-2].T.reshape(-1)
    np.roll(np.cumsum(x, axis=1), 1, axis=0)
    np.concatenate(np.split(x, 2, axis=1))
    wb.op("MirrorPad", x, np.int32([[1, 1], [0, 2]]), mode="REFLECT")
    wb.op("SplitV", x, np.int32([1, -1]), np.int32(1), num_split=2)
    wb.op("Unpack", np.broadcast_to(x, (2, 2, 4)), num=2)


def _indices():
    x, at = wb.placeholder("float32", (3,), name="x"), wb.constant(np.int32([2, 0, 1]))
    three = wb.constant(np.int32(3))
    wb.op("OneHot", at, three, np.float32(1), np.float32(0))
    wb.op("TopKV2", x[at], three)
    wb.op("UnsortedSegmentSum", x, wb.op("InvertPermutation", at), three)
    wb.op("ScatterNd", at[:, None], x, np.int32([4]))
    wb.op("DynamicPartition", wb.op("DynamicStitch", at, x), at, num_partitions=3)
    wb.op("Fill", wb.op("Range", np.int32(1), three, np.int32(1)), x[0])
    wb.op("LinSpace", x[0], x[1], three)


def _dtypes():
    small = wb.constant(np.eye(2, dtype="int8"))
    wb.matmul(small, small)
    np.linalg.inv(wb.constant(np.eye(2, dtype="complex64")))
    np.where(wb.constant([True, False]), wb.constant(np.ones(2, "float16")), 0)
    wb.random_normal((2, 3)) * wb.constant(np.arange(24, dtype="float32").reshape(4, 2, 3))
    handle = wb.op("VarHandleOp", dtype="float32", shape=(2,), shared_name="v")
    with wb.control_dependencies([wb.op("AssignVariableOp", handle, np.ones(2, "float32"))]):
        wb.op("ReadVariableOp", handle, dtype="float32")


@cache
def sound_graphs():
    graphs = {}
    for build in (_training, _images, _layers, _moves, _indices, _dtypes):
        with wb.Graph() as graphs[build.__name__[1:]]:
            build()
    for program, arguments in PROGRAMS.items():
        if program.__name__ in ("attention", "n_body"):
            made = wb.capture(program, *arguments(np.random.default_rng(0)))
            graphs[program.__name__] = made.graph
    return graphs


def feeds_for(graph):
    """Ones, for each placeholder that can have a small value."""
    feeds = {}
    for node in graph:
        if node.op == "Placeholder" and node.outputs and not node.obstacle:
            dtype, shape = node.outputs[0]
            sizes = [2 if size is None else size for size in shape or ()]
            if np.prod([size or 1 for size in sizes], dtype=object) < 10**6:
                feeds[node.name] = np.ones(sizes, dtype)
    return feeds


def ends_of(graph):
    """The nodes that nothing reads."""
    read = {name.lstrip("^").partition(":")[0] for node in graph for name in node.inputs}
    return [node.name for node in graph if node.name not in read]

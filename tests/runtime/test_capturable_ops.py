"""Every op that a segment may hold is captured by a device that refuses what CuPy refuses."""

import numpy as np
import pytest

import workbench as wb
from tests.support.arrays import assert_same, sample
from workbench.ir.node import Node, TensorSpec
from workbench.ir.registry import OPS
from workbench.passes import cluster
from workbench.runtime import cuda_graphs

# A tuple is the shape of a fed input, and anything else is a constant. The default is all (3, 4).
IMAGES = (4, 2, 2, 4)
INPUTS = {
    **dict.fromkeys(["Sum", "Prod", "Mean", "Max", "Min", "All", "Any"], ((3, 4), 1)),
    **dict.fromkeys(["ArgMax", "ArgMin", "ExpandDims"], ((3, 4), 1)),
    **dict.fromkeys(
        ["Select", "SelectV2"], ([[True], [False], [True]] * np.ones(4, bool), (3, 4), (3, 4))
    ),
    **dict.fromkeys(["BiasAdd", "BiasAddV1"], ((3, 4), (4,))),
    "AddN": ((3, 4),) * 3,
    "BatchToSpaceND": (IMAGES, [2, 2], [[0, 1], [0, 0]]),
    "BroadcastTo": ((3, 1), [2, 3, 4]),
    "DepthToSpace": (IMAGES,),
    "Reshape": ((3, 4), [6, 2]),
    "ReverseV2": ((3, 4), [1]),
    "Slice": ((3, 4), [1, 1], [2, 2]),
    "SpaceToDepth": (IMAGES,),
    "StridedSlice": ((3, 4), [0, 3], [3, 0], [2, -1]),
    "Tile": ((3, 4), [2, 3]),
    "Transpose": ((3, 4), [1, 0]),
}
ATTRS = {"Cast": {"DstT": "float32"}, "DepthToSpace": {"block_size": 2}}
ATTRS["SpaceToDepth"] = ATTRS["DepthToSpace"]


def capturable(dtype):
    for name, op in OPS.items():
        family = op.types.get("T", op.types.get("SrcT", {dtype}))
        node = Node("", name, outputs=(TensorSpec(dtype, ()),))
        if op.kernel and dtype in family and cuda_graphs.kernel_obstacle(node) is None:
            yield op


@pytest.mark.parametrize(
    "gpu", ["cupy stand-in", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)
@pytest.mark.parametrize("dtype", ["bool", "int64", "float16", "float32", "complex64"])
def test_a_replay_gives_what_plain_launches_give(gpu, dtype, rng, monkeypatch):
    monkeypatch.setattr(cluster, "_groups", lambda *_: ())
    fed, fetches = {}, []

    def tensor(given):
        if not isinstance(given, tuple):
            return given
        if given not in fed:
            fed[given] = wb.placeholder(dtype, given)
        return fed[given]

    with gpu.graph() as g:
        for op in capturable(np.dtype(dtype)):
            inputs = INPUTS.get(op.name, [(3, 4)] * len(op.signature.split()))
            made = wb.op(op.name, *map(tensor, inputs), **ATTRS.get(op.name, {}))
            fetches += made if isinstance(made, tuple | list) else [made]
    plain, replayed = (gpu.session(g, jit=jit, optimize=False) for jit in (False, True))
    for _ in range(2):
        feeds = {x: sample(rng, dtype, shape) for shape, x in fed.items()}
        results = replayed.run(fetches, feeds)
    for got, wanted in zip(results, plain.run(fetches, feeds), strict=True):
        assert_same(got, wanted)
    changes = [c for c in replayed.explain(fetches, feeds).changes if c.stage == "replay"]
    assert {c.result for c in changes} == {"replayed as segment_0"}

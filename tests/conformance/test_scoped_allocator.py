import math

import numpy as np
import pytest

import workbench as wb
from workbench.devices.discovery import make_devices
from workbench.errors import InvalidArgumentError
from workbench.ir.node import spec_of
from workbench.ops.scoped import Container, lay_out
from workbench.runtime.kernel import Kernel

pytestmark = pytest.mark.conformance
(CPU,) = make_devices(1, 0, False)
LAYOUTS = [  # dtype, the fields' shapes, Concat's shape, the backing's length
    ("float32", [[16]] * 2, [32], 32),
    ("float64", [[2, 2]] * 2, [2, 2, 2], 12),
    ("float16", [[3, 3]] * 3, [3, 3, 3], 73),
]


def kernel(op, *arrays, **attrs):
    """The function that a step would call for this node."""
    with wb.Graph() as g:
        wb.op(op, *(wb.placeholder(x.dtype) for x in arrays), name="node", sa_name="sa", **attrs)
    nodes = {node.name: node for node in g}
    return Kernel(g["node"], [spec_of(nodes, t) for t in g["node"].data_inputs], CPU).bind(())


def allocate(dtype, shapes, id=120, container=None, **attrs):
    container = Container() if container is None else container
    attrs |= {"T": dtype, "shapes": shapes, "id": id, "expected_call_count": len(shapes)}
    backing = kernel("_ScopedAllocator", **attrs)(container)
    sizes = [math.prod(shape) * backing.itemsize for shape in shapes]
    fields = [container.allocate(id + 1 + i, size) for i, size in enumerate(sizes)]
    return backing, *(field.reshape(shape) for field, shape in zip(fields, shapes, strict=True))


def concat(*arrays, **attrs):
    return kernel("_ScopedAllocatorConcat", *arrays, id=120, **attrs)(*arrays)


def split(*arrays, **attrs):
    shapes = [x.shape for x in arrays[1:]]
    return kernel("_ScopedAllocatorSplit", *arrays, id=120, shapes=shapes, **attrs)(*arrays)


def test_a1_allocating_each_field():
    container = Container()
    for id, dtype, shapes, shape, offsets in [
        (120, "float32", [[8]], [8], [0]),
        (130, "float64", [[32, 32]], [1024], [0]),
        (140, "float16", [[64], [3, 3], [5, 5, 5]], [204], [0, 128, 192]),
        (150, "uint32", [[512], [64, 8]], [1024], [0, 2048]),
    ]:
        backing, *fields = allocate(dtype, shapes, id, container, shape=shape)
        assert [field.ctypes.data - backing.ctypes.data for field in fields] == offsets
        assert backing.nbytes == offsets[-1] + fields[-1].nbytes
        assert len(container) == 0  # every expected call was made, so the ids are free


@pytest.mark.parametrize(("dtype", "shapes", "shape", "length"), LAYOUTS, ids=["a2", "a3", "a4"])
def test_a2_a3_a4_concat_gives_the_backing(dtype, shapes, shape, length):
    arrays = allocate(dtype, shapes)
    whole = concat(*arrays, shape=shape, reshape=False)
    assert (whole.ctypes.data, whole.dtype, whole.shape) == (
        arrays[0].ctypes.data,
        dtype,
        (length,),
    )


def test_a5_concat_with_reshape():
    arrays = allocate("float64", [[2, 4]] * 2)
    whole = concat(*arrays, shape=[2, 2, 4], reshape=True)
    assert (whole.ctypes.data, whole.shape) == (arrays[0].ctypes.data, (2, 2, 4))


def test_a6_concat_without_a_reshape_attr():
    arrays = allocate("float16", [[4, 4]] * 3)
    whole = concat(*arrays, shape=[3, 4, 4])
    assert (whole.ctypes.data, whole.dtype, whole.shape) == (arrays[0].ctypes.data, "f2", (80,))


def test_a7_concat_of_another_dtype():
    with pytest.raises(InvalidArgumentError, match="float64"):
        concat(*allocate("float64", [[4]] * 2), shape=[8], T="float32")


def run_on_feeds(op, *arrays, **attrs):
    with wb.Graph() as g:
        feeds = {wb.placeholder(x.dtype): x for x in arrays}
        result = wb.op(op, *feeds, id=120, **attrs)
    return wb.Session(g).run(result, feeds)


def test_a8_concat_with_too_small_a_backing():
    backing = np.zeros(8, "float32")
    with pytest.raises(InvalidArgumentError, match="has 8 elements"):
        run_on_feeds("_ScopedAllocatorConcat", backing, backing[:4], backing[4:], shape=[32])


def test_a9_concat_of_tensors_outside_the_backing():
    backing, inside, _ = allocate("float32", [[16]] * 2)
    with pytest.raises(InvalidArgumentError, match="input 2 does not lie inside"):
        run_on_feeds("_ScopedAllocatorConcat", backing, inside, inside.copy(), shape=[32])


@pytest.mark.parametrize(("dtype", "shapes"), [x[:2] for x in LAYOUTS], ids=["a10", "a11", "a12"])
def test_a10_a11_a12_split_gives_the_fields(dtype, shapes):
    arrays = allocate(dtype, shapes)
    parts = [(part.ctypes.data - arrays[0].ctypes.data, part.size) for part in split(*arrays)]
    assert parts == [(64 * i, math.prod(shape)) for i, shape in enumerate(shapes)]


def test_a13_split_of_one_tensor():
    with pytest.raises(InvalidArgumentError, match="two tensors or more"):
        split(*allocate("float32", [[16]]))


def test_a14_split_of_another_dtype():
    with pytest.raises(InvalidArgumentError, match="float16"):
        split(*allocate("float16", [[4]] * 2), T="float32")


def test_a15_split_of_tensors_outside_the_backing():
    backing, inside, _ = allocate("float32", [[16]] * 2)
    with pytest.raises(InvalidArgumentError, match="input 1 does not lie inside"):
        run_on_feeds("_ScopedAllocatorSplit", backing, inside.copy(), inside, shapes=[[16]] * 2)


def test_a_container_refuses_bad_requests():
    container, backing = Container(), np.zeros(32, "float32")
    fields = lay_out(1, [[16], [16]], backing.dtype)
    with pytest.raises(InvalidArgumentError, match="cannot hold"):
        container.add(backing[1:], 1, fields, 2)
    container.add(backing, 1, fields, 2)
    with pytest.raises(InvalidArgumentError, match="in use"):
        container.add(backing, 2, lay_out(2, [[1]], backing.dtype), 1)
    with pytest.raises(InvalidArgumentError, match="64 bytes, not 60"):
        container.allocate(2, 60)
    with pytest.raises(InvalidArgumentError, match="offers id 9"):
        container.allocate(9, 64)


@pytest.mark.parametrize("divisor", [1, 0])
def test_a_steps_container_is_dropped_however_it_ends(divisor, target):
    with target.graph() as g:
        x = wb.placeholder("int32", (2,))
        attrs = {"T": "int32", "shapes": [[2], [2]], "id": 7, "expected_call_count": 2}
        backing = wb.op("_ScopedAllocator", **attrs)
        with wb.control_dependencies([backing]):
            y = wb.op("FloorDiv", 6, x, _scoped_allocator=[0, 9])
        with wb.control_dependencies([y]):  # or a GPU would copy it out while y is written into it
            filled = wb.identity(backing)
    session = target.session(g)
    if divisor:
        assert session.run(filled, {x: [1, 2]}).shape == (18,)
        assert session.run(y, {x: [1, 2]}).tolist() == [6, 3]
    else:
        with pytest.raises(InvalidArgumentError, match="by zero"):
            session.run(y, {x: [0, 2]})
    assert not any(
        len(device.scoped_allocators) for device in session.executor.resources.devices.values()
    )

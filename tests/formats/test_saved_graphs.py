"""What we save comes back as it was, and TensorFlow runs it with the same results."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.support.arrays import DTYPES, assert_same, sample
from tests.support.saved_graphs import (
    assert_same_graph,
    graph_with_all_our_fields,
    tensorflow_session,
)
from tests.support.tensorflow_oracle import tensorflow
from workbench import errors
from workbench.formats.graphdef.portable import OTHER_OPS, WIDER
from workbench.formats.graphdef.values import read_attr
from workbench.formats.wire import graph_pb2, saved_model_pb2, step_stats_pb2, tensor_pb2
from workbench.ir.attrs import as_shapes
from workbench.ir.registry import OPS
from workbench.ir.shapes import as_shape

FIXTURE = Path(__file__).parent / "fixtures" / "fields_version_1.pbtxt"


@pytest.fixture(params=["graph.pb", "graph.pbtxt"])
def path(request, tmp_path):
    return tmp_path / request.param


def save_and_reload(graph, path):
    """Saving what was loaded gives the same file again."""
    graph.save(path)
    loaded, again = wb.load_graph(path), path.with_stem("again")
    assert_same_graph(loaded, graph)
    loaded.save(again)
    assert again.read_bytes() == path.read_bytes()
    return loaded


def test_constants_of_every_dtype_and_size(path, rng):
    arrays = [sample(rng, t, shape) for t in DTYPES for shape in [(), (0, 2), (2, 3), (5, 7)]]
    arrays += [np.float32([-0.0, np.inf, 1e-45, 0.1]), np.uint64([2**64 - 1]), np.float64(np.nan)]
    with wb.Graph() as g:
        names = [wb.constant(array).name for array in arrays]
    ours = wb.Session(save_and_reload(g, path)).run(names)
    with tensorflow_session(path) as session:
        for array, *results in zip(arrays, ours, session.run(names), strict=True):
            for result in results:
                assert_same(result, array, slack=0)


def test_placeholder_shapes_devices_controls_and_private_attrs(path):
    with wb.Graph() as g:
        xs = [wb.placeholder("float32", shape) for shape in (None, (), (None, 3), (0,))]
        with wb.device("/job:localhost/gpu"), wb.control_dependencies(xs[:2]):
            wb.op("Neg", xs[2], name="y", _note="mine", _weights=(1.5, 2.0), _none=())
    save_and_reload(g, path)
    with tensorflow_session(path) as session:
        shapes = [session.graph.get_tensor_by_name(x.name).shape for x in xs]
    assert [None if s.rank is None else tuple(s) for s in shapes] == [x.shape for x in xs]


def test_names_that_tensorflow_refuses_come_back(path):
    names = ["a b", "a_b", "a+b", "_hidden", "λ", "/", "-1", '"q"\\', "node"]
    with wb.Graph() as g:
        tensors = [wb.constant(index, name=name) for index, name in enumerate(names)]
        with wb.control_dependencies(tensors[:1]):
            pair = wb.op("IdentityN", *tensors[1:3], name="the pair", _class=["loc:@a b"])
        wb.op("AddN", *tensors, pair[1], name="total")
    assert wb.Session(save_and_reload(g, path)).run("total") == 38
    with tensorflow_session(path) as session:
        assert session.run(["total:0", "a_b:0"]) == [38, 1]


def test_reads_see_the_same_writes_in_tensorflow(path):
    with wb.Graph() as g:
        v = wb.variable(np.ones((200, 200)), name="v")
        twin = wb.variable(v * 2, name="twin")
        slow = wb.constant(np.eye(200))
        for _ in range(6):  # so that, left alone, the write would come first
            slow = slow @ wb.identity(slow)
        before = np.sum(slow @ v)
        first = wb.op("AssignAdd", v, np.ones((200, 200)))
        with wb.control_dependencies([first]):
            between = np.sum(slow @ v) + np.sum(slow @ first)
            second = wb.op("AssignAdd", v, np.ones((200, 200)))
        with wb.control_dependencies([second]):
            after = np.sum(v)
        swap = [wb.assign(twin, twin + v)]
        names = [x.name for x in (before, between, after, np.sum(swap[0]))]
    ours, loaded = wb.Session(g), wb.Session(save_and_reload(g, path))
    with tensorflow_session(path) as theirs:
        for _ in range(4):
            assert theirs.run(names) == ours.run(names) == loaded.run(names)


def test_a_variable_of_open_shape(path):
    with wb.Graph() as g:
        start = wb.op("PlaceholderWithDefault", np.ones((2, 3)), shape=(None, 3))
        v = wb.variable(start, name="v")
        wb.identity(wb.assign(v, v * 2), name="twice")
    assert wb.Session(save_and_reload(g, path)).run("twice").sum() == 12
    with tensorflow_session(path) as session:
        assert session.run("twice:0").sum() == 12


def test_the_stored_file_of_version_1_still_loads():
    graph = wb.load_graph(FIXTURE)
    assert_same_graph(graph, graph_with_all_our_fields())
    results = wb.Session(graph).run(["λ²", "step", "sum"])
    assert [x.tolist() for x in results] == [[[7, 10], [15, 22]]] * 2 + [144]
    with tensorflow_session(FIXTURE) as session:
        assert [x.tolist() for x in session.run(["step:0", "sum:0"])] == [[[7, 10], [15, 22]], 144]


@pytest.mark.parametrize(
    ("new", "error", "words"),
    [
        (r"\"version\": 2", errors.UnimplementedError, "newer workbench"),
        (r"\"version\": [", errors.InvalidArgumentError, "damaged"),
    ],
)
def test_fields_that_we_cannot_read(tmp_path, new, error, words):
    (tmp_path / "g.pbtxt").write_text(FIXTURE.read_text().replace(r"\"version\": 1", new))
    with pytest.raises(error, match=words):
        wb.load_graph(tmp_path / "g.pbtxt")


def test_a_file_of_ours_that_is_cut_anywhere_is_refused(tmp_path):
    graph_with_all_our_fields().save(tmp_path / "whole.pb")
    binary, lines = (tmp_path / "whole.pb").read_bytes(), FIXTURE.read_bytes().splitlines(True)
    cuts = [binary[:n] for n in range(len(binary))] + [
        b"".join(lines[:n]) for n in range(len(lines))
    ]
    for content in cuts:
        (tmp_path / "cut.pb").write_bytes(content)
        with pytest.raises(errors.InvalidArgumentError, match=r"cut short|empty"):
            wb.load_graph(tmp_path / "cut.pb")
        (tmp_path / "cut.pb").unlink()  # writing over a file waits for the disk, which may be busy


def test_every_stage_of_a_plan_can_be_saved_and_drawn(path):
    with wb.Graph() as g:
        x = wb.placeholder("float32", (4,), name="x")
        with wb.device("gpu:0"):
            y = np.tanh(np.exp(-x) * x + x)
    for stage in wb.Session(g, emulate=True, jit=True).explain(y, [x]).stages.values():
        stage.save(path)
        assert {n.name: n.inputs for n in wb.load_graph(path)} == {n.name: n.inputs for n in stage}


def test_a_failed_save_leaves_the_old_file(path):
    with wb.Graph() as g:
        wb.constant(1)
        g.save(path)
        wb.op("NoOp", name="odd", _thing=object())
    with pytest.raises(errors.InvalidArgumentError, match="'_thing' of 'odd' cannot be saved"):
        g.save(path)
    with pytest.raises(errors.InvalidArgumentError, match=r"\.pbtxt"):
        g.save(path.with_suffix(".json"))
    assert [*path.parent.iterdir()] == [path] and len(wb.load_graph(path)) == 1


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint8", "uint16", "uint32", "uint64", "int64"])
def test_tensorflow_computes_in_dtypes_that_it_lacks(tmp_path, rng, dtype):
    import scipy.sparse

    limits = np.iinfo(dtype)
    a, b = rng.integers(limits.min, limits.max, (2, 3, 3), dtype, endpoint=True)
    small = sample(rng, dtype, (3, 3), positive=True)
    with wb.Graph() as g:
        x = wb.placeholder(dtype, (3, 3), name="x")
        results = [
            *(wb.op(op, x) for op in ("Neg", "Abs", "Sign", "DiagPart")),
            *(wb.op(op, x, b) for op in ("Add", "MatMul", "BatchMatMulV2", "SquaredDifference")),
            *(wb.op(op, x, small) for op in ("Pow", "RealDiv")),
            wb.op("Einsum", x, b, equation="ij,kj->ik"),
            wb.op("Range", *np.array([1, 9, 2], "int8" if dtype == "uint8" else dtype)),
            wb.matmul(scipy.sparse.coo_array(small), wb.constant(small)),
        ]
    names = [result.name for result in results]
    ours = wb.Session(save_and_reload(g, tmp_path / "g.pb")).run(names, {"x": a})
    with tensorflow_session(tmp_path / "g.pb") as session:
        for actual, expected in zip(session.run(names, {"x:0": a}), ours, strict=True):
            assert_same(actual, expected)


def test_tensorflow_knows_every_op_attr_and_dtype_that_we_can_save():
    tf = tensorflow()
    from tensorflow.python.framework import kernels, op_def_registry

    def has_kernel(op, attr, dtype):
        number = tf.as_dtype(dtype).as_datatype_enum
        (declared,) = (a for a in op_def_registry.get(op).attr if a.name == attr)
        return number in (declared.allowed_values.list.type or [number]) and any(
            all(c.name != attr or number in c.allowed_values.list.type for c in kernel.constraint)
            for kernel in kernels.get_registered_kernels_for_op(op).kernel
            if kernel.device_type in ("CPU", "DEFAULT") and not kernel.label
        )

    other_attrs, lacking = {}, set()
    for name, op in OPS.items():
        if op.is_runtime or name == "IdentityN" or not op.kernel:
            continue
        theirs = {attr.name for attr in op_def_registry.get(name).attr}
        ours = {*op.attrs, *(p.type for p in op.parameters(3) if p.type in op.types)}
        ours |= {"N"} & theirs if op.has_list else set()
        if ours != theirs:
            other_attrs[name] = ours ^ theirs
        for attr in op.types.keys() & theirs:
            for dtype in op.types[attr]:
                wider = WIDER.get(name, {}).get((attr, dtype), dtype)
                if not has_kernel(OTHER_OPS.get((name, dtype), name), attr, wider):
                    lacking.add((name, dtype.name))
    assert other_attrs == {}
    # docs/files.md lists these: no dtype that TensorFlow has for them holds the values.
    assert lacking <= {("_FusedMatMul", "float64")} | {
        (op, dtype)
        for op in ("SpaceToBatchND", "BatchToSpaceND", "ListDiff")
        for dtype in ("complex64", "complex128")
    }


def test_attrs_are_written_as_the_kinds_and_defaults_that_tensorflow_declares():
    tensorflow()
    from tensorflow.python.framework import op_def_registry

    differing = []
    for name in [name for name, op in OPS.items() if not op.is_runtime]:
        for theirs in op_def_registry.get(name).attr:
            if (ours := OPS[name].attrs.get(theirs.name)) is None:
                continue
            same = (ours.read is as_shape, ours.read is as_shapes) == (
                theirs.type == "shape",
                theirs.type == "list(shape)",
            )
            if theirs.HasField("default_value") and not callable(ours.default):  # or T decides
                default = graph_pb2.AttrValue.FromString(theirs.default_value.SerializeToString())
                same &= ours.default == ours.read(read_attr(default))
            if theirs.type == "float":  # a file holds it as a float32, so a node must too
                same &= ours.read(0.1) == float(np.float32(0.1))
            differing += [] if same else [(name, theirs.name)]
    assert differing == []


def test_the_schema_has_tensorflows_fields():
    tensorflow()
    pairs = [
        (graph_pb2.GraphDef, "framework.graph_pb2"),
        (saved_model_pb2.SavedModel, "protobuf.saved_model_pb2"),
        (step_stats_pb2.RunMetadata, "protobuf.config_pb2"),
        (tensor_pb2.TensorProto, "framework.tensor_pb2"),
    ]
    pending = [
        (
            ours.DESCRIPTOR,
            getattr(importlib.import_module(f"tensorflow.core.{home}"), ours.__name__).DESCRIPTOR,
        )
        for ours, home in pairs
    ]
    seen = set()
    while pending:
        ours, theirs = pending.pop()
        seen.add(ours)
        for field in ours.fields:
            twin = theirs.fields_by_name[field.name]
            assert (field.number, field.type) == (twin.number, twin.type), field.full_name
            if field.enum_type:
                values = [{v.name: v.number for v in f.enum_type.values} for f in (field, twin)]
                assert values[0] == values[1]
            if field.message_type and field.message_type not in seen:
                pending.append((field.message_type, twin.message_type))
    assert len(seen) > 50

"""Files that other programs wrote: odd ones load and draw, and broken ones say what is wrong."""

import gzip
import subprocess
import sys

import numpy as np
import pytest
from google.protobuf import text_format

import workbench as wb
from workbench import errors
from workbench.formats.wire.graph_pb2 import GraphDef
from workbench.formats.wire.saved_model_pb2 import MetaGraphDef, SavedModel
from workbench.views.graph import graph_document

FLOAT = "type: DT_FLOAT"


def node(name, op, *inputs, device="", **attrs):
    fields = [f'input: "{text}"' for text in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items()]
    return f'node {{ name: "{name}" op: "{op}" device: "{device}" {" ".join(fields)} }}\n'


def const(name, dtype="FLOAT", dims=(), values="float_val: 2", **more):
    shape = " ".join(f"dim {{ size: {size} }}" for size in dims)
    value = f"tensor {{ dtype: DT_{dtype} tensor_shape {{ {shape} }} {values} }}"
    return node(name, "Const", dtype=f"type: DT_{dtype}", value=value, **more)


@pytest.fixture
def load(tmp_path):
    """Whatever loads must also draw."""

    def load(*parts):
        content = parts[0] if isinstance(parts[0], bytes) else "".join(parts).encode()
        (tmp_path / "g.pb").write_bytes(content)
        graph = wb.load_graph(tmp_path / "g.pb")
        assert len(graph_document(graph)["nodes"]) == len(graph)
        return graph

    return load


@pytest.mark.parametrize(
    ("dtype", "dims", "values", "expected"),
    [
        ("INT32", [4], "int_val: [1, 2]", [1, 2, 2, 2]),
        ("INT32", [2], "", [0, 0]),
        ("INT32", [1], "int_val: [1, 2]", [1]),
        ("INT64", [], "int_val: 5", 0),
        ("UINT8", [], "int_val: 300", 44),
        ("HALF", [2], "half_val: [15360, 49152]", [1, -2]),
        ("COMPLEX64", [3], "scomplex_val: [1, 2, 3, 4]", [1 + 2j, 3 + 4j, 3 + 4j]),
        ("BOOL", [2], r'tensor_content: "\001\000"', [True, False]),
        ("INT16", [2], r'int_val: 9 tensor_content: "\001\000\000\001"', [1, 256]),
        ("FLOAT", [0, 3], "", []),
    ],
)
def test_the_ways_to_write_a_constant(load, dtype, dims, values, expected):
    assert wb.Session(load(const("c", dtype, dims, values))).run("c").tolist() == expected


def test_a_step_names_all_the_missing_ops_that_it_needs_and_no_others(load):
    graph = load(
        node("y", "AddV2", "decoded", "scaled:1", T=FLOAT),
        node("decoded", "Decode", "path"),
        node("scaled", "Scale", "two"),
        node("unused", "Elsewhere", "y"),
        const("path", "STRING", values='string_val: "cat.jpg"'),
        const("two"),
    )
    session = wb.Session(graph)
    with pytest.raises(errors.UnimplementedError, match=r"Decode: 'decoded'\n  Scale") as raised:
        session.run("y")
    assert "Elsewhere" not in str(raised.value)
    assert session.run("y", {"decoded": 1, "scaled:1": 2}) == 3
    with pytest.raises(errors.UnimplementedError, match="Const 'path' works on string"):
        session.run("path")
    with pytest.raises(errors.UnimplementedError, match="dtype is string"):
        session.run("two", {"path": 1})


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        (node("y", "Neg", "x", fast="b: true"), errors.UnimplementedError, "attr 'fast'"),
        (node("y", "Cast", "x", DstT="type: DT_BFLOAT16"), errors.UnimplementedError, "bfloat16"),
        (node("y", "Sum", "x", "x", keep_dims="i: 7"), errors.UnimplementedError, "keep_dims=7"),
        (node("y", "Neg", "x", T="type: DT_INT32"), errors.InvalidArgumentError, "float32"),
        (node("y", "MatMul", "x", "x"), errors.InvalidArgumentError, "rank"),
        (node("y", "Neg", "z") + node("z", "Neg", "y"), errors.InvalidArgumentError, "cycle"),
        (node("y", "NoOp", "^y"), errors.InvalidArgumentError, "cycle"),
        (node("y", "_Arg", T=FLOAT, index="i: 0"), errors.UnimplementedError, "_Arg"),
        (node("y", "Unpack", "x", num="i: 999999999"), errors.ResourceExhaustedError, "outputs"),
        (
            const("y", dims=[3], values='tensor_content: "gone"'),
            errors.InvalidArgumentError,
            "12 b",
        ),
        (const("y", dims=[-1]), errors.InvalidArgumentError, "shape"),
    ],
)
def test_a_node_that_cannot_run_loads_and_stops_only_steps_that_need_it(load, text, error, words):
    session = wb.Session(load(const("x"), text))
    assert session.run("x") == 2
    with pytest.raises(error, match=words):
        session.run("y")


@pytest.mark.parametrize("device", ["tpu", "1", "/device:XLA_CPU:0", "/gpu:7"])
def test_an_odd_device_is_a_request_that_cannot_be_met(load, device):
    graph = load(const("x"), node("y", "Neg", "x", device=device, _class='list { s: "loc:@gone" }'))
    with pytest.warns(errors.PlacementWarning):
        assert wb.Session(graph).run("y") == -2
    with pytest.raises(errors.InvalidArgumentError, match="cannot run on"):
        wb.Session(graph, soft_placement=False).run("y")


@pytest.mark.parametrize(("producer", "shape"), [(0, None), (21, None), (22, ())])
def test_an_empty_placeholder_shape_was_once_unknown(load, producer, shape):
    x = node("x", "Placeholder", dtype=FLOAT, shape="shape {}")
    assert load(x, f"versions {{ producer: {producer} }}").tensor("x").shape == shape


def test_saving_keeps_everything_and_shows_edits(load, tmp_path):
    message = text_format.Parse(
        node("y", "Mystery", "x:0", "^x", device="/cpu:0", f='func { name: "f" }', raw=r's: "\377"')
        + const("x", "BFLOAT16", [100], "half_val: 16256")
        + node("spare", "NoOp")
        + 'library { function { signature { name: "f" } } } versions { min_consumer: 12 }',
        GraphDef(),
    )
    for part in (message, message.node[0], message.node[1].attr["value"].tensor):
        part.MergeFromString(b"\xf8\x07\x2a")  # field 127, which nobody declares
    graph = load(message.SerializeToString())
    graph.save(tmp_path / "same.pb")
    assert (tmp_path / "same.pb").read_bytes() == message.SerializeToString(deterministic=True)
    with pytest.raises(errors.InvalidArgumentError, match=r"text would lose them"):
        graph.save(tmp_path / "same.pbtxt")

    graph.place("x", "gpu:1")
    graph.remove("spare")
    with graph:
        wb.constant(1, name="new")
    graph.save(tmp_path / "edited.pb")
    edited = GraphDef.FromString((tmp_path / "edited.pb").read_bytes())
    assert [(n.name, n.device) for n in edited.node] == [
        ("y", "/cpu:0"),
        ("x", "/device:GPU:1"),
        ("new", ""),
    ]
    assert (edited.node[0], edited.library) == (message.node[0], message.library)


def test_the_graph_inside_a_meta_file_or_a_saved_model(load, tmp_path):
    meta = MetaGraphDef(graph_def=text_format.Parse(const("served"), GraphDef()))
    meta.meta_info_def.tags.append("serve")
    training = MetaGraphDef(graph_def=text_format.Parse(const("trained"), GraphDef()))
    model = SavedModel(saved_model_schema_version=1, meta_graphs=[training, meta])
    for message in (meta, model):
        assert "served" in load(message.SerializeToString())
        assert "served" in load("# a comment\n", text_format.MessageToString(message))
    assert "served" in load(text_format.MessageToString(meta), "object_graph_def { nodes {} }")
    with pytest.raises(errors.NotFoundError, match=r"no saved_model\.pb"):
        wb.load_graph(tmp_path)
    (tmp_path / "saved_model.pb").write_bytes(model.SerializeToString())
    assert "served" in wb.load_graph(tmp_path)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b'{"traceEvents": []}', "use load_trace"),
        (gzip.compress(b"node {}", mtime=0), "gzip"),
        (b"\x89PNG\r\n\x1a\n" + bytes(40), "not a graph"),
        (b"1,2\n3,4\n", "not a graph"),
        (b"\x08\x07\x12\x07pytorch", "not a graph"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b'node {\n  nmae: "x"\n}\n', 'Line 2: .* no field named "nmae"'),
        (b'node {\n  name: "x"', "cut short"),
        (b'node { name: "\xff" }', "damaged"),
        (b"node { experimental_type {" + b"args {" * 5000, "damaged|deep"),
        (const("x") * 2, "Two nodes are named 'x'"),
        (node("y", "Neg", "x"), "'y' reads 'x', which is not there"),
        (const("x") + node("y", "Neg", "x:1"), "has 1 output"),
        (const("x") + node("y", "Neg", "x:first"), "'x:first' of 'y'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_broken_file_is_refused(load, content, words):
    with pytest.raises(errors.InvalidArgumentError, match=rf"Cannot load .*g\.pb\. .*({words})"):
        load(content)


def test_a_few_bytes_cannot_ask_for_all_the_memory(load):
    with pytest.raises(errors.ResourceExhaustedError, match=r"'huge' declares a constant"):
        load(const("huge", dims=[10**6, 10**6]))
    with pytest.raises(errors.ResourceExhaustedError, match="2 GiB in all"):
        load(*(const(f"c{index}", dims=[2**27]) for index in range(100)))
    with pytest.raises(errors.ResourceExhaustedError, match="outputs"):
        load(node("x", "Mystery"), node("y", "Neg", "x:999999999999"))


@pytest.mark.filterwarnings("error")
def test_a_backslash_that_escapes_nothing_stays(load):
    assert load(node("a", "Odd", path=r's: "C:\data"'))["a"].attrs["path"] == r"C:\data"


def test_an_op_that_loads_from_text_also_loads_from_binary(load, tmp_path):
    load(node("a", "My op²"), node("b", r"\n")).save(tmp_path / "saved.pb")
    assert [each.op for each in wb.load_graph(tmp_path / "saved.pb")] == ["My op²", "\n"]


def test_a_node_of_ours_that_cannot_run_is_saved_as_it_is(load, tmp_path):
    ours = {"T": "type: DT_INT8", "_workbench": r's: "{\"version\": 1}"'}
    load(const("x"), node("y", "MatMul", "x", "x", **ours)).save(tmp_path / "saved.pb")
    assert wb.load_graph(tmp_path / "saved.pb")["y"].op == "MatMul"


@pytest.mark.parametrize("declared", [False, True])
def test_a_small_file_cannot_ask_for_millions_of_outputs(load, declared):
    nodes = [
        node(f"n{i}", "Unpack", "n0", num="i: 65536")
        if declared
        else node(f"n{i}", "Odd", f"n{i - 1}:65535")
        for i in range(1, 20)
    ]
    with pytest.raises(errors.ResourceExhaustedError, match="over 1,000,000 outputs"):
        load(node("n0", "Odd"), *nodes)


def test_a_tensor_of_backslashes(load):
    """In quadratic time, this many would take longer than a test may."""
    content = "\\" * 2 * 200_000
    graph = load(const("x", "UINT8", [200_001], f'tensor_content: "{content}x"'))
    assert graph["x"].attrs["value"].tobytes() == b"\\" * 200_000 + b"x"


def test_a_handle_that_claims_one_of_our_initialisers_can_be_saved(load, tmp_path):
    mark = r's: "{\"version\": 1, \"initializer\": \"x\"}"'
    graph = load(
        const("x"),
        node("v", "VarHandleOp", dtype=FLOAT, shape="shape {}", _workbench=mark),
        node("read", "ReadVariableOp", "v", dtype=FLOAT),
        node("write", "AssignVariableOp", "v", "read", dtype=FLOAT),
    )
    graph.save(tmp_path / "saved.pb")
    assert len(wb.load_graph(tmp_path / "saved.pb")) == 4


def test_text_in_utf_16_is_named(load):
    with pytest.raises(errors.InvalidArgumentError, match="Save it as UTF-8"):
        load(const("x").encode("utf-16"))


def test_a_long_chain_in_reverse_order(tmp_path):
    message, length = text_format.Parse(const("n0"), GraphDef()), 20_000
    for index in range(length, 0, -1):
        message.node.add(name=f"n{index}", op="Neg", input=[f"n{index - 1}"])
    (tmp_path / "chain.pb").write_bytes(message.SerializeToString())
    graph = wb.load_graph(tmp_path / "chain.pb")
    assert [each.name for each in graph] == [f"n{index}" for index in range(length + 1)]
    assert graph.tensor(f"n{length}").dtype == np.float32


def test_importing_the_workbench_does_not_import_protobuf():
    code = "import sys, workbench; print('google.protobuf' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"

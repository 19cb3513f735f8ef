"""/workbench.Master, given what our client would never send."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb
from tests.support.long_steps import PATIENCE, in_background
from workbench import errors
from workbench.distributed.connection import checked
from workbench.distributed.mirror import edit_request, node_packer
from workbench.distributed.protocol import pack, unpack
from workbench.formats.wire import workbench_pb2 as wire
from workbench.ir.node import Node, TensorSpec


@pytest.fixture
def session(server):
    with wb.Graph() as g:
        wb.identity(wb.placeholder("bool", name="x"), name="y")
        wb.variable(np.zeros(2), name="v")
    with wb.Session(g, server.target) as session:
        session.run("v")
        yield session
        assert session.run("y", {"x": True}) and session.run("v").tolist() == [0, 0]


def call(session, method, request):
    return checked(session.executor._connection.call(method, request))


def extension(node):
    request = edit_request([node], [node], node_packer({}))
    request.current_graph_version = 1
    return "Extend", request


def step(**array):
    return "Step", wire.StepRequest(feed=["x"], fetch=["y"], value=[array] if array else [])


def setting(name, dtype, size):
    value = wire.ExactArray(dtype=dtype, shape=[size], content=np.ones(size, dtype).tobytes())
    return "SetVariables", wire.SessionRequest(variables={name: value})


def edit(order):
    return "Edit", wire.EditRequest(current_graph_version=1, order=order)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (step(), "got 0"),
        (step(dtype="object", content=b"12345678"), "damaged"),
        (step(dtype="bool", shape=[2**40], content=b"\1"), "1 bytes do not make"),
        (step(dtype="bool", shape=[-1, -1], content=b"\1"), "damaged"),
        (step(dtype="bool", shape=[1] * 10_000, content=b"\1"), "damaged"),
        (step(dtype="bool", content=b"\2"), "0 or 1"),
        (setting("v", "float32", 2), "not a variable that holds"),
        (setting("v", "float64", 3), "not a variable that holds"),
        (setting("x", "bool", 1), "not a variable"),
        (edit(["x", "z"]), "never sent"),
        (edit(["x", "x"]), "Two nodes"),
        (edit(["y", "x"]), "does not come before"),
    ],
)
def test_a_malformed_request_is_refused_and_changes_nothing(session, bad, words):
    with pytest.raises(errors.InvalidArgumentError, match=words):
        call(session, *bad)


def test_the_server_works_out_a_nodes_shape_for_itself(session):
    with wb.Graph() as g:
        wb.constant(np.ones(2), name="c")
    lie = g["c"]._replace(outputs=(TensorSpec(np.dtype("float64"), (10**6,)),))
    call(session, *extension(lie))
    reply = call(session, "Explain", wire.StepRequest(fetch=["c"]))
    assert "1000000" not in reply.answer.json and '["tuple",2]' in reply.answer.json


def test_an_added_node_agrees_with_the_input_that_the_server_holds(session):
    with wb.Graph() as g:
        wb.identity(wb.constant(np.ones(3), name="c"), name="d")
    call(session, *extension(g["c"]))
    longer = g["c"]._replace(attrs={**g["c"].attrs, "value": np.ones(7)})
    request = edit_request([g["d"]], [longer, g["d"]], node_packer({}))
    request.current_graph_version = 2
    call(session, "Extend", request)
    reply = call(session, "Explain", wire.StepRequest(fetch=["d"]))
    assert '["tuple",7]' in reply.answer.json and '["tuple",3]' not in reply.answer.json


@pytest.mark.parametrize("attrs", [{"_class": 0.5}, {"_initializer": ()}, {"_collective": "0"}])
def test_the_private_attrs_that_passes_act_on_are_checked(session, attrs):
    with wb.Graph() as g:
        wb.op("NoOp", name="n")
        with pytest.raises(errors.InvalidArgumentError, match="cannot use its attr '_"):
            wb.op("NoOp", **attrs)
    with pytest.raises(errors.InvalidArgumentError, match="'n' is damaged"):
        call(session, *extension(g["n"]._replace(op="Odd", attrs=attrs)))


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        (("n", "NoOp"), "'n' is damaged"),
        (Node("n", 5), "'n' is damaged"),
        (Node("n", "NoOp", device="\udc80"), "'n' is damaged"),
        (Node("n", "Neg", (5,)), "'n' is damaged"),
        (Node("n", "Neg", ("x:first",)), "is not 'node', 'node:1' or"),
        (Node("n", "Neg", ("x:1",)), "does not come before"),
        (Node("n", "NoOp", attrs={"_inner": wb.Graph()}), "cannot be read"),
    ],
    ids=["no node", "op", "device", "input", "index", "output", "graph"],
)
def test_each_field_of_a_node_is_checked(session, sent, words):
    request = wire.EditRequest(current_graph_version=1, order=["n"], changed={"n": pack(sent)})
    with pytest.raises(errors.InvalidArgumentError, match=words):
        call(session, "Extend", request)


@pytest.mark.parametrize(
    "text",
    [
        '[[], ["Popen", "true"]]',
        '[[], ["Node", "a", "Const"]]',  # a record, but not one that this reader named
        '[[["tuple"], ["tuple", ["shared", 0], ["shared", 0]]], null]',
        "[[], " + '["list", ' * 40 + "1" + "]" * 41,
        "[" * 100_000,
    ],
    ids=["unknown tag", "unnamed record", "shared tuple", "deep", "very deep"],
)
def test_only_plain_data_is_unpacked(text):
    with pytest.raises(errors.InvalidArgumentError, match="cannot be read"):
        unpack(wire.Packed(json=text), [TensorSpec])


def test_plain_data_keeps_its_types():
    value = {1: [(), b"\xff", 1j, float("inf"), 2**70, np.float16(1), frozenset("a"), "\udc80"]}
    assert repr(unpack(pack(value))) == repr(value)


def test_a_cancel_waits_for_its_step_or_turns_it_away(session, server):
    held, told = server.sessions()[-1], threading.Event()
    context = SimpleNamespace(time_remaining=lambda: None, add_callback=lambda callback: True)
    with held.stepping(context, step_id=101) as stop:
        stop.on_cancel(told.set)
        cancelling = in_background(held.cancel, 101)
        assert told.wait(PATIENCE) and not cancelling.done()
    cancelling.result(PATIENCE)
    held.cancel(102)
    with pytest.raises(errors.CancelledError), held.stepping(context, step_id=102):
        pass

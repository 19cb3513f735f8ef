"""The master's answers to each RPC, right or wrong, as TensorFlow's own server gives them."""

import time

import numpy as np
import pytest

from tests.support.raw_client import (
    Code,
    RawClient,
    array,
    const,
    graph,
    math,
    node,
    placeholder,
    refusal,
    status,
    tensor,
    variable,
)
from workbench.distributed.master import REMEMBERED_REQUESTS
from workbench.formats.wire.master_pb2 import CreateSessionRequest
from workbench.formats.wire.tensor_pb2 import DT_DOUBLE, DT_FLOAT, DT_STRING, TensorProto

DOUBLER = (placeholder("x"), math("y", "AddV2", "x", "x"), node("nothing", "NoOp"))
COUNTER = (
    variable("n"),
    const("one", 1),
    math("set", "Assign", "n", "one"),
    math("count", "AssignAdd", "n", "one"),
)
CPU = "/job:worker/replica:0/task:0/device:CPU:"


@pytest.fixture
def client(server):
    with RawClient(server.target) as client:
        yield client


BAD_NODES = {
    "unknown op": ([node("b", "Frobnicate")], Code.NOT_FOUND),
    "an op of the runtime": ([node("b", "_Arg")], Code.NOT_FOUND),
    "duplicate name": ([const("b", 1), const("b", 2)], Code.INVALID_ARGUMENT),
    "bad name": ([const("b:c", 1)], Code.INVALID_ARGUMENT),
    "no name": ([const("", 1)], Code.INVALID_ARGUMENT),
    "unknown input": ([math("b", "Neg", "absent")], Code.INVALID_ARGUMENT),
    "unknown control input": ([node("b", "NoOp", "^absent")], Code.INVALID_ARGUMENT),
    "output out of range": ([math("b", "Neg", "good:1")], Code.INVALID_ARGUMENT),
    "too few inputs": ([math("b", "AddV2", "good")], Code.INVALID_ARGUMENT),
    "type mismatch": ([node("b", "Neg", "good", T="{ type: DT_INT32 }")], Code.INVALID_ARGUMENT),
    "cycle": ([math("b", "Neg", "c"), math("c", "Neg", "b")], Code.INVALID_ARGUMENT),
    "absent GPU": ([const("b", 1, device="/gpu:0")], Code.INVALID_ARGUMENT),
    "absent task": ([const("b", 1, device="/task:7")], Code.INVALID_ARGUMENT),
    "no device name": ([const("b", 1, device="/nonsense")], Code.INVALID_ARGUMENT),
    "huge constant": ([const("b", 1, shape=[2**20, 2**20])], Code.RESOURCE_EXHAUSTED),
}


@pytest.mark.parametrize(("nodes", "code"), BAD_NODES.values(), ids=BAD_NODES)
def test_a_bad_graph_is_refused_whole(client, server, nodes, code):
    before = len(server.sessions())
    assert status(client.create, const("good", 1), *nodes) == code
    assert len(server.sessions()) <= before

    handle = client.create()
    assert status(client.extend, handle, 0, const("good", 1), *nodes) == code
    assert client.extend(handle, 0, const("good", 2)) == 1
    assert client.run(handle, ["good"]) == [2]


def test_an_op_that_only_tensorflow_has_fails_only_the_steps_that_need_it(client, tmp_path):
    (tmp_path / "secret").write_text("secret")
    path = f'{{ tensor {{ dtype: DT_STRING string_val: "{tmp_path}/secret" }} }}'
    handle = client.create(
        *DOUBLER,
        node("path", "Const", dtype="{ type: DT_STRING }", value=path),
        node("read", "ReadFile", "path"),
        node("call", "PyFunc", token='{ s: "pyfunc_0" }'),
        math("lu", "Lu", "x"),
    )
    assert client.run(handle, ["y"], {"x": 2}) == [4]
    for name in ("read", "read:0", "call:0", "lu:1", "path:0"):
        assert status(client.run, handle, [name], {"x": 2}) == Code.UNIMPLEMENTED, name
    assert status(client.run, handle, [], target=["call"]) == Code.UNIMPLEMENTED

    client.extend(handle, 0, math("minus", "Neg", "lu:1"))
    assert client.run(handle, ["minus"], {"lu:1": 3}) == [-3]


def test_a_function_of_the_library_may_be_called_in_a_later_extend(client):
    message = graph(node("first", "mine"))
    message.library.function.add().signature.name = "mine"
    handle = client.call("CreateSession", graph_def=message).session_handle
    assert client.extend(handle, 0, node("second", "mine")) == 1
    assert status(client.extend, handle, 1, node("third", "yours")) == Code.NOT_FOUND
    client.close(handle)


def damaged(**fields):
    return TensorProto(dtype=DT_FLOAT, **fields)


def shaped(*sizes):
    return {"dim": [{"size": size} for size in sizes]}


BAD_STEPS = {
    "unknown fetch": (["z"], {"x": 1}, [], Code.NOT_FOUND),
    "unknown feed": (["y"], {"x": 1, "z": 1}, [], Code.NOT_FOUND),
    "unknown target": (["y"], {"x": 1}, ["z"], Code.NOT_FOUND),
    "missing feed": (["y"], {}, [], Code.INVALID_ARGUMENT),
    "fed twice": (["y"], {"x": 1, "x:0": 1}, [], Code.INVALID_ARGUMENT),
    "output out of range": (["y:1"], {"x": 1}, [], Code.INVALID_ARGUMENT),
    "fetch of no output": (["nothing"], {}, [], Code.INVALID_ARGUMENT),
    "nothing to run": ([], {"x": 1}, [], Code.INVALID_ARGUMENT),
    "wrong dtype": (["y"], {"x": TensorProto(dtype=DT_DOUBLE)}, [], Code.INVALID_ARGUMENT),
    "strings": (["y"], {"x": TensorProto(dtype=DT_STRING)}, [], Code.INVALID_ARGUMENT),
    "no dtype": (["y"], {"x": TensorProto()}, [], Code.INVALID_ARGUMENT),
    "short content": (["y"], {"x": damaged(tensor_content=b"abc")}, [], Code.INVALID_ARGUMENT),
    "negative size": (["y"], {"x": damaged(tensor_shape=shaped(-1))}, [], Code.INVALID_ARGUMENT),
    "rank 99": (["y"], {"x": damaged(tensor_shape=shaped(*[1] * 99))}, [], Code.INVALID_ARGUMENT),
    "empty but endless": (
        ["y"],
        {"x": damaged(tensor_shape=shaped(0, 2**62, 2**62))},
        [],
        Code.INVALID_ARGUMENT,
    ),
    "4 TiB": (["y"], {"x": damaged(tensor_shape=shaped(2**40))}, [], Code.RESOURCE_EXHAUSTED),
}


@pytest.mark.parametrize(("fetches", "feeds", "targets", "code"), BAD_STEPS.values(), ids=BAD_STEPS)
def test_a_bad_step_fails_in_the_status_or_in_the_body(client, fetches, feeds, targets, code):
    handle = client.create(*DOUBLER)
    error = refusal(client.step, handle, fetches, feeds, target=targets)
    assert error.code() == code
    body = client.step(handle, fetches, feeds, target=targets, store_errors_in_response_body=True)
    assert (body.status_code, list(body.tensor)) == (code.value[0], [])
    assert body.status_error_message.startswith(error.details())
    assert client.run(handle, ["y"], {"x": 1}) == [2]


def test_fetches_are_answered_under_the_names_asked(client):
    handle = client.create(*DOUBLER)
    assert client.run(handle, ["y", "x:0", "y:0", "y"], {"x:0": [1]}) == [[2], [1], [2], [2]]
    listed = damaged(tensor_shape=shaped(3), float_val=[1, 5])
    assert client.run(handle, ["y"], {"x": listed}, target=["nothing"]) == [[2, 10, 10]]


def test_a_long_error_is_cut_to_fit_a_header(client):
    name = "n" * 50_000
    handle = client.create(placeholder(name), math("y", "Neg", name))
    error = refusal(client.step, handle, ["y"])
    body = client.step(handle, ["y"], store_errors_in_response_body=True)
    assert error.code() == Code.INVALID_ARGUMENT
    assert max(len(error.details()), len(body.status_error_message)) <= 2000
    assert status(client.step, handle, ["λ" * 50_000]) == Code.NOT_FOUND


@pytest.mark.parametrize(
    "method",
    [
        *("ExtendSession", "PartialRunSetup", "RunStep", "CloseSession", "ListDevices"),
        *("MakeCallable", "RunCallable", "ReleaseCallable"),
    ],
)
def test_an_unknown_handle(client, method):
    expected = Code.INVALID_ARGUMENT if method == "ListDevices" else Code.ABORTED
    assert status(client.call, method, session_handle="made up") == expected


def test_a_repeated_request_does_not_run_again(client, server):
    handle = client.create(*COUNTER, isolate_session_state=True)
    client.run(handle, ["set"])
    assert client.run(handle, ["count"], request_id=-7) == [2]
    assert status(client.run, handle, ["count"], request_id=-7) == Code.ABORTED
    assert client.run(handle, ["n"]) == [2]
    for number in range(1, REMEMBERED_REQUESTS + 1):
        server.master._check_is_new(number)
    assert client.run(handle, ["count"], request_id=-7) == [3]


def test_variables_outlive_sessions_until_their_container_is_reset(client):
    kept = (variable("k", container='{ s: "kept" }'), math("set_k", "Assign", "k", "one"))
    first = client.create(*COUNTER, *kept)
    assert status(client.run, first, ["n"]) == Code.FAILED_PRECONDITION
    client.run(first, ["set", "set_k"])
    client.close(first)
    assert client.run(client.create(*COUNTER), ["count"]) == [2]
    isolated = client.create(*COUNTER, isolate_session_state=True)
    assert status(client.run, isolated, ["n"]) == Code.FAILED_PRECONDITION

    client.call("Reset")
    later = client.create(*COUNTER, *kept)
    assert status(client.run, later, ["n"]) == Code.FAILED_PRECONDITION
    assert client.run(later, ["k"]) == [1]
    client.call("Reset", container=["kept"])
    assert status(client.run, client.create(*COUNTER, *kept), ["k"]) == Code.FAILED_PRECONDITION


def test_a_reset_that_would_spare_a_task_does_nothing(client):
    handle = client.create(*DOUBLER)
    assert status(client.call, "Reset", device_filters=["/job:ps"]) == Code.UNIMPLEMENTED
    assert client.run(handle, ["y"], {"x": 1}) == [2]
    client.call("Reset", device_filters=["/job:ps", "/job:worker"])
    assert status(client.close, handle) == Code.ABORTED


def test_a_partial_run(client):
    handle = client.create(*DOUBLER, placeholder("w"), math("z", "Mul", "y", "w"))
    declared = {"session_handle": handle, "feed": ["x:0", "w"], "fetch": ["y", "z:0"]}
    run = {"partial_run_handle": client.call("PartialRunSetup", **declared).partial_run_handle}
    assert client.run(handle, [], {"x": 2}, **run) == []
    assert client.run(handle, ["y:0"], **run) == [4]
    assert status(client.run, handle, ["y"], **run) == Code.INVALID_ARGUMENT
    assert status(client.run, handle, ["x"], **run) == Code.INVALID_ARGUMENT
    assert client.run(handle, ["z"], {"w": 10}, **run) == [40]
    assert status(client.run, handle, ["z"], **run) == Code.INVALID_ARGUMENT


def test_a_callable(client):
    session = {"session_handle": client.create(*DOUBLER)}
    options = {"feed": ["x"], "fetch": ["y", "x"], "run_options": {"trace_level": "FULL_TRACE"}}
    made = {**session, "handle": client.call("MakeCallable", **session, options=options).handle}
    client.extend(session["session_handle"], 0, const("later", 1))
    response = client.call("RunCallable", **made, feed=[tensor([1, 2])])
    assert [array(value).tolist() for value in response.fetch] == [[2, 4], [1, 2]]
    assert response.metadata.step_stats.dev_stats
    assert status(client.call, "RunCallable", **made) == Code.INVALID_ARGUMENT
    for _ in range(2):
        client.call("ReleaseCallable", **made)
    assert status(client.call, "RunCallable", **made, feed=[tensor(1)]) == Code.INVALID_ARGUMENT

    for options, code in [
        ({"fetch": ["z"]}, Code.NOT_FOUND),
        ({"fetch": ["y"]}, Code.INVALID_ARGUMENT),
        ({"feed": ["x"], "fetch": ["y"], "fetch_devices": {"y": "/gpu:0"}}, Code.UNIMPLEMENTED),
    ]:
        assert status(client.call, "MakeCallable", **session, options=options) == code


def test_t8_step_stats_and_partitions_come_on_request(client):
    nodes = placeholder("x"), math("m", "MatMul", "x", "x"), math("y", "Neg", "m", device="/cpu:1")
    handle, feeds = client.create(*nodes, device_count={"CPU": 2}), {"x": np.eye(2)}
    assert client.step(handle, ["y"], feeds).metadata.ByteSize() == 0

    options = {"trace_level": "FULL_TRACE", "output_partition_graphs": True}
    start = time.time_ns() // 1000 - 10**6  # the server converts its clock, which may slip a little
    metadata = client.step(handle, ["y"], feeds, options=options).metadata
    end = time.time_ns() // 1000 + 10**6
    records = {
        record.timeline_label: (stats.device, record)
        for stats in metadata.step_stats.dev_stats
        for record in stats.node_stats
    }
    (first, m), (second, y) = records["m = MatMul(x, x)"], records["y = Neg(m)"]
    assert (first, m.node_name, second, y.node_name) == (f"{CPU}0", "m", f"{CPU}1", "y")
    assert start <= m.all_start_micros == m.all_start_nanos // 1000
    assert m.all_start_nanos + m.all_end_rel_nanos <= y.all_start_nanos <= end * 1000
    assert m.output[0].tensor_description.allocation_description.requested_bytes == 16
    ops = [{n.op for n in partition.node} for partition in metadata.partition_graphs]
    assert len(ops) == 2 and {"MatMul", "_Send"} <= ops[0] and {"_Recv", "Neg"} <= ops[1]


def ops_run(client, handle, fetch, feeds=None):
    metadata = client.step(handle, [fetch], feeds, options={"output_partition_graphs": True})
    return [n.op for partition in metadata.metadata.partition_graphs for n in partition.node]


def optimizer(**options):
    return {"graph_options": {"optimizer_options": options}}


def test_the_config_is_honoured(client):
    on_gpu = const("c", 1, device="/job:worker/gpu:3")
    assert client.run(client.create(on_gpu, allow_soft_placement=True), ["c"]) == [1]
    elsewhere = const("c", 1, device="/job:ps/cpu:0")
    assert status(client.create, elsewhere, allow_soft_placement=True) == Code.INVALID_ARGUMENT

    handle = client.create(device_count={"CPU": 3, "GPU": 8})
    listed = client.call("ListDevices", session_handle=handle).local_device
    assert [device.name for device in listed] == [f"{CPU}{i}" for i in range(3)]
    for counts in ({"CPU": 0}, {"CPU": 10**6}, {"GPU": -1}):
        assert status(client.create, device_count=counts) == Code.INVALID_ARGUMENT

    foldable = const("a", 1), math("b", "Exp", "a"), math("c", "Neg", "b")
    assert "Exp" not in ops_run(client, client.create(*foldable), "c")
    assert "Exp" in ops_run(client, client.create(*foldable, **optimizer(opt_level="L0")), "c")

    chain = [placeholder("t0"), *(math(f"t{i + 1}", "Tanh", f"t{i}") for i in range(5))]
    for level, unfused in [("DEFAULT", 5), ("OFF", 5), ("ON_1", 0), ("ON_2", 0)]:
        handle = client.create(*chain, **optimizer(global_jit_level=level))
        assert ops_run(client, handle, "t5", {"t0": [1, 2]}).count("Tanh") == unfused


def test_fields_that_we_do_not_know_are_ignored(client):
    unknown = b"\xc0\x3e\x01"  # field 1000
    config = b"\x12" + bytes([len(unknown)]) + unknown
    request = CreateSessionRequest(graph_def=graph(const("c", 7))).SerializeToString()
    handle = client.method("CreateSession")(request + config + unknown).session_handle
    assert client.run(handle, ["c"]) == [7]
    client.close(handle)


@pytest.mark.parametrize("method", ["CreateSession", "RunStep", "Reset", "RunCallable"])
@pytest.mark.parametrize("content", [b"\xff\xff\xff", b"\x0a\x7fcut short", b"\x80\x04K\x01."])
def test_bytes_that_are_no_message(client, method, content):
    assert status(client.method(method), content) == Code.INVALID_ARGUMENT

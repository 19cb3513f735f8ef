"""A binary file or request with a flood of tiny records is refused, at whatever depth they are."""

import base64
import json

import grpc
import pytest

import workbench as wb
from tests.formats.test_trace_files import VERSION_1
from workbench.formats import protobuf
from workbench.formats.wire.graph_pb2 import GraphDef
from workbench.formats.wire.master_pb2 import CreateSessionRequest
from workbench.formats.wire.saved_model_pb2 import SavedModel
from workbench.formats.wire.step_stats_pb2 import RunMetadata, StepStats

FLOOD = [{}] * 3001
TIMED = {"node_name": "y", "all_start_micros": 10**15}


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    monkeypatch.setattr(protobuf, "MAX_RECORDS", 3000)


def run_of(*nodes):
    return RunMetadata(step_stats={"dev_stats": [{"device": "/cpu:0", "node_stats": nodes}]})


@pytest.mark.parametrize(
    ("load", "message"),
    [
        (wb.load_trace, run_of(TIMED, *FLOOD)),
        (wb.load_trace, run_of(TIMED | {"output": FLOOD})),
        (wb.load_trace, run_of(TIMED, *FLOOD).step_stats),
        (wb.load_trace, StepStats(dev_stats=FLOOD)),
        (wb.load_trace, RunMetadata(partition_graphs=[{"node": FLOOD}])),
        (wb.load_graph, GraphDef(node=FLOOD)),
        (wb.load_graph, GraphDef(node=[{"name": "x", "op": "NoOp", "input": [""] * 3001}])),
        (wb.load_graph, SavedModel(meta_graphs=[{"graph_def": {"node": FLOOD}}])),
    ],
    ids=lambda value: getattr(value, "__name__", type(value).__name__),
)
def test_a_flood_of_empty_records(tmp_path, load, message):
    (tmp_path / "f").write_bytes(message.SerializeToString())
    with pytest.raises(wb.errors.ResourceExhaustedError, match="limit of 3,000 nodes"):
        load(tmp_path / "f")


def test_a_flood_in_the_graph_of_a_trace(tmp_path):
    document = json.loads(VERSION_1.read_text())
    flood = GraphDef(node=FLOOD).SerializeToString()
    document["workbench"]["graph"] = base64.b64encode(flood).decode()
    (tmp_path / "f").write_text(json.dumps(document))
    with pytest.raises(wb.errors.ResourceExhaustedError, match="limit of 3,000 nodes"):
        wb.load_trace(tmp_path / "f")


def test_a_flood_in_a_request(server):
    request = CreateSessionRequest(graph_def={"node": FLOOD}).SerializeToString()
    with grpc.insecure_channel(server.target.removeprefix("grpc://")) as channel:
        create = channel.unary_unary("/tensorflow.MasterService/CreateSession")
        with pytest.raises(grpc.RpcError, match="limit of 3,000 nodes"):
            create(request, timeout=30)


def test_a_node_counts_once_and_a_constants_elements_not_at_all(tmp_path):
    (tmp_path / "f").write_bytes(run_of(*[TIMED] * 2990).SerializeToString())
    assert len(wb.load_trace(tmp_path / "f").spans) == 2990
    with wb.Graph() as g:
        wb.constant(range(10_000), "int16", name="many")
    g.save(tmp_path / "g.pb")
    assert wb.load_graph(tmp_path / "g.pb")["many"].outputs[0].shape == (10_000,)

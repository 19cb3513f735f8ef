"""Saving and opening traces: our own, other programs', and files that are neither."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench import errors
from workbench.formats import traces
from workbench.formats.wire.step_stats_pb2 import RunMetadata

VERSION_1 = Path(__file__).parent / "fixtures" / "trace_version_1.json"


@pytest.fixture
def load(tmp_path):
    def load(content):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (tmp_path / "t").write_bytes(content.encode() if isinstance(content, str) else content)
        return wb.load_trace(tmp_path / "t")

    return load


def event(phase, name, ts, dur=None, **fields):
    return {"ph": phase, "name": name, "ts": ts, **fields} | ({} if dur is None else {"dur": dur})


def micros(trace):
    return sorted((s.name, s.start_ns / 1000, s.duration_ns / 1000) for s in trace.spans)


def two_device_graph():
    with wb.Graph() as g:
        x = wb.placeholder("float32", (2, 1), name="x")
        with wb.device("gpu:0"):
            wb.matmul([[3, 2], [-1, 0]], x, name="y")
    return g


@pytest.mark.parametrize("name", ["t.json", "t.json.gz"])
def test_our_trace_reopens_whole(tmp_path, name):
    g = two_device_graph()
    trace = wb.Session(g, gpus=1, emulate=True).trace("y", {"x": [[1], [1]]}, steps=3)
    g.place("y", "cpu:0")  # too late to be part of the trace
    trace.save(tmp_path / name)
    again = wb.load_trace(tmp_path / name)
    assert (again.spans, again.summary()) == (trace.spans, trace.summary())
    assert [d.label for d in again.devices] == [d.label for d in trace.devices]
    assert again.graph["y"].device == "/device:GPU:0"
    result = wb.Session(again.graph, emulate=True).run("y", {"x": [[1], [1]]})
    assert result.tolist() == [[5], [-1]]


def test_a_file_of_version_1_still_opens():
    trace = wb.load_trace(VERSION_1)
    assert [device.label for device in trace.devices] == ["CPU:0", "GPU:0 (emulated)"]
    ran = [span for span in trace.spans if span.kind == "op"]
    assert [(s.nodes, s.op, s.lane, s.step, s.cold, s.timing, s.nbytes) for s in ran] == [
        (("y",), "MatMul", "stream", 0, True, "emulated", 8),
        (("y",), "MatMul", "stream", 1, False, "emulated", 8),
    ]
    assert wb.Session(trace.graph, emulate=True).run("y", {"x": [[1], [0]]}).tolist() == [[3], [-1]]


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"version": 2}, errors.UnimplementedError, "version 2.*Upgrade"),
        ({"devices": []}, errors.InvalidArgumentError, "missing or damaged"),
        ({"origin_ns": "noon"}, errors.InvalidArgumentError, "'noon' stands in place"),
        ({"graph": "?"}, errors.InvalidArgumentError, "graph inside it is damaged"),
    ],
)
def test_our_fields_are_checked(load, change, error, words):
    document = json.loads(VERSION_1.read_text())
    document["workbench"] |= change
    with pytest.raises(error, match=words):
        load(document)


def test_large_constants_are_saved_as_placeholders(tmp_path, rng):
    with wb.Graph() as g:
        weights = wb.constant(rng.random((1000, 1000)), name="weights")
        y = np.sum(weights * wb.constant(2.0, name="two"))
    wb.Session(g).trace(y).save(tmp_path / "t.json")
    assert (tmp_path / "t.json").stat().st_size < 10_000
    graph = wb.load_trace(tmp_path / "t.json").graph
    assert (graph["weights"].op, graph["two"].op, g["weights"].op) == (
        "Placeholder",
        "Const",
        "Const",
    )
    assert wb.Session(graph).run(y.name, {"weights": np.ones((1000, 1000))}) == 2e6


def test_a_tracer_keeps_the_graph_only_if_there_was_one():
    sessions = [wb.Session(two_device_graph(), emulate=True) for _ in range(2)]
    graphs = []
    for count in (1, 2):
        with wb.DeviceTracer() as tracer:
            for session in sessions[:count]:
                session.run("y", {"x": [[1], [1]]})
        graphs.append(tracer.collect().graph)
    assert graphs[0]["y"].op == "MatMul"
    assert graphs[1] is None


def test_beginnings_and_ends_pair_in_time_order_however_unbalanced(load):
    events = [
        event("E", "inner", 4, tid="7"),
        event("B", "outer", 1, tid=7),
        event("B", "inner", 2, tid=7.0),
        event("E", "stray", 0, tid=7),
        event("X", "other thread", 3, 6, tid=8),
        event("X", "no dur", 5),
        event("i", "instant", 6),
        event("b", "request", 2, id=1, cat="net"),
        event("e", "request", 8, id=1, cat="net", tid=9),
    ]
    assert micros(load(events)) == [
        ("inner", 2, 2),
        ("no dur", 5, 0),
        ("other thread", 3, 6),
        ("outer", 1, 8),
        ("request", 2, 6),
    ]


def test_times_since_1970_keep_their_nanoseconds(load):
    (span,) = load('[{"ph": "X", "ts": 1712867402348818.123, "dur": "0.007"}]').spans
    assert (span.start_ns, span.duration_ns) == (1712867402348818123, 7)


@pytest.mark.parametrize("end", ["", ",\n", ",]", "]"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_array_need_not_be_closed(load, end, encoding):
    text = '[{"ph": "X", "name": "λ", "ts": 1, "dur": 2}' + end
    assert micros(load(text.encode(encoding))) == [("λ", 1, 2)]


def test_processes_and_threads_of_one_name_stay_apart(load, tmp_path):
    events = []
    for pid, tid in [(1, 1), (1, 2), (2, 1)]:
        ids = {"pid": pid, "tid": tid}
        events += [
            {"ph": "M", "name": "process_name", "args": {"name": "python"}, **ids},
            {"ph": "M", "name": "thread_name", "args": {"name": "worker"}, **ids},
            event("X", "f", 0, 5, **ids),
        ]
    trace = load(events)
    assert len({(span.device, span.lane) for span in trace.spans}) == 3
    trace.save(tmp_path / "again.json")
    again = wb.load_trace(tmp_path / "again.json")
    assert again.spans == trace.spans
    assert [device.label for device in again.devices] == ["python (pid 1)", "python (pid 2)"]


@pytest.mark.parametrize(
    "write", [str, lambda m: m.SerializeToString(), lambda m: str(m.step_stats)]
)
def test_run_metadata_counts_a_gpu_s_work_once(load, write):
    metadata = RunMetadata()
    for device, name, start in [
        ("/job:localhost/replica:0/task:0/device:GPU:0", "y", 10),
        ("/device:GPU:0/stream:all", "y:MatMul", 20),
        ("/device:GPU:0/stream:7", "y:MatMul", 20),
        ("/device:GPU:0/stream:all", "only_here:Relu", 30),
    ]:
        stats = metadata.step_stats.dev_stats.add(device=device)
        stats.node_stats.add(node_name=name, all_start_micros=start, all_end_rel_micros=5)
    trace = load(write(metadata))
    assert [(span.name, span.kind, span.lane) for span in trace.spans] == [
        ("y", "launch", "launches"),
        ("y", "op", "stream 7"),
        ("only_here", "op", "stream all"),
    ]
    assert [device.label for device in trace.devices] == ["GPU:0"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        pytest.param(content, words, id=words)
        for content, words in [
            ("", "empty"),
            (VERSION_1.read_bytes()[:900], "cut short at line"),
            ('[{"ph": "X", "ts": 1, "du', "cut short"),
            ('{"traceEvents": [} and then some more', "damaged at line 1"),
            (gzip.compress(VERSION_1.read_bytes(), mtime=0)[:200], "damaged gzip"),
            ({"cells": []}, "no list of"),
            ([[1, 2], [3, 4]], "no event with"),
            ([event("i", "mark", 1)], "nothing to draw"),
            ([event("X", "f", 1, 1), 7], "Event 2 is not"),
            ([event("X", "f", "noon", 1)], '"ts": noon'),
            ([event("X", "f", 1, float("nan"))], '"dur": nan'),
            ('[{"ph": "X", "ts": 1e999999}]', "needs a time"),
            ("[" * 100_000, "nested too deeply"),
            (b"\x89PNG\r\n\x1a\n\0\0", "not a trace"),
            ('node { name: "x" op: "Const" }', "load_graph"),
            ('step_stats { dev_stats { device: "cpu', "damaged or cut short"),
            ("step_stats { }", "FULL_TRACE"),
        ]
    ],
)
def test_what_is_not_a_trace_is_refused_with_the_reason(load, content, words):
    with pytest.raises(errors.InvalidArgumentError, match=words):
        load(content)


def test_empty_lists_count_as_values(load, monkeypatch):
    monkeypatch.setattr(traces, "MAX_JSON_VALUES", 10)
    with pytest.raises(errors.ResourceExhaustedError, match="10 JSON values"):
        load("[" * 11 + "]" * 11)


def test_running_out_of_memory_is_our_own_error(load, monkeypatch):
    monkeypatch.setattr(traces, "foreign_trace", lambda events: bytes(2**62))
    with pytest.raises(errors.ResourceExhaustedError, match="t: Memory ran out"):
        load([event("X", "a", 0, 1)])


def test_half_a_surrogate_pair_in_our_own_fields_can_be_printed(load):
    trace = load(VERSION_1.read_text().replace('"MatMul"', r'"Mat\ud800"'))
    assert "Mat?" in {span.op for span in trace.spans}


def test_what_could_not_be_saved_again_is_not_loaded(load):
    with pytest.raises(errors.InvalidArgumentError, match="times are damaged"):
        load([event("X", "a", -3 * 10**15, 1), event("X", "b", 3 * 10**15, 1)])
    sizes = [event("X", "a", i, 1, args={"bytes": n}) for i, n in enumerate([2**62, 8.0, "8"])]
    assert [span.nbytes for span in load(sizes).spans] == [0, 8, 8]


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(errors.NotFoundError):
        wb.load_trace(tmp_path / "missing.json")
    with pytest.raises(errors.InvalidArgumentError, match="directory"):
        wb.load_trace(tmp_path)


def test_a_gzip_bomb_stops_at_the_limit(load):
    with pytest.raises(errors.ResourceExhaustedError, match="256 MB"):
        load(gzip.compress(b" " * 10**7) * 1000)  # 10 GB


def test_a_flood_of_small_values_stops_at_the_limit(load):
    with pytest.raises(errors.ResourceExhaustedError, match="JSON values"):
        load(gzip.compress(b"[" + b"0," * (traces.MAX_JSON_VALUES + 1), 1))

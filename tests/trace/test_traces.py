import gzip
import itertools
import json
import time

import numpy as np
import pytest

import workbench as wb
from workbench import errors
from workbench.devices.emulated import DeviceArray
from workbench.runtime import executor
from workbench.trace import tracer as tracer_module


@pytest.fixture
def trace(target):
    with wb.Graph() as g:
        x = wb.placeholder("float32", (None,), name="x")
        with wb.device(target.device):
            y = wb.op("Exp", x, name="y")
        z = wb.op("Sum", y, 0, name="z")
    return target.session(g).trace(z, {x: np.zeros(5000)}, steps=3)


def test_spans_say_what_they_are(trace, target):
    assert trace.result == 5000
    assert {(span.step, span.cold) for span in trace.spans} == {(0, True), (1, False), (2, False)}
    last = {(span.name, span.kind): span for span in trace.spans}
    assert last["x:0", "feed"].nbytes == last["y", "op"].nbytes == 20_000
    assert last["z:0", "fetch"].nbytes == 4
    assert (last["y", "op"].nodes, last["z", "op"].timing) == (("y",), "measured")
    assert last["y", "op"].timing == ("emulated" if target.kind == "emulated" else "measured")
    if target.kind != "cpu":
        assert last["y:0", "copy"].nbytes == 20_000
        assert {("y:0", "wait"), ("y", "launch")} <= last.keys()


@pytest.mark.parametrize("on", [None, "server", "cluster"])
def test_planning_has_a_span_in_each_plans_first_step(request, monkeypatch, on):
    passes, lower = [], executor.lower

    def clocked(lowering):
        passes.append(time.perf_counter_ns())
        return lower(lowering)

    monkeypatch.setattr(executor, "lower", clocked)
    with wb.Graph() as g:
        y = wb.placeholder("float32", name="x") * wb.variable(np.float32(2))
    with wb.Session(g, on and request.getfixturevalue(on).target) as session:
        trace = session.trace(y, {"x": 1}, steps=3)
        again = session.trace(y, {"x": 1})
    (plan,) = (span for span in (*trace.spans, *again.spans) if span.kind == "plan")
    assert (plan, plan.step, plan.cold) == (trace.spans[0], 0, True)
    assert plan.start_ns < passes[0]
    if on is None:  # a server's clock is aligned only roughly
        assert passes[-1] < plan.start_ns + plan.duration_ns == trace.spans[1].start_ns
    assert trace.critical_path(step=0).planning_ns == plan.duration_ns
    assert "of planning." in repr(trace.critical_path(step=0))
    for by in ("node", "op", "scope", "line"):
        assert [row.name for row in trace.summary(by=by) if row.kind == "plan"] == ["planning"]


def test_spans_in_one_lane_do_not_overlap(trace):
    lanes = {}
    for span in trace.spans:
        lanes.setdefault((span.device, span.lane), []).append(span)
    for spans in lanes.values():
        for one, following in itertools.pairwise(spans):
            assert one.start_ns + one.duration_ns <= following.start_ns + 1000  # events are float32


def test_the_summary_keeps_cold_steps_apart(trace):
    rows = {(row.name, row.kind, row.cold): row for row in trace.summary()}
    warm = [s.duration_ns for s in trace.spans if (s.name, s.kind, s.cold) == ("y", "op", False)]
    assert (rows["y", "op", False].calls, rows["y", "op", False].total_ns) == (2, sum(warm))
    assert rows["y", "op", True].calls == 1


@pytest.mark.parametrize(("name", "opener"), [("t.json", open), ("t.trace.json.gz", gzip.open)])
def test_saving_as_chrome_trace_json(trace, tmp_path, name, opener):
    trace.save(tmp_path / name)
    with opener(tmp_path / name) as file:
        document = json.load(file)
    bars = [event for event in document["traceEvents"] if event["ph"] == "X"]
    assert [(bar["name"], bar["cat"], round(bar["dur"] * 1000)) for bar in bars] == [
        (span.name, span.kind, span.duration_ns) for span in trace.spans
    ]
    assert document["workbench"]["version"] == 1
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_failed_save_says_why_and_leaves_nothing(tmp_path):
    with pytest.raises(errors.NotFoundError, match="folder"):
        wb.Trace().save(tmp_path / "missing" / "t.json")
    (tmp_path / "folder").mkdir()
    with pytest.raises(errors.InvalidArgumentError):
        wb.Trace().save(tmp_path / "folder")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]


def test_a_tracer_sees_callables_and_stops_at_its_cap(monkeypatch):
    monkeypatch.setattr(tracer_module, "MAX_SPANS", 40)
    with wb.Graph() as g:
        x = wb.placeholder("float32")
    step = wb.Session(g).make_callable(-x, [x])
    step(1)
    with wb.DeviceTracer() as tracer, pytest.warns(UserWarning, match="cap of 40") as said:
        for _ in range(100):
            step(1)
    assert [warning.filename for warning in said] == [__file__]
    with pytest.warns(UserWarning, match="cap of 40"):
        assert 0 < len(tracer.collect().spans) <= 40


def test_the_host_cannot_read_emulated_device_memory():
    with pytest.raises(TypeError, match="copied back"):
        np.asarray(DeviceArray(np.ones(1)))


def test_a_cpu_that_waits_for_an_emulated_gpu_is_not_emulated(trace, target):
    by_name = wb.Trace(span._replace(device=str(span.device)) for span in trace.spans)
    for devices in (trace.devices, by_name.devices):
        emulated = [device.label for device in devices if device.emulated]
        assert emulated == (["GPU:0 (emulated)"] if target.kind == "emulated" else [])

import gc
import warnings

import pytest

import workbench as wb
from workbench import errors

pytestmark = pytest.mark.conformance
CPU = "/job:localhost/replica:0/task:0/cpu:0"
GPU = "/job:localhost/replica:0/task:0/device:GPU:0"


@pytest.fixture
def probe(target):
    """With the `cpu` target there is no GPU, so soft placement is at work."""
    with wb.Graph() as g:
        with wb.device(CPU):
            a = wb.constant([[3, 2], [-1, 0]], "float32", name="a")
        with wb.device(GPU):
            y = wb.matmul(a, wb.constant([[1], [1]], "float32", name="x"), name="y")
        with wb.device(CPU):
            i = wb.identity(y, name="i")
        with wb.device(GPU):
            wb.op("Neg", i, name="y_neg")
    with warnings.catch_warnings(action="ignore", category=errors.PlacementWarning):
        yield target.session(g)


def test_t1_start_and_stop():
    tracer = wb.DeviceTracer()
    tracer.start()
    tracer.stop()
    assert tracer.collect().spans == ()


def test_t2_stop_twice_without_starting():
    tracer = wb.DeviceTracer()
    with wb.DeviceTracer():
        tracer.stop()
        tracer.stop()
        with pytest.raises(errors.UnavailableError):  # and the other one is still running
            tracer.start()


def test_t3_collect_without_starting():
    assert len(wb.DeviceTracer().collect().devices) == 0


def test_t4_collect_while_started():
    with wb.DeviceTracer() as tracer, pytest.raises(errors.FailedPreconditionError):
        tracer.collect()
    assert tracer.collect().spans == ()


def test_t5_one_tracer_at_a_time():
    second = wb.DeviceTracer()
    with wb.DeviceTracer(), pytest.raises(errors.UnavailableError):
        second.start()
    with second, pytest.raises(errors.FailedPreconditionError):
        second.start()


def test_t6_a_plain_run_under_a_tracer(probe):
    with wb.DeviceTracer():
        assert probe.run("y:0", targets=["y_neg"])[0, 0] == 5


def test_t7_a_tracer_sees_plain_runs(probe):
    probe.run("y:0", targets=["y_neg"])
    with wb.DeviceTracer() as tracer:
        probe.run("y:0", targets=["y_neg"])
    trace = tracer.collect()
    assert len(trace.devices) >= 1
    assert {span.name for span in trace.spans if span.kind == "op"} == {"y", "i", "y_neg"}


def test_t8_a_step_that_traces_itself(probe, target):
    trace = probe.trace("y:0", targets=["y_neg"])
    assert trace.result[0, 0] == 5
    assert len(trace.devices) == (1 if target.kind == "cpu" else 2)
    copies = [(s.name, s.direction, s.nbytes) for s in trace.spans if s.kind == "copy"]
    up, down = "host to device", "device to host"
    expected = [("a:0", up, 16), ("y:0", down, 8), ("i:0", up, 8)]
    assert copies == ([] if target.kind == "cpu" else expected)


def test_a_collected_tracer_stops():
    wb.DeviceTracer().start()
    gc.collect()
    with wb.DeviceTracer() as tracer:
        pass
    assert tracer.collect().spans == ()

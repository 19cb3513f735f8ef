import numpy as np
import pytest
import scipy.sparse

import workbench as wb
from workbench import errors
from workbench.devices import discovery

pytestmark = pytest.mark.usefixtures("where")


def labels(explanation):
    return {name: f"{p.device.type}:{p.device.number}" for name, p in explanation.placement.items()}


def test_the_rules_for_nodes_that_request_nothing(gpu):
    with wb.Graph() as g:
        a, shared = wb.constant([1.0], name="a"), wb.constant([2.0], name="shared")
        x = wb.placeholder("float64", name="x")
        with wb.device("gpu"):
            y = wb.op("AddN", a, shared, x, name="y")
        fetches = [wb.op("Mul", y, shared, name="z"), wb.op("Shape", y, name="shape")]
    explanation = gpu.session(g, optimize=False).explain(fetches, [x])
    on_gpu = {name for name, device in labels(explanation).items() if device == "GPU:0"}
    assert on_gpu == {"a", "x", "y", "shape"}
    assert explanation.placement.keys() == {node.name for node in g}
    assert "different devices" in explanation.placement["shared"].reason
    assert explanation.placement["y"].requested == "/device:GPU:*"


def test_one_pair_per_tensor_and_destination(other):
    with wb.Graph() as g:
        x = wb.placeholder("float32", (4,), name="x")
        with wb.device(other.device):
            y = np.sum(x * x + x)
    explanation = other.session(g).explain([y, -y], [x])
    assert [(copy.tensor, copy.nbytes) for copy in explanation.copies] == [("x:0", 16), (y.name, 4)]
    ops = [node.op for node in explanation.stages["partition"]]
    assert ops.count("_Send") == ops.count("_Recv") == 2


def test_an_axis_shared_by_two_devices_is_not_copied(gpu):
    with wb.Graph() as g:
        x, axis = wb.placeholder("float32", (4,), name="x"), wb.constant(0)
        with wb.device("gpu"):
            y = wb.op("Sum", x, axis, name="y")
        z = y + wb.op("Max", x, axis)
    session = gpu.session(g)
    assert {copy.tensor for copy in session.explain(z, [x]).copies} == {"x:0", "y:0"}
    assert session.run(z, {x: [1, 2, 3, 4]}) == 14


def test_a_placed_placeholder_is_copied_there_and_back(gpu):
    with gpu.graph() as g:
        x = wb.placeholder("int32", (), name="x")
    trace = gpu.session(g).trace(x, {x: 3})
    assert trace.result == 3
    assert [span.name for span in trace.spans if span.kind == "copy"] == ["x:0", "x:0"]


def test_soft_placement_gives_its_reason_and_warns_once():
    with wb.Graph() as g, wb.device("gpu:3"):
        x = wb.placeholder("int32", name="x")
        y = wb.op("Neg", x, name="y")
    session = wb.Session(g, gpus=0)
    with pytest.warns(errors.PlacementWarning, match="GPU:3") as caught:
        assert session.run(y, {x: 1}) == session.run([y, x], {x: 1})[0] == -1
    assert [warning.filename for warning in caught] == [__file__]
    assert "no such device" in session.explain(y, [x]).placement["y"].reason
    with pytest.raises(errors.InvalidArgumentError, match=r"GPU:3.*device:CPU:0"):
        wb.Session(g, gpus=0, soft_placement=False).run(y, {x: 1})


def test_soft_placement_never_drops_the_job():
    with wb.Graph() as g, wb.device("/job:ps/gpu:0"):
        c = wb.constant(1)
    with pytest.raises(errors.InvalidArgumentError, match="job:ps"):
        wb.Session(g).run(c)


def test_an_op_without_a_gpu_kernel_runs_on_the_cpu(gpu):
    with gpu.graph() as g:
        y = wb.matmul(scipy.sparse.eye(2, dtype="int64"), wb.constant([[1], [2]]), name="y")
    with pytest.warns(errors.PlacementWarning, match="no GPU kernel for int64"):
        assert gpu.session(g).run(y).tolist() == [[1], [2]]


def test_colocation_holds_even_if_the_partner_does_not_run(gpu):
    with wb.Graph() as g:
        x, v = wb.placeholder("float32", name="x"), wb.variable(0.0, name="v")
        with wb.device("gpu:0"):
            wb.identity(x, name="anchor")
            wb.assign(v, 1.0)
        y = wb.op("Neg", x, name="y", _class=["loc:@anchor"])
    explanation = gpu.session(g).explain([y, v], [x])
    assert labels(explanation)["y"] == labels(explanation)["v"] == "GPU:0"
    assert "'anchor'" in explanation.placement["y"].reason


def test_a_variable_stays_put_when_the_graph_grows(gpu):
    with wb.Graph() as g:
        v = wb.variable(1.0, name="v")
    soft, strict = gpu.session(g), gpu.session(g, soft_placement=False)
    soft.run(v), strict.run(v)
    with wb.device("gpu:0"):
        put = wb.assign(v, 2.0, name="put")
    with pytest.warns(errors.PlacementWarning):
        assert labels(soft.explain(put))["put"] == "CPU:0"
    with pytest.raises(errors.InvalidArgumentError, match="share a device with 'v'"):
        strict.run(put)


def test_copies_between_two_gpus(gpu):
    with wb.Graph() as g:
        y = x = wb.placeholder("int32", (2,))
        for device in ("gpu:0", "gpu:1", "cpu:1", "gpu:1", "gpu:0"):
            with wb.device(device):
                y = y[::-1] + 1
    session = gpu.session(g, cpus=2, gpus=2, emulate=True)
    assert session.trace(y, {x: [0, 10]}).result.tolist() == [15, 5]


def test_asking_for_devices(monkeypatch):
    monkeypatch.setattr(discovery, "find_gpus", lambda: discovery.Gpus(problem="No driver."))
    g = wb.Graph()
    devices = wb.Session(g, cpus=2, emulate=True).devices
    assert [device.label for device in devices] == ["CPU:0", "CPU:1", "GPU:0 (emulated)"]
    with pytest.raises(errors.FailedPreconditionError, match=r"No driver.*emulate=True"):
        wb.Session(g, gpus=1)
    with pytest.raises(errors.InvalidArgumentError, match="cpus"):
        wb.Session(g, cpus=0)


@pytest.mark.parametrize(
    ("soft", "advice"), [(True, "never changes a job or task"), (False, "or soft placement")]
)
def test_soft_placement_is_advised_only_if_it_is_off(soft, advice):
    with wb.Graph() as g, wb.device("/task:7"):
        far = wb.variable(0)
    with pytest.raises(wb.errors.InvalidArgumentError, match=advice):
        wb.Session(g, soft_placement=soft).run(far)

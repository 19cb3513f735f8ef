"""A device that a user registers computes through their function, wherever a step is run."""

import numpy as np
import pytest

import workbench as wb
from workbench import errors
from workbench.views.documents import colour_of

NPU = "/device:NPU:0"
FEED = np.float32([2049, 0.1])


def in_float16(node, kernel, *inputs):
    return kernel(*[x.astype("float16") for x in inputs]).astype(node.outputs[0].dtype)


@pytest.fixture
def register():
    made = []

    def register(function=in_float16, name="NPU", **options):
        made.append(wb.register_device(name, **options)(function))
        return made[-1]

    yield register
    for device in made:
        device.remove()


def chain(device=NPU):
    with wb.Graph() as g:
        x = wb.placeholder("float32", (2,), name="x")
        with wb.device(device):
            y = wb.identity(np.sqrt(np.abs((x * 1.5 + x) * x / 4096)) - x, name="y")
    return g, x, y


def expected(dtype):
    x = FEED.astype(dtype)
    with np.errstate(over="ignore"):
        return np.sqrt(np.abs((x * 1.5 + x) * x / 4096)) - x


@pytest.mark.parametrize("options", [{}, {"jit": True}, {"scoped_allocator": True}, {"emulate": 1}])
def test_every_op_goes_through_the_function(register, options):
    register()
    g, x, y = chain()
    session = wb.Session(g, soft_placement=False, **options)
    for _ in range(2):
        np.testing.assert_array_equal(session.run(y, {x: FEED}), expected("float16"))
    np.testing.assert_array_equal(session.debug(y, {x: FEED}).result, expected("float16"))


def test_its_copies_and_times_show_and_are_labelled(register, tmp_path):
    register()
    g, x, y = chain()
    session = wb.Session(g, gpus=0)
    assert [device.label for device in session.devices] == ["CPU:0", "NPU:0 (emulated)"]
    session.trace(y, {x: FEED}, steps=2).save(path := tmp_path / "npu.json")
    trace = wb.load_trace(path)
    assert {s.timing for s in trace.spans if s.device.type == "NPU" and s.kind == "op"} == {
        "emulated"
    }
    assert {s.direction for s in trace.spans if s.kind == "copy"} == {
        "host to device",
        "device to host",
    }
    assert trace.peak_bytes[session.devices[1]] > 0
    trace.to_svg(tmp_path / "npu.svg")
    assert "NPU:0" in (tmp_path / "npu.svg").read_text()
    for gpu in (None, "T4"):
        assert session.predict(y, {x: FEED}, gpu=gpu).placement["y"].type == "NPU"


def test_tensors_cross_between_it_and_other_accelerators(register):
    register(lambda node, kernel, *inputs: kernel(*inputs), count=2)
    with wb.Graph() as g:
        value = x = wb.placeholder("float32", (2,), name="x")
        for device in (NPU, "/device:NPU:1", "gpu:0", NPU):
            with wb.device(device):
                value = value + 1
    session = wb.Session(g, gpus=1, emulate=True, soft_placement=False)
    kept = session.run(value, {x: [0, 1]}, on_device=True)
    assert session.run(value, {x: kept}).tolist() == [8, 9]
    listing = session.explain(value, [x]).instructions
    assert listing.count("device to device") == 1
    assert listing.count("device to host, then host to device") == 2


def test_it_holds_variables_and_has_only_the_kernels_that_it_names(register):
    register(ops=["Mul"])
    with wb.Graph() as g, wb.device(NPU):
        v = wb.variable(np.float32(2049), name="v")
        step = wb.assign(v, wb.op("Neg", wb.op("Mul", v, 3, name="product"), name="negated"))
    session = wb.Session(g)
    with pytest.warns(errors.PlacementWarning, match="Neg has no NPU kernel"):
        assert session.run(step) == -6144
    placed = session.explain(step).placement
    assert [placed[name].device.type for name in ("v", "product", "negated")] == [
        "NPU",
        "NPU",
        "CPU",
    ]


def test_running_the_cell_again_reaches_warm_sessions_and_removing_does_not(register):
    register()
    g, x, y = chain()
    session = wb.Session(g, gpus=0)
    session.run(y, {x: FEED})
    register(lambda node, kernel, *inputs: kernel(*inputs)).remove()
    np.testing.assert_array_equal(session.run(y, {x: FEED}), expected("float32"))
    assert len(wb.Session(g, gpus=0).devices) == 1


def test_the_function_may_write_over_its_inputs(register):
    def overwriting(node, kernel, *inputs):
        inputs[0][...] = kernel(*inputs)
        return inputs[0]

    register(overwriting)
    with wb.Graph() as g, wb.device(NPU):
        x = wb.placeholder("float32", (2,), name="x")
        y = -x + x
    assert wb.Session(g).run(y, {x: FEED}).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda node, kernel, *x: kernel(*x).astype("float16"), r"gave float16 \(2,\), and the"),
        (lambda node, kernel, *x: kernel(*x)[:1], r"gave float32 \(1,\), and the"),
        (lambda node, kernel, *x: None, "gave None"),
        (
            lambda node, kernel, *x: 1 / 0,
            r"raised Zero.*by zero \(line",
        ),
    ],
)
def test_a_wrong_result_is_refused(register, function, message):
    register(function)
    g, x, y = chain()
    with pytest.raises(errors.InvalidArgumentError, match=rf"Mul 'Mul' failed on NPU:0.*{message}"):
        wb.Session(g).run(y, {x: FEED})


def test_a_wrong_size_is_refused_where_the_graph_leaves_it_open(register):
    register(lambda node, kernel, *x: kernel(*x)[:1])
    with wb.Graph() as g, wb.device(NPU):
        y = -wb.placeholder("float32", (None,), name="x")
    with pytest.raises(errors.InvalidArgumentError, match=r"gave float32 \(1,\)"):
        wb.Session(g).run(y, {"x": FEED})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "gpu"}, "built-in"),
        ({"name": "my npu"}, "letters and digits"),
        ({"name": in_float16}, "as in @wb.register_device"),
        ({"ops": "Mul"}, r"ops=\['Mul'\]"),
        ({"ops": 5}, "list of names"),
        ({"name": "task"}, "built-in"),
        ({"ops": ["Matmul"]}, "Did you mean 'MatMul'"),
        ({"count": 0}, "count must be"),
    ],
)
def test_a_mistake_in_registering(register, arguments, message):
    with pytest.raises(errors.WorkbenchError, match=message):
        register(**arguments)


def test_a_server_does_not_have_it(register, server):
    register()
    g, x, y = chain()
    with pytest.raises(errors.InvalidArgumentError, match="no such device"):
        wb.Session(g, server.target, soft_placement=False).run(y, {x: FEED})


def test_its_colour_is_not_the_gpus(register):
    register()
    devices = wb.Session(wb.Graph(), gpus=2, emulate=True).devices
    assert len(set(map(colour_of, devices))) == len(devices) == 4


def test_add_and_plus_are_one_op(register):
    register(ops=["Add"])
    with wb.Graph() as g, wb.device("npu:0"):
        y = wb.placeholder("float32", name="x") + 0.25
    assert wb.Session(g, soft_placement=False).run(y, {"x": 2049}) == 2048


def test_it_can_be_suggested_and_swept(register):
    register()
    g, x, y = chain()
    suggestion = wb.Session(g, gpus=0).suggest_placement(y, {x: FEED})
    assert {device.type for device in suggestion.prediction.devices} <= {"CPU", "NPU"}
    suggestion.apply()

    def square(n):
        x = wb.placeholder("float32", (n, n))
        return x @ x

    assert list(wb.sweep(square, [2, 4], gpus=0, progress=False).curves) == [
        "CPU:0",
        "NPU:0 (emulated)",
    ]
    assert list(wb.sweep(square, [2], placements={"mine": NPU}, progress=False).curves) == ["mine"]

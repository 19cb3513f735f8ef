"""Constructed traces, whose findings can be worked out on paper."""

import numpy as np
import pytest

import workbench as wb
from workbench.graph.graph import graph_of
from workbench.ir.device_names import DeviceInfo
from workbench.trace.trace import Context

CPU, CPU1, GPU = (
    DeviceInfo(f"/job:localhost/replica:0/task:0/device:{name}")
    for name in ("CPU:0", "CPU:1", "GPU:0")
)
MB, US = 1_000_000, 1000


def span(kind, name, device, us, nbytes=MB, **fields):
    shown = name if kind == "op" else f"{name}:0"
    return wb.Span(shown, kind, device, "", 0, 0, us * US, nbytes, (name,), **fields)


def op(graph, name, device, us, nbytes=MB):
    return span("op", name, device, us, nbytes, op=graph[name].op)


def up(name, us, nbytes=MB):
    return span("copy", name, GPU, us, nbytes, direction="host to device")


def down(name, us, nbytes=MB):
    return span("copy", name, GPU, us, nbytes, direction="device to host")


def trace_of(graph, step, steps=4, slowed=lambda span, step: 1):
    """The same spans, one after another, in a cold step and then in warm ones."""
    spans, clock = [], 0
    for number in range(steps):
        for each in step:
            took = each.duration_ns * slowed(each, number)
            spans.append(each._replace(step=number, start_ns=clock, duration_ns=took))
            clock += took + 1
    return wb.Trace([s._replace(cold=s.step == 0) for s in spans], graph=graph)


def line(*ops, names="abcdefgh"):
    """x, then one op after another, on 1 MB."""
    with wb.Graph() as graph:
        y = wb.placeholder("float32", (MB // 4,), name="x")
        for kind, name in zip(ops, names, strict=False):
            y = wb.op(kind, y, name=name)
    return graph


def detour(graph, names="abc"):
    a, b, c = names
    return [
        *(span("feed", "x", CPU, 0), up("x", 100), op(graph, a, GPU, 200), down(a, 100)),
        *(op(graph, b, CPU, 50), up(b, 150), op(graph, c, GPU, 300)),
        *(down(c, 100), span("fetch", c, CPU, 0)),
    ]


def test_a_bounce_costs_its_two_copies():
    graph = line("Exp", "Neg", "Exp")
    (finding,) = trace_of(graph, detour(graph)).findings()
    assert (finding.kind, finding.nodes) == ("bounce", ("b",))
    assert (finding.cost_ns, finding.share, finding.timing) == (250 * US, 0.25, "measured")
    assert [(s.name, s.step) for s in finding.spans] == [("a:0", 3), ("b", 3), ("b:0", 3)]
    assert finding.fix.label == "Move 'b' to GPU:0"


def offload(graph, us):
    step = [span("feed", "x", CPU, 0), up("x", 100), op(graph, "a", GPU, us), down("a", 100)]
    return [*step, span("fetch", "a", CPU, 0)]


def test_a_trip_to_the_gpu_is_wasted_only_if_the_copies_outweigh_the_work():
    graph = line("Exp")
    (finding,) = trace_of(graph, offload(graph, 50)).findings()
    assert (finding.cost_ns, finding.fix.label) == (200 * US, "Move 'a' to CPU:0")
    assert trace_of(graph, offload(graph, 201)).findings() == ()


def test_stalls_in_all_steps_but_one_raise_nothing():
    graph = line("Exp")

    def slowed(span, step):
        return 1000 if span.kind == "copy" and step != 5 else 1

    assert trace_of(graph, offload(graph, 500), 10, slowed).findings() == ()


def test_a_chain_saves_the_traffic_between_its_ends():
    graph = line("Neg", "Exp", "Abs", "Sqrt", "Neg")
    ops = [op(graph, name, CPU, 100) for name in "abcde"]
    step = [span("feed", "x", CPU, 0), *ops, span("fetch", "e", CPU, 0)]
    (finding,) = trace_of(graph, step).findings()
    assert (finding.kind, finding.cost_ns) == ("fuse", 400 * US)  # 2 MB remain of 10
    assert trace_of(graph, [*step[:4], span("fetch", "c", CPU, 0)]).findings() == ()


@pytest.mark.parametrize("independent", [True, False])
def test_an_idle_device_needs_work_that_does_not_wait(independent):
    with wb.Graph() as graph:
        x = wb.placeholder("float32", (), name="x")
        a = wb.op("Exp", x, name="a")
        wb.op("AddV2", a, wb.op("Sin", x if independent else a, name="b"), name="c")
    ops = [op(graph, name, CPU, us, 4) for name, us in (("a", 5000), ("b", 3000), ("c", 1))]
    trace = trace_of(graph, [span("feed", "x", CPU, 0, 4), *ops, span("fetch", "c", CPU, 0, 4)])
    trace = wb.Trace(trace.spans, graph=graph, context=Context(session_devices=(CPU, CPU1, GPU)))
    found = [(f.kind, f.cost_ns, f.fix.label) for f in trace.findings()]
    assert found == [("idle", 3000 * US, "Move 'b' to CPU:1")] * independent


def test_findings_are_ranked_by_cost():
    with wb.Graph() as graph:
        x = wb.placeholder("float32", (MB // 4,), name="x")
        wb.op("Exp", wb.op("Neg", x * np.float64(3), name="b"), name="c")
    for cast_us, order in ((200, ["bounce", "float64"]), (900, ["float64", "bounce"])):
        step = [op(graph, "Cast", GPU, cast_us), op(graph, "Mul", GPU, 100), down("Mul", 300)]
        step += [op(graph, "b", CPU, 100), up("b", 300), op(graph, "c", GPU, 100)]
        findings = trace_of(graph, step).findings()
        assert [finding.kind for finding in findings] == order
        costs = {finding.kind: finding.cost_ns for finding in findings}
        assert costs == {"bounce": 600 * US, "float64": (cast_us + 150) * US}


def test_what_cannot_be_judged_says_so():
    graph = line("Exp", "Neg", "Exp")
    assert "need the graph" in repr(trace_of(None, detour(graph)).findings())
    assert "Run 3 steps or more" in repr(trace_of(graph, detour(graph), 2).findings())
    assert "need the graph" in repr(wb.Trace().findings())


def test_a_cost_made_of_predicted_times_says_so():
    graph = line("Exp", "Neg", "Exp")
    step = [each._replace(timing="predicted") for each in detour(graph)]
    assert "25% of the work (predicted)" in repr(trace_of(graph, step, 2).findings())


def test_names_stay_text():
    names = ["a", "<img src=x>", "c"]
    plain = line("Exp", "Neg", "Exp")
    new = dict(zip("xabc", ["x", *names], strict=True))
    graph = graph_of(  # as a file may name them
        n._replace(name=new[n.name], data_inputs=tuple(map(new.get, n.data_inputs))) for n in plain
    )
    html = trace_of(graph, detour(graph, names)).findings()._repr_html_()
    assert "&lt;img src=x&gt;" in html and "<img" not in html


NPU = DeviceInfo("/job:localhost/replica:0/task:0/device:FINDINGS:0", emulated=True)


def on_npu(step, ops=None):
    """The step's spans, with a registered device in the place of the GPU."""
    wb.register_device(NPU.type, ops=ops)(lambda node, kernel, *inputs: kernel(*inputs)).remove()
    return [each._replace(device=NPU) if each.device == GPU else each for each in step]


@pytest.mark.parametrize("ops", [["Exp", "Neg"], ["Exp"]])
def test_a_scalar_stalls_a_registered_device_and_moves_only_to_a_kernel(ops):
    graph = line("Exp", "Neg", "Exp")
    step = [each._replace(nbytes=4) for each in detour(graph)]
    (finding,) = trace_of(graph, on_npu(step, ops)).findings()
    assert "on FINDINGS:0 has to wait" in finding.advice
    assert (finding.fix is not None) == ("Neg" in ops)
    if finding.fix is not None:
        finding.fix.apply(wb.Session(graph))
        assert graph["b"].device == "/device:FINDINGS:0"


def test_the_jit_is_not_advised_for_a_device_that_it_leaves_alone():
    graph = line("Neg", "Exp", "Abs", "Sqrt", "Neg")
    step = [op(graph, name, GPU, 100) for name in "abcde"]
    assert [finding.kind for finding in trace_of(graph, step).findings()] == ["fuse"]
    assert trace_of(graph, on_npu(step)).findings() == ()


def test_a_trace_may_name_a_type_of_device_that_is_not_registered_here():
    graph, unknown = line("Exp", "Neg", "Exp"), DeviceInfo("/device:ELSEWHERE:0", emulated=True)
    step = [s._replace(device=unknown) if s.device == GPU else s for s in detour(graph)]
    assert [finding.kind for finding in trace_of(graph, step).findings()] == ["bounce"]

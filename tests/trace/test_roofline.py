"""Rooflines of spans with given times, on a machine with round ceilings."""

import numpy as np
import pytest

import workbench as wb
from workbench.analysis import roofline
from workbench.ir.device_names import DeviceInfo
from workbench.trace.span import Span
from workbench.views.roofline import roofline_document

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
ROUND = roofline.Ceilings({"float32": 100e9, "float64": 50e9}, 10e9, 5e9, 40e9)
MS = 1_000_000


@pytest.fixture(autouse=True)
def measurements(monkeypatch):
    """Grows by one each time that the machine would be measured."""
    made = []
    monkeypatch.setattr(roofline, "_known", {})
    monkeypatch.setattr(roofline, "_of_host", lambda: made.append(ROUND) or ROUND)
    return made


def timed(op, *times, side=1000, dtype="float32", device=CPU, **fields):
    """One op on two square matrices. Of several steps, the first is cold."""
    with wb.Graph() as g:
        wb.op(op, *(wb.placeholder(dtype, (side, side), name=name) for name in "ab"), name="y")
    first = Span("y", "op", device, "ops", nodes=("y",), op=op, **fields)
    spans = [
        first._replace(step=step, start_ns=step * 10**10, duration_ns=time, cold=step == 0)
        for step, time in enumerate(times)
    ]
    return wb.Trace(spans, graph=g)


@pytest.mark.parametrize(
    ("op", "options", "time", "intensity", "limit", "share"),
    [
        ("MatMul", {}, 40 * MS, 2000 / 12, "arithmetic", 0.5),
        ("MatMul", {"dtype": "float64"}, 40 * MS, 2000 / 24, "arithmetic", 1.0),
        ("Add", {}, 2 * MS, 1 / 12, "memory", 0.6),
        ("Add", {}, 12 * MS, 1 / 12, "neither", 0.1),
        ("Add", {"side": 10}, 1200, 1 / 12, "overhead", 0.1),
    ],
)
def test_an_op_is_placed_under_the_lower_roof(op, options, time, intensity, limit, share):
    (point,) = timed(op, time, **options).roofline().points
    assert (point.limit, point.cold) == (limit, True)
    assert (point.intensity, point.share) == pytest.approx((intensity, share))


def test_a_point_is_the_median_of_the_warm_calls():
    plot = timed("MatMul", 900 * MS, 30 * MS, 500 * MS, 40 * MS).roofline()
    assert repr(plot).splitlines() == [
        "CPU:0: 100 GFLOP/s in float32 and 10.0 GB/s, measured on this machine",
        "  y on CPU:0: 40 ms (measured), 50 GFLOP/s at 167 FLOP/byte, 50% of its roof, "
        "limited by arithmetic",
        roofline.ELSEWHERE,
    ]


def test_the_figure_bends_where_the_roofs_meet():
    roof, ops = timed("MatMul", 40 * MS).roofline().figure().data
    assert (roof.x[1], roof.y[1], roof.y[2]) == pytest.approx((10, 100, 100))
    assert (*ops.x, *ops.y) == pytest.approx((2000 / 12, 50))


def test_the_figure_names_its_roofs_and_each_huddle_of_dots():
    plot = timed("MatMul", 40 * MS).roofline()
    (add,) = timed("Add", 2 * MS).roofline().points
    huddle = add._replace(name="<b>$a$"), add._replace(median_ns=MS), add
    figure = plot._replace(points=(*plot.points, *huddle)).figure()
    assert "10.0 GB/s, and 100 GFLOP/s in float32" in figure.data[0].name
    labels = figure.layout.annotations
    assert [label.text for label in labels] == ["y", "&lt;b&gt;&#36;a&#36; and 2 more"]
    assert (10 ** labels[0].x, 10 ** labels[0].y) == pytest.approx((2000 / 12, 50))
    assert figure.layout.yaxis.range == (-1, 3)


def test_the_ceilings_are_measured_once_unless_asked_again(measurements):
    trace = timed("Add", MS)
    trace.roofline()
    trace.roofline()
    assert len(measurements) == 1
    trace.roofline(remeasure=True)
    assert len(measurements) == 2


@pytest.mark.parametrize(
    "fields", [{"timing": "predicted"}, {"device": DeviceInfo(CPU.replace("CPU:0", "GPU:99"))}]
)
def test_a_predicted_op_and_an_absent_card_have_no_roof(fields):
    plot = timed("Add", MS, **fields).roofline()
    assert (plot.ceilings, plot.points[0].limit, plot.points[0].share) == ({}, None, None)


def test_a_real_run_with_open_shapes_gives_the_same_points_once_saved(tmp_path):
    with wb.Graph() as g:
        x = wb.placeholder("float32", (None, None), name="x")
        with wb.device("gpu:0"):
            y = wb.matmul(wb.op("Exp", x, name="e").reshape(30, 20), x, name="y")
    with wb.Session(g, emulate=True, gpus=1) as session:
        trace = session.trace(y, {x: np.ones((20, 30), "float32")}, steps=2)
    plot = trace.roofline()
    assert {p.name: (p.flops, p.nbytes, p.timing) for p in plot.points} == {
        "e": (600, 4800, "emulated"),
        "y": (36_000, 8400, "emulated"),
    }
    assert "measured on this machine's CPU" in repr(plot)
    assert plot.note is None

    trace.save(tmp_path / "trace.json")
    loaded = wb.load_trace(tmp_path / "trace.json").roofline()
    assert (loaded.points, loaded.note) == (plot.points, roofline.ELSEWHERE)


@pytest.mark.parametrize(
    ("side", "ran_here", "note"), [(10, True, "so small"), (1000, False, "another machine")]
)
def test_a_view_measures_nothing_for_toys_or_for_other_machines(measurements, side, ran_here, note):
    document = roofline_document(timed("Add", MS, side=side), ran_here)
    assert note in document["note"]
    assert (document["devices"][0]["roofs"], measurements) == (None, [])


def test_the_tabs_roofs_have_the_names_that_its_view_reads():
    (device,) = roofline_document(timed("Add", MS), True)["devices"]
    flops = {"float32": 100e9, "float64": 50e9}
    assert device["roofs"] == {"flops": flops, "bandwidth": 10e9, "core_bandwidth": 5e9}


def test_a_rate_is_that_of_the_best_try(monkeypatch):
    now, times = [0.0], iter([4.0, 2.0, 8.0])
    monkeypatch.setattr(roofline, "perf_counter", lambda: now[-1])
    assert roofline._rate(lambda: now.append(now[-1] + next(times)), 100) == 50

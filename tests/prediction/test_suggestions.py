"""Suggestions, against asking `predict` about every placement."""

import itertools

import numpy as np
import pytest

import workbench as wb
from tests.support.steady import use_steady_costs
from workbench.analysis.prediction import suggestion as suggesting
from workbench.graph.history import history_of

# Its arithmetic costs next to nothing, and its link is very slow.
FAR_AWAY = wb.GpuSpec(
    float32_tflops=1e4, memory_gb_s=1e5, link_gb_s=0.01, launch_us=1, latency_us=1, efficiency=1
)


@pytest.fixture(autouse=True)
def steady(monkeypatch):
    use_steady_costs(monkeypatch)


def product_and_total():
    """Much work on a small feed, and little work on a large one."""
    with wb.Graph() as g:
        row = wb.placeholder("float32", (1, 600), name="row")
        large = wb.placeholder("float32", (2_000_000,), name="large")
        outer = wb.matmul(row, row, transpose_a=True, name="outer")
        product = wb.matmul(outer, outer, name="product")
        one = wb.op("Sum", product, [0, 1], name="one")
        with wb.device("gpu:0"):
            other = wb.op("Max", large, [0], name="other")
        wb.op("AddV2", one, other, name="y")
    return g, {"row": np.ones((1, 600), "f"), "large": np.ones(2_000_000, "f")}


@pytest.fixture(scope="module")
def mixed():
    g, feeds = product_and_total()
    with wb.Session(g, gpus=0) as session:
        yield session, feeds


def every_time(session, fetch, feeds, names, devices, **options):
    return [
        session.predict(
            fetch, feeds, placement=dict(zip(names, row, strict=True)), **options
        ).step_ns
        for row in itertools.product(devices, repeat=len(names))
    ]


@pytest.mark.parametrize("gpu", ["T4", "H100", FAR_AWAY])
@pytest.mark.parametrize("most", [1024, 12])
def test_it_is_within_five_percent_of_the_best(mixed, monkeypatch, gpu, most):
    session, feeds = mixed
    monkeypatch.setattr(suggesting, "_MAX_SIMULATIONS", most)
    suggestion = session.suggest_placement("y", feeds, gpu=gpu)
    names = ["outer", "product", "one", "other", "y"]
    times = every_time(session, "y", feeds, names, ["cpu:0", "gpu:0"], gpu=gpu)
    assert suggestion.exhaustive == (most > 32)
    assert session.predict("y", feeds, placement=suggestion, gpu=gpu).step_ns == suggestion.step_ns
    assert suggestion.step_ns <= 1.05 * min(times)
    assert suggestion["product"] == "GPU:0"


def test_an_h100_is_not_worth_a_large_copy_for_a_small_slice():
    g, feeds = product_and_total()
    with g:
        g.place("other", None)
        wb.op(
            "AddV2",
            g.tensor("one"),
            wb.op("GatherV2", g.tensor("large"), 7, 0, name="pick"),
            name="z",
        )
    with wb.Session(g, gpus=0) as session:
        suggestion = session.suggest_placement("z", feeds, gpu="H100")
        names = ["outer", "product", "one", "pick", "z"]
        times = every_time(session, "z", feeds, names, ["cpu:0", "gpu:0"], gpu="H100")
    assert (suggestion["product"], suggestion["pick"]) == ("GPU:0", "CPU:0")
    assert suggestion.step_ns <= 1.05 * min(times)
    assert suggestion.step_ns < min(times[0], times[-1])  # all on one, or on the other


def test_it_explains_itself(mixed):
    session, feeds = mixed
    suggestion = session.suggest_placement("y", feeds, gpu=FAR_AWAY)
    assert suggestion.moves.items() >= {"product": "GPU:0", "other": "CPU:0"}.items()
    assert "but moving it would copy 8 MB more" in suggestion.reasons["other"]
    assert "on CPU:0. The saving pays for copying 2.4 kB" in suggestion.reasons["product"]
    assert suggestion.current_ns == session.predict("y", feeds, gpu=FAR_AWAY).step_ns
    assert suggestion.speedup > 1
    assert "predicted" in suggestion.headline
    assert "All 32 placements" in repr(suggestion)
    assert "Nothing ran on the custom GPU" in suggestion._repr_html_()


def test_applying_is_one_step_to_undo_and_leaves_nothing_to_suggest():
    g, feeds = product_and_total()
    with wb.Session(g, emulate=True) as session:
        before, expected = [node.device for node in g], session.run("y", feeds)
        suggestion = session.suggest_placement("y", feeds, gpu=FAR_AWAY)
        assert [node.device for node in g] == before
        suggestion.apply()
        placed = session.explain("y", feeds).placement
        assert {name: placed[name].device.short_name for name in suggestion} == suggestion.placement
        assert session.run("y", feeds) == expected
        assert session.suggest_placement("y", feeds, gpu=FAR_AWAY).moves == {}
    history_of(g).undo(g)
    assert [node.device for node in g] == before
    g.remove("y")
    with pytest.raises(wb.errors.FailedPreconditionError, match="'y' is no longer in the graph"):
        suggestion.apply()
    assert g["product"].device == ""


def test_a_node_that_a_pass_removes_is_not_brought_back_by_a_request():
    g, feeds = product_and_total()
    with g:
        same = wb.op("Mul", g.tensor("large"), 1.0, name="same")
        wb.op("AddV2", wb.op("Min", same, [0]), g.tensor("one"), name="z")
    with wb.Session(g, emulate=True) as session:
        suggestion = session.suggest_placement("z", feeds, gpu=FAR_AWAY)
        assert "same" not in suggestion.keys() | suggestion.reasons.keys()
        assert suggestion.current_ns == session.predict("z", feeds, gpu=FAR_AWAY).step_ns
        asked = session.predict("z", feeds, placement=suggestion, gpu=FAR_AWAY)
        suggestion.apply()
        assert (
            suggestion.step_ns == asked.step_ns == session.predict("z", feeds, gpu=FAR_AWAY).step_ns
        )
        assert "does not run" in session.explain("z", feeds).placement["same"].reason


def test_a_variable_moves_with_its_writer_and_keeps_its_value():
    with wb.Graph() as g:
        w = wb.variable(np.eye(300, dtype="f"), name="w")
        update = wb.assign(w, 2 * wb.matmul(w, w, name="square"), name="update")
    with wb.Session(g, emulate=True) as session:
        session.run([], targets=[update])
        suggestion = session.suggest_placement([], targets=[update], gpu=FAR_AWAY)
        assert {suggestion[name] for name in ("w", "square", "update")} == {"GPU:0"}
        suggestion.apply()
        np.testing.assert_array_equal(session.run(w), 2 * np.eye(300))


def test_a_long_graph_is_cut_in_the_right_place(monkeypatch):
    monkeypatch.setattr(suggesting, "_NODES_SIMULATED", 0)
    with wb.Graph() as g:
        x = wb.placeholder("float32", (2_000_000,), name="x")
        y = wb.op("Max", x, [0], name="largest") * wb.constant(np.eye(200, dtype="f"))
        for _ in range(30):
            y = wb.matmul(y, y)
        total = wb.op("Sum", y, [0, 1])
    with wb.Session(g, gpus=0) as session:
        suggestion = session.suggest_placement(total, {x: np.ones(2_000_000, "f")}, gpu=FAR_AWAY)
    assert suggestion["largest"] == "CPU:0"
    assert {suggestion[node.name] for node in g if node.op == "MatMul"} == {"GPU:0"}
    assert "A quicker one may exist" in repr(suggestion)


@pytest.mark.parametrize("fetch", ["x", "c", "y"])
def test_with_one_device_it_says_how_to_plan_for_another(fetch):
    with wb.Graph() as g:
        wb.op("Mul", wb.placeholder("float32", name="x"), wb.constant(2, "f", name="c"), name="y")
    with wb.Session(g, gpus=0) as session:
        suggestion = session.suggest_placement(fetch, {"x": 1})
    assert suggestion.moves == {}
    assert "Pass gpu='T4'" in repr(suggestion)


def test_a_gpus_name_stays_text(mixed):
    session, feeds = mixed
    gpu = {"name": "<img src=x>", "float32_tflops": 9, "memory_gb_s": 99, "link_gb_s": 9}
    html = session.suggest_placement("y", feeds, gpu=gpu)._repr_html_()
    assert "&lt;img src=x&gt;" in html
    assert "<img" not in html

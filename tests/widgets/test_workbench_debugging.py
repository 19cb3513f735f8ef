import numpy as np
import pytest

import workbench as wb


@pytest.fixture
def first():
    return 3


@pytest.fixture
def bench(first):
    """Fed back, x goes 3, 2, 1, 0, -1, and so the fourth step takes the root of -1."""
    with wb.Graph() as g:
        x = wb.placeholder("float32", (), name="x")
        lower = wb.op("Sub", x, wb.constant(1, "float32", name="one"), name="lower")
        wb.op("Add", lower, wb.op("Sqrt", lower, name="root") * 0, name="y")
    bench = wb.Workbench(g, feeds={x: first})
    bench.feed_back("y", into=x)
    yield bench
    bench.close()


@pytest.fixture
def do(bench, press):
    def do(command, **arguments):
        press(bench, command, **arguments)
        bench._model.debug.background.wait()
        return bench._debug_document

    return do


def cells(shown):
    return {tensor["name"]: tensor["grid"]["cells"][0][0] for tensor in shown["tensors"]}


def test_stepping_selects_each_node_and_any_earlier_one_can_be_shown(bench, do):
    assert [do("debug_step")["at"] for _ in range(3)] == ["x", "lower", "root"]
    assert bench.selection == ["root"]
    assert cells(do("debug_frame", node="one")) == {"lower": "2", "root": "1.414214", "one": "1"}
    assert do("debug_frame", node="y")["ran"] == 4  # looking runs nothing
    assert bench._progress_document["steps"] == 0


def test_a_breakpoint_follows_a_rename_and_an_edit_starts_the_step_again(bench, do):
    do("debug_break", node="root", on=True)
    assert do("debug_resume")["at"] == "root"
    bench.graph.rename("root", "r")
    bench._model.catch_up()
    assert "at" not in bench._debug_document
    assert do("debug_resume")["at"] == "r"
    assert "at" not in do("feed", tensor="x", text="10")
    assert cells(do("debug_resume"))["r"] == "3"


def test_the_search_feeds_outputs_back_as_a_run_would(bench, do):
    shown = do("debug_find_nan", steps=3, inf=False)
    assert shown["note"] == "No node made a NaN in 3 steps."
    shown = do("debug_find_nan", steps=3, inf=False)
    assert (shown["at"], shown["step"], shown["nan"]) == ("root", 3, ["root"])
    assert cells(shown) == {"lower": "-1", "root": "NaN"}


def test_a_nan_from_an_earlier_step_is_found_after_a_reset(bench, do):
    bench.run(9, wait=True)
    assert np.isnan(bench.values["y"])
    shown = do("debug_find_nan", steps=100, inf=False)
    assert (shown["at"], shown["step"], shown["inherited"]) == ("x", 9, True)
    shown = do("debug_find_nan", steps=100, inf=False, reset=True)
    assert (shown["at"], shown["step"], shown["inherited"]) == ("root", 3, False)


@pytest.mark.parametrize("first", [np.nan])
def test_a_reset_is_not_offered_for_a_nan_in_the_data(bench, do):
    bench.feed_back(None, into="x")
    bench.run(1, wait=True)
    shown = do("debug_find_nan", steps=1, inf=False)
    assert (shown["at"], shown["inherited"]) == ("x", False)


def test_a_long_search_can_be_stopped(bench, do, press):
    do("feed", tensor="x", text="1e30")
    press(bench, "debug_find_nan", steps=1_000_000, inf=False)
    assert bench._debug_document["busy"]
    shown = do("debug_stop")
    assert (shown["busy"], shown["note"]) == (False, "The search was stopped.")


def test_a_saved_output_holds_the_nodes_that_have_run(bench, do):
    assert "active" not in bench._snapshot()["documents"]["debug"]
    do("debug_find_nan", steps=100, inf=False)
    saved = bench._snapshot()["documents"]["debug"]
    assert cells(saved) == {"x": "0", "one": "1", "lower": "-1", "root": "NaN"}
    assert saved["frames"][0]["reason"].startswith("Sqrt 'root' made NaN")


def test_what_cannot_start_says_why(bench, do):
    assert "steps" in do("debug_find_nan", steps=0, inf=False)["problem"]
    bench.feed_back(None, into="x")
    do("fetch_nothing")
    do("debug_step")
    assert "Nothing is fetched" in bench._progress_document["problem"]["message"]


def test_looking_at_a_node_whose_second_output_is_fed_runs_nothing(press):
    with wb.Graph() as g:
        _, second = wb.op("Unpack", wb.constant([1.0, 2.0]), num=2, name="both")
        wb.op("Neg", wb.op("Neg", second), name="y")
    bench = wb.Workbench(g, feeds={second: 5})
    press(bench, "debug_step")
    bench._model.debug.background.wait()
    before = bench._debug_document
    press(bench, "debug_frame", node="both")
    assert bench._debug_document == before
    assert bench._snapshot()["documents"]["debug"]["ran"] == before["ran"]
    bench.close()

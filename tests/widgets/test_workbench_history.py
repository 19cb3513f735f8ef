import pytest

import workbench as wb
from workbench.jupyter.models import compare


@pytest.fixture
def bench():
    with wb.Graph() as g:
        a = wb.op("Neg", wb.placeholder("float32", (4,), name="x"), name="a")
        wb.op("Exp", a, name="y")
    bench = wb.Workbench(g, fetches="y")
    yield bench
    bench.close()


def told(bench, a=-2, b=-1):
    return [change.text for change in wb.compare(bench.runs[a], bench.runs[b]).changes]


def shown(bench, press, before=None, after=None):
    press(bench, "compare", before=before, after=after)
    return tuple(bench._compare_document["shown"][which] for which in ("before", "after"))


def test_a_run_keeps_its_graph_placement_and_options(bench, press):
    bench.run(2, wait=True)
    bench.graph.place("y", "gpu:0")
    press(bench, "jit", on=True)
    bench.reset()
    bench.run(2, wait=True)
    first, second = bench.runs
    assert [run.placement["y"].type for run in bench.runs] == ["CPU", "GPU"]
    assert (first.graph["y"].device, second.graph["y"].device) == ("", "/device:GPU:0")
    assert (first.options["jit"], second.options["jit"]) == (False, True)
    assert repr(second) == "<Run 2: 2 steps on CPU:0, GPU:0 (emulated), JIT on>"
    assert told(bench) == ["The JIT was switched on", "y moved from CPU:0 to GPU:0 (emulated)"]


def test_renamed_nodes_are_followed_even_if_they_swap_names(bench):
    bench.run(2, wait=True)
    for old, new in [("a", "spare"), ("y", "a"), ("spare", "y")]:
        bench.graph.rename(old, new)
    bench.run(2, wait=True)
    assert told(bench) == ["y had the name a", "a had the name y"]
    assert sorted(told(bench, -1, -2)) == ["a had the name y", "y had the name a"]


def test_steps_before_an_edit_in_mid_run_are_left_out(bench, monkeypatch):
    trace, steps = bench.session.trace, iter(range(10))

    def trace_and_edit(*arguments, **options):
        traced = trace(*arguments, **options)
        if next(steps) == 6:
            bench.graph.place("y", "gpu:0")
        return traced

    monkeypatch.setattr(bench.session, "trace", trace_and_edit)
    bench.run(10, wait=True)
    assert {span.step for span in bench.runs[0].trace.spans} == {7, 8, 9}


def test_a_run_with_no_steps_is_not_kept(bench):
    bench.session.close()
    with pytest.raises(wb.errors.WorkbenchError):
        bench.run(wait=True)
    assert bench.runs == ()


def test_single_steps_do_not_push_out_the_run_before_a_change(bench, press):
    bench.run(8, wait=True)
    bench.run(1, wait=True)
    bench.graph.place("y", "gpu:0")
    for _ in range(25):
        bench.run(1, wait=True)
    assert [run.number for run in bench.runs] == [1, *range(9, 28)]
    assert shown(bench, press) == (1, 27)
    assert shown(bench, press, 12, 10) == (12, 10)
    assert shown(bench, press, 2, 3) == (1, 27)


def test_large_runs_leave_room_for_fewer(bench, monkeypatch):
    monkeypatch.setattr(compare, "MAX_SPANS", 130)
    for steps, kept in [(10, 1), (10, 2), (10, 3), (10, 3), (50, 2)]:  # of 4 spans each
        bench.run(steps, wait=True)
        assert len(bench.runs) == kept


def test_a_saved_output_compares_any_run_with_the_latest(bench):
    for device in ("cpu:0", "gpu:0", "cpu:0"):
        bench.graph.place("y", device)
        bench.run(2, wait=True)
    saved = bench._snapshot()
    assert saved["documents"]["compare"]["shown"]["before"] == 2
    answers = [answer for answer in saved["answers"] if answer["ask"]["type"] == "compare"]
    changes = {a["ask"]["before"]: a["document"]["shown"]["changes"] for a in answers}
    assert {number: len(found) for number, found in changes.items()} == {1: 0, 2: 1}

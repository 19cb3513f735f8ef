"""What the side panel shows is what the next step uses, and older results say that they are."""

import threading
from contextlib import closing

import pytest

import workbench as wb


@pytest.fixture
def bench():
    with wb.Graph() as graph:
        x = wb.placeholder("int64", (), name="x")
        free = wb.placeholder("int64", (), name="free")
        wb.identity(x + wb.identity(free, name="stride"), name="next")
    with closing(wb.Workbench(graph, feeds={x: 10})) as bench:
        yield bench


def boxes(bench):
    return {feed["tensor"]: feed["text"] for feed in bench._signature_document["feeds"]}


def run_with_a_command_in_the_first_step(bench, press, command, **arguments):
    trace, begun, sent = bench.session.trace, threading.Event(), threading.Event()

    def slow(*step, **options):
        begun.set()
        assert sent.wait(60)
        return trace(*step, **options)

    bench.session.trace = slow
    press(bench, "run", steps=3, wait=False)
    assert begun.wait(60)
    press(bench, command, wait=False, **arguments)
    sent.set()
    bench._background.wait()


@pytest.mark.parametrize(("tensor", "result", "first"), [("x", 502, "10"), ("free", 503, "1")])
def test_a_fed_back_feed_that_is_typed_during_a_run_is_used_and_reset_drops_it(
    bench, press, tensor, result, first
):
    bench.feed_back("next", into=tensor)
    text = "500" if tensor == "x" else "483"
    run_with_a_command_in_the_first_step(bench, press, "feed", tensor=tensor, text=text)
    assert bench.values["next"] == result
    press(bench, "reset")
    assert boxes(bench)[tensor] == first


def test_a_run_ends_when_a_feed_is_refused(bench, press):
    run_with_a_command_in_the_first_step(bench, press, "feed", tensor="x", text="oops")
    progress = bench._progress_document
    assert (progress["done"], progress["outdated"]) == (1, "an entry that was refused")
    assert "oops" in progress["problem"]["message"]


def test_reset_restores_the_first_feeds(bench, press):
    press(bench, "feed", tensor="x", text="5")
    press(bench, "feed", tensor="free", text="7")
    press(bench, "feed", tensor="stride", text="3")
    press(bench, "reset")
    assert boxes(bench) == {"x": "10", "free": "7"}  # `feeds=` has nothing for it to go back to
    bench.run(wait=True)
    assert bench.values["next"] == 17


def test_reset_feeds_again_what_was_unticked_and_keeps_a_loop(bench, press):
    with closing(wb.Workbench(bench.graph, feeds={"stride": 4})) as other:
        press(other, "unfeed", tensor="stride")
        press(other, "reset")
        assert boxes(other)["stride"] == "4"
    press(bench, "feed", tensor="stride", text="3")
    press(bench, "feed_back", tensor="stride", output="next")
    press(bench, "run", steps=2)
    press(bench, "reset")
    assert boxes(bench)["stride"] == "3"


def test_results_are_old_after_a_feed_is_typed_and_while_later_steps_fail(bench, press):
    bench.feed_back("next", into="x")
    press(bench, "run", steps=2)
    assert bench._progress_document["outdated"] is None
    press(bench, "feed", tensor="free", text="0")
    assert bench._progress_document["outdated"] == "a feed's value was changed"
    wb.op("FloorDiv", bench.graph.tensor("x"), bench.graph.tensor("free"))
    press(bench, "run", steps=1)
    assert bench._progress_document["problem"]["node"] == "FloorDiv"
    assert bench.values["next"] == 12 and bench._progress_document["outdated"]


def test_a_ticked_end_stays_fetched_and_new_ends_are_fetched_too(bench, press):
    assert bench._signature_document["ends"] == ["next"]
    press(bench, "fetch", tensor="next", wanted=True)
    press(bench, "edit", edit={"kind": "add", "op": "Neg", "source": "next"})
    signature = bench._signature_document
    assert (signature["fetches"], signature["ends"]) == (["Neg", "next"], ["Neg"])

"""`workbench profile`."""

import numpy as np
import pytest

import workbench as wb
from tests.support import ailing_graphs
from workbench.cli import main


@pytest.fixture
def profile(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with wb.Graph() as g:
        x = wb.placeholder("float32", (None, 3), name="x")
        w = wb.op("VariableV2", dtype="float32", shape=(3, 2), name="w")
        y = wb.op("Tanh", wb.matmul(x, w, name="product") + wb.variable(np.float32(1)), name="y")
        with wb.control_dependencies([wb.assign(w, w * 0.5, name="decay")]):
            wb.op("NoOp", name="train")
        with wb.control_dependencies(
            [wb.op("Sum", wb.placeholder("int32", name="any"), 1, name="n")]
        ):
            wb.op("NoOp")
    assert y.shape == (None, 2)
    g.save("model.pb")

    def profile(*options, graph="model.pb"):
        return main(["profile", graph, *options]), *capsys.readouterr()

    return profile


def test_random_feeds_the_table_and_the_trace(profile):
    status, out, err = profile("--batch", "5", "--steps", "3")
    assert (status, err) == (0, "")
    assert "Fetched y\nRandom values for x (5, 3), w (3, 2)\n" in out and "product" in out
    trace = wb.load_trace("model.trace.json")
    assert [span.nbytes for span in trace.spans if span.name == "product"] == [40] * 3
    assert len(trace.graph) == len(wb.load_graph("model.pb"))


def test_long_names_keep_the_end_that_tells_them_apart(profile):
    with wb.Graph() as g, wb.name_scope("encoder/layer_11/attention/" * 4 + "self"):
        x = wb.placeholder("float32", (2,), name="x")
        wb.op("Neg", x, name="query"), wb.op("Abs", x, name="key")
    g.save("long.pb")
    rows = [line for line in profile(graph="long.pb")[1].splitlines() if "…" in line]
    assert {row.split()[0].rpartition("/")[2] for row in rows} >= {"query", "key"}


@pytest.mark.parametrize("feed", ["x=x.npy", "x:0=[[1,2,3],[4,5,6]]", "all.npz"])
def test_given_feeds(profile, feed):
    np.save("x.npy", np.ones((2, 3)))
    np.savez("all.npz", x=np.ones((2, 3)))
    status, out, _ = profile("--feed", feed, "--trace", "t.json", "--steps", "1")
    assert status == 0 and "Random values for w (3, 2)\n" in out
    assert [s.nbytes for s in wb.load_trace("t.json").spans if s.name == "product"] == [16]


def test_a_step_that_writes_on_an_emulated_gpu(profile):
    options = "--fetch train --fetch n --shape any=2,2 --device gpu:0 --emulate --jit"
    status, out, _ = profile(*options.split())
    assert status == 0 and "any (2, 2)" in out
    assert any("decay" in line and "GPU:0" in line for line in out.splitlines())


def test_results_that_cannot_run(profile, tmp_path):
    text = 'node { name: "a" op: "Alpha" } node { name: "b" op: "Beta" input: "a" }'
    (tmp_path / "odd.pbtxt").write_text(text)
    status, _, err = profile(graph="odd.pbtxt")
    assert status == 2 and "Alpha: 'a'\n  Beta: 'b'" in err

    wb.load_graph("model.pb").save("both.pbtxt")
    (tmp_path / "both.pbtxt").write_text((tmp_path / "both.pbtxt").read_text() + text)
    status, out, _ = profile(graph="both.pbtxt")
    assert status == 0 and "cannot run (--fetch says why): b\nFetched y\n" in out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--fetch n", "--shape any=2,3"),
        ("--fetch prodcut", "Did you mean 'product'"),
        ("--feed x=nothing.npy", "nothing.npy. Check the path"),
        ("--feed x", "is not a feed"),
        ("--feed x=[1,2]", "needs (None, 3)"),
        ("--shape x=2,4", "cannot have the shape"),
        ("--shape x=two", "is not a shape"),
        ("--shape z=2", "--shape names 'z'"),
        ("--batch 2000000000", "limit is 4 GiB"),
        ("--steps 0", "steps"),
        ("--device abacus", "not a device name"),
    ],
)
def test_bad_input(profile, options, words):
    status, _, err = profile(*options.split())
    assert status == 2 and words in err


def test_findings_follow_the_table(profile):
    ailing_graphs.bounce().graph.save("bounce.pb")
    status, out, _ = profile("--emulate", graph="bounce.pb")
    assert status == 0 and "\nFindings\n1. 'Mul:0' goes from GPU:0" in out
    assert "Findings\nNothing stands out in this run.\n" in profile()[1]

"""Each kind of edit, as the page sends it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench import errors
from workbench.edit.unfinished import ports
from workbench.formats.graph_files import parse_graph_file
from workbench.graph import history
from workbench.ir.registry import OPS, like_input
from workbench.jupyter.editor import Editor
from workbench.jupyter.editor.palette import family_of, palette_document
from workbench.ops.kernels import per_call

FIXTURE = Path(__file__).parent.parent / "formats/fixtures/half_built_version_1.pbtxt"


class Hand(Editor):
    def do(self, kind, **fields):
        assert self.apply({"kind": kind, **fields}), self.document()["refusal"]

    def refused(self, kind, **fields):
        before = list(self.graph)
        assert not self.apply({"kind": kind, **fields})
        assert list(self.graph) == before
        return self.document()["refusal"]["message"]

    def run(self, fetch):
        with wb.Session(self.graph) as session:
            return session.run(fetch).tolist()


@pytest.fixture
def hand():
    """total = Sum(y), y = A x."""
    with wb.Graph() as g:
        A = wb.constant([[3, 2], [-1, 0]], "float32", name="A")
        y = wb.matmul(A, wb.constant([[1], [1]], "float32", name="x"), name="y")
        wb.op("Sum", y, [0, 1], name="total")
    return Hand(g)


def test_a_half_built_node_says_what_it_lacks_and_the_rest_still_runs(hand):
    hand.do("add", op="MatMul", name="z")
    hand.do("add", op="Neg", source="z")
    hand.do("connect", source="x", target="z", port=1)
    assert hand.run("total") == 4
    with pytest.raises(errors.FailedPreconditionError, match="'z' still needs its input 'a'"):
        hand.run("Neg")
    hand.do("connect", source="A", target="z", port=0)
    assert hand.run("Neg") == [[-5], [1]]


def test_wrong_connections_are_refused_with_their_reason(hand):
    assert "cycle: 'y' → 'total' → 'y'" in hand.refused(
        "connect", source="total", target="y", port=0
    )
    assert "cycle" in hand.refused("connect", source="total", target="A", port=None)
    assert "cycle" in hand.refused("connect", source="y", target="y", port=0)
    assert "1 and 2 differ" in hand.refused("connect", source="x", target="y", port=0)
    assert "It has: 0 (a), 1 (b)" in hand.refused("connect", source="x", target="y", port=2)
    assert "'A' is float32" in hand.refused("add", op="LogicalAnd", source="A")
    moved = {"from": {"target": "total", "port": 0}}
    assert "differ" in hand.refused("connect", source="x", target="y", port=0, **moved)


def test_shapes_follow_and_a_node_that_no_longer_fits_recovers(hand):
    y = hand.graph.tensor("y")
    hand.do("generate", node="A", generator="identity", shape="3×3")
    assert "3 and 2 differ" in hand.graph["y"].obstacle.reason
    hand.do("generate", node="x", generator="range", shape="3, 2")
    assert (y.shape, hand.run("total")) == ((3, 2), 15)


def test_a_new_sum_is_over_every_axis_until_axes_are_chosen(hand):
    hand.do("add", op="Square")
    hand.do("add", op="Sum", source="Square")
    hand.do("connect", source="A", target="Square", port=0)
    assert hand.run("Sum") == 14
    hand.do("add", op="Reshape", source="y")
    hand.do("connect", source="Reshape", target="Sum", port=0)
    assert hand.run("Sum") == 4
    hand.do("set_value", node="Sum/reduction_indices", text="-1")
    hand.do("connect", source="A", target="Sum", port=0)
    assert hand.run("Sum") == [5, -1]
    hand.do("remove", nodes=["Sum"])
    assert "Sum/reduction_indices" not in hand.graph


def test_a_list_of_inputs_grows_and_shrinks(hand):
    hand.do("add", op="ConcatV2", name="c", source="x")
    hand.do("connect", source="y", target="c", port=1)
    hand.do("connect", source="x", target="c", port=3)
    assert hand.run("c") == [[1], [1], [5], [-1], [1], [1]]
    hand.do("disconnect", target="c", port=0)
    assert ports(hand.graph["c"]) == ["y", "x", "c/axis"]


def test_an_output_that_goes_away_frees_its_readers_port(hand):
    hand.do("add", op="Split", source="A")
    hand.do("add", op="Neg", source="Split:1")
    assert hand.run("Neg") == [[1, 0]]
    hand.do("set_attr", node="Split", attr="num_split", text="1")
    assert ports(hand.graph["Neg"]) == [None]


def test_every_op_in_the_palette_can_be_added_and_its_form_sent_back():
    entries = palette_document()["entries"]
    assert [entry["op"] for entry in entries[:2]] == ["Const", "Placeholder"]
    for entry in entries:
        assert entry["help"]
        hand = Hand(wb.Graph())
        hand.do("add", op=entry["op"], name="n")
        hand.show_form("n")
        form = hand.document()["form"]
        for field in form["fields"]:
            if field["attr"] in hand.graph["n"].attrs:
                hand.do("set_attr", node="n", attr=field["attr"], text=field["text"])
        assert hand.document()["form"] == form


def test_only_the_ops_that_compute_nothing_have_no_family():
    others = {entry["op"] for entry in palette_document()["entries"] if entry["family"] == "Other"}
    assert others == {"IdentityN", "NoOp", "PlaceholderWithDefault", "StopGradient"}


def test_an_op_with_shared_rules_goes_by_what_is_its_own():
    own = OPS["Softmax"]
    shared = replace(own, infer=like_input, kernel=per_call(np.negative), gradient=None)
    assert family_of(shared) == "Other"
    assert family_of(replace(shared, kernel=per_call(own.infer))) == "Neural networks"
    assert family_of(replace(shared, gradient=own.gradient)) == "Neural networks"


def test_grids_keep_a_values_rank_and_dtype(hand):
    hand.do("set_value", node="A", text="2")
    for cells, value in [([["7"]], 7), ([["1", ""]], [1, 0]), ([["1"], ["-2.5"]], [[1], [-2.5]])]:
        hand.do("set_cells", node="A", cells=cells)
        assert (hand.run("A"), hand.graph.tensor("A").dtype) == (value, "float32")
    assert "int8 cannot hold" in hand.refused("set_attr", node="A", attr="dtype", text="int8")


@pytest.mark.parametrize(
    "text",
    [
        "1.5\t2\r\n-3\t\r\n",
        "1,5\t2\r\n−3\t0\r\n",
        "1,5;2,0\n-3,0;0,0\n",
        "1.5;2\n-3;0",
        "\ta\tb\na\t1.5\t2\nb\t-3\t0\n",
        'Rates\n\n"a","b"\n1.5,2\n-3,0\n',
        " 1.5  2\n-3  0\n",
        "array([[ 1.5,  2. ],\n       [-3. ,  0. ]], dtype=float32)",
        "[[ 1.5  2. ]\n [-3.   0. ]]",
        "[1.5 2; -3 0]",
    ],
)
def test_pasted_tables(hand, text):
    hand.do("paste_value", node="A", text=text)
    assert (hand.run("A"), hand.graph.tensor("A").dtype) == ([[1.5, 2], [-3, 0]], "float32")


def test_the_form_says_what_a_paste_left_out(hand):
    hand.show_form("A")
    hand.do("paste_value", node="A", text="sun\train\n1\t2\n3\t4")
    assert "the header: sun, rain" in hand.document()["form"]["value"]["note"]
    hand.do("undo")
    assert "note" not in hand.document()["form"]["value"]


def test_a_refused_entry_stays_in_its_form_and_holds_up_steps(hand):
    cells = [["5", "6"], ["7", "pi"]]
    hand.refused("set_cells", node="A", cells=cells)
    hand.do("rename", node="A", name="B")
    hand.show_form("B")
    refused = hand.document()["form"]["value"]["refused"]
    assert (refused["cells"], refused["cell"]) == (cells, [1, 1])
    with pytest.raises(errors.InvalidArgumentError, match=r"value of 'B' .* Row 2, column 2"):
        hand.check_entries()

    for kind, fields in [
        ("take_back", {"node": "B", "attr": "value"}),
        ("set_value", {"node": "B", "text": "[[1, 2], [3, 4]]"}),
        ("undo", {}),
        ("remove", {"nodes": ["B"]}),
    ]:
        hand.refused("set_cells", node="B", cells=cells)
        hand.do(kind, **fields)
        hand.check_entries()


def test_a_value_refused_for_its_dtype_is_taken_once_that_changes(hand):
    hand.do("set_attr", node="x", attr="dtype", text="int32")
    hand.refused("set_cells", node="x", cells=[["0.5"]])
    hand.do("set_attr", node="x", attr="dtype", text="float64")
    hand.check_entries()
    assert hand.run("x") == [[0.5]]


def test_an_edit_sent_before_a_rename_was_seen_reaches_its_node(hand):
    hand.do("rename", node="A", name="B", ticket=1, seen=0)
    hand.do("set_value", node="A", text="7", ticket=2, seen=0)
    assert (hand.run("B"), hand.document()["answered"]) == (7, 2)
    hand.refused("set_value", node="A", text="8", ticket=3, seen=2)


def test_pasting_keeps_the_dtype_and_rounds_no_integer(hand):
    with hand.graph:
        wb.constant([1], "int64", name="n"), wb.constant([True], name="b")
    hand.do("paste_value", node="n", text=f"1\t{2**53 + 1}")
    hand.do("paste_value", node="b", text="TRUE\tFALSE")
    assert (hand.run("n"), hand.run("b")) == ([1, 2**53 + 1], [True, False])
    assert "would round" in hand.refused("paste_value", node="n", text=f"1 {2**53 + 1}")


@pytest.mark.parametrize(
    ("kind", "fields", "reason"),
    [
        ("paste_value", {"node": "A", "text": "1,250\t2\n3\t4"}, "decimals or for thousands"),
        ("paste_value", {"node": "A", "text": "0;1\n3;2\n-1;0"}, "may be names"),
        ("set_cells", {"node": "A", "cells": [["1", "one"]]}, "Cannot read 'one'"),
        ("set_cells", {"node": "A", "cells": [["1", "2"], ["3"]]}, "as many cells in each"),
        ("set_cells", {"node": "A", "cells": [["1"]] * 9}, "Use a generator"),
        ("set_value", {"node": "A", "text": "print(1)"}, "Cannot read"),
        ("set_value", {"node": "y", "text": "1"}, "holds no value"),
        ("generate", {"node": "A", "generator": "ones", "shape": "99999 99999"}, "at most"),
        ("generate", {"node": "A", "generator": "identity", "shape": "99999"}, "at most"),
        ("generate", {"node": "A", "generator": "ones", "shape": "1,000"}, "1,000"),
        ("generate", {"node": "A", "generator": "ones", "shape": "?, 2"}, "every size"),
        ("set_attr", {"node": "y", "attr": "transpose_a", "text": "maybe"}, "True or False"),
        ("rename", {"node": "y", "name": "A"}, "already a node named 'A'"),
        ("rename", {"node": "y", "name": "a:b"}, "cannot be a name"),
        ("rename", {"node": "y", "name": ""}, "cannot be a name"),
        ("remove", {"nodes": ["y", "totl"]}, "Did you mean 'total'"),
        ("add", {"op": "_Send"}, "Only a session"),
        ("add", {"op": "Neg", "position": [float("nan"), 0]}, "two numbers"),
        ("add", {}, "not an edit"),
        ("undo", {}, "nothing to undo"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(hand, kind, fields, reason):
    assert reason in hand.refused(kind, **fields)


def test_copies_read_each_other_and_groups_come_undone(hand):
    hand.do("duplicate", nodes=["y", "total"], pin={"y": [1, 2]}, offset=[200, 0])
    assert hand.graph["y_1"].position == (201, 2)
    assert hand.document()["made"] == ["y_1", "total_1"]
    assert hand.graph["total_1"].inputs == ("y_1", "total_1/reduction_indices")
    names = [node.name for node in hand.graph]
    hand.do("group", nodes=["y", "total"], scope="step")
    hand.do("group", nodes=["step/total"])
    assert hand.run("step/group/total") == 4
    hand.do("ungroup", scope="step")
    hand.do("ungroup", scope="group")
    assert [node.name for node in hand.graph] == names


def test_a_copy_of_a_whole_scope_gets_a_scope_of_its_own(hand):
    hand.do("group", nodes=["y", "total"], scope="step")
    hand.do("duplicate", nodes=["step"])
    assert hand.graph["step_1/total"].inputs == ("step_1/y", "step_1/total/reduction_indices")
    hand.do("duplicate", nodes=["step/y"])
    assert hand.document()["made"] == ["step/y_1"]


def test_a_renamed_variable_keeps_its_value_its_initialiser_and_its_partners():
    with wb.Graph() as g:
        count = wb.variable(10, name="count")
        tick = wb.assign(count, count + 1)
        wb.op("Neg", 1, name="beside", _class=["loc:@count"])
    session = wb.Session(g)
    session.run(tick)
    g.rename(count, "state/n")
    assert (count.name, session.run(tick)) == ("state/n:0", 12)
    assert g["beside"].attrs["_class"] == ("loc:@state/n",)
    assert wb.Session(g).run(count) == 10
    Hand(g).do("remove", nodes=["state/n"])
    assert session.run("beside") == -1
    assert not any(node.name.startswith("state") for node in g)


def test_a_variable_takes_the_shape_of_its_first_value():
    hand = Hand(wb.Graph())
    hand.do("add", op="VariableV2", name="v")
    hand.do("set_value", node="v", text="[1, 2, 3]")
    hand.do("set_attr", node="v", attr="dtype", text="int32")
    hand.do("duplicate", nodes=["v"])
    assert (hand.run("v_1"), hand.graph.tensor("v_1").dtype) == ([1, 2, 3], "int32")


def test_a_tensor_never_stands_for_a_new_node_of_its_name(hand):
    g, total, session = hand.graph, hand.graph.tensor("total"), wb.Session(hand.graph)
    assert session.run(total) == 4
    g.remove(total)
    with g:
        wb.constant(0, name="total")
    for use in (session.run, wb.identity, np.sqrt, g.remove, lambda t: session.run(t.copy())):
        with pytest.raises(errors.NotFoundError, match="has been removed"):
            use(total)


def test_python_connects_by_the_name_of_a_port(hand):
    hand.graph.connect("A", "y", "b")
    assert hand.run("y") == [[7, 6], [-3, -2]]
    with pytest.raises(errors.InvalidArgumentError, match="another graph"), wb.Graph():
        hand.graph.connect(wb.constant(1, name="x"), "y")


def test_moving_outdates_no_plan(hand):
    edits = hand.graph.store.edits
    hand.do("move", positions={"y": [10, 20]})
    hand.do("add", op="Neg", source="y", pin={"A": [0, 0]})
    assert hand.graph["A"].position == (0, 0)
    hand.do("tidy")
    hand.do("undo")
    assert (hand.graph["y"].position, hand.graph.store.edits) == ((10, 20), edits)


def test_views_share_a_history_in_which_pythons_changes_are_steps(hand):
    other = Hand(hand.graph)
    hand.do("rename", node="y", name="product")
    z = wb.op("Neg", hand.graph.tensor("product"), name="z")
    assert other.document()["undo"] == "the change made in Python"
    other.do("undo")
    assert "z" not in hand.graph
    other.do("undo")
    assert (hand.document()["undo"], hand.document()["redo"]) == (None, "rename y")
    hand.do("redo")
    hand.do("redo")
    assert hand.run(z) == [[-5], [1]]
    hand.do("undo")
    hand.graph.place("A", "cpu:0")
    assert "nothing to redo" in hand.refused("redo")


def test_the_history_is_bounded_in_steps_and_in_bytes(hand, monkeypatch):
    def undoable():
        return sum(iter(lambda: hand.apply({"kind": "undo"}), False))

    for step in range(history.MAX_STEPS + 5):
        hand.do("move", positions={"A": [step, 0]})
    assert undoable() == history.MAX_STEPS
    monkeypatch.setattr(history, "MAX_BYTES", 100_000)
    for _ in range(5):
        hand.do("generate", node="A", generator="random", shape="100, 100")  # 40,000 bytes
    assert undoable() == 2


def test_a_file_of_half_built_nodes_loads_and_can_be_finished():
    hand = Hand(wb.load_graph(FIXTURE))
    assert (ports(hand.graph["y"]), hand.graph["y"].position) == ([None, "x"], (200, -40))
    assert hand.graph["total"].obstacle.reason == "waits for 'y', which is not finished."
    hand.do("connect", source="A", target="y", port=0)
    assert hand.run("total") == 4


def test_a_damaged_note_of_open_ports_is_refused(tmp_path):
    path = tmp_path / "g.pbtxt"
    path.write_text(FIXTURE.read_text().replace(r"open\": [0]", r"open\": [7]"))
    with pytest.raises(errors.InvalidArgumentError, match="of 'y' is damaged"):
        wb.load_graph(path)


def test_editing_a_foreign_graph_keeps_what_was_not_understood(tmp_path):
    path = tmp_path / "g.pbtxt"
    float32 = 'attr { key: "T" value { type: DT_FLOAT } }'
    path.write_text(f"""
        node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} }}
        node {{ name: "y" op: "Neg" input: "x" {float32}
                attr {{ key: "_class" value {{ list {{ s: "loc:@x" }} }} }}
                attr {{ key: "_note" value {{ func {{ name: "f" }} }} }} }}
        node {{ name: "loop" op: "Merge" input: "y" input: "again" }}
        node {{ name: "again" op: "NextIteration" input: "loop" }}""")
    hand = Hand(wb.load_graph(path))
    hand.do("set_attr", node="x", attr="dtype", text="int32")
    hand.do("set_attr", node="x", attr="shape", text="", pin={"x": [1, 2]})
    hand.do("group", nodes=["x", "again"], scope="s")
    hand.do("disconnect", target="loop", port=0)
    hand.graph.save(path)
    y = parse_graph_file(path.read_bytes())[0].node[0].attr
    assert (y["_note"].func.name, y["_class"].list.s) == ("f", [b"loc:@s/x"])
    loaded = wb.load_graph(path)
    assert (loaded.tensor("s/x").shape, loaded["s/x"].position) == ((), (1, 2))
    assert ports(loaded["loop"]) == [None, "s/again"]
    assert wb.Session(loaded).run("y", {"s/x": 2}) == np.int32(-2)


def test_a_new_reduction_asks_for_its_axes_when_the_rank_is_unknown(hand):
    hand.do("add", op="Placeholder", name="p")
    hand.do("set_attr", node="p", attr="shape", text="unknown")
    hand.do("add", op="Sum", source="p")
    assert "still needs its axes" in hand.graph["Sum"].obstacle.reason
    hand.do("set_value", node="Sum/reduction_indices", text="[0]")
    assert wb.Session(hand.graph).run("Sum", {"p": [1, 2]}) == 3
    hand.do("undo")
    hand.do("set_attr", node="p", attr="shape", text="1, 2")
    assert wb.Session(hand.graph).run("Sum", {"p": [[1, 2]]}) == 3


def test_a_disconnected_reduction_takes_an_input_of_lower_rank(hand):
    hand.do("set_value", node="x", text="[1, 2, 3]")
    hand.do("disconnect", target="total", port=0)
    hand.do("connect", source="x", target="total", port=0)
    assert hand.run("total") == 6

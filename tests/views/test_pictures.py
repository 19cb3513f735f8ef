"""Still pictures: what they say, that any reader can parse them, and that they stay small."""

import json
import random
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import workbench as wb
from workbench.views.graph import graph_document
from workbench.views.outputs import snapshot, snapshot_of
from workbench.views.picture import picture
from workbench.views.picture.folding import MAX_CARDS, fold, groups_of, tucked_in
from workbench.views.picture.layers import layered
from workbench.views.picture.layout import DOWN, RIGHT, in_layers

SVG = "{http://www.w3.org/2000/svg}"
FOLDING = Path(__file__).parents[2] / "extension/test/folding.json"
AWKWARD = ["<img src=x onerror=a(1)>", "]]>&amp;\"'", "a\x00\x1b\ud800\uffffb", "日本語"]


def words(source):
    root = ElementTree.fromstring(source.encode())
    shapes = {"svg", "g", "rect", "path", "text", "polyline", "circle"}
    assert {element.tag.removeprefix(SVG) for element in root.iter()} <= shapes
    return [element.text for element in root.iter(f"{SVG}text")]


def corners(source):
    """Where each card is drawn, by its title."""
    cards = (g for g in ElementTree.fromstring(source).iter(f"{SVG}g") if g[0].get("rx") == "6")
    return {
        g.find(f"{SVG}text").text: complex(*map(float, g.get("transform")[10:-1].split()))
        for g in cards
    }


@pytest.fixture
def graph():
    with wb.Graph() as graph:
        x = wb.placeholder("float32", (2, 1), name="x")
        with wb.device("/gpu:0"):
            y = wb.matmul(wb.constant([[3, 2], [-1, 0]], "float32", name="A"), x, name="y")
        wb.identity(2 * y, name="z")
    return graph


@pytest.fixture
def session(graph):
    with wb.Session(graph, gpus=1, emulate=True) as session:
        yield session


@pytest.fixture
def trace(session):
    return session.trace("z", {"x": [[1], [1]]}, steps=4)


def test_a_graph_shows_names_ops_shapes_and_devices(graph, tmp_path):
    graph.to_svg(tmp_path / "graph.svg")
    source = (tmp_path / "graph.svg").read_text(encoding="utf-8")
    assert {"A", "x", "y", "z", "MatMul", "(2, ·)", "2×2", "2×1", "GPU:0"} <= set(words(source))
    at = corners(source)
    assert at["x"].real < at["y"].real < at["Mul"].real < at["z"].real
    assert source == picture(snapshot_of(graph))


def test_a_workbench_shows_its_copies_and_its_timeline(graph, session, tmp_path):
    widget = wb.Workbench(graph, session=session, fetches=["z"], feeds={"x": [[1], [1]]})
    widget.run(3, wait=True)
    widget.to_svg(tmp_path / "workbench.svg")
    widget.close()
    source = (tmp_path / "workbench.svg").read_text(encoding="utf-8")
    assert {"copy 8 B", "feed", "fetch", "GPU:0 (emulated)", "copies data in"} <= set(words(source))
    assert 'stroke-dasharray="4 3"' in source
    assert len(source) < 20_000


def test_saved_positions_are_kept_and_new_nodes_go_below(graph):
    document = graph_document(graph)
    saved = {"A": [0, 200], "x": [30, -40], "y": [300, 90], "Mul": [150, 10]}
    for node in document["nodes"]:
        node["position"] = saved.get(node["name"])
    at = corners(picture(snapshot("canvas", graph=document)))
    assert {name: at[name] for name in saved} == {n: complex(*xy) for n, xy in saved.items()}
    assert at["z"].imag > 244


@pytest.mark.parametrize("timing", ["emulated", "predicted"])
def test_times_that_were_not_measured_say_so(trace, timing):
    whole = snapshot_of(trace)
    for activity in whole["documents"]["timeline"]["activities"]:
        activity["timing"] = timing
    said = words(picture(whole))
    assert any("median of 3 warm steps" in line and f"({timing})" in line for line in said)
    assert not any("(measured)" in line for line in said)


@pytest.mark.parametrize("name", AWKWARD)
def test_any_name_is_text_in_valid_xml(trace, name):
    whole = snapshot_of(trace)
    graph, timeline = whole["documents"]["graph"], whole["documents"]["timeline"]
    for node in graph["nodes"]:
        node["op"] = name
    for part in [*timeline["lanes"], *timeline["devices"], *graph["devices"]]:
        part["label"] = name
    for activity in timeline["activities"]:
        activity.update(name=name, detail=name, kind=name, timing=name)
    assert ("a\ufffd\ufffd\ufffd\ufffdb" if "\x00" in name else name) in words(picture(whole))


def test_empty_things_say_so():
    assert words(picture(snapshot_of(wb.Graph()))) == ["This graph is empty."]
    assert words(picture(snapshot_of(wb.Trace([], [])))) == ["This trace has no spans."]


@pytest.mark.parametrize(
    ("matrix", "heading"),
    [([[3, 2], [-1, 0]], "λ = 2 after"), ([[0, -1], [1, 0]], "no eigenvalue found")],
)
def test_the_power_iteration_shows_its_outcome(matrix, heading):
    widget = wb.PowerIterationWidget(matrix)
    assert "before its first step" in words(picture(widget._snapshot()))[0]
    while widget._iteration_document["state"] in ("ready", "paused"):
        widget._handle_custom_msg({"type": "step"}, [])
    assert heading in words(picture(widget._snapshot()))[0]
    widget.close()


def test_a_large_graph_folds_by_scope():
    with wb.Graph() as graph:
        x = wb.placeholder("float32", (3,), name="x")
        for layer in range(5):
            with wb.name_scope(f"model/layer{layer}"):
                for _ in range(50):
                    x = np.tanh(x)
    said = words(picture(snapshot_of(graph)))
    assert {"x", "model/layer0", "model/layer4", "251 nodes, folded into 6 cards"} <= set(said)
    assert said.count("50 nodes") == 5


def test_a_picture_folds_by_the_rule_of_the_canvas():
    """extension/test/folding.test.ts holds the canvas to the same file."""
    expected = json.loads(FOLDING.read_text(encoding="utf-8"))
    rows = [line.split() for line in expected]
    nodes = [{"name": name, "op": op} for name, op, *_ in rows]
    edges = [
        {"source": source, "target": name, "shape": "2", "crosses": False}
        for name, _, *inputs in rows
        for source in inputs
    ]
    readers = tucked_in([node for node in nodes if node["op"] == "Const"], edges)
    names = [name for name, *_ in rows if name not in readers]
    groups = groups_of({"nodes": nodes, "edges": edges}, names)
    found = [
        f"beside {readers[name]}" if name in readers else " ".join(g.label for g in groups[name])
        for name, *_ in rows
    ]
    assert dict(zip(expected, found, strict=True)) == expected


@pytest.mark.parametrize(("count", "series"), [(11, False), (12, True), (500, True)])
def test_like_nodes_side_by_side_become_one_card_if_they_do_not_fit(count, series):
    with wb.Graph() as graph:
        x = wb.placeholder("float32", (3,), name="x")
        for number in range(count):
            wb.identity(x, name=f"read_{number}")
    labels = [card.label for card in fold(graph_document(graph), 10).cards]
    assert labels == ["x", *(["read_*"] if series else [f"read_{n}" for n in range(count)])]


@pytest.mark.parametrize("reach", [1, 30, 1000])
def test_a_large_flat_graph_is_summarised_and_loses_no_node(reach):
    choose = random.Random(reach).choice
    with wb.Graph() as graph:
        made = [wb.placeholder("float32", (3,))]
        for _ in range(1000):
            made.append(choose(made[-reach:]) + choose(made[-reach:]))
    document = graph_document(graph)
    folding = fold(document, MAX_CARDS)
    names = [node["name"] for card in folding.cards for node in card.nodes]
    assert sorted([*names, *folding.constants]) == sorted(node.name for node in graph)
    assert len(folding.cards) <= MAX_CARDS
    assert len(picture(snapshot("canvas", graph=document))) < 60_000


def test_a_crowded_timeline_is_merged_and_says_what_it_left_out(trace):
    span = trace.spans[0]
    spans = [
        span._replace(lane=f"thread {lane}", start_ns=10 * tick, duration_ns=7)
        for tick in range(1000)
        for lane in range(15)
    ]
    source = picture(snapshot_of(wb.Trace(spans, trace.devices)))
    assert "Left out: 3,000 spans in further lanes and deeper rows." in words(source)
    assert len(source) < 60_000


def test_links_that_need_not_cross_do_not():
    across = layered([40] * 6, {(0, 5): "", (1, 4): "", (2, 3): ""}).across
    assert [across[card] for card in (0, 1, 2)] == [across[card] for card in (5, 4, 3)]


@pytest.mark.parametrize("seed", range(20))
def test_cards_never_overlap_even_in_a_cycle(seed):
    rng = random.Random(seed)
    count = rng.randint(2, 25)
    sizes = [complex(rng.randint(40, 200), 28) for _ in range(count)]
    links = {tuple(rng.sample(range(count), 2)): "" for _ in range(rng.randint(0, 30))}
    if seed % 2:  # a long chain, which goes on in further columns
        links = {(card, card + 1): "" for card in range(count - 1)} | {(count - 1, 0): ""}
    layout = in_layers(sizes, links, DOWN if seed % 3 else RIGHT)
    assert not any(a.overlaps(b) for a, b in combinations(layout.boxes, 2))
    for (_, target), route in layout.routes.items():
        assert layout.boxes[target].overlaps(layout.boxes[target]._make([route.tip, 1 + 1j]))


def test_real_files_make_small_pictures(corpus):
    graph = wb.load_graph(corpus / "graphs/tensorboard_demo.pbtxt")
    trace = wb.load_trace(corpus / "traces/kineto_alexnet_cuda.json.gz")
    for shown, expected in (graph, "XLA_CPU:0"), (trace, "aten::conv2d"):
        source = picture(snapshot_of(shown))
        assert expected in words(source)
        assert len(source) < 60_000

"""`Graph.to_python`: the source rebuilds the graph, and reads as a person's."""

import ast
import csv
import os
import textwrap

import numpy as np
import pytest

import workbench as wb
from tests.support.numpy_programs import PROGRAMS
from tests.support.random_graphs import random_graph
from tests.support.saved_graphs import assert_same_graph
from workbench.errors import ResourceExhaustedError
from workbench.examples.gallery import GALLERY
from workbench.ir.dtypes import ANY


def run(source):
    names = {"np": np, "wb": wb} if not source.startswith("import") else {}
    exec(source, names)
    return names["graph"]


def round_trip(graph):
    source = graph.to_python()
    assert max(map(len, source.splitlines())) <= 100
    assert_same_graph(run(source), graph)
    return source


def body(source):
    return textwrap.dedent(source.partition("with wb.Graph() as graph:\n")[2])


IDIOMS = """\
A = wb.constant([[3, 2], [-1, 0]], "float32", name="A")
x = wb.placeholder("float32", (2, 1), name="x")
with wb.device("gpu:0"):
    y = wb.matmul(A, x, name="y")
quotient = y / np.sqrt(np.sum(y * y))
with wb.name_scope("layer"):
    W = wb.variable(np.zeros((2, 300), "float32"), name="W")
    noise = wb.variable(wb.random_normal([300], seed=7), name="noise")
    relu = wb.relu(quotient.T @ W + noise)
with wb.control_dependencies([relu]):
    update = wb.assign(W, W - 0.1 * (1 - W) ** 3, name="update")
chosen = np.where((x > 0) & ~(y <= 1), -(x - (y - 2)), np.nan)
total = np.sum(update[..., 1:-1:2, None], axis=1, keepdims=True)
cast = np.concatenate([x, y], axis=1).reshape(4).astype("int8")
qr_0, qr_1 = np.linalg.qr(A)
images = wb.placeholder("float32", (None, 8, 8, 8), name="images")
conv2d = wb.conv2d(images, images[:2], strides=2, padding="SAME")
max_pool = wb.max_pool(conv2d, 2, name="max_pool")
both_0, both_1 = wb.all_reduce([x, y], name="both")
wrapped = wb.op("Sum", cast, 0, keep_dims=True, name="wrapped")
ramp = wb.constant(np.arange(2, 602, 3, dtype="int32").reshape(20, 10), name="ramp")
eye = wb.constant(np.eye(500), name="eye")
grid = wb.constant(np.linspace(-1, 1, 400), name="grid")
half = wb.constant(np.full(999, 0.5, "float16"), name="half")
counts = wb.constant([1, 2], name="counts")
"""


def test_code_that_a_person_wrote_comes_back_as_it_was():
    graph = run(f"with wb.Graph() as graph:\n{textwrap.indent(IDIOMS, '    ')}")
    assert body(round_trip(graph)) == IDIOMS


def test_an_operator_is_not_used_where_it_would_make_other_nodes():
    with wb.Graph() as g:
        n = wb.placeholder("int8", (3,), name="n")
        x = wb.placeholder("float32", (3,), name="x")
        wb.op("Sum", n, [0]), wb.op("Pow", x, 2), wb.op("FloorDiv", x, x), wb.op("Less", 1, x)
    assert body(round_trip(g)).splitlines()[2:] == [
        'total = wb.op("Sum", n, [0])',
        'power = wb.op("Pow", x, 2)',
        'floor_div = wb.op("FloorDiv", x, x)',
        "less = np.less(1, x)",
    ]


def test_an_empty_graph_and_an_open_block():
    round_trip(wb.Graph())
    with wb.Graph() as g, wb.device("gpu:0"), wb.name_scope("open"):
        wb.placeholder("float32") * 2
        inside = g.to_python()
    assert len(g) == 3
    assert inside == round_trip(g)


@pytest.mark.parametrize("first", range(0, int(os.environ.get("WORKBENCH_SEEDS", 30)), 10))
def test_random_graphs(first):
    for seed in range(first, first + 10):
        graph = random_graph(seed, (None, "cpu:1", "gpu", "/job:w/task:2")).graph
        round_trip(graph)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_captured_programs(program, rng):
    round_trip(wb.capture(program, *PROGRAMS[program](rng)).graph)


@pytest.mark.parametrize("name", GALLERY)
def test_the_gallery(name):
    assert "graph.tensor" not in round_trip(GALLERY[name].graph())


@pytest.mark.parametrize("optimizer", [wb.SGD(0.1), wb.Adam()])
def test_training_goes_the_same_way(optimizer, rng):
    with wb.Graph() as g:
        with wb.name_scope("a/b"), wb.name_scope("c/d/e"), wb.device("cpu:0"):
            w = wb.variable(rng.random((30, 10), "float32"), name="w")
        loss = wb.cross_entropy(rng.random((4, 30), "float32") @ w, [0, 1, 2, 3]).mean()
        step = optimizer.minimize(loss)
    losses = []
    for graph in (g, run(round_trip(g))):
        with wb.Session(graph) as session:
            losses.append([session.run(loss.name, targets=step.name) for _ in range(3)])
    assert losses[0] == losses[1]
    assert losses[0][2] < losses[0][0]


@pytest.mark.parametrize("dtype", sorted(ANY, key=str), ids=str)
def test_every_bit_of_a_constant_is_kept(dtype, rng):
    noise = rng.integers(0, 2 if dtype == np.bool_ else 256, 300 * dtype.itemsize, "uint8").view(
        dtype
    )
    values = [noise, noise[:20].reshape(4, 5), noise[0], noise[:0].reshape(3, 0)]
    values += [np.tile(noise[:3], 200), np.ones((1,) * 12, dtype), np.eye(4, 5, dtype=dtype)]
    if dtype.kind in "iu":
        values += [np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], dtype)]
    elif dtype.kind in "fc":
        odd = np.array([0.1, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-7], dtype)
        payload = (odd.view(f"u{odd.real.itemsize}") + 1).view(dtype)
        values += [odd, payload, *odd, payload[2], np.full(50, -0.0, dtype), np.full(50, odd[2])]
        values += [np.append(np.zeros(50, dtype), odd[1:2]), odd[:2] * odd.dtype.type(-1)]
    with wb.Graph() as g:
        x = wb.placeholder(dtype)
        for value in values:
            wb.constant(value), wb.variable(value), wb.op("Equal", x, value)
    round_trip(g)


def test_complex_numbers_keep_the_signs_of_their_zeros():
    parts = [0.0, -0.0, -1.5, np.inf, np.nan]
    with wb.Graph() as g:
        x = wb.constant([complex(a, b) for a in parts for b in parts])
        x * (1 - 2j), complex(-0.0, 1) - x
    assert "base64" not in round_trip(g)


def test_constants_past_the_limit_are_refused_unless_a_formula_gives_them():
    with wb.Graph() as g:
        wb.constant(np.zeros(2**22 + 1, "float32"))
        assert len(g.to_python()) < 200
        wb.constant(np.arange(2**22 + 1, dtype="int32") % 7)
    with pytest.raises(ResourceExhaustedError, match=r"at most 16.* graph\.save"):
        g.to_python()


HOSTILE = [
    *("<img src=x onerror=alert(1)>", '"); import os; ("', "'''", '"""\'', "back\\", "{x0}", "# a"),
    *("graph", "np", "wb", "class", "None", "print", "_", "1", "a b", "a_b", "a-b", "λ", "ﬁ", "fi"),
    *("a/", "/a", "a//b", "s/^t", "s/u", "__debug__", "x" * 300, "'\"\\" * 70, "é/" * 60 + "e"),
]


def test_names_stay_text():
    with wb.Graph() as g:
        made = [wb.placeholder("float32", name=name) for name in HOSTILE]
        with wb.control_dependencies(made):
            for name in HOSTILE:
                with wb.name_scope(name.strip("/")):
                    wb.op("AddN", *made[:9], 1, name=name, **{f"_{name[:20]}": (name,)})
    source = round_trip(g)
    called = {ast.unparse(n.func) for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Call)}
    assert all(function.startswith("wb.") for function in called)


def test_a_long_chain_makes_short_flat_statements():
    with wb.Graph() as g:
        x = wb.placeholder("float32")
        for _ in range(600):
            x = -np.tanh(x)
    source = round_trip(g)
    lines = source.splitlines()
    assert all(line.count("(") < 10 for line in lines)
    assert sorted({node.source[1] for node in run(source)}) == [*range(5, len(lines) + 1)]


def test_default_names_after_a_gap_are_kept():
    with wb.Graph() as g:
        x = wb.placeholder("float32", name="x")
        made = [x * 2, x * 3, x * 4]
    g.remove("Mul_1", "Mul_1/y")
    assert body(round_trip(g)).endswith('x * 2\nproduct_1 = wb.op("Mul", x, 4, name="Mul_2")\n')
    assert made[2].name == "Mul_2:0"


def test_half_built_nodes_become_comments():
    with wb.Graph() as g:
        x = wb.placeholder("float32", name="x")
        -wb.op("Mul", x, wb.constant(2, "float32", name="two"), name="y")
    g.store.edit(lambda draft: draft.nodes.pop("two"))
    source = g.to_python()
    assert body(source).splitlines()[1:] == [
        "# Left out: Mul 'y' still needs its input 'y'.",
        "# Left out: Neg 'Neg' waits for 'y', which is not finished.",
    ]
    assert [node.name for node in run(source)] == ["x"]


def test_a_placeholder_stands_in_for_what_only_a_file_can_hold(tmp_path):
    floats = 'attr { key: "T" value { type: DT_FLOAT } }'
    (tmp_path / "g.pbtxt").write_text(
        'node { name: "odd" op: "Op\\nraise SystemExit" }'
        f'node {{ name: "a\\nraise SystemExit" op: "Neg" input: "odd" {floats} }}'
        f'node {{ name: "y" op: "Abs" input: "a\\nraise SystemExit" {floats} }}'
        f'node {{ name: "z" op: "Abs" input: "odd" {floats} }}'
    )
    source = wb.load_graph(tmp_path / "g.pbtxt").to_python()
    assert source.count("# Left out") == source.count("A placeholder") == 2
    assert wb.Session(run(source)).run(["y", "z"], {"stand_in_2": -1, "odd": -2}) == [1, 2]


def test_corpus_graphs(corpus):
    """The small ones. WORKBENCH_SEEDS, which asks for a thorough run, takes them all."""
    table = csv.DictReader((corpus / "graphs/INDEX.tsv").read_text().splitlines(), delimiter="\t")
    largest = np.inf if "WORKBENCH_SEEDS" in os.environ else 6000
    paths = [corpus / "graphs" / row["file"] for row in table]
    whole = 0
    for graph in (wb.load_graph(path) for path in paths if path.stat().st_size < largest):
        if not any(node.obstacle for node in graph):
            whole += bool(round_trip(graph))
            continue
        source = graph.to_python()
        rebuilt = run(source)
        kept = [n for n in graph if n.name in rebuilt and rebuilt[n.name].op == n.op]
        assert len(graph) - len(kept) <= source.count("# Left out")
        for node in (node for node in kept if not node.obstacle):
            pairs = zip(rebuilt[node.name].inputs, node.inputs, strict=True)
            assert all(new == old or new.startswith("stand_in_") for new, old in pairs)
    assert whole > 30

"""Graphs from public repositories do what the corpus's index says."""

import csv
import json

import numpy as np
import pytest

import workbench as wb
from tests.conftest import CORPUS
from workbench import errors
from workbench.formats.graph_files import parse_graph_file
from workbench.formats.wire.graph_pb2 import GraphDef
from workbench.ir.node import predecessors
from workbench.ir.registry import OPS
from workbench.ir.walks import ancestors
from workbench.views.graph import graph_document

pytestmark = pytest.mark.filterwarnings("ignore::workbench.errors.PlacementWarning")


def rows(*expected):
    """Without a corpus, one stand-in, so that the fixture can say why the test is skipped."""
    index = CORPUS / "graphs" / "INDEX.tsv"
    if not index.is_file():
        return [None]
    table = csv.DictReader(index.read_text().splitlines(), delimiter="\t")
    return [pytest.param(row, id=row["file"]) for row in table if row["expect"] in expected]


def case(corpus, row):
    with np.load(corpus / "graphs" / row["case"]) as arrays:
        return [
            {key.removeprefix(kind): arrays[key] for key in arrays if key.startswith(kind)}
            for kind in ("feed/", "fetch/")
        ]


@pytest.mark.parametrize("row", rows("run", "loops", "draw"))
def test_loads_draws_and_saves_whole(corpus, row, tmp_path):
    path = corpus / "graphs" / row["file"]
    graph = wb.load_graph(path)
    assert len(graph) == int(row["nodes"])
    assert len(json.loads(json.dumps(graph_document(graph)))["nodes"]) == len(graph)

    before = set()
    for node in graph:
        assert node.obstacle or before.issuperset(predecessors(node))
        before.add(node.name)
    # TensorFlow wrote these files, so a node may be beyond us, but never wrong.
    if row["expect"] != "draw":
        faults = {n.name: n.obstacle for n in graph if n.obstacle}
        assert {k: v for k, v in faults.items() if v.error is not errors.UnimplementedError} == {}

    graph.save(tmp_path / "again.pb")
    saved = GraphDef.FromString((tmp_path / "again.pb").read_bytes())
    original = parse_graph_file(path.read_bytes())[0]
    assert saved.SerializeToString(deterministic=True) == original.SerializeToString(
        deterministic=True
    )


@pytest.mark.parametrize("row", rows("run"))
def test_reproduces_its_case(corpus, row):
    graph, (feeds, expected) = wb.load_graph(corpus / "graphs" / row["file"]), case(corpus, row)
    for jit in (False, True):
        with wb.Session(graph, jit=jit, gpus=0) as session:
            results = session.run(list(expected), feeds)
        for actual, wanted in zip(results, expected.values(), strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            if wanted.dtype.kind not in "fc":
                np.testing.assert_array_equal(actual, wanted)
                continue
            rtol = 1e-2 if wanted.dtype == np.float16 else 1e-3
            scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
            np.testing.assert_allclose(actual, wanted, rtol=rtol, atol=rtol * scale / 10)


@pytest.mark.parametrize("row", rows("loops"))
def test_a_loop_names_the_ops_that_it_lacks(corpus, row):
    graph, (feeds, expected) = wb.load_graph(corpus / "graphs" / row["file"]), case(corpus, row)
    with pytest.raises(errors.UnimplementedError) as raised:
        wb.Session(graph).run(list(expected), feeds)
    fed = {name.removesuffix(":0") for name in feeds}
    needed = ancestors({node.name: node for node in graph}, expected, fed)
    named = {line.split(":")[0].strip() for line in str(raised.value).splitlines()[1:-1]}
    assert named == {graph[name].op for name in needed} - OPS.keys()
    assert any(op in ("Switch", "Merge") or op.startswith("TensorArray") for op in named)


@pytest.mark.parametrize("row", rows("refuse"))
def test_a_broken_file_is_refused_by_line_and_field(corpus, row):
    with pytest.raises(errors.InvalidArgumentError, match=r'Line \d+: .* no field named "\w+"'):
        wb.load_graph(corpus / "graphs" / row["file"])

"""Seeded sequences of edits, most of them senseless, after each of which the graph is whole."""

import random

import numpy as np
import pytest

import workbench as wb
from workbench.edit.unfinished import chosen_attrs, is_unfinished, ports
from workbench.examples.gallery import GALLERY
from workbench.ir.inference import infer
from workbench.ir.node import edge, predecessors
from workbench.ir.registry import OPS
from workbench.jupyter.editor import Editor
from workbench.views.graph import graph_document

ADDED = "Const Placeholder VariableV2 MatMul AddV2 Sum Neg Cast Split ConcatV2 AddN Assign NoOp"
ATTRS = [
    ("dtype", "float64"),
    ("dtype", "float32"),
    ("shape", "?, 1"),
    ("DstT", "int32"),
    ("transpose_a", "true"),
    ("keep_dims", "true"),
    ("num_split", "1"),
]


def random_edit(rng, graph):
    nodes = list(graph)
    if not nodes:
        return {"kind": "add", "op": "Const"}
    node, other = rng.choice(nodes), rng.choice(nodes)
    source = edge(other.name, rng.randrange(len(other.outputs) or 1))
    port = rng.choice([None, len(ports(node)), *[*range(len(ports(node)))] * 4])
    attr, text = rng.choice([pair for pair in ATTRS if pair[0] in node.attrs] or ATTRS)
    shape = rng.choice(["", "2", "2 1", "2 2"])
    return rng.choice(
        [
            *[{"kind": "add", "op": rng.choice(ADDED.split()), "source": source}] * 3,
            *[{"kind": "connect", "source": source, "target": node.name, "port": port}] * 6,
            {"kind": "disconnect", "target": node.name, "port": port, "source": source},
            *[{"kind": "set_attr", "node": node.name, "attr": attr, "text": text}] * 2,
            {"kind": "generate", "node": node.name, "generator": "range", "shape": shape},
            {"kind": "rename", "node": node.name, "name": rng.choice(["a", "a/b", "c d", "é"])},
            {"kind": "remove", "nodes": [node.name]},
            {"kind": "duplicate", "nodes": [node.name, other.name]},
            {"kind": "group", "nodes": [node.name, other.name]},
            {"kind": "ungroup", "scope": node.name.partition("/")[0]},
            {"kind": "move", "positions": {node.name: [rng.randrange(99), -5]}},
        ]
    )


def check_whole(graph):
    earlier = {}
    for node in graph:
        assert all(name in earlier for name in predecessors(node))
        assert all(part in graph for part in node.attrs.get("_parts", ()))
        if not is_unfinished(node):
            _, outputs = infer(OPS[node.op], node.name, node.data_inputs, node.attrs, earlier)
            assert (outputs, None) == (node.outputs, node.obstacle)
            assert None not in ports(node)
        earlier[node.name] = node


def described(graph):
    return {
        node.name: (
            (node.op, ports(node), node.control_inputs, node.outputs, node.obstacle, node.position),
            {
                key: value.tolist() if isinstance(value, np.ndarray) else value
                for key, value in (chosen_attrs(node) if node.obstacle else node.attrs).items()
            },
        )
        for node in graph
    }


@pytest.mark.parametrize("seed", range(10))
def test_edits_keep_the_graph_whole_and_can_be_saved_and_undone(seed, tmp_path):
    rng, path = random.Random(seed), tmp_path / ("g.pb" if seed % 3 else "g.pbtxt")
    graph = [*GALLERY.values()][seed % len(GALLERY)].graph()
    for _ in range(2):  # the second time, the nodes come from a file
        editor, states = Editor(graph), [list(graph)]
        tensors = {node.name: graph.tensor(node.name) for node in graph if node.outputs}
        for _ in range(60):
            made = editor.apply(random_edit(rng, graph))
            if list(graph) != states[-1]:
                assert made
                states.append(list(graph))
                check_whole(graph)
        assert len(states) > 15
        graph_document(graph)
        graph.save(path)
        loaded = wb.load_graph(path)
        assert described(loaded) == described(graph)

        for state in reversed(states[:-1]):
            assert editor.apply({"kind": "undo"})
            assert list(graph) == state
        assert all(tensor.node is graph[name] for name, tensor in tensors.items())
        for state in states[1:]:
            assert editor.apply({"kind": "redo"})
            assert list(graph) == state
        graph = loaded

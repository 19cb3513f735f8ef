"""A damaged graph file is loaded, drawn, planned, run, written as Python and saved."""

from functools import cache
from pathlib import Path

import numpy as np
from google.protobuf import text_format

import workbench as wb
from tests.damage import mutations
from tests.damage.originals import ends_of, feeds_for, sound_graphs
from workbench.formats.graph_files import parse_graph_file
from workbench.formats.graphdef import marks
from workbench.formats.graphdef import values as tensors
from workbench.formats.graphdef.writer import to_graph_def
from workbench.formats.wire.graph_pb2 import GraphDef
from workbench.formats.wire.saved_model_pb2 import MetaGraphDef, SavedModel
from workbench.ir.registry import OPS

STAGES = {"load", "show", "plan", "run", "python", "save"}
_FIXTURES = Path(__file__).parents[1] / "formats" / "fixtures"
_PRIVATE_ATTRS = ["_class", "_output_shapes", "_initializer", "_collective", "_cluster", marks.MARK]


@cache
def _originals():
    stored = [wb.load_graph(path) for path in sorted(_FIXTURES.glob("*.pbtxt"))]
    graphs = [*sound_graphs().values(), *stored]
    return [to_graph_def(graph).SerializeToString(deterministic=True) for graph in graphs]


def damage_graph(rng, message):
    """Mostly changes that leave the file well formed, and so reach the ops and the passes."""
    for _ in mutations.several(rng):
        if not message.node:
            return
        node, other = rng.choice(message.node), rng.choice(message.node)
        marked = [n.attr[marks.MARK] for n in message.node if marks.MARK in n.attr]
        constants = [n for n in message.node if n.op == "Const" and "value" in n.attr]
        match rng.randrange(14):
            case 0:
                node.op = rng.choice(sorted(OPS))
            case 1:  # an op with the same inputs, which is likely to pass the checks
                signature = OPS.get(node.op, OPS["NoOp"]).signature
                node.op = rng.choice(sorted(n for n in OPS if OPS[n].signature == signature))
            case 2 | 3 if node.input:  # often makes a cycle
                spelling = rng.choice(["{}", "{}", "{}", "^{}", "{}:1", "{}:65535"])
                node.input[rng.randrange(len(node.input))] = spelling.format(other.name)
            case 4:
                _rename(message, node.name, rng.choice(mutations.WORDS) + rng.choice(["", "x"]))
            case 5 if marked:
                _damage_mark(rng, rng.choice(marked), rng.choice(marked).s)
            case 6 if other.attr:
                keys = [*_PRIVATE_ATTRS, *OPS.get(node.op, OPS["NoOp"]).attrs, *sorted(node.attr)]
                content = other.attr[rng.choice(sorted(other.attr))].SerializeToString()
                node.attr[rng.choice(keys)].ParseFromString(content)
            case 7 | 8 | 9 if constants:
                _damage_constant(rng, rng.choice(constants))
            case 10:
                node.device = rng.choice(["/gpu:0", "/gpu:0", *mutations.WORDS])
            case _:
                mutations.damage_message(rng, rng.choice([message, node]))


def _rename(message, old, new):
    for node in message.node:
        node.name = new if node.name == old else node.name
        node.input[:] = [new if text == old else text for text in node.input]


def _damage_mark(rng, attr, another):
    fields = attr.s[:-1] + b", " + another[1:] if rng.random() < 0.3 else attr.s
    try:
        attr.s = mutations.damage_json(rng, fields).encode()
    except (ValueError, RecursionError):  # it was damaged before
        attr.s = fields


def _damage_constant(rng, node):
    """Constants are the sizes, axes and indices of other nodes."""
    message = node.attr["value"].tensor
    if not isinstance(tensors.read_dtype(message.dtype), np.dtype):
        return
    try:
        value = (
            tensors.read_tensor(message).copy() if tensors.declared_bytes(message) < 1e6 else None
        )
    except ValueError:  # it was damaged before
        return
    if value is None or not value.size:
        return
    if rng.random() < 0.25:
        value = np.resize(value, [rng.randrange(4) for _ in range(rng.randrange(4))])
    else:
        new = rng.choice(mutations.FLOATS if value.dtype.kind in "fc" else mutations.INTEGERS)
        with np.errstate(all="ignore"):
            where = rng.choice([rng.randrange(value.size), slice(None)])
            value.flat[where] = np.array(new).astype(value.dtype)
    message.Clear()
    tensors.write_tensor(value, message)


def _mutant(trial):
    rng, real = trial.rng, trial.real_file("graphs", 20_000)
    message = GraphDef.FromString(rng.choice(_originals()))
    if real:
        with trial.stage("read the original"):
            message = parse_graph_file(real.read_bytes())[0]
    structural = rng.random() < 0.75
    if structural:
        damage_graph(rng, message)
    meta = MetaGraphDef(graph_def=message, meta_info_def={"tags": ["serve"]})
    whole = rng.choice([message, message, meta, SavedModel(meta_graphs=[meta])])
    if not structural and rng.random() < 0.2:
        mutations.damage_message(rng, whole)
    if rng.random() < (0.1 if structural else 0.5):
        content, damage = text_format.MessageToBytes(whole, as_utf8=True), mutations.damage_text
    else:
        content, damage = whole.SerializeToString(deterministic=True), mutations.damage_bytes
    if not structural:
        content = rng.choice([damage, damage, mutations.damage_bytes])(rng, content)
    path = trial.write("saved_model.pb", content)
    return path.parent if isinstance(whole, SavedModel) else path


def attempt(trial):
    rng, path = trial.rng, _mutant(trial)
    with trial.stage("load"):
        graph = wb.load_graph(path)
    if "load" not in trial.passed:
        return
    with trial.stage("show"):
        graph._repr_mimebundle_()
        repr(list(graph))
    with trial.stage("python"):
        compile(graph.to_python().encode(), "<to_python>", "exec")
    saved = trial.folder / rng.choice(["saved.pb"] * 5 + ["saved.pbtxt"])
    with trial.stage("save"):
        graph.save(saved)
    if "save" in trial.passed:
        assert len(wb.load_graph(saved)) == len(graph)
    options = {"jit": rng.random() < 0.05, "optimize": rng.random() < 0.8}
    with wb.Session(graph, gpus=1, emulate=True, scoped_allocator=True, **options) as session:
        ends, feeds = ends_of(graph), feeds_for(graph)
        with trial.stage("plan"):
            repr(session.explain(ends, feeds))
        with trial.stage("run"):
            repr(session.trace(ends, feeds).summary())
        if "run" not in trial.passed and ends:
            with trial.stage("run a part"):
                session.run(rng.choice(ends), feeds)

"""The hand work that one cell keeps in its metadata, for the Workbenches that its code makes.

Running a cell clears its outputs but not its metadata, which Jupyter sends along with the code. So
a Workbench has its work back as it is made, even during Run All, and the work moves with its cell.
Our extension writes each new record into the notebook.

    {"version": 1, "id": "9f…", "revision": 7, "code": a hash of the cell's source,
     "benches": [[layer, …], …],   for each Workbench, in the order in which the cell makes them
     "aside": [layer, …]}          work that fits no longer, kept until the user discards it

A *layer* is `{"id", "before", "graph", "choices"}`: the digest of the graph that the code had
built, what hands made of it or null, and what was ticked and typed (see `Signature.choices`). It
holds the whole edited graph as a GraphDef, so that it can be opened whatever becomes of the code.
Only the code's large constants stay out, and are borrowed from the code's graph again.

>>> with wb.Graph() as g:
...     _ = wb.constant(1, name="one")
>>> before = g.store.snapshot()
>>> g.rename("one", "unit")
>>> packed, _ = pack(before, g.store.snapshot())
>>> with wb.Graph() as again:
...     one = wb.constant(1, name="one")
>>> digest(again.store.snapshot()) == digest(before)
True
>>> _ = again.store.edit(lambda draft: lay(draft, packed, exact=True))
>>> one.name
'unit:0'

Notebooks keep layers for ever, so every later release must read what this one writes.
"""

import base64
import hashlib
import json
import secrets
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from workbench.edit.draft import Draft
from workbench.edit.settling import settled
from workbench.edit.unfinished import is_unfinished
from workbench.errors import FailedPreconditionError, InvalidArgumentError, ResourceExhaustedError
from workbench.formats.graphdef.marks import premise_records, with_premises
from workbench.formats.graphdef.reader import from_graph_def
from workbench.formats.graphdef.writer import to_graph_def
from workbench.formats.protobuf import check_records
from workbench.formats.wire.graph_pb2 import GraphDef
from workbench.graph.graph import graph_of
from workbench.ir.node import Node, Nodes, is_moved_only, placed_on
from workbench.views.documents import as_json

Json: TypeAlias = dict[str, Any]

KEY = "dataflow-workbench"
VERSION = 1
MAX_BYTES = 8_000_000
"""Jupyter's server drops a connection that sends it over 10 MiB at once."""
MAX_CONSTANT_BYTES = 4_000_000
"""Once compressed, for all the constants that were made by hand."""
_MAX_UNPACKED_BYTES = 2**28
_LARGE_BYTES = 4096
_SAMPLE_BYTES = 2**16
_DEFINITION = ("name", "op", "data_inputs", "control_inputs", "attrs", "outputs", "obstacle")

_records: dict[str, "CellRecord"] = {}  # by the cell's id


class Cell(NamedTuple):
    """One run of a cell."""

    id: str
    run: str
    """The id of the request, which differs from run to run."""
    code: str
    metadata: Mapping[str, Any]


class Slot(NamedTuple):
    """One Workbench's place in a record."""

    run: str
    number: int


class CellRecord:
    def __init__(self, cell: str, stored: Any) -> None:
        self.cell = cell
        self.unreadable = None if stored is None else _why_unreadable(stored)
        """While there is such a reason, what the cell holds is left as it is."""
        if stored is None or self.unreadable:
            stored = {"id": secrets.token_hex(8), "revision": 0, "code": ""}
        self._id, self._revision, self._code = stored["id"], stored["revision"], stored["code"]
        self._benches: list[list[Json]] = list(stored.get("benches", ()))
        self.aside: list[Json] = list(stored.get("aside", ()))
        self._run, self._claimed = "", 0

    @staticmethod
    def claim(cell: Cell) -> tuple["CellRecord", Slot, list[Json]]:
        """For a Workbench that the running cell is making: its place, and the layers there."""
        record, stored = _records.get(cell.id), cell.metadata.get(KEY)
        if record is None or (record._run != cell.run and not record._follows(stored)):
            record = _records[cell.id] = CellRecord(cell.id, stored)
        if record._run != cell.run:
            record._begin(cell)
        slot = Slot(cell.run, record._claimed)
        record._claimed += 1
        if slot.number == len(record._benches):
            record._benches.append([])
        return record, slot, list(record._benches[slot.number])

    @property
    def is_written(self) -> bool:
        return bool(self._revision) and not self.unreadable

    def keep(self, slot: Slot, layers: list[Json]) -> None:
        """Store a Workbench's layers: in its slot, or aside if the cell has been run again."""
        if slot.run == self._run:
            self._benches[slot.number] = list(layers)
        else:
            name = f"{slot.run} {slot.number}"
            others = [layer for layer in self.aside if layer["id"] != name]
            self.aside = others + [layer | {"id": name} for layer in layers[-1:]]

    def set_aside(self, layers: list[Json]) -> None:
        """Keep these layers' work to offer later. The last one with a graph has all of it."""
        graphs = [layer for layer in layers if layer["graph"]]
        if graphs:
            self.aside.append(graphs[-1] | {"choices": layers[-1]["choices"]})
        elif layers and layers[-1]["choices"].get("feeds"):
            self.aside.append(layers[-1])

    def changed(self) -> None:
        self._revision += 1

    def metadata(self) -> Json:
        if self.unreadable:
            raise FailedPreconditionError(self.unreadable)
        stored = {"version": VERSION, "id": self._id, "revision": self._revision}
        stored |= {"code": self._code, "benches": self._benches, "aside": self.aside}
        if len(as_json(stored)) > MAX_BYTES:
            raise ResourceExhaustedError(f"They take over {MAX_BYTES // 10**6} MB.")
        return stored

    def _follows(self, stored: Any) -> bool:
        """Whether this is at least as new as `stored`, which may lack the latest edits."""
        if stored is None or _why_unreadable(stored):
            return stored is None and not self.unreadable
        return bool(stored["id"] == self._id and stored["revision"] <= self._revision)

    def _begin(self, cell: Cell) -> None:
        """Start a run. Several Workbenches go by order, so new code sets their work aside."""
        code = hashlib.sha256(cell.code.encode(errors="replace")).hexdigest()[:16]
        if code != self._code and max(len(self._benches), cell.code.count("Workbench(")) > 1:
            for layers in self._benches:
                self.set_aside(layers)
            self._benches = []
        self._code, self._run, self._claimed = code, cell.run, 0


def _why_unreadable(stored: Any) -> str | None:
    match stored:
        case {"version": int(version)} if version > VERSION:
            return "This cell holds edits from a newer release. Upgrade dataflow-workbench."
        case {
            "id": str(),
            "revision": int(),
            "code": str(),
            "benches": list(benches),
            "aside": list(aside),
        } if all(
            isinstance(each, list) and all(map(_is_layer, each)) for each in [*benches, aside]
        ):
            return None
    return "This cell holds earlier edits that are damaged."


def _is_layer(stored: Any) -> bool:
    match stored:
        case {"id": str(), "before": str(), "graph": dict() | None, "choices": dict()}:
            return True
    return False


# The graph of a layer.


def digest(nodes: Nodes) -> str:
    """Equal for two graphs only if they have the same nodes, with the same values."""
    large = sorted(name for name, node in nodes.items() if _is_large(node))
    total = hashlib.sha256()
    for definition in sorted(_graph_def(nodes, large).node, key=lambda each: each.name):
        total.update(definition.SerializeToString(deterministic=True))
    for name in large:
        total.update(np.ascontiguousarray(nodes[name].attrs["value"]).data)
    return total.hexdigest()


def pack(before: Nodes, after: Nodes) -> tuple[Json, list[str]]:
    """The graph `after`, and the names of the constants that were too large to go with it."""
    old = {node.id: node for node in before.values()}
    large = [node for node in after.values() if _is_large(node)]
    borrowed = {
        node.name
        for node in large
        if node.id in old and old[node.id].attrs.get("value") is node.attrs["value"]
    }
    left_out = _too_large([node for node in large if node.name not in borrowed])
    if left_out:  # their readers become unfinished, and so refuse to run
        after = settled({name: after[name] for name in after if name not in left_out}, after)
    pairs = [(old[node.id], node) for node in after.values() if node.id in old]
    about = {
        "origins": {new.name: first.name for first, new in pairs},
        "moved": [
            new.name for first, new in pairs if is_moved_only(placed_on(first, new.device), new)
        ],
        "borrowed": sorted(borrowed),
        "left_out": left_out,
    }
    content = _graph_def(after, borrowed).SerializeToString(deterministic=True)
    return {"graph_def": _packed(content), "about": _packed(as_json(about).encode())}, left_out


def lay(draft: Draft, packed: Json, *, exact: bool) -> list[str]:
    """Make the draft the packed graph, and name the constants that it has to do without.

    With `exact`, the draft holds the very graph that was edited. Nodes that came from the code
    keep their ids, so the code's tensors, feeds and fetches go on meaning them.
    """
    try:
        content, about = _unpacked(packed["graph_def"]), json.loads(_unpacked(packed["about"]))
        check_records(content, GraphDef)
        message = GraphDef.FromString(content)
        origins = {name: draft.nodes.get(first) for name, first in about["origins"].items()}
        moved, borrowed = set(about["moved"] if exact else ()), set(about["borrowed"])
        missing = [str(name) for name in about["left_out"]]
    except (AttributeError, DecodeError, LookupError, TypeError, ValueError, zlib.error):
        raise InvalidArgumentError("They are damaged.") from None
    nodes, loaded = {}, from_graph_def(message).store.snapshot()
    for saved in loaded.values():
        name, old = saved.name, origins.get(saved.name)
        if name in borrowed:
            if old is not None and _is_large(old) and old.outputs == saved.outputs:
                saved = saved._replace(op=old.op, attrs=old.attrs, record=None)
            else:
                missing.append(name)
        if old is not None and name in moved:
            nodes[name] = old._replace(device=saved.device, position=saved.position)
        else:
            nodes[name] = _as_built(saved, old if old and old.op == saved.op else None)
    draft.basis = nodes = with_premises(nodes, premise_records(loaded))  # for the ids of today
    draft.nodes = {name: node for name, node in nodes.items() if name not in missing}
    return missing


def _as_built(saved: Node, old: Node | None) -> Node:
    """A node keeps the bytes that it was read from only if it first came from a file."""
    foreign = old.record if old else saved.obstacle and not is_unfinished(saved)
    record = saved.record if foreign else None
    fields: dict[str, Any] = {f: getattr(saved, f) for f in (*_DEFINITION, "device", "position")}
    return (old or saved)._replace(record=record, outdated=frozenset(), **fields)


def _is_large(node: Node) -> bool:
    is_constant = node.op == "Const" and node.obstacle is None
    return is_constant and node.attrs["value"].nbytes > _LARGE_BYTES


def _too_large(constants: list[Node]) -> list[str]:
    """The constants that do not fit, the smallest going first. Sizes come from a sample."""
    names, raw, total = [], 0, 0.0
    for node in sorted(constants, key=lambda node: node.attrs["value"].nbytes):
        value = node.attrs["value"]
        sample = value.flat[: _SAMPLE_BYTES // value.itemsize].tobytes()
        size = value.nbytes * len(zlib.compress(sample, 1)) / len(sample)
        if total + size > MAX_CONSTANT_BYTES or raw + value.nbytes > _MAX_UNPACKED_BYTES // 2:
            names.append(node.name)
        else:
            raw, total = raw + value.nbytes, total + size
    return names


def _graph_def(nodes: Nodes, without_values: Iterable[str]) -> GraphDef:
    light = dict(nodes)
    for name in without_values:
        dtype, shape = nodes[name].outputs[0]
        attrs = {"dtype": dtype, "shape": shape}
        light[name] = nodes[name]._replace(op="Placeholder", attrs=attrs, record=None)
    return to_graph_def(graph_of(light.values()))


def _packed(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 1)).decode()


def _unpacked(text: str) -> bytes:
    reader = zlib.decompressobj()
    content = reader.decompress(base64.b64decode(text, validate=True), _MAX_UNPACKED_BYTES)
    if not reader.eof:
        raise ValueError("cut short, or larger than any that is written")
    return content

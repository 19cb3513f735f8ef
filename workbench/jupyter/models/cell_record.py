"""The hand work that one cell keeps in its metadata, for the Workbenches that its code makes.

Running a cell clears its outputs but not its metadata, which Jupyter sends along with the code. So
a Workbench has its work back as it is made, even during Run All, and the work moves with its cell.
Our extension writes each new record into the notebook.

    {"version": 1, "id": "9f…", "revision": 7, "code": a hash of the cell's source,
     "benches": [[layer, …], …],   for each Workbench, in the order in which the cell makes them
     "aside": [layer, …]}          work that fits no longer, kept until the user discards it

A layer is `{"id", "before", "graph", "choices"}`: the digest of the graph that the code had built,
what hands made of it (see `layers`) or null, and what was ticked and typed (see `signature`).
"""

import hashlib
import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

from workbench.errors import FailedPreconditionError, ResourceExhaustedError
from workbench.views.document import Document, as_json

KEY = "dataflow-workbench"
VERSION = 1
MAX_BYTES = 8_000_000
"""Jupyter's server drops a connection that sends it over 10 MiB at once."""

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
        self._benches: list[list[Document]] = list(stored.get("benches", ()))
        self.aside: list[Document] = list(stored.get("aside", ()))
        self._run, self._claimed = "", 0

    @staticmethod
    def claim(cell: Cell) -> tuple["CellRecord", Slot, list[Document]]:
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

    def keep(self, slot: Slot, layers: list[Document]) -> None:
        """A Workbench from an earlier run of the cell has lost its place, but not its work."""
        if slot.run == self._run:
            self._benches[slot.number] = list(layers)
        else:
            name = f"{slot.run} {slot.number}"
            others = [layer for layer in self.aside if layer["id"] != name]
            self.aside = others + [layer | {"id": name} for layer in layers[-1:]]

    def set_aside(self, layers: list[Document]) -> None:
        """Each layer holds a whole graph, so the last one has all the work."""
        graphs = [layer for layer in layers if layer["graph"]]
        if graphs:
            self.aside.append(graphs[-1] | {"choices": layers[-1]["choices"]})
        elif layers and layers[-1]["choices"].get("feeds"):
            self.aside.append(layers[-1])

    def changed(self) -> None:
        self._revision += 1

    def metadata(self) -> Document:
        if self.unreadable:
            raise FailedPreconditionError(self.unreadable)
        stored = {"version": VERSION, "id": self._id, "revision": self._revision}
        stored |= {"code": self._code, "benches": self._benches, "aside": self.aside}
        if len(as_json(stored)) > MAX_BYTES:
            raise ResourceExhaustedError(f"They take over {MAX_BYTES // 10**6} MB.")
        return stored

    def _follows(self, stored: Any) -> bool:
        """The page may send a cell before it has heard of the last edit."""
        if stored is None or _why_unreadable(stored):
            return stored is None and not self.unreadable
        return bool(stored["id"] == self._id and stored["revision"] <= self._revision)

    def _begin(self, cell: Cell) -> None:
        """Order tells several Workbenches apart only for as long as the code stays the same."""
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

"""Keeps what is done by hand in the Workbench's cell, and brings it back when the cell is run.

Code and hands take turns at a graph. Each turn of the hands is a layer, which knows the digest of
the graph that it began with. Running the notebook takes the same turns again: a layer is laid as
soon as the code has built exactly that graph, when the Workbench is made or after a later cell.
So the code's own nodes are never made twice, and nothing is laid on a graph that only looks alike.
A layer whose graph does not come is offered to the user, and is kept until they discard it.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from workbench.edit.draft import Draft
from workbench.errors import FailedPreconditionError, ResourceExhaustedError, WorkbenchError
from workbench.graph.graph import Graph
from workbench.graph.history import history_of
from workbench.ir.node import Nodes
from workbench.jupyter.models.cell_record import Cell, CellRecord, Json, digest, lay, pack
from workbench.jupyter.models.panels import Panel
from workbench.views.documents import VERSION
from workbench.views.documents.controls import HandWorkDocument
from workbench.views.documents.snapshots import Snapshot

if TYPE_CHECKING:
    from workbench.jupyter.models.workbench import WorkbenchModel

_laid: WeakKeyDictionary[Graph, set[str]] = WeakKeyDictionary()
"""The ids of the layers that each graph has. A graph may outlive its Workbench."""


class _Turn(NamedTuple):
    """The last layer, which further edits join for as long as no code changes the graph."""

    id: str
    digest: str
    before: Nodes
    after: Nodes


class HandWorkPanel(Panel):
    name = "hand_work"

    def __init__(self, model: "WorkbenchModel", cell: Cell | None) -> None:
        """It lays what it can at once, so that `fetches=` and `feeds=` can name hand-made nodes."""
        super().__init__(model)
        self._record: CellRecord | None = None
        self._layers: list[Json] = []
        self._waiting: list[Json] = []  # for code that has not run yet
        self._turn: _Turn | None = None
        self._choices: Json | None = None  # laid, but not yet given to the signature
        self._edited = self._restored = False
        self._problem: str | None = None
        self._left_out: list[str] = []
        self._compared: int | None = None  # the graph's count of changes at the last digest
        if cell is not None:
            self._record, self._slot, self._waiting = CellRecord.claim(cell)
            self._lay_waiting()

    def graph_changed(self) -> None:
        record = self._record
        shown = HandWorkDocument(
            version=VERSION,
            hasCell=record is not None,
            edited=self._edited,
            restored=self._restored and self._is_my_turn(self.model.graph.store.nodes),
            waiting=any(map(_has_work, self._waiting)),
            aside=len(record.aside) if record else 0,
            unreadable=record.unreadable if record else None,
            problem=self._problem,
            leftOut=self._left_out,
        )
        self.show(shown)

    def save(self, snapshot: Snapshot) -> None:
        del snapshot["documents"]["hand_work"]

    # Bringing work back.

    def catch_up(self) -> bool:
        """Lay the layers whose graph the code has now built, and say whether there were any."""
        with self.model.lock:
            self._lay_waiting()
            if self._choices is None:
                return False
            self._choose(self._choices)
            return True

    def _lay_waiting(self) -> None:
        graph, store = self.model.graph, self.model.graph.store
        laid = _laid.setdefault(graph, set())
        while self._waiting and self._compared != store.changes and not store.is_being_rebuilt():
            layer, before = self._waiting[0], store.snapshot()
            try:
                if digest(before) == layer["before"]:
                    graph.store.edit(partial(self._lay, layer, True))
                    self._turn = _Turn(layer["id"], layer["before"], before, store.snapshot())
                    self._restored = bool(before)  # on an empty canvas, it goes without saying
                elif layer["id"] not in laid:
                    self._compared = store.changes
                    return
            except WorkbenchError as error:
                self._problem = f"The edits that this cell keeps cannot be opened. {error.message}"
                self._compared = store.changes
                return
            laid.add(layer["id"])
            self._layers.append(self._waiting.pop(0))
            self._choices = layer["choices"]

    def _lay(self, layer: Json, exact: bool, draft: Draft) -> None:
        if layer["graph"]:
            self._left_out = lay(draft, layer["graph"], exact=exact)

    def _choose(self, choices: Json) -> None:
        self._choices = None
        self.model.change(self.model.signature.choose, choices)

    # Keeping it.

    @contextmanager
    def command(self) -> Iterator[None]:
        """Whatever a command from the page changes is hand work, whichever button sent it."""
        model = self.model
        with model.lock:
            before, choices = model.graph.store.snapshot(), model.signature.choices()
        try:
            yield
        finally:
            with model.lock:
                after = model.graph.store.snapshot()
                if after != before or model.signature.choices() != choices:
                    self._keep(before, after)

    def _is_my_turn(self, nodes: Nodes) -> bool:
        return self._turn is not None and self._turn.after == nodes

    def _keep(self, before: Nodes, after: Nodes) -> None:
        self._edited, self._restored = self._edited or after != before, False
        try:
            if self._record is not None:
                if after != before:  # the graph that they wait for can no longer come
                    self._record.set_aside(self._waiting)
                    self._waiting = []
                self._write_layer(before, after)
                self._write()
        except WorkbenchError as error:
            self._problem = (
                f"Your latest edits are not kept in the notebook. {error.message} "
                "To keep the graph, call its save(path)."
            )
        self.graph_changed()

    def _write_layer(self, before: Nodes, after: Nodes) -> None:
        turn, packed = self._turn, None
        if turn is None or not self._is_my_turn(before):
            turn = _Turn(secrets.token_hex(8), digest(before), before, after)
        if after != turn.before:
            packed, self._left_out = pack(turn.before, after)
        choices = self.model.signature.choices()
        # Choices add up, so a layer that has nothing else is of no use under a later one.
        self._layers = [each for each in self._layers if each["graph"] and each["id"] != turn.id]
        if packed or choices or self._layers:
            layer = {"id": turn.id, "before": turn.digest, "graph": packed, "choices": choices}
            self._layers.append(layer)
        self._turn = turn._replace(after=after)
        _laid.setdefault(self.model.graph, set()).add(turn.id)

    def _write(self) -> None:
        """Send the record, without earlier layers if it is too large. The last has all work."""
        assert self._record is not None
        self._record.changed()
        while True:
            self._record.keep(self._slot, self._layers + self._waiting)
            try:
                self._send(self._record)
                self._problem = None
                return
            except ResourceExhaustedError:
                if len(graphs := [each for each in self._layers if each["graph"]]) < 2:
                    raise
                self._layers.remove(graphs[-2])

    def _send(self, record: CellRecord) -> None:
        self.model.page.send({"type": "keep", "cell": record.cell, "value": record.metadata()})

    def send_again(self) -> None:
        """Send the record to a reloaded page, which has only what was last saved."""
        with self.model.lock:
            if self._record is not None and self._record.is_written and not self._problem:
                self._send(self._record)

    # Commands.

    def take_back(self) -> None:
        """Back to the graph as the code built it, in a step that can be undone."""
        graph = self.model.graph
        with self.model.lock:
            if (turn := self._turn) is None or not self._is_my_turn(graph.store.snapshot()):
                raise FailedPreconditionError("The graph has changed since. Use Undo instead.")

            def go_back(draft: Draft) -> None:
                draft.nodes, draft.basis = turn.before.copy(), turn.before.copy()

            history_of(graph).edit(graph, "take back the edits", go_back)
            self._choose({})

    def open_offered(self) -> None:
        """Show the offered graph in place of this one, whose own hand work is set aside."""
        graph, record = self.model.graph, self._offering()
        with self.model.lock:
            layer = record.aside[-1]
            history_of(graph).edit(graph, "open the kept edits", partial(self._lay, layer, False))
            record.aside.pop()
            if layer["graph"]:
                record.set_aside([each for each in self._layers if each["graph"]])
            self._choose(layer["choices"])
            self._write()

    def discard_offered(self) -> None:
        with self.model.lock:
            if self._record is not None and self._record.unreadable:
                self._record.unreadable = None
            else:
                self._offering().aside.pop()
            self._write()
            self.graph_changed()

    def _offering(self) -> CellRecord:
        """The record, with what is on offer last among the layers that are set aside."""
        with self.model.lock:
            if self._record is not None:
                self._record.set_aside(self._waiting)
                self._waiting = []
                self._record.keep(self._slot, self._layers)
            if self._record is None or not self._record.aside:
                raise FailedPreconditionError("This cell keeps no other edits.")
            return self._record


def _has_work(layer: Json) -> bool:
    """Whether to ask the user about this layer. Ticks alone are not worth a question."""
    return bool(layer["graph"] or layer["choices"].get("feeds"))

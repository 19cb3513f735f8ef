"""A model: the state of a widget, as documents for a page to draw and commands that change it.

A *document* is a dict of JSON, which is replaced and never changed. The page sends messages such as
`{"type": "run", "steps": 5}`, and the model looks the type up in one of its two tables:

    commands    change something, and the page is shown how that went
    questions   only ask for a document, which is too slow to make while nobody is looking

A model tells of changes through its `Page`, which a widget fills in. It works without one too:

>>> with wb.Graph() as g:
...     one = wb.constant(1, name="one")
>>> model = GraphModel(g)
>>> model.draw_graph()
>>> model.watch()
>>> model.selection = ["one"]
>>> g.rename(one, "unit")
>>> model.catch_up()
>>> model.selection, [node["name"] for node in model.documents["graph"]["nodes"]]
(['unit'], ['unit'])
>>> model.close()

Messages arrive on the kernel's thread, so whatever takes long runs in the `Background`.
"""

import threading
import time
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from workbench.base.checks import wrong_type
from workbench.base.interrupts import uninterrupted
from workbench.errors import InvalidArgumentError, WorkbenchError
from workbench.graph.graph import Graph
from workbench.views.documents.graphs import GraphDocument
from workbench.views.documents.snapshots import Kind, Snapshot
from workbench.views.graph import graph_document
from workbench.views.outputs import snapshot

_SHORTEST_PAUSE = 0.15  # seconds between redraws


class Page(NamedTuple):
    """All that a model knows of whoever shows it. With these defaults, nobody does."""

    show: Callable[[str, Any], None] = lambda name, shown: None
    select: Callable[[list[str]], None] = lambda nodes: None
    send: Callable[[dict[str, Any]], None] = lambda message: None
    hold: Callable[[], AbstractContextManager[object]] = nullcontext
    """A block whose documents reach the page together."""
    names_in_use: Callable[[], Collection[str]] = set
    """The notebook's variables that generated code must not assign to."""


class Model:
    def __init__(self, kind: Kind, **documents: Any) -> None:
        self.kind, self.documents = kind, documents
        self.selection: list[str] = []
        self.commands: dict[str, Callable[..., object]] = {}
        self.questions: dict[str, Callable[..., object]] = {}
        self.page = Page()
        self.lock = threading.RLock()  # guards the state, and the documents drawn from it
        self.background = Background()

    def show(self, name: str, shown: Any) -> None:
        self.documents[name] = shown
        self.page.show(name, shown)

    def select(self, nodes: list[str]) -> None:
        self.selection = nodes
        self.page.select(nodes)

    def receive(self, name: str, /, *buffers: memoryview, **arguments: Any) -> None:
        if name in self.questions:
            self.questions[name](**arguments)
        elif name in self.commands:
            self.carry_out(lambda: self.commands[name](*buffers, **arguments))
        else:
            raise InvalidArgumentError(f"The {self.kind} widget has no command {name!r}.")

    def carry_out(self, command: Callable[[], object]) -> None:
        """A subclass shows the outcome, since nobody sees what a message's callback raises."""
        command()

    def snapshot(self) -> Snapshot:
        """What a saved output holds, to be drawn with no kernel."""
        self.catch_up()
        with self.lock:
            return snapshot(self.kind, **dict(sorted(self.documents.items())))

    def catch_up(self) -> None:
        """Draw now whatever a timer was about to."""

    def halt(self) -> None:
        """End whatever the user started, without waiting for it."""
        self.background.stopping.set()

    def cell_ended(self) -> bool:
        """Some cell has run. Says whether the model changed its graph in answer."""
        return False

    def set_shown(self, is_shown: bool) -> None:
        """An output shows it, or the last one that did has gone."""

    def page_loaded(self) -> None:
        """A page has just found the widget, and has the notebook as it was last saved."""

    def close(self) -> None:
        """Let go of threads and sessions."""


class GraphModel(Model):
    """A canvas. After `watch`, it follows the edits of its graph."""

    def __init__(self, graph: Graph, kind: Kind = "canvas") -> None:
        super().__init__(kind, graph={})
        self.graph = graph
        self._drawn: int | None = None  # the graph's count of changes, when it was last drawn
        self._ids: dict[str, int] = {}  # of its nodes by name, at that time
        self._redraw_pending = threading.Lock()

    def watch(self) -> None:
        """The graph holds a method weakly, so it keeps neither this nor its widget alive."""
        self._stop_watching = self.graph.watch(self._redraw_soon)

    def _redraw_soon(self) -> None:
        """Once, shortly after a burst of changes: a loop may add a thousand nodes."""
        if not self._redraw_pending.locked():
            with uninterrupted():  # or a redraw might be pending for ever
                if self._redraw_pending.acquire(blocking=False):
                    later(_SHORTEST_PAUSE, self._redraw)

    def _redraw(self) -> None:
        self._redraw_pending.release()  # first, so that a change meanwhile gets a redraw of its own
        self.catch_up()

    def close(self) -> None:
        self._stop_watching()

    def catch_up(self) -> None:
        with self.lock:
            if self.is_stale() and not self.graph.store.is_being_rebuilt():
                self.draw_graph()

    def is_stale(self) -> bool:
        return self._drawn != self.graph.store.changes

    def draw_graph(self) -> None:
        """Selected nodes stay selected when they are renamed, and not when they are removed."""
        self._drawn = self.graph.store.changes
        self.show("graph", self.describe_graph())
        then, selection = self._ids, self.selection
        self._ids = {node.name: node.id for node in self.graph}
        ids = (then.get(name) or self._ids.get(name, 0) for name in selection)
        if (kept := [n.name for n in map(self.graph.store.with_id, ids) if n]) != selection:
            self.select(kept)

    def describe_graph(self) -> GraphDocument:
        return graph_document(self.graph)


class Background:
    """One job at a time, on a thread. The job watches `stopping`."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._busy = threading.Lock()  # an interrupted `join` can mark a live thread as ended

    @property
    def is_busy(self) -> bool:
        return self._busy.locked()

    def start(self, job: Callable[[], None]) -> None:
        def run() -> None:
            try:
                job()
            finally:
                busy.release()

        with uninterrupted():
            self.stopping.clear()
            busy = threading.Lock()
            busy.acquire()
            thread = threading.Thread(target=run, name="workbench widget", daemon=True)
            self._thread, self._busy = thread, busy
            thread.start()

    def wait(self) -> None:
        """Wait for the job's end. Interrupting the wait stops the job too."""
        try:
            if self._thread is not threading.current_thread():
                with self._busy:
                    pass
        except KeyboardInterrupt:
            self.stopping.set()
            raise

    def stop_and_wait(self) -> None:
        self.stopping.set()
        self.wait()


class Throttle:
    """Calls `redraw` when asked, but not so often that it takes over a fifth of the time."""

    def __init__(self, redraw: Callable[[], None]) -> None:
        self._redraw = redraw
        self._due = time.monotonic() + _SHORTEST_PAUSE

    def __call__(self) -> None:
        if (start := time.monotonic()) >= self._due:
            self._redraw()
            end = time.monotonic()
            self._due = end + max(_SHORTEST_PAUSE, 4 * (end - start))


def later(seconds: float, action: Callable[[], None]) -> None:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()


def require(value: object, kind: type, what: str) -> None:
    if not isinstance(value, kind):
        raise wrong_type(what, kind, value)


def describe_error(error: Exception) -> str:
    """Our own errors are whole sentences. Any other needs its type to make sense."""
    return str(error) if isinstance(error, WorkbenchError) else f"{type(error).__name__}: {error}"

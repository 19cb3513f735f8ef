"""What every widget shares: the way its views reach the page, and its commands come back.

anywidget sends a widget's script with every instance, and saves it with the notebook. So that
script is only a small loader, which asks for the real views once for each page.

A widget is kept alive for as long as an output shows it. When the last one goes, because its cell
is run again, cleared or deleted, the widget stops its work and is from then on an ordinary object:
it is freed unless a variable holds it, and then it can be shown again.
"""

import gc
import gzip
import hashlib
import os
import threading
import weakref
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import anywidget
import traitlets
from ipywidgets.widgets.widget import _instances

from workbench.base.checks import wrong_type
from workbench.errors import InvalidArgumentError, WorkbenchError
from workbench.graph.graph import Graph
from workbench.jupyter.widgets.background import Background
from workbench.jupyter.widgets.kernel import (
    KernelEvents,
    forget_result,
    running_cell,
    user_variables,
)
from workbench.jupyter.widgets.output import Follower, Forms, UnattendedOutputs, unattended
from workbench.views.document import Document, as_json
from workbench.views.outputs import PICTURE_TYPE, saved_forms, snapshot

_STATIC = Path(__file__).parents[2] / "static"
_NOT_BUILT = """export default { render({ el }) { el.textContent =
    "The views are not built. Run 'npm ci && npm run build' in extension/, then this cell again.";
} }"""

_pages_served: set[str] = set()
_pages_lock = threading.Lock()
_views: "weakref.WeakValueDictionary[int, View]" = weakref.WeakValueDictionary()
_abandoned: "list[weakref.ref[View]]" = []  # the views that were let go, until a collection
_SECONDS_TO_SETTLE = 0.5  # for the threads that still hold such a view
_LONGEST_WAIT = 8.0


class _Bundle(NamedTuple):
    loader: str
    gzipped: bytes
    hash: str


@cache
def _bundle(folder: Path) -> _Bundle:
    views = (folder / "views.js").read_bytes()
    loader = (folder / "loader.js").read_text(encoding="utf-8")
    return _Bundle(loader, gzip.compress(views, 5), hashlib.sha256(views).hexdigest()[:16])


def synced_document() -> Any:
    """A trait for a document. Name it `_NAME_document`, and the view receives it as NAME.

    It travels as one string, since ipywidgets would search every list and dict in it for buffers.
    """
    return traitlets.Dict().tag(sync=True, to_json=lambda value, _: as_json(value), document=True)


class View(anywidget.AnyWidget):  # type: ignore[misc]
    """A message `{"type": "run", "steps": 5}` from the page calls `self._on_run(steps=5)`.

    One that only asks for a document, and so has no outcome to show, goes to `self._answer_TYPE`.
    """

    _bundle_hash = traitlets.Unicode().tag(sync=True)
    _kind = traitlets.Unicode().tag(sync=True)
    _document_names = traitlets.List(traitlets.Unicode()).tag(sync=True)
    _picture = traitlets.Unicode().tag(sync=True)  # for widget state that outlives its kernel
    _lock: Any  # guards the documents; a subclass sets it first of all
    _follower: Follower | None = None  # from the first time that it is shown
    _unattended: UnattendedOutputs | None = None
    _own_layout: Any = None
    _background = Background()  # a view that runs things for the user has one of its own

    def __init__(self, kind: str, **traits: Any) -> None:
        try:
            self._esm, _, bundle_hash = _bundle(_STATIC)
        except FileNotFoundError:
            self._esm, bundle_hash = _NOT_BUILT, ""
        layout = traits.pop("layout", {"width": "100%", "min_width": "0"})
        names = [name[1:].removesuffix("_document") for name in self.trait_names(document=True)]
        super().__init__(
            _kind=kind, _document_names=names, _bundle_hash=bundle_hash, layout=layout, **traits
        )
        self._own_layout = self.layout if isinstance(layout, dict) else None
        self.on_msg(self._receive)
        self._answer_to(weakref.proxy(self))
        self._made_in = cell.id if (cell := running_cell()) else ""
        self._shown_in: set[str] = set()  # the cells whose outputs are this widget
        _views[id(self)] = self
        _events.listen()

    def __del__(self) -> None:
        """It may be on any thread, and the widget's session may still be in use: so no `close`."""
        self._leave_the_page()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: run this cell in Jupyter to see it>"

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one page that shows this as it is now, and needs no Python and no network."""
        from workbench.views.html import write_page

        write_page(self._snapshot(), path)

    def to_svg(self, path: str | os.PathLike[str]) -> None:
        """Write a picture of this as it is now."""
        from workbench.views.html import write_picture

        write_picture(self._snapshot(), path)

    def close(self) -> None:
        """End the live view. Its output keeps its last state."""
        if self._follower is not None:
            self._follower.deliver()
        if self._unattended is not None:
            self._unattended.close()
        self._follower = self._unattended = None
        self._leave_the_page()

    def _answer_to(self, owner: Any) -> None:
        """ipywidgets keeps every widget until it is closed, in case a page shows it.

        Until one does, `owner` is a weak proxy, so that a widget which is dropped is collected.
        """
        if self.comm is not None:
            _instances[self.model_id] = owner
            self.comm.on_msg(lambda message: owner._handle_msg(message))

    def _leave_the_page(self) -> None:
        if self.comm is not None:
            super().close()
            if self._own_layout is not None:  # a widget too, which would be kept for ever
                self._own_layout.close()

    def _halt(self) -> None:
        """End whatever the user started, without waiting for it."""
        self._background.stopping.set()

    def _lose_output(self, cell: str) -> None:
        """A widget inside a box has no output of its own, and goes with the cell that made it."""
        if (self._shown_in or {self._made_in}) == {cell}:
            self._let_go()
        self._shown_in.discard(cell)

    def _let_go(self) -> None:
        self._halt()
        self._shown_in.clear()
        if follower := self._follower:
            follower.cancel()
        self._follower = None
        self._answer_to(weakref.proxy(self))
        forget_result(self)
        _abandoned.append(weakref.ref(self))

    def _answer_gone(self) -> None:
        """The page has no output left that shows this."""
        self._let_go()
        _collect_soon([weakref.ref(self)], _SECONDS_TO_SETTLE)

    def _answer_back(self, cell: str) -> None:
        """Its output has come back, as when a cell is cut and pasted."""
        self._shown_in.add(cell)
        self._current_forms()
        self._answer_output()

    def _cell_ended(self) -> bool:
        """Any cell, not only its own. Says whether the view changed its graph in answer."""
        return False

    # The cell's output, which outlives the kernel.

    def _catch_up(self) -> None:
        """Draw now whatever a timer was about to."""

    def _snapshot(self) -> Document:
        self._catch_up()
        with self._lock:
            documents = {name: getattr(self, f"_{name}_document") for name in self._document_names}
        return snapshot(self._kind, **documents)

    def _repr_mimebundle_(self, **options: Any) -> Any:
        live, metadata = super()._repr_mimebundle_(**options)
        if cell := running_cell():
            self._shown_in.add(cell.id)
        forms = self._current_forms()
        self._keep_picture(forms)
        return live | forms, metadata

    def _ipython_display_(self) -> None:
        """With nobody there, leave the widget out: nbconvert would prefer it to the picture."""
        if self.comm is None or not unattended():
            raise NotImplementedError  # IPython then asks `_repr_mimebundle_`
        self._unattended = self._unattended or UnattendedOutputs(self.model_id, self._after_cell)
        self._unattended.show(self._current_forms())

    def _current_forms(self) -> Forms:
        if self._follower is None:
            self._answer_to(self)
            model = self.model_id
            self._follower = Follower(
                lambda: {"text/plain": repr(self)} | saved_forms(self._snapshot(), model),
                self._deliver,
            )
            shown = [*self.trait_names(document=True), *self.trait_names(saved=True)]
            self.observe(self._follow, shown)
        self._catch_up()
        return self._follower.forms()

    def _follow(self, _: object) -> None:
        if follower := self._follower:
            follower.changed()
            if self._unattended is None:
                follower.deliver_when_quiet()

    def _after_cell(self) -> None:
        self._catch_up()
        if follower := self._follower:
            follower.deliver()

    def _deliver(self, forms: Forms) -> None:
        if self._unattended is not None:
            self._unattended.show(forms, update=True)
        else:
            self.send({"type": "output", "data": forms})
            self._keep_picture(forms)

    def _keep_picture(self, forms: Forms) -> None:
        with self._lock:
            self._picture = forms[PICTURE_TYPE]

    def _answer_output(self) -> None:
        """A page that has just found this widget may hold an older output of it."""
        if follower := self._follower:
            follower.deliver(again=True)

    # Messages from the page.

    def _receive(self, _: object, message: Document, buffers: list[memoryview]) -> None:
        arguments = dict(message)
        command = arguments.pop("type", None)
        if command == "bundle":
            self._send_bundle(arguments["page"])
        elif answer := self._handler(f"answer_{command}"):
            answer(**arguments)
        elif handler := self._handler(f"on_{command}"):
            self._carry_out(lambda: handler(*buffers, **arguments))
        else:
            raise InvalidArgumentError(f"A {type(self).__name__} has no command {command!r}.")

    def _handler(self, name: str) -> Callable[..., None] | None:
        return getattr(self, f"_{name}", None)

    def _carry_out(self, command: Callable[[], None]) -> None:
        """Run a command. A subclass shows its outcome, since nobody sees what a callback raises."""
        command()

    def _send_bundle(self, page: str) -> None:
        with _pages_lock:
            if page in _pages_served:
                return
            _pages_served.add(page)
        self.send({"type": "bundle"}, [_bundle(_STATIC).gzipped])


class SelectingView(View):
    selection = traitlets.List(traitlets.Unicode(), help="The selected nodes' names.").tag(
        sync=True, saved=True
    )
    _ids: Mapping[str, int] = {}  # of the graph's nodes by name, when the page last heard of them

    def _snapshot(self) -> Document:
        return super()._snapshot() | {"selection": list(self.selection)}

    def _follow_selection(self, graph: Graph) -> None:
        """Selected nodes stay selected when they are renamed, and not when they are removed."""
        then, selection = self._ids, self.selection
        self._ids = {node.name: node.id for node in graph}
        ids = (then.get(name) or self._ids.get(name, 0) for name in selection)
        if (kept := [node.name for node in map(graph.store.with_id, ids) if node]) != selection:
            self.selection = kept


def _live_views() -> list[View]:
    return [view for reference in _views.valuerefs() if (view := reference()) and view.comm]


def _before_cell(cell: str) -> None:
    for view in _live_views():
        view._lose_output(cell)


def _halt_all() -> None:
    for view in _live_views():
        view._halt()


def _after_cell() -> None:
    while any(view._cell_ended() for view in _live_views()):
        pass  # another view of the same graph may have been waiting for that change
    _collect_abandoned()


def _collect_abandoned() -> None:
    """A widget is full of cycles, so Python by itself might free it only much later."""
    if waiting := _abandoned.copy():
        del _abandoned[: len(waiting)]
        gc.collect()
        _collect_soon(waiting, _SECONDS_TO_SETTLE)


def _collect_soon(views: "list[weakref.ref[View]]", seconds: float) -> None:
    """Threads may hold a view while they end a step or a drawing. So try again, ever later."""
    held = {*map(id, user_variables().values())}
    views = [each for each in views if each() is not None and id(each()) not in held]

    def collect() -> None:
        is_working = any(map(_is_working, views))
        gc.collect()
        if is_working or seconds < _LONGEST_WAIT:
            _collect_soon(views, min(2 * seconds, _LONGEST_WAIT))

    if views:
        timer = threading.Timer(seconds, collect)
        timer.daemon = True
        timer.start()


def _is_working(reference: "weakref.ref[View]") -> bool:
    """On the last step of a run that was stopped."""
    view = reference()
    return view is not None and view._background.is_busy and view._background.stopping.is_set()


_events = KernelEvents(_before_cell, _after_cell, _halt_all)


def names_of_views() -> set[str]:
    """The user's variables that hold a widget, or a graph that one shows."""
    views = _live_views()
    held = {id(each) for view in views for each in (view, getattr(view, "_graph", view))}
    return {name for name, value in user_variables().items() if id(value) in held}


def require(value: object, kind: type, what: str) -> None:
    if not isinstance(value, kind):
        raise wrong_type(what, kind, value)


def describe_error(error: Exception) -> str:
    """Our own errors are whole sentences. Any other needs its type to make sense."""
    return str(error) if isinstance(error, WorkbenchError) else f"{type(error).__name__}: {error}"

"""`View`: the widget that puts a model on a page, and keeps its cell's output up to date.

Each of the model's documents is a trait, `_NAME_document`, and the page's messages go to the model.

anywidget sends a widget's script with every instance, and saves it with the notebook. So that
script is only a small loader, which asks for the real views once for each page.

The output holds a snapshot and a picture, which outlive the kernel. Jupyter's own way to change
one, `update_display`, draws the widget anew and loses its zoom, so it is used only where nobody is
looking, as under `nbconvert --execute`. Otherwise our JupyterLab extension writes them.

A widget is kept alive for as long as an output shows it. When the last one goes, because its cell
is run again, cleared or deleted, the widget stops its work and is from then on an ordinary object:
it is freed unless a variable holds it, and then it can be shown again.
"""

import gc
import gzip
import hashlib
import os
import re
import threading
import time
import weakref
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import anywidget
import traitlets
from IPython.core.getipython import get_ipython
from IPython.display import display
from ipywidgets.widgets.widget import _instances

from workbench.jupyter.models.base import GraphModel, Model, Page, later
from workbench.jupyter.models.cell_record import Cell
from workbench.views.documents import as_json
from workbench.views.documents.snapshots import Snapshot
from workbench.views.outputs import PICTURE_TYPE, saved_forms

_Forms: TypeAlias = dict[str, Any]
"""An output's data, by MIME type."""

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
_CACHED_RESULT = re.compile(r"_{1,3}|_\d+")
_QUIET = 0.3  # seconds without a change before the output follows


class _Bundle(NamedTuple):
    loader: str
    gzipped: bytes
    hash: str


@cache
def _bundle(folder: Path) -> _Bundle:
    views = (folder / "views.js").read_bytes()
    loader = (folder / "loader.js").read_text(encoding="utf-8")
    return _Bundle(loader, gzip.compress(views, 5), hashlib.sha256(views).hexdigest()[:16])


def _synced_document() -> Any:
    """A trait that travels as one string, or ipywidgets would search all its lists for buffers."""
    return traitlets.Dict().tag(sync=True, to_json=lambda value, _: as_json(value), saved=True)


class _Follower:
    """Makes a widget's forms when they are wanted, and `deliver`s them once it has settled."""

    def __init__(self, make: Callable[[], _Forms], deliver: Callable[[_Forms], None]) -> None:
        self._make, self._deliver = make, deliver
        self._lock = threading.RLock()  # held from making to delivering, which keeps their order
        self._waiting = threading.Lock()
        self._forms: _Forms = {}
        self._stale = True
        self._delivered = True
        self._due = 0.0
        self._quiet = _QUIET

    def forms(self) -> _Forms:
        with self._lock:
            if self._stale:
                self._stale = False  # first, so that a change meanwhile is not lost
                start = time.monotonic()
                self._forms = self._make()
                self._quiet = max(_QUIET, 4 * (time.monotonic() - start))
            return self._forms

    def changed(self) -> None:
        self._stale, self._delivered = True, False

    def deliver(self, *, again: bool = False) -> None:
        with self._lock:
            if again or not self._delivered:
                self._delivered = True
                self._deliver(self.forms())

    def cancel(self) -> None:
        """Deliver nothing more, and let go of the widget."""
        self._make, self._deliver = dict, lambda _: None

    def deliver_when_quiet(self) -> None:
        self._due = time.monotonic() + self._quiet
        if self._waiting.acquire(blocking=False):
            threading.Thread(target=self._wait, name="workbench output", daemon=True).start()

    def _wait(self) -> None:
        while (pause := self._due - time.monotonic()) > 0:
            time.sleep(pause)
        self._waiting.release()
        self.deliver()


class View(anywidget.AnyWidget):  # type: ignore[misc]
    _bundle_hash = traitlets.Unicode().tag(sync=True)
    _kind = traitlets.Unicode().tag(sync=True)
    _document_names = traitlets.List(traitlets.Unicode()).tag(sync=True)
    _picture = traitlets.Unicode().tag(sync=True)  # for widget state that outlives its kernel
    _follower: _Follower | None = None  # from the first time that it is shown
    _is_unattended = False  # whether it was shown by a program that runs the notebook
    _own_layout: Any = None

    def __init__(self, model: Model, /, **traits: Any) -> None:
        self._model, self._background = model, model.background
        try:
            self._esm, _, bundle_hash = _bundle(_STATIC)
        except FileNotFoundError:
            self._esm, bundle_hash = _NOT_BUILT, ""
        layout = traits.pop("layout", {"width": "100%", "min_width": "0"})
        with model.lock:  # so that no document is missed
            documents = {f"_{name}_document": shown for name, shown in model.documents.items()}
            # Widget's own `add_traits` would list each twice, and so serialise it twice.
            traitlets.HasTraits.add_traits(self, **{name: _synced_document() for name in documents})
            traits |= {"_kind": model.kind, "_document_names": sorted(model.documents)}
            super().__init__(_bundle_hash=bundle_hash, layout=layout, **traits, **documents)
            model.page = Page(
                show=lambda name, shown: self.set_trait(f"_{name}_document", shown),
                select=partial(self.set_trait, "selection"),
                send=lambda message: self.send(message),
                hold=self.hold_sync,
                names_in_use=_names_of_views,
            )
        self._own_layout = self.layout if isinstance(layout, dict) else None
        self.on_msg(self._receive)
        self._answer_to(weakref.proxy(self))
        self._made_in = cell.id if (cell := running_cell()) else ""
        self._shown_in: set[str] = set()  # the cells whose outputs are this widget
        _views[id(self)] = self
        if shell := get_ipython():  # registering again changes nothing
            shell.events.register("pre_run_cell", _before_cell)
            shell.events.register("post_run_cell", _after_cell)

    def __del__(self) -> None:
        """Leave the page, but close nothing else: the user may still hold the session."""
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
        """Stop, and close any session or cluster that it made. Its output keeps its last state."""
        self._model.close()
        if self._follower is not None:
            self._follower.deliver()
        self._follower, self._is_unattended = None, False
        self._leave_the_page()

    def _receive(self, _: object, message: dict[str, Any], buffers: list[memoryview]) -> None:
        """A few messages are about the widget and its output. The rest are for the model."""
        arguments = dict(message)
        match kind := str(arguments.pop("type", None)):
            case "bundle":
                self._send_bundle(arguments["page"])
            case "output":  # a page has just found this widget, and may hold an older output of it
                self._send_output_again()
            case "gone":  # the page has no output left that shows this
                self._let_go()
                _collect_soon([weakref.ref(self)], _SECONDS_TO_SETTLE)
            case "back":  # its output has come back, as when a cell is cut and pasted
                self._shown_in.add(arguments["cell"])
                self._current_forms()
                self._send_output_again()
            case _:
                self._model.receive(kind, *buffers, **arguments)

    def _send_bundle(self, page: str) -> None:
        with _pages_lock:
            if page in _pages_served:
                return
            _pages_served.add(page)
        self.send({"type": "bundle"}, [_bundle(_STATIC).gzipped])

    # Staying alive for as long as it is shown.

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

    def _lose_output(self, cell: str) -> None:
        """A widget inside a box has no output of its own, and goes with the cell that made it."""
        if (self._shown_in or {self._made_in}) == {cell}:
            self._let_go()
        self._shown_in.discard(cell)

    def _let_go(self) -> None:
        self._model.halt()
        self._model.set_shown(False)
        self._shown_in.clear()
        if follower := self._follower:
            follower.cancel()
        self._follower = None
        self._answer_to(weakref.proxy(self))
        _forget_result(self)
        _abandoned.append(weakref.ref(self))

    # The cell's output, which outlives the kernel.

    def _snapshot(self) -> Snapshot:
        return self._model.snapshot()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        live, metadata = super()._repr_mimebundle_(**options)
        if cell := running_cell():
            self._shown_in.add(cell.id)
        forms = self._current_forms()
        self._keep_picture(forms)
        return live | forms, metadata

    def _ipython_display_(self) -> None:
        """With nobody there, leave the widget out: nbconvert would prefer it to the picture."""
        if self.comm is None or not _unattended():
            raise NotImplementedError  # IPython then asks `_repr_mimebundle_`
        self._is_unattended = True
        display(self._current_forms(), raw=True, display_id=self.model_id)  # type: ignore[no-untyped-call]

    def _current_forms(self) -> _Forms:
        self._model.set_shown(self.comm is not None)
        if self._follower is None:
            self._answer_to(self)
            model_id = self.model_id
            self._follower = _Follower(
                lambda: {"text/plain": repr(self)} | saved_forms(self._snapshot(), model_id),
                self._deliver,
            )
            self.observe(self._follow, self.trait_names(saved=True))
        self._model.catch_up()
        return self._follower.forms()

    def _follow(self, _: object) -> None:
        if follower := self._follower:
            follower.changed()
            if not self._is_unattended:
                follower.deliver_when_quiet()

    def _deliver(self, forms: _Forms) -> None:
        if self._is_unattended:
            display(forms, raw=True, display_id=self.model_id, update=True)  # type: ignore[no-untyped-call]
        else:
            self.send({"type": "output", "data": forms})
            self._keep_picture(forms)

    def _keep_picture(self, forms: _Forms) -> None:
        with self._model.lock:
            self._picture = forms[PICTURE_TYPE]

    def _send_output_again(self) -> None:
        self._model.page_loaded()
        if follower := self._follower:
            follower.deliver(again=True)


class SelectingView(View):
    selection = traitlets.List(traitlets.Unicode(), help="The selected nodes' names.").tag(
        sync=True, saved=True
    )

    @traitlets.observe("selection")
    def _tell_the_model(self, _: object) -> None:
        self._model.selection = self.selection

    def _snapshot(self) -> Snapshot:
        return {**super()._snapshot(), "selection": list(self.selection)}


# The kernel: its events, which concern every view, and its state.


def _live_views() -> list[View]:
    return [view for reference in _views.valuerefs() if (view := reference()) and view.comm]


def _before_cell(info: Any) -> None:
    for view in _live_views() if info.cell_id is not None else ():
        view._lose_output(info.cell_id)


def _after_cell(result: Any) -> None:
    # Between cells ipykernel puts this handler back. Its own ignores the interrupt.
    if kernel := getattr(get_ipython(), "kernel", None):
        kernel.saved_sigint_handler = _on_signal
    if result is not None and isinstance(result.error_in_exec, KeyboardInterrupt):
        _halt_all()
    while any(view._model.cell_ended() for view in _live_views()):
        pass  # another view of the same graph may have been waiting for that change
    if waiting := _abandoned.copy():
        del _abandoned[: len(waiting)]
        gc.collect()  # a widget is full of cycles, so Python might free it only much later
        _collect_soon(waiting, _SECONDS_TO_SETTLE)
    for view in _live_views():
        if view._is_unattended and (follower := view._follower):
            view._model.catch_up()
            follower.deliver()


def _on_signal(*_: object) -> None:
    """Halt every view from a new thread, since a signal handler must not wait for a lock."""
    threading.Thread(target=_halt_all, name="workbench stop", daemon=True).start()


def _halt_all() -> None:
    for view in _live_views():
        view._model.halt()


def _collect_soon(views: "list[weakref.ref[View]]", seconds: float) -> None:
    """Collect garbage after ever longer pauses, until no thread holds these views any more."""
    held = {*map(id, _user_variables().values())}
    views = [each for each in views if each() is not None and id(each()) not in held]

    def collect() -> None:
        is_working = any(map(_is_working, views))
        gc.collect()
        if is_working or seconds < _LONGEST_WAIT:
            _collect_soon(views, min(2 * seconds, _LONGEST_WAIT))

    if views:
        later(seconds, collect)


def _is_working(reference: "weakref.ref[View]") -> bool:
    """Whether its run was stopped, but has yet to finish the last step."""
    view = reference()
    return view is not None and view._background.is_busy and view._background.stopping.is_set()


def _names_of_views() -> set[str]:
    """The user's variables that hold a widget, or a graph that one shows."""
    views = _live_views()
    graphs = [view._model.graph for view in views if isinstance(view._model, GraphModel)]
    held = {*map(id, views), *map(id, graphs)}
    return {name for name, value in _user_variables().items() if id(value) in held}


def running_cell() -> Cell | None:
    """JupyterLab and Notebook 7 send a cell's id and metadata with its code. Others may not."""
    request = getattr(get_ipython(), "parent_header", None) or {}
    metadata = request.get("metadata", {})
    if "cellId" not in metadata:
        return None
    return Cell(
        metadata["cellId"], request["header"]["msg_id"], request["content"]["code"], metadata
    )


def _unattended() -> bool:
    """Whether a program is running the notebook into a file. It cannot answer `input()`.

    Nor can Voilà, but it goes on to show the widgets.
    """
    request = getattr(get_ipython(), "parent_header", None) or {}
    silent = request.get("content", {}).get("allow_stdin") is False
    return silent and not os.environ.get("SERVER_SOFTWARE", "").startswith("voila")


def _user_variables() -> dict[str, Any]:
    return dict(getattr(get_ipython(), "user_ns", {}))


def _forget_result(value: object) -> None:
    """Take `value` out of `Out`, `_` and the like, where IPython keeps every cell's result."""
    shell: Any = get_ipython()
    if shell is None:
        return
    results = shell.user_ns["_oh"]
    for number in [number for number, held in list(results.items()) if held is value]:
        del results[number]
    # IPython stops updating `_` if these three disagree about it.
    for names in (shell.user_ns, shell.user_ns_hidden, vars(shell.displayhook)):
        for name, held in list(names.items()):
            if held is value and _CACHED_RESULT.fullmatch(name):
                names[name] = ""
    if getattr(shell.last_execution_result, "result", None) is value:
        shell.last_execution_result.result = None

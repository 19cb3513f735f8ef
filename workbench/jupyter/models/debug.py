"""The Workbench's debugger: the next step, node by node, on the canvas.

A command moves the debugger on a thread of its own, since a search can take many steps. While it
does, nothing else touches the debugger. All other state is guarded by the model's lock.
"""

import operator
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from workbench.errors import FailedPreconditionError, ResourceExhaustedError
from workbench.ir.dtypes import Array
from workbench.ir.registry import traits
from workbench.jupyter.models.base import Background, describe_error
from workbench.jupyter.models.panels import Panel
from workbench.jupyter.models.run import Setup
from workbench.runtime.debugging.debugger import Debugger, drive, progress_of
from workbench.runtime.debugging.diagnosis import Flaw
from workbench.runtime.debugging.frame import Frame
from workbench.views.debug import frame_document, shown_tensors, tensor_document
from workbench.views.documents import VERSION
from workbench.views.documents.controls import DebugDocument, TensorSummary
from workbench.views.documents.snapshots import Snapshot

if TYPE_CHECKING:
    from workbench.jupyter.models.workbench import WorkbenchModel

_MOMENT = 0.25  # seconds
_NOWHERE = DebugDocument(version=VERSION)
MAX_SAVED_FRAMES = 100
MAX_SAVED_ELEMENTS = 20_000_000  # each is read several times, to be summarised


@dataclass
class _Visit:
    """A debugger, and what it was made from."""

    debugger: Debugger
    setup: Setup
    feeds: list[Array]
    fed_back: set[str]
    first_step: int
    tensors: dict[tuple[int, str], TensorSummary] = field(default_factory=dict)
    """Those that have been summarised, by step and name."""

    def position(self) -> DebugDocument:
        progress, current = progress_of(self.debugger), self.debugger.current
        flaws = list(zip(progress.order, progress.flaws, strict=False))
        return {
            "order": progress.order,
            "ran": len(flaws),
            "at": current.node if current else None,
            "step": self.first_step + progress.step,
            "ahead": progress.step,
            "nan": [name for name, flaw in flaws if Flaw.NAN in flaw],
            "infinite": [name for name, flaw in flaws if flaw is Flaw.INFINITY],
            "note": progress.note,
            "caveat": progress.caveat,
            "inherited": self._is_at_an_earlier_steps_nan(),
            **self.describe([current] if current else []),
        }

    def _is_at_an_earlier_steps_nan(self) -> bool:
        """Whether the search has stopped at something that a step of the session left behind."""
        frame = self.debugger.current
        if frame is None or frame.flaw is None or frame.step or not self.first_step:
            return False
        return traits(frame.op).is_variable or not self.fed_back.isdisjoint(frame.outputs)

    def describe(self, frames: list[Frame]) -> DebugDocument:
        shown = {(f.step, name): value for f in frames for name, value in shown_tensors(f).items()}
        for key in shown.keys() - self.tensors.keys():
            self.tensors[key] = tensor_document(shown[key], key[1])
        tensors = [self.tensors[key] for key in shown]
        return {"version": VERSION, "frames": [*map(frame_document, frames)], "tensors": tensors}


class DebugPanel(Panel):
    name = "debug"

    def __init__(self, model: "WorkbenchModel") -> None:
        super().__init__(model)
        self.background = Background()
        self._active = self._busy = False
        self._visit: _Visit | None = None
        self._breakpoints: set[int] = set()  # by identity, so that they follow a rename
        self._problem: str | None = None
        self._moves = 0
        self._position = _NOWHERE

    # Commands.

    def switch(self, on: bool) -> None:
        self._start_again()
        with self.model.lock:
            self._active = on
            self._draw()

    def step(self) -> None:
        self._move(Debugger.step)

    def resume(self) -> None:
        self._move(Debugger.resume)

    def find_nan(self, steps: int, inf: bool, reset: bool = False) -> None:
        if reset:
            self.model.reset()
        self._move(lambda debugger: debugger.find_nan(steps=steps, inf=inf))

    def halt(self) -> None:
        self.background.stopping.set()

    def set_breakpoint(self, node: str, on: bool) -> None:
        with self.model.lock:
            (self._breakpoints.add if on else self._breakpoints.discard)(self.model.graph[node].id)
            self._draw()

    def show_frame(self, node: str) -> None:
        """Show a node that has run, beside the one where the debugger is."""
        with self.model.lock:
            if self._visit is not None and not self._busy:
                self._position = self._position | self._visit.describe(self._frames([node]))
                self._draw()

    # Hooks. Whatever changes the next step sends the debugger back to its top.

    def graph_changed(self) -> None:
        if (visit := self._visit) is not None:
            feeds = [*self.model.signature.request().feeds.values()]
            same = len(feeds) == len(visit.feeds) and all(map(operator.is_, feeds, visit.feeds))
            if same and visit.setup == self.model.setup():
                return
        self._start_again()

    def run_started(self) -> None:
        self._start_again()

    def was_reset(self) -> None:
        self._start_again()

    def save(self, snapshot: Snapshot) -> None:
        """Save the frames of the nodes that ran last, where a fault's cause mostly is."""
        with self.model.lock:
            shown, visit = self.model.documents[self.name] | {"busy": False}, self._visit
            if visit is None or self._busy or shown.get("at") is None:
                snapshot["documents"]["debug"] = _NOWHERE
                return
            ran = shown["order"][: shown["ran"]]
            before = ran[: ran.index(shown["at"])] if shown["at"] in ran else ran
            cause = visit.debugger.current.cause if visit.debugger.current else None
            wanted = dict.fromkeys([*filter(None, [cause]), *reversed(before), *ran])
            frames = self._frames([*wanted][:MAX_SAVED_FRAMES])
        room, kept = MAX_SAVED_ELEMENTS, frames[:1]
        for frame in frames[1:]:
            if (room := room - sum(value.size for value in shown_tensors(frame).values())) >= 0:
                kept.append(frame)
        snapshot["documents"]["debug"] = shown | visit.describe(kept)

    def close(self) -> None:
        self.background.stop_and_wait()
        self._visit = None

    def _start_again(self) -> None:
        with self.model.lock:
            self.background.stopping.set()
            self._visit, self._position, self._problem = None, _NOWHERE, None
            self._draw()

    # Moving.

    def _move(self, move: Callable[[Debugger], object]) -> None:
        if self._visit is None:
            self.background.stop_and_wait()  # one that an edit or a reset has just overtaken
        with self.model.lock:
            if self._busy:
                return
            self.model.catch_up()
            visit = self._visit = self._visit or self._begin()
            visit.debugger.clear_breakpoints()
            for name in self._breakpoint_names():
                with suppress(FailedPreconditionError):  # this step does not need it
                    visit.debugger.break_at(name)
            self._active = self._busy = True
            ended = threading.Event()
            self.background.start(lambda: self._carry_out(visit, move, ended))
        # Show "busy" only for a slow move: buttons that flicker off would lose a quick click.
        if not ended.wait(_MOMENT):
            with self.model.lock:
                self._draw()

    def _begin(self) -> _Visit:
        model = self.model
        model.check_can_step()
        fetches, feeds, targets = model.signature.request()
        try:
            debugger = model.session.debug(fetches, feeds, targets=targets)
        except Exception as error:
            raise model.signature.in_own_words(error) from None
        follows = model.signature.fed_back
        loops = {i: fetches.index(follows[name]) for i, name in enumerate(feeds) if name in follows}
        drive(debugger, loops, self.background.stopping.is_set)
        return _Visit(debugger, model.setup(), [*feeds.values()], set(follows), model.steps)

    def _carry_out(
        self, visit: _Visit, move: Callable[[Debugger], object], ended: threading.Event
    ) -> None:
        problem, position = None, _NOWHERE
        try:
            try:
                move(visit.debugger)
            except Exception as error:
                problem = describe_error(error)
            position = visit.position()
        finally:
            with self.model.lock, self.model.page.hold():
                self._busy = False
                if visit is self._visit:
                    self._position, self._problem = position, problem
                    if (at := position.get("at")) and at in self.model.graph:
                        self.model.select([at])
                self._moves += 1
                self._draw()
            ended.set()

    # Drawing.

    def _frames(self, names: list[str]) -> list[Frame]:
        """Where the debugger is, and then those of `names` that have run and are still kept."""
        assert self._visit is not None
        debugger = self._visit.debugger
        frames = {debugger.current.node: debugger.current} if debugger.current else {}
        ran = set(debugger.nodes[: len(progress_of(debugger).flaws)])
        for name in names:
            if name in ran and name not in frames:
                with suppress(ResourceExhaustedError):
                    frames[name] = debugger.frame(name)
        return [*frames.values()]

    def _breakpoint_names(self) -> list[str]:
        return sorted(n.name for n in map(self.model.graph.store.with_id, self._breakpoints) if n)

    def _draw(self) -> None:
        shown = DebugDocument(
            version=VERSION,
            active=self._active,
            busy=self._busy,
            moves=self._moves,
            breakpoints=self._breakpoint_names(),
            problem=self._problem,
        )
        self.show(shown | self._position)

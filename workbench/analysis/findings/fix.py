"""Fixes. One that changes the graph is a step of the graph's history, like any edit on a canvas."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from workbench.api.session import Session
from workbench.edit.draft import Draft
from workbench.edit.history import history_of
from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.ir.device_names import DeviceInfo

Feeds: TypeAlias = Mapping[Any, Any]
Undo: TypeAlias = Callable[[], None]


@dataclass(frozen=True)
class Fix:
    label: str
    _carry_out: Callable[[Session, Feeds], Undo] = field(repr=False, compare=False)

    def apply(self, session: Session, feeds: Feeds | None = None) -> Undo:
        """Change the session or its graph, and give the function that takes the change back.

        Only the fix that keeps a fed value on its device needs the step's `feeds`.
        """
        if not isinstance(session, Session):
            raise InvalidArgumentError(
                f"A fix is applied to a wb.Session, not to a {type(session).__name__}."
            )
        if not isinstance(feeds, Mapping | None):
            raise InvalidArgumentError("feeds must be a dict from tensors or names to values.")
        return self._carry_out(session, feeds or {})


def switch_jit(on: bool) -> Fix:
    def switch(session: Session, _: Feeds) -> Undo:
        before, session.jit = session.jit, on
        return partial(setattr, session, "jit", before)

    return Fix(f"Switch the JIT {'on' if on else 'off'}", switch)


def editing(label: str, change: Callable[[Draft, Feeds], None]) -> Fix:
    step = label[0].lower() + label[1:]  # as it reads after "Undo"

    def checked(feeds: Feeds, draft: Draft) -> None:
        able = [name for name, node in draft.nodes.items() if node.obstacle is None]
        change(draft, feeds)
        draft.keep_gradients()
        draft.settle()
        for node in map(draft.nodes.__getitem__, able):
            if node.obstacle is not None:
                raise FailedPreconditionError(
                    f"The graph was left as it is, because after this fix {node.name!r} "
                    f"{node.obstacle.reason}",
                    node=node.name,
                )

    def edit(session: Session, feeds: Feeds) -> Undo:
        graph = session.graph
        before = graph.store.snapshot()
        history_of(graph).edit(graph, step, partial(checked, feeds))
        if (after := graph.store.snapshot()) == before:
            raise FailedPreconditionError("This fix has been applied already. Trace again.")

        def undo() -> None:
            if graph.store.snapshot() != after:
                raise FailedPreconditionError(
                    "The graph has changed since this fix. Undo the later changes first."
                )
            history_of(graph).undo(graph)

        return undo

    return Fix(label, edit)


def move(what: str, nodes: Sequence[str], device: DeviceInfo) -> Fix:
    there = device.short_name
    return editing(f"Move {what} to {there}", lambda draft, _: draft.place(nodes, there))

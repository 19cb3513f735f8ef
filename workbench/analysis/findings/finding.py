"""A finding, a trace's list of them, and the fix that one may offer.

A fix that changes the graph is one entry in the graph's history, like any edit on a canvas.
"""

import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from html import escape
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from workbench.analysis.spans import timing_of
from workbench.base.units import format_ns, format_share, listed
from workbench.edit.draft import Draft
from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.graph.history import history_of
from workbench.trace.span import Span, Timing

if TYPE_CHECKING:
    from workbench.api.session import Session

Feeds: TypeAlias = Mapping[Any, Any]
Fed: TypeAlias = Iterable[tuple[str, Any]]
"""Each fed node's name, with its value."""
Undo: TypeAlias = Callable[[], None]
Kind: TypeAlias = Literal["bounce", "feed", "idle", "recompile", "fuse", "float64"]
HEALTHY = "Nothing stands out in this run."


@dataclass(frozen=True)
class Fix:
    label: str
    _carry_out: Callable[["Session", Feeds], Undo] = field(repr=False, compare=False)

    def apply(self, session: "Session", feeds: Feeds | None = None) -> Undo:
        """Change the session or its graph, and give the function that takes the change back.

        Only the fix that keeps a fed value on its device needs the step's `feeds`.
        """
        if not hasattr(session, "executor"):
            raise InvalidArgumentError(
                f"A fix is applied to a wb.Session, not to a {type(session).__name__}."
            )
        if not isinstance(feeds, Mapping | None):
            raise InvalidArgumentError("feeds must be a dict from tensors or names to values.")
        return self._carry_out(session, feeds or {})


@dataclass(frozen=True, repr=False)
class Finding:
    kind: Kind
    title: str
    """What happens, in a sentence."""
    advice: str
    cost_ns: int
    """An estimate of what the fix would save in a step."""
    share: float
    """That, as a part of the time that a step's ops, copies and compilations take together."""
    nodes: tuple[str, ...]
    spans: tuple[Span, ...]
    """The evidence, from the trace's own spans."""
    fix: Fix | None

    @property
    def timing(self) -> Timing:
        """What the cost is made of. It is "measured" only if all of the evidence is."""
        return timing_of(self.spans)

    def _cost(self) -> str:
        share = format_share(self.share)
        return f"{format_ns(self.cost_ns)} a step, {share} of the work ({self.timing})"

    def __repr__(self) -> str:
        fix = "" if self.fix is None else f"\nFix: {self.fix.label}."
        return f"{self.title}\nCost: {self._cost()}.\n{textwrap.fill(self.advice, 96)}{fix}"

    def _repr_html_(self) -> str:
        fix = "" if self.fix is None else f"<br><i>Fix: {escape(self.fix.label)}.</i>"
        # The classes keep MathJax away from a name with dollar signs in it.
        return (
            f'<p class="tex2jax_ignore mathjax_ignore"><b>{escape(self.title)}</b><br>'
            f"Cost: {self._cost()}.<br>{escape(self.advice)}{fix}</p>"
        )


class Findings(tuple[Finding, ...]):
    """The costliest first."""

    note: str | None
    """Why there may be more than these: the trace has no graph, say, or too few steps."""

    def __new__(cls, findings: Iterable[Finding] = (), note: str | None = None) -> Self:
        self = super().__new__(cls, findings)
        self.note = note
        return self

    def __repr__(self) -> str:
        items = [f"{rank}. {f!r}".replace("\n", "\n   ") for rank, f in enumerate(self, 1)]
        return "\n".join(filter(None, [*items, self.note])) or HEALTHY

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{finding._repr_html_()}</li>" for finding in self)
        last = self.note or (None if self else HEALTHY)
        return (items and f"<ol>{items}</ol>") + (f"<p>{escape(last)}</p>" if last else "")


def quoted(names: Iterable[str]) -> str:
    return listed([*map(repr, names)])


def switch_jit(on: bool) -> Fix:
    def switch(session: "Session", _: Feeds) -> Undo:
        before, session.jit = session.jit, on
        return partial(setattr, session, "jit", before)

    return Fix(f"Switch the JIT {'on' if on else 'off'}", switch)


def editing(label: str, change: Callable[[Draft, Fed], None]) -> Fix:
    """A fix that edits the graph. It is refused if it would leave a node unable to run."""
    entry = label[0].lower() + label[1:]  # as it reads after "Undo"

    def checked(fed: Fed, draft: Draft) -> None:
        able = [name for name, node in draft.nodes.items() if node.obstacle is None]
        change(draft, fed)
        draft.keep_gradients()
        draft.settle()
        for node in map(draft.nodes.__getitem__, able):
            if node.obstacle is not None:
                raise FailedPreconditionError(
                    f"The graph was left as it is, because after this fix {node.name!r} "
                    f"{node.obstacle.reason}",
                    node=node.name,
                )

    def edit(session: "Session", feeds: Feeds) -> Undo:
        graph = session.graph
        before = graph.store.snapshot()
        fed = ((graph.store.node_of(key).name, value) for key, value in feeds.items())
        history_of(graph).edit(graph, entry, partial(checked, fed))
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

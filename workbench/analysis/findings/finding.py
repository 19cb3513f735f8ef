"""A finding, and a trace's list of them."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal, Self, TypeAlias

from workbench.analysis.findings.fix import Fix
from workbench.base.units import format_ns, format_share
from workbench.trace.span import Span, Timing

Kind: TypeAlias = Literal["bounce", "feed", "idle", "recompile", "fuse", "float64"]
HEALTHY = "Nothing stands out in this run."
_NAMES_SHOWN = 3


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
        timings = {span.timing for span in self.spans}
        if "predicted" in timings:
            return "predicted"
        return "emulated" if "emulated" in timings else "measured"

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


def listed(names: Sequence[str]) -> str:
    """
    >>> listed(["a"]), listed(["a", "b"]), listed("abcde")
    ("'a'", "'a' and 'b'", "'a', 'b', 'c' and 2 more")
    """
    *rest, last = [repr(name) for name in names[:_NAMES_SHOWN]]
    if len(names) > _NAMES_SHOWN:
        rest, last = [*rest, last], f"{len(names) - _NAMES_SHOWN} more"
    return f"{', '.join(rest)} and {last}" if rest else last

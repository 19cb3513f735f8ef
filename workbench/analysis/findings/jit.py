"""Where the JIT would help, and where it harms."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from workbench.analysis.findings.finding import Finding, switch_jit
from workbench.analysis.findings.profile import LARGE, LEAST_SHARE, Profile, Work, names_of
from workbench.base.unions import Unions
from workbench.base.units import format_bytes
from workbench.ir.node import spec_of
from workbench.ir.registry import traits
from workbench.passes.cluster import FUSED_DTYPES, MIN_CLUSTER
from workbench.passes.place import known_kind
from workbench.trace.span import Span

_LEAST_RECOMPILES = 3
_TOO_MANY_RECOMPILES = 10  # the JIT gives up soon after, so the later steps look settled
_LONG_CHAIN = 200  # ops: however small their tensors, calling them one by one takes a while


def recompiling(spans: Sequence[Span]) -> Iterator[Finding]:
    """A few shapes that each compile once, early in the run, are healthy."""
    again = defaultdict(list)
    for span in spans:
        if (span.kind, span.op) == ("compile", "_Cluster") and " changed from " in span.detail:
            again[span.name].append(span)
    if not again:
        return
    steps = sorted({span.step for span in spans})
    work_ns = sum(span.duration_ns for span in spans if span.kind in ("op", "copy", "compile"))
    for name, compiles in again.items():
        goes_on = len(compiles) >= _LEAST_RECOMPILES and compiles[-1].step >= steps[len(steps) // 2]
        if goes_on or len(compiles) >= _TOO_MANY_RECOMPILES:
            total = sum(span.duration_ns for span in compiles)
            yield Finding(
                "recompile",
                f"{name} was compiled again {len(compiles)} times in {len(steps)} steps, because "
                "its inputs keep changing shape.",
                f"The last time, {compiles[-1].detail.partition(': ')[2]}. Pad the inputs to a few "
                "fixed shapes, or do without the JIT.",
                total // len(steps),
                total / max(work_ns, 1),
                compiles[-1].nodes,
                tuple(compiles),
                switch_jit(False),
            )


def fusable_chains(profile: Profile) -> Iterator[Finding]:
    """All the chains make one finding, since one switch fuses them all."""
    if any(work.last.op == "_Cluster" for work in profile.ops):
        return
    savings = [(_saving(chain), chain) for chain in _chains(profile)]
    cost = round(sum(saving for saving, _ in savings))
    if not savings or cost < 2 * LEAST_SHARE * profile.work_ns:  # the JIT's loops are not free
        return
    _, best = max(savings, key=lambda pair: pair[0])
    works = [work for _, chain in savings for work in chain]
    ends = f"{best[0].last.nodes[0]!r} to {best[-1].last.nodes[0]!r}"
    others = f" So could {len(savings) - 1} more like it." * (len(savings) > 1)
    yield profile.finding(
        "fuse",
        f"The {len(best)} element-wise ops from {ends} could run as one loop.{others}",
        f"One by one, they write {format_bytes(sum(work.last.nbytes for work in works))} a step. "
        f"Fused, they would write {format_bytes(sum(work.last.nbytes for work in _exits(works)))}.",
        cost,
        names_of(works),
        works,
        switch_jit(True),
    )


def _chains(profile: Profile) -> Iterator[list[Work]]:
    """As in the clustering pass, ops join only on one level, so no path leaves and comes back."""
    fusable = dict.fromkeys(work for work in profile.ops if _is_fusable(work, profile))
    level: dict[Work, int] = {}
    unions = Unions[Work]()
    for work in profile.ops:
        sources = [flow.source for flow in work.inputs if flow.source in level]
        alike = {s for s in sources if s in fusable and work in fusable and s.device == work.device}
        level[work] = max(
            (level[s] + (s in fusable and s not in alike) for s in sources), default=0
        )
        for source in alike:
            if level[source] == level[work]:
                unions.join(work, source)
    for chain in unions.groups(fusable):
        large = sum(work.last.nbytes >= LARGE for work in chain)
        if large >= MIN_CLUSTER or len(chain) >= _LONG_CHAIN:
            yield chain


def _is_fusable(work: Work, profile: Profile) -> bool:
    op, members = traits(work.last.op), profile.members(work)
    has_jit = (kind := known_kind(work.device)) is not None and kind.compiler is not None
    if not (has_jit and members and op.fusable and (op.takes_out or op.name == "Cast")):
        return False
    specs = [*members[0].outputs, *(spec_of(profile.nodes, t) for t in members[0].data_inputs)]
    is_steady = len({span.nbytes for span in work.spans}) == 1  # or it would keep recompiling
    return is_steady and all(spec.dtype in FUSED_DTYPES for spec in specs)


def _exits(works: Sequence[Work]) -> list[Work]:
    inside = set(works)
    return [work for work in works if any(flow.reader not in inside for flow in work.outputs)]


def _saving(chain: Sequence[Work]) -> float:
    """If time goes with the bytes read and written, of which only those at the ends remain."""
    inside, flows = set(chain), [flow for work in chain for flow in work.inputs]
    now = sum(flow.nbytes for flow in flows) + sum(work.last.nbytes for work in chain)
    read = {flow.tensor: flow.nbytes for flow in flows if flow.source not in inside}
    fused = sum(read.values()) + sum(work.last.nbytes for work in _exits(chain))
    return sum(work.ns for work in chain) * (1 - fused / max(now, 1))

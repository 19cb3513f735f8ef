"""What a trace says should be changed: a few ranked sentences, most with a fix.

    trace ── Profile (one typical step) ── a detector per kind ── ranked by cost

A busy machine must not invent findings. So each detector first looks at what load cannot change
(the graph, the devices, the bytes), and then at each span's best time over the warm steps.

profile                   the typical step
placement, jit, float64   the detectors
finding                   what they give, and the fixes
"""

from collections.abc import Callable, Iterable

from workbench.analysis.findings.finding import Finding, Findings
from workbench.analysis.findings.float64 import accidental_float64
from workbench.analysis.findings.jit import fusable_chains, recompiling
from workbench.analysis.findings.placement import bouncing, idle_devices, unchanging_feeds
from workbench.analysis.findings.profile import Profile, usual_steps
from workbench.trace.trace import Trace

MAX_FINDINGS = 5
LEAST_WARM_STEPS = 2
_MANY_SPANS = 5000  # one step with so many is enough, since its noise averages out
DETECTORS: list[Callable[[Profile], Iterable[Finding]]] = [
    bouncing,
    unchanging_feeds,
    idle_devices,
    fusable_chains,
    accidental_float64,
]


def findings_of(trace: Trace) -> Findings:
    found, steps = list(recompiling(trace.spans)), usual_steps(trace.spans)
    one_will_do = any(step[0].timing == "predicted" or len(step) > _MANY_SPANS for step in steps)
    note = None
    if trace.graph is None:
        note = "Findings need the graph that ran, and this trace has none. Its summary still works."
    elif len(steps) < LEAST_WARM_STEPS and not one_will_do:
        note = (
            f"Too few warm steps to judge by. Run {LEAST_WARM_STEPS + 1} steps or more: "
            "the first is cold."
        )
    else:
        profile = Profile(steps, trace.graph, (*trace.devices, *trace.context.session_devices))
        found += [finding for detect in DETECTORS for finding in detect(profile)]
    found.sort(key=lambda finding: -finding.cost_ns)
    if note is None and len(found) > MAX_FINDINGS:
        note = f"Smaller findings left out: {len(found) - MAX_FINDINGS}."
    return Findings(found[:MAX_FINDINGS], note)

"""A trace's findings as a document."""

from workbench.analysis.findings.finding import Finding, Findings
from workbench.trace.trace import Trace
from workbench.views.documents import VERSION
from workbench.views.documents.traces import FindingsDocument

_MAX_EVIDENCE = 2000  # spans, and nodes, for each finding


def findings_document(findings: Findings, trace: Trace) -> FindingsDocument:
    """Evidence goes by its times, which still hold when a saved timeline has lost some spans."""
    origin = trace.spans[0].start_ns if findings else 0
    return FindingsDocument(
        version=VERSION,
        note=findings.note,
        findings=[
            {
                "kind": finding.kind,
                "title": finding.title,
                "advice": finding.advice,
                "cost": finding.cost_ns,
                "share": finding.share,
                "timing": finding.timing,
                "nodes": _involved(finding)[:_MAX_EVIDENCE],
                "step": finding.spans[-1].step,
                "spans": [
                    (span.start_ns - origin, span.duration_ns)
                    for span in finding.spans[-_MAX_EVIDENCE:]
                ],
                "fix": finding.fix.label if finding.fix else None,
            }
            for finding in findings
        ],
    )


def _involved(finding: Finding) -> list[str]:
    others = (name for span in finding.spans for name in span.nodes)
    return list(dict.fromkeys([*finding.nodes, *others]))

"""Predictions and suggestions: as documents for the Workbench, and as a cell's HTML."""

from html import escape

from workbench.analysis.prediction.result import Prediction, matching_spans
from workbench.analysis.prediction.suggestion import MAX_GROUPS, Suggestion
from workbench.analysis.spans import median_step_ns, step_extents
from workbench.base.units import format_ns, listed
from workbench.trace.trace import Trace
from workbench.views.documents import colour_of, describe_device
from workbench.views.documents.traces import Measured, Predicted, Suggested
from workbench.views.timeline import timeline_document

MAX_SPANS = 10_000


def predicted_document(prediction: Prediction) -> Predicted:
    timeline = timeline_document(prediction) if len(prediction.spans) <= MAX_SPANS else None
    if timeline is not None:
        del timeline["assumptions"]  # the panel has them, with or without a timeline
    return {
        "time": prediction.step_ns,
        "usesGpu": _uses_gpu(prediction),
        "assumptions": list(prediction.assumptions),
        "timeline": timeline,
    }


def measured_document(prediction: Prediction, run: Trace) -> Measured | None:
    """For a run with the predicted graph and fetches. None if its feeds had other shapes.

    A prediction is of a warm step on its own devices, so only such a step gives it an error.
    """
    elsewhere = prediction.gpu is not None and _uses_gpu(prediction)
    spans, _ = matching_spans(prediction, run, feeds_only=prediction.gpu is not None)
    if not spans:
        return None
    warm, time = sum(not step.cold for step in step_extents(spans)), median_step_ns(spans)
    return {
        "time": time,
        "warmSteps": warm,
        "emulated": any(device.emulated for device in run.devices),
        "error": prediction.step_ns / (time or 1) - 1 if warm and not elsewhere else None,
    }


def suggestion_document(suggestion: Suggestion) -> Suggested:
    return {
        "headline": suggestion.headline,
        "method": suggestion.method,
        "moves": list(suggestion.moves),
        "time": suggestion.step_ns,
        "alternatives": [{"name": n, "time": ns} for n, ns in suggestion.alternatives.items()],
        "groups": [
            {
                "nodes": list(group.nodes),
                "names": listed(group.nodes),
                "device": describe_device(group.device),
                "reason": group.reason,
            }
            for group in suggestion.groups[:MAX_GROUPS]
        ],
        "moreGroups": len(suggestion.groups[MAX_GROUPS:]),
    }


def suggestion_html(suggestion: Suggestion) -> str:
    """With no script and no style sheet, it shows wherever a notebook does."""
    times = {"suggested": suggestion.step_ns} | suggestion.alternatives
    longest = max(times.values()) or 1
    bars = [
        _row(escape(name), format_ns(ns), _bar(ns / longest, chosen=name == "suggested"))
        for name, ns in times.items()
    ]
    groups = [
        _row(
            f"<span style='color:{colour_of(group.device)}'>●</span>&nbsp;"
            + escape(group.device.label).replace(" ", "&nbsp;"),
            f"<code>{escape(listed(group.nodes))}</code>",
            escape(group.reason),
        )
        for group in suggestion.groups[:MAX_GROUPS]
    ]
    if more := len(suggestion.groups[MAX_GROUPS:]):
        groups.append(_row("", f"and {more:,} more groups", ""))
    assumed = "".join(f"<li>{escape(line)}</li>" for line in suggestion.prediction.assumptions)
    return (
        # JupyterLab would otherwise read the text between two dollar signs as mathematics.
        f"<div class='mathjax_ignore'><p><b>{escape(suggestion.headline)}</b></p>"
        + _table(("placement", "predicted", ""), bars)
        + _table(("device", "nodes", "why"), groups)
        + f"<p>{escape(suggestion.method)}</p>"
        "<details><summary>What the prediction assumes</summary>"
        f"<ul>{assumed}</ul></details></div>"
    )


def _uses_gpu(trace: Trace) -> bool:
    return any(device.type == "GPU" for device in trace.devices)


def _bar(share: float, *, chosen: bool) -> str:
    paint = "#1b9e55" if chosen else "#8a8f98"
    return f"<div style='width:{max(240 * share, 1):.0f}px;height:10px;background:{paint}'></div>"


def _row(*cells: str, tag: str = "td") -> str:
    inner = "".join(f"<{tag} style='text-align:left'>{cell}</{tag}>" for cell in cells)
    return f"<tr>{inner}</tr>"


def _table(heads: tuple[str, ...], rows: list[str]) -> str:
    head = _row(*heads, tag="th")
    body = "".join(rows)
    return f"<table style='margin-left:0'><thead>{head}</thead><tbody>{body}</tbody></table>"

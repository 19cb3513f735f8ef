"""Chrome trace JSON: a process per device, a thread per lane, a complete event per span."""

import gzip
import json
import os
from typing import Any

from workbench.formats.atomic import write_atomically
from workbench.trace.trace import Trace

VERSION = 1
"""Of our own fields: the top-level "workbench" object, and the events' args."""


def chrome_trace(trace: Trace) -> dict[str, Any]:
    origin = trace.spans[0].start_ns if trace.spans else 0
    pids = {device.name: pid for pid, device in enumerate(trace.devices, 1)}
    lanes = sorted({(span.device, span.lane) for span in trace.spans})
    tids = {lane: tid for tid, lane in enumerate(lanes, 1)}
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", "pid": pids[device], "args": {"name": device.label}}
        for device in trace.devices
    ]
    events += [
        {"ph": "M", "name": "thread_name", "pid": pids[device], "tid": tid, "args": {"name": lane}}
        for (device, lane), tid in tids.items()
    ]
    events += [
        {
            "ph": "X",
            "name": span.name,
            "cat": span.kind,
            "pid": pids[span.device],
            "tid": tids[span.device, span.lane],
            "ts": (span.start_ns - origin) / 1000,
            "dur": span.duration_ns / 1000,
            "args": {
                "step": span.step,
                "cold": span.cold,
                "timing": span.timing,
                "nbytes": span.nbytes,
                "nodes": span.nodes,
                "op": span.op,
                "detail": span.detail,
                "direction": span.direction,
            },
        }
        for span in trace.spans
    ]
    devices = [
        {"pid": pids[device], "name": device.name, "emulated": device.emulated}
        for device in trace.devices
    ]
    return {
        "traceEvents": events,
        "displayTimeUnit": "ns",
        "workbench": {"version": VERSION, "origin_ns": origin, "devices": devices},
    }


def save_chrome_trace(trace: Trace, path: str | os.PathLike[str]) -> None:
    content = json.dumps(chrome_trace(trace), separators=(",", ":")).encode()
    compress = os.fspath(path).lower().endswith(".gz")
    write_atomically(path, gzip.compress(content) if compress else content)

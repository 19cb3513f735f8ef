"""A damaged trace file is loaded, analysed, drawn and saved."""

import base64
import gzip
import json
from functools import cache

from google.protobuf import text_format

import workbench as wb
from tests.damage import mutations
from tests.damage.graph_files import damage_graph
from tests.damage.originals import feeds_for, sound_graphs
from workbench.formats.traces.chrome import chrome_trace
from workbench.formats.wire.graph_pb2 import GraphDef
from workbench.formats.wire.step_stats_pb2 import RunMetadata
from workbench.trace.trace import Context

STAGES = {"load", "summary", "critical path", "memory", "compare", "show", "save"}


@cache
def _our_trace():
    """With made-up times, so that a seed always gives the same mutant."""
    graph = sound_graphs()["training"]
    with wb.Session(graph, gpus=1, emulate=True) as session:
        trace = session.trace("train", feeds_for(graph), steps=3)
    order = {node.name: index for index, node in enumerate(graph)}
    spans = sorted(
        (span for span in trace.spans if span.kind != "wait"),
        key=lambda s: (s.step, [order[name] for name in s.nodes], s.device, s.lane, s.name),
    )
    timed = [s._replace(start_ns=i * 10**6, duration_ns=900_000) for i, s in enumerate(spans)]
    context = Context(fed_shapes=trace.context.fed_shapes)
    return wb.Trace(timed, trace.devices, graph=graph, context=context)


def _other_tools_events():
    def event(phase, name, pid, start, **fields):
        return {"ph": phase, "name": name, "pid": pid, "tid": 7, "ts": start, **fields}

    return [
        event("M", "process_name", 1, 0, args={"name": "/job:a/task:0/device:GPU:0 Compute"}),
        event("M", "process_labels", 2, 0, args={"labels": "GPU 0"}),
        event("M", "thread_name", 2, 0, args={"name": "stream 7"}),
        event("X", "MatMul", 1, 1, dur=4, cat="Op", args={"name": "y", "input0": "x"}),
        event("X", "ProfilerStep#1", 3, 0.5, dur=30.5, cat="user_annotation"),
        event("X", "cudaLaunchKernel", 3, 2, dur=1, cat="cuda_runtime"),
        event("X", "Memcpy HtoD", 2, 3, dur=5, cat="gpu_memcpy", args={"bytes": 4096}),
        event("X", "gemm", 2, 9, dur=9, cat="kernel"),
        *(event(phase, "sort", 3, 10 + i) for i, phase in enumerate("BBEEB")),
        *(event(phase, "read", 3, 20 + i, id="0x1", cat="io") for i, phase in enumerate("bei")),
    ]


def _run_metadata():
    output = {"tensor_description": {"allocation_description": {"requested_bytes": 64}}}
    nodes = [
        {"node_name": name, "all_start_micros": 10**15 + 5 * i, "all_end_rel_micros": 7}
        | {"timeline_label": f"{name} = MatMul(a, b)", "output": [output]}
        for i, name in enumerate(["y", "z:Relu", "edge_1_y:MEMCPYDtoH"])
    ]
    places = ["/job:a/task:0/cpu:0", "/gpu:0", "/gpu:0/stream:7", "/gpu:0/stream:all"]
    return RunMetadata(
        step_stats={"dev_stats": [{"device": p, "node_stats": nodes} for p in places]}
    )


def _mutant(trial):
    rng = trial.rng
    if real := trial.real_file("traces", 15_000):
        content = real.read_bytes()
        content = gzip.decompress(content) if real.suffix == ".gz" else content
        if content.startswith(b"{") and rng.random() < 0.7:
            return mutations.damage_json(rng, content).encode()
    elif (kind := rng.randrange(6)) == 0:
        message = _run_metadata()
        for _ in mutations.several(rng):
            mutations.damage_message(rng, message)
        text = text_format.MessageToString(message).encode()
        content = rng.choice([text, message.SerializeToString(deterministic=True)])
        if rng.random() < 0.6:
            return content
    elif kind == 1:
        document = chrome_trace(_our_trace())
        message = GraphDef.FromString(base64.b64decode(document["workbench"]["graph"]))
        damage_graph(rng, message)
        content = message.SerializeToString(deterministic=True)
        document["workbench"]["graph"] = base64.b64encode(content).decode()
        return json.dumps(document).encode()
    else:
        document = _other_tools_events() if kind < 4 else chrome_trace(_our_trace())
        content = json.dumps(document).encode()
        if rng.random() < 0.8:
            return mutations.damage_json(rng, content).encode()
    return rng.choice([mutations.damage_bytes, mutations.damage_text])(rng, content)


def attempt(trial):
    rng = trial.rng
    path = trial.write("trace.json", mutations.perhaps_gzipped(rng, _mutant(trial)))
    with trial.stage("load"):
        trace = wb.load_trace(path)
    if "load" not in trial.passed:
        return
    by = rng.choice(["node", "op", "scope", "device", "line"])
    for name, analyse in {
        "summary": lambda: trace.summary(by),
        "critical path": trace.critical_path,
        "memory": trace.memory,
        "compare": lambda: wb.compare(*rng.sample([trace, _our_trace()], 2)),
        "show": lambda: trace,
    }.items():
        with trial.stage(name):
            _display(analyse())
    with trial.stage("save"):
        trace.save(trial.folder / "saved.json")
    if "save" in trial.passed:
        assert len(wb.load_trace(trial.folder / "saved.json").spans) == len(trace.spans)


def _display(value):
    """A notebook's messages are strict JSON, in UTF-8."""
    names = [
        name for name in ("__repr__", "_repr_html_", "_repr_mimebundle_") if hasattr(value, name)
    ]
    forms = [getattr(value, name)() for name in names]
    json.dumps(forms, allow_nan=False, ensure_ascii=False).encode()

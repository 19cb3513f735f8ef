"""Timing one step at many sizes, on devices that are here and on GPUs that are not.

A `Line` says what one curve is of: a placement, and perhaps an absent GPU to predict it for. Each
size gives a `Point` on every line. `sweep` gets the graph of each size from the user's function,
and `sweep_axis`, for the Workbench, by resizing a graph that exists.
"""

import itertools
import math
import numbers
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from workbench.analysis.prediction.curves import Curve, Sweep
from workbench.analysis.prediction.gpus import as_gpu
from workbench.analysis.prediction.resizing import Axis, Resizer, Workload
from workbench.analysis.spans import median_step_ns
from workbench.api.session import Session
from workbench.devices.registry import KINDS
from workbench.errors import InvalidArgumentError
from workbench.graph.graph import Graph
from workbench.ir.device_names import DeviceInfo, as_request, parse_device
from workbench.ir.dtypes import is_inexact
from workbench.ir.node import Node
from workbench.ir.registry import traits
from workbench.ir.shapes import is_known
from workbench.passes.place import colocation_groups, first_match
from workbench.trace.span import Timing
from workbench.trace.trace import Trace

Wish: TypeAlias = str | Mapping[Any, str]
"""A device for every node, devices for some nodes, or SUGGESTED."""

SUGGESTED = "suggested"
MAX_SIZES = 1000
_STEPS = range(2, 25)  # warm ones, for each point
_SECONDS = 0.1  # within those bounds
_PATIENCE = 3  # seconds; in `sweep_axis`, a size that takes longer is the last


class Line(NamedTuple):
    """What one curve is of."""

    wish: Wish
    gpu: Any = None
    """The absent GPU that it is predicted for. Without one it is run."""


class Point(NamedTuple):
    ns: float
    timing: Timing
    moved: frozenset[tuple[str, str]]
    """The nodes that ran off the host, each with its device's label."""
    assumptions: tuple[str, ...] = ()


def sweep(
    build: Callable[[Any], Any],
    sizes: Iterable[float],
    *,
    placements: Mapping[str, Wish] | None = None,
    gpu: Any = None,
    feeds: Callable[[Any], Mapping[Any, Any]] | None = None,
    progress: bool = True,
    **session_options: Any,
) -> Sweep:
    """Time a step at each size. `build(size)` is called in a new graph, and returns the fetches.

    Each of `placements` is a curve: a device for all nodes, a dict from node names to devices,
    or "suggested". By default there is one for each device. With `gpu`, which is what `predict`
    takes or a list of such, the curves that use a GPU are predicted for it. The rest are run.

    Placeholders get random numbers, unless `feeds(size)` gives them values by name.

    >>> def square(n):
    ...     x = wb.placeholder("float32", (n, n))
    ...     return x @ x
    >>> times = wb.sweep(square, [8, 64], gpu="T4", progress=False)
    >>> {name: curve.timing for name, curve in times.curves.items()}
    {'CPU:0': 'measured', 'T4': 'predicted'}
    """
    from tqdm.auto import tqdm

    if not callable(build) or not (feeds is None or callable(feeds)):
        raise InvalidArgumentError("build, and feeds if given, must be functions of the size.")
    ordered = _checked(sizes)
    with Session(Graph(), **session_options) as session:
        lines = lines_for(placements, gpu, session.devices)
    rows: list[list[Point]] = []
    total, hidden = len(ordered) * len(lines), None if progress else True
    with tqdm(total=total, unit="point", leave=False, disable=hidden) as bar:
        for size in ordered:
            bar.set_description(f"size {size:,}")
            try:
                step = _built(build, feeds, size)
                rows.append([])
                for point in _points(step, lines, session_options):
                    rows[-1].append(point)
                    bar.update()
            except Exception as error:
                error.add_note(f"This was at size {size:,} of the sweep.")
                raise
    return _gathered(ordered, lines, rows)


def sweep_axis(
    step: Workload, axis: Axis, lines: Mapping[str, Line], options: Mapping[str, Any]
) -> Iterator[tuple[float, Sweep | None]]:
    """After each point, how far the sweep has come, and its curves once there are two sizes."""
    resizer = Resizer(step)
    sizes = resizer.sizes(axis)
    rows: dict[float, list[Point]] = {}
    so_far, refusal = None, None
    for index, size in enumerate(sizes):
        start, row = time.perf_counter(), []
        try:
            for point in _points(resizer.resized(axis, size), lines, options):
                row.append(point)
                if len(row) == len(lines):
                    rows[size] = row
                    so_far = _gathered(rows, lines, [*rows.values()]) if len(rows) > 1 else None
                yield (index + len(row) / len(lines)) / len(sizes), so_far
        except InvalidArgumentError as error:  # only running finds an index that is out of range
            refusal = refusal or error
        if so_far is not None and time.perf_counter() - start > _PATIENCE:
            return
    if so_far is None and refusal is not None:
        raise refusal


def lines_for(placements: Any, gpu: Any, devices: Iterable[DeviceInfo]) -> dict[str, Line]:
    specs = [*map(as_gpu, gpu if isinstance(gpu, list | tuple) else [gpu] * (gpu is not None))]
    if len(gpus := {spec.name: spec for spec in specs}) < len(specs):
        raise InvalidArgumentError("Two of the GPUs have one name. Give each a name of its own.")
    if placements is None:
        here = {d.label: Line(d.name) for d in devices if not gpus or d.type != "GPU"}
        return here | {name: Line("GPU:0", spec) for name, spec in gpus.items()}
    if not (isinstance(placements, Mapping) and placements):
        raise InvalidArgumentError(
            "placements is a dict from each curve's name to its placement, such as "
            "{'CPU': 'cpu:0', 'mixed': {'y': 'gpu:0'}, 'best': 'suggested'}."
        )
    lines: dict[str, Line] = {}
    for name, wish in placements.items():
        if not isinstance(wish, str | Mapping):
            raise InvalidArgumentError(
                f"The placement {name!r} is of type {type(wish).__name__}. Give a device, a dict "
                "from node names to devices, or 'suggested'."
            )
        named = [wish] if isinstance(wish, str) else wish.values()
        may_use_gpu = wish == SUGGESTED or "GPU" in [as_request(device).type for device in named]
        if gpus and (may_use_gpu or not isinstance(wish, str)):
            lines |= {f"{name}, {model}": Line(wish, spec) for model, spec in gpus.items()}
        else:
            lines[str(name)] = Line(wish)
    return lines


def _points(
    step: Workload, lines: Mapping[str, Line], options: Mapping[str, Any]
) -> Iterator[Point]:
    """Each line's point at one size. Predictions share a session, and so what it measures."""
    graph, fetches, feeds, targets = step
    with Session(graph, **options) as session:
        for wish, gpu in lines.values():
            placement: Mapping[Any, str]
            if wish == SUGGESTED:
                placement = session.suggest_placement(fetches, feeds, targets=targets, gpu=gpu)
            else:
                placement = _everything_on(wish, graph) if isinstance(wish, str) else wish
            if gpu is None:
                yield _run(step, placement, options)
            else:
                ahead = session.predict(
                    fetches, feeds, targets=targets, placement=placement, gpu=gpu
                )
                yield Point(ahead.step_ns, "predicted", _off_the_host(ahead), ahead.assumptions)


def _gathered(sizes: Iterable[float], names: Iterable[str], rows: list[list[Point]]) -> Sweep:
    curves, times = {}, zip(*map(_times, rows), strict=True)
    for name, column, ns in zip(names, zip(*rows, strict=True), times, strict=True):
        timings = [point.timing for point in column]
        curves[name] = Curve(ns, "emulated" if "emulated" in timings else timings[0])
    assumptions = dict.fromkeys(line for point in rows[-1] for line in point.assumptions)
    return Sweep(tuple(sizes), curves, tuple(assumptions))


def _times(row: list[Point]) -> list[float]:
    """Curves that come to the same placement at this size share one time, a measured one if
    there is any. Otherwise noise, or the model's error, would make a placement beat itself."""
    best: dict[frozenset[tuple[str, str]], float] = {}
    for point in sorted(row, key=lambda point: point.timing == "predicted"):
        best.setdefault(point.moved, point.ns)
    return [best[point.moved] for point in row]


def _run(step: Workload, placement: Mapping[Any, str], options: Mapping[str, Any]) -> Point:
    graph, fetches, feeds, targets = step
    requests = {name: node.device for name, node in graph.store.snapshot().items()}
    try:
        for name, device in placement.items():
            graph.place(name, device)
        with Session(graph, **options) as session:
            _require_devices(graph, session.devices)
            session.run(fetches, feeds, targets=targets)
            spans, start = [], time.perf_counter()
            for number in range(_STEPS.stop):
                if number >= _STEPS.start and time.perf_counter() - start > _SECONDS:
                    break
                trace = session.trace(fetches, feeds, targets=targets)
                spans += [span._replace(step=number) for span in trace.spans]
    finally:
        for name, device in requests.items():
            graph.place(name, device)
    emulated = any(device.emulated for device in trace.devices)
    timing: Timing = "emulated" if emulated else "measured"
    return Point(median_step_ns(spans), timing, _off_the_host(trace))


def _off_the_host(trace: Trace) -> frozenset[tuple[str, str]]:
    host, labels = trace.context.session_devices[0], {str(d): d.label for d in trace.devices}
    moved = (span for span in trace.spans if span.kind == "op" and span.device != host)
    return frozenset((name, labels[span.device]) for span in moved for name in span.nodes)


def _require_devices(graph: Graph, devices: Sequence[DeviceInfo]) -> None:
    """Soft placement would time the CPU under a GPU's name."""
    for request in {node.device for node in graph}:
        if first_match(devices, parse_device(request)) is None:
            raise InvalidArgumentError(
                f"There is no {request} to run on. Pass gpu='T4', 'A100' or 'H100' to predict "
                "for one, or emulate=True."
            )


def _everything_on(device: str, graph: Graph) -> dict[str, str]:
    """But for what has no kernel there. Feeds and constants follow the nodes that read them."""
    nodes = graph.store.snapshot()
    groups, request = colocation_groups(nodes), as_request(device)
    kind = KINDS.get((request.type or "", True), KINDS["CPU", False])  # a real GPU lacks the same

    def goes(node: Node) -> bool:
        follows = not (node.data_inputs or traits(node.op).is_variable)
        return not (follows or any(map(kind.missing_kernel, groups.get(node.name, [node]))))

    return {name: device if goes(node) else "" for name, node in nodes.items()}


def _built(
    build: Callable[[Any], Any], feeds: Callable[[Any], Any] | None, size: float
) -> Workload:
    with Graph() as graph:
        fetches = build(size)
    if fetches is None or not len(graph):
        raise InvalidArgumentError("build must make the step's nodes, and return what to fetch.")
    values = dict(feeds(size)) if feeds else {}
    given, random = {graph.store.node_of(name).name for name in values}, np.random.default_rng(0)
    for node in graph:
        if node.op == "Placeholder" and node.name not in given:
            values[node.name] = _random_feed(node, random)
    return Workload(graph, fetches, values)


def _random_feed(node: Node, random: np.random.Generator) -> Any:
    """Floats from [0, 1), and integers 0 or 1, so that logarithms and indices are in range."""
    dtype, shape = node.outputs[0].dtype, node.outputs[0].shape
    if not is_known(shape):
        raise InvalidArgumentError(
            f"{node.name!r} has no full shape to fill with random numbers. Give it one, or pass "
            f"feeds=lambda size: {{{node.name!r}: ...}}.",
            node=node.name,
        )
    values = random.random(shape, np.float32)  # type: ignore[arg-type]
    return np.asarray(values if is_inexact(dtype) else values < 0.5, dtype)


def _checked(sizes: Any) -> list[float]:
    given = [*itertools.islice(sizes, MAX_SIZES + 1)] if isinstance(sizes, Iterable) else []
    good = all(isinstance(size, numbers.Real) and 0 < float(size) < math.inf for size in given)
    if not (good and 0 < len(given) <= MAX_SIZES):
        raise InvalidArgumentError(
            f"sizes must be from 1 to {MAX_SIZES:,} positive numbers, such as [16, 64, 256]."
        )
    return sorted({int(size) if size == int(size) else float(size) for size in given})

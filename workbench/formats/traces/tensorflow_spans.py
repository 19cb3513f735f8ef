"""TensorFlow's step stats as spans, whether they come as RunMetadata or as its timeline JSON.

It reports a GPU in several places. Under the device's own name is the host's time to launch each
node. Under "stream:N" is what each stream ran, and "stream:all" and "memcpy" repeat those.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from workbench.analysis.nesting import rows_of
from workbench.errors import InvalidArgumentError
from workbench.ir.device_names import DeviceSpec, as_request
from workbench.trace.foreign import ForeignDevice
from workbench.trace.span import Span

_PLACE = re.compile(r"(.*?)(?:/(stream[:#].*|memcpy.*))?", re.DOTALL)
_REPEATS = ("memcpy", "stream:all")
_SIDES = {"H": "host", "D": "device", "P": "device"}


class NodeRun(NamedTuple):
    place: str
    """A device's name, perhaps followed by a stream's."""
    name: str
    op: str
    inputs: str
    start_ns: int
    duration_ns: int
    nbytes: int = 0


def spans_of(runs: Sequence[NodeRun]) -> Iterator[Span]:
    places = _places({run.place for run in runs})
    with_streams = {device for device, stream in places.values() if stream}
    first_seen_in: dict[tuple[object, ...], str] = {}
    spans = []
    for run in sorted(runs, key=lambda run: places[run.place][1] in _REPEATS):
        device, stream = places[run.place]
        if stream:
            home = first_seen_in.setdefault(
                (device, run.name, run.start_ns, run.duration_ns), stream
            )
            if stream in _REPEATS and home != stream:
                continue
        launches = device in with_streams and not stream
        direction = copy_direction(run.op) if run.op.upper().startswith("MEMCPY") else ""
        spans.append(
            Span(
                run.name,
                "copy" if direction else "launch" if launches else "op",
                device,
                stream.replace(":", " ") or ("launches" if launches else "ops"),
                start_ns=run.start_ns,
                duration_ns=run.duration_ns,
                nbytes=run.nbytes,
                nodes=(re.sub(r"^edge_\d+_", "", run.name) if direction else run.name,),
                op=run.op,
                detail=f"{run.name} = {run.op}({run.inputs})" if run.op and not direction else "",
                direction=direction,
            )
        )
    return side_by_side(spans)


def side_by_side(spans: Sequence[Span]) -> Iterator[Span]:
    """Spread spans that only happen to run at once over more lanes, so that none seems nested."""
    for span, row in zip(spans, rows_of(spans), strict=True):
        yield span._replace(lane=f"{span.lane} #{row + 1}") if row else span


def copy_direction(name: str) -> str:
    """
    >>> copy_direction("MEMCPYDtoH"), copy_direction("Memcpy HtoD (Pageable -> Device)")
    ('device to host', 'host to device')
    """
    match = re.search(r"([HDP])(?:to|2)([HDP])", name)
    return f"{_SIDES[match[1]]} to {_SIDES[match[2]]}" if match else ""


def _places(names: Iterable[str]) -> dict[str, tuple[ForeignDevice, str]]:
    """Each place's device and stream. A stream names its GPU without the job and task."""
    parts = {name: match.groups("") for name in names if (match := _PLACE.fullmatch(name))}
    specs = {device: _spec(device) for device, _ in parts.values()}
    in_full = defaultdict(set)
    for spec in specs.values():
        if spec and spec.job:
            in_full[spec.type, spec.number].add(spec)

    def device_of(name: str) -> ForeignDevice:
        if (spec := specs[name]) is None:
            return ForeignDevice(name or "device")
        if not spec.job and len(owners := in_full[spec.type, spec.number]) == 1:
            (spec,) = owners
        task = "" if spec.job in (None, "localhost") else f"{spec.job}/{spec.task or 0} "
        kind, number = spec.type or "", spec.number or 0
        return ForeignDevice(str(spec), f"{task}{kind}:{number}", kind, number)

    return {name: (device_of(device), stream) for name, (device, stream) in parts.items()}


def _spec(name: str) -> DeviceSpec | None:
    try:
        spec = as_request(name)
    except InvalidArgumentError:
        return None
    return spec if spec.type else None

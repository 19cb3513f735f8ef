"""The events of Chrome trace JSON as slices of time, whichever program wrote them.

A slice is one complete event (X), or a beginning and its end (B and E, or b and e when it belongs
to no thread). Instants, counters, samples and flow arrows take no time, and are passed over.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

from workbench.errors import InvalidArgumentError

Event: TypeAlias = Mapping[str, Any]

LATEST_NS = 4 * 10**18
"""The year 2096. A start and a duration then add up within 64 bits."""
_LATEST_MICROS = LATEST_NS // 1000
_BEGINNINGS = ("B", "b", "S")
_ENDS = ("E", "e", "F")


class Slice(NamedTuple):
    """Ids are text, since one file may write the same id as a number and as a string."""

    pid: str
    tid: str | None
    """None for an asynchronous slice."""
    name: str
    category: str
    start_ns: int
    duration_ns: int
    args: Mapping[str, Any]
    finished: bool = True


class Events:
    """The slices of a list of events, and the names that it gives to processes and threads."""

    def __init__(self, events: Iterable[Any]) -> None:
        self.slices: list[Slice] = []
        self.process_names: dict[str, str] = {}
        self.process_labels: dict[str, str] = {}
        self.thread_names: dict[tuple[str, str | None], str] = {}
        halves: list[tuple[int, Event]] = []
        for number, event in enumerate(events, 1):
            if not isinstance(event, dict):
                raise InvalidArgumentError(f"Event {number} is not a JSON object.")
            phase = event.get("ph")
            if phase == "X":
                duration = _nanoseconds(event, "dur" if "dur" in event else "tdur", number, 0)
                start = _nanoseconds(event, "ts", number)
                self.slices.append(_slice(event, start, max(duration, 0)))
            elif phase in _BEGINNINGS or phase in _ENDS:
                halves.append((_nanoseconds(event, "ts", number), event))
            elif phase == "M":
                self._note_name(event)
        ends = [piece.start_ns + piece.duration_ns for piece in self.slices]
        self.slices += _paired(halves, max(ends + [time for time, _ in halves], default=0))

    def _note_name(self, event: Event) -> None:
        args, (pid, tid) = _args(event), _thread(event)
        if event.get("name") == "process_name":
            self.process_names[pid] = text(args.get("name"))
        elif event.get("name") == "process_labels":
            self.process_labels[pid] = text(args.get("labels"))
        elif event.get("name") == "thread_name":
            self.thread_names[pid, tid] = text(args.get("name"))


def text(value: object) -> str:
    """JSON can spell half of a surrogate pair, which nothing can print."""
    written = "" if value is None else str(value)
    return written if written.isascii() else written.encode(errors="replace").decode()


def byte_count(value: object) -> int:
    """0 for what cannot be one, since a span is still worth drawing without it.

    >>> [byte_count(value) for value in (8, "8", Decimal("8.0"), -8, 2**70, "many", None)]
    [8, 8, 8, 0, 0, 0, 0]
    """
    found = re.fullmatch(r"(\d{1,18})(\.0*)?", text(value))
    return int(found[1]) if found else 0


def _paired(halves: list[tuple[int, Event]], last_ns: int) -> Iterator[Slice]:
    """An end closes the latest open beginning. One left open lasts to the end of the trace."""
    stacks: defaultdict[tuple[str, ...], list[tuple[int, Event]]] = defaultdict(list)
    for time, event in sorted(halves, key=lambda half: half[0]):
        if event["ph"] in ("B", "E"):
            stack = stacks[_thread(event)]
        else:
            stack = stacks["async", text(event.get("cat")), text(event.get("id", event.get("id2")))]
        if event["ph"] in _BEGINNINGS:
            stack.append((time, event))
        elif stack:
            start, beginning = stack.pop()
            whole = {**beginning, "args": {**_args(beginning), **_args(event)}}
            yield _slice(whole, start, time - start)
    for stack in stacks.values():
        for start, event in stack:
            yield _slice(event, start, last_ns - start)._replace(finished=False)


def _slice(event: Event, start_ns: int, duration_ns: int) -> Slice:
    pid, tid = _thread(event)
    on_thread = event["ph"] in ("X", "B")
    name, category = text(event.get("name")), text(event.get("cat"))
    return Slice(
        pid, tid if on_thread else None, name, category, start_ns, duration_ns, _args(event)
    )


def _thread(event: Event) -> tuple[str, str]:
    pid, tid = text(event.get("pid", 0)), text(event.get("tid", 0))
    return pid.removesuffix(".0"), tid.removesuffix(".0")


def _args(event: Event) -> Mapping[str, Any]:
    args = event.get("args")
    return args if isinstance(args, dict) else {}


def _nanoseconds(event: Event, field: str, number: int, default: int | None = None) -> int:
    value = event.get(field)
    if value is None and default is not None:
        return default
    try:
        micros: Any = Decimal(value) if isinstance(value, str) else value
        if type(micros) in (int, Decimal) and -_LATEST_MICROS < micros < _LATEST_MICROS:
            nanoseconds: int = round(micros * 1000)
            return nanoseconds
    except ArithmeticError:
        pass
    problem = f'no "{field}"' if value is None else f'"{field}": {text(value)[:40]}'
    raise InvalidArgumentError(
        f"Event {number} ({text(event.get('name'))[:40]!r}) has {problem}, but it needs a time "
        "in microseconds there."
    )

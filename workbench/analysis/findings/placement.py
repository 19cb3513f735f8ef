"""Findings about where things run: a tensor that bounces, an unchanging feed, an idle device."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from workbench.analysis.findings.finding import Fed, Finding, Fix, editing, quoted
from workbench.analysis.findings.profile import LARGE, LEAST_SHARE, Flow, Profile, Work, names_of
from workbench.base.unions import Unions
from workbench.base.units import format_bytes, format_ns
from workbench.edit.draft import Draft
from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.frontend.builders import variable
from workbench.graph.graph import graph_of
from workbench.ir.device_names import DeviceInfo, as_request
from workbench.ir.node import producer
from workbench.runtime.arguments import feed_reader
from workbench.runtime.repeats import is_repeat

_IDLE = 0.1  # of the busy device's time. So far from even that no load makes it so by chance.
_LEAST_GAIN = 0.2  # of the step
_LEAST_GAIN_NS = 500_000
_HANDOVER_NS = 50_000  # to wake another device's thread
_BYTES_PER_NS = {"same task": 5.0, "network": 0.5}


class _Trip(NamedTuple):
    island: list[Work]
    home: DeviceInfo
    there: list[Work]
    back: list[Work]
    """The copies that moving the island home would save."""
    saved_ns: int
    """Their time, less that of the copies which the move would add."""

    @property
    def stalls_a_gpu(self) -> bool:
        """Then even a scalar's trip matters: the GPU drains, and waits for the host."""
        return self.home.type != "CPU" and self.island[0].device.type == "CPU"


def bouncing(profile: Profile) -> Iterator[Finding]:
    """A tensor that goes to another device, has little done to it there, and comes back.

    An *island* is a connected group of ops on one device. It is worth moving to a device that it
    both reads from and writes to, its *home*, if that saves more in copies than its ops take.
    """
    trips = [
        trip
        for island in _islands(profile)
        for home in dict.fromkeys(flow.source.device for work in island for flow in work.inputs)
        if home != island[0].device and _is_wasted(trip := _trip(profile, island, home), profile)
    ]
    # Neighbouring islands share their copies. Only one of them should move: the lighter.
    claimed: set[Work] = set()
    by_route = defaultdict(list)
    for trip in sorted(trips, key=lambda trip: (not trip.stalls_a_gpu, _ns(trip.island))):
        if claimed.isdisjoint(parts := [*trip.there, *trip.island, *trip.back]):
            claimed.update(parts)
            can_move = all(profile.can_move(work, trip.home) for work in trip.island)
            by_route[trip.home, trip.island[0].device, can_move].append(trip)
    for alike in by_route.values():
        yield _finding(sorted(alike, key=lambda trip: -trip.saved_ns), profile)


def _islands(profile: Profile) -> list[list[Work]]:
    unions, ops = Unions[Work](), set(profile.ops)
    for work in profile.ops:
        for flow in work.inputs:
            if flow.source in ops and flow.source.device == work.device:
                unions.join(work, flow.source)
    return unions.groups(profile.ops)


def _trip(profile: Profile, island: list[Work], home: DeviceInfo) -> _Trip:
    away, members = island[0].device, set(island)
    inputs = {f.tensor: f for work in island for f in work.inputs if f.source not in members}
    outputs = [flow for work in island for flow in work.outputs if flow.reader not in members]

    def others_read_on(device: DeviceInfo, flow: Flow) -> bool:
        readers = (f.reader for f in flow.source.outputs if f.tensor == flow.tensor)
        return any(reader.device == device and reader not in members for reader in readers)

    def copies(flows: list[Flow], to: DeviceInfo) -> list[Work]:
        # A copy is drawn on the device that it goes to, or else on the GPU that it leaves.
        found = (copy for flow in flows for copy in profile.copies_of.get(flow.tensor, ()))
        return [
            copy
            for copy in dict.fromkeys(found)
            if (to.type == "CPU" if copy.last.direction == "device to host" else copy.device == to)
        ]

    arriving = [flow for flow in inputs.values() if flow.source.device == home]
    there = copies([flow for flow in arriving if not others_read_on(away, flow)], away)
    reached = {flow.reader for work in island for flow in work.inputs if flow.source.device == home}
    for work in island:
        if any(flow.source in reached for flow in work.inputs):
            reached.add(work)
    back = copies([f for f in outputs if f.reader.device == home and f.source in reached], home)
    added = {
        tensor: flow.nbytes
        for tensor, flow in inputs.items()
        if flow.source.device != home and not others_read_on(home, flow)
        if flow.source.device == away or others_read_on(away, flow)
    }
    added |= {flow.tensor: flow.nbytes for flow in outputs if flow.reader.device == away}
    kept = 1 - sum(added.values()) / max(_bytes(there + back), 1)
    return _Trip(island, home, there, back, round(kept * _ns(there + back)))


def _bytes(copies: list[Work]) -> int:
    return sum(copy.last.nbytes for copy in copies)


def _ns(works: list[Work]) -> int:
    return sum(work.ns for work in works)


def _is_wasted(trip: _Trip, profile: Profile) -> bool:
    if not (trip.there and trip.back and trip.saved_ns > 0):
        return False
    if trip.stalls_a_gpu:
        return True
    return (
        min(_bytes(trip.there), _bytes(trip.back)) >= LARGE
        and trip.saved_ns > max(_ns(trip.island), LEAST_SHARE * profile.work_ns)
        and all(profile.can_move(work, trip.home) for work in trip.island)
    )


def _finding(trips: list[_Trip], profile: Profile) -> Finding:
    """The trips between two devices make one finding, named for the first."""
    first, saved_ns = trips[0], sum(trip.saved_ns for trip in trips)
    home, away = first.home, first.island[0].device
    island = [work for trip in trips for work in trip.island]
    copies = [copy for trip in trips for copy in (*trip.there, *trip.back)]
    tensor = max(first.there, key=lambda copy: copy.last.nbytes).last.name
    others = f" A step makes {len(trips):,} such trips." * (len(trips) > 1)
    stuck = names_of(work for work in island if not profile.can_move(work, home))
    facts = (
        f"The copies move {format_bytes(_bytes(copies))} in {format_ns(_ns(copies))}, "
        f"for {format_ns(_ns(island))} of work on {away.short_name}."
    )
    if first.stalls_a_gpu:
        facts += f" What follows on {home.short_name} has to wait for the whole trip."
    if stuck:
        facts += (
            f" {quoted(stuck)} cannot move: a node needs a kernel for its dtype there, and stays "
            "with the variable that it writes. Move its neighbours instead."
        )
    return profile.finding(
        "bounce",
        f"{tensor!r} goes from {home.label} to {away.label} for "
        f"{quoted(names_of(first.island))}, and the result comes straight back.{others}",
        facts,
        saved_ns,
        names_of(island),
        [*copies, *island],
        None if stuck else _move(profile, island, home),
    )


def unchanging_feeds(profile: Profile) -> Iterator[Finding]:
    """A large feed that is copied to another device in every step, though its value is the same."""
    for feed in profile.feeds:
        copies = profile.copies_of.get(feed.last.name, [])
        # The first traced step had none before it to be compared with.
        if not copies or not all(map(is_repeat, feed.spans[1:] or feed.spans)):
            continue
        readers = {flow.reader.device for flow in feed.outputs}
        if (cost := _ns(copies)) < LEAST_SHARE * profile.work_ns:
            continue
        name, fix = producer(feed.last.name), None
        if len(readers) == 1 and name in profile.nodes and profile.nodes[name].op == "Placeholder":
            (device,) = readers
            label = f"Make {name!r} a variable on {device.short_name}"
            fix = editing(label, partial(_make_variable, name, device))
        where = " and ".join(sorted(device.label for device in readers - {feed.device}))
        yield profile.finding(
            "feed",
            f"{name!r} is copied to {where or 'another device'} in every step, though its "
            f"{format_bytes(feed.last.nbytes)} never changed.",
            "If it stays the same in real use too, keep it where it is read, in a variable or a "
            "constant, and stop feeding it.",
            cost,
            (name,),
            [feed, *copies],
            fix,
        )


def _make_variable(name: str, device: DeviceInfo, draft: Draft, fed: Fed) -> None:
    """A constant would not do: folding might then compute the whole step once, on the host."""
    placeholder = draft.node(name)
    if placeholder.op != "Placeholder":
        raise FailedPreconditionError(f"{name!r} is no longer a placeholder.", node=name)
    values = [value for node, value in fed if node == name]
    if not values:
        raise InvalidArgumentError(
            f"This fix needs the value of {name!r}. Pass the step's feeds: apply(session, feeds).",
            node=name,
        )
    with graph_of(node for node in draft.nodes.values() if node is not placeholder) as scratch:
        variable(feed_reader(name, placeholder.outputs[0])(values[0]), name=name)
    for part in scratch[name].attrs["_parts"]:
        draft.put(scratch[part]._replace(source=placeholder.source))
    made = scratch[name]._replace(source=placeholder.source, position=placeholder.position)
    draft.put(made._replace(device=str(as_request(device.short_name))))


def idle_devices(profile: Profile) -> Iterator[Finding]:
    """A device that sits idle while one like it has work that need not wait for anything.

    Only devices of one kind are compared, since the times on one say nothing of another kind's.
    """
    busy_ns: Counter[DeviceInfo] = Counter()
    for work in profile.ops:
        busy_ns[work.device] += work.ns
    for busy, total in busy_ns.most_common(1):
        alike = [d for d in profile.devices if (d.type, d.emulated) == (busy.type, busy.emulated)]
        idle = min(alike, key=lambda device: (busy_ns[device], device.task != busy.task))
        if busy_ns[idle] >= _IDLE * total:
            return
        before, _ = _schedule(profile, busy, None)
        after, moved = _schedule(profile, busy, idle)
        if (gain := round(before - after)) < max(_LEAST_GAIN * before, _LEAST_GAIN_NS):
            return
        names = names_of(moved)
        cores = (
            " These devices share one machine's cores, so the gain may be smaller."
            if busy.type == "CPU" or busy.emulated
            else ""
        )
        yield profile.finding(
            "idle",
            f"{idle.label} sits idle while {busy.label} works for {format_ns(total)} a step.",
            f"{quoted(names)} could run there at the same time as the rest.{cores}",
            gain,
            names,
            moved,
            _move(profile, moved, idle),
        )


def _schedule(
    profile: Profile, busy: DeviceInfo, helper: DeviceInfo | None
) -> tuple[float, list[Work]]:
    """A step's length if each of `busy`'s ops goes where it ends first, and the ops that move."""
    placed = {work: work.device for work in profile.feeds}
    ends: dict[Work, float] = dict.fromkeys(profile.feeds, 0)
    free: dict[DeviceInfo, float] = {}

    def end_on(device: DeviceInfo, work: Work) -> float:
        ready = free.get(device, 0)
        for _, source, _, nbytes in work.inputs:
            ready = max(ready, ends[source] + _copy_ns(nbytes, placed[source], device))
        return ready + work.ns

    for work in (*profile.ops, *profile.fetches):
        device = work.device
        if helper and device == busy and work.last.kind == "op" and profile.can_move(work, helper):
            device = min(busy, helper, key=lambda option: end_on(option, work))
        placed[work] = device
        ends[work] = free[device] = end_on(device, work)
    return max(ends.values()), [work for work in profile.ops if placed[work] != work.device]


def _copy_ns(nbytes: int, source: DeviceInfo, destination: DeviceInfo) -> float:
    if source == destination:
        return 0
    way = "same task" if source.task == destination.task else "network"
    return _HANDOVER_NS + nbytes / _BYTES_PER_NS[way]


def _move(profile: Profile, works: list[Work], device: DeviceInfo) -> Fix:
    nodes, there = profile.moving_with(works), device.short_name
    label = f"Move {quoted(names_of(works))} to {there}"
    return editing(label, lambda draft, _: draft.place(nodes, there))

"""A tensor that goes to another device, has little done to it there, and comes back.

An island is a connected group of ops on one device. It is worth sinking into a neighbour that it
both reads from and writes to, if that saves more in copies than the island's ops take.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from workbench.analysis.findings.finding import Finding, listed
from workbench.analysis.findings.fix import move
from workbench.analysis.findings.profile import (
    LARGE,
    LEAST_SHARE,
    Flow,
    Profile,
    Work,
    evidence,
    names_of,
)
from workbench.base.unions import Unions
from workbench.base.units import format_bytes, format_ns
from workbench.ir.device_names import DeviceInfo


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
        return self.home.type == "GPU" and self.island[0].device.type == "CPU"


def bouncing(profile: Profile) -> Iterator[Finding]:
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
    names = names_of(island)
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
            f" {listed(stuck)} cannot move: a node needs a kernel for its dtype there, and stays "
            "with the variable that it writes. Move its neighbours instead."
        )
    return Finding(
        "bounce",
        f"{tensor!r} goes from {home.label} to {away.label} for "
        f"{listed(names_of(first.island))}, and the result comes straight back.{others}",
        facts,
        saved_ns,
        saved_ns / profile.work_ns,
        names,
        evidence([*copies, *island]),
        None if stuck else move(listed(names), profile.moving_with(island), home),
    )

"""A device that sits idle while one like it has work that need not wait for anything.

Only devices of one kind are compared, since the times on one say nothing of another kind's.
"""

from collections import Counter
from collections.abc import Iterator

from workbench.analysis.findings.finding import Finding, listed
from workbench.analysis.findings.fix import move
from workbench.analysis.findings.profile import Profile, Work, evidence, names_of
from workbench.base.units import format_ns
from workbench.ir.device_names import DeviceInfo

_IDLE = 0.1  # of the busy device's time. So far from even that no load makes it so by chance.
_LEAST_GAIN = 0.2  # of the step
_LEAST_GAIN_NS = 500_000
_HANDOVER_NS = 50_000  # to wake another device's thread
_BYTES_PER_NS = {"same task": 5.0, "network": 0.5}


def idle_devices(profile: Profile) -> Iterator[Finding]:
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
        yield Finding(
            "idle",
            f"{idle.label} sits idle while {busy.label} works for {format_ns(total)} a step.",
            f"{listed(names)} could run there at the same time as the rest.{cores}",
            gain,
            gain / profile.work_ns,
            names,
            evidence(moved),
            move(listed(names), profile.moving_with(moved), idle),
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

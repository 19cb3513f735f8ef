"""Schedules whose times can be worked out by hand."""

import numpy as np
import pytest

import workbench as wb
from workbench.analysis.prediction import machine
from workbench.analysis.prediction.schedule import Overheads, step_ns, threads_of
from workbench.analysis.prediction.simulation import Job, Thread, simulate
from workbench.ir.device_names import DeviceInfo
from workbench.passes.lowering import Lowering, Options, Request
from workbench.passes.pipeline import lower

MS = 1e6
TASK = "/job:localhost/replica:0/task:0/device:"
CPU0, CPU1, CARD0, CARD1 = (DeviceInfo(TASK + n) for n in ("CPU:0", "CPU:1", "GPU:0", "GPU:1"))
EMULATED = DeviceInfo(TASK + "GPU:0", emulated=True)


def ends(threads, cores):
    return [timed.end_ns for timed in simulate(threads, cores)]


def test_python_takes_turns_however_many_cores_there_are():
    threads = [Thread([Job(10), Job(10)], wake_ns=3), Thread([Job(10)], wake_ns=3)]
    assert ends(threads, 8) == [10, 20, 33]


def test_work_shares_the_cores():
    threads = [Thread([Job(0, 100)]), Thread([Job(0, 100)]), Thread([Job(0, 300)])]
    assert ends(threads, 3) == [100, 100, 300]
    assert ends(threads, 2) == [150, 150, 350]
    assert ends(threads, 1) == [300, 300, 500]


def test_two_products_that_each_use_every_core_gain_nothing_together():
    assert ends([Thread([Job(0, 100, cores=4)]), Thread([Job(0, 100, cores=4)])], 4) == [200, 200]


def test_a_card_needs_neither_the_interpreter_nor_a_core():
    host = Thread([Job(5, posts="go"), Job(100)])
    card = Thread([Job(0, 50, cores=0, awaits=("go",))], wake_ns=7, is_hardware=True)
    assert ends([host, card], 1) == [5, 55, 105]


def test_only_a_thread_that_slept_pays_for_waking():
    sender = Thread([Job(0, 50, posts="sent")])
    early = Thread([Job(awaits=("sent",))], wake_ns=4)
    late = Thread([Job(0, 80), Job(awaits=("sent",))], wake_ns=4)
    assert ends([sender, early], 4)[-1] == 54
    assert ends([sender, late], 4)[-1] == 80


class RoundPrices:
    """An op takes 10 ms, a copy by the host 1 ms, and any other copy 2 ms."""

    def __init__(self, **overheads):
        self.each = Overheads(**overheads)

    def overheads(self, device):
        return self.each

    def op_ns(self, node):
        return 0 if node.op in ("_Arg", "_Retval") else 10 * MS

    def launches(self, node):
        return 1

    def copy_ns(self, nbytes, direction, device):
        return MS if direction == "host to host" else 2 * MS


def step_ms(chains, cores=8, **overheads):
    with wb.Graph() as g:
        x, fetches = wb.placeholder("float32", (4,), name="x"), []
        for chain in chains:
            y = x
            for device in chain:
                g.place(y := wb.op("Tanh", y), device)
            fetches.append(y.node.name)
    devices = list(dict.fromkeys([CPU0, *(device for chain in chains for device in chain)]))
    request = Request(("x",), tuple(fetches), ())
    lowering = Lowering(g.store.snapshot(), request, devices, Options(optimize=False))
    threads = threads_of(lower(lowering), lowering, RoundPrices(**overheads), cores)
    return step_ns(simulate(threads, cores)) / MS


@pytest.mark.parametrize(
    ("chains", "expected"),
    [
        ([[CPU0] * 3], 30),
        ([[CPU0, CPU1, CPU0]], 10 + 1 + 10 + 1 + 10),
        ([[CPU0] * 3, [CPU1] * 2], 30 + 1),  # side by side, and then the host takes the copy
        ([[EMULATED] * 2], 2 + 20 + 2),
        ([[CARD0] * 2], 1 + 2 + 20 + 2 + 1),  # through pinned memory, each way
        ([[CARD0, CARD1]], 1 + 2 + 10 + 2 + 10 + 2 + 1),  # from card to card with no host
        ([[CARD0], [CARD0]], 1 + 2 + 20 + 2 + 1),  # one upload, and a download behind a kernel
    ],
)
def test_a_step_takes_its_longest_way(chains, expected):
    assert step_ms(chains) == pytest.approx(expected)


def test_an_emulated_gpu_needs_a_core_and_a_card_does_not():
    assert step_ms([[CPU0] * 3, [EMULATED] * 2], cores=1) == pytest.approx(30 + 24)
    assert step_ms([[CPU0] * 3, [CARD0] * 2], cores=1) == pytest.approx(30 + 1 + 1)


def test_a_cards_kernels_hide_their_launches_unless_those_take_longer():
    copies = 1 + 2 + 2 + 1
    assert step_ms([[CARD0] * 5], launch=1 * MS) == pytest.approx(copies + 50)
    assert step_ms([[CARD0] * 5], launch=20 * MS) == pytest.approx(1 + 100 + 10 + 2 + 1)


def test_the_fit_finds_the_overheads_that_made_the_probes_times(monkeypatch):
    cpu, gpu = Overheads(9000, 6000, 3000, 0), Overheads(4000, 5000, 25000, 7000)
    own = {
        kind + d: 500 for kind in ("op", "feed", "fetch", "copy") for d in (CPU0, CPU1, EMULATED)
    }

    def simulated(probe):
        prices = machine._Guess(own, cpu, gpu)
        return step_ns(simulate(threads_of(probe.nodes, probe.lowering, prices, 1), 1))

    monkeypatch.setattr(machine._Probe, "median_ns", simulated)
    monkeypatch.setattr(machine._Probe, "medians", lambda probe, key: own)
    fresh = machine.Machine()
    np.testing.assert_allclose(fresh.overheads(CPU0), cpu, atol=1)
    np.testing.assert_allclose(fresh.overheads(EMULATED), gpu, atol=1)

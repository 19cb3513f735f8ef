"""A plan: the compiled functions that run one kind of step."""

import itertools
import linecache
import traceback
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextvars import Context
from functools import partial
from time import perf_counter, perf_counter_ns
from typing import Any, NoReturn

import numpy as np

from workbench.base.collector import collector_paused
from workbench.devices.device import Device, Gpu
from workbench.ir.dtypes import ANY
from workbench.ir.node import Node, Nodes
from workbench.ir.registry import Compute
from workbench.ops.scoped import needs_container
from workbench.ops.variables import VARIABLES, is_write
from workbench.passes.lowering import Lowering
from workbench.runtime.arguments import feed_reader, own_copy
from workbench.runtime.codegen import Program, write_program
from workbench.runtime.failures import blame
from workbench.runtime.journal import Journal, all_or_none
from workbench.runtime.ledger import Ledger
from workbench.runtime.replay import Replay
from workbench.runtime.resources import Resources
from workbench.runtime.spans import compile_span, op_span
from workbench.runtime.step import GpuKernel, Network, Step, Transfer
from workbench.runtime.stop import Stop
from workbench.runtime.uploads import Uploads
from workbench.trace.record import StepRecord

# Overflow and NaN are results, not warnings. NumPy keeps that setting in a context variable, and
# running in a copy of this context costs a tenth of what `np.errstate` does.
_QUIET = Context()
_QUIET.run(np.seterr, all="ignore")
quiet = _QUIET.copy

_GLOBALS = {"ndarray": np.ndarray, "own_copy": own_copy, "now": perf_counter}
_GLOBALS |= {dtype.name: dtype for dtype in ANY}
_serial = itertools.count(1)


def write_programs(nodes: Nodes, lowering: Lowering) -> list[Program]:
    """One program for each of `lowering.devices` that has work. The host's comes first."""
    by_device: dict[str, list[Node]] = {device: [] for device in lowering.devices}
    for node in nodes.values():
        by_device.get(node.device, []).append(node)  # a task knows the `_Recv`s that it sends to
    busy = [part for part in by_device.values() if part]
    alone = len(busy) == 1 and busy[0] is by_device[lowering.host]
    alone = alone and not any(map(_needs_step, busy[0]))
    return [write_program(part, lowering, is_host=part is busy[0], alone=alone) for part in busy]


def _needs_step(node: Node) -> bool:
    return node.op in ("_Send", "_Recv") or needs_container(node)


class Partition:
    """A program with its kernels and constants bound."""

    def __init__(self, program: Program, lowering: Lowering, resources: Resources) -> None:
        self.program, self.device = program, (device := resources.devices[program.device])
        self._owners: dict[str, Sequence[Node | None]] = {}  # by file name, each line's node
        self._globals: dict[str, Any] = {**_GLOBALS, "device": device}
        for name, node in program.feeds.items():
            self._globals[name] = feed_reader(node.origins[0], node.outputs[0])
        self._uploads = Uploads(device)
        with device.activate():
            self._bind(lowering, resources)
        self.function = self._compile(*program.render())
        self._variants: dict[tuple[bool, bool], tuple[Any, Callable[..., Any]]] = {}

    def _bind(self, lowering: Lowering, resources: Resources) -> None:
        program, device = self.program, self.device
        kernels: dict[str, Compute] = {}

        def define(name: str, node: Node, compute: Compute, arguments: Sequence[str]) -> None:
            self._globals[name] = kernels[node.name] = compute
            if isinstance(device, Gpu):
                span = op_span(node, lowering.users_name)
                self._globals[name] = GpuKernel(node, device, compute, arguments, span)

        try:
            for node, inputs, operands, arguments, name in program.calls:
                if node.op == "_Cluster":
                    compute: Compute = resources.compiled(node.attrs["_cluster"]).run
                else:
                    kernel = resources.state.kernel(node, inputs, device)
                    compute = self._uploads.bound(kernel, operands)
                if name is not None:
                    define(name, node, compute, arguments)
            for name, node in program.constants.items():
                self._globals[name] = self._uploads.constant(node.attrs["value"])
        except Exception as error:
            raise blame(node, error, {}) from error
        if isinstance(device, Gpu):
            replays = [Replay(replayed.stretch, kernels, device) for replayed in program.replays]
            for (_, node, name), replay in zip(program.replays, replays, strict=True):
                define(name, node, replay, node.data_inputs)

    def run(self, record: StepRecord | None, stop: Stop | None, *arguments: Any) -> Any:
        """`stop` is for a program that runs alone. The others ask their step."""
        try:
            if isinstance(self.device, Gpu):
                return self._run_on_gpu(self.device, *arguments)
            if record is None and stop is None:
                return self.function(*arguments)
            spans, function = self._variant(record is not None, stop is not None)
            if stop is not None:
                arguments = (stop.check, *arguments)
            if record is None:
                return function(*arguments)
            clock, sizes = list[float](), list[int]()
            record.laps.append((spans, clock, sizes))
            return function(clock, sizes.append, *arguments)
        except Exception as error:
            self.raise_for_node(error)

    def raise_for_node(self, error: Exception) -> NoReturn:
        """The traceback's line tells which node failed, so a healthy step keeps no count."""
        for frame, line in traceback.walk_tb(error.__traceback__):
            owners = self._owners.get(frame.f_code.co_filename)
            if owners is not None and (node := owners[line - 1]) is not None:
                names, scope = self.program.identifiers, frame.f_globals | frame.f_locals
                inputs = {t: scope.get(names.get(t, "")) for t in node.data_inputs}
                raise blame(node, error, inputs)
        raise error

    def _run_on_gpu(self, gpu: Gpu, step: Step) -> None:
        try:
            with gpu.activate():
                self.function(step)
        finally:
            gpu.compute.record().synchronize()  # it waits for every upload too

    def _variant(self, traced: bool, stoppable: bool) -> tuple[Any, Callable[..., Any]]:
        """Compiled on first use, so that a plain step pays for neither clocks nor checks."""
        if (variant := self._variants.get((traced, stoppable))) is None:
            with collector_paused(len(self.program.statements)):
                spans = self.program.spans() if traced else None
                variant = spans, self._compile(*self.program.render(spans, stoppable))
            self._variants[traced, stoppable] = variant
        return variant

    def _compile(self, source: str, owners: Sequence[Node | None]) -> Callable[..., Any]:
        filename = f"<plan {next(_serial)} for {self.device.info.label}>"
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        weakref.finalize(self, linecache.cache.pop, filename, None)
        self._owners[filename] = owners
        defined: dict[str, Callable[..., Any]] = {}
        exec(compile(source, filename, "exec"), self._globals, defined)
        return defined[self.program.name]


class Plan:
    """A partition for each device that has work, and what passes between them."""

    def __init__(self, nodes: Nodes, lowering: Lowering, resources: Resources, edits: int) -> None:
        self.edits = edits
        """The graph's edit count that this plan is good for."""
        self.request, self.cold = lowering.request, True
        devices: Mapping[str, Device] = resources.devices
        programs = write_programs(nodes, lowering)
        self._host, *others = (Partition(program, lowering, resources) for program in programs)
        calls = [call for part in (self._host, *others) for call in part.program.calls]
        read = [call.node.name for call in calls if call.node.op in VARIABLES and call.name]
        check = partial(resources.while_held, resources.state.require_values, read)
        self._check_variables = check if read else None
        transfers = {
            n.attrs["index"]: Transfer(n, devices.get(n.attrs["_source"]), devices.get(n.device))
            for n in nodes.values()
            if n.op == "_Recv"
        }
        self._clusters = [
            (node, resources.compiled(node.attrs["_cluster"]))
            for node in nodes.values()
            if node.op == "_Cluster"
        ]
        workspaces = {node.name: compiled.workspaces for node, compiled in self._clusters}
        self._ledger = Ledger(nodes, programs, lowering, workspaces)
        self._alone = self._host.program.alone
        self._writes, self._endings = any(map(is_write, nodes.values())), resources.state.endings
        self._across = partial(_run_across, resources, transfers, self._host, others)
        quickest = self._host.function if self._alone else partial(self._across, None, None, None)
        self.function = self._with_journal(quickest, None, None)
        """The quickest step. Call it through `quiet`, and give errors to `raise_for_node`."""
        self.raise_for_node = self._host.raise_for_node

    def run(
        self,
        values: Sequence[Any],
        traced: bool,
        stop: Stop | None = None,
        journal: Journal | None = None,
        network: Network | None = None,
    ) -> tuple[list[Any], StepRecord | None]:
        """For a plan that is only part of a step, the caller has the `journal`, and ends it.

        `network` is for a plan that is one task's share of a step.
        """
        if stop is not None:
            stop.check()
        if self.cold and self._check_variables is not None:
            self._check_variables()
        record = StepRecord(self.cold, self._ledger.for_step(values)) if traced else None
        if self._alone:
            step = partial(self._host.run, record, stop)
        else:
            step = partial(self._across, record, stop, network)
        start = perf_counter_ns()
        results = quiet().run(self._with_journal(step, stop, journal), *values)
        self.cold = False
        if record is not None:
            self._note_compilations(record, start)
        return results, record

    def _with_journal(
        self, step: Callable[..., Any], stop: Stop | None, journal: Journal | None
    ) -> Callable[..., Any]:
        """`step` as a function of the feeds alone."""
        if self._writes and journal is None:
            return partial(all_or_none, self._endings, stop, step)
        return partial(step, journal) if self._writes or not self._alone else step

    def _note_compilations(self, record: StepRecord, since_ns: int) -> None:
        for node, compiled in self._clusters:
            for start, end, reason in list(compiled.compilations):
                if start >= since_ns:
                    record.intervals.append((compile_span(node, reason), start, end, 0))
                    record.cold = True


def _run_across(
    resources: Resources,
    transfers: Mapping[int, Transfer],
    host: Partition,
    others: Sequence[Partition],
    record: StepRecord | None,
    stop: Stop | None,
    network: Network | None,
    journal: Journal | None,
    *values: Any,
) -> Any:
    runs = [partial(partition.run, record, None) for partition in others]
    step = Step(transfers, runs, resources.pool, journal, record, stop, network)
    # Closing the session must not stop the threads under this step.
    return resources.while_held(step.run, lambda step: host.run(record, None, step, *values))

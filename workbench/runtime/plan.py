"""A plan: a program for each device, with its kernels bound, ready to run any number of times.

    instructions ── bind ──▶ kernels and constants ── codegen ──▶ one Python function

The calling thread runs the host's program. If there are others, a `Step` gives each a thread, and
carries tensors between them. A plan holds no value of a step, so threads can share it.
"""

import itertools
import linecache
import traceback
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextvars import Context
from functools import cached_property, partial
from time import perf_counter_ns
from typing import Any, NoReturn

import numpy as np

from workbench.base.collector import collector_paused
from workbench.devices.device import Gpu
from workbench.ir.node import Node
from workbench.ir.registry import OPS
from workbench.passes.lowering import Lowering, users_name
from workbench.runtime.arguments import feed_reader
from workbench.runtime.codegen import Source
from workbench.runtime.failures import blame
from workbench.runtime.instructions import (
    Call,
    Constant,
    Feed,
    Program,
    Replay,
    Transfer,
    as_traced,
)
from workbench.runtime.interpreter import Interpreter
from workbench.runtime.journal import Journal, all_or_none
from workbench.runtime.kernel import Kernel, Uploads
from workbench.runtime.ledger import Ledger
from workbench.runtime.programs import write_programs
from workbench.runtime.resources import Resources
from workbench.runtime.spans import compile_span, host_span, op_span
from workbench.runtime.step import GpuKernel, Network, Step
from workbench.runtime.stop import Stop
from workbench.trace.record import StepRecord

_IGNORING = Context()
_IGNORING.run(np.seterr, all="ignore")
ignoring_float_errors = _IGNORING.copy
"""Gives a context to run a step in, where overflow and NaN are results and not warnings.
It does what `np.errstate` does, in a tenth of the time."""
_serial = itertools.count(1)


class Plan:
    """With `interpreted`, no code is written. That is for a plan that runs once, untraced."""

    def __init__(
        self,
        nodes: Mapping[str, Node],
        lowering: Lowering,
        resources: Resources,
        interpreted: bool = False,
    ) -> None:
        self.request, self.cold = lowering.request, True
        self.requested_ns = 0
        """When the latest call that needed it began. Its first trace shows planning from then."""
        self._nodes, self._resources = nodes, resources
        self._users_names = lowering.log.users_names
        self._programs, transfers, _ = write_programs(nodes, lowering)
        kind = BoundProgram if interpreted else CompiledProgram
        self._host, *others = (kind(each, lowering, resources) for each in self._programs)
        self._clusters = [pair for each in (self._host, *others) for pair in each.clusters]
        self._variables = [name for each in (self._host, *others) for name in each.variables_read]
        self._writes = any(OPS[node.op].changes_variable for node in nodes.values())
        self._across = partial(_run_across, resources, transfers, self._host, others)

    def run(
        self,
        values: Sequence[Any],
        traced: bool,
        stop: Stop | None = None,
        journal: Journal | None = None,
        network: Network | None = None,
    ) -> tuple[list[Any], StepRecord | None]:
        """The fetched values, and for a traced step its record.

        For a plan that is only part of a step, the caller has the `journal`, and ends it.
        `network` is for a plan that is one task's share of a step.
        """
        if stop is not None:
            stop.check()
        if self.cold and self._variables:
            self._resources.while_held(self._resources.state.require_values, self._variables)
        record = StepRecord(self.cold, self._ledger.for_step(values)) if traced else None
        if self._host.program.is_alone:
            step = partial(self._host.run, record, stop)
        else:
            step = partial(self._across, record, stop, network)
        start = perf_counter_ns()
        results = ignoring_float_errors().run(self._with_journal(step, stop, journal), *values)
        self.cold = False
        if record is not None:
            self._note_compilations(record, start)
        return results, record

    def shortcut(self) -> tuple[Callable[..., Any], Callable[[Exception], NoReturn]]:
        """For the warm path: an untraced step as a function of the feeds, and what names the node
        behind an error of that function."""
        host = self._host
        assert isinstance(host, CompiledProgram)
        step = host.function if host.program.is_alone else partial(self._across, None, None, None)
        return self._with_journal(step, None, None), host.raise_for_node

    def _with_journal(
        self, step: Callable[..., Any], stop: Stop | None, journal: Journal | None
    ) -> Callable[..., Any]:
        """`step` as a function of the feeds alone."""
        if self._writes and journal is None:
            return partial(all_or_none, self._resources.state.endings, stop, step)
        return partial(step, journal) if self._writes or not self._host.program.is_alone else step

    @cached_property
    def _ledger(self) -> Ledger:
        workspaces = {node.name: compiled.workspaces for node, compiled in self._clusters}
        return Ledger(self._nodes, self._programs, self._users_names, workspaces)

    def _note_compilations(self, record: StepRecord, since_ns: int) -> None:
        for node, compiled in self._clusters:
            for start, end, reason in list(compiled.compilations):
                if start >= since_ns:
                    record.intervals.append((compile_span(node, reason), start, end, 0))
                    record.cold = True


class BoundProgram:
    """A program with its kernels and constants, which the interpreter can run."""

    def __init__(self, program: Program, lowering: Lowering, resources: Resources) -> None:
        self.program, self.device = program, resources.devices[program.device]
        self.bound: dict[Hashable, Any] = {}
        self.clusters: list[tuple[Node, Any]] = []
        self.variables_read: list[str] = []
        self._users_name = partial(users_name, lowering.log.users_names)
        self._uploads = Uploads(self.device)
        with self.device.activate():
            self._bind(resources)

    def _bind(self, resources: Resources) -> None:
        bound, device, instructions = self.bound, self.device, self.program.instructions
        try:
            for node in self.program.unread_variables:
                resources.state.kernel(node, (), device)
            for each in as_traced(instructions):
                match each:
                    case Feed(node=node):
                        bound[node.name] = feed_reader(node.origins[0], node.outputs[0])
                    case Constant(node=node):
                        bound[node.name] = self._uploads.constant(node.attrs["value"])
                    case Call(node=node) if each.kernel not in bound:
                        bound[each.kernel] = self._kernel(each, resources)
        except Exception as error:
            raise blame(node, error, {}) from error
        if isinstance(device, Gpu):
            self._wrap_for_launch(device)

    def _kernel(self, call: Call, resources: Resources) -> Callable[..., Any]:
        node = call.node
        if node.op == "_Cluster":
            self.clusters.append((node, compiled := resources.compiled(node.attrs["_cluster"])))
            return compiled.run
        if OPS[node.op].is_variable:
            self.variables_read.append(node.name)
        make = resources.state.kernel if OPS[node.op].is_stateful else Kernel
        return self._uploads.bind(make(node, call.specs, self.device), call.operands)

    def _wrap_for_launch(self, gpu: Gpu) -> None:
        """A kernel runs after its launch has returned, so it carries what errors and spans need."""
        plain, instructions = dict(self.bound), self.program.instructions
        replays = [each for each in instructions if isinstance(each, Replay)]
        for each in (*as_traced(instructions), *replays):
            if isinstance(each, Replay):
                from workbench.runtime.cuda_graphs import CapturedSegment

                compute = CapturedSegment(each, plain, gpu)
            elif isinstance(each, Call):
                compute = plain[each.kernel]
            else:
                continue
            span = op_span(each.node, self._users_name)
            self.bound[each.node.name] = GpuKernel(each.node, gpu, compute, each.inputs, span)

    def run(self, record: StepRecord | None, stop: Stop | None, *arguments: Any) -> Any:
        """`arguments` are a `Step` or a `Journal`, if the program needs one, and then the feeds.

        `stop` is for a program that runs alone. The others ask their step.
        """
        if not isinstance(self.device, Gpu):
            return self._run(record, stop, *arguments)
        try:
            with self.device.activate():
                return self._run(None, None, *arguments)  # launches time themselves
        finally:
            self.device.compute.record().synchronize()  # it waits for every upload too

    def _run(self, record: StepRecord | None, stop: Stop | None, *arguments: Any) -> Any:
        match arguments:
            case (Step() as step, *feeds):
                interpreter = Interpreter(self.bound, feeds, step, step.journal)
            case (Journal() as journal, *feeds):
                interpreter = Interpreter(self.bound, feeds, None, journal)
            case _:
                interpreter = Interpreter(self.bound, arguments)
        interpreter.run(self.program.instructions)
        return [interpreter.results.get(index) for index in range(self.program.result_count)]


class CompiledProgram(BoundProgram):
    """The same, run by generated code."""

    def __init__(self, program: Program, lowering: Lowering, resources: Resources) -> None:
        super().__init__(program, lowering, resources)
        self._sources: dict[str, Source] = {}  # by file name
        self._versions: dict[tuple[bool, bool], tuple[Source, Callable[..., Any]]] = {}
        self.function = self._version(traced=False, stoppable=False)[1]

    def _run(self, record: StepRecord | None, stop: Stop | None, *arguments: Any) -> Any:
        source, function = self._version(record is not None, stop is not None)
        if stop is not None:
            arguments = (stop.check, *arguments)
        if record is not None:
            clock, sizes = list[float](), list[int]()
            record.laps.append((source.spans, clock, sizes))
            arguments = (clock, sizes.append, *arguments)
        try:
            return function(*arguments)
        except Exception as error:
            self.raise_for_node(error)

    def raise_for_node(self, error: Exception) -> NoReturn:
        """The traceback's line tells which node failed, so a healthy step keeps no count."""
        for frame, line in traceback.walk_tb(error.__traceback__):
            source = self._sources.get(frame.f_code.co_filename)
            if source is not None and (node := source.owners[line - 1]) is not None:
                names, scope = source.variables, frame.f_globals | frame.f_locals
                raise blame(node, error, {t: scope.get(names.get(t, "")) for t in node.data_inputs})
        raise error

    def _version(self, traced: bool, stoppable: bool) -> tuple[Source, Callable[..., Any]]:
        """Compiled on first use, so that a plain step pays for neither clocks nor checks."""
        if (version := self._versions.get((traced, stoppable))) is None:
            describe = partial(host_span, users_name=self._users_name) if traced else None
            with collector_paused(len(self.program.instructions)):
                source = Source(self.program, self._users_name, describe, stoppable)
                version = self._versions[traced, stoppable] = source, self._compile(source)
        return version

    def _compile(self, source: Source) -> Callable[..., Any]:
        """Tracebacks show its lines, as they do a file's."""
        text, filename = source.text, f"<plan {next(_serial)} for {self.device.info.label}>"
        linecache.cache[filename] = (len(text), None, text.splitlines(True), filename)
        weakref.finalize(self, linecache.cache.pop, filename, None)
        self._sources[filename] = source
        defined: dict[str, Callable[..., Any]] = {}
        exec(compile(text, filename, "exec"), source.namespace(self.bound), defined)
        return defined[source.name]


def _run_across(
    resources: Resources,
    transfers: Mapping[int, Transfer],
    host: BoundProgram,
    others: Sequence[BoundProgram],
    record: StepRecord | None,
    stop: Stop | None,
    network: Network | None,
    journal: Journal | None,
    *values: Any,
) -> Any:
    runs = [partial(other.run, record, None) for other in others]
    step = Step(transfers, resources.devices, runs, resources.pool, journal, record, stop, network)
    # Closing the session must not stop the threads under this step.
    return resources.while_held(step.run, lambda step: host.run(record, None, step, *values))

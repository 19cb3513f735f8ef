"""Plans whose partitions are registered on tasks. The passes are those of a local session."""

import weakref
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from workbench.devices.device import Device
from workbench.distributed.tasks.constants import with_constants
from workbench.distributed.tasks.exchange import task_of
from workbench.distributed.tasks.hosted import Share
from workbench.distributed.tasks.membership import TaskSet
from workbench.distributed.tasks.remote_refs import RemoteRef, StateOnTasks
from workbench.distributed.tasks.task import Task, ask, new_id
from workbench.graph.graph import Graph
from workbench.ir.function import Function
from workbench.ir.node import Node, Nodes, is_boundary
from workbench.ir.registry import OPS, traits
from workbench.passes.lowering import Lowering, Options, Request
from workbench.runtime.arguments import feed_reader
from workbench.runtime.executor import LocalExecutor
from workbench.runtime.explanation import Explanation, explain
from workbench.runtime.journal import Journal, all_or_none
from workbench.runtime.resources import Resources
from workbench.runtime.stop import Stop
from workbench.trace.record import StepRecord


class TaskExecutor(LocalExecutor):
    """The devices of `resources` are only names here. The real ones are on the tasks."""

    def __init__(
        self, graph: Graph, resources: Resources, options: Options, task_set: TaskSet
    ) -> None:
        super().__init__(graph, resources, options)
        self._task_set, self._epoch = task_set, object()
        self._devices: list[Device] = list(resources.devices.values())

    def plan(self, request: Request) -> Any:
        if self._epoch is not self._task_set.membership.epoch:
            with self.lock:
                self._follow_membership()
        return super().plan(request)

    def explain(self, request: Request) -> Explanation:
        with self.lock:
            self.resources.check_open()
            lowering = self.lower(self.current_graph(request), request, self.options)[1]
            tasks = self._task_set.living() if lowering.log.clusters else []
            answers = ask(dict.fromkeys(tasks, ("last_shapes", self._task_set.session)))
            known = {name: shapes for found in answers.values() for name, shapes in found.items()}
            for cluster in lowering.log.clusters:
                self.resources.compiled(cluster).last_shapes = known.get(cluster.name)
            return explain(lowering, self.resources)

    def close(self) -> None:
        with self.lock:
            super().close()
            self._task_set.close()

    def current_graph(self, request: Request) -> Nodes:
        self._follow_membership()
        return super().current_graph(request)

    def _follow_membership(self) -> None:
        """Lost tasks go last, so that the host, and all that may run anywhere, is on a live one."""
        if self._epoch is not (epoch := self._task_set.membership.epoch):
            self.forget_plans()
            devices = sorted(self._devices, key=lambda device: self._task_set.is_lost(device.info))
            self.resources.devices = {device.info: device for device in devices}
            self._epoch = epoch

    def make_plan(self, nodes: Function, lowering: Lowering, interpreted: bool = False) -> Any:
        return PlanOnTasks(nodes, lowering, self.resources, self._task_set)


class PlanOnTasks:
    """Runs like a `Plan`. The tasks drop their shares when it is collected."""

    def __init__(
        self, nodes: Function, lowering: Lowering, resources: Resources, task_set: TaskSet
    ) -> None:
        state = resources.state
        assert isinstance(state, StateOnTasks)
        self.request, self.cold, self._state = lowering.request, True, state
        self._id = task_set.session, new_id()
        self._resources, self._fetches = resources, len(lowering.request.fetches)
        self._readers = [feed_reader(node.origins[0], node.outputs[0]) for node in nodes.parameters]
        self._read, needed = _variables_used(nodes)
        state.require_not_lost(needed)

        parts = {task_set.task_for(part[0].device): part for part in _by_task(nodes)}
        # They are held, so that no value goes while a step of this plan may run.
        self._refs = state.settle(n for n in nodes.values() if OPS[n.op].state is not None)
        state.require_not_lost(needed)  # a task may have been lost and replaced meanwhile
        self._host = next((task for task in parts if task.number == task_of(lowering.host)), None)
        self._writers = [
            task for task, own in parts.items() if any(OPS[n.op].changes_variable for n in own)
        ]
        self._peers: dict[Task, dict[int, str]] = {}
        self._streams: dict[Task, dict[int, RemoteRef]] = {}
        questions = {}
        for task, own in parts.items():
            refs = {node.name: self._refs[node.name] for node in own if node.name in self._refs}
            random = [ref for name, ref in refs.items() if not traits(nodes[name].op).is_variable]
            self._streams[task] = {ref.number: ref for ref in random}
            theirs = _receivers_elsewhere(own, nodes)
            numbers = {task_of(recv.device) for recv in theirs}
            self._peers[task] = {t.number: t.address for t in parts if t.number in numbers}
            share = Share(
                with_constants(own, task_set.constants[task].number_for) + theirs,
                lowering.request if task is self._host else Request((), (), ()),
                lowering.log.users_names,
                {name: ref.number for name, ref in refs.items()},
                lowering.options,
            )
            questions[task] = ("register", *self._id, share)
            weakref.finalize(self, task.tell, "drop_plan", *self._id).atexit = False
        ask(questions)

    def run(
        self,
        values: Sequence[Any],
        traced: bool,
        stop: Stop | None = None,
        journal: Journal | None = None,
    ) -> tuple[list[Any], StepRecord | None]:
        if stop is not None:
            stop.check()
        if self.cold and self._read:
            self._resources.while_held(self._state.require_values, self._read)
        # Feeds are checked here, so that a bad one fails the step before any task has begun it.
        fed = [read(value) for read, value in zip(self._readers, values, strict=True)]
        step = partial(self._ask_tasks, fed, traced, stop)
        if self._writers and journal is None:
            answers = all_or_none(self._state.endings, None, step)  # `ask` wakes at a cancel
        else:
            answers = step(journal)
        for task, streams in self._streams.items():
            for number, position in answers[task][2].items():
                streams[number].note_position(position)
        self.cold, record = False, None
        if traced:
            spans = [span for task in self._peers for span in answers[task][1]]
            record = StepRecord(any(span.cold for span in spans))
            record.intervals = [
                (s, s.start_ns, s.start_ns + s.duration_ns, s.nbytes) for s in spans
            ]
        return [None] * self._fetches if self._host is None else answers[self._host][0], record

    def _ask_tasks(
        self, fed: Sequence[Any], traced: bool, stop: Stop | None, journal: Journal | None
    ) -> dict[Task, Any]:
        """A task that writes has a journal of its own, and is told how the master's has ended."""
        number, questions = new_id(), {}
        for task, peers in self._peers.items():
            ahead = task.clock_ahead(stop) if traced else None
            feeds = fed if task is self._host else ()
            own = number if task in self._writers else None
            positions = {n: ref.position for n, ref in self._streams[task].items()}
            questions[task] = ("run", peers, ahead, own, *self._id, feeds, positions)
        try:
            return ask(questions, stop)
        finally:
            if journal is not None:  # only now, or a task might hear of the end before the step
                journal.on_end(partial(_end_journals, self._writers, number, journal))


def _end_journals(tasks: Sequence[Task], number: int, journal: Journal) -> None:
    for task in tasks:
        task.tell("end_journal", number, journal.kept)


def _by_task(nodes: Function) -> list[list[Node]]:
    """The nodes of each task that has work."""
    parts: dict[int, list[Node]] = defaultdict(list)
    for node in nodes.values():
        parts[task_of(node.device)].append(node)
    return [part for part in parts.values() if not all(map(is_boundary, part))]


def _receivers_elsewhere(own: Sequence[Node], nodes: Function) -> list[Node]:
    """The `_Recv`s on other tasks that one task's nodes send to."""
    task = task_of(own[0].device)
    return [
        node
        for node in nodes.values()
        if node.op == "_Recv" and task_of(node.attrs["_source"]) == task != task_of(node.device)
    ]


def _variables_used(nodes: Function) -> tuple[list[str], list[str]]:
    """Those whose value the step reads, and those that it reads or updates."""
    read: set[str] = set()
    updated: set[str] = set()
    for node in nodes.values():
        writes = OPS[node.op].writes_variable
        read.update(node.data_inputs[writes:])
        if OPS[node.op].variable_access == "updates":
            updated.add(node.data_inputs[0])
    variables = [name for name, node in nodes.items() if traits(node.op).is_variable]
    return [v for v in variables if v in read], [v for v in variables if v in read or v in updated]

"""A running cell's Python variables: what it finds in them, and what it leaves there."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from workbench.graph.graph import Graph
from workbench.ir.node import OutputId
from workbench.jupyter.magics.namespace import (
    Label,
    Namespace,
    contents,
    is_fixed,
    reading,
    replace,
)
from workbench.jupyter.magics.naming import held_by
from workbench.jupyter.magics.outdating import basis_of, digests, sources_of
from workbench.jupyter.magics.record import AT_START, Run, Wire, handle_on, output_held, record_of
from workbench.jupyter.magics.source import Body


class Variables:
    def __init__(
        self, graph: Graph, earlier: Run, body: Body, namespace: Namespace, later: Collection[int]
    ) -> None:
        """`later` are the ids of the cell's old nodes and of their consumers."""
        self._graph, self._earlier, self._body, self._namespace = graph, earlier, body, namespace
        self._said = said = body.mentions
        self._bindings = {name: namespace[name] for name in said.assigned & namespace.keys()}
        self._inherit(later)
        self._found = reading(namespace, said.variables, said.words)
        found = self._tensors_in(self._found.values)  # now, since a write changes a handle
        self._found_tensors = {k: t for k, t in found.items() if t[0] not in earlier.nodes}
        others = [run for run in record_of(graph).runs if run.cell != earlier.cell]
        self.sources = sources_of(self._found, graph, others)
        own = said.assigned - said.inherited
        self._basis = basis_of(self._found, graph, others, self.sources, own)

    def _inherit(self, later: Collection[int]) -> None:
        """`h = relu(h)` must start from the same h each time, and not from its own last result."""

        def restored(label: Label, start: Wire, value: Any) -> Any:
            held, left = output_held(value, self._graph), self._earlier.holds.get(label)
            is_stale = held and (held[0] in later or (left and held == left.held))
            return handle_on(start, self._graph, label[0], value) if is_stale else value

        for label, start in self._earlier.at_start.items():
            if label[0] in self._said.inherited:
                replace(self._namespace, label, partial(restored, label, start))

    def tensors(self) -> dict[Label, OutputId]:
        """Where there are tensors now, in the variables that the cell mentions."""
        return self._tensors_in(self._contents())

    def run(self, made: frozenset[int]) -> Run:
        """The record of the run so far, but for its keys. `made` are its nodes' present ids."""
        values, assigned = self._contents(), frozenset(self._said.assigned)
        holds = self._holds(values, made)
        named = assigned & {label[0] for label, wire in holds.items() if wire.tensor[0] in made}
        # Cells that draw from one generator, or fill one list, do not outdate each other.
        own = {k: v for k, v in values.items() if k[0] in assigned or is_fixed(v)}
        return self._earlier._replace(
            text=self._body.text,
            nodes=made,
            holds=holds,
            values=digests(own, self._graph),
            assigned=assigned,
            names=named | self._body.given_names,
            basis=self._basis,
        )

    def put_back(self) -> None:
        """After a failure, no variable is left holding one of the run's nodes."""
        namespace = self._namespace
        for name in self._said.assigned:
            if any(held_by({name: namespace.get(name)}, self._graph)):
                del namespace[name]
                namespace.update({name: self._bindings[name]} if name in self._bindings else {})

        def restored(label: Label, value: Any) -> Any:
            start = Wire(self._found_tensors[label])
            is_changed = output_held(value, self._graph) not in (start.tensor, None)
            return handle_on(start, self._graph, label[0], value) if is_changed else value

        for label in self._found_tensors:
            replace(namespace, label, partial(restored, label))

    def _holds(self, values: Mapping[Label, Any], made: Collection[int]) -> dict[Label, Wire]:
        """The places where the cell has put a tensor, its own or another cell's."""
        said, earlier, found = self._said, self._earlier, self._found_tensors
        reached = self._tensors_in(reading(self._namespace, said.variables, said.words).values)
        stored = {
            k for k, tensor in reached.items() if found.get(k) != tensor or k in earlier.holds
        }
        tensors = {
            label: tensor
            for label, tensor in self._tensors_in(values).items()
            if label[0] in said.assigned or tensor[0] in made or label in stored
        }
        changed = {k for k in tensors.keys() & found.keys() if k[0] in said.inherited}
        tensors |= {(AT_START, *label): found[label] for label in changed}
        holds = {
            label: Wire(tensor, self.sources.get(tensor, frozenset()))
            for label, tensor in tensors.items()
        }
        for label, start in earlier.at_start.items():
            if label not in changed and label[0] not in said.assigned:  # its line is gone
                holds[label] = holds[AT_START, *label] = start
        return holds

    def _contents(self) -> dict[Label, Any]:
        variables = {label[0] for label in self._found.values}
        variables |= self._said.assigned | self._said.variables
        return dict(contents(self._namespace, sorted(variables)))

    def _tensors_in(self, values: Mapping[Any, Any]) -> dict[Label, OutputId]:
        found = {label: output_held(value, self._graph) for label, value in values.items()}
        return {label: tensor for label, tensor in found.items() if tensor}

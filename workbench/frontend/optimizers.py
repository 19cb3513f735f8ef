"""Optimisers: small helpers that add the nodes of one training step."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.errors import InvalidArgumentError
from workbench.frontend.builders import assign, control_dependencies, op, variable
from workbench.frontend.dependence import TRAINS, Dataflow
from workbench.frontend.gradients import differentiate
from workbench.frontend.numpy_layer.translation import known_shape
from workbench.graph.emit import common_graph
from workbench.graph.scope import changed_scope, current_scope
from workbench.graph.tensor import Tensor, edge_of
from workbench.ir.dtypes import INEXACT
from workbench.ir.node import Node, TensorSpec, predecessors
from workbench.ops.variables import HANDLE, value_spec


class Optimizer(ABC):
    def minimize(self, loss: Tensor, variables: Sequence[Tensor] | None = None) -> Node:
        """A node to run as a step's target. By default it trains every variable behind `loss`."""
        graph = common_graph([loss])

        def build() -> Node:
            given = [variables] if isinstance(variables, Tensor) else variables
            listed = _variables_behind(loss) if given is None else given
            chosen = list({getattr(v, "name", id(v)): v for v in listed}.values())  # each once
            return self.apply(differentiate(loss, chosen, is_training=True), chosen)

        return graph.store.build(build)  # type: ignore[no-any-return]

    def apply(self, gradients: Sequence[Tensor], variables: Sequence[Tensor]) -> Node:
        """The same, from gradients that you have made, or summed over devices."""
        if not variables or len(gradients) != len(variables):
            raise InvalidArgumentError(
                f"There are {len(gradients)} gradients for {len(variables)} variables. Give one "
                "for each, and make what is to be trained with wb.variable."
            )
        graph, scope = (
            common_graph(variables),
            f"{current_scope.get().prefix}{type(self).__name__}/",
        )

        def build() -> Any:
            updates = []
            for v, g in zip(variables, gradients, strict=True):
                prefix = f"{scope}{v.node.name}/"
                with changed_scope(graph=graph, prefix=prefix, device=v.node.device):
                    write = "AssignSubVariableOp" if v.node.op == HANDLE else "AssignSub"
                    change = self._change(value_spec(v.node), g)
                    updates.append(op(write, v, change, name="update", **{TRAINS: True}))
            with changed_scope(graph=graph, prefix=scope), control_dependencies(updates):
                return op("NoOp", name="step")

        return graph.store.build(build)  # type: ignore[no-any-return]

    @abstractmethod
    def _change(self, v: TensorSpec, g: Tensor) -> Tensor:
        """What to subtract from a variable."""


@dataclass(frozen=True)
class SGD(Optimizer):
    """Gradient descent. The learning rate may be a tensor, such as a placeholder.

    >>> with wb.Graph() as g:
    ...     x = wb.variable(0.0)
    ...     step = wb.SGD(0.25).minimize((x - 4) ** 2)
    >>> session = wb.Session(g)
    >>> [float(session.run(x, targets=step)) for _ in range(3)]
    [0.0, 2.0, 3.0]
    """

    learning_rate: Any = 0.01

    def _change(self, v: TensorSpec, g: Tensor) -> Tensor:
        return (g * self.learning_rate).astype(v.dtype)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Adam(Optimizer):
    """Adam, as Kingma and Ba define it. Its moments and step counts are variables too."""

    learning_rate: Any = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def _change(self, v: TensorSpec, g: Tensor) -> Tensor:
        g = g.astype(np.promote_types(v.dtype, np.float32))  # in float16, g * g would vanish
        zeros = np.zeros(known_shape(v, np.zeros), g.dtype)
        mean, square = variable(zeros, name="mean"), variable(zeros, name="square")
        steps = op("AssignAdd", variable(0, name="steps"), 1).astype(g.dtype)
        mean = assign(mean, self.beta1 * mean + (1 - self.beta1) * g)
        square = assign(square, self.beta2 * square + (1 - self.beta2) * (g * g))
        scale = np.sqrt(square / (1 - self.beta2**steps)) + self.epsilon
        return (self.learning_rate / (1 - self.beta1**steps) * mean / scale).astype(v.dtype)  # type: ignore[no-any-return]


def _variables_behind(loss: Tensor) -> list[Tensor]:
    graph = loss.graph
    flow = Dataflow(graph.store.snapshot())
    if integers := flow.integer_parameters(edge_of(loss)):
        raise InvalidArgumentError(
            f"The loss depends on the variable {integers[0]!r}, which holds integers and so cannot "
            "be trained. Start it from floats, as in wb.variable(0.0). If it is to stay as it is, "
            "list the variables to train: minimize(loss, variables).",
            node=integers[0],
        )
    needed = flow.behind(edge_of(loss), predecessors)
    found = dict.fromkeys(first for name, first in flow.variable_of.items() if name in needed)
    return [graph.tensor(name) for name in found if value_spec(graph[name]).dtype in INEXACT]

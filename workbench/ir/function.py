"""A function: a closed graph that never changes, with parameters and results.

A `Graph` is a place where people build and edit. A `Function` is a value. Each pass takes one and
gives another, so the graph after every pass can be kept and drawn, and threads share it without a
lock. A node can hold one in an attr, as a JIT cluster does.

As in TensorFlow, the signature is made of nodes. An `_Arg` node stands for each parameter, and a
`_Retval` node reads each result, so a pass that rewires edges needs no special case for either.

>>> from workbench.ir.inference import make_node
>>> x = parameter("x", 0, TensorSpec(np.dtype("float32"), (3,)))
>>> y = make_node({"x": x}, "y", "Exp", "x")
>>> function = Function([x, y, result("out", 0, "y", y.outputs[0])], "exp")
>>> print(function)
exp(x: float32 (3,)):
    y = Exp(x)
    return y
>>> function["y"].op, list(function)
('Exp', ['x', 'y', 'out'])
"""

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from functools import cached_property
from types import MappingProxyType
from typing import Any, NoReturn

from workbench.errors import InvalidArgumentError
from workbench.ir.node import Node, TensorSpec, is_boundary, output_edges, predecessors, producer
from workbench.ir.registry import OPS


class Function(Mapping[str, Node]):
    """Its nodes by name, each after its inputs. Like a node, it is equal only to itself."""

    def __init__(self, nodes: Iterable[Node], name: str = "step") -> None:
        self._by_name, self._name = {node.name: node for node in nodes}, name

    @property
    def name(self) -> str:
        return self._name

    @cached_property
    def parameters(self) -> tuple[Node, ...]:
        """The `_Arg` nodes, in the order of the arguments."""
        return self._by_index("_Arg")

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """The nodes that do the work between the parameters and the results."""
        inner = (node for node in self.values() if node.op not in ("_Arg", "_Retval"))
        return tuple(node for node in inner if not is_boundary(node))

    @cached_property
    def results(self) -> tuple[str, ...]:
        """The tensors that it returns, in order."""
        return tuple(node.data_inputs[0] for node in self._by_index("_Retval"))

    def producer(self, tensor: str) -> Node:
        """The node that makes `tensor`, such as one of another node's `data_inputs`."""
        return self._by_name[producer(tensor)]

    def with_nodes(self, nodes: Iterable[Node]) -> "Function":
        """A function in which each of `nodes` has replaced the one of its name, or been added."""
        return Function([*self.values(), *nodes], self.name)

    def _by_index(self, op: str) -> tuple[Node, ...]:
        found = (node for node in self.values() if node.op == op)
        return tuple(sorted(found, key=lambda node: node.attrs["index"]))

    def __str__(self) -> str:
        signature = ", ".join(f"{node.name}: {node.outputs[0]}" for node in self.parameters)
        lines = [*map(str, self.nodes), f"return {', '.join(self.results)}".rstrip()]
        return "\n    ".join([f"{self.name}({signature}):", *lines])

    def __repr__(self) -> str:
        return f"<Function {self.name} of {len(self.nodes)} nodes>"

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise AttributeError("A Function never changes. Make another, with with_nodes.")
        super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __getitem__(self, name: str) -> Node:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    # Mapping has these too, but the dict's own are several times quicker.

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def keys(self) -> KeysView[str]:
        return self._by_name.keys()

    def values(self) -> ValuesView[Node]:
        return self._by_name.values()

    def items(self) -> ItemsView[str, Node]:
        return self._by_name.items()


def verify_node(node: Node, earlier: Mapping[str, Node], function: Function) -> None:
    """Raise unless a node of `function` is of a registered op, and needs only `earlier` ones."""

    def fail(problem: str) -> NoReturn:
        raise InvalidArgumentError(f"{node.op} {node.name!r} {problem}.", node=node.name)

    if node.op not in OPS:
        fail("is of an op that is not registered")
    for name in predecessors(node):
        if name not in function:
            fail(f"needs {name!r}, which no node makes")
        if name not in earlier:
            fail(f"needs {name!r}, which comes after it, as it does on a cycle")
    for tensor in node.data_inputs:
        if tensor not in (outputs := output_edges(earlier[producer(tensor)])):
            fail(f"needs {tensor!r}, but the outputs of that node are {outputs}")


def parameter(name: str, index: int, spec: TensorSpec, **fields: Any) -> Node:
    """The node for a function's parameter. `fields` are Node's others, such as `device`."""
    attrs = MappingProxyType({"T": spec.dtype, "shape": spec.shape, "index": index})
    return Node(name, "_Arg", attrs=attrs, outputs=(spec,), **fields)


def result(name: str, index: int, tensor: str, spec: TensorSpec, **fields: Any) -> Node:
    """The node that returns `tensor`."""
    attrs = MappingProxyType({"T": spec.dtype, "index": index})
    return Node(name, "_Retval", (tensor,), attrs=attrs, **fields)

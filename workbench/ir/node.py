"""A node: immutable, so graphs, passes and threads can share it freely.

An edge is a string, as in TensorFlow: "x" is output 0 of node x, "x:1" its output 1, and "^x"
says only that x runs first. Inside the workbench output 0 is always written without ":0".

A name is only a label: an edit can change it, or give it to another node. What has to outlast an
edit, such as a variable's value, a tensor or a selection, goes by the node's `id`.
"""

import difflib
import itertools
import operator
import secrets
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, TypeAlias

from workbench.errors import InvalidArgumentError, NotFoundError, UnimplementedError, WorkbenchError
from workbench.ir.dtypes import DType
from workbench.ir.shapes import Shape, element_count, format_shape

NO_ATTRS: Mapping[str, Any] = MappingProxyType({})
_MAX_NAMES_TO_SEARCH = 5000

new_id = itertools.count(secrets.randbits(62) + 1).__next__
"""Each process starts at a random number, since a client's nodes keep their ids on its server."""


class TensorSpec(NamedTuple):
    """What is known about a tensor before it is computed."""

    dtype: DType
    shape: Shape

    @property
    def nbytes(self) -> int | None:
        count = element_count(self.shape)
        return None if count is None or not self.dtype.itemsize else count * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype} {format_shape(self.shape)}"


class Obstacle(NamedTuple):
    """Why a node from a file, or an unfinished one, can be drawn but not run."""

    error: type[WorkbenchError]
    reason: str


UNKNOWN_OP = Obstacle(UnimplementedError, "is of an op that is not implemented.")


class Premise(Protocol):
    """Something that was true when a node was built, and has to stay so. See `ir.premises`."""

    def broken(self, node: "Node", nodes: Mapping[str, "Node"]) -> str | None:
        """Why it no longer holds, if it does not."""


OutputId: TypeAlias = tuple[int, int]
"""A node's id and the index of one of its outputs: a tensor, whatever it is called."""


class Node(NamedTuple):
    """One op in a graph. `device` is a request until the placer has run.

    `made_from`, `obstacle`, `record`, `outdated` and `premises` are private. A named tuple's
    fields can have no underscore to say so.
    """

    name: str
    op: str
    data_inputs: tuple[str, ...] = ()
    control_inputs: tuple[str, ...] = ()
    device: str = ""
    attrs: Mapping[str, Any] = NO_ATTRS
    outputs: tuple[TensorSpec, ...] = ()
    source: tuple[str, int] | None = None
    """The file and line that made the node."""
    # The rest is for passes, files and edits, and can wait for a second reading.
    made_from: tuple[str, ...] | None = None
    """For a node that a pass made, the user's nodes that it stands for."""
    obstacle: Obstacle | None = None
    record: bytes | None = None
    """The node as a file held it, so that saving keeps what loading did not understand."""
    outdated: frozenset[str] = frozenset()
    """The attrs edited since loading, whose values in `record` are stale."""
    premises: tuple[Premise, ...] = ()
    id: int = 0
    """Which node this is, through renames, edits and undo. A node that a pass made has none."""
    position: tuple[float, float] | None = None
    """Where somebody put the node on the canvas. It means nothing to a step."""

    # Attrs hold arrays, which neither hash nor compare to a single truth value.
    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    def __hash__(self) -> int:
        return id(self)

    @property
    def inputs(self) -> tuple[str, ...]:
        """Data inputs, then control inputs marked with "^"."""
        return self.data_inputs + tuple(f"^{name}" for name in self.control_inputs)

    @property
    def origins(self) -> tuple[str, ...]:
        """The user's nodes that this one does the work of."""
        return (self.name,) if self.made_from is None else self.made_from

    def __str__(self) -> str:
        return f"{self.name} = {self.op}({', '.join(self.inputs)})"

    def __repr__(self) -> str:
        return f"<Node {self}{f' on {self.device}' if self.device else ''}>"


Nodes: TypeAlias = dict[str, Node]
"""Nodes by name, each after its inputs."""


def placed_on(node: Node, device: str) -> Node:
    """`node` with another device, several times quicker than by `_replace`.

    Planning calls it for every node, so here alone the order of the fields is relied on.
    """
    return tuple.__new__(Node, (*node[:4], device, *node[5:]))


def rewired(node: Node, instead: Mapping[str, str]) -> Node:
    """`node`, reading `instead[tensor]` for each such tensor, and waiting for what makes that."""
    if instead.keys().isdisjoint(node.data_inputs + node.control_inputs):
        return node
    return node._replace(
        data_inputs=tuple([instead.get(tensor, tensor) for tensor in node.data_inputs]),
        control_inputs=tuple([producer(instead.get(name, name)) for name in node.control_inputs]),
    )


def is_boundary(node: Node) -> bool:
    """Whether this is the source or the sink, which only mark a step's start and end."""
    return node.made_from == ()


def is_position(value: object) -> bool:
    """Whether `value` is two numbers that a canvas can draw at."""
    if not isinstance(value, list | tuple) or len(value) != 2:
        return False
    return all(type(number) in (int, float) and abs(number) < 1e9 for number in value)


def is_moved_only(old: Node, new: Node) -> bool:
    """Whether `new` is `old`, but perhaps for its position."""
    return old is new or all(map(operator.is_, old, new._replace(position=old.position)))


def identified(nodes: Iterable[Node]) -> dict[str, Node]:
    """The nodes by name, each with an id that no other has."""
    found, ids = {}, {0}
    for node in nodes:
        found[node.name] = node = node._replace(id=new_id()) if node.id in ids else node
        ids.add(node.id)
    return found


def check_name(name: str) -> str:
    if not (isinstance(name, str) and name.isprintable()) or name[:1] in ("", "^") or ":" in name:
        raise InvalidArgumentError(
            f"{name!r} cannot be a name. Use printable text with no ':' in it and no '^' in "
            "front, since those mark a node's outputs and control inputs."
        )
    return name


def find_node(nodes: Mapping[str, Node], name: str) -> Node:
    """`nodes[name]`, for a name that a user gave."""
    try:
        return nodes[name]
    except (KeyError, TypeError):
        if not isinstance(name, str):
            raise InvalidArgumentError(f"A node's name is a string, not {name!r}.") from None
        close = difflib.get_close_matches(name, list(nodes)[:_MAX_NAMES_TO_SEARCH], 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise NotFoundError(f"The graph has no node named {name!r}.{hint}") from None


def output_index(node: Node, tensor: str) -> int:
    """Which of `node`'s outputs a user means by `tensor`, which is like "y" or "y:1"."""
    _, colon, digits = tensor.partition(":")
    index = int(digits) if digits.isdecimal() and len(digits) < 10 else -1 if colon else 0
    if not 0 <= index < len(node.outputs):
        raise InvalidArgumentError(
            f"{tensor!r} is not a tensor: {node.op} {node.name!r} has {len(node.outputs)} "
            "output(s), numbered from 0.",
            node=node.name,
        )
    return index


def edge(name: str, index: int) -> str:
    return f"{name}:{index}" if index else name


def producer(tensor: str) -> str:
    return tensor.partition(":")[0]


def with_producer(tensor: str, name: str) -> str:
    """The same output of the node called `name`.

    >>> with_producer("x:1", "y")
    'y:1'
    """
    _, colon, index = tensor.partition(":")
    return name + colon + index


def renamed_edge(tensor: str, names: Mapping[str, str]) -> str:
    """`tensor`, after some nodes have been given these new names."""
    return with_producer(tensor, names.get(name := producer(tensor), name))


def tensor_name(tensor: str) -> str:
    """The name that people see, which always has an index."""
    return tensor if ":" in tensor else f"{tensor}:0"


def predecessors(node: Node) -> list[str]:
    """The names of the nodes that must run before `node`."""
    return [*map(producer, node.data_inputs), *node.control_inputs]


def output_edges(node: Node) -> list[str]:
    if len(node.outputs) == 1:  # nearly every node
        return [node.name]
    return [edge(node.name, index) for index in range(len(node.outputs))]


def output_id(nodes: Mapping[str, Node], tensor: str) -> OutputId:
    name, _, index = tensor.partition(":")
    return nodes[name].id, int(index or 0)


def edges_of(outputs: Sequence[OutputId], by_id: Mapping[int, Node]) -> list[str] | None:
    """What these outputs are called, or None if one of them is gone."""
    if all(node in by_id and index < len(by_id[node].outputs) for node, index in outputs):
        return [edge(by_id[node].name, index) for node, index in outputs]
    return None


def output_specs(nodes: Iterable[Node]) -> dict[str, TensorSpec]:
    """Every tensor that `nodes` make."""
    return {edge(node.name, i): spec for node in nodes for i, spec in enumerate(node.outputs)}


def constant_bytes(nodes: Iterable[Node]) -> int:
    return sum(n.outputs[0].nbytes or 0 for n in nodes if n.op == "Const" and not n.obstacle)


def spec_of(nodes: Mapping[str, Node], tensor: str) -> TensorSpec:
    name, _, index = tensor.partition(":")
    return nodes[name].outputs[int(index) if index else 0]

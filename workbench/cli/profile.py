"""Profiling a graph that one knows nothing about: choosing what to fetch, and what to feed."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from workbench.api.session import Session
from workbench.base.checks import check_count
from workbench.base.units import format_bytes
from workbench.errors import InvalidArgumentError, ResourceExhaustedError
from workbench.frontend.builders import op, placeholder
from workbench.graph.graph import Graph
from workbench.graph.scope import name_scope
from workbench.graph.tensor import find_tensor
from workbench.ir.dtypes import ANY, Array, convert
from workbench.ir.node import Node, TensorSpec, predecessors, producer
from workbench.ir.shapes import Dims, compatible
from workbench.ir.walks import ancestors
from workbench.ops.variables import HANDLE, VARIABLES, value_spec
from workbench.trace.trace import Trace

MAX_RANDOM_BYTES = 2**32


class Ends(NamedTuple):
    fetches: list[str]
    left_out: list[str]
    """Results that need a node which cannot run."""


def profile(
    graph: Graph,
    fetches: Sequence[str],
    given: Mapping[str, Array],
    shapes: Mapping[str, Dims],
    *,
    say: Callable[[str], object],
    batch: int,
    seed: int,
    steps: int,
    device: str | None,
    jit: bool,
    emulate: bool,
) -> Trace:
    """Trace `steps` steps, and `say` what was chosen for them."""
    check_count("--batch", batch, 1, 2**31)
    check_count("--seed", seed, 0, 2**64)
    for node in graph if device else ():
        graph.place(node.name, device)
    values = {find_tensor(graph, n)._edge: as_feed(graph, n, value) for n, value in given.items()}
    if not fetches:
        fetches, left_out = results_of(graph, [*values])
        if left_out:
            say(f"Left out, since they cannot run (--fetch says why): {_listed(left_out)}")

    missing = missing_inputs(graph, fetches, [*values])
    if missing and (unused := shapes.keys() - {node.name for node in missing}):
        raise InvalidArgumentError(
            f"--shape names {min(unused)!r}, which gets no random value. These do: "
            f"{_listed([node.name for node in missing])}."
        )
    rng = np.random.default_rng(seed)
    for node in missing:
        spec, shape = value_spec(node), shapes.get(node.name)
        values[node.name] = random_value(node.name, spec, shape, batch, rng)
    stored = {n: values.pop(n) for n in [*values] if graph.store.node_of(n).op in VARIABLES}

    with Session(graph, jit=jit, emulate=emulate) as session:
        if stored:
            set_variables(session, stored)
        try:
            trace = session.trace(list(fetches), values, steps=steps)
        except InvalidArgumentError as error:
            guessed = [
                n.name for n in missing if value_spec(n).shape is None and n.name not in shapes
            ]
            if not guessed:
                raise
            raise InvalidArgumentError(
                f"{error}\nThe file gives no rank for {_listed(guessed)}, so scalars were fed. "
                f"Give sizes, as in --shape {guessed[0]}=2,3."
            ) from None
    say(f"Fetched {_listed(fetches)}")
    if missing:
        shaped = values | stored
        say(f"Random values for {_listed([f'{n.name} {shaped[n.name].shape}' for n in missing])}")
    return trace


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def results_of(graph: Graph, fed: Sequence[str]) -> Ends:
    """The nodes that nothing reads, but for those that only set up, save or restore variables.

    If none of them can run, they are all fetched, so that the step says what is missing.
    """
    nodes, given = graph.store.snapshot(), {find_tensor(graph, name)._edge for name in fed}
    read = {name for n in nodes.values() for name in (*predecessors(n), *n.attrs.get("_parts", ()))}
    blocked: set[str] = set()
    for name, node in nodes.items():
        needs = [producer(t) for t in node.data_inputs if t not in given]
        if node.obstacle or not blocked.isdisjoint([*needs, *node.control_inputs]):
            blocked.add(name)
    ends = [node for name, node in nodes.items() if name not in read]
    computed = [node for node in ends if node.data_inputs and (node.outputs or node.obstacle)]
    names = [node.name for node in computed or ends]
    if not nodes:
        raise InvalidArgumentError("The graph has no nodes, so there is nothing to profile.")
    able = [name for name in names if name not in blocked]
    return Ends(able, [n for n in names if n in blocked]) if able else Ends(names or [*nodes], [])


def missing_inputs(graph: Graph, fetches: Sequence[str], fed: Sequence[str]) -> list[Node]:
    """The placeholders, and the variables with no initial value, that the step needs."""
    nodes, given = graph.store.snapshot(), {find_tensor(graph, name)._edge for name in fed}
    roots = [
        find_tensor(graph, name)._edge
        if graph.store.node_of(name).outputs
        else graph.store.node_of(name).name
        for name in fetches
    ]
    needed = ancestors(nodes, roots, given)
    if any(nodes[name].obstacle for name in needed):
        return []  # the step will fail, and say why better than we could
    return [
        node
        for name, node in nodes.items()
        if name in needed
        and (
            node.op == "Placeholder" or (node.op in VARIABLES and "_initializer" not in node.attrs)
        )
    ]


def random_value(
    name: str, spec: TensorSpec, shape: Dims | None, batch: int, rng: np.random.Generator
) -> Array:
    """Floats from [0, 1), and integers 0 or 1, so that logarithms and indices are in range."""
    if shape is None:
        shape = tuple(batch if size is None else size for size in spec.shape or ())
    elif not compatible(shape, spec.shape):
        raise InvalidArgumentError(f"{name!r} is {spec}, so it cannot have the shape {shape}.")
    if (nbytes := TensorSpec(spec.dtype, shape).nbytes or 0) > MAX_RANDOM_BYTES:
        raise ResourceExhaustedError(
            f"A random value for {name!r} {shape} would take {format_bytes(min(nbytes, 2**80))}, "
            "and the limit is 4 GiB. Use a smaller --batch or --shape."
        )
    sizes = tuple(size or 0 for size in shape)
    if spec.dtype.kind in "biu":
        return np.asarray(rng.integers(0, 2, sizes, np.uint8), spec.dtype)
    return np.asarray(rng.random(sizes, np.float32), spec.dtype)


def as_feed(graph: Graph, name: str, value: Array) -> Array:
    """Numbers typed on a command line have no dtype of their own, so exact conversions pass."""
    tensor = find_tensor(graph, name)
    dtype = value_spec(tensor.node).dtype if tensor.node.op == HANDLE else tensor.dtype
    what = f"The feed for {name!r}"
    return convert(value, dtype, what, allow_exact=True) if dtype in ANY else value


def set_variables(session: Session, values: Mapping[str, Array]) -> None:
    """Assign them, since a step cannot write to a variable that it feeds. The graph is kept."""
    graph = session.graph
    before = set(graph.store.snapshot())
    with graph, name_scope("profile"):
        feeds, writes = {}, []
        for name, value in values.items():
            source = placeholder(value.dtype, value.shape)
            feeds[source] = value
            kind = "AssignVariableOp" if graph[name].op == HANDLE else "Assign"
            writes.append(op(kind, graph.tensor(name), source))
    session.run([], feeds, targets=writes)
    graph.remove(*(graph.store.snapshot().keys() - before))

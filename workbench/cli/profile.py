"""`workbench profile`: time a graph file, choosing what to fetch and feed where nobody says."""

import argparse
import json
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

import numpy as np

from workbench.api.session import Session
from workbench.base.checks import check_count
from workbench.base.units import format_bytes
from workbench.errors import InvalidArgumentError, ResourceExhaustedError
from workbench.formats import npy
from workbench.formats.graph_files import load_graph
from workbench.formats.reading import reading
from workbench.frontend.builders import op, placeholder
from workbench.graph.graph import Graph
from workbench.graph.scope import name_scope
from workbench.graph.tensor import edge_of, find_tensor
from workbench.ir.dtypes import ANY, Array, as_array, convert, is_bool, is_integer
from workbench.ir.node import Node, TensorSpec, predecessors, producer
from workbench.ir.registry import traits
from workbench.ir.shapes import Dims, as_shape, compatible
from workbench.ir.walks import ancestors
from workbench.ops.variables import HANDLE, value_spec
from workbench.trace.trace import Trace

MAX_RANDOM_BYTES = 2**32


def run(arguments: argparse.Namespace) -> int:
    trace = _trace(load_graph(arguments.graph), arguments)
    print(f"\n{trace.summary()}\n\nFindings\n{trace.findings()}\n")
    path = arguments.trace or f"{Path(arguments.graph).resolve().stem}.trace.json"
    trace.save(path)
    print(f"Saved the trace to {path}. Open it with wb.load_trace, or in Perfetto.")
    return 0


def _trace(graph: Graph, arguments: argparse.Namespace) -> Trace:
    """Trace the steps, and print what was chosen for them."""
    given, shapes = read_feeds(arguments.feed), _read_shapes(arguments.shape)
    check_count("--batch", arguments.batch, 1, 2**31)
    check_count("--seed", arguments.seed, 0, 2**64)
    for node in graph if arguments.device else ():
        graph.place(node.name, arguments.device)
    values = {edge_of(find_tensor(graph, n)): _as_feed(graph, n, x) for n, x in given.items()}
    fetches = arguments.fetch or _results_of(graph, values)

    missing = _missing_inputs(graph, fetches, values)
    if missing and (unused := shapes.keys() - missing):
        raise InvalidArgumentError(
            f"--shape names {min(unused)!r}, which gets no random value. These do: "
            f"{_listed([*missing])}."
        )
    rng = np.random.default_rng(arguments.seed)
    for name, spec in missing.items():
        values[name] = _random_value(name, spec, shapes.get(name), arguments.batch, rng)
    chosen = [f"{name} {values[name].shape}" for name in missing]
    variables = [name for name in values if traits(graph.store.node_of(name).op).is_variable]

    with Session(graph, jit=arguments.jit, emulate=arguments.emulate) as session:
        if variables:
            _set_variables(session, {name: values.pop(name) for name in variables})
        try:
            trace = session.trace(fetches, values, steps=arguments.steps)
        except InvalidArgumentError as error:
            guessed = [n for n, spec in missing.items() if spec.shape is None and n not in shapes]
            if not guessed:
                raise
            raise InvalidArgumentError(
                f"{error}\nThe file gives no rank for {_listed(guessed)}, so scalars were fed. "
                f"Give sizes, as in --shape {guessed[0]}=2,3."
            ) from None
    print(f"Fetched {_listed(fetches)}")
    if chosen:
        print(f"Random values for {_listed(chosen)}")
    return trace


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def _results_of(graph: Graph, fed: Container[str]) -> list[str]:
    """The nodes that nothing reads, but for those that only set up, save or restore variables.

    If none of them can run, they are all fetched, so that the step says what is missing.
    """
    nodes = graph.store.snapshot()
    read = {name for n in nodes.values() for name in (*predecessors(n), *n.attrs.get("_parts", ()))}
    blocked: set[str] = set()
    for name, node in nodes.items():
        needs = [producer(t) for t in node.data_inputs if t not in fed]
        if node.obstacle or not blocked.isdisjoint([*needs, *node.control_inputs]):
            blocked.add(name)
    ends = [node for name, node in nodes.items() if name not in read]
    computed = [node for node in ends if node.data_inputs and (node.outputs or node.obstacle)]
    names = [node.name for node in computed or ends]
    if not nodes:
        raise InvalidArgumentError("The graph has no nodes, so there is nothing to profile.")
    if blocked.issuperset(names):
        return names or [*nodes]
    if left_out := [name for name in names if name in blocked]:
        print(f"Left out, since they cannot run (--fetch says why): {_listed(left_out)}")
    return [name for name in names if name not in blocked]


def _missing_inputs(
    graph: Graph, fetches: Sequence[str], fed: Container[str]
) -> dict[str, TensorSpec]:
    """The placeholders, and the variables with no initial value, that the step needs."""

    def root(fetch: str) -> str:
        node = graph.store.node_of(fetch)
        return edge_of(find_tensor(graph, fetch)) if node.outputs else node.name

    nodes = graph.store.snapshot()
    needed = ancestors(nodes, map(root, fetches), fed)
    if any(nodes[name].obstacle for name in needed):
        return {}  # the step will fail, and its error says why
    return {name: value_spec(n) for name, n in nodes.items() if name in needed and _is_input(n)}


def _is_input(node: Node) -> bool:
    is_unset = traits(node.op).is_variable and "_initializer" not in node.attrs
    return is_unset or node.op == "Placeholder"


def _random_value(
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
    if is_bool(spec.dtype) or is_integer(spec.dtype):
        return np.asarray(rng.integers(0, 2, sizes, np.uint8), spec.dtype)
    return np.asarray(rng.random(sizes, np.float32), spec.dtype)


def _as_feed(graph: Graph, name: str, value: Array) -> Array:
    """Numbers typed on a command line have no dtype of their own, so exact conversions pass."""
    tensor = find_tensor(graph, name)
    dtype = value_spec(tensor.node).dtype if tensor.node.op == HANDLE else tensor.dtype
    what = f"The feed for {name!r}"
    return convert(value, dtype, what, allow_exact=True) if dtype in ANY else value


def _set_variables(session: Session, values: Mapping[str, Array]) -> None:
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


def read_feeds(options: Sequence[str]) -> dict[str, Array]:
    """Each is NAME=VALUE, NAME=FILE.npy, or a FILE.npz of many."""
    feeds: dict[str, Array] = {}
    for option in options:
        name, equals, text = option.partition("=")
        if not equals and option.endswith(".npz"):
            feeds |= _read_arrays(Path(option), "")
        elif equals and text.endswith(".npy"):
            feeds |= _read_arrays(Path(text), name)
        else:
            try:
                feeds[name] = as_array(json.loads(text), f"The feed for {name!r}")
            except (ValueError, RecursionError):
                raise InvalidArgumentError(
                    f"--feed {option} is not a feed. Write NAME=FILE.npy, NAME=[[1,2],[3,4]], or "
                    "FILE.npz for arrays named after their tensors."
                ) from None
    return feeds


def _read_shapes(options: Sequence[str]) -> dict[str, Dims]:
    shapes = {}
    for option in options:
        name, equals, text = option.partition("=")
        sizes = [size.strip() for size in text.split(",") if size.strip()]
        if not equals or not all(size.isdecimal() and len(size) < 20 for size in sizes):
            raise InvalidArgumentError(f"--shape {option} is not a shape. Write NAME=32,784.")
        shapes[name.removesuffix(":0")] = as_shape(map(int, sizes)) or ()
    return shapes


def _read_arrays(path: Path, name: str) -> dict[str, Array]:
    """The array of a .npy file under `name`, or those of a .npz file under their own."""
    arrays = {}
    with reading(path), open(path, "rb") as file:
        if not file.peek().startswith(b"PK"):
            arrays[name] = npy.read_values(file, npy.read_header(file))
        else:
            with npy.archive_in(file) as archive:
                for member in archive.namelist():
                    with archive.open(member) as inner:
                        header = npy.read_header(inner)
                        arrays[member.removesuffix(".npy")] = npy.read_values(inner, header)
    return {key: as_array(array, f"{key!r} in {path}") for key, array in arrays.items()}

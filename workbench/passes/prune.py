"""Cut a graph down to one step: feeds become `_Arg`, fetches `_Retval`, and the rest is dropped."""

from collections.abc import Container

from workbench.errors import InvalidArgumentError, UnimplementedError
from workbench.ir.dtypes import ANY
from workbench.ir.function import Function, parameter, result
from workbench.ir.inference import reinferred
from workbench.ir.node import UNKNOWN_OP, Node, Nodes, producer, spec_of
from workbench.ir.registry import lookup
from workbench.ir.walks import ancestors
from workbench.ops.plumbing import SINK, SOURCE
from workbench.passes.lowering import Lowering, compiler_pass
from workbench.passes.variables import with_plain_variables

_MAX_LISTED = 10


@compiler_pass("prune")
def prune(function: Function, lowering: Lowering) -> Function:
    """Keeps what the fetches need. Feeds become arguments, and fetches return values."""
    feeds, fetches, already_run = (
        lowering.request.feeds,
        lowering.request.fetches,
        lowering.request.done,
    )
    targets = lowering.request.targets + tuple(name[1:] for name in fetches if name.startswith("^"))
    tensors = {index: name for index, name in enumerate(fetches) if not name.startswith("^")}
    source = lowering.free_name(SOURCE, ())
    nodes = {source: Node(source, "NoOp", made_from=())}
    graph = with_plain_variables(function, set(feeds))
    if already_run:
        graph = {name: _without_waits_for(already_run, node) for name, node in graph.items()}
    needed = ancestors(graph, (*tensors.values(), *targets), set(feeds))
    kept = [node for name, node in graph.items() if name in needed]
    _check_obstacles(kept)
    args = {tensor: _add_arg(nodes, graph, lowering, index) for index, tensor in enumerate(feeds)}
    _check_feeds(kept, args)
    # A shape may have been worked out from a constant that is now fed.
    stale = {name for tensor, name in args.items() if graph[producer(tensor)].op == "Const"}
    renames = any(tensor != name for tensor, name in args.items())
    for node in kept:
        if renames:
            node = node._replace(data_inputs=tuple(args.get(t, t) for t in node.data_inputs))
        if stale and not stale.isdisjoint(map(producer, node.data_inputs)):
            node, before = reinferred(node, nodes), node.outputs
            if node.outputs != before:
                stale.add(node.name)
        nodes[node.name] = node

    ends = list(targets)
    for index, tensor in tensors.items():
        name = lowering.free_name(f"_retval_{index}", nodes)
        value = args.get(tensor, tensor)
        nodes[name] = result(
            name, index, value, spec_of(nodes, value), made_from=(producer(tensor),)
        )
        ends.append(name)
    sink = lowering.free_name(SINK, nodes)
    nodes[sink] = Node(sink, "NoOp", control_inputs=tuple(dict.fromkeys(ends)), made_from=())
    return Function(nodes.values())


def _without_waits_for(already_run: frozenset[str], node: Node) -> Node:
    if already_run.isdisjoint(node.control_inputs):
        return node
    return node._replace(
        control_inputs=tuple(n for n in node.control_inputs if n not in already_run)
    )


def _add_arg(nodes: Nodes, graph: Nodes, lowering: Lowering, index: int) -> str:
    """An `_Arg` takes over its node's name, unless that node has other outputs to compute."""
    tensor = lowering.request.feeds[index]
    fed, spec = graph[producer(tensor)], spec_of(graph, tensor)
    if spec.dtype not in ANY:
        raise UnimplementedError(
            f"{tensor!r} cannot be fed, since its dtype is {spec.dtype}. Feed a tensor of numbers "
            "that comes after it.",
            node=fed.name,
        )
    whole = len(fed.outputs) == 1
    name = fed.name if whole else lowering.free_name(f"_arg_{index}", nodes)
    nodes[name] = parameter(
        name,
        index,
        spec,
        control_inputs=(next(iter(nodes)),),
        device=fed.device,
        source=fed.source,
        made_from=None if whole else (fed.name,),
    )
    return name


def _check_obstacles(kept: list[Node]) -> None:
    """Name every missing op at once. Other obstacles often only follow from those."""
    blocked = [(node, node.obstacle) for node in kept if node.obstacle is not None]
    if not blocked:
        return
    missing: dict[str, list[str]] = {}
    for node, obstacle in blocked:
        if obstacle == UNKNOWN_OP:
            missing.setdefault(node.op, []).append(node.name)
    way_round = "Fetch only what does not need them, or feed their outputs."
    if missing:
        lines = [
            f"  {op}: {names[0]!r}" + (f" and {len(names) - 1} more" if len(names) > 1 else "")
            for op, names in sorted(missing.items())
        ]
        way_round += " Or define them with wb.register_op, in the process that runs the step."
        raise UnimplementedError(
            "\n".join(["This step needs ops that are not implemented:", *lines, way_round]),
            node=next(iter(missing.values()))[0],
        )
    lines = [f"  {node.op} {node.name!r} {why.reason}" for node, why in blocked[:_MAX_LISTED]]
    lines += [f"  and {len(blocked) - _MAX_LISTED} more"] * (len(blocked) > _MAX_LISTED)
    first, obstacle = blocked[0]
    raise obstacle.error(
        "\n".join(["This step needs nodes that cannot run:", *lines, way_round]), node=first.name
    )


def _check_feeds(kept: list[Node], fed: Container[str]) -> None:
    if missing := [node for node in kept if node.op == "Placeholder"]:
        listed = ", ".join(f"{node.name!r} ({node.outputs[0]})" for node in missing[:_MAX_LISTED])
        raise InvalidArgumentError(
            f"This step needs a value for {listed}{', ...' * (len(missing) > _MAX_LISTED)}. "
            f"Feed it, as in session.run(fetches, {{{missing[0].name!r}: value}}).",
            node=missing[0].name,
        )
    for node in kept:
        if node.data_inputs and node.data_inputs[0] in fed and lookup(node.op).writes_variable:
            raise InvalidArgumentError(
                f"{node.name!r} cannot write to {node.data_inputs[0]!r} in a step that feeds that "
                "variable. Leave out the feed.",
                node=node.name,
            )

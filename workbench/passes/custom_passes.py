"""`register_pass`: a user's function from a `Function` to a `Function`, as a stage of the pipeline.

A rule sees only the nodes that fit its pattern. A pass sees the whole step, so it can count
readers, choose devices, or just print what it is given. `wb.rewrite` lets it build new nodes with
ordinary tensor code.

The built-in passes are trusted, and tests verify what they give. What a user's pass gives is
checked in every plan: `_accepted` puts it in order, works out dtypes and shapes, and refuses
anything that later passes could not rely on. Comparing before and after gives the log's entries.
"""

from collections.abc import Callable, Container, Iterator
from contextvars import Context
from functools import partial
from typing import Any

from workbench.edit.naming import renamed
from workbench.edit.unfinished import chosen_attrs
from workbench.errors import InvalidArgumentError, UnimplementedError, WorkbenchError
from workbench.graph.redefinition import redefining
from workbench.ir.device_names import as_request
from workbench.ir.function import Function, verify_node
from workbench.ir.inference import infer, reinferred
from workbench.ir.node import Node, Nodes, is_boundary, predecessors, producer, spec_of
from workbench.ir.registry import OPS
from workbench.ir.shapes import compatible
from workbench.ir.walks import in_dependency_order
from workbench.ops.custom_kernel import describe_failure
from workbench.passes import rewrite as driver
from workbench.passes.custom_rules import replacement
from workbench.passes.lowering import Change, Lowering, Options, Pass, Request
from workbench.passes.patterns import Match
from workbench.passes.pipeline import ADDED, PIPELINE
from workbench.passes.place import colocation_groups, place
from workbench.passes.variables import order_state

# Earlier, the order of reads and writes is not yet in the edges. Later, devices and buffers have
# been chosen for the nodes as they are.
_POSITIONS = {p.name: p for p in PIPELINE[PIPELINE.index(order_state) : PIPELINE.index(place)]}
_TAKEN = {*(p.name for p in PIPELINE), "replay"}  # the runtime logs its CUDA graphs as "replay"


def register_pass(
    fn: Callable[[Function], Function] | None = None, *, after: str = "fold"
) -> "CustomPass | Callable[..., Any]":
    """Have sessions run a function as a pass: it takes a step's `Function`, and returns one.

    `after` is "order state", "fold", "simplify" or "merge duplicates". The function's docstring is
    the reason that users read. It replaces any earlier pass of its name.

    >>> @wb.register_pass(after="simplify")
    ... def show(function):
    ...     print(function)
    ...     return function
    >>> with wb.Graph() as g:
    ...     y = -(wb.placeholder("float32", (2,), name="x") * 1)
    >>> _ = wb.Session(g).run(y, {"x": [1, 2]})
    step(x: float32 (2,)):
        Neg = Neg(x)
        return Neg
    >>> show.remove()
    """
    if not isinstance(after, str) or after not in _POSITIONS:
        raise InvalidArgumentError(
            f"A pass cannot come after {after!r}. It needs the order of variables' writes, and "
            f"must precede placement. Choose one of {', '.join(map(repr, _POSITIONS))}."
        )
    if fn is None:
        return partial(register_pass, after=after)
    name = getattr(fn, "__name__", "")
    if not (callable(fn) and name.isidentifier()):
        raise InvalidArgumentError(
            "A pass goes by its function's name. Write it with def, under @wb.register_pass or "
            '@wb.register_pass(after="simplify").'
        )
    if name in _TAKEN:
        raise InvalidArgumentError(f"{name!r} is a built-in pass. Give your function another name.")
    added = CustomPass(fn, after)
    with redefining():
        ADDED[name] = Pass(name, added._purpose, added._run), _POSITIONS[after]
    return added


class CustomPass:
    """What `register_pass` leaves in the function's place."""

    def __init__(self, fn: Callable[[Function], Function], after: str) -> None:
        self.name: str = fn.__name__
        self.after, self.__doc__, self._fn = after, fn.__doc__, fn
        self._purpose = " ".join((fn.__doc__ or "It has no docstring to say why.").split())

    def remove(self) -> None:
        """Unregister the pass of this name."""
        if self.name in ADDED:
            with redefining():
                ADDED.pop(self.name, None)

    def __repr__(self) -> str:
        return f"<{'' if self.name in ADDED else 'removed '}pass {self.name}, after {self.after}>"

    def _run(self, before: Function, lowering: Lowering) -> Function:
        try:
            given = Context().run(self._fn, before)  # outside the caller's `with` blocks
        except _Fault as fault:
            raise self._failure(fault.message, fault.node) from fault.__cause__
        except Exception as error:
            raise self._failure(f"it raised {describe_failure(error, self._fn)}") from error
        if not isinstance(given, Function):
            problem = f"it returned {given!r:.60}, and must return a Function, changed or not"
            raise self._failure(problem)
        if given is before:
            return before
        try:
            after = _accepted(given, before, lowering)
        except WorkbenchError as error:
            raise self._failure(f"in what it returned, {error.message}", error.node) from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            problem = f"it returned a node whose fields make no sense ({error!r})"
            raise self._failure(problem) from error
        reason = f"Your pass {self.name}: {self._purpose}"
        for node, result in _differences(before, after):
            lowering.log.changes.append(Change(self.name, node.origins, result, reason))
        return after

    def _failure(self, problem: str, node: str | None = None) -> InvalidArgumentError:
        message = f"The pass {self.name} failed: {problem.rstrip('.')}."
        return InvalidArgumentError(f"{message} Correct it, or call its remove().", node=node)


def rewrite(function: Function, fn: Callable[..., Any]) -> Function:
    """For a pass: `function`, with each node replaced by the tensor `fn(node, *inputs)`.

    `inputs` are tensors to build on. `fn` returns None to leave a node alone. It is called once for
    each node that has one output and no state, inputs first.

    >>> @wb.register_pass
    ... def linearise(function):
    ...     "Near 0, sin(x) is x."
    ...     return wb.rewrite(function, lambda node, *xs: xs[0] if node.op == "Sin" else None)
    >>> with wb.Graph() as g:
    ...     y = np.sin(wb.placeholder("float64", name="x")) * 2
    >>> float(wb.Session(g).run(y, {"x": 0.25}))
    0.5
    >>> linearise.remove()
    """
    if not isinstance(function, Function) or not callable(fn):
        raise InvalidArgumentError(
            "wb.rewrite takes the Function that a pass is given, and a function of a node and "
            "its inputs."
        )

    def rule(node: Node, graph: driver.GraphView) -> str | Node | None:
        def refuse(problem: str) -> Exception:
            return _Fault(f"on {node.op} {node.origins[0]!r}, it {problem}", node=node.origins[0])

        match = Match({f"input_{i}": t for i, t in enumerate(node.data_inputs)}, {}, (node,))
        return replacement(lambda **xs: fn(node, *xs.values()), fn, match, graph, refuse)

    unlogged = Lowering(function, Request((), (), ()), (), Options())
    return driver.rewrite("", function, unlogged, lambda node: (rule,), even_fetched=True)


def refuse_custom_passes(target: str) -> None:
    """For a session whose steps are planned in another process, which has none of them."""
    if ADDED:
        raise UnimplementedError(
            f"Your pass {next(iter(ADDED))} cannot run: {target} plans this session's steps, and "
            "code is never sent. Call the pass's remove(), make the session with optimize=False, "
            "or use a wb.Cluster, which plans in this process."
        )


class _Fault(InvalidArgumentError):
    """What a pass did wrong. `CustomPass._run` adds which pass it was."""


def _accepted(given: Function, before: Function, lowering: Lowering) -> Function:
    """`given`, as the next pass needs it. Raises if it cannot take the place of `before`."""
    given = given.with_nodes(
        node._replace(data_inputs=(*node.data_inputs,), control_inputs=(*node.control_inputs,))
        for node in given.values()
        if {type(node.data_inputs), type(node.control_inputs)} != {tuple}
    )
    for name, old in before.items():
        if _is_frame(old) and (name not in given or given[name].op != old.op):
            raise _Fault(f"the {old.op} {name!r} is gone, and the step needs it")
    alive = in_dependency_order(given, [name for name, node in before.items() if _is_frame(node)])
    colocated = colocation_groups(lowering.graph)
    nodes: Nodes = {}
    for name, node in in_dependency_order(given).items():
        if name in alive:
            verify_node(node, nodes, given)
            _check_allowed(node, before.get(name), colocated)
            nodes[name] = _completed(node, before, nodes)
    for old_result, new_result in zip(before.results, given.results, strict=True):
        wanted, found = spec_of(before, old_result), spec_of(nodes, new_result)
        if found.dtype != wanted.dtype or not compatible(found.shape, wanted.shape):
            raise _Fault(f"the result {old_result!r} is {found}, and must stay {wanted}")

    # A node that was made by hand counts as part of one that reads it, so that its time shows.
    for name in reversed(nodes):
        for earlier in predecessors(nodes[name]):
            if earlier not in before and nodes[earlier].made_from is None:
                nodes[earlier] = nodes[earlier]._replace(made_from=nodes[name].origins or None)
    # A new node must not be taken for one of the user's that this step has no need of.
    clashes = (name for name in nodes if name in lowering.graph and name not in before)
    names = {name: lowering.free_name(name, nodes) for name in clashes}
    return Function(renamed(node, names) if names else node for node in nodes.values())


def _is_frame(node: Node) -> bool:
    """Whether it is one of the nodes through which a step begins and ends."""
    return node.op in ("_Arg", "_Retval") or is_boundary(node)


def _check_allowed(node: Node, old: Node | None, colocated: Container[str]) -> None:
    """State, feeds and the runtime's own nodes belong to the session, and not to one step."""
    op, who = OPS[node.op], f"{node.op} {node.name!r}"
    is_fixed = op.is_stateful or op.is_internal or node.op == "Placeholder" or is_boundary(node)
    if is_fixed and (old is None or node.op != old.op or node.attrs is not old.attrs):
        raise _Fault(
            f"{who} is new or changed. A pass may make only nodes with no state and no feed"
        )
    if old is None:
        return
    if op.writes_variable and node.data_inputs[:1] != old.data_inputs[:1]:
        raise _Fault(f"{who} no longer writes to {old.data_inputs[0]!r}")
    if node.device != old.device and (node.name in colocated or (is_fixed and node.op != "_Arg")):
        raise _Fault(
            f"{who} has another device, but it has state, or must share a device with other "
            "nodes. Only graph.place can move it"
        )


def _completed(node: Node, before: Function, earlier: Nodes) -> Node:
    """`node`, with the attrs and outputs that follow from its inputs."""
    old, inputs = before.get(node.name), node.data_inputs
    if node is old and all(earlier[producer(t)] is before.producer(t) for t in inputs):
        return node
    if old is None or node.device != old.device:
        node = node._replace(device=str(as_request(node.device)))
    if old is not None and node.op == old.op and node.attrs is old.attrs:
        dtypes = [spec_of(earlier, tensor).dtype for tensor in inputs]
        if dtypes == [spec_of(before, tensor).dtype for tensor in old.data_inputs]:
            return reinferred(node, earlier)
    attrs, outputs = infer(OPS[node.op], node.name, inputs, chosen_attrs(node), earlier)
    return node._replace(attrs=attrs, outputs=outputs)


def _differences(before: Function, after: Function) -> Iterator[tuple[Node, str]]:
    """Each node that was removed or changed, and what became of it."""
    for old in before.values():
        if (new := after.get(old.name)) is None:
            yield old, "removed"
        elif new.device != old.device:
            yield old, f"{new} on {new.device or 'any device'}"
        elif new is not old and (str(new) != str(old) or new.attrs is not old.attrs):
            yield old, str(new)

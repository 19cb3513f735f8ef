"""`register_rule`: a user's pattern, and a function that builds what takes its place.

The function works on tensors of a scratch graph, so it is ordinary NumPy code, and whatever it
does wrong never reaches the step. Its nodes are checked, and then moved into the step's graph.
"""

import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import Context
from functools import partial
from typing import Any

from workbench.errors import InvalidArgumentError
from workbench.graph.graph import graph_of
from workbench.graph.redefinition import redefining
from workbench.graph.tensor import Tensor, edge_of
from workbench.ir.function import Function
from workbench.ir.node import Node, TensorSpec, producer, with_producer
from workbench.ir.registry import OPS
from workbench.ir.shapes import compatible
from workbench.ir.walks import ancestors
from workbench.ops.custom_kernel import describe_failure
from workbench.passes.lowering import Lowering
from workbench.passes.patterns import Match, matches, read_pattern
from workbench.passes.rewrite import GraphView, Rule, can_stand_in, rewrite

MAX_REWRITES = 100  # of one of the user's nodes, and of all that is made from it
_FUSED = "Its kernel is fusable, so the JIT gets the built-in ops that it is made of."
_registered: dict[str, "CustomRule"] = {}


def register_rule(pattern: str) -> Callable[[Callable[..., Any]], "CustomRule"]:
    """Have sessions replace whatever fits `pattern` by the tensor that the function returns.

    The function takes the pattern's names, and may return None to leave a match alone. Its
    docstring is the reason that users read. It replaces any earlier rule of its name.

    >>> @wb.register_rule("Log(Exp(x))")
    ... def cancel_log(x):
    ...     "log(exp(x)) is x."
    ...     return x
    >>> with wb.Graph() as g:
    ...     y = np.log(np.exp(wb.placeholder("float64", name="x")))
    >>> float(wb.Session(g).run(y, {"x": 1000}))
    1000.0
    >>> cancel_log.remove()
    """
    names = read_pattern(pattern)[1]

    def register(function: Callable[..., Any]) -> CustomRule:
        if not getattr(function, "__name__", "").isidentifier():
            raise InvalidArgumentError("A rule goes by its function's name. Write it with def.")
        try:
            inspect.signature(function).bind(**dict.fromkeys(names))
        except (TypeError, ValueError):
            raise InvalidArgumentError(
                f"The rule {function.__name__} must take the names in its pattern: "
                f"def {function.__name__}({', '.join(names)})."
            ) from None
        rule = CustomRule(pattern, function)
        with redefining():
            _registered[rule.name] = rule
        return rule

    return register


class CustomRule:
    """What `register_rule` leaves in the function's place."""

    def __init__(self, pattern: str, function: Callable[..., Any]) -> None:
        self.name: str = function.__name__
        self.pattern, self.__doc__ = pattern, function.__doc__
        self._pattern, self._function = read_pattern(pattern)[0], function
        why = " ".join((function.__doc__ or f"It fits {pattern}.").split())
        self._reason = f"Your rule {self.name}: {why}"

    def remove(self) -> None:
        """Unregister the rule of this name."""
        if self.name in _registered:
            with redefining():
                _registered.pop(self.name, None)

    def __repr__(self) -> str:
        return f"<{'' if self.name in _registered else 'removed '}rule {self.name}: {self.pattern}>"

    def _apply(self, node: Node, graph: GraphView) -> str | Node | None:
        for match in matches(self._pattern, node, graph):
            refuse = partial(_refusal, f"The rule {self.name}", "call its remove()", node)
            function = partial(self._function, **match.attrs)
            if (outcome := replacement(function, self._function, match, graph, refuse)) is not None:
                return outcome
        return None


def apply_custom_rules(stage: str, function: Function, lowering: Lowering) -> Function:
    """One rule's result may fit another, so they are applied until nothing changes."""
    own = [*_registered.values()] if lowering.options.optimize else []
    fused = lowering.options.jit and any(op.fused_form for op in [*OPS.values()])
    uses: dict[str, Counter[str]] = {}

    def counted(rule: Rule, label: str, reason: str) -> Rule:
        def apply(node: Node, graph: GraphView) -> str | Node | None:
            if (outcome := rule(node, graph)) is not None:
                used = uses.setdefault(node.origins[0], Counter())
                used[label] += 1
                if used.total() > MAX_REWRITES:
                    raise _unsettled(node, used)
            return outcome

        apply.__doc__ = reason
        return apply

    def settled(function: Function, rules: Sequence[Rule]) -> Function:
        before = None
        while rules and function is not before:
            before = function
            function = rewrite(stage, function, lowering, lambda node: rules, even_fetched=True)
        return function

    rules = [counted(rule._apply, rule.name, rule._reason) for rule in own]
    fusing = [counted(_fuse, "fusable=True", _FUSED)] if fused else []
    # Rules come first, since their patterns may name the very ops that fusing takes apart.
    return settled(settled(function, rules), fusing)


def _unsettled(node: Node, used: Counter[str]) -> InvalidArgumentError:
    name = node.origins[0]
    return InvalidArgumentError(
        f"Rewriting {name!r} never settles: after {MAX_REWRITES} rewrites by "
        f"{' and '.join(used)}, there are still more. A rule's result must not lead back to its "
        "own pattern. Return None where there is nothing to gain, or call the rule's remove().",
        node=name,
    )


def _fuse(node: Node, graph: GraphView) -> str | Node | None:
    if (fused_form := (op := OPS[node.op]).fused_form) is None:
        return None
    names = [parameter.name for parameter in op.parameters(len(node.data_inputs))]
    match = Match(dict(zip(names, node.data_inputs, strict=True)), {}, (node,))
    refuse = partial(_refusal, "On tensors, the kernel", "leave out fusable=True", node)
    kernel = fused_form(node.attrs)
    outcome = replacement(lambda **inputs: kernel(*inputs.values()), kernel, match, graph, refuse)
    if outcome is None:
        raise refuse("returned None")
    return outcome


def _refusal(who: str, other_way: str, node: Node, problem: str) -> InvalidArgumentError:
    name = node.origins[0]
    message = f"{who} failed on {node.op} {name!r}: it {problem}. Correct it, or {other_way}."
    return InvalidArgumentError(message, node=name)


def replacement(
    function: Callable[..., Any],
    culprit: Callable[..., Any],
    match: Match,
    graph: GraphView,
    refuse: Callable[[str], Exception],
) -> str | Node | None:
    """A rule's outcome, from what `function` builds of stand-ins for the matched tensors, by name.

    `culprit` is the user's own function, whose line an error shows. `refuse` makes that error.
    """
    scratch = graph_of(_stand_ins(match.tensors, graph))

    def call() -> Any:
        with scratch:
            return function(**{name: scratch.tensor(name) for name in match.tensors})

    try:
        result = Context().run(call)  # outside whichever `with` blocks the step was asked for in
    except Exception as error:
        raise refuse(f"raised {describe_failure(error, culprit)}") from error
    if result is None:
        return None
    if not isinstance(result, Tensor) or result.graph is not scratch:
        raise refuse(f"returned {result!r:.60}, which is not a tensor made from its arguments")
    found, wanted = TensorSpec(result.dtype, result.shape), match.nodes[0].outputs[0]
    if found.dtype != wanted.dtype or not compatible(found.shape, wanted.shape):
        raise refuse(f"returned {found} in the place of {wanted}")
    for name in ancestors(scratch.store.nodes, [edge_of(result)]) - match.tensors.keys():
        if (op := scratch[name].op) == "Placeholder" or OPS[op].is_stateful:
            raise refuse(f"made a {op}, and may make only nodes that have no state and no feed")
    return _grafted(result, match, graph)


def _stand_ins(tensors: Mapping[str, str], graph: GraphView) -> Iterator[Node]:
    """Constants keep their values, which shape rules and the user's function may read."""
    for name, tensor in tensors.items():
        source, outputs = graph.producer(tensor), (graph.spec(tensor),)
        if source.op == "Const":
            yield Node(name, "Const", attrs=source.attrs, outputs=outputs)
        else:
            yield Node(name, "Placeholder", outputs=outputs)


def _grafted(result: Tensor, match: Match, graph: GraphView) -> str | Node | None:
    """Add the nodes that `result` needs. The last takes the name and place of the match's first."""
    old, scratch, last = match.nodes[0], result.graph.store.nodes, edge_of(result)
    origins = tuple(dict.fromkeys(name for node in match.nodes for name in node.origins))
    names, needed = dict(match.tensors), ancestors(scratch, [last])

    def moved(tensor: str) -> str:
        return with_producer(tensor, names[producer(tensor)])

    for name, node in scratch.items():
        if name not in needed or name in match.tensors:
            continue
        is_last = name == last and len(node.outputs) == 1
        is_operand = node.op == "Const" and not is_last  # it goes wherever its reader does
        names[name] = old.name if is_last else graph.free_name(f"{old.name}/{name}")
        waits = [producer(names[earlier]) for earlier in node.control_inputs]
        node = node._replace(
            name=names[name],
            data_inputs=tuple(map(moved, node.data_inputs)),
            control_inputs=() if is_operand else (*old.control_inputs, *waits),
            device="" if is_operand else old.device,
            source=old.source,
            made_from=origins,
            premises=(),  # those are for edits, which a step's nodes never have
        )
        if is_last:
            return node
        graph.nodes[node.name] = node
    if old.name not in graph.protected and can_stand_in(graph.producer(moved(last)), old):
        return moved(last)
    if old.op == "Identity" and old.data_inputs == (moved(last),):
        return None
    return graph.remade(old._replace(made_from=origins), "Identity", moved(last))

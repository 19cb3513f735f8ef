"""A magic cell's body: what it mentions, its code, and the naming of nodes after its variables.

The body is compiled with the cell's own line numbers, and with calls that report each statement to
a `Namer`. So `y = x * 2` runs as `namer.begin(...); y = x * 2; namer.assigned("y")`.

A node is renamed as its statement ends. Only that statement's nodes and tensors can know its first
name by then, so the work is in proportion to the statement, however large the graph is.
"""

import ast
import re
import weakref
from bisect import bisect
from collections.abc import Collection, Container, Iterator, Mapping
from itertools import takewhile
from operator import itemgetter
from typing import Any, NamedTuple, Self

from workbench.edit.naming import renamed
from workbench.graph.graph import Graph
from workbench.graph.scope import current_scope
from workbench.graph.tensor import Tensor, edge_of, follow_names, on_new_tensor
from workbench.ir.node import Node, new_id, producer
from workbench.jupyter.magics.namespace import names_in

_NAMER = "__workbench_namer__"
_OWN_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.GeneratorExp)
_BLOCKS = (ast.stmt, ast.ExceptHandler, ast.match_case)
_BUILDERS_OWN = {"VariableV2": "Variable", "AddN": "AllReduce", "NoOp": "step"}
"""The names that `variable`, `all_reduce` and the optimisers give when the user gives none."""
_DEEPEST_CONTAINER = 3


class Mentions(NamedTuple):
    assigned: set[str]
    """By `=`, `def`, `class` or `import`."""
    inherited: set[str]
    """The variables that it reads before it assigns to them."""
    variables: set[str]
    """All that it reads, in its functions too."""
    words: set[str]
    """Its names of any kind, such as those of attributes."""


def mentions(tree: ast.Module, filename: str = "<cell>") -> Mentions:
    assigned, inherited = set[str](), set[str]()
    for name, is_assigned in _uses(tree):
        if is_assigned:
            assigned.add(name)
        elif name not in assigned:
            inherited.add(name)
    code = compile(tree, filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return Mentions(assigned, inherited, *names_in([code]))


class Body:
    def __init__(self, shell: Any, header: str, text: str) -> None:
        __tracebackhide__ = True
        self.text, self._shell = text.strip(), shell
        # IPython drops leading blank lines, and the magic's own line is the cell's first.
        blank = sum(1 for _ in takewhile(str.isspace, text.splitlines(keepends=True)))
        source = f"# {header}\n" + "\n" * blank + shell.transform_cell(text)
        running = shell.displayhook.exec_result
        number = (running and running.execution_count) or shell.execution_count
        self._filename = shell.compile.cache(source, number)
        self._tree = shell.transform_ast(shell.compile.ast_parse(source, self._filename))

        self.given_names = {
            node.value.value
            for node in ast.walk(self._tree)
            if isinstance(node, ast.keyword) and node.arg == "name"
            if isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
        }
        """What the cell passes as `name=`."""
        self.mentions = mentions(self._tree, self._filename)

    def run(self, namer: "Namer | None" = None) -> Any:
        """Gives the value of a last expression. `namer` hears of each assignment."""
        __tracebackhide__ = True
        shell, tree = self._shell, self._tree
        if namer is not None:
            tree = ast.fix_missing_locations(_Reporting().visit(tree))
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        statements = shell.compile(tree, self._filename, "exec")
        value = last and shell.compile(ast.Expression(last.value), self._filename, "eval")
        namespace = shell.user_global_ns
        outer, namespace[_NAMER] = namespace.get(_NAMER), namer
        try:
            exec(statements, namespace, shell.user_ns)
            return value and eval(value, namespace, shell.user_ns)
        finally:
            namespace[_NAMER] = outer
            if outer is None:
                del namespace[_NAMER]


def _uses(tree: ast.AST) -> Iterator[tuple[str, bool]]:
    """The cell's own variables as they are evaluated, each with whether it is assigned to."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name):
            yield node.id, isinstance(node.ctx, ast.Store)
        elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            inside = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
            own = {each.id for each in inside if isinstance(each.ctx, ast.Store)}
            yield from ((each.id, False) for each in inside if each.id not in own)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name, True
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0], True
        elif not isinstance(node, _OWN_SCOPES):
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                yield node.target.id, False
            children = list(ast.iter_child_nodes(node))
            is_assignment = isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr)
            pending += children if is_assignment else reversed(children)


class _Reporting(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, (*_OWN_SCOPES, ast.ImportFrom)):
            return node  # its variables are its own, and it may run when the cell is over
        if isinstance(node, ast.expr) and ast.NamedExpr not in map(type, ast.walk(node)):
            return node  # so a long expression costs no deep recursion
        statement = _statement(node) if isinstance(node, ast.stmt) else None
        self.generic_visit(node)
        if isinstance(node, ast.NamedExpr):
            node.value = _call("named", ast.Constant(node.target.id), _call("mark"), node.value)
        if statement is None:
            return node
        lines = [ast.Expr(_call("begin", *map(ast.Constant, statement))), node]
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names = [ast.Constant(name) for t in targets for name, stored in _uses(t) if stored]
            lines.append(ast.Expr(_call("assigned", *names)))
        return [ast.copy_location(line, node) for line in lines]


def _statement(node: ast.stmt) -> "Statement":
    """Layout and comments do not count, and nor does the block under an `if`, `for` or `with`."""
    own = [part for part in ast.iter_child_nodes(node) if not isinstance(part, _BLOCKS)]
    words = [
        (type(each), value)
        for part in own
        for each in ast.walk(part)
        for _, value in [("", None), *ast.iter_fields(each)]
        if not isinstance(value, ast.AST | list)
    ]
    blanked = [word for word in words if not isinstance(word[1], int | float | complex)]
    return Statement(hash(repr(words)), hash(repr(blanked)))


def _call(method: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(
        ast.Attribute(ast.Name(_NAMER, ast.Load()), method, ast.Load()), [*arguments], []
    )


class Statement(NamedTuple):
    """Hashes of its text."""

    text: int
    without_numbers: int


class _Mark(NamedTuple):
    """How far the graph had come when a statement began."""

    nodes: dict[str, Node]
    node_count: int
    handle_count: int


class Namer:
    def __init__(
        self, graph: Graph, namespace: dict[str, Any], given: Collection[str], kept: Container[str]
    ) -> None:
        """`given` are the names that the cell passes as `name=`. `kept` are other cells' nodes."""
        self._graph, self._namespace, self._given, self._kept = graph, namespace, given, kept
        self.starts = [(new_id(), Statement(0, 0))]
        """Each statement that made nodes, after an id that is less than theirs."""
        self._wanted: dict[int, str | None] = {}
        """By id, the name that a node was to get. None for one named after its place in a list."""
        self._handles: list[weakref.ref[Tensor]] = []  # weak, since views count the live ones
        self._mark = self.mark()

    def __enter__(self) -> Self:
        self._token = on_new_tensor.set(lambda tensor: self._handles.append(weakref.ref(tensor)))
        return self

    def __exit__(self, *exception: object) -> None:
        on_new_tensor.reset(self._token)

    def mark(self) -> _Mark:
        return _Mark(self._graph.store.nodes, len(self._graph), len(self._handles))

    def handles(self, since: int = 0) -> list[Tensor]:
        alive = (reference() for reference in self._handles[since:])
        return [handle for handle in alive if handle is not None and handle.graph is self._graph]

    def own_names(self, made: Mapping[int, Node]) -> dict[int, str]:
        """By present id, the name that each node was meant to have, before a number was added.

        Here and in `statements`, `made` has the nodes by the ids that they were made with.
        """
        names = {n.id: self._wanted.get(i, self._given_name(n)) for i, n in made.items()}
        return {node_id: name for node_id, name in names.items() if name}

    def _given_name(self, node: Node) -> str | None:
        if self._is_nameless(node) or node.name.rpartition("/")[0] in self._graph:
            return None  # an operand or an initialiser is named after its owner
        return self._graph.store.wanted_name(node.name)

    def statements(self, made: Mapping[int, Node]) -> list[tuple[Statement, list[Node]]]:
        """Each execution of a statement, with the nodes that it made."""
        groups = [(statement, list[Node]()) for _, statement in self.starts]
        for first_id, node in made.items():
            groups[bisect(self.starts, first_id, key=itemgetter(0)) - 1][1].append(node)
        return groups

    def begin(self, *statement: int) -> None:
        is_same = self._graph.store.nodes is self._mark.nodes
        if is_same and len(self._graph) == self._mark.node_count and len(self.starts) > 1:
            self.starts.pop()  # so a long loop that makes no nodes takes no memory
        self.starts.append((new_id(), Statement._make(statement)))
        self._mark = self.mark()

    def assigned(self, *variables: str) -> None:
        values = {variable: self._namespace[variable] for variable in variables}
        self._namespace.update(self._name(values, self._mark))

    def named(self, variable: str, mark: _Mark, value: Any) -> Any:
        """For `variable := value`."""
        return self._name({variable: value}, mark)[variable]

    def _name(self, values: dict[str, Any], mark: _Mark) -> dict[str, Any]:
        """Gives `values` again, since a Node among them is immutable and must be replaced."""
        graph, nodes = self._graph, self._graph.store.nodes
        if nodes is not mark.nodes or len(nodes) <= mark.node_count:
            return values
        with graph.store.lock:
            fresh = dict(reversed([nodes.popitem() for _ in range(len(nodes) - mark.node_count)]))
            nodes.update(fresh)
            held = list(held_by(values, graph))
            names = self._new_names(held, fresh, values)
            for name in (*fresh, *names.values()):
                del nodes[name]
            nodes.update((n.name, n) for n in (renamed(node, names) for node in fresh.values()))
            graph.store.edits += bool(names)  # it may have run a step under the old names
        for handle in {*self.handles(mark.handle_count), *(value for _, value in held)}:
            if type(handle) is Tensor:
                follow_names(handle, names)
        return {
            variable: nodes[names.get(v.name, v.name)]
            if isinstance(v, Node) and v.name in fresh
            else v
            for variable, v in values.items()
        }

    def _new_names(
        self, held: list[tuple[str, Tensor | Node]], fresh: dict[str, Node], plain: Container[str]
    ) -> dict[str, str]:
        """Each new name is put in the graph for now, so that no two are alike."""
        graph, names = self._graph, dict[str, str]()

        def take(old: str, wanted: str) -> None:
            names[old] = graph.store.free_name(wanted)
            graph.store.nodes[names[old]] = fresh[old]

        for label, value in held:
            old = value.name if isinstance(value, Node) else producer(edge_of(value))
            wanted = current_scope.get().prefix + label
            is_new = old in fresh and (type(value) is Tensor or value is fresh[old])
            if is_new and old not in names and old != wanted and self._is_nameless(fresh[old]):
                take(old, wanted)
                self._wanted[fresh[old].id] = wanted if label in plain else None
        for old in names:
            graph.store.release_name(old)
        for name, node in reversed(fresh.items()):  # operands and initialisers follow their owner
            owner, _, part = name.rpartition("/")
            if node.op in ("Const", "Assign") and owner in names and name not in names:
                take(name, f"{names[owner]}/{part}")
        return names

    def _is_nameless(self, node: Node) -> bool:
        last = node.name.rpartition("/")[2]
        stem = re.sub(r"(?<=.)_\d+$", "", last)
        is_default = stem in (node.op, _BUILDERS_OWN.get(node.op))
        is_chosen = last in self._given or stem in self._given or node.name in self._kept
        return is_default and not is_chosen


def held_by(values: Mapping[str, Any], graph: Graph) -> Iterator[tuple[str, Tensor | Node]]:
    """The tensors and nodes in some variables. Item 0 of a list `w` is labelled `w_0`."""
    pending = [(label, value, 0) for label, value in reversed([*values.items()]) if label != "_"]
    while pending:
        label, value, depth = pending.pop()
        if isinstance(value, Node) or (type(value) is Tensor and value.graph is graph):
            yield label, value
        elif isinstance(value, list | tuple | dict) and depth < _DEEPEST_CONTAINER:
            items = list(value.items() if isinstance(value, dict) else enumerate(value))
            for index, (key, item) in reversed(list(enumerate(items))):
                is_word = isinstance(key, int) or (isinstance(key, str) and key.isidentifier())
                pending.append((f"{label}_{key if is_word else index}", item, depth + 1))

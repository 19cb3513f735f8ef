"""A magic cell's body: what it mentions, and its code, with the cell's own line numbers."""

import ast
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from workbench.jupyter.magics.namespace import names_in
from workbench.jupyter.magics.naming import Namer, Statement

_NAMER = "__workbench_namer__"
_OWN_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.GeneratorExp)
_BLOCKS = (ast.stmt, ast.ExceptHandler, ast.match_case)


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

    def run(self, namer: Namer | None = None) -> Any:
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
    """Turns `a, b = f()` into `namer.begin(...); a, b = f(); namer.assigned("a", "b")`."""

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


def _statement(node: ast.stmt) -> Statement:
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

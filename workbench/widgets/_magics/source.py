"""A magic cell's body: compiled so that its line numbers are the cell's, and run."""

import ast
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from workbench.widgets._magics.naming import Namer

_NAMER = "__workbench_namer__"
_OWN_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.GeneratorExp)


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
        self.assigned: set[str] = set()
        self.inherited: set[str] = set()
        """The variables that it reads before it assigns to them."""
        for name, is_assigned in _mentions(self._tree):
            if is_assigned:
                self.assigned.add(name)
            elif name not in self.assigned:
                self.inherited.add(name)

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


def _mentions(tree: ast.AST) -> Iterator[tuple[str, bool]]:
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
        elif not isinstance(node, _OWN_SCOPES):
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                yield node.target.id, False
            children = list(ast.iter_child_nodes(node))
            is_assignment = isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr)
            pending += children if is_assignment else reversed(children)


class _Reporting(ast.NodeTransformer):
    """Turns `a, b = f()` into `namer.begin(); a, b = f(); namer.assigned("a", "b")`."""

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, _OWN_SCOPES):
            return node  # its variables are its own, and it may run when the cell is over
        if isinstance(node, ast.expr) and ast.NamedExpr not in map(type, ast.walk(node)):
            return node  # so a long expression costs no deep recursion
        self.generic_visit(node)
        if isinstance(node, ast.NamedExpr):
            node.value = _call("named", ast.Constant(node.target.id), _call("mark"), node.value)
        if not isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) or not node.value:
            return node
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        names = [ast.Constant(name) for t in targets for name, stored in _mentions(t) if stored]
        begin, end = ast.Expr(_call("begin")), ast.Expr(_call("assigned", *names))
        return [ast.copy_location(begin, node), node, ast.copy_location(end, node)]


def _call(method: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(
        ast.Attribute(ast.Name(_NAMER, ast.Load()), method, ast.Load()), [*arguments], []
    )

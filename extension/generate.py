"""Prints `src/documents.ts`: the declarations of `workbench/views/documents/`, in TypeScript.

A TypedDict becomes an interface, a TypeAlias a type, and a public constant a constant. A class's
docstring, and the comment at the end of a line, go with them. It reads the source, since comments
are not kept at run time. `make docs` runs it, and a test fails while the file is stale.
"""

import ast
import io
import json
import tokenize
from collections.abc import Iterator
from pathlib import Path

DECLARATIONS = Path(__file__).parent.parent / "workbench/views/documents"
HEADER = "// Generated from workbench/views/documents/ by `make docs`. Do not edit."
PLAIN = {"int": "number", "float": "number", "str": "string", "bool": "boolean", "Any": "unknown"}


def typescript(annotation: ast.expr) -> str:
    match annotation:
        case ast.Name(name) | ast.Attribute(attr=name):
            return PLAIN.get(name, name)
        case ast.Constant(value):
            return json.dumps(value)
        case ast.BinOp(left, ast.BitOr(), right):
            return f"{typescript(left)} | {typescript(right)}"
        case ast.Subscript(ast.Name("Literal"), ast.Tuple(choices)):
            return " | ".join(map(typescript, choices))
        case ast.Subscript(ast.Name("tuple"), ast.Tuple(items)):
            return f"[{', '.join(map(typescript, items))}]"
        case ast.Subscript(ast.Name("list"), item):
            return f"({text})[]" if "|" in (text := typescript(item)) else f"{text}[]"
        case ast.Subscript(ast.Name("dict"), ast.Tuple([key, value])):
            record = f"Record<{typescript(key)}, {typescript(value)}>"
            return record if typescript(key) == "string" else f"Partial<{record}>"
    raise ValueError(f"Line {annotation.lineno}: no TypeScript for {ast.unparse(annotation)}.")


def declarations(source: str) -> Iterator[str]:
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = {t.start[0]: t.string[2:] for t in tokens if t.type == tokenize.COMMENT}

    def described(line: str, comment: str | None, indent: str = "") -> str:
        return (f"{indent}/** {comment} */\n" if comment else "") + indent + line

    def field(name: str, annotation: ast.expr, required: bool) -> str:
        match annotation:
            case ast.Subscript(ast.Name("NotRequired"), inner):
                annotation, required = inner, False
        line = f"{name}{'' if required else '?'}: {typescript(annotation)};"
        return described(line, comments.get(annotation.lineno), "  ")

    for statement in ast.parse(source).body:
        comment = comments.get(statement.lineno)
        match statement:
            case ast.Assign([ast.Name(name)], ast.Constant() as value) if name[0] != "_":
                yield described(f"export const {name} = {typescript(value)};", comment)
            case ast.AnnAssign(ast.Name(name), ast.Name("TypeAlias"), ast.expr() as value):
                yield described(f"export type {name} = {typescript(value)};", comment)
            case ast.ClassDef(name, [ast.Name(base)], keywords, body):
                total = "total=False" not in map(ast.unparse, keywords)
                extends = "" if base == "TypedDict" else f" extends {base}"
                fields = [
                    field(ast.unparse(line.target), line.annotation, total)
                    for line in body
                    if isinstance(line, ast.AnnAssign)
                ]
                lines = [f"export interface {name}{extends} {{", *fields, "}"]
                yield described("\n".join(lines), ast.get_docstring(statement))


if __name__ == "__main__":
    print(HEADER)
    for path in sorted(DECLARATIONS.glob("*.py")):
        print(*declarations(path.read_text(encoding="utf-8")), sep="\n")

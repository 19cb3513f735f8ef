"""The TypeScript declarations of the documents are made from Python's."""

import runpy
from pathlib import Path

import pytest

EXTENSION = Path(__file__).parents[2] / "extension"
GENERATOR = str(EXTENSION / "generate.py")


def translated(source):
    return "\n".join(runpy.run_path(GENERATOR)["declarations"](source)).splitlines()


def test_the_committed_types_are_up_to_date(capsys):
    runpy.run_path(GENERATOR, run_name="__main__")
    committed = (EXTENSION / "src/documents.ts").read_text(encoding="utf-8")
    assert committed == capsys.readouterr().out, "Run `make docs`."


def test_fields_keep_their_types_and_comments():
    source = """
class Lane(Versioned):
    rows: list[int | None]  # From the top.
    ends: NotRequired[dict[str, tuple[float, Literal["a", "b"]]]]
class Blank(TypedDict, total=False):
    run: int
"""
    assert translated(source) == [
        "export interface Lane extends Versioned {",
        "  /** From the top. */",
        "  rows: (number | null)[];",
        '  ends?: Record<string, [number, "a" | "b"]>;',
        "}",
        "export interface Blank {",
        "  run?: number;",
        "}",
    ]


def test_a_type_that_json_lacks_is_refused():
    with pytest.raises(ValueError, match=r"no TypeScript for set\[str\]"):
        translated("class Lane(TypedDict):\n    names: set[str]")

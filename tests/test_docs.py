"""Every page of the manual: its examples run in order, and what it cites exists."""

import io
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import nullcontext, redirect_stdout
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.shell import ipython_shell
from tests.support.tensorflow_oracle import tensorflow
from workbench import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```\n", re.DOTALL | re.MULTILINE)
# These commands run until they are stopped, so only their options are checked here.
SERVERS = {"lab", "serve"}
# This page's `py` block needs a server. tests/distributed/test_tensorflow_client.py runs it.
RUN_ELSEWHERE = {("clusters.md", "py")}

every_page = pytest.mark.parametrize("page", PAGES, ids=attrgetter("name"))


class Block(NamedTuple):
    language: str
    code: str
    line: int
    is_output: bool
    """Whether it is text straight after another block, and so is what that block prints."""


def blocks_of(page):
    text, end = page.read_text(), 0
    for match in FENCE.finditer(text):
        is_output = match[1] == "text" and not text[end : match.start()].strip()
        yield Block(match[1], match[2], text.count("\n", 0, match.start(2)), is_output)
        end = match.end()


def run_examples(page, folder):
    names, printed = {"__name__": "__main__"}, None
    blocks = [b for b in blocks_of(page) if (page.name, b.language) not in RUN_ELSEWHERE]
    has_magics = any(block.language == "ipython" for block in blocks)
    with ipython_shell(folder) if has_magics else nullcontext() as shell:
        for block in blocks:
            if block.is_output:
                assert printed.strip() == block.code.strip(), f"{page.name}:{block.line}"
            if "import tensorflow" in block.code:
                tensorflow()
            with redirect_stdout(io.StringIO()) as output:
                if block.language == "python":
                    exec(compile("\n" * block.line + block.code, page, "exec"), names)
                elif block.language == "ipython":
                    shell.run_cell(block.code).raise_error()
                elif block.language == "sh":
                    run_commands(block.code)
                else:
                    assert block.language == "text", f"{page.name}:{block.line} is not run"
            printed = output.getvalue()


def run_commands(script):
    for line in re.findall(r"^workbench (.*)", script, re.MULTILINE):
        words = shlex.split(line, comments=True)
        if words[0] in SERVERS:
            cli._parser().parse_args(words)
        else:
            assert cli.main(words) == 0, line


def prose_of(page):
    return re.sub(r"`[^`\n]*`", lambda code: code[0].replace("](", ""), _unfenced(page))


def _unfenced(page):
    return FENCE.sub("", page.read_text())


def links_of(page):
    """The files of this repository that it links to, each with an anchor or ""."""
    for link in re.findall(r"\]\(([^)\s]+)[ )]", prose_of(page)):
        if not re.match(r"\w+:", link):
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", _unfenced(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    return [
        f"{path.name}#{anchor}"
        for path, anchor in links_of(page)
        if not path.exists() or (anchor and anchor not in anchors_of(path))
    ]


@every_page
@pytest.mark.filterwarnings("error::workbench.errors.PlacementWarning")
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page, tmp_path)


@every_page
def test_links(page):
    assert broken_links(page) == []


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```python\n1 / 0\n```\n", ZeroDivisionError),
        ("```ipython\n%time pass\n1 / 0\n```\n", ZeroDivisionError),
        ("```python\nprint(1)\n```\n\n```text\n2\n```\n", AssertionError),
        ("```py\nprint(1)\n```\n", AssertionError),
        ("```sh\nworkbench eigen missing.csv\n```\n", AssertionError),
        ("```sh\nworkbench serve --no-such-option\n```\n", SystemExit),
    ],
)
def test_a_wrong_example_is_noticed(text, error, tmp_path):
    (page := tmp_path / "page.md").write_text(text)
    with pytest.raises(error):
        run_examples(page, tmp_path)


def test_a_broken_link_is_noticed(tmp_path):
    (page := tmp_path / "a.md").write_text("# The `x.y`\n[a](#the-xy) [b](a.md#z) [c](b.md)")
    assert broken_links(page) == ["a.md#z", "b.md#"]


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    listed = {path for path, _ in links_of(PAGES[0])}
    assert {*PAGES[1:]} - listed == set()
    shown = {path for page in PAGES for path, _ in links_of(page)}
    assert {*ROOT.glob("docs/images/*")} - shown == set()


@every_page
def test_the_paths_that_it_cites_exist(page):
    cited = re.findall(r"`((?:workbench|tests|benchmarks|extension/src)/[\w./-]*)`", prose_of(page))
    built = "workbench/static/"
    assert [p for p in cited if not (ROOT / p).exists() and not p.startswith(built)] == []


def test_the_architecture_has_the_layers_in_the_order_that_is_enforced():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    contract = settings["tool"]["importlinter"]["contracts"][0]
    layers = [layer.strip("()") for layer in contract["layers"]]
    table = (ROOT / "docs/architecture.md").read_text().partition("## Layers")[2]
    assert re.findall(r"^\| `workbench/(\w+)", table, re.MULTILINE) == layers[-2:0:-1]


def test_the_names_that_the_architecture_cites_are_in_their_files():
    cited = re.findall(r"\[`([\w.]+)`\]\(\.\./(\S+)\.py\)", prose_of(ROOT / "docs/architecture.md"))
    assert len(cited) > 20
    for name, path in cited:
        module = import_module(path.replace("/", "."))
        assert getattr(attrgetter(name)(module), "__module__", module.__name__) == module.__name__


def test_the_limits_are_those_of_the_code():
    units = {"": 1, "MB": 10**6, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
    page = (ROOT / "docs/limits.md").read_text()
    cited = re.findall(r'\[([\d,]+) ?(\w*)\]\(\.\./(\S+)\.py "(\S+)"\)', page)
    assert len(cited) == page.count('.py "') > 0
    for number, unit, path, name in cited:
        module = import_module(path.removesuffix("/__init__").replace("/", "."))
        assert attrgetter(name)(module) == int(number.replace(",", "")) * units[unit], (path, name)


def test_the_page_of_ops_is_current():
    # In a process of its own, since other tests register ops.
    made = subprocess.check_output([sys.executable, "-m", "tests.support.ops_page"], cwd=ROOT)
    assert made.decode() == (ROOT / "docs/ops.md").read_text(), "Run: make docs"

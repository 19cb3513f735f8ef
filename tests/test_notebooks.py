"""Every lesson runs cleanly in a fresh kernel, has a lesson's parts, and tells the truth.

What `NN-some-name.ipynb` claims is checked by `lesson_claims/some_name.py`, in the same kernel,
after the solutions. Each `claim_*` function there gets the notebook's variables that it names.
"""

import base64
import gzip
import json
import re
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from nbclient.exceptions import CellExecutionError
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from benchmarks.lessons import LESSONS, ROOT, prose, read, run, solutions, sources
from workbench.jupyter.server.installation import find_lessons
from workbench.views.outputs import MIME_TYPE

CLAIMS = Path(__file__).parent / "lesson_claims"
CHECK_CLAIMS = """
import inspect as _inspect, runpy as _runpy
for _name, _claim in _runpy.run_path({path!r}).items():
    if _name.startswith("claim_"):
        _claim(*[globals()[name] for name in _inspect.signature(_claim).parameters])
"""

each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


def claims_of(lesson):
    return CLAIMS / f"{lesson.stem[3:].replace('-', '_')}.py"


def complaints(cells):
    """What went wrong without raising."""
    outcome = run(cells)
    found = [f"left running: {command}" for command in outcome.left_running]
    for output in outcome.outputs:
        if output.get("name") == "stderr":
            found.append(f"stderr: {output.text}")
        if saved := output.get("data", {}).get(MIME_TYPE):
            shown = json.loads(gzip.decompress(base64.b64decode(saved["packed"])))["documents"]
            found += [
                f"widget: {part['problem']}" for part in shown.values() if part.get("problem")
            ]
    return found


def flaws(notebook):
    """What can be seen without running it."""
    text = prose(notebook)
    needs = {
        "no guess": "**Guess" in text,
        "no exercise": "## Exercise" in text,
        "no solution": "<summary>Solution</summary>" in text and solutions(notebook),
        "stored outputs": not any(
            cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells
        ),
        "stored widgets": "widgets" not in notebook.metadata,
    }
    return [flaw for flaw, is_met in needs.items() if not is_met]


def broken_links(notebook):
    """Only the lessons are handed out, so a link to any other file of ours is broken too."""
    text = re.sub(r"```.*?```|`.*?`", "", prose(notebook), flags=re.DOTALL)
    links = map(urlsplit, re.findall(r"\]\(([^)\s]+)\)", text))
    files = {unquote(link.path) for link in links if link.path and not link.scheme}
    return sorted(files - {path.name for path in LESSONS})


@each_lesson
def test_a_lesson_runs_cleanly(path):
    cells = sources(read(path))
    if claims_of(path).exists():
        cells.append(CHECK_CLAIMS.format(path=str(claims_of(path))))
    assert complaints(cells) == []


@each_lesson
def test_a_lesson_has_its_parts(path):
    notebook = read(path)
    nbformat.validate(notebook)
    assert flaws(notebook) == []


@each_lesson
def test_a_lessons_links_lead_somewhere(path):
    assert broken_links(read(path)) == []


def test_all_are_handed_out_and_on_the_teachers_page():
    assert find_lessons() == LESSONS
    page = (ROOT / "docs/lessons.md").read_text(encoding="utf-8")
    assert re.findall(r"\]\(\.\./notebooks/(.*?)\)", page) == [path.name for path in LESSONS]


def test_each_lesson_links_to_the_next():
    for path, following in pairwise(LESSONS):
        assert read(path).cells[-1].source.endswith(f"]({following.name})")


def test_all_claims_belong_to_a_lesson():
    assert set(CLAIMS.glob("*.py")) <= set(map(claims_of, LESSONS))


def test_quiet_faults_would_be_noticed():
    found = complaints(
        [
            "import warnings; warnings.warn('stray')",
            "import os; os.write(2, b'from C\\n')",
            "import workbench as wb; bench = wb.Workbench(); bench",
            "bench._receive(None, {'type': 'run', 'steps': 1}, [])",
            "import subprocess, sys; code = 'input(\"orphan\")'",
            "child = subprocess.Popen([sys.executable, '-c', code], stdin=-1, stdout=-1)",
        ]
    )
    for sign in ["stray", "from C", "widget: .*Nothing is fetched", "left running: .*orphan"]:
        assert re.search(sign, "\n".join(found))


def test_a_false_claim_about_a_solution_would_be_noticed(tmp_path):
    (tmp_path / "claims.py").write_text("def claim_it_is_even(n):\n    assert n % 2 == 0, n")
    solution = new_markdown_cell("<details>\n\n```python\nn += 1\n```\n\n</details>")
    cells = sources(new_notebook(cells=[solution, new_code_cell("n = 40")]))
    with pytest.raises(CellExecutionError, match=r"AssertionError.*: 41"):
        run([*cells, CHECK_CLAIMS.format(path=str(tmp_path / "claims.py"))])


def test_missing_parts_would_be_noticed():
    text = f"[a]({LESSONS[0].name}#top) [b](../README.md) [c](https://example.org) `f[0](x)`"
    cells = [new_markdown_cell(text), new_code_cell("1", execution_count=1)]
    notebook = new_notebook(cells=cells)
    assert flaws(notebook) == ["no guess", "no exercise", "no solution", "stored outputs"]
    assert broken_links(notebook) == ["../README.md"]

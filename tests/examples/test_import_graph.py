import ast
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.errors import InvalidArgumentError
from workbench.examples.import_graph import google_matrix, import_graph


@pytest.fixture(scope="module")
def library():
    return import_graph()


@pytest.mark.parametrize("module", ["doctest", "pydoc", "shutil", "subprocess", "timeit", "uuid"])
def test_links_agree_with_pythons_parser(library, module):
    names, links = library
    imported = set()
    for node in ast.walk(
        ast.parse(Path(sysconfig.get_path("stdlib"), f"{module}.py").read_bytes())
    ):
        if isinstance(node, ast.Import):
            imported |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported.add(node.module.partition(".")[0])
    found = {names[i] for i in links.toarray()[:, names.index(module)].nonzero()[0]}
    assert found == imported & set(names) - {module}


def test_pagerank_is_a_distribution_led_by_sys(library):
    names, links = library
    result = wb.power_iteration(google_matrix(links))
    assert result.eigenvalue == pytest.approx(1)
    assert result.eigenvector.min() > 0
    assert names[np.argmax(result.eigenvector)] == "sys"


@pytest.mark.parametrize(("links", "damping"), [([[1, 1]], 0.5), ([[-1]], 0.5), ([[1]], 2)])
def test_google_matrix_refuses_bad_input(links, damping):
    with pytest.raises(InvalidArgumentError):
        google_matrix(links, damping)

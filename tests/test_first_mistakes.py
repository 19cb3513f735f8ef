"""What a newcomer tries first is answered with what to do instead."""

import numpy as np
import pytest

import workbench as wb
from workbench.errors import InvalidArgumentError


@pytest.fixture
def captured():
    return wb.capture(np.tanh, np.ones(2))


@pytest.mark.parametrize("needs_graph", ["Session", "Workbench", "GraphCanvas"])
def test_something_that_has_a_graph_is_given_for_it(captured, needs_graph):
    for holder in (captured, captured.outputs):
        with pytest.raises(InvalidArgumentError, match=r"Pass its \.graph instead"):
            getattr(wb, needs_graph)(holder)
    with pytest.raises(InvalidArgumentError, match=r"of type str\.$"):
        getattr(wb, needs_graph)("model.pb")


@pytest.mark.parametrize("method", ["numpy", "eval"])
def test_a_tensor_is_asked_for_its_value(captured, method):
    with pytest.raises(AttributeError, match=r"wb\.Session\(graph\)\.run"):
        getattr(captured.outputs, method)


@pytest.mark.parametrize(("name", "end"), [("tanh", r"Try np\.tanh: "), ("tahn", "'tahn'$")])
def test_a_numpy_function_is_looked_for_in_the_package(name, end):
    with pytest.raises(AttributeError, match=end):
        getattr(wb, name)


def test_a_picture_is_named_as_a_png(captured, tmp_path):
    with pytest.raises(InvalidArgumentError, match="download button"):
        captured.graph.to_svg(tmp_path / "slide.PNG")
    assert not [*tmp_path.iterdir()]

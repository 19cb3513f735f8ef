import io
import json
from contextlib import closing

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import workbench as wb
from workbench.errors import InvalidArgumentError
from workbench.widgets import _matrices, _power_iteration


@pytest.fixture
def widget(monkeypatch):
    monkeypatch.setattr(_power_iteration, "_FIRST_PAUSE", 0)
    with closing(wb.PowerIterationWidget()) as widget:
        yield widget


def test_a_step_turns_the_vector_as_the_matrix_does(widget, press):
    press(widget, "step")
    before, after = widget._iteration_document["trail"]
    product = np.array([[3, 2], [-1, 0]]) @ before
    np.testing.assert_allclose(after, product / np.linalg.norm(product))
    assert widget._iteration_document["state"] == "paused"


@pytest.mark.parametrize("name", _matrices.PRESETS)
def test_every_example_ends_as_numpy_says_it_should(widget, press, name):
    press(widget, "pick", name=name)
    press(widget, "play")
    first, second = sorted(np.linalg.eigvals(_matrices.PRESETS[name]()), key=abs)[:-3:-1]
    shown = json.loads(json.dumps(widget._iteration_document, allow_nan=False))
    if np.isclose(abs(first), abs(second)):
        assert (shown["state"], widget.result.eigenvalue) == ("failed", None)
    else:
        assert shown["state"] == "converged"
        assert float(shown["estimate"]) == pytest.approx(first.real)
    assert shown["verdict"] == widget.result.reason


def test_a_typed_matrix_runs_on_the_chosen_device(widget, press):
    press(widget, "type", text="[[1, 0, 0], [0, -4.5, 0], [0, 0, 2]]")
    press(widget, "place", device="GPU:0")
    press(widget, "play")
    assert widget.result.eigenvalue == pytest.approx(-4.5)
    assert widget.result.graph["y"].device == "/device:GPU:0"
    assert widget._matrix_document["text"].splitlines()[1].split() == ["0", "-4.5", "0"]
    assert widget._iteration_document["trail"] is None


@pytest.mark.parametrize(("text", "complaint"), [("1 2 3\n4 5 6", "square"), ("nan", "NaN")])
def test_nothing_runs_while_the_typed_matrix_is_refused(widget, press, text, complaint):
    press(widget, "step")
    press(widget, "type", text=text)
    press(widget, "play")
    assert complaint in widget._iteration_document["problem"]
    assert widget._iteration_document["steps"] == [1]
    press(widget, "reset")
    press(widget, "play")
    assert widget._iteration_document["problem"] is None
    assert widget.result.eigenvalue == pytest.approx(2)


def test_a_step_after_the_end_begins_again(widget, press):
    press(widget, "play")
    press(widget, "step")
    assert widget._iteration_document["steps"] == [1]


def test_uploads(widget, press):
    market, npy = io.BytesIO(), io.BytesIO()
    scipy.io.mmwrite(market, scipy.sparse.diags_array([9.0] + [1.0] * 19))
    np.save(npy, np.diag([1, 6]))
    for name, content, eigenvalue in [
        ("../sparse.mtx", market.getvalue(), 9),
        ("dense.npy", npy.getvalue(), 6),
        ("table.csv", b"5,0\n0,1\n", 5),
    ]:
        press(widget, "upload", content, name=name)
        press(widget, "play")
        assert widget.result.eigenvalue == pytest.approx(eigenvalue)
        assert widget._matrix_document["description"].startswith(name)
    press(widget, "upload", b"1,2\n3\n", name="ragged.csv")
    assert widget._iteration_document["problem"].startswith("ragged.csv")


def test_pause_and_reset(press, until):
    with closing(wb.PowerIterationWidget([[1, 0], [0, 0.999]])) as widget:
        press(widget, "play", wait=False)
        until(widget, "iteration", lambda shown: shown["steps"])
        press(widget, "pause")
        assert widget._iteration_document["state"] == "paused"
        press(widget, "reset")
        assert (widget._iteration_document["state"], widget.result) == ("ready", None)


def test_a_long_history_is_thinned_and_ends_on_the_last_step(widget, press):
    press(widget, "type", text="1 0; 0 0.99")
    press(widget, "play")
    steps = widget._iteration_document["steps"]
    assert len(steps) <= 500 < steps[-1] == widget.result.steps


def test_the_matrix_may_be_a_path_and_must_be_square(tmp_path):
    (tmp_path / "wide.csv").write_text("1,2,3\n4,5,6\n")
    with pytest.raises(InvalidArgumentError, match="not square"):
        wb.PowerIterationWidget(tmp_path / "wide.csv")

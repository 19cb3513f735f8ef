import io
import json
from contextlib import closing

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import workbench as wb
from workbench.errors import InvalidArgumentError
from workbench.jupyter.widgets import power_iteration


@pytest.fixture
def widget(monkeypatch):
    monkeypatch.setattr(power_iteration, "_FIRST_PAUSE", 0)
    with closing(wb.PowerIterationWidget()) as widget:
        yield widget


def test_a_step_turns_the_vector_as_the_matrix_does(widget, press):
    press(widget, "step")
    before, after = widget._iteration_document["trail"]
    product = np.array([[3, 2], [-1, 0]]) @ before
    np.testing.assert_allclose(after, product / np.linalg.norm(product))
    assert widget._iteration_document["state"] == "paused"


@pytest.mark.parametrize("name", power_iteration.PRESETS)
def test_every_example_ends_as_numpy_says_it_should(widget, press, name):
    press(widget, "pick", name=name)
    press(widget, "play")
    first, second = sorted(np.linalg.eigvals(power_iteration.PRESETS[name]()), key=abs)[:-3:-1]
    shown = json.loads(json.dumps(widget._iteration_document, allow_nan=False))
    if np.isclose(abs(first), abs(second)):
        assert (shown["state"], widget.result.eigenvalue) == ("failed", None)
    else:
        assert shown["state"] == "converged"
        assert float(shown["estimate"]) == pytest.approx(first.real)
    assert shown["verdict"] == widget.result.reason


def test_a_typed_matrix_runs_on_the_chosen_device(widget, press):
    press(widget, "type", form={"text": (text := "[[1, 0, 0], [0, -9/2, 0], [0, 0, 2]]")})
    press(widget, "place", device="GPU:0")
    press(widget, "play")
    assert widget.result.eigenvalue == pytest.approx(-4.5)
    assert widget.result.graph["y"].device == "/device:GPU:0"
    assert widget._matrix_document["text"] == text
    assert widget._iteration_document["trail"] is None


@pytest.mark.parametrize(
    ("box", "text", "complaint"),
    [
        ("text", "1 2 3\n4 5 6", "square"),
        ("text", "nan", "NaN"),
        ("text", "sqrt(2), 1\n1, 3", "sqrt(2)"),
        ("text", "a,b\n1,2\n3,4\n7,5", "Left out line 1 (the header: a, b)"),
        ("tol", "small", "tol is a relative residual between 0 and 1"),
        ("tol", "0", "tol is a relative residual between 0 and 1"),
        ("maxSteps", "", "max_steps must be a whole number"),
        ("maxSteps", "1,5", "max_steps must be a whole number"),
    ],
)
def test_refused_text_is_kept_and_nothing_runs(widget, press, tmp_path, box, text, complaint):
    press(widget, "step")
    usable = widget._matrix_document[box]
    press(widget, "type", form={box: text})
    press(widget, "play")
    shown = widget._iteration_document
    assert complaint in shown["problem"] and shown["refused"] and shown["steps"] == [1]
    widget.to_svg(tmp_path / "picture.svg")
    assert "λ" not in (tmp_path / "picture.svg").read_text(encoding="utf-8")

    press(widget, "reset")
    press(widget, "place", device="GPU:0")
    press(widget, "step")
    assert (widget._matrix_document[box], widget.result) == (text, None)
    assert complaint in widget._iteration_document["problem"]

    press(widget, "type", form={box: usable})
    press(widget, "play")
    assert widget._iteration_document["problem"] is None
    assert widget.result.eigenvalue == pytest.approx(2)


def test_the_same_text_again_does_not_start_again(widget, press):
    for _ in range(2):
        press(widget, "type", form={"text": "2 1; 1 2", "tol": "1e-3"})
        press(widget, "step")
    assert widget.result.steps == 2


def test_limits_are_given_or_typed_and_outlast_the_matrix(press, monkeypatch):
    monkeypatch.setattr(power_iteration, "_FIRST_PAUSE", 0)
    with closing(wb.PowerIterationWidget(tol=1e-3, max_steps=5)) as widget:
        press(widget, "pick", name="A close race")
        press(widget, "play")
        assert "max_steps=5 " in widget.result.reason and "tol=0.001" in widget.result.reason
        press(widget, "type", form={"maxSteps": "1,000", "tol": ""})
        press(widget, "play")
        assert widget.result.converged and "tol=1e-10" in widget.result.reason


def test_it_says_what_was_left_out_wherever_the_table_came_from(widget, press, tmp_path):
    (tmp_path / "table.csv").write_text(table := "a,b\n3,2\n-1,0\n")
    note = "Left out line 1 (the header: a, b)."
    with closing(wb.PowerIterationWidget(tmp_path / "table.csv")) as given:
        assert given._matrix_document["note"] == note
    press(widget, "type", form={"text": table})
    assert (widget._matrix_document["text"], widget._matrix_document["note"]) == (table, note)
    press(widget, "pick", name="A mirror")
    assert widget._matrix_document["note"] == ""
    press(widget, "upload", table.encode(), name="table.csv")
    assert widget._matrix_document["note"] == note


@pytest.mark.parametrize(
    ("matrix", "estimate"), [(np.float32([[3, 2], [-1, 0]]), "2"), ([[2j, 1], [0, 1]], "2j")]
)
def test_the_eigenvalue_has_no_digits_that_are_noise(press, monkeypatch, matrix, estimate):
    monkeypatch.setattr(power_iteration, "_FIRST_PAUSE", 0)
    with closing(wb.PowerIterationWidget(matrix)) as widget:
        press(widget, "play")
        assert widget._iteration_document["estimate"] == estimate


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
    assert widget._iteration_document["refused"]


def test_pause_and_reset(press, until):
    with closing(wb.PowerIterationWidget([[1, 0], [0, 0.999]])) as widget:
        press(widget, "play", wait=False)
        until(widget, "iteration", lambda shown: shown["steps"])
        press(widget, "pause")
        assert widget._iteration_document["state"] == "paused"
        press(widget, "reset")
        assert (widget._iteration_document["state"], widget.result) == ("ready", None)


def test_a_long_history_is_thinned_and_ends_on_the_last_step(widget, press):
    press(widget, "type", form={"text": "1 0; 0 0.99"})
    press(widget, "play")
    steps = widget._iteration_document["steps"]
    assert len(steps) <= 500 < steps[-1] == widget.result.steps


def test_the_matrix_may_be_a_path_and_must_be_square(tmp_path):
    (tmp_path / "wide.csv").write_text("1,2,3\n4,5,6\n")
    with pytest.raises(InvalidArgumentError, match="not square"):
        wb.PowerIterationWidget(tmp_path / "wide.csv")

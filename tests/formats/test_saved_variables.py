import numpy as np
import pytest

import workbench as wb
from workbench import errors
from workbench.examples.mlp import mlp_training


def test_training_goes_on_where_it_stopped(other, tmp_path):
    training, path = mlp_training(("cpu:0", other.device)), tmp_path / "weights.npz"
    first, second = other.session(training.graph), other.session(training.graph)
    for _ in range(5):
        first.run(training.step)
    first.save_variables(path)
    second.restore_variables(path)
    for _ in range(2):
        fetches = [training.loss, training.step]
        assert first.run(fetches) == second.run(fetches)
    assert np.load(path)["replica1/layer1/w"].shape == (2, 32)


@pytest.fixture
def session():
    with wb.Graph() as g:
        wb.variable(1, name="file"), wb.variable(np.ones(2, "float32"), name="w")
    return wb.Session(g)


def test_unused_variables_are_saved_with_their_initial_values(session, tmp_path):
    session.save_variables(tmp_path / "v.npz")
    assert {name: x.tolist() for name, x in np.load(tmp_path / "v.npz").items()} == {
        "file": 1,
        "w": [1, 1],
    }


def test_saving_does_not_decide_where_a_variable_lives(gpu, tmp_path):
    with wb.Graph() as g:
        v = wb.variable(1.0, name="v")
        with wb.device("gpu:0"):
            y = -v
    session = gpu.session(g)
    session.save_variables(tmp_path / "v.npz")
    assert session.run(y) == -1 and session.explain(y).placement["v"].device.type == "GPU"


def test_a_file_made_by_numpy_with_some_of_the_variables(session, tmp_path):
    np.savez_compressed(tmp_path / "v.npz", w=[2.0, 3.0])
    with pytest.warns(UserWarning, match="no value for 'file'"):
        session.restore_variables(tmp_path / "v.npz")
    assert (session.run("w").tolist(), session.run("w").dtype) == ([2, 3], np.float32)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"w": np.zeros(3)}, r"\(3,\), but the variable is float32 \(2,\)"),
        ({"w": np.zeros(2), "other": 1}, "'other'"),
        ({"w": np.array([None, None])}, "object"),
        ({"w": np.zeros(2, complex)}, "complex128"),
    ],
)
def test_values_that_do_not_fit_change_nothing(session, values, words, tmp_path):
    np.savez(tmp_path / "v.npz", **values)
    with pytest.raises(errors.InvalidArgumentError, match=words):
        session.restore_variables(tmp_path / "v.npz")
    assert session.run("w").tolist() == [1, 1]


def test_damaged_and_missing_files(session, tmp_path):
    path = tmp_path / "v.npz"
    with pytest.raises(errors.NotFoundError):
        session.restore_variables(path)
    session.save_variables(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(errors.InvalidArgumentError, match=r"not a whole \.npz"):
        session.restore_variables(path)

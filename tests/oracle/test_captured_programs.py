"""TensorFlow runs what we save of ordinary NumPy programs, and gets NumPy's results."""

import numpy as np
import pytest

import workbench as wb
from tests.support.arrays import assert_same
from tests.support.numpy_programs import PROGRAMS, leaves
from tests.support.saved_graphs import tensorflow_session


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_tensorflow_runs_a_captured_program(program, suffix, rng, tmp_path):
    arguments, path = PROGRAMS[program](rng), tmp_path / f"graph{suffix}"
    captured = wb.capture(program, *arguments)
    captured.graph.save(path)
    values = [np.copy(x) for x in arguments if not isinstance(x, int)]
    feeds = {tensor.name: x for tensor, x in zip(captured.inputs, values, strict=True)}
    fetches = [tensor.name for tensor in leaves(captured.outputs)]
    with tensorflow_session(path) as theirs:
        results = theirs.run(fetches, feeds), wb.Session(wb.load_graph(path)).run(fetches, feeds)
    for *ours_and_theirs, expected in zip(*results, leaves(program(*arguments)), strict=True):
        for actual in ours_and_theirs:
            assert_same(actual, expected, slack=200)

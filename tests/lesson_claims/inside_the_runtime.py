import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import workbench as wb


def claim_both_runtimes_run_the_same_four_ops(mini_ops, real_ops, Session, mini, trace):
    assert mini_ops == real_ops == ["AddV2", "AddV2", "Exp", "Log"]
    assert_array_equal(Session().run(mini, {"x": np.linspace(-2, 2, 5)}), trace.result)


def claim_the_order_of_the_passes_matters(mini, rewrite, fold, simplify, needed):
    assert "Mul" in [node.op for node in needed(rewrite(rewrite(mini, simplify), fold))]


def claim_the_rule_mends_an_overflow(graph, y, feeds, fixed, heights, slopes):
    assert np.isinf(wb.Session(graph, optimize=False).run(y, feeds)[-1])
    assert_allclose([fixed, heights], [[0, np.log(2), 100]] * 2, atol=1e-6)
    assert_allclose(slopes, [0, 0.5, 1], atol=1e-6)


def claim_the_exercise(solved, logistic, log_p, z):
    assert np.isinf(wb.Session(logistic, optimize=False).run(log_p, {z: [-100, 0, 100]})[0])
    assert_allclose(solved, [-100, -np.log(2), 0], atol=1e-6)

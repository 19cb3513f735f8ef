"""The power iteration, with LAPACK (through numpy.linalg) as the oracle."""

import sys
from fractions import Fraction

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

import workbench as wb
from tests.support.strict_cuda import counts
from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.examples.power_iteration import PowerIteration

pytestmark = pytest.mark.filterwarnings("error")

TEXTBOOK = np.array([[3, 2], [-1, 0]])


def disguised(*blocks):
    """A dense matrix with the eigenvalues of `blocks`."""
    plain = scipy.linalg.block_diag(*blocks)
    basis = np.random.default_rng(7).standard_normal(plain.shape) + 3 * np.eye(len(plain))
    return basis @ plain @ np.linalg.inv(basis)


def cycle(n):
    return scipy.sparse.csr_array((np.ones(n), (np.arange(n), np.roll(np.arange(n), 1))))


def assert_no_answer(result, *words):
    assert (result.converged, result.eigenvalue, result.eigenvector) == (False, None, None)
    for word in words:
        assert word in result.reason


@pytest.mark.parametrize("form", [np.array, scipy.sparse.coo_array, scipy.sparse.csc_matrix])
@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        (TEXTBOOK, 2),
        (-TEXTBOOK, -2),
        ([[-7]], -7),
        (np.eye(3), 1),
        ([[1, -1], [-1, 1]], 2),  # all ones is at right angles to the answer
        ([[True, True], [True, False]], (1 + 5**0.5) / 2),
        (np.full((2, 2), 100, np.int8), 200),
        ([[1, 1e12], [0, 0.5]], 1),  # the residual is tiny long before the estimate is right
        (disguised(3, 3, 1), 3),
        (disguised(-2, [[1, -1], [1, 1]]), -2),
        (disguised(1, -0.99, 0.5), 1),
        (disguised(1 + 2j, 2, -1j), 1 + 2j),
        (TEXTBOOK * 1e300, 2e300),
        (TEXTBOOK * 1e-300, 2e-300),
        (TEXTBOOK * 1e200j, 2e200j),
        (np.zeros((3, 3)), 0),
        (np.eye(50, k=1), 0),
    ],
)
def test_finds_the_dominant_pair(form, matrix, expected):
    result = wb.power_iteration(form(np.array(matrix)))
    assert result.converged
    assert result.eigenvalue == pytest.approx(expected, rel=1e-8, abs=0)
    assert isinstance(result.eigenvalue, complex if np.iscomplexobj(matrix) else float)
    assert np.linalg.norm(result.eigenvector) == pytest.approx(1)
    np.testing.assert_allclose(
        np.array(matrix) @ result.eigenvector,
        expected * result.eigenvector,
        atol=1e-8 * abs(expected),
    )


@pytest.mark.parametrize("seed", range(30))
def test_random_matrices_converge_or_are_explained(seed):
    random = np.random.default_rng(seed)
    matrix = random.standard_normal((n := random.integers(2, 40), n))
    top = max(np.linalg.eigvals(matrix), key=abs)
    result = wb.power_iteration(matrix, max_steps=50_000)
    if top.imag:
        assert_no_answer(result, "complex pair", f"{abs(top):.6g}")
    else:
        assert result.eigenvalue == pytest.approx(top.real, rel=1e-8)


@pytest.mark.parametrize(
    ("dtype", "working"),
    [("float16", "float32"), ("float32", "float32"), ("complex64", "complex64"), (">f8", "f8")],
)
def test_precision_follows_the_matrix(dtype, working):
    result = wb.power_iteration((TEXTBOOK * 20_000).astype(dtype))
    assert result.eigenvalue == pytest.approx(40_000, rel=1e-4)
    assert result.eigenvector.dtype == working


def test_single_precision_at_a_scale_whose_square_overflows():
    result = wb.power_iteration((TEXTBOOK * 1e30).astype("float32"))
    assert result.eigenvalue == pytest.approx(2e30, rel=1e-4)


def test_fractions():
    assert wb.power_iteration([[Fraction(1, 4)]]).eigenvalue == 0.25


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_the_matrix_is_left_alone(form):
    matrix = form(TEXTBOOK * 1e300)
    wb.power_iteration(matrix)
    assert matrix[0, 0] == 3e300


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        ([[0, -1], [1, 0]], ["complex pair", "±1i"]),
        (disguised([[3, -4], [4, 3]], 1, 2), ["complex pair", "3 ± 4i", "size 5"]),
        (disguised([[3, -4], [4, 3]], 1).astype("float32"), ["complex pair"]),
        ([[1, -1e-6], [1e-6, 1]], ["complex pair"]),
        ([[0, 1], [1, 0]], ["tie", "1 and -1"]),
        (disguised(2, -2, -2, 1), ["tie", "2 and -2"]),
        (disguised(2, -2, 1).astype("float32"), ["tie"]),
        (np.diag([2e200, -2e200]), ["tie", "2e+200 and -2e+200"]),
        (np.diag([1j, 1]), ["tie", "1 and 1i"]),
        (cycle(3), ["tie", "1, -0.5 + 0.866025i and -0.5 - 0.866025i"]),
        (cycle(40), ["tie", "36 more"]),
        (disguised([[0, 1], [0, 0]]), ["nilpotent"]),
        ([[0.1, 0.2], [-0.05, -0.1]], ["nilpotent"]),
        (np.full((2, 2), 1.7e308), ["too large"]),
        ([[1e-200, 1], [0, 1e-201]], ["underflow"]),
    ],
)
def test_says_early_why_it_cannot_converge(matrix, words):
    result = wb.power_iteration(matrix)
    assert_no_answer(result, *words)
    assert result.steps <= 64


@pytest.mark.parametrize("size", [2, 3, 6])
def test_a_defective_eigenvalue_is_not_mistaken_for_a_pair(size):
    jordan = np.eye(size) + np.eye(size, k=1)
    assert_no_answer(wb.power_iteration(disguised(jordan, 0.5), max_steps=500), "defective")


def test_a_defective_eigenvalue_is_not_accepted_on_its_residual():
    result = wb.power_iteration([[1, 1], [0, 1]], tol=1e-4)
    assert result.eigenvalue == pytest.approx(1, abs=2e-3)
    assert result.history[150].residual < 1e-4 < 5e-3 < result.history[150].eigenvalue - 1


def test_too_few_steps_forecasts_how_many_more():
    matrix = np.diag([1, 0.9])
    result = wb.power_iteration(matrix, max_steps=10)
    assert_no_answer(result, "Too few steps", "10% smaller")
    assert result.steps == 10
    forecast = int(result.reason.partition("needs about ")[2].split()[0])
    assert forecast == pytest.approx(wb.power_iteration(matrix).steps - 10, rel=0.15)
    assert f"{result.history[-1].eigenvalue:.3f}" not in repr(result)


def test_one_step_is_too_few():
    assert_no_answer(wb.power_iteration(TEXTBOOK, max_steps=1), "Too few steps")


def test_a_tolerance_below_rounding():
    result = wb.power_iteration(disguised(*np.arange(30.0) ** 4), tol=1e-30)
    assert_no_answer(result, "rounding", "out of reach")
    assert result.steps <= 1024


def test_a_million_rows():
    diagonal = np.linspace(-1, 1, 10**6)
    diagonal[123] = -3
    result = wb.power_iteration(scipy.sparse.diags_array(diagonal))
    assert result.eigenvalue == pytest.approx(-3)
    assert result.eigenvector[123] == pytest.approx(1)


def test_a_large_matrix_with_no_gap_is_given_up_early():
    laplacian = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(40_000, 40_000))
    result = wb.power_iteration(laplacian)
    assert_no_answer(result, "would not be enough")
    assert result.steps <= 1024


def test_a_large_cycle_is_given_up_early():
    result = wb.power_iteration(cycle(100_000), max_steps=1000)
    assert_no_answer(result, "not falling", "tie")
    assert result.steps <= 256


def test_a_tie_is_named_even_if_the_steps_run_out_first():
    diagonal = np.r_[2, -2, np.linspace(0, 1.9, 500)]
    assert_no_answer(wb.power_iteration(np.diag(diagonal), max_steps=10), "tie", "2 and -2")


def test_a_large_matrix_whose_leader_emerges_late_is_not_given_up():
    diagonal = np.linspace(0, 1, 100_000)
    diagonal[0] = 1.03
    result = wb.power_iteration(scipy.sparse.diags_array(diagonal), max_steps=1200)
    assert result.eigenvalue == pytest.approx(1.03)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([], "empty"),
        (np.zeros((0, 0)), "empty"),
        ([1, 2], r"shape \(2,\)"),
        (None, r"shape \(\)"),
        ([[1, 2]], "not square"),
        ([[1, 2], [3]], "equal length"),
        ([["1", "2"], ["3", "4"]], "must hold numbers"),
        ([[1, 2], [np.nan, 4]], "NaN in row 2, column 1"),
        (scipy.sparse.csr_array([[0, 0], [0, np.inf]]), "infinity in row 2, column 2"),
        (np.ma.masked_equal(np.eye(2), 0), "masked"),
        ("matrix.csv", "load_matrix"),
    ],
)
def test_refuses_what_is_not_a_finite_square_matrix(matrix, message):
    with pytest.raises(InvalidArgumentError, match=message):
        wb.power_iteration(matrix)


@pytest.mark.parametrize(
    ("option", "value"),
    [("tol", 0), ("tol", 1), ("tol", np.nan), ("tol", "x"), ("max_steps", 0), ("max_steps", 2.5)],
)
def test_refuses_bad_options(option, value):
    with pytest.raises(InvalidArgumentError, match=option):
        wb.power_iteration(TEXTBOOK, **{option: value})


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_on_a_gpu_only_scalars_cross_each_step(form, gpu):
    matrix = form(np.diag(np.arange(1.0, 11)))
    result = wb.power_iteration(matrix, device=gpu.device, **gpu.options)
    assert result.eigenvalue == pytest.approx(10)
    warm = [span for span in result.trace.spans if span.step > 0]
    assert {span.nbytes for span in warm if span.kind == "copy"} == {8}
    assert all("GPU" in span.device for span in warm if span.kind == "op")


@pytest.mark.parametrize("gpu", ["cupy stand-in"], indirect=True)
@pytest.mark.parametrize(
    ("form", "jit"), [(np.array, False), (scipy.sparse.csr_array, False), (np.array, True)]
)
def test_no_round_trip_to_the_host_between_checks(form, jit, gpu):
    matrix = form(np.diag([1, 0.99]))
    with PowerIteration(matrix, device=gpu.device, jit=jit, **gpu.options) as iteration:
        while len(iteration.history) < 64:
            iteration.advance()
        before = counts.copy()
        iteration.step()
        one_step, before = counts - before, counts.copy()
        while len(iteration.history) < 80:
            iteration.step()
        before = counts.copy()
        assert iteration.advance().step == 96
        stride = counts - before
    assert (stride["downloads"], stride["uploads"], stride["captures"]) == (1, 0, 0)
    assert stride["syncs"] == 2 < one_step["syncs"]  # for the copy, and for the end of the run
    assert stride["graph launches"] == jit


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("matrix", "max_steps"),
    [
        (np.diag([1, 0.7]), 1000),
        (np.diag([1j, 0.6]), 1000),
        (np.diag([1, 0.9]), 37),
        (np.eye(25, k=1), 1000),
        (np.diag([2, -2, 1]), 1000),
    ],
)
def test_strides_give_the_history_of_single_steps(matrix, max_steps, form, gpu):
    single = wb.power_iteration(form(matrix), max_steps=max_steps, gpus=0)
    result = wb.power_iteration(form(matrix), max_steps=max_steps, device=gpu.device, **gpu.options)
    assert (result.steps, result.reason) == (single.steps, single.reason)
    np.testing.assert_allclose(result.history, single.history, 1e-6, 1e-14)
    assert len(result.graph) == len(single.graph)
    if single.converged:
        np.testing.assert_allclose(result.eigenvector, single.eigenvector, atol=1e-9)


@pytest.mark.parametrize("gpu", ["cupy stand-in"], indirect=True)
def test_a_sparse_matrix_is_uploaded_once(gpu, monkeypatch):
    sparse, made = sys.modules["cupyx.scipy.sparse"], []
    upload = sparse.csr_matrix
    monkeypatch.setattr(sparse, "csr_matrix", lambda matrix: made.append(1) or upload(matrix))
    matrix = scipy.sparse.diags_array([1, 0.7])
    assert wb.power_iteration(matrix, device=gpu.device, **gpu.options).steps > 48
    assert len(made) == 1


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_every_device_reaches_the_same_verdict(form, target):
    def run(matrix):
        options = {"device": target.device, "soft_placement": False, **target.options}
        return wb.power_iteration(form(matrix), **options)

    assert run(-TEXTBOOK.astype("float32")).eigenvalue == pytest.approx(-2, rel=1e-4)
    assert run(TEXTBOOK * 1j).eigenvalue == pytest.approx(2j)
    assert run(np.eye(3, k=1)).eigenvalue == 0
    assert_no_answer(run(np.diag([1, -1])), "tie")


def test_the_history_is_whole_and_the_trace_is_bounded():
    result = wb.power_iteration(np.diag([1, 0.9]))
    assert [step.step for step in result.history] == list(range(1, result.steps + 1))
    assert result.steps > 100
    assert {span.step for span in result.trace.spans} == set(range(20))
    assert result.graph["y"].op == "MatMul"


def test_the_result_reads_well():
    lines = repr(wb.power_iteration(TEXTBOOK)).splitlines()
    assert lines[:2] == ["eigenvalue   2", "eigenvector  [ 0.8944 -0.4472]"]


def test_stepping_by_hand():
    with PowerIteration(TEXTBOOK) as iteration:
        with pytest.raises(FailedPreconditionError, match="step"):
            iteration.result()
        x = iteration.vector()
        y = TEXTBOOK @ x
        step = iteration.step()
        assert step.eigenvalue == pytest.approx(x @ y)
        assert step.residual == pytest.approx(np.linalg.norm(y - (x @ y) * x) / np.linalg.norm(y))
        np.testing.assert_allclose(iteration.vector(), y / np.linalg.norm(y))
        assert not iteration.done
        assert_no_answer(iteration.result(), "stopped")
    with pytest.raises(FailedPreconditionError):
        iteration.step()


@pytest.mark.parametrize(
    ("matrix", "tol", "printed"),
    [
        (np.float32(TEXTBOOK), None, "2"),
        (TEXTBOOK, 1e-3, "2"),
        ([[2j, 1], [0, 1]], None, "2j"),
        (np.complex64([[1 + 2j, 1], [0, 1]]), None, "1+2j"),
        ([[1, 1], [1, 0]], None, "1.618034"),
    ],
)
def test_the_printed_eigenvalue_has_no_digits_that_are_noise(matrix, tol, printed):
    assert repr(wb.power_iteration(matrix, tol=tol)).split()[1] == printed


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("tol", [None, 1e-3])
def test_every_printed_digit_is_lapacks(dtype, tol):
    random = np.random.default_rng(3)
    for size in (2, 3, 5, 12, 40):
        matrix = random.uniform(0, 1, (size, size)).astype(dtype)
        printed = repr(wb.power_iteration(matrix, tol=tol)).split()[1]
        exact = np.linalg.eigvals(matrix.astype(float)).real.max()
        assert abs(float(printed) - exact) <= 10.0 ** -len(printed.partition(".")[2])


def test_resting_on_a_smaller_eigenvalue_is_no_answer():
    """The start has almost no part along the one eigenvector that is ahead of all the others."""
    diagonal = np.ones(200_000, "float32")
    diagonal[0] = 1.001
    result = wb.power_iteration(scipy.sparse.diags_array(diagonal))
    assert result.eigenvalue is None and "0.1% away" in result.reason
    assert wb.power_iteration(np.diag(diagonal[:3]), max_steps=10**5).converged


def test_the_advice_for_a_tol_out_of_reach_is_a_larger_one():
    reason = wb.power_iteration(np.float32([[2, 1], [0, 2]])).reason
    assert reason.startswith("The estimate keeps moving") and "tol of 2e-05 or more" in reason

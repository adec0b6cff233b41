"""Drawing matrices, and the truth about estimated clusters."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import ar1_matrix, random_covariance

import postclust as pc
from postclust.simulate import matrix_normal, truth

DENSE = random_covariance(np.random.default_rng(0), 4)
BANDED = np.eye(4) + 0.4 * (np.eye(4, k=1) + np.eye(4, k=-1))
FULL = np.array([[2.0, -0.9], [-0.9, 1.0]])


@pytest.mark.parametrize(
    ("cov", "sigma", "row_cov", "U"),
    [
        (4, 4 * np.eye(2), None, np.eye(4)),
        ([1, 9], np.diag([1, 9]), pc.CompoundSymmetry(2, 0.6), 1.4 * np.eye(4) + 0.6),
        (FULL, FULL, pc.CompoundSymmetry(1, -0.3), 1.3 * np.eye(4) - 0.3),
        (FULL, FULL, pc.AR1(-0.8), ar1_matrix(4, -0.8)),
        (FULL, FULL, [1, 2, 3, 4], np.diag([1, 2, 3, 4])),
        (FULL, FULL, DENSE, DENSE),
        (1.0, np.eye(2), sparse.csr_array(BANDED), BANDED),
    ],
)
def test_draws_have_the_kronecker_covariance(cov, sigma, row_cov, U):
    rng, mean, count = np.random.default_rng(0), np.arange(8).reshape(4, 2), 1500
    draws = np.array([matrix_normal(mean, cov, row_cov, rng) - mean for _ in range(count)])
    draws, expected = draws.reshape(count, 8), np.kron(U, sigma)
    variances = expected.diagonal()
    stderr = np.sqrt((np.outer(variances, variances) + expected**2) / count)
    assert np.all(np.abs(draws.T @ draws / count - expected) < 4.5 * stderr)
    assert np.all(np.abs(draws.mean(axis=0)) < 4.5 * np.sqrt(variances / count))


def test_a_million_dependent_rows_need_no_square_matrix():
    series = matrix_normal(np.zeros((1_000_000, 1)), row_cov=pc.AR1(0.9))[:, 0]
    assert np.corrcoef(series[1:], series[:-1])[0, 1] == pytest.approx(0.9, abs=0.005)
    shared = matrix_normal(np.zeros((1_000_000, 1)), row_cov=pc.CompoundSymmetry(1, 0.75))
    assert shared.std() == pytest.approx(0.5, abs=0.005)


def test_seeds_repeat_and_cov_is_matched_by_name():
    mean = pd.DataFrame(np.zeros((5, 2)), columns=["a", "b"])
    drawn = matrix_normal(mean, pd.Series({"b": 9.0, "a": 1.0}), random_state=3)
    np.testing.assert_array_equal(drawn, matrix_normal(mean.to_numpy(), [1, 9], random_state=3))
    assert not np.array_equal(drawn, matrix_normal(mean, [1, 9], random_state=4))
    assert not mean.to_numpy().any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mean": np.zeros(3)}, "mean must be 2-dimensional"),
        ({"mean": [[0, np.nan]]}, "mean has NaN"),
        ({"mean": np.broadcast_to(0.0, (10**9, 100))}, "past the limit"),
        ({"cov": [[1, 2], [2, 1]]}, "cov must be positive"),
        ({"cov": "median"}, "cov must be a known"),
        ({"row_cov": np.eye(4)}, "row_cov must be"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        matrix_normal(**{"mean": np.zeros((3, 2))} | arguments)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-20, 0), (0.1, 1e8)])
@pytest.mark.parametrize(
    ("labels", "b", "features", "null", "detected"),
    [
        ([0, 0, 1, 1, 2, 2], 1, None, False, True),
        ([0, 0, 1, 1, 2, 2], 1, 1, True, True),
        ([0, 0, 1, 1, 2, 2], "rest", 1, False, True),
        ([0, 0, 1, 2, 2, 2], 1, None, False, False),
        ([0, 0, 1, 1, 1, 1], 1, None, False, False),
        ([0, 1, 2, 2, 2, 2], 1, None, True, False),
        ([0, 1, 0, 1, 0, 1], 1, None, True, False),
    ],
)
def test_truth(labels, b, features, null, detected, scale, offset):
    mean = np.repeat([[0, 0.7], [3, 0.7], [1, 2]], 2, axis=0) * scale + offset
    assert truth(mean, labels, 0, b, features) == {"null": null, "detected": detected}

"""On awkward random inputs, k-means gives a clear error or a coherent result.

Set POSTCLUST_CASES to run a longer campaign.
"""

import os

import numpy as np
import pytest
from support import assert_is_coherent, random_covariance

import postclust as pc

pytestmark = pytest.mark.filterwarnings("ignore::postclust.ConvergenceWarning")
CASES = int(os.environ.get("POSTCLUST_CASES", "1500"))
REFUSALS = "distinct row|too few rows|variance is 0|out of all proportion|rescale it"


def pick(rng, *options):
    return options[rng.integers(len(options))]


def awkward_data(rng):
    n, q = pick(rng, 2, 3, 5, 9, 30, 70, 300), pick(rng, 1, 1, 2, 3, 9, 30, 100)
    X = pick(rng, rng.standard_normal, rng.standard_cauchy, rng.standard_exponential)((n, q))
    X += rng.integers(3, size=(n, 1)) * pick(rng, 0, 0, 3, 1e3, 1e8)
    X = pick(rng, X, X, np.round(X), np.round(X, 1), 1.0 * (X > 0), X[rng.integers(n // 2, size=n)])
    X[:, -1] = pick(rng, X[:, -1], X[:, -1], 0.3, X[:, 0], X[:, 0] + 1e-7 * X[:, -1])
    X *= pick(rng, 1, 1, 10.0 ** rng.integers(-8, 8, q))
    return (X + pick(rng, 0, 0, 1e9)) * pick(rng, 1, 1, 1e-30, 1e30)


def awkward_options(rng, X):
    n, q = X.shape
    scale = (X.var() or 1.0) * pick(rng, 1, 1, 1e-12, 1e12)
    holdout = pc.estimate_covariance(X[rng.integers(n, size=pick(rng, 2, q + 1, 3 * q + 2))])
    return {
        "features": pick(rng, None, int(rng.integers(q)), rng.permutation(q)[:2]),
        "cov": pick(rng, None, None, scale, scale * random_covariance(rng, q), holdout, "median"),
        "row_cov": pick(rng, None, None, pc.AR1(pick(rng, -0.99, 0.999)), rng.lognormal(0, 3, n)),
        "conditioning": pick(rng, "labels", "labels", "path"),
        "rtol": pick(rng, 1e-3, 1e-3, 0.5, 0),
        "budget": pick(rng, 1, 50, 300),
    }


def check(seed):
    rng = np.random.default_rng(seed)
    X = awkward_data(rng)
    k = int(min(len(X), pick(rng, 2, 2, 3, 4, 9)))
    init = pick(rng, "k-means++", "random", rng.permutation(len(X))[:k])
    model = pc.KMeans(k, init, pick(rng, 1, 1, 3), pick(rng, 1, 300, 300), seed).fit(X)
    assert len(np.unique(model.labels_)) == k
    result = model.test(0, pick(rng, 1, "rest"), **awkward_options(rng, X))
    assert_is_coherent(result)


@pytest.mark.parametrize("first", range(0, CASES, 250))
def test_a_clear_error_or_a_coherent_result(first):
    refusals = []
    for seed in range(first, first + 250):
        try:
            check(seed)
        except ValueError as error:
            refusals.append(str(error))
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error
    assert len(refusals) < 125
    for message in refusals:
        assert any(reason in message for reason in REFUSALS.split("|")), message

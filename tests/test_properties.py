"""On awkward random inputs, tests and summaries give a clear error or a coherent result.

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


def awkward_kmeans(rng, X):
    k = int(min(len(X), pick(rng, 2, 2, 3, 4, 9)))
    init = pick(rng, "k-means++", "random", rng.permutation(len(X))[:k])
    model = pc.KMeans(k, init, pick(rng, 1, 1, 3), pick(rng, 1, 300, 300), rng).fit(X)
    assert len(np.unique(model.labels_)) == k
    return model


def check_test(rng):
    X = awkward_data(rng)
    model = awkward_kmeans(rng, X)
    assert_is_coherent(model.test(0, pick(rng, 1, "rest"), **awkward_options(rng, X)))


def check_summary(rng):
    X = awkward_data(rng)[:, :9]
    options = awkward_options(rng, X) | {"budget": 20}
    if rng.random() < 0.5:
        model = awkward_kmeans(rng, X)
    else:
        linkage = pick(rng, "ward", "single", "average")
        model = pc.AgglomerativeClustering(min(len(X), pick(rng, 1, 2, 4)), linkage).fit(X)
        options |= {"conditioning": "labels"}
    summary = model.summary(**options)
    assert_summary_is_coherent(summary, X, model.labels_)
    # A hold-out sample may be constant where the data are not.
    if len(summary.clusters) > 1 and not isinstance(options["cov"], pc.CovarianceEstimate):
        varies = np.ptp(X[:, summary["feature"].astype(int)], axis=0) > 0
        assert not np.isnan(summary["pvalue"][varies]).any()


def check_summary_of_labels(rng):
    X = awkward_data(rng)
    labels = pick(rng, rng.integers(-1, 4, len(X)), np.argsort(np.argsort(X[:, 0])) * 3 // len(X))
    labels[:2] = 0, 1
    clusters = pc.from_labels(X, labels)
    clusters = clusters.merge() if rng.random() < 0.3 else clusters
    data = pick(rng, X, np.column_stack([labels, 1e-20 * rng.random(len(X)) + labels % 2]))
    summary = clusters.summary(data=data)
    assert_summary_is_coherent(summary, data, clusters.labels_)
    if len(summary.clusters) > 1:
        varies = np.ptp(data[labels >= 0], axis=0) > 1e-6 * np.abs(data).max(axis=0)
        assert not np.isnan(summary["pvalue"][varies]).any()


def assert_summary_is_coherent(summary, X, labels):
    X = X[:, summary["feature"].astype(int)]
    for name in summary.clusters:
        rows = X[labels == name]
        assert np.all(summary[f"size_{name}"] == len(rows))
        assert np.all(
            np.abs(summary[f"mean_{name}"] - rows.mean(axis=0)) <= 1e-12 * np.abs(X).max(0)
        )
        assert np.all(np.isnan(summary[f"std_{name}"]) == (len(rows) == 1))
    tested = summary[~np.isnan(summary["pvalue"])]
    assert np.all(
        (tested["pvalue"] <= tested["adjusted_pvalue"] * (1 + 1e-12)) & (tested["pvalue"] <= 1)
    )
    assert np.isfinite(tested["log_pvalue"]).all()
    assert 0 <= summary.overall_pvalue <= 1 or not len(tested)
    assert "nan" not in repr(summary)


@pytest.mark.parametrize(
    ("check", "count"),
    [(check_test, CASES), (check_summary, CASES // 5), (check_summary_of_labels, CASES // 10)],
)
def test_a_clear_error_or_a_coherent_result(check, count):
    refusals = []
    for seed in range(count):
        try:
            check(np.random.default_rng(seed))
        except ValueError as error:
            refusals.append(str(error))
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error
    assert len(refusals) < 0.4 * count
    for message in refusals:
        assert any(reason in message for reason in REFUSALS.split("|")), message

"""Null p-values after k-means are uniform or conservative, and intervals cover."""

import numpy as np
import pytest
from support import holds_level, is_uniform, random_covariance

import postclust as pc
from postclust.simulate import matrix_normal

RUNS = 1500
STARTS = {
    "path": ({"init": "random"}, "path"),
    "path with restarts": ({"n_init": 2}, "path"),
    "labels": ({}, "labels"),
    "labels with restarts": ({"n_init": 3}, "labels"),
}


def fits(rng, draw, runs=RUNS, n_clusters=3, **options):
    """Fits of fresh data, each with a random pair of its clusters."""
    for _ in range(runs):
        fit = pc.KMeans(n_clusters, random_state=rng, **options).fit(draw())
        yield fit, rng.permutation(n_clusters)[:2].tolist()


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("features", [None, 1, [0, 2]])
@pytest.mark.parametrize("row_cov", [None, pc.AR1(0.9)])
def test_uniform_with_known_covariance(start, features, row_cov):
    rng, (options, conditioning) = np.random.default_rng(1), STARTS[start]
    cov = random_covariance(rng, 4)

    def draw():
        return matrix_normal(np.zeros((40, 4)), cov=cov, row_cov=row_cov, random_state=rng)

    results = [
        fit.test(*pair, features, cov=cov, row_cov=row_cov, conditioning=conditioning)
        for fit, pair in fits(rng, draw, 800, **options)
    ]
    assert is_uniform([result.pvalue for result in results])
    assert not is_uniform([result.naive_pvalue for result in results])


@pytest.mark.parametrize("conditioning", ["path", "labels"])
@pytest.mark.parametrize(("q", "features"), [(20, None), (1, 0)])
def test_uniform_with_a_holdout_sample(conditioning, q, features):
    rng = np.random.default_rng(2)
    root = np.linalg.cholesky(random_covariance(rng, q)).T
    exact, plugged_in = [], []
    for fit, pair in fits(rng, lambda: rng.normal(size=(50, q)) @ root):
        estimate = pc.estimate_covariance(rng.normal(size=(50 if q > 1 else 4, q)) @ root)
        for pvalues, cov in [(exact, estimate), (plugged_in, estimate.matrix)]:
            pvalues.append(fit.test(*pair, features, cov=cov, conditioning=conditioning).pvalue)
    assert is_uniform(exact)
    assert not holds_level(np.array(plugged_in) <= 0.05)


def test_one_feature_of_several_with_a_holdout_sample():
    rng = np.random.default_rng(7)

    def draw(n=40):
        return real_clusters(rng, n, 6, 0.5)[0][:, 3:]

    found = fits(rng, draw)
    results = [fit.test(*pair, 0, cov=pc.estimate_covariance(draw(100))) for fit, pair in found]
    assert holds_level([result.pvalue <= 0.05 for result in results])


@pytest.mark.parametrize("conditioning", ["path", "labels"])
@pytest.mark.parametrize("row_cov", [None, pc.AR1(0.6), pc.CompoundSymmetry(2.0, 1.5)])
def test_default_covariance_holds_its_level_on_correlated_features(conditioning, row_cov):
    rng = np.random.default_rng(3)
    scales = np.geomspace(0.1, 10, 5)
    cov = (0.7 + 0.3 * np.eye(5)) * np.outer(scales, scales)

    def draw():
        return matrix_normal(np.zeros((80, 5)), cov=cov, row_cov=row_cov, random_state=rng)

    rejected = [
        [
            fit.test(*pair, cov=cov, row_cov=row_cov, conditioning=conditioning).pvalue <= 0.05
            for cov in [None, "isotropic"]
        ]
        for fit, pair in fits(rng, draw, 1000)
    ]
    default, isotropic = np.transpose(rejected)
    assert holds_level(default)
    assert not holds_level(isotropic)


def real_clusters(rng, n, q, correlation):
    """Three clusters that differ on the first half of the features, and their means."""
    means = np.zeros((n, q))
    means[:, : q // 2] = (np.arange(n) % 3 - 1)[:, None] * 5 / np.sqrt(q // 2)
    shared = np.sqrt(correlation) * rng.normal(size=(n, 1))
    return means + shared + np.sqrt(1 - correlation) * rng.normal(size=(n, q)), means


@pytest.mark.parametrize("shape", [(90, 10), (45, 120)])
@pytest.mark.parametrize("correlation", [0, 0.5])
def test_null_feature_among_real_clusters(shape, correlation):
    rng = np.random.default_rng(4)
    found = fits(rng, lambda: real_clusters(rng, *shape, correlation)[0], 1000)
    assert holds_level([fit.test(*pair, shape[1] - 1).pvalue <= 0.05 for fit, pair in found])


@pytest.mark.parametrize("source", ["known", "default", "holdout"])
@pytest.mark.parametrize("conditioning", ["path", "labels"])
def test_intervals_cover(source, conditioning):
    rng, missed, naive_missed = np.random.default_rng(5), [], []
    for _ in range(1000):
        X, means = real_clusters(rng, 45, 4, 0.3)
        X -= 0.6 * means
        fit, cov = pc.KMeans(3, random_state=rng).fit(X), 0.3 + 0.7 * np.eye(4)
        if source == "holdout":
            cov = pc.estimate_covariance(rng.multivariate_normal(np.zeros(4), cov, size=30))
        result = fit.test(
            0, 1, 0, cov=None if source == "default" else cov, conditioning=conditioning
        )
        truth = 0.4 * (means[fit.labels_ == 0, 0].mean() - means[fit.labels_ == 1, 0].mean())
        low, high = result.confidence_interval(0.95)
        assert low <= result.difference <= high
        assert low <= 0 <= high or result.pvalue < 0.05
        missed.append(not low <= truth <= high)
        naive_missed.append(abs(1 - truth / result.difference) * abs(result.statistic) > 1.96)
    assert holds_level(missed)
    assert not holds_level(naive_missed)


@pytest.mark.parametrize("conditioning", ["path", "labels"])
@pytest.mark.parametrize("q", [1, 2, 5])
@pytest.mark.parametrize("step", [1, np.float32(0.1)])
def test_ties_in_likert_data_make_no_small_pvalues(conditioning, q, step):
    rng = np.random.default_rng(6)
    found = fits(rng, lambda: rng.integers(1, 6, size=(60, q), dtype=np.int8) * step, 1000)
    results = [fit.test(*pair, conditioning=conditioning) for fit, pair in found]
    for level in [0.05, 0.001]:
        assert holds_level([result.pvalue <= level for result in results], level)
    tied = [result for result in results if "tie" in result.note]
    assert tied
    assert all(result.pvalue == 1 for result in tied)

"""Null p-values after k-means are uniform or conservative, and intervals cover."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from support import holds_level, is_uniform, random_covariance

import postclust as pc
from postclust.simulate import matrix_normal

errors = runpy.run_path(Path(__file__).parents[1] / "benches" / "designs.py")["errors"]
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
    tied = [result for result in results if "set to 1" in result.note]
    assert tied
    assert all(result.pvalue == 1 for result in tied)


@pytest.mark.parametrize(
    ("design", "method", "measures", "runs"),
    [
        ("a far third cluster", "k-means", "feature missed", 200),
        ("a far third cluster", "log-euclidean", "feature", 150),
        ("a far third cluster, in the hold-out too", "k-means", "feature", 200),
        ("a far third cluster, in the hold-out too", "single", "feature", 500),
        ("a far cluster, 45 × 24", "ward", "some feature rest", 300),
        ("the widest cluster, split", "k-means", "joint feature", 200),
        ("30 wide rows against 270", "k-means", "feature", 400),
        ("two groups beside a quiet majority", "k-means", "feature", 100),
        ("opposite correlations", "ward", "feature rest", 300),
        ("opposite correlations, 6 columns, K = 6", "average", "rest", 200),
        ("opposite correlations, 6 columns, K = 6", "ward", "FDR", 150),
        ("cut in two, beside quiet populations", "k-means", "feature", 300),
        ("exponential, 150 × 1, K = 4", "average", "feature rest", 500),
        ("rare genes", "k-means", "FDR", 25),
        ("one value of 50", "average", "joint feature", 200),
        ("lognormal", "k-means", "joint feature", 150),
        ("lognormal, 1,000 × 1, K = 2", "complete", "feature", 100),
        ("t₃", "single", "joint feature", 200),
        ("multivariate t₅", "average", "joint feature", 200),
        ("10 yes/no answers", "k-means", "joint feature", 150),
        ("yes/no beside 3 Gaussians, K = 2", "k-means", "joint feature", 150),
        ("yes/no beside 3 Gaussians, K = 3", "ward", "joint rest", 300),
        ("yes/no beside 3 Gaussians, K = 3", "complete", "FDR", 150),
        ("2 Likert items, 1,000 rows", "ward", "joint", 100),
        ("each row twice", "ward", "joint", 400),
        ("a bootstrap resample", "ward", "joint", 400),
        ("a hold-out of 8 rows", "k-means", "some feature", 500),
        ("AR(1), a far third cluster", "k-means", "feature missed", 200),
        ("windows of 30, step 1", "k-means", "joint feature", 150),
    ],
)
def test_the_default_holds_its_level_on_awkward_data(design, method, measures, runs):
    rng = np.random.default_rng(8)
    found = [errors(rng, design, method, measures.split()) for _ in range(runs)]
    for measure in measures.split():
        wrong = [run[measure] for run in found if measure in run]
        assert len(wrong) > runs / 2
        assert holds_level(wrong), measure


def test_that_check_fails_the_naive_pvalue():
    rng = np.random.default_rng(8)
    found = [errors(rng, "lognormal", "k-means", ["joint"], naive=True) for _ in range(50)]
    assert not holds_level([run["joint"] for run in found])

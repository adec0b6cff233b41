"""The numerical route against exact sets, and its calibration."""

import numpy as np
import pytest
from support import (
    ar1_matrix,
    assert_is_coherent,
    blobs,
    holds_level,
    is_uniform,
    line,
    random_covariance,
)

import postclust as pc

WARD = pc.AgglomerativeClustering(3)


def ward(X):
    return pc.AgglomerativeClustering(3).fit(X).labels_


def halves(X):
    """Splits the first principal component of the standardised data at its mean."""
    scaled = (X - X.mean(0)) / X.std(0)
    scores = scaled @ np.linalg.eigh(scaled.T @ scaled)[1][:, -1]
    return scores * scores[0] < 0


def errors(exact_method, features, cases):
    """Errors of the log p-value, and their stated sizes, from no clusters to far-apart ones."""
    rng, found = np.random.default_rng(0), []
    for case in range(cases):
        X = blobs(rng, 40, 2 + case % 3, separation=[0, 3, 6, 12, 40][case % 5])
        options = {"features": features, "cov": 1.0}
        exact = exact_method.fit(X).test(0, "rest", rtol=0, **options)
        result = pc.CustomClustering(exact_method.fit_predict).fit(X).test(0, "rest", **options)
        found.append((result.log_pvalue - exact.log_pvalue, result._outcome.relative_error))
    return np.abs(found).T


@pytest.mark.parametrize("features", [None, 0])
def test_ward_as_a_black_box_is_within_two_percent(features):
    error, _ = errors(WARD, features, 40)
    assert np.mean(error <= np.log(1.02)) >= 0.95


@pytest.mark.parametrize("features", [None, 0])
def test_stderr_covers_the_error_on_ragged_sets(features):
    error, stated = errors(pc.KMeans(3), features, 60)
    assert holds_level(error > 2 * stated)
    assert np.median(stated) < 0.03


@pytest.mark.parametrize("features", [None, [0, 2], 1])
@pytest.mark.parametrize("rows", ["independent", "compound", "ar1", "variances", "dense"])
@pytest.mark.parametrize("form", ["default", "matrix", "holdout"])
def test_every_covariance_agrees_with_the_exact_test(form, rows, features):
    rng = np.random.default_rng(1)
    X = blobs(rng, 30, 3, separation=6)
    cov = {
        "default": None,
        "matrix": random_covariance(rng, 3),
        "holdout": pc.estimate_covariance(rng.normal(size=(25, 3))),
    }[form]
    row_cov = {
        "independent": None,
        "compound": pc.CompoundSymmetry(1.0, 0.3),
        "ar1": pc.AR1(0.6),
        "variances": rng.uniform(0.5, 2, 30),
        "dense": random_covariance(rng, 30),
    }[rows]
    options = {"features": features, "cov": cov, "row_cov": row_cov}
    exact = pc.KMeans(2).fit(X).test(0, 1, rtol=0, **options)
    result = pc.CustomClustering(pc.KMeans(2)).fit(X).test(0, 1, **options)
    assert result.statistic == pytest.approx(exact.statistic)
    assert abs(result.pvalue - exact.pvalue) <= 3 * result.stderr


def test_intervals_agree_with_the_exact_ones():
    rng, close = np.random.default_rng(2), []
    for case in range(30):
        X = blobs(rng, 40, 2, separation=[0, 4, 10][case % 3])
        fits = WARD.fit(X), pc.CustomClustering(ward).fit(X)
        exact, found = (np.array(f.test(0, 1, 0, cov=1.0).confidence_interval()) for f in fits)
        close.append(np.abs(found - exact).max() <= 0.02 * np.ptp(exact))
    assert holds_level(np.logical_not(close))


def test_data_that_cannot_be_clustered_are_outside_the_set():
    X = blobs(np.random.default_rng(3), 30, 2)
    labels = np.arange(30) % 2
    z, moved = line(X, labels, 0, 1, np.eye(2), features=0)
    low, high = sorted(moved(t)[0, 0] for t in (z - 0.3, z + 0.5))
    fit = pc.CustomClustering(lambda Y: labels if low < Y[0, 0] < high else None).fit(X)
    np.testing.assert_allclose(fit.test(0, 1, 0, cov=1.0).truncation - z, [[-0.3, 0.5]], atol=2e-3)


@pytest.mark.parametrize("budget", [None, 20, 57, 700])
@pytest.mark.parametrize("features", [None, 0])
def test_the_budget_caps_the_reclusterings_with_intervals_included(budget, features):
    calls = []
    X = blobs(np.random.default_rng(4), 30, 2)
    fit = pc.CustomClustering(lambda Y: calls.append(1) or ward(Y)).fit(X)
    calls.clear()
    fit.test(0, 1, features, rtol=0, budget=budget)
    # Intervals take their quarter only if they need it.
    assert (0.98 if features is None else 0.73) * (budget or 200) <= len(calls) <= (budget or 200)


def test_a_loose_tolerance_saves_reclusterings():
    calls = []
    X = blobs(np.random.default_rng(4), 30, 2)
    fit = pc.CustomClustering(lambda Y: calls.append(1) or ward(Y)).fit(X)
    result = fit.test(0, 1, rtol=0.1)
    assert result.stderr <= 0.1 * result.pvalue
    assert len(calls) < 50


@pytest.mark.parametrize(("scale", "shift"), [(100, 0), (1e-6, 0), (1e6, 0), (1, 1e8)])
@pytest.mark.parametrize("features", [None, 1])
def test_units_do_not_matter(scale, shift, features):
    X = blobs(np.random.default_rng(5), 40, 3)
    expected = pc.CustomClustering(ward).fit(X).test(0, 1, features, cov=1.0)
    result = pc.CustomClustering(ward).fit(X * scale + shift).test(0, 1, features, cov=scale**2)
    assert 0 < expected.pvalue < 1
    assert result.pvalue == pytest.approx(expected.pvalue, rel=1e-5)
    assert result.stderr == pytest.approx(expected.stderr, rel=1e-3)


@pytest.mark.parametrize(("features", "rho"), [(None, 0.0), (0, 0.8)])
def test_null_pvalues_are_uniform_and_intervals_cover(features, rho):
    rng, results = np.random.default_rng(6), []
    root = np.linalg.cholesky(ar1_matrix(20, rho))
    for _ in range(300):
        fit = pc.CustomClustering(halves).fit(root @ rng.normal(size=(20, 3)))
        results.append(fit.test(0, 1, features, cov=1.0, row_cov=pc.AR1(rho), budget=60))
    assert is_uniform([result.pvalue for result in results])
    assert not is_uniform([result.naive_pvalue for result in results])
    if features is not None:
        intervals = [result.confidence_interval() for result in results]
        assert holds_level([not low <= 0 <= high for low, high in intervals])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_tie_never_makes_a_small_pvalue(dtype):
    rng, results = np.random.default_rng(7), []
    method = pc.AgglomerativeClustering(3, linkage="complete")
    for _ in range(150):
        X = rng.integers(1, 6, size=(25, 2))
        fit = pc.CustomClustering(lambda Y: method.fit(Y.astype(dtype)).labels_).fit(X)
        results.append(fit.test(0, 1, cov=2.0, budget=50))
    tied = [result for result in results if "tie" in result.note]
    assert len(tied) > 10
    assert all(result.pvalue == 1 for result in tied)
    assert holds_level([result.pvalue <= 0.05 for result in results])
    assert min(result.pvalue for result in results) > 1e-4


@pytest.mark.parametrize("q", [1, 2])
def test_coarse_data_hold_the_level_and_still_show_real_clusters(q):
    rng, model = np.random.default_rng(9), pc.CustomClustering(pc.KMeans(3))
    fits = (model.fit(rng.normal(size=(80, q)).round()) for _ in range(300))
    pvalues = np.array([fit.test(0, 1, budget=40).pvalue for fit in fits])
    assert holds_level(pvalues <= 0.05)
    assert holds_level(pvalues <= 0.001, 0.001)
    X = rng.binomial(2, 0.5, size=(150, q)) + 8 * (np.arange(150)[:, None] % 3)
    assert pc.CustomClustering(ward).fit(X).test(0, 1, cov=0.5).pvalue < 1e-6


def test_odd_inputs_give_sound_results():
    rng = np.random.default_rng(8)
    for _ in range(100):
        n, q = rng.integers(6, 30), rng.integers(1, 4)
        scale = 10.0 ** rng.integers(-20, 20)
        X = blobs(rng, n, q, separation=rng.choice([0, 5, 1e3, 1e6]))
        X = (X.round() if rng.random() < 0.3 else X) * scale
        if len(np.unique(X, axis=0)) < 3:
            continue
        cov = [None, scale**2 * 10.0 ** rng.integers(-12, 12)][rng.integers(2)]
        options = {"cov": cov, "budget": int(rng.integers(20, 80))}
        result = pc.CustomClustering(ward).fit(X).test(0, 1, [None, 0][rng.integers(2)], **options)
        assert_is_coherent(result)
        if result.df and isinstance(result.difference, float):
            low, high = result.confidence_interval()
            assert low <= result.difference <= high

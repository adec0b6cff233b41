"""Truncation sets after k-means, against the R packages and brute force."""

import numpy as np
import pytest
from support import (
    assert_matches_reference,
    assert_set_is,
    blobs,
    line,
    random_covariance,
    reference,
)

import postclust as pc

pytestmark = pytest.mark.filterwarnings("ignore::postclust.ConvergenceWarning")


@pytest.mark.parametrize("case", reference("kmeans"), ids=lambda case: case["kind"])
def test_values_from_r(case):
    fit = pc.KMeans(case["n_clusters"], init=case["init"], max_iter=case["max_iter"]).fit(case["X"])
    assert fit.labels_.tolist() == case["labels"]
    result = fit.test(
        *case["pair"],
        features=case.get("feature"),
        cov=pc.estimate_covariance(case["Y"]) if "Y" in case else case["cov"],
        row_cov=pc.CompoundSymmetry(**case["row_cov"]) if "row_cov" in case else None,
        conditioning="path",
    )
    assert_matches_reference(result, case)


def lloyd_path(X, init, max_iter):
    """Every step of Lloyd's algorithm: its labels, and those before empty clusters are refilled."""
    centres, path = X[init], []
    while len(path) <= max_iter and not (len(path) > 1 and path[-1][0] == path[-2][0]):
        distances = ((X[:, None] - centres) ** 2).sum(axis=2)
        labels, own = distances.argmin(axis=1), distances.min(axis=1)
        for empty in np.setdiff1d(range(len(init)), labels):
            labels[np.argmax(np.where(np.bincount(labels)[labels] > 1, own, -1))] = empty
        path.append((labels.tolist(), distances.argmin(axis=1).tolist()))
        centres = np.array([X[labels == k].mean(axis=0) for k in range(len(init))])
    return path


def hypothesis(rng, X, k):
    """Random sides, features and covariances, as arguments for `test` and for `line`."""
    n, q = X.shape
    clusters = rng.permutation(k).tolist()
    a, b = clusters[:1], clusters[1 : rng.integers(2, k + 1)]
    features = [None, int(rng.integers(q)), rng.permutation(q)[:2].tolist()][rng.integers(3)]
    U = random_covariance(rng, n) if n < 100 and rng.random() < 0.4 else None
    return a, b, random_covariance(rng, q), features, U


# Small data replay every row, long data their near rows, and wide data their pairwise distances.
SHAPES = [(12, 1), (20, 2), (40, 5), (600, 3), (50, 100)]


@pytest.mark.parametrize("shape", [*SHAPES, (6000, 4)])
@pytest.mark.parametrize("seed", range(8))
def test_path_set_is_where_every_step_repeats(shape, seed):
    rng = np.random.default_rng([seed, *shape])
    k, max_iter = int(rng.integers(2, 6)), [2, 300, 300][seed % 3]
    X = blobs(rng, *shape, k, separation=rng.choice([0, 4, 12] if shape[0] < 1000 else [5, 20]))
    init = rng.permutation(len(X))[:k]
    fit = pc.KMeans(k, init=init, max_iter=max_iter).fit(X)
    path = lloyd_path(X, init, max_iter)
    assert (fit.labels_.tolist(), fit.n_iter_) == (path[-1][0], len(path) - 1)
    a, b, cov, features, U = hypothesis(rng, X, k)
    result = fit.test(a, b, features, cov=cov, row_cov=U, conditioning="path")
    z, at = line(X, fit.labels_, a, b, cov, features, U)
    assert result.statistic == pytest.approx(z, rel=1e-10)
    assert_set_is(result, lambda t: lloyd_path(at(t), init, max_iter) == path, 40 * (len(X) < 999))


@pytest.mark.parametrize("shape", [*SHAPES, (3000, 4)])
@pytest.mark.parametrize(
    "start", [("random", 1), ("k-means++", 1), ("random", 4), ("k-means++", 3)]
)
@pytest.mark.parametrize("seed", range(6))
def test_labels_set_is_where_a_refit_returns_the_labels(shape, start, seed):
    rng = np.random.default_rng([seed, start[1], *shape])
    k = int(rng.integers(2, 6))
    X = blobs(rng, *shape, k, separation=rng.choice([0, 4, 8] if shape[0] < 100 else [0, 3]))
    model = pc.KMeans(k, *start, random_state=seed)
    labels = model.fit(X).labels_
    a, b, cov, features, U = hypothesis(rng, X, k)
    options = {"features": features, "cov": cov, "row_cov": U}
    exact, bounded = model.test(a, b, rtol=0, budget=10**9, **options), model.test(a, b, **options)
    path = model.test(a, b, conditioning="path", rtol=0, **options)
    _, at = line(X, labels, a, b, cov, features, U)

    def selected(t):
        return np.array_equal(model.fit(at(t)).labels_, labels) and model.converged_

    assert_set_is(exact, selected)
    low, high = bounded.pvalue_bounds
    if "comb" in bounded.note:
        for tooth in bounded.truncation.mean(axis=1):
            assert np.any((exact.truncation[:, 0] <= tooth) & (tooth <= exact.truncation[:, 1]))
    else:
        assert low * (1 - 1e-6) <= exact.pvalue <= high * (1 + 1e-6)
    assert high <= low * (1 + 1e-3 if high >= 1e-10 else np.exp(-1e-3 * bounded.log_pvalue))
    assert exact.pvalue_bounds == (exact.pvalue, exact.pvalue)
    for start_t, end_t in np.clip(path.truncation, -1e4, 1e4):
        assert selected((start_t + end_t) / 2)


@pytest.mark.parametrize("seed", range(10))
def test_refilling_an_emptied_cluster_is_part_of_the_event(seed):
    rng = np.random.default_rng(seed)
    X = blobs(rng, 30, 2)
    X[1] = X[0]
    init = [0, 1, 2]
    fit = pc.KMeans(3, init=init).fit(X)
    path, cov = lloyd_path(X, init, 300), np.eye(2)
    assert (fit.labels_.tolist(), path[0][1].count(1)) == (path[-1][0], 0)
    _, at = line(X, fit.labels_, 0, 1, cov)
    result = fit.test(0, 1, cov=cov, conditioning="path")
    assert_set_is(result, lambda t: lloyd_path(at(t), init, 300) == path)
    result = fit.test(0, 1, cov=cov, rtol=0)
    assert_set_is(result, lambda t: lloyd_path(at(t), init, 300)[-1][0] == path[-1][0])


@pytest.mark.parametrize("seed", range(10))
def test_running_out_of_iterations_is_part_of_the_event(seed):
    X = blobs(np.random.default_rng(seed), 80, 2, separation=3)
    model = pc.KMeans(3, init=[0, 1, 2])
    labels = model.set_params(max_iter=model.fit(X).n_iter_).fit(X).labels_
    result = model.test(0, 1, cov=1.0, rtol=0)
    _, at = line(X, labels, 0, 1, np.eye(2))
    assert_set_is(
        result, lambda t: np.array_equal(model.fit_predict(at(t)), labels) and model.converged_
    )

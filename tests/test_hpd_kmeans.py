import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from matrices import (
    LARGE,
    METRICS,
    REFERENCE,
    REFERENCE_MATRICES,
    average_referenced,
    ill_conditioned,
    wishart,
)
from numpy.testing import assert_allclose, assert_array_equal
from peers import PYRIEMANN
from support import assert_is_coherent, assert_same_at_every_simd_level

from postclust import ConvergenceWarning, HPDKMeans, hpd
from postclust._input.matrices import as_subjects

every_metric = pytest.mark.parametrize("metric", METRICS)
every_engine = pytest.mark.parametrize("metric", ["riemannian", "log-euclidean"])
both_fields = pytest.mark.parametrize("is_complex", [False, True])
hard_and_fuzzy = pytest.mark.parametrize("fuzziness", [1.0, 1.3])


def naive_squares(X, centres, metric):
    distance = PYRIEMANN[metric][0]
    return np.transpose([distance(X, np.broadcast_to(C, X.shape)) ** 2 for C in centres])


def naive_memberships(squares, fuzziness):
    if fuzziness == 1:
        return np.eye(squares.shape[1])[squares.argmin(axis=1)]
    shares = ((squares.min(axis=1, keepdims=True) + 1e-300) / (squares + 1e-300)) ** (
        1 / (fuzziness - 1)
    )
    return shares / shares.sum(axis=1, keepdims=True)


def naive_kmeans(X, centres, metric, fuzziness, max_iter):
    """Every distance and exact means at every step. Returns memberships, centres and moves."""
    memberships = naive_memberships(naive_squares(X, centres, metric), fuzziness)
    for moves in range(1, max_iter + 1):
        centres = [PYRIEMANN[metric][1](X, weights) for weights in memberships.T**fuzziness]
        before = memberships
        memberships = naive_memberships(naive_squares(X, centres, metric), fuzziness)
        if np.array_equal(before, memberships) or moves == max_iter:
            return memberships, np.array(centres), moves


@pytest.mark.parametrize("fuzziness", REFERENCE["euclidean_memberships"])
def test_agrees_with_pdkmeans(fuzziness):
    X = REFERENCE_MATRICES
    fit = HPDKMeans(2, "Euclidean", float(fuzziness), init=X[:2], tol=1e-13, max_iter=1000).fit(X)
    expected = REFERENCE["euclidean_memberships"][fuzziness]
    assert_allclose(fit.memberships_, expected, rtol=0, atol=1e-8)


@every_metric
@both_fields
@pytest.mark.parametrize(("d", "clusters", "separation"), [(2, 6, 0.0), (4, 3, 0.5)])
def test_hard_fit_is_naive_lloyd(rng, metric, is_complex, d, clusters, separation):
    X = wishart(rng, 150, d, is_complex, clusters, separation)
    fit = HPDKMeans(clusters, metric, init=range(clusters)).fit(X)
    memberships, centres, moves = naive_kmeans(X, X[:clusters], metric, 1, 100)
    assert_array_equal(fit.memberships_, memberships)
    assert_array_equal(fit.labels_, memberships.argmax(axis=1))
    assert (fit.n_iter_, fit.converged_) == (moves, True)
    assert_allclose(fit.cluster_centers_, centres, atol=1e-9)
    assert fit.cluster_centers_.dtype == X.dtype
    squares = naive_squares(X, centres, metric)
    assert_allclose(fit.transform(X), np.sqrt(squares), atol=1e-8)
    assert fit.inertia_ == pytest.approx(squares.min(axis=1).sum(), rel=1e-9)
    assert_array_equal(fit.predict(X), fit.labels_)
    assert_array_equal(fit.predict_proba(X), fit.memberships_)


@pytest.mark.parametrize(("is_complex", "fuzziness"), [(False, 1), (True, 1), (False, 1.02)])
def test_large_fit_is_naive_lloyd(rng, is_complex, fuzziness):
    X = wishart(rng, 12, LARGE, is_complex, 3, 0.5)
    fit = HPDKMeans(2, fuzziness=fuzziness, init=[0, 3], tol=1e-8).fit(X)
    memberships, centres, _ = naive_kmeans(X, X[[0, 3]], "riemannian", fuzziness, fit.n_iter_)
    assert_allclose(fit.memberships_, memberships, atol=1e-6)
    assert_allclose(fit.cluster_centers_, centres, atol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_skipped_distances_and_unfinished_means_change_no_label(seed):
    rng = np.random.default_rng(seed)
    d, clusters = rng.integers(2, 5), rng.integers(2, 9)
    X = wishart(rng, (600, 1 + seed % 2), d, seed % 3 == 0, 4, rng.uniform(0, 2), d + 1)
    fit, centres = HPDKMeans(clusters, init=range(clusters)).fit(X), X[:clusters]
    for _ in range(fit.n_iter_):
        labels = hpd.pairwise_distances(X, centres).argmin(axis=1)
        centres = np.array([hpd.mean(X[labels == k]) for k in range(clusters)])
    assert_array_equal(fit.labels_, labels)
    assert_array_equal(fit.labels_, hpd.pairwise_distances(X, centres).argmin(axis=1))


@every_metric
@hard_and_fuzzy
def test_every_step_uses_the_metrics_own_mean(rng, metric, fuzziness):
    X, start = wishart(rng, 90, 3, True, 3), wishart(rng, 3, 3, True)
    with pytest.warns(ConvergenceWarning, match="max_iter=2") as caught:
        fit = HPDKMeans(3, metric, fuzziness, init=start, max_iter=2, tol=1e-9).fit(X)
    memberships, centres, _ = naive_kmeans(X, start, metric, fuzziness, 2)
    assert (len(caught), fit.n_iter_, fit.converged_) == (1, 2, False)
    assert_allclose(fit.cluster_centers_, centres, atol=1e-8)
    assert_allclose(fit.memberships_, memberships, atol=1e-7)


@every_metric
@pytest.mark.parametrize("fuzziness", [1.5, 2.0])
def test_fuzzy_fit_is_a_fixed_point(rng, metric, fuzziness):
    X = wishart(rng, 90, 3, False, 3, 1.5, df=30)
    fit = HPDKMeans(3, metric, fuzziness, tol=1e-9, max_iter=1000).fit(X)
    squares = naive_squares(X, fit.cluster_centers_, metric)
    assert_allclose(fit.memberships_, naive_memberships(squares, fuzziness), atol=1e-10)
    assert_allclose(fit.predict_proba(X), fit.memberships_, atol=1e-10)
    assert_array_equal(fit.labels_, fit.memberships_.argmax(axis=1))
    weights = fit.memberships_**fuzziness
    assert fit.inertia_ == pytest.approx((weights * squares).sum())
    means = [hpd.mean(X, column, metric) for column in weights.T]
    assert hpd.distance(means, fit.cluster_centers_).max() < 1e-7


@every_metric
@hard_and_fuzzy
def test_units_and_the_order_of_subjects_do_not_matter(rng, metric, fuzziness):
    X, order = wishart(rng, 80, 4, clusters=3, separation=1.0), rng.permutation(80)
    fit = HPDKMeans(3, metric, fuzziness).fit(X)
    for scale in (1e-12, 1e20):
        scaled = HPDKMeans(3, metric, fuzziness).fit(X * scale)
        assert_array_equal(scaled.labels_, fit.labels_)
        assert_allclose(scaled.memberships_, fit.memberships_, atol=1e-8)
        assert_allclose(scaled.cluster_centers_ / scale, fit.cluster_centers_, atol=1e-7)
    model = HPDKMeans(3, metric, fuzziness, init=X[:3])
    assert_allclose(model.fit(X).memberships_[order], model.fit(X[order]).memberships_, atol=1e-8)


@every_metric
@hard_and_fuzzy
def test_sequences_have_one_mean_a_position(rng, metric, fuzziness):
    X = wishart(rng, 60, 3, True, 2, 1.5)[:, None] * np.array([1, 100])[:, None, None]
    fit = HPDKMeans(2, metric, fuzziness, tol=1e-9).fit(X)
    assert_allclose(fit.cluster_centers_[:, 1], 100 * fit.cluster_centers_[:, 0], atol=1e-7)
    means = [hpd.mean(X[:, 0], weights, metric) for weights in fit.memberships_.T**fuzziness]
    assert_allclose(fit.cluster_centers_[:, 0], means, atol=1e-7)
    assert_array_equal(fit.predict(X), fit.labels_)


@every_engine
def test_fuzziness_just_above_one_is_nearly_hard(rng, metric):
    X = wishart(rng, 60, 3, clusters=3, separation=2.0)
    hard, fuzzy = (HPDKMeans(3, metric, m, init=[0, 1, 2]).fit(X) for m in (1, 1.001))
    assert_allclose(fuzzy.memberships_, hard.memberships_, atol=1e-6)


@every_engine
def test_a_subject_on_centroids_has_memberships_that_sum_to_one(rng, metric):
    X = wishart(rng, 3, 2)
    fit = HPDKMeans(3, metric, 2.0).fit(X)
    assert_allclose(fit.memberships_, np.eye(3), atol=1e-12)
    # A fit never starts from equal centroids, so they are handed to the core directly.
    subjects, centroids = (
        as_subjects(X[rows], "X").read(metric, 1) for rows in ([0, 1], [0, 0, 1])
    )
    assert_array_equal(subjects.memberships(centroids, 2.0, 1), [0.5, 0.5, 0, 0, 0, 1])


@every_engine
def test_merged_centroids_are_reported(rng, metric):
    X = wishart(rng, 60, 28, clusters=2, separation=0.3)
    with pytest.warns(ConvergenceWarning, match="merged.*smaller fuzziness"):
        HPDKMeans(2, metric, 2.0).fit(X)
    assert HPDKMeans(2, metric, 1.02).fit(X).memberships_.max(axis=1).mean() > 0.9


@every_engine
@pytest.mark.parametrize("fuzziness", [1.0, 1.001])
def test_an_emptied_cluster_is_reseeded(rng, metric, fuzziness):
    X = wishart(rng, 50, 2)
    fit = HPDKMeans(4, metric, fuzziness, init=[X[0], X[0] * 1e9, X[1], X[0] * 1e-9]).fit(X)
    assert set(fit.labels_) == {0, 1, 2, 3}
    assert_array_equal(fit.predict(X), fit.labels_)


@every_engine
@hard_and_fuzzy
def test_duplicates_give_k_clusters_or_an_error(rng, metric, fuzziness):
    X = wishart(rng, 3, 2).repeat(10, axis=0)
    for init in ("k-means++", "random", [0, 1, 2]):
        fit = HPDKMeans(3, metric, fuzziness, init=init).fit(X)
        assert_array_equal(np.bincount(fit.labels_), [10, 10, 10])
    with pytest.raises(ValueError, match="distinct"):
        HPDKMeans(4, metric, fuzziness).fit(X)


@every_engine
@pytest.mark.parametrize("fuzziness", [1.0, 1.05])
def test_restarts_keep_the_least_objective(rng, metric, fuzziness):
    # Merging eight tight clusters into five leaves many local optima.
    X = wishart(rng, 120, 3, clusters=8, separation=2.0, df=300)
    model = HPDKMeans(5, metric, fuzziness, "random", max_iter=999)
    inertias = np.array(
        [
            [
                model.set_params(n_init=n_init, random_state=seed).fit(X).inertia_
                for n_init in (1, 2, 8)
            ]
            for seed in range(5)
        ]
    )
    assert (np.diff(inertias) <= 0).all()
    assert inertias[:, -1].mean() < 0.99 * inertias[:, 0].mean()


@every_engine
@hard_and_fuzzy
def test_clusters_are_numbered_by_first_appearance_unless_the_start_is_given(
    rng, metric, fuzziness
):
    X, truth = wishart(rng, 60, 3, clusters=3, separation=3.0, df=50), np.arange(60) % 3
    for seed in range(4):
        fit = HPDKMeans(3, metric, fuzziness, random_state=seed).fit(X)
        assert_array_equal(fit.labels_, truth)
        assert_array_equal(fit.predict(X), truth)
        assert_array_equal(fit.memberships_.argmax(axis=1), truth)
    assert_array_equal(HPDKMeans(3, metric, fuzziness, [2, 1, 0]).fit_predict(X), 2 - truth)


@every_metric
@pytest.mark.parametrize("d", [5, LARGE])
def test_shrinkage_keeps_the_variances_and_shrinks_the_rest(rng, metric, d):
    X = wishart(rng, 12, d, clusters=2, separation=1.0, df=d - 1)
    with pytest.raises(ValueError, match=r"X\[0\] .*singular.*shrinkage"):
        HPDKMeans(metric=metric).fit(X)
    fit, shrunk = HPDKMeans(metric=metric, shrinkage=0.1).fit(X), X * np.where(np.eye(d), 1, 0.9)
    plain = HPDKMeans(metric=metric).fit(shrunk)
    assert_allclose(fit.cluster_centers_, plain.cluster_centers_, atol=1e-9)
    assert_allclose(fit.transform(X), plain.transform(shrunk), atol=1e-9)


@pytest.mark.parametrize("metric", ["riemannian", "log-euclidean"])
def test_shrinkage_keeps_channels_in_small_units(rng, metric):
    X, truth = np.zeros((60, 8, 8)), np.arange(60) % 2
    X[:, :4, :4] = average_referenced(wishart(rng, 60, 4, df=100)) * 1e-5**2
    X[:, 4:, 4:] = wishart(rng, 60, 4, clusters=2, separation=1.0, df=100) * 1e-13**2
    assert_array_equal(HPDKMeans(2, metric, shrinkage=0.01).fit_predict(X), truth)


@every_engine
@hard_and_fuzzy
def test_threads_change_no_bit(rng, metric, fuzziness):
    X = wishart(rng, 2500, 4, True, 3, 1.0)
    one, *others = (HPDKMeans(3, metric, fuzziness, n_threads=n).fit(X) for n in (1, 2, 8))
    for other in others:
        assert_array_equal(other.memberships_, one.memberships_)
        assert_array_equal(other.cluster_centers_, one.cluster_centers_)
        assert other.inertia_ == one.inertia_


def test_labels_are_the_same_at_every_simd_level(rng, tmp_path):
    real, complex_ = wishart(rng, 200, 5, clusters=3), wishart(rng, 200, 3, True, 3)
    np.savez(tmp_path / "X.npz", real, complex_, ill_conditioned(rng, 30, 3, 1e9, True))
    script = f"""
import numpy as np, postclust as pc
for X in np.load({str(Path(tmp_path, "X.npz"))!r}).values():
    for metric in {METRICS}:
        print(pc.HPDKMeans(3, metric).fit(X).labels_.tolist())
"""
    assert_same_at_every_simd_level(script)


@every_engine
@hard_and_fuzzy
def test_clone_pickle_and_pipeline(rng, metric, fuzziness):
    from pyriemann.estimation import Covariances
    from sklearn.base import clone
    from sklearn.pipeline import make_pipeline

    truth = np.arange(30) % 2
    signals = rng.standard_normal((30, 3, 200)) * np.array([[1, 1, 1], [1, 3, 1]])[truth, :, None]
    pipeline = clone(make_pipeline(Covariances(), HPDKMeans(2, metric, fuzziness)))
    assert_array_equal(pipeline.fit_predict(signals), truth)
    restored = pickle.loads(pickle.dumps(pipeline))
    assert_array_equal(restored.predict(signals), truth)
    assert_array_equal(restored[-1].memberships_, pipeline[-1].memberships_)
    assert_array_equal(restored.transform(signals), pipeline.fit_transform(signals))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"fuzziness": 0.9}, ValueError, r"fuzziness must be in \[1"),
        ({"fuzziness": np.inf}, ValueError, "fuzziness"),
        ({"n_clusters": 11}, ValueError, "n_clusters"),
        ({"n_clusters": 2.5}, TypeError, "n_clusters"),
        ({"shrinkage": 1.5}, ValueError, "shrinkage"),
        ({"tol": -1}, ValueError, "tol"),
        ({"max_iter": 0}, ValueError, "max_iter"),
        ({"n_init": 0}, ValueError, "n_init"),
        ({"init": "first"}, ValueError, "init"),
        ({"init": []}, TypeError, "indices or centroids"),
        ({"init": None}, TypeError, "indices or centroids"),
        ({"init": [np.eye(2), np.eye(3)]}, ValueError, "init must be a rectangular"),
        ({"init": [0, 10]}, ValueError, "init"),
        ({"init": [0, 1, 2]}, ValueError, "init"),
        ({"init": [np.eye(2)] * 3}, ValueError, "init must have 2 centroids"),
        ({"init": [np.eye(3)] * 2}, ValueError, "one shape"),
        ({"init": [np.eye(2), -np.eye(2)]}, ValueError, r"init\[1\] is not positive"),
        ({"init": [np.eye(2), [[2, 1j], [-1j, 2]]]}, ValueError, "init must be real"),
    ],
)
def test_bad_arguments(rng, arguments, error, message):
    with pytest.raises(error, match=message):
        HPDKMeans(**arguments).fit(wishart(rng, 10, 2))


def test_predict_needs_a_fit_and_its_shape(rng):
    X = wishart(rng, 10, 2)
    with pytest.raises(ValueError, match="not fitted"):
        HPDKMeans().predict(X)
    with pytest.raises(ValueError, match="one shape"):
        HPDKMeans().fit(X).predict(X[:, None])


def check_random_fit(seed, most_subjects=40, orders=(1, 7)):
    """Any shape, scale, condition and duplicates give a coherent fit and test, or a clear error."""
    rng = np.random.default_rng(seed)
    subjects, d, is_complex = rng.integers(1, most_subjects), rng.integers(*orders), seed % 2
    if rng.random() < 0.3 and d > 1:
        X = ill_conditioned(rng, subjects, d, 10 ** rng.uniform(0, 14), is_complex)
    else:
        X = wishart(rng, (subjects, 2)[: rng.integers(1, 3)], d, is_complex, 3, 2 * rng.random())
    if rng.random() < 0.3:
        X = X[rng.integers(min(subjects, 6), size=subjects)]
    if rng.random() < 0.2:
        X = X[0] + X * 10 ** rng.uniform(-10, -1)
    X = (X.T * 10 ** (rng.uniform(-20, 20) + rng.choice([0, 4]) * rng.random(subjects))).T
    before, clusters = X.copy(), rng.integers(1, min(subjects, 7) + 1)
    fuzziness = rng.choice([1, 1, 1, 1.0001, 1.2, 2, 30])
    fit = HPDKMeans(
        clusters,
        rng.choice(["riemannian", *METRICS]),
        fuzziness,
        init=rng.choice(["random", "k-means++"]),
        n_init=rng.integers(1, 3),
        max_iter=rng.choice([1, 100]),
        shrinkage=rng.choice([None, None, 0.01]),
        random_state=seed,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(max_iter|merged)", ConvergenceWarning)
        if len(np.unique(X, axis=0)) < clusters:
            with pytest.raises(ValueError, match="distinct"):
                fit.fit(X)
            return
        fit.fit(X)
    assert_array_equal(X, before)
    assert_allclose(fit.memberships_.sum(axis=1), 1)
    assert 0 <= fit.inertia_ < np.inf
    assert fuzziness > 1 or len(set(fit.labels_)) == clusters
    distances = fit.transform(X)
    own = distances[np.arange(subjects), fit.labels_]
    assert not fit.converged_ or (own <= distances.min(axis=1) + 1e-3 * distances.max()).all()
    refusal = ""
    try:
        assert_is_coherent(fit.test(0, "rest", rng.choice([None, 0]), budget=20))
    except ValueError as error:
        refusal = str(error)
    assert not refusal or re.search(
        "at least 2 clusters|too few rows|no subject's nearest", refusal
    )


def test_random_fits_are_coherent():
    for seed in range(300):
        check_random_fit(seed)


def test_random_fits_of_large_matrices_are_coherent():
    for seed in range(12):
        check_random_fit(seed, 8, (32, LARGE + 4))

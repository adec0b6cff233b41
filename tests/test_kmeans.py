"""Fitting k-means: agreement with scikit-learn, seeding, and awkward inputs."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.cluster import KMeans as PeerKMeans
from support import blobs

import postclust as pc

X = blobs(np.random.default_rng(0), 120, 4)


@pytest.mark.parametrize(("n", "q", "k"), [(50, 1, 2), (300, 7, 9), (20_000, 3, 17), (500, 130, 4)])
def test_agrees_with_scikit_learn(n, q, k):
    data = blobs(np.random.default_rng(n), n, q, k, separation=6)
    fit = pc.KMeans(k, init=list(range(k))).fit(data)
    peer = PeerKMeans(k, init=data[:k], n_init=1, tol=0).fit(data)
    np.testing.assert_array_equal(fit.labels_, peer.labels_)
    np.testing.assert_allclose(fit.cluster_centers_, peer.cluster_centers_, atol=1e-10)
    assert fit.inertia_ == pytest.approx(peer.inertia_, rel=1e-10)
    np.testing.assert_array_equal(fit.predict(data), fit.labels_)
    np.testing.assert_array_equal(fit.predict(data[::-3] + 0.5), peer.predict(data[::-3] + 0.5))


def test_default_start_is_as_good_as_scikit_learns():
    ratios = []
    for seed in range(6):
        data = blobs(np.random.default_rng(seed), 400, [2, 10, 30][seed % 3], 8, separation=8)
        ours = [pc.KMeans(8, random_state=start).fit(data).inertia_ for start in range(100)]
        theirs = [PeerKMeans(8, random_state=start).fit(data).inertia_ for start in range(100)]
        ratios.append(np.mean(ours) / np.mean(theirs))
    assert np.mean(ratios) < 1.01


def test_seeding_draws_in_proportion_to_squared_distance():
    # With centres at 0 and 1, or 0 and 2.2, the labels show which second centre was kept.
    data = np.array([0.0] * 400 + [1.0, 2.2])[:, None]
    split = [pc.KMeans(2, random_state=seed).fit(data).labels_[400] for seed in range(4000)]
    # The greedy choice is 2.2, unless both candidates are 1, or the first centre is.
    expected = 400 / 402 * (1 / (1 + 2.2**2)) ** 2 + 1 / 402
    assert stats.binomtest(int(np.sum(split)), len(split), expected).pvalue > 1e-3


def test_random_streams_are_pinned():
    # Recorded from this implementation: a change here changes every user's seeded results.
    data = np.arange(40.0)[:, None] ** 1.5
    with pytest.warns(pc.ConvergenceWarning):
        fits = [pc.KMeans(4, init, max_iter=1).fit(data) for init in ["random", "k-means++"]]
    assert [np.bincount(fit.labels_).tolist() for fit in fits] == [[22, 10, 4, 4], [13, 9, 9, 9]]


def test_restarts_keep_the_least_inertia_and_number_clusters_by_appearance():
    inertias = []
    for n_init in range(1, 9):
        fit = pc.KMeans(7, init="random", n_init=n_init).fit(X)
        inertias.append(fit.inertia_)
        assert np.all(np.diff(np.unique(fit.labels_, return_index=True)[1]) > 0)
        np.testing.assert_allclose(fit.cluster_centers_[3], X[fit.labels_ == 3].mean(axis=0))
    assert inertias == sorted(inertias, reverse=True)
    assert inertias[-1] < inertias[0]


def test_ties_go_to_the_lowest_index():
    data = [[0], [2], [1], [0], [2], [1]]
    for init in [[0, 1], [1, 0]]:
        assert pc.KMeans(2, init=init).fit(data).labels_[2] == 0


@pytest.mark.parametrize("init", ["k-means++", "random", [0, 1, 2, 3]])
def test_duplicate_rows_still_give_k_clusters(init):
    data = np.repeat([[0.1, 0], [1, 0.3], [0, 5], [7, 7]], [50, 3, 1, 1], axis=0)
    for seed in range(20):
        fit = pc.KMeans(4, init=init, random_state=seed).fit(data)
        assert sorted(np.bincount(fit.labels_)) == [1, 1, 3, 50]
    with pytest.raises(ValueError, match="n_clusters=5 is more than the 4 distinct"):
        pc.KMeans(5).fit(data)


def test_one_feature_singletons_and_nearly_as_many_clusters_as_rows():
    data = np.array([[0.0], [0.1], [1.3], [2.9], [7.1], [11.7]])
    table = pc.KMeans(5).fit(data).test_pairs()
    assert len(table) == 10
    assert np.all((table["pvalue"] > 0) & (table["pvalue"] <= 1))


def test_a_distant_outlier_does_not_blur_the_other_rows():
    data = np.vstack([X, np.full(4, 1e9)])
    fit = pc.KMeans(4, init=[0, 1, 2, 120]).fit(data)
    alone = pc.KMeans(3, init=[0, 1, 2]).fit(X)
    np.testing.assert_array_equal(fit.labels_[:-1], alone.labels_)
    assert fit.test(0, 1, cov=1.0).pvalue == pytest.approx(
        alone.test(0, 1, cov=1.0).pvalue, rel=2e-3
    )


def test_running_out_of_iterations_warns_once_and_tests_the_path():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = pc.KMeans(5, init="random", n_init=3, max_iter=1).fit(X)
        result = fit.test(0, 1)
    assert [warning.category for warning in caught] == [pc.ConvergenceWarning]
    assert (fit.converged_, fit.n_iter_, result.conditioning) == (False, 1, "path")
    assert "did not converge" in result.note
    assert result.pvalue == fit.test(0, 1, conditioning="path").pvalue


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "convert",
    [
        *[pd.DataFrame, pl.DataFrame, sparse.csr_array, sparse.coo_matrix, np.ndarray.tolist],
        *[np.asfortranarray, read_only, unaligned],
        *[lambda a, dtype=dtype: a.astype(dtype) for dtype in ["f4", "i4", ">f8", object]],
        lambda a: np.repeat(a[::-1], 2, axis=1)[::-1, ::2],
        lambda a: pd.DataFrame(a).astype({0: "Int64", 1: "float32"}),
    ],
)
def test_every_container_gives_the_same_result(convert):
    data = np.round(X * 1000)
    expected, fit = pc.KMeans().fit(data), pc.KMeans().fit(convert(data))
    np.testing.assert_array_equal(fit.predict(convert(data)), expected.labels_)
    assert fit.test(0, 1).log_pvalue == expected.test(0, 1).log_pvalue


def test_a_fit_owns_its_data_and_changes_nothing_else():
    data, state = X.copy(), np.random.get_state()[1].copy()  # noqa: NPY002
    fit = pc.KMeans(random_state=1).fit(data)
    np.testing.assert_array_equal(data, X)
    data[:], fit.labels_[:], fit.cluster_centers_[:] = 0, 0, 0
    fit.set_params(n_clusters=7)
    for pair in [(0, 1), (1, 2), (0, 1)]:
        assert fit.test(*pair).pvalue == pc.KMeans(random_state=1).fit(X).test(*pair).pvalue
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_a_pickled_fit_tests_alike_even_without_a_seed():
    fit = pc.KMeans(random_state=None, n_init=2).fit(X + 1e3)
    assert pickle.loads(pickle.dumps(fit)).test(0, 1).log_pvalue == fit.test(0, 1).log_pvalue


def test_predict_matches_columns_by_name():
    frame = pd.DataFrame(X, columns=list("abcd"))
    fit = pc.KMeans().fit(frame)
    np.testing.assert_array_equal(fit.predict(frame[list("dcab")]), fit.labels_)
    with pytest.raises(ValueError, match="columns of the clustered data"):
        fit.predict(frame.rename(columns={"a": "z"}))


def with_value(value):
    frame = pd.DataFrame(X, columns=list("abcd")).astype({"c": type(value)})
    frame.loc[[5, 9], "c"] = value
    return frame


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (with_value(np.nan), ValueError, r"NaN or infinite values in columns 'c' \(rows 5, 9\)"),
        (with_value(-np.inf).to_numpy(), ValueError, r"columns 2 \(rows 5, 9\)"),
        (with_value("n/a"), TypeError, r"str in columns 'c' \(rows 0, 1"),
        (X + 1j, ValueError, "Complex"),
        (X[:, 0], ValueError, "2-dimensional"),
        (X[:0], ValueError, "0 sample"),
        ([[1, 2], [3]], ValueError, "rectangular"),
        (np.ma.masked_less(X, 0), ValueError, "masked"),
        (X * 1e200, ValueError, "rescale"),
        (X * 1e-200, ValueError, "rescale"),
        (sparse.coo_array((10**6, 10**5)), ValueError, "745.1 GiB.*fewer columns"),
    ],
)
def test_bad_data(data, error, message):
    with pytest.raises(error, match=message):
        pc.KMeans().fit(data)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_clusters": 0}, ValueError, "n_clusters must be at least 1, got 0"),
        ({"n_clusters": 2.0}, TypeError, "n_clusters must be an integer, got 2.0"),
        ({"n_clusters": 121}, ValueError, "n_clusters=121"),
        ({"init": "kmeans"}, ValueError, "init must be one of"),
        ({"init": X[:3]}, ValueError, "Centres are not accepted"),
        ({"init": [0, 1, 1]}, ValueError, "3 distinct rows from 0 to 119"),
        ({"init": [0, 1, 120]}, ValueError, "3 distinct rows from 0 to 119"),
        ({"init": [0.0, 1.0, 2.0]}, TypeError, "row indices"),
        ({"n_init": 0}, ValueError, "n_init"),
        ({"max_iter": 0}, ValueError, "max_iter"),
        ({"random_state": -1}, ValueError, "random_state"),
        ({"n_threads": 0}, ValueError, "n_threads"),
    ],
)
def test_bad_parameters(options, error, message):
    with pytest.raises(error, match=message):
        pc.KMeans(**options).fit(X)

"""CustomClustering as users meet it: methods, inputs, seeds and errors."""

import copy
import gc
import pickle
import re
import signal
import subprocess
import sys
import threading
import weakref
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import cluster
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import is_uniform

import postclust as pc
from postclust._input.arrays import column_names

X = np.random.default_rng(0).normal(size=(45, 3))
X[15:30, 0] += 9
X[30:, 1] += 9
X.flags.writeable = False
NOISE = np.random.default_rng(1).normal(size=(60, 3))


def ward(matrix):
    return pc.AgglomerativeClustering(3).fit(matrix).labels_


def summary(fit, b=1):
    result = fit.test(0, b, cov=1.0, budget=30)
    return result.log_pvalue, result.stderr, result.truncation.tolist()


@pytest.mark.parametrize(
    "method",
    [
        GaussianMixture(3),
        cluster.DBSCAN(eps=2.5),
        make_pipeline(StandardScaler(), PCA(2), cluster.KMeans(3)),
        cluster.KMeans(3).fit_predict,
        pc.KMeans(3, random_state=None),
    ],
    ids=["mixture", "dbscan", "pipeline", "bound", "ours"],
)
def test_estimators_find_real_clusters(method):
    fit = pc.CustomClustering(method).fit(X)
    result = fit.test(0, 1, cov=1.0, budget=40)
    assert fit.n_clusters_ == 3
    assert result.naive_pvalue <= result.pvalue < 1e-6
    assert not result.exact
    assert result.stderr > 0
    assert fit.estimator_ is not method
    assert not hasattr(getattr(method, "__self__", method), "n_features_in_")


def test_tables_agree_with_single_tests():
    fit = pc.CustomClustering(ward).fit(X)
    pairs, features = fit.test_pairs(), fit.test_features(0, 1, confidence_level=0.95)
    assert pairs["pvalue"][1] == fit.test(0, 2).pvalue
    single = fit.test(0, 1, features=2)
    assert (features["pvalue"][2], features["stderr"][2]) == (single.pvalue, single.stderr)
    ends = features["ci_low"][2], features["ci_high"][2]
    np.testing.assert_allclose(ends, single.confidence_interval(), rtol=1e-2)


def test_noise_is_not_a_cluster():
    with_outliers = np.vstack([X, [[40, 40, 40], [-40, 0, 40]]])
    fit = pc.CustomClustering(cluster.DBSCAN(eps=2.5)).fit(with_outliers)
    assert fit.labels_[-2:].tolist() == [-1, -1]
    assert len(fit.test_pairs(cov=1.0, budget=20)) == 3
    rest = fit.test(0, "rest", cov=1.0, budget=20)
    np.testing.assert_allclose(rest.difference, X[:15].mean(0) - X[15:].mean(0))
    with pytest.raises(ValueError, match="noise is not a cluster"):
        fit.test(0, -1)
    all_noise = pc.CustomClustering(cluster.DBSCAN(eps=1e-3)).fit(X)
    with pytest.raises(ValueError, match="at least 2 clusters, but the fit has 0"):
        all_noise.test_pairs()


@pytest.mark.parametrize(
    "rename",
    [
        lambda labels: 10 * labels + 1,
        lambda labels: labels.astype(float).tolist(),
        lambda labels: np.array(["a", "b", "c"])[labels],
        lambda labels: pd.Series(labels.astype(str), dtype="category"),
    ],
)
def test_labels_of_any_kind(rename):
    fit = pc.CustomClustering(lambda matrix: rename(ward(matrix))).fit(X)
    assert np.array_equal(fit.labels_, ward(X))
    assert summary(fit) == summary(pc.CustomClustering(ward).fit(X))


def test_clusters_may_change_their_labels_between_runs():
    rng = np.random.default_rng(0)
    fit = pc.CustomClustering(lambda matrix: rng.permutation(3)[ward(matrix)]).fit(X)
    result = fit.test(fit.labels_[0], fit.labels_[15], cov=1.0, budget=30)
    assert result.log_pvalue == summary(pc.CustomClustering(ward).fit(X))[0]


@pytest.mark.parametrize(
    "given",
    [
        pd.DataFrame(X, columns=list("abc"), index=range(100, 145)),
        pl.DataFrame(X, schema=list("abc")),
        pa.table(dict(zip("abc", X.T, strict=True))),
        sparse.csr_array(X),
        np.asfortranarray(X),
    ],
    ids=["pandas", "polars", "arrow", "sparse", "fortran"],
)
def test_the_method_sees_the_kind_of_input_that_was_given(given):
    def method(moved):
        assert type(moved) is type(given)
        assert column_names(moved) == column_names(given)
        if isinstance(given, pd.DataFrame):
            assert moved.index.equals(given.index)
        return ward(moved)

    fit = pc.CustomClustering(method).fit(given)
    assert summary(fit) == summary(pc.CustomClustering(ward).fit(X))


def test_a_column_that_the_method_ignores_gets_the_naive_pvalue():
    columns = make_column_transformer((StandardScaler(), ["a", "b"]))
    method = make_pipeline(columns, cluster.AgglomerativeClustering(3))
    fit = pc.CustomClustering(method).fit(pd.DataFrame(X, columns=list("abc")))
    result = fit.test(0, 1, features="c", cov=1.0, budget=30)
    assert result.pvalue == pytest.approx(result.naive_pvalue, rel=1e-3)


def test_a_method_that_overwrites_its_input_harms_nothing():
    def method(matrix):
        labels = ward(matrix)
        matrix[:] = 0
        return labels

    given = X.copy()
    fit = pc.CustomClustering(method).fit(given)
    assert np.array_equal(given, X)
    given[:] = 1
    assert summary(fit) == summary(pc.CustomClustering(ward).fit(X))


@pytest.mark.parametrize(
    "method",
    [
        make_pipeline(StandardScaler(), cluster.KMeans(6, n_init=1)),
        lambda matrix, random_state=None: pc.KMeans(6, random_state=random_state).fit_predict(
            matrix
        ),
    ],
)
def test_open_seeds_are_filled_in(method):
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first, again, other = (pc.CustomClustering(method, seed).fit(NOISE) for seed in (1, 1, 2))
    assert summary(first) == summary(again)
    assert not np.array_equal(first.labels_, other.labels_)
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


def test_seeds_are_filled_in_splitters_and_in_the_candidates_of_a_grid():
    splitter, candidate = KFold(2, shuffle=True), cluster.KMeans(6, n_init=1)
    search = GridSearchCV(make_pipeline(cluster.KMeans(2)), {"kmeans": [candidate]}, cv=splitter)
    first, again = (pc.CustomClustering(search, 5).fit(NOISE).estimator_ for _ in range(2))
    assert first.best_score_ == again.best_score_
    assert first.cv.random_state == first.best_estimator_[0].random_state == 5
    assert splitter.random_state is candidate.random_state is None


def coin_flips(matrix):
    """Fixed by the data, but unrelated to those of any other data, however near."""
    return np.random.default_rng(zlib.crc32(matrix.tobytes())).integers(2, size=len(matrix))


def test_against_the_rest_the_other_clusters_may_change():
    def flickering(matrix):
        return np.where(matrix[:, 0] > 5, 0, 1 + coin_flips(matrix))

    fit = pc.CustomClustering(flickering).fit(X)
    steady = pc.CustomClustering(lambda matrix: matrix[:, 0] <= 5).fit(X)
    assert summary(fit, b="rest") == summary(steady)
    assert fit.test("rest", 0, cov=1.0).pvalue < 1e-10
    assert fit.test(0, 1, cov=1.0).pvalue == fit.test(1, "rest", cov=1.0).pvalue == 1


def test_against_the_rest_null_pvalues_are_uniform(rng):
    def gaps(matrix):
        """The number of clusters depends on the data."""
        order = np.argsort(matrix[:, 0])
        return np.cumsum(np.diff(matrix[order, 0], prepend=0) > 0.6)[np.argsort(order)]

    fits = (pc.CustomClustering(gaps).fit(rng.normal(size=(7, 2))) for _ in range(400))
    results = [
        fit.test(int(fit.labels_[0]), "rest", cov=1.0, budget=40)
        for fit in fits
        if fit.n_clusters_ > 1
    ]
    assert is_uniform([result.pvalue for result in results])
    assert not is_uniform([result.naive_pvalue for result in results])


def test_an_unstable_method_is_told_from_a_tie():
    fit = pc.CustomClustering(coin_flips).fit(X)
    result, table = fit.test(0, 1, features=0), fit.test_features(confidence_level=0.95)
    assert (result.pvalue, result.confidence_interval()) == (1, (-np.inf, np.inf))
    assert set(table["note"]) == {result.note}
    assert re.search("unstable.*from_labels", result.note)
    assert "tie" not in result.note
    tied = pc.CustomClustering(lambda matrix: matrix[:, 0] > X[7, 0]).fit(X).test(0, 1)
    assert (tied.pvalue, "a tie" in tied.note) == (1, True)


DAEMON = """
import sys, threading, time, numpy as np, postclust as pc
X, runs = np.random.default_rng(0).normal(size=(3000, 5)), threading.Semaphore(0)

def method(matrix):
    runs.release()
    time.sleep(0.002)
    return matrix[:, 0] > 0

class SlowToGo:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

sys.modules["slow to go"] = SlowToGo()
for work in [
    lambda: pc.CustomClustering(method).fit(X).test_features(budget=10**6, rtol=0),
    lambda: pc.KMeans(50, n_init=10_000, n_threads=1).fit(X),
]:
    threading.Thread(target=work, daemon=True).start()
for _ in range(10):
    runs.acquire()
"""


def test_python_exits_cleanly_while_daemon_threads_work():
    run = subprocess.run([sys.executable, "-c", DAEMON], capture_output=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, b"")


@pytest.mark.parametrize("seed", [7, np.random.RandomState(7)])
def test_the_methods_own_seed_is_kept(seed):
    fit = pc.CustomClustering(cluster.KMeans(6, random_state=seed), random_state=1).fit(NOISE)
    assert np.array_equal(fit.labels_, cluster.KMeans(6, random_state=7).fit(NOISE).labels_)


def test_earlier_fits_of_the_estimator_are_forgotten():
    cold = GaussianMixture(3, warm_start=True, random_state=0)
    warm = clone(cold).fit(-NOISE)
    first, second = (pc.CustomClustering(method).fit(NOISE) for method in (cold, warm))
    assert np.array_equal(first.labels_, second.labels_)


def test_an_estimator_outside_scikit_learn_forgets_its_fit_too():
    class Warm(pc.KMeans):
        def fit(self, X, y=None):
            return self if hasattr(self, "labels_") else super().fit(X)

    fit = pc.CustomClustering(Warm().fit(NOISE[:45])).fit(X)
    assert np.array_equal(fit.labels_, pc.KMeans().fit_predict(X))


def test_random_methods_are_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="different clusters when run again on the same data"):
        pc.CustomClustering(lambda m: pc.KMeans(6, random_state=rng).fit_predict(m)).fit(NOISE)
    # Jitter changes nothing on clusters this far apart, and shows only near the set's edges.
    fit = pc.CustomClustering(lambda m: ward(m + rng.normal(size=m.shape) / 5)).fit(X)
    with pytest.raises(ValueError, match="different clusters when run again on the same moved"):
        fit.test_pairs(cov=1.0)


@pytest.mark.parametrize(
    ("method", "error", "message"),
    [
        (np.zeros(45), TypeError, "Labels alone cannot be tested"),
        (cluster.KMeans, TypeError, "estimator instance"),
        (PCA(2), TypeError, "gave no labels"),
        (lambda m: None, TypeError, "gave no labels"),
        (lambda m: ward(m)[1:], ValueError, r"45 rows, got ndarray of shape \(44,\)"),
        (lambda m: (m[:3], ward(m)), ValueError, "45 rows, got tuple"),
        (lambda m: m[:, 0], ValueError, "whole numbers"),
        (lambda m: np.full(45, np.nan), ValueError, "whole numbers.*nan"),
        (lambda m: [None] * 45, TypeError, "integers or text"),
        (cluster.DBSCAN(metric="precomputed"), ValueError, "rows by features"),
    ],
)
def test_bad_methods_are_named(method, error, message):
    with pytest.raises(error, match=message):
        pc.CustomClustering(method).fit(X)


def test_bad_options_are_named():
    fit = pc.CustomClustering(ward).fit(X)
    with pytest.raises(ValueError, match="budget must be at least 20"):
        fit.test(0, 1, budget=19)
    with pytest.raises(ValueError, match="conditioning must be 'labels'"):
        fit.test(0, 1, conditioning="path")


@pytest.mark.parametrize("cause", [ZeroDivisionError("mine"), signal.SIGINT])
def test_exceptions_and_ctrl_c_pass_through_and_leave_the_fit_usable(cause, request):
    # A shell starts background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    calls, failing_call = [], 15

    def method(matrix):
        calls.append(threading.get_ident())
        if len(calls) == failing_call:
            if isinstance(cause, Exception):
                raise cause
            signal.raise_signal(cause)
        return ward(matrix)

    fit = pc.CustomClustering(method).fit(X)
    with pytest.raises((ZeroDivisionError, KeyboardInterrupt)) as raised:
        fit.test_features()
    assert raised.value is cause or raised.type is KeyboardInterrupt
    assert len(calls) == failing_call
    assert len(fit.test_features(budget=20)) == 9
    assert set(calls) == {threading.get_ident()}


def test_clone_pipeline_and_pickle():
    model = pc.CustomClustering(cluster.AgglomerativeClustering(2))
    model = clone(model).set_params(method__n_clusters=3)
    fit = make_pipeline(StandardScaler(), model).fit(pd.DataFrame(X))[-1]
    expected = summary(fit)
    fit.set_params(method__n_clusters=5)
    assert fit.n_clusters_ == 3
    for twin in (fit, pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit)):
        assert summary(twin) == expected
    assert not pickle.loads(pickle.dumps(fit.test(0, 1, budget=20))).exact


def test_threads_can_share_a_fit():
    fit = pc.CustomClustering(pc.KMeans(3)).fit(NOISE)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(summary, [fit] * 8)) == [summary(fit)] * 8


def test_a_fit_held_by_its_own_method_is_collected():
    class Analysis:
        def labels(self, matrix):
            return ward(matrix)

    analysis = Analysis()
    analysis.fit = pc.CustomClustering(analysis.labels).fit(X)
    alive = weakref.ref(analysis)
    del analysis
    gc.collect()
    assert alive() is None

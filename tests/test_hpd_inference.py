import pickle

import numpy as np
import pytest
from matrices import FLAT_METRICS, METRICS, adjoint, function, wishart
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import postclust as pc

every_route = pytest.mark.parametrize(
    ("metric", "fuzziness"), [("cholesky", 1.0), ("riemannian", 1.0), ("root-euclidean", 1.5)]
)


def from_logarithms(coordinates, d):
    """Real matrices from their log-Euclidean coordinates."""
    lower = np.zeros((len(coordinates), d, d))
    lower[:, *np.tril_indices(d)] = coordinates
    return function((lower + adjoint(lower)) / np.where(np.eye(d), 2, np.sqrt(2)), np.exp)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("axes", "is_complex"), [(30, False), ((30, 2), True)])
def test_feature_names_are_expressions_for_the_coordinates(rng, metric, axes, is_complex):
    X = wishart(rng, axes, 3, is_complex, 2, 1.0)
    fit = pc.HPDKMeans(2, metric).fit(X)
    table, coordinates = fit.test_features(0, 1, budget=20), fit.coordinates(X)
    for A, row in zip(X[:3], coordinates, strict=False):
        symbols = {"log": function(A, np.log), "sqrt": function(A, np.sqrt), "X": A}
        symbols |= {"chol": np.linalg.cholesky(A), "sqrt2": np.sqrt(2)}
        assert_allclose([eval(name, symbols) for name in table["feature"]], row, atol=1e-12)
    means = [coordinates[fit.labels_ == k].mean(axis=0) for k in (0, 1)]
    assert_allclose(table["difference"], means[0] - means[1], atol=1e-12)
    assert fit.test(0, 1, table["feature"][1]).difference == pytest.approx(table["difference"][1])


@pytest.mark.parametrize("metric", FLAT_METRICS)
@pytest.mark.parametrize("conditioning", ["labels", "path"])
def test_flat_metrics_give_the_exact_tests_of_kmeans(rng, metric, conditioning):
    X = wishart(rng, 80, 3, True, 3, 1.0)
    fit = pc.HPDKMeans(3, metric, n_init=2).fit(X)
    plain = pc.KMeans(3, n_init=2).fit(fit.coordinates(X))
    found, expected = (model.test_pairs(conditioning=conditioning) for model in (fit, plain))
    assert_allclose(found["log_pvalue"], expected["log_pvalue"], rtol=1e-9)
    assert fit.test(0, 1, conditioning=conditioning).exact


@pytest.mark.parametrize(("metric", "fuzziness"), [("riemannian", 1.0), ("euclidean", 1.5)])
def test_numerical_sets_agree_with_refitting_the_moved_matrices(rng, metric, fuzziness):
    X = wishart(rng, 40, 2, clusters=2, separation=1.5, df=20)
    fit = pc.HPDKMeans(2, metric, fuzziness).fit(X)
    result, coordinates = fit.test(0, 1, cov=0.1), fit.coordinates(X)
    assert not result.exact
    contrast = np.where(fit.labels_, -1, 1) / np.bincount(fit.labels_)[fit.labels_]
    motion = np.outer(contrast / (contrast @ contrast), result.difference / result.statistic)

    def reappears(t):
        moved = from_logarithms(coordinates + (t - result.statistic) * motion, 2)
        labels = pc.HPDKMeans(2, metric, fuzziness).fit(moved).labels_
        return np.array_equal(labels, fit.labels_)

    start = result.truncation[0, 0]
    grid = np.linspace(start - 0.2, max(start + 1, result.statistic + 0.6), 1200)
    held = grid[[reappears(t) for t in grid]]
    assert held[0] == pytest.approx(start, abs=0.01)
    density = stats.chi.pdf(held, result.df)
    assert result.pvalue == pytest.approx(
        density[held > result.statistic].sum() / density.sum(), rel=0.1
    )


@every_route
def test_the_entry_that_differs_is_found_with_an_interval(rng, metric, fuzziness):
    X = wishart(rng, 80, 3, separation=0, df=60)
    scale = np.where(np.arange(80)[:, None] < 40, [1, 1, 3], 1)
    fit = pc.HPDKMeans(2, metric, fuzziness).fit(X * scale[:, None] * scale[:, :, None])
    table = fit.test_features(0, 1, confidence_level=0.99)
    found = table[table["adjusted_pvalue"] < 0.01]
    name, truth = ("chol[2,2]", 2) if metric == "cholesky" else ("log[2,2]", np.log(9))
    assert found["feature"].tolist() == [name]
    assert 0 < found["ci_low"][0] < truth < found["ci_high"][0]
    assert fit.test_pairs()["pvalue"][0] < 1e-4


@every_route
def test_units_threads_pickling_and_later_changes_do_not_matter(rng, metric, fuzziness):
    X = wishart(rng, 50, 2, True, 2, 1.0)
    fit = pc.HPDKMeans(2, metric, fuzziness, n_threads=1).fit(X)
    expected = fit.test(0, 1).pvalue
    assert pickle.loads(pickle.dumps(fit)).test(0, 1).pvalue == expected
    scaled = pc.HPDKMeans(2, metric, fuzziness).fit(X * 1e-12)
    assert scaled.test(0, 1).pvalue == pytest.approx(expected, rel=1e-6)
    other = pc.HPDKMeans(2, metric, fuzziness, n_threads=8).fit(X)
    X[:], other.labels_[:] = 0, 0
    assert other.set_params(n_clusters=5, metric="euclidean").test(0, 1).pvalue == expected


@every_route
def test_hold_out_and_row_covariances(rng, metric, fuzziness):
    X, Y = np.split(wishart(rng, 80, 2, clusters=2, separation=1.0), 2)
    fit = pc.HPDKMeans(2, metric, fuzziness).fit(X)
    estimate = pc.estimate_covariance(fit.coordinates(Y))
    assert_array_equal(fit.test(0, 1, cov=estimate).cov, estimate.matrix)
    plain, scaled = fit.test(0, 1, cov=0.4), fit.test(0, 1, cov=0.2, row_cov=np.full(40, 2.0))
    assert scaled.pvalue == pytest.approx(plain.pvalue, rel=1e-6)
    assert 0 < fit.test(0, 1, row_cov=pc.AR1(0.3)).pvalue <= 1


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_diagonal_of_correlation_matrices_is_not_tested(rng, dtype):
    X = wishart(rng, 40, 3, clusters=2, separation=1.5).astype(dtype)
    deviations = np.sqrt(X.diagonal(0, 1, 2))
    correlations = X / deviations[:, None] / deviations[:, :, None]
    assert np.ptp(correlations[:, 0, 0]) > 0
    fit = pc.HPDKMeans(2, "euclidean").fit(correlations)
    table = fit.test_features(0, 1)
    assert table[np.isnan(table["pvalue"])]["feature"].tolist() == ["X[0,0]", "X[1,1]", "X[2,2]"]
    assert fit.test(0, 1).df == 3


@pytest.mark.parametrize("metric", METRICS)
def test_zeros_between_independent_blocks_are_not_tested(rng, metric):
    X = wishart(rng, 60, 5, clusters=2, separation=2.0)
    X *= np.equal.outer(np.arange(5) % 2, np.arange(5) % 2)
    assert pc.HPDKMeans(2, metric).fit(X).test(0, 1, budget=20).df == 6 + 3


def test_a_fuzzy_cluster_without_subjects_is_explained(rng):
    X = wishart(rng, 40, 8, clusters=2, separation=2.0)
    with pytest.warns(pc.ConvergenceWarning, match="merged"):
        fit = pc.HPDKMeans(10, fuzziness=2.0).fit(X)
    assert len(set(fit.labels_)) < 10
    with pytest.raises(ValueError, match="no subject's nearest"):
        fit.test_pairs(features=0)


@every_route
def test_given_centroids_cannot_be_tested(rng, metric, fuzziness):
    X = wishart(rng, 30, 2, clusters=2, separation=1.5)
    fit = pc.HPDKMeans(2, metric, fuzziness, init=X[:2]).fit(X)
    for method in (lambda: fit.test(0, 1), fit.test_pairs, fit.test_features):
        with pytest.raises(ValueError, match=r"given centroids.*hide a selection"):
            method()
    assert 0 < fit.set_params(init=[0, 1]).fit(X).test(0, 1).pvalue <= 1


@pytest.mark.filterwarnings("ignore:.*max_iter:postclust.ConvergenceWarning")
@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(
    ("metric", "fuzziness", "runs"),
    [("riemannian", 1.0, 250), ("log-euclidean", 1.0, 500), ("log-euclidean", 1.2, 150)],
)
def test_level_holds_for_one_wishart_with_2d_degrees_of_freedom(
    rng, metric, fuzziness, runs, is_complex
):
    results = []
    for seed in range(runs):
        X = wishart(rng, 40, 2, is_complex, separation=1.0, df=4)
        fit = pc.HPDKMeans(2, metric, fuzziness, random_state=seed).fit(X)
        results.append([fit.test(0, 1), fit.test(0, 1, features=seed % 3)])
    limit = stats.binom.ppf(0.999, runs, 0.05)
    for tests in zip(*results, strict=True):
        assert sum(test.pvalue < 0.05 for test in tests) <= limit
        assert sum(test.naive_pvalue < 0.05 for test in tests) > runs / 2


@pytest.mark.parametrize("metric", ["riemannian", "log-euclidean"])
def test_a_pair_of_indices_is_not_taken_for_two_coordinates(rng, metric):
    fit = pc.HPDKMeans(2, metric).fit(wishart(rng, 40, 3, clusters=2))
    for call in (fit.test, fit.test_features):
        with pytest.raises(ValueError, match=r"features=\['sqrt2\*log\[2,0\]'\].*\[0, 2\]"):
            call(0, 1, features=(0, 2))
    with pytest.raises(ValueError, match="ambiguous"):
        fit.test_pairs(features=(2, 0))
    assert fit.test(0, 1, [2, 0]).features == ("log[1,1]", "log[0,0]")
    assert fit.test(0, 1, ("log[1,1]", "log[0,0]")).df == 2
    sequences = pc.HPDKMeans(2, metric).fit(wishart(rng, (40, 2), 2, True))
    with pytest.raises(ValueError, match=r"log\[0,1,0\].real.*log\[0,1,0\].imag"):
        sequences.test(0, 1, (0, 1, 0))


@pytest.mark.parametrize("metric", ["riemannian", "log-euclidean"])
def test_a_joint_test_that_cannot_reject_says_so(rng, metric):
    X, gains = wishart(rng, 288, 22), np.where(np.arange(22) < 3, 100, 1)
    X[::2] *= np.outer(gains, gains)
    result = pc.HPDKMeans(2, metric).fit(X).test(0, 1, budget=20)
    assert result.pvalue < 0.001 or (
        "cannot reject" in result.note and "test_channels" in result.note
    )


def test_level_holds_for_sliding_windows_with_their_row_covariance(rng):
    runs, results = 300, []
    for seed in range(runs):
        windows = np.lib.stride_tricks.sliding_window_view(rng.normal(size=(400, 3)), 30, axis=0)
        fit = pc.HPDKMeans(2, "log-euclidean", random_state=seed).fit(windows @ adjoint(windows))
        row_cov = pc.OverlappingWindows(30)
        results.append([fit.test(0, 1, j, row_cov=row_cov).pvalue for j in (None, seed % 6)])
        results[-1].append(fit.test(0, 1).pvalue)
    joint, single, independent = (np.array(results) < 0.05).sum(axis=0)
    assert max(joint, single) <= stats.binom.ppf(0.999, runs, 0.05) < independent

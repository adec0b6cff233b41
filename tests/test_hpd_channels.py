"""`test_channels`: which variances and correlations differ."""

import pickle
import warnings

import numpy as np
import pytest
from matrices import LARGE, METRICS, adjoint, average_referenced, gaussian, wishart
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import postclust as pc

NAMES = ["Fz", "Cz", "Pz", "Oz"]
every_route = pytest.mark.parametrize(
    ("metric", "fuzziness"),
    [*((metric, 1.0) for metric in METRICS), ("riemannian", 1.3), ("log-euclidean", 1.3)],
)


def covariances(rng, truths, count=120, df=100):
    """Sample covariances. Subject i is from `truths[i % len(truths)]`."""
    factors = np.linalg.cholesky(truths)[np.arange(count) % len(truths)]
    samples = factors @ gaussian(rng, (*factors.shape[:-1], df), np.iscomplexobj(truths))
    return samples @ adjoint(samples) / df


def in_units(A, units):
    return A * np.outer(units, units)


def correlated(d=4):
    return 0.5 * np.eye(d) + 0.5


def tripled(d=4):
    return [correlated(d), in_units(correlated(d), [3] + [1] * (d - 1))]


def flagged(table, alpha=0.001):
    found = table[table["adjusted_pvalue"] < alpha]
    return list(zip(found["channel_a"], found["channel_b"], found["quantity"], strict=True))


@every_route
def test_a_gain_flags_its_own_variance_and_nothing_else(rng, metric, fuzziness):
    fit = pc.HPDKMeans(2, metric, fuzziness).fit(covariances(rng, tripled()), channel_names=NAMES)
    table = fit.test_channels(0, 1)
    assert len(table) == 4 + 6
    assert flagged(table) == [("Fz", "Fz", "variance")]
    assert table["difference"][0] == pytest.approx(-np.log(9), abs=0.1)


def test_over_many_runs_a_gain_is_found_and_the_other_rows_keep_their_level(rng):
    runs, pvalues = 100, []
    for seed in range(runs):
        fit = pc.HPDKMeans(2, random_state=seed).fit(covariances(rng, tripled()))
        pvalues.append(fit.test_channels(0, 1)["pvalue"])
    pvalues = np.array(pvalues)
    assert (pvalues[:, 0] < 0.001).all()
    assert (pvalues[:, 1:] < 0.05).sum(axis=0).max() <= stats.binom.ppf(0.9999, runs, 0.05)


@pytest.mark.parametrize(("metric", "df"), [("riemannian", 8), ("euclidean", 100)])
def test_one_population_has_no_differing_channels(rng, metric, df):
    runs, found, naive = 100, 0, 0
    for seed in range(runs):
        X = covariances(rng, [correlated()], 150, df)
        table = pc.HPDKMeans(2, metric, random_state=seed).fit(X).test_channels(0, 1)
        found += table["adjusted_pvalue"].min() < 0.05
        naive += table["naive_pvalue"].min() < 0.05 / len(table)
    assert found <= stats.binom.ppf(0.999, runs, 0.05)
    assert naive > 0.9 * runs


@pytest.mark.parametrize(
    ("change", "quantity"),
    [(-0.8, "correlation"), (-0.8 + 0j, "real coherency"), (0.5j, "imaginary coherency")],
)
def test_a_changed_pair_flags_that_pair(rng, change, quantity):
    before = np.kron(np.eye(2), correlated(2)) + 0 * change
    after = before.copy()
    after[2, 3], after[3, 2] = 0.5 + change, 0.5 + np.conj(change)
    fit = pc.HPDKMeans(2).fit(covariances(rng, [before, after], df=200), channel_names=NAMES)
    assert flagged(fit.test_channels(0, 1)) == [("Pz", "Oz", quantity)]


@every_route
@pytest.mark.parametrize(("axes", "is_complex"), [(90, False), ((90, 2), True)])
def test_it_is_from_labels_on_the_quantities_that_its_rows_name(
    rng, metric, fuzziness, axes, is_complex
):
    X = wishart(rng, axes, 3, is_complex, 3, 1.0, df=50)
    fit = pc.HPDKMeans(3, metric, fuzziness, random_state=5).fit(X)
    table = fit.test_channels(0, [1, 2], adjust="holm")
    positions = table["position"] if X.ndim == 4 else np.zeros(len(table), int)
    columns = []
    for at, a, b, quantity in zip(
        positions, table["channel_a"], table["channel_b"], table["quantity"], strict=True
    ):
        A = X[:, at] if X.ndim == 4 else X
        coherency = A[:, a, b] / np.sqrt(A[:, a, a].real * A[:, b, b].real)
        part = coherency.imag if quantity == "imaginary coherency" else coherency.real
        columns.append(np.log(A[:, a, a].real) if quantity == "variance" else np.arctanh(part))
    assert len(columns) == (18 if is_complex else 6)
    clusters = pc.from_labels(np.transpose(columns), fit.labels_, random_state=5)
    expected = clusters.test_features(0, [1, 2], adjust="holm")
    for name in ("difference", "statistic", "log_pvalue", "adjusted_pvalue", "valley_pvalue"):
        assert_allclose(table[name], expected[name], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("metric", METRICS)
def test_units_change_no_conclusion(rng, metric):
    X, units = covariances(rng, tripled()), [1, 1e-5, 1e-13, 1e-20]
    plain, scaled = (pc.HPDKMeans(2, metric).fit(A) for A in (X, in_units(X, units)))
    assert_array_equal(plain.labels_, scaled.labels_)
    for name in ("difference", "statistic", "log_pvalue"):
        assert_allclose(
            scaled.test_channels()[name], plain.test_channels()[name], rtol=1e-4, atol=1e-6
        )


@pytest.mark.parametrize(("count", "d"), [(288, 22), (80, LARGE)])
def test_as_many_coordinates_as_subjects_or_far_more(rng, count, d):
    truths = [correlated(d), in_units(correlated(d), [10] * 3 + [1] * (d - 3))]
    table = pc.HPDKMeans(2).fit(covariances(rng, truths, count, 3 * d)).test_channels(0, 1)
    assert flagged(table) == [(channel, channel, "variance") for channel in range(3)]


def test_a_sequence_names_the_position(rng):
    X = np.stack([covariances(rng, truths) for truths in ([correlated()], tripled())], axis=1)
    table = pc.HPDKMeans(2).fit(X).test_channels(0, 1)
    assert flagged(table) == [(0, 0, "variance")]
    assert table[table["adjusted_pvalue"] < 0.001]["position"].tolist() == [1]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("metric", ["riemannian", "cholesky", "log-euclidean"])
def test_the_diagonal_of_correlation_matrices_is_not_tested(rng, metric, dtype):
    X = covariances(rng, [np.eye(4), correlated()]).astype(dtype)
    deviations = np.sqrt(X.diagonal(0, 1, 2))
    table = (
        pc.HPDKMeans(2, metric)
        .fit(X / deviations[:, None] / deviations[:, :, None])
        .test_channels()
    )
    assert all(table["note"][:4])
    assert not table["difference"][:4].any()
    assert [quantity for *_, quantity in flagged(table)] == ["correlation"] * 6


def test_given_centroids_shrinkage_pickles_and_later_changes(rng):
    X = average_referenced(covariances(rng, tripled()))
    fit = pc.HPDKMeans(2, "log-euclidean", init=X[:2] + np.eye(4) / 10, shrinkage=0.01).fit(X)
    expected = fit.test_channels()
    assert (0, 0, "variance") in flagged(expected)
    X[:], fit.labels_[:] = 0, 0
    found = pickle.loads(pickle.dumps(fit.set_params(n_clusters=5, n_threads=3))).test_channels()
    assert_array_equal(pickle.loads(pickle.dumps(found))["pvalue"], expected["pvalue"])


def test_overlapping_windows_get_a_note_and_thinned_ones_do_not(rng):
    windows = np.lib.stride_tricks.sliding_window_view(rng.normal(size=(3000, 3)), 30, axis=0)
    X = windows @ adjoint(windows)
    for step, is_noted in [(1, True), (15, True), (30, False)]:
        notes = pc.HPDKMeans(2).fit(X[::step]).test_channels()["note"]
        assert all(("thin them" in note) == is_noted for note in notes)


@pytest.mark.usefixtures("pyplot")
def test_the_heat_map_puts_each_statistic_in_its_cell(rng):
    X = wishart(rng, (90, 2), 3, True, 3, 1.0, df=50)
    table = pc.HPDKMeans(3).fit(X, channel_names=["$a$", "b", ("c", 1)]).test_channels()
    with pytest.raises(ValueError, match="cluster_a has 2 values"):
        table.plot_channels()
    table = table[table["cluster_a"] == 1]
    with pytest.raises(ValueError, match=r"table\['position'\] == 0"):
        table.plot_channels()
    table = table[table["position"] == 1]
    ax = table.plot_channels()
    ax.figure.canvas.draw()
    assert ax.get_title() == "cluster 1 − 2, position 1"
    assert [text.get_text() for text in ax.get_yticklabels()] == [r"\$a\$", "b", "('c', 1)"]
    cells = [(0, 0), (1, 1), (2, 2), (1, 0), (0, 1), (2, 0), (0, 2), (2, 1), (1, 2)]
    image = ax.images[0].get_array()
    assert_allclose([image[cell] for cell in cells], table["statistic"].clip(-10, 10))
    marked = {(row, column) for column, row in ax.collections[0].get_offsets().tolist()}
    assert marked == {c for c, p in zip(cells, table["adjusted_pvalue"], strict=True) if p <= 0.05}
    assert table[:1].plot_channels().images[0].get_array().count() == 1
    with pytest.raises(ValueError, match="no rows"):
        table[:0].plot_channels()


def test_awkward_fits_give_a_coherent_table_or_a_reason():
    tables = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        count, d = rng.choice([2, 3, 7, 25, 70]), rng.choice([1, 2, 3, 9])
        axes = (count, 2) if rng.random() < 0.3 else count
        X = wishart(
            rng, axes, d, rng.random() < 0.3, 2, rng.choice([0, 1, 4]), d + rng.choice([1, 30])
        )
        X = in_units(X, 10.0 ** (rng.integers(-12, 12, d) * rng.integers(2)))
        X *= np.eye(d) if rng.random() < 0.15 else 1
        X = X[rng.integers(count, size=count)] if rng.random() < 0.2 else X
        fit = pc.HPDKMeans(
            min(rng.integers(1, 5), count), rng.choice(METRICS), rng.choice([1, 1, 1.2])
        )
        try:
            with warnings.catch_warnings(action="ignore", category=pc.ConvergenceWarning):
                fit.fit(X)
            with warnings.catch_warnings(action="error"):
                table = fit.test_channels(b=rng.choice([None, "rest"]))
        except ValueError as error:
            reasons = "at least 2 clusters", "distinct", "no subject's nearest", "singular"
            if not any(reason in str(error) for reason in reasons):
                raise
            continue
        tables += 1
        explained, pvalue = table["note"] != "", table["pvalue"]
        assert np.isfinite(table["difference"]).all(), seed
        assert (explained | np.isfinite(table["statistic"] + pvalue)).all(), seed
        assert not (pvalue < table["valley_pvalue"] * (1 - 1e-12)).any(), seed
        assert not ((table["adjusted_pvalue"] < pvalue * (1 - 1e-12)) | (pvalue > 1)).any(), seed
    assert tables > 90

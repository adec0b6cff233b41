"""`from_labels` beside plain NumPy and SciPy, and its invariances."""

import numpy as np
import pytest
import valleys
from scipy import sparse, stats
from support import assert_same_at_every_simd_level, blobs

import postclust as pc


def points(clusters):
    values, dims = clusters._valleys.points
    return values[:, :dims].astype(float)


def bend(rng, n):
    angles = rng.uniform(0, np.pi, n)
    return np.c_[np.cos(angles), np.sin(angles)] + 0.05 * rng.normal(size=(n, 2))


def case(name):
    rng, held_out = np.random.default_rng(len(name)), None
    X, k = {
        "five splits": lambda: (blobs(rng, 500, 4, separation=6), 3),
        "with noise and pieces": lambda: (blobs(rng, 700, 3, separation=7), 5),
        "thinned, on threads": lambda: (blobs(rng, 20_000, 5, separation=5), 3),
        "two vectors of walls": lambda: (blobs(rng, 5200, 20, 17, separation=6), 17),
        "a bend": lambda: (bend(rng, 5100), 4),
        "wide": lambda: (blobs(rng, 300, 90, separation=7), 3),
        "held out": lambda: (blobs(rng, 900, 6, 4, separation=6), 4),
    }[name]()
    labels = pc.KMeans(k).fit_predict(X)
    if "noise" in name:
        labels = np.where(rng.random(len(X)) < 0.05, -1, labels)
    if name == "held out":
        held_out = rng.random(len(X)) < 0.5
    return X, labels, held_out


CASES = ["five splits", "with noise and pieces", "thinned, on threads", "two vectors of walls"]
CASES += ["a bend", "wide", "held out"]


@pytest.mark.parametrize("name", CASES)
def test_valleys_match_plain_numpy(name):
    X, labels, held_out = case(name)
    clusters = pc.from_labels(X, labels, held_out, random_state=7, n_threads=2)
    ours = clusters.test_pairs()["log_pvalue"]
    plain = valleys.valleys(points(clusters), labels, held_out, seed=7)
    # Single precision can move a row over the edge of a bin, about once in 100,000 times.
    assert np.sum(~np.isclose(ours, plain, rtol=1e-8, atol=1e-8)) <= len(ours) // 30


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", CASES)
def test_features_match_plain_numpy_and_welch(name, form, rng):
    X, labels, held_out = case(name)
    Y = np.c_[X[:, :3], rng.poisson(0.3, (len(X), 2)), X[:, :1] + rng.normal(size=(len(X), 1))]
    clusters = pc.from_labels(X, labels, held_out, random_state=7, n_threads=2)
    for A, B in [([0], [1]), ([2], [0, 1])]:
        table = clusters.test_features(A, B, data=form(Y))
        apart = clusters._valleys.log_pvalues < np.log(0.05)
        t, df = valleys.statistics(points(clusters), labels, Y, A, B, apart, held_out, seed=7)
        first, second = Y[np.isin(labels, A)], Y[np.isin(labels, B)]
        welch = stats.ttest_ind(first, second, equal_var=False)
        if held_out is None:
            t = np.clip(t, np.minimum(welch.statistic, 0), np.maximum(welch.statistic, 0))
        own = np.maximum(2 * stats.t.sf(abs(t), df), welch.pvalue * (held_out is None))
        assert table["difference"] == pytest.approx(first.mean(0) - second.mean(0), rel=1e-9)
        assert table["naive_pvalue"] == pytest.approx(welch.pvalue, rel=1e-7, abs=1e-300)
        assert table["statistic"] == pytest.approx(t, rel=1e-4, abs=1e-4)
        gated = np.maximum(own, table["valley_pvalue"])
        assert table["pvalue"] == pytest.approx(gated, rel=1e-2, abs=1e-300)


@pytest.mark.parametrize("n", [4, 12, 60, 400, 5000])
def test_welch_matches_scipy_in_small_samples_and_far_tails(n, rng):
    labels = np.arange(n) % 2
    X = rng.normal(size=(n, 30)) + labels[:, None] * np.geomspace(1e-3, 50, 30) / np.sqrt(n)
    expected = stats.ttest_ind(X[::2], X[1::2], equal_var=False).pvalue
    found = pc.from_labels(X, labels).test_features()["naive_pvalue"]
    assert found == pytest.approx(expected, rel=1e-7, abs=1e-300)


def test_logarithms_stay_finite_far_in_the_tail(rng):
    X, labels = rng.normal(size=(40_000, 2)), np.arange(40_000) % 2
    X[:, 0] += 30 * labels
    X[:, 1] += 0.5 * labels
    clusters = pc.from_labels(X, labels)
    result, table = clusters.test(0, 1), clusters.test_features()
    assert result.pvalue == 0
    assert result.log_pvalue == pytest.approx(valleys.valleys(points(clusters), labels)[0])
    assert -np.inf < table["log_pvalue"][0] < -1e4
    # Student's tail is that of a normal deviate z with z² ≈ df · log(1 + t² / df).
    square = 39_998 * np.log1p(table["statistic"][1] ** 2 / 39_998)
    assert table["log_pvalue"][1] == pytest.approx(
        stats.chi.logsf(30, 1) - (square - 900) / 2, 1e-3
    )


@pytest.mark.parametrize(
    ("n", "q", "k"), [(400, 60, 4), (6000, 45, 4), (150, 2600, 4), (900, 80, 50)]
)
def test_points_hold_the_leading_components(n, q, k, rng):
    X = rng.normal(size=(n, q)) + rng.normal(size=(n, 4)) * [9, 7, 5, 4] @ rng.normal(size=(4, q))
    Z = points(pc.from_labels(X + 1e6, np.arange(n) % k))
    used = X[:, np.argsort(-X.var(0))[:2000]]
    exact = np.linalg.svd(used - used.mean(0), full_matrices=False)[0][:, :4]
    left = exact - (Z - Z.mean(0)) @ np.linalg.lstsq(Z - Z.mean(0), exact, rcond=None)[0]
    assert Z.shape == (n, max(k, 30))
    assert np.linalg.norm(left, axis=0).max() < 0.01


def everything(X, labels, **options):
    clusters = pc.from_labels(X, labels, **options)
    features = clusters.merge().test_features(b="rest")
    return np.r_[clusters.test_pairs()["log_pvalue"], features["statistic"], features["difference"]]


def counts(rng, n, q):
    labels = rng.integers(4, size=n)
    rates = rng.gamma(0.3, 4, (3, q))[np.minimum(labels, 2)] + 0.05
    return rng.poisson(rates).astype(float), labels


def shuffled_with_repeats(X):
    """Each entry as two halves, in no order."""
    rows, columns = np.repeat(np.nonzero(X), 2, axis=1)
    order = np.lexsort((np.random.default_rng(0).random(len(rows)), rows))
    starts = np.searchsorted(rows, np.arange(len(X) + 1))
    return sparse.csr_array((X[rows, columns][order] / 2, columns[order], starts), X.shape)


def with_long_indices(X):
    matrix = sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


FORMS = [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, shuffled_with_repeats]
FORMS += [with_long_indices, np.asfortranarray, lambda X: X.astype(np.float32)]
FORMS += [lambda X: sparse.csr_array(X.astype(np.int16)), lambda X: X[::-1].copy()[::-1]]


@pytest.mark.parametrize(("n", "q"), [(900, 25), (6000, 50), (300, 2100)])
def test_every_form_of_the_data_gives_one_answer(n, q, rng):
    X, labels = counts(rng, n, q)
    expected = everything(X, labels)
    assert len(expected) > 6
    for form in FORMS:
        assert everything(form(X), labels) == pytest.approx(expected, rel=1e-8, nan_ok=True)


@pytest.mark.parametrize(("n", "q"), [(2000, 12), (30_000, 40)])
def test_threads_change_no_bit(n, q, rng):
    X, labels = counts(rng, n, q)
    for form in [X, sparse.csr_array(X)]:
        one, *others = (everything(form, labels, n_threads=threads) for threads in [1, 2, 5])
        assert all(np.array_equal(one, other, equal_nan=True) for other in others)


def test_instruction_sets_agree():
    assert_same_at_every_simd_level(
        "import numpy as np, postclust as pc\n"
        "rng = np.random.default_rng(0); labels = np.arange(600) % 3\n"
        "X = rng.normal(size=(600, 40)) + 4 * np.eye(3, 40)[labels]\n"
        "clusters = pc.from_labels(X, labels)\n"
        "print(clusters.test_pairs()['log_pvalue'].round(8))\n"
        "print(clusters.test_features(0, 1, [0, 1, 2])['statistic'].round(3))"
    )


def test_units_offsets_column_order_and_names_change_nothing(rng):
    X = blobs(rng, 600, 4, separation=5)
    labels = pc.KMeans(3).fit_predict(X)
    clusters = pc.from_labels(X, labels)
    expected, statistics = clusters.test(0, 1), clusters.test_features(0, 1)["statistic"]
    moved = (X * [1e-30, 1, -7, 1e20] + [0, 1e9, 3, 0])[:, ::-1]
    other = pc.from_labels(moved, np.array(["z", "a", "m"])[labels])
    assert other.test("a", "z").log_pvalue == pytest.approx(expected.log_pvalue, rel=1e-9)
    found = other.test_features("a", "z")["statistic"][::-1] * [-1, -1, 1, -1]
    assert found == pytest.approx(statistics, rel=1e-4, abs=1e-4)


def test_labels_of_held_out_rows_are_not_needed(rng):
    X, held_out = blobs(rng, 800, 40, separation=6), np.arange(800) % 2 == 0
    labels = pc.KMeans(3).fit(X[~held_out]).predict(X)
    found = [
        pc.from_labels(X, np.where(held_out, other, labels), held_out).test_pairs()["log_pvalue"]
        for other in [labels, -1, 0, 99]
    ]
    assert found[0].min() < -10
    assert all(np.array_equal(found[0], other) for other in found)

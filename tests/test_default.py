"""The default covariance equals a plain NumPy version of its rule, on every route to it."""

import pickle
from itertools import combinations

import numpy as np
import pytest
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.spatial.distance import cdist
from scipy.stats import norm
from support import ar1_matrix, assert_set_is, blobs, line, random_covariance

import postclust as pc
from postclust._covariance import compared, core


def spanning_tree(X, labels, clusters):
    """Each edge, from the root outwards."""
    means = {k: X[labels == k].mean(axis=0) for k in clusters}
    tree = minimum_spanning_tree(cdist(*[list(means.values())] * 2))
    order, parents = breadth_first_order(tree, 0, False)
    edges = zip(clusters[parents[order[1:]]], clusters[order[1:]], strict=True)
    return [(parent, child, means[child] - means[parent]) for parent, child in edges]


def squared_separation(A, B):
    a, b = (rows @ (A.mean(axis=0) - B.mean(axis=0)) for rows in (A, B))
    within = np.r_[a - a.mean(), b - b.mean()].var()
    return (a.mean() - b.mean()) ** 2 / max(within, 1e-99)


def drawn_together(X, labels, pool):
    """The data, with no gap in the pool's spanning tree wider than a cut could make it."""
    moved = X.copy()
    for parent, child, edge in spanning_tree(X, labels, pool):
        A, B = X[labels == parent], X[labels == child]
        ratio = squared_separation(A, B) * len(A) * len(B) / (len(A) + len(B)) ** 2
        place = moved[labels == parent].mean(axis=0) + edge * np.sqrt(min(1, 3 / ratio))
        moved[labels == child] += place - B.mean(axis=0)
    return moved


def cut_populations(X, labels, contrast):
    """The rows of each population that a contrast pulls apart, unless they are those compared."""
    homes, edges = labels.copy(), spanning_tree(X, labels, np.unique(labels))
    for parent, child, _ in 2 * sorted(edges, key=lambda edge: edge[2] @ edge[2]):
        a, b = (homes == homes[labels == k][0] for k in (parent, child))
        allowance = min(5 / a.sum() + 5 / b.sum(), 2)
        if squared_separation(X[a], X[b]) <= 15 * (1 + allowance):
            homes[b] = homes[a][0]
    populations = [homes == home for home in np.unique(homes)]
    return [P for P in populations if np.ptp(contrast[P]) and np.any((contrast != 0) != P)]


def bend(X, labels, contrast, cov, w, level, scale):
    """What the cuts add to a covariance, for the test of the score Xw."""
    bias, normal = np.zeros((2, X.shape[1]))
    for P in cut_populations(X, labels, contrast):
        for k in np.unique(labels[P]):
            shift = X[labels == k].mean(axis=0) - X[P].mean(axis=0)
            share = np.sum(contrast[labels == k] - contrast[P].mean())
            bias += share * shift
            normal += share * shift * level * (shift @ shift) / (X[P] @ shift).var()
    missed = (bias - cov @ normal) @ w * np.sign(bias @ w) - scale * np.sqrt(w @ cov @ w) / 4
    if missed <= 0 or (bias @ w) * (normal @ w) <= 0:
        return 0
    return 2 * missed * np.outer(normal, normal) / (normal @ normal * abs(normal @ w))


def scatter(X, rows, U):
    inverse = np.linalg.inv(U[np.ix_(rows, rows)])
    residuals = X[rows] - inverse.sum(axis=0) @ X[rows] / inverse.sum()
    return residuals.T @ inverse @ residuals


def default_cov(X, labels, a, b, features=None, U=None, whiten=False):
    (n, q), pool = X.shape, np.union1d(a, b)
    J = np.arange(q) if features is None else np.atleast_1d(features)
    U = np.eye(n) if U is None else U
    sides, both = [np.isin(labels, side) for side in (a, b)], np.isin(labels, pool)
    moved = drawn_together(X, labels, pool) if len(J) < q else X
    L = scatter(moved, both, U if whiten else np.eye(n))
    contrast, df = sides[0] / sides[0].sum() - sides[1] / sides[1].sum(), both.sum() - 1
    if len(J) > 1 and both.sum() <= 2 * len(J):
        L += sum(scatter(X, labels == k, np.eye(n)) for k in np.setdiff1d(labels, pool))
        df += np.sum(~both) - len(np.setdiff1d(labels, pool))
    cut = cut_populations(X, labels, contrast)
    shares = np.array([contrast[P] @ contrast[P] for P in cut]) / (contrast @ contrast)
    weights = shares / max(1 - shares.sum(), 0.2)
    for P, weight in zip(cut, weights, strict=True):
        L += weight * df * scatter(X, P, U if whiten else np.eye(n)) / (P.sum() - 1)
    w = np.zeros(q)
    w[J] = np.linalg.solve(L[np.ix_(J, J)], contrast @ X[:, J])
    y, squares = X @ w, w @ L @ w
    block = U[np.ix_(both, both)]
    plain = (block.trace() - block.sum() / both.sum()) / (both.sum() - 1)
    v = squares / (df * (1 + weights.sum())) if whiten else y[both].var(ddof=1) / plain
    level = np.array([U.diagonal()[side].mean() for side in sides])
    noise = np.array([U[np.ix_(side, side)].mean() for side in sides])
    own = np.array([y[side].var() for side in sides]) / level
    offsets = np.array([y[side].mean() - y[both].mean() for side in sides])
    welch = np.average(own + (4 * own + offsets**2 / level) * noise / level, weights=noise)
    means = np.array([y[labels == k].mean() for k in range(labels.max() + 1)])[labels]
    beyond = [(means - y[side].mean()) * e > 0 for side, e in zip(sides, offsets, strict=True)]
    whole = np.array([y[side | more].var() for side, more in zip(sides, beyond, strict=True)])
    tails = np.maximum(own, np.minimum(whole / level, 2 * v)) * (1 + 4 / np.sum(sides, axis=1))
    tail = np.ptp(offsets) * np.sqrt(tails @ noise / (level @ noise))
    wider = min(y.var(ddof=1) / U.diagonal().mean(), 2 * v)
    cov = L * max(v, wider, welch, tail) / squares
    return cov + bend(X, labels, contrast, cov, w, plain, np.sqrt(contrast @ U @ contrast))


def unequal(seed, n=120, q=5, k=4):
    """Clusters of unlike sizes, spreads and distances, so that each term of the rule has a turn."""
    rng = np.random.default_rng(seed)
    groups = rng.choice(k, n, p=rng.dirichlet(np.full(k, 3)))
    noise = rng.normal(size=(n, q)) * rng.uniform(0.4, 2, (k, q))[groups]
    means = rng.normal(size=(k, q)) * rng.choice([1, 4, 12], (k, 1))
    return means[groups] + noise @ np.linalg.cholesky(random_covariance(rng, q)).T


def window_matrix(n, length, step):
    return np.maximum(1 - np.abs(np.subtract.outer(range(n), range(n))) * step / length, 0)


SIDES = [(0, 1), (3, 1), ([0, 2], 3), (2, [0, 1, 3])]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("features", [None, 3, [4, 0]])
def test_the_rule_and_its_matrix(seed, features):
    X = unequal(seed)
    fit = pc.KMeans(4).fit(X)
    for a, b in SIDES:
        result, cov = fit.test(a, b, features), default_cov(X, fit.labels_, a, b, features)
        np.testing.assert_allclose(result.cov, cov, rtol=1e-8, atol=1e-10)
        known = fit.test(a, b, features, cov=cov)
        assert result.statistic == pytest.approx(known.statistic, rel=1e-9)
        np.testing.assert_allclose(result.truncation, known.truncation, rtol=1e-6)
        if result.df > 1:
            assert result.log_pvalue == pytest.approx(known.log_pvalue, rel=1e-6)
        assert result.log_pvalue >= known.log_pvalue * (1 + 1e-6)


@pytest.mark.parametrize("features", [None, 1, [1, 2]])
def test_the_rule_where_populations_with_unlike_correlations_are_cut(features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4)) + 2 * rng.normal(size=(200, 1))
    X[80:] = X[80:] * [1, -1, 1, -1] + [40, 0, 0, 0]
    fit, bent = pc.KMeans(5).fit(X), 0
    for a, b in [*combinations(range(5), 2), (0, [1, 2, 3, 4])]:
        result, cov = fit.test(a, b, features), default_cov(X, fit.labels_, a, b, features)
        np.testing.assert_allclose(result.cov, cov, rtol=1e-8, atol=1e-10)
        known = fit.test(a, b, features, cov=cov)
        assert result.statistic == pytest.approx(known.statistic, rel=1e-9)
        np.testing.assert_allclose(result.truncation, known.truncation, rtol=1e-6)
        bent += bool(result._outcome.bend)
    assert 0 < bent < 11


def test_the_allowance_for_a_skewed_tail():
    rng, raised = np.random.default_rng(1), 0
    for _ in range(30):
        X = rng.lognormal(0, 1.5, (150, 1))
        fit = pc.AgglomerativeClustering(3).fit(X)
        middle, top = np.argsort([X[fit.labels_ == k].mean() for k in range(3)])[1:].tolist()
        result = fit.test(top, middle)
        plain, z = fit.test(top, middle, cov=result.cov).pvalue, result.statistic
        smaller = np.diff(norm.cdf(result.truncation.clip(0, z))).sum()
        if "skewed tails" in result.note:
            raised += 1
            assert result.pvalue > 2 * plain
            assert result.pvalue == pytest.approx(norm.sf(z) / (norm.sf(z) + smaller))
        else:
            assert plain * (1 - 1e-9) <= result.pvalue <= 2 * plain
    assert raised >= 5


@pytest.mark.parametrize("features", [None, range(12)])
def test_few_rows_borrow_the_scatter_within_other_clusters(features):
    X = blobs(np.random.default_rng(0), 44, 16, 4, separation=12)
    fit = pc.AgglomerativeClustering(4).fit(X)
    table = fit.test_pairs(features=features)
    for (a, b), statistic in zip(combinations(range(4), 2), table["statistic"], strict=True):
        cov = default_cov(X, fit.labels_, a, b, features)
        np.testing.assert_allclose(fit.test(a, b, features).cov, cov, rtol=1e-8, atol=1e-10)
        assert statistic == pytest.approx(line(X, fit.labels_, a, b, cov, features)[0])


@pytest.mark.parametrize("features", [None, 3, [4, 0]])
@pytest.mark.parametrize(
    ("form", "U", "whiten"),
    [
        (pc.AR1(0.6), ar1_matrix(120, 0.6), True),
        (pc.AR1(-0.6), ar1_matrix(120, -0.6), True),
        (np.geomspace(1, 9, 120), np.diag(np.geomspace(1, 9, 120)), True),
        (2 * ar1_matrix(120, 0.3), 2 * ar1_matrix(120, 0.3), True),
        (pc.CompoundSymmetry(3.0, 1.0), 2 * np.eye(120), False),
        (pc.OverlappingWindows(10, 3), window_matrix(120, 10, 3), False),
    ],
)
def test_the_rule_with_dependent_rows(form, U, whiten, features):
    X = unequal(7)
    fit = pc.KMeans(4).fit(X)
    for a, b in SIDES:
        cov = default_cov(X, fit.labels_, a, b, features, U, whiten)
        result = fit.test(a, b, features, row_cov=form)
        np.testing.assert_allclose(result.cov, cov, rtol=1e-8, atol=1e-10)
        assert result.statistic == pytest.approx(line(X, fit.labels_, a, b, cov, features, U)[0])


@pytest.mark.parametrize("features", [None, 1])
def test_the_set_is_where_the_clustering_repeats(features):
    X = unequal(2, n=60, q=3)
    fit = pc.AgglomerativeClustering(4).fit(X)
    result = fit.test(0, 2, features)
    moved = line(X, fit.labels_, 0, 2, result.cov, features)[1]
    model = pc.AgglomerativeClustering(4)
    assert_set_is(result, lambda t: np.array_equal(model.fit(moved(t)).labels_, fit.labels_))


@pytest.mark.parametrize("model", [pc.KMeans(4), pc.AgglomerativeClustering(4)])
@pytest.mark.parametrize("shape", [(120, 5), (24, 40)], ids=["by parts", "by inner products"])
@pytest.mark.parametrize("source", ["default", "AR1", "holdout"])
def test_tables_hold_the_single_tests(model, shape, source, monkeypatch):
    monkeypatch.setattr(core, "_MAX_BLOCK_VALUES", 3000 if shape[1] > 5 else 40)
    monkeypatch.setattr(compared, "_BATCH_VALUES", 1)
    fit = model.fit(unequal(3, *shape))
    options = {
        "default": {},
        "AR1": {"row_cov": pc.AR1(0.4), "budget": 20},
        "holdout": {"cov": pc.estimate_covariance(unequal(4, *shape))},
    }[source]
    tables = [fit.test_features(b=b, **options) for b in [None, "rest", [1, 2]]]
    tables += [fit.test_pairs(pairs, f, **options) for pairs in [None, SIDES] for f in [0, [0, 3]]]
    for table, features in zip(tables, [None] * 3 + [0, [0, 3]] * 2, strict=True):
        for row in range(len(table))[:: len(table) // 12 + 1]:
            tested = int(table["feature"][row]) if features is None else features
            result = fit.test(table["cluster_a"][row], table["cluster_b"][row], tested, **options)
            assert table["statistic"][row] == pytest.approx(result.statistic, rel=1e-9)
            assert table["log_pvalue"][row] == pytest.approx(result.log_pvalue, rel=1e-6)


def test_threads_change_nothing():
    X = blobs(np.random.default_rng(1), 30_000, 12, 4, separation=9)
    fits = [pc.KMeans(4, n_threads=threads).fit(X) for threads in (1, 3)]
    assert len({fit.test(0, 1).log_pvalue for fit in fits}) == 1
    np.testing.assert_array_equal(
        *(fit.test_features(features=[0, 5])["log_pvalue"] for fit in fits)
    )


def test_a_narrow_result_keeps_no_rows():
    fit = pc.KMeans().fit(blobs(np.random.default_rng(2), 20_000, 3, separation=9))
    assert len(pickle.dumps(fit.test(0, 1, 0))) < 20_000


def test_a_feature_that_varies_only_elsewhere_has_p_1():
    X = np.random.default_rng(3).normal(size=(90, 2))
    X[:, 0] += np.repeat([0, 8, 30], 30)
    X[:60, 1] = 0.1
    fit = pc.KMeans(init=[0, 30, 60]).fit(X)
    result = fit.test(0, 1, 1)
    assert (result.pvalue, result.statistic, result.difference) == (1, 0, 0)
    assert "same value" in result.note
    assert fit.test_features(0, 1)["pvalue"][1] == 1
    assert fit.test(0, 1).df == 1


@pytest.mark.parametrize("decimals", [12, 2])
def test_a_copy_is_not_new_evidence(decimals):
    X = blobs(np.random.default_rng(4), 100, 4, 2, separation=5).round(decimals)
    once, thrice = (
        pc.KMeans(2, init=[0, 1]).fit(np.tile(X, (times, 1))).test(0, 1, 2) for times in (1, 3)
    )
    assert thrice.statistic == pytest.approx(once.statistic, rel=0.005)
    assert thrice.log_pvalue == pytest.approx(once.log_pvalue, rel=0.02)
    assert (once.note, "copies" in thrice.note) == ("", True)


@pytest.mark.parametrize(("items", "yes", "least"), [(12, 0.1, 0.85), (40, 0.2, 1)])
def test_clean_classes_of_yes_no_answers_differ(items, yes, least):
    rng, shares = np.random.default_rng(5), np.repeat([yes, 1 - yes], 300)[:, None]
    results = [pc.KMeans(2).fit(rng.random((600, items)) < shares).test(0, 1) for _ in range(100)]
    assert np.mean([result.pvalue <= 0.05 for result in results]) >= least
    assert not any("copies" in result.note for result in results)


@pytest.mark.parametrize("cov", [None, 1.0])
def test_a_split_on_a_yes_no_column_is_named(cov):
    rng = np.random.default_rng(6)
    X = np.column_stack([2.0 * (rng.random(200) < 0.5), 0.5 * rng.normal(size=(200, 3))])
    result = pc.KMeans(2, n_init=5).fit(X).test(0, 1, 0, cov=cov)
    assert (result.pvalue, *result.confidence_interval()) == (1, -np.inf, np.inf)
    assert "too coarse" in result.note


def test_a_lattice_too_fine_to_show_in_a_sample_is_still_coarse_for_many_rows():
    for seed in range(3):
        X = np.round(4000 * np.random.default_rng(seed).normal(size=(100_000, 1)))
        assert "too coarse" in pc.KMeans(2).fit(X).test(0, 1).note


@pytest.mark.parametrize("step", [0.1, 0.5])
def test_rounding_costs_no_power(step):
    rng, found = np.random.default_rng(7), []
    for _ in range(300):
        X = rng.normal(size=(150, 3)) + np.repeat([0, 4.5], 75)[:, None] * [1, 0, 0] + rng.random(3)
        found.append([pc.KMeans(2).fit(Y).test(0, 1).pvalue for Y in (X, (X / step).round())])
    exact, rounded = np.mean(np.less(found, 0.05), axis=0)
    assert rounded >= exact - 0.05 > 0.3


def test_a_column_of_subnormal_numbers_changes_nothing():
    X = np.random.default_rng(8).normal(size=(100, 3))
    tiny, none = (pc.KMeans().fit(X * [1, 1, scale]).test(0, 1, 0) for scale in (1e-310, 0))
    assert tiny.pvalue == pytest.approx(none.pvalue)


def test_a_gene_in_one_cell_is_no_marker():
    X = np.random.default_rng(8).normal(size=(500, 3))
    X[:10, 0] += 20
    X[:, 2] = np.arange(500) == 3
    fit = pc.KMeans(2, init=[0, 10]).fit(X)
    assert fit.test(0, 1, 2).pvalue >= 0.02


def test_a_joint_test_with_no_power_says_so():
    X = blobs(np.random.default_rng(9), 60, 50, 2, separation=30)
    fit = pc.KMeans(2).fit(X)
    assert "cannot reject" in fit.test(0, 1).note
    assert not fit.test(0, 1, range(10)).note


@pytest.mark.parametrize(("length", "step"), [(30, 1), (10, 3), (12, 4), (5, 4), (5, 5), (3, 7)])
def test_windows_stand_for_their_matrix(length, step):
    form, U = pc.OverlappingWindows(length, step), window_matrix(120, length, step)
    np.testing.assert_allclose(form.multiply(np.eye(120)), U, atol=1e-12)
    np.testing.assert_allclose(form.colour(np.eye(120)), np.linalg.cholesky(U), atol=1e-10)
    X = unequal(1)
    fit = pc.KMeans(4).fit(X)
    result, dense = (fit.test(0, 1, cov=2.0, row_cov=given) for given in (form, U))
    assert result.log_pvalue == pytest.approx(dense.log_pvalue, rel=1e-8)
    apart = X[:: -(-length // step)]
    estimate = pc.estimate_covariance(X, row_cov=form)
    np.testing.assert_allclose(estimate.matrix, np.cov(apart.T))
    assert estimate.df == len(apart) - 1


def test_bad_windows():
    with pytest.raises(ValueError, match="step must be at least 1"):
        pc.OverlappingWindows(30, 0)
    with pytest.raises(ValueError, match="all 120 rows overlap"):
        pc.KMeans().fit(unequal(0)).test(0, 1, row_cov=pc.OverlappingWindows(200))
    with pytest.raises(TypeError, match="not a precision"):
        pc.estimate_covariance(unequal(0), row_precision=pc.OverlappingWindows(5))

"""Tests after hierarchical clustering, against the R packages, brute force and simulation."""

import numpy as np
import pytest
from support import (
    ar1_matrix,
    assert_is_coherent,
    assert_matches_reference,
    assert_set_is,
    blobs,
    holds_level,
    is_uniform,
    line,
    random_covariance,
    reference,
)
from trees import METHODS, each_method, scipy_labels

import postclust as pc


@pytest.mark.parametrize("case", reference("hierarchical"), ids=lambda case: case["linkage"])
def test_values_from_r(case):
    fit = pc.AgglomerativeClustering(case["n_clusters"], case["linkage"], case["metric"])
    assert fit.fit(case["X"]).labels_.tolist() == case["labels"]
    assert_matches_reference(fit.test(*case["pair"], case.get("feature"), cov=case["cov"]), case)


def check_by_brute_force(rng, X, method, k, points=20):
    """Test random sides and features, and re-cluster along the line with SciPy."""
    fit = pc.AgglomerativeClustering(k, *method).fit(X)
    q, clusters = X.shape[1], rng.permutation(k).tolist()
    a, b = clusters[:1], clusters[1 : rng.integers(2, k + 1)]
    cov = random_covariance(rng, q)
    for features in [None, int(rng.integers(q))]:
        _, moved = line(X, fit.labels_, a, b, cov, features)

        def selected(t, moved=moved):
            return np.array_equal(scipy_labels(moved(t), method, k), fit.labels_)

        assert_set_is(fit.test(a, b, features, cov=cov), selected, points)
    return fit


@pytest.mark.parametrize("shape", [(4, 2), (15, 1), (30, 2), (70, 3), (150, 1), (150, 20)])
@each_method
def test_sets_agree_with_brute_force(method, shape):
    rng = np.random.default_rng(shape)
    for separation in [0, 3, 9]:
        X = blobs(rng, *shape, separation=separation)
        check_by_brute_force(rng, X, method, int(rng.integers(2, min(shape[0], 7))))


@each_method
def test_sets_of_many_rows_agree_with_brute_force(method):
    rng = np.random.default_rng(1)
    check_by_brute_force(rng, blobs(rng, 900, 3, separation=7), method, 5, points=4)


@pytest.mark.parametrize("linkage", ["centroid", "median"])
def test_sets_with_inversions_agree_with_brute_force(linkage):
    rng, inverted = np.random.default_rng(2), 0
    for _ in range(40):
        k = int(rng.integers(2, 12))
        fit = check_by_brute_force(rng, rng.normal(size=(30, 6)), (linkage, "euclidean"), k)
        heights = fit.linkage_matrix_[: 30 - k, 2]
        inverted += heights[-1] < heights.max()
    assert inverted >= 5


@each_method
def test_single_rows_have_nothing_to_condition_on(method):
    fit = pc.AgglomerativeClustering(5, *method).fit(np.random.default_rng(3).normal(size=(5, 2)))
    result = fit.test(0, 1, cov=1.0)
    assert result.pvalue == pytest.approx(result.naive_pvalue)


@each_method
def test_tables_agree_with_single_tests(method):
    X = blobs(np.random.default_rng(4), 200, 5, separation=6)
    fit = pc.AgglomerativeClustering(4, *method).fit(X)
    table = fit.test_features()
    tests = zip(table["cluster_a"], table["cluster_b"], table["feature"], strict=True)
    expected = [fit.test(*test).log_pvalue for test in tests]
    np.testing.assert_allclose(table["log_pvalue"], expected, rtol=1e-7, atol=1e-9)


@each_method
def test_units_offsets_and_order_do_not_matter(method):
    rng = np.random.default_rng(5)
    X = blobs(rng, 80, 3)

    def pvalue(X, sides=(0, 1), scale=1.0):
        return pc.AgglomerativeClustering(3, *method).fit(X).test(*sides, cov=scale**2).pvalue

    expected = pvalue(X)
    for scale in [1e-50, 1e-6, 1e6, 1e50]:
        assert pvalue(X * scale, scale=scale) == pytest.approx(expected, rel=1e-7)
    assert pvalue(X + 1e8) == pytest.approx(expected, rel=1e-4)
    assert pvalue(X[:, ::-1], (1, 0)) == pytest.approx(expected, rel=1e-7)


@each_method
def test_null_pvalues_are_uniform(method):
    rng = np.random.default_rng(6)
    cov = random_covariance(rng, 3)
    row_cov = pc.CompoundSymmetry(diagonal=1.0, off_diagonal=0.4)
    joint, single, naive, covered = [], [], [], []
    for _ in range(1000):
        noise = np.sqrt(0.6) * rng.normal(size=(40, 3)) + np.sqrt(0.4) * rng.normal(size=3)
        fit = pc.AgglomerativeClustering(3, *method).fit(noise @ np.linalg.cholesky(cov).T)
        result = fit.test(0, 1, cov=cov, row_cov=row_cov)
        joint.append(result.pvalue)
        naive.append(result.naive_pvalue)
        result = fit.test(1, "rest", features=0, cov=cov, row_cov=row_cov)
        single.append(result.pvalue)
        low, high = result.confidence_interval()
        covered.append(low <= 0 <= high)
    assert is_uniform(joint)
    assert is_uniform(single)
    assert holds_level(np.logical_not(covered))
    assert not is_uniform(naive)


@each_method
def test_a_general_row_covariance_takes_the_numerical_route(method):
    # Equal variances give the line of independent rows, but are not known to.
    fit = pc.AgglomerativeClustering(2, *method).fit(blobs(np.random.default_rng(8), 50, 3))
    exact = fit.test(0, 1, cov=1.0)
    estimated = fit.test(0, 1, cov=1.0, row_cov=np.diag(1 + 1e-9 * np.arange(50)))
    assert (exact.exact, estimated.exact) == (True, False)
    assert estimated.pvalue == pytest.approx(exact.pvalue, rel=0.02)


@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_null_pvalues_are_uniform_with_autocorrelated_rows(linkage):
    rng, root = np.random.default_rng(9), np.linalg.cholesky(ar1_matrix(30, 0.9))
    fits = (
        pc.AgglomerativeClustering(3, linkage).fit(root @ rng.normal(size=(30, 3)))
        for _ in range(600)
    )
    assert is_uniform([fit.test(0, 1, cov=1.0, row_cov=pc.AR1(0.9)).pvalue for fit in fits])


TIED_ROWS = {
    "likert-40x2": lambda rng: rng.integers(5, size=(40, 2)),
    "likert-40x6": lambda rng: rng.integers(5, size=(40, 6)),
    "binary-40x10": lambda rng: rng.integers(2, size=(40, 10)),
    "binary-100x3": lambda rng: rng.integers(2, size=(100, 3)),
    "rounded-300x2": lambda rng: rng.normal(size=(300, 2)).round(),
}


@pytest.mark.parametrize("kind", TIED_ROWS)
@each_method
def test_ties_make_no_small_pvalues(method, kind):
    rng, results = np.random.default_rng(7), []
    for _ in range(300):
        fit = pc.AgglomerativeClustering(3, *method).fit(TIED_ROWS[kind](rng))
        results += [fit.test(0, 1), fit.test(0, 1, features=0)]
    pvalues = np.array([result.pvalue for result in results])
    for level in [0.05, 0.001]:
        assert holds_level(pvalues[::2] <= level, level)
        assert holds_level(pvalues[1::2] <= level, level)


@each_method
def test_separate_clusters_of_whole_numbers_still_differ(method):
    X = np.random.default_rng(10).binomial(2, 0.5, size=(300, 2))
    X[:150] += 6
    assert pc.AgglomerativeClustering(2, *method).fit(X).test(0, 1).pvalue < 1e-6


@each_method
def test_a_tie_at_the_cut_is_reported(method):
    for scale in [1, 0.1, 1e7 / 3]:
        fit = pc.AgglomerativeClustering(2, *method).fit(scale * np.array([[1.0], [2.0], [3.0]]))
        result = fit.test(0, 1, cov=(scale / 10) ** 2)
        assert result.pvalue == 1
        assert "tie" in result.note


def awkward_rows(rng):
    n, q = rng.choice([3, 4, 9, 17, 40, 130, 560]), rng.choice([1, 2, 3, 9, 40])
    X = blobs(rng, n, q, separation=rng.choice([0, 4, 1e3, 1e9]))
    for change in rng.permutation(6)[: rng.integers(3)]:
        X = [
            X.round(),
            X[rng.integers(n // 3 + 1, size=n)],
            X * 10.0 ** rng.integers(-8, 9, size=q),
            X * 10.0 ** rng.integers(-12, 13, size=(n, 1)),
            X * (rng.random(X.shape) < 0.3),
            np.outer(X[:, 0], rng.integers(-1, 2, size=q)),
        ][change]
    return X * 10.0 ** rng.integers(-20, 21)


def check_awkward_case(seed):
    rng = np.random.default_rng(seed)
    X, method = awkward_rows(rng), METHODS[rng.integers(len(METHODS))]
    k = int(rng.integers(2, min(len(X), rng.choice([4, 50])) + 1))
    try:
        fit = pc.AgglomerativeClustering(k, *method).fit(X)
    except ValueError as error:
        return "distinct row" in str(error)
    assert len(set(fit.labels_)) == k
    variance = float(X.var(axis=0).max())
    for result in [fit.test(0, k - 1, cov=variance), fit.test(1, "rest", features=0)]:
        assert_is_coherent(result)
    return True


def test_awkward_inputs_give_a_result_or_a_clear_error():
    assert [seed for seed in range(600) if not check_awkward_case(seed)] == []

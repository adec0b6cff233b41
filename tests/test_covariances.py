"""Every form of `cov` and `row_cov`, and the invariances of a test."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from support import ar1_matrix, blobs, line, random_covariance

import postclust as pc

rng = np.random.default_rng(0)
N, NAMES = 250, list("abcd")
X, Y, COV = blobs(rng, N, 4), rng.normal(size=(N, 4)), random_covariance(rng, 4)
FIT = pc.KMeans().fit(X)
VARIANCES = rng.uniform(0.5, 2, N)
BANDED = np.diag(VARIANCES) + 0.2 * (np.eye(N, k=7) + np.eye(N, k=-7))
ROW_FORMS = [
    (pc.CompoundSymmetry(1.5, 0.6), 0.6 + 0.9 * np.eye(N)),
    (pc.CompoundSymmetry(1.0, -0.003), -0.003 + 1.003 * np.eye(N)),
    (pc.AR1(0.9), ar1_matrix(N, 0.9)),
    (pc.AR1(-0.4), ar1_matrix(N, -0.4)),
    (VARIANCES, np.diag(VARIANCES)),
    (sparse.csr_matrix(BANDED), BANDED),
]


def assert_same(result, other, rel=1e-8):
    assert (result.df, abs(result.statistic)) == pytest.approx(
        (other.df, abs(other.statistic)), rel
    )
    assert result.log_pvalue == pytest.approx(other.log_pvalue, rel=rel)


def generalised_least_squares(data, U):
    weights = np.linalg.solve(U, np.ones(len(U)))
    residuals = data - weights @ data / weights.sum()
    return residuals.T @ np.linalg.solve(U, residuals) / (len(U) - 1)


@pytest.mark.parametrize("features", [None, 2, [3, 0]])
def test_numbers_vectors_and_names_stand_for_their_matrices(features):
    median = np.median((X - np.median(X, axis=0)) ** 2) / stats.chi2(1).median()
    for cov, matrix in [
        (0.09, 0.09 * np.eye(4)),
        ([1, 2, 3, 4], np.diag([1.0, 2, 3, 4])),
        ("isotropic", X.var(axis=0, ddof=1).mean() * np.eye(4)),
        ("median", median * np.eye(4)),
    ]:
        result = FIT.test(0, 1, features, cov=cov)
        np.testing.assert_allclose(result.cov, matrix)
        assert_same(result, FIT.test(0, 1, features, cov=matrix))


@pytest.mark.parametrize(("form", "U"), ROW_FORMS)
def test_row_forms_stand_for_their_matrices(form, U):
    result = FIT.test(0, [1, 2], row_cov=form)
    ratios = result.cov / generalised_least_squares(X, U)
    np.testing.assert_allclose(ratios, ratios[0, 0])
    assert_same(FIT.test(0, 1, 2, row_cov=form), FIT.test(0, 1, 2, row_cov=U))
    assert result.statistic == pytest.approx(line(X, FIT.labels_, 0, [1, 2], result.cov, U=U)[0])
    assert_same(result, FIT.test(0, "rest", row_cov=U))
    for options in [{"row_cov": form}, {"row_precision": np.linalg.inv(U)}]:
        estimate = pc.estimate_covariance(Y, **options)
        np.testing.assert_allclose(estimate.matrix, generalised_least_squares(Y, U))
    estimate = pc.estimate_covariance(Y, row_precision=form)
    np.testing.assert_allclose(estimate.matrix, generalised_least_squares(Y, np.linalg.inv(U)))


def test_structured_rows_work_at_a_million():
    data = blobs(np.random.default_rng(1), 10**6, 2, 2, separation=0)
    data[::2] += 5
    fit = pc.KMeans(2).fit(data)
    for row_cov in [pc.CompoundSymmetry(1, 0.3), pc.AR1(0.5), np.linspace(1, 2, 10**6)]:
        result = fit.test(0, 1, row_cov=row_cov)
        assert result.statistic > 500
        assert -np.inf < result.log_pvalue <= 0


def test_split_sample():
    rows, estimate = pc.split_sample(X, 100, random_state=3)
    assert (len(rows), estimate.df, len(pc.split_sample(X)[0])) == (150, 99, 125)
    np.testing.assert_allclose(estimate.matrix, np.cov(np.delete(X, rows, axis=0).T))
    dependent = pc.split_sample(X, 100, 3, row_cov=pc.CompoundSymmetry(1, 0.75))[1]
    np.testing.assert_allclose(dependent.matrix, 4 * estimate.matrix)
    with pytest.raises(ValueError, match="not independent"):
        pc.split_sample(X, row_cov=pc.AR1(0.5))
    with pytest.raises(ValueError, match="n_holdout must be at most 248"):
        pc.split_sample(X, 249)


@pytest.mark.parametrize("conditioning", ["path", "labels"])
@pytest.mark.parametrize("features", [None, 1])
def test_units_offset_column_order_and_sides_do_not_matter(conditioning, features):
    def run(data, cov, pair=(0, 1), features=features):
        return (
            pc.KMeans().fit(data).test(*pair, features, cov=cov, conditioning=conditioning, rtol=0)
        )

    for cov in [COV, None]:
        expected = run(X, cov)
        for scale in [1e-50, 1e-6, 1e6, 1e50]:
            assert_same(run(X * scale, None if cov is None else cov * scale**2), expected)
        assert_same(run(X + 1e8, cov), expected, rel=1e-4)
        assert_same(run(X, cov, (1, 0)), expected)
        reverse = None if cov is None else cov[::-1, ::-1]
        assert_same(run(X[:, ::-1], reverse, features=features and 3 - features), expected)


def test_frames_are_aligned_by_name():
    fit, shuffled = pc.KMeans().fit(pd.DataFrame(X, columns=NAMES)), list("cadb")
    frame = pd.DataFrame(COV, NAMES, NAMES)
    for cov, plain in [
        (frame.loc[shuffled, shuffled], COV),
        (frame[shuffled], COV),
        (pd.Series(COV.diagonal(), NAMES)[shuffled], COV.diagonal()),
        (
            pc.estimate_covariance(pd.DataFrame(Y, columns=NAMES)[shuffled]),
            pc.estimate_covariance(Y),
        ),
    ]:
        assert_same(fit.test(0, 1, ["b", "d"], cov=cov), FIT.test(0, 1, [1, 3], cov=plain))
    by_position = pd.DataFrame(COV).loc[[2, 0, 3, 1], [2, 0, 3, 1]]
    assert_same(FIT.test(0, 1, cov=by_position), FIT.test(0, 1, cov=COV))
    assert fit.test(0, 1, pd.Series([True, False, False, False], shuffled)).features == ("c",)
    with pytest.raises(ValueError, match="cov must have the columns of the clustered data"):
        fit.test(0, 1, cov=frame.rename(columns={"a": "z"}))


def test_constant_and_collinear_columns_are_tested_within_their_span():
    data = np.column_stack([X, np.full(N, 0.1), 1e-3 * (X[:, 0] - X[:, 1])])
    fit = pc.KMeans().fit(data)
    result = fit.test(0, 1)
    assert_same(result, fit.test(0, 1, [0, 1, 2, 3]))
    assert "4 of 6" in result.note


def test_tiny_features_are_not_mistaken_for_constant_ones():
    assert pc.KMeans().fit(X * [1, 1e-9, 1e9, 1]).test(0, 1).df == 4


@pytest.mark.parametrize(("n", "q"), [(30, 300), (400, 300)])
def test_wide_data(n, q):
    data = blobs(np.random.default_rng(2), n, q, separation=12)
    fit = pc.KMeans().fit(data)
    result = pickle.loads(pickle.dumps(fit.test(0, 1, 7)))
    assert_same(result, fit.test(0, 1, 7))
    assert result.pvalue == pytest.approx(fit.test_features(0, 1)["pvalue"][7])
    if n > q:
        joint = fit.test(0, 1)
        assert joint.statistic == pytest.approx(line(data, fit.labels_, 0, 1, joint.cov)[0])
        return
    for cov in [None, pc.estimate_covariance(data[:20])]:
        with pytest.raises(ValueError, match=r"features=.*cov="):
            fit.test(0, 1, cov=cov)


def test_a_median_variance_of_zero_is_refused():
    data = X * (np.random.default_rng(3).random(X.shape) < 1 / 3)
    with pytest.raises(ValueError, match="estimate of the variance is 0"):
        pc.KMeans().fit(data).test(0, 1, cov="median")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": -1.0}, r"cov must be in \(0, inf\), got -1.0"),
        ({"cov": np.nan}, "cov must be in"),
        ({"cov": [1, 1, 0, 1]}, "positive variances, got 0.0 for feature 2"),
        ({"cov": np.eye(3)}, r"4 × 4 matrix.*got shape \(3, 3\)"),
        ({"cov": np.triu(COV)}, r"cov must be symmetric, but entry \[0, 1\]"),
        ({"cov": 2 - np.eye(4)}, "cov must be positive definite"),
        ({"cov": COV * np.nan}, "cov must be finite"),
        ({"cov": "diagonal"}, "'isotropic', 'median', got 'diagonal'"),
        ({"cov": 1e-300}, "out of all proportion"),
        ({"cov": pc.estimate_covariance(Y[:, :2])}, "estimated from 2 features"),
        ({"row_cov": np.ones(3)}, r"250 variances.*got shape \(3,\)"),
        ({"row_cov": -VARIANCES}, "positive variances"),
        ({"row_cov": np.triu(BANDED)}, "row_cov must be symmetric"),
        ({"row_cov": sparse.csr_array(np.triu(BANDED))}, "row_cov must be finite and symmetric"),
        ({"row_cov": BANDED - 0.45 * np.eye(N)}, "row_cov must be positive definite"),
        ({"row_cov": sparse.csr_array(BANDED - 0.45 * np.eye(N))}, "positive definite"),
        ({"row_cov": np.ones((N, N))}, "row_cov must be positive definite"),
        ({"row_cov": pc.CompoundSymmetry(1, -0.1)}, "off_diagonal must be above"),
    ],
)
def test_bad_covariances(options, message):
    with pytest.raises(ValueError, match=message):
        FIT.test(0, 1, **options)


def test_matrices_past_the_size_limit_are_refused():
    fit = pc.KMeans(2, init=[0, 1]).fit(np.arange(10**5)[:, None] % 2)
    with pytest.raises(ValueError, match=r"149.0 GiB.*sparse matrix"):
        fit.test(0, 1, row_cov=np.broadcast_to(1.0, (10**5, 10**5)))
    with pytest.raises(ValueError, match=r"GiB.*features=.*cov="):
        pc.KMeans(2).fit(np.outer(np.arange(6) ** 2, np.arange(40_000))).test(0, 1)
    with pytest.raises(ValueError, match="too few rows"):
        pc.KMeans(2).fit(np.random.default_rng(4).normal(size=(6, 40_000))).test(0, 1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cov", COV),
        ("row_cov", BANDED),
        ("row_cov", VARIANCES),
        ("row_cov", sparse.csr_array(BANDED)),
    ],
)
def test_an_array_that_changes_between_tests_is_read_again(name, value):
    fit, value = pc.KMeans().fit(X), value.copy()
    options = {"cov": 1.0, name: value}
    before = fit.test(0, 1, **options).statistic
    (value.data if sparse.issparse(value) else value)[:] *= 4
    assert fit.test(0, 1, **options).statistic == pytest.approx(before / 2)


def test_a_form_that_changes_between_tests_is_read_again():
    fit, form = pc.KMeans().fit(X), pc.AR1(0.5)
    fit.test(0, 1, row_cov=form)
    form.rho = 0.2
    assert_same(fit.test(0, 1, row_cov=form), FIT.test(0, 1, row_cov=pc.AR1(0.2)))


@pytest.mark.parametrize("row_cov", [BANDED, sparse.csr_array(BANDED)])
def test_equal_covariances_are_factored_once(row_cov):
    fit = pc.KMeans().fit(X)
    first, second = (fit._fitted.covariances.read(COV.copy(), row_cov.copy(), 1) for _ in "12")
    assert first.given is second.given
    assert first.rows is second.rows
    result = fit.test(0, 1, cov=COV, row_cov=row_cov)
    assert_same(pickle.loads(pickle.dumps(fit)).test(0, 1, cov=COV, row_cov=row_cov), result)
    assert_same(pickle.loads(pickle.dumps(result)), result)

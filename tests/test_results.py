"""Results, tables and confidence intervals."""

import pickle
import sys
import time

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import blobs

import postclust as pc
from postclust import _progress
from postclust._core import Law
from postclust._covariance import core

NAMES = ["<b>a</b>", "$b$", "c\x1b[31m", "flat"]
X = np.column_stack([blobs(np.random.default_rng(0), 90, 3, separation=6), np.ones(90)])
FIT = pc.KMeans().fit(pd.DataFrame(X, columns=NAMES))


def test_fields_of_a_result():
    result = FIT.test(0, "rest", features="$b$", cov=2.0)
    first = FIT.labels_ == 0
    difference = X[first, 1].mean() - X[~first, 1].mean()
    z = difference / np.sqrt(2 / first.sum() + 2 / (~first).sum())
    assert (result.difference, result.statistic) == pytest.approx((difference, z))
    assert result.naive_pvalue == pytest.approx(2 * stats.norm.sf(abs(z)))
    assert (result.df, result.exact, result.stderr, result.note) == (1, True, 0, "")
    assert (result.conditioning, result.features) == ("labels", ("$b$",))
    assert FIT.test(0, 1).difference == pytest.approx(
        FIT.cluster_centers_[0] - FIT.cluster_centers_[1]
    )


def test_results_are_frozen_and_picklable():
    result, table = FIT.test(0, 1, 0), FIT.test_features(confidence_level=0.9)
    copy = pickle.loads(pickle.dumps(result))
    assert (repr(copy), copy.confidence_interval(0.8)) == (
        repr(result),
        result.confidence_interval(0.8),
    )
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(table)).to_pandas(), table.to_pandas())
    with pytest.raises(AttributeError):
        result.pvalue = 0.01
    with pytest.raises(ValueError, match="read-only"):
        table["pvalue"][0] = 0.01


def test_names_stay_text():
    for shown in [FIT.test_features(), FIT.test(0, 1, NAMES[:3])]:
        html = shown._repr_html_()
        assert "&lt;b&gt;a" in html
        assert "<b>" not in html
        assert "$b$" not in html
        assert "\x1b" not in html + repr(shown)


@pytest.mark.parametrize("conditioning", ["labels", "path"])
def test_table_rows_are_single_tests_in_order(conditioning, monkeypatch):
    # Small blocks, as for very wide data.
    monkeypatch.setattr(core, "_MAX_BLOCK_VALUES", 8)
    table = FIT.test_features(
        features=NAMES[2::-1], confidence_level=0.95, conditioning=conditioning
    )
    keys = [(a, b, name) for a, b in [(0, 1), (0, 2), (1, 2)] for name in NAMES[2::-1]]
    for key, row in zip(keys, table.to_pandas().itertuples(), strict=True):
        result = FIT.test(*key, conditioning=conditioning)
        assert (row.cluster_a, row.cluster_b, row.feature) == key
        for column in ["difference", "statistic", "pvalue", "log_pvalue", "naive_pvalue"]:
            assert getattr(row, column) == pytest.approx(getattr(result, column), rel=1e-9)
        assert (row.ci_low, row.ci_high) == pytest.approx(result.confidence_interval(), rel=2e-3)
    pairs = FIT.test_pairs(conditioning=conditioning)
    assert pairs["pvalue"][2] == FIT.test(1, 2, conditioning=conditioning).pvalue


@pytest.mark.parametrize("terminal", [True, False])
def test_a_table_shows_progress_only_on_a_terminal(terminal, monkeypatch, capsys):
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)

    def slow(rows):
        time.sleep(0.002)
        return rows[:, 0] > rows[:, 0].mean()

    pc.CustomClustering(slow).fit(X[:, :3]).test_features(budget=30, rtol=0)
    assert ("/3" in capsys.readouterr().err) == terminal


def test_choosing_comparisons():
    def sides(table):
        return list(zip(table["cluster_a"], table["cluster_b"], strict=True))

    assert sides(FIT.test_features(b="rest", features=0)) == [(0, "rest"), (1, "rest"), (2, "rest")]
    assert sides(FIT.test_features(b=1, features=0)) == [(0, 1), (2, 1)]
    assert sides(FIT.test_features(2, features=0)) == [(2, "rest")]
    assert sides(FIT.test_pairs([(2, 0), (1, [0, 2])])) == [(2, 0), (1, (0, 2))]
    for features in [slice(1, 3), [False, True, True, False], np.array([1, 2]), NAMES[1:3]]:
        assert FIT.test(0, 1, features).features == tuple(NAMES[1:3])


@pytest.mark.parametrize("adjust", ["holm", "bonferroni", "bh", "by", None])
def test_adjustment_is_over_the_whole_table_less_constant_features(adjust):
    table = FIT.test_features(adjust=adjust, cov=1.0)
    flat = table["feature"] == "flat"
    assert np.isnan(table[flat]["adjusted_pvalue"]).all()
    assert all("does not vary" in note for note in table[flat]["note"])
    p = table[~flat]["pvalue"]
    if adjust in ("bh", "by"):
        expected = stats.false_discovery_control(p, method=adjust)
    elif adjust == "holm":
        expected = [max(other * np.sum(p >= other) for other in p[p <= own]) for own in p]
    else:
        expected = p * (9 if adjust else 1)
    np.testing.assert_allclose(table[~flat]["adjusted_pvalue"], np.minimum(expected, 1))


@pytest.mark.parametrize("seed", range(30))
def test_interval_is_the_hull_of_the_differences_not_rejected(seed):
    rng = np.random.default_rng(seed)
    fit, holdout_df = pc.KMeans().fit(blobs(rng, 40, 3, separation=3)), [None, 9][seed % 2]
    cov = pc.estimate_covariance(rng.normal(size=(10, 3))) if holdout_df else 1.0
    exact = fit.test(0, 1, 0, cov=cov, rtol=0)
    z, offsets = exact.statistic, [tuple(part) for part in exact.truncation - exact.statistic]
    for level in [0.5, 0.95, 0.99]:
        low, high = np.array(exact.confidence_interval(level)) * z / exact.difference

        def excess(theta, level=level):
            return Law(z - theta, 1, holdout_df).log_pvalue(offsets) - np.log(1 - level)

        assert (excess(low), excess(high)) == pytest.approx((0, 0), abs=1e-6)
        beyond = np.geomspace(1e-4, 1e3, 200)
        assert max(map(excess, [*(low - beyond), *(high + beyond)])) < 0
        bounded = (
            np.array(fit.test(0, 1, 0, cov=cov).confidence_interval(level)) * z / exact.difference
        )
        slack = 1e-8 * (high - low)
        assert bounded[0] <= low + slack
        assert high - slack <= bounded[1]
        assert bounded[1] - bounded[0] <= 1.02 * (high - low)


def test_a_small_budget_gives_a_valid_bound_and_says_so():
    fit = pc.KMeans().fit(np.random.default_rng(1).normal(size=(400, 5)))
    loose, close = fit.test(0, 1, budget=1), fit.test(0, 1)
    assert "budget" in loose.note
    assert not close.note
    assert loose.pvalue_bounds[0] <= close.pvalue < loose.pvalue


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: FIT.test(1, 1), ValueError, "different clusters, got a=1 and b=1"),
        (lambda: FIT.test([0, 1], [1, 2]), ValueError, "different clusters"),
        (lambda: FIT.test("rest", "rest"), ValueError, "different clusters"),
        (lambda: FIT.test(0, 3), ValueError, "b must name clusters from 0 to 2, got 3"),
        (lambda: FIT.test([], 1), ValueError, "a must list at least one"),
        (lambda: FIT.test(0.0, 1), TypeError, "a must be a cluster"),
        (lambda: FIT.test([0, 1, 2], "rest"), ValueError, "no cluster is left"),
        (lambda: FIT.test(0, 1, "z"), ValueError, "features names 'z', but the columns are"),
        (lambda: FIT.test(0, 1, 4), ValueError, "positions from 0 to 3, got 4"),
        (lambda: FIT.test(0, 1, [0, 0]), ValueError, "each once"),
        (lambda: FIT.test(0, 1, []), ValueError, "at least one feature"),
        (lambda: FIT.test(0, 1, 1.5), TypeError, "features must be names"),
        (lambda: FIT.test(0, 1, conditioning="all"), ValueError, "conditioning must be one of"),
        (lambda: FIT.test(0, 1, rtol=-1), ValueError, "rtol"),
        (lambda: FIT.test(0, 1, budget=0), ValueError, "budget"),
        (lambda: FIT.test(0, 1).confidence_interval(), ValueError, "for one feature"),
        (lambda: FIT.test(0, 1, 0).confidence_interval(95), ValueError, "confidence_level"),
        (lambda: FIT.test_pairs(adjust="fdr"), ValueError, "adjust must be one of"),
        (lambda: FIT.test_pairs([0, 1]), ValueError, "pairs must be"),
        (lambda: pc.KMeans(1).fit(X).test_pairs(), ValueError, "at least 2 clusters"),
        (lambda: pc.KMeans().test(0, 1), ValueError, "not fitted"),
    ],
)
def test_bad_hypotheses(call, error, message):
    with pytest.raises(error, match=message):
        call()

"""What `from_labels` takes, refuses and gives back."""

import os
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from support import output_of

import postclust as pc

NAMES = np.array(["B", "NK", "T1", "T2"])


@pytest.fixture
def data(rng):
    """Three populations, with the last one cut in two."""
    truth = np.arange(900) % 3
    X = rng.normal(size=(900, 4)) + 8 * np.eye(3, 4)[truth]
    return pd.DataFrame(X, columns=list("wxyz")), truth + ((truth == 2) & (X[:, 3] > 0))


@pytest.fixture
def clusters(data):
    return pc.from_labels(data[0], NAMES[data[1]])


def test_pairs(clusters):
    table, result = clusters.test_pairs(), clusters.test("NK", "B")
    pvalues = ("pvalue", "log_pvalue", "adjusted_pvalue")
    assert table.columns == ("cluster_a", "cluster_b", "depth", *pvalues, "note")
    assert (table["adjusted_pvalue"] < 1e-9).tolist() == [True] * 5 + [False]
    assert (table["depth"] < 0.05).tolist() == [True] * 5 + [False]
    assert (result.cluster_a, result.cluster_b, result.note) == ("NK", "B", "")
    assert (result.log_pvalue, result.depth) == (table["log_pvalue"][0], table["depth"][0])
    assert "NK vs B" in repr(result)


def test_features_are_gated_by_their_valleys(clusters):
    table = clusters.test_features()
    assert table.columns[2:5] == ("feature", "difference", "statistic")
    assert table.columns[-3:] == ("naive_pvalue", "valley_pvalue", "note")
    valleys = clusters.test_pairs()
    assert np.array_equal(table["valley_pvalue"], valleys["pvalue"].repeat(4))
    assert all(table["pvalue"] >= np.maximum(table["valley_pvalue"], table["naive_pvalue"]))
    assert all(table["adjusted_pvalue"] >= valleys["adjusted_pvalue"].repeat(4))
    assert table[:4][table[:4]["adjusted_pvalue"] < 1e-6]["feature"].tolist() == ["w", "x"]
    assert table["naive_pvalue"][-1] < 1e-30 < 0.05 < table["pvalue"][-1]


def test_unions_take_bonferronis_minimum_and_name_the_pairs_with_no_valley(clusters):
    least = min(clusters.test("T1", other).log_pvalue for other in ["B", "NK", "T2"])
    result, table = clusters.test("T1", "rest"), clusters.test_features(b="rest", features="y")
    assert result.log_pvalue == pytest.approx(least + np.log(3))
    assert table["valley_pvalue"][2] == result.pvalue
    assert table["note"][:3].tolist() == ["", "", "no valley between ('T1', 'T2')"]
    assert clusters.test_features(["T1", "T2"], "B")["cluster_a"][0] == ("T1", "T2")


def test_other_data_on_the_same_rows(clusters, data, rng):
    X, labels = data
    outcome = pd.Series(rng.normal(size=900) + (labels == 0), name="outcome")
    table = clusters.test_features("B", "NK", data=outcome)
    assert table["feature"].tolist() == ["outcome"]
    assert table["pvalue"][0] < 1e-15
    scaled, plain = (clusters.test_features(features=["z"], data=Y) for Y in [5 * X + 1e7, None])
    assert scaled["statistic"] == pytest.approx(plain["statistic"], abs=1e-6)
    # A missing value matters only in a column that is tested.
    assert len(clusters.test_features(features="w", data=X.assign(x=np.nan))) == 6


def test_columns_limit_where_valleys_are_looked_for(data):
    X, labels = data
    limited = pc.from_labels(X, labels, columns=["y", "z"])
    alone = pc.from_labels(X[["y", "z"]], labels)
    assert np.array_equal(limited.test_pairs()["pvalue"], alone.test_pairs()["pvalue"])
    assert len(limited.test_features(0, 2)) == 4


def test_merging_keeps_names_and_leaves_the_original(clusters, data):
    merged = clusters.merge()
    assert merged.groups_ == {"B": ("B",), "NK": ("NK",), "T1+T2": ("T1", "T2")}
    assert merged.labels_.tolist() == np.array(["B", "NK", "T1+T2", "T1+T2"])[data[1]].tolist()
    assert merged.test_pairs()["pvalue"].max() < 1e-20
    assert merged.merge().groups_ == merged.groups_
    assert clusters.labels_.tolist() == NAMES[data[1]].tolist()
    assert pc.from_labels(data[0], 5 * data[1]).merge().groups_ == {0: (0,), 5: (5,), 10: (10, 15)}


def test_one_merged_cluster_has_empty_tables(rng):
    X = rng.normal(size=(300, 2))
    merged = pc.from_labels(X, X[:, 0] > 0).merge()
    tables = [merged.test_pairs(), merged.test_features(), merged.test_features(b="rest")]
    assert list(map(len, tables)) == [0, 0, 0]
    assert len(merged.summary()) == 2


def with_gaps(values, gap):
    return [gap if row < 9 else value for row, value in enumerate(values)]


@pytest.mark.parametrize(
    "convert",
    [
        lambda k: with_gaps(k.tolist(), -2),
        lambda k: np.array(with_gaps(k, np.nan)),
        lambda k: with_gaps(NAMES[k].tolist(), float("nan")),
        lambda k: pd.Series(with_gaps(k, None), dtype="Int64"),
        lambda k: pd.Series(with_gaps(NAMES[k], None), dtype="string"),
        lambda k: pd.Categorical(with_gaps(NAMES[k], None), ["unused", *NAMES]),
        lambda k: pd.Series(with_gaps(k, -1), dtype="category"),
        lambda k: pl.Series(with_gaps(NAMES[k].tolist(), None), dtype=pl.Categorical),
        lambda k: with_gaps(np.array(["2", "10", "11", "100"])[k].tolist(), None),
        lambda k: np.ma.masked_array(k, np.arange(len(k)) < 9),
    ],
)
def test_kinds_of_labels(convert, data):
    X, labels = data
    expected = pc.from_labels(X, np.array(with_gaps(labels, -1)))
    found = pc.from_labels(X, convert(labels))
    assert np.array_equal(found.test_pairs()["pvalue"], expected.test_pairs()["pvalue"])
    assert set(found.labels_[:9]) in ({-1}, {None})
    assert "noise: 9" in repr(found)


def test_a_cluster_may_be_named_rest(data):
    clusters = pc.from_labels(data[0], np.array(["rest", "task", "other", "other"])[data[1]])
    assert clusters.test("task", "rest").pvalue == clusters.test_pairs()["pvalue"][2]
    assert clusters.test_features("task")["cluster_b"][0] == "all others"


def test_a_tiny_cluster_gets_a_note_and_the_others_are_tested(data):
    X, labels = data
    clusters = pc.from_labels(X, np.r_[7, 8, 8, 8, labels[4:]])
    result, table = clusters.test(0, 7), clusters.test_features(b="rest", features="w")
    assert (result.pvalue, result.note[:18]) == (1, "too small to judge")
    assert table["pvalue"][0] < 1e-20
    assert table["pvalue"][-2:].tolist() == [1, 1]
    assert table["note"][-1].endswith("p is set to 1")
    assert len(clusters.merge().groups_) == 3
    with pytest.raises(ValueError, match="nothing to plot: too small"):
        result.plot()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_constant_feature_has_no_test(form, clusters):
    table = clusters.test_features(data=form(np.tile([0.0, 0.1, 1e9 + 0.3], (900, 1))))
    assert np.isnan(table["adjusted_pvalue"]).all()
    assert all("does not vary" in note for note in table["note"])


def corrupt(X):
    matrix = sparse.csr_array(X.to_numpy())
    matrix.indices[5] = 99
    return matrix


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, k: pc.from_labels(X, k[1:]), "each of the 900 rows of X, got 899"),
        (lambda X, k: pc.from_labels(X, k[:, None]), "1-dimensional"),
        (lambda X, k: pc.from_labels(X, pd.Series(k)[::-1]), "index of labels does not match"),
        (lambda X, k: pc.from_labels(X, np.minimum(k, 1) - 1), "at least 2 clusters"),
        (lambda X, k: pc.from_labels(X, np.arange(900)), "at most 256"),
        (lambda X, k: pc.from_labels(X, X["w"]), "whole numbers"),
        (lambda X, k: pc.from_labels(X.mask(X.iloc[7, 1] == X), k), r"columns 'x' \(rows 7"),
        (lambda X, k: pc.from_labels(sparse.csr_array(X.assign(y=np.inf)), k), "columns 2:"),
        (lambda X, k: pc.from_labels(X * 1e200, k), "between 1e-60 and 1e60"),
        (lambda X, k: pc.from_labels(corrupt(X), k), "corrupt"),
        (lambda X, k: pc.from_labels(X @ X.T, k), "symmetric"),
        (lambda X, k: pc.from_labels(X, k, np.arange(10)), "held_out must be a mask"),
        (lambda X, k: pc.from_labels(X, k, k >= 0), "some rows but not all"),
        (lambda X, k: pc.from_labels(X, k).test(0, "NK"), "no cluster 'NK': the clusters are 0"),
        (lambda X, k: pc.from_labels(X, NAMES[k]).test("B", "B"), "got a='B' and b='B'"),
        (lambda X, k: pc.from_labels(X, k).merge(alpha=0), "alpha must be in"),
        (lambda X, k: pc.from_labels(X, k).test_features(data=X[1:]), "data must have one entry"),
        (lambda X, k: pc.from_labels(X, k).test_features(data=X[::-1]), "index of data"),
        (lambda X, k: pc.from_labels(X, k).test_features(data=X.assign(z=np.nan)), "columns 'z'"),
    ],
)
def test_bad_input_is_named(call, message, data):
    with pytest.raises((ValueError, TypeError), match=message):
        call(*data)


@pytest.mark.parametrize("make", [lambda X, k: pc.KMeans(3).fit(X), pc.from_labels])
def test_a_position_that_names_another_column_is_ambiguous(make, data):
    fit = make(data[0].set_axis([2, 0, 1, 3], axis=1), data[1])
    with pytest.raises(ValueError, match="features has 2, which is ambiguous"):
        fit.test_features(0, 1, features=2)
    assert fit.test_features(0, 1, features=3)["feature"].tolist() == [3]
    assert fit.test_features(0, 1, features=slice(2, 3))["feature"].tolist() == [1]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_single_precision_and_sparse_input_are_neither_copied_nor_changed(form, rng):
    dense = rng.random((4000, 500), np.float32)
    dense[dense < 0.5] = 0
    X, labels = form(dense.copy()), np.arange(4000) % 2
    tracemalloc.start()
    pc.from_labels(X, labels).test_features()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < dense.nbytes / 8
    assert np.array_equal(sparse.csr_array(X).toarray(), dense)


def test_pickles_pass_between_processes(clusters):
    merged = clusters.merge()
    expected = merged.test_features()["pvalue"]
    copy, result = pickle.loads(pickle.dumps((merged, merged.test("B", "NK"))))
    assert np.array_equal(copy.test_features()["pvalue"], expected)
    assert result.pvalue == copy.test("B", "NK").pvalue


def test_the_plot_shows_the_counts_behind_the_pvalue(data, pyplot):
    X, labels = data
    names, held_out = np.array([r"$\B$", "_<NK>", "T", "T"])[labels], np.arange(900) % 2 == 0
    clusters = pc.from_labels(X, names, held_out)
    result = clusters.test("_<NK>", r"$\B$")
    (view,) = result._views
    (left, valley, right), widths = zip(
        *((view["counts"][:, a:b].sum(), b - a) for a, b in view["windows"]), strict=True
    )
    sides = [(left, widths[0]), (right, widths[2])]
    tails = [stats.binom.cdf(valley, valley + n, widths[1] / (widths[1] + w)) for n, w in sides]
    assert result.pvalue == pytest.approx(max(tails), rel=1e-9, abs=0)
    assert view["counts"][0, :128].sum() == view["counts"][0].sum() > 100
    ax = result.plot()
    ax.figure.canvas.draw()
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend[:2] + legend[-2:] == ["_<NK>", r"\$\B\$", "peaks", "valley"]
    assert "&lt;NK&gt;" in result._repr_html_()
    assert len(clusters.test_pairs().plot_pairs().get_xticks()) == 2
    assert len(clusters.test_features().plot_features(top=5).get_yticks()) == 5


INTERRUPT = """
import signal, numpy as np, postclust as pc
X = np.random.default_rng(0).normal(size=(300_000, 10))
clusters = pc.from_labels(X, np.arange(len(X)) % 200)
before = clusters.test(0, 1).pvalue
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.5)
try:
    # This would take most of a minute.
    clusters.test_pairs()
except KeyboardInterrupt:
    print(np.isnan(clusters._valleys.log_pvalues[2, 3]), clusters.test(0, 1).pvalue == before)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_an_interrupt_stops_the_work():
    assert output_of(INTERRUPT).split() == ["True", "True"]


def awkward(rng):
    n, q = rng.choice([2, 7, 13, 40, 200]), rng.choice([1, 2, 5, 31, 70])
    labels = rng.integers(-1, rng.choice([2, 3, 9, 70]), n)
    labels[:2] = 0, 1
    X = rng.normal(size=(n, q)) + rng.choice([0, 5, 1e7]) * rng.normal(size=(71, q))[labels]
    for change in rng.permutation(8)[: rng.integers(4)]:
        column, row = rng.integers(q), rng.integers(n)
        match change:
            case 0:
                X = X.round()
            case 1:
                X[:, column] = rng.choice([0, 0.1])
            case 2:
                X[row] *= 1e12
            case 3:
                X = X[rng.integers(min(n, 3), size=n)]
            case 4:
                X[:, column] = labels
            case 5:
                X = X * 10.0 ** rng.integers(-20, 20, q)
            case 6:
                X = X[:, [column] * q]
            case 7:
                X = X * (rng.random(X.shape) < 0.05)
    held_out = (
        np.r_[False, False, True, rng.random(n - 3) < 0.5] if n > 2 and rng.random() < 0.3 else None
    )
    return (sparse.csr_array(X) if rng.random() < 0.3 else X), labels, held_out


def test_awkward_inputs_give_coherent_answers():
    for seed in range(int(os.environ.get("POSTCLUST_CASES", 150))):
        clusters = pc.from_labels(*awkward(np.random.default_rng(seed)))
        pairs, features = clusters.test_pairs(), clusters.test_features(b="rest")
        assert all((pairs["depth"] >= 0) & (pairs["depth"] <= 1)), seed
        assert np.isfinite(pairs["log_pvalue"]).all(), seed
        tested = features[np.array(["does not vary" not in note for note in features["note"]])]
        for name in ["difference", "statistic", "log_pvalue", "naive_pvalue", "adjusted_pvalue"]:
            assert np.isfinite(tested[name]).all(), (seed, name)
        assert all((tested["pvalue"] >= tested["valley_pvalue"]) & (tested["pvalue"] <= 1)), seed
        if len(clusters.groups_) < 12:
            merged = clusters.merge()
            assert all(merged.test_pairs()["pvalue"] <= 0.05), seed
            assert len(merged.summary()) == len(features) // len(clusters.groups_)

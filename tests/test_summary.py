"""The summary table: its numbers, its level, and how it is shown."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matrices import wishart
from scipy import stats
from support import blobs, holds_level

import postclust as pc

X = pd.DataFrame(blobs(np.random.default_rng(0), 90, 3, separation=9), columns=list("abc"))


def assert_moments(summary, frame, labels):
    expected = frame[labels != -1].groupby(labels[labels != -1]).agg(["size", "mean", "std"])
    assert summary.clusters == tuple(expected.index)
    for name in summary.clusters:
        for quantity in ["size", "mean", "std"]:
            values = expected.loc[name].xs(quantity, level=1)[summary["feature"]]
            np.testing.assert_allclose(summary[f"{quantity}_{name}"], values, rtol=1e-9)


def with_noise(matrix):
    labels = pc.KMeans(3).fit_predict(matrix)
    return np.where(np.arange(len(labels)) < 5, -1, labels)


@pytest.mark.parametrize(
    "model",
    [pc.KMeans(2), pc.KMeans(4), pc.AgglomerativeClustering(3), pc.CustomClustering(with_noise)],
)
def test_against_pandas_and_the_single_tests(model):
    fit, options = model.fit(X), {"cov": 1.0, "budget": 30}
    summary = fit.summary(["c", "a"], **options)
    assert_moments(summary, X, fit.labels_)
    tables = [fit.test_features(features=["c", "a"], **options).to_pandas()]
    if fit.labels_.max() > 1:
        tables.append(fit.test_features(b="rest", features=["c", "a"], **options).to_pandas())
    tests = pd.concat(tables).groupby("feature", sort=False)["pvalue"]
    expected = np.minimum(tests.min() * tests.size(), 1)
    np.testing.assert_allclose(summary["pvalue"], expected, rtol=1e-9)
    adjusted = stats.false_discovery_control(expected)
    np.testing.assert_allclose(summary["adjusted_pvalue"], adjusted, rtol=1e-9)
    assert summary.overall_pvalue == pytest.approx(2 * expected.min(), rel=1e-9, abs=0)


def test_labels_show_other_data_under_their_own_names(rng):
    names = np.array(["<i>NK", "B", "T"])[pc.KMeans(3).fit_predict(X)]
    data = (100 * X + 7).assign(unrelated=rng.normal(size=len(X)))
    clusters = pc.from_labels(X, names)
    summary = clusters.summary(data=data)
    assert_moments(summary, data, names)
    tables = [clusters.test_features(b=b, data=data).to_pandas() for b in [None, "rest"]]
    least = pd.concat(tables).groupby("feature", sort=False)["pvalue"].min()
    np.testing.assert_allclose(summary["pvalue"], np.minimum(6 * least, 1), rtol=1e-9)
    np.testing.assert_allclose(summary.overall_pvalue, 3 * clusters.test_pairs()["pvalue"].min())
    assert summary.overall_pvalue < 0.001 < summary["pvalue"][-1]
    assert "<th>&lt;i&gt;NK</th>" in summary._repr_html_()


def test_matrices_are_summarised_by_their_coordinates(rng):
    fit = pc.HPDKMeans(2, "cholesky").fit(wishart(rng, 80, 2, False, 2, 4.0, df=60))
    summary, table = fit.summary(), fit.test_features()
    assert summary["feature"].tolist() == table["feature"].tolist()
    np.testing.assert_allclose(summary["mean_0"] - summary["mean_1"], table["difference"])
    assert summary.overall_pvalue < 0.01


def test_level_where_the_analysis_of_variance_fails(rng):
    overall, by_valleys, null_feature, anova = [], [], [], []
    for _ in range(200):
        noise = rng.normal(size=(60, 3))
        fit = pc.KMeans(3).fit(noise)
        overall.append(fit.summary().overall_pvalue)
        by_valleys.append(pc.from_labels(noise, fit.labels_).summary().overall_pvalue)
        # Two real clusters, one of which is then split.
        noise[:20, 0] += 10
        fit = pc.KMeans(3).fit(noise)
        null_feature.append(fit.summary(1)["pvalue"][0])
        anova.append(stats.f_oneway(*(noise[fit.labels_ == k, 1] for k in range(3))).pvalue)
    assert holds_level(np.less(overall, 0.05))
    assert holds_level(np.less(by_valleys, 0.05))
    assert holds_level(np.less(null_feature, 0.05))
    assert not holds_level(np.less(anova, 0.05))


def test_it_prints_as_a_paper_would(monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    frame = pd.DataFrame({"mass": [3000, 3100, 3200, 9000], "dose": [0.01, 0.02, 0.03, 0.02]})
    summary = pc.KMeans(2).fit(frame.assign(site=7)).summary(cov=[1e4, 1e-4, 1])
    lines = repr(summary).splitlines()
    assert [line.split("  ")[0] for line in lines[:5]] == ["cluster", "n", "mass", "dose", "site"]
    assert lines[1].split() == ["n", "3", "1"]
    assert lines[2].split()[1:5] == ["3,100", "(100)", "9,000", "(–)"]
    assert lines[3].split()[1:5] == ["0.020", "(0.010)", "0.020", "(–)"]
    assert lines[4].split()[-2:] == ["–", "–"]
    assert "Benjamini–Hochberg" in lines[5]
    assert lines[6].startswith("Do the clusters differ at all? p ")


def test_one_cluster_has_means_and_no_tests():
    summary = pc.KMeans(1).fit(X).summary()
    assert_moments(summary, X, np.zeros(len(X), int))
    assert np.isnan([*summary["pvalue"], summary.overall_pvalue]).all()
    assert "nothing is tested" in repr(summary)


def test_selecting_pickling_and_pandas_keep_the_table():
    summary = pc.KMeans(2).fit(X).summary()
    part = pickle.loads(pickle.dumps(summary[1:]))
    assert (part.clusters, part.overall_pvalue) == ((0, 1), summary.overall_pvalue)
    assert not part["pvalue"].flags.writeable
    pd.testing.assert_frame_equal(part.to_pandas(), summary.to_pandas()[1:].reset_index(drop=True))
    assert "differ at all" in repr(summary[[]])


@pytest.mark.usefixtures("pyplot")
@pytest.mark.filterwarnings("error")
def test_the_profile_plot_and_names_that_must_stay_text():
    frame = X.set_axis(["<b>x</b>", r"$\frac{$", "a\nb"], axis=1).assign(constant=1.0)
    fit = pc.KMeans(3).fit(frame)
    summary = fit.summary()
    html = summary._repr_html_()
    assert "&lt;b&gt;x" in html
    assert r"$\frac" not in html
    assert r"a\nb" in repr(summary)
    ax = summary.plot(top=3)
    ax.figure.canvas.draw()
    assert [name.get_text() for name in ax.get_yticklabels()][1] == r"\$\frac{\$"
    assert "3 strongest of 4" in ax.get_xlabel()
    expected = ((X - X.mean()) / X.std()).groupby(fit.labels_).mean()
    np.testing.assert_allclose([line.get_xdata() for line in ax.lines[1:7:2]], expected)

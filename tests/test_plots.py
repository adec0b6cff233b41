"""The plots show the numbers that they are given, and users' text as it is."""

import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import blobs

import postclust as pc

HOSTILE = [r"$\frac{$", "_hidden", "a\nb", "cost in $ and $", "x" * 500]

pytestmark = [pytest.mark.usefixtures("pyplot"), pytest.mark.filterwarnings("error")]


def drawn(ax):
    ax.figure.canvas.draw()
    return ax


def area(ax, colour):
    """Of the shaded regions of one colour, by the shoelace formula."""
    from matplotlib.colors import same_color

    regions = [c for c in ax.collections if same_color(c.get_facecolor()[0][:3], colour)]
    outlines = [path.vertices.T for region in regions for path in region.get_paths()]
    return sum(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 for x, y in outlines)


def test_the_shaded_share_is_the_pvalue(pyplot):
    from postclust._plots import BLUE, ORANGE

    X = np.random.default_rng(0).normal(size=(30, 3))
    for features in [None, 0, 1]:
        result = pc.KMeans(2).fit(X).test(0, 1, features, cov=4.0, rtol=0)
        ax = pyplot.subplots()[1]
        assert drawn(result.plot(ax)) is ax
        share = area(ax, ORANGE) / (area(ax, ORANGE) + area(ax, BLUE))
        assert share == pytest.approx(result.pvalue, rel=0.02)
        t, density = ax.lines[0].get_data()
        expected = (stats.chi(3) if features is None else stats.norm).pdf(t)
        np.testing.assert_allclose(density, expected / expected.max(), atol=1e-3)


@pytest.mark.parametrize("cov", [1.0, 1e-4])
def test_a_sliver_in_the_tail_is_enlarged(cov):
    X = np.random.default_rng(0).normal(size=(3000, 2))
    result = pc.KMeans(3).fit(X).test(0, 1, cov=cov, conditioning="path")
    ax = drawn(result.plot())
    ((low, high),) = result.truncation - result.statistic
    left, right = ax.child_axes[0].get_xlim()
    assert left < low < high < right < left + 2 * (high - low)
    assert ax.get_xlim()[0] < result.statistic < ax.get_xlim()[1]


def test_results_of_every_kind_can_be_drawn():
    X = blobs(np.random.default_rng(0), 60, 3)
    fit = pc.KMeans(3).fit(X)
    estimate = pc.estimate_covariance(X[:4])
    tied = pc.KMeans(2, init=[0, 2]).fit([[0], [1], [2], [-1], [3], [0.0]]).test(0, 1)
    results = [fit.test([0, 1], 2, cov=estimate), fit.test(0, "rest", 1, cov=estimate), tied]
    for result in [*results, fit.test(0, 1, cov=1e-12), fit.test(0, 1, budget=1)]:
        assert "p = " in drawn(result.plot()).get_title()
    with pytest.raises(ValueError, match="does not vary"):
        pc.KMeans(2).fit(X * [1, 1, 0]).test(0, 1, 2).plot()


def test_heat_map_puts_each_pair_in_its_cell():
    fit = pc.KMeans(4).fit(blobs(np.random.default_rng(0), 120, 5, k=4, separation=6))
    for table in [fit.test_pairs(), fit.test_pairs([(2, "rest"), ([0, 1], 3)])]:
        ax = drawn(table.plot_pairs(column="pvalue"))
        columns, rows = ([t.get_text() for t in a.get_ticklabels()] for a in (ax.xaxis, ax.yaxis))
        shown = {(columns[t.get_position()[0]], rows[t.get_position()[1]]): t for t in ax.texts}
        for a, b, p in zip(table["cluster_a"], table["cluster_b"], table["pvalue"], strict=True):
            assert shown["0+1" if isinstance(a, tuple) else str(a), str(b)].get_text() == f"{p:.2g}"
    with pytest.raises(ValueError, match="one row for each pair"):
        fit.test_features().plot_pairs()


def test_heat_map_of_named_clusters_is_a_triangle(rng):
    labels = pd.Categorical.from_codes(np.arange(120) % 4, ["T", "B", "NK", "$"])
    table = pc.from_labels(rng.normal(size=(120, 2)), labels).test_pairs()
    ax = drawn(table.plot_pairs())
    assert [text.get_text() for text in ax.get_yticklabels()] == ["B", "NK", r"\$"]
    np.testing.assert_array_equal(~ax.images[0].get_array().mask, np.tri(3))
    with pytest.raises(ValueError, match="column must be one of 'pvalue', 'adjusted_pvalue'"):
        table.plot_pairs(column="naive_pvalue")


def test_forest_plot_with_infinite_intervals_and_hostile_names():
    X = blobs(np.random.default_rng(0), 60, 5, k=2) * [1, 1, 1, 1, 0]
    fit = pc.KMeans(2).fit(pd.DataFrame(X, columns=HOSTILE))
    table = fit.test_features(confidence_level=0.95)
    columns = {name: table[name].copy() for name in table}
    columns["ci_low"][:2], columns["ci_high"][1:3] = -np.inf, [np.inf, 1e9]
    ax = drawn(pc.InferenceTable(columns).plot_features())
    order = np.argsort(table["log_pvalue"])
    expected = [r"\$\frac{\$", "_hidden", r"a\nb", r"cost in \$ and \$", "x" * 16 + "…" + "x" * 15]
    assert [text.get_text() for text in ax.get_yticklabels()] == [expected[j] for j in order]
    arrows = {line.get_marker(): set(order[line.get_ydata()]) for line in ax.lines[1:3]}
    assert arrows["<"] >= {0, 1}
    assert arrows[">"] >= {1, 2}
    assert np.ptp(ax.get_xlim()) < 30
    assert r"\$\frac{\$" in drawn(fit.test(0, 1, HOSTILE[0]).plot()).get_title()
    with pytest.raises(ValueError, match="call test_features"):
        fit.test_pairs().plot_features()


@pytest.mark.parametrize("level", [0.95, None])
def test_forest_plot_gathers_each_pair_and_says_what_is_left_out(level):
    fit = pc.KMeans(3).fit(blobs(np.random.default_rng(0), 90, 25, separation=12))
    table = fit.test_features(confidence_level=level)
    ax = drawn(table.plot_features())
    assert "20 strongest of 75" in ax.get_xlabel()
    headings = {text.get_position()[1]: text.get_text() for text in ax.texts}
    shown = {
        (headings[max(y for y in headings if y < place)], name.get_text())
        for place, name in zip(ax.get_yticks(), ax.get_yticklabels(), strict=True)
    }
    best = table[np.argsort(table["log_pvalue"])[:20]].to_pandas().itertuples()
    assert shown == {(f"cluster {r.cluster_a} − {r.cluster_b}", str(r.feature)) for r in best}
    assert len(headings) == len(set(headings.values())) > 1
    assert "strongest" not in table.plot_features(top=75).get_xlabel()


def test_study_plots():
    def replicate(rng, effect, kind):
        return dict.fromkeys(HOSTILE[:2], rng.random() ** effect)

    table = pc.simulate.study(replicate, 200, grid={"effect": [4, 1], "kind": [HOSTILE[0]]})
    ax = drawn(table.plot_qq(HOSTILE[:2]))
    assert len(ax.get_legend().texts) == 4
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), np.sort(table["_hidden"][::2]))
    ax = drawn(table.plot_power("effect", "_hidden", alpha=0.1))
    rates = [np.mean(table["_hidden"][start::2] <= 0.1) for start in (1, 0)]
    np.testing.assert_array_equal(ax.containers[0].lines[0].get_xydata().T, [[1, 4], rates])
    legend = ax.get_legend().get_window_extent()
    assert ax.get_window_extent().x1 <= legend.x0 < legend.x1 <= ax.figure.bbox.x1
    drawn(table.plot_power("kind", "_hidden"))
    with pytest.raises(ValueError, match="rate must be one of 'rejection_rate'"):
        table.plot_power("effect", "_hidden", rate="power")


def test_without_matplotlib_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ModuleNotFoundError, match="pip install matplotlib"):
        pc.KMeans(2).fit(np.arange(6.0)[:, None] ** 2).test(0, 1).plot()

"""The table of cluster means for a paper, with one p-value for each feature."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._input.arrays import Floats
from .._table import Table, as_text, html_table, html_text, text_table
from .adjust import NAMES, adjusted
from .hypotheses import Clusters

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Summary(Table):
    """Each cluster's size, mean and standard deviation, with a row and a p-value for each feature.

    The columns are feature; ``size_k``, ``mean_k`` and ``std_k`` for each cluster k; pvalue,
    log_pvalue and adjusted_pvalue. A p-value is for "every cluster has the same mean", and is NaN
    for a feature that does not vary. The table prints as a paper would show it.

    Attributes
    ----------
    clusters : tuple
        The names of the clusters.
    overall_pvalue : float
        For "the clusters do not differ at all". Selecting rows does not change it.

    Examples
    --------
    >>> import numpy as np, postclust as pc
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> X[50:, 0] += 8
    >>> summary = pc.KMeans(2).fit(X).summary()
    >>> summary["mean_1"].round().tolist(), summary.overall_pvalue < 0.001
    ([8.0, 0.0], True)
    """

    _most_shown = 100

    def __init__(
        self,
        columns: Mapping[str, NDArray[Any]],
        clusters: tuple[Hashable, ...],
        overall_pvalue: float,
        caption: str,
    ) -> None:
        super().__init__(columns)
        self.clusters, self.overall_pvalue, self._caption = clusters, overall_pvalue, caption

    def plot(self, ax: Axes | None = None, *, top: int = 20, alpha: float = 0.05) -> Axes:
        """Draw each cluster's profile: its means, in standard deviations of all clustered rows.

        It shows the `top` features by p-value, in the table's order. Points are filled where the
        adjusted p-value is at most `alpha`.

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(90, 4))
        >>> len(pc.KMeans(3).fit(X).summary().plot().get_yticks())
        4
        """
        from .._plots.profiles import draw_profiles

        return draw_profiles(self, ax, top, alpha)

    def __repr__(self) -> str:
        return text_table(self._cells(), self._footer())

    def _repr_html_(self) -> str:
        notes = "<br>".join(map(html_text, self._footer()))
        return html_table(self._cells(), header=True) + f"<p>{notes}</p>"

    def _by_cluster(self, quantity: str) -> NDArray[Any]:
        """The sizes, means or standard deviations, as features by clusters."""
        return np.column_stack([self[f"{quantity}_{name}"] for name in self.clusters])

    def _cells(self) -> list[list[str]]:
        sizes, means, stds = map(self._by_cluster, ["size", "mean", "std"])
        rows = [["cluster", *map(as_text, self.clusters), "p", "adjusted p"]]
        rows += [["n", *(f"{size:,}" for size in row), "", ""] for row in sizes[:1]]
        for row in self._shown():
            if row is None:
                rows.append(["…"] * len(rows[0]))
                continue
            pvalues = (_pvalue_text(self[name][row]) for name in ("pvalue", "adjusted_pvalue"))
            rows.append([as_text(self["feature"][row]), *_means(means[row], stds[row]), *pvalues])
        return rows

    def _footer(self) -> list[str]:
        overall = _pvalue_text(self.overall_pvalue)
        lines = [self._caption]
        if len(self.clusters) > 1:
            lines.append(f"Do the clusters differ at all? p {'= ' * overall[0].isdigit()}{overall}")
        return lines + [f"[{self._extent()}]"] * (len(self) > self._most_shown)


def summary_sides(n_clusters: int) -> list[tuple[Clusters, Clusters]]:
    """The comparisons behind a summary: every pair, and then each cluster against the rest."""
    everyone = range(n_clusters)
    sides: list[tuple[Clusters, Clusters]] = [((a,), (b,)) for a, b in combinations(everyone, 2)]
    if n_clusters > 2:
        sides += [((a,), tuple(b for b in everyone if b != a)) for a in everyone]
    return sides


def summarise(
    clusters: Sequence[Hashable],
    features: Sequence[Hashable] | NDArray[Any],
    sizes: NDArray[Any],
    means: Floats,
    variances: Floats,
    log_pvalues: Floats,
    overall_log_pvalues: Floats,
    adjust: str,
) -> Summary:
    """Build the table from moments (clusters by features) and tests (comparisons by features).

    `overall_log_pvalues` are the tests of which any shows that the clusters differ.
    """
    columns: dict[str, NDArray[Any]] = {"feature": np.fromiter(features, object)}
    for name, size, mean, variance in zip(clusters, sizes, means, variances, strict=True):
        columns[f"size_{name}"] = np.full(len(mean), size, np.intp)
        columns[f"mean_{name}"] = mean
        columns[f"std_{name}"] = np.sqrt(variance) if size > 1 else np.full(len(mean), np.nan)
    if len(columns) != 1 + 3 * len(clusters):
        raise ValueError("two clusters have names that read the same: rename one")
    log_p = _bonferroni(log_pvalues)
    pvalues = np.exp(log_p)
    columns |= {
        "pvalue": pvalues,
        "log_pvalue": log_p,
        "adjusted_pvalue": adjusted(pvalues, adjust),
    }
    caption = "Mean (SD). Each p compares all clusters, and allows for the clustering."
    if len(clusters) == 1:
        caption = "Mean (SD). There is one cluster, so nothing is tested."
    elif adjust != "none":
        caption += f" Adjusted by {NAMES[adjust]}."
    overall = math.exp(_bonferroni(np.ravel(overall_log_pvalues)))
    return Summary(columns, tuple(clusters), overall, caption)


def _bonferroni(log_pvalues: Floats) -> Any:
    """The least log p-value along the first axis, allowing for their number; NaN if all are."""
    least = np.fmin.reduce(log_pvalues, axis=0, initial=np.nan)
    return np.minimum(least + math.log(max(len(log_pvalues), 1)), 0.0)


def _means(means: Floats, stds: Floats) -> list[str]:
    """One feature's "mean (SD)" cells, to the decimal that gives a typical SD two digits."""
    spreads = stds[stds > 0]
    largest = np.abs(means).max()
    scale = np.median(spreads) if len(spreads) else largest or 10.0
    decimals = max(1 - math.floor(math.log10(scale)), 0)
    form = f"z,.{decimals}f" if decimals <= 6 and largest < 1e12 else ".3g"
    return [
        f"{mean:{form}} ({'–' if math.isnan(std) else format(std, form)})"
        for mean, std in zip(means, stds, strict=True)
    ]


def _pvalue_text(p: float) -> str:
    if math.isnan(p):
        return "–"
    if p < 1e-300:
        return "< 1e-300"
    # A third decimal shows on which side of 0.05 a value lies.
    return f"{p:.2f}" if p >= 0.1 else f"{p:.3f}" if p >= 0.001 else f"{p:.1e}"

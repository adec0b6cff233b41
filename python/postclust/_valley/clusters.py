"""`from_labels`, and the clusters that it returns."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._inference.adjust import adjusted, check_adjust
from .._inference.hypotheses import ClusterNames, Features, as_features, as_pairs
from .._inference.summary import Summary, summarise, summary_sides
from .._inference.table import InferenceTable, column_of
from .._input.arguments import RandomState, check_real, check_seed, check_threads
from .._input.arrays import listed
from .._input.labels import read_labels, renumber
from .._input.source import Source, check_rows, row_index
from .._record import Record
from .features import Selected, feature_table, gated_statistics, side_columns
from .merging import merge
from .notes import describe
from .points import Labelling, embed
from .result import ValleyResult
from .sums import Sums, read_sums
from .valleys import Valleys


def from_labels(
    X: Any,
    labels: Any,
    held_out: Any = None,
    random_state: RandomState = 0,
    n_threads: int | None = None,
    *,
    columns: Features = None,
) -> Clusters:
    """Test clusters made by any method: is there a valley between them, and what marks them?

    Half of the rows decide where to look for a valley, and the other half are counted; then they
    swap. The labels have seen the counted rows, so the level rests on simulation, unless some rows
    are `held_out`.

    Parameters
    ----------
    X : array, data frame, sparse matrix, Dask array or AnnData
        All the rows that were clustered, in their own coordinates or a linear image of them, such
        as principal components. Not UMAP or t-SNE, which make gaps. Rows must be independent.
        X is not copied, so leave it unchanged until its features have been tested.
    labels : array of integers, text or categories
        Each row's cluster; for an AnnData, it may be the name of a column of ``obs``. Negative and
        missing labels are noise: those rows are counted, but belong to no cluster.
    held_out : mask, optional
        The rows that the clustering never saw. Only they are counted, their labels are not needed,
        and the valley test is then exact.
    random_state : int, Generator or None, default 0
        The seed of the splits.
    n_threads : int, optional
        Every core by default, or one in each of Dask's tasks. Results do not depend on it.
    columns : names, positions, slice or mask, optional
        The columns in which to look for valleys; all by default. Any column can still be tested.

    Returns
    -------
    Clusters

    Examples
    --------
    >>> import numpy as np, postclust as pc
    >>> X = np.random.default_rng(0).normal(size=(600, 3))
    >>> X[:200, 0] += 8
    >>> labels = np.where(X[:, 0] > 4, "far", np.where(X[:, 1] > 0, "up", "down"))
    >>> merged = pc.from_labels(X, labels).merge()
    >>> merged.groups_
    {'down+up': ('down', 'up'), 'far': ('far',)}
    >>> table = merged.test_features()
    >>> table[table["adjusted_pvalue"] < 0.001]["feature"].tolist()
    [0]
    """
    threads, seed = check_threads(n_threads), check_seed(random_state)
    source = Source(X, "X")
    source.refuse_pairwise()
    if isinstance(labels, str) and hasattr(X, "obs"):
        if labels not in X.obs:
            raise ValueError(f"labels names {labels!r}, but obs has [{listed(list(X.obs))}]")
        labels = X.obs[labels]
    codes, names = read_labels(labels)
    check_rows("labels", len(codes), row_index(labels), source)
    mask = None if held_out is None else _as_mask(held_out, source)

    known = codes if mask is None else codes[~mask]
    is_used = np.bincount(known + 1, minlength=len(names) + 1)[1:] > 0
    if not is_used.all():
        codes = renumber(codes, np.where(is_used, is_used.cumsum() - 1, -1))
        names = [name for name, used in zip(names, is_used, strict=True) if used]
    if not 2 <= len(names) <= _core.MAX_CLUSTERS:
        raise ValueError(
            f"labels must have at least 2 clusters and at most {_core.MAX_CLUSTERS}, not counting "
            f"noise{' or held-out rows' * (mask is not None)}, got {len(names)}: [{listed(names)}]"
        )
    allowed = None
    if columns is not None:
        allowed = np.array(as_features(columns, source.shape[1], source.names), np.uint32)
    labelling = Labelling(codes, len(names), mask, seed)
    valleys = Valleys(embed(source, allowed, labelling, threads), labelling, n_threads)
    return Clusters(source, valleys, {name: (name,) for name in names})


class Clusters(Record):
    """Rows with labels, and their tests. It is made by `from_labels`.

    Examples
    --------
    >>> import numpy as np, postclust as pc
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> pc.from_labels(X, np.arange(200) % 2)
        rows: 200
    features: 2
    clusters: 0 (100), 1 (100)
    """

    def __init__(
        self, X: Source, valleys: Valleys, groups: dict[Hashable, tuple[Hashable, ...]]
    ) -> None:
        self._X, self._valleys, self._groups = X, valleys, groups
        self._names = ClusterNames(list(groups))

    @property
    def groups_(self) -> dict[Hashable, tuple[Hashable, ...]]:
        """For each cluster's name, the labels given to `from_labels` that it holds."""
        return dict(self._groups)

    @property
    def labels_(self) -> NDArray[Any]:
        """Each row's cluster. Noise is -1 among integers, and otherwise None."""
        noise = -1 if all(type(name) is int for name in self._groups) else None
        return column_of([*self._groups, noise])[self._valleys.labelling.codes]

    def test(self, a: Any, b: Any) -> ValleyResult:
        """Test whether the density of rows has a valley between two clusters.

        Parameters
        ----------
        a, b : name, list of names or "rest"
            The two sides. Where a side has several clusters, the test is for a valley between any
            pair across the sides, by Bonferroni's rule.

        Returns
        -------
        ValleyResult

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> X[:100, 0] += 8
        >>> pc.from_labels(X, np.where(X[:, 0] > 4, "B", "NK")).test("B", "NK").pvalue < 1e-10
        True
        """
        names, valleys = self._names, self._valleys
        first, second = names.label(a, "a"), names.label(b, "b")
        sides = names.sides(first, second)
        is_pair = len(sides[0]) == len(sides[1]) == 1
        pair = (sides[0][0], sides[1][0]) if is_pair else valleys.between([sides])[1][0]
        views = valleys.views(*pair)
        return ValleyResult(
            (names.shown(first), names.shown(second)),
            float(valleys.between([sides])[0][0]) + 0.0,
            float(valleys.depths[pair]),
            describe(valleys, names, sides),
            (names.shown(pair[0]), names.shown(pair[1])),
            views,
        )

    def test_pairs(
        self, pairs: Iterable[tuple[Any, Any]] | None = None, *, adjust: str | None = "holm"
    ) -> InferenceTable:
        """Run `test` on every pair of clusters.

        Parameters
        ----------
        pairs : list of (a, b), optional
            The comparisons, if not every pair.
        adjust : {"holm", "bonferroni", "bh", "by", None}, default "holm"
            How `adjusted_pvalue` allows for the number of rows in the table.

        Returns
        -------
        InferenceTable
            With the columns cluster_a, cluster_b, depth, pvalue, log_pvalue, adjusted_pvalue and
            note. It is empty if `merge` left one cluster.

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(300, 2))
        >>> table = pc.from_labels(X, pc.KMeans(3).fit_predict(X)).test_pairs()
        >>> len(table), len(table[table["adjusted_pvalue"] < 0.05])
        (3, 0)
        """
        names, valleys, method = self._names, self._valleys, check_adjust(adjust)
        labels = names.comparisons(None, None) if pairs is None else as_pairs(pairs, names.label)
        sides = [names.sides(a, b) for a, b in labels]
        log_pvalues, best = valleys.between(sides)
        pvalues = np.exp(log_pvalues)
        return InferenceTable(
            side_columns(names, labels)
            | {
                "depth": np.array([valleys.depths[pair] for pair in best]),
                "pvalue": pvalues,
                "log_pvalue": log_pvalues + 0.0,
                "adjusted_pvalue": adjusted(pvalues, method),
                "note": np.array([describe(valleys, names, both) for both in sides], object),
            }
        )

    def test_features(
        self,
        a: Any = None,
        b: Any = None,
        features: Features = None,
        data: Any = None,
        adjust: str | None = "bh",
    ) -> InferenceTable:
        """Test each feature for a difference in means across a valley.

        `statistic` is the difference, less the bias of having sorted the rows, over its standard
        error. `pvalue` is never below `valley_pvalue`, so a population with no valley has no
        markers. `difference` and `naive_pvalue` are the plain difference and Welch's test.

        Parameters
        ----------
        a, b : name, list of names or "rest", optional
            The two sides. With neither, every pair is tested. With only `b`, each other cluster
            is tested against it, so ``b="rest"`` finds every cluster's markers. With only `a`,
            `b` is "rest". Noise is not part of the rest.
        features : names, positions, slice or mask, optional
            The features to test; all of them by default.
        data : optional
            Another table on the same rows, to test instead of X: all genes, original units or
            outcomes. It may be of any kind that X may be.
        adjust : {"bh", "by", "holm", "bonferroni", None}, default "bh"
            How `adjusted_pvalue` allows for the number of rows in the whole table. The valleys
            are adjusted by Holm's method.

        Returns
        -------
        InferenceTable
            With the columns cluster_a, cluster_b, feature, difference, statistic, pvalue,
            log_pvalue, adjusted_pvalue, naive_pvalue, valley_pvalue and note. Rows are in the
            order of the comparisons, and then of the features.

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(200, 3))
        >>> X[:100, 1] += 8
        >>> table = pc.from_labels(X, pc.KMeans(2).fit_predict(X)).test_features()
        >>> table[table["adjusted_pvalue"] < 1e-6]["feature"].tolist()
        [1]
        """
        labels, method = self._names.comparisons(a, b), check_adjust(adjust)
        return feature_table(self._valleys, self._names, labels, self._read(features, data), method)

    def summary(
        self, features: Features = None, *, data: Any = None, adjust: str | None = "bh"
    ) -> Summary:
        """Tabulate each cluster's means, with one p-value for each feature across all clusters.

        That p-value is Bonferroni's minimum of `test_features` over the pairs and each cluster
        against the rest. The overall one is Bonferroni's minimum over the valleys.

        Parameters
        ----------
        features, data, adjust
            As for `test_features`. Pass `data` to show original units or outside variables.

        Returns
        -------
        Summary

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> X[100:, 0] += 8
        >>> summary = pc.from_labels(X, np.arange(200) // 100).summary(data=10 * X)
        >>> round(summary["mean_1"][0].item(), -1), summary.overall_pvalue < 0.001
        (80.0, True)
        """
        method, (shown, sums) = check_adjust(adjust), self._read(features, data)
        found, log_gates = gated_statistics(self._valleys, sums, summary_sides(len(self._groups)))
        log_pvalues = np.maximum(found["log_pvalue"].reshape(-1, len(shown)), log_gates[:, None])
        sizes, means, variances, _ = sums.moments()
        overall = self._valleys.test_all()
        names = self._names.names
        return summarise(names, shown, sizes, means, variances, log_pvalues, overall, method)

    def merge(self, alpha: float = 0.05) -> Clusters:
        """Join clusters, two at a time, until every pair has a valley at the level `alpha`.

        A joined cluster is named "a+b" if its labels are text, and by its first label otherwise.
        A cluster that is too small to show a valley is joined to its nearest.

        Returns
        -------
        Clusters
            With the new `labels_`, and in `groups_` the old labels of each cluster.

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(500, 2))
        >>> pc.from_labels(X, pc.KMeans(4).fit_predict(X)).merge().groups_
        {0: (0, 1, 2, 3)}
        """
        valleys, members = merge(self._valleys, check_real("alpha", alpha, 0, 1))
        names = self._names.names
        groups: dict[Hashable, tuple[Hashable, ...]] = {}
        for clusters in members:
            name = _joined_name([names[cluster] for cluster in clusters], [*names, *groups])
            groups[name] = tuple(old for k in clusters for old in self._groups[names[k]])
        return Clusters(self._X, valleys, groups)

    def _read(self, features: Features, data: Any) -> Selected:
        """The chosen features of X or of `data`, with their sums, from at most one pass."""
        table = self._X
        if data is not None:
            is_column = not hasattr(data, "var_names") and np.ndim(data) == 1
            if is_column:
                data = data.to_frame() if hasattr(data, "to_frame") else np.reshape(data, (-1, 1))
            table = Source(data, "data")
            check_rows("data", table.shape[0], table.index, self._X)
        count, names = table.shape[1], table.names
        positions = None if features is None else as_features(features, count, names)
        sums = (self._own_sums if data is None else self._sums(table)).of_columns(table, positions)
        shown = names or range(count)
        return Selected(shown if positions is None else [shown[j] for j in positions], sums)

    @cached_property
    def _own_sums(self) -> Sums:
        return self._sums(self._X)

    def _sums(self, table: Source) -> Sums:
        valleys = self._valleys
        return read_sums(table, valleys.labelling.codes, valleys.membership(), valleys.threads)

    def _fields(self) -> dict[str, object]:
        codes, _, held_out, _ = self._valleys.labelling
        noise, *sizes = np.bincount(codes + 1, minlength=len(self._groups) + 1).tolist()
        clusters = (f"{name} ({size:,})" for name, size in zip(self._groups, sizes, strict=True))
        fields: dict[str, object] = {
            "rows": f"{len(codes):,}",
            "features": f"{self._X.shape[1]:,}",
            "clusters": ", ".join(clusters),
        }
        if held_out is not None:
            return fields | {"held out": f"{held_out.sum():,}"}
        return fields | ({"noise": f"{noise:,}"} if noise else {})


def _as_mask(held_out: Any, X: Source) -> NDArray[np.bool_]:
    mask = np.array(held_out)
    if mask.dtype != bool or mask.ndim != 1:
        raise TypeError(
            "held_out must be a mask, with True or False for each row, got an array of "
            f"{mask.dtype} and shape {mask.shape}"
        )
    check_rows("held_out", len(mask), row_index(held_out), X)
    if mask.all() or not mask.any():
        raise ValueError(
            f"held_out must mark some rows but not all, got {mask.sum()} of {len(mask)}"
        )
    return mask


def _joined_name(names: Sequence[Hashable], taken: Sequence[Hashable]) -> Hashable:
    if len(names) == 1 or not all(isinstance(name, str) for name in names):
        return names[0]
    joined = "+".join(map(str, names))
    while joined in taken:
        joined += "'"
    return joined

"""`find_markers`: by valleys for existing labels, and by the selective test for a method."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from .._clustering.kmeans import KMeans
from .._clustering.testable import Testable
from .._extras import require
from .._inference.adjust import check_adjust
from .._inference.hypotheses import Features
from .._inference.table import InferenceTable
from .._input.arguments import check_real
from .._input.arrays import listed
from .._valley.clusters import from_labels
from .._valley.features import feature_table
from .read import (
    Expression,
    check_adata,
    choose_expression,
    column,
    gene_positions,
    read_clusters,
    read_dense,
)
from .store import Markers, store_clusters, store_markers

_VALLEY_OPTIONS = ("adjust", "alpha", "held_out", "random_state", "n_threads")


def find_markers(
    adata: Any,
    clustering: str | int | Testable,
    reference: int | str = "rest",
    *,
    layer: str | None = None,
    use_raw: bool | None = None,
    genes: Features = None,
    key_added: str = "rank_genes_groups",
    cluster_key: str | None = None,
    **options: Any,
) -> InferenceTable:
    """Test each gene in each cluster of an AnnData, and store the markers for scanpy.

    They go to ``adata.uns[key_added]``, ranked by the tests' statistic, where
    `scanpy.get.rank_genes_groups_df` and the ``scanpy.pl.rank_genes_groups*`` plots read them.

    Given a column of ``obs``, such as "leiden", this is `from_labels`. Valleys are looked for in
    ``adata.X``, in its highly variable genes if they are marked. Their table goes to
    ``adata.uns["leiden_valleys"]``, and the merged clusters to ``adata.obs["leiden_merged"]``.
    The column itself is not changed.

    Given a number or an estimator, it clusters the cells on the genes of `adata`, and runs the
    selective test of those genes. The clusters go to ``adata.obs["postclust"]``.

    Parameters
    ----------
    adata : AnnData
        Log-normalised cells by genes: dense or sparse, and in memory, backed or lazy.
    clustering : str, int or estimator
        A column of ``adata.obs``; or the number of clusters for `KMeans`; or a postclust estimator,
        which is fitted in place. A missing or negative label puts a cell in no cluster.
    reference : cluster or "rest", default "rest"
        What each other cluster is tested against. The rest are the cells of all other clusters.
    layer : str, optional
        The layer to test, instead of ``adata.X``.
    use_raw : bool, optional
        Whether to test ``adata.raw``. As in scanpy, by default if it exists and no layer is named.
    genes : list of names or positions, or mask, optional
        The genes to test; all by default. A Boolean Series is matched by name.
    key_added : str, default "rank_genes_groups"
        Where to store the markers.
    cluster_key : str, optional
        Another column of ``obs`` for the merged or new clusters.
    **options
        With a column: held_out (a mask, or the name of one in ``obs``), random_state and n_threads
        as for `from_labels`, alpha for its `merge`, and adjust. Otherwise, those of
        `KMeans.test_features`.

    Returns
    -------
    InferenceTable
        The table of `test_features`, adjusted over all its clusters and genes together.

    Examples
    --------
    >>> import anndata, numpy as np, postclust as pc
    >>> X = np.random.default_rng(0).normal(size=(600, 5))
    >>> X[:200, 3] += 8
    >>> adata = anndata.AnnData(X)
    >>> adata.obs["kind"] = np.where(X[:, 3] > 4, "B", np.where(X[:, 0] > 0, "T1", "T2"))
    >>> table = pc.find_markers(adata, "kind")
    >>> adata.uns["rank_genes_groups"]["names"]["B"][0]
    '3'
    >>> adata.obs["kind_merged"].cat.categories.tolist()
    ['B', 'T1+T2']
    """
    check_adata(adata)
    if adata.isbacked and adata.is_view:
        raise ValueError(
            "adata is a view of a backed file, which has nowhere to store results: call "
            "adata.to_memory(), or adata.copy(filename) to stay on disk"
        )
    expression = choose_expression(adata, layer, use_raw)
    route: Any = _by_valleys if isinstance(clustering, str) else _by_selection
    markers: Markers = route(adata, clustering, reference, expression, genes, cluster_key, options)
    store_markers(adata, key_added, markers, expression, check_adjust(options.get("adjust", "bh")))
    return markers.table


def _by_valleys(
    adata: Any,
    key: str,
    reference: object,
    expression: Expression,
    genes: Features,
    merged_key: str | None,
    options: dict[str, Any],
) -> Markers:
    """Test the labels in ``obs[key]``, and store their valleys and the merged clusters."""
    if unknown := [name for name in options if name not in _VALLEY_OPTIONS]:
        raise TypeError(
            f"with a column of obs, the options are {', '.join(_VALLEY_OPTIONS)}; got "
            f"{unknown[0]}, which may be for the selective test"
        )
    method = check_adjust(options.get("adjust", "bh"))
    alpha = check_real("alpha", options.get("alpha", 0.05), 0, 1)
    labels = column(adata.obs, key, "clustering")
    codes, counts = read_clusters(labels)
    names = list(counts)
    other = _reference(reference, names)
    positions = gene_positions(genes, expression.var_names, adata)
    merged_key = merged_key or _free_key(adata, key, "merged")
    if merged_key == key:
        raise ValueError(f"cluster_key must be a new column, since {key!r} is left as it is")
    # scanpy's plots group cells only by text.
    is_text = all(isinstance(name, str) for name in labels.dropna().unique())
    text_key = key if is_text else _free_key(adata, key, "text")
    if isinstance(held_out := options.get("held_out"), str):
        held_out = column(adata.obs, held_out, "held_out")

    has_x = adata.X is not None
    variable = None
    if (has_x or not expression.use_raw) and "highly_variable" in adata.var.columns:
        marks = column(adata.var, "highly_variable", "var")
        variable = np.flatnonzero(marks.to_numpy(bool, na_value=False)).tolist() or None
    clusters = from_labels(
        adata if has_x else expression,
        require("pandas", "anndata").Categorical.from_codes(codes, names),
        held_out,
        options.get("random_state", 0),
        options.get("n_threads"),
        columns=variable,
    )
    is_x = not has_x or not (expression.use_raw or expression.layer)
    selected = clusters._read(positions, None if is_x else expression)
    sides = clusters._names.comparisons(None, "rest" if other is None else names[other])
    table = feature_table(clusters._valleys, clusters._names, sides, selected, method)
    sizes, means, _, nonzeros = selected.sums.moments()
    valleys, merged = clusters.test_pairs().to_pandas(), clusters.merge(alpha)

    if text_key != key:
        store_clusters(adata, text_key, codes, names)
    for place, side in enumerate("ab"):
        valleys.insert(2 + place, f"size_{side}", valleys[f"cluster_{side}"].map(counts))
    store_clusters(adata, merged_key, merged._valleys.labelling.codes, list(merged.groups_))
    adata.uns[f"{key}_valleys"] = valleys
    tested = expression.var_names if positions is None else expression.var_names[positions]
    used = list(map(str, clusters.groups_))
    return Markers(
        table, text_key, used, _reference(reference, used), tested, sizes, means, nonzeros
    )


def _by_selection(
    adata: Any,
    clustering: object,
    reference: object,
    expression: Expression,
    genes: Features,
    key: str | None,
    options: dict[str, Any],
) -> Markers:
    """Cluster the cells, test the clusters, and store them."""
    estimator, known = _as_estimator(clustering), adata.var_names
    positions = gene_positions(genes, known, adata)
    matrix = read_dense(expression, known)
    frame = require("pandas", "anndata").DataFrame(matrix, columns=known, copy=False)
    labels = estimator.fit(frame).labels_
    names = [str(cluster) for cluster in range(labels.max() + 1)]
    other = _reference(reference, names)
    table = estimator.test_features(None, "rest" if other is None else other, positions, **options)

    chosen: Any = slice(None) if positions is None else positions
    means, nonzeros = np.empty((2, len(names), len(known[chosen])))
    for k in range(len(names)):
        cells = matrix[labels == k][:, chosen]
        means[k], nonzeros[k] = cells.mean(0, dtype=np.float64), np.count_nonzero(cells, axis=0)
    key = key or "postclust"
    store_clusters(adata, key, labels, names)
    sizes = np.bincount(labels[labels >= 0])
    return Markers(table, key, names, other, known[chosen], sizes, means, nonzeros)


def _free_key(adata: Any, key: str, suffix: str) -> str:
    """The name of a column derived from `key`. Only an earlier call's may be overwritten."""
    derived = f"{key}_{suffix}"
    if derived in adata.obs.columns and f"{key}_valleys" not in adata.uns:
        raise ValueError(
            f"adata.obs already has a column {derived!r}, which would be overwritten: rename it"
            + ", or name another with cluster_key=" * (suffix == "merged")
        )
    return derived


def _reference(reference: object, names: Sequence[str]) -> int | None:
    """The number of the cluster that the others are tested against, or None for the rest."""
    if str(reference) == "rest":
        return None
    if str(reference) not in names:
        raise ValueError(
            f"reference must be 'rest' or one of the clusters {listed(names)}, got {reference!r}"
        )
    return names.index(str(reference))


def _as_estimator(clustering: object) -> Testable:
    if isinstance(clustering, Testable):
        return clustering
    if isinstance(clustering, Integral):
        return KMeans(int(clustering))
    is_method = hasattr(clustering, "fit") or callable(clustering)
    advice = "wrap it in postclust.CustomClustering" if is_method else "put labels in adata.obs"
    raise TypeError(
        "clustering must be the name of a column of obs, a number of clusters or a postclust "
        f"estimator, got {type(clustering).__name__}: {advice}"
    )

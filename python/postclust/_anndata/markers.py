"""Clustering cells and testing genes, with the results stored as scanpy stores its own."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from .._clustering.kmeans import KMeans
from .._clustering.testable import Testable
from .._extras import require
from .._inference.fitted import InferenceTable
from .._inference.hypotheses import Features
from .._input.arrays import listed
from .read import check_adata, choose_expression, gene_positions, read_dense
from .store import Profiles, store_clusters, store_markers


def find_markers(
    adata: Any,
    clustering: int | Testable,
    reference: int | str = "rest",
    *,
    layer: str | None = None,
    use_raw: bool | None = None,
    genes: Features = None,
    key_added: str = "rank_genes_groups",
    cluster_key: str = "postclust",
    **options: Any,
) -> InferenceTable:
    """Cluster the cells of an AnnData, test each gene in each cluster, and store both for scanpy.

    The clusters go to ``adata.obs[cluster_key]``, and the tests to ``adata.uns[key_added]``, where
    `scanpy.get.rank_genes_groups_df` and the ``scanpy.pl.rank_genes_groups*`` plots read them.
    Genes are ranked by the tests' statistic.

    Parameters
    ----------
    adata : AnnData
        Cells by genes, dense or sparse, and normalised: the tests assume roughly Gaussian noise.
    clustering : int or estimator
        The number of clusters for `KMeans`, or a postclust estimator, which is fitted in place.
        Ready-made labels cannot be tested: wrap the method behind them in `CustomClustering`.
    reference : int or "rest", default "rest"
        The cluster that each other cluster is tested against, or all the other cells.
    layer : str, optional
        The layer to cluster and test, instead of ``adata.X``.
    use_raw : bool, optional
        Whether to use ``adata.raw``. As in scanpy, by default if it exists and no layer is named.
    genes : list of names or positions, or mask, optional
        The genes to test; all by default. The clustering always uses all of them.
    key_added, cluster_key : str
        Where to store the tests and the clusters.
    **options
        For `test_features`: confidence_level, adjust, cov, row_cov, conditioning, rtol, budget.

    Returns
    -------
    InferenceTable
        The table of `test_features`, adjusted over all its clusters and genes together.

    Examples
    --------
    >>> import anndata, numpy as np, postclust as pc
    >>> X = np.random.default_rng(0).normal(size=(100, 5))
    >>> X[:50, 3] += 8
    >>> adata = anndata.AnnData(X)
    >>> table = pc.find_markers(adata, 2)
    >>> adata.uns["rank_genes_groups"]["names"]["0"][0]
    '3'
    """
    pandas = require("pandas", "anndata")
    check_adata(adata)
    if adata.isbacked and adata.is_view:
        raise ValueError(
            "adata is a view of a backed file, which has nowhere to store results: call "
            "adata.to_memory(), or adata.copy(filename) to stay on disk"
        )
    estimator = _as_estimator(clustering)
    expression = choose_expression(adata, layer, use_raw)
    positions = gene_positions(genes, adata.var_names, adata)
    matrix = read_dense(expression, adata.var_names)
    labels = estimator.fit(pandas.DataFrame(matrix, columns=adata.var_names, copy=False)).labels_
    names = [str(cluster) for cluster in range(labels.max() + 1)]
    other = _reference(reference, names)
    table = estimator.test_features(
        b="rest" if other is None else other, features=positions, **options
    )
    columns: Any = slice(None) if positions is None else positions
    sizes = np.bincount(labels[labels >= 0])
    means, nonzeros = np.empty((2, len(names), len(adata.var_names[columns])))
    for k in range(len(names)):
        cells = matrix[labels == k][:, columns]
        means[k], nonzeros[k] = (
            cells.mean(axis=0, dtype=np.float64),
            np.count_nonzero(cells, axis=0),
        )
    profiles = Profiles(names, adata.var_names[columns], sizes, means, nonzeros)
    adjust = options.get("adjust", "bh")
    store_markers(adata, key_added, table, profiles, other, expression, cluster_key, adjust)
    store_clusters(adata, cluster_key, labels, names)
    return table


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
    advice = (
        ": wrap it"
        if hasattr(clustering, "fit") or callable(clustering)
        else ". Labels made elsewhere, such as Leiden's, cannot be tested by themselves: the test "
        "must know how the clusters would change with the data. Wrap the whole method, from "
        "expression matrix to labels,"
    )
    raise TypeError(
        "clustering must be a number of clusters or a postclust estimator, got "
        f"{type(clustering).__name__}{advice} in postclust.CustomClustering"
    )

"""Clustering cells and testing genes, with the results stored as scanpy stores its own."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any

import numpy as np

from ._clustering.kmeans import KMeans
from ._clustering.testable import Testable
from ._extras import require
from ._inference.fitted import InferenceTable
from ._inference.hypotheses import Features, as_features
from ._input.arrays import Floats, as_floats, listed

# As in scanpy's fold changes, where it keeps a mean of 0 finite.
_PSEUDOCOUNT = 1e-9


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
    Genes are ranked by score: the normal deviate of the selective p-value, with the sign of the
    difference.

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
    if not hasattr(adata, "var_names"):
        raise TypeError(f"adata must be an AnnData, got {type(adata).__name__}")
    estimator = _as_estimator(clustering)
    if use_raw is None:
        use_raw = layer is None and adata.raw is not None
    matrix, names = _expression(adata, layer, use_raw)
    positions = None if genes is None else as_features(genes, len(names), tuple(names))
    # scanpy's clusters are strings.
    other: Any = (
        int(reference) if isinstance(reference, str) and reference.isdecimal() else reference
    )

    labels = estimator.fit(pandas.DataFrame(matrix, columns=names, copy=False)).labels_
    if np.ndim(other) or other not in ["rest", *range(labels.max() + 1)]:
        raise ValueError(
            f"reference must be 'rest' or a cluster from 0 to {labels.max()}, got {reference!r}"
        )
    table = estimator.test_features(b=other, features=positions, **options)
    tested = matrix if positions is None else matrix[:, positions]
    fields = {
        "names": table["feature"],
        "scores": _scores(table),
        "logfoldchanges": _fold_changes(
            tested, labels, table, adata.uns.get("log1p", {}).get("base")
        ),
        "pvals": table["pvalue"],
        "pvals_adj": table["adjusted_pvalue"],
    }
    fields |= {name: table[name] for name in ["difference", "ci_low", "ci_high"] if name in table}
    groups = list(map(str, dict.fromkeys(table["cluster_a"].tolist())))
    order = np.argsort(-fields["scores"].reshape(len(groups), -1), axis=1, kind="stable")
    stored: dict[str, Any] = {
        name: np.rec.fromarrays(
            list(np.take_along_axis(column.reshape(order.shape), order, axis=1)),
            dtype=[(group, column.dtype) for group in groups],
        )
        for name, column in fields.items()
    }
    stored["params"] = {
        "groupby": cluster_key,
        "reference": str(other),
        "method": "postclust",
        "use_raw": bool(use_raw),
        "layer": layer,
        "corr_method": options.get("adjust", "bh") or "none",
    }
    categories = [str(cluster) for cluster in range(labels.max() + 1)]
    adata.obs[cluster_key] = pandas.Categorical.from_codes(labels, categories)
    adata.uns[key_added] = stored
    # scanpy would go on using what it derived from earlier clusters of this name.
    for stale in [f"dendrogram_{cluster_key}", f"{cluster_key}_colors"]:
        adata.uns.pop(stale, None)
    return table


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


def _expression(adata: Any, layer: str | None, use_raw: bool) -> tuple[Any, Any]:
    """The dense matrix to use, and its genes."""
    if use_raw and layer is not None:
        raise ValueError(f"give layer or use_raw=True, not both; got layer={layer!r}")
    if use_raw and adata.raw is None:
        raise ValueError("use_raw is True, but adata.raw is None")
    if layer is not None and layer not in adata.layers:
        raise ValueError(f"layer must be one of [{listed(list(adata.layers))}], got {layer!r}")
    source = adata.raw if use_raw else adata
    matrix = source.X if layer is None else adata.layers[layer]
    if matrix is None:
        raise ValueError("adata.X is None: name the matrix to use with layer=")
    # A sparse matrix in a backed file.
    if hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()
    return as_floats(matrix, "adata"), source.var_names


def _scores(table: InferenceTable) -> Floats:
    """Signed normal deviates of the p-values; 0 for a gene that has none."""
    deviates = -require("scipy.special", "anndata").ndtri_exp(table["log_pvalue"] - math.log(2))
    return np.asarray(np.nan_to_num(np.sign(table["difference"]) * deviates) + 0.0)


def _fold_changes(matrix: Any, labels: Any, table: InferenceTable, base: float | None) -> Floats:
    """scanpy's approximation from the means of log1p values; NaN where a mean is negative."""
    clusters = dict.fromkeys(table["cluster_a"].tolist())
    first = np.concatenate([matrix[labels == k].mean(axis=0, dtype=np.float64) for k in clusters])
    means = np.array([first, first - table["difference"]])
    # The subtraction leaves rounding where the second side has no expression.
    means[1, np.abs(means[1]) <= 1e-9 * np.abs(first)] = 0.0
    with np.errstate(all="ignore"):
        counts = np.expm1(means * math.log(base or math.e)) + _PSEUDOCOUNT
        return np.asarray(np.log2(counts[0]) - np.log2(counts[1]))

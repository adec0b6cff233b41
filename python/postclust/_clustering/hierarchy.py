"""Agglomerative clustering, with tests."""

from __future__ import annotations

from typing import Any, Self

from .. import _core
from .._inference.fitted import Fitted
from .._input.arguments import check_choice, check_integer, check_size, check_threads
from .._input.arrays import load_data
from .testable import Testable

LINKAGES = ("ward", "single", "complete", "average", "weighted", "centroid", "median")
METRICS = ("euclidean", "sqeuclidean")


class AgglomerativeClustering(Testable):
    """Hierarchical clustering by successive merges, with exact tests of the clusters it finds.

    Parameters
    ----------
    n_clusters : int, default 3
        The tree is cut after its first n − `n_clusters` merges. The tests take the number as fixed
        before the data were seen.
    linkage : {"ward", "single", "complete", "average", "weighted", "centroid", "median"}
        The dissimilarity of two groups, as in SciPy; "ward" by default.
    metric : {"euclidean", "sqeuclidean"}, default "euclidean"
        Plain distances, as in SciPy, or squared ones, as in the R packages. Average and weighted
        linkage then give another tree. The others give the same tree, with its heights squared.
    n_threads : int, optional
        By default every core, or ``OMP_NUM_THREADS``. Results do not depend on it.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        The cluster of each row, numbered by first appearance.
    linkage_matrix_ : ndarray of shape (n − 1, 4)
        The whole tree, in the form that `scipy.cluster.hierarchy` reads.

    Notes
    -----
    Time grows as n². Memory is linear in n, except for complete linkage and for average and
    weighted linkage on plain distances, which hold all distances and take at most 46,341 rows.
    Under a `row_cov` that is not compound symmetric, tests re-cluster the data, and are not exact.
    With heavy-tailed or skewed noise, keep the default `cov`: linkages cut off outlying rows, and
    under a known covariance those pass for clusters.

    Examples
    --------
    >>> import numpy as np, postclust as pc
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> X[50:] += 6
    >>> fit = pc.AgglomerativeClustering(n_clusters=2, linkage="complete").fit(X)
    >>> np.bincount(fit.labels_).tolist(), fit.test(0, 1).pvalue < 0.001
    ([50, 50], True)
    """

    def __init__(
        self,
        n_clusters: int = 3,
        linkage: str = "ward",
        metric: str = "euclidean",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.linkage = linkage
        self.metric = metric
        self.n_threads = n_threads

    def fit(self, X: Any, y: object = None) -> Self:
        """Cluster the rows of `X`: an array, a data frame or a sparse matrix, which is copied."""
        n_clusters = check_integer("n_clusters", self.n_clusters, 1)
        linkage = check_choice("linkage", self.linkage, LINKAGES)
        squared = check_choice("metric", self.metric, METRICS) == "sqeuclidean"
        threads = check_threads(self.n_threads)
        data, names = load_data(X, "X", threads)
        if linkage == "complete" or (linkage in ("average", "weighted") and not squared):
            n = data.shape[0]
            way_out = "use Ward linkage, or average or weighted linkage with metric='sqeuclidean'"
            check_size(f"the distances between {n} rows", 4 * n * (n - 1), way_out)
        engine = _core.HierarchyEngine(data, n_clusters, linkage, squared, threads)
        self.linkage_matrix_ = engine.linkage_matrix()
        self._store(Fitted(engine, data, names))
        return self

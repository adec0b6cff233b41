"""k-means, with tests."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._inference.fitted import Fitted
from .._input.arguments import RandomState, check_integer, check_size, check_threads
from .._input.arrays import align_columns, as_matrix, load_data, not_finite
from .._warnings import ConvergenceWarning
from .runs import check_init, check_runs, not_converged
from .testable import Testable


class KMeans(Testable):
    """k-means clustering by Lloyd's algorithm, with exact tests of the clusters it finds.

    Parameters
    ----------
    n_clusters : int, default 3
        The number of clusters. The tests take it as fixed before the data were seen.
    init : {"k-means++", "random"} or list of int, default "k-means++"
        How the starting rows are chosen. With a list, cluster k starts from row ``init[k]``;
        choose those rows without looking at the data. Otherwise clusters are numbered by first
        appearance. Centres are not accepted, since they would hide a selection from the tests.
    n_init : int, default 1
        The number of random starts, of which the one with the least inertia is kept.
    max_iter : int, default 300
        The most times that the centres move.
    random_state : int, Generator or None, default 0
        The seed of the starts.
    n_threads : int, optional
        By default every core, or ``OMP_NUM_THREADS``. Results do not depend on it.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        The cluster of each row.
    cluster_centers_ : ndarray of shape (n_clusters, q)
        The centres.
    inertia_ : float
        The sum of squared distances from the rows to their centres.
    n_iter_ : int
        How often the centres moved.
    converged_ : bool
        Whether the labels repeated within `max_iter`.

    Examples
    --------
    >>> import numpy as np, postclust as pc
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> X[50:] += 6
    >>> fit = pc.KMeans(n_clusters=2).fit(X)
    >>> np.bincount(fit.labels_).tolist(), fit.test(0, 1).pvalue < 0.001
    ([50, 50], True)
    """

    def __init__(
        self,
        n_clusters: int = 3,
        init: str | Sequence[int] | NDArray[np.integer] = "k-means++",
        n_init: int = 1,
        max_iter: int = 300,
        random_state: RandomState = 0,
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_threads = n_threads

    def fit(self, X: Any, y: object = None) -> Self:
        """Cluster the rows of `X`: an array, a data frame or a sparse matrix, which is copied."""
        n_clusters = check_integer("n_clusters", self.n_clusters, 1)
        threads = check_threads(self.n_threads)
        data, names = load_data(X, "X", threads)
        runs = check_runs(self, n_clusters, check_init(self.init, n_clusters, data.shape[0]))
        record = 16 * (runs.n_init - 1) * data.shape[0]
        check_size("the record of the restarts", record, "lower n_init")
        engine = _core.KMeansEngine(data, runs, threads)
        self.cluster_centers_, self.inertia_ = engine.centres, engine.inertia
        self.n_iter_, self.converged_ = engine.n_iter, engine.converged
        self._engine = engine
        self._store(Fitted(engine, data, names))
        if not self.converged_:
            message = not_converged(runs.max_iter, has_path=True)
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> NDArray[np.intp]:
        """The label of the nearest centre to each row. Named columns are matched by name."""
        fitted = self._tests()
        matrix, names = as_matrix(X, "X")
        if order := align_columns(names, fitted.names, "X"):
            matrix, names = matrix[:, order], fitted.names
        if matrix.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but KMeans is expecting "
                f"{self.n_features_in_} features as input"
            )
        try:
            return self._engine.predict(matrix, check_threads(self.n_threads))
        except _core.NotFiniteError:
            if np.isfinite(matrix).all():
                raise ValueError("X has values too large to square: rescale it") from None
            raise not_finite(matrix, "X", names) from None

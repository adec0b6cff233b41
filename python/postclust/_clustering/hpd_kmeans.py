"""Hard and fuzzy k-means for Hermitian positive-definite matrices, with tests."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .._inference.fitted import Fitted
from .._inference.hypotheses import Side
from .._input.arguments import RandomState, check_real, check_threads
from .._input.arrays import Floats
from .._input.matrices import Matrices, as_subjects, check_channels, report_mean_error
from .._valley.clusters import from_labels
from .._warnings import ConvergenceWarning
from .channels import ChannelTable, by_channel, measure, note_dependence
from .hpd_model import check_model, check_occupied, check_table, like, selective_tests
from .runs import not_converged
from .testable import Testable
from .transformer import DistanceTransformer

# Two clusters have merged if their memberships differ by less than this share.
_MERGED = 0.01


class HPDKMeans(Testable, DistanceTransformer):
    """Hard or fuzzy k-means for covariance and spectral-density matrices, with tests.

    `X` has shape (S, d, d), or (S, n, d, d) for sequences, and may be complex. It may also be what
    pandas' ``rolling().cov()`` or ``groupby().cov()`` returns, or a list of frames.

    `test_channels` says which variances and correlations differ. The features of the other tests
    are the `coordinates` of the matrices, which mix the channels. Those tests are exact for hard
    clustering under a flat metric, and numerical for Riemannian and fuzzy fits.

    Parameters
    ----------
    n_clusters : int, default 2
        The number of clusters.
    metric : str, default "riemannian"
        Or one of the flat metrics "log-euclidean", "cholesky", "root-euclidean" and "euclidean".
        See `postclust.hpd`.
    fuzziness : float, default 1
        With m > 1, memberships are proportional to (squared distance)^(−1/(m−1)), and weigh in a
        centroid to the power m. Large matrices need m close to 1.
    init : {"k-means++", "random"}, list of int or array of centroids, default "k-means++"
        With indices or centroids, cluster k starts from ``init[k]``. Otherwise clusters are
        numbered by first appearance. A fit from given centroids cannot be tested, and indices must
        be chosen without looking at the data.
    n_init : int, default 1
        The number of random starts, of which the one with the least `inertia_` is kept.
    max_iter : int, default 100
        The most times that the centroids move.
    tol : float, default 1e-5
        A fuzzy fit stops when no centroid moves by more than `tol` times the root mean square
        distance from a subject to its nearest centroid. A hard fit stops when the labels repeat.
    shrinkage : float in [0, 1), optional
        Replaces each subject's matrix A by (1 − shrinkage) A + shrinkage diag(A), in `fit` and in
        every later call. It makes rank-deficient matrices usable, whatever the channels' units.
        Centroids given as `init` are not shrunk.
    random_state : int, Generator or None, default 0
        The seed of the starts.
    n_threads : int, optional
        By default every core, or ``OMP_NUM_THREADS``. Results do not depend on it.

    Attributes
    ----------
    labels_ : ndarray of shape (S,)
        The nearest centroid of each subject.
    cluster_centers_ : ndarray of shape (n_clusters, d, d) or (n_clusters, n, d, d)
        The centroids: each cluster's mean under the metric. Real if `X` is.
    inertia_ : float
        The sum of squared distances, each times its membership to the power `fuzziness`.
    n_iter_ : int
        How often the centroids moved.
    converged_ : bool
        Whether the fit stopped within `max_iter`.
    channel_names_ : tuple or None
        The names given to `fit`, or the columns of its frames.
    index_ : pandas.Index or None
        If `X` was one stacked frame, the time or group of each subject. The empty windows at the
        ends of ``rolling().cov()`` are left out, here and in `labels_`.

    Examples
    --------
    >>> import numpy as np, postclust as pc
    >>> signals = np.random.default_rng(0).normal(size=(100, 2, 50))
    >>> signals[50:, 1] *= 3
    >>> fit = pc.HPDKMeans(2).fit([np.cov(signal) for signal in signals])
    >>> np.bincount(fit.labels_).tolist()
    [50, 50]
    >>> fit.test(0, 1).pvalue < 0.01
    True
    """

    # The engine and rows of an exact fit, or else the subjects and their labels.
    _source: tuple[Any, Any]

    def __init__(
        self,
        n_clusters: int = 2,
        metric: str = "riemannian",
        fuzziness: float = 1.0,
        init: str | ArrayLike = "k-means++",
        n_init: int = 1,
        max_iter: int = 100,
        tol: float = 1e-5,
        shrinkage: float | None = None,
        random_state: RandomState = 0,
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.fuzziness = fuzziness
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.shrinkage = shrinkage
        self.random_state = random_state
        self.n_threads = n_threads

    def fit(
        self, X: Any, y: object = None, *, channel_names: Iterable[Hashable] | None = None
    ) -> Self:
        """Cluster the subjects of `X`, which is copied. `channel_names` label `test_channels`."""
        threads = check_threads(self.n_threads)
        shrinkage = 0.0 if self.shrinkage is None else self.shrinkage
        matrices = as_subjects(X, "X", check_real("shrinkage", shrinkage, 0, 1, closed=True))
        channels = check_channels(channel_names, matrices)
        model = check_model(self, matrices, threads)
        labels: NDArray[np.integer]
        source: tuple[Any, Any]
        if model.is_exact:
            data = _core.read_coordinates(matrices, model.metric, threads)
            engine = _core.KMeansEngine(data, model.runs, threads)
            centres, inertia = engine.centres, engine.inertia
            n_iter, converged = engine.n_iter, engine.converged
            source, labels, memberships, error = (engine, data), engine.labels, None, 0.0
        else:
            subjects = matrices.read(model.metric, threads)
            found = subjects.fit(model.runs, model.fuzziness, model.tol, threads)
            labels, centres, memberships = found["labels"], found["centres"], found["memberships"]
            inertia, n_iter, converged = found["inertia"], found["n_iter"], found["converged"]
            error = found["mean_error"]
            source = subjects, labels
        centroids = matrices.wrap(centres, model.metric)
        self.cluster_centers_ = matrices.like_subjects(centroids.matrices(threads))
        self._model, self._centroids = model, centroids
        self._source, self._epsilon = source, float(np.finfo(matrices.entries.dtype).eps)
        # A logarithm or root has lost the correlations of channels in much smaller units.
        is_lossy = model.metric in ("log-euclidean", "root-euclidean")
        self._entries = matrices.read("euclidean", threads) if is_lossy else None
        self.channel_names_, self.index_ = channels, matrices.keys
        self._memberships = None if memberships is None else memberships.reshape(len(labels), -1)
        self._lazy_tests: Fitted | None = None
        self.labels_ = labels.astype(np.intp, copy=False)
        self.inertia_, self.n_iter_, self.converged_ = inertia, n_iter, converged
        self._warn()
        report_mean_error(error)
        return self

    @property
    def memberships_(self) -> Floats:
        """The (S, n_clusters) share of each subject in each cluster; 0 or 1 for a hard fit."""
        if not hasattr(self, "labels_"):
            raise AttributeError("this HPDKMeans has no memberships_ yet: call fit first")
        return self._indicators(self.labels_) if self._memberships is None else self._memberships

    def fit_predict(
        self, X: Any, y: object = None, *, channel_names: Iterable[Hashable] | None = None
    ) -> NDArray[np.intp]:
        """Cluster `X`, and return `labels_`."""
        return self.fit(X, channel_names=channel_names).labels_

    def transform(self, X: Any) -> Any:
        """The (S, n_clusters) distances from the subjects of `X` to the centroids."""
        matrices = self._check_subjects(X)
        return self._as_output(self._distances(matrices), matrices.keys)

    def fit_transform(
        self, X: Any, y: object = None, *, channel_names: Iterable[Hashable] | None = None
    ) -> Any:
        """Cluster `X`, and return its distances to the centroids."""
        return self.fit(X, channel_names=channel_names).transform(X)

    def predict(self, X: Any) -> NDArray[np.intp]:
        """The label of the nearest centroid to each subject of `X`."""
        labels: NDArray[np.intp] = self._distances(self._check_subjects(X)).argmin(axis=1)
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """The (S, n_clusters) memberships of the subjects of `X`; 0 or 1 for a hard fit."""
        self._check_fitted()
        if self._model.fuzziness == 1:
            return self._indicators(self.predict(X))
        threads = check_threads(self.n_threads)
        subjects = self._check_subjects(X).read(self._model.metric, threads)
        memberships = subjects.memberships(self._centroids, self._model.fuzziness, threads)
        return memberships.reshape(-1, len(self.cluster_centers_))

    def coordinates(self, X: Any) -> Floats:
        """The features of `test` and `test_features`, with one row for each subject of `X`.

        They list the lower triangle of each matrix, or of its logarithm, square root or Cholesky
        factor, as the metric says; Riemannian and fuzzy fits use the logarithm. ``cov=`` refers to
        them, so a hold-out sample `Y` gives ``cov=estimate_covariance(fit.coordinates(Y))``.
        """
        matrices = self._check_subjects(X)
        subjects = matrices.read(self._model.tested_metric, check_threads(self.n_threads))
        return subjects.coordinates().reshape(len(matrices.array), -1)

    def test_channels(
        self, a: Side | None = None, b: Side | None = None, *, adjust: str | None = "bh"
    ) -> ChannelTable:
        """Test which channels' variances, and which pairs' correlations, differ between clusters.

        It is `from_labels` on each subject's log variances and Fisher's z of its correlations, so
        nothing is found unless there is a valley between the clusters. Subjects must be
        independent, so windows must not overlap.

        Parameters
        ----------
        a, b : int, list of int or "rest", optional
            The two sides, as for `test_features`.
        adjust : {"bh", "by", "holm", "bonferroni", None}, default "bh"
            How `adjusted_pvalue` allows for the number of rows in the whole table.

        Returns
        -------
        ChannelTable
            With the columns cluster_a, cluster_b, position (for sequences), channel_a, channel_b,
            quantity, difference, statistic, pvalue, log_pvalue, adjusted_pvalue, naive_pvalue,
            valley_pvalue and note. `quantity` is "variance" or "correlation", or for complex input
            "real coherency" or "imaginary coherency". `difference` is in log variance or in z.

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> signals = np.random.default_rng(0).normal(size=(100, 3, 50))
        >>> signals[50:, 1] *= 3
        >>> X = [np.cov(signal) for signal in signals]
        >>> table = pc.HPDKMeans(2).fit(X, channel_names=["Fz", "Cz", "Pz"]).test_channels(0, 1)
        >>> found = table[table["adjusted_pvalue"] < 0.01]
        >>> found["channel_a"].tolist(), found["quantity"].tolist()
        (['Cz'], ['variance'])
        """
        self._check_fitted()
        threads, runs = check_threads(self.n_threads), self._model.runs
        matrices, labels = self._clustered(threads)
        check_occupied(labels, runs.n_clusters)
        values = measure(matrices, self._epsilon)
        clusters = from_labels(values, labels, random_state=runs.seed, n_threads=threads)
        tests = clusters.test_features(a, b, adjust=adjust)
        names = self.channel_names_ or tuple(range(matrices.shape[-1]))
        return by_channel(tests, matrices, names, note_dependence(values, labels))

    def _clustered(self, threads: int | None) -> tuple[NDArray[np.inexact], NDArray[np.integer]]:
        """The matrices of the fit, after any shrinkage, and their labels."""
        centres = as_subjects(self.cluster_centers_, "cluster_centers_")
        if self._model.is_exact:
            engine, data = self._source
            subjects = self._entries or centres.wrap(data.values + data.origin, self._model.metric)
            labels = engine.labels
        else:
            subjects, labels = self._entries or self._source[0], self._source[1]
        return centres.like_subjects(subjects.matrices(threads)), labels

    def _check_subjects(self, X: Any) -> Matrices:
        self._check_fitted()
        matrices = as_subjects(X, "X", self._model.shrinkage)
        check_table(len(matrices.array), len(self.cluster_centers_))
        data = Matrices(self.cluster_centers_, "the clustered data", channels=self.channel_names_)
        return like(matrices, data)

    def _distances(self, matrices: Matrices) -> Floats:
        threads = check_threads(self.n_threads)
        subjects = matrices.read(self._model.metric, threads)
        distances = subjects.pairwise_distances(self._centroids, threads)
        return distances.reshape(-1, len(self.cluster_centers_))

    def _indicators(self, labels: NDArray[np.intp]) -> Floats:
        check_table(len(labels), len(self.cluster_centers_))
        return np.equal.outer(labels, np.arange(len(self.cluster_centers_))).astype(np.float64)

    def _warn(self) -> None:
        if self._memberships is not None and (pair := _merged_pair(self._memberships)):
            message = (
                f"clusters {pair[0]} and {pair[1]} have merged: their memberships are nearly the "
                f"same for every subject. Try a smaller fuzziness, such as "
                f"{1 + min(self._model.fuzziness - 1, 1) / 4:.4g}, or fewer clusters"
            )
        elif not self.converged_:
            message = not_converged(self.n_iter_, has_path=self._model.is_exact)
        else:
            return
        warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _tests(self) -> Fitted:
        """Made at the first test, since most fits are never tested."""
        self._check_fitted()
        if self._lazy_tests is None:
            threads, centres = check_threads(self.n_threads), self.cluster_centers_
            self._lazy_tests = selective_tests(self._model, self._source, centres, threads)
        return self._lazy_tests

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lazy_tests": None}

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, TransformerTags

        tags = super().__sklearn_tags__()
        tags.input_tags = InputTags(two_d_array=False, three_d_array=True)
        tags.transformer_tags = TransformerTags()
        return tags


def _merged_pair(memberships: Floats) -> list[int] | None:
    products = memberships.T @ memberships
    sums = np.add.outer(products.diagonal(), products.diagonal())
    pairs = np.argwhere(np.triu(sums - 2 * products < _MERGED**2 * sums, 1))
    return pairs[0].tolist() if len(pairs) else None

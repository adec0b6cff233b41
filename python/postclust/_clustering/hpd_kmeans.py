"""Hard and fuzzy k-means for Hermitian positive-definite matrices, with tests."""

from __future__ import annotations

import warnings
from collections.abc import Sized
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .._inference.fitted import Fitted
from .._input.arguments import RandomState, check_integer, check_real, check_size, check_threads
from .._input.arrays import Floats
from .._input.matrices import (
    Matrices,
    as_subjects,
    check_metric,
    coordinate_names,
    matched,
    report_mean_error,
)
from .._warnings import ConvergenceWarning
from .runs import Init, Runs, check_init, check_runs, not_converged
from .testable import Testable

# Two clusters have merged if their memberships differ by less than this share.
_MERGED = 0.01


class _Model(NamedTuple):
    """The checked parameters of a fit, which `set_params` cannot change under it."""

    metric: str
    fuzziness: float
    shrinkage: float
    tol: float
    runs: Runs

    @property
    def is_exact(self) -> bool:
        """Whether the fit is ordinary k-means on coordinates."""
        return self.metric != "riemannian" and self.fuzziness == 1

    @property
    def tested_metric(self) -> str:
        return self.metric if self.is_exact else "log-euclidean"


class HPDKMeans(Testable):
    """Hard or fuzzy k-means for covariance and spectral-density matrices, with tests.

    `X` has shape (S, d, d), or (S, n, d, d) for sequences, and may be complex. The features of the
    tests are the `coordinates` of the matrices. The tests are exact for hard clustering under a
    flat metric, and numerical for Riemannian and fuzzy fits.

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

    Examples
    --------
    >>> import numpy as np, postclust as pc
    >>> signals = np.random.default_rng(0).normal(size=(60, 2, 50))
    >>> signals[30:, 1] *= 3
    >>> fit = pc.HPDKMeans(2).fit([np.cov(signal) for signal in signals])
    >>> np.bincount(fit.labels_).tolist()
    [30, 30]
    >>> table = fit.test_features(0, 1)
    >>> table[table["adjusted_pvalue"] < 0.01]["feature"].tolist()
    ['log[1,1]']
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

    def fit(self, X: Any, y: object = None) -> Self:
        """Cluster the subjects of `X`, which is copied."""
        threads = check_threads(self.n_threads)
        shrinkage = 0.0 if self.shrinkage is None else self.shrinkage
        matrices = as_subjects(X, "X", check_real("shrinkage", shrinkage, 0, 1, closed=True))
        model = self._check_model(matrices, threads)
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
        layout = model.metric, matrices.order, matrices.is_complex, matrices.positions
        centroids = _core.Subjects(centres.ravel(), layout)
        self.cluster_centers_ = matrices.like_subjects(centroids.matrices(threads))
        self._model, self._centroids = model, centroids
        self._source = source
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

    def transform(self, X: Any) -> Floats:
        """The (S, n_clusters) distances from the subjects of `X` to the centroids."""
        subjects, threads = self._read(X)
        distances = subjects.pairwise_distances(self._centroids, threads)
        return distances.reshape(-1, len(self.cluster_centers_))

    def fit_transform(self, X: Any, y: object = None) -> Floats:
        """Cluster `X`, and return its distances to the centroids."""
        return self.fit(X).transform(X)

    def predict(self, X: Any) -> NDArray[np.intp]:
        """The label of the nearest centroid to each subject of `X`."""
        labels: NDArray[np.intp] = self.transform(X).argmin(axis=1)
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """The (S, n_clusters) memberships of the subjects of `X`; 0 or 1 for a hard fit."""
        self._check_fitted()
        if self._model.fuzziness == 1:
            return self._indicators(self.predict(X))
        subjects, threads = self._read(X)
        memberships = subjects.memberships(self._centroids, self._model.fuzziness, threads)
        return memberships.reshape(-1, len(self.cluster_centers_))

    def coordinates(self, X: Any) -> Floats:
        """The features that the tests use, with one row for each subject of `X`.

        They list the lower triangle of each matrix, or of its logarithm, square root or Cholesky
        factor, as the metric says; Riemannian and fuzzy fits use the logarithm. ``cov=`` refers to
        them, so a hold-out sample `Y` gives ``cov=estimate_covariance(fit.coordinates(Y))``.
        """
        self._check_fitted()
        subjects, _ = self._read(X, self._model.tested_metric)
        return subjects.coordinates().reshape(len(X), -1)

    def _check_model(self, matrices: Matrices, threads: int | None) -> _Model:
        n_subjects, metric = len(matrices.array), check_metric(self.metric)
        n_clusters = check_integer("n_clusters", self.n_clusters, 1, n_subjects)
        init: Init
        given: Any = self.init
        if not (np.iterable(self.init) and isinstance(self.init, Sized) and len(given)):
            raise TypeError(f"init must be a method's name, indices or centroids, got {given!r}")
        if isinstance(given, str) or all(isinstance(item, Integral) for item in given):
            init = check_init(given, n_clusters, n_subjects)
        else:
            start = _like(as_subjects(given, "init"), matrices)
            if len(start.array) != n_clusters:
                raise ValueError(f"init must have {n_clusters} centroids, got {len(start.array)}")
            init = start.read(metric, threads).coordinates().reshape(n_clusters, -1)
        model = _Model(
            metric,
            check_real("fuzziness", self.fuzziness, 1, np.inf, closed=True),
            matrices.shrinkage,
            check_real("tol", self.tol, 0, np.inf, closed=True),
            check_runs(self, n_clusters, init),
        )
        if not model.is_exact:
            _check_table(n_subjects, n_clusters)
        return model

    def _read(self, X: Any, metric: str | None = None) -> tuple[_core.Subjects, int | None]:
        self._check_fitted()
        threads, centres = check_threads(self.n_threads), self.cluster_centers_
        matrices = as_subjects(X, "X", self._model.shrinkage)
        _check_table(len(matrices.array), len(centres))
        matrices = _like(matrices, Matrices(centres, "the clustered data"))
        return matrices.read(metric or self._model.metric, threads), threads

    def _indicators(self, labels: NDArray[np.intp]) -> Floats:
        _check_table(len(labels), len(self.cluster_centers_))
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
        model = self._model
        if isinstance(model.runs.init, np.ndarray):
            raise ValueError(
                "a fit from given centroids cannot be tested, since they may hide a selection made "
                "on the same data: start from 'k-means++', 'random' or indices of subjects"
            )
        if self._lazy_tests is None:
            names = coordinate_names(self.cluster_centers_, model.tested_metric)
            if model.is_exact:
                self._lazy_tests = Fitted(*self._source, names)
            else:
                (subjects, labels), threads = self._source, check_threads(self.n_threads)
                if not (sizes := np.bincount(labels, minlength=model.runs.n_clusters)).all():
                    raise ValueError(
                        f"this fit cannot be tested, since cluster {sizes.argmin()} is no "
                        "subject's nearest: use a smaller fuzziness, or fewer clusters"
                    )
                engine, data = subjects.tests(
                    labels, model.runs, model.fuzziness, model.tol, threads
                )
                self._lazy_tests = Fitted(engine, data, names)
        return self._lazy_tests

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lazy_tests": None}

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, TransformerTags

        tags = super().__sklearn_tags__()
        tags.input_tags = InputTags(two_d_array=False, three_d_array=True)
        tags.transformer_tags = TransformerTags()
        return tags


def _like(matrices: Matrices, data: Matrices) -> Matrices:
    """`matrices` in the field of `data`, whose subjects must have the same shape."""
    converted, _ = matched(matrices, data, slice(1, None))
    if converted.is_complex and not data.is_complex:
        raise ValueError(f"{matrices.name} must be real, as {data.name} is, but is complex")
    return converted


def _check_table(n_subjects: int, n_clusters: int) -> None:
    check_size("a table of subjects by clusters", 8 * n_subjects * n_clusters, "use fewer clusters")


def _merged_pair(memberships: Floats) -> list[int] | None:
    products = memberships.T @ memberships
    sums = np.add.outer(products.diagonal(), products.diagonal())
    pairs = np.argwhere(np.triu(sums - 2 * products < _MERGED**2 * sums, 1))
    return pairs[0].tolist() if len(pairs) else None

"""The covariance Σ between features: known, or estimated from the data or a hold-out sample."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.arguments import (
    RandomState,
    check_choice,
    check_integer,
    check_real,
    check_seed,
    check_threads,
)
from .._input.arrays import (
    Floats,
    Names,
    align_columns,
    as_floats,
    as_matrix,
    column_names,
    load_data,
    not_finite,
)
from .core import CoreCovariance, Given, Shape
from .rows import RowCovariance, as_row_covariance, as_row_precision
from .scatter import Residuals, Scatter, check_matrix_size

_MEDIAN_OF_CHI_SQUARED = 0.454936423119572


class Covariance:
    """A Σ that is taken as known: one variance, a diagonal or a matrix."""

    _holdout_df: int | None = None
    # The features of the last joint test, and their factor.
    _factored: tuple[Sequence[int] | None, _core.Factor] | None = None

    def __init__(self, values: float | Floats, n_features: int) -> None:
        self._values, self._n_features = values, n_features
        self._is_matrix = not isinstance(values, float) and values.ndim == 2

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_factored": None}

    @property
    def matrix(self) -> Floats:
        """The q × q matrix."""
        check_matrix_size(self._n_features, self._n_features)
        values = self._rows(None)
        return np.array(values) if self._is_matrix else np.eye(self._n_features) * values

    def _rows(self, features: Sequence[int] | None, threads: int | None = None) -> float | Floats:
        """The variances, or of a matrix the rows of `features` (all, for None)."""
        if features is None or not self._is_matrix:
            return self._values
        return np.asarray(self._values)[list(features)]

    def _variances(self) -> Floats:
        values = np.asarray(self._values)
        return values.diagonal() if self._is_matrix else values

    def _factor(self, features: Sequence[int] | None, threads: int | None) -> _core.Factor:
        rows = np.asarray(self._rows(features, threads))
        return _core.Factor(rows if features is None else rows[:, features], threads)

    def _for_core(
        self,
        n_comparisons: int,
        features: Sequence[int] | None,
        separately: bool,
        threads: int | None,
    ) -> CoreCovariance:
        """This Σ as the scale and the shape of some comparisons."""
        q = self._n_features
        if not self._is_matrix and isinstance(self._values, float):
            return _isotropic(self._values, n_comparisons, len(features or range(q)), q)
        shapes = [Shape([0] * self._is_matrix, np.empty((0, q)))]
        scale = self._scale(features, separately, threads)
        if self._is_matrix:
            parts = np.ascontiguousarray(self._rows(features, threads))[None]
        else:
            parts = np.empty((0, len(features or range(q)), q))
        return CoreCovariance(parts, shapes, [0] * n_comparisons, scale)

    def _scale(
        self, features: Sequence[int] | None, separately: bool, threads: int | None
    ) -> Given:
        """This Σ as the scale of some shapes."""
        variances, factor = self._variances(), None
        variances = np.array(variances if features is None else variances[list(features)])
        if self._is_matrix and not separately and len(variances) > 1:
            factored = self._factored
            if factored is None or factored[0] != features:
                self._factored = factored = features, self._factor(features, threads)
            factor = factored[1]
        return Given(variances, factor, self._holdout_df)


class CovarianceEstimate(Covariance):
    """A feature covariance estimated from an independent sample; see `estimate_covariance`.

    Attributes
    ----------
    matrix : ndarray of shape (q, q)
        The estimate.
    df : int
        Its degrees of freedom: the sample's rows less one.
    """

    def __init__(
        self, data: _core.Data, row_cov: RowCovariance, names: Names, threads: int | None
    ) -> None:
        self._n_features, self._is_matrix, self._names = data.shape[1], True, names
        self._scatter, self._holdout_df = about_mean(data, row_cov)
        self._scatter.form_if_narrow(threads)
        self._divisor = self.df * (row_cov.contrast_scale or 1.0)
        self._diagonal = self._scatter.diagonal() / self._divisor

    @property
    def df(self) -> int:
        return self._holdout_df or 0

    def __repr__(self) -> str:
        return f"CovarianceEstimate({self._n_features} features, df={self.df})"

    def _rows(self, features: Sequence[int] | None, threads: int | None = None) -> Floats:
        return self._scatter.rows(features, threads) / self._divisor

    def _variances(self) -> Floats:
        return self._diagonal

    def _factor(self, features: Sequence[int] | None, threads: int | None) -> _core.Factor:
        self._scatter.check_joint(features, self.df, True, threads)
        factor = super()._factor(features, threads)
        factor.check_rank(self.df, True)
        return factor

    def _reordered(self, order: list[int]) -> CovarianceEstimate:
        other = copy.copy(self)
        other._scatter, other._diagonal = self._scatter.reordered(order), self._diagonal[order]
        return other


@lru_cache(maxsize=2)
def _isotropic(variance: float, n_comparisons: int, n_tested: int, q: int) -> CoreCovariance:
    """One variance for the core. A study passes the same to every fit, and it is only read."""
    return Covariance(np.full(q, variance), q)._for_core(n_comparisons, range(n_tested), True, None)


def estimate_covariance(
    Y: Any, row_cov: Any = None, row_precision: Any = None
) -> CovarianceEstimate:
    """Estimate the feature covariance from a sample that is independent of the clustered one.

    A test with this as its `cov` allows for the estimate's own error, by a beta law. That is
    exact in finite samples for the whole mean vector, and conservative if `Y` holds clusters.
    A test of only some features takes their covariance from `Y`, and how the others vary with
    them from the rows compared.

    Parameters
    ----------
    Y : array or data frame of shape (rows, q)
        The sample. Named columns are matched to the fit's by name.
    row_cov : optional
        The covariance between the rows of `Y`, in any form that `test` takes.
    row_precision : optional
        Its inverse, instead.

    Returns
    -------
    CovarianceEstimate
        With `matrix` and `df`.

    Examples
    --------
    >>> import postclust as pc
    >>> estimate = pc.estimate_covariance([[0, 0], [2, 1], [4, 5]])
    >>> estimate.matrix.round(6).tolist(), estimate.df
    ([[4.0, 5.0], [5.0, 7.0]], 2)
    """
    if row_cov is not None and row_precision is not None:
        raise ValueError("give row_cov or row_precision, not both")
    threads = check_threads(None)
    data, names = load_data(Y, "Y", threads)
    n_rows = data.shape[0]
    if n_rows < 2:
        raise ValueError(f"Y must have at least 2 rows to estimate a covariance, got {n_rows}")
    if row_precision is None:
        form = as_row_covariance(row_cov, n_rows)
    else:
        form = as_row_precision(row_precision, n_rows)
    return CovarianceEstimate(data, form, names, threads)


def split_sample(
    X: Any, n_holdout: int | None = None, random_state: RandomState = 0, *, row_cov: Any = None
) -> tuple[NDArray[np.intp], CovarianceEstimate]:
    """Set random rows aside to estimate the covariance, and return the rows left to cluster.

    Parameters
    ----------
    X : array or data frame of shape (n, q)
        The data.
    n_holdout : int, optional
        The number of rows to set aside; half of them by default.
    random_state : int, Generator or None, default 0
        The seed of the split.
    row_cov : CompoundSymmetry, optional
        The covariance between rows; give it to `test` as well. Under any other dependence the two
        parts would not be independent.

    Returns
    -------
    rows : ndarray of int
        The positions of the rows to cluster, in increasing order.
    estimate : CovarianceEstimate
        The `cov` for their tests.

    Examples
    --------
    >>> import numpy as np, postclust as pc
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> rows, estimate = pc.split_sample(X)
    >>> result = pc.KMeans(2).fit(X[rows]).test(0, 1, cov=estimate)
    >>> len(rows), estimate.df
    (50, 49)
    """
    matrix, names = as_matrix(X, "X")
    n_rows = len(matrix)
    if n_rows < 4:
        raise ValueError(f"X must have at least 4 rows to be split, got {n_rows}")
    form = as_row_covariance(row_cov, n_rows)
    if form.contrast_scale is None:
        raise ValueError(
            "row_cov must be None or compound symmetric to split a sample: under other dependence "
            "the two parts are not independent. Use cov=None, or a separate sample"
        )
    n_holdout = n_rows // 2 if n_holdout is None else n_holdout
    n_holdout = check_integer("n_holdout", n_holdout, 2, n_rows - 2)
    if not np.isfinite(matrix).all():
        raise not_finite(matrix, "X", names)
    # A bit generator's raw stream, unlike a Generator's methods, is fixed across NumPy versions.
    order = np.argsort(np.random.PCG64(check_seed(random_state)).random_raw(n_rows))
    threads = check_threads(None)
    held_out = _core.copy_data(matrix[np.sort(order[:n_holdout])], threads)
    return np.sort(order[n_holdout:]), CovarianceEstimate(held_out, form, names, threads)


def as_covariance(
    value: Any, n_features: int, names: Names, threads: int | None, kept: Covariance | None = None
) -> Covariance:
    """A known Σ or a hold-out estimate, checked and in the order of the columns `names`.

    It is `kept`, an earlier result, if that holds the same known matrix.
    """
    if isinstance(value, CovarianceEstimate):
        if value._n_features != n_features:
            raise ValueError(
                f"cov was estimated from {value._n_features} features, "
                f"but the clustered data have {n_features}"
            )
        order = align_columns(value._names, names, "the sample behind cov")
        return value if order is None else value._reordered(order)
    if not isinstance(value, float | int):
        array = as_floats(value, "cov").astype(np.float64)
        if array.ndim:
            return _from_array(_aligned(array, value, n_features, names), threads, kept)
        value = float(array)
    return Covariance(check_real("cov", value, 0, math.inf), n_features)


def one_variance(method: str, data: _core.Data, row_cov: RowCovariance) -> Covariance:
    """One variance for all features, as the R packages estimate it by default."""
    check_choice("cov, as a string,", method, ("isotropic", "median"))
    residuals, scale = _residuals(data, row_cov), row_cov.contrast_scale
    if method == "median":
        centre = np.median(residuals, axis=0) if scale else 0.0
        squares = np.square(residuals - centre)
        variance = np.median(squares, overwrite_input=True) / _MEDIAN_OF_CHI_SQUARED
    else:
        about_mean = len(residuals) * residuals.mean(axis=0) ** 2 if scale else 0.0
        squares = np.einsum("ij,ij->j", residuals, residuals) - about_mean
        variance = squares.mean() / max(len(residuals) - 1, 1)
    if not variance > 0:
        raise ValueError(
            f"the cov={method!r} estimate of the variance is 0, as too many values equal their "
            "column's centre: use cov=None, or give a known covariance"
        )
    return Covariance(float(variance) / (scale or 1.0), data.shape[1])


def about_mean(data: _core.Data, row_cov: RowCovariance) -> tuple[Scatter, int]:
    """The scatter of all rows about their mean, and its degrees of freedom."""
    rows = _residuals(data, row_cov)
    centred = (
        Residuals(rows, None, rows.mean(axis=0)) if row_cov.contrast_scale else Residuals.of(rows)
    )
    return Scatter([centred], data.shape[1]), len(rows) - 1


def _residuals(data: _core.Data, row_cov: RowCovariance) -> Floats:
    """Independent rows about the generalised least squares mean; uncentred if U only scales."""
    return data.values if row_cov.contrast_scale else row_cov.residuals(data.values, None)


def _aligned(array: Floats, given: Any, q: int, names: Names) -> Floats:
    if array.shape != (q, q) and array.shape != (q,):
        raise ValueError(
            f"cov must be a number, {q} variances or a {q} × {q} matrix, with one entry for each "
            f"column of the data, got shape {array.shape}"
        )
    if type(given) is not np.ndarray:
        index = tuple(given.index) if hasattr(given, "iloc") else None
        columns = column_names(given)
        row_names = columns if index in (None, tuple(range(q))) else index
        for axis, labels in enumerate([row_names, columns or row_names][: array.ndim]):
            if order := align_columns(labels, names, "cov"):
                array = array.take(order, axis=axis)
    return array


def _from_array(array: Floats, threads: int | None, kept: Covariance | None) -> Covariance:
    if type(kept) is Covariance and np.array_equal(kept._values, array):
        return kept
    cov = Covariance(array, len(array))
    if array.ndim == 2:
        cov._factored = None, _core.Factor.checked(array, "cov", threads)
    elif not (0 < array.min() <= array.max() < math.inf):
        feature = int(np.argmin(np.isfinite(array) & (array > 0)))
        raise ValueError(
            f"cov must have finite, positive variances, got {array[feature]} for feature {feature}"
        )
    return cov

"""Distances and means of Hermitian positive-definite (HPD) matrices, real or complex.

================  ================================  ========================
``metric=``       distance: the Frobenius norm of   mean
================  ================================  ========================
"riemannian"      log(A^(-1/2) B A^(-1/2))          Karcher mean
"log-euclidean"   log A − log B                     exp of the mean log
"cholesky"        chol A − chol B                   from the mean factor
"root-euclidean"  A^(1/2) − B^(1/2)                 square of the mean root
"euclidean"       A − B                             arithmetic
================  ================================  ========================

Case and hyphens in these names do not matter.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._input.arguments import check_size, check_threads
from ._input.arrays import Floats, as_floats
from ._input.matrices import as_matrices, as_subjects, check_metric, matched, report_mean_error

__all__ = ["distance", "mean", "pairwise_distances"]


def distance(
    A: ArrayLike, B: ArrayLike, metric: str = "riemannian", *, n_threads: int | None = None
) -> Any:
    """The distance between matrices, broadcasting over their leading axes.

    Parameters
    ----------
    A, B : array_like of shape (..., d, d)
        HPD matrices.
    metric : str, default "riemannian"
        One of the metrics of `postclust.hpd`.
    n_threads : int, optional
        By default, every core.

    Returns
    -------
    float or ndarray
        One distance for each pair of matrices.

    Examples
    --------
    >>> import numpy as np
    >>> from postclust import hpd
    >>> hpd.distance(np.eye(2), [np.eye(2), np.diag([np.e**3, np.e**4])]).round(6)
    array([0., 5.])
    """
    a, b = matched(as_matrices(A, "A"), as_matrices(B, "B"), slice(-2, None))
    try:
        shape = a.axes if a.axes == b.axes else np.broadcast_shapes(a.axes, b.axes)
    except ValueError:
        raise ValueError(
            f"the leading axes of A and B must broadcast, got {a.axes} and {b.axes}: "
            "pairwise_distances compares every pair"
        ) from None
    way_out = "compare fewer matrices at a time, or use pairwise_distances"
    check_size("the distances with their pairs of indices", 24 * math.prod(shape), way_out)
    left, right = _broadcast_indices(a.axes, shape), _broadcast_indices(b.axes, shape)
    metric, threads = check_metric(metric), check_threads(n_threads)
    distances = a.read(metric, threads).paired_distances(
        b.read(metric, threads), (left, right), threads
    )
    return distances.reshape(shape)[()]


def pairwise_distances(
    As: ArrayLike,
    Bs: ArrayLike | None = None,
    metric: str = "riemannian",
    *,
    n_threads: int | None = None,
) -> Floats:
    """The distance between every two subjects.

    Parameters
    ----------
    As : array_like of shape (S, d, d) or (S, n, d, d)
        HPD matrices, or sequences of them, whose squared distances add over the positions.
    Bs : array_like of shape (T, d, d) or (T, n, d, d), optional
        By default, `As`.
    metric : str, default "riemannian"
        One of the metrics of `postclust.hpd`.
    n_threads : int, optional
        By default, every core.

    Returns
    -------
    ndarray of shape (S, T)

    Examples
    --------
    >>> import numpy as np
    >>> from postclust import hpd
    >>> hpd.pairwise_distances([np.eye(2), np.diag([4.0, 5.0])], metric="euclidean")
    array([[0., 5.],
           [5., 0.]])
    """
    a, b = as_subjects(As, "As"), None
    if Bs is not None:
        a, b = matched(a, as_subjects(Bs, "Bs"), slice(1, None))
    shape = len(a.array), len((b or a).array)
    check_size("the distances", 8 * math.prod(shape), "pass a part of As at a time")
    metric, threads = check_metric(metric), check_threads(n_threads)
    return (
        a.read(metric, threads)
        .pairwise_distances(b.read(metric, threads) if b else None, threads)
        .reshape(shape)
    )


def mean(
    As: ArrayLike,
    weights: ArrayLike | None = None,
    metric: str = "riemannian",
    *,
    n_threads: int | None = None,
) -> NDArray[np.inexact]:
    """The matrix with the least weighted sum of squared distances to `As`.

    Parameters
    ----------
    As : array_like of shape (S, d, d) or (S, n, d, d)
        HPD matrices, or sequences of them.
    weights : array_like of shape (S,), optional
        Non-negative, and not all zero. By default, equal.
    metric : str, default "riemannian"
        One of the metrics of `postclust.hpd`.
    n_threads : int, optional
        By default, every core.

    Returns
    -------
    ndarray of shape (d, d) or (n, d, d)
        Real if `As` is real.

    Warns
    -----
    ConvergenceWarning
        If rounding leaves the Riemannian mean with a gradient norm above 1e-8. It aims for 1e-10.

    Examples
    --------
    >>> import numpy as np
    >>> from postclust import hpd
    >>> hpd.mean([np.diag([1.0, 4.0]), np.diag([9.0, 1.0])]).round(6)
    array([[3., 0.],
           [0., 2.]])
    """
    matrices = as_subjects(As, "As")
    shares = _check_weights(weights, len(matrices.array))
    threads = check_threads(n_threads)
    entries, error = matrices.read(check_metric(metric), threads).mean(shares, threads)
    report_mean_error(error)
    result: NDArray[np.inexact] = matrices.like_subjects(entries)[0]
    return result


def _broadcast_indices(axes: tuple[int, ...], shape: tuple[int, ...]) -> NDArray[np.uintp]:
    indices = np.arange(math.prod(axes), dtype=np.uintp)
    return indices if axes == shape else np.broadcast_to(indices.reshape(axes), shape).ravel()


def _check_weights(weights: ArrayLike | None, count: int) -> Floats:
    if weights is None:
        return np.ones(count)
    values = as_floats(weights, "weights").astype(np.float64)
    if values.shape != (count,):
        raise ValueError(f"weights must have shape ({count},), one a subject, got {values.shape}")
    least, greatest = values.min(), values.max()
    if not (least >= 0 and 0 < greatest < np.inf):
        raise ValueError(
            "weights must be finite, non-negative and not all zero, "
            f"got values from {least} to {greatest}"
        )
    values /= greatest
    return values

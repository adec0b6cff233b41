"""The covariance U between rows, in forms that never build more than they were given."""

from __future__ import annotations

import copy
import math
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._input.arguments import check_real, check_size
from .._input.arrays import Floats, as_floats, is_sparse

# Dense work goes in panels of this many rows, so that Ctrl-C is seen between them.
_PANEL = 192
# How far from symmetric a matrix may be, in correlation: float32 rounding passes.
_ASYMMETRY = 1e-6


class CoreRowCovariance(NamedTuple):
    """U as the core reads it: the scale of every contrast, or U times the clusters' indicators."""

    scale: float = 1.0
    products: Floats | None = None


class RowCovariance:
    """U = F Fᵀ, as its action on matrices with one row per observation."""

    @property
    def contrast_scale(self) -> float | None:
        """The number by which U multiplies every contrast, if there is one."""
        return None

    def multiply(self, matrix: Floats) -> Floats:
        """U times a matrix."""
        raise NotImplementedError

    def whiten(self, matrix: Floats) -> Floats:
        """F⁻¹ times a matrix, which makes rows with covariance U independent."""
        raise NotImplementedError

    def colour(self, matrix: Floats) -> Floats:
        """F times a matrix, which gives independent rows the covariance U."""
        raise NotImplementedError

    def _is(self, value: Any) -> bool:
        """Whether an argument is this very U, as it stands now."""
        return type(value) is type(self) and vars(value) == vars(self)

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({values})"


class CompoundSymmetry(RowCovariance):
    """Rows with one variance, and one covariance between any two of them.

    Parameters
    ----------
    diagonal : float
        The variance of a row.
    off_diagonal : float
        The covariance of two rows: below `diagonal`, and above ``-diagonal / (n - 1)``.

    Examples
    --------
    >>> import postclust as pc
    >>> pc.CompoundSymmetry(diagonal=1.0, off_diagonal=0.3)
    CompoundSymmetry(diagonal=1.0, off_diagonal=0.3)
    """

    def __init__(self, diagonal: float = 1.0, off_diagonal: float = 0.0) -> None:
        self.diagonal = check_real("diagonal", diagonal, 0, math.inf)
        self.off_diagonal = check_real("off_diagonal", off_diagonal, -self.diagonal, self.diagonal)

    @property
    def contrast_scale(self) -> float:
        return self.diagonal - self.off_diagonal

    def multiply(self, matrix: Floats) -> Floats:
        return self._power(matrix, 1.0)

    def whiten(self, matrix: Floats) -> Floats:
        return self._power(matrix, -0.5)

    def colour(self, matrix: Floats) -> Floats:
        return self._power(matrix, 0.5)

    def _power(self, matrix: Floats, exponent: float) -> Floats:
        within = self.contrast_scale**exponent
        common = (self.contrast_scale + len(matrix) * self.off_diagonal) ** exponent
        return np.asarray(within * matrix + (common - within) * matrix.mean(axis=0))


class AR1(RowCovariance):
    """Rows in time order, with variance 1 and correlation ``rho ** abs(i - j)``.

    Parameters
    ----------
    rho : float
        The correlation of neighbouring rows, between -1 and 1.

    Examples
    --------
    >>> import postclust as pc
    >>> pc.AR1(0.9)
    AR1(rho=0.9)
    """

    def __init__(self, rho: float) -> None:
        self.rho = check_real("rho", rho, -1, 1)

    @property
    def contrast_scale(self) -> float | None:
        return None if self.rho else 1.0

    def multiply(self, matrix: Floats) -> Floats:
        product = _core.autoregress(matrix, self.rho)
        product += _core.autoregress(matrix[::-1], self.rho)[::-1]
        product -= matrix
        return product

    def whiten(self, matrix: Floats) -> Floats:
        white = np.empty_like(matrix)
        np.multiply(matrix[:-1], -self.rho, out=white[1:])
        white[1:] += matrix[1:]
        white[1:] /= math.sqrt(1 - self.rho**2)
        white[0] = matrix[0]
        return white

    def colour(self, matrix: Floats) -> Floats:
        innovations = matrix * math.sqrt(1 - self.rho**2)
        innovations[0] = matrix[0]
        return _core.autoregress(innovations, self.rho)


class _Variances(RowCovariance):
    def __init__(self, variances: Floats) -> None:
        self.variances = variances[:, None].copy()

    def _is(self, value: Any) -> bool:
        return np.ndim(value) == 1 and np.array_equal(self.variances[:, 0], value)

    def multiply(self, matrix: Floats) -> Floats:
        return self.variances * matrix

    def whiten(self, matrix: Floats) -> Floats:
        return matrix / np.sqrt(self.variances)

    def colour(self, matrix: Floats) -> Floats:
        return matrix * np.sqrt(self.variances)


class _Matrix(RowCovariance):
    """A dense or sparse U, with a factor of the same kind."""

    matrix: Any
    factor: Any

    def multiply(self, matrix: Floats) -> Floats:
        return np.asarray(self.matrix @ matrix)

    def colour(self, matrix: Floats) -> Floats:
        return np.asarray(self.factor @ matrix)


class _Dense(_Matrix):
    def __init__(self, matrix: Floats, name: str) -> None:
        self.matrix, self.factor = matrix.copy(), np.zeros(matrix.shape)
        self.panels = [slice(start, start + _PANEL) for start in range(0, len(matrix), _PANEL)]
        self.inverses = []
        deviations = np.sqrt(matrix.diagonal())
        for panel in self.panels:
            skew = np.abs(matrix[panel] - matrix[:, panel].T) / deviations[panel, None] / deviations
            _check_symmetric(skew.max(), name)
            done = self.factor[panel.start :, : panel.start]
            rest = matrix[panel.start :, panel] - done @ done[:_PANEL].T
            try:
                self.inverses.append(np.linalg.inv(np.linalg.cholesky(rest[:_PANEL])))
            except np.linalg.LinAlgError:
                raise _not_positive(name) from None
            self.factor[panel.start :, panel] = rest @ self.inverses[-1].T
        _check_pivots(self.factor.diagonal() ** 2 / matrix.diagonal(), name)

    def _is(self, value: Any) -> bool:
        return np.shape(value) == self.matrix.shape and np.array_equal(self.matrix, value)

    def whiten(self, matrix: Floats) -> Floats:
        white = np.empty_like(matrix)
        for panel, inverse in zip(self.panels, self.inverses, strict=True):
            known = self.factor[panel, : panel.start] @ white[: panel.start]
            white[panel] = inverse @ (matrix[panel] - known)
        return white


class _Sparse(_Matrix):
    def __init__(self, matrix: Any, name: str) -> None:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        self.matrix = sparse.csc_array(matrix, dtype=np.float64, copy=True)
        variances = self.matrix.diagonal()
        scale = sparse.diags_array(variances**-0.5)
        _check_symmetric(abs(scale @ (self.matrix - self.matrix.T) @ scale).max(), name)
        try:
            # Without row exchanges, LU is L·D·Lᵀ, and D is positive just when U is.
            self.lu = splu(
                self.matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
            )
        except RuntimeError:
            raise _not_positive(name) from None
        if not np.array_equal(self.lu.perm_r, self.lu.perm_c):
            raise _not_positive(name)
        pivots = self.lu.U.diagonal()
        _check_pivots(pivots[self.lu.perm_r] / variances, name)
        self.factor = (self.lu.L @ sparse.diags_array(np.sqrt(pivots))).tocsr()[self.lu.perm_r]

    def _is(self, value: Any) -> bool:
        return (
            is_sparse(value) and value.shape == self.matrix.shape and not (self.matrix != value).nnz
        )

    def whiten(self, matrix: Floats) -> Floats:
        return np.asarray(self.factor.T @ self.lu.solve(matrix))


class _Inverse(RowCovariance):
    """The covariance whose inverse is given. Only estimating Σ needs it."""

    def __init__(self, precision: RowCovariance) -> None:
        self.precision = precision

    def whiten(self, matrix: Floats) -> Floats:
        return self.precision.whiten(self.precision.multiply(matrix))


INDEPENDENT = CompoundSymmetry()


def as_row_covariance(
    value: Any, n_rows: int, name: str = "row_cov", kept: RowCovariance = INDEPENDENT
) -> RowCovariance:
    """Any form of `row_cov`, checked against the number of rows; `kept` if it is the same U."""
    if value is None:
        return INDEPENDENT
    if kept._is(value):
        return kept
    form = (
        copy.copy(value) if isinstance(value, RowCovariance) else _from_array(value, n_rows, name)
    )
    if isinstance(form, CompoundSymmetry) and form.off_diagonal * (1 - n_rows) >= form.diagonal:
        raise ValueError(
            f"{name} must be positive definite: with {n_rows} rows, off_diagonal must be above "
            f"-diagonal / (n - 1) = {-form.diagonal / (n_rows - 1):g}, got {form.off_diagonal}"
        )
    return form


def as_row_precision(value: Any, n_rows: int) -> RowCovariance:
    """The covariance whose inverse is any form of `row_cov`."""
    return _Inverse(as_row_covariance(value, n_rows, "row_precision"))


def _from_array(value: Any, n_rows: int, name: str) -> RowCovariance:
    shape = np.shape(value)
    if shape not in [(), (n_rows,), (n_rows, n_rows)]:
        raise ValueError(
            f"{name} must be CompoundSymmetry, AR1, {n_rows} variances or a {n_rows} × {n_rows} "
            f"matrix, one entry per row of the data, got shape {shape}"
        )
    if len(shape) == 2 and is_sparse(value):
        if value.count_nonzero() <= np.count_nonzero(value.diagonal()):
            return _from_array(value.diagonal(), n_rows, name)
        _check_variances(value.diagonal(), name)
        return _Sparse(value, name)
    if len(shape) == 2:
        way_out = "use CompoundSymmetry, AR1, a vector of variances or a sparse matrix"
        check_size(f"a dense {name} with its factor", 16 * n_rows**2, way_out)
    array = as_floats(value, name).astype(np.float64, copy=False)
    variances = array.diagonal() if array.ndim == 2 else array.reshape(-1)
    _check_variances(variances, name)
    # R's users pass compound symmetry as a matrix, and more methods are exact for it.
    shared = array[0, 1] if array.ndim == 2 and n_rows > 1 else 0.0
    if array.ndim == 2 and any(np.count_nonzero(row != shared) != 1 for row in array):
        return _Dense(array, name)
    if np.all(variances == variances[0]) and abs(shared) < variances[0]:
        return CompoundSymmetry(float(variances[0]), float(shared))
    return _Dense(array, name) if shared else _Variances(variances)


def _check_variances(variances: Floats, name: str) -> None:
    for row in np.flatnonzero(~(np.isfinite(variances) & (variances > 0)))[:1]:
        raise ValueError(
            f"{name} must have finite, positive variances, got {variances[row]} for row {row}"
        )


def _check_symmetric(skew: float, name: str) -> None:
    if not skew <= _ASYMMETRY:
        raise ValueError(
            f"{name} must be finite and symmetric, but mirrored correlations differ by {skew:g}"
        )


def _check_pivots(unexplained_shares: Floats, name: str) -> None:
    if not unexplained_shares.min() > 1e-13:
        raise _not_positive(name)


def _not_positive(name: str) -> ValueError:
    return ValueError(f"{name} must be positive definite, but it has a zero or negative eigenvalue")

"""The covariance U between rows, in forms that never build more than they were given."""

from __future__ import annotations

import copy
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.arguments import check_integer, check_real, check_size, check_threads
from .._input.arrays import Floats, as_floats, is_sparse

Members: TypeAlias = "NDArray[np.uintp] | None"


class RowCovariance:
    """U = F Fᵀ, as its action on matrices with one row per observation."""

    @property
    def contrast_scale(self) -> float | None:
        """The number by which U multiplies every contrast, if there is one."""
        return None

    @property
    def whitens_subsets(self) -> bool:
        """Whether the default Σ is by generalised least squares, and not by plain moments."""
        return self.contrast_scale is None

    def diagonal_entries(self, n_rows: int) -> Floats:
        """The variance of each row."""
        return np.ones(n_rows)

    def among(self, members: NDArray[np.uintp]) -> RowCovariance:
        """The covariance of some of the rows, given in increasing order."""
        raise NotImplementedError

    def residuals(self, matrix: Floats, members: Members) -> Floats:
        """The rows `members` (all, for None), made independent, about their estimated mean."""
        form = self if members is None else self.among(members)
        white = np.ascontiguousarray(form.whiten(matrix))
        ones = form.whiten(np.ones((len(matrix), 1)))
        white -= ones * (np.einsum("ik,ij->j", ones, white) / np.sum(ones**2))
        return white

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

    def among(self, members: NDArray[np.uintp]) -> RowCovariance:
        return _Markov(self.rho ** np.diff(members)[:, None])

    def multiply(self, matrix: Floats) -> Floats:
        product = _core.autoregress(matrix, self.rho)
        product += _core.autoregress(matrix[::-1], self.rho)[::-1]
        product -= matrix
        return product

    def whiten(self, matrix: Floats) -> Floats:
        return _Markov(self.rho).whiten(matrix)

    def colour(self, matrix: Floats) -> Floats:
        innovations = matrix * math.sqrt(1 - self.rho**2)
        innovations[0] = matrix[0]
        return _core.autoregress(innovations, self.rho)


class OverlappingWindows(RowCovariance):
    """Rows that summarise sliding windows over one series, in time order.

    Two rows are correlated by the share of their samples that they have in common. That holds for
    a mean or covariance of equally weighted samples that are independent over time, and nearly so
    for smooth functions of those, if the series' own memory is short beside `length`.

    Parameters
    ----------
    length : int
        The samples in a window.
    step : int, default 1
        The samples from the start of one window to the start of the next.

    Examples
    --------
    >>> import postclust as pc
    >>> pc.OverlappingWindows(30, step=5)
    OverlappingWindows(length=30, step=5)
    """

    def __init__(self, length: int, step: int = 1) -> None:
        self.length = check_integer("length", length, 1)
        self.step = check_integer("step", step, 1)

    @property
    def contrast_scale(self) -> float | None:
        return 1.0 if self.step >= self.length else None

    @property
    def whitens_subsets(self) -> bool:
        # U is nearly singular, so its inverse would magnify any departure from the model.
        return False

    @property
    def _span(self) -> int:
        """The rows from one window to the first that does not overlap it."""
        return -(-self.length // self.step)

    def multiply(self, matrix: Floats) -> Floats:
        # The overlaps fall off as a triangle, which is a blend of two that reach whole rows.
        excess = self._span * self.step - self.length
        product = (self.step - excess) * _triangle_sums(matrix, self._span)
        if excess and self._span > 1:
            product += excess * _triangle_sums(matrix, self._span - 1)
        return product / self.length

    def whiten(self, matrix: Floats) -> Floats:
        """Only the windows that do not overlap."""
        return matrix[:: self._span].copy()

    def colour(self, matrix: Floats) -> Floats:
        # Schur's algorithm gives the columns of a Toeplitz matrix's factor one by one.
        column = 1 - np.arange(self._span) * self.step / self.length
        partner = np.append(column[1:], 0.0)
        coloured = np.zeros((len(matrix) + self._span, matrix.shape[1]))
        for index, row in enumerate(matrix):
            coloured[index : index + self._span] += column[:, None] * row
            slope = partner[0] / column[0]
            shrink = math.sqrt(1 - slope**2)
            column = (column - slope * partner) / shrink
            partner[:-1] = shrink * partner[1:] - slope * column[1:]
        return coloured[: len(matrix)]


def _triangle_sums(matrix: Floats, reach: int) -> Floats:
    """For each row i, the sum over rows j of max(reach - |i - j|, 0) times row j."""
    sums = np.pad(matrix, [(reach + 1, reach - 1), (0, 0)])
    for _ in range(2):
        np.cumsum(sums, axis=0, out=sums)
        sums = sums[reach:] - sums[:-reach]
    return sums


class _Markov(RowCovariance):
    """Rows with variance 1, each with a given correlation to the one before."""

    def __init__(self, links: float | Floats) -> None:
        self.links = links

    def whiten(self, matrix: Floats) -> Floats:
        white = np.empty_like(matrix)
        np.multiply(matrix[:-1], -self.links, out=white[1:])
        white[1:] += matrix[1:]
        white[1:] /= np.sqrt(1 - self.links**2)
        white[0] = matrix[0]
        return white


class _Variances(RowCovariance):
    def __init__(self, variances: Floats) -> None:
        self.variances = variances[:, None].copy()

    def diagonal_entries(self, n_rows: int) -> Floats:
        return self.variances[:, 0]

    def among(self, members: NDArray[np.uintp]) -> RowCovariance:
        return _Variances(self.variances[members, 0])

    def _is(self, value: Any) -> bool:
        return np.ndim(value) == 1 and np.array_equal(self.variances[:, 0], value)

    def multiply(self, matrix: Floats) -> Floats:
        return self.variances * matrix

    def whiten(self, matrix: Floats) -> Floats:
        return matrix / np.sqrt(self.variances)

    def colour(self, matrix: Floats) -> Floats:
        return matrix * np.sqrt(self.variances)


class _Matrix(RowCovariance):
    """A dense or sparse U."""

    matrix: Any

    def __init__(self, matrix: Any, name: str) -> None:
        raise NotImplementedError

    def diagonal_entries(self, n_rows: int) -> Floats:
        return np.asarray(self.matrix.diagonal())

    def among(self, members: NDArray[np.uintp]) -> RowCovariance:
        rows = members.view(np.intp)
        return type(self)(self.matrix[rows][:, rows], "row_cov")

    def multiply(self, matrix: Floats) -> Floats:
        return np.asarray(self.matrix @ matrix)


class _Dense(_Matrix):
    def __init__(self, matrix: Floats, name: str) -> None:
        self.matrix = matrix.copy()
        self.factor = _core.Factor.checked(self.matrix, name, check_threads(None))

    def _is(self, value: Any) -> bool:
        return np.shape(value) == self.matrix.shape and np.array_equal(self.matrix, value)

    def whiten(self, matrix: Floats) -> Floats:
        return self.factor.whiten(matrix)

    def colour(self, matrix: Floats) -> Floats:
        return self.factor.colour(matrix, check_threads(None))


class _Sparse(_Matrix):
    def __init__(self, matrix: Any, name: str) -> None:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        def diagonal(entries: Floats) -> Any:
            return sparse.dia_array((entries[None], [0]), shape=matrix.shape)

        self.matrix = sparse.csc_array(matrix, dtype=np.float64, copy=True)
        # SuperLU takes 32-bit indices, and SciPy 1.11 does not convert them.
        self.matrix.indices = self.matrix.indices.astype(np.intc, copy=False)
        self.matrix.indptr = self.matrix.indptr.astype(np.intc, copy=False)
        variances = self.matrix.diagonal()
        scale = diagonal(variances**-0.5)
        skew = abs(scale @ (self.matrix - self.matrix.T) @ scale).max()
        if not skew <= _core.ASYMMETRY:
            raise ValueError(
                f"{name} must be finite and symmetric, but mirrored correlations differ by {skew:g}"
            )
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
        if not (pivots[self.lu.perm_r] / variances).min() > _core.COLLINEAR:
            raise _not_positive(name)
        self.factor = (self.lu.L @ diagonal(np.sqrt(pivots))).tocsr()[self.lu.perm_r]

    def _is(self, value: Any) -> bool:
        return (
            is_sparse(value) and value.shape == self.matrix.shape and not (self.matrix != value).nnz
        )

    def whiten(self, matrix: Floats) -> Floats:
        return np.asarray(self.factor.T @ self.lu.solve(matrix))

    def colour(self, matrix: Floats) -> Floats:
        return np.asarray(self.factor @ matrix)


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
    if isinstance(form, OverlappingWindows) and (n_rows - 1) * form.step < form.length:
        raise ValueError(
            f"{name} is {form}, so all {n_rows} rows overlap: there must be more than length / step"
        )
    return form


def as_row_precision(value: Any, n_rows: int) -> RowCovariance:
    """The covariance whose inverse is any form of `row_cov`."""
    if isinstance(value, OverlappingWindows):
        raise TypeError("OverlappingWindows is a covariance, not a precision: give it as row_cov")
    return _Inverse(as_row_covariance(value, n_rows, "row_precision"))


def _from_array(value: Any, n_rows: int, name: str) -> RowCovariance:
    shape = np.shape(value)
    if shape not in [(), (n_rows,), (n_rows, n_rows)]:
        raise ValueError(
            f"{name} must be CompoundSymmetry, AR1, OverlappingWindows, {n_rows} variances or a "
            f"{n_rows} × {n_rows} matrix, one entry per row of the data, got shape {shape}"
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


def _not_positive(name: str) -> ValueError:
    return ValueError(f"{name} must be positive definite, but it has a zero or negative eigenvalue")

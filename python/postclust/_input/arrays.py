"""Turning arrays, data frames and sparse matrices into numbers."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .arguments import check_memory, check_size

Floats: TypeAlias = NDArray[np.float64]
Names: TypeAlias = tuple[Hashable, ...] | None

_NATIVE = (np.dtype(np.float64), np.dtype(np.float32))
_MOST_LISTED = 5
# How pandas, polars and Arrow begin the names of types that they would convert to numbers.
_TIMES = ("date", "time", "duration", "period", "interval")
_CATEGORIES = ("categor", "enum", "dictionary")
# A corner of this size shows whether a matrix is symmetric. A tiny one could be so by chance.
_CORNER, _LEAST_SYMMETRIC = 256, 5


def listed(items: Sequence[object]) -> str:
    """The first few items, for an error message."""
    shown = ", ".join(map(repr, items[:_MOST_LISTED]))
    return shown + (f" and {len(items) - _MOST_LISTED} more" if len(items) > _MOST_LISTED else "")


def is_sparse(value: object) -> bool:
    """Whether `value` is a SciPy sparse matrix or array."""
    return hasattr(value, "nnz") and hasattr(value, "toarray")


def column_names(value: object) -> Names:
    """The column names of a data frame that has any but the default 0, 1, 2, ..."""
    # An Arrow table's `columns` are its arrays.
    is_arrow = hasattr(type(value), "column_names")
    names = tuple(getattr(value, "column_names" if is_arrow else "columns", ()))
    return None if names == tuple(range(len(names))) else names


def as_floats(value: Any, name: str) -> NDArray[np.floating]:
    """`value` as an aligned float64 or float32 array, copied only if it is not one already."""
    if type(value) is np.ndarray and value.dtype in _NATIVE and value.flags.aligned:
        return value
    if is_sparse(value):
        size = 8 * int(np.prod(value.shape, dtype=float))
        check_size(f"{name} as a dense array", size, "select fewer columns, or reduce them first")
        value = value.toarray()
    if np.ma.is_masked(value) if hasattr(value, "_mask") else False:
        raise ValueError(f"{name} has masked values: drop or impute them first")
    refuse_coded(value, name)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real")
    if array.dtype.kind not in "biuf":
        array = _objects_as_floats(array, name, column_names(value))
    return np.require(array, array.dtype if array.dtype in _NATIVE else np.float64, "A")


def as_matrix(value: Any, name: str) -> tuple[NDArray[np.floating], Names]:
    """`value` as a matrix with rows and columns, and the names of its columns."""
    matrix = as_floats(value, name)
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} must be 2-dimensional, rows by features, got shape {matrix.shape}. "
            f"Reshape your data with {name}.reshape(-1, 1) if it has a single feature"
        )
    if not matrix.size:
        missing = "feature(s)" if len(matrix) else "sample(s)"
        raise ValueError(
            f"{name} has 0 {missing} (shape={matrix.shape}) while a minimum of 1 is required."
        )
    return matrix, None if matrix is value else column_names(value)


def load_data(value: Any, name: str, threads: int | None) -> tuple[_core.Data, Names]:
    """A private, finite copy of a matrix, and the names of its columns."""
    matrix, names = as_matrix(value, name)
    refuse_pairwise(matrix, name)
    check_memory("a copy of the data", 8 * matrix.size, "use fewer rows or columns")
    try:
        return _core.copy_data(matrix, threads), names
    except _core.NotFiniteError:
        raise not_finite(matrix, name, names) from None


def refuse_coded(value: Any, name: str) -> None:
    """Refuse dates and categories, which a frame or column would hand over as their codes."""
    if hasattr(type(value), "column_names"):
        dtypes = value.schema.types
    elif hasattr(type(value), "columns") and hasattr(value, "dtypes"):
        dtypes = list(value.dtypes)
    else:
        dtypes = [getattr(value, "dtype", getattr(value, "type", None))]
    for prefixes, kind, advice in [
        (_TIMES, "dates or times", "convert them to a unit of your choice"),
        (_CATEGORIES, "categories", "encode them, or cast them if they are measurements"),
    ]:
        if coded := {dtype for dtype in set(dtypes) if str(dtype).lower().startswith(prefixes)}:
            names = column_names(value) or range(len(dtypes))
            columns = [names[j] for j, dtype in enumerate(dtypes) if dtype in coded]
            where = f" in columns {listed(columns)}" * (len(np.shape(value)) == 2)
            raise TypeError(
                f"{name} must hold only numbers, but has {kind}{where}: drop them, or {advice}"
            )


def refuse_pairwise(matrix: Any, name: str) -> None:
    """Refuse a dense or sparse matrix of distances or similarities between the rows."""
    n_rows, n_columns = matrix.shape
    if n_rows != n_columns or n_rows < 3:
        return
    corner = (matrix.tocsr() if is_sparse(matrix) else matrix)[:_CORNER, :_CORNER]
    corner = corner.toarray() if is_sparse(corner) else np.asarray(corner)
    above = np.triu_indices(len(corner), 1)
    upper, lower = corner[above], corner.T[above]
    is_distance = not corner.diagonal().any() and upper.min() > 0
    is_varied = n_rows >= _LEAST_SYMMETRIC and upper.min() < upper.max()
    if not (is_distance or is_varied) or not np.isfinite(corner).all():
        return
    # Rounding is judged against a typical spread, which no offset or outlier can widen.
    distinct = np.unique(upper).astype(np.float64)
    spread = np.median(np.abs(distinct - np.median(distinct)))
    if np.allclose(upper, lower, rtol=0, atol=1e-4 * spread):
        raise ValueError(
            f"{name} must be rows by features, but is a symmetric {n_rows} × {n_rows} matrix, as "
            "of distances or similarities: pass the measurements that it was computed from"
        )


def not_finite(matrix: NDArray[np.floating], name: str, names: Names) -> ValueError:
    """The error for a matrix that holds NaN or infinity."""
    where = _locate(~np.isfinite(matrix), names)
    return ValueError(f"{name} has NaN or infinite values in {where}: drop or impute them first")


def align_columns(names: Names, fitted: Names, name: str) -> list[int] | None:
    """The order that puts the columns `names` as the fit has them; None if they already are."""
    if fitted is None and names and set(names) == set(range(len(names))):
        fitted = tuple(range(len(names)))
    if names is None or fitted is None or names == fitted:
        return None
    position = {column: index for index, column in enumerate(names)}
    if len(position) != len(names) or len(names) != len(fitted) or set(names) != set(fitted):
        raise ValueError(
            f"{name} must have the columns of the clustered data, each once: "
            f"expected {listed(fitted)}, got {listed(names)}"
        )
    return [position[column] for column in fitted]


def _objects_as_floats(array: NDArray[Any], name: str, names: Names) -> Floats:
    """Numbers held as Python objects, as in a frame of mixed types. Missing ones become NaN."""
    kinds = set(map(type, array.flat))
    missing = {kind for kind in kinds if kind.__name__ in ("NoneType", "NAType")}
    foreign = {
        kind
        for kind in kinds - missing
        if issubclass(kind, str | bytes | complex | np.datetime64 | np.timedelta64)
        or not hasattr(kind, "__float__")
    }

    def holds(wanted: set[type]) -> NDArray[np.bool_]:
        return np.reshape([type(item) in wanted for item in array.flat], array.shape)

    if foreign:
        found = ", ".join(sorted(kind.__name__ for kind in foreign))
        where = f" in {_locate(holds(foreign), names)}" if array.ndim == 2 else ""
        raise TypeError(
            f"{name} must hold only numbers, but has values of type {found}{where}: "
            "the argument must be free of strings and of all else that is not a number"
        )
    return (np.where(holds(missing), np.nan, array) if missing else array).astype(np.float64)


def _locate(flagged: NDArray[np.bool_], names: Names) -> str:
    columns = [names[j] if names else j for j in np.flatnonzero(flagged.any(axis=0)).tolist()]
    return (
        f"columns {listed(columns)} (rows {listed(np.flatnonzero(flagged.any(axis=1)).tolist())})"
    )

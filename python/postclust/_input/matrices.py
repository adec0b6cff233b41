"""Turning arrays into stacks of matrices. The core checks each matrix itself."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._warnings import ConvergenceWarning
from .arguments import check_size
from .arrays import Floats, Names, as_floats, listed
from .frames import unstack

METRICS = ("riemannian", "log-euclidean", "cholesky", "root-euclidean", "euclidean")
# At this order a matrix has half a million coordinates, each with a name.
MAX_ORDER = 1024
# A Riemannian mean that rounding keeps farther than this from the true one is reported.
MAX_MEAN_ERROR = 1e-8

_SYMBOLS = {"log-euclidean": "log", "cholesky": "chol", "root-euclidean": "sqrt", "euclidean": "X"}
_SPELLINGS = {metric.replace("-", ""): metric for metric in METRICS} | {
    "riemann": "riemannian",
    "logeuclid": "log-euclidean",
    "chol": "cholesky",
    "euclid": "euclidean",
}


class Matrices(NamedTuple):
    """Square matrices, as the core reads them."""

    array: NDArray[np.inexact]
    name: str
    positions: int = 1
    shrinkage: float = 0.0
    channels: Names = None
    # Of a stacked frame: the index entry of each matrix.
    keys: Any = None

    @property
    def entries(self) -> NDArray[np.floating]:
        return self.array.reshape(-1).view(self.array.real.dtype)

    @property
    def order(self) -> int:
        return int(self.array.shape[-1])

    @property
    def is_complex(self) -> bool:
        return self.array.dtype.kind == "c"

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(self.array.shape[:-2])

    def read(self, metric: str, threads: int | None) -> _core.Subjects:
        """Check every matrix, and put it in the form on which `metric` works."""
        return _core.read_subjects(self, metric, threads)

    def wrap(self, coordinates: Floats, metric: str) -> _core.Subjects:
        """Subjects of this shape and field, from their coordinates in the form of `metric`."""
        layout = metric, self.order, self.is_complex, self.positions
        return _core.Subjects(coordinates.ravel(), layout)

    def like_subjects(self, entries: Floats) -> NDArray[np.inexact]:
        """Matrices from the core, in the field and shape of these subjects."""
        values = entries.view(np.complex128) if self.is_complex else entries
        return values.reshape(-1, *self.array.shape[1:])


def check_metric(metric: object) -> str:
    """The metric's name, matched without regard to case or hyphens."""
    if isinstance(metric, str):
        spelling = metric.lower().replace("-", "").replace("_", "")
        if spelling in _SPELLINGS:
            return _SPELLINGS[spelling]
    raise ValueError(f"metric must be one of {', '.join(map(repr, METRICS))}, got {metric!r}")


def as_matrices(value: Any, name: str) -> Matrices:
    """`value` as square matrices along any leading axes."""
    value, channels, keys = unstack(value, name)
    try:
        is_complex = np.iscomplexobj(value) and not np.ma.is_masked(value)
    except ValueError:  # A ragged list, which as_floats explains.
        is_complex = False
    array: NDArray[np.inexact] = np.asarray(value) if is_complex else as_floats(value, name)
    shape = array.shape
    if len(shape) < 2 or shape[-1] != shape[-2] or not shape[-1]:
        raise ValueError(
            f"{name} must have square matrices on its last two axes, got shape {shape}"
            + _axis_advice(shape, name)
        )
    if shape[-1] > MAX_ORDER:
        raise ValueError(
            f"{name} must have matrices of at most {MAX_ORDER} rows, got {shape[-1]}: "
            "select channels, or project them on fewer components"
        )
    check_size(f"a copy of {name}", 4 * (1 + is_complex) * array.size, "use fewer matrices")
    dtype = np.complex128 if is_complex and array.dtype != np.complex64 else array.dtype
    return Matrices(np.require(array, dtype, ["C", "A"]), name, channels=channels, keys=keys)


def as_subjects(value: Any, name: str, shrinkage: float = 0.0) -> Matrices:
    """`value` as subjects: (S, d, d), or (S, n, d, d) for sequences."""
    matrices = as_matrices(value, name)
    array = matrices.array
    if array.ndim not in (3, 4) or not array.size:
        raise ValueError(
            f"{name} must have shape (S, d, d), or (S, n, d, d) for sequences, and at least one "
            f"matrix, got shape {array.shape}"
        )
    return matrices._replace(positions=math.prod(array.shape[1:-2]), shrinkage=shrinkage)


def matched(a: Matrices, b: Matrices, axes: slice) -> tuple[Matrices, Matrices]:
    """Both in one field, once their shapes agree on `axes`, and any names of their channels."""
    if a.array.shape[axes] != b.array.shape[axes]:
        raise ValueError(
            f"{a.name} and {b.name} must hold matrices or sequences of one shape, "
            f"got {a.array.shape[axes]} and {b.array.shape[axes]}"
        )
    if a.channels and b.channels and a.channels != b.channels:
        raise ValueError(
            f"{a.name} and {b.name} must have the same channels in the same order, "
            f"got {listed(a.channels)} and {listed(b.channels)}"
        )
    if a.is_complex == b.is_complex:
        return a, b
    return _as_complex(a), _as_complex(b)


def check_channels(names: Any, matrices: Matrices) -> Names:
    """The names of the channels: those given, or else those that came with the matrices."""
    if names is None:
        return matrices.channels
    if isinstance(names, str | Set) or not np.iterable(names):
        raise TypeError(f"channel_names must be a list with a name for each channel, got {names!r}")
    channels = tuple(names.tolist() if isinstance(names, np.ndarray) else names)
    if not all(isinstance(channel, Hashable) for channel in channels):
        raise TypeError(f"channel_names must be text or numbers, got {listed(channels)}")
    if not len(channels) == len(set(channels)) == matrices.order:
        raise ValueError(
            f"channel_names must have {matrices.order} different names, one for each channel, "
            f"got {len(set(channels))} in a list of {len(channels)}"
        )
    if matrices.channels not in (None, channels):
        raise ValueError(
            f"channel_names must match the columns of {matrices.name}, got {listed(channels)}: "
            "leave it out, or rename the columns"
        )
    return channels


def coordinate_names(subjects: NDArray[np.inexact], metric: str) -> tuple[str, ...]:
    """An expression for each coordinate under a flat metric, such as "sqrt2*log[2,0].imag"."""
    symbol, factor = _SYMBOLS[metric], "" if metric == "cholesky" else "sqrt2*"
    parts = (".real", ".imag") if np.iscomplexobj(subjects) else ("",)
    names = []
    for *position, row in np.ndindex(subjects.shape[1:-1]):
        start = f"{symbol}[{''.join(f'{index},' for index in position)}{row},"
        names += [f"{factor}{start}{column}]{part}" for column in range(row) for part in parts]
        names.append(f"{start}{row}]")
    return tuple(names)


def report_mean_error(error: float) -> None:
    """Warn the caller's caller of a Riemannian mean that stopped short."""
    if not error <= MAX_MEAN_ERROR:
        warnings.warn(
            f"the matrices are so ill-conditioned that rounding stopped a Riemannian mean at a "
            f"gradient norm of {error:.1e}, which bounds its distance from the true mean",
            ConvergenceWarning,
            stacklevel=3,
        )


def _as_complex(matrices: Matrices) -> Matrices:
    dtype = np.result_type(matrices.array, np.complex64)
    return matrices._replace(array=matrices.array.astype(dtype, copy=False))


def _axis_advice(shape: tuple[int, ...], name: str) -> str:
    if len(shape) == 3 and shape[0] == shape[1]:
        return f". For R's (d, d, S), pass np.moveaxis({name}, -1, 0)"
    if len(shape) == 4 and shape[1] == shape[2] != shape[0]:
        return f". For pyRiemann's (S, d, d, n), pass np.moveaxis({name}, -1, 1)"
    if len(shape) == 4 and shape[0] == shape[1]:
        advice = f". For R's (d, d, n, S), pass np.moveaxis({name}, (3, 2), (0, 1))"
        if shape[1] == shape[2]:
            advice += f"; for pyRiemann's (S, d, d, n), np.moveaxis({name}, -1, 1)"
        return advice
    if len(shape) == 2:
        return ". A time series must first be turned into covariances, as by rolling().cov()"
    return ". Time series must first be turned into covariances" if len(shape) == 3 else ""

"""Σ and U as the core reads them, by name. rust/core/src/inference/ says what each part means."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .. import _core
from .._input.arrays import Floats

# The entries of Σ that a table holds at a time, at least and at most.
_MIN_BLOCK_VALUES, _MAX_BLOCK_VALUES = 2**19, 2**24


class Shape(NamedTuple):
    """Σ up to a factor: the sum of some parts, and of the outer product of each gap with itself."""

    parts: Sequence[int]
    gaps: Floats
    df: int | None = None
    whitened: bool = False


class Blend(NamedTuple):
    """What a comparison adds to its shape: parts with weights, and their weighted df."""

    parts: Sequence[tuple[int, float]]
    df: float


class Given(NamedTuple):
    """The variances of the tested features, and for a joint test with a matrix its factor."""

    variances: Floats
    factor: _core.Factor | None
    holdout_df: int | None


class CoreCovariance(NamedTuple):
    """The shape of each comparison, and either given variances or the census for the default."""

    # By part, tested feature and feature.
    parts: Floats
    shapes: Sequence[Shape]
    shape_of: Sequence[int]
    scale: Given | _core.Census
    blends: Sequence[Blend] = ()
    projections: Floats | None = None


class CoreRowCovariance(NamedTuple):
    """The scale of every contrast, or else U times the clusters' indicators, and its traces."""

    scale: float = 1.0
    products: Floats | None = None
    traces: Sequence[float] = ()


class Batch(NamedTuple):
    """Some of a table's comparisons and features, with their Σ."""

    comparisons: Sequence[int]
    # Of the table's tests for one comparison.
    columns: slice
    features: Sequence[int] | None
    cov: CoreCovariance


def blocks(
    tested: Sequence[int] | None, q: int, separately: bool, width: int
) -> list[tuple[slice, Sequence[int] | None]]:
    """The features of a table in blocks, if each takes `width` numbers."""
    positions = tested or range(q)
    room = min(max(2 * len(positions) * q, _MIN_BLOCK_VALUES), _MAX_BLOCK_VALUES)
    size = max(room // max(width, 1), 1)
    if not separately or len(positions) <= size:
        return [(slice(None), tested)]
    spans = (slice(start, start + size) for start in range(0, len(positions), size))
    return [(span, positions[span]) for span in spans]

"""The one pass over a table that every test of its features needs."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.arguments import check_size
from .._input.arrays import Floats, listed, not_finite
from .._input.source import Block, Source

if TYPE_CHECKING:
    from .._core import _Membership, _Mixture


class RowWeights(NamedTuple):
    """What the core makes the weights of some rows from."""

    scores: NDArray[np.float32]
    slopes: Floats
    intercepts: Floats


class Moments(NamedTuple):
    """Plain descriptions by the labels: `sizes` by cluster, and the rest clusters by features."""

    sizes: NDArray[np.intp]
    means: Floats
    variances: Floats
    nonzero: Floats


class Sums(NamedTuple):
    """A table's sums about `origin`, by the labels and by the rows' probabilities."""

    origin: Floats
    by_label: Floats
    label_sizes: list[float]
    weighted: Floats
    mixture: _Mixture

    def of_columns(self, table: Source, positions: Sequence[int] | None) -> Sums:
        """Those of some columns, which must be finite."""
        chosen = slice(None) if positions is None else np.asarray(positions)
        sums = self._replace(
            origin=self.origin[chosen],
            by_label=self.by_label[:, chosen],
            weighted=self.weighted[:, chosen],
        )
        finite = np.isfinite(sums.by_label).all(axis=0) & np.isfinite(sums.weighted).all(axis=0)
        if not finite.all():
            raise _not_finite(table, np.arange(table.shape[1])[chosen][~finite])
        return sums

    def moments(self) -> Moments:
        """Each cluster's size, and its mean, variance and count of non-zeros in each column."""
        sizes = np.array(self.label_sizes, np.intp)
        found = _core.moments(self.by_label, self.label_sizes)
        variances = found["squares"] / np.maximum(sizes - 1, 1)[:, None]
        means = np.where(found["nonzero"] > 0, found["means"] + self.origin, 0.0)
        return Moments(sizes, means, variances, found["nonzero"])


def read_sums(
    table: Source, codes: NDArray[np.int32], membership: _Membership, threads: int | None
) -> Sums:
    """Read the table once."""
    n_clusters, origin = len(membership["slopes"]), table.origin
    size = 3 * 64 * n_clusters * table.shape[1]
    check_size(f"the clusters' sums of {table.name}", size, "use fewer clusters or columns")

    def task(rows: slice) -> functools.partial[Floats]:
        scores = membership["scores"][rows]
        weights = RowWeights(scores, membership["slopes"], membership["intercepts"])
        return functools.partial(
            _sum_block, origin, codes[rows], membership["groups"][rows], weights
        )

    sums = table.reduce(task, _add, threads)
    sizes = np.bincount(codes + 1, minlength=n_clusters + 1)[1:].tolist()
    return Sums(
        origin, sums[: 3 * n_clusters], sizes, sums[3 * n_clusters :], membership["mixture"]
    )


def not_finite_in(table: Source, threads: int | None) -> ValueError:
    """The error for a table that holds NaN or infinity."""
    if isinstance(table.matrix, np.ndarray) and not np.isfinite(table.matrix).all():
        return not_finite(table.matrix, table.name, table.names)
    sums = table.reduce(lambda rows: _sum_all, _add, threads)
    return _not_finite(table, np.flatnonzero(~np.isfinite(sums).all(axis=0)))


def _not_finite(table: Source, columns: NDArray[np.intp]) -> ValueError:
    names = [table.names[j] if table.names else j for j in columns.tolist()]
    return ValueError(
        f"{table.name} has NaN or infinite values, or values too large to square, in columns "
        f"{listed(names)}: drop or impute them first"
    )


def _sum_block(
    origin: Floats,
    codes: NDArray[np.int32],
    groups: NDArray[np.int32],
    weights: RowWeights,
    block: Block,
    threads: int | None,
) -> Floats:
    count = len(weights.slopes)
    by_label = _core.group_sums(block, origin, codes, count, None, threads)
    return np.vstack([by_label, _core.group_sums(block, origin, groups, count, weights, threads)])


def _sum_all(block: Block, threads: int | None) -> Floats:
    everyone = np.zeros(block.shape[0], np.int32)
    return _core.group_sums(block, np.zeros(block.shape[1]), everyone, 1, None, threads)


def _add(parts: Iterable[Floats]) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        return functools.reduce(np.add, parts)

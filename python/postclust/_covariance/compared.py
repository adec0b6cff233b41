"""The default Σ: the scatter of the rows compared, which the core then scales."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from .. import _core
from .._input.arrays import Floats
from .core import Batch, Blend, CoreCovariance, Shape, blocks
from .rows import RowCovariance
from .scatter import Residuals, Scatter, check_matrix_size

# The clusters on both sides of a comparison, in increasing order.
Pool: TypeAlias = tuple[int, ...]
Sides: TypeAlias = tuple[tuple[int, ...], tuple[int, ...]]

# A joint test borrows from the other clusters unless it has more than this many rows a feature.
_ROWS_PER_FEATURE = 2
# The numbers that a batch of comparisons may hold, if the data are smaller.
_BATCH_VALUES = 2**21
_KEPT_COMPARISONS = 32


class Used(NamedTuple):
    """The shape of one test, which its result can turn into a matrix."""

    scatter: Scatter
    gaps: Floats
    blend: Sequence[tuple[Scatter, float]]

    def matrix(self, factor: float, bend: list[float]) -> Floats:
        shape = self.scatter.rows(None, None) + self.gaps.T @ self.gaps
        shape += sum(part.rows(None, None) * weight for part, weight in self.blend)
        return shape * factor + np.outer(bend or 0.0, bend or 0.0)


class Compared:
    """The shapes of one fit's comparisons, under one U."""

    def __init__(
        self, engine: _core.Engine, data: _core.Data, form: RowCovariance, threads: int | None
    ) -> None:
        self._data, self._form = data, form
        self._census = _core.Census(engine, threads)
        self._clusters: dict[int, Residuals] = {}
        self._sizes: list[int] = engine.sizes
        self._kept: dict[tuple[Sides, bool, bool], tuple[list[Scatter], Shape, list[Blend]]] = {}

    def one(
        self, sides: Sides, tested: Sequence[int] | None, threads: int | None
    ) -> tuple[CoreCovariance, Used]:
        """The Σ of one test."""
        pool, count = _pool(sides), len(tested or range(self._data.shape[1]))
        key = min(sides, sides[::-1]), self._borrows(pool, count), count < self._data.shape[1]
        if (kept := self._kept.get(key)) is None:
            parts, [shape] = self._shapes([pool], count, threads)
            kept = parts, shape, self._blends([sides], [shape], parts, threads)
            narrow = all(part.form_if_narrow(threads) for part in parts)
            if not narrow or len(self._kept) >= _KEPT_COMPARISONS:
                self._kept.clear()
            self._kept[key] = kept
        parts, shape, blends = kept
        each = [part.rows(tested, threads) for part in parts]
        rows = np.array(each) if len(each) > 1 else each[0][None]
        cov = CoreCovariance(rows, [shape], [0], self._census, blends)
        added = [(parts[place], weight) for blend in blends for place, weight in blend.parts]
        return cov, Used(parts[0], shape.gaps, added)

    def batches(
        self,
        comparisons: Sequence[Sides],
        tested: Sequence[int] | None,
        separately: bool,
        threads: int | None,
    ) -> Iterator[Batch]:
        """The Σ of a table, a part at a time."""
        (n, q), members = self._data.shape, dict[Pool, list[int]]()
        for index, sides in enumerate(comparisons):
            members.setdefault(_pool(sides), []).append(index)
        count, pools = len(tested or range(q)), list(members)
        together = 1 if separately else count
        # A batch holds whitened rows for each pool, or else the scatter of each cluster.
        room = max(n * q, _BATCH_VALUES)
        if self._form.whitens_subsets:
            size = max(room // (max(n, together) * q), 1)
        elif len(self._sizes) * together * q <= room:
            size = len(pools)
        else:
            size = room // (2 * together * q) + 1
        for start in range(0, len(pools), size):
            some = pools[start : start + size]
            parts, shapes = self._shapes(some, together, threads)
            indices = [index for pool in some for index in members[pool]]
            shape_of = [place for place, pool in enumerate(some) for _ in members[pool]]
            own = [comparisons[index] for index in indices], [shapes[i] for i in shape_of]
            blends = self._blends(*own, parts, threads)
            # On wide data, inner products of rows are the cheaper way to every projection.
            by_gram = together == 1 and n <= q and n * (q + count) < len(parts) * q * count
            if by_gram:
                parts = [self._with_gram(part, threads) for part in parts]
            width = parts[0].n_features
            for columns, features in blocks(tested, q, separately, len(parts) * width):
                chosen = range(q) if by_gram and features is None else features
                check_matrix_size(len(chosen or range(q)), width)
                rows = np.empty((len(parts), len(chosen or range(q)), width))
                for part, out in zip(parts, rows, strict=True):
                    # A fresh `Scatter`, so that the part does not keep a second copy.
                    out[:] = Scatter(part.source, width).rows(chosen, threads)
                projections = rows[..., q:] if by_gram else None
                cov = CoreCovariance(
                    rows[..., :q], shapes, shape_of, self._census, blends, projections
                )
                yield Batch(indices, columns, features, cov)

    def _shapes(
        self, pools: list[Pool], together: int, threads: int | None
    ) -> tuple[list[Scatter], list[Shape]]:
        """Parts, and each pool's shape from them, for tests of `together` features at once."""
        q, everything = self._data.shape[1], tuple(range(len(self._sizes)))
        own = [pool for pool in pools if not self._borrows(pool, together)]
        whitened = self._form.whitens_subsets
        atoms = {} if whitened else dict(zip(own, _atoms(own), strict=True))
        parts: list[Scatter] = []
        places: dict[Pool, int] = {}

        def within(clusters: Pool) -> int:
            if clusters not in places:
                places[clusters] = len(parts)
                parts.append(Scatter([self._within(k) for k in clusters], q))
            return places[clusters]

        shapes = []
        for pool in pools:
            # A test of all features moves rows along their difference, whatever the shape.
            gaps, means = self._census.between(pool, together < q, threads)
            df = self._size(pool) - 1
            if self._borrows(pool, together):
                df += sum(self._sizes) - self._size(pool) - (len(everything) - len(pool))
                if whitened:
                    gaps /= np.sqrt(self._form.diagonal_entries(self._data.shape[0]).mean())
                shapes.append(Shape([within(everything)], gaps, df))
            elif whitened:
                shapes.append(Shape([len(parts)], gaps[:0], df, whitened))
                parts.append(Scatter([self._whitened(pool, means)], q))
            else:
                shapes.append(Shape([within(atom) for atom in atoms[pool]], gaps, df))
        return parts, shapes

    def _blends(
        self,
        comparisons: Sequence[Sides],
        shapes: Sequence[Shape],
        parts: list[Scatter],
        threads: int | None,
    ) -> list[Blend]:
        """What comparisons add to their shapes for the populations they cut. Extends `parts`."""
        populations, cuts = self._census.blends(comparisons, threads)
        if not any(cuts):
            return []
        blends, places, dfs = [], dict[int, int](), [self._size(each) - 1 for each in populations]
        for cut, shape in zip(cuts, shapes, strict=True):
            added, df = [], shape.df or 0
            for population, weight in cut:
                if population not in places:
                    places[population] = len(parts)
                    parts.append(self._population(tuple(populations[population])))
                added.append((places[population], weight * df / dfs[population]))
            blends.append(Blend(added, df * sum(weight for _, weight in cut)))
        return blends

    def _population(self, clusters: Pool) -> Scatter:
        """The scatter of some clusters about their common mean."""
        plain = [self._plain(k) for k in clusters]
        shifts = np.array([part.centre - plain[0].centre for part in plain])
        if self._form.whitens_subsets:
            return Scatter([self._whitened(clusters, shifts)], shifts.shape[1])
        sizes = np.array([self._sizes[k] for k in clusters])
        centre = plain[0].centre + sizes @ shifts / sizes.sum()
        members = np.concatenate([part.members for part in plain])
        return Scatter([Residuals(self._data.values, members, centre)], len(centre))

    def _borrows(self, pool: Pool, together: int) -> bool:
        few = together > 1 and self._size(pool) <= _ROWS_PER_FEATURE * together
        return few and len(pool) < len(self._sizes)

    def _size(self, clusters: Sequence[int]) -> int:
        return sum(self._sizes[k] for k in clusters)

    def _plain(self, cluster: int) -> Residuals:
        if cluster not in self._clusters:
            self._clusters[cluster] = Residuals(self._data.values, *self._census.cluster(cluster))
        return self._clusters[cluster]

    def _within(self, cluster: int) -> Residuals:
        """A cluster's rows about their own mean."""
        if self._form.whitens_subsets:
            return self._whitened((cluster,), np.zeros((1, 1)))
        return self._plain(cluster)

    def _whitened(self, clusters: Pool, means: Floats) -> Residuals:
        """The rows of some clusters, moved to `means`, and made independent about one mean."""
        plain = [self._plain(k) for k in clusters]
        members = np.concatenate([part.members for part in plain])
        rows = np.vstack([part.copy() + mean for part, mean in zip(plain, means, strict=True)])
        order = np.argsort(members, kind="stable")
        some = None if len(members) == self._data.shape[0] else members[order]
        return Residuals.of(self._form.residuals(rows[order], some))

    def _with_gram(self, part: Scatter, threads: int | None) -> Scatter:
        """A part with one more column for each row of the data: the inner product with it."""
        assert isinstance(part.source, list)
        centred = np.vstack([residuals.copy() for residuals in part.source])
        wider = np.hstack([centred, _core.project(self._data, centred, threads)])
        return Scatter([Residuals.of(wider)], wider.shape[1])


def _pool(sides: Sides) -> Pool:
    return tuple(sorted(sides[0] + sides[1]))


def _atoms(pools: list[Pool]) -> list[list[Pool]]:
    """Each pool in pieces: the largest groups of clusters that no pool splits."""
    if len(pools) == 1:
        return [pools]
    places: dict[int, list[int]] = {}
    for place, pool in enumerate(pools):
        for cluster in pool:
            places.setdefault(cluster, []).append(place)
    atoms: dict[tuple[int, ...], list[int]] = {}
    for cluster, its_pools in places.items():
        atoms.setdefault(tuple(its_pools), []).append(cluster)
    pieces: list[list[Pool]] = [[] for _ in pools]
    for its_places, clusters in atoms.items():
        for place in its_places:
            pieces[place].append(tuple(clusters))
    return pieces

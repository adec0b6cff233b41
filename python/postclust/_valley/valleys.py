"""The valleys between the clusters of one labelling, each tested once."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from .. import _core
from .._inference.hypotheses import Clusters
from .._input.arguments import check_size, check_threads
from .._input.arrays import Floats
from .points import Labelling, Points

if TYPE_CHECKING:
    from .._core import _Membership, _View

Pair: TypeAlias = tuple[int, int]

# Two clusters with a valley at this level are not taken for parts of one population.
APART = 0.05


class Valleys:
    """Points, their clusters, and the pairs tested so far."""

    def __init__(self, points: Points, labelling: Labelling, n_threads: int | None) -> None:
        self.points, self.labelling, self.n_threads = points, labelling, n_threads
        count, codes = labelling.n_clusters, labelling.codes
        known = codes if labelling.held_out is None else codes[~labelling.held_out]
        self.least_rows = _core.MIN_TRAINING_ROWS * (2 if labelling.held_out is None else 1)
        self.too_small = np.bincount(known + 1, minlength=count + 1)[1:] < self.least_rows
        # A pair is tested in the order of its first rows, so that names change no result.
        self._first_rows = np.empty(count + 1, np.intp)
        self._first_rows[known[::-1]] = np.arange(len(known))[::-1]
        self.log_pvalues, self.depths = np.full((2, count, count), np.nan)

    @property
    def threads(self) -> int | None:
        """The threads to use now."""
        return check_threads(self.n_threads)

    def test(self, pairs: Iterable[Pair]) -> None:
        """Fill in `log_pvalues` and `depths` for these pairs."""
        new = {self._ordered(*pair) for pair in pairs if math.isnan(self.log_pvalues[pair])}
        if new:
            self._test(sorted(new), with_views=False)

    def test_all(self) -> Floats:
        """The log p-values of all pairs, in order."""
        count = self.labelling.n_clusters
        self.test(itertools.combinations(range(count), 2))
        return np.asarray(self.log_pvalues[np.triu_indices(count, 1)])

    def between(self, sides: Sequence[tuple[Clusters, Clusters]]) -> tuple[Floats, list[Pair]]:
        """For each two sides, Bonferroni's log p-value over the pairs across them, and the best."""
        across = [list(itertools.product(*both)) for both in sides]
        self.test(itertools.chain.from_iterable(across))
        best = [min(pairs, key=self.log_pvalues.__getitem__) for pairs in across]
        least = np.array([self.log_pvalues[pair] for pair in best])
        return np.minimum(least + np.log(list(map(len, across))), 0.0), best

    def views(self, a: int, b: int) -> list[_View]:
        """The histogram and windows of each fold, with `a` at 0 and `b` at 1."""
        views = self._test([self._ordered(a, b)], with_views=True)
        if self._ordered(a, b) != (a, b):
            for view in views:
                last = len(view["edges"]) - 1
                view["counts"] = view["counts"][[1, 0, 2], ::-1]
                view["windows"] = [
                    [last - end, last - start] for start, end in view["windows"][::-1]
                ]
        return views

    def membership(self) -> _Membership:
        """Each row's probabilities of the clusters."""
        size = 4 * len(self.points.values) * self.labelling.n_clusters
        check_size("the rows' cluster probabilities", size, "use fewer rows or clusters")
        self.test_all()
        apart = self.log_pvalues < math.log(APART)
        return _core.membership(self.points, self.labelling, apart, self.threads)

    def _ordered(self, a: int, b: int) -> Pair:
        return (a, b) if self._first_rows[a] < self._first_rows[b] else (b, a)

    def _test(self, pairs: list[Pair], with_views: bool) -> list[_View]:
        found = _core.test_valleys(self.points, self.labelling, pairs, with_views, self.threads)
        a, b = np.transpose(pairs)
        self.depths[a, b] = self.depths[b, a] = found["depth"]
        self.log_pvalues[a, b] = self.log_pvalues[b, a] = found["log_pvalue"]
        return found["views"]

"""Joining clusters that have no valley between them."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.arrays import Floats
from .._input.labels import renumber
from .valleys import Pair, Valleys

if TYPE_CHECKING:
    from .._core import _View

# Valleys between pieces get a fifth of the level, shared among all pairs of pieces.
_PIECES_FACTOR = 5
# Between pieces that a level path joins, a valley deeper than this is the inside of a bend.
_LEAST_DEPTH = 0.45


class Joined(Valleys):
    """Clusters made of pieces. A piece that straddles a valley blurs it, so a valley
    between two pieces still counts for the clusters that hold them."""

    def __init__(self, pieces: Valleys, members: list[list[int]], evidence: Floats) -> None:
        """`evidence` is the log p-value that each two pieces give to their clusters."""
        self._pieces, self._members, self._of_pieces = pieces, members, evidence
        owners = np.empty(pieces.labelling.n_clusters, np.intp)
        for cluster, own in enumerate(members):
            owners[own] = cluster
        codes = renumber(pieces.labelling.codes, owners)
        labelling = pieces.labelling._replace(codes=codes, n_clusters=len(members))
        super().__init__(pieces.points, labelling, pieces.n_threads)
        self.by_pieces: Floats = np.full_like(self.log_pvalues, np.inf)
        np.minimum.at(self.by_pieces, np.ix_(owners, owners), evidence)

    def views(self, a: int, b: int) -> list[_View]:
        views = super().views(a, b)
        if self.log_pvalues[a, b] == self.by_pieces[a, b]:
            return self._pieces.views(*self._best_pieces(a, b))
        return views

    def _test(self, pairs: list[Pair], with_views: bool) -> list[_View]:
        views = super()._test(pairs, with_views)
        for a, b in zip(*np.nonzero(self.by_pieces < self.log_pvalues), strict=True):
            self.log_pvalues[a, b] = self.by_pieces[a, b]
            self.depths[a, b] = self._pieces.depths[self._best_pieces(a, b)]
        return views

    def _best_pieces(self, a: int, b: int) -> Pair:
        across = itertools.product(self._members[a], self._members[b])
        return min(across, key=self._of_pieces.__getitem__)


def merge(pieces: Valleys, alpha: float) -> tuple[Valleys, list[list[int]]]:
    """Join clusters until every two have a valley. Also returns the members of each."""
    current, log_alpha = pieces, math.log(alpha)
    members = [[cluster] for cluster in range(pieces.labelling.n_clusters)]
    if (pieces.test_all() <= log_alpha).all():
        return pieces, members
    meet = _core.closeness(pieces.points, pieces.labelling, pieces.threads)["meet"]
    is_bend = (meet & (pieces.depths < _LEAST_DEPTH)) | np.isnan(pieces.depths)
    penalty = math.log(_PIECES_FACTOR * math.comb(len(members), 2))
    evidence = np.where(is_bend, np.inf, pieces.log_pvalues + penalty)
    # Valleys seen before a join elsewhere. They are tested again only when no other pair is left.
    seen = pieces.log_pvalues <= log_alpha
    while len(members) > 1 and (pair := _closest_without_valley(current, seen, log_alpha)):
        seen |= current.log_pvalues <= log_alpha
        kept, gone = pair
        members[kept] = sorted(members[kept] + members.pop(gone))
        seen[kept, :] = seen[:, kept] = False
        current = joined = Joined(pieces, members.copy(), evidence)
        seen = np.delete(np.delete(seen, gone, 0), gone, 1) | (joined.by_pieces <= log_alpha)
    return current, members


def _closest_without_valley(
    valleys: Valleys, seen: NDArray[np.bool_], log_alpha: float
) -> Pair | None:
    """Two halves of a peak come first, so that peaks are whole before the pieces between them are
    placed. Then come the nearest."""
    upper = np.triu_indices(valleys.labelling.n_clusters, 1)
    if (valleys.log_pvalues[upper] <= log_alpha).all():
        return None
    close = _core.closeness(valleys.points, valleys.labelling, valleys.threads)
    order = np.lexsort((close["distance"][upper], -close["ridge"][upper], seen[upper]))
    pairs = list(zip(upper[0][order].tolist(), upper[1][order].tolist(), strict=True))
    # Each batch costs a pass over the points, and the first pair is usually the one.
    for end in sorted({1, 32, int(np.sum(~seen[upper])), len(pairs)}):
        valleys.test(pairs[:end])
        for pair in pairs[:end]:
            if valleys.log_pvalues[pair] > log_alpha:
                return pair
    return None

"""The result of one valley test."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING

from .._record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._core import _View


class ValleyResult(Record):
    """A test for a valley in the density between two clusters. It cannot be changed.

    Examples
    --------
    >>> import numpy as np, postclust as pc
    >>> noise = np.random.default_rng(0).normal(size=(500, 2))
    >>> result = pc.from_labels(noise, noise[:, 0] > 0).test(False, True)
    >>> result.pvalue > 0.05, result.depth
    (True, 1.0)
    """

    __slots__ = ("_depth", "_log_pvalue", "_note", "_pair", "_sides", "_views")

    def __init__(
        self,
        sides: tuple[Hashable, Hashable],
        log_pvalue: float,
        depth: float,
        note: str,
        pair: tuple[Hashable, Hashable],
        views: list[_View],
    ) -> None:
        self._sides, self._log_pvalue, self._depth, self._note = sides, log_pvalue, depth, note
        # The two clusters with the clearest valley across the sides, and what each fold counted.
        self._pair, self._views = pair, views

    @property
    def cluster_a(self) -> Hashable:
        """The first side: a cluster's name, a tuple of names or "rest"."""
        return self._sides[0]

    @property
    def cluster_b(self) -> Hashable:
        """The second side."""
        return self._sides[1]

    @property
    def pvalue(self) -> float:
        """The p-value for "the density has one peak between these clusters"."""
        return math.exp(self._log_pvalue)

    @property
    def log_pvalue(self) -> float:
        """Its natural logarithm, which stays finite where `pvalue` underflows to 0."""
        return self._log_pvalue

    @property
    def depth(self) -> float:
        """The valley's density over the lower peak's: 0 is a clean gap, and 1 is none."""
        return self._depth

    @property
    def note(self) -> str:
        """Anything unusual about this result; empty if nothing is."""
        return self._note

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the counted rows along the pair's axis, by cluster, with the three windows.

        Each half of the rows has an axis and windows chosen by the other half. One is drawn
        upwards, and the other downwards.

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(400, 2))
        >>> X[:200, 0] += 6
        >>> pc.from_labels(X, X[:, 0] > 3).test(False, True).plot().get_ylabel()
        'counted rows in each half'
        """
        from .._plots.histogram import draw_histogram

        if not self._views:
            raise ValueError(f"there is nothing to plot: {self.note}")
        return draw_histogram(self, ax)

    def _fields(self) -> dict[str, object]:
        return {
            "clusters": f"{self.cluster_a} vs {self.cluster_b}",
            "depth": self.depth,
            "pvalue": self.pvalue or f"exp({self.log_pvalue:.6g})",
        } | ({"note": self.note} if self.note else {})

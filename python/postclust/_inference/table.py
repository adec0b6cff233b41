"""The table of many tests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class InferenceTable(Table):
    """One row for each test of `test_pairs` or `test_features`."""

    def plot_pairs(self, ax: Axes | None = None, *, column: str = "adjusted_pvalue") -> Axes:
        """Draw a heat map of a p-value `column`, for a table with one row for each pair.

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(90, 2))
        >>> pc.KMeans(3).fit(X).test_pairs().plot_pairs().get_title()
        'adjusted_pvalue'
        """
        from .._plots.tables import draw_pairs

        return draw_pairs(self, ax, column)

    def plot_features(self, ax: Axes | None = None, *, top: int = 20, alpha: float = 0.05) -> Axes:
        """Draw a forest plot of the `top` rows by p-value, from `test_features` with intervals.

        A point is filled if its adjusted p-value is at most `alpha`. An arrow marks an interval
        that goes on past the edge.

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(90, 4))
        >>> table = pc.KMeans(2).fit(X).test_features(confidence_level=0.95)
        >>> len(table.plot_features(top=3).get_yticks())
        3
        """
        from .._plots.tables import draw_features

        return draw_features(self, ax, top, alpha)


def column_of(values: Sequence[object]) -> NDArray[Any]:
    """Integers as integers, and anything else, tuples included, as objects."""
    return np.fromiter(values, np.intp if all(type(v) is int for v in values) else object)

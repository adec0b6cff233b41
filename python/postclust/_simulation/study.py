"""The table of a simulation study, and the rates estimated from it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._input.arguments import check_choice, check_real
from .._input.arrays import Floats
from .._table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Columns: TypeAlias = str | Sequence[str]


class Study(Table):
    """One row for each replicate of `study`.

    A value that a replicate did not return is NaN, or None in a column of strings.

    Attributes
    ----------
    settings : tuple of str
        The columns that came from the study's `grid`.

    Examples
    --------
    >>> import postclust as pc
    >>> table = pc.simulate.study(lambda rng: {"pvalue": rng.random(), "null": True}, 1000)
    >>> summary = table.summary()
    >>> bool(abs(summary["type_i_error"][0] - 0.05) < 3 * summary["type_i_error_stderr"][0])
    True
    """

    def __init__(self, columns: Mapping[str, NDArray[Any]], settings: tuple[str, ...] = ()) -> None:
        super().__init__(columns)
        self.settings = settings

    @property
    def failures(self) -> Self:
        """The rows of the replicates that raised."""
        failed: Self = self[self["error"] != ""]
        return failed

    def summary(
        self, pvalues: Columns = "pvalue", *, alpha: float = 0.05, by: Columns | None = None
    ) -> Table:
        """Estimate rejection rates, each with its binomial standard error in ``*_stderr``.

        Always "rejection_rate", over all replicates with a p-value. If they returned a Boolean
        "null", also "type_i_error" where it is true and "power" where it is false. If they
        returned "detected", also "detection_probability", and "conditional_power" where it is true
        and the null is false. `truth` gives both. A rate over no replicates is NaN.

        Parameters
        ----------
        pvalues : str or list of str, default "pvalue"
            The columns of p-values.
        alpha : float, default 0.05
            The level: a p-value up to it is a rejection.
        by : str or list of str, optional
            The columns to group by; the grid's by default.

        Returns
        -------
        Table
            A row for each group and column of p-values, which "test" names. "n_tested" counts
            the replicates with a p-value, and "n_missing" those that failed or gave NaN.

        Examples
        --------
        >>> import postclust as pc
        >>> table = pc.simulate.study(lambda rng, p: {"pvalue": p}, 10, grid={"p": [0.01, 0.5]})
        >>> table.summary()["rejection_rate"].tolist()
        [1.0, 0.0]
        """
        alpha = check_real("alpha", alpha, 0, 1)
        rows = []
        for setting, group in self._groups(by):
            for name, p in group._pvalues(pvalues):
                tested = ~np.isnan(p)
                row = {
                    "test": name,
                    "n_tested": int(tested.sum()),
                    "n_missing": int((~tested).sum()),
                }
                for rate, outcomes in group[tested]._events(p[tested] <= alpha).items():
                    share = float(outcomes.mean()) if len(outcomes) else math.nan
                    row[rate] = share
                    row[f"{rate}_stderr"] = math.sqrt(share * (1 - share) / max(len(outcomes), 1))
                if clash := sorted(setting.keys() & row.keys()):
                    raise ValueError(f"a summary has a column {clash[0]!r}: rename that setting")
                rows.append(setting | row)
        return Table({name: as_column([row[name] for row in rows]) for name in rows[0]})

    def plot_qq(
        self, pvalues: Columns = "pvalue", ax: Axes | None = None, *, by: Columns | None = None
    ) -> Axes:
        """Draw p-values against uniform quantiles: a line for each column and group.

        A valid test lies on or above the diagonal under the null. Uniform p-values stay wholly
        within the grey band with probability 95%. The arguments are those of `summary`.

        Examples
        --------
        >>> import postclust as pc
        >>> pc.simulate.study(lambda rng: {"pvalue": rng.random()}, 100).plot_qq().get_xlabel()
        'uniform quantile'
        """
        from .._plots.studies import draw_qq

        return draw_qq(self, pvalues, ax, by)

    def plot_power(
        self,
        x: str,
        pvalues: Columns = "pvalue",
        ax: Axes | None = None,
        *,
        rate: str = "rejection_rate",
        alpha: float = 0.05,
        by: Columns | None = None,
    ) -> Axes:
        """Draw a `rate` of `summary` against the column `x`, with bars of two standard errors.

        There is a line for each column of p-values, and each group of the other settings or `by`.

        Examples
        --------
        >>> import postclust as pc
        >>> replicate = lambda rng, effect: {"pvalue": rng.random() ** effect}
        >>> table = pc.simulate.study(replicate, 100, grid={"effect": [1, 2, 4]})
        >>> table.plot_power("effect").get_ylabel()
        'rejection rate'
        """
        from .._plots.studies import draw_power

        return draw_power(self, x, pvalues, ax, rate, alpha, by)

    def _groups(self, by: Columns | None) -> Iterator[tuple[dict[str, Any], Study]]:
        """Each combination of values in the columns `by`, with its rows, by first appearance."""
        if not len(self):
            raise ValueError("the study has no rows")
        names = self.settings if by is None else as_names(by)
        positions: dict[tuple[object, ...], list[int]] = {}
        keys = zip(range(len(self)), *(map(_key, self[n].tolist()) for n in names), strict=True)
        for position, *key in keys:
            positions.setdefault(tuple(key), []).append(position)
        for rows in positions.values():
            yield {name: self[name].item(rows[0]) for name in names}, self[rows]

    def _pvalues(self, pvalues: Columns) -> Iterator[tuple[str, Floats]]:
        for name in as_names(pvalues) or [""]:
            column = self[check_choice("pvalues", name, self.columns)]
            if column.dtype.kind not in "fi" or np.any((column < 0) | (column > 1)):
                raise ValueError(f"pvalues must name columns of numbers from 0 to 1, got {name!r}")
            yield name, column.astype(np.float64)

    def _events(self, rejected: NDArray[np.bool_]) -> dict[str, NDArray[np.bool_]]:
        """For each rate, the outcomes of the replicates that it is over."""
        events = {"rejection_rate": rejected}
        alternative = np.ones(len(rejected), dtype=bool)
        if "null" in self.columns:
            null, alternative = self._flags("null")
            events |= {"type_i_error": rejected[null], "power": rejected[alternative]}
        if "detected" in self.columns:
            found, missed = self._flags("detected")
            events["conditional_power"] = rejected[found & alternative]
            events["detection_probability"] = found[found | missed]
        return events

    def _flags(self, name: str) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Where a column is true, and where it is false. A missing value is neither."""
        column = self[name]
        true, false = column == 1, column == 0
        if column.dtype == object or not np.all(true | false | np.isnan(column)):
            raise ValueError(f"the column {name!r} must hold Booleans to be summarised")
        return true, false


def as_names(columns: Columns) -> list[str]:
    """One column name or several, as a list."""
    return [columns] if isinstance(columns, str) else list(columns)


def as_column(values: list[Any]) -> NDArray[Any]:
    """Numbers as numbers, with NaN for None, and anything else as objects."""
    kinds = set(map(type, values))
    if not all(issubclass(kind, Real | np.bool_ | None) for kind in kinds):
        return np.fromiter(values, object)
    if type(None) in kinds:
        return np.array(values, dtype=np.float64)
    column = np.array(values)
    # NumPy would round a mixture of small and 64-bit integers, such as seeds.
    return np.fromiter(values, object) if kinds == {int} and column.dtype.kind == "f" else column


def _key(value: object) -> object:
    """What groups a setting: NaNs go together, and an array or list with itself."""
    if type(value).__hash__ is None or isinstance(value, tuple):
        return ("object", id(value))
    return None if value != value else value

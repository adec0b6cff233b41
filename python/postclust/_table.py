"""A small read-only table of named columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from ._extras import require

_MOST_SHOWN = 20


class Table:
    """Named, read-only columns of equal length.

    ``table["name"]`` is a NumPy array. A mask, a slice or an array of positions selects rows.

    Examples
    --------
    >>> import numpy as np, postclust as pc
    >>> X = np.random.default_rng(0).normal(size=(60, 2))
    >>> table = pc.KMeans(3).fit(X).test_pairs()
    >>> len(table), len(table[table["adjusted_pvalue"] < 0.05])
    (3, 0)
    """

    def __init__(self, columns: Mapping[str, NDArray[Any]]) -> None:
        self._columns = dict(columns)
        for column in self._columns.values():
            column.flags.writeable = False

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns."""
        return tuple(self._columns)

    def to_pandas(self) -> Any:
        """A copy as a `pandas.DataFrame`."""
        return require("pandas", "pandas").DataFrame(self._columns, copy=True)

    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, key: slice | NDArray[Any] | list[int]) -> Self: ...
    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            rows = key if isinstance(key, slice | list) else np.atleast_1d(key)
            return type(self)({name: column[rows] for name, column in self._columns.items()})
        if key not in self._columns:
            raise KeyError(
                f"there is no column {key!r}; the columns are {', '.join(self._columns)}"
            )
        return self._columns[key]

    def __len__(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._columns,)

    def __repr__(self) -> str:
        rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)).rstrip() for row in rows]
        return "\n".join(lines + [f"[{len(self)} rows]"] * (len(self) > _MOST_SHOWN))

    def _repr_html_(self) -> str:
        return html_table(self._cells(), header=True) + f"<p>{len(self)} rows</p>"

    def _cells(self) -> list[list[str]]:
        """The header and the first and last rows, as text."""
        count, half = len(self), _MOST_SHOWN // 2
        shown = range(count) if count <= _MOST_SHOWN else [*range(half), None, *range(-half, 0)]
        columns = self._columns.values()
        body = [["…" if row is None else as_text(c[row]) for c in columns] for row in shown]
        return [list(self._columns), *body]


def as_text(value: object) -> str:
    """A value for display: four digits, and no control characters."""
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)[1:-1]


def html_table(rows: list[list[str]], header: bool) -> str:
    """Text cells as HTML. Headings are the first row, or else the first column."""
    from html import escape

    def cell(text: str, heading: bool) -> str:
        tag = "th" if heading else "td"
        # Notebooks would typeset whatever lies between two dollar signs.
        return f"<{tag}>{escape(text).replace('$', '<span>$</span>')}</{tag}>"

    lines = (
        "".join(cell(text, (i if header else j) == 0) for j, text in enumerate(row))
        for i, row in enumerate(rows)
    )
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"

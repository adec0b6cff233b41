"""A small read-only table of named columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from ._extras import require

# A long table shows only this many rows from each end.
_ENDS_SHOWN = 10
# Longer text, such as a note, is printed once below the table.
_LONGEST_CELL = 40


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

    _most_shown = 30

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
            columns = {name: column[rows] for name, column in self._columns.items()}
            selected = object.__new__(type(self))
            selected.__setstate__(vars(self) | {"_columns": columns})
            return selected
        if key not in self._columns:
            raise KeyError(
                f"there is no column {key!r}; the columns are {', '.join(self._columns)}"
            )
        return self._columns[key]

    def __len__(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        Table.__init__(self, self._columns)

    def __repr__(self) -> str:
        rows = self._cells()
        notes: dict[str, str] = {}
        for row in rows[1:]:
            for place, text in enumerate(row):
                if len(text) > _LONGEST_CELL:
                    row[place] = notes.setdefault(text, f"[{len(notes) + 1}]")
        footer = [f"{mark} {text}" for text, mark in notes.items()]
        if len(self) > self._most_shown:
            footer.append(f"[{self._extent()}]")
        numbers = ["", *("" if row is None else str(row) for row in self._shown())]
        return text_table(rows, footer, numbers)

    def _repr_html_(self) -> str:
        return html_table(self._cells(), header=True) + f"<p>{self._extent()}</p>"

    def _shown(self) -> Sequence[int | None]:
        """The rows on display, with None for the gap."""
        count = len(self)
        if count <= self._most_shown:
            return range(count)
        return [*range(_ENDS_SHOWN), None, *range(count - _ENDS_SHOWN, count)]

    def _extent(self) -> str:
        hidden = f", of which {len(self) - 2 * _ENDS_SHOWN:,} are not shown"
        return f"{len(self):,} rows" + hidden * (len(self) > self._most_shown)

    def _cells(self) -> list[list[str]]:
        """The header and the rows on display, as text. A rate has its standard error beside it."""

        def cell(name: str, row: int | None) -> str:
            if row is None:
                return "…"
            value, errors = self._columns[name][row], self._columns.get(f"{name}_stderr")
            beside = "" if errors is None or value != value else f" ± {as_text(errors[row], 2)}"
            return as_text(value) + beside

        errors = {f"{name}_stderr" for name in self._columns}
        names = [name for name in self._columns if name not in errors]
        body = [[cell(name, row) for name in names] for row in self._shown()]
        return [list(map(as_text, names)), *body]


def text_table(
    rows: list[list[str]], footer: Sequence[str], stubs: Sequence[str] | None = None
) -> str:
    """Text cells in aligned columns, folded into blocks that fit the terminal.

    If it takes several blocks, each begins with `stubs`. Without them, each begins with the first
    column, which is set flush left.
    """
    import shutil
    import textwrap

    def padded(column: Sequence[str], pad: Callable[[str, int], str]) -> list[str]:
        width = max(map(len, column))
        return [pad(text, width) for text in column]

    limit = shutil.get_terminal_size((100, 24)).columns
    columns = list(zip(*rows, strict=True))
    lead = padded(columns.pop(0) if stubs is None else stubs, str.ljust)
    body = [padded(column, str.rjust) for column in columns]
    if stubs is not None and sum(len(column[0]) + 2 for column in body) - 2 <= limit:
        blocks = [body]
    else:
        blocks = [[lead]]
        for column in body:
            if (
                len(blocks[-1]) > 1
                and sum(len(c[0]) + 2 for c in [*blocks[-1], column]) - 2 > limit
            ):
                blocks.append([lead])
            blocks[-1].append(column)
    text = "\n\n".join(
        "\n".join("  ".join(row).rstrip() for row in zip(*block, strict=True)) for block in blocks
    )
    return "\n".join([text, *(textwrap.fill(line, limit) for line in footer)])


def as_text(value: object, digits: int = 4) -> str:
    """A value for display: a few digits, and no control characters."""
    text = f"{value:.{digits}g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)[1:-1]


def html_text(text: str) -> str:
    """Text as HTML. Notebooks would typeset whatever lies between two dollar signs."""
    from html import escape

    return escape(text).replace("$", "<span>$</span>")


def html_table(rows: list[list[str]], header: bool) -> str:
    """Text cells as HTML. Headings are the first row, or else the first column."""

    def cell(text: str, heading: bool) -> str:
        tag = "th" if heading else "td"
        return f"<{tag}>{html_text(text)}</{tag}>"

    lines = (
        "".join(cell(text, (i if header else j) == 0) for j, text in enumerate(row))
        for i, row in enumerate(rows)
    )
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"

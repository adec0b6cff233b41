"""Printing an object as a short list of named values."""

from ._table import as_text, html_table


class Record:
    """Shows its `_fields`, in a terminal and in a notebook."""

    __slots__ = ()

    def _fields(self) -> dict[str, object]:
        raise NotImplementedError

    def __repr__(self) -> str:
        rows = self._cells()
        width = max(len(name) for name, _ in rows)
        return "\n".join(f"{name:>{width}}: {text}" for name, text in rows)

    def _repr_html_(self) -> str:
        return html_table(self._cells(), header=False)

    def _cells(self) -> list[list[str]]:
        return [[name, as_text(value)] for name, value in self._fields().items()]

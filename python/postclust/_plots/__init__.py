"""The plots. matplotlib is imported only when one is drawn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._extras import require
from .._table import as_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#666666"
_LONGEST_LABEL = 32


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """`ax`, or those of a new figure."""
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]
    return ax


def legend_beside(ax: Axes, handles: Sequence[Any], names: Sequence[str]) -> None:
    """A legend to the right of the axes, where it covers nothing."""
    # Given explicitly, since matplotlib drops a line's own label if it starts with an underscore.
    ax.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def legend_width(names: Sequence[str]) -> float:
    """About how many inches `legend_beside` takes."""
    return 0.7 + 0.08 * max(map(len, names))


def label(value: object) -> str:
    """A user's value as short, literal text: matplotlib would typeset between dollar signs."""
    text = as_text(value)
    if len(text) > _LONGEST_LABEL:
        half = _LONGEST_LABEL // 2
        text = f"{text[:half]}…{text[1 - half :]}"
    return text.replace("$", r"\$")


def side(clusters: object) -> str:
    """One side of a comparison."""
    return label("+".join(map(str, clusters)) if isinstance(clusters, tuple) else clusters)

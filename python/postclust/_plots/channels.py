"""The heat map of a table of channels."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._input.arguments import check_real
from . import axes, label, side

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._table import Table

# The colours span at least this statistic, so that noise never looks strong, and at most the other,
# so that one great difference does not wash out the rest.
_REACH = 4.0, 10.0
_MOST_NAMED = 64


def draw_channels(
    table: Table, channels: Sequence[Hashable], ax: Axes | None, alpha: float
) -> Axes:
    """See `ChannelTable.plot_channels`."""
    alpha, title = check_real("alpha", alpha, 0, 1), _title(table)
    count, place = len(channels), {channel: index for index, channel in enumerate(channels)}
    first, second = (
        np.array([place[channel] for channel in table[end].tolist()])
        for end in ("channel_a", "channel_b")
    )
    statistic, found = np.full((count, count), np.nan), np.zeros((count, count), bool)
    for rows, columns, other in [(second, first, "imaginary"), (first, second, "real")]:
        chosen = table["quantity"] != f"{other} coherency"
        statistic[rows[chosen], columns[chosen]] = table["statistic"][chosen]
        found[rows[chosen], columns[chosen]] = table["adjusted_pvalue"][chosen] <= alpha

    width = min(4.5 + 0.12 * count, 11)
    ax = axes(ax, (width + 1, width))
    greatest = np.nan_to_num(np.abs(statistic)).max()
    reach = float(np.clip(greatest, *_REACH))
    opacity = np.where(found, 1.0, 0.3)
    shown = statistic.clip(-reach, reach)
    image = ax.imshow(
        shown, cmap="RdBu_r", vmin=-reach, vmax=reach, alpha=opacity, interpolation="nearest"
    )
    extend = "both" if greatest > reach else "neither"
    ax.figure.colorbar(image, ax=ax, shrink=0.8, extend=extend, label="statistic")
    rows, columns = np.nonzero(found)
    colours = np.where(np.abs(shown[found]) > 0.6 * reach, "white", "black").tolist()
    ax.scatter(columns, rows, min(30, (12 * width / count) ** 2), colours, linewidths=0)

    named = range(0, count, -(-count // _MOST_NAMED))
    names = [label(channels[index]) for index in named]
    size = "medium" if len(named) <= 24 else "x-small"
    ax.set_xticks(named, names, fontsize=size, rotation=90 * (max(map(len, names)) > 2))
    ax.set_yticks(named, names, fontsize=size)
    key = "elsewhere: correlation"
    if set(table["quantity"]) - {"variance", "correlation"}:
        key = "coherency: real below, imaginary above"
    verdict = f"dots: adjusted p ≤ {alpha:g}" if found.any() else f"no adjusted p is ≤ {alpha:g}"
    ax.set_xlabel(f"diagonal: variance; {key}\n{verdict}")
    ax.set_title(title)
    return ax


def _title(table: Table) -> str:
    """The table's one comparison and position."""
    if not len(table):
        raise ValueError("the table has no rows to plot")
    keys = [name for name in ("cluster_a", "cluster_b", "position") if name in table.columns]
    for name in keys:
        if len(values := dict.fromkeys(table[name].tolist())) > 1:
            raise ValueError(
                f"a heat map shows one comparison at one position, but {name} has {len(values)} "
                f"values: select rows first, as in table[table[{name!r}] == {next(iter(values))!r}]"
            )
    a, b, *position = (table[name][0] for name in keys)
    return f"cluster {side(a)} − {side(b)}" + "".join(f", position {at}" for at in position)

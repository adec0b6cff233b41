"""Pictures of tables of tests."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._input.arguments import check_choice, check_integer, check_real
from . import BLUE, GREY, axes, label, side

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._table import Table

# The colour of a heat map is saturated from this -log10 p.
_DARKEST = 6
# A heat map with more clusters than this has no room for numbers.
_MOST_ANNOTATED = 12


def draw_pairs(table: Table, ax: Axes | None, column: str) -> Axes:
    """See `InferenceTable.plot_pairs`."""
    choices = [name for name in table.columns if name.endswith("pvalue") and name != "log_pvalue"]
    pvalues = table[check_choice("column", column, choices)]
    pairs = list(zip(table["cluster_a"].tolist(), table["cluster_b"].tolist(), strict=True))
    if not pairs or len(set(pairs)) < len(pairs):
        raise ValueError(
            f"a heat map needs one row for each pair, got {len(pairs)} rows for {len(set(pairs))} "
            "pairs: use test_pairs, select one feature's rows, or call plot_features"
        )
    firsts, seconds = (
        {name: place for place, name in enumerate(sorted(dict.fromkeys(names), key=_order))}
        for names in zip(*pairs, strict=True)
    )
    cells = [(seconds[b], firsts[a]) for a, b in pairs]
    depth = np.full((len(seconds), len(firsts)), np.nan)
    depth[tuple(zip(*cells, strict=True))] = -np.log10(np.maximum(pvalues, 10.0**-_DARKEST))

    largest = max(depth.shape)
    width = min(4 + 0.45 * largest, 10)
    ax = axes(ax, (width, 0.8 * width))
    image = ax.imshow(depth, cmap="Blues", vmin=-0.5, vmax=_DARKEST, aspect="auto")
    bar = ax.figure.colorbar(image, ax=ax)
    marks = {1: "1", 0.05: "0.05", 1e-3: "0.001", 10.0**-_DARKEST: f"≤ 1e-{_DARKEST}"}
    bar.set_ticks((-np.log10(list(marks))).tolist(), labels=list(marks.values()))
    bar.ax.set_ylim(0, _DARKEST)
    if largest < _MOST_ANNOTATED:
        for (row, place), p in zip(cells, pvalues, strict=True):
            colour = "white" if depth[row, place] > _DARKEST / 2 else "black"
            text = f"{p:.2g}" if p else "<1e-300"
            ax.text(place, row, text, ha="center", va="center", color=colour, fontsize="small")
    size = "medium" if largest < 25 else "xx-small"
    ax.set_xticks(range(len(firsts)), map(side, firsts), fontsize=size)
    ax.set_yticks(range(len(seconds)), map(side, seconds), fontsize=size)
    ax.set(xlabel="cluster a", ylabel="cluster b", title=column, frame_on=False)
    return ax


def draw_features(table: Table, ax: Axes | None, top: int, alpha: float) -> Axes:
    """See `InferenceTable.plot_features`."""
    top, alpha = check_integer("top", top, 1), check_real("alpha", alpha, 0, 1)
    if "feature" not in table.columns:
        raise ValueError("a forest plot needs a row for each feature: call test_features")
    if not len(table):
        raise ValueError("the table has no rows to plot")
    rows, pairs = _strongest(table, top)
    estimate = rows["difference"]
    low, high = (rows[end] if end in rows.columns else estimate for end in ("ci_low", "ci_high"))
    # Each comparison has a line to itself, for its heading.
    shared = len(set(pairs)) == 1
    firsts = np.array([i == 0 or pair != pairs[i - 1] for i, pair in enumerate(pairs)])
    places = np.arange(len(rows)) + (0 if shared else np.cumsum(firsts))

    # One very long interval must not squash the rest.
    anchors = np.append(estimate[np.isfinite(estimate)], 0.0)
    ends = np.concatenate([anchors, low, high])
    spread = np.ptp(anchors) or np.inf
    ends = ends[(ends > anchors.min() - spread) & (ends < anchors.max() + spread)]
    margin = 0.08 * np.ptp(ends) or 1.0
    left, right = ends.min() - margin, ends.max() + margin

    ax = axes(ax, (6.4, min(2.0 + 0.25 * places[-1], 60)))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(places, np.maximum(low, left), np.minimum(high, right), color=BLUE)
    for edge, beyond, arrow in [(left, low < left, "<"), (right, high > right, ">")]:
        ax.plot(np.full(beyond.sum(), edge), places[beyond], arrow, color=BLUE, markersize=5)
    found = rows["adjusted_pvalue"] <= alpha
    for chosen, face, sign in [(found, BLUE, "≤"), (~found, "white", ">")]:
        name = f"adjusted p {sign} {alpha:g}"
        ax.plot(estimate[chosen], places[chosen], "o", color=BLUE, mfc=face, label=name)

    ax.set_yticks(places, [label(feature) for feature in rows["feature"]])
    for first in np.flatnonzero(firsts & (not shared)):
        place, heading = places[first] - 1, f"cluster {pairs[first]}"
        ax.axhspan(place - 0.45, place + 0.45, color="#eeeeee", linewidth=0, zorder=2.5)
        ax.text(0.01, place, heading, transform=ax.get_yaxis_transform(), va="center")
    caption = "difference in means" + f", cluster {pairs[0]}" * shared
    if len(rows) < len(table):
        caption += f"\nthe {len(rows):,} strongest of {len(table):,} tests; raise top= for more"
    ax.set_xlabel(caption)
    ax.set(xlim=(left - margin / 3, right + margin / 3), ylim=(places[-1] + 0.6, -0.6))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    return ax


def _strongest(table: Table, top: int) -> tuple[Table, list[str]]:
    """The `top` rows by p-value, gathered by comparison, and each one's comparison as text."""
    chosen = np.lexsort((-np.abs(table["statistic"]), table["log_pvalue"]))[:top].tolist()
    pair_of = {row: (table["cluster_a"][row], table["cluster_b"][row]) for row in sorted(chosen)}
    place = {pair: place for place, pair in enumerate(dict.fromkeys(pair_of.values()))}
    chosen.sort(key=lambda row: place[pair_of[row]])
    return table[chosen], [" − ".join(map(side, pair_of[row])) for row in chosen]


def _order(name: object) -> tuple[bool, int]:
    """Single clusters by number, then any other sides as they came."""
    return (False, name) if isinstance(name, int) else (True, 0)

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
    pvalues = table[check_choice("column", column, ("adjusted_pvalue", "pvalue", "naive_pvalue"))]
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
    if "ci_low" not in table.columns:
        raise ValueError("a forest plot needs intervals: call test_features(confidence_level=0.95)")
    if not len(table):
        raise ValueError("the table has no rows to plot")
    rows = table[np.argsort(table["log_pvalue"], kind="stable")[:top]]
    estimate, low, high = rows["difference"], rows["ci_low"], rows["ci_high"]
    places = np.arange(len(rows))

    # One very long interval must not squash the rest.
    anchors = np.append(estimate[np.isfinite(estimate)], 0.0)
    ends = np.concatenate([anchors, low, high])
    spread = np.ptp(anchors) or np.inf
    ends = ends[(ends > anchors.min() - spread) & (ends < anchors.max() + spread)]
    margin = 0.08 * np.ptp(ends) or 1.0
    left, right = ends.min() - margin, ends.max() + margin

    ax = axes(ax, (6.4, min(1.5 + 0.25 * len(rows), 60)))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(places, np.maximum(low, left), np.minimum(high, right), color=BLUE)
    for edge, beyond, arrow in [(left, low < left, "<"), (right, high > right, ">")]:
        ax.plot(np.full(beyond.sum(), edge), places[beyond], arrow, color=BLUE, markersize=5)
    found = rows["adjusted_pvalue"] <= alpha
    for chosen, face, sign in [(found, BLUE, "≤"), (~found, "white", ">")]:
        name = f"adjusted p {sign} {alpha:g}"
        ax.plot(estimate[chosen], places[chosen], "o", color=BLUE, mfc=face, label=name)

    pairs = [
        f"{side(a)} − {side(b)}" for a, b in zip(rows["cluster_a"], rows["cluster_b"], strict=True)
    ]
    names, shared = [label(feature) for feature in rows["feature"]], len(set(pairs)) == 1
    ax.set_yticks(places, names if shared else map("{} ({})".format, names, pairs))
    ax.set_xlabel("difference in means" + f", cluster {pairs[0]}" * shared)
    ax.set(xlim=(left - margin / 3, right + margin / 3), ylim=(len(rows) - 0.4, -0.6))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    return ax


def _order(name: object) -> tuple[bool, int]:
    """Single clusters by number, then any other sides as they came."""
    return (False, name) if isinstance(name, int) else (True, 0)

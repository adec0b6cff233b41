"""The picture of a summary table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._input.arguments import check_integer, check_real
from . import GREY, axes, label, legend_beside, legend_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._inference.summary import Summary

_MARKERS = "osD^vP*"


def draw_profiles(summary: Summary, ax: Axes | None, top: int, alpha: float) -> Axes:
    """See `Summary.plot`."""
    top, alpha = check_integer("top", top, 1), check_real("alpha", alpha, 0, 1)
    if not len(summary):
        raise ValueError("the table has no rows to plot")
    sizes, means, stds = map(summary._by_cluster, ["size", "mean", "std"])
    offsets = means - np.average(means, axis=1, weights=sizes, keepdims=True)
    squares = (sizes - 1) * np.nan_to_num(stds) ** 2 + sizes * offsets**2
    spreads = np.sqrt(squares.sum(axis=1) / max(sizes[0].sum() - 1, 1))
    profiles = offsets / np.where(spreads > 0, spreads, np.inf)[:, None]
    # Features that share a valley's p-value go by how far apart their means are.
    rows = np.sort(np.lexsort((-np.ptp(profiles, axis=1), summary["log_pvalue"]))[:top])
    found, places = summary["adjusted_pvalue"][rows] <= alpha, np.arange(len(rows))

    names = [
        f"{label(name)} (n = {n:,})" for name, n in zip(summary.clusters, sizes[0], strict=True)
    ]
    names += [f"adjusted p ≤ {alpha:g}", f"adjusted p > {alpha:g}"]
    height = min(max(1.4 + 0.3 * len(rows), 0.8 + 0.22 * len(names), 3), 60)
    ax = axes(ax, (5.6 + legend_width(names), height))
    ax.axvline(0, color=GREY, linewidth=0.8)
    handles = []
    for number, profile in enumerate(profiles[rows].T):
        marker = _MARKERS[number % len(_MARKERS)]
        style: dict[str, Any] = {"color": f"C{number}", "marker": marker}
        handles += ax.plot(profile, places, markevery=found.tolist(), linewidth=1.2, **style)
        ax.plot(profile[~found], places[~found], linestyle="", mfc="white", **style)
    for face in [GREY, "white"]:
        handles += ax.plot([], [], "o", color=GREY, mfc=face)
    legend_beside(ax, handles, names)
    ax.set_yticks(places, [label(feature) for feature in summary["feature"][rows]])
    caption = "cluster mean, in standard deviations from the overall mean"
    if len(rows) < len(summary):
        caption += (
            f"\nthe {len(rows):,} strongest of {len(summary):,} features; raise top= for more"
        )
    ax.set(xlabel=caption, ylim=(len(rows) - 0.5, -0.5))
    ax.grid(axis="y", color="#eeeeee")
    return ax

"""A map of the clusters, with a line wherever two have no valley between them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._extras import require
from . import GREY, axes, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._input.arrays import Floats

_MOST_POINTS = 50_000
# A cluster with fewer rows often shows no valley even to distant ones.
_FEW_ROWS = 30


def draw_valleys(
    points: Floats,
    codes: NDArray[Any],
    names: Sequence[Hashable],
    joined: Sequence[tuple[int, int]],
    ax: Axes | None,
    colours: Sequence[Any] | None = None,
) -> Axes:
    """Draw (n, 2) `points` by their cluster `codes` (-1 for noise), and link the `joined` pairs."""
    ax, matplotlib = axes(ax, (6.4, 5.6)), require("matplotlib", "plot")
    if colours is None:
        cycle = matplotlib.colormaps["tab10" if len(names) <= 10 else "tab20"].colors
        colours = [cycle[k % len(cycle)] for k in range(len(names))]
    palette = matplotlib.colors.to_rgba_array([*colours, "#cccccc"])
    # In a random order, so that no cluster lies on top of all others.
    shown = np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]
    size = float(np.clip(15_000 / len(shown), 1, 25))
    x, y = points[shown].T
    ax.scatter(x, y, size, palette[codes[shown]], alpha=0.6, linewidths=0, rasterized=True)
    centres = np.array([np.nanmedian(points[codes == k], axis=0) for k in range(len(names))])
    sizes, faint = np.bincount(codes + 1)[1:], []
    for pair in map(list, joined):
        if sizes[pair].min() < _FEW_ROWS:
            faint = ax.plot(*centres[pair].T, color=GREY, linewidth=0.8, linestyle=":")
        else:
            ax.plot(*centres[pair].T, color="black", linewidth=2)
    if faint:
        caveat = f"one has under {_FEW_ROWS} cells, which may be too few to show a valley"
        place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.09)}
        ax.legend(faint, [caveat], frameon=False, fontsize="small", **place)
    for name, (x, y), colour in zip(names, centres, palette, strict=False):
        box = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": colour}
        ax.text(x, y, label(name), ha="center", va="center", fontsize="small", bbox=box)
    title = "lines join clusters with no valley between them"
    ax.set_title(title if joined else "there is a valley between every two clusters")
    return ax

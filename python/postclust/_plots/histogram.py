"""The picture of a valley test."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import BLUE, GREY, ORANGE, axes, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._valley.result import ValleyResult


def draw_histogram(result: ValleyResult, ax: Axes | None) -> Axes:
    """See `ValleyResult.plot`."""
    ax, views = axes(ax), result._views
    names = [*map(label, result._pair), "other rows"]
    # The outermost bins hold everything beyond them.
    edges, all_counts = views[0]["edges"][1:-1], [view["counts"][:, 1:-1] for view in views]
    step = int(np.clip(60 / np.cbrt(max(all_counts[0].sum(), 1)) // 2, 1, 6))
    starts = np.arange(0, len(edges) - step, step)
    bins, shown = edges[np.append(starts, starts[-1] + step)], [0.0, 1.0]
    entries: dict[str, tuple[Any, str]] = {}
    for view, counts, sign in zip(views, all_counts, [1, -1], strict=False):
        grouped = np.add.reduceat(counts[:, : starts[-1] + step].astype(float), starts, axis=1)
        tops = sign * grouped.cumsum(axis=0)
        for name, colour, own, top in zip(
            names, [BLUE, ORANGE, "#b0b0b0"], grouped, tops, strict=True
        ):
            if own.any():
                entries[colour] = (
                    ax.stairs(top, bins, baseline=top - sign * own, fill=True, color=colour),
                    name,
                )
                shown += [bins[:-1][own > 0].min(), bins[1:][own > 0].max()]
        for (start, end), is_valley in zip(view["windows"], [False, True, False], strict=True):
            ends = view["edges"][[start, end]]
            level = sign * step * view["counts"][:, start:end].sum().item() / (end - start)
            style: dict[str, Any] = {
                "color": "black",
                "linestyle": ":" if is_valley else "-",
                "linewidth": 1.3,
            }
            (line,) = ax.plot(ends.repeat(2), [0, level, level, 0], **style)
            if is_valley:
                ax.plot(ends, [level, level], "|", color="black", markersize=8)
            entries[str(is_valley)] = line, "valley" if is_valley else "peaks"
            shown += ends.tolist()
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.locator_params(axis="y", integer=True)
    ax.yaxis.set_major_formatter(lambda count, _: f"{abs(count):,.0f}")
    pvalue = f"= {result.pvalue:.2g}" if result.pvalue > 1e-300 else "< 1e-300"
    ax.use_sticky_edges = False
    ax.set(
        xlim=(min(shown) - 0.05, max(shown) + 0.05),
        xlabel=f"from the centre of {names[0]} (0) to that of {names[1]} (1)",
        ylabel="counted rows" + " in each half" * (len(views) > 1),
    )
    ax.set_title(f"depth {result.depth:.2f}, p {pvalue}", pad=24)
    handles, texts = zip(*(entries[key] for key in sorted(entries, key=str.isalpha)), strict=True)
    place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0}
    ax.legend(handles, texts, ncols=5, frameon=False, fontsize="small", columnspacing=1, **place)
    return ax

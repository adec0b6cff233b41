"""The picture of one test. Positions are offsets from the statistic, which keeps their digits."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from . import BLUE, GREY, ORANGE, axes, label, side

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._inference.result import Result
    from .._input.arrays import Floats

# Where the statistic's density is less than this share of the peak, the scale is logarithmic.
_LEAST_LINEAR = 0.02
# A stretch narrower than this share of the view is a sliver.
_SLIVER = 0.02
_POINTS = 400


def draw_result(result: Result, ax: Axes | None) -> Axes:
    """See `Result.plot`."""
    if not result.df:
        raise ValueError(f"there is nothing to plot: {result.note}")
    ax = axes(ax)
    z = result.statistic
    if result.df == 1:
        reach = abs(z) + max(2.5, 0.2 * abs(z))
        low, high = -reach, reach
    else:
        near, far = sorted([z, math.sqrt(result.df - 1)])
        margin = max(2.5, 0.2 * (far - near))
        low, high = max(near - margin, 0.0), far + margin
    _draw_window(ax, result, np.linspace(low, high, _POINTS) - z, z)

    ax.set(xlabel="statistic", ylabel="null density, relative to its peak")
    features = result.features or ()
    tested = f", feature {label(features[0])}" if len(features) == 1 else ""
    p = f"{result.pvalue:.2g}" if result.pvalue else f"exp({result.log_pvalue:.4g})"
    ax.set_title(f"{side(result.cluster_a)} vs {side(result.cluster_b)}{tested}: p = {p}")
    ax.legend(loc="upper center", ncols=3, fontsize="small", frameon=False, columnspacing=1)

    reach = _SLIVER * (high - low)
    touching = [part for part in result._outcome.inside if part[0] < reach and part[1] > -reach]
    # On a tie there may be no stretch to enlarge.
    if touching and 0 < (width := touching[-1][1] - touching[0][0]) < reach:
        # Under the curve's peak, or on the side away from the statistic.
        left = 0.33 if result.df == 1 else 0.08 if z > (low + high) / 2 else 0.58
        inset = ax.inset_axes((left, 0.2, 0.34, 0.25))
        ends = min(touching[0][0], 0) - 0.3 * width, max(touching[-1][1], 0) + 0.3 * width
        _draw_window(inset, result, np.linspace(*ends, _POINTS), 0.0)
        inset.set_yticks([])
        inset.locator_params(axis="x", nbins=3)
        inset.xaxis.set_major_formatter("{x:.3g}")
        inset.tick_params(labelsize="x-small")
        inset.set_title("enlarged: distance from the statistic", fontsize="x-small")
    return ax


def _draw_window(ax: Axes, result: Result, grid: Floats, origin: float) -> None:
    """Draw the offsets that `grid` spans, with the statistic at `origin`."""
    peak = max(_log_density(result, grid).max(), 0.0)
    logarithmic = peak > -math.log(_LEAST_LINEAR)
    # Log densities are relative to the statistic's, so this leaves room below it.
    floor = -1.5 * peak / math.log(10) if logarithmic else 0.0
    top = 0.0 if logarithmic else 1.0

    def height(offsets: Floats) -> Floats:
        relative = np.minimum(_log_density(result, offsets) - peak, 0.0)
        return np.maximum(relative / math.log(10) if logarithmic else np.exp(relative), floor)

    def shade(stretches: list[tuple[float, float]], name: str, colour: str, alpha: float) -> None:
        for start, end in stretches:
            start, end = max(start, grid[0]), min(end, grid[-1])
            if start <= end:
                offsets = np.concatenate([[start], grid[(grid > start) & (grid < end)], [end]])
                style: dict[str, Any] = {"color": colour, "alpha": alpha}
                ax.fill_between(origin + offsets, floor, height(offsets), label=name, **style)
                # A bar under the axis shows the set where the density is too low to, and its edge
                # keeps a sliver visible.
                ax.axvspan(origin + start, origin + end, 0.01, 0.04, **style)
                name = ""

    z, inside = result.statistic, result._outcome.inside
    mirror = -2 * z if result.df == 1 else -math.inf
    below, above = sorted([0.0, mirror])
    body = [(max(start, below), min(end, above)) for start, end in inside]
    tails = [(max(start, above), end) for start, end in inside]
    tails += [(start, min(end, below)) for start, end in inside]
    curve = height(grid)
    if logarithmic:
        curve[curve == floor] = np.nan
    ax.plot(origin + grid, curve, color=GREY, linewidth=1.2, label="null density")
    ax.axvline(origin, 0.06, 0.82, color="black", linestyle="--", linewidth=1, label="observed")
    shade(result._outcome.unknown, "not explored", GREY, 0.2)
    shade(body, "in the set, less extreme", BLUE, 0.7)
    shade(tails, "in the set, as or more extreme", ORANGE, 0.7)

    span = top - floor
    ax.set(xlim=origin + grid[[0, -1]], ylim=(floor - 0.07 * span, top + 0.25 * span))
    ax.locator_params(axis="y", integer=logarithmic, steps=[1, 2, 5, 10])
    ticks = ax.get_yticks()
    ticks = ticks[(ticks >= floor) & (ticks <= top + 1e-9)]
    ax.set_yticks(ticks, [f"$10^{{{t:z.0f}}}$" if logarithmic else f"{t:g}" for t in ticks])


def _log_density(result: Result, offsets: Floats) -> Floats:
    """Relative to the density at the statistic. The edge of a beta law's support may be a pole."""
    densities = result._outcome.law.log_density(offsets)
    return np.where(densities < np.inf, densities, -np.inf)

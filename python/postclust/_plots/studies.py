"""Pictures of simulation studies."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._input.arguments import check_choice
from .._simulation.study import Columns, Study, as_names
from . import GREY, axes, label, legend_beside, legend_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The 95% point of Kolmogorov's distribution.
_BAND = 1.358
_MOST_POINTS = 1000


def draw_qq(study: Study, pvalues: Columns, ax: Axes | None, by: Columns | None) -> Axes:
    """See `Study.plot_qq`."""
    curves = [
        (_name(name, setting), np.sort(p[~np.isnan(p)]))
        for setting, group in study._groups(by)
        for name, p in group._pvalues(pvalues)
    ]
    curves = [(name, p) for name, p in curves if len(p)]
    if not curves:
        raise ValueError(f"there is nothing to plot: every value of {pvalues!r} is missing")
    names = [name for name, _ in curves]
    ax = axes(ax, (4.6 + legend_width(names), 4.4))
    diagonal, reach = np.array([0.0, 1.0]), _BAND / np.sqrt(min(len(p) for _, p in curves))
    ax.fill_between(diagonal, diagonal - reach, diagonal + reach, color=GREY, alpha=0.2, lw=0)
    ax.plot(diagonal, diagonal, color=GREY, linewidth=0.8)
    lines = []
    for _, p in curves:
        ranks = np.linspace(0, len(p) - 1, min(len(p), _MOST_POINTS)).round().astype(int)
        lines += ax.plot((ranks + 0.5) / len(p), p[ranks], marker="." if len(p) < 50 else "")
    ax.set(xlabel="uniform quantile", ylabel="p-value", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    legend_beside(ax, lines, names)
    return ax


def draw_power(
    study: Study,
    x: str,
    pvalues: Columns,
    ax: Axes | None,
    rate: str,
    alpha: float,
    by: Columns | None,
) -> Axes:
    """See `Study.plot_power`."""
    check_choice("x", x, study.columns)
    others = [name for name in (study.settings if by is None else as_names(by)) if name != x]
    curves = [
        (_name(name, setting), group.summary(name, alpha=alpha, by=x))
        for setting, group in study._groups(others)
        for name, _ in group._pvalues(pvalues)
    ]
    columns = curves[0][1].columns
    check_choice("rate", rate, [name for name in columns if f"{name}_stderr" in columns])
    names = [*(name for name, _ in curves), f"level {alpha:g}"]
    ax = axes(ax, (5.2 + legend_width(names), 4.0))
    level = ax.axhline(alpha, color=GREY, linewidth=0.8, linestyle=":")
    lines = []
    for _, summary in curves:
        numeric = summary[x].dtype.kind in "fiu"
        summary = summary[np.argsort(summary[x])] if numeric else summary
        places = summary[x] if numeric else [label(value) for value in summary[x]]
        errors = 2 * summary[f"{rate}_stderr"]
        lines.append(ax.errorbar(places, summary[rate], errors, marker="o", markersize=4))
    ax.set(xlabel=label(x), ylabel=rate.replace("_i_", "_I_").replace("_", " "), ylim=(-0.02, 1.02))
    legend_beside(ax, [*lines, level], names)
    return ax


def _name(column: str, setting: dict[str, Any]) -> str:
    return ", ".join([label(column), *(f"{label(k)} = {label(v)}" for k, v in setting.items())])

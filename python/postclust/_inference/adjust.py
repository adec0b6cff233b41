"""Adjusting p-values for the number of tests."""

import numpy as np

from .._input.arguments import check_choice
from .._input.arrays import Floats

NAMES = {
    "holm": "Holm's method",
    "bonferroni": "Bonferroni's method",
    "bh": "Benjamini–Hochberg",
    "by": "Benjamini–Yekutieli",
}
METHODS = (*NAMES, "none")


def check_adjust(adjust: object) -> str:
    """The method that an `adjust` argument names."""
    return check_choice("adjust", "none" if adjust is None else adjust, METHODS)


def adjusted(pvalues: Floats, method: str) -> Floats:
    """Adjusted p-values. NaN stays NaN, and does not count as a test."""
    count = np.count_nonzero(~np.isnan(pvalues))
    order = np.argsort(pvalues)[:count]
    ascending, ranks = pvalues[order], np.arange(1, count + 1)
    if method == "holm":
        ascending = np.maximum.accumulate(ascending * ranks[::-1])
    elif method == "bonferroni":
        ascending = ascending * count
    elif method != "none":
        dependence = np.sum(1 / ranks) if method == "by" else 1.0
        ascending = np.minimum.accumulate((ascending * dependence * count / ranks)[::-1])[::-1]
    result = np.full(len(pvalues), np.nan)
    result[order] = np.minimum(ascending, 1.0)
    return result

"""Adjusting p-values for the number of tests."""

import numpy as np

from .._input.arrays import Floats

METHODS = ("holm", "bonferroni", "bh", "by", "none")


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

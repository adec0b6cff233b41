"""What the `note` of a test on labels says."""

from __future__ import annotations

import itertools
import math

from .._inference.hypotheses import ClusterNames, Clusters
from .._input.arrays import listed
from .valleys import APART, Valleys

CONSTANT = "the feature does not vary in these clusters, so there is no test"


def describe(valleys: Valleys, names: ClusterNames, sides: tuple[Clusters, Clusters]) -> str:
    """The clusters that are too small, and in a union, the pairs across it that have no valley."""
    notes = []
    small = [cluster for side in sides for cluster in side if valleys.too_small[cluster]]
    if small:
        is_void = any(set(side) <= set(small) for side in sides)
        notes.append(
            f"too small to judge, with fewer than {valleys.least_rows} rows: "
            + listed([names.shown(cluster) for cluster in small])
            + ", so p is set to 1" * is_void
        )
    if len(sides[0]) * len(sides[1]) > 1:
        joined = [
            names.shown(pair)
            for pair in itertools.product(*sides)
            if valleys.log_pvalues[pair] >= math.log(APART) and set(pair).isdisjoint(small)
        ]
        if joined:
            notes.append("no valley between " + ", ".join(map(repr, joined)))
    return "; ".join(notes)

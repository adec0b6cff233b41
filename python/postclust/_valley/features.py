"""Tests of features between clusters, behind the gate of their valleys."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._inference.adjust import adjusted
from .._inference.hypotheses import ClusterNames, Clusters, Label
from .._inference.table import InferenceTable, column_of
from .._input.arguments import check_size
from .._input.arrays import Floats
from .notes import CONSTANT, describe
from .sums import Sums
from .valleys import Valleys

if TYPE_CHECKING:
    from .._core import _Statistics


class Selected(NamedTuple):
    """The features to test, with their sums."""

    names: Sequence[Hashable]
    sums: Sums


def gated_statistics(
    valleys: Valleys, sums: Sums, sides: Sequence[tuple[Clusters, Clusters]]
) -> tuple[_Statistics, Floats]:
    """The features' own tests, for each comparison in turn, and each comparison's log valley p."""
    size = 256 * len(sides) * len(sums.origin)
    check_size("the table", size, "test fewer pairs or features")
    capped = valleys.labelling.held_out is None
    return _core.feature_statistics(sums, sides, capped, valleys.threads), valleys.between(sides)[0]


def feature_table(
    valleys: Valleys,
    names: ClusterNames,
    labels: Sequence[tuple[Label, Label]],
    features: Selected,
    adjust: str,
) -> InferenceTable:
    """A row for each comparison and feature."""
    sides, count = [names.sides(a, b) for a, b in labels], len(features.names)
    found, log_gates = gated_statistics(valleys, features.sums, sides)
    own, gates = np.exp(found["log_pvalue"]), np.exp(log_gates)
    adjusted_gates = adjusted(gates, "none" if adjust == "none" else "holm")
    notes = np.array([describe(valleys, names, both) for both in sides], object).repeat(count)
    notes[np.isnan(own)] = CONSTANT
    return InferenceTable(
        side_columns(names, labels, count)
        | {
            "feature": np.tile(column_of(features.names), len(labels)),
            "difference": found["difference"],
            "statistic": found["statistic"],
            "pvalue": np.maximum(own, gates.repeat(count)),
            "log_pvalue": np.maximum(found["log_pvalue"], log_gates.repeat(count)) + 0.0,
            "adjusted_pvalue": np.maximum(adjusted(own, adjust), adjusted_gates.repeat(count)),
            "naive_pvalue": np.exp(found["log_naive_pvalue"]),
            "valley_pvalue": gates.repeat(count),
            "note": notes,
        }
    )


def side_columns(
    names: ClusterNames, labels: Sequence[tuple[Label, Label]], repeats: int = 1
) -> dict[str, NDArray[np.generic]]:
    """The columns cluster_a and cluster_b."""
    return {
        column: column_of([names.shown(both[side]) for both in labels]).repeat(repeats)
        for side, column in enumerate(["cluster_a", "cluster_b"])
    }

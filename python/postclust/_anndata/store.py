"""Putting results where scanpy's readers and plots find them."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._extras import require
from .._inference.table import InferenceTable
from .._input.arrays import Floats
from .read import Expression

# As in scanpy's fold changes, where it keeps a mean of 0 finite.
_PSEUDOCOUNT = 1e-9
# No logarithm of an expression is this large.
_LARGEST_LOG = 30


class Markers(NamedTuple):
    """Tests of each cluster, with its size, and its means and counts of non-zeros in each gene."""

    table: InferenceTable
    groupby: str
    names: Sequence[str]
    # The cluster that the others were tested against; None for the rest.
    reference: int | None
    genes: Any
    sizes: NDArray[Any]
    means: Floats
    nonzeros: NDArray[Any]


def store_markers(
    adata: Any, key: str, markers: Markers, expression: Expression, adjust: str
) -> None:
    """Store the tests as `scanpy.tl.rank_genes_groups` does."""
    table, groupby, names, reference, genes, sizes, means, nonzeros = markers
    tested = [k for k in range(len(names)) if k != reference]
    groups = [names[k] for k in tested]
    everyone = np.eye(len(names))
    others = 1 - everyone[tested] if reference is None else everyone[[reference] * len(tested)]
    others = others / (others @ sizes)[:, None]
    shares = {"pts": (names, nonzeros / sizes[:, None])}
    if reference is None:
        shares["pts_rest"] = names, others @ nonzeros

    scores = np.nan_to_num(table["statistic"]).reshape(len(groups), len(genes))
    order = np.ascontiguousarray(np.argsort(-scores, axis=1).T)
    places = order + len(genes) * np.arange(len(groups))

    def ranked(values: NDArray[Any]) -> Any:
        records = np.dtype([(group, values.dtype) for group in groups])
        return values.take(places).view(records, np.recarray).ravel()

    sides = np.array([means[tested], others * sizes @ means])
    stored = {
        "names": np.rec.fromarrays(
            list(np.asarray(genes, object)[order.T]), [(g, object) for g in groups]
        ),
        "scores": ranked(scores),
        "logfoldchanges": ranked(_fold_changes(sides, markers, adata)),
        "pvals": ranked(table["pvalue"]),
        "pvals_adj": ranked(table["adjusted_pvalue"]),
    }
    extra = ["difference", "ci_low", "ci_high"]
    stored |= {name: ranked(table[name]) for name in extra if name in table.columns}
    # The columns of a frame become the names of files in zarr and h5ad.
    if any("/" in name or "\\" in name or name in ("", ".", "..", "_index") for name in names):
        stored["pct_nz_group"] = ranked(shares["pts"][1][tested])
        stored["pct_nz_reference"] = ranked(others @ nonzeros)
    else:
        frame, index = require("pandas", "anndata").DataFrame, genes.rename(None)
        stored |= {name: frame(values.T, index, cols) for name, (cols, values) in shares.items()}
    stored["params"] = {
        "groupby": groupby,
        "reference": "rest" if reference is None else names[reference],
        "method": "postclust",
        "use_raw": expression.use_raw,
        "layer": expression.layer,
        "corr_method": adjust,
    }
    adata.uns[key] = stored


def store_clusters(adata: Any, key: str, codes: NDArray[Any], names: Sequence[Hashable]) -> None:
    """Store a column of `obs`, in which a code of -1 is a missing value."""
    adata.obs[key] = require("pandas", "anndata").Categorical.from_codes(codes, list(names))
    # scanpy would go on using what it derived from earlier clusters of this name.
    for stale in [f"dendrogram_{key}", f"{key}_colors"]:
        adata.uns.pop(stale, None)


def _fold_changes(sides: Floats, markers: Markers, adata: Any) -> Floats:
    """scanpy's approximation from two sides' mean log1p values; NaN where a mean is negative."""
    if _are_counts(markers):
        warnings.warn(
            "the tested matrix seems to hold counts, not their logarithms, so fold changes are "
            "ratios of plain means. Unless the counts are normalised, markers will reflect the "
            "depth of sequencing: choose log-normalised values with use_raw= or layer=",
            stacklevel=4,
        )
    else:
        sides = np.expm1(sides * math.log(adata.uns.get("log1p", {}).get("base") or math.e))
    with np.errstate(all="ignore"):
        return np.asarray(np.log2(sides[0] + _PSEUDOCOUNT) - np.log2(sides[1] + _PSEUDOCOUNT))


def _are_counts(markers: Markers) -> bool:
    """Whether all the clusters' totals are whole, or some gene is too high for a logarithm."""
    totals = markers.means * markers.sizes[:, None]
    if totals.min() < 0 or not totals.any():
        return False
    is_whole = np.all(np.abs(totals - totals.round()) <= 1e-6 + 1e-12 * totals)
    return bool(is_whole or np.any(totals > _LARGEST_LOG * markers.nonzeros))

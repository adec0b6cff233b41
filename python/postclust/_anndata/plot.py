"""`plot_valleys`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._input.arguments import check_real
from .._input.arrays import Floats, as_floats, listed
from .read import check_adata, choose_expression, column, read_clusters, read_dense

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_valleys(
    adata: Any,
    key: str,
    basis: str | Sequence[str] = "umap",
    ax: Axes | None = None,
    *,
    alpha: float = 0.05,
) -> Axes:
    """Draw the cells, with a line between each two clusters that have no valley between them.

    Parameters
    ----------
    adata : AnnData
        After ``find_markers(adata, key)``.
    key : str
        The column of ``adata.obs`` with the clusters.
    basis : str or two names, default "umap"
        An entry of ``adata.obsm``, with or without its ``X_``; or any two genes or columns of
        ``adata.obs``. It is only for display.
    ax : Axes, optional
        Where to draw; a new figure by default.
    alpha : float, default 0.05
        A pair has no valley if its p-value is above this, as in the merging.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import anndata, numpy as np, postclust as pc
    >>> adata = anndata.AnnData(np.random.default_rng(0).normal(size=(300, 2)))
    >>> adata.obs["half"] = np.where(adata.X[:, 0] > 0, "right", "left")
    >>> table = pc.find_markers(adata, "half")
    >>> len(pc.plot_valleys(adata, "half", basis=["0", "1"]).lines)
    1
    """
    from .._plots import label
    from .._plots.valleys import draw_valleys

    check_adata(adata)
    alpha = check_real("alpha", alpha, 0, 1)
    labels = column(adata.obs, key, "key")
    codes, sizes = read_clusters(labels)
    valleys = adata.uns.get(f"{key}_valleys")
    if valleys is None or any(
        sizes.get(name) != size
        for side in "ab"
        for name, size in zip(valleys[f"cluster_{side}"], valleys[f"size_{side}"], strict=True)
    ):
        raise ValueError(
            f"adata has no valleys for the present clusters: call find_markers(adata, {key!r})"
        )
    names = list(sizes)
    pairs = valleys.loc[valleys["pvalue"] > alpha, ["cluster_a", "cluster_b"]].to_numpy()
    joined = [(names.index(a), names.index(b)) for a, b in pairs]
    colours = None
    if hasattr(labels, "cat"):
        stored = zip(
            map(str, labels.cat.categories), adata.uns.get(f"{key}_colors", ()), strict=False
        )
        if (palette := dict(stored)).keys() >= sizes.keys():
            colours = [palette[name] for name in names]
    points, (x, y) = _coordinates(adata, basis)
    ax = draw_valleys(points, codes, names, joined, ax, colours)
    ax.set(xlabel=label(x), ylabel=label(y))
    if isinstance(basis, str):
        ax.set(xticks=[], yticks=[])
    return ax


def _coordinates(adata: Any, basis: Any) -> tuple[Floats, Sequence[str]]:
    """Two coordinates for each cell, and their names."""
    if isinstance(basis, str):
        found = [name for name in (basis, f"X_{basis}") if name in adata.obsm]
        if not found or adata.obsm[found[0]].shape[1:2] < (2,):
            raise ValueError(
                f"basis must be two names, or an entry of obsm with two columns, got {basis!r}; "
                f"obsm has [{listed(list(adata.obsm))}]"
            )
        name = basis.removeprefix("X_").upper()
        points = as_floats(adata.obsm[found[0]], "basis")[:, :2]
        return points.astype(np.float64), [f"{name} 1", f"{name} 2"]
    if np.shape(basis) != (2,):
        raise ValueError(f"basis must be an entry of obsm or two names, got {basis!r}")

    def values(name: str) -> Any:
        if name in adata.obs.columns:
            return as_floats(column(adata.obs, name, "basis"), f"basis {name!r}")
        expression = choose_expression(adata, None, None)
        if name not in expression.var_names:
            raise ValueError(f"basis names {name!r}, which is neither a gene nor a column of obs")
        return read_dense(expression, expression.var_names.intersection([name]))

    return np.column_stack(list(map(values, basis))), basis

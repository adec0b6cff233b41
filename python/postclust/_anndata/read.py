"""Reading an AnnData that is in memory, backed by a file, or lazy."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._inference.hypotheses import Features, as_features
from .._input.arguments import check_size
from .._input.arrays import as_floats, listed
from .._input.labels import read_labels, renumber

# Rows are read in blocks of this many values, since the genes that are kept may be few of them.
_BLOCK_VALUES = 2**26


class Expression(NamedTuple):
    """The matrix to test, unread, and its genes. `from_labels` reads it as it does an AnnData."""

    X: Any
    var_names: Any
    use_raw: bool
    layer: str | None


def check_adata(adata: Any) -> None:
    """Refuse what is not an AnnData."""
    if not hasattr(adata, "var_names"):
        raise TypeError(f"adata must be an AnnData, got {type(adata).__name__}")


def choose_expression(adata: Any, layer: str | None, use_raw: bool | None) -> Expression:
    """By scanpy's rules: the layer if one is named, or else `raw` if there is one, or else `X`."""
    if use_raw is None:
        use_raw = layer is None and adata.raw is not None
    if use_raw and layer is not None:
        raise ValueError(f"give layer or use_raw=True, not both; got layer={layer!r}")
    if use_raw and adata.raw is None:
        raise ValueError("use_raw is True, but adata.raw is None")
    if layer is not None and layer not in adata.layers:
        raise ValueError(f"layer must be one of [{listed(list(adata.layers))}], got {layer!r}")
    source = adata.raw if use_raw else adata
    matrix = source.X if layer is None else adata.layers[layer]
    if matrix is None:
        raise ValueError("adata.X is None: name the matrix to use with layer=")
    return Expression(matrix, source.var_names, bool(use_raw), layer)


def column(frame: Any, name: str, argument: str) -> Any:
    """A column of `obs` or `var`, which may be lazy, as a pandas Series."""
    if name not in frame.columns:
        raise ValueError(
            f"{argument} must name one of the columns [{listed(list(frame.columns))}], got {name!r}"
        )
    return frame[[name]].to_memory()[name] if hasattr(frame, "to_memory") else frame[name]


def read_clusters(labels: Any) -> tuple[NDArray[np.int32], dict[str, int]]:
    """Each cell's cluster, or -1, and the size of each cluster under its name as text."""
    codes, names = read_labels(labels)
    sizes = np.bincount(codes + 1, minlength=len(names) + 1)[1:]
    used = {str(name): int(size) for name, size in zip(names, sizes, strict=True) if size}
    if len(used) < np.count_nonzero(sizes):
        raise ValueError(f"two clusters have names that read the same, among {listed(names)}")
    return renumber(codes, np.cumsum(sizes > 0) - 1), used


def gene_positions(genes: Features, known: Any, adata: Any) -> list[int] | None:
    """The positions in `known` of the genes asked for. A mask may be over the genes of `adata`."""
    if genes is None:
        return None
    if isinstance(genes, slice):
        return as_features(genes, len(known), None)
    original: Any = genes
    given = [original] if isinstance(genes, str) or not np.iterable(genes) else list(original)
    if given and all(isinstance(item, bool | np.bool_) for item in given):
        is_named = hasattr(original, "iloc") and original.index.dtype.kind not in "iu"
        unnamed = known if len(given) == len(known) else adata.var_names
        owners = original.index if is_named else unnamed
        if len(owners) == len(given) and not owners.equals(known):
            given = list(owners[given])
    raw = () if adata.raw is None else adata.raw.var_names
    if elsewhere := [g for g in given if isinstance(g, str) and g in raw and g not in known]:
        raise ValueError(
            f"genes names {listed(elsewhere)}, which only adata.raw has. They are tested when "
            "clustering is a column of obs and use_raw is not False"
        )
    return as_features(given, len(known), tuple(known))


def read_dense(expression: Expression, genes: Any) -> NDArray[np.floating]:
    """The columns of `genes`, in memory."""
    matrix, known = expression.X, expression.var_names
    columns: Any = slice(None)
    if not known.equals(genes):
        if not known.is_unique or len(missing := genes.difference(known)):
            cause = f"lacks {listed(list(missing))}" if known.is_unique else "repeats some names"
            raise ValueError(
                f"adata.raw must have each gene of adata once, but {cause}: pass use_raw=False"
            )
        columns = known.get_indexer(genes)
    n_cells = matrix.shape[0]
    check_size("adata as a dense array", 8 * n_cells * len(genes), "keep fewer genes or cells")
    step = max(_BLOCK_VALUES // max(len(known), 1), 1)
    blocks = (matrix[start : start + step] for start in range(0, max(n_cells, 1), step))
    return np.concatenate([as_floats(_computed(block)[:, columns], "adata") for block in blocks])


def _computed(matrix: Any) -> Any:
    """A Dask array computed, and anything else as it is."""
    return matrix.compute() if hasattr(matrix, "dask") else matrix

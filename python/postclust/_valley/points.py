"""The rows of a table in the few coordinates where valleys are looked for."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.arguments import check_memory
from .._input.source import Block, Source, stack
from .sums import not_finite_in

if TYPE_CHECKING:
    from .._core import _Embedding


class Labelling(NamedTuple):
    """The clusters as the core takes them. Noise is -1."""

    codes: NDArray[np.int32]
    n_clusters: int
    held_out: NDArray[np.bool_] | None
    seed: int


class Points(NamedTuple):
    """A row of `values` has `dims` coordinates, and then padding."""

    values: NDArray[np.float32]
    dims: int


def embed(
    X: Source, columns: NDArray[np.uint32] | None, labelling: Labelling, threads: int | None
) -> Points:
    """Learn coordinates from a sample of rows, and of `columns` if given, and place every row."""
    check_memory("the embedded rows", 300 * X.shape[0], "use fewer rows")
    sample = _core.embedding_sample(labelling)
    try:
        block, rows = X.gather(sample)
        embedding = _core.fit_embedding(block, X.origin, rows, columns, labelling, threads)
        del block
        values = X.reduce(partial(_task, embedding, labelling.seed), stack, threads)
    except _core.NotFiniteError:
        raise not_finite_in(X, threads) from None
    dims = len(embedding["shrinkage"])
    if labelling.held_out is not None:
        # Windows are placed by rows that the components were fitted to, and filled by others.
        values[sample, :dims] *= np.array(embedding["shrinkage"], np.float32)
    return Points(values, dims)


def _task(embedding: _Embedding, seed: int, rows: slice) -> partial[NDArray[np.float32]]:
    return partial(_apply, embedding, rows.start, seed)


def _apply(
    embedding: _Embedding, first_row: int, seed: int, block: Block, threads: int | None
) -> NDArray[np.float32]:
    return _core.apply_embedding(block, embedding, first_row, seed, threads)

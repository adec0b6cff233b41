"""A table that is read where it lies, a block of rows at a time: in memory, on disk or in Dask."""

from __future__ import annotations

import importlib
import itertools
import pickle
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._cluster import Staffing
from .._progress import Progress
from .arguments import check_size
from .arrays import Floats, as_matrix, column_names, is_sparse, refuse_pairwise

T = TypeVar("T")
# A float array, or compressed sparse rows of floats.
Block: TypeAlias = Any
# For a slice of rows, the work on their block. It is also told how many threads it may use.
Task: TypeAlias = Callable[[slice], Callable[[Block, int | None], T]]

# What is read from disk at a time.
_DENSE_BLOCK_VALUES = 2**24
_SPARSE_BLOCK_ROWS = 10_000
# Dask's workers combine the results of blocks into at most this many parts.
_MOST_PARTS = 20
# How long a cluster may be without workers, and Dask's own setting for that.
_PATIENCE_SECONDS, _DASK_PATIENCE = 120, "distributed.scheduler.no-workers-timeout"
_ORIGIN_ROWS = 5


class Source:
    """The caller's own matrix. It is copied only to make floats, or rows of sparse columns."""

    def __init__(self, value: Any, name: str) -> None:
        self.name, self.index = name, row_index(value)
        if hasattr(value, "var_names"):
            self.names = tuple(value.var_names) or None
            value = value.X
            if value is None:
                raise ValueError(f"{name}.X is None: pass the layer to use")
        else:
            self.names = column_names(value)
        if hasattr(value, "to_memory") and getattr(value, "format", None) == "csc":
            # A file of sparse columns has no blocks of rows.
            value = value.to_memory()
        self.in_memory = not (hasattr(value, "chunks") or hasattr(value, "to_memory"))
        # Arrow and xarray have chunks of their own kind, and convert themselves to arrays.
        if self.in_memory or hasattr(type(value), "chunk"):
            self.in_memory, value = True, _as_block(value, name)
        elif np.isnan(value.shape).any():
            raise ValueError(f"{name} has chunks of unknown size: call compute_chunk_sizes() first")
        _check_shape(value.shape, name)
        self.matrix: Any = value
        self.shape: tuple[int, int] = value.shape

    @cached_property
    def origin(self) -> Floats:
        """A point among the rows, so that an offset costs sums no digits; 0 for sparse rows."""
        check_size(f"the sums of {self.name}", 64 * self.shape[1], "use fewer columns")
        sparse = is_sparse(getattr(self.matrix, "_meta", self.matrix))
        if not (sparse or hasattr(self.matrix, "to_memory")):
            head = self.matrix[:_ORIGIN_ROWS]
            head = head.compute() if hasattr(head, "compute") else head
            if not is_sparse(head):
                middle = np.sort(_as_block(head, self.name), axis=0)[len(head) // 2]
                return np.where(np.isfinite(middle), middle, 0.0).astype(np.float64)
        return np.zeros(self.shape[1])

    def refuse_pairwise(self) -> None:
        """Refuse distances between the rows, where that can be seen at no cost."""
        if self.in_memory:
            refuse_pairwise(self.matrix, self.name)

    def gather(self, rows: NDArray[np.uint32]) -> tuple[Block, NDArray[np.uint32]]:
        """A block that holds these ascending rows, and their places in it."""
        if self.in_memory:
            return self.matrix, rows

        def task(part: slice) -> Callable[[Block, int | None], Block]:
            first, last = np.searchsorted(rows, [part.start, part.stop])
            return partial(_take, rows[first:last].astype(np.intp) - part.start)

        return self.reduce(task, stack, None), np.arange(len(rows), dtype=np.uint32)

    def reduce(self, task: Task[T], join: Callable[[Iterable[T]], T], threads: int | None) -> T:
        """One pass: `join` of the results of `task` on every block, in order."""
        n_rows = self.shape[0]
        if self.in_memory:
            return task(slice(0, n_rows))(self.matrix, threads)
        if hasattr(self.matrix, "to_delayed"):
            return join(self._on_dask(task, join, threads or 1))
        size = self._block_rows(is_dense=hasattr(self.matrix, "chunks"))

        def results() -> Iterator[T]:
            with Progress(n_rows, "row") as progress:
                for start in range(0, n_rows, size):
                    rows = slice(start, min(start + size, n_rows))
                    yield _run(task(rows), self.matrix[rows], rows, self.name, threads)
                    progress(rows.stop)

        return join(results())

    def _block_rows(self, is_dense: bool) -> int:
        return max(_DENSE_BLOCK_VALUES // self.shape[1], 1) if is_dense else _SPARSE_BLOCK_ROWS

    def _on_dask(
        self, task: Task[T], join: Callable[[Iterable[T]], T], threads: int
    ) -> Iterator[T]:
        dask = importlib.import_module("dask")
        delayed = dask.delayed
        matrix = self.matrix.rechunk({1: -1}) if self.matrix.numblocks[1] > 1 else self.matrix
        # A task's result is as large for few rows as for many, so small chunks share one.
        least = min(self._block_rows(not is_sparse(matrix._meta)), self.shape[0] // _MOST_PARTS)
        results, blocks, rows = [], [], slice(0, 0)
        for count, block in zip(matrix.chunks[0], matrix.to_delayed().ravel(), strict=True):
            if count:
                blocks.append(block)
                rows = slice(rows.start, rows.stop + count)
                if rows.stop - rows.start >= least or rows.stop == self.shape[0]:
                    work = pickle.dumps(task(rows), 4)
                    results.append(delayed(_run_sent)(work, blocks, rows, self.name, threads))
                    blocks, rows = [], slice(rows.stop, rows.stop)
        size = -(-len(results) // _MOST_PARTS)
        parts = [delayed(join)(results[i : i + size]) for i in range(0, len(results), size)]
        keys, done = {part.key for part in parts}, itertools.count(1)
        with Progress(len(parts), "part") as progress:
            # A local scheduler does the work here. A cluster starts it, and is waited for below.
            watch = importlib.import_module("dask.callbacks").Callback
            with (
                watch(posttask=lambda key, *_: progress(next(done)) if key in keys else None),
                warnings.catch_warnings(),
            ):
                # Each block's task carries the weights of its own rows.
                warnings.filterwarnings("ignore", "Sending large graph")
                started = dask.persist(*parts)
            for part in started:
                _wait_for(part)
                yield part.compute()
                progress(min(next(done), len(parts)))


def _wait_for(part: Any) -> None:
    """Wait for a result that is on a cluster, but only while that has workers."""
    distributed = sys.modules.get("distributed")
    for future in distributed.futures_of(part) if distributed else ():
        # Where the user has set this limit, Dask keeps it.
        is_set = sys.modules["dask"].config.get(_DASK_PATIENCE, None)
        staffing = Staffing(future.client, None if is_set else _PATIENCE_SECONDS, _DASK_PATIENCE)
        while not future.done():
            try:
                future.exception(timeout=1)
            except TimeoutError:
                staffing()


def row_index(value: Any) -> Any:
    """The row names of a pandas object or an AnnData; None for anything else."""
    return value.index if hasattr(value, "iloc") else getattr(value, "obs_names", None)


def check_rows(name: str, count: int, index: Any, X: Source) -> None:
    """Refuse something that is not on the rows of X."""
    if count != X.shape[0]:
        raise ValueError(
            f"{name} must have one entry for each of the {X.shape[0]} rows of X, got {count}"
        )
    if index is not None and X.index is not None and not index.equals(X.index):
        raise ValueError(
            f"the index of {name} does not match that of X: align them with .loc, or pass "
            ".to_numpy() if the rows are already in the same order"
        )


def stack(blocks: Iterable[Block]) -> Block:
    """Blocks, one below the other."""
    parts: Sequence[Block] = list(blocks)
    if not any(map(is_sparse, parts)):
        return np.concatenate(parts)
    from scipy import sparse

    return sparse.vstack(list(map(sparse.csr_array, parts)), format="csr")


def _check_shape(shape: tuple[int, ...], name: str) -> None:
    if max(shape, default=0) >= 2**31:
        raise ValueError(f"{name} must have fewer than 2³¹ rows and columns, got shape {shape}")
    as_matrix(np.broadcast_to(np.float32(0), shape), name)


def _as_block(value: Any, name: str) -> Block:
    if not is_sparse(value):
        return as_matrix(value, name)[0]
    _check_shape(value.shape, name)
    if value.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real")
    rows = value.tocsr()
    dtype = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
    parts = (
        np.require(rows.data, dtype, ["C", "A"]),
        *map(np.ascontiguousarray, [rows.indices, rows.indptr]),
    )
    if all(
        new is old for new, old in zip(parts, [rows.data, rows.indices, rows.indptr], strict=True)
    ):
        return rows
    return type(rows)(parts, shape=rows.shape, copy=False)


def _run(
    work: Callable[[Block, int | None], T], block: Any, rows: slice, name: str, threads: int | None
) -> T:
    block = _as_block(block, name)
    if block.shape[0] != rows.stop - rows.start:
        raise ValueError(
            f"{name} has a block of shape {block.shape} for rows {rows.start} to {rows.stop}"
        )
    return work(block, threads)


def _run_sent(work: bytes, blocks: list[Block], *arguments: Any) -> Any:
    """Dask would deliver arrays as misaligned views of its message, which the core cannot read."""
    return _run(pickle.loads(work), stack(blocks) if blocks[1:] else blocks[0], *arguments)


def _take(rows: NDArray[np.intp], block: Block, threads: int | None) -> Block:
    return block[rows]

"""Running the replicates of a study, in this process or on joblib's workers."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from .._extras import require
from .._input.arguments import DEFAULT_THREADS

# What a replicate returned, or the message of what it raised.
Row: TypeAlias = dict[str, Any] | str
# Rows by their numbers, and the seconds that they took.
Batch: TypeAlias = tuple[dict[int, Row], float]

RESERVED = ("replicate", "error")
_PLAIN = frozenset([float, int, bool, str, type(None)])
# Long enough to hide the cost of sending a batch, and short enough to lose little on Ctrl-C.
_BATCH_SECONDS = 0.2


def make_stream(seed: int, number: int) -> np.random.Generator:
    """Child `number` of the seed, as `SeedSequence.spawn` would make it."""
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(number,))))


class Plan:
    """All that a worker needs. Settings take turns, so an interrupted study has some of each."""

    def __init__(
        self, replicate: Callable[..., object], seed: int, settings: list[dict[str, Any]]
    ) -> None:
        self._replicate, self._seed, self._settings = replicate, seed, settings

    def row(self, number: int) -> Row:
        """Run one replicate."""
        setting = self._settings[number % len(self._settings)]
        try:
            return _checked(self._replicate(make_stream(self._seed, number), **setting), setting)
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    def batch(self, numbers: range) -> Batch:
        """Run some replicates as one of several workers."""
        start, previous = time.perf_counter(), DEFAULT_THREADS.set(1)
        try:
            return {number: self.row(number) for number in numbers}, time.perf_counter() - start
        finally:
            DEFAULT_THREADS.reset(previous)


def run(
    plan: Plan,
    total: int,
    n_jobs: int | None,
    rows: dict[int, Row],
    progress: Callable[[int], None],
) -> None:
    """Put `total` replicates in `rows` as they finish, so that Ctrl-C leaves them there."""
    # Only an imported joblib can have been configured.
    if n_jobs not in (None, 1) or "joblib" in sys.modules:
        parallel = require("joblib", "simulate").parallel
        # `Parallel` is what resolves `n_jobs=None` against the configuration and the backend.
        n_jobs = parallel.Parallel(n_jobs).n_jobs
        backend = parallel.get_active_backend()[0]
        workers = parallel.effective_n_jobs(n_jobs)
        # Given one worker, even a cluster's, joblib would run the tasks in this process.
        if workers > 1:
            batches = _batches(plan, total, parallel, n_jobs, workers, backend)
            with closing(batches):
                for batch in batches:
                    rows.update(batch)
                    progress(len(rows))
            return
    for number in range(total):
        rows[number] = plan.row(number)
        progress(number + 1)


def _batches(
    plan: Plan, total: int, parallel: Any, n_jobs: int, workers: int, backend: Any
) -> Generator[dict[int, Row]]:
    done, seconds = 0, 0.0

    def tasks() -> Iterator[Any]:
        start = 0
        while start < total:
            # Batches grow as the pace becomes known, and shrink so that workers end together.
            paced = min(_BATCH_SECONDS * done / max(seconds, 1e-9), 8 * done)
            size = max(1, int(min(paced, (total - start) / (2 * workers))))
            yield parallel.delayed(plan.batch)(range(start, start + size))
            start += size

    def in_rounds() -> Generator[Batch]:
        pending = tasks()
        with parallel.Parallel(n_jobs, batch_size=1) as pool:
            while some := list(islice(pending, 4 * workers)):
                yield from pool(some)

    # Ray's backend, like multiprocessing's, returns results only as a whole list.
    if backend.supports_return_generator:
        results = parallel.Parallel(n_jobs, batch_size=1, return_as="generator_unordered")(tasks())
    else:
        results = in_rounds()
    with closing(results):
        for rows, taken in results:
            done, seconds = done + len(rows), seconds + taken
            yield rows


def _checked(returned: object, setting: dict[str, Any]) -> dict[str, Any]:
    """A copy of a replicate's values as plain scalars, which any worker can send back."""
    if type(returned) is not dict and not isinstance(returned, Mapping):
        raise TypeError(f"replicate must return a dict, got {type(returned).__name__}")
    row = dict(returned)
    for name, value in row.items():
        if not isinstance(name, str) or name in RESERVED or name in setting:
            taken = (*RESERVED, *setting)
            raise ValueError(f"replicate's keys must be strings other than {taken}, got {name!r}")
        if type(value) not in _PLAIN:
            if isinstance(value, np.generic | np.ndarray) and not value.ndim:
                row[name] = value.item()
            if type(row[name]) not in _PLAIN:
                raise TypeError(
                    "replicate must return numbers, Booleans or strings, "
                    f"got {type(value).__name__} for {name!r}"
                )
    return row

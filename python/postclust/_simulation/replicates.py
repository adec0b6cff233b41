"""The replicates of a study: their random streams, and what they may return."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from .._input.arguments import DEFAULT_THREADS

# What a replicate returned, or the message of what it raised.
Row: TypeAlias = dict[str, Any] | str
# Rows by their numbers, and the seconds that they took.
Batch: TypeAlias = tuple[dict[int, Row], float]

RESERVED = ("replicate", "error")
_PLAIN = frozenset([float, int, bool, str, type(None)])


def make_stream(seed: np.random.SeedSequence, number: int) -> np.random.Generator:
    """Child `number` of the seed, as `SeedSequence.spawn` would make it."""
    key = (*seed.spawn_key, number)
    child = np.random.SeedSequence(seed.entropy, spawn_key=key, pool_size=seed.pool_size)
    return np.random.Generator(np.random.PCG64(child))


class Plan:
    """All that a worker needs. Settings take turns, so an interrupted study has some of each."""

    def __init__(
        self,
        replicate: Callable[..., object],
        seed: np.random.SeedSequence,
        settings: list[dict[str, Any]],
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

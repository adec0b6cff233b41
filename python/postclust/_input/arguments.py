"""Checks of scalar arguments. An error names the argument, the rule and the value."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextvars import ContextVar
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np

RandomState: TypeAlias = (
    "int | np.random.SeedSequence | np.random.Generator | np.random.BitGenerator"
    " | np.random.RandomState | None"
)

MAX_THREADS = 1024
MAX_ARRAY_GIB = 8
# From this size, an allocation is tried first.
_LARGE_BYTES = 2**26

# What `n_threads=None` means here. A study sets it in its workers, which already fill the cores.
DEFAULT_THREADS: ContextVar[int | None] = ContextVar("default_threads", default=None)


def check_integer(name: str, value: object, minimum: int, maximum: int = 2**31) -> int:
    """Return `value` as an int from `minimum` to `maximum`."""
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, Integral):
            raise TypeError(f"{name} must be an integer, got {value!r}")
        value = int(value)
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}")
    if value > maximum:
        raise ValueError(f"{name} must be at most {maximum}, got {value}")
    return value


def check_real(name: str, value: object, low: float, high: float, closed: bool = False) -> float:
    """Return `value` as a float between `low` and `high`; `closed` allows `low` itself."""
    if type(value) is not float:
        if isinstance(value, bool) or not isinstance(value, Real):
            raise TypeError(f"{name} must be a number, got {value!r}")
        value = float(value)
    if not (low < value < high or (closed and value == low)):
        raise ValueError(f"{name} must be in {'[' if closed else '('}{low}, {high}), got {value}")
    return value


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def check_threads(n_threads: object) -> int | None:
    """Return the thread count, or None for every core that the process may use."""
    if n_threads is None:
        return DEFAULT_THREADS.get()
    return check_integer("n_threads", n_threads, 1, MAX_THREADS)


def check_seed(random_state: object) -> int:
    """Return a 64-bit seed. A `SeedSequence` and its entropy give the same one."""
    if type(random_state) is int and 0 <= random_state < 2**64:
        return random_state
    if random_state is None:
        return int.from_bytes(os.urandom(8))
    if isinstance(random_state, np.random.Generator):
        random_state = random_state.bit_generator
    if isinstance(random_state, np.random.BitGenerator):
        return int(random_state.random_raw())
    if isinstance(random_state, np.random.RandomState):
        return int.from_bytes(random_state.bytes(8))
    if not isinstance(random_state, np.random.SeedSequence):
        random_state = np.random.SeedSequence(_check_entropy(random_state))
    entropy = random_state.entropy
    if isinstance(entropy, Integral) and int(entropy) < 2**64 and not random_state.spawn_key:
        return int(entropy)
    return int(random_state.generate_state(1, np.uint64)[0])


def check_seed_sequence(random_state: object) -> np.random.SeedSequence:
    """Return the seed for NumPy's generators, with all of its entropy."""
    if isinstance(random_state, np.random.SeedSequence):
        return random_state
    check = _check_entropy if isinstance(random_state, Integral) else check_seed
    return np.random.SeedSequence(check(random_state))


def _check_entropy(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(
            f"random_state must be an integer, a SeedSequence, a generator or None, got {value!r}"
        )
    if int(value) < 0:
        raise ValueError(f"random_state must be at least 0, got {value}")
    return int(value)


def check_size(what: str, n_bytes: int, way_out: str) -> None:
    """Refuse to build an array past the size limit, before any of it is allocated."""
    if n_bytes > MAX_ARRAY_GIB * 2**30:
        raise ValueError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB, past the limit of "
            f"{MAX_ARRAY_GIB} GiB for one array: {way_out}"
        )
    check_memory(what, n_bytes, way_out)


def check_memory(what: str, n_bytes: int, way_out: str) -> None:
    """Refuse what the system would not allocate, since Rust would end the process instead."""
    if n_bytes >= _LARGE_BYTES:
        try:
            # Its pages are never touched, so this costs next to nothing.
            np.empty(n_bytes, np.uint8)
        except MemoryError:
            raise MemoryError(
                f"{what} would take {n_bytes / 2**30:,.1f} GiB, more than is available: {way_out}"
            ) from None

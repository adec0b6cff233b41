"""Which clusters and features a test is about."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import combinations
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from .._input.arrays import Names, align_columns, listed

Side: TypeAlias = "int | Iterable[int] | str"
Features: TypeAlias = "int | str | slice | Iterable[Any] | None"
# A side as results show it: a cluster, several, or "rest".
Label: TypeAlias = int | tuple[int, ...] | str
Clusters: TypeAlias = tuple[int, ...]


def as_label(side: Any, name: str, n_clusters: int) -> Label:
    """One side of a comparison, checked."""
    if type(side) is int and 0 <= side < n_clusters:
        return side
    _check_count(n_clusters)
    if isinstance(side, str) and side == "rest":
        return side
    single = isinstance(side, str) or not np.iterable(side)
    members = [side] if single else list(side)
    for member in members:
        if isinstance(member, bool) or not isinstance(member, Integral):
            error = ValueError if isinstance(member, str) else TypeError
            raise error(f"{name} must be a cluster, a list of clusters or 'rest', got {side!r}")
        if not 0 <= int(member) < n_clusters:
            noise = " (noise is not a cluster)" if member == -1 else ""
            raise ValueError(
                f"{name} must name clusters from 0 to {n_clusters - 1}, got {member}{noise}"
            )
    clusters = tuple(map(int, members))
    if not clusters or len(set(clusters)) < len(clusters):
        raise ValueError(f"{name} must list at least one cluster, each once, got {clusters}")
    return clusters[0] if len(clusters) == 1 else clusters


def as_sides(
    a: Label, b: Label, n_clusters: int, shown: Callable[[Label], object] = lambda label: label
) -> tuple[Clusters, Clusters]:
    """The clusters on each side. An error gives the sides as they are `shown`."""
    first = (a,) if isinstance(a, int) else () if isinstance(a, str) else a
    second = (b,) if isinstance(b, int) else () if isinstance(b, str) else b
    if not (first and second):
        rest = tuple(k for k in range(n_clusters) if k not in first + second)
        if not rest:
            raise ValueError(f"no cluster is left for 'rest': got a={shown(a)!r}, b={shown(b)!r}")
        first, second = first or rest, second or rest
    if not set(first).isdisjoint(second):
        raise ValueError(
            f"a and b must be different clusters, got a={shown(a)!r} and b={shown(b)!r}"
        )
    return first, second


def comparisons(a: object, b: object, n_clusters: int) -> list[tuple[Label, Label]]:
    """The comparisons of a table: every pair, each cluster against `b`, or `a` against `b`."""
    _check_count(n_clusters)
    if a is None and b is None:
        return list(combinations(range(n_clusters), 2))
    second = as_label("rest" if b is None else b, "b", n_clusters)
    if a is not None:
        return [(as_label(a, "a", n_clusters), second)]
    others = range(n_clusters) if second == "rest" else as_sides("rest", second, n_clusters)[0]
    return [(cluster, second) for cluster in others]


class ClusterNames:
    """Clusters with names of their own. One that is named "rest" is that cluster."""

    def __init__(self, names: Sequence[Hashable]) -> None:
        self.names = tuple(names)
        self._numbers = {name: number for number, name in enumerate(names)}

    def comparisons(self, a: object, b: object) -> list[tuple[Label, Label]]:
        """As the function of that name. With one cluster there are none to list."""
        first, second = (
            None if side is None else self.label(side, name) for side, name in [(a, "a"), (b, "b")]
        )
        if len(self.names) == 1 and first is None:
            return []
        return comparisons(first, second, len(self.names))

    def label(self, side: Any, name: str) -> Label:
        """One side of a comparison, by the clusters' numbers."""
        single = isinstance(side, str) or not np.iterable(side)
        single = single or (isinstance(side, tuple) and side in self.names)
        if isinstance(side, str) and side == "rest" and side not in self._numbers:
            return side
        members = [side] if single else list(side)
        for member in members:
            if not isinstance(member, Hashable) or member not in self._numbers:
                raise ValueError(
                    f"{name} must name clusters, or be 'rest', but there is no cluster {member!r}: "
                    f"the clusters are {listed(self.names)}"
                )
        numbers = tuple(self._numbers[member] for member in members)
        if not numbers or len(set(numbers)) < len(numbers):
            raise ValueError(f"{name} must list at least one cluster, each once, got {side!r}")
        return numbers[0] if len(numbers) == 1 else numbers

    def sides(self, a: Label, b: Label) -> tuple[Clusters, Clusters]:
        """The clusters on each side."""
        return as_sides(a, b, len(self.names), self.shown)

    def shown(self, label: Label) -> Hashable:
        """A side by the clusters' names."""
        if isinstance(label, str):
            return "all others" if label in self._numbers else label
        return self.names[label] if isinstance(label, int) else tuple(self.names[k] for k in label)


def as_pairs(pairs: Any, label: Callable[[object, str], Label]) -> list[tuple[Label, Label]]:
    """The comparisons of a `pairs` argument, with each side read by `label`."""
    given: list[Any] = list(pairs) if np.iterable(pairs) else []
    if not given or not all(np.iterable(pair) and len(tuple(pair)) == 2 for pair in given):
        raise ValueError(f"pairs must be a non-empty list of (a, b), got {pairs!r}")
    return [(label(a, "a"), label(b, "b")) for a, b in given]


def as_features(features: Any, n_features: int, names: Names) -> list[int]:
    """The positions of features given by position, name, slice or Boolean mask."""
    by_position = isinstance(features, slice)
    if isinstance(features, slice):
        features = range(n_features)[features]
    elif isinstance(features, tuple) and features in (names or ()):
        features = [features]
    items: list[Any] = (
        [features] if isinstance(features, str) or not np.iterable(features) else list(features)
    )
    if len(items) == n_features and all(isinstance(item, bool | np.bool_) for item in items):
        labels = tuple(features.index) if hasattr(features, "iloc") else None
        order = align_columns(
            None if labels == tuple(range(n_features)) else labels, names, "features"
        )
        items = np.flatnonzero(np.array(items)[order or slice(None)]).tolist()
        by_position = True
    by_name: dict[Hashable, int] = {}
    # A name matters only to text, or to an integer where columns are named by integers.
    has_text = not all(type(item) is int for item in items)
    if not by_position and (has_text or not set(items).isdisjoint(names or ())):
        for position, name in enumerate(names or ()):
            by_name[name] = -1 if name in by_name else position
    positions = [_position(item, n_features, by_name) for item in items]
    if not positions or len(set(positions)) < len(positions):
        raise ValueError(
            f"features must list at least one feature, each once, got [{listed(items)}]"
        )
    return positions


def _check_count(n_clusters: int) -> None:
    if n_clusters < 2:
        raise ValueError(f"a test needs at least 2 clusters, but the fit has {n_clusters}")


def _position(item: Any, n_features: int, by_name: dict[Hashable, int]) -> int:
    if type(item) is int or (isinstance(item, Integral) and not isinstance(item, bool)):
        if by_name.get(int(item), int(item)) != item and 0 <= int(item) < n_features:
            raise ValueError(
                f"features has {item}, which is ambiguous: it is both a position and the name of "
                "another column. Use a slice or a mask, or give the columns names that are text"
            )
        if not 0 <= int(item) < n_features:
            raise ValueError(f"features must be positions from 0 to {n_features - 1}, got {item}")
        return int(item)
    if isinstance(item, Hashable) and item in by_name:
        if by_name[item] < 0:
            raise ValueError(f"features names {item!r}, but several columns have that name")
        return by_name[item]
    if not isinstance(item, str):
        raise TypeError(
            f"features must be names, positions or a mask of {n_features} Booleans, got {item!r}"
        )
    known = (
        f"the columns are {listed(list(by_name))}" if by_name else "the data had no column names"
    )
    raise ValueError(f"features names {item!r}, but {known}")

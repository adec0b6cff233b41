"""Turning labels of any kind into cluster numbers and names."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import listed


def read_labels(labels: Any) -> tuple[NDArray[np.int32], list[Hashable]]:
    """Each row's place among the distinct labels, or -1 for a negative or missing one."""
    categorical = getattr(labels, "cat", labels) if hasattr(labels, "iloc") else labels
    if hasattr(categorical, "categories") and hasattr(categorical, "codes"):
        places, values = np.asarray(categorical.codes), categorical.categories.tolist()
        names = [_as_name(value) for value in values]
    else:
        # NumPy would turn a NaN among strings into the text "nan".
        array = np.array(labels, object) if isinstance(labels, list | tuple) else np.asarray(labels)
        if array.ndim != 1:
            raise ValueError(
                f"labels must be 1-dimensional, one for each row, got shape {array.shape}"
            )
        if np.ma.isMaskedArray(labels) if hasattr(labels, "_mask") else False:
            array = np.array(labels.tolist(), object)
        places, values = _distinct(array)
        names = [_as_name(value) for value in values]
    found = list(dict.fromkeys(name for name in names if name is not None))
    if not hasattr(categorical, "categories"):
        found.sort(key=_order)
    number = {name: code for code, name in enumerate(found)}
    return renumber(places, [number.get(name, -1) for name in names]), found


def renumber(codes: NDArray[Any], new: Any) -> NDArray[np.int32]:
    """Each code replaced by its entry of `new`. Noise stays -1."""
    return np.append(new, -1).astype(np.int32).take(codes)


def _distinct(array: NDArray[Any]) -> tuple[NDArray[np.intp], list[Any]]:
    if array.dtype.kind in "biufUS":
        values = np.unique(array)
        return np.searchsorted(values, array), values.tolist()
    seen: dict[Any, int] = {}
    try:
        places = [seen.setdefault(item, len(seen)) for item in array.tolist()]
    except TypeError as error:
        raise TypeError(f"labels must be integers, text or categories: {error}") from None
    return np.array(places, np.intp), list(seen)


def _as_name(value: Any) -> Hashable:
    """A label as a plain Python value; None for noise."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, bool) or not isinstance(value, int | float):
        name: Hashable = value
        return name
    if not value >= 0:
        return None
    if value % 1:
        raise ValueError(f"labels must be whole numbers, text or categories, got {listed([value])}")
    return int(value)


def _order(name: Hashable) -> tuple[int, int, str]:
    """Numbers by size, whether or not they are written as text, and then other text."""
    text = str(name)
    return (0, len(text), text) if text.isdecimal() else (1, 0, text)

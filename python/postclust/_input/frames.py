"""Matrices that come as pandas frames, with the names of their channels."""

from __future__ import annotations

from typing import Any

import numpy as np

from .arrays import Names, as_floats, column_names, listed


def unstack(value: Any, name: str) -> tuple[Any, Names, Any]:
    """The matrices in `value`, their channels, and the index of a stacked frame's matrices.

    `value` may be one frame, a list of frames, or frames stacked as by ``rolling().cov()``.
    Anything else is returned as it is.
    """
    is_nested = hasattr(value, "columns") and getattr(getattr(value, "index", 0), "nlevels", 1) > 1
    # A frame with the same labels on both axes is one matrix, however they are nested.
    if is_nested and not value.index.equals(value.columns):
        return _unstack_rows(value, name)
    frames = value if isinstance(value, list | tuple) else [value]
    if not (frames and hasattr(frames[0], "columns")):
        return value, None, None
    channels = column_names(frames[0])
    for place, frame in enumerate(frames):
        if column_names(frame) != channels:
            raise ValueError(f"{name}[{place}] must have the columns of {name}[0], in their order")
    return value, channels, None


def _unstack_rows(frame: Any, name: str) -> tuple[Any, Names, Any]:
    order, inner = len(frame.columns), frame.index.get_level_values(-1)
    count = len(frame) // max(order, 1)
    if not count or not inner.equals(frame.columns[np.tile(np.arange(order), count)]):
        raise ValueError(
            f"{name} must stack whole matrices, as rolling().cov() does: the last level of its "
            f"index must repeat its columns, {listed(list(frame.columns))}, in their order"
        )
    matrices = as_floats(frame, name).reshape(count, order, order)
    index = frame.index[::order].droplevel(-1)
    # Windows that reach past an end of the series are empty.
    filled = np.flatnonzero(~np.isnan(matrices).all(axis=(1, 2)))
    if not len(filled):
        raise ValueError(f"{name} has only NaN: is the window longer than the series?")
    kept = slice(filled[0], filled[-1] + 1)
    matrices, index = matrices[kept], index[kept]
    if (broken := np.isnan(matrices).any(axis=(1, 2))).any():
        raise ValueError(
            f"{name} has NaN in the matrices at {listed(list(map(str, index[broken])))}: drop or "
            "impute the missing values of the series first"
        )
    return matrices, column_names(frame), index

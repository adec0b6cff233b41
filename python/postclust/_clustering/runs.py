"""What `KMeans` and `HPDKMeans` share: the arguments of their runs, and a run that stops short."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._input.arguments import check_choice, check_integer, check_seed
from .._input.arrays import Floats, listed

# A seeding method's name, starting rows, or the coordinates of starting centroids.
Init: TypeAlias = str | list[int] | Floats

MAX_RESTARTS = 10_000


class Runs(NamedTuple):
    """The checked arguments of a fit's runs, which the core reads by name."""

    n_clusters: int
    init: Init
    n_init: int
    max_iter: int
    seed: int


def check_runs(model: Any, n_clusters: int, init: Init) -> Runs:
    """The runs of an estimator whose `n_clusters` and `init` are checked already."""
    n_init = check_integer("n_init", model.n_init, 1, MAX_RESTARTS)
    max_iter = check_integer("max_iter", model.max_iter, 1)
    return Runs(n_clusters, init, n_init, max_iter, check_seed(model.random_state))


def check_init(init: Any, n_clusters: int, n_rows: int) -> str | list[int]:
    """The name of a seeding method, or one distinct row for each cluster."""
    if isinstance(init, str):
        return check_choice("init", init, ("k-means++", "random"))
    rows = init
    if type(rows) is not list or set(map(type, rows)) != {int}:
        array = np.asarray(init)
        if array.ndim != 1 or array.dtype.kind not in "iu":
            raise (ValueError if array.ndim > 1 else TypeError)(
                "init must be 'k-means++', 'random' or a list of row indices, got "
                f"{array.dtype} values of shape {array.shape}. Centres are not accepted, because "
                "a test cannot allow for how they were chosen"
            )
        rows = array.tolist()
    if not (len(rows) == len(set(rows)) == n_clusters and min(rows) >= 0 and max(rows) < n_rows):
        raise ValueError(
            f"init must list n_clusters={n_clusters} distinct rows from 0 to {n_rows - 1}, "
            f"got [{listed(rows)}]"
        )
    return list(rows)


def not_converged(max_iter: int, has_path: bool) -> str:
    """The warning for a fit that used up its moves."""
    cost = ". Its tests are valid, but condition on the whole path and so have less power"
    return f"k-means did not converge in max_iter={max_iter} moves{cost * has_path}: raise max_iter"

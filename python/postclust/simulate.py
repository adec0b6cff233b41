"""Simulation studies: drawing data, running replicates, and summarising them."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np

from ._covariance.features import as_covariance
from ._covariance.rows import INDEPENDENT, as_row_covariance
from ._inference.hypotheses import Features, Side, as_features, as_label, as_sides
from ._input.arguments import (
    RandomState,
    check_integer,
    check_seed_sequence,
    check_size,
    check_threads,
)
from ._input.arrays import Floats, Names, as_matrix, not_finite
from ._progress import Progress
from ._simulation.replicates import RESERVED, Plan, Row, make_stream
from ._simulation.study import Study, as_column
from ._simulation.workers import run

__all__ = ["Study", "matrix_normal", "stream", "study", "truth"]

# Noise is drawn in blocks of this many values, so that Ctrl-C is seen between them.
_BLOCK_VALUES = 2**20


def matrix_normal(
    mean: Any, cov: Any = 1.0, row_cov: Any = None, random_state: RandomState = None
) -> Floats:
    """Draw a matrix whose entries (i, j) and (k, l) have covariance ``U[i, k] * Σ[j, l]``.

    Parameters
    ----------
    mean : array of shape (n, q)
        The mean of each entry.
    cov : float, vector or matrix, default 1.0
        The covariance Σ of the features.
    row_cov : optional
        The covariance U of the rows, in any form that `test` takes. `CompoundSymmetry`, `AR1` and
        variances take time and memory linear in n.
    random_state : int, SeedSequence or Generator, optional
        The source of the draw; by default a fresh one. In a study, pass the replicate's generator.

    Returns
    -------
    ndarray of shape (n, q)

    Examples
    --------
    >>> import numpy as np, postclust as pc
    >>> X = pc.simulate.matrix_normal(np.zeros((100_000, 2)), [1, 4], pc.AR1(0.5), random_state=0)
    >>> X.std(axis=0).round(1).tolist()
    [1.0, 2.0]
    """
    mean, names = _as_mean(mean)
    n_rows, n_features = mean.shape
    if cov is None or isinstance(cov, str):
        raise TypeError(f"cov must be a known variance, vector or matrix here, got {cov!r}")
    values = as_covariance(cov, n_features, names, check_threads(None))._rows(None)
    rows = as_row_covariance(row_cov, n_rows)
    if not isinstance(random_state, np.random.Generator):
        random_state = np.random.default_rng(check_seed_sequence(random_state))
    scales = isinstance(values, float) or values.ndim == 1
    factor = values**0.5 if scales else np.linalg.cholesky(values).T
    draw, size = np.empty(mean.shape), max(_BLOCK_VALUES // n_features, 1)
    for start in range(0, n_rows, size):
        block = random_state.standard_normal(out=draw[start : start + size])
        (np.multiply if scales else np.matmul)(block, factor, out=block)
    if rows is not INDEPENDENT:
        draw = rows.colour(draw)
    draw += mean
    return draw


def study(
    replicate: Callable[..., Mapping[str, Any]],
    n_replicates: int,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
) -> Study:
    """Run a function many times, each with a random stream of its own, and tabulate the results.

    The table does not depend on the number of workers. A replicate that raises is recorded with
    its message. Ctrl-C, or the death of a worker, returns the replicates that have come back.
    Each of these gives a warning.

    Parameters
    ----------
    replicate : callable
        ``replicate(rng)`` returns a dict of numbers, Booleans and strings. It must take all its
        randomness from `rng`, a `numpy.random.Generator`.
    n_replicates : int
        The number of replicates, for each setting of `grid`.
    random_state : int, SeedSequence, Generator or None, default 0
        The seed of all the streams; see `stream`.
    n_jobs : int, optional
        The number of joblib workers; -1 is one per core. By default the work stays in this
        process, unless ``joblib.parallel_config`` says otherwise. Inside a worker, postclust
        defaults to one thread.
    grid : dict of lists, optional
        Values of keyword arguments for `replicate`. Every combination is run.

    Returns
    -------
    Study
        One row for each call, with the columns replicate (its number), the grid's, those
        returned, and error.

    Examples
    --------
    >>> import postclust as pc
    >>> def replicate(rng, n):
    ...     fit = pc.KMeans(2, random_state=rng).fit(rng.normal(size=(n, 2)))
    ...     return {"pvalue": fit.test(0, 1, cov=1.0).pvalue}
    >>> table = pc.simulate.study(replicate, 100, grid={"n": [20, 40]})
    >>> len(table), table.columns
    (200, ('replicate', 'n', 'pvalue', 'error'))
    """
    if not callable(replicate):
        raise TypeError(f"replicate must be a function of a generator, got {replicate!r}")
    axes = _as_grid(grid)
    total = check_integer("n_replicates", n_replicates, 1) * math.prod(map(len, axes.values()))
    check_size("the study's rows", 400 * total, "run several smaller studies with other seeds")
    if n_jobs is not None and check_integer("n_jobs", n_jobs, -(2**31)) == 0:
        raise ValueError("n_jobs must be a number of workers, or -1 for one per core, got 0")
    settings = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    plan = Plan(replicate, check_seed_sequence(random_state), settings)

    rows: dict[int, Row] = {}
    try:
        with Progress(total, "replicate") as progress:
            run(plan, total, n_jobs, rows, progress)
    except (KeyboardInterrupt, Exception) as cause:
        # Finished work outlives Ctrl-C and a dead worker alike.
        if not rows:
            raise
        warnings.warn(
            f"the study was interrupted, so the table has {len(rows):,} of {total:,} replicates: "
            f"{cause!r}",
            RuntimeWarning,
            stacklevel=2,
        )
    table = _tabulate(rows, settings)
    if len(failures := table.failures):
        warnings.warn(
            f"{len(failures):,} of {len(table):,} replicates failed, and are in the table's "
            f".failures. Replicate {failures['replicate'][0]} raised {failures['error'][0]}",
            RuntimeWarning,
            stacklevel=2,
        )
    return table


def stream(replicate: int, random_state: int | np.random.SeedSequence = 0) -> np.random.Generator:
    """The generator that `study` gives to the replicate of that number, to rerun it alone.

    Examples
    --------
    >>> import postclust as pc
    >>> table = pc.simulate.study(lambda rng: {"draw": rng.random()}, 10, random_state=5)
    >>> bool(table["draw"][7] == pc.simulate.stream(7, random_state=5).random())
    True
    """
    return make_stream(check_seed_sequence(random_state), check_integer("replicate", replicate, 0))


def truth(mean: Any, labels: Any, a: Side, b: Side, features: Features = None) -> dict[str, bool]:
    """What is true of two estimated clusters, under the names that `Study.summary` reads.

    Parameters
    ----------
    mean : array of shape (n, q)
        The mean that the data were drawn with. Rows with equal means form a true cluster.
    labels : array of shape (n,)
        The estimated clusters.
    a, b, features
        As given to `test`.

    Returns
    -------
    dict
        "null": whether the two sides have the same true mean in the tested features.
        "detected": whether each side is exactly a true cluster, or a union of them for a side of
        several clusters.

    Examples
    --------
    >>> import postclust as pc
    >>> pc.simulate.truth([[0, 1], [0, 1], [5, 1]], [0, 0, 1], 0, 1, features=1)
    {'null': True, 'detected': True}
    """
    mean, names = _as_mean(mean)
    labels = np.asarray(labels)
    if labels.shape != mean.shape[:1] or labels.dtype.kind not in "iu":
        raise ValueError(
            f"labels must be {len(mean)} integers, one for each row of mean, got {labels.dtype} "
            f"values of shape {labels.shape}"
        )
    count = int(labels.max()) + 1
    sides = as_sides(as_label(a, "a", count), as_label(b, "b", count), count)
    members = [(labels[:, None] == side).any(axis=1) for side in sides]
    if not all(member.any() for member in members):
        raise ValueError(f"a and b must be clusters that occur in labels, got a={a!r}, b={b!r}")
    tested = mean if features is None else mean[:, as_features(features, mean.shape[1], names)]
    # About one row, a constant feature is exactly 0, and an offset does not widen the tolerance.
    tested = tested.astype(np.float64) - tested[members[0].argmax()]
    difference = tested[members[0]].mean(axis=0) - tested[members[1]].mean(axis=0)
    # Rows as bytes sort far faster than with `axis=0`. Adding 0 turns -0.0 into 0.0.
    packed = np.ascontiguousarray(mean + 0.0).view(f"V{mean[0].nbytes}").ravel()
    true_labels = np.unique(packed, return_inverse=True)[1]

    def is_whole(member: Any, n_clusters: int) -> bool:
        present = np.unique(true_labels[member])
        return len(present) <= n_clusters and not np.isin(true_labels[~member], present).any()

    return {
        "null": bool(np.all(np.abs(difference) <= 1e-12 * np.abs(tested).max(axis=0))),
        "detected": all(map(is_whole, members, map(len, sides))),
    }


def _as_mean(value: Any) -> tuple[Any, Names]:
    mean, names = as_matrix(value, "mean")
    check_size("a matrix of the shape of mean", 8 * mean.size, "use fewer rows or features")
    if not np.isfinite(mean).all():
        raise not_finite(mean, "mean", names)
    return mean, names


def _as_grid(grid: Any) -> dict[str, list[Any]]:
    if grid is not None and not isinstance(grid, Mapping):
        raise TypeError(f"grid must be a dict from argument names to lists, got {grid!r}")
    axes = {}
    for name, values in (grid or {}).items():
        if not isinstance(name, str) or name in RESERVED:
            raise ValueError(f"grid's keys must be strings other than {RESERVED}, got {name!r}")
        axes[name] = list(values) if np.iterable(values) and not isinstance(values, str) else []
        if not axes[name]:
            raise ValueError(f"grid[{name!r}] must be a non-empty list of values, got {values!r}")
    return axes


def _tabulate(rows: dict[int, Row], settings: list[dict[str, Any]]) -> Study:
    numbers = np.array(sorted(rows), dtype=np.intp)
    ordered = [rows[number] for number in numbers.tolist()]
    records = [{} if isinstance(row, str) else row for row in ordered]
    columns = {"replicate": numbers}
    for name in settings[0]:
        columns[name] = as_column([setting[name] for setting in settings])[numbers % len(settings)]
    for name in dict.fromkeys(name for record in records for name in record):
        columns[name] = as_column([record.get(name) for record in records])
    columns["error"] = np.array([row if isinstance(row, str) else "" for row in ordered], object)
    return Study(columns, tuple(settings[0]))

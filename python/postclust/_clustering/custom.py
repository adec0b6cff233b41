"""Tests after any clustering method, by running it again."""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._inference.fitted import Fitted
from .._input.arguments import RandomState, check_seed
from .._input.arrays import Floats, as_matrix, is_sparse, load_data
from .testable import Testable

# A method that is random may well repeat itself once.
_RERUNS = 3


class CustomClustering(Testable):
    """Any clustering method, with tests of the clusters it finds.

    A test moves the data and runs the method again, at most `budget` times (200 by default), to
    see where the tested clusters reappear. Its result has ``exact=False`` and a `stderr`.

    Parameters
    ----------
    method : estimator or callable
        A scikit-learn clusterer, mixture or pipeline, which is copied; or a function from a matrix
        to one label for each row. It must include every step that looks at the data, such as
        scaling or choosing the number of clusters. It gets float64 values, in a data frame or
        sparse matrix if `X` was one. Negative labels mark noise, which is not a cluster. A
        function may return None for moved data that it cannot cluster.
    random_state : int, SeedSequence, Generator or None, default 0
        Seeds every ``random_state`` left at None in the estimator, at any depth, or among the
        function's arguments. A method that still differs between runs is refused.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        The cluster of each row, from 0 in the order of the method's own labels; -1 for noise.
    n_clusters_ : int
        The number of clusters found.
    estimator_ : estimator or None
        The fitted copy of `method`; None for a function.

    Examples
    --------
    >>> import numpy as np, postclust as pc
    >>> from sklearn.cluster import DBSCAN
    >>> X = np.random.default_rng(0).normal(size=(60, 2))
    >>> X[30:] += 8
    >>> result = pc.CustomClustering(DBSCAN(eps=1.5)).fit(X).test(0, 1, cov=1.0)
    >>> result.pvalue < 0.001, result.exact
    (True, False)
    """

    # The user's code runs on the calling thread alone: it need not be thread-safe, and sees Ctrl-C.
    n_threads = 1

    def __init__(self, method: Any, random_state: RandomState = 0) -> None:
        self.method = method
        self.random_state = random_state

    def fit(self, X: Any, y: object = None) -> Self:
        """Cluster the rows of `X`: an array, a data frame or a sparse matrix, which is copied."""
        # scikit-learn takes seeds of 32 bits.
        method = _seeded(self.method, check_seed(self.random_state) % 2**32)
        matrix = as_matrix(X, "X")[0]
        data, names = load_data(X, "X", None)
        rerun = _Rerun(method, _container(X))
        labels, estimator = rerun.run(np.array(matrix, np.float64, order="C"))
        if labels is None:
            raise TypeError(
                "method gave no labels: it must return them, or have labels_ or predict"
            )
        for _ in range(_RERUNS):
            if not _same_clusters(labels, rerun(np.array(matrix, np.float64, order="C"))):
                raise ValueError(
                    "method gave different clusters when run again on the same data, so it cannot "
                    "be tested: seed it inside each call, or give it a random_state argument"
                )
        self.estimator_, self.n_clusters_ = estimator, int(labels.max()) + 1
        self._store(Fitted(_core.CustomEngine(data, labels, rerun), data, names))
        return self


class _Rerun:
    """A seeded method, as a function from a matrix to checked labels."""

    def __init__(self, method: Any, container: Callable[[Floats], Any]) -> None:
        self._method, self._container = method, container

    def __call__(self, matrix: Floats) -> NDArray[np.intp] | None:
        return self.run(matrix)[0]

    def run(self, matrix: Floats) -> tuple[NDArray[np.intp] | None, Any]:
        """The labels, and the fitted estimator if there is one."""
        X, estimator = self._container(matrix), None
        if not _is_estimator(self._method):
            found = self._method(X)
        else:
            # A fresh copy has no warm start, and its generators are back where they began.
            estimator = copy.deepcopy(self._method)
            if hasattr(estimator, "fit_predict"):
                found = estimator.fit_predict(X)
            else:
                estimator.fit(X)
                found = getattr(estimator, "labels_", None)
                if found is None and hasattr(estimator, "predict"):
                    found = estimator.predict(X)
        return None if found is None else _as_labels(found, len(matrix)), estimator


def _is_estimator(method: Any) -> bool:
    return hasattr(method, "fit_predict") or hasattr(method, "fit")


def _seeded(method: Any, seed: int) -> Any:
    """A private, unfitted copy of an estimator, or the function, with open seeds filled in."""
    if inspect.ismethod(method) and method.__name__ == "fit_predict":
        method = method.__self__
    if isinstance(method, type) or not (_is_estimator(method) or callable(method)):
        raise TypeError(
            "method must be an estimator instance or a function from a matrix to labels, got "
            f"{method if isinstance(method, type) else type(method).__name__}. Labels alone "
            "cannot be tested, because a test has to run the method again"
        )
    if not _is_estimator(method):
        try:
            parameter = inspect.signature(method).parameters.get("random_state")
        except ValueError:  # Compiled functions may have no signature.
            return method
        is_open = parameter is not None and parameter.default in (None, parameter.empty)
        return partial(method, random_state=seed) if is_open else method
    # The memo lists every copied object: steps, splitters, and candidates in a grid alike.
    memo: dict[int, Any] = {}
    method = copy.deepcopy(_unfitted(method), memo)
    for part in memo.values():
        if getattr(part, "__dict__", {}).get("random_state", seed) is None:
            part.random_state = seed
    return method


def _unfitted(method: Any) -> Any:
    """An estimator without its fitted state, which would carry a look at the data into reruns."""
    if not hasattr(method, "get_params"):
        return method
    if any(type(v) is str and v == "precomputed" for v in method.get_params(deep=False).values()):
        raise ValueError(
            "method must take rows by features, since a test moves the rows, but it is set to "
            "'precomputed': compute the distances inside a function or pipeline"
        )
    if hasattr(method, "__sklearn_clone__"):
        return method.__sklearn_clone__()
    return type(method)(**method.get_params(deep=False))


def _container(X: Any) -> Callable[[Floats], Any]:
    """The function that puts a matrix into the form that `X` has."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(X, pandas.DataFrame):
        return partial(pandas.DataFrame, index=X.index, columns=X.columns)
    if polars and isinstance(X, polars.DataFrame):
        return partial(polars.DataFrame, schema=X.columns, orient="row")
    if hasattr(type(X), "column_names"):
        return partial(_arrow_table, type(X), X.column_names)
    return type(X) if is_sparse(X) else np.asarray


def _arrow_table(kind: Any, names: list[str], matrix: Floats) -> Any:
    return kind.from_arrays(list(matrix.T), names)


def _as_labels(found: Any, n_rows: int) -> NDArray[np.intp]:
    """Labels of any kind as 0, 1, 2, ... in their own order, with -1 for negative ones."""
    rule = f"method must return one label for each of the {n_rows} rows"
    labels = np.asarray(found) if not isinstance(found, tuple) or len(found) == n_rows else None
    if labels is None or labels.shape != (n_rows,):
        shape = "" if labels is None else f" of shape {labels.shape}"
        raise ValueError(f"{rule}, got {type(found).__name__}{shape}")
    if labels.dtype.kind == "O":
        labels = np.array(labels.tolist())
    if labels.dtype.kind not in "biufUS":
        raise TypeError(f"{rule}, as integers or text, with -1 for noise; got {labels.dtype}")
    if labels.dtype.kind == "f" and not (whole := labels == np.round(labels)).all():
        raise ValueError(f"{rule}, as whole numbers, with -1 for noise; got {labels[~whole][0]}")
    values, numbers = np.unique(labels, return_inverse=True)
    n_noise = np.count_nonzero(values < 0) if values.dtype.kind in "if" else 0
    return np.where(numbers < n_noise, -1, numbers - n_noise)


def _same_clusters(first: NDArray[np.intp], second: NDArray[np.intp] | None) -> bool:
    if second is None or not np.array_equal(first < 0, second < 0):
        return False
    pairs = np.unique(first * (len(first) + 1) + second)
    return len(pairs) == len(np.unique(first)) == len(np.unique(second))

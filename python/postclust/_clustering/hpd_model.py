"""The checked parameters of a fit to matrices, and the selective tests that follow from them."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._inference.fitted import Fitted
from .._inference.hypotheses import Label
from .._inference.request import Options
from .._inference.result import Result
from .._inference.table import InferenceTable
from .._input.arguments import check_integer, check_real, check_size
from .._input.matrices import Matrices, as_subjects, check_metric, coordinate_names, matched
from .runs import Init, Runs, check_init, check_runs


class Model(NamedTuple):
    """The checked parameters of a fit, which `set_params` cannot change under it."""

    metric: str
    fuzziness: float
    shrinkage: float
    tol: float
    runs: Runs

    @property
    def is_exact(self) -> bool:
        """Whether the fit is ordinary k-means on coordinates."""
        return self.metric != "riemannian" and self.fuzziness == 1

    @property
    def tested_metric(self) -> str:
        return self.metric if self.is_exact else "log-euclidean"


def check_model(estimator: Any, matrices: Matrices, threads: int | None) -> Model:
    """The parameters of an `HPDKMeans` that is to cluster `matrices`."""
    n_subjects, metric = len(matrices.array), check_metric(estimator.metric)
    n_clusters = check_integer("n_clusters", estimator.n_clusters, 1, n_subjects)
    init: Init
    given = estimator.init
    if not (np.iterable(given) and isinstance(given, Sized) and len(given)):
        raise TypeError(f"init must be a method's name, indices or centroids, got {given!r}")
    if isinstance(given, str) or all(isinstance(item, Integral) for item in estimator.init):
        init = check_init(estimator.init, n_clusters, n_subjects)
    else:
        start = like(as_subjects(given, "init"), matrices)
        if len(start.array) != n_clusters:
            raise ValueError(f"init must have {n_clusters} centroids, got {len(start.array)}")
        init = start.read(metric, threads).coordinates().reshape(n_clusters, -1)
    model = Model(
        metric,
        check_real("fuzziness", estimator.fuzziness, 1, np.inf, closed=True),
        matrices.shrinkage,
        check_real("tol", estimator.tol, 0, np.inf, closed=True),
        check_runs(estimator, n_clusters, init),
    )
    if not model.is_exact:
        check_table(n_subjects, n_clusters)
    return model


def like(matrices: Matrices, data: Matrices) -> Matrices:
    """`matrices` in the field of `data`, whose subjects must have the same shape."""
    converted, _ = matched(matrices, data, slice(1, None))
    if converted.is_complex and not data.is_complex:
        raise ValueError(f"{matrices.name} must be real, as {data.name} is, but is complex")
    return converted


def check_table(n_subjects: int, n_clusters: int) -> None:
    """Refuse a table of distances or memberships that is too large."""
    check_size("a table of subjects by clusters", 8 * n_subjects * n_clusters, "use fewer clusters")


def check_occupied(labels: NDArray[np.integer], n_clusters: int) -> None:
    """Refuse to test a fuzzy fit that has a cluster without subjects."""
    if not (sizes := np.bincount(labels, minlength=n_clusters)).all():
        raise ValueError(
            f"this fit cannot be tested, since cluster {sizes.argmin()} is no subject's nearest: "
            "use a smaller fuzziness, or fewer clusters"
        )


class CoordinateTests(Fitted):
    """Tests of the coordinates of matrices, where (2, 0) looks like an entry but is not one."""

    __slots__ = ()

    def test(self, a: object, b: object, features: Any, options: Options) -> Result:
        self._refuse_subscripts(features)
        return super().test(a, b, features, options)

    def table(
        self, pairs: Sequence[tuple[Label, Label]], features: Any, *others: Any, **named: Any
    ) -> InferenceTable:
        self._refuse_subscripts(features)
        return super().table(pairs, features, *others, **named)

    def _refuse_subscripts(self, features: Any) -> None:
        names = [str(name) for name in self.names or ()] if isinstance(features, tuple) else []
        if not names or len(features) != names[0].count(",") + 1:
            return
        if all(isinstance(index, Integral) and not isinstance(index, bool) for index in features):
            subscripts = ",".join(map(str, [*features[:-2], *sorted(features[-2:], reverse=True)]))
            entry = [name for name in names if f"[{subscripts}]" in name]
            raise ValueError(
                f"features={features} is ambiguous. For an entry, give its name"
                + (f", as in features={entry!r}" if entry else "")
                + f"; for coordinates by position, a list, {list(map(int, features))}. To ask "
                "which channels differ, use test_channels"
            )


def selective_tests(
    model: Model, source: tuple[Any, Any], centres: NDArray[np.inexact], threads: int | None
) -> CoordinateTests:
    """`source` is the engine and rows of an exact fit, or else the subjects and their labels."""
    if isinstance(model.runs.init, np.ndarray):
        raise ValueError(
            "a fit from given centroids cannot be tested, since they may hide a selection made "
            "on the same data: start from 'k-means++', 'random' or indices of subjects"
        )
    if not model.is_exact:
        subjects, labels = source
        check_occupied(labels, model.runs.n_clusters)
        source = subjects.tests(labels, model.runs, model.fuzziness, model.tol, threads)
    return CoordinateTests(*source, coordinate_names(centres, model.tested_metric))

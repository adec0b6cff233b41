"""Running tests on a fit: checking their arguments, and collecting results and tables."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._covariance.kept import Covariances
from .._input.arguments import check_choice, check_real, check_size
from .._input.arrays import Names
from .._progress import Progress
from .adjust import METHODS, adjusted
from .hypotheses import Label, as_features, as_label, as_sides
from .request import Options, Request
from .result import Outcome, Result
from .table import InferenceTable, column_of

# A result keeps no fit, so its set is explored at once for the intervals it may be asked for.
_PREPARED_LEVELS = (0.95, 0.999)


class Fitted:
    """What the tests of one fit need. It never changes, except to keep the last Σ and U."""

    __slots__ = ("covariances", "data", "engine", "names")

    def __init__(self, engine: _core.Engine, data: _core.Data, names: Names) -> None:
        self.engine, self.data, self.names = engine, data, names
        self.covariances = Covariances(engine, data, names)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.engine, self.data, self.names)

    def test(self, a: object, b: object, features: Any, options: Options) -> Result:
        """One test."""
        n_clusters = self.engine.n_clusters
        labels = as_label(a, "a", n_clusters), as_label(b, "b", n_clusters)
        sides = as_sides(*labels, n_clusters)
        tested = None if features is None else as_features(features, self.data.shape[1], self.names)
        model = self.covariances.read(options.cov, options.row_cov, options.threads)
        cov, used = model.one(sides, tested)
        request = Request(
            comparisons=[sides],
            features=tested,
            separately=False,
            levels=_PREPARED_LEVELS,
            cov=cov,
            row_cov=model.rows.for_core,
            options=options,
        )
        with Progress(options.budget or 0, "rerun") as progress:
            fields = self.engine.test(request, lambda reruns: progress(reruns) if reruns else None)
        shown = None if tested is None else tuple(self._shown(tested))
        return Result(Outcome(**fields), labels, shown, used)

    def table(
        self,
        pairs: Sequence[tuple[Label, Label]],
        features: Any,
        options: Options,
        adjust: object,
        separately: bool,
        level: object = None,
    ) -> InferenceTable:
        """One test for each pair, or with `separately` for each pair and feature."""
        method = check_choice("adjust", "none" if adjust is None else adjust, METHODS)
        levels = [] if level is None else [check_real("confidence_level", level, 0, 1)]
        q = self.data.shape[1]
        tested = None if features is None else as_features(features, q, self.names)
        positions = tested or range(q)
        per_pair = len(positions) if separately else 1
        check_size("the table", 256 * len(pairs) * per_pair, "test fewer pairs or features")
        sides = [as_sides(a, b, self.engine.n_clusters) for a, b in pairs]
        model = self.covariances.read(options.cov, options.row_cov, options.threads)
        grids: dict[str, NDArray[Any]] = {}
        done, row_cov = 0, model.rows.for_core
        with Progress(len(pairs) * per_pair, "test") as progress:
            for rows, span, block, cov in model.batches(sides, tested, separately):
                some = [sides[row] for row in rows]
                request = Request(some, block, separately, levels, cov, row_cov, options)
                part = self.engine.table(request, lambda n: progress(done + n))  # noqa: B023
                done += len(part["statistic"])
                for name, column in part.items():
                    values = np.asarray(column).reshape(len(rows), -1)
                    if name not in grids:
                        grids[name] = np.empty((len(pairs), per_pair), values.dtype)
                    grids[name][rows, span] = values
        found = {name: grid.ravel() for name, grid in grids.items()}

        columns = {
            name: np.repeat(column_of([pair[side] for pair in pairs]), per_pair)
            for side, name in enumerate(["cluster_a", "cluster_b"])
        }
        if separately:
            columns["feature"] = np.tile(column_of(self._shown(positions)), len(pairs))
            columns["difference"] = found["difference"]
        pvalue = np.exp(found["log_pvalue"])
        columns |= {
            "statistic": found["statistic"],
            "pvalue": pvalue,
            "log_pvalue": found["log_pvalue"] + 0.0,
            "adjusted_pvalue": adjusted(pvalue, method),
            "naive_pvalue": np.exp(found["log_naive_pvalue"]),
        }
        if not np.isnan(found["relative_error"]).all():
            columns["stderr"] = found["relative_error"] * pvalue
        if levels:
            columns |= {"ci_low": found["ci_low"], "ci_high": found["ci_high"]}
        columns["note"] = found["note"]
        return InferenceTable(columns)

    def _shown(self, positions: Sequence[int]) -> Sequence[Hashable]:
        return positions if self.names is None else [self.names[j] for j in positions]

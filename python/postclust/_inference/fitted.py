"""Running tests on a fit: checking their arguments, and collecting results and tables."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._covariance.features import Covariance, CovarianceEstimate, as_covariance, one_variance
from .._covariance.rows import INDEPENDENT, as_row_covariance
from .._input.arguments import check_choice, check_integer, check_real, check_size
from .._input.arrays import Floats, Names
from .._progress import Progress
from .._table import Table
from .adjust import METHODS, adjusted
from .hypotheses import Label, as_features, as_label, as_sides
from .result import Result, describe

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# cov, row_cov, conditioning, rtol and budget, as the user gave them.
Options: TypeAlias = tuple[Any, Any, object, object, object]

# A result keeps no fit, so its set is explored at once for the intervals it may be asked for.
_PREPARED_LEVELS = (0.95, 0.999)
# The entries of Σ that a table of features holds at a time.
_BLOCK_VALUES = 2**24


class InferenceTable(Table):
    """One row for each test of `test_pairs` or `test_features`."""

    def plot_pairs(self, ax: Axes | None = None, *, column: str = "adjusted_pvalue") -> Axes:
        """Draw a heat map of a p-value `column`, for a table with one row for each pair.

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(90, 2))
        >>> pc.KMeans(3).fit(X).test_pairs().plot_pairs().get_title()
        'adjusted_pvalue'
        """
        from .._plots.tables import draw_pairs

        return draw_pairs(self, ax, column)

    def plot_features(self, ax: Axes | None = None, *, top: int = 20, alpha: float = 0.05) -> Axes:
        """Draw a forest plot of the `top` rows by p-value, from `test_features` with intervals.

        A point is filled if its adjusted p-value is at most `alpha`. An arrow marks an interval
        that goes on past the edge.

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(90, 4))
        >>> table = pc.KMeans(2).fit(X).test_features(confidence_level=0.95)
        >>> len(table.plot_features(top=3).get_yticks())
        3
        """
        from .._plots.tables import draw_features

        return draw_features(self, ax, top, alpha)


class Fitted:
    """What the tests of one fit need. It never changes, except to cache the default Σ."""

    __slots__ = ("data", "engine", "has_path", "names", "needs_path", "sample_cov")

    def __init__(
        self,
        engine: _core.Engine,
        data: _core.Data,
        names: Names,
        has_path: bool = False,
        needs_path: bool = False,
    ) -> None:
        """`has_path` if the method can condition on its steps, and `needs_path` if it must."""
        self.engine, self.data, self.names = engine, data, names
        self.has_path, self.needs_path = has_path, needs_path
        self.sample_cov: Covariance | None = None

    def test(
        self, a: object, b: object, features: Any, options: Options, threads: int | None
    ) -> Result:
        """One test."""
        n_clusters = self.engine.n_clusters
        labels = as_label(a, "a", n_clusters), as_label(b, "b", n_clusters)
        sides = as_sides(*labels, n_clusters)
        tested = None if features is None else as_features(features, self.data.shape[1], self.names)
        search, fell_back = self._search(options)
        cov, row_cov = self._model(options, threads)
        cov._check_joint(tested)
        tests = [sides], tested, cov._rows(tested), cov._source, row_cov, search, threads
        outcome = self.engine.test(tests, _PREPARED_LEVELS)
        shown = None if tested is None else tuple(self._shown(tested))
        return Result(outcome, labels, shown, cov, (search[0], fell_back))

    def table(
        self,
        pairs: Sequence[tuple[Label, Label]],
        features: Any,
        options: Options,
        threads: int | None,
        adjust: object,
        separately: bool,
        level: object = None,
    ) -> InferenceTable:
        """One test for each pair, or with `separately` for each pair and feature."""
        method = check_choice("adjust", "none" if adjust is None else adjust, METHODS)
        level = None if level is None else check_real("confidence_level", level, 0, 1)
        q = self.data.shape[1]
        tested = None if features is None else as_features(features, q, self.names)
        positions = tested or range(q)
        per_pair = len(positions) if separately else 1
        check_size("the table", 256 * len(pairs) * per_pair, "test fewer pairs or features")
        sides = [as_sides(a, b, self.engine.n_clusters) for a, b in pairs]
        search, fell_back = self._search(options)
        cov, row_cov = self._model(options, threads)
        if not separately:
            cov._check_joint(tested)
        blocks: list[Sequence[int] | None] = [tested]
        if per_pair > (size := max(_BLOCK_VALUES // q, 1)):
            blocks = [positions[start : start + size] for start in range(0, per_pair, size)]
        parts, done = [], 0
        with Progress(len(pairs) * per_pair, "test") as progress:
            for block in blocks:
                tests = sides, block, cov._rows(block), cov._source, row_cov, search, threads
                part = self.engine.table(tests, separately, level, lambda n: progress(done + n))  # noqa: B023
                parts.append(part.reshape(len(part), len(pairs), -1))
                done += part.shape[1]
        numbers = np.concatenate(parts, axis=2).reshape(len(parts[0]), -1)
        statistic, df, difference, log_p, log_naive, error, low, high, remark = numbers

        columns = {
            name: np.repeat(_column([pair[side] for pair in pairs]), per_pair)
            for side, name in enumerate(["cluster_a", "cluster_b"])
        }
        if separately:
            columns["feature"] = np.tile(_column(self._shown(positions)), len(pairs))
            columns["difference"] = difference
        pvalue = np.exp(log_p)
        columns |= {
            "statistic": statistic,
            "pvalue": pvalue,
            "log_pvalue": log_p + 0.0,
            "adjusted_pvalue": adjusted(pvalue, method),
            "naive_pvalue": np.exp(log_naive),
        }
        if not np.isnan(error).all():
            columns["stderr"] = error * pvalue
        if level is not None:
            columns |= {"ci_low": low, "ci_high": high}
        # One note for each distinct (remark, df); as a complex number, the pair sorts quickly.
        kinds, kind = np.unique(remark + 1j * df, return_inverse=True)
        context = (1 if separately else len(positions)), q, cov, fell_back
        notes = [describe(int(k.real), int(k.imag), *context) for k in kinds]
        columns["note"] = _column(notes)[kind]
        return InferenceTable(columns)

    def _shown(self, positions: Sequence[int]) -> Sequence[Hashable]:
        return positions if self.names is None else [self.names[j] for j in positions]

    def _search(self, options: Options) -> tuple[tuple[bool, float, int | None], bool]:
        """The core's settings, and whether they use the path though it was not asked for."""
        _, _, conditioning, rtol, budget = options
        path = check_choice("conditioning", conditioning, ("labels", "path")) == "path"
        if path and not self.has_path:
            raise ValueError(
                "conditioning must be 'labels' here, got 'path': only KMeans has one, and hard "
                "HPDKMeans under a flat metric"
            )
        rtol = check_real("rtol", rtol, 0, 1, closed=True)
        budget = None if budget is None else check_integer("budget", budget, 1, 2**62)
        return (path or self.needs_path, rtol, budget), self.needs_path and not path

    def _model(self, options: Options, threads: int | None) -> tuple[Covariance, float | Floats]:
        """Σ, and U as the core takes it: a scale, or its product with the clusters' indicators."""
        (n_rows, n_features), given = self.data.shape, options[0]
        row_cov = as_row_covariance(options[1], n_rows)
        if isinstance(given, str):
            cov = one_variance(given, self.data, row_cov)
        elif given is not None:
            cov = as_covariance(given, n_features, self.names, threads)
        elif row_cov is INDEPENDENT and self.sample_cov is not None:
            cov = self.sample_cov
        else:
            cov = CovarianceEstimate(self.data, row_cov, self.names, threads, held_out=False)
            if row_cov is INDEPENDENT:
                self.sample_cov = cov
        if (scale := row_cov.contrast_scale) is not None:
            return cov, scale
        n_clusters = self.engine.n_clusters
        check_size("row_cov times the clusters", 8 * n_rows * n_clusters, "use fewer clusters")
        indicators = self.engine.labels[:, None] == np.arange(n_clusters)
        return cov, row_cov.multiply(indicators.astype(np.float64))


def _column(values: Sequence[object]) -> NDArray[Any]:
    """Integers as integers, and anything else, tuples included, as objects."""
    return np.fromiter(values, np.intp if all(type(v) is int for v in values) else object)

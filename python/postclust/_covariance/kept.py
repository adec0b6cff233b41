"""The Σ and U of one fit's tests, checked and factored once for as long as they stay the same."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._input.arguments import check_size
from .._input.arrays import Names
from .compared import Compared, Sides, Used
from .core import Batch, CoreCovariance, CoreRowCovariance, blocks
from .features import Covariance, CovarianceEstimate, about_mean, as_covariance, one_variance
from .rows import INDEPENDENT, RowCovariance, as_row_covariance


class _Rows:
    """A checked U, with what has been worked out under it."""

    def __init__(self, form: RowCovariance, engine: _core.Engine, data: _core.Data) -> None:
        self.form, self.engine, self.data = form, engine, data
        self.variances: dict[str, Covariance] = {}
        self._compared: Compared | None = None
        if (scale := form.contrast_scale) is not None:
            self.for_core = CoreRowCovariance(scale=scale)
            return
        labels, n_clusters = engine.labels, engine.n_clusters
        check_size("row_cov times the clusters", 8 * len(labels) * n_clusters, "use fewer clusters")
        indicators = (labels[:, None] == np.arange(n_clusters)).astype(np.float64)
        groups = labels % (n_clusters + 1)
        traces = np.bincount(groups, form.diagonal_entries(len(labels)), n_clusters + 1)
        self.for_core = CoreRowCovariance(
            products=form.multiply(indicators), traces=traces.tolist()
        )

    def compared(self, threads: int | None) -> Compared:
        if self._compared is None:
            self._compared = Compared(self.engine, self.data, self.form, threads)
        return self._compared


class Model(NamedTuple):
    """The Σ and U of one call. `given` is None for the default Σ."""

    given: Covariance | None
    rows: _Rows
    threads: int | None

    def one(
        self, sides: Sides, tested: Sequence[int] | None
    ) -> tuple[CoreCovariance, Covariance | Used]:
        """The Σ of one test, for the core and for the result."""
        given, threads = self.given, self.threads
        if given is None:
            self._check_width(tested)
            return self.rows.compared(threads).one(sides, tested, threads)
        if self._shapes_itself(given, tested, separately=False):
            return given._for_core(1, tested, False, threads), given
        cov = self.rows.compared(threads).one(sides, tested, threads)[0]
        return cov._replace(scale=given._scale(tested, False, threads)), given

    def batches(
        self, comparisons: Sequence[Sides], tested: Sequence[int] | None, separately: bool
    ) -> Iterator[Batch]:
        """The Σ of a table, a part at a time."""
        given, threads, q = self.given, self.threads, self.rows.data.shape[1]
        if given is not None and self._shapes_itself(given, tested, separately):
            for columns, features in blocks(tested, q, separately, q * given._is_matrix):
                cov = given._for_core(len(comparisons), features, separately, threads)
                yield Batch(range(len(comparisons)), columns, features, cov)
            return
        if given is None and not separately:
            self._check_width(tested)
        for batch in self.rows.compared(threads).batches(comparisons, tested, separately, threads):
            if given is None:
                yield batch
            else:
                scale = given._scale(batch.features, separately, threads)
                yield batch._replace(cov=batch.cov._replace(scale=scale))

    def _shapes_itself(
        self, given: Covariance, tested: Sequence[int] | None, separately: bool
    ) -> bool:
        """Whether Σ also says how the untested features move.

        A hold-out sample does not: its error there, and its other clusters, would make p too small.
        """
        q = given._n_features
        together = 1 if separately else len(tested or range(q))
        return together == q or not isinstance(given, CovarianceEstimate)

    def _check_width(self, tested: Sequence[int] | None) -> None:
        n, q = self.rows.data.shape
        if len(tested or range(q)) > n:
            about_mean(self.rows.data, INDEPENDENT)[0].check_joint(
                tested, n - 1, False, self.threads
            )


class Covariances:
    """The last Σ and U of a fit. A caller may change an array, so they are matched by value."""

    def __init__(self, engine: _core.Engine, data: _core.Data, names: Names) -> None:
        self._names, self._rows = names, _Rows(INDEPENDENT, engine, data)
        self._given: Covariance | None = None

    def read(self, cov: Any, row_cov: Any, threads: int | None) -> Model:
        """From the arguments of a test."""
        # Read once, since another thread may replace it meanwhile.
        rows = self._rows
        n_rows, n_features = rows.data.shape
        if (form := as_row_covariance(row_cov, n_rows, kept=rows.form)) is not rows.form:
            self._rows = rows = _Rows(form, rows.engine, rows.data)
        if isinstance(cov, str):
            if cov not in rows.variances:
                rows.variances[cov] = one_variance(cov, rows.data, form)
            cov = rows.variances[cov]
        elif cov is not None:
            self._given = cov = as_covariance(cov, n_features, self._names, threads, self._given)
        return Model(cov, rows, threads)

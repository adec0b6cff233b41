"""The Σ and U of one fit's tests, checked and factored once for as long as they stay the same."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from .._input.arguments import check_size
from .._input.arrays import Names
from .features import Covariance, CovarianceEstimate, as_covariance, one_variance
from .rows import INDEPENDENT, CoreRowCovariance, RowCovariance, as_row_covariance


class _Rows:
    """A checked U, with what has been worked out under it."""

    def __init__(self, form: RowCovariance, engine: _core.Engine) -> None:
        self.form = form
        self.estimates: dict[str | None, Covariance] = {}
        if (scale := form.contrast_scale) is not None:
            self.for_core = CoreRowCovariance(scale=scale)
            return
        labels, n_clusters = engine.labels, engine.n_clusters
        check_size("row_cov times the clusters", 8 * len(labels) * n_clusters, "use fewer clusters")
        indicators = labels[:, None] == np.arange(n_clusters)
        self.for_core = CoreRowCovariance(products=form.multiply(indicators.astype(np.float64)))


class Covariances:
    """The last Σ and U of a fit. A caller may change an array, so they are matched by value."""

    def __init__(self, engine: _core.Engine, data: _core.Data, names: Names) -> None:
        self._engine, self._data, self._names = engine, data, names
        self._rows = _Rows(INDEPENDENT, engine)
        self._given: Covariance | None = None

    def read(
        self, cov: Any, row_cov: Any, threads: int | None
    ) -> tuple[Covariance, CoreRowCovariance]:
        """Σ and U, from the arguments of a test."""
        # Read once, since another thread may replace it meanwhile.
        rows, (n_rows, n_features) = self._rows, self._data.shape
        if (form := as_row_covariance(row_cov, n_rows, kept=rows.form)) is not rows.form:
            self._rows = rows = _Rows(form, self._engine)
        if not (cov is None or isinstance(cov, str)):
            self._given = given = as_covariance(cov, n_features, self._names, threads, self._given)
            return given, rows.for_core
        if cov not in rows.estimates:
            rows.estimates[cov] = (
                CovarianceEstimate(self._data, form, self._names, threads, held_out=False)
                if cov is None
                else one_variance(cov, self._data, form)
            )
        return rows.estimates[cov], rows.for_core

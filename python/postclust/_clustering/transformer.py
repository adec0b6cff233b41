"""scikit-learn's protocol for the output of a transformer, without importing scikit-learn."""

from __future__ import annotations

import importlib
import sys
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._extras import require
from .._input.arguments import check_choice
from .._input.arrays import Floats
from .estimator import Estimator


class DistanceTransformer(Estimator):
    """A clusterer whose `transform` has a column for each cluster."""

    cluster_centers_: NDArray[Any]

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """The names of the columns of `transform`. They do not depend on `input_features`."""
        self._check_fitted()
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{k}" for k in range(len(self.cluster_centers_))], object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make `transform` return a "pandas" or "polars" frame, or the "default" array."""
        if transform is not None:
            kind = check_choice("transform", transform, ("default", "pandas", "polars"))
            # Under this name, scikit-learn's `clone` copies it.
            self._sklearn_output_config = {"transform": kind}
        return self

    def _as_output(self, distances: Floats, index: Any) -> Any:
        sklearn = sys.modules.get("sklearn")
        kind = sklearn.get_config()["transform_output"] if sklearn else "default"
        kind = getattr(self, "_sklearn_output_config", {}).get("transform", kind)
        if kind == "default":
            return distances
        names = self.get_feature_names_out().tolist()
        if kind == "pandas":
            return require("pandas", "pandas").DataFrame(distances, index, names)
        return importlib.import_module("polars").DataFrame(distances, names, orient="row")

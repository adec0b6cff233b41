"""Valid p-values and confidence intervals after clustering."""

from . import hpd, simulate
from ._anndata import find_markers
from ._core import __version__
from ._covariance import CovarianceEstimate, estimate_covariance, split_sample
from ._custom import CustomClustering
from ._estimator import ConvergenceWarning
from ._hierarchy import AgglomerativeClustering
from ._hpd_kmeans import HPDKMeans
from ._inference import InferenceTable
from ._kmeans import KMeans
from ._result import ConfidenceInterval, Result
from ._row_covariance import AR1, CompoundSymmetry
from ._table import Table

__all__ = [
    "AR1",
    "AgglomerativeClustering",
    "CompoundSymmetry",
    "ConfidenceInterval",
    "ConvergenceWarning",
    "CovarianceEstimate",
    "CustomClustering",
    "HPDKMeans",
    "InferenceTable",
    "KMeans",
    "Result",
    "Table",
    "__version__",
    "estimate_covariance",
    "find_markers",
    "hpd",
    "simulate",
    "split_sample",
]

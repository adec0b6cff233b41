"""Valid p-values and confidence intervals after clustering."""

from . import hpd, simulate
from ._anndata import find_markers, plot_valleys
from ._clustering.channels import ChannelTable
from ._clustering.custom import CustomClustering
from ._clustering.hierarchy import AgglomerativeClustering
from ._clustering.hpd_kmeans import HPDKMeans
from ._clustering.kmeans import KMeans
from ._core import __version__
from ._covariance.features import CovarianceEstimate, estimate_covariance, split_sample
from ._covariance.rows import AR1, CompoundSymmetry, OverlappingWindows
from ._inference.result import ConfidenceInterval, Result
from ._inference.summary import Summary
from ._inference.table import InferenceTable
from ._table import Table
from ._valley.clusters import Clusters, from_labels
from ._valley.result import ValleyResult
from ._warnings import ConvergenceWarning

__all__ = [
    "AR1",
    "AgglomerativeClustering",
    "ChannelTable",
    "Clusters",
    "CompoundSymmetry",
    "ConfidenceInterval",
    "ConvergenceWarning",
    "CovarianceEstimate",
    "CustomClustering",
    "HPDKMeans",
    "InferenceTable",
    "KMeans",
    "OverlappingWindows",
    "Result",
    "Summary",
    "Table",
    "ValleyResult",
    "__version__",
    "estimate_covariance",
    "find_markers",
    "from_labels",
    "hpd",
    "plot_valleys",
    "simulate",
    "split_sample",
]

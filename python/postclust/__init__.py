"""Valid p-values and confidence intervals after clustering."""

from ._core import __version__
from ._estimator import ConvergenceWarning

__all__ = [
    "ConvergenceWarning",
    "__version__",
]

"""pyRiemann's distance and weighted mean for each metric. It takes seconds to import."""

import numpy as np
from matrices import function
from pyriemann.geometry import distance, mean

PYRIEMANN = {
    "riemannian": (
        distance.distance_riemann,
        lambda X, w: mean.mean_riemann(X, sample_weight=w, tol=1e-11, maxiter=200),
    ),
    "log-euclidean": (
        distance.distance_logeuclid,
        lambda X, w: mean.mean_logeuclid(X, sample_weight=w),
    ),
    "cholesky": (distance.distance_chol, lambda X, w: mean.mean_chol(X, sample_weight=w)),
    "root-euclidean": (
        lambda A, B: distance.distance_euclid(function(A, np.sqrt), function(B, np.sqrt)),
        lambda X, w: mean.mean_poweuclid(X, 0.5, sample_weight=w),
    ),
    "euclidean": (distance.distance_euclid, lambda X, w: mean.mean_euclid(X, sample_weight=w)),
}

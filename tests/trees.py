"""SciPy's trees, cut as postclust cuts them."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

LINKAGES = ["ward", "single", "complete", "average", "weighted", "centroid", "median"]
METHODS = [(linkage, "euclidean") for linkage in LINKAGES]
METHODS += [("average", "sqeuclidean"), ("weighted", "sqeuclidean")]

each_method = pytest.mark.parametrize("method", METHODS, ids="-".join)


def scipy_tree(X, method):
    return hierarchy.linkage(pdist(X, method[1]), method[0])


def scipy_labels(X, method, k):
    """The clusters after n − k merges, numbered by first appearance."""
    n, merges = len(X), scipy_tree(X, method)[:, :2].astype(int).tolist()
    roots = list(range(2 * n - k))
    for step in reversed(range(n - k)):
        roots[merges[step][0]] = roots[merges[step][1]] = roots[n + step]
    numbers = {}
    return np.array([numbers.setdefault(root, len(numbers)) for root in roots[:n]])

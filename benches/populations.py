"""Single populations of many shapes, real clusters, and methods that split them."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

import postclust as pc

Floats = NDArray[np.float64]
Draw = Callable[[Generator, int], Floats]
Method = Callable[[Floats], NDArray[np.intp]]


def arc(turns: float) -> Draw:
    """Rows spread evenly along a part of a circle, with a little noise."""

    def draw(rng: Generator, n: int) -> Floats:
        angles = rng.uniform(0, 2 * np.pi * turns, n)
        return np.c_[np.cos(angles), np.sin(angles)] + 0.05 * rng.normal(size=(n, 2))

    return draw


def _parabola(rng: Generator, n: int) -> Floats:
    x = rng.normal(size=n)
    return np.c_[x, 0.7 * x**2 + 0.5 * rng.normal(size=n)]


def _student(rng: Generator, n: int) -> Floats:
    return rng.normal(size=(n, 5)) / np.sqrt(rng.chisquare(5, (n, 1)) / 5)


def _log_counts(rng: Generator, n: int) -> Floats:
    """Like single cells: uneven depth, mostly zeros, normalised and logged."""
    depth, rates = rng.lognormal(0, 0.4, (n, 1)), np.geomspace(0.02, 8, 300)
    counts = rng.poisson(depth * rates * rng.gamma(3, 1 / 3, (n, 300)))
    return np.log1p(counts / depth)


POPULATIONS: dict[str, Draw] = {
    "uniform, q = 1": lambda rng, n: rng.random((n, 1)),
    "uniform, q = 2": lambda rng, n: rng.random((n, 2)),
    "uniform, q = 10": lambda rng, n: rng.random((n, 10)),
    "Gaussian, q = 2": lambda rng, n: rng.normal(size=(n, 2)),
    "Gaussian, q = 30": lambda rng, n: rng.normal(size=(n, 30)),
    "Gaussian, q = 500": lambda rng, n: rng.normal(size=(n, 500)),
    "a gradient, q = 200": lambda rng, n: rng.normal(size=(n, 200)) + 2 * rng.random((n, 1)),
    "lognormal, q = 2": lambda rng, n: rng.lognormal(size=(n, 2)),
    "lognormal, q = 10": lambda rng, n: rng.lognormal(size=(n, 10)),
    "t₅, q = 5": _student,
    "yes/no, q = 3": lambda rng, n: 1.0 * (rng.random((n, 3)) < 0.5),
    "yes/no, q = 10": lambda rng, n: 1.0 * (rng.random((n, 10)) < 0.3),
    "Likert, q = 4": lambda rng, n: 1.0 * rng.integers(1, 6, (n, 4)),
    "whole years, q = 1": lambda rng, n: 1.0 * rng.integers(20, 60, (n, 1)),
    "log counts, q = 3": lambda rng, n: np.log1p(rng.poisson(1.0, (n, 3))),
    "log counts, q = 300": _log_counts,
    "zero-inflated Poisson, q = 3": lambda rng, n: rng.poisson(5, (n, 3)) * _half(rng, n),
    "zero-inflated lognormal, q = 3": lambda rng, n: rng.lognormal(1, 0.5, (n, 3)) * _half(rng, n),
    "censored Gaussian, q = 2": lambda rng, n: np.maximum(rng.normal(size=(n, 2)), -1),
    "parabola": _parabola,
    "quarter circle": arc(0.25),
    "half circle": arc(0.5),
}


def _half(rng: Generator, n: int) -> Floats:
    return 1.0 * (rng.random((n, 3)) < 0.5)


def triangle(rng: Generator, n: int, distance: float, q: int = 2) -> Floats:
    """Three unit Gaussians, each `distance` from the others. Row i is from number i % 3."""
    corners = distance * np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])
    X = rng.normal(size=(n, q))
    X[:, :2] += corners[np.arange(n) % 3]
    return X


def kmeans(k: int, n_init: int = 1) -> Method:
    return lambda X: pc.KMeans(k, n_init=n_init).fit_predict(X)


def linkage(name: str) -> Method:
    return lambda X: pc.AgglomerativeClustering(3, linkage=name).fit_predict(X)


def mixture(X: Floats) -> NDArray[np.intp]:
    """A tied mixture looks for the direction with the widest gap, whatever its variance."""
    from sklearn.mixture import GaussianMixture

    model = GaussianMixture(2, covariance_type="tied", n_init=3, random_state=0, reg_covar=1e-4)
    return model.fit_predict(X[:, :30])


def hdbscan(X: Floats) -> NDArray[np.intp]:
    from sklearn.cluster import HDBSCAN

    return HDBSCAN(min_cluster_size=15, min_samples=5, copy=True).fit_predict(X)


def leiden(X: Floats) -> NDArray[np.intp]:
    import random

    import igraph
    from sklearn.neighbors import kneighbors_graph

    random.seed(0)
    edges = np.transpose(kneighbors_graph(X, 15).nonzero())
    graph = igraph.Graph(len(X), edges.tolist()).simplify()
    return np.array(graph.community_leiden("modularity").membership)


def widest_gap(X: Floats) -> NDArray[np.intp]:
    """Cuts at the emptiest stretch in the middle of any of 50 random projections."""
    projections = X @ np.random.default_rng(0).normal(size=(X.shape[1], 50))
    ordered, n = np.sort(projections, axis=0), len(X)
    middle, span = ordered[n // 5 : n - n // 5], max(n // 20, 1)
    widths = (middle[span:] - middle[:-span]) / (np.ptp(middle, axis=0) + 1e-300)
    row, best = np.unravel_index(widths.argmax(), widths.shape)
    return (projections[:, best] > (middle[row, best] + middle[row + span, best]) / 2).astype(int)


METHODS: dict[str, Method] = {
    "k-means, 2": kmeans(2, n_init=10),
    "k-means, 3": kmeans(3),
    "k-means, 8": kmeans(8),
    "Ward": linkage("ward"),
    "average": linkage("average"),
    "single": linkage("single"),
    "mixture": mixture,
    "HDBSCAN": hdbscan,
    "Leiden": leiden,
    "widest gap": widest_gap,
}

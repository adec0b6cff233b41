"""Every public call on shapes that nothing was tuned to: `python benches/sweep.py [part ...]`."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import hierarchy
import hpd
import numpy as np
import pandas as pd
from common import best_time, duration, gaussian_clusters, print_table, run_parts
from scipy import sparse
from sklearn import datasets
from sklearn.cluster import KMeans as PeerKMeans

import postclust as pc

# The case, our seconds, the peer and its seconds.
Row = tuple[str, float, str, float]
SECONDS = 0.1


def timed(case: str, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any]) -> Row:
    return case, best_time(ours, SECONDS), peer, best_time(theirs, SECONDS)


def inputs() -> Iterator[tuple[str, Any, int]]:
    for n, q, k in [
        (20, 2, 2),
        (300, 7, 4),
        (5_000, 1, 3),
        (5_000, 2, 50),
        (20_000, 7, 12),
        (200_000, 7, 4),
        (2_000_000, 7, 4),
        (2_000_000, 2, 2),
        (5_000, 300, 6),
        (5_000, 300, 50),
        (400, 5_000, 3),
    ]:
        yield f"{n:,} × {q:,}, K = {k}", gaussian_clusters(n, q, k, 6 + q**0.4, seed=1), k
    unbalanced = gaussian_clusters(20_000, 7, 2, 0, seed=1)
    unbalanced[::50] += 6
    yield "20,000 × 7, unbalanced", unbalanced, 2
    yield "20,000 × 7, overlapping", gaussian_clusters(20_000, 7, 4, 2.5, seed=1), 4
    yield "2,000 × 7, no clusters", gaussian_clusters(2_000, 7, 4, 0, seed=1), 4
    yield "iris", datasets.load_iris().data, 3
    yield "breast cancer", datasets.load_breast_cancer().data, 2
    yield "digits", datasets.load_digits().data, 10


def against_default(case: str, X: Any, k: int, **options: Any) -> Row:
    """Default fits, each with one default test, against default fits alone, over three seeds."""
    features = 0 if X.shape[1] > X.shape[0] else None

    def ours() -> None:
        for seed in range(3):
            pc.KMeans(k, random_state=seed, **options).fit(X).test(0, 1, features)

    def theirs() -> None:
        for seed in range(3):
            PeerKMeans(k, random_state=seed, **options).fit(X)

    case, own, peer, other = timed(case, ours, "scikit-learn", theirs)
    return case, own / 3, peer, other / 3


def path() -> Iterator[Row]:
    for case, X, k in inputs():
        rows = np.random.default_rng(0).permutation(len(X))[:k]
        fit, peer = pc.KMeans(k, init=rows), PeerKMeans(k, init=X[rows], n_init=1, tol=0)
        assert np.isclose(fit.fit(X).inertia_, peer.fit(X).inertia_, rtol=1e-3), case

        def ours(X: Any = X, fit: pc.KMeans = fit) -> None:
            fit.fit(X).test(0, 1, cov=1.0, conditioning="path")

        yield timed(f"fit and path test: {case}", ours, "scikit-learn", partial(peer.fit, X))


def default() -> Iterator[Row]:
    for case, X, k in inputs():
        yield against_default(f"default fit and test: {case}", X, k)


def options() -> Iterator[Row]:
    n, q, k = 30_000, 13, 4
    X, rng = gaussian_clusters(n, q, k, 6, seed=2), np.random.default_rng(2)
    fit, peer = pc.KMeans(k).fit(X), PeerKMeans(k, random_state=0).fit(X)
    containers = {
        "float32": X.astype(np.float32),
        "Fortran order": np.asfortranarray(X),
        "data frame": pd.DataFrame(X),
        "sparse": sparse.csr_array(np.where(np.abs(X) > 1.5, X, 0)),
    }
    for name, data in containers.items():
        yield against_default(f"default fit and test: {name}", data, k)
    yield against_default("default fit and test: 10 restarts", X, k, n_init=10)
    for size in [20, n]:
        calls = partial(fit.predict, X[:size]), partial(peer.predict, X[:size])
        yield timed(f"predict: {size:,} rows", calls[0], "scikit-learn", calls[1])
    yield timed(
        "estimate_covariance", lambda: pc.estimate_covariance(X), "NumPy", lambda: np.cov(X.T)
    )

    banded = sparse.diags_array([0.3, 1.0, 0.3], offsets=[-1, 0, 1], shape=(n, n))
    tests: dict[str, Callable[[], Any]] = {
        **{
            f"test, cov: {name}": partial(fit.test, 0, 1, cov=cov)
            for name, cov in [
                ("number", 1.0),
                ("vector", np.ones(q)),
                ("matrix", np.eye(q)),
                ("hold-out", pc.estimate_covariance(rng.normal(size=(200, q)))),
                ("isotropic", "isotropic"),
                ("median", "median"),
            ]
        },
        **{
            f"test, row_cov: {name}": partial(fit.test, 0, 1, row_cov=row_cov)
            for name, row_cov in [
                ("compound symmetry", pc.CompoundSymmetry(1, 0.3)),
                ("AR(1)", pc.AR1(0.5)),
                ("variances", rng.uniform(1, 2, n)),
                ("sparse", banded),
            ]
        },
        "test of one feature, with its interval": lambda: fit.test(0, 1, 0).confidence_interval(),
        "test_pairs, 6 tests": fit.test_pairs,
        "test_features, 13 tests": partial(fit.test_features, 0, 1),
        "the same with intervals": partial(fit.test_features, 0, 1, confidence_level=0.95),
    }
    for case, test in tests.items():
        yield timed(case, test, "our fit", lambda: pc.KMeans(k).fit(X))


def show(rows: Callable[[], Iterator[Row]]) -> None:
    cells = (
        [case, duration(ours), peer, duration(theirs), f"{ours / theirs:.2f}"]
        for case, ours, peer, theirs in rows()
    )
    print_table(["case", "postclust", "peer", "its time", "ratio"], cells)


PARTS = {
    "path": path,
    "default": default,
    "options": options,
    "hierarchy": hierarchy.sweep_rows,
    "hpd": hpd.sweep_rows,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts({name: partial(show, rows) for name, rows in PARTS.items()})

"""AgglomerativeClustering beside fastcluster.

    python benches/hierarchy.py [speed] [table] [memory]

Our time is a fit and one test. fastcluster's is its faster routine building the tree alone.
"""

from collections.abc import Callable, Iterator
from functools import partial

import fastcluster
import numpy as np
from common import best_time, duration, gaussian_clusters, output_of, print_table, run_parts
from numpy.typing import NDArray
from scipy.spatial.distance import pdist

import postclust as pc

Rows = NDArray[np.float64]
Method = tuple[str, str]

VECTOR_LINKAGES = ["ward", "centroid", "median", "single"]
LINEAR_MEMORY = [(linkage, "euclidean") for linkage in VECTOR_LINKAGES] + [
    ("average", "sqeuclidean"),
    ("weighted", "sqeuclidean"),
]
ONE_MATRIX = [(linkage, "euclidean") for linkage in ["complete", "average", "weighted"]]
METHODS = LINEAR_MEMORY + ONE_MATRIX
SECONDS = 0.1


def name(method: Method) -> str:
    linkage, metric = method
    return linkage if metric == "euclidean" else f"{linkage}, squared"


def fit(X: Rows, method: Method, k: int = 3) -> pc.AgglomerativeClustering:
    return pc.AgglomerativeClustering(k, *method).fit(X)


def peers(X: Rows, method: Method) -> list[Callable[[], Rows]]:
    """fastcluster's routines for a method."""
    linkage, metric = method
    routines = [lambda: fastcluster.linkage(pdist(X, metric), linkage, preserve_input=False)]
    if linkage in VECTOR_LINKAGES:
        routines.append(partial(fastcluster.linkage_vector, X, linkage))
    return routines


def compare(X: Rows, method: Method, k: int = 3) -> tuple[float, float]:
    """Our time and fastcluster's, once the heights are seen to agree."""
    trees: dict[object, Rows] = {}
    theirs = min(
        best_time(lambda routine=routine: trees.update({routine: routine()}), SECONDS)
        for routine in peers(X, method)
    )
    heights = fit(X, method, k).linkage_matrix_[:, 2]
    for tree in trees.values():
        np.testing.assert_allclose(heights, tree[:, 2], rtol=1e-6, atol=1e-9)
    return best_time(lambda: fit(X, method, k).test(0, 1, cov=1.0), SECONDS), theirs


def speed(n: int | None = None, q: int | None = None) -> None:
    def rows() -> Iterator[list[object]]:
        for size in [n] if n else [2_000, 10_000]:
            for width in [q] if q else [10, 50]:
                X = gaussian_clusters(size, width, 3)
                for method in METHODS:
                    ours, theirs = compare(X, method)
                    times = [duration(ours), duration(theirs), f"{ours / theirs:.2f}"]
                    yield [f"{size:,} × {width}", name(method), *times]

    print_table(["n × q", "linkage", "fit + test", "fastcluster", "ratio"], rows())


def table(n: int = 2_000) -> None:
    def rows() -> Iterator[list[object]]:
        # At a separation of 4.5, most linkages only cut off two outlying rows.
        for separation in [4.5, 12]:
            X = gaussian_clusters(n, 50, 3, separation)
            for method in METHODS:
                fitting = best_time(partial(fit, X, method), SECONDS)
                testing = best_time(partial(fit(X, method).test_features, 0, 1), SECONDS)
                times = [duration(fitting), duration(testing), f"{testing / fitting:.1f}"]
                yield [separation, name(method), *times]

    print_table([f"{n:,} × 50, separation", "linkage", "fit", "50 features", "ratio"], rows())


PEAK_MEMORY = """
import resource, sys, time, postclust as pc
from common import gaussian_clusters
X = gaussian_clusters({n}, 10, 3, 12)
start = time.perf_counter()
pc.AgglomerativeClustering(3, *{method}).fit(X).test(0, 1)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024))
"""


def memory(index: int | None = None) -> None:
    def row(method: Method) -> list[object]:
        n = 100_000 if method in LINEAR_MEMORY else 10_000
        seconds, peak = map(float, output_of(PEAK_MEMORY.format(n=n, method=method)).split())
        return [f"{n:,} × 10", name(method), duration(seconds), f"{peak / 1e6:.0f} MB"]

    methods = METHODS if index is None else [METHODS[index]]
    print_table(["n × q", "linkage", "fit + test", "peak of the process"], map(row, methods))


def sweep_inputs() -> Iterator[tuple[str, Rows, int]]:
    rng = np.random.default_rng(0)
    shapes = [(20, 2, 2), (100, 7, 3), (400, 7, 5), (3000, 1, 4), (3000, 2, 50), (3000, 7, 12)]
    for n, q, k in [*shapes, (1500, 300, 8), (400, 5000, 3)]:
        yield f"{n:,} × {q:,}, K = {k}", gaussian_clusters(n, q, k, 4.5 + q**0.5), k
    unbalanced = rng.standard_normal((3000, 7))
    unbalanced[:30] += 6
    yield "3,000 × 7, unbalanced", unbalanced, 2
    yield "3,000 × 7, overlapping", gaussian_clusters(3000, 7, 4, 2), 4
    yield "3,000 × 7, no clusters", rng.standard_normal((3000, 7)), 3
    yield "3,000 × 7, duplicates", rng.standard_normal((40, 7))[rng.integers(40, size=3000)], 3


def sweep_rows() -> Iterator[tuple[str, float, str, float]]:
    """The case, our seconds, the peer and its seconds, for shapes that nothing was tuned to."""
    for case, X, k in sweep_inputs():
        # Median linkage runs the code of centroid linkage, and weighted that of average.
        for method in (method for method in METHODS if method[0] not in ("median", "weighted")):
            ours, theirs = compare(X, method, k)
            yield f"{name(method)}: {case}", ours, "fastcluster", theirs


if __name__ == "__main__":
    run_parts({part.__name__: part for part in [speed, table, memory]})

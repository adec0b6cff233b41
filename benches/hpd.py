"""Matrix clustering, means and distances beside pyRiemann and NumPy.

python benches/hpd.py [riemannian] [large] [flat] [mean] [pairwise] [fuzzy] [memory]
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from common import best_time, duration, output_of, print_table, run_parts
from numpy.typing import NDArray

from postclust import HPDKMeans, hpd

Matrices = NDArray[np.inexact]
Row = tuple[str, float, str, float]

# Subjects, d, whether complex, and K.
SIZES = [
    (2000, 3, True, 3),
    (2000, 8, False, 4),
    (400, 32, False, 4),
    (400, 16, True, 4),
    (200, 64, False, 4),
]
# Subjects, and the regions of three brain atlases.
CONNECTOMES = [(60, 116), (40, 264), (24, 400)]
# The distance between cluster centres, in standard deviations of a subject along that line.
OVERLAPPING, SEPARATED = 3.0, 12.0
PEER_NAMES = {
    "riemannian": "riemann",
    "log-euclidean": "logeuclid",
    "cholesky": "chol",
    "euclidean": "euclid",
}


def adjoint(A: Matrices) -> Matrices:
    return A.conj().swapaxes(-1, -2)


def spectral(A: Matrices, function: Callable[[Any], Any]) -> Matrices:
    values, vectors = np.linalg.eigh(A)
    return vectors * function(values)[..., None, :] @ adjoint(vectors)


def gaussian(rng: np.random.Generator, shape: tuple[int, ...], is_complex: bool) -> Matrices:
    if is_complex:
        return rng.standard_normal((*shape, 2)).view(complex)[..., 0] / np.sqrt(2)
    return rng.standard_normal(shape)


def wishart_clusters(
    subjects: int, d: int, is_complex: bool, k: int, separation: float, seed: int = 0
) -> Matrices:
    """Wishart matrices with 3d degrees of freedom; subject i is from cluster i % k."""
    rng, df = np.random.default_rng(seed), 3 * d
    shifts = gaussian(rng, (k, d, d), is_complex)
    shifts += adjoint(shifts)
    deviation = np.sqrt((1 if is_complex else 2) / df)
    shifts *= (
        separation * deviation / np.sqrt(2) / np.linalg.norm(shifts, axis=(1, 2))[:, None, None]
    )
    mixing = (np.eye(d) + gaussian(rng, (d, d), is_complex) / np.sqrt(8 * d)) @ spectral(
        shifts / 2, np.exp
    )
    samples = mixing[np.arange(subjects) % k] @ gaussian(rng, (subjects, d, df), is_complex)
    return samples @ adjoint(samples) / df


def describe(X: Matrices) -> str:
    field = "complex" if np.iscomplexobj(X) else "real"
    return f"{len(X):,} {field} {X.shape[-1]} × {X.shape[-1]}"


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result of `work` and its best time. Slow work runs only once."""
    start = time.perf_counter()
    result = work()
    first = time.perf_counter() - start
    return result, first if first > 0.5 else best_time(work, 0.15)


def gradient_norm(X: Matrices, labels: NDArray[np.intp], centres: Matrices) -> float:
    """The farthest that any of the centres can be from the Karcher mean of its cluster."""
    roots = spectral(centres, lambda values: values**-0.5)[labels]
    logs = spectral(roots @ X @ roots, np.log)
    return max(np.linalg.norm(logs[labels == k].mean(0)) for k in range(len(centres)))


def clustering(X: Matrices, k: int, metric: str = "riemannian") -> tuple[float, float]:
    """Our time and pyRiemann's, from the same centroids to the same labels."""
    from pyriemann.clustering import Kmeans

    double = X.astype(np.result_type(X, np.float64))
    ours, our_time = timed(lambda: HPDKMeans(k, metric, init=double[:k]).fit(X))
    peer, peer_time = timed(lambda: Kmeans(k, metric=PEER_NAMES[metric], init=X[:k]).fit(X))
    assert np.array_equal(ours.labels_, peer.labels_)
    if metric == "riemannian":
        error = partial(gradient_norm, double, ours.labels_)
        assert error(ours.cluster_centers_) <= error(peer.centroids())
    return our_time, peer_time


def numpy_kmeans(X: Matrices, centres: Matrices, fuzziness: float) -> NDArray[np.float64]:
    """The Riemannian iteration on sequences, batched, with warm starts and our tolerances."""

    def logs_at(centres: Matrices, X: Matrices) -> Matrices:
        roots = spectral(centres, lambda values: values**-0.5)[:, None]
        return spectral(roots @ X @ roots, np.log)

    logs, moved, spread = logs_at(centres, X), np.inf, 0.0
    for _ in range(101):
        squares = (np.abs(logs) ** 2).sum(axis=(2, 3, 4))
        ratios = np.divide(squares.min(0), squares, out=np.ones_like(squares), where=squares > 0)
        shares = ratios ** (1 / (fuzziness - 1)) if fuzziness > 1 else 1.0 * (ratios == 1)
        memberships = shares / shares.sum(0)
        if moved <= 1e-5 * spread:
            break
        spread, moved = np.sqrt(squares.min(0).mean()), 0.0
        weights = memberships**fuzziness
        weights /= weights.sum(1, keepdims=True)
        while True:
            steps = np.einsum("ks,ksnij->knij", weights, logs)
            length = np.linalg.norm(steps.reshape(len(steps), -1), axis=1).max()
            if length <= 1e-6 * spread:
                break
            roots, moved = spectral(centres, np.sqrt), moved + length
            centres = roots @ spectral(steps, np.exp) @ roots
            logs = logs_at(centres, X)
    return memberships.T


def beside_numpy(X: Matrices, k: int, fuzziness: float) -> tuple[float, float]:
    """Our time and NumPy's, from the same centroids to the same memberships."""
    sequences = X.reshape(len(X), -1, *X.shape[-2:])
    ours, our_time = timed(lambda: HPDKMeans(k, fuzziness=fuzziness, init=X[:k]).fit(X))
    peer, peer_time = timed(lambda: numpy_kmeans(sequences, sequences[:k], fuzziness))
    assert np.allclose(ours.memberships_, peer, atol=1e-3)
    return our_time, peer_time


def agreeing(
    ours: Callable[[], Any], peer: Callable[[], Any], tolerance: float = 1e-6
) -> tuple[float, float]:
    """The times of two calls that give the same array."""
    (found, our_time), (expected, peer_time) = timed(ours), timed(peer)
    assert np.allclose(found, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max())
    return our_time, peer_time


def means(X: Matrices, metric: str) -> tuple[float, float]:
    from pyriemann.geometry.mean import gmean, mean_poweuclid

    peer = partial(mean_poweuclid, X, 0.5)
    if metric in PEER_NAMES:
        peer = partial(gmean, X, metric=PEER_NAMES[metric])
    return agreeing(lambda: hpd.mean(X, metric=metric), peer)


def pairwise(X: Matrices, metric: str) -> tuple[float, float]:
    from pyriemann.geometry.distance import pairwise_distance

    return agreeing(
        lambda: hpd.pairwise_distances(X, metric=metric),
        lambda: pairwise_distance(X, metric=PEER_NAMES[metric]),
    )


def cells(times: tuple[float, float]) -> list[str]:
    return [duration(times[0]), duration(times[1]), f"{times[1] / times[0]:.1f}×"]


def single_distance(X: Matrices) -> tuple[float, float]:
    from pyriemann.geometry.distance import distance_riemann

    return agreeing(partial(hpd.distance, *X[:2]), partial(distance_riemann, *X[:2]))


def cell(ours: float, peer: float) -> str:
    return f"{duration(ours)} ({peer / ours:.1f}×)"


def inputs(separation: float) -> Iterator[tuple[Matrices, int]]:
    for subjects, d, is_complex, k in SIZES:
        yield wishart_clusters(subjects, d, is_complex, k, separation), k


def large_table() -> None:
    def row(X: Matrices) -> list[str]:
        times = clustering(X, 2), means(X, "riemannian"), single_distance(X)
        return [describe(X), *(cell(*pair) for pair in times)]

    print_table(
        [
            "Riemannian: time (faster than pyRiemann by)",
            "k-means, K = 2",
            "`mean`",
            "one `distance`",
        ],
        (row(wishart_clusters(*size, False, 2, SEPARATED)) for size in CONNECTOMES),
    )


def riemannian_table() -> None:
    print_table(
        ["Riemannian k-means", "clusters", "postclust", "pyRiemann", "faster by"],
        (
            [f"{describe(X)}, K = {k}", name, *cells(clustering(X, k))]
            for name, separation in [("overlapping", OVERLAPPING), ("separated", SEPARATED)]
            for X, k in inputs(separation)
        ),
    )


def metric_table(
    title: str, metrics: list[str], times: Callable[[Matrices, int, str], tuple[float, float]]
) -> None:
    print_table(
        [f"{title}: time (faster than pyRiemann by)", *metrics],
        (
            [describe(X), *(cell(*times(X, k, metric)) for metric in metrics)]
            for X, k in inputs(OVERLAPPING)
        ),
    )


def pairwise_table() -> None:
    def times(X: Matrices, _: int, metric: str) -> tuple[float, float]:
        return pairwise(X[:200] if metric in ("riemannian", "cholesky") else X, metric)

    metric_table("`pairwise_distances`", list(PEER_NAMES), times)
    print("\nThe riemannian and cholesky columns use the first 200 subjects, for pyRiemann's sake.")


def fuzzy_table() -> None:
    print_table(
        ["Fuzzy Riemannian k-means", "postclust", "batched NumPy", "faster by"],
        (
            [f"{describe(X)}, K = {k}", *cells(beside_numpy(X, k, 1.0 + 1 / X.shape[-1]))]
            for X, k in inputs(2 * SEPARATED)
        ),
    )
    print("\nThe fuzziness is 1 + 1/d, which keeps the centroids apart.")


def peak_memory(subjects: int, d: int, is_complex: bool, metric: str, fuzziness: float) -> None:
    """Print the time of one fit, and its extra peak memory as a multiple of the input (Linux)."""

    def kibibytes(key: str) -> int:
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith(key))

    X = wishart_clusters(min(subjects, 12_500), d, is_complex, 3, max(SEPARATED, d / 2))
    X = np.concatenate([X * (1 + index / 1000) for index in range(subjects // len(X))])
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")
    before, start = kibibytes("VmRSS"), time.perf_counter()
    HPDKMeans(3, metric, fuzziness).fit(X)
    seconds, extra = time.perf_counter() - start, 1024 * (kibibytes("VmHWM") - before)
    print(describe(X), duration(seconds), f"{extra / X.nbytes:.2f}×", sep=";", end="")


def memory_table() -> None:
    def row(size: tuple[int, int, bool], metric: str, fuzziness: float) -> list[object]:
        code = f"import hpd; hpd.peak_memory{(*size, metric, fuzziness)}"
        name, *figures = output_of(code).split(";")
        return [name, metric, f"{fuzziness:.3g}", *figures]

    sizes = [(10**6, 3, False), (10**6, 3, True), *((*size, False) for size in CONNECTOMES)]
    print_table(
        ["K = 3", "metric", "fuzziness", "time", "extra peak ÷ input"],
        (
            row(size, *method)
            for size in sizes
            for method in [("riemannian", 1), ("log-euclidean", 1), ("riemannian", 1 + 3 / size[1])]
        ),
    )


def sweep_rows() -> Iterator[Row]:
    """Shapes and options beyond the tables: (case, our seconds, peer, its seconds)."""
    from pyriemann.clustering import Kmeans

    def row(case: str, times: tuple[float, float], peer: str = "pyRiemann") -> Row:
        return case, times[0], peer, times[1]

    for subjects, d, is_complex, k in [
        (20, 2, False, 2),
        (20_000, 2, True, 3),
        (1000, 5, False, 20),
        (300, 13, True, 3),
        (150, 24, False, 5),
        (30, 100, False, 2),
    ]:
        X = wishart_clusters(subjects, d, is_complex, k, SEPARATED, seed=1)
        for metric in ("riemannian", "log-euclidean", "euclidean"):
            yield row(f"HPDKMeans, {metric}, {describe(X)}, K = {k}", clustering(X, k, metric))
        yield row(f"hpd.mean, {describe(X)}", means(X, "riemannian"))
        yield row(f"hpd.pairwise_distances, {describe(X[:100])}", pairwise(X[:100], "riemannian"))
        yield row(f"hpd.distance, {describe(X[:2])}", single_distance(X))
        ours, peer = HPDKMeans(k, init=X[:k]).fit(X), Kmeans(k, init=X[:k], max_iter=0).fit(X)
        peer.mdm_.covmeans_ = ours.cluster_centers_
        times = agreeing(partial(ours.predict, X), partial(peer.predict, X))
        yield row(f"HPDKMeans.predict, {describe(X)}, K = {k}", times)
    X = wishart_clusters(500, 13, False, 3, SEPARATED, seed=2)
    yield row(f"HPDKMeans, float32, {describe(X)}", clustering(X.astype(np.float32), 3))
    yield row(f"HPDKMeans, fuzziness 1.1, {describe(X)}", beside_numpy(X, 3, 1.1), "NumPy")
    X = np.stack([wishart_clusters(60, 5, True, 3, OVERLAPPING, seed) for seed in range(32)], 1)
    yield row(f"HPDKMeans, sequences of 32, {describe(X)}", beside_numpy(X, 3, 1.0), "NumPy")


TABLES: dict[str, Callable[[], None]] = {
    "riemannian": riemannian_table,
    "large": large_table,
    "flat": lambda: metric_table("k-means", list(PEER_NAMES)[1:], clustering),
    "mean": lambda: metric_table(
        "`mean`", [*PEER_NAMES, "root-euclidean"], lambda X, _, metric: means(X, metric)
    ),
    "pairwise": pairwise_table,
    "fuzzy": fuzzy_table,
    "memory": memory_table,
}

if __name__ == "__main__":
    run_parts(TABLES)

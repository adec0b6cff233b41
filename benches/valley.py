"""The time and memory of `from_labels`, beside one scikit-learn k-means fit.

python benches/valley.py [main] [sweep] [memory]
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from common import best_time, duration, gaussian_clusters, output_of, print_table, run_parts
from scipy import sparse

import postclust as pc

Job = Callable[[pc.Clusters], object]


def all_pairs(clusters: pc.Clusters) -> object:
    return clusters.test_pairs(), clusters.test_features()


def merge_and_markers(clusters: pc.Clusters) -> object:
    return clusters.test_pairs(), clusters.merge().test_features(b="rest")


def compare(name: str, X: Any, k: int, job: Job) -> list[str]:
    """The job is done on the labels that the peer finds."""
    from sklearn.cluster import KMeans

    peer = KMeans(k, random_state=0)
    theirs = best_time(lambda: peer.fit(X), 1)
    ours = best_time(lambda: job(pc.from_labels(X, peer.labels_)), 1)
    return [name, str(k), duration(ours), duration(theirs), f"{ours / theirs:.2f}"]


def cells(n: int, q: int, k: int, per_row: int, seed: int = 0) -> tuple[Any, Any]:
    """Sparse float32 rows like log counts, and their clusters. Each raises a few columns."""
    rng, band = np.random.default_rng(seed), q // per_row
    labels = rng.integers(k, size=n)
    # One entry in each band of columns, so that no row needs sorting.
    columns = (band * rng.random((n, per_row), np.float32) ** 3).astype(np.int32)
    values = 0.5 + rng.random((n, per_row), np.float32)
    marked = np.arange(per_row) % (2 * k) == labels[:, None]
    columns[marked & (values > 0.7)] = band - 1
    columns += band * np.arange(per_row, dtype=np.int32)
    starts = np.arange(n + 1, dtype=np.int64 if n * per_row >= 2**31 else np.int32) * per_row
    return sparse.csr_matrix((values.ravel(), columns.ravel(), starts), (n, q)), labels


HEADER = ["input", "K", "postclust", "scikit-learn's fit", "ratio"]


def main() -> None:
    cases = [(600, 10, 3, all_pairs), (100_000, 200, 8, all_pairs)]
    cases += [(1_000_000, 50, 50, merge_and_markers)]
    rows = (compare(f"{n:,} × {q}", gaussian_clusters(n, q, k), k, job) for n, q, k, job in cases)
    print_table(HEADER, rows)


def sweep() -> None:
    """All valleys, `merge` and every cluster's markers, on other shapes."""

    def inputs() -> Iterator[tuple[str, Any, int]]:
        rng = np.random.default_rng(0)
        yield "100 × 4", gaussian_clusters(100, 4, 3, 6), 3
        yield "5,000 × 20", gaussian_clusters(5000, 20, 6, 6), 6
        yield "1,000,000 × 2", gaussian_clusters(1_000_000, 2, 4), 4
        yield "10,000,000 × 2", gaussian_clusters(10_000_000, 2, 4), 4
        yield "50,000 × 30, many clusters", gaussian_clusters(50_000, 30, 150, 8), 150
        yield "50,000 × 10, noise", rng.normal(size=(50_000, 10)), 30
        X = rng.normal(size=(200_000, 20))
        X[:50, 0] += 60
        X[50:1050, 1] += 20
        yield "200,000 × 20, with clusters of 50 and 1,000", X, 3
        yield "500 × 50,000", gaussian_clusters(500, 50_000, 4, 60), 4
        X = gaussian_clusters(100_000, 200, 8, 6)
        yield "100,000 × 200, float32", X.astype(np.float32), 8
        yield "100,000 × 200, by columns", np.asfortranarray(X), 8
        X = cells(30_000, 14_000, 10, 700)[0]
        yield "30,000 × 14,000, CSR, 5%", X, 10
        yield "30,000 × 14,000, CSC, 5%", X.tocsc(), 10
        yield "200,000 × 100,000, CSR, 0.1%", cells(200_000, 100_000, 5, 100)[0], 5

    print_table(HEADER, (compare(*case, merge_and_markers) for case in inputs()))


def peak_bytes() -> int:
    """The most memory that this process has held, on Linux."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


def print_extra_memory(X: Any, labels: Any) -> None:
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    # This resets the peak, which making the input has raised.
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_bytes()
    merge_and_markers(pc.from_labels(X, labels))
    print(size, peak_bytes() - before, len(labels))


def blobs(n: int, q: int, k: int, dtype: str) -> tuple[Any, Any]:
    X = gaussian_clusters(n, q, k)
    from sklearn.cluster import MiniBatchKMeans

    return X.astype(dtype), MiniBatchKMeans(k, random_state=0).fit_predict(X)


def memory() -> None:
    inputs = {
        "100,000 × 200, float32, K = 8": "blobs(100_000, 200, 8, 'f4')",
        "1,000,000 × 50, K = 50": "blobs(1_000_000, 50, 50, 'f8')",
        "1,000,000 × 2, K = 4": "blobs(1_000_000, 2, 4, 'f8')",
        "50,000 × 14,000, CSR": "cells(50_000, 14_000, 10, 700)",
        "the same, CSC": "(found := cells(50_000, 14_000, 10, 700))[0].tocsc(), found[1]",
    }

    def row(name: str, code: str) -> list[str]:
        printed = output_of(f"from valley import *; print_extra_memory(*({code}))")
        size, extra, n = map(int, printed.split())
        return [name, f"{size / 1e6:.0f}", f"{extra / 1e6:.0f}", f"{(size + 500 * n) / 1e6:.0f}"]

    header = ["input", "its MB", "extra MB", "its size plus 500 bytes a row"]
    print_table(header, (row(*case) for case in inputs.items()))


if __name__ == "__main__":
    run_parts({part.__name__: part for part in [main, sweep, memory]})

"""What the default covariance costs a table: `python benches/covariance.py [part ...]`.

It is compared with one covariance from all rows, whose lines every pair shares.
"""

import resource
import time
import warnings

from common import duration, gaussian_clusters, output_of, print_table, run_parts

import postclust as pc

CASES = {
    "k-means, 700 × 765, K = 4": (pc.KMeans(4), (700, 765, 4, 8), {}),
    "the same, path": (pc.KMeans(4), (700, 765, 4, 8), {"conditioning": "path"}),
    "k-means, 20,000 × 40, K = 8": (pc.KMeans(8), (20_000, 40, 8, 6), {}),
    "the same, against the rest": (pc.KMeans(8), (20_000, 40, 8, 6), {"b": "rest"}),
    "Ward, 2,000 × 50, K = 5": (pc.AgglomerativeClustering(5), (2000, 50, 5), {}),
    "Ward, 100 × 1,500, K = 4": (pc.AgglomerativeClustering(4), (100, 1500, 4, 30), {}),
}


def measure(name, default):
    """The seconds of a fit with its table, and the peak memory of the process in MB."""
    warnings.simplefilter("ignore", pc.ConvergenceWarning)
    model, shape, options = CASES[name]
    X, times = gaussian_clusters(*shape), []
    while sum(times) < 1:
        start = time.perf_counter()
        cov = None
        if not default:
            cov = pc.estimate_covariance(X).matrix
            cov.flat[:: len(cov) + 1] *= 1.000001
        model.fit(X).test_features(cov=cov, **options)
        times.append(time.perf_counter() - start)
    return min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def tables():
    def row(name):
        code = "import covariance; print(*covariance.measure({!r}, {}))"
        ours, pooled = (
            [*map(float, output_of(code.format(name, d)).split())] for d in (True, False)
        )
        ratios = (f"{a / b:.2f}" for a, b in zip(ours, pooled, strict=True))
        return [name, duration(ours[0]), duration(pooled[0]), *ratios]

    header = ["table", "default", "one covariance", "time ratio", "peak memory ratio"]
    print_table(header, map(row, CASES))


if __name__ == "__main__":
    run_parts({"tables": tables})

"""How close the numerical route comes to the exact p-value, and to the exact interval.

Ward and k-means are given to `CustomClustering` as black boxes, with the default budget. Inputs
have 60 to 300 rows unless stated, from no clusters to clusters 30 standard deviations apart.

    python benches/numerical.py [cases per row]
"""

import sys
from itertools import product

import numpy as np
from common import gaussian_clusters, print_table
from scipy.cluster import hierarchy

import postclust as pc

SEPARATIONS = [0.0, 3.0, 5.0, 9.0, 30.0]
SMALL = [(60, 2), (150, 10), (300, 5)]
KMEANS = pc.KMeans(3, n_threads=1)
METHODS = {
    "Ward": (
        pc.AgglomerativeClustering(3),
        lambda X: hierarchy.fcluster(hierarchy.ward(X), 3, "maxclust"),
        SMALL,
    ),
    "k-means": (KMEANS, lambda X: KMEANS.fit(X).labels_, SMALL),
    "k-means, 2,000 rows": (
        KMEANS,
        lambda X: KMEANS.fit(X).labels_,
        [(2000, 2), (2000, 4), (2000, 8)],
    ),
}


def compare(name: str, feature: int | None, seed: int) -> tuple[float, ...]:
    """The error in p, its stated size, the exact log p, the reruns, and the interval's error."""
    estimator, method, shapes = METHODS[name]
    (n, q), separation = shapes[seed % len(shapes)], SEPARATIONS[seed % len(SEPARATIONS)]
    X = gaussian_clusters(n, q, 3, separation, seed)
    cov = 1.0 if seed % 2 else None
    # With three clusters, "rest" asks for all of them to reappear, as the exact tests do.
    exact = estimator.fit(X).test(0, "rest", feature, cov=cov, rtol=1e-6, budget=10**5)
    calls = []
    fit = pc.CustomClustering(lambda moved: calls.append(1) or method(moved)).fit(X)
    calls.clear()
    found = fit.test(int(fit.labels_[0]), "rest", feature, cov=cov)
    error = abs(np.expm1(min(found.log_pvalue - exact.log_pvalue, 100)))
    interval_error = np.nan
    if feature is not None:
        ends = np.array(exact.confidence_interval())
        interval_error = np.abs(found.confidence_interval() - ends).max() / np.ptp(ends)
    # `stderr` underflows with the p-value, where its share of it does not.
    return error, found._outcome.relative_error, exact.log_pvalue, len(calls), interval_error


def row(name: str, feature: int | None, cases: int) -> list[object]:
    results = np.array([compare(name, feature, seed) for seed in range(cases)])
    error, stated, log_p, calls, interval_error = results.T
    return [
        name,
        "mean vector" if feature is None else "one feature",
        f"{np.mean(error <= 0.02):.1%}",
        f"{np.mean(error <= 2 * stated):.1%}",
        f"{np.median(error):.2%}",
        f"{np.median(stated):.1%}",
        f"1e{log_p.min() / np.log(10):.0f}",
        f"{calls.max():.0f}",
        "" if feature is None else f"{np.mean(interval_error <= 0.02):.1%}",
    ]


if __name__ == "__main__":
    cases = int(sys.argv[1]) if len(sys.argv) > 1 else 150
    header = [
        f"black box, {cases} cases",
        "test",
        "p within 2%",
        "within 2 stderr",
        "median error",
        "median stderr",
        "least p",
        "most re-clusterings",
        "interval ends within 2% of its width",
    ]
    print_table(
        header, (row(name, feature, cases) for name, feature in product(METHODS, [None, 0]))
    )

"""k-means and its tests beside scikit-learn: `python benches/kmeans.py [part ...]`."""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import best_time, duration, gaussian_clusters, output_of, print_table, run_parts

import postclust as pc

SHAPES = [(150, 10, 3), (10_000, 50, 5), (100_000, 20, 5), (1_000_000, 50, 10)]
PBMC_ROWS = [291, 211, 104, 244]
Row = list[object]


def once(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def peak_bytes() -> int:
    # Unlike getrusage, this does not start from the parent's peak.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def peer(n_clusters: int, **options: Any) -> Any:
    from sklearn.cluster import KMeans

    return KMeans(n_clusters, **options)


def peer_from_rows(X: Any, rows: list[int], fit: pc.KMeans) -> float:
    """The time of scikit-learn's faster algorithm from the same rows, which must agree."""
    times = []
    for algorithm in ["lloyd", "elkan"]:
        model = peer(len(rows), init=X[rows], n_init=1, tol=0, algorithm=algorithm)
        times.append(best_time(lambda model=model: model.fit(X), 0.3))
        agreement = np.mean(model.labels_ == fit.labels_)
        assert agreement > 0.999, f"the labels agree on only {agreement:.2%} of the rows"
    return min(times)


def path_row(n: int, q: int, k: int, separation: float) -> Row:
    X, rows = gaussian_clusters(n, q, k, separation), list(range(k))
    fit = pc.KMeans(k, init=rows).fit(X)
    ours = best_time(
        lambda: pc.KMeans(k, init=rows).fit(X).test(0, 1, cov=1.0, conditioning="path")
    )
    theirs = peer_from_rows(X, rows, fit)
    clusters = "yes" if separation else "no"
    times = duration(ours), duration(theirs), f"{ours / theirs:.3f}"
    return [f"{n:,} × {q}, {k}", clusters, fit.n_iter_, *times]


def path(shapes: list[tuple[int, int, int]] = SHAPES[:3]) -> None:
    """A fit from given rows with one path test, against the same fit alone."""
    header = ["n × q, K", "clusters", "moves", "fit and test", "scikit-learn's fit", "ratio"]
    print_table(header, (path_row(*shape, gap) for shape in shapes for gap in [4.5, 0]))


def path_large() -> None:
    path(SHAPES[3:])


def path_edges() -> None:
    """The same on short data and on wide data."""
    path([(200, 8, 3), (3_000, 900, 4)])


def memory() -> None:
    """The peak memory that a fit and a test add, each in a fresh process."""

    def row(separation: float, default: bool) -> Row:
        code = f"import kmeans; print(kmeans.extra_memory({separation}, {default}))"
        extra = output_of(code)
        return [
            "default" if default else "path",
            "yes" if separation else "no",
            extra,
        ]

    cases = [(4.5, False), (0, False), (4.5, True)]
    header = ["1,000,000 × 50, 10", "clusters", "extra peak memory ÷ data"]
    print_table(header, (row(*case) for case in cases))


def extra_memory(separation: float, default: bool) -> str:
    warnings.simplefilter("ignore", pc.ConvergenceWarning)
    n, q, k = SHAPES[3]
    X = np.random.default_rng(0).standard_normal((n, q))
    X[np.arange(n), np.arange(n) % k] += separation / np.sqrt(2)
    before = peak_bytes()
    if default:
        pc.KMeans(k).fit(X).test(0, 1)
    else:
        pc.KMeans(k, init=list(range(k))).fit(X).test(0, 1, cov=1.0, conditioning="path")
    return f"{(peak_bytes() - before) / X.nbytes:.2f}"


def default() -> None:
    """The default fit with one default test, against the default fit alone, over several seeds."""

    def row(n: int, q: int, k: int) -> Row:
        X, seeds = gaussian_clusters(n, q, k), range(10 if n < 1e6 else 3)
        peer(k).fit(X[:100])
        ours = best_time(lambda: [pc.KMeans(k, random_state=s).fit(X).test(0, 1) for s in seeds])
        theirs = best_time(lambda: [peer(k, random_state=s).fit(X) for s in seeds], 0.1)
        times = duration(ours / len(seeds)), duration(theirs / len(seeds))
        return [f"{n:,} × {q}, {k}", *times, f"{ours / theirs:.2f}"]

    header = ["n × q, K", "default fit and test", "scikit-learn's default fit", "ratio"]
    print_table(header, (row(*shape) for shape in SHAPES))


def noise() -> None:
    """One default test where there are no clusters, against our own fit."""

    def row(n: int, q: int, k: int, n_init: int = 1) -> Row:
        ratios, loose, model = [], 0, pc.KMeans(k, n_init=n_init)
        for seed in range(60):
            if len(ratios) == (15 if n * q * n_init < 5e5 else 7):
                break
            if model.fit(X := gaussian_clusters(n, q, k, 0, seed)).converged_:
                fitting = best_time(partial(model.fit, X), 0.02, settle=False)
                result, testing = once(partial(model.test, 0, 1))
                ratios.append(testing / fitting)
                loose += "budget" in result.note
        spread = [f"{value:.1f}" for value in np.percentile(ratios, [50, 100])]
        return [f"{n:,} × {q}, {k}", n_init, len(ratios), *spread, loose]

    header = ["n × q, K", "n_init", "converged fits", "median test ÷ fit", "worst", "out of budget"]
    shapes = [(n, 10, 3) for n in [1_000, 3_000, 10_000, 100_000]]
    shapes += [(1_000, 50, 5), (3_000, 50, 5), (10_000, 50, 5)]
    print_table(header, [*(row(*shape) for shape in shapes), row(10_000, 10, 3, n_init=10)])
    peak = output_of("import kmeans; print(kmeans.peak_with_restarts())")
    print(f"\nPeak memory of a process that fits and tests 10,000 × 10 with n_init=10: {peak} MB")


def peak_with_restarts() -> int:
    pc.KMeans(3, n_init=10).fit(gaussian_clusters(10_000, 10, 3, 0)).test(0, 1)
    return peak_bytes() // 2**20


def comb() -> None:
    """Rejections at 5% and coverage at 95% on long data, with a known covariance."""

    def row(n: int, n_init: int, separation: float, runs: int) -> Row:
        outcomes = []
        for seed in range(runs):
            rng = np.random.default_rng([n, n_init, seed])
            means = separation / np.sqrt(2) * np.eye(10)[rng.integers(3, size=n)]
            fit = pc.KMeans(3, n_init=n_init, random_state=seed)
            labels = fit.fit(means + rng.standard_normal((n, 10))).labels_
            joint, single = fit.test(0, 1, cov=1.0), fit.test(0, 1, features=0, cov=1.0)
            low, high = single.confidence_interval()
            covered = low <= means[labels == 0, 0].mean() - means[labels == 1, 0].mean() <= high
            combed, plain = "comb" in joint.note, joint
            if combed and separation:
                plain = fit.test(0, 1, cov=1.0, rtol=0, budget=100)
            outcomes.append([combed, joint.pvalue, single.pvalue, covered, plain.pvalue <= 0.05])
        combed, *pvalues, covered, plain = np.transpose(outcomes)
        shares = [combed, *(p <= 0.05 for p in pvalues), covered]
        uniform = [f"{kstest(p, 'uniform').pvalue:.2f}" for p in pvalues]
        cells = [f"{np.mean(share):.1%}" for share in shares]
        return [
            f"{n:,}",
            n_init,
            separation,
            runs,
            *cells,
            *([f"{np.mean(plain):.1%}", ""] if separation else ["", ", ".join(uniform)]),
        ]

    from scipy.stats import kstest

    header = ["n", "n_init", "δ", "runs", "combed", "mean vector", "one feature", "covered"]
    cases = [(2_000, 1, 0, 2000), (2_000, 3, 0, 600), (6_000, 1, 0, 600), (20_000, 1, 0, 200)]
    cases += [(3_000, 1, 3, 2000), (3_000, 1, 4, 2000), (20_000, 1, 4, 300)]
    print_table(
        [*header, "mean vector, no comb", "Kolmogorov-Smirnov p"], (row(*case) for case in cases)
    )


def table_row(name: str, X: Any, k: int, rows: list[int] | None) -> Row:
    def table(**options: Any) -> pc.Table:
        return pc.KMeans(k, init=rows or "k-means++").fit(X).test_features(**options)

    start = {"init": X[rows], "n_init": 1, "tol": 0} if rows else {"random_state": 0}
    theirs = best_time(lambda: peer(k, **start).fit(X), 2.0)
    found, ours = once(table)
    # A table that takes long is timed once, and its intervals on a tenth of the features.
    some = {"features": slice(X.shape[1] // 10)} if ours > 10 else {}
    without = best_time(lambda: table(**some))
    intervals = best_time(lambda: table(confidence_level=0.95, **some))
    ours = ours if some else without
    loose = sum("budget" in note for note in found["note"])
    ratios = f"{ours / theirs:.0f}", f"{intervals / without:.2f}"
    return [name, f"{len(found):,}", duration(ours), duration(theirs), *ratios, loose]


TABLE_HEADER = [
    "data",
    "tests",
    "fit and table",
    "scikit-learn's fit",
    "ratio",
    "with intervals ÷ without",
    "not within rtol",
]


def pbmc() -> None:
    """Every pair and gene of scanpy's blood cells: time, and the markers of B against T cells."""
    import scanpy

    raw = scanpy.datasets.pbmc68k_reduced().raw
    X, genes = raw.X.toarray().astype(np.float64), list(raw.var_names)
    starts = {"given rows": PBMC_ROWS, "defaults": None}
    print_table(TABLE_HEADER, (table_row(f"pbmc, {k}", X, 4, rows) for k, rows in starts.items()))

    def power() -> Iterator[Row]:
        for name, rows in starts.items():
            fit = pc.KMeans(4, init=rows or "k-means++").fit(X)
            b_cells, t_cells = (
                fit.cluster_centers_[:, genes.index(g)].argmax() for g in ["CD79A", "CD3D"]
            )
            for conditioning in ["path", "labels"]:
                table = fit.test_features(b_cells, t_cells, conditioning=conditioning)
                found, marker = np.sum(table["adjusted_pvalue"] <= 0.05), genes.index("CD79A")
                yield [name, conditioning, found, f"{table['pvalue'][marker]:.2g}"]

    print_table(["start", "conditioning", "genes at 5% FDR", "p of CD79A"], power())


def table_large() -> None:
    X = gaussian_clusters(100_000, 200, 8)
    print_table(TABLE_HEADER, [table_row("100,000 × 200, 8", X, 8, None)])


def quality() -> None:
    """The mean inertia of the default fit as a share of scikit-learn's, over 100 seeds."""
    from sklearn import datasets

    def row(name: str, X: Any, k: int) -> Row:
        ours = [pc.KMeans(k, random_state=seed).fit(X).inertia_ for seed in range(100)]
        theirs = [peer(k, random_state=seed).fit(X).inertia_ for seed in range(100)]
        ratio = np.mean(ours) / np.mean(theirs)
        error = np.hypot(np.std(ours), np.std(theirs)) / 10 / np.mean(theirs)
        return [name, k, f"{ratio:.3f} ± {error:.3f}"]

    cases = [
        ("iris", datasets.load_iris().data, 3),
        ("wine", datasets.load_wine().data, 3),
        ("breast cancer", datasets.load_breast_cancer().data, 6),
        ("digits", datasets.load_digits().data, 10),
        ("Gaussian, 2,000 × 20", gaussian_clusters(2000, 20, 8), 8),
        ("Gaussian grid, 2,000 × 2", gaussian_clusters(2000, 2, 25, 6), 25),
        ("no clusters, 2,000 × 5", gaussian_clusters(2000, 5, 4, 0), 4),
    ]
    print_table(["data", "K", "inertia ÷ scikit-learn's"], (row(*case) for case in cases))


PARTS = [path, path_large, path_edges, memory, default, noise, comb, pbmc, table_large, quality]

if __name__ == "__main__":
    warnings.simplefilter("ignore", pc.ConvergenceWarning)
    run_parts({part.__name__: part for part in PARTS})

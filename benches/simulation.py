"""Speed of simulation studies, and of importing the package.

python benches/simulation.py [replicates] [workers] [drawing] [importing]
"""

import time

import numpy as np
from common import best_time, duration, gaussian_clusters, output_of, print_table, run_parts

import postclust as pc
from postclust.simulate import matrix_normal, stream, study

MEAN = np.repeat(4.5 / np.sqrt(2) * np.eye(3, 10), 50, axis=0)


def replicate(rng):
    X = matrix_normal(MEAN, random_state=rng)
    fit = pc.KMeans(3, init="random", random_state=rng).fit(X)
    return {"pvalue": fit.test(0, 1, cov=1.0, conditioning="path").pvalue}


def seconds(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def replicates(count=10_000):
    """A whole study, beside scikit-learn only fitting data that are already drawn."""
    from sklearn.cluster import KMeans

    samples = [matrix_normal(MEAN, random_state=stream(number)) for number in range(count)]
    for X in samples[:20]:
        theirs = KMeans(3, init=X[[0, 50, 100]], n_init=1, tol=0).fit(X)
        assert np.array_equal(theirs.labels_, pc.KMeans(3, init=[0, 50, 100]).fit(X).labels_)

    def fits(algorithm, some):
        for X in some:
            KMeans(3, init="random", n_init=1, tol=0, algorithm=algorithm, random_state=0).fit(X)

    faster = min(["lloyd", "elkan"], key=lambda name: best_time(lambda: fits(name, samples[:100])))
    theirs = seconds(lambda: fits(faster, samples))[0]
    ours = best_time(lambda: study(replicate, count))
    print_table(
        ["150 × 10, K = 3", "draw, fit and path test", "scikit-learn's fits", "ratio"],
        [[f"{count:,} replicates", duration(ours), duration(theirs), f"{ours / theirs:.3f}"]],
    )


def workers(count=150_000):
    """A long study, with the time to start the workers included."""
    one, expected = seconds(lambda: study(replicate, count, n_jobs=1))
    two, table = seconds(lambda: study(replicate, count, n_jobs=2))
    assert np.array_equal(table["pvalue"], expected["pvalue"])
    print_table(
        ["replicates", "one worker", "two workers", "speed-up"],
        [[f"{count:,}", duration(one), duration(two), f"{one / two:.2f}"]],
    )


def drawing():
    """Ten times the rows, for each structured row covariance."""
    sizes = [10_000, 100_000, 1_000_000]

    def cell(n, form):
        mean, row_cov = gaussian_clusters(n, 10, 3), form(n)
        return duration(best_time(lambda: matrix_normal(mean, 1.0, row_cov), 0.2))

    forms = {
        "independent": lambda n: None,
        "compound symmetric": lambda n: pc.CompoundSymmetry(1.0, 0.5),
        "AR(1)": lambda n: pc.AR1(0.9),
        "variances": lambda n: np.linspace(1, 2, n),
    }
    rows = ([name, *(cell(n, form) for n in sizes)] for name, form in forms.items())
    print_table(["`matrix_normal` rows", *(f"{n:,} × 10" for n in sizes)], rows)


def importing():
    """In fresh interpreters that may cache bytecode, as an installed package does."""
    code = (
        "import sys; sys.dont_write_bytecode = False; from time import perf_counter as now; "
        "a = now(); import numpy; b = now(); import postclust; print(b - a, now() - b)"
    )
    runs = [output_of(code).split() for _ in range(15)]
    numpy, ours = np.median(np.array(runs, dtype=float), axis=0)
    print_table(
        ["`import numpy`", "then `import postclust`"],
        [[duration(numpy), duration(ours)]],
    )


if __name__ == "__main__":
    run_parts({part.__name__: part for part in [replicates, workers, drawing, importing]})

"""Threads, instruction sets, processes, interrupts and memory."""

import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from matrices import wishart
from support import assert_same_at_every_simd_level, blobs, output_of

import postclust as pc

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and getrusage")
SHAPES = [(30_000, 6), (400, 120)]
TREES = ["ward", "single", "average"]
MATRIX_METHODS = [("riemannian", 1.0), ("cholesky", 1.0), ("euclidean", 1.3)]
# Starts the code for a fresh interpreter.
PRELUDE = "from test_runtime import *\n"


def everything(shape, n_threads=None):
    X = blobs(np.random.default_rng(0), *shape, 4, separation=7)
    fit = pc.KMeans(4, n_init=2, n_threads=n_threads).fit(X)
    table = fit.test_features(0, 1, slice(6), confidence_level=0.95)
    pairs = fit.test_pairs(row_cov=pc.AR1(0.3), conditioning="path")
    numbers = [fit.labels_, fit.cluster_centers_, fit.inertia_, fit.test(0, 1).truncation]
    numbers += [table["log_pvalue"], table["ci_low"], pairs["log_pvalue"]]
    return [np.asarray(values).tobytes() for values in numbers]


@pytest.mark.parametrize("shape", SHAPES)
def test_results_are_bit_identical_for_any_thread_count(shape):
    assert everything(shape, 1) == everything(shape, 2) == everything(shape, 8)


def labels_and_pvalues():
    rng = np.random.default_rng(1)
    for shape in [(2000, 3), (100, 130), (700, 30)]:
        X = blobs(rng, *shape, 4)
        for data in [X, np.round(X)]:
            fit = pc.KMeans(9, n_init=2).fit(data)
            print(fit.labels_.tolist(), f"{fit.test(0, 1, cov=1.0, budget=3).pvalue:.2g}")


def test_every_instruction_set_gives_the_same_labels():
    assert_same_at_every_simd_level(PRELUDE + "labels_and_pvalues()")


def other_fits(n, n_threads=2):
    """A fit for each other way of finding a set."""
    rng = np.random.default_rng(3)
    X, matrices = blobs(rng, n, 6, separation=12), wishart(rng, n, 2, True, 2, 2.0, df=30)
    trees = [pc.AgglomerativeClustering(3, name, n_threads=n_threads) for name in TREES]
    models = [pc.HPDKMeans(2, *method, n_threads=n_threads) for method in MATRIX_METHODS]
    custom = pc.CustomClustering(pc.KMeans(n_threads=n_threads))
    return [model.fit(X) for model in [*trees, custom]] + [model.fit(matrices) for model in models]


def pvalues(fits):
    return [fit.test_features(0, 1, [0, 1], budget=20)["log_pvalue"].tolist() for fit in fits]


def other_pvalues(n_threads):
    return pvalues(other_fits(1000, n_threads))


def test_other_methods_are_bit_identical_for_any_thread_count():
    assert other_pvalues(1) == other_pvalues(2) == other_pvalues(8)


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize("method", [pytest.param("fork", marks=posix), "spawn"])
def test_child_processes_work_after_the_parent_used_threads(method):
    expected, fits = everything(SHAPES[0], 2), other_fits(1000)
    others = pvalues(fits)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply_async(everything, (SHAPES[0], 2)).get(timeout=300) == expected
        assert pool.apply_async(other_pvalues, (2,)).get(timeout=300) == others
        assert pool.apply_async(pvalues, (fits,)).get(timeout=300) == others


@pytest.mark.parametrize("shape", [(5000, 6), (300, 300)])
def test_python_threads_can_share_a_fit(shape):
    X = blobs(np.random.default_rng(2), *shape, separation=6)
    shared, alone = pc.KMeans(n_threads=2).fit(X), pc.KMeans().fit(X)
    with ThreadPoolExecutor(4) as pool:
        tables = list(pool.map(lambda _: shared.test_features(0, 1), range(4)))
    for table in tables:
        np.testing.assert_array_equal(table["pvalue"], alone.test_features(0, 1)["pvalue"])


def test_python_threads_can_share_the_fits_of_other_methods():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(pvalues, [other_fits(1000)] * 4)) == [other_pvalues(1)] * 4


def test_python_threads_can_estimate_covariances_from_one_fit():
    fit = pc.KMeans(2).fit(blobs(np.random.default_rng(4), 1000, 300, 2, separation=30))

    def pvalue(cov):
        return fit.test(0, 1, features=0, cov=cov, conditioning="path").pvalue

    forms = [None, "isotropic"]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(pvalue, forms * 50)) == list(map(pvalue, forms)) * 50


INTERRUPT = """
import signal
signal.signal(signal.SIGALRM, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(20_000, 10))
fit = pc.KMeans(max_iter=10_000, n_threads=2).fit(X)
before = fit.test(0, 1, conditioning="path").pvalue
# Each of these would take many minutes.
for work in [
    lambda: fit.set_params(n_clusters=50, n_init=10_000).fit(X),
    lambda: fit.test_features(rtol=0, budget=10**9),
    lambda: fit.test_pairs(rtol=0, budget=10**9),
]:
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        work()
    except KeyboardInterrupt:
        print(fit.test(0, 1, conditioning="path").pvalue == before)
"""


@posix
def test_an_interrupt_stops_long_work_and_leaves_the_fit_usable():
    assert output_of(PRELUDE + INTERRUPT).split() == ["True"] * 3


INTERRUPT_OTHERS = """
import signal
signal.signal(signal.SIGALRM, signal.default_int_handler)
tree, *_, matrix_fit, _, _ = fits = other_fits(1000)
before, rng = pvalues(fits), np.random.default_rng(0)
X, matrices = rng.normal(size=(1_000_000, 6)), wishart(rng, 5000, 8)
# Each of these would take many seconds.
for work in [
    lambda: tree.test_features(row_cov=pc.AR1(0.5), rtol=0, budget=10**6),
    lambda: matrix_fit.test_features(rtol=0, budget=10**6),
    lambda: tree.fit(X),
    lambda: tree.set_params(linkage="single").fit(X),
    lambda: matrix_fit.set_params(n_clusters=20, n_init=10_000).fit(matrices),
    lambda: matrix_fit.set_params(fuzziness=1.1).fit(matrices),
    lambda: pc.hpd.pairwise_distances(matrices, matrices),
]:
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        work()
    except KeyboardInterrupt:
        print(pvalues(fits) == before)
"""


@posix
def test_an_interrupt_stops_other_methods_and_leaves_their_fits_usable():
    assert output_of(PRELUDE + INTERRUPT_OTHERS).split() == ["True"] * 7


GROWTH = """
import resource
X = blobs(np.random.default_rng(0), 30, 3)
peaks = []
for calls in [5_000, 100_000]:
    for _ in range(calls):
        pc.KMeans(init="random").fit(X).test(0, 1, conditioning="path").truncation
    peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
print(peaks[1] / peaks[0])
"""


@posix
def test_memory_stays_flat_over_many_calls():
    assert float(output_of(PRELUDE + GROWTH)) < 1.02


GROWTH_OF_OTHERS = """
def resident_bytes():
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
sizes = []
for rounds in [100, 500]:
    for _ in range(rounds):
        pvalues(other_fits(20, 1))
    sizes.append(resident_bytes())
print((sizes[1] - sizes[0]) / rounds)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat_for_other_methods():
    # Any one fit's data take more than this.
    assert float(output_of(PRELUDE + GROWTH_OF_OTHERS)) < 600

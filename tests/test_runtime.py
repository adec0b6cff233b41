"""Threads, instruction sets, processes, interrupts and memory."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import blobs

import postclust as pc

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and getrusage")
SHAPES = [(30_000, 6), (400, 120)]


def run(code, **variables):
    """What a fresh interpreter prints, with this module's names in scope."""
    command = [sys.executable, "-c", f"from test_runtime import *\n{code}"]
    options = {"cwd": Path(__file__).parent, "env": os.environ | variables, "timeout": 300}
    return subprocess.check_output(command, text=True, **options)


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
            print(fit.labels_.tolist(), f"{fit.test(0, 1, budget=3).pvalue:.2g}")


def test_every_instruction_set_gives_the_same_labels():
    levels = ["widest", "avx2", "baseline"]
    assert len({run("labels_and_pvalues()", POSTCLUST_SIMD=level) for level in levels}) == 1


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize("method", [pytest.param("fork", marks=posix), "spawn"])
def test_child_processes_work_after_the_parent_used_threads(method):
    expected = everything(SHAPES[0], 2)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply_async(everything, (SHAPES[0], 2)).get(timeout=300) == expected


@pytest.mark.parametrize("shape", [(5000, 6), (300, 300)])
def test_python_threads_can_share_a_fit(shape):
    X = blobs(np.random.default_rng(2), *shape, separation=6)
    shared, alone = pc.KMeans(n_threads=2).fit(X), pc.KMeans().fit(X)
    with ThreadPoolExecutor(4) as pool:
        tables = list(pool.map(lambda _: shared.test_features(0, 1), range(4)))
    for table in tables:
        np.testing.assert_array_equal(table["pvalue"], alone.test_features(0, 1)["pvalue"])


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
    assert run(INTERRUPT).split() == ["True"] * 3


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
    assert float(run(GROWTH)) < 1.02

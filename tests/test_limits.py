"""Each size limit refuses before it allocates: the calls run under a cap on memory and time."""

import sys

import pytest
from support import output_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space")

PRELUDE = """
import resource, numpy as np, postclust as pc
from scipy import sparse
rng = np.random.default_rng(0)
tall, wide = rng.normal(size=(50_000, 2)), rng.normal(size=(200, 30_000))
tall_fit, wide_fit = pc.KMeans(2).fit(tall), pc.KMeans(100, max_iter=99).fit(wide)
matrices = np.arange(1.0, 50_001).reshape(-1, 1, 1)
huge = lambda *shape: np.broadcast_to(1.0, shape)
# On top of what is mapped, since the allocator reserves address space that it does not use.
cap = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize() + 2**28
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
"""
# Each call, and a word of the way out that its error gives.
PAST_A_LIMIT = {
    "pc.AgglomerativeClustering(3, 'complete').fit(tall)": "Ward",
    "pc.AgglomerativeClustering(3, 'average').fit(tall)": "sqeuclidean",
    "pc.KMeans().fit(sparse.eye_array(50_000, format='csr'))": "fewer columns",
    "pc.CustomClustering(len).fit(sparse.eye_array(50_000, format='csr'))": "fewer columns",
    "tall_fit.test(0, 1, row_cov=huge(50_000, 50_000))": "AR1",
    "wide_fit.test(0, 1)": "test_features",
    "wide_fit.test(0, 1, cov=1.0, conditioning='path').cov": "features=",
    "wide_fit.test_features()": "fewer pairs",
    "pc.HPDKMeans(40_000).fit(matrices)": "fewer clusters",
    "pc.HPDKMeans().fit(huge(3, 1025, 1025))": "select channels",
    "pc.hpd.mean(huge(10**6, 100, 100))": "fewer matrices",
    "pc.hpd.pairwise_distances(matrices)": "a part of As",
    "pc.hpd.distance(matrices[:20_000, None], matrices[:20_000])": "pairwise_distances",
    "pc.simulate.matrix_normal(huge(10**6, 10**4))": "fewer rows",
    "pc.simulate.study(print, 10**8)": "smaller studies",
}
PAST_THE_CAP = {
    "pc.AgglomerativeClustering(3, 'complete').fit(tall[:30_000])": "Ward",
    "pc.KMeans().fit(huge(10**6, 10**4))": "fewer rows",
    "pc.hpd.pairwise_distances(matrices[:20_000])": "a part of As",
}


@pytest.mark.parametrize(
    ("calls", "error"), [(PAST_A_LIMIT, "ValueError"), (PAST_THE_CAP, "MemoryError")]
)
def test_large_work_is_refused_under_a_cap(calls, error):
    attempts = (f"try: {call}\nexcept {error} as error: print(error)\n" for call in calls)
    messages = output_of(PRELUDE + "".join(attempts), OMP_NUM_THREADS="1").splitlines()
    for (call, way_out), message in zip(calls.items(), messages, strict=True):
        assert way_out in message, call


LONG_SEARCH = """
import numpy as np, postclust as pc
pc.KMeans(3, n_init=10).fit(np.random.default_rng(0).normal(size=(10_000, 10))).test(0, 1)
print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])
"""


def test_a_long_search_with_restarts_needs_little_memory():
    assert int(output_of(LONG_SEARCH)) < 300_000  # kilobytes, with Python and NumPy


SEARCH_UNDER_CAPS = """
import resource, numpy as np, postclust as pc
X = np.random.default_rng(0).normal(size=(600_000, 10))
X[::2, 0] += 12
for spare in [200, 50, 40, 30, 20]:
    fit = pc.KMeans(2).fit(X)
    cap = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize() + spare * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (cap, resource.RLIM_INFINITY))
    try:
        outcome = fit.test(0, 1, cov=1.0).log_pvalue
    except MemoryError:
        outcome = "refused"
    resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
    print(outcome)
print(fit.test(0, 1, cov=1.0).log_pvalue)
"""


def test_a_search_that_runs_out_of_memory_raises_and_leaves_the_fit_usable():
    # The allocator would otherwise hold a gigabyte in reserve, out of the cap's reach.
    variables = {"OMP_NUM_THREADS": "1", "MIMALLOC_ARENA_RESERVE": "0"}
    *capped, free = output_of(SEARCH_UNDER_CAPS, **variables).split()
    assert set(capped) == {"refused", free}

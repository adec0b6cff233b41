"""`from_labels` on Dask arrays: the passes it makes, and a cluster whose workers die."""

import os

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client, KilledWorker, LocalCluster
from scipy import sparse
from support import blobs

import postclust as pc

X = np.maximum(blobs(np.random.default_rng(0), 600, 40, separation=12), 0)
LABELS = pc.KMeans(3).fit_predict(X)
KINDS = [X, sparse.csr_array(X)]


def markers(matrix):
    return pc.from_labels(matrix, LABELS).test_features(b="rest").to_pandas()


def assert_right(table):
    pd.testing.assert_frame_equal(table, markers(X), rtol=1e-5, atol=1e-8)


def chunked(matrix, rows, visit=None):
    """`visit` is called with a block's number whenever it is read."""
    array = da.from_array(matrix, chunks=(rows, -1), asarray=False)
    if visit is None:
        return array
    return array.map_blocks(lambda block, block_id: visit(block_id[0]) or block, meta=array._meta)


@pytest.mark.parametrize("matrix", KINDS, ids=["dense", "sparse"])
def test_small_and_empty_chunks_are_read_three_times(matrix):
    reads = []
    with dask.config.set(scheduler="synchronous"):
        assert_right(markers(chunked(matrix, (0, *[7] * 85, 5, 0), lambda k: reads.append(k))))
    assert {reads.count(block) for block in range(2, 87)} == {3}


def test_a_cluster_whose_workers_die(tmp_path):
    def dying_at(fatal_reads):
        log = tmp_path / f"reads before {fatal_reads[0]}"

        def visit(block):
            if block == 2:
                with log.open("a") as file:
                    file.write("x")
                if log.stat().st_size in fatal_reads:
                    os._exit(1)

        return chunked(KINDS[1], 150, visit), log

    with dask.config.set({"distributed.scheduler.allowed-failures": 1}):
        options = {"host": "127.0.0.1", "threads_per_worker": 1, "dashboard_address": None}
        cluster = LocalCluster(n_workers=1, **options)
    # Otherwise the cluster gives up on a worker that is down 15 s after any of its deaths.
    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with patient, cluster, Client(cluster):
        # The third read is in the pass that sums the features.
        matrix, log = dying_at([3])
        assert_right(markers(matrix))
        assert log.stat().st_size > 3
        with pytest.raises(KilledWorker):
            markers(dying_at(range(2, 100))[0])


def test_a_cluster_with_no_workers_left_is_an_error(monkeypatch):
    monkeypatch.setattr("postclust._input.source._PATIENCE_SECONDS", 0.1)
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with LocalCluster(n_workers=1, processes=False, **options) as cluster, Client(cluster):
        clusters = pc.from_labels(chunked(KINDS[1], 150), LABELS)
        cluster.sync(cluster.workers[0].close)
        with pytest.raises(TimeoutError, match=r"no worker.*no-workers-timeout"):
            clusters.test_features()

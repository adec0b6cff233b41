"""`find_markers` on existing labels, beside scanpy's `rank_genes_groups`, which tests no valleys.

python benches/markers.py [pbmc] [medium] [large] [disk]

`pbmc` downloads scanpy's pbmc3k, unless PBMC3K names an h5ad file of its counts. `disk` writes a
temporary file of 14 GB.
"""

import os
import tempfile
import time
import warnings
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from common import best_time, duration, output_of, print_table, run_parts
from scipy import sparse

import postclust as pc

GENES, TYPES, POOL, SEGMENTS = 14_000, 10, 400, 10
SHARES = np.array([25, 18, 15, 12, 10, 8, 6, 3, 2, 1]) / 100
HEADER = ["cells × genes", "clusters", "`find_markers`", "scanpy's test", "its time", "ratio"]


class Tissue:
    """Log counts of ten cell types, with about 850 genes seen in a cell, as in pbmc3k.

    Drawing every count would take minutes. So each tenth of a cell's genes is copied from one of
    a few hundred drawn cells of its type.
    """

    def __init__(self) -> None:
        self.rng = rng = np.random.default_rng(0)
        rates = rng.lognormal(-3.9, 1.7, GENES) * np.ones((TYPES, 1))
        raised = rng.random(rates.shape) < 0.01
        rates[raised] = 4 * rates[raised] + 0.2
        variable = np.argsort(-np.ptp(rates, axis=0) - 1e-6 * rates[0])[:2000]
        self.var = pd.DataFrame(index=[f"gene{j}" for j in range(GENES)])
        self.var["highly_variable"] = np.isin(np.arange(GENES), variable)
        self.pools = []
        for part in np.split(rates, SEGMENTS, axis=1):
            counts = rng.poisson(np.repeat(part, POOL, axis=0))
            scales = rng.lognormal(0, 0.2, (len(counts), 1))
            self.pools.append(sparse.csr_matrix(np.log1p(counts * scales), dtype=np.float32))

    def types(self, n: int) -> np.ndarray:
        return self.rng.choice(TYPES, n, p=SHARES)

    def counts(self, types: np.ndarray) -> sparse.csr_matrix:
        picks = types * POOL + self.rng.integers(POOL, size=(SEGMENTS, len(types)))
        return sparse.hstack([pool[rows] for pool, rows in zip(self.pools, picks, strict=True)])

    def cells(self, types: np.ndarray, X: sparse.csr_matrix | None) -> anndata.AnnData:
        labels = pd.Categorical.from_codes(types, [f"type {k}" for k in range(TYPES)])
        obs = pd.DataFrame({"leiden": labels}, index=np.arange(len(types)).astype(str))
        return anndata.AnnData(X, obs, self.var)


def beside_scanpy(adata: anndata.AnnData, method: str) -> None:
    import scanpy as sc

    def theirs() -> None:
        sc.tl.rank_genes_groups(adata, "leiden", method=method, key_added="theirs")

    def ours() -> None:
        pc.find_markers(adata, "leiden")

    with warnings.catch_warnings(action="ignore"):
        # scanpy compiles its kernels at the first call.
        theirs()
        times = best_time(ours, 2), best_time(theirs, 2)
    shared = []
    for group in adata.obs["leiden"].cat.categories:
        mine, other = (
            sc.get.rank_genes_groups_df(adata, group, key=key).set_index("names")["logfoldchanges"]
            for key in ["rank_genes_groups", "theirs"]
        )
        np.testing.assert_allclose(mine[other.index[:50]], other[:50], rtol=1e-3)
        shared.append(np.isin(mine.index[:20], other.index[:50]).mean())
    assert np.mean(shared) > 0.7, shared
    shape = f"{adata.n_obs:,} × {adata.n_vars:,}"
    ratio = f"{times[0] / times[1]:.2f}"
    print_table(
        HEADER, [[shape, len(shared), duration(times[0]), method, duration(times[1]), ratio]]
    )


def pbmc() -> None:
    import scanpy as sc

    adata = sc.read_h5ad(os.environ["PBMC3K"]) if "PBMC3K" in os.environ else sc.datasets.pbmc3k()
    sc.pp.filter_genes(adata, min_cells=3)
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000)
    if "leiden" not in adata.obs:
        sc.pp.pca(adata, 30)
        sc.pp.neighbors(adata)
        sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
    beside_scanpy(adata, "wilcoxon")


def simulated(n: int) -> None:
    tissue = Tissue()
    types = tissue.types(n)
    beside_scanpy(tissue.cells(types, tissue.counts(types)), "t-test")


def medium() -> None:
    simulated(50_000)


def large() -> None:
    simulated(500_000)


def write_cells(path: Path, n: int, step: int = 50_000) -> None:
    import h5py

    tissue = Tissue()
    types = tissue.types(n)
    tissue.cells(types, None).write_h5ad(path)
    with h5py.File(path, "a") as file:
        options = {"indptr_dtype": np.int64}
        anndata.io.write_elem(file, "X", tissue.counts(types[:step]), dataset_kwargs=options)
        for start in range(step, n, step):
            anndata.io.sparse_dataset(file["X"]).append(tissue.counts(types[start : start + step]))


def read_cells(path: str, workers: int) -> None:
    """Print the seconds, the sum of the processes' peak bytes, and a digest of the answer."""

    def peak() -> int:
        status = Path("/proc/self/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

    def timed(adata: anndata.AnnData) -> tuple[float, float]:
        start = time.perf_counter()
        table = pc.find_markers(adata, "leiden")
        return time.perf_counter() - start, np.nansum(np.abs(table["statistic"]))

    if not workers:
        print(*timed(anndata.read_h5ad(path, backed="r")), peak())
        return
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        client.run(exec, "import anndata, postclust")
        results = timed(anndata.experimental.read_lazy(path))
        print(*results, peak() + sum(client.run(peak).values()))


def disk(n: int = 2_000_000) -> None:
    rows, digests = [], []
    with tempfile.TemporaryDirectory() as folder:
        write_cells(path := Path(folder) / "cells.h5ad", n)
        for workers, name in enumerate(["backed", "lazy, 1 Dask worker", "lazy, 2 Dask workers"]):
            code = f"import markers; markers.read_cells({str(path)!r}, {workers})"
            seconds, digest, peak = map(float, output_of(code).split())
            rows.append([name, duration(seconds), f"{peak / 1e9:.2f} GB"])
            digests.append(digest)
    np.testing.assert_allclose(digests, digests[0], rtol=1e-5)
    print_table([f"{n:,} cells on disk", "time", "peak memory of all processes"], rows)


if __name__ == "__main__":
    run_parts({part.__name__: part for part in [pbmc, medium, large, disk]})

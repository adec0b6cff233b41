"""The error rates of the default test: `python benches/calibration.py [part ...]`.

Each family of designs.py is a part, crossed with k-means, every linkage and matrix clustering.
`control` needs single-cell counts: set PBMC3K to an .h5ad file, or let scanpy download them.
RUNS sets the runs for each cell of k-means (1,000); slower methods get a share of that.
"""

import os
import warnings
from collections import defaultdict
from functools import partial

import numpy as np
from common import print_table, run_parts
from designs import DESIGNS, FAMILIES, LEVEL, LINKAGES, MEASURES, METHODS, errors
from scipy import stats

import postclust as pc

RUNS = int(os.environ.get("RUNS", 1000))
GROUPS = {"k-means": METHODS[:1], "linkages": LINKAGES, "matrices": METHODS[-2:]}
# Tables take many tests each, so only one run in this many has one.
TABLE_EVERY = 5


def runs_for(design, method):
    case = DESIGNS[design](np.random.default_rng(0))
    reclusters = method == "riemannian" or (method in LINKAGES and case.row_cov is not None)
    share = 1 if method == "k-means" else 1 / 100 if reclusters else 1 / 4
    runs = int(RUNS * share / max(case.noise.size / 4000, 1))
    return 0 if reclusters and case.noise.size > 4000 else runs


def outcomes(design, method):
    """For each measure, what went wrong in each run."""
    rng, found = np.random.default_rng([*f"{design}{method}".encode()]), defaultdict(list)
    for run in range(runs_for(design, method)):
        measures = [m for m in MEASURES if m != "FDR" or run % TABLE_EVERY == TABLE_EVERY - 1]
        for measure, error in errors(rng, design, method, measures).items():
            found[measure].append(float(error))
    return found


def is_high(values):
    return stats.binom.sf(np.ceil(sum(values)) - 1, len(values), LEVEL) < 0.001


def family(name):
    """Percentages, with the methods of a group pooled. Any single method too high is listed."""
    high = []

    def rows():
        for design in FAMILIES[name]:
            cells = {method: outcomes(design, method) for method in METHODS}
            high.extend(
                f"{design}, {method}, {measure}: {np.mean(values):.1%} of {len(values)}"
                for method, found in cells.items()
                for measure, values in found.items()
                if is_high(values)
            )
            pooled = [
                [[value for method in group for value in cells[method][m]] for m in MEASURES]
                for group in GROUPS.values()
            ]
            rates = [
                [f"{100 * np.mean(v):.1f}" if len(v) >= 40 else "–" for v in g] for g in pooled
            ]
            yield [design, *(" / ".join(group) for group in rates)]

    print(f"\n{name}: % of errors, as {' / '.join(MEASURES)}")
    print_table(["design", *GROUPS], rows())
    print("\nAbove 5% by more than chance:", *high or ["none"], sep="\n  ")


def control():
    """Real cells, in which 150 variable genes are permuted within the monocytes."""
    import scanpy

    path = os.environ.get("PBMC3K")
    adata = scanpy.read_h5ad(path) if path else scanpy.datasets.pbmc3k()
    scanpy.pp.normalize_total(adata)
    scanpy.pp.log1p(adata)
    scanpy.pp.highly_variable_genes(adata, n_top_genes=500)
    marker = adata[:, ["LYZ", "CST3", "FCGR3A", "LST1"]].X.toarray()
    X = adata[:, adata.var["highly_variable"]].X.toarray().astype(np.float64)
    labels = pc.KMeans(6, n_init=10).fit(X).labels_
    scores = [marker[labels == k].mean() for k in range(6)]
    monocytes = [np.flatnonzero(labels == k) for k in np.argsort(scores)[-2:]]
    others = np.setdiff1d(range(len(X)), np.concatenate(monocytes))

    def run(seed):
        rng = np.random.default_rng(seed)
        kept = np.concatenate([rng.choice(rows, 80, replace=False) for rows in monocytes])
        Y, genes = X[np.r_[kept, others]], rng.choice(X.shape[1], 150, replace=False)
        Y[:160, genes] = rng.permuted(Y[:160, genes], axis=0)
        fit = pc.KMeans(6, random_state=seed).fit(Y)
        a, b = (int(np.bincount(half).argmax()) for half in np.split(fit.labels_[:160], 2))
        # The genes are null only between clusters of those cells alone.
        if a == b or np.isin(fit.labels_[160:], [a, b]).sum() > 5:
            return None
        table = fit.test_features(a, b, genes)
        return np.any(table["adjusted_pvalue"] <= LEVEL), np.nanmean(table["pvalue"] <= LEVEL)

    found = []
    for seed in range(100 * RUNS):
        if (result := run(seed)) is not None:
            found.append(result)
        if len(found) == RUNS // 5:
            break
    header = ["runs", "% with a false discovery at 5% FDR", "% of genes with p ≤ 0.05"]
    print_table(header, [[len(found), *(f"{x:.1f}" for x in 100 * np.mean(found, axis=0))]])


if __name__ == "__main__":
    warnings.simplefilter("ignore", pc.ConvergenceWarning)
    run_parts({name: partial(family, name) for name in FAMILIES} | {"control": control})

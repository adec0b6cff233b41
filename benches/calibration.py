"""The error rates of the default test: `python benches/calibration.py [part ...]`.

Each family of designs.py is a part, crossed with k-means, every linkage and matrix clustering.
`control` needs single-cell counts: set PBMC3K to an .h5ad file, or let scanpy download them.
RUNS sets the runs for each cell of k-means (400); slower methods get a share of that.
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

RUNS = int(os.environ.get("RUNS", 400))
GROUPS = {"k-means": METHODS[:1], "linkages": LINKAGES, "matrices": METHODS[-2:]}
# Tables take many tests each, so only one run in this many has one.
TABLE_EVERY = 5


def outcomes(design, method):
    """For each measure, what went wrong in each run."""
    rng, found = np.random.default_rng([*f"{design}{method}".encode()]), defaultdict(list)
    case = DESIGNS[design](rng)
    if method == "riemannian" and case.noise.size > 1000:
        return found
    reclusters = method == "riemannian" or (method in LINKAGES and case.row_cov is not None)
    share = 1 if method == "k-means" else 1 / 100 if reclusters else 1 / 4
    for run in range(int(RUNS * share / max(case.noise.size / 4000, 1) ** 0.5)):
        has_table = run % TABLE_EVERY == 0 and not reclusters
        measures = [measure for measure in MEASURES if measure != "FDR" or has_table]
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
                [f"{100 * np.mean(v):.1f}" if len(v) >= 25 else "–" for v in g] for g in pooled
            ]
            yield [design, *(" / ".join(group) for group in rates)]

    print(f"\n{name}: % of errors, as {' / '.join(MEASURES)}")
    print_table(["design", *GROUPS], rows())
    print("\nAbove 5% by more than chance:", *high or ["none"], sep="\n  ")


HEADLINES = [
    ("one Gaussian, 100 × 2, K = 2", "k-means"),
    ("a far third cluster", "k-means"),
    ("a far third cluster, in the hold-out too", "k-means"),
    ("the widest cluster, split", "k-means"),
    ("30 wide rows against 270", "k-means"),
    ("opposite correlations", "ward"),
    ("opposite correlations, 6 columns, K = 6", "average"),
    ("cut in two, beside quiet populations", "k-means"),
    ("lognormal", "ward"),
    ("lognormal, 150 × 1, K = 3", "average"),
    ("exponential, 150 × 1, K = 4", "complete"),
    ("multivariate t₅", "average"),
    ("10 yes/no answers", "ward"),
    ("yes/no beside 3 Gaussians, K = 3", "complete"),
    ("a bootstrap resample", "ward"),
    ("a hold-out of 8 rows", "ward"),
    ("AR(1), 0.9", "k-means"),
    ("AR(1), a far third cluster", "k-means"),
    ("windows of 30, step 1", "k-means"),
    ("a uniform square", "k-means"),
]


def headline():
    """The manual's short table."""
    measures = ["joint", "feature", "rest", "missed"]

    def row(design, method):
        rng = np.random.default_rng(0)
        found = [errors(rng, design, method, measures) for _ in range(RUNS)]
        columns = ([run[m] for run in found if m in run] for m in measures)
        return [design, method, *(f"{100 * np.mean(c):.1f}" if c else "–" for c in columns)]

    header = [
        "design",
        "method",
        "all features",
        "one feature",
        "against the rest",
        "interval misses",
    ]
    print_table(header, (row(*case) for case in HEADLINES))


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
    first = pc.KMeans(6, n_init=5).fit(X)
    scores = [marker[first.labels_ == k].mean() for k in range(6)]
    a, b = np.argsort(scores)[-2:].tolist()
    monocytes = np.isin(first.labels_, [a, b])

    def run(rng):
        kept = [rng.choice(np.flatnonzero(first.labels_ == k), 80, replace=False) for k in (a, b)]
        rows = np.r_[*kept, np.flatnonzero(~monocytes)]
        Y, genes = X[rows], rng.choice(X.shape[1], 150, replace=False)
        # From a random start, so few monocytes would seldom get two clusters. So each cluster
        # starts from its most typical cell, judged on the other genes.
        offsets = np.delete(Y - first.cluster_centers_[first.labels_[rows]], genes, axis=1)
        order = np.argsort(np.square(offsets).sum(axis=1))
        starts = order[np.unique(first.labels_[rows][order], return_index=True)[1]]
        Y[:160, genes] = rng.permuted(Y[:160, genes], axis=0)
        fit = pc.KMeans(6, starts).fit(Y)
        # The genes are null only among those cells.
        if np.isin(fit.labels_[160:], [a, b]).sum() > 8:
            return None
        table = fit.test_features(a, b, genes)
        return np.any(table["adjusted_pvalue"] <= LEVEL), np.nanmean(table["pvalue"] <= LEVEL)

    rng = np.random.default_rng(0)
    found = [result for _ in range(RUNS // 4) if (result := run(rng)) is not None]
    header = ["runs", "% with a false discovery at 5% FDR", "% of genes with p ≤ 0.05"]
    print_table(header, [[len(found), *(f"{x:.1f}" for x in 100 * np.mean(found, axis=0))]])


if __name__ == "__main__":
    warnings.simplefilter("ignore", pc.ConvergenceWarning)
    run_parts(
        {name: partial(family, name) for name in FAMILIES}
        | {"headline": headline, "control": control}
    )

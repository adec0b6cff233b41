"""Data on which a default covariance can go wrong, and one run of each kind of check on them."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import postclust as pc
from postclust.simulate import matrix_normal

LEVEL = 0.05
LINKAGES = ["ward", "complete", "average", "weighted", "centroid", "median", "single"]
METRICS = ["log-euclidean", "riemannian"]
METHODS = ["k-means", *LINKAGES, *METRICS]
MEASURES = ["joint", "some", "feature", "rest", "FDR", "missed"]


class Case(NamedTuple):
    """One data set: `noise` about `means`."""

    noise: Any
    means: Any = 0.0
    n_clusters: int = 3
    # The columns from which the single feature is drawn; all by default.
    features: Any = None
    # The pair is drawn from the clusters that lie mostly in these rows; all by default.
    focus: Any = slice(None)
    row_cov: Any = None
    # A sample to estimate the covariance from, in place of the default.
    holdout: Any = None


def gaussian(rng, n, q, correlation=0.0):
    shared = np.sqrt(correlation) * rng.normal(size=(n, 1))
    return shared + np.sqrt(1 - correlation) * rng.normal(size=(n, q))


def moved(n, q, *groups):
    """Means that are 0, except that each group (rows, shift) is moved in the first columns."""
    means = np.zeros((n, q))
    for rows, shift in groups:
        means[rows, : len(shift)] = shift
    return means


def triangle(n, q, side):
    third = n // 3
    corners = [side, 0], [side / 2, side * np.sqrt(0.75)]
    return moved(n, q, *zip([slice(third, -third), slice(-third, n)], corners, strict=True))


def far_cluster(rng, row_cov=None, size=50):
    noise = matrix_normal(np.zeros((100 + size, 2)), [[1, 0.7], [0.7, 1]], row_cov, rng)
    means = moved(100 + size, 2, (slice(100, None), [2, -10]))
    return Case(noise, means, features=[0], row_cov=row_cov)


def far_cluster_split(rng):
    first, second = far_cluster(rng), far_cluster(rng)
    return first._replace(holdout=second.noise + second.means)


def far_cluster_few_rows(rng):
    """So few rows for each feature that a joint test borrows from the far cluster."""
    means = np.zeros((45, 24))
    means[30:, -4:] = -20
    return Case(gaussian(rng, 45, 24, 0.5), means)


def two_populations(rng, q=2, correlations=(0.8, -0.8), n_clusters=4, row_cov=None):
    """Both are cut up. A negative correlation holds between odd and even columns."""
    noise = np.vstack(
        [gaussian(rng, n, q, abs(r)) for n, r in zip((100, 200), correlations, strict=True)]
    )
    noise[100:, 1::2] *= np.copysign(1, correlations[1])
    if row_cov is not None:
        noise = row_cov.colour(noise)
    means = np.zeros((300, q))
    means[100:, -1] = 25
    return Case(noise, means, n_clusters, range(q - 1), row_cov=row_cov)


def cut_beside_quiet(rng, n_clusters=4):
    """A wide population is cut up, beside two narrow ones."""
    noise = gaussian(rng, 700, 3, 0.4) * np.repeat([1.2, 0.3, 0.1], [100, 100, 500])[:, None]
    means = np.zeros((700, 3))
    means[:, -1] = np.repeat([0, 30, -30], [100, 100, 500])
    return Case(noise, means, n_clusters, range(2))


def widest_split(rng, row_cov=None):
    noise = matrix_normal(np.zeros((150, 4)), 1.0, row_cov, rng)
    noise[:50] *= 3
    return Case(noise, triangle(150, 4, 20), 4, focus=slice(50), row_cov=row_cov)


def small_and_wide(rng, row_cov=None):
    noise = matrix_normal(np.zeros((300, 3)), 1.0, row_cov, rng)
    noise[:30, 2] *= 3
    return Case(noise, moved(300, 3, (slice(30), [20])), 2, [2], row_cov=row_cov)


def quiet_majority(rng):
    noise = rng.normal(size=(2000, 22))
    noise[160:, 2:] *= 0.2
    means = moved(2000, 22, (slice(80), [30, 0]), (slice(80, 160), [0, 30]))
    return Case(noise, means, 3, range(2, 22), slice(160))


def rare_genes(rng):
    noise = np.hstack([rng.normal(size=(500, 2)), np.log1p(rng.poisson(0.01, (500, 200)))])
    return Case(noise, moved(500, 202, (slice(10), [15, 15])), 2, range(2, 202))


def one_outlier(rng):
    noise = rng.normal(size=(100, 2))
    noise[0, 0] = 50
    return Case(noise, n_clusters=2)


def multivariate_t(rng, n=150, q=4, df=5):
    return Case(rng.normal(size=(n, q)) / np.sqrt(rng.chisquare(df, (n, 1)) / df))


def yes_no_beside_gaussians(rng, n_clusters=2):
    noise = np.column_stack([rng.random(200) < rng.uniform(0.2, 0.5), rng.normal(size=(200, 3))])
    return Case((noise - noise.mean(axis=0)) / noise.std(axis=0), n_clusters=n_clusters)


def likert(rng, n=300, q=5, correlation=0.5):
    return Case(np.digitize(gaussian(rng, n, q, correlation), [-1.2, -0.4, 0.4, 1.2]) * 1.0)


def small_holdout(rng, rows, n=60):
    noise = gaussian(rng, n + rows, 6, 0.5)
    return Case(noise[:n], holdout=noise[n:])


def correlated_split(rng):
    """A feature that does not differ, but is correlated with one that does."""
    return Case(gaussian(rng, 150, 4, 0.5), moved(150, 4, (slice(75), [4])), 2, [1, 2, 3])


def dependent(rng, row_cov, n=150, q=5):
    return Case(
        matrix_normal(np.zeros((n, q)), 0.5 + 0.5 * np.eye(q), row_cov, rng), row_cov=row_cov
    )


def windows(rng, length=30, step=1, n=300):
    """The logarithms of three channels' variances, and their means, in windows of white noise."""
    samples = sliding_window_view(rng.normal(size=(3, n * step + length)), length, 1)[:, ::step]
    noise = np.vstack([np.log(samples.var(axis=2)), samples.mean(axis=2)]).T
    return Case(noise, n_clusters=2, row_cov=pc.OverlappingWindows(length, step))


Design = Callable[[np.random.Generator], Case]
FAMILIES: dict[str, dict[str, Design]] = {
    "clusters": {
        "one Gaussian, 100 × 2, K = 2": lambda rng: Case(gaussian(rng, 100, 2), n_clusters=2),
        "one Gaussian, 150 × 10": lambda rng: Case(gaussian(rng, 150, 10, 0.4)),
        "one Gaussian, 20 × 3": lambda rng: Case(gaussian(rng, 20, 3)),
        "one Gaussian, 40 × 15": lambda rng: Case(gaussian(rng, 40, 15, 0.2)),
        "one Gaussian, 90 × 2, K = 6": lambda rng: Case(gaussian(rng, 90, 2), n_clusters=6),
        "one Gaussian, 2,500 × 4": lambda rng: Case(gaussian(rng, 2500, 4, 0.3)),
        "a far third cluster": far_cluster,
        "a far cluster of 3 rows": partial(far_cluster, size=3),
        "a far cluster, 45 × 24": far_cluster_few_rows,
        "the widest cluster, split": widest_split,
        "30 wide rows against 270": small_and_wide,
        "two groups beside a quiet majority": quiet_majority,
        "a feature correlated with a real split": correlated_split,
        "a triangle of side 4": lambda rng: Case(gaussian(rng, 150, 4), triangle(150, 4, 4)),
    },
    "populations": {
        "opposite correlations": two_populations,
        "opposite correlations, 6 columns, K = 6": partial(two_populations, q=6, n_clusters=6),
        "one population correlated": partial(
            two_populations, q=6, correlations=(0.6, 0), n_clusters=3
        ),
        "opposite correlations, AR(1)": partial(two_populations, row_cov=pc.AR1(0.5)),
        "cut in two, beside quiet populations": cut_beside_quiet,
        "cut in three, beside quiet populations": partial(cut_beside_quiet, n_clusters=5),
    },
    "tails": {
        "rare genes": rare_genes,
        "one value of 50": one_outlier,
        "lognormal": lambda rng: Case(rng.lognormal(size=(150, 4))),
        "lognormal, 1,000 × 1, K = 2": lambda rng: Case(
            rng.lognormal(size=(1000, 1)), n_clusters=2
        ),
        "lognormal, 150 × 1, K = 3": lambda rng: Case(rng.lognormal(size=(150, 1))),
        "lognormal, 2,500 × 1, K = 4": lambda rng: Case(
            rng.lognormal(size=(2500, 1)), n_clusters=4
        ),
        "exponential, 150 × 1, K = 4": lambda rng: Case(
            rng.exponential(size=(150, 1)), n_clusters=4
        ),
        "exponential, 150 × 2, K = 5": lambda rng: Case(
            rng.exponential(size=(150, 2)), n_clusters=5
        ),
        "gamma, 150 × 1, K = 3": lambda rng: Case(rng.gamma(3, size=(150, 1))),
        "exponential": lambda rng: Case(rng.exponential(size=(150, 4))),
        "t₃": lambda rng: Case(rng.standard_t(3, (150, 4))),
        "multivariate t₅": multivariate_t,
        "log counts, mean 5": lambda rng: Case(np.log1p(rng.poisson(5, (150, 4)))),
    },
    "coarse": {
        "10 yes/no answers": lambda rng: Case((rng.random((300, 10)) < 0.3) * 1.0, n_clusters=2),
        "30 correlated yes/no answers": lambda rng: Case((gaussian(rng, 300, 30, 0.2) > 0.5) * 1.0),
        "yes/no beside 3 Gaussians, K = 2": yes_no_beside_gaussians,
        "yes/no beside 3 Gaussians, K = 3": partial(yes_no_beside_gaussians, n_clusters=3),
        "5 Likert items": likert,
        "2 Likert items, 1,000 rows": partial(likert, n=1000, q=2),
        "5 Likert items, 2,500 rows": partial(likert, n=2500),
        "rounded to 0.1, 2,500 rows": lambda rng: Case(gaussian(rng, 2500, 2).round(1)),
        "counts, mean 2": lambda rng: Case(rng.poisson(2, (150, 4)) * 1.0),
        "log counts, mean 0.5": lambda rng: Case(np.log1p(rng.poisson(0.5, (150, 10)))),
        "rounded to 0.5": lambda rng: Case((gaussian(rng, 300, 2) * 2).round()),
        "one long rounded column": lambda rng: Case(
            (gaussian(rng, 500, 4) * [3, 1, 1, 1]).round(), n_clusters=2
        ),
        "each row twice": lambda rng: Case(np.repeat(gaussian(rng, 75, 4), 2, axis=0)),
        "a bootstrap resample": lambda rng: Case(rng.choice(gaussian(rng, 150, 4), 150)),
    },
    "holdout": {
        "a far third cluster, in the hold-out too": far_cluster_split,
        **{f"a hold-out of {n} rows": partial(small_holdout, rows=n) for n in [8, 20, 51]},
        "20 rows, with a hold-out of 500": partial(small_holdout, rows=500, n=20),
    },
    "dependent": {
        "AR(1), 0.5": partial(dependent, row_cov=pc.AR1(0.5)),
        "AR(1), 0.9": partial(dependent, row_cov=pc.AR1(0.9)),
        "AR(1), −0.6": partial(dependent, row_cov=pc.AR1(-0.6)),
        "variances from 1 to 25": partial(dependent, row_cov=np.geomspace(1, 25, 150)),
        "families of 5": partial(dependent, row_cov=np.kron(np.eye(30), 0.6 + 0.4 * np.eye(5))),
        "AR(1), a far third cluster": partial(far_cluster, row_cov=pc.AR1(0.6)),
        "AR(1), the widest cluster split": partial(widest_split, row_cov=pc.AR1(0.6)),
        "AR(1), 30 wide rows against 270": partial(small_and_wide, row_cov=pc.AR1(0.3)),
        "windows of 30, step 1": windows,
        "windows of 30, step 8": partial(windows, step=8, n=150),
    },
    "limits": {
        "a uniform square": lambda rng: Case(rng.random((150, 2)), n_clusters=2),
        "a uniform cube, 4 columns": lambda rng: Case(rng.random((150, 4))),
    },
}
DESIGNS = {name: design for family in FAMILIES.values() for name, design in family.items()}


def as_matrices(X):
    """Matrices whose logarithms have the coordinates X / 10, and then zeros."""
    order = int(np.ceil((np.sqrt(8 * X.shape[1] + 1) - 1) / 2))
    rows, columns = np.tril_indices(order)
    coordinates = np.hstack([X / 10, np.zeros((len(X), len(rows) - X.shape[1]))])
    logarithms = np.zeros((len(X), order, order))
    logarithms[:, rows, columns] = coordinates / np.where(rows == columns, 1, np.sqrt(2))
    values, vectors = np.linalg.eigh(logarithms)
    return vectors * np.exp(values)[:, None] @ vectors.swapaxes(1, 2)


def fit_case(rng, case, method):
    """The fit, the true means of its rows in the tested coordinates, and the tests' options."""
    X, means = case.noise + case.means, np.broadcast_to(case.means, case.noise.shape)
    holdout, seed = case.holdout, int(rng.integers(2**32))
    if method == "k-means":
        fit = pc.KMeans(case.n_clusters, random_state=seed).fit(X)
    elif method in LINKAGES:
        fit = pc.AgglomerativeClustering(case.n_clusters, method).fit(X)
    else:
        fit = pc.HPDKMeans(case.n_clusters, method, random_state=seed).fit(as_matrices(X))
        holdout = None if holdout is None else fit.coordinates(as_matrices(holdout))
        means = means / 10
    cov = None if holdout is None else pc.estimate_covariance(holdout)
    return fit, means, {"cov": cov, "row_cov": case.row_cov}


def errors(rng, design, method, measures=MEASURES, naive=False):
    """One run: for each measure that the fit offers a true null for, whether it went wrong.

    "joint" tests all columns, "some" all but the last sixth and at most 20, and "feature" one of
    them, each for a random pair that does not differ there. "rest" tests one column of a cluster
    against the others. "FDR" is the false share of a table's discoveries, and "missed" says whether
    a random pair's interval misses the truth.
    """
    case = DESIGNS[design](rng)
    fit, means, options = fit_case(rng, case, method)
    labels, q = fit.labels_, means.shape[1]
    clusters = np.arange(case.n_clusters)
    centres = np.array([means[labels == k].mean(axis=0) for k in clusters])
    focused = 2 * np.bincount(labels[case.focus], minlength=len(clusters)) > np.bincount(labels)
    pairs = rng.permutation(list(combinations(clusters[focused], 2))).tolist()
    feature = int(rng.choice(case.features or range(q)))
    tested = {"joint": [*range(q)], "feature": [feature]}
    if q > 2:
        tested["some"] = [*range(min(q - max(q // 6, 1), 20))]
    found = {}

    def rejects(a, b, features):
        result = fit.test(a, b, features, **options)
        return (result.naive_pvalue if naive else result.pvalue) <= LEVEL

    for measure, features in tested.items():
        nulls = [pair for pair in pairs if np.allclose(*centres[pair][:, features], 0, 1e-9)]
        refused = case.holdout is not None and len(features) >= len(case.holdout)
        if measure in measures and nulls and not refused:
            found[measure] = rejects(*nulls[0], features)
    if "rest" in measures and len(clusters) > 2 and np.ptp(centres[:, feature]) < 1e-9:
        found["rest"] = rejects(int(rng.choice(clusters)), "rest", feature)
    if "FDR" in measures:
        table = fit.test_features(features=range(q), **options)
        truth = (centres[table["cluster_a"]] - centres[table["cluster_b"]]).reshape(-1, q, q)
        false = np.abs(truth[:, 0].ravel()) < 1e-9
        discovered = table["adjusted_pvalue"] <= LEVEL
        found["FDR"] = np.sum(false & discovered) / max(np.sum(discovered), 1)
    if "missed" in measures and pairs:
        (a, b), column = pairs[-1], int(rng.integers(q))
        low, high = fit.test(a, b, column, **options).confidence_interval(1 - LEVEL)
        truth = centres[a, column] - centres[b, column]
        found["missed"] = truth < low or truth > high
    return found

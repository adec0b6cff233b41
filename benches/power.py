"""Calibration and power of the k-means tests: the tables and figures of docs/calibration.md.

python benches/power.py [why] [triangle] [features] [dependent] [default]
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import print_table
from PIL import Image

import postclust as pc
from postclust.simulate import matrix_normal, study, truth

FIGURES = Path(__file__).parent.parent / "docs" / "figures"
N, Q, K = 150, 10, 3
TESTS = ["naive", "path", "labels"]
# Safe for colour blindness, and in the order of TESTS.
COLOURS = ["#d55e00", "#e69f00", "#0072b2", "#009e73"]

ROW_COVARIANCES = {
    "compound symmetric, 0.5": pc.CompoundSymmetry(1.0, 0.5),
    "AR(1), 0.5": pc.AR1(0.5),
    "AR(1), 0.9": pc.AR1(0.9),
}


def triangle_means(side):
    corners = np.zeros((K, Q))
    corners[:, :2] = [[0, 0], [1, 0], [0.5, np.sqrt(0.75)]]
    return np.repeat(side * corners, N // K, axis=0)


def equicorrelated(correlation):
    return (1 - correlation) * np.eye(Q) + correlation


def around(centres, sizes=N // K, step=None, row_cov=None):
    """Unit-variance clusters in two dimensions, rounded to `step` if there is one."""

    def draw(rng):
        groups = np.repeat(range(len(centres)), sizes)
        X = matrix_normal(np.array(centres, float)[groups], 1.0, row_cov, rng) + rng.random(2)
        return groups, X if step is None else (X / step).round() * step, {"row_cov": row_cov}

    return draw


def answers(items, yes):
    """Two classes of 300 rows, which say yes with the chances `yes` and 1 − `yes`."""
    groups = np.repeat([0, 1], 300)
    chances = np.array([yes, 1 - yes])[groups, None]
    return lambda rng: (groups, rng.random((600, items)) < chances, {"cov": yes * (1 - yes)})


def corners(side):
    return triangle_means(side)[:: N // K, :2]


POWER_DESIGNS = {
    "means 0, 5 and 20 on a line": around([[0, 0], [5, 0], [20, 0]]),
    "triangle, δ = 4": around(corners(4)),
    "triangle, δ = 6": around(corners(6)),
    "triangle, δ = 4, rounded to 0.5": around(corners(4), step=0.5),
    "triangle, δ = 6, rounded to 1": around(corners(6), step=1),
    "triangle, δ = 6, AR(1) 0.5": around(corners(6), row_cov=pc.AR1(0.5)),
    "triangle, δ = 6, AR(1) 0.9": around(corners(6), row_cov=pc.AR1(0.9)),
    "5 rows of 300, 12 apart": around([[12, 0], [0, 0]], [5, 295]),
    "12 yes/no items, 10% against 90%": answers(12, 0.1),
    "40 yes/no items, 20% against 80%": answers(40, 0.2),
}


def cluster(rng, X, init="random"):
    """A fit, and a pair of its clusters chosen at random."""
    return pc.KMeans(K, init, random_state=rng).fit(X), *rng.permutation(K)[:2].tolist()


def pvalues(fit, a, b, **options):
    path = fit.test(a, b, conditioning="path", **options)
    labels = fit.test(a, b, **options)
    return {"naive": path.naive_pvalue, "path": path.pvalue, "labels": labels.pvalue}


def percent(table, test, rate="rejection_rate", **setting):
    """A rate and its standard error, over the replicates of one setting."""
    summary = select(table, **setting).summary(test, by=[])
    if summary["n_missing"][0]:
        raise RuntimeError(f"every run must count, but some of {setting} have no p-value")
    share, stderr = summary[rate][0], summary[f"{rate}_stderr"][0]
    return "–" if np.isnan(share) else f"{100 * share:.1f} ± {100 * stderr:.1f}"


def select(table, **setting):
    for name, value in setting.items():
        table = table[table[name] == value]
    return table


def panels(count, width=3.3):
    return plt.subplots(1, count, figsize=(width * count, 3.3), layout="constrained")[1]


def save(axes, name):
    """Write the figure with a palette, which makes it a third of the size."""
    path = FIGURES / f"{name}.png"
    axes[0].figure.savefig(path, dpi=100)
    Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)
    plt.close()


def one_legend(axes):
    for ax in axes[1:]:
        ax.get_legend().remove()


def why(run):
    """The README's picture: k-means cuts up noise, and only the selective test knows."""

    def replicate(rng):
        return pvalues(*cluster(rng, rng.standard_normal((N, 2)), "k-means++"), cov=1.0)

    table = run(replicate, times=10)
    X = np.random.default_rng(0).standard_normal((N, 2))
    axes = panels(3)
    axes[0].scatter(
        *X.T, c=np.array(["#009e73", "#cc79a7", "#555555"])[pc.KMeans(K).fit(X).labels_], s=14
    )
    axes[0].set(xticks=[], yticks=[], xlabel="one Gaussian, no real clusters")
    axes[0].set_title("k-means always\nfinds clusters")
    for ax, test, name in [
        (axes[1], "naive", "An ordinary test"),
        (axes[2], "labels", "postclust"),
    ]:
        weights = np.full(len(table), 100 / len(table))
        ax.hist(table[test], 20, range=(0, 1), weights=weights, color=COLOURS[TESTS.index(test)])
        ax.axhline(5, color="black", linestyle=":", linewidth=1)
        ax.set(xlabel="p-value", ylabel=f"% of {len(table):,} such data sets", ylim=(0, 105))
        ax.set_title(f"{name} calls them\ndifferent {np.mean(table[test] <= 0.05):.1%} of the time")
    save(axes, "why")
    print_table(TESTS, [[percent(table, test) for test in TESTS]])


def triangle(run):
    """Three means on a triangle of side δ, with a known variance."""

    def replicate(rng, δ):
        mean = triangle_means(δ)
        X = matrix_normal(mean, random_state=rng)
        fit, a, b = cluster(rng, X)
        default, *pair = cluster(rng, X, "k-means++")
        row = pvalues(fit, a, b, cov=1.0) | truth(mean, fit.labels_, a, b)
        return row | {"labels, k-means++": default.test(*pair, cov=1.0).pvalue}

    sides, tests = range(9), [*TESTS, "labels, k-means++"]
    table = run(replicate, grid={"δ": sides}, times=2)
    axes = panels(3)
    select(table, δ=0).plot_qq(tests, axes[0], by=[]).set_title("No clusters: δ = 0")
    table.plot_power("δ", tests, axes[1]).set_title("All runs")
    table[table["δ"] >= 5].plot_power("δ", TESTS, axes[2], rate="conditional_power")
    axes[2].set(title="Both clusters found exactly", xticks=sides[5:])
    one_legend(axes)
    save(axes, "triangle")
    print_table(["δ", *tests], ([δ, *(percent(table, t, δ=δ) for t in tests)] for δ in sides))
    print_table(
        ["δ", "detection probability", *(f"conditional power, {test}" for test in TESTS[1:])],
        (
            [δ, percent(table, "labels", "detection_probability", δ=δ)]
            + [percent(table, test, "conditional_power", δ=δ) for test in TESTS[1:]]
            for δ in sides[5:]
        ),
    )


def features(run):
    """Means +δ/2, 0 and −δ/2 on half of the features. The first differs, and the last does not."""

    def replicate(rng, correlation, δ):
        mean = np.zeros((N, Q))
        mean[:, : Q // 2] = np.repeat([δ / 2, 0, -δ / 2], N // K)[:, None]
        cov = equicorrelated(correlation)
        chosen = cluster(rng, matrix_normal(mean, cov, random_state=rng))
        null = pvalues(*chosen, features=Q - 1, cov=cov)
        return pvalues(*chosen, features=0, cov=cov) | {f"null {k}": p for k, p in null.items()}

    grid = {"correlation": [0, 0.4, 0.8], "δ": [0, 2, 4, 6, 8]}
    table = run(replicate, grid=grid)
    axes = panels(3)
    for ax, correlation in zip(axes, grid["correlation"], strict=True):
        select(table, correlation=correlation).plot_power("δ", TESTS, ax, by=[])
        ax.set_title(f"Feature correlation {correlation}")
    one_legend(axes)
    save(axes, "features")
    for tests in [TESTS, [f"null {test}" for test in TESTS]]:
        rows = (
            [correlation, δ, *(percent(table, t, correlation=correlation, δ=δ) for t in tests)]
            for correlation in grid["correlation"]
            for δ in grid["δ"]
        )
        print_table(["correlation", "δ", *TESTS], rows)


def dependent(run):
    """The triangle design with correlated rows."""

    def replicate(rng, rows, δ):
        row_cov = ROW_COVARIANCES[rows]
        fit, a, b = cluster(rng, matrix_normal(triangle_means(δ), 1.0, row_cov, rng))
        ignored = fit.test(a, b, cov=1.0).pvalue
        return pvalues(fit, a, b, cov=1.0, row_cov=row_cov) | {"labels, no row_cov": ignored}

    sides, tests = [0, 4, 6], [*TESTS, "labels, no row_cov"]
    table = run(replicate, grid={"rows": ROW_COVARIANCES, "δ": sides})
    axes = panels(3)
    for ax, rows in zip(axes, ROW_COVARIANCES, strict=True):
        select(table, rows=rows, δ=0).plot_qq(tests, ax, by=[]).set_title(rows)
    one_legend(axes)
    save(axes, "dependent")
    cells = (
        [rows, δ, *(percent(table, test, rows=rows, δ=δ) for test in tests)]
        for δ in sides
        for rows in ROW_COVARIANCES
    )
    print_table(["rows", "δ", *tests], cells)


def default(run):
    """The power of the default covariance, beside that of all rows and the true one."""

    def replicate(rng, design):
        groups, X, options = POWER_DESIGNS[design](rng)
        fit = pc.KMeans(groups.max() + 1, n_init=3, random_state=rng).fit(X)
        a, b = (int(np.bincount(fit.labels_[groups == group]).argmax()) for group in (0, 1))
        true = options.pop("cov", 1.0)
        covs = {"default": None, "all rows": np.cov(X.T), "true": true}
        return {
            f"{name} {features}": fit.test(a, b, features, cov=cov, **options).pvalue
            if a != b
            else 1.0
            for name, cov in covs.items()
            for features in (None, 0)
        }

    table, names = (
        run(replicate, grid={"design": POWER_DESIGNS}, times=0.25),
        ["default", "all rows", "true"],
    )

    def cell(design, name):
        chosen = select(table, design=design)
        return " / ".join(f"{100 * np.mean(chosen[f'{name} {f}'] <= 0.05):.0f}" for f in (None, 0))

    print_table(
        ["design", *names], ([d, *(cell(d, name) for name in names)] for d in POWER_DESIGNS)
    )


def main():
    parts = {part.__name__: part for part in [why, triangle, features, dependent, default]}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--replicates", type=int, default=2000, help="for each setting, at least")
    parser.add_argument("--jobs", type=int, help="worker processes; results do not depend on it")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")

    def run(replicate, grid=None, times=1):
        count = int(times * arguments.replicates)
        print(f"{count:,} runs for each setting")
        return study(replicate, count, n_jobs=arguments.jobs, grid=grid)

    plt.rc("axes", prop_cycle=plt.cycler(color=COLOURS), titlesize=11)
    plt.rc("legend", fontsize=8)
    for name in arguments.parts:
        print(f"\n## {name}\n\n% rejected at 5% ± standard error")
        parts[name](run)


if __name__ == "__main__":
    main()

"""How often the tests after matrix clustering reject when all matrices are from one Wishart law.

python benches/hpd_calibration.py [metric ...] [--runs N] [--orders d ...] [--multiples 1 2 ...]

The degrees of freedom are the given multiples of d, in rising order.
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import product

import numpy as np
from common import print_table
from hpd import adjoint, gaussian
from scipy.stats import binom

from postclust import ConvergenceWarning, HPDKMeans

METRICS = ["riemannian", "log-euclidean", "cholesky", "root-euclidean", "euclidean"]
SUBJECTS, LEVEL = 100, 0.05


def rejects(model: HPDKMeans, d: int, is_complex: bool, df: int, seed: int) -> list[bool]:
    """Whether one run rejects for all entries, and for one entry at random."""
    rng = np.random.default_rng([d, is_complex, df, seed])
    # Correlated channels of unequal size, since most metrics depend on the scale matrix.
    correlations = 0.6 ** np.abs(np.subtract.outer(range(d), range(d)))
    mixing = np.geomspace(1, 3, d)[:, None] * np.linalg.cholesky(correlations)
    samples = mixing @ gaussian(rng, (SUBJECTS, d, df), is_complex)
    fit = model.set_params(random_state=seed).fit(samples @ adjoint(samples) / df)
    entry = int(rng.integers(d * d if is_complex else d * (d + 1) // 2))
    return [fit.test(0, 1, features).pvalue < LEVEL for features in (None, entry)]


def rows(
    model: HPDKMeans, orders: list[int], multiples: list[int], runs: int
) -> Iterator[list[str]]:
    """For each field, the worst rates over the orders d, and where they stop exceeding chance."""
    limit = binom.ppf(1 - 0.05 / (2 * len(orders)), runs, LEVEL)
    for field in ("real", "complex"):
        cases = product(multiples, orders, range(runs))
        outcomes = [rejects(model, d, field == "complex", m * d, seed) for m, d, seed in cases]
        worst = np.reshape(outcomes, (len(multiples), len(orders), runs, 2)).sum(2).max(1)
        holding = [f"{m}d" for index, m in enumerate(multiples) if worst[index:].max() <= limit]
        rates = [f"{joint:.1f} / {single:.1f}" for joint, single in 100 * worst / runs]
        yield [model.metric, field, *rates, holding[0] if holding else "none of these"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("metrics", nargs="*", default=METRICS)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--orders", nargs="+", type=int, default=[2, 3, 5])
    parser.add_argument("--multiples", nargs="+", type=int, default=[1, 2, 4, 16, 64])
    parser.add_argument("--fuzziness", type=float, default=1.0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    design = arguments.orders, arguments.multiples, arguments.runs
    models = (HPDKMeans(2, metric, arguments.fuzziness) for metric in arguments.metrics)
    print(f"Percent rejected at 5%, for all entries / one entry: the worst of d in {design[0]}.")
    print_table(
        ["metric", "field", *(f"{m}d" for m in arguments.multiples), "holds from"],
        (row for model in models for row in rows(model, *design)),
    )

"""The level and power of `test_channels`, and the level of the tests on sliding windows.

python benches/hpd_channels.py [null] [gain] [windows]
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from common import print_table, run_parts
from hpd import Matrices, adjoint, gaussian

import postclust as pc

RUNS = 200


def covariances(
    rng: np.random.Generator, subjects: int, d: int, df: int, is_complex: bool = False
) -> Matrices:
    """Sample covariances of channels with correlation 0.5."""
    factor = np.linalg.cholesky(0.5 * np.eye(d) + 0.5)
    samples = factor @ gaussian(rng, (subjects, d, df), is_complex)
    return samples @ adjoint(samples) / df


def percents(run: Callable[..., Any], *case: Any) -> list[str]:
    """The mean of each number that `run` gives, over seeds."""
    with warnings.catch_warnings(action="ignore", category=pc.ConvergenceWarning):
        outcomes = [run(np.random.default_rng(seed), *case) for seed in range(RUNS)]
    return [f"{100 * mean:.1f}" for mean in np.mean(outcomes, axis=0)]


def one_population(rng: np.random.Generator, metric: str, *size: Any) -> list[bool]:
    table = pc.HPDKMeans(2, metric).fit(covariances(rng, *size)).test_channels()
    return [
        table["adjusted_pvalue"].min() <= 0.05,
        table["naive_pvalue"].min() <= 0.05 / len(table),
    ]


def null_table() -> None:
    sizes = [(100, 4, 100, False), (300, 2, 2, False), (300, 3, 6, True), (100, 22, 44, False)]
    print_table(
        ["metric", "subjects", "d", "degrees of freedom", "complex", "any found, %", "by Welch, %"],
        (
            [metric, *size, *percents(one_population, metric, *size)]
            for metric in ("riemannian", "euclidean")
            for size in sizes
        ),
    )


def one_gain(rng: np.random.Generator, each: int, d: int, gain: float) -> list[float]:
    X = covariances(rng, 2 * each, d, 100)
    X[each:, 0] *= gain
    X[each:, :, 0] *= gain
    table = pc.HPDKMeans(2, "log-euclidean", n_init=5).fit(X).test_channels()
    others = table[1:]
    rates = [np.mean(others[column] <= 0.05) for column in ("pvalue", "naive_pvalue")]
    return [table["adjusted_pvalue"][0] <= 0.05, *rates]


def gain_table() -> None:
    cases = [
        (10, 4, 3),
        (15, 4, 3),
        (20, 4, 3),
        (30, 4, 3),
        (30, 22, 3),
        (30, 4, 1.5),
        (100, 4, 1.3),
        (100, 4, 1.5),
        (300, 4, 1.3),
    ]
    print_table(
        [
            "subjects a cluster",
            "d",
            "gain",
            "that variance found, %",
            "other rows, %",
            "by Welch, %",
        ],
        ([*case, *percents(one_gain, *case)] for case in cases),
    )


def white_noise(rng: np.random.Generator, metric: str, samples: int, step: int) -> list[bool]:
    series = rng.normal(size=(samples, 3))
    windows = np.lib.stride_tricks.sliding_window_view(series, 30, axis=0)[::step]
    fit, feature = pc.HPDKMeans(2, metric).fit(windows @ adjoint(windows)), rng.integers(6)
    return [
        fit.test(0, 1, features, row_cov=row_cov).pvalue <= 0.05
        for row_cov in (None, pc.OverlappingWindows(30, step))
        for features in (None, feature)
    ]


def windows_table() -> None:
    cases = [("log-euclidean", 400, 1), ("log-euclidean", 2000, 1), ("riemannian", 1000, 10)]
    print_table(
        ["metric", "samples", "step", "joint, %", "one, %", "with row_cov: joint, %", "one, %"],
        ([*case, *percents(white_noise, *case)] for case in cases),
    )


if __name__ == "__main__":
    run_parts({"null": null_table, "gain": gain_table, "windows": windows_table})

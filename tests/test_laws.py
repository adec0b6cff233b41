"""Truncated laws against mpmath, far into the tails."""

import math

import mpmath as mp
import numpy as np
import pytest

from postclust._core import Law

INF = math.inf


def exact_log_pvalue(z, df, holdout_df, offsets):
    """The log p-value by quadrature of the density, at 40 digits."""
    with mp.workdps(40):
        z = mp.mpf(z)
        end = mp.inf if holdout_df is None else mp.sqrt(z**2 + holdout_df)
        top = mp.sqrt(df - 1 if holdout_df is None else end**2 * (df - 1) / max(holdout_df - 2, df))

        def log_density(t):
            power = (df - 1) * mp.log(t) if df > 1 else 0
            if holdout_df is None:
                return power - t**2 / 2
            return power + (holdout_df - df - 1) / mp.mpf(2) * mp.log(
                max(1 - (t / end) ** 2, 1e-60)
            )

        def mass(low, high):
            low, high = max(low, 0), min(high, end)
            if low >= high:
                return mp.mpf(0)
            # Cut ever more finely towards the peak, which can be very narrow.
            peak = min(max(top, low), high)
            cuts = {peak + sign * mp.mpf(5) ** k for sign in (-1, 1) for k in range(-5, 4)}
            cuts = [low, *sorted(cut for cut in cuts | {peak} if low < cut < high), high]
            scale = log_density(peak)
            return mp.quad(lambda t: mp.exp(log_density(t) - scale), cuts) * mp.exp(scale)

        parts = [(z + low, z + high) for low, high in offsets]
        parts += [(-high, -low) for low, high in parts if df == 1]
        tail = sum(mass(max(low, abs(z)), high) for low, high in parts)
        body = sum(mass(low, min(high, abs(z))) for low, high in parts)
        return float(-mp.log1p(body / tail))


SETS = [
    [(-INF, INF)],
    [(-1e-12, 3e-12)],
    [(-2e-3, 1e-3)],
    [(-0.7, -0.4), (-0.01, 0.3), (2.0, INF)],
]


@pytest.mark.parametrize("offsets", SETS)
@pytest.mark.parametrize(
    ("z", "df", "holdout_df"),
    [
        *[(z, 1, None) for z in (5e-4, -1.0, 29.9, 1000.0)],
        *[(z, df, None) for z, df in [(5e-4, 2), (3.0, 10), (50.0, 3), (1000.0, 10)]],
        *[(z, 10_000, None) for z in (95.0, 100.0, 1000.0)],
        *[(-2.0, 1, 1), (500.0, 1, 30), (4.0, 20, 20), (6.0, 20, 49), (1000.0, 5, 10**6)],
        (130.0, 10_000, 30_000),
    ],
)
def test_log_pvalue_agrees_with_mpmath(z, df, holdout_df, offsets):
    expected = exact_log_pvalue(z, df, holdout_df, offsets)
    assert Law(z, df, holdout_df).log_pvalue(offsets) == pytest.approx(expected, rel=1e-9, abs=0)


def test_normal_between_13_and_15():
    assert math.exp(Law(14.0, 1, None).log_pvalue([(-1, 1)])) == pytest.approx(1.27404e-6, rel=1e-5)


@pytest.mark.parametrize("holdout_df", [None, 12])
def test_mirrored_sets_give_equal_pvalues(holdout_df):
    rng = np.random.default_rng(0)
    for z in 10 ** rng.uniform(-3, 3, 50):
        ends = np.sort(np.append(rng.normal(size=4) * z, [-1e-9, 1e-9])).reshape(3, 2)
        there = Law(z, 1, holdout_df).log_pvalue([tuple(part) for part in ends])
        assert there == Law(-z, 1, holdout_df).log_pvalue([(-high, -low) for low, high in ends])

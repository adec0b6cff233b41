"""Independent NumPy versions of the method's formulas, and checks that many tests share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import stats


def reference(name):
    """Values from the R packages; each case names its source."""
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())


def assert_matches_reference(result, case):
    ends = np.array(case["truncation"], dtype=float)
    ends = np.where(np.isnan(ends), [-np.inf, np.inf], ends)
    np.testing.assert_allclose(result.statistic, case["statistic"], rtol=1e-7)
    np.testing.assert_allclose(result.truncation, ends, rtol=1e-7)
    np.testing.assert_allclose(result.pvalue, case["pvalue"], rtol=1e-6)


def blobs(rng, n, q, k=3, separation=4.0):
    """Unit-variance clusters in random directions, about `separation` apart."""
    means = rng.normal(size=(k, q)) * separation / np.sqrt(2 * q)
    return means[rng.integers(k, size=n)] + rng.normal(size=(n, q))


def random_covariance(rng, size):
    root = rng.normal(size=(size, 2 * size)) * rng.uniform(0.5, 2, size=(size, 1))
    return root @ root.T / (2 * size)


def ar1_matrix(n, rho):
    return rho ** np.abs(np.subtract.outer(np.arange(n), np.arange(n)))


def line(X, labels, a, b, cov, features=None, U=None):
    """The statistic z, and the function that gives the data at statistic t."""
    in_a, in_b = np.isin(labels, a), np.isin(labels, b)
    nu = in_a / in_a.sum() - in_b / in_b.sum()
    moved = nu if U is None else U @ nu
    J = np.arange(X.shape[1]) if features is None else np.atleast_1d(features)
    m, s = (X.T @ nu)[J], np.sqrt(nu @ moved)
    solved = np.linalg.solve(cov[np.ix_(J, J)], m)
    z = np.sqrt(m @ solved) / s * (np.sign(m[0]) if len(J) == 1 else 1)
    step = np.outer(moved / s**2, cov[:, J] @ solved / z)
    return z, lambda t: X + (t - z) * step


def assert_set_is(result, selected, points=40):
    """Check `selected(t)` just inside and outside each end of the set, and on a grid."""
    z, ends = result.statistic, result.truncation
    finite = ends[np.isfinite(ends)]
    probes = [*(z + np.linspace(-1, 1, points) ** 3 * (abs(z) + 10))]
    for end in finite:
        nearest = np.min(np.abs(finite[finite != end] - end), initial=np.inf)
        margin = min(1e-6 * max(abs(end - z), 1), nearest / 3)
        probes += [end - margin, end + margin]
    for t in probes:
        if t > 0 or result.df == 1:
            assert selected(t) == np.any((ends[:, 0] <= t) & (t <= ends[:, 1])), (t, z, ends)


def assert_is_coherent(result):
    """Check what holds of every result, however awkward its input."""
    if np.isnan(result.pvalue):
        assert "does not vary" in result.note
        return
    low, high = result.pvalue_bounds
    assert 0 <= low <= high == result.pvalue <= 1
    assert 0 <= result.naive_pvalue <= 1
    assert np.isfinite(result.log_pvalue)
    assert 0 <= result.stderr < np.inf
    ends = result.truncation
    assert np.all(np.diff(ends.ravel()) >= 0)
    assert np.any((ends[:, 0] <= result.statistic) & (result.statistic <= ends[:, 1]))
    if np.ndim(result.difference) == 0:
        low, high = result.confidence_interval()
        rounding = 1e-12 * abs(result.difference)
        assert low - rounding <= result.difference <= high + rounding


def is_uniform(pvalues):
    """Whether p-values pass as uniform, overall and at the 5% level."""
    rejected = int(np.sum(np.asarray(pvalues) <= 0.05))
    at_level = stats.binomtest(rejected, len(pvalues), 0.05).pvalue
    return min(stats.kstest(pvalues, "uniform").pvalue, at_level) > 1e-3


def holds_level(rejections, level=0.05):
    """Whether a rate is at most `level`, within simulation error."""
    count = int(np.sum(rejections))
    return stats.binomtest(count, len(rejections), level, alternative="greater").pvalue > 1e-3


def output_of(code, **variables):
    """What a fresh interpreter prints, in this directory and with more environment variables."""
    options = {"cwd": Path(__file__).parent, "env": os.environ | variables, "timeout": 300}
    return subprocess.check_output([sys.executable, "-c", code], text=True, **options)


def assert_same_at_every_simd_level(code):
    outputs = [output_of(code, POSTCLUST_SIMD=level) for level in ["widest", "avx2", "baseline"]]
    assert outputs[0]
    assert outputs[0] == outputs[1] == outputs[2]

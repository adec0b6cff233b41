import re

import mpmath
import numpy as np
import pytest
from matrices import (
    LARGE,
    METRICS,
    REFERENCE,
    REFERENCE_MATRICES,
    adjoint,
    average_referenced,
    function,
    gaussian,
    ill_conditioned,
    wishart,
)
from numpy.testing import assert_allclose, assert_array_equal
from peers import PYRIEMANN

from postclust import hpd

every_metric = pytest.mark.parametrize("metric", METRICS)
both_fields = pytest.mark.parametrize("is_complex", [False, True])
both_solvers = pytest.mark.parametrize("d", [4, LARGE])


@pytest.mark.parametrize("metric", REFERENCE["metrics"])
def test_agrees_with_pdspecest(metric):
    expected, X = REFERENCE["metrics"][metric], REFERENCE_MATRICES
    assert_allclose(hpd.distance(X[0], X[1:], metric), expected["distances_from_first"], rtol=1e-8)
    mean = np.array(expected["mean_real"]) + 1j * np.array(expected["mean_imag"])
    assert_allclose(hpd.mean(X, REFERENCE["weights"], metric), mean, rtol=0, atol=1e-8)


@every_metric
@both_fields
@pytest.mark.parametrize("d", [1, 2, 3, 7, 18])
def test_agrees_with_pyriemann(rng, metric, is_complex, d):
    X, weights = wishart(rng, 21, d, is_complex, clusters=3), rng.random(21)
    distance, mean = PYRIEMANN[metric]
    expected = np.array([distance(X, np.broadcast_to(A, X.shape)) for A in X])
    assert_allclose(hpd.distance(X[:, None], X, metric), expected, atol=1e-11)
    assert_allclose(hpd.pairwise_distances(X, metric=metric), expected, atol=1e-11)
    assert_allclose(hpd.pairwise_distances(X[:5], X, metric), expected[:5], atol=1e-11)
    found = hpd.mean(X, weights, metric)
    assert_allclose(found, mean(X, weights), atol=1e-9)
    assert found.dtype == X.dtype
    assert_array_equal(found, adjoint(found))


@every_metric
@both_fields
@pytest.mark.parametrize("d", [33, 50, LARGE])
def test_large_matrices_agree_with_pyriemann(rng, metric, is_complex, d):
    # At the first two sizes, only some steps take the matrices one at a time.
    X, weights = wishart(rng, 5, d, is_complex, clusters=2), rng.random(5)
    distance, mean = PYRIEMANN[metric]
    assert_allclose(hpd.distance(X, X[::-1], metric), distance(X, X[::-1]), atol=1e-11)
    assert hpd.distance(X[0], X[1], metric) == pytest.approx(distance(X[0], X[1]), abs=1e-11)
    assert hpd.distance(X[0], X, metric)[0] == hpd.distance(X[0], X[0], metric) == 0
    found = hpd.mean(X, weights, metric)
    assert_allclose(found, mean(X, weights), atol=1e-9)
    assert_array_equal(found, adjoint(found))


@every_metric
@both_fields
def test_metric_laws(rng, metric, is_complex):
    X = wishart(rng, 30, 4, is_complex, clusters=5, separation=1.0)
    D = hpd.pairwise_distances(X, X, metric)
    assert not D.diagonal().any()
    assert_allclose(D, D.T, rtol=1e-11)
    assert (D[:, None] <= D[:, :, None] + D + 1e-12).all()
    own = hpd.pairwise_distances(X, metric=metric)
    assert_array_equal(own, own.T)


@both_fields
def test_riemannian_invariances(rng, is_complex):
    X, G = wishart(rng, 12, 5, is_complex, clusters=4), gaussian(rng, (5, 5), is_complex)
    D, mean = hpd.pairwise_distances(X), hpd.mean(X)
    assert_allclose(hpd.pairwise_distances(G @ X @ adjoint(G)), D, rtol=1e-9)
    assert_allclose(hpd.pairwise_distances(np.linalg.inv(X)), D, rtol=1e-11)
    assert hpd.distance(hpd.mean(G @ X @ adjoint(G)), G @ mean @ adjoint(G)) < 1e-9
    assert hpd.distance(hpd.mean(np.linalg.inv(X)), np.linalg.inv(mean)) < 1e-9
    assert (hpd.pairwise_distances(X, metric="log-euclidean") <= D + 1e-12).all()


def test_channels_in_very_different_units(rng):
    # Magnetometers in tesla beside electrodes in volts.
    X, units = wishart(rng, 9, 6), np.array([1e-13, 1e-5, 1e-13, 1e-5, 1, 1e-11])
    scaled = X * np.outer(units, units)
    assert_allclose(hpd.pairwise_distances(scaled), hpd.pairwise_distances(X), rtol=1e-11)
    assert_allclose(hpd.mean(scaled) / np.outer(units, units), hpd.mean(X), atol=1e-9)
    expected = [np.linalg.norm(exact_logarithm(A, np.eye(6))) for A in scaled]
    assert_allclose(hpd.distance(scaled, np.eye(6), "log-euclidean"), expected, rtol=1e-12)


@both_fields
@pytest.mark.parametrize("separation", [0.0, 2.0])
def test_gradient_vanishes_at_the_karcher_mean(rng, is_complex, separation):
    X, weights = wishart(rng, 40, 6, is_complex, 8, separation), rng.dirichlet(np.ones(40))
    root = function(hpd.mean(X, weights), lambda values: values**-0.5)
    gradient = np.tensordot(weights, function(root @ X @ root, np.log), 1)
    assert np.linalg.norm(gradient) < 2e-10


def exact_logarithm(A, centre):
    """log(F⁻¹ A F⁻ᴴ), where centre = F Fᴴ, to 60 digits."""
    with mpmath.workdps(60):
        inverse = mpmath.cholesky(mpmath.matrix(centre.tolist())) ** -1
        values, vectors = mpmath.eigh(inverse * mpmath.matrix(A.tolist()) * inverse.H)
        logarithm = vectors * mpmath.diag([mpmath.log(value) for value in values]) * vectors.H
        return np.array(logarithm.tolist(), complex)


@both_fields
@pytest.mark.parametrize("condition", [1e3, 1e6, 1e9, 1e12])
def test_ill_conditioned_matrices_keep_their_digits(rng, is_complex, condition):
    X = ill_conditioned(rng, 10, 3, condition, is_complex)
    mean = hpd.mean(X)
    assert np.linalg.norm(np.mean([exact_logarithm(A, mean) for A in X], axis=0)) < 1e-9
    expected = [np.linalg.norm(exact_logarithm(A, X[0])) for A in X[1:]]
    assert_allclose(hpd.distance(X[1:], X[0]), expected, rtol=1e-9)
    expected = [np.linalg.norm(exact_logarithm(A, np.eye(3))) for A in X]
    assert_allclose(hpd.distance(X, np.eye(3), "log-euclidean"), expected, rtol=1e-9)


@both_fields
@pytest.mark.parametrize("condition", [1e3, 1e7, 1e12])
def test_large_ill_conditioned_matrices_keep_their_digits(rng, is_complex, condition):
    # Interleaved blocks of three channels, which mpmath can take one at a time.
    blocks = ill_conditioned(rng, 2 * 22, 3, condition, is_complex).reshape(2, 22, 3, 3)
    A, B = np.einsum("skij,kl->sikjl", blocks, np.eye(22)).reshape(2, 66, 66)
    expected = np.linalg.norm([exact_logarithm(a, b) for a, b in zip(*blocks, strict=True)])
    assert hpd.distance(A, B) == pytest.approx(expected, rel=1e-9)
    expected = np.linalg.norm([exact_logarithm(a, np.eye(3)) for a in blocks[0]])
    assert hpd.distance(A, np.eye(66), "log-euclidean") == pytest.approx(expected, rel=1e-9)
    halves = hpd.distance([A, B], hpd.mean([A, B]))
    assert_allclose(halves, hpd.distance(A, B) / 2, rtol=1e-9)


@both_fields
def test_large_matrices_in_very_different_units(rng, is_complex):
    X, units = wishart(rng, 4, LARGE, is_complex), rng.choice([1e-13, 1e-5, 1], LARGE)
    scale = np.outer(units, units)
    assert_allclose(hpd.pairwise_distances(X * scale), hpd.pairwise_distances(X), rtol=1e-11)
    assert_allclose(hpd.mean(X * scale) / scale, hpd.mean(X), atol=1e-9)
    # From one side the whitened factor has tiny rows, and from the other tiny columns.
    steep, eye = X[0] * np.outer(*[rng.choice([1e-35, 1e-10, 1], LARGE)] * 2), np.eye(LARGE)
    assert hpd.distance(steep, eye) == pytest.approx(hpd.distance(eye, steep), rel=1e-11)
    units = np.outer(*[np.maximum(units, 1e-5)] * 2)
    assert_allclose(hpd.mean(X[:1] * units, metric="log-euclidean") / units, X[0], atol=1e-7)


@pytest.mark.parametrize("half", [3, 34])
def test_repeated_eigenvalues_and_blocks(half):
    block, unit, eye = np.array([[2, 1j], [-1j, 2]]), np.eye(half), np.eye(2 * half)
    X = np.array([eye, np.kron(unit, block), np.kron(block, unit), eye + 1])
    for metric in METRICS:
        distance, mean = PYRIEMANN[metric]
        assert_allclose(hpd.distance(X, X[::-1], metric), distance(X, X[::-1]), rtol=1e-12)
        assert_allclose(hpd.mean(X, metric=metric), mean(X, None), atol=1e-9)


@every_metric
def test_sequences_add_squared_distances_and_keep_one_mean_a_position(rng, metric):
    X = wishart(rng, (11, 3), 2, True) * np.array([1, 100, 0.01])[:, None, None]
    squares = sum(hpd.pairwise_distances(X[:, j], metric=metric) ** 2 for j in range(3))
    assert_allclose(hpd.pairwise_distances(X, metric=metric), np.sqrt(squares), rtol=1e-12)
    means = [hpd.mean(X[:, j], metric=metric) for j in range(3)]
    assert hpd.distance(hpd.mean(X, metric=metric), means).max() < 1e-9


@every_metric
@pytest.mark.parametrize(("count", "d"), [(300, 9), (11, LARGE)])
def test_threads_change_no_bit(rng, metric, count, d):
    X = wishart(rng, count, d)
    for work in (hpd.mean, hpd.pairwise_distances):
        one, *others = (work(X, metric=metric, n_threads=threads) for threads in (1, 2, 8))
        assert all(np.array_equal(one, other) for other in others)


def test_layouts_types_and_spellings(rng):
    X = wishart(rng, 10, 3)
    expected = hpd.mean(X, metric="log-euclidean")
    frozen = X.copy()
    frozen.flags.writeable = False
    for same in (np.asfortranarray(X), X.repeat(2, 0)[::2], X.tolist(), X.astype(">f8"), frozen):
        assert_array_equal(hpd.mean(same, metric="logEuclidean"), expected)
    assert hpd.distance([[2, 1], [1, 2]], np.eye(2, dtype=np.complex64)) == pytest.approx(np.log(3))
    assert isinstance(hpd.distance(X[0], X[1]), float)
    assert hpd.distance(X[:0], X[0]).shape == (0,)


@both_fields
def test_single_precision_rounding_is_accepted(rng, is_complex):
    G = gaussian(rng, (20, 8, 8), is_complex) / 8 + np.eye(8)
    X = wishart(rng, 20, 8, is_complex)
    single = np.complex64 if is_complex else np.float32
    rounded = G.astype(single) @ X.astype(single) @ adjoint(G).astype(single)
    assert (rounded != adjoint(rounded)).any()
    for given in (rounded, rounded.astype(X.dtype)):
        assert hpd.distance(given, G @ X @ adjoint(G)).max() < 1e-4


@pytest.mark.parametrize("metric", ["riemannian", "log-euclidean", "euclidean"])
@both_fields
@both_solvers
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (average_referenced, "singular.*shrinkage"),
        (lambda A: A * np.outer(*[np.arange(len(A)) != 1] * 2), "flat channel"),
        (lambda A: A - np.eye(len(A)) * np.linalg.eigvalsh(A)[:2].mean(), "indefinite"),
        (lambda A: -A, "indefinite"),
        (lambda A: 0 * A, "only zeros"),
        (lambda A: A + 1e-3 * np.eye(len(A), k=1), "not Hermitian"),
        (lambda A: np.where(np.eye(len(A), k=2), np.nan, A), "NaN"),
        (lambda A: np.where(np.eye(len(A)), np.inf, A), "infinite"),
        (lambda A: A * 1e200, "rescale"),
        (lambda A: A * 1e-200, "rescale"),
    ],
)
def test_a_bad_matrix_is_named_with_its_cause(rng, metric, is_complex, d, spoil, cause):
    X = wishart(rng, (12, 2), d, is_complex)
    X[9, 1], X[11, 0] = spoil(X[9, 1]), np.nan
    with pytest.raises(ValueError, match=rf"As\[9, 1\] .*{cause}"):
        hpd.mean(X, metric=metric)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("d", [2, 5, 32, LARGE])
def test_rounding_does_not_hide_a_lost_rank(rng, dtype, d):
    for A in [*wishart(rng, 100, d, df=d - 1), *map(average_referenced, wishart(rng, 100, d))]:
        with pytest.raises(ValueError, match="singular"):
            hpd.distance(A.astype(dtype), np.eye(d))


def test_a_complex_symmetric_matrix_is_not_hermitian():
    for A in ([[2, 1j], [1j, 2]], [[2 + 1j, 0], [0, 2]]):
        with pytest.raises(ValueError, match=r"^A is not Hermitian"):
            hpd.distance(A, np.eye(2))


@pytest.mark.parametrize("axes", [(1, 2, 0), (2, 3, 1, 0), (0, 2, 3, 1)])
def test_other_axis_orders_get_the_call_that_mends_them(rng, axes):
    X = wishart(rng, (7, 4)[: len(axes) - 2], 3)
    with pytest.raises(ValueError, match="moveaxis") as raised:
        hpd.mean(X.transpose(axes))
    call = re.search(r"np\.moveaxis.*", str(raised.value)).group()
    assert_array_equal(eval(call, {"np": np, "As": X.transpose(axes)}), X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: hpd.mean(X, metric="cosine"), "metric must be one of"),
        (lambda X: hpd.mean(X, [1, 1]), r"weights must have shape \(3,\)"),
        (lambda X: hpd.mean(X, [1, -1, 1]), "non-negative"),
        (lambda X: hpd.mean(X, [0, 0, 0]), "not all zero"),
        (lambda X: hpd.mean(X, [0, np.nan, 1]), "finite"),
        (lambda X: hpd.mean(X[:0]), "at least one"),
        (lambda X: hpd.mean(X[0]), r"shape \(S, d, d\)"),
        (lambda X: hpd.mean([X[0], np.eye(3)]), "rectangular"),
        (lambda X: hpd.distance(X, np.eye(3)), "one shape"),
        (lambda X: hpd.distance(X, X[:2]), "broadcast"),
        (lambda X: hpd.pairwise_distances(X, X[:, None]), "one shape"),
        (lambda X: hpd.pairwise_distances(np.ones((10**5, 1, 1))), "past the limit"),
        (lambda X: hpd.mean(np.broadcast_to(X[0], (10**10, 2, 2))), "past the limit"),
        (lambda X: hpd.mean(np.broadcast_to(1.0, (1, 2000, 2000))), "at most 1024 rows"),
    ],
)
def test_bad_arguments(rng, call, message):
    with pytest.raises(ValueError, match=message):
        call(wishart(rng, 3, 2))

"""Random matrices, and the geometry written plainly in NumPy."""

import numpy as np
from support import reference

METRICS = ["riemannian", "log-euclidean", "cholesky", "root-euclidean", "euclidean"]
FLAT_METRICS = METRICS[1:]
# Matrices of this order are always taken one at a time, and leave a tile part empty.
LARGE = 67

REFERENCE = reference("hpd")
REFERENCE_MATRICES = np.array(REFERENCE["real"]) + 1j * np.array(REFERENCE["imag"])


def adjoint(A):
    return A.conj().swapaxes(-1, -2)


def function(A, scalar):
    values, vectors = np.linalg.eigh(A)
    return vectors * scalar(values)[..., None, :] @ adjoint(vectors)


def gaussian(rng, shape, is_complex):
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape)) / np.sqrt(2) if is_complex else values


def wishart(rng, axes, d, is_complex=False, clusters=1, separation=0.4, df=None):
    """Sample covariances along the leading `axes`. Subject i is from cluster i % clusters."""
    axes, df = np.atleast_1d(axes), df or 3 * d
    shifts = gaussian(rng, (clusters, *axes[1:], d, d), is_complex) / np.sqrt(d)
    mixing = function((shifts + adjoint(shifts)) * separation / 2, np.exp)
    samples = mixing[np.arange(axes[0]) % clusters] @ gaussian(rng, (*axes, d, df), is_complex)
    return samples @ adjoint(samples) / df


def average_referenced(A):
    projection = np.eye(A.shape[-1]) - 1 / A.shape[-1]
    return projection @ A @ projection


def ill_conditioned(rng, count, d, condition, is_complex=False):
    vectors = np.linalg.qr(gaussian(rng, (count, d, d), is_complex))[0]
    matrices = vectors * np.geomspace(1, condition, d) @ adjoint(vectors)
    return (matrices + adjoint(matrices)) / 2

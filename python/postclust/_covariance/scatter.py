"""Sums of squares and products, formed only as far as tests need them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.arguments import check_size
from .._input.arrays import Floats

# Up to this many features, a result or an estimate keeps the whole matrix; past it, the rows.
_EAGER_FEATURES = 256
_WAY_OUT = "test fewer features with features=, use test_features, or give variances as cov="


class Residuals(NamedTuple):
    """The rows `members` of `values` (all, for None), less `centre`."""

    values: Floats
    members: NDArray[np.uintp] | None
    centre: Floats

    @classmethod
    def of(cls, centred: Floats) -> Residuals:
        return cls(np.ascontiguousarray(centred), None, np.zeros(centred.shape[1]))

    def copy(self, columns: Sequence[int] | slice = slice(None)) -> Floats:
        rows = slice(None) if self.members is None else self.members
        return np.subtract(self.values[:, columns][rows], self.centre[columns], order="C")


class Scatter:
    """The summed products of some residuals."""

    def __init__(self, source: list[Residuals] | Floats, n_features: int) -> None:
        # One attribute, since another thread may form the matrix at any time.
        self.source, self.n_features = source, n_features

    def form_if_narrow(self, threads: int | None) -> bool:
        """Let go of the rows, if the matrix is small, and say whether it is."""
        if narrow := self.n_features <= _EAGER_FEATURES:
            self.rows(None, threads)
        return narrow

    def rows(self, features: Sequence[int] | None, threads: int | None) -> Floats:
        """The rows of `features` (all, for None) in the matrix."""
        source = self.source
        if not isinstance(source, list):
            return source if features is None else source[list(features)]
        check_matrix_size(len(features or range(self.n_features)), self.n_features)
        total = _core.scatter(*source[0], features, threads)
        for residuals in source[1:]:
            total += _core.scatter(*residuals, features, threads)
        if features is None:
            self.source = total
        return total

    def diagonal(self) -> Floats:
        source = self.source
        if not isinstance(source, list):
            return source.diagonal()
        return np.asarray(sum(np.einsum("ij,ij->j", x, x) for x in map(Residuals.copy, source)))

    def reordered(self, order: list[int]) -> Scatter:
        source = self.source
        if not isinstance(source, list):
            return Scatter(source[np.ix_(order, order)], len(order))
        return Scatter([Residuals.of(residuals.copy(order)) for residuals in source], len(order))

    def check_joint(
        self, features: Sequence[int] | None, df: int, held_out: bool, threads: int | None
    ) -> None:
        """Refuse a joint test that must fail, before a large matrix is formed for it."""
        source, tested = self.source, features or range(self.n_features)
        if isinstance(source, list) and len(tested) > df + 1:
            # If some of the features leave no degrees of freedom, neither do all.
            some = tested[:: len(tested) // (df + 2)][: 2 * df + 4]
            narrower = Scatter([Residuals.of(part.copy(some)) for part in source], len(some))
            _core.Factor(narrower.rows(None, threads), threads).check_rank(df, held_out)


def check_matrix_size(n_rows: int, n_features: int) -> None:
    """Refuse rows of Σ that would not fit, with the copy and the factor that a test makes."""
    what = f"the {n_rows} × {n_features} covariance with its factor"
    check_size(what, 24 * n_rows * n_features, _WAY_OUT)

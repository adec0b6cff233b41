"""The result of one test."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import _core
from .._covariance.compared import Used
from .._covariance.features import Covariance
from .._input.arguments import check_real
from .._input.arrays import Floats, listed
from .._record import Record
from .hypotheses import Label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Outcome(NamedTuple):
    """One test, as the core reports it. Its sets are in offsets from the statistic."""

    statistic: float
    df: int
    holdout_df: float | None
    differences: list[float]
    standard_error: float
    shape_factor: float
    bend: list[float]
    log_pvalue_bounds: tuple[float, float]
    log_naive_pvalue: float
    relative_error: float | None
    inside: list[tuple[float, float]]
    unknown: list[tuple[float, float]]
    # Whether the p-value was set to 1.
    is_void: bool
    on_path: bool
    note: str

    @property
    def law(self) -> _core.Law:
        return _core.Law(self.statistic, self.df, self.holdout_df)


class ConfidenceInterval(NamedTuple):
    """The ends of a confidence interval."""

    low: float
    high: float


class Result(Record):
    """A test of the difference in means between two groups of clusters. It cannot be changed.

    Examples
    --------
    >>> import numpy as np, postclust as pc
    >>> noise = np.random.default_rng(0).normal(size=(100, 2))
    >>> result = pc.KMeans(2).fit(noise).test(0, 1)
    >>> result.naive_pvalue < 1e-10, result.pvalue > 0.05
    (True, True)
    """

    __slots__ = ("_cov", "_features", "_outcome", "_sides")

    def __init__(
        self,
        outcome: Outcome,
        sides: tuple[Label, Label],
        features: tuple[Hashable, ...] | None,
        cov: Covariance | Used,
    ) -> None:
        self._outcome, self._sides, self._features, self._cov = outcome, sides, features, cov

    @property
    def cluster_a(self) -> Label:
        """The first side: a cluster, a tuple of clusters or "rest"."""
        return self._sides[0]

    @property
    def cluster_b(self) -> Label:
        """The second side."""
        return self._sides[1]

    @property
    def features(self) -> tuple[Hashable, ...] | None:
        """The names or positions of the tested features; None for all."""
        return self._features

    @property
    def statistic(self) -> float:
        """The Mahalanobis length of the difference, in standard errors; signed for one feature."""
        return self._outcome.statistic

    @property
    def df(self) -> int:
        """The number of independent features tested."""
        return self._outcome.df

    @property
    def difference(self) -> float | Floats:
        """The mean of `cluster_a` less that of `cluster_b`, for each tested feature."""
        differences = self._outcome.differences
        return differences[0] if len(differences) == 1 else np.array(differences)

    @property
    def pvalue(self) -> float:
        """The selective p-value: the upper of `pvalue_bounds`."""
        return math.exp(self.log_pvalue)

    @property
    def log_pvalue(self) -> float:
        """Its natural logarithm, which stays finite where `pvalue` underflows to 0."""
        return self._outcome.log_pvalue_bounds[1] + 0.0

    @property
    def pvalue_bounds(self) -> tuple[float, float]:
        """The least and the most that exploring the whole line could give, if `exact`."""
        return math.exp(self._outcome.log_pvalue_bounds[0]), self.pvalue

    @property
    def naive_pvalue(self) -> float:
        """The p-value that ignores the clustering. It is not valid, and is for comparison only."""
        return math.exp(self._outcome.log_naive_pvalue)

    @property
    def truncation(self) -> Floats:
        """The (k, 2) stretches of the statistic shown to give the same clustering."""
        stretches = self._outcome.inside
        # On a tie, the set holds the statistic itself but no stretch around it.
        if self.df and not any(low <= 0 <= high for low, high in stretches):
            stretches = sorted([*stretches, (0.0, 0.0)])
        return np.asarray(np.reshape(stretches, (-1, 2)) + self.statistic)

    @property
    def exact(self) -> bool:
        """Whether the set was derived, and not estimated by re-clustering at chosen points."""
        return self._outcome.relative_error is None

    @property
    def stderr(self) -> float:
        """The standard error of `pvalue` due to estimating the set; 0 if it is `exact`."""
        return (self._outcome.relative_error or 0.0) * self.pvalue

    @property
    def conditioning(self) -> str:
        """The selection event that was used: "labels" or "path"."""
        return "path" if self._outcome.on_path else "labels"

    @property
    def cov(self) -> Floats:
        """The q × q feature covariance that was used.

        The default one belongs to this test alone, and is NaN if the features do not vary.
        """
        cov, outcome = self._cov, self._outcome
        if isinstance(cov, Used):
            return cov.matrix(outcome.shape_factor, outcome.bend)
        return cov.matrix

    @property
    def note(self) -> str:
        """Anything unusual about this result; empty if nothing is."""
        return self._outcome.note

    def confidence_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """The selective interval for the difference in one feature, in the feature's units.

        It holds the differences that the test would not reject. So it contains the estimate, and
        excludes 0 only if `pvalue` is below ``1 - confidence_level``.

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> X[:50, 0] += 10
        >>> result = pc.KMeans(2).fit(X).test(0, 1, features=0, cov=1.0)
        >>> interval = result.confidence_interval(0.95)
        >>> 9 < interval.low < 10 < interval.high < 11
        True
        """
        level = check_real("confidence_level", confidence_level, 0, 1)
        if (count := len(self._outcome.differences)) != 1:
            raise ValueError(
                f"a confidence interval is for one feature, but this test is of {count}: "
                "choose one with features=, or use test_features"
            )
        return ConfidenceInterval(*_core.confidence_interval(self._outcome, level))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the null density, the truncation set and the statistic, on `ax` or a new figure.

        The p-value is the share of the area over the set that is at least as extreme as the
        statistic. Far in the tail the density is on a log scale, and a sliver gets an inset.

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> pc.KMeans(2).fit(X).test(0, 1).plot().get_xlabel()
        'statistic'
        """
        from .._plots.result import draw_result

        return draw_result(self, ax)

    def _fields(self) -> dict[str, object]:
        shown: dict[str, object] = {
            "clusters": f"{self.cluster_a} vs {self.cluster_b}",
            "features": "all" if self._features is None else listed(self._features),
            "statistic": self.statistic,
            "df": self.df,
            "pvalue": self.pvalue or f"exp({self.log_pvalue:.6g})",
            "naive_pvalue": self.naive_pvalue,
            "conditioning": self.conditioning,
        }
        if isinstance(self.difference, float):
            shown["difference"] = self.difference
        if not self.exact:
            shown["stderr"] = self.stderr
        if self.note:
            shown["note"] = self.note
        return shown

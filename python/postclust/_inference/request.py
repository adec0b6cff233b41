"""What a user asks of a test, and the checked form that the core reads by name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._covariance.core import CoreCovariance, CoreRowCovariance
from .._input.arguments import check_choice, check_integer, check_real, check_threads
from .hypotheses import Clusters


class Options:
    """The arguments that every test takes. The covariances are checked later, against the fit."""

    __slots__ = ("budget", "conditioning", "cov", "row_cov", "rtol", "threads")

    def __init__(
        self,
        cov: Any,
        row_cov: Any,
        conditioning: object,
        rtol: object,
        budget: object,
        n_threads: object,
    ) -> None:
        self.cov, self.row_cov = cov, row_cov
        self.conditioning = check_choice("conditioning", conditioning, ("labels", "path"))
        self.rtol = check_real("rtol", rtol, 0, 1, closed=True)
        self.budget = None if budget is None else check_integer("budget", budget, 1, 2**62)
        self.threads = check_threads(n_threads)


class Request(NamedTuple):
    """A family of tests on one fit."""

    comparisons: Sequence[tuple[Clusters, Clusters]]
    # None for all.
    features: Sequence[int] | None
    separately: bool
    # The confidence levels to prepare intervals for.
    levels: Sequence[float]
    cov: CoreCovariance
    row_cov: CoreRowCovariance
    options: Options

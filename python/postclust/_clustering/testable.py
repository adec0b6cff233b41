"""The tests and the summary that every estimator has."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._inference.adjust import check_adjust
from .._inference.fitted import Fitted
from .._inference.hypotheses import Features, Side, as_features, as_label, as_pairs, comparisons
from .._inference.request import Options
from .._inference.result import Result
from .._inference.summary import Summary, summarise, summary_sides
from .._inference.table import InferenceTable
from .._input.arrays import Floats
from .estimator import Estimator


class Testable(Estimator):
    """An estimator with tests. It calls `_store` in `fit`, or has its own `_tests`."""

    n_threads: int | None = None

    def _store(self, fitted: Fitted) -> None:
        self._fitted = fitted
        self.labels_ = fitted.engine.labels
        self.n_features_in_ = fitted.data.shape[1]
        if fitted.names and all(isinstance(name, str) for name in fitted.names):
            self.feature_names_in_ = np.array(fitted.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _tests(self) -> Fitted:
        self._check_fitted()
        return self._fitted

    def test(
        self,
        a: Side,
        b: Side,
        features: Features = None,
        *,
        cov: Any = None,
        row_cov: Any = None,
        conditioning: str = "labels",
        rtol: float = 1e-3,
        budget: int | None = None,
    ) -> Result:
        """Test whether two clusters have different means, given that the data chose them.

        Parameters
        ----------
        a, b : int, list of int or "rest"
            The two sides: a cluster, a union of clusters, or all clusters not on the other side.
        features : int, str, list, slice or mask, optional
            The features to test together, by position or name; all of them by default.
        cov : optional
            The covariance of the features. By default, that of the rows compared, scaled up along
            the tested direction where their spread is unequal or skewed, or their neighbours have
            cut them out of a wider population.
            Or a known variance, vector of variances or matrix; the result of
            `estimate_covariance`; or "isotropic" or "median" for one estimated variance, which is
            valid only if the features are uncorrelated and on one scale.
        row_cov : optional
            The known covariance of the rows: `CompoundSymmetry`, `AR1`, a vector of variances, or
            a dense or sparse matrix. By default rows are independent.
        conditioning : {"labels", "path"}, default "labels"
            What must come out the same: the labels, or every step of k-means. "path" is the R
            packages' test, and has far less power.
        rtol : float, default 1e-3
            The search stops once its bounds on the p-value agree this closely, or below 1e-10 their
            logarithms. 0 explores the whole line, with no comb. The upper bound is reported, so the
            p-value is valid for any `rtol`. Where the set is estimated, the search stops once
            `stderr` is this share of the p-value.
        budget : int, optional
            The most work for one test, in re-clusterings of all rows. A result that used it up
            says so in its `note`. Where the set is estimated, it is 200 by default.

        Returns
        -------
        Result

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> X[:50, 0] += 8
        >>> fit = pc.KMeans(2).fit(X)
        >>> fit.test(0, 1).pvalue < 0.001, fit.test(0, 1, features=1).pvalue < 0.001
        (True, False)
        """
        options = Options(cov, row_cov, conditioning, rtol, budget, self.n_threads)
        return self._tests().test(a, b, features, options)

    def test_pairs(
        self,
        pairs: Iterable[tuple[Side, Side]] | None = None,
        features: Features = None,
        *,
        adjust: str | None = "holm",
        cov: Any = None,
        row_cov: Any = None,
        conditioning: str = "labels",
        rtol: float = 1e-3,
        budget: int | None = None,
    ) -> InferenceTable:
        """Run `test` on every pair of clusters.

        Parameters
        ----------
        pairs : list of (a, b), optional
            The comparisons, if not every pair.
        adjust : {"holm", "bonferroni", "bh", "by", None}, default "holm"
            How `adjusted_pvalue` allows for the number of rows in the table.
        features, cov, row_cov, conditioning, rtol, budget
            As for `test`.

        Returns
        -------
        InferenceTable
            With the columns cluster_a, cluster_b, statistic, pvalue, log_pvalue, adjusted_pvalue,
            naive_pvalue, stderr (if the sets are estimated) and note.

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(90, 2))
        >>> table = pc.KMeans(3).fit(X).test_pairs()
        >>> table["cluster_a"].tolist(), table["cluster_b"].tolist()
        ([0, 0, 1], [1, 2, 2])
        """
        fitted = self._tests()
        count = fitted.engine.n_clusters
        if pairs is None:
            labels = comparisons(None, None, count)
        else:
            labels = as_pairs(pairs, partial(as_label, n_clusters=count))
        options = Options(cov, row_cov, conditioning, rtol, budget, self.n_threads)
        return fitted.table(labels, features, options, adjust, separately=False)

    def test_features(
        self,
        a: Side | None = None,
        b: Side | None = None,
        features: Features = None,
        *,
        confidence_level: float | None = None,
        adjust: str | None = "bh",
        cov: Any = None,
        row_cov: Any = None,
        conditioning: str = "labels",
        rtol: float = 1e-3,
        budget: int | None = None,
    ) -> InferenceTable:
        """Run `test` on each feature by itself. It works with more features than rows.

        Parameters
        ----------
        a, b : int, list of int or "rest", optional
            The two sides. With neither, every pair is tested. With only `b`, each other cluster
            is tested against it, so ``b="rest"`` finds every cluster's markers. With only `a`,
            `b` is "rest".
        features : optional
            The features to test; all of them by default.
        confidence_level : float, optional
            Adds an interval at this level for each difference. Intervals are not adjusted.
        adjust : {"bh", "by", "holm", "bonferroni", None}, default "bh"
            How `adjusted_pvalue` allows for the number of rows in the whole table.
        cov, row_cov, conditioning, rtol, budget
            As for `test`.

        Returns
        -------
        InferenceTable
            The columns of `test_pairs`, with feature and difference, and ci_low and ci_high if
            asked for. Rows are in the order of the pairs, and then of the features.

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(100, 3))
        >>> X[:50, 0] += 8
        >>> table = pc.KMeans(2).fit(X).test_features(0, 1, confidence_level=0.95)
        >>> table[table["adjusted_pvalue"] < 1e-6]["feature"].tolist()
        [0]
        """
        fitted = self._tests()
        labels = comparisons(a, b, fitted.engine.n_clusters)
        options = Options(cov, row_cov, conditioning, rtol, budget, self.n_threads)
        return fitted.table(
            labels, features, options, adjust, separately=True, level=confidence_level
        )

    def summary(
        self,
        features: Features = None,
        *,
        adjust: str | None = "bh",
        cov: Any = None,
        row_cov: Any = None,
        conditioning: str = "labels",
        rtol: float = 1e-3,
        budget: int | None = None,
    ) -> Summary:
        """Tabulate each cluster's means, with one p-value across all clusters for each feature.

        That p-value is Bonferroni's minimum over the tests of every pair, and of each cluster
        against the rest. The overall one is Bonferroni's minimum over the features too.

        Parameters
        ----------
        features : optional
            The features to show and test; all of them by default.
        adjust : {"bh", "by", "holm", "bonferroni", None}, default "bh"
            How `adjusted_pvalue` allows for the number of features.
        cov, row_cov, conditioning, rtol, budget
            As for `test`.

        Returns
        -------
        Summary

        Examples
        --------
        >>> import numpy as np, postclust as pc
        >>> X = np.random.default_rng(0).normal(size=(100, 3))
        >>> X[:50, 0] += 8
        >>> summary = pc.KMeans(2).fit(X).summary()
        >>> summary[summary["adjusted_pvalue"] < 1e-6]["feature"].tolist()
        [0]
        """
        fitted, method = self._tests(), check_adjust(adjust)
        count, q = fitted.engine.n_clusters, fitted.data.shape[1]
        if not count:
            raise ValueError("there is nothing to summarise: the method marked every row as noise")
        options = Options(cov, row_cov, conditioning, rtol, budget, self.n_threads)
        tested = as_features(slice(None) if features is None else features, q, fitted.names)
        log_pvalues = np.empty((0, len(tested)))
        if sides := summary_sides(count):
            pairs = [(as_label(a, "a", count), as_label(b, "b", count)) for a, b in sides]
            table = fitted.table(pairs, features, options, None, separately=True)
            log_pvalues = table["log_pvalue"].reshape(len(sides), -1)
        names = tested if fitted.names is None else [fitted.names[j] for j in tested]
        moments = _moments(fitted, tested)
        return summarise(range(count), names, *moments, log_pvalues, log_pvalues, method)


def _moments(fitted: Fitted, features: list[int]) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Each cluster's size, means and variances."""
    labels, values = fitted.engine.labels, fitted.data.values
    sizes = np.bincount(labels[labels >= 0])
    means, variances = np.empty((2, len(sizes), len(features)))
    for cluster, size in enumerate(sizes):
        rows = values[np.ix_(labels == cluster, features)]
        # About one of its own rows, a cluster's constant feature has no rounding error.
        first = rows[0].copy()
        rows -= first
        means[cluster] = (first + fitted.data.origin[features]) + rows.mean(axis=0)
        variances[cluster] = rows.var(axis=0, ddof=min(size - 1, 1))
    return sizes, means, variances

"""The comb: when it is used, that its teeth are in the set, and that tests on it are exact."""

import numpy as np
import pytest
from support import blobs, holds_level, is_uniform, line

import postclust as pc

pytestmark = pytest.mark.filterwarnings("ignore::postclust.ConvergenceWarning")


def is_combed(result):
    return "comb" in result.note


def test_only_narrow_pieces_of_long_data_are_combed():
    rng = np.random.default_rng(0)
    noise, apart = rng.normal(size=(2000, 4)), blobs(rng, 2000, 4, 2, separation=40)
    fit = pc.KMeans(3).fit(noise)
    assert is_combed(fit.test(0, 1))
    assert not is_combed(fit.test(0, 1, rtol=0, budget=1))
    assert not is_combed(fit.test(0, 1, conditioning="path"))
    assert not is_combed(pc.KMeans(3).fit(noise[1:]).test(0, 1))
    assert not is_combed(pc.KMeans(2, init=[0, 1]).fit(apart).test(0, 1, features=0))


def test_clear_clusters_are_seldom_combed():
    rng = np.random.default_rng(3)
    fits = (pc.KMeans(3).fit(blobs(rng, 3000, 10, separation=5)) for _ in range(40))
    assert sum(is_combed(fit.test(0, 1, cov=1.0)) for fit in fits) <= 8


def test_many_clusters_are_combed_even_where_two_centres_can_coincide():
    X = blobs(np.random.default_rng(4), 2000, 60, 16, separation=12)
    assert all(is_combed(pc.KMeans(16, random_state=s).fit(X).test(0, 1)) for s in range(6))


@pytest.mark.parametrize(("q", "n_init", "features"), [(4, 1, None), (4, 3, 2), (40, 1, 0)])
@pytest.mark.parametrize("seed", range(3))
def test_data_moved_to_another_tooth_get_the_same_comb(q, n_init, features, seed):
    X = blobs(np.random.default_rng(seed), 2500, q, separation=3.5)
    model, options = pc.KMeans(3, n_init=n_init), {"features": features, "cov": 1.0}
    labels, result = model.fit(X).labels_, model.test(0, 1, **options)
    _, at = line(X, labels, 0, 1, np.eye(q), features)
    teeth = result.truncation
    for t in teeth.mean(axis=1)[np.argsort(np.abs(teeth.mean(axis=1)))[:3]]:
        np.testing.assert_array_equal(model.fit(at(t)).labels_, labels)
        moved = model.test(0, 1, **options)
        assert is_combed(moved) == is_combed(result)
        if is_combed(result):
            # The tooth of least |t| has the most mass, so every search finds it.
            first = [ends[np.abs(ends).sum(axis=1).argmin()] for ends in [moved.truncation, teeth]]
            np.testing.assert_allclose(*first, rtol=0, atol=1e-9)


@pytest.mark.parametrize("case", ["mean vector", "one feature", "restarts", "hold-out"])
def test_null_pvalues_are_uniform_and_intervals_cover(case):
    rng, results = np.random.default_rng(len(case)), []
    for seed in range(250):
        fit = pc.KMeans(3, n_init=1 + (case == "restarts"), random_state=seed, n_threads=1)
        cov = pc.estimate_covariance(rng.normal(size=(60, 3))) if case == "hold-out" else 1.0
        feature = 0 if case == "one feature" else None
        results.append(fit.fit(rng.normal(size=(2000, 3))).test(0, 1, feature, cov=cov))
    assert np.mean([is_combed(result) for result in results]) > 0.8
    assert not any("budget" in result.note for result in results)
    assert is_uniform([result.pvalue for result in results])
    assert not is_uniform([result.naive_pvalue for result in results])
    if case == "one feature":
        low, high = np.transpose([result.confidence_interval(0.8) for result in results])
        assert holds_level((low > 0) | (high < 0), 0.2)
        assert np.mean((low > 0) | (high < 0)) > 0.1


def test_a_tooth_is_not_taken_for_a_tie():
    rng = np.random.default_rng(1)
    fits = [pc.KMeans(3).fit(np.round(rng.normal(size=(2000, 3)), 3)) for _ in range(20)]
    results = [fit.test(0, 1, cov=1.0) for fit in fits]
    assert sum(map(is_combed, results)) > 15
    assert sum("tie" in result.note for result in results) <= 1


def test_a_table_on_combs_equals_its_single_tests_in_any_order():
    X = blobs(np.random.default_rng(2), 6000, 40, 4, separation=3.5)
    table = pc.KMeans(4).fit(X).test_features(0, 1, slice(6), cov=1.0)
    fit = pc.KMeans(4, n_threads=1).fit(X)
    single = [fit.test(0, 1, feature, cov=1.0).log_pvalue for feature in reversed(range(6))]
    assert any("comb" in note for note in table["note"])
    assert table["log_pvalue"].tolist() == single[::-1]

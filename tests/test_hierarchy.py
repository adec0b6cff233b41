"""AgglomerativeClustering: its trees, its arguments, and its place among scikit-learn's tools."""

import pickle

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks
from support import assert_same_at_every_simd_level, blobs
from trees import METHODS, each_method, scipy_labels, scipy_tree

import postclust as pc


# Few or wide rows go through a matrix, and the others through centres or a spanning tree.
@pytest.mark.parametrize("shape", [(2, 1), (9, 2), (65, 7), (700, 1), (900, 12), (130, 300)])
@each_method
def test_trees_are_scipys(method, shape):
    X, k = blobs(np.random.default_rng(0), *shape), min(shape[0], 5)
    fit = pc.AgglomerativeClustering(k, *method).fit(X)
    np.testing.assert_allclose(fit.linkage_matrix_, scipy_tree(X, method), rtol=1e-8)
    np.testing.assert_array_equal(fit.labels_, scipy_labels(X, method, k))


@pytest.mark.parametrize("linkage", ["ward", "single", "complete", "centroid", "median"])
def test_squared_distances_only_square_the_heights(linkage):
    X = blobs(np.random.default_rng(1), 50, 3)
    expected = hierarchy.linkage(X, linkage)
    expected[:, 2] **= 2
    fit = pc.AgglomerativeClustering(3, linkage, "sqeuclidean").fit(X)
    np.testing.assert_allclose(fit.linkage_matrix_, expected, rtol=1e-10)


def assert_every_merge_is_a_closest_pair(X, method, tree):
    """Replay a tree on the full matrix of dissimilarities."""
    linkage, metric = method
    squares = linkage in ("ward", "centroid", "median")
    D = squareform(pdist(X, "sqeuclidean" if squares else metric))
    np.fill_diagonal(D, np.inf)
    slots, sizes = list(range(len(X))), np.ones(len(X))
    for first, second, height, size in tree:
        i, j = slots[int(first)], slots[int(second)]
        d, w = D[i, j], 0.5 if linkage in ("weighted", "median") else sizes[j] / size
        assert [d, height**2 if squares else height] == pytest.approx([D.min()] * 2, abs=1e-9)
        if linkage in ("single", "complete"):
            union = (np.minimum if linkage == "single" else np.maximum)(D[i], D[j])
        elif linkage == "ward":
            union = (sizes[i] + sizes) * D[i] + (sizes[j] + sizes) * D[j] - sizes * d
            union /= size + sizes
        else:
            union = (1 - w) * D[i] + w * D[j] - squares * w * (1 - w) * d
        D[i] = D[:, i] = union
        D[j] = D[:, j] = D[i, i] = np.inf
        sizes[i] += sizes[j]
        assert sizes[i] == size
        slots.append(i)


@pytest.mark.parametrize("n", [60, 520])
@each_method
def test_tied_trees_are_valid(method, n):
    X = np.random.default_rng(2).integers(1, 6, size=(n, 4))
    tree = pc.AgglomerativeClustering(3, *method).fit(X).linkage_matrix_
    assert_every_merge_is_a_closest_pair(X, method, tree)
    assert method[0] in ("centroid", "median") or hierarchy.is_monotonic(tree)


@pytest.mark.parametrize("linkage", ["centroid", "median"])
def test_a_tree_with_inversions_is_cut_into_exactly_k(linkage):
    X = np.random.default_rng(3).normal(size=(40, 10))
    for k in range(1, 41):
        fit = pc.AgglomerativeClustering(k, linkage).fit(X)
        assert list(dict.fromkeys(fit.labels_.tolist())) == list(range(k))
    assert not hierarchy.is_monotonic(fit.linkage_matrix_)
    assert sorted(hierarchy.dendrogram(fit.linkage_matrix_, no_plot=True)["leaves"]) == [*range(40)]


@pytest.mark.parametrize("n", [30, 900])
@each_method
def test_duplicate_rows(method, n):
    rng = np.random.default_rng(4)
    kinds = np.arange(n) % 6
    X = rng.normal(size=(6, 3))[kinds]
    fit = pc.AgglomerativeClustering(6, *method).fit(X)
    np.testing.assert_array_equal(fit.labels_, kinds)
    assert fit.test(0, 1, cov=1.0).truncation.tolist() == [[0, np.inf]]
    with pytest.raises(ValueError, match=r"n_clusters=7.*6 distinct row"):
        pc.AgglomerativeClustering(7, *method).fit(X)


@each_method
def test_threads_change_no_bit(method):
    X = blobs(np.random.default_rng(5), 1500, 24, separation=14).round(1)
    found = []
    for n_threads in [1, 2, 8]:
        fit = pc.AgglomerativeClustering(3, *method, n_threads=n_threads).fit(X)
        table = fit.test_features(0, 1, features=[0, 1, 2])
        parts = fit.linkage_matrix_, fit.test(0, 1).truncation, table["log_pvalue"]
        found.append([part.tobytes() for part in parts])
    assert found[0] == found[1] == found[2]


def test_instruction_sets_break_ties_alike():
    script = f"""
import hashlib, numpy as np, postclust as pc
for n in [80, 600]:
    X = np.random.default_rng(6).normal(size=(n, 3)).round(1)
    for method in {METHODS}:
        print(hashlib.sha1(pc.AgglomerativeClustering(3, *method).fit(X).linkage_matrix_).digest())
"""
    assert_same_at_every_simd_level(script)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"linkage": "mcquitty"}, "linkage must be one of .*'weighted'.*got 'mcquitty'"),
        ({"metric": "cosine"}, "metric must be one of .*got 'cosine'"),
        ({"n_clusters": 0}, "n_clusters must be at least 1"),
        ({"n_clusters": 11}, "n_clusters=11.*n_samples=10"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        pc.AgglomerativeClustering(**arguments).fit(np.arange(10.0)[:, None])


@pytest.mark.parametrize("linkage", ["complete", "average", "weighted"])
def test_too_large_a_matrix_is_refused(linkage):
    with pytest.raises(ValueError, match=r"46342 rows would take 8.0 GiB.*sqeuclidean"):
        pc.AgglomerativeClustering(3, linkage).fit(np.arange(46_342.0)[:, None])


@pytest.mark.filterwarnings("ignore:.*does not inherit from")
@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_scikit_learns_checks(linkage):
    estimator = pc.AgglomerativeClustering(2, linkage)
    estimator_checks.check_estimator(estimator, on_skip=None)
    # scikit-learn runs these only on subclasses of its own mixin.
    estimator_checks.check_clustering("tree", estimator)
    estimator_checks.check_clustering("tree", estimator, readonly_memmap=True)
    estimator_checks.check_clusterer_compute_labels_predict("tree", estimator)


@each_method
def test_clone_pipeline_and_pickle(method):
    X = blobs(np.random.default_rng(7), 60, 3)
    fit = pc.AgglomerativeClustering(4, *method).fit(2 * X)
    pipeline = make_pipeline(FunctionTransformer(lambda X: 2 * X), clone(fit)).fit(X)
    for other in [pipeline[-1], pickle.loads(pickle.dumps(fit))]:
        np.testing.assert_array_equal(other.labels_, fit.labels_)
        np.testing.assert_array_equal(other.linkage_matrix_, fit.linkage_matrix_)
        np.testing.assert_array_equal(other.test(0, 2).truncation, fit.test(0, 2).truncation)

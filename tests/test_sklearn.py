"""`KMeans` in scikit-learn's machinery."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone, is_clusterer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from support import blobs

import postclust as pc


@pytest.mark.filterwarnings("ignore:Estimator KMeans does not inherit")
@pytest.mark.parametrize("estimator", [pc.KMeans(), pc.KMeans(2, "random", n_init=5)], ids=repr)
def test_estimator_checks(estimator):
    estimator_checks.check_estimator(estimator, on_skip=None)


# `check_estimator` runs these only for subclasses of scikit-learn's own mixin.
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_clustering,
        estimator_checks.check_clusterer_compute_labels_predict,
        estimator_checks.check_non_transformer_estimators_n_iter,
    ],
)
def test_clustering_checks(check):
    assert is_clusterer(pc.KMeans())
    check("KMeans", pc.KMeans())


def test_clone_pipeline_and_pickle_give_the_same_tests():
    X = blobs(np.random.default_rng(0), 90, 4)
    fit = pc.KMeans(3, n_init=3, random_state=5).fit(StandardScaler().fit_transform(X))
    with pytest.raises(NotFittedError):
        clone(fit).test(0, 1)
    pipeline = make_pipeline(StandardScaler(), clone(fit)).fit(X)
    restored = pickle.loads(pickle.dumps(pipeline))
    np.testing.assert_array_equal(restored.predict(X), fit.labels_)
    for other in [pipeline[-1], restored[-1]]:
        np.testing.assert_array_equal(other.test_pairs()["pvalue"], fit.test_pairs()["pvalue"])


def test_grid_search_finds_the_number_of_clusters():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=120)
    X = 10 * np.eye(3)[y] + rng.normal(size=(120, 3))
    search = GridSearchCV(pc.KMeans(), {"n_clusters": [2, 3, 5]}, scoring="adjusted_rand_score")
    assert search.fit(X, y).best_params_ == {"n_clusters": 3}

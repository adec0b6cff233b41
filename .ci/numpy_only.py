"""Checks an installed wheel where NumPy is the only other package."""

from importlib.resources import files

import numpy as np

import postclust as pc

assert all((files(pc) / name).is_file() for name in ["py.typed", "_core.pyi"])

X = pc.simulate.matrix_normal(np.repeat([[0.0, 0.0], [8.0, 0.0]], 30, axis=0), random_state=0)
fit = pc.KMeans(2).fit(X)
assert fit.test(0, 1).pvalue < 0.01
clusters = pc.from_labels(X, fit.labels_).merge()
assert clusters.test_features()["pvalue"][0] < 0.01
assert len(clusters.summary()) == 2
assert len(pc.simulate.study(lambda rng: {"draw": rng.random()}, 5)) == 5

for package, call in {
    "matplotlib": fit.test(0, 1).plot,
    "pandas": fit.test_pairs().to_pandas,
    "joblib": lambda: pc.simulate.study(lambda rng: {}, 5, n_jobs=2),
}.items():
    message = "no error"
    try:
        call()
    except ModuleNotFoundError as error:
        message = str(error)
    assert f"pip install {package}" in message, message

"""Matrices that come as frames, channel names, and distances that leave as frames."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from matrices import wishart
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from postclust import HPDKMeans, hpd

NAMES = ["oil", "gold", "bonds"]


@pytest.fixture
def series(rng):
    values = rng.normal(size=(120, 3))
    values[60:, 1] *= 5
    return pd.DataFrame(values, pd.date_range("2020", periods=120), NAMES)


@pytest.mark.parametrize(("center", "first"), [(False, 19), (True, 10)])
def test_rolling_covariances_are_read_with_their_names_and_times(series, center, first):
    frame = series.rolling(20, center=center).cov()
    plain = np.array([np.cov(series[start : start + 20].T) for start in range(101)])
    fit, expected = HPDKMeans().fit(frame), HPDKMeans().fit(plain)
    assert fit.channel_names_ == tuple(NAMES)
    assert fit.index_.equals(series.index[first : first + 101])
    assert expected.channel_names_ is expected.index_ is None
    assert_array_equal(fit.labels_, expected.labels_)
    assert_array_equal(fit.predict(frame.dropna()), expected.labels_)
    assert_allclose(fit.coordinates(frame), expected.coordinates(plain), atol=1e-12)
    assert_allclose(hpd.mean(frame), hpd.mean(plain), atol=1e-9)


def test_groups_steps_and_lists_of_frames(series):
    blocks = series.groupby(np.arange(120) // 20)
    expected = hpd.pairwise_distances([np.cov(block.T) for _, block in blocks])
    for given in (
        blocks.cov(),
        [block.cov() for _, block in blocks],
        blocks.rolling(20).cov().dropna(),
    ):
        assert_allclose(hpd.pairwise_distances(given), expected, atol=1e-12)
        assert HPDKMeans().fit(given).channel_names_ == tuple(NAMES)


def test_one_frame_with_nested_labels_is_one_matrix(series):
    series.columns = pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)])
    assert hpd.distance(series.cov(), np.cov(series.T)) < 1e-12


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda series: series, r"rolling\(\).cov\(\)"),
        (lambda series: series.rolling(200).cov(), "window longer"),
        (lambda series: series.rolling(20).cov().iloc[:-1], "whole matrices"),
        (lambda series: series.rolling(20).cov().sort_index(), "in their order"),
        (lambda series: series.mask(series == series.iat[50, 0]).rolling(20).cov(), "2020-02-20"),
        (lambda series: [series.cov(), series[NAMES[::-1]].cov()], r"X\[1\] must have the columns"),
    ],
)
def test_bad_frames_are_explained(series, spoil, message):
    with pytest.raises(ValueError, match=message):
        HPDKMeans().fit(spoil(series))


def test_channels_in_another_order_are_refused(series):
    frame, turned = series.rolling(20).cov(), series[NAMES[::-1]].rolling(20).cov()
    with pytest.raises(ValueError, match="same channels in the same order"):
        HPDKMeans().fit(frame).predict(turned)
    with pytest.raises(ValueError, match="same channels in the same order"):
        hpd.distance(frame, turned)
    with pytest.raises(ValueError, match="must match the columns"):
        HPDKMeans().fit(frame, channel_names=NAMES[::-1])


def test_channel_names_reach_the_fit_by_every_route(rng):
    X, model = wishart(rng, 20, 3), HPDKMeans()
    for method in (model.fit, model.fit_predict, model.fit_transform):
        method(X, channel_names=np.array(NAMES))
        assert model.channel_names_ == tuple(NAMES)
        assert model.fit(X).channel_names_ is None
    make_pipeline(model, StandardScaler()).fit(X, hpdkmeans__channel_names=NAMES)
    assert model.channel_names_ == tuple(NAMES)


@pytest.mark.parametrize(
    ("names", "error"),
    [
        ("abc", TypeError),
        (set(NAMES), TypeError),
        (3, TypeError),
        ([[1], [2], [3]], TypeError),
        (["a", "b"], ValueError),
        (["a", "b", "a"], ValueError),
    ],
)
def test_bad_channel_names(rng, names, error):
    with pytest.raises(error, match="channel_names must"):
        HPDKMeans().fit(wishart(rng, 20, 3), channel_names=names)


@pytest.mark.parametrize("kind", ["pandas", "polars"])
def test_pipelines_can_give_frames(rng, kind):
    X = wishart(rng, 30, 3, clusters=2)
    pipeline = make_pipeline(HPDKMeans(2), StandardScaler())
    expected = pipeline.fit_transform(X)
    pipeline = clone(pipeline.set_output(transform=kind))
    found = pipeline.fit_transform(X)
    assert type(found).__module__.startswith(kind)
    assert (
        list(found.columns)
        == list(pipeline.get_feature_names_out())
        == ["hpdkmeans0", "hpdkmeans1"]
    )
    assert_allclose(found.to_numpy(), expected)
    assert_array_equal(pipeline[0].predict(X), pipeline[0].labels_)


def test_distances_of_windows_keep_their_times(series):
    frame = series.rolling(20).cov()
    fit = HPDKMeans().fit(frame)
    assert type(fit.transform(frame)) is np.ndarray
    with sklearn.config_context(transform_output="pandas"):
        assert fit.transform(frame).index.equals(fit.index_)
        assert type(fit.set_output(transform="default").transform(frame)) is np.ndarray

"""Tables of every library, matrices that are not data, and seeds."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import euclidean_distances
from support import blobs

import postclust as pc
from postclust.simulate import matrix_normal, stream, study

X = blobs(np.random.default_rng(0), 12, 2)
DATES = [datetime.date(2020, 1, day) for day in range(1, 13)]
CODES = [1, 2, 5] * 4
TIMES = {
    "polars date": pl.Series(DATES),
    "polars datetime": pl.Series(DATES).cast(pl.Datetime),
    "polars duration": pl.Series(DATES) - DATES[0],
    "polars time": pl.Series([datetime.time(hour) for hour in range(12)]),
    "pandas datetime": pd.Series(pd.to_datetime(DATES)),
    "pandas timedelta": pd.Series(pd.to_timedelta(CODES, "D")),
    "pandas period": pd.Series(pd.period_range("2020", periods=12, freq="M")),
    "pandas arrow date": pd.Series(DATES, dtype=pd.ArrowDtype(pa.date32())),
    "arrow date": pa.array(DATES),
}
CATEGORIES = {
    "pandas": pd.Series(CODES, dtype="category"),
    "polars": pl.Series(map(str, CODES), dtype=pl.Categorical),
    "polars enum": pl.Series(map(str, CODES), dtype=pl.Enum(["1", "2", "5"])),
    "arrow": pa.array(CODES).dictionary_encode(),
}
ESTIMATORS = [pc.KMeans(2), pc.AgglomerativeClustering(2), pc.CustomClustering(pc.KMeans(2))]


def beside_numbers(column):
    frame = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
    return frame[type(column).__module__.split(".")[0]]({"x": X[:, 0], "visit": column})


@pytest.mark.parametrize(
    ("column", "kind"),
    [pytest.param(column, "dates or times", id=name) for name, column in TIMES.items()]
    + [pytest.param(column, "categories", id=name) for name, column in CATEGORIES.items()],
)
def test_codes_are_not_clustered_as_numbers(column, kind):
    frame = beside_numbers(column)
    for call in [*(model.fit for model in ESTIMATORS), pc.estimate_covariance]:
        with pytest.raises(TypeError, match=f"has {kind} in columns 'visit'"):
            call(frame)
    with pytest.raises(TypeError, match=f"row_cov must hold only numbers, but has {kind}:"):
        pc.KMeans(2).fit(X).test(0, 1, row_cov=column)


@pytest.mark.parametrize("make", [pa.table, pa.record_batch, pl.DataFrame, pd.DataFrame])
def test_every_table_gives_its_column_names(make):
    table = make({"column_names": X[:, 0], "date": X[:, 1]})
    for model in ESTIMATORS:
        expected = model.fit(X).test(0, 1, 1).pvalue
        assert model.fit(table).feature_names_in_.tolist() == ["column_names", "date"]
        assert model.test(0, 1, "date").pvalue == expected


@pytest.mark.parametrize("n", [3, 40, 400])
def test_distances_are_refused(n, rng):
    rows = rng.normal(size=(n, 3)) + 10
    exact = cdist(rows, rows)
    rounded = euclidean_distances(rows.astype(np.float32))
    for distances in [exact, rounded, pd.DataFrame(1e-20 * exact), sparse.coo_array(exact)]:
        for model in ESTIMATORS:
            with pytest.raises(ValueError, match=f"symmetric {n} × {n} matrix"):
                model.fit(distances)


def test_similarities_are_refused(rng):
    rows = rng.normal(size=(30, 8))
    for matrix in [np.corrcoef(rows), rows @ rows.T, cdist(rows, rows) < 4]:
        with pytest.raises(ValueError, match="distances or similarities"):
            pc.KMeans(2).fit(matrix)


def test_other_square_data_are_clustered(rng):
    noise = rng.normal(size=(30, 30))
    outliers = noise.copy()
    outliers[0, 1] = outliers[1, 0] = 1e12
    hollow = np.abs(noise) * (1 - np.eye(30))
    for matrix in [noise, noise + 1e9, noise * 1e-20, outliers, hollow, noise > 0, np.eye(30)]:
        assert pc.KMeans(2).fit(matrix).n_features_in_ == 30


def test_draws_are_fresh_unless_seeded():
    mean = np.zeros((5, 2))
    assert not np.any(matrix_normal(mean) == matrix_normal(mean))
    np.testing.assert_array_equal(*(matrix_normal(mean, random_state=0) for _ in range(2)))


def seeded_results(seed):
    noise = np.random.default_rng(1).normal(size=(60, 2))
    return [
        pc.KMeans(9, init="random", random_state=seed).fit(noise).labels_.tolist(),
        pc.split_sample(noise, 20, random_state=seed)[0].tolist(),
        matrix_normal(noise, random_state=seed).tolist(),
        study(lambda rng: {"u": rng.random()}, 3, seed)["u"].tolist(),
    ]


@pytest.mark.parametrize("entropy", [7, 2**64, 2**127 + 7])
def test_a_seed_sequence_and_its_entropy_are_one_seed(entropy):
    sequence = np.random.SeedSequence(entropy)
    expected = seeded_results(entropy)
    assert seeded_results(sequence) == seeded_results(sequence) == expected
    for other in [entropy + 2**100, sequence.spawn(1)[0], np.random.PCG64(entropy + 1)]:
        assert all(map(list.__ne__, seeded_results(other), expected))


def test_streams_are_the_children_of_a_seed_sequence():
    parent = np.random.SeedSequence(2**100).spawn(3)[2]
    draws = study(lambda rng: {"u": rng.random()}, 4, parent)["u"].tolist()
    assert draws == [stream(number, parent).random() for number in range(4)]
    assert draws == [np.random.default_rng(child).random() for child in parent.spawn(4)]


@pytest.mark.parametrize("seed", [-1, 1.5, True, "1"])
def test_bad_seeds(seed):
    for call in [pc.KMeans(random_state=seed).fit, lambda X: matrix_normal(X, random_state=seed)]:
        with pytest.raises((TypeError, ValueError), match="random_state must be"):
            call(X)

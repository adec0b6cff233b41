"""Running and summarising simulation studies."""

import os
import pickle
import signal
import subprocess
import sys

import dask
import distributed
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import postclust as pc
from postclust._input.arguments import check_threads
from postclust.simulate import stream, study

GRID = {"shift": [0.0, 4.0], "init": ["random", "k-means++"]}


def make_replicate():
    """A closure travels by value, so a worker need not import this file."""

    def replicate(rng, shift, init):
        if rng.random() < 0.1:
            raise ArithmeticError(f"unlucky at {shift}")
        mean = np.repeat([[0.0, 0.0], [shift, 0.0]], 15, axis=0)
        X = pc.simulate.matrix_normal(mean, random_state=rng)
        fit = pc.KMeans(2, init=init, random_state=rng).fit(X)
        return {"pvalue": fit.test(0, 1).pvalue, **pc.simulate.truth(mean, fit.labels_, 0, 1)}

    return replicate


def by_reference(rng, **setting):
    return make_replicate()(rng, **setting)


def run(replicate=None, **options):
    with pytest.warns(RuntimeWarning, match=r"of 200 replicates failed.*ArithmeticError: unlucky"):
        return study(replicate or make_replicate(), 50, 7, grid=GRID, **options)


def assert_same(table, expected):
    pd.testing.assert_frame_equal(table.to_pandas(), expected.to_pandas(), check_exact=True)


def whereabouts(**options):
    return study(lambda rng: {"pid": os.getpid(), "threads": check_threads(None)}, 20, **options)


@pytest.mark.parametrize("backend", ["loky", "threading"])
@pytest.mark.parametrize("n_jobs", [2, 3])
def test_workers_give_the_same_table_on_one_thread_each(backend, n_jobs):
    expected = run()
    with joblib.parallel_config(backend, n_jobs=n_jobs):
        assert_same(run(), expected)
        assert set(whereabouts()["threads"]) == {1}
        assert np.isnan(whereabouts(n_jobs=1)["threads"]).all()


def test_n_jobs_starts_processes():
    assert os.getpid() not in whereabouts(n_jobs=2)["pid"]
    assert set(whereabouts()["pid"]) == {os.getpid()}


def test_multiprocessing_gives_the_same_table():
    expected = run()
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        assert_same(run(by_reference), expected)


class LikeRay(joblib.parallel.ThreadingBackend):
    """It cannot stream results, and cannot count its workers until it has been configured."""

    supports_return_generator = connected = False

    def configure(self, *args, **options):
        self.connected = True
        return super().configure(*args, **options)

    def effective_n_jobs(self, n_jobs):
        assert self.connected
        return 2


def test_a_backend_that_connects_when_it_is_first_used():
    expected = run()
    with joblib.parallel_config(LikeRay(), n_jobs=-1):
        assert_same(run(), expected)


def local_cluster(n_workers, **options):
    return LocalCluster(
        host="127.0.0.1",
        n_workers=n_workers,
        threads_per_worker=1,
        dashboard_address=None,
        **options,
    )


def make_fatal():
    """A replicate that ends its process at number 900."""
    fatal = stream(900).random()
    return lambda rng: {"u": u} if (u := rng.random()) != fatal else os._exit(1)


def fatal_by_reference(rng):
    return make_fatal()(rng)


def assert_ends_with_the_finished_rows(replicate, error):
    with pytest.warns(RuntimeWarning, match=f"interrupted.*{error}"):
        table = study(replicate, 1000)
    assert 0 < len(table) < 1000
    assert table["u"].tolist() == [stream(i).random() for i in table["replicate"]]


def test_dask_cluster_and_the_death_of_its_workers():
    expected = run()
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}):
        cluster = local_cluster(2)
    with cluster, Client(cluster) as client, joblib.parallel_config("dask"):
        assert_same(run(), expected)
        places = whereabouts()
        assert set(places["pid"]) <= set(client.run(os.getpid).values())
        assert set(places["threads"]) == {1}
        assert_ends_with_the_finished_rows(make_fatal(), "KilledWorker")


def test_an_adaptive_cluster_that_starts_with_no_workers():
    def replicate(rng):
        return {"worker": distributed.get_worker().address}

    with local_cluster(0, processes=False, protocol="tcp://") as cluster, Client(cluster):
        with (
            joblib.parallel_config("dask", wait_for_workers_timeout=0.1),
            pytest.raises(TimeoutError, match=r"no worker.*wait_for_workers_timeout"),
        ):
            study(replicate, 5)
        cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
        with joblib.parallel_config("dask", wait_for_workers_timeout=100):
            assert len(set(study(replicate, 50)["worker"])) == 1


def test_streams_are_the_seeds_children():
    draws = study(lambda rng: {"u": rng.random()}, 30, random_state=11)["u"]
    children = np.random.default_rng(11).spawn(30)
    assert draws.tolist() == [child.random() for child in children]


def test_a_failure_is_recorded_and_can_be_rerun():
    table = run()
    failures = table.failures
    assert table.columns == ("replicate", "shift", "init", "pvalue", "null", "detected", "error")
    assert failures["replicate"].tolist() == [i for i in range(200) if stream(i, 7).random() < 0.1]
    assert failures["error"].tolist() == [
        f"ArithmeticError: unlucky at {shift}" for shift in failures["shift"]
    ]
    np.testing.assert_array_equal(np.isnan(table["pvalue"]), table["error"] != "")


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (0.5, "must return a dict"),
        ({"labels": np.zeros(3)}, "got ndarray for 'labels'"),
        ({"error": 1}, "keys must be strings other than"),
    ],
)
def test_a_bad_return_value_is_a_failure(returned, message):
    with pytest.warns(RuntimeWarning, match=message):
        assert len(study(lambda rng: returned, 3).failures) == 3


def test_columns_keep_their_kind():
    rows = iter([{"n": np.int32(1), "ok": np.True_, "seed": 1, "s": "a"}, {"n": 2, "ok": False}])
    table = study(lambda rng: {"seed": 2**64 - 1} | next(rows), 2)
    assert (table["n"].dtype.kind, table["ok"].dtype.kind) == ("i", "b")
    assert (table["s"].tolist(), table["seed"].tolist()) == (["a", None], [1, 2**64 - 1])


INTERRUPTED = """
import signal, sys, time, postclust as pc
from postclust import simulate

class Announce(simulate.Progress):
    def __call__(self, done):
        if done >= 20:
            print(done, flush=True)

def replicate(rng):
    time.sleep(0.005)
    return {"u": rng.random()}

signal.signal(signal.SIGINT, signal.default_int_handler)
simulate.Progress = Announce
table = simulate.study(replicate, 10**6, n_jobs=int(sys.argv[1]))
assert table["u"].tolist() == [simulate.stream(i).random() for i in table["replicate"]]
assert len(simulate.study(replicate, 4, n_jobs=int(sys.argv[1]))) == 4
print(len(table))
"""


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
@pytest.mark.parametrize("n_jobs", ["1", "2"])
def test_ctrl_c_keeps_the_finished_replicates(n_jobs):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", INTERRUPTED, n_jobs]
    with subprocess.Popen(command, start_new_session=True, **pipes) as child:
        finished = int(child.stdout.readline())
        # A terminal signals the workers too.
        os.killpg(child.pid, signal.SIGINT)
        out, err = child.communicate(timeout=120)
    assert child.returncode == 0, err
    assert finished <= int(out.split()[-1]) < 10**6
    assert "the study was interrupted" in err


@pytest.mark.parametrize(
    ("backend", "replicate", "error"),
    [
        ("loky", make_fatal(), "TerminatedWorkerError"),
        ("multiprocessing", fatal_by_reference, "BrokenProcessPool"),
    ],
)
def test_a_dead_worker_does_not_lose_the_finished_replicates(backend, replicate, error):
    with joblib.parallel_config(backend, n_jobs=2):
        assert_ends_with_the_finished_rows(replicate, error)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_drawn_only_on_a_terminal(terminal, monkeypatch, capsys):
    monkeypatch.setattr("postclust._progress._QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    study(lambda rng: {}, 5)
    assert ("1/5" in capsys.readouterr().err) == terminal


def test_summary_against_counting_by_hand():
    rows = [(0.01, True, False), (0.5, True, False), (0.6, True, False), (0.7, True, False)]
    rows += [(0.05, False, True), (0.02, False, True), (0.3, False, True), (0.9, False, False)]
    rows = iter([*rows, (np.nan, False, True)])
    table = study(lambda rng: dict(zip(["pvalue", "null", "detected"], next(rows), strict=True)), 9)
    summary = table.summary()
    assert (summary["n_tested"][0], summary["n_missing"][0]) == (8, 1)
    for rate, (hits, count) in {
        "rejection_rate": (3, 8),
        "type_i_error": (1, 4),
        "power": (2, 4),
        "conditional_power": (2, 3),
        "detection_probability": (3, 8),
    }.items():
        assert summary[rate][0] == hits / count
        assert summary[f"{rate}_stderr"][0] == pytest.approx(
            np.sqrt(hits * (count - hits) / count**3)
        )


def test_summary_groups_by_the_grid_after_selecting_and_pickling():
    table = run()
    table = pickle.loads(pickle.dumps(table[table["replicate"] >= 40]))
    summary, frame = table.summary(alpha=0.1), table.to_pandas().dropna()
    expected = (frame["pvalue"] <= 0.1).groupby([frame["shift"], frame["init"]]).mean()
    settings = list(zip(summary["shift"], summary["init"], strict=True))
    np.testing.assert_allclose(summary["rejection_rate"], expected[settings])
    assert np.isnan(summary["power"][:2]).all()
    assert (len(summary), len(table.summary(by="shift")), len(table.summary(by=[]))) == (4, 2, 1)


def test_settings_may_be_any_objects():
    grid = {"row_cov": [None, pc.AR1(0.5), np.ones(3)]}
    table = study(lambda rng, row_cov: {"pvalue": rng.random()}, 5, grid=grid)
    assert table.summary()["n_tested"].tolist() == [5, 5, 5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: study(None, 3), "replicate must be a function"),
        (lambda: study(dict, 0), "n_replicates must be at least 1"),
        (lambda: study(dict, 10**9), "past the limit"),
        (lambda: study(dict, 3, n_jobs=0), "n_jobs must be"),
        (lambda: study(dict, 3, grid={"n": 5}), r"grid\['n'\] must be a non-empty list"),
        (lambda: study(lambda rng: {"p": 0.5}, 3).summary(), "pvalues must be one of"),
        (lambda: study(lambda rng: {"pvalue": 2.0}, 3).summary(), "from 0 to 1"),
        (lambda: study(lambda rng: {"pvalue": 1.0, "null": "no"}, 3).summary(), "Booleans"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_an_empty_list_selects_no_rows():
    table = study(lambda rng: {"draw": rng.random()}, 3)
    assert (len(table[[]]), table[[]].columns) == (0, table.columns)

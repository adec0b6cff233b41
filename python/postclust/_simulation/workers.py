"""Where a study runs: in this process, or on the backend that joblib is set to."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING, Any

from .._cluster import Staffing
from .._extras import require
from .replicates import Batch, Plan, Row

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

# Long enough to hide the cost of sending a batch, and short enough to lose little on Ctrl-C.
_BATCH_SECONDS = 0.2
# An adaptive cluster grows only if it sees some seconds of work waiting for each worker.
_MOST_QUEUED_PER_WORKER = 64
_WATCH_SECONDS = 1.0


class Batches:
    """Cuts a study into batches. They grow as the pace becomes known, and shrink near the end."""

    def __init__(self, total: int) -> None:
        self.total, self.workers = total, 1
        self.done, self.seconds = 0, 0.0

    def __iter__(self) -> Iterator[range]:
        start = 0
        while start < self.total:
            paced = min(_BATCH_SECONDS * self.done / max(self.seconds, 1e-9), 8 * self.done)
            size = max(1, int(min(paced, (self.total - start) / (2 * self.workers))))
            yield range(start, start + size)
            start += size


def run(
    plan: Plan,
    total: int,
    n_jobs: int | None,
    rows: dict[int, Row],
    progress: Callable[[int], None],
) -> None:
    """Put `total` replicates in `rows` as they finish, so that Ctrl-C leaves them there."""
    batches = Batches(total)
    # Only an imported joblib can have been configured.
    uses_joblib = n_jobs not in (None, 1) or "joblib" in sys.modules
    results = _on_backend(plan, batches, n_jobs) if uses_joblib else None
    if results is None:
        for number in range(total):
            rows[number] = plan.row(number)
            progress(number + 1)
        return
    with closing(results):
        for batch, seconds in results:
            rows.update(batch)
            batches.done, batches.seconds = len(rows), batches.seconds + seconds
            progress(len(rows))


def _on_backend(plan: Plan, batches: Batches, n_jobs: int | None) -> Generator[Batch] | None:
    """The results from joblib's active backend, or None if that is just this process.

    On Dask and multiprocessing, joblib would wait for ever for a task whose worker died. So it
    only names those backends, and their work goes through executors.
    """
    parallel = require("joblib", "simulate").parallel
    backend = parallel.get_active_backend()[0]
    if type(backend).__name__ == "DaskDistributedBackend":
        return _on_dask(plan, batches, backend)
    # `Parallel` is what resolves `n_jobs=None` against the configuration and the backend.
    n_jobs = parallel.Parallel(n_jobs).n_jobs
    if n_jobs == 1:
        return None
    if (
        not backend.supports_return_generator
        and type(backend) is not parallel.MultiprocessingBackend
    ):
        return _in_rounds(plan, batches, parallel, n_jobs)
    batches.workers = parallel.effective_n_jobs(n_jobs)
    if batches.workers == 1:
        return None
    if not backend.supports_return_generator:
        from concurrent.futures import ProcessPoolExecutor

        pool = ProcessPoolExecutor(batches.workers, parallel.DEFAULT_MP_CONTEXT)
        return _on_executor(plan, batches, pool, lambda: None)
    stream = parallel.Parallel(n_jobs, batch_size=1, return_as="generator_unordered")
    results: Generator[Batch] = stream(map(parallel.delayed(plan.batch), batches))
    return results


def _in_rounds(plan: Plan, batches: Batches, parallel: Any, n_jobs: int) -> Generator[Batch]:
    """For a backend that returns results only as a whole list, as Ray's does."""
    tasks = map(parallel.delayed(plan.batch), batches)
    with parallel.Parallel(n_jobs, batch_size=1) as pool:
        # Ray can count its workers only now that the pool has connected to it.
        batches.workers = parallel.effective_n_jobs(n_jobs)
        while some := list(islice(tasks, 4 * batches.workers)):
            yield from pool(some)


def _on_dask(plan: Plan, batches: Batches, backend: Any) -> Generator[Batch]:
    """Follows the cluster's size, which may begin at 0."""
    client, setting = backend.client, "wait_for_workers_timeout in joblib.parallel_config"
    staffing = Staffing(client, backend.wait_for_workers_timeout, setting)

    def watch() -> None:
        batches.workers = staffing() or batches.workers

    executor = client.get_executor(**backend.submit_kwargs | {"pure": False})
    return _on_executor(plan, batches, executor, watch)


def _on_executor(
    plan: Plan, batches: Batches, executor: Executor, watch: Callable[[], None]
) -> Generator[Batch]:
    """Keeps `executor` fed, and calls `watch` now and then."""
    from concurrent.futures import FIRST_COMPLETED, wait

    waiting, n_finished, next_watch = iter(batches), 0, 0.0
    running: set[Future[Batch]] = set()
    try:
        while True:
            if time.monotonic() >= next_watch:
                watch()
                next_watch = time.monotonic() + _WATCH_SECONDS
            room = min(2 * batches.workers + n_finished, _MOST_QUEUED_PER_WORKER * batches.workers)
            for numbers in islice(waiting, max(room - len(running), 0)):
                running.add(executor.submit(plan.batch, numbers))
            if not running:
                return
            finished, running = wait(running, _WATCH_SECONDS, FIRST_COMPLETED)
            n_finished += len(finished)
            # Results come before the error that ends the study.
            for future in sorted(finished, key=lambda f: f.cancelled() or bool(f.exception())):
                yield future.result()
    finally:
        for future in running:
            future.cancel()
        executor.shutdown(wait=False)

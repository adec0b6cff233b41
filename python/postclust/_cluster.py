"""Noticing that a Dask cluster has no workers, since Dask would wait for them for ever."""

import time
from typing import Any


class Staffing:
    """Call it now and then for the cluster's threads. It raises after `patience` s with none."""

    def __init__(self, client: Any, patience: float | None, setting: str) -> None:
        self._client, self._patience, self._setting = client, patience, setting
        self._last_staffed = time.monotonic()

    def __call__(self) -> int:
        threads: int = sum(self._client.nthreads().values())
        if threads:
            self._last_staffed = time.monotonic()
        elif self._patience and time.monotonic() - self._last_staffed > self._patience:
            raise TimeoutError(
                f"the Dask cluster has had no worker for {self._patience} s: to wait longer, set "
                + self._setting
            )
        return threads

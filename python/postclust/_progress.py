"""A progress bar for long work, where someone is watching."""

from __future__ import annotations

import sys
import time
from importlib.util import find_spec
from typing import Any, Self

_QUIET_SECONDS = 1.0


class Progress:
    """Call it with the amount done. After a second it draws a bar, if tqdm is installed."""

    def __init__(self, total: int, unit: str) -> None:
        self._total, self._unit = total, unit
        self._due = time.monotonic() + _QUIET_SECONDS
        self._bar: Any = None

    def __call__(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif time.monotonic() >= self._due:
            self._due = float("inf")
            watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
            if watched and find_spec("tqdm"):
                from tqdm import tqdm

                self._bar = tqdm(total=self._total, initial=done, unit=self._unit, leave=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

"""Timing, inputs and tables shared by the benchmarks."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# Other libraries' threads spin for a while after a call, and would slow whatever comes next.
SETTLE_SECONDS = 0.15


def best_time(work: Callable[[], object], seconds: float = 0.5, settle: bool = True) -> float:
    """The shortest time of `work`, repeated for about `seconds`."""
    time.sleep(SETTLE_SECONDS * settle)
    times: list[float] = []
    while sum(times) < seconds or (len(times) < 3 and sum(times) < 6 * seconds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def gaussian_clusters(
    n: int, q: int, k: int, separation: float = 4.5, seed: int = 0
) -> NDArray[np.float64]:
    """Unit-variance clusters with means `separation` apart (at least that, when k > q)."""
    rng = np.random.default_rng(seed)
    if k <= q:
        means = np.linalg.qr(rng.standard_normal((q, k)))[0].T / np.sqrt(2)
    else:
        side = int(np.ceil(k ** (1 / q)))
        means = np.array([[index // side**j % side for j in range(q)] for index in range(k)])
    rows = rng.standard_normal((n, q))
    rows += (separation * means)[rng.integers(k, size=n)]
    return rows


def duration(seconds: float) -> str:
    """A time with three digits, in a fitting unit."""
    unit, scale = next((u, s) for u, s in [("s", 1), ("ms", 1e3), ("µs", 1e6)] if seconds * s >= 1)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def print_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    header = list(header)
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def output_of(code: str) -> str:
    """What a fresh interpreter prints. It can import the benchmarks."""
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=Path(__file__).parent, text=True).strip()


def run_parts(parts: Mapping[str, Callable[[], None]]) -> None:
    """Run the parts named on the command line, or else all."""
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"there is no part {unknown.pop()!r}; the parts are {', '.join(parts)}")
    for name in sys.argv[1:] or parts:
        parts[name]()

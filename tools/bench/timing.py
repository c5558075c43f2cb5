"""How the benchmarks time a piece of work, and the row that each reports."""

import multiprocessing
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple


class Row(NamedTuple):
    """Our time beside the peer's, in seconds. `target` is the least peer/ours ratio aimed for."""

    work: str
    size: str
    peer: str
    ours_s: float
    peer_s: float
    target: float | None = None


def seconds(
    work: Callable[[], object], repeats: int = 1, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The shortest time of several calls, by the wall clock unless another is given."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def afresh(work: Callable[..., Any], *arguments: Any) -> Any:
    """Call `work` in a new process, which profits from nothing that this one has compiled."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def collect(measure: Callable[[], Iterable[Row]]) -> list[Row]:
    """Run one area's benchmarks, printing each ratio as it comes."""
    rows = []
    for row in measure():
        print(f"{row.peer_s / row.ours_s:7.1f}×  {row.work}; {row.size}; {row.peer}", flush=True)
        rows.append(row)
    return rows

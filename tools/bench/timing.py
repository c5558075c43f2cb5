"""How the benchmarks time a piece of work, and the row that each reports."""

import time
from collections.abc import Callable
from typing import NamedTuple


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

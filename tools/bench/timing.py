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


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The shortest wall time of several calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)

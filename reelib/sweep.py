"""Many fits at once: on every core through joblib, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import joblib

WORKER_WAIT_SECONDS = 60  # for a cluster with no workers yet; then it is an error


def sweep(
    work: Callable[..., Any],
    settings: Iterable[Mapping[str, Any]],
    seeds: Iterable[int] = (0,),
    scheduler: str | None = None,
) -> list[list[Any]]:
    """Call `work(**setting, seed=seed)` for each setting and seed.

    A worker takes a setting with all its seeds, so each network shape is compiled once. Put the
    slowest settings first, and the workers finish together.

    Parameters
    ----------
    scheduler
        The address of a Dask scheduler, such as `tcp://127.0.0.1:8786`, whose workers have
        reelib. This needs the project's `dask` extra. None or "" uses this machine's cores.

    Returns
    -------
    For each setting, the list of its results by seed.
    """
    seeds = list(seeds)
    tasks: list[Callable[[], Any]] = [
        partial(_all_seeds, work, setting, seeds) for setting in settings
    ]
    return _on_dask(tasks, scheduler) if scheduler else _on_this_machine(tasks)


def _all_seeds(work: Callable[..., Any], setting: Mapping, seeds: Sequence[int]) -> list[Any]:
    return [work(**setting, seed=seed) for seed in seeds]


def _on_this_machine(tasks: list[Callable[[], Any]]) -> list[Any]:
    with joblib.parallel_config("loky"), warnings.catch_warnings():
        # joblib takes compiled networks for a leak, and replaces the worker. No work is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        return joblib.Parallel(n_jobs=-1, batch_size=1)(joblib.delayed(task)() for task in tasks)


def _on_dask(tasks: list[Callable[[], Any]], scheduler: str) -> list[Any]:
    # Not through joblib, which does the work itself if the cluster has just one thread.
    from distributed import Client

    with Client(scheduler) as client:
        client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
        futures = [
            client.submit(task, pure=False, priority=-position)
            for position, task in enumerate(tasks)
        ]
        return client.gather(futures)

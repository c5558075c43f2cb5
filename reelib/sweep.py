"""Many fits at once: on every core through joblib, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import joblib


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
        reelib. This needs `pip install reelib[dask]`. None or "" uses this machine's cores.

    Returns
    -------
    For each setting, the list of its results by seed.
    """
    seeds = list(seeds)
    with _workers(scheduler):
        run = joblib.Parallel(n_jobs=-1, batch_size=1)
        return run(joblib.delayed(_all_seeds)(work, setting, seeds) for setting in settings)


def _all_seeds(work: Callable[..., Any], setting: Mapping, seeds: Sequence[int]) -> list[Any]:
    return [work(**setting, seed=seed) for seed in seeds]


@contextmanager
def _workers(scheduler: str | None) -> Iterator[None]:
    if scheduler:
        from distributed import Client

        with Client(scheduler), joblib.parallel_config("dask"):
            yield
    else:
        with joblib.parallel_config("loky"), warnings.catch_warnings():
            # joblib takes compiled networks for a leak, and replaces the worker. No work is lost.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            yield

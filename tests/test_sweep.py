import os

import pytest

from reelib.sweep import sweep


def test_results_come_by_setting_and_seed_with_one_worker_for_a_setting():
    results = sweep(lambda a, seed: (a + seed, os.getpid()), [{"a": 10}, {"a": 20}], range(3))
    assert [[value for value, _ in runs] for runs in results] == [[10, 11, 12], [20, 21, 22]]
    assert all(len({process for _, process in runs}) == 1 for runs in results)


def test_a_scheduler_sends_the_same_sweep_to_dask_even_with_one_thread():
    distributed = pytest.importorskip("distributed")

    def work(width, seed):
        import numpy as np
        from distributed import get_worker

        from reelib.cascade import SAEMBDFFN

        X = np.linspace(0, 1, 40)[:, None]
        return get_worker().address, SAEMBDFFN(3, False, seed, width=width).fit(X, X[:, 0])

    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        [runs] = sweep(work, [{"width": 4}], [0, 1], cluster.scheduler_address)
        workers = [worker.worker_address for worker in cluster.workers.values()]
    for address, model in runs:
        assert address in workers
        X = [[i / 39] for i in range(40)]
        here = type(model)(**model.get_params()).fit(X, [x for [x] in X])
        assert model.predict(X) == pytest.approx(here.predict(X), abs=1e-6)

"""One small running plant, and a twin fitted to its first weeks, for all the twin's tests."""

import pytest

from reelib.cascade import CascadeTwin
from reelib.virtual import RunningPlant

FIT_DAYS, DAYS = 24, 44


@pytest.fixture(scope="session")
def plant():
    ore, betas = {"Ce": 0.6, "Pr": 0.1, "Nd": 0.3}, {"beta_Pr_Ce": 3.2, "beta_Nd_Pr": 1.5}
    return RunningPlant(n_stages=20, ore=ore, betas=betas, scrub=1.2, weak_stages={7: 0.3, 8: 0.3})


@pytest.fixture(scope="session")
def run(plant):
    return plant.run(DAYS)


@pytest.fixture
def log(run):
    return run.log.copy()


@pytest.fixture(scope="session")
def twin(plant, run):
    return CascadeTwin(20, plant.extracted, plant.fed_stage).fit(run.log[: 24 * FIT_DAYS])

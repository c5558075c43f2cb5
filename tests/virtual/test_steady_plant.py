import numpy as np
import pytest
from numpy.testing import assert_allclose

from reelib.cascade import VirtualPlant, simulate
from reelib.metrics import rmse


def test_the_papers_data_set_has_the_papers_sizes():
    data = VirtualPlant().paper_data()
    shapes = [(1000, 14), (1000, 10), (200, 14), (200, 10), (4200, 14)]
    assert [part.shape for part in data] == shapes
    ideal = simulate(data.X_test).table(data.y_test.columns, ["Pr", "Nd"])
    assert rmse(data.y_test, ideal) > 0.005


def test_without_its_faults_the_plant_is_the_ideal_cascade():
    plant = VirtualPlant(efficiency=1, weak_stages={}, warmth=0)
    cases = plant.cases(20)
    assert_allclose(plant.profiles(cases).organic, simulate(cases).organic, rtol=1e-8)


def test_the_main_product_is_the_purer_one():
    plant = VirtualPlant()
    cases = plant.cases(100)
    gap = cases.organic_fraction - cases.feed_Pr - cases.feed_Nd
    assert ((gap > 0) == (cases.product_mode == 1)).all()


def test_noise_has_the_stated_size():
    plant = VirtualPlant()
    cases = plant.cases(500)
    error = plant.assay(cases, ["organic_35"]) - plant.assay(cases, ["organic_35"], noise=0)
    assert error.organic_35.std() == pytest.approx(0.002, rel=0.1)
    assert np.std(plant.meter(cases).scrub / cases.scrub) == pytest.approx(0.005, rel=0.1)

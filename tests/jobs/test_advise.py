import numpy as np
import pandas as pd
import pytest

import reelib
from reelib.cascade import units
from tests.jobs.running import ASSAYS, MODELS, PLANT, in_plant_units, run


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    cases, out = PLANT.cases(120), tmp_path_factory.mktemp("plant") / "out"
    table = in_plant_units(cases).join(PLANT.assay(cases, ASSAYS).mul(100).add_suffix(" %"))
    table.loc[table["aqueous_35 %"].idxmax(), "aqueous_35 %"] /= 10
    page = run("fit-cascade", out, train=table, n_stages=60, extracted="PrNd", folds=2)
    return out / "model.reelib", page, cases


def test_no_example_value_stands_in(tmp_path):
    with pytest.raises(ValueError, match="a hybrid"):
        run("advise", tmp_path / "out", model=MODELS / "ColorSensor.reelib", cases=PLANT.cases(2))
    assert not (tmp_path / "out").exists()


def test_advice_in_litres_meets_the_purity_on_the_true_plant(fitted, tmp_path):
    cases = PLANT.cases(2, seed=6).filter(regex="^(?!.*fraction)")
    table = in_plant_units(cases)
    table.loc[1, ["feed_l_min", "organic_l_min", "scrub_l_min"]] *= 1.1
    stages = [5, 15, 25, 35, 45, 55]
    values = (
        PLANT.assay(cases, [f"aqueous_{stage}" for stage in stages], noise=0).to_numpy().ravel()
    )
    readings = pd.DataFrame(dict(Case=np.repeat([1, 2], 6), Stage=stages * 2, Value=values))
    readings = readings.assign(Phase="aqueous", SD=0.002)
    given = dict(cases=table, readings=readings, purity=99, organic_l_min_limits="100,200")
    run("advise", tmp_path / "out", model=fitted[0], **given)
    advice = reelib.read_table(tmp_path / "out/advice.csv")
    assert advice.organic_l_min.between(100 - 1e-6, 200).all() and (advice.feasible == "True").all()
    new = units.read_records(advice.drop(columns=["extractant", "scrub"])).cases
    ends = PLANT.assay(new, ["aqueous_1", "organic_60"], noise=0)
    assert (ends.aqueous_1 < 0.01).all() and (ends.organic_60 > 0.99).all()
    with pytest.raises(ValueError, match="readings.csv, column case"):
        run("advise", tmp_path / "out", model=fitted[0], **given | {"readings": readings[:1]})

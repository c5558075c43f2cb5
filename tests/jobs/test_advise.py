import re

import numpy as np
import pandas as pd
import pytest

import reelib
from reelib.cascade import HybridCascade, units
from tests.jobs.running import ASSAYS, MODELS, PLANT, in_plant_units, run, words

CASES = PLANT.cases(2, seed=6).filter(regex="^(?!.*fraction)").assign(feed_stage=30)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    trials, path = PLANT.cases(100).assign(feed_stage=30), tmp_path_factory.mktemp("m") / "m.reelib"
    reelib.save(HybridCascade().fit(trials.assign(acid_mol_l=4), PLANT.assay(trials, ASSAYS)), path)
    return path


def true_purity(table):
    ends = PLANT.assay(units.read_records(table).cases, ["aqueous_1", "organic_60"], noise=0)
    return np.minimum(1 - ends.aqueous_1, ends.organic_60)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": MODELS / "ColorSensor.reelib"}, "needs a hybrid"),
        ({"flow_tolerance": 0.5}, "flow_tolerance is a fraction"),
        ({"purity": 0.2}, "above 50 %"),
        ({"scrub_limits": "1,2", "scrub_l_min_limits": "5,9"}, "not both"),
        ({"scrub_l_min_limits": "5,9"}, "needs the flows in L/min"),
        ({"cases": CASES.assign(aqueous_70=0.5)}, "aqueous_70: the stages run from 1 to 60"),
    ],
)
def test_a_bad_request_is_named_and_writes_nothing(model, tmp_path, given, message):
    with pytest.raises(ValueError, match=message):
        run("advise", tmp_path / "out", **{"model": model, "cases": CASES} | given)
    assert not (tmp_path / "out").exists()


def test_advice_in_litres_meets_the_purity_on_the_true_plant(model, tmp_path):
    table = in_plant_units(CASES)
    table.loc[1, ["feed_l_min", "organic_l_min", "scrub_l_min"]] *= 1.1
    stages = [5, 15, 25, 35, 45, 55]
    values = PLANT.assay(CASES, [f"aqueous_{stage}" for stage in stages], noise=0).to_numpy()
    readings = pd.DataFrame(dict(Case=np.repeat([1, 2], 6), Stage=stages * 2, Value=values.ravel()))
    readings = readings.assign(Phase="aqueous", SD=0.002)
    given = dict(cases=table, readings=readings, purity=99, organic_l_min_limits="100,200")
    run("advise", tmp_path / "out", model=model, **given)
    advice = pd.read_csv(tmp_path / "out/advice.csv")
    assert advice.organic_l_min.between(100 - 1e-6, 200).all() and advice.feasible.all()
    assert (true_purity(advice.drop(columns=["extractant", "scrub"])) > 0.99).all()
    with pytest.raises(ValueError, match="readings.csv, column case"):
        run("advise", tmp_path / "out", model=model, **given | {"readings": readings[:1]})


def test_the_flows_as_printed_meet_the_purity_and_unmet_cases_come_first(model, tmp_path):
    good = in_plant_units(CASES[:1]).assign(case="today")
    table = pd.concat([good] * 22 + [good.assign(case="aged", beta_Pr_Ce=1.1)], ignore_index=True)
    table["scrub (L/h)"] = 60 * table.pop("scrub_l_min")
    given = dict(model=model, cases=table.drop(columns=["feed_stage", "acid_mol_l"]))
    text = words(run("advise", tmp_path / "out", **given))
    assert (
        text.index("For aged: no flows") < text.index("For today") and "use the job track" in text
    )
    assert text.count("today |") == 3 * 22 and "acid_mol_l 4, feed_stage 30" in text
    organic, scrub = re.search(r"organic to (\S+) L/min .*? scrub to (\S+) L/h", text).groups()
    printed = good.assign(organic_l_min=float(organic), scrub_l_min=float(scrub) / 60)
    assert true_purity(printed)[0] >= 0.999


def test_assays_in_a_row_correct_a_biased_meter(model, tmp_path):
    biased = in_plant_units(CASES.assign(scrub=CASES.scrub * 1.005))
    table = biased.join(PLANT.assay(CASES, ASSAYS, seed=2).mul(100).add_suffix(" (%)"))
    text = words(run("advise", tmp_path / "out", model=model, cases=table, purity="99%"))
    advice = pd.read_csv(tmp_path / "out/advice.csv")
    assert "judged from 8 readings" in text and advice.feasible.all()
    true = biased.assign(organic_l_min=advice.organic_l_min, scrub_l_min=advice.scrub_l_min / 1.005)
    assert (true_purity(true) >= 0.99).all()


def test_columns_names_a_photos_target_and_an_unfed_trace_is_left_out(model, tmp_path):
    _, _, pr, nd = PLANT.profiles(CASES[:1]).aqueous[0, [34, 44]].T
    photos = pd.DataFrame({"stage": [35, 45], "nd_percent_predicted": 100 * nd / (pr + nd)})
    given = dict(
        model=model, cases=CASES[:1].assign(organic_60_Sm=2e-5), readings=photos, purity=99
    )
    text = words(run("advise", tmp_path / "a", columns={"nd_percent": "Nd in PrNd (%)"}, **given))
    assert "judged from 2 readings" in text and "as much as 20 ppm" in text
    run("advise", tmp_path / "b", among="Pr+Nd", **given)
    assert (tmp_path / "a/advice.csv").read_text() == (tmp_path / "b/advice.csv").read_text()

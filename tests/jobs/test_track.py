"""The track job, on files as a control room and a laboratory keep them."""

import pandas as pd
import pytest

import reelib
from reelib.virtual import RunningPlant
from tests.jobs.running import MODELS, run, words

PLANT = RunningPlant(
    n_stages=16,
    ore={"Ce": 0.6, "Nd": 0.4},
    betas={"beta_Nd_Ce": 4.0},
    extracted=("Nd",),
    scrub=1.0,
)
CASCADE = {"n_stages": 16, "extracted": "Nd", "feed_stage": 8, "feed_mode": 0}
METERS = ["feed_l_min", "organic_l_min", "scrub_l_min"]


def files(folder, days):
    """The scrub is recorded in L/h."""
    log = PLANT.run(days).log[:-1]
    flows = log[["time", *METERS[:2]]].assign(**{"Scrub (L/h)": 60 * log.scrub_l_min})
    flows.to_csv(folder / "flows.csv", index=False)
    log.drop(columns=METERS).set_index("time").dropna(how="all").to_csv(folder / "lab.csv", sep=";")
    return f"{folder / 'flows.csv'},{folder / 'lab.csv'}"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("track")
    page = run("track", folder / "out", log=files(folder, 20), purity=0.99, **CASCADE)
    return folder, words(page)


def test_the_report_opens_with_the_advice_in_the_users_units(first):
    folder, text = first
    advice = pd.read_csv(folder / "out/advice.csv").iloc[0]
    log = reelib.read_log(folder / "flows.csv", folder / "lab.csv")
    expected = reelib.load(folder / "out/model.reelib").advise(log, 0.99).iloc[0]
    assert (advice.organic_l_min, advice.scrub_l_min) == (
        expected.organic_l_min,
        expected.scrub_l_min,
    )
    assert advice["scrub (L/h)"] == pytest.approx(60 * advice.scrub_l_min)
    opening = text.partition("The profile now")[0]
    assert "On specification" in opening
    assert f"the organic to {advice.organic_l_min:.3g}" in opening
    assert "L/h" in opening
    assert "The fit saw these assays" in text


def test_the_profiles_and_reagents_agree_with_the_plant(first):
    folder, text = first
    profiles, truth = pd.read_csv(folder / "out/profiles.csv"), PLANT.run(20)
    errors = profiles.organic_9_predicted - truth.truth(["organic_9"]).organic_9[:-1]
    assert errors[48:].abs().mean() < 0.03
    # A mole of scrub takes three of HCl, and a mole of this feed is about 170.6 g of oxide.
    acid = float(text.partition("last 20 days |")[2].split("|")[1])
    assert acid == pytest.approx(3 * 36.46 * PLANT.scrub / 170.6, rel=0.1)


def test_a_saved_twin_carries_on_and_forecasts_a_plan(first, tmp_path):
    log = files(tmp_path, 30)
    start = PLANT.run(30).log.time.iloc[-1]
    plan = pd.DataFrame({"time": [start], "scrub (m3/h)": [0.45]})
    model = first[0] / "out/model.reelib"
    text = words(run("track", tmp_path / "out", log=log, model=model, purity=0.99, plan=plan))
    assert "These assays came after the fit" in text
    assert "is likely to be off specification" in text
    assert pd.read_csv(tmp_path / "out/forecast.csv").organic_16_predicted.iloc[-1] < 0.9


def test_what_does_not_go_with_the_model_is_refused(first, tmp_path):
    folder = first[0]
    given = {
        "log": f"{folder / 'flows.csv'},{folder / 'lab.csv'}",
        "model": folder / "out/model.reelib",
    }
    old = pd.DataFrame({"time": ["2020-01-01 08:00"], "scrub_l_min": [5.0]})
    for more, message in [
        ({"n_stages": 20}, "fitted with 16"),
        ({"model": MODELS / "HybridCascade.reelib"}, "it holds a HybridCascade"),
        ({"plan": old}, "before the log ends"),
        ({"model": ""}, "needs the parameter n_stages"),
        ({"model": "", "log": folder / "lab.csv", **CASCADE}, "feed_l_min"),
    ]:
        with pytest.raises(ValueError, match=message):
            run("track", tmp_path / "out", **given | more)

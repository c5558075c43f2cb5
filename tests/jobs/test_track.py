"""The track job, on files as a control room and a laboratory keep them."""

from types import SimpleNamespace

import pandas as pd
import pytest

import reelib
from reelib.jobs.track.outlook import extracted_shares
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
    short = PLANT.run(3).log
    mistyped = pd.DataFrame({"time": [pd.Timestamp("2026-01-02")], "aqueous_4": [0.1]})
    for more, message in [
        ({"n_stages": 20}, "fitted with 16"),
        ({"model": MODELS / "HybridCascade.reelib"}, "it holds a HybridCascade"),
        ({"plan": old}, "before the log ends"),
        ({"plan": old.assign(time="2025-02-01 08:00+08:00")}, "a time zone, and the log does not"),
        ({"plan": old.assign(time="2025-02-01", scrub_l_min=700)}, "times the log's usual flow"),
        ({"log": folder / "flows.csv"}, "no column of assays"),
        ({"log": short.assign(feed_stage=9)}, "the log has 9"),
        ({"log": short.assign(scrub_l_min=60 * short.scrub_l_min)}, "but the model was fitted at"),
        ({"log": pd.concat([short, mistyped])}, "is a date mistyped"),
        ({"log": short.assign(organic_16_Sm=0.1)}, "usually 10 %, but the feed has no Sm"),
        ({"log": short.assign(aqueous_1=1 - short.aqueous_1)}, "If it counts the others"),
        ({"model": ""}, "needs the parameter n_stages"),
        ({"model": "", "log": folder / "lab.csv", **CASCADE}, "feed_l_min"),
    ]:
        with pytest.raises(ValueError, match=message):
            run("track", tmp_path / "out", **given | more)


def test_times_are_on_the_plants_clock(first, tmp_path):
    log = PLANT.run(3).log[:-1]
    zoned = log.rename(columns={"time": "time (UTC+8)"})
    given = {"log": zoned, "model": first[0] / "out/model.reelib", "purity": 0.99}
    plan = pd.DataFrame({"time": ["2025-01-04 08:00"], "scrub_l_min": [11.0]})
    with pytest.raises(ValueError, match=r"head it 'time \(UTC\+08:00\)'"):
        run("track", tmp_path / "out", plan=plan, **given)
    plan = plan.set_axis(["time (UTC+08:00)", "scrub_l_min"], axis=1).assign(Scrubb=1)
    text = words(run("track", tmp_path / "out", plan=plan, **given))
    assert "At 2025-01-03 23:00 UTC+08:00" in text
    assert "by 2025-01-06 08:00" in text
    assert pd.read_csv(tmp_path / "out/advice.csv").time[0] == "2025-01-03 23:00:00+08:00"
    assert "This log covers less than 7 days" in text
    assert "Columns not used: Scrubb" in text


def test_a_stopped_plant_waits_for_its_plan(first, tmp_path):
    log = PLANT.run(10).log[:-1].copy()
    log.loc[log.index[-4:], METERS] = 0
    plan = pd.DataFrame({"time": [log.time.iloc[-1] + pd.Timedelta(days=2)], "scrub_l_min": [9.0]})
    given = {"model": first[0] / "out/model.reelib", "purity": 0.99, "scrub_l_min_limits": "0.4,1"}
    text = words(run("track", tmp_path / "out", log=log, plan=plan, **given))
    assert "Stopped, and on specification. If it restarts" in text
    assert "well outside scrub_l_min_limits" in text
    forecast = pd.read_csv(tmp_path / "out/forecast.csv").aqueous_8_predicted
    assert forecast[47] == pytest.approx(forecast[0], abs=1e-6)
    assert forecast.iloc[-1] < 0.8 * forecast[0]


def test_a_silent_meter_and_traces_outside_the_feed_are_pointed_out(first, tmp_path):
    log = PLANT.run(10).log[:-1].assign(**{"organic 16 Sm (ppm)": 30, "organic 16 Y (ppm)": "<5"})
    log.loc[log.time > "2025-01-09 04:00", "scrub_l_min"] = None
    log.loc[log.acid_mol_l.last_valid_index(), "acid_mol_l"] = 0.4
    model = first[0] / "out/model.reelib"
    text = words(run("track", tmp_path / "out", log=log, model=model, purity=0.99))
    assert "is old for the scrub on 2025-01-09 at 04:00." in text
    assert "though it was last given as 0.4" in text
    assert "has no Sm, Y, so" in text and "as much as 35 ppm" in text
    assert "is old for" not in first[1]


def test_constants_may_give_the_feed_as_oxides(first, tmp_path):
    log = PLANT.run(10).log[:-1].drop(columns=["feed_Ce", "feed_Nd", "acid_mol_l"])
    given = {"log": log, "model": first[0] / "out/model.reelib", "purity": 0.99, "acid_mol_l": 4}
    # CeO2 weighs 172.11 g a mole, and half of Nd2O3 168.24.
    feeds = [{"oxide_Ce": 0.5 * 172.11 / 1.8, "oxide_Nd": 0.5 * 168.24 / 1.8}]
    feeds += [{"feed_Ce": 50, "feed_Nd": 50}]
    purities = []
    for feed in feeds:
        assert "not used" not in words(run("track", tmp_path / "out", **given, **feed))
        purities.append(pd.read_csv(tmp_path / "out/advice.csv").aqueous_purity[0])
    assert 1 - purities[0] == pytest.approx(1 - purities[1], rel=0.01)


def test_assays_of_single_elements_are_drawn_as_their_sum():
    layout = SimpleNamespace(elements=("La", "Ce", "Pr", "Nd"), extracted=("Pr", "Nd"), n_stages=9)
    rows = [
        ("aqueous_1_Pr", 7e-5, ""),
        ("aqueous_1_Nd", 1e-5, "<"),
        ("aqueous_3", 0.2, ""),
        ("aqueous_5_Nd", 0.3, ""),
        ("aqueous_6_Nd_in_PrNd", 0.7, ""),
        ("organic_9_La", 7e-4, "<"),
        ("organic_9_Ce", 7e-4, "<"),
        ("organic_9_Pr", 0.2, ""),
        ("organic_9_Nd", 0.8, ""),
    ]
    forecasts = pd.DataFrame(rows, columns=["column", "assay", "bound"])
    forecasts = forecasts.assign(time=pd.Timestamp("2025-01-01"), suspect=False)
    found = extracted_shares(forecasts, layout).set_index("place")
    expected = {"aqueous_1": 8e-5, "aqueous_3": 0.2, "organic_9": 0.9986}
    assert found.share.to_dict() == pytest.approx(expected)
    assert found.index[found.is_bound].tolist() == ["organic_9"]

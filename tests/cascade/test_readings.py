import numpy as np
import pandas as pd
import pytest

from book.kit.didymium import PLANT, POINT, assayed, fitted
from reelib.cascade import HybridCascade, VirtualPlant, reconcile
from reelib.cascade.readings import best_stages
from reelib.virtual import RunningPlant

CASE = pd.DataFrame([POINT])
TRUE = CASE.assign(scrub=CASE.scrub + 0.004)
READINGS = assayed(PLANT, TRUE, [10, 20, 40], 0.002)
PHOTOS = pd.DataFrame(
    {
        "photo": ["a.jpg", "b.jpg", "c.jpg"],
        "stage": READINGS.stage,
        "nd_percent_predicted": 100 * READINGS.value,
        "nd_percent_low": 100 * READINGS.value - 0.329,
        "nd_percent_high": 100 * READINGS.value + 0.329,
        "note": "",
    }
)


@pytest.fixture(scope="module")
def hybrid():
    return fitted(rows=150)


@pytest.fixture(scope="module")
def light():
    return fitted(VirtualPlant(), rows=100)


def test_readings_find_the_meters_errors_and_the_band_covers(hybrid):
    cases = PLANT.cases(100, seed=4).set_axis(range(300, 100, -2))
    metered = PLANT.meter(cases, noise=0.005, bias=0.003)
    result = reconcile(hybrid, metered, assayed(PLANT, cases, [10, 18, 40], 0.002))
    drift, truth = cases.organic_fraction - metered.organic_fraction, PLANT.profiles(cases).organic
    assert (result.drift.drift - drift).abs().max() < drift.std() / 10
    assert drift.between(result.drift.drift_low, result.drift.drift_high).mean() > 0.8
    assert np.sqrt(np.mean((result.organic - truth) ** 2)) < 0.01
    low, high = (profiles.organic for profiles in result.band)
    assert np.mean((low <= truth) & (truth <= high)) > 0.8 and np.mean(high - low) < 0.02


def test_the_band_covers_single_elements_on_a_plant_with_other_chemistry():
    plant, random = RunningPlant(n_stages=60, efficiency=0.88), np.random.default_rng(1)
    cases = VirtualPlant().cases(100, seed=7)
    truth = plant.profiles(cases)
    assays = truth.table([f"aqueous_{stage}" for stage in (15, 25, 35, 45)], plant.extracted)
    assays = (assays + random.normal(0, 0.002, assays.shape)).clip(0, 1)
    model = HybridCascade(n_stages=60, extracted=plant.extracted).fit(cases[:80], assays[:80])
    low, high = (profiles.aqueous for profiles in reconcile(model, cases.join(assays)[80:]).band)
    assert np.mean((low <= truth.aqueous[80:]) & (truth.aqueous[80:] <= high)) > 0.85


def test_the_posterior_is_that_of_plain_integration(hybrid):
    reading = pd.DataFrame({"stage": [15], "phase": "aqueous", "value": 0.45, "sd": 0.08})
    drifts = np.linspace(-0.06, 0.02, 4001)
    plant = hybrid.plant_
    points = plant.points(CASE.loc[[0] * 4001].assign(scrub=POINT["scrub"] - drifts))[0]
    nd = plant.profiles(plant.solve(points)).aqueous[:, 14, 1]
    weight = np.exp(-(((nd - 0.45) / 0.08) ** 2) / 2) * (1 + (drifts / 0.01) ** 2 / 4) ** -2.5
    expected = np.interp([0.05, 0.5, 0.95], weight.cumsum() / weight.sum(), drifts)
    found = reconcile(hybrid, CASE, reading).drift[["drift_low", "drift", "drift_high"]]
    np.testing.assert_allclose(found.iloc[0], expected, atol=0.03 * np.ptp(expected))


@pytest.mark.parametrize(
    "table",
    [
        PHOTOS,
        PHOTOS.rename(columns=lambda name: name.replace("nd_percent", "Nd_in_Pr_Nd_pct")),
        PHOTOS.assign(value="bottle", nd_percent=0.0),
        pd.concat([PHOTOS, pd.DataFrame([{"photo": "d.jpg", "stage": 50, "note": "too dark"}])]),
        pd.concat([PHOTOS.assign(sample=list("abc"))] * 4),
        READINGS.assign(value=1e6 * READINGS.value, sd=2000, unit="ppm"),
        READINGS.assign(value=100 * READINGS.value, sd=0.2, unit="%"),
        READINGS.assign(value=1 - READINGS.value, element="Pr"),
        READINGS.assign(case=0.0, phase=" Aqueous").astype(str),
        READINGS.drop(columns="case")[::-1],
    ],
)
def test_every_form_of_the_same_readings_gives_the_same_drift(hybrid, table):
    expected = reconcile(hybrid, CASE, READINGS).drift.drift[0]
    assert reconcile(hybrid, CASE, table).drift.drift[0] == pytest.approx(expected, abs=2e-6)


def test_assays_in_the_row_are_the_same_readings(hybrid):
    row = {
        f"aqueous_{stage}": value
        for stage, value in zip(READINGS.stage, READINGS.value, strict=True)
    }
    row |= {f"{name}_sd": 0.002 for name in row}
    found = reconcile(hybrid, POINT | row | {"organic_30": np.nan})
    pd.testing.assert_frame_equal(found.drift, reconcile(hybrid, CASE, READINGS).drift)
    with pytest.raises(ValueError, match="row 0, column aqueous_20: 72 is not a fraction"):
        reconcile(hybrid, POINT | {"aqueous_20": 72})


def test_noise_may_carry_a_reading_past_one(hybrid):
    past = pd.concat([READINGS, READINGS[:1].assign(stage=60, value=1.002)])
    found = reconcile(hybrid, CASE, past).drift.iloc[0]
    assert found.note == "" and found.drift_low < -0.004 < found.drift_high


def test_a_bound_rules_out_one_side_only(hybrid):
    found = {}
    for bound in ("<0.3", ">0.3"):
        profiles = reconcile(hybrid, POINT | {"aqueous_15": bound}).band
        found[bound] = [end.aqueous[0, 14, 1] for end in profiles]
    assert found["<0.3"][0] < 0.1 and found["<0.3"][1] < 0.33
    assert found[">0.3"][0] > 0.27 and found[">0.3"][1] > 0.5


@pytest.mark.parametrize("blank", [READINGS[:0], READINGS.assign(value=np.nan)])
def test_without_readings_the_meters_stand(hybrid, blank):
    found = reconcile(hybrid, CASE, blank).drift.iloc[0]
    assert found.drift == pytest.approx(0, abs=2e-4) and "no readings" in found.note


def test_cases_are_found_by_their_own_column(hybrid):
    cases = pd.concat([CASE, CASE]).assign(case=["Monday", "Tuesday"])
    drift = reconcile(hybrid, cases, READINGS.assign(case="Tuesday")).drift.drift
    np.testing.assert_allclose(drift, [0, -0.004], atol=5e-4)


def test_readings_that_no_drift_explains_are_pointed_out(hybrid):
    swapped = reconcile(hybrid, CASE, READINGS.assign(stage=[40, 20, 10])).drift.iloc[0]
    assert "miss every steady profile" in swapped.note
    assert reconcile(hybrid, CASE, READINGS).drift.note[0] == ""


def test_nd_in_prnd_is_not_taken_for_prnd_in_the_total(light):
    plant = VirtualPlant()
    case = plant.cases(1, seed=3)
    _, _, pr, nd = plant.profiles(case).aqueous[0, [24, 34, 44]].T
    photos = pd.DataFrame({"stage": [25, 35, 45], "nd_percent_predicted": 100 * nd / (pr + nd)})
    with pytest.raises(ValueError, match="share of Pr \\+ Nd or of the total"):
        reconcile(light, case, photos)
    assert reconcile(light, case, photos.assign(among="Pr+Nd", sd=0.3)).drift.misfit[0] < 2
    mistaken = photos.rename(columns={"nd_percent_predicted": "prnd_percent_predicted"})
    assert reconcile(light, case, mistaken.assign(among="LaCePrNd", sd=0.3)).drift.misfit[0] > 10


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (READINGS.drop(columns="sd"), r"lack \['sd'\]"),
        (READINGS.assign(stage=[10, 61, 40]), "row 1, column stage: '61'"),
        (READINGS.assign(phase="water"), "column phase: 'water'"),
        (READINGS.assign(sd=0), "column sd"),
        (READINGS.assign(value=[0.2, 72, 0.9]), "row 1, column value: '72.0' is not a fraction"),
        (READINGS.assign(value=100 * READINGS.value, sd=0.2), "is not a fraction; add a column"),
        (READINGS.assign(value="high"), "column value: 'high'"),
        (READINGS.assign(case=1), "column case: '1'"),
        (READINGS.assign(element="Sm"), "column element: 'Sm'"),
        (READINGS.assign(element="Nd", among="Pr"), "must be a part of"),
        (READINGS.assign(unit="g/L"), "column unit"),
        (PHOTOS.rename(columns={"nd_percent_predicted": "nd_predicted"}), "in which unit"),
        (PHOTOS.rename(columns={"nd_percent_predicted": "nd_mol_l_predicted"}), "in which unit"),
        (PHOTOS.drop(columns="stage"), r"lack \['stage'\]"),
    ],
)
def test_bad_readings_are_named(hybrid, table, message):
    with pytest.raises(ValueError, match=message):
        reconcile(hybrid, CASE, table)


def test_several_cases_need_the_case_column(hybrid):
    with pytest.raises(ValueError, match=r"lack \['case'\]"):
        reconcile(hybrid, pd.concat([CASE, CASE], ignore_index=True), PHOTOS)


def test_the_best_stages_lie_apart_and_on_both_sides_of_the_feed(hybrid):
    plan = best_stages(hybrid, CASE, count=5)
    assert 3 < plan.stage.min() < 27 and 33 < plan.stage.max() < 57
    assert np.diff(sorted(plan.stage)).min() >= 3
    assert plan.export_sd.is_monotonic_decreasing

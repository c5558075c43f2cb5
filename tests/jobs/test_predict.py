import numpy as np
import pandas as pd
import pytest

import reelib
from reelib.cascade import HybridCascade
from reelib.io.elements import oxide_mass
from reelib.photo import ColorSensor, VirtualBench
from tests.jobs.photographs import folder_of, stamp
from tests.jobs.running import ASSAYS, MODELS, PLANT, in_plant_units, run, words

ND = [20, 50, 80]


def saved(model, folder):
    reelib.save(model, folder / "model.reelib")
    return folder / "model.reelib"


def predict(folder, **given):
    page = run("predict", folder / "out", **given)
    return pd.read_csv(folder / "out/predictions.csv"), words(page)


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    cases = PLANT.cases(120).assign(feed_stage=30)
    model = HybridCascade(60).fit(cases, PLANT.assay(cases, ASSAYS))
    return saved(model, tmp_path_factory.mktemp("plant"))


@pytest.fixture(scope="module")
def sensor(tmp_path_factory):
    folder, samples = (
        tmp_path_factory.mktemp("sensor"),
        pd.DataFrame({"nd_percent": range(5, 99, 3)}),
    )
    return saved(ColorSensor().fit(VirtualBench().photograph(samples, folder), samples), folder)


def test_no_example_value_stands_in(tmp_path, sensor):
    with pytest.raises(ValueError, match="parameter model"):
        run("predict", tmp_path / "out", table=PLANT.cases(2))
    with pytest.raises(ValueError, match="needs rows.*or photos"):
        run("predict", tmp_path / "out", model=sensor)
    assert not (tmp_path / "out").exists()


def test_predict_answers_good_rows_and_keeps_text_as_text(hybrid, tmp_path):
    cases = PLANT.cases(3, seed=5).assign(feed_stage=30)
    table = in_plant_units(cases).assign(note="=1+1", **{"<script>": "x"})
    table.loc[1, "acid_mol_l"] = np.nan
    page = run("predict", tmp_path / "out", model=hybrid, table=table)
    found = pd.read_csv(tmp_path / "out/predictions.csv")
    truth = PLANT.assay(cases, ASSAYS, noise=0).aqueous_35.where([True, False, True])
    np.testing.assert_allclose(found.aqueous_35_predicted, truth, atol=0.02)
    assert list(found)[-4:] == ["organic_60_predicted", "organic_60_low", "organic_60_high", "note"]
    assert "acid_mol_l" in found.note[1] and found.note_given[0] == "'=1+1"
    assert found.organic_purity.isna().tolist() == [False, True, False]
    assert "<script" not in page and "&lt;script&gt;" in page


def test_a_what_if_leads_with_its_purities_in_the_users_units(hybrid, tmp_path):
    cases = PLANT.cases(1, seed=5).assign(feed_stage=30).loc[[0, 0]].reset_index(drop=True)
    cases = cases.assign(scrub=cases.scrub * [1, 0.98]).drop(
        columns=["organic_fraction", "aqueous_fraction"]
    )
    table = in_plant_units(cases).assign(case=["now", "less scrub"]).drop(columns="feed_stage")
    table["scrub (m3/h)"] = table.pop("scrub_l_min") * 0.06
    found, text = predict(tmp_path, model=hybrid, table=table)

    product = PLANT.profiles(cases).organic[1, -1]
    weights = product * [oxide_mass(element) for element in PLANT.ore]
    assert found.organic_purity[1] == pytest.approx(product[2:].sum(), abs=0.002)
    by_oxide = weights[2:].sum() / weights.sum() - product[2:].sum()
    assert (found.organic_purity_oxide - found.organic_purity)[1] == pytest.approx(
        by_oxide, rel=0.1
    )
    assert "change from now is in less scrub, where the organic product goes from" in text
    assert "scrub flow, m³/h" in text and "the table does not say: feed_stage 30." in text


def test_with_noisy_meters_the_job_asks_what_the_flows_are(tmp_path):
    cases = PLANT.cases(60)
    noisy = HybridCascade(60).fit(PLANT.meter(cases, 0.005), PLANT.assay(cases, ASSAYS))
    given = {"model": saved(noisy, tmp_path), "table": PLANT.cases(3, seed=5)}
    with pytest.raises(ValueError, match="noise.*-p flows metered.*-p flows exact"):
        predict(tmp_path, **given)
    for flows, said in (("metered", "taken as readings"), ("exact", "taken as true")):
        found, text = predict(tmp_path, **given, flows=flows)
        expected = noisy.set_params(flows=flows).predict(given["table"])[:, 1]
        assert said in text and np.allclose(found.aqueous_25_predicted, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "said"), [("SAEMBDFFN", "gives no purities"), ("HybridCascade", "Nd (unverified)")]
)
def test_an_earlier_releases_model_runs_with_no_question_asked(tmp_path, kind, said):
    found, text = predict(tmp_path, model=MODELS / f"{kind}.reelib", table=MODELS / "cases.csv")
    expected = pd.read_csv(MODELS / f"{kind}.csv")
    np.testing.assert_allclose(found[list(expected)], expected, atol=1e-4)
    assert said in text


def test_a_folders_readings_go_into_a_log_as_they_are(sensor, tmp_path):
    names = ["stage20.jpg", "Stage 25 2026-03-04_0900.jpg", "org30_20260101_000000.jpg"]
    folder = folder_of(tmp_path / "today", names, ND, seed=1)
    stamp(folder / names[0], "2026:03:04 08:15:00")
    stamp(folder / names[2], "2026:03:04 10:30:00")
    (folder / "stage35.jpg").write_text("broken")
    found, text = predict(tmp_path, model=sensor, photos=folder, among="pr,nd")
    assert "Read 3 of 4 samples." in text and "stage35.jpg is not a JPEG" in text
    assert str(tmp_path) not in text + found.to_csv()

    with pytest.warns(UserWarning, match="2 photos have no phase"):
        log = reelib.read_log(tmp_path / "out/predictions.csv")
    assert log.time.dt.strftime("%d %H:%M").tolist() == ["04 08:15", "04 09:00", "04 10:30"]
    read = np.diag(log[[f"{at}_Nd_in_PrNd" for at in ("aqueous_20", "aqueous_25", "organic_30")]])
    np.testing.assert_allclose(100 * read, ND, atol=1)


def test_one_photo_and_a_pattern_of_names(sensor, tmp_path):
    photo = folder_of(tmp_path, ["M12_b.jpg"], [50], seed=1) / "M12_b.jpg"
    assert "stage" not in predict(tmp_path, model=sensor, table=photo)[0]
    found, _ = predict(tmp_path, model=sensor, photos=photo, names="M{stage}_*", coverage=0.5)
    assert found[["photo", "stage", "coverage"]].to_numpy().tolist() == [["M12_b.jpg", 12, 0.5]]
    with pytest.raises(ValueError, match="fits no name, such as M12_b.jpg"):
        predict(tmp_path, model=sensor, photos=photo, names="S{stage}")


def test_a_sheet_keeps_its_rows_and_shows_its_assays(sensor, tmp_path):
    folder = folder_of(
        tmp_path / "today", ["a.jpg", "b (1).jpg", "b (2).jpg"], [20, 50, 50], seed=1
    )
    sheet = pd.DataFrame({"sample": list("BCA"), "stage": [3, 2, 1], "nd_percent": [50, 9, None]})
    found, text = predict(tmp_path, model=sensor, table=sheet, photos=folder)
    assert found["sample"].tolist() == list("BBCA") and found.stage.tolist() == [3, 3, 2, 1]
    np.testing.assert_allclose(found.nd_percent_predicted, [50, 50, np.nan, 20], atol=1)
    assert "Against 2 assays of nd_percent" in text and "no photo: 3 (C)" in text


def test_a_parameter_for_the_other_kind_of_model_is_not_ignored(sensor, hybrid, tmp_path):
    with pytest.raises(ValueError, match="model of photos; leave out flows"):
        predict(tmp_path, model=sensor, table=MODELS / "photos.csv", flows="exact")
    with pytest.raises(ValueError, match="model of a cascade"):
        predict(tmp_path, model=hybrid, table=MODELS / "photo.jpg")

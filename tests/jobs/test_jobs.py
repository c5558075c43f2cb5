"""The jobs' answers. Their code runs in this process; test_cli.py runs them as notebooks."""

import re
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest

import reelib
from reelib.cascade import VirtualPlant, simulate, units
from reelib.jobs import command as cli
from reelib.photo import VirtualBench

matplotlib.use("agg")
PLANT = VirtualPlant()
MODELS = Path(__file__).parents[1] / "models"
ASSAYS = ["aqueous_1", "aqueous_25", "aqueous_35", "organic_60"]
POINT = dict(feed_La=0.3, feed_Ce=0.45, feed_Pr=0.06, feed_Nd=0.19, feed_mode=0, extractant=2)
CONSTANTS = "beta_Ce_La=3, beta_Pr_Ce=2, beta_Nd_Pr=1.5, feed_stage=30"


def run(job, out, **given):
    """Run a job's code, and return its report. A DataFrame is saved as `<parameter>.csv`."""
    for name, value in given.items():
        if isinstance(value, pd.DataFrame):
            given[name] = out.parent / f"{name}.csv"
            value.to_csv(given[name], index=False, sep=";", decimal=",")
    given = {name: str(v) if isinstance(v, Path) else v for name, v in given.items()}
    head, body = cli.source(job).read_text("utf-8").split('# %% tags=["hide-input"]', 1)
    scope = {}
    exec(head, scope)
    assert set(given) <= set(scope)
    exec(body, scope | given | {"out": str(out)})
    return (out / "report.html").read_text("utf-8")


def in_plant_units(cases):
    table = cases.filter(regex="^beta|mode|stage").assign(feed_l_min=8.0, feed_mol_l=1.25)
    table = table.assign(organic_l_min=cases.extractant * 10 / 0.2, loading_mol_l=0.2)
    oxides = pd.DataFrame(
        {f"oxide_{e}": cases[f"feed_{e}"] * units.oxide_mass(e) for e in PLANT.ore}
    )
    return table.assign(scrub_l_min=cases.scrub * 30 / 4, acid_mol_l=4, **oxides / 1.8)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    cases, out = PLANT.cases(120), tmp_path_factory.mktemp("plant") / "out"
    table = in_plant_units(cases).join(PLANT.assay(cases, ASSAYS).mul(100).add_suffix(" %"))
    table.loc[table["aqueous_35 %"].idxmax(), "aqueous_35 %"] /= 10
    page = run("fit-cascade", out, train=table, n_stages=60, extracted="PrNd", folds=2)
    return out / "model.reelib", page, cases


def test_simulate_gives_the_known_profile(tmp_path):
    cases = pd.DataFrame([POINT | {"scrub": w, "Lot": "007"} for w in (1.75, 1.76)])
    page = run("simulate", tmp_path / "out", cases=cases, n_stages=60, constants=CONSTANTS)
    wide = pd.read_csv(tmp_path / "out/profiles.csv", dtype={"Lot": str})
    long = pd.read_csv(tmp_path / "out/stages.csv").query("stage == 25")
    for found in (wide.organic_25_Pr + wide.organic_25_Nd, long.organic_Pr + long.organic_Nd):
        np.testing.assert_allclose(found, [0.010460, 0.753919], atol=1e-6)
    assert wide.Lot.tolist() == ["007"] * 2 and "Columns not used: Lot" in page


def test_plant_units_give_the_same_profile(tmp_path):
    cases = PLANT.cases(3)
    run("simulate", tmp_path / "out", cases=in_plant_units(cases), n_stages=60)
    found = pd.read_csv(tmp_path / "out/profiles.csv").aqueous_30_Pr
    np.testing.assert_allclose(found, simulate(cases).aqueous[:, 29, 2], rtol=1e-6)


@pytest.mark.parametrize(
    ("job", "given", "message"),
    [
        ("simulate", {"cases": PLANT.cases(2)}, "n_stages"),
        ("fit-cascade", {"train": PLANT.cases(2), "n_stages": 60}, "extracted"),
        ("fit-photos", {"train": MODELS / "photos.csv"}, "target"),
        ("predict", {"table": PLANT.cases(2)}, "parameter model"),
        ("advise", {"model": MODELS / "ColorSensor.reelib", "cases": PLANT.cases(2)}, "a hybrid"),
        (
            "simulate",
            {"cases": PLANT.cases(3).assign(feed_stage=[30, 30, 61]), "n_stages": 60},
            "cases.csv, row 4, column feed_stage",
        ),
    ],
)
def test_no_example_value_stands_in_and_errors_name_the_file(tmp_path, job, given, message):
    with pytest.raises(ValueError, match=message):
        run(job, tmp_path / "out", **given)
    assert not (tmp_path / "out").exists()


def test_a_fit_reports_its_error_and_the_slip(fitted):
    _, page, cases = fitted
    row = PLANT.assay(cases, ASSAYS).aqueous_35.idxmax() + 2
    assert re.search(rf"<tr><td>{row}</td><td[^>]*>aqueous_35</td>", page)
    cleaned, dummy = (re.search(rf"{w} ([\d.]+\d)", page)[1] for w in ("RMSE is", "against"))
    assert float(cleaned) < 0.01 and float(dummy) > 0.1


def test_predict_answers_good_rows_and_keeps_text_as_text(fitted, tmp_path):
    cases = PLANT.cases(3, seed=5)
    table = in_plant_units(cases).assign(note="=1+1", **{"<script>": "x"})
    table.loc[1, "acid_mol_l"] = np.nan
    page = run("predict", tmp_path / "out", model=fitted[0], table=table)
    found = pd.read_csv(tmp_path / "out/predictions.csv")
    truth = PLANT.assay(cases, ASSAYS, noise=0).aqueous_35.where([True, False, True])
    np.testing.assert_allclose(found.aqueous_35_predicted, truth, atol=0.02)
    assert list(found)[-4:] == ["organic_60_predicted", "organic_60_low", "organic_60_high", "note"]
    assert "acid_mol_l" in found.note[1] and found.note_given[0] == "'=1+1"
    assert "<script" not in page and "&lt;script&gt;" in page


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


def test_the_network_takes_only_the_named_columns(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).random((30, 3)), columns=["A", "B", "shift"])
    given = dict(model="sae-mbdffn", inputs="a, b", outputs="total", epochs=2, folds=2)
    run("fit-cascade", tmp_path / "out", train=table.assign(Total=table.A + table.B), **given)
    model = tmp_path / "out/model.reelib"
    assert reelib.load(model).inputs_ == ["a", "b"]
    run("predict", tmp_path / "out", model=model, table=table)
    assert pd.read_csv(tmp_path / "out/predictions.csv").total_predicted.notna().all()


def test_photos_from_fit_to_reading(tmp_path):
    samples = pd.DataFrame({"nd_percent": np.linspace(10, 95, 20)})
    photos = VirtualBench().photograph(samples, tmp_path / "照片")
    photos["photo"] = [f"照片\\{Path(path).name}" for path in photos.photo]
    train = photos.rename(columns=str.upper)
    page = run("fit-photos", tmp_path / "out", train=train, target="nd_percent", folds=2)
    assert page.count("data:image/jpeg") == 20 and "5 % limit" in page and "dummy" in page
    (tmp_path / photos.photo[0].replace("\\", "/")).write_text("broken")
    run("predict", tmp_path / "out", model=tmp_path / "out/model.reelib", table=photos[:4])
    found = pd.read_csv(tmp_path / "out/predictions.csv")
    np.testing.assert_allclose(found.nd_percent_predicted[1:], samples.nd_percent[1:4], atol=1)
    assert "not a JPEG" in found.note[0] and found.photo[1] == photos.photo[1]


def test_a_mistyped_assay_is_pointed_out(tmp_path):
    samples = pd.DataFrame({"nd_percent": np.linspace(10, 95, 60)})
    photos = VirtualBench().photograph(samples, tmp_path).rename(columns={"nd_percent": "nd"})
    photos.loc[40, "nd"] /= 10
    page = run("fit-photos", tmp_path / "out", train=photos.assign(stage="S1"), target="nd")
    cleaned = re.search(r"suspect rows \(42\b.*?\), the RMSE is ([\d.]+\d)", page)[1]
    assert "not met" in page and float(cleaned) < 1


def test_a_job_does_not_overwrite_its_input(tmp_path):
    model = shutil.copy(MODELS / "ColorSensor.reelib", tmp_path / "model.reelib")
    with pytest.raises(ValueError, match="overwrite its input"):
        run("recalibrate", tmp_path, model=model, standards=MODELS / "photos.csv")


def test_the_reference_states_the_limits_in_force():
    from reelib.cascade import case as flows
    from reelib.cascade import steady
    from reelib.io import model_files as storage
    from reelib.io import tables
    from reelib.photo import decoding as images
    from reelib.photo import sensor

    page = (Path(__file__).parents[2] / "book/reference/formats.md").read_text("utf-8")
    stated = re.findall(r"\d[\d,]*\d", page.split("## Limits")[1])
    limits = [tables.MAX_BYTES // 10**6, tables.MAX_ROWS, tables.MAX_CELLS, tables.HEADER_WITHIN]
    limits += [flows.MAX_STAGES, steady.MAX_VALUES, images.MAX_PIXELS, sensor.MAX_SAMPLES]
    assert {f"{limit:,}" for limit in [*limits, storage.MAX_UNPACKED // 10**6]} <= set(stated)

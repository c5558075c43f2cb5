"""Saved models, each beside its cases and its predictions. `format_1` was written at b221029."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import reelib

FOLDER = Path(__file__).parent / "format_1"
VERDICTS = {
    "corrected": "physics does not fit",
    "metered": "meters cannot place the front",
    "unknown-betas": "good",
}


def predictions(model, cases):
    table = model.predict_table(cases).drop(columns="note").join(model.predict_purity(cases))
    profile = model.predict_profile(cases).table(["aqueous_7_Pr"])
    return table.assign(profile_aqueous_7_Pr=profile.aqueous_7_Pr)


@pytest.mark.parametrize("name", VERDICTS)
def test_an_old_file_predicts_as_it_did_and_survives_being_saved_again(name, tmp_path):
    model, then = reelib.load(FOLDER / f"{name}.reelib"), pd.read_csv(FOLDER / f"{name}.csv")
    now = predictions(model, then)
    assert now.shape == (6, 18) and now.notna().all(axis=None)
    assert_allclose(now, then[now.columns], rtol=1e-7, atol=1e-10)
    assert model.diagnosis_.verdict == VERDICTS[name] and model.flows == "metered"

    reelib.save(model, tmp_path / "again.reelib")
    assert predictions(reelib.load(tmp_path / "again.reelib"), then).equals(now)


def test_an_old_file_keeps_what_it_learned():
    model = reelib.load(FOLDER / "metered.reelib")
    assert model.suspects_[["row", "column"]].to_numpy().tolist() == [[4, "organic_8"]]
    assert model.meter_noise_ == pytest.approx(0.005, rel=0.2)
    assert model.verified_ == {"aqueous": True, "organic": True}
    assert len(model.exports_) == 60 and model.efficiencies().efficiency.between(0.4, 1.3).all()
    betas = reelib.load(FOLDER / "unknown-betas.reelib").betas_
    assert betas == pytest.approx({"beta_Nd_Pr": 1.4}, rel=0.05)


def test_an_old_model_that_leans_on_its_data_still_refuses_far_rows():
    model, cases = reelib.load(FOLDER / "corrected.reelib"), pd.read_csv(FOLDER / "corrected.csv")
    assert "far outside" in model.check(cases.assign(feed_stage=1))[0]


def test_a_file_of_format_2_with_second_order_features_and_a_floor_predicts_as_it_did():
    folder = FOLDER.with_name("format_2")
    model, then = reelib.load(folder / "floor.reelib"), pd.read_csv(folder / "floor.csv")
    now = predictions(model, then)
    assert_allclose(now, then[now.columns], rtol=1e-7, atol=1e-10)
    assert "curvature" in model.plant_.departures.families and model.plant_.aqueous_product.floor

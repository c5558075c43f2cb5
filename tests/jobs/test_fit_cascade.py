import re

import numpy as np
import pandas as pd
import pytest

import reelib
from tests.jobs.running import ASSAYS, PLANT, in_plant_units, run


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    cases, out = PLANT.cases(120), tmp_path_factory.mktemp("plant") / "out"
    table = in_plant_units(cases).join(PLANT.assay(cases, ASSAYS).mul(100).add_suffix(" %"))
    table.loc[table["aqueous_35 %"].idxmax(), "aqueous_35 %"] /= 10
    page = run("fit-cascade", out, train=table, n_stages=60, extracted="PrNd", folds=2)
    return out / "model.reelib", page, cases


def test_no_example_value_stands_in(tmp_path):
    with pytest.raises(ValueError, match="extracted"):
        run("fit-cascade", tmp_path / "out", train=PLANT.cases(2), n_stages=60)
    assert not (tmp_path / "out").exists()


def test_a_fit_reports_its_error_and_the_slip(fitted):
    _, page, cases = fitted
    row = PLANT.assay(cases, ASSAYS).aqueous_35.idxmax() + 2
    assert re.search(rf"<tr><td>{row}</td><td[^>]*>aqueous_35</td>", page)
    cleaned, dummy = (re.search(rf"{w} ([\d.]+\d)", page)[1] for w in ("RMSE is", "against"))
    assert float(cleaned) < 0.01 and float(dummy) > 0.1


def test_the_network_takes_only_the_named_columns(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).random((30, 3)), columns=["A", "B", "shift"])
    given = dict(model="sae-mbdffn", inputs="a, b", outputs="total", epochs=2, folds=2)
    run("fit-cascade", tmp_path / "out", train=table.assign(Total=table.A + table.B), **given)
    model = tmp_path / "out/model.reelib"
    assert reelib.load(model).inputs_ == ["a", "b"]
    run("predict", tmp_path / "out", model=model, table=table)
    assert pd.read_csv(tmp_path / "out/predictions.csv").total_predicted.notna().all()

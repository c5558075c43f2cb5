import numpy as np
import pandas as pd
import pytest

from tests.jobs.running import ASSAYS, PLANT, in_plant_units, run


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    cases, out = PLANT.cases(120), tmp_path_factory.mktemp("plant") / "out"
    table = in_plant_units(cases).join(PLANT.assay(cases, ASSAYS).mul(100).add_suffix(" %"))
    table.loc[table["aqueous_35 %"].idxmax(), "aqueous_35 %"] /= 10
    page = run("fit-cascade", out, train=table, n_stages=60, extracted="PrNd", folds=2)
    return out / "model.reelib", page, cases


def test_no_example_value_stands_in(tmp_path):
    with pytest.raises(ValueError, match="parameter model"):
        run("predict", tmp_path / "out", table=PLANT.cases(2))
    assert not (tmp_path / "out").exists()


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

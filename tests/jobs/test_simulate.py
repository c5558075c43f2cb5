import re

import jupytext
import numpy as np
import pandas as pd
import pytest

from reelib.cascade import simulate
from reelib.jobs import catalogue
from tests.jobs.running import PLANT, in_plant_units, run, words
from tools.book import runs

POINT = dict(feed_La=0.3, feed_Ce=0.45, feed_Pr=0.06, feed_Nd=0.19, feed_mode=0, extractant=2)
CONSTANTS = "beta_Ce_La=3, beta_Pr_Ce=2, beta_Nd_Pr=1.5, feed_stage=30"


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


def test_no_example_value_stands_in(tmp_path):
    with pytest.raises(ValueError, match="n_stages"):
        run("simulate", tmp_path / "out", cases=PLANT.cases(2))
    assert not (tmp_path / "out").exists()


def test_an_error_names_the_file_and_the_row(tmp_path):
    with pytest.raises(ValueError, match="cases.csv, row 4, column feed_stage"):
        run(
            "simulate",
            tmp_path / "out",
            cases=PLANT.cases(3).assign(feed_stage=[30, 30, 61]),
            n_stages=60,
        )
    assert not (tmp_path / "out").exists()


def test_each_row_may_have_its_own_number_of_stages(tmp_path):
    cases = PLANT.cases(2).assign(feed_stage=10, case=["short", "long"], **{"N stages": [20, 45]})
    page = run("simulate", tmp_path / "out", cases=cases)
    lines = pd.read_csv(tmp_path / "out/stages.csv")
    assert lines.groupby("case").size().to_dict() == {"short": 20, "long": 45}
    expected = simulate(cases[:1], 20).organic[0]
    np.testing.assert_allclose(lines.organic_Nd[:20], expected[:, 3], rtol=1e-6)
    shown = re.search(r"short \| Pr \+ Nd \| ([\d.]+)", words(page))[1]
    assert float(shown) == pytest.approx(100 * expected[-1, 2:].sum(), abs=0.006)
    with pytest.raises(ValueError, match="row 3, column N stages: it differs from -p n_stages 20"):
        run("simulate", tmp_path / "out", cases=cases, n_stages=20)


def test_papermill_gets_the_same_checks_and_constants(tmp_path):
    pd.DataFrame([POINT | {"scrub": 1.76}]).to_csv(tmp_path / "cases.csv", index=False)
    notebook = jupytext.read(catalogue.source("simulate"))
    given = {"cases": str(tmp_path / "cases.csv"), "out": str(tmp_path / "out"), "n_stages": 60}
    given |= {"constants": CONSTANTS.replace(", feed_stage=30", ""), "feed_stage": 30}
    runs.execute(notebook, given)
    found = pd.read_csv(tmp_path / "out/profiles.csv")
    np.testing.assert_allclose(found.organic_25_Pr + found.organic_25_Nd, 0.753919, atol=1e-6)
    with pytest.raises(runs.BuildError, match="reelib: .*did you mean extracted") as raised:
        runs.execute(jupytext.read(catalogue.source("simulate")), given | {"extract": "Nd"})
    assert "Traceback" not in str(raised.value)


def test_own_headers_get_a_draft_and_then_the_same_answer(tmp_path):
    point = in_plant_units(PLANT.cases(1))
    tagged = point.assign(**{"FIC-204": 60 * point.scrub_l_min}).drop(columns="scrub_l_min")
    with pytest.raises(ValueError, match="no column scrub .*scrub_l_min.*columns.csv"):
        run("simulate", tmp_path / "out", cases=tagged, n_stages=60)
    assert "FIC-204" in (tmp_path / "out/columns.csv").read_text("utf-8")
    names = {"FIC-204": "scrub (L/h)"}
    page = run("simulate", tmp_path / "out", cases=tagged, n_stages=60, columns=names)
    found = pd.read_csv(tmp_path / "out/profiles.csv").aqueous_30_Pr
    np.testing.assert_allclose(found, simulate(PLANT.cases(1)).aqueous[:, 29, 2], rtol=1e-6)
    assert "FIC-204 | scrub_l_min | L/h |" in words(page)

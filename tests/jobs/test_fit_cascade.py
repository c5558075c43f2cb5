import re

import numpy as np
import pandas as pd
import pytest

import reelib
from reelib.cascade import VirtualPlant
from reelib.jobs.fit_cascade.running import has_memory
from reelib.virtual import RunningPlant
from tests.jobs.running import in_plant_units, run, words

PLANT = VirtualPlant(n_stages=30, weak_stages={})
ASSAYS = ["aqueous_1", "aqueous_10", "aqueous_20", "organic_30"]
TRIALS = PLANT.cases(60)
HYBRID = dict(n_stages=30, extracted="PrNd", folds=2)


def opening(page):
    return words("<body>" + re.search('<p class="answer">.*?</p>', page, re.DOTALL)[0])


def rmse_of(text, baseline):
    return float(re.search(rf"([\d.]+) for the {baseline} assay", text)[1])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"extracted": ""}, "needs the parameter extracted"),
        ({"extracted": "Ce,Pr"}, "La < Ce < Pr < Nd"),
        ({"inputs": "scrub"}, "inputs is for sae-mbdffn"),
        ({"order": "Nd,Pr,Ce,La"}, "must chain"),
    ],
)
def test_a_bad_request_is_named_and_writes_nothing(tmp_path, given, message):
    table = TRIALS.join(PLANT.assay(TRIALS, ASSAYS))
    with pytest.raises(ValueError, match=message):
        run("fit-cascade", tmp_path / "out", train=table, **HYBRID | given)
    assert not (tmp_path / "out").exists()


def test_a_fit_to_two_files_reports_its_error_both_baselines_and_the_slip(tmp_path):
    time = pd.date_range("2026-01-13", periods=len(TRIALS), freq="8h")
    assays = PLANT.assay(TRIALS, ASSAYS)
    slip = assays.aqueous_20.idxmax()
    assays.loc[slip, "aqueous_20"] /= 10
    files = [tmp_path / "flows.csv", tmp_path / "lab.csv"]
    in_plant_units(TRIALS).assign(time=time).to_csv(files[0], index=False)
    assays.mul(100).add_suffix(" %").assign(Sampled=time)[::-1].to_csv(files[1], index=False)
    given = dict(train=",".join(map(str, files)), columns={"Sampled": "time"})
    text = words(run("fit-cascade", tmp_path / "out", **given, **HYBRID))
    assert re.search(rf"{time[slip]:%Y-%m-%d %H:%M}[^|]* \| aqueous_20 \|", text)
    assert "Assays to check: 1." in text and "running plant" not in text
    assert rmse_of(text, "last") > rmse_of(text, "mean") > 0.05
    held_out = PLANT.cases(20, seed=1)
    predicted = reelib.load(tmp_path / "out/model.reelib").predict(held_out)
    np.testing.assert_allclose(predicted, PLANT.assay(held_out, ASSAYS, noise=0), atol=0.03)


def test_a_plant_that_is_learned_through_noisy_meters_is_not_called_useless(tmp_path):
    names = [f"aqueous_{stage}" for stage in range(1, 30, 2)] + ["organic_30"]
    table = PLANT.meter(TRIALS[:14], noise=0.005).join(PLANT.assay(TRIALS[:14], names))
    page = run("fit-cascade", tmp_path / "out", train=table, **HYBRID)
    assert "cannot place the front" in opening(page) and "do not act" not in words(page)
    assert float(re.search(r"placed its front, the RMSE is ([\d.]+\d)", words(page))[1]) < 0.02


def test_a_running_log_is_named_first_and_gives_no_model(tmp_path):
    plant = RunningPlant(n_stages=30)
    log = plant.run(20).log
    page = run(
        "fit-cascade",
        tmp_path / "out",
        train=log,
        feed_stage=plant.fed_stage,
        feed_mode=0,
        **HYBRID,
    )
    assert re.match("This is the log of a running plant.* track", opening(page))
    assert rmse_of(words(page), "last") > 0 and not (tmp_path / "out/model.reelib").exists()


@pytest.mark.parametrize("seed", range(20))
def test_only_rows_that_follow_their_past_have_memory(seed):
    rng, rows = np.random.default_rng(seed), 60
    table = pd.DataFrame({"time": pd.date_range("2026-01-01", periods=rows, freq="8h")})
    noise = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["extractant", "scrub"])
    walk, shuffled = noise.cumsum(), rng.permutation(rows)
    assert not has_memory(table, noise, noise)
    assert has_memory(table.iloc[shuffled], walk.iloc[shuffled], noise.iloc[shuffled])
    assert has_memory(table, noise, walk)
    weekly = table.assign(time=pd.date_range("2026-01-01", periods=rows, freq="7D"))
    assert not has_memory(weekly, noise, walk)


def test_the_network_takes_only_the_named_columns(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).random((30, 3)), columns=["A", "B", "shift"])
    given = dict(model="sae-mbdffn", inputs="a, b", outputs="total", epochs=2, folds=2)
    run("fit-cascade", tmp_path / "out", train=table.assign(Total=table.A + table.B), **given)
    model = reelib.load(tmp_path / "out/model.reelib")
    assert model.inputs_ == ["a", "b"] and model.outputs_ == ["total"]

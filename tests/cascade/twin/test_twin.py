"""The twin on a mass-action plant, whose equations it does not share."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import reelib
from reelib.cascade import CascadeTwin
from reelib.cascade.twin import review
from reelib.virtual import Disturbances, Laboratory

UNSEEN = slice(24 * 24, None)
STAGES = [f"aqueous_{stage}" for stage in range(1, 21)]


def rmse(errors):
    return np.sqrt(np.mean(np.square(np.asarray(errors))))


def profile_error(twin, log, run):
    estimates = twin.track(log, STAGES, times=run.log.time[UNSEEN]).filter(like="_predicted")
    return rmse(estimates.to_numpy() - run.truth(STAGES)[UNSEEN].to_numpy())


def stage_assays(twin):
    return [name for name in twin.noise_.index if name not in ("aqueous_1", "organic_20")]


def test_it_learns_the_plant(twin, plant):
    assert twin.betas_["beta_Pr_Ce"] == pytest.approx(3.2, rel=0.1)
    stage_mol = plant.aqueous_l * 1.2 + plant.organic_l * plant.loading_mol_l
    assert twin.holdup_hours_ == pytest.approx(20 * stage_mol / (60 * plant.feed_mol_min), rel=0.4)
    np.testing.assert_allclose(twin.noise_.absolute[stage_assays(twin)], 0.003, rtol=0.5)
    groups = twin.efficiencies(width=4).set_index("first")
    assert groups.efficiency.idxmin() == 6
    assert groups.verdict[6] == "weak"


def test_it_forecasts_new_assays_better_than_the_last_one_does(twin, log):
    scores = review.against_the_last_assay(twin.forecasts(log), since=log.time[UNSEEN.start])
    assert rmse(scores.twin) < 0.75 * rmse(scores.last_assay)
    assert 0.85 <= np.average(scores.covered, weights=scores["count"]) <= 0.96


def test_it_follows_the_products(twin, log, run):
    tracked = twin.track(log)[UNSEEN]
    for name in ("aqueous_1", "organic_20"):
        truth = run.truth([name])[name][UNSEEN]
        assert rmse(logit(tracked[f"{name}_predicted"]) - logit(truth)) < 0.12


def test_an_estimate_uses_nothing_later(twin, log):
    whole = twin.track(log)
    for rows in (1, 30, 24 * 30 + 3):
        pd.testing.assert_frame_equal(twin.track(log[:rows]), whole[:rows], rtol=1e-9)


def test_asking_for_estimates_changes_no_other(twin, log):
    minutes = np.random.default_rng(0).integers(0, 40 * 24 * 60, 50)
    asked = pd.DataFrame({"time": log.time[0] + pd.to_timedelta(minutes, unit="min")})
    tracked = twin.track(pd.concat([log, asked], ignore_index=True))
    pd.testing.assert_frame_equal(
        tracked[: len(log)], twin.track(log), rtol=1e-9, check_dtype=False
    )
    assert tracked.notna().all().all()


def test_intervals_widen_without_assays_and_planned_flows_move_the_forecast(twin, log):
    name, end = stage_assays(twin)[2], log.time.iloc[-1]
    later = pd.DataFrame({"time": end + pd.to_timedelta([1, 12, 48], unit="h")})
    held = twin.track(pd.concat([log, later]), [name])[-3:]
    assert (np.diff(held[f"{name}_high"] - held[f"{name}_low"]) > 0).all()
    more_organic = later.assign(organic_l_min=1.05 * log.organic_l_min.dropna().iloc[-1])
    planned = twin.track(pd.concat([log, more_organic]), [name])[-1:]
    assert planned[f"{name}_predicted"].item() < held[f"{name}_predicted"].iloc[-1] - 0.05


def test_it_starts_from_an_unknown_profile(twin, plant):
    run = plant.run(30, seed=3, start_error=0.05)
    tracked = twin.track(run.log, STAGES).filter(like="_predicted")
    errors = tracked.to_numpy() - run.truth(STAGES).to_numpy()
    assert rmse(errors[24 * 4 :]) < 0.03


def test_mistyped_values_are_named_and_do_little_harm(twin, log, run):
    clean, name = profile_error(twin, log, run), stage_assays(twin)[2]
    rows = log[name].dropna().index[80::9]
    log.loc[rows, name] *= np.resize([0.1, 10], len(rows))
    log.loc[log.loading_mol_l.dropna().index[30], "loading_mol_l"] *= 10
    log.loc[700, "organic_l_min"] *= 10
    assert profile_error(twin, log, run) < 1.1 * clean
    assert list(twin.forecasts(log).query("suspect").time) == list(log.time[rows])
    assert sorted(twin.suspect_inputs(log).column) == ["loading_mol_l", "organic_l_min"]


def test_bounds_serve_as_assays(twin, log, run):
    clean, name = profile_error(twin, log, run), stage_assays(twin)[0]
    log[name] = log[name].astype(object).mask(log[name] < 0.05, "<0.05")
    assert (log[name] == "<0.05").sum() > 20
    assert profile_error(twin, log, run) < 1.25 * clean
    assert not twin.forecasts(log).suspect.any()


def test_it_says_which_assay_disagrees_and_since_when(twin, log):
    name = stage_assays(twin)[0]
    assert not twin.disagreements(log).ongoing.any()
    log.loc[24 * 38 :, name] += 0.1
    found = twin.disagreements(log).query("ongoing").iloc[0]
    assert (found.column, found.side) == (name, "above")
    assert abs(found.since - log.time[24 * 38]) <= pd.Timedelta(hours=16)
    assert name in twin.advise(log, 0.99).note.item()


def test_it_finds_a_meter_that_jumps(twin, plant):
    jumping = Disturbances(meter_jumps={"scrub_l_min": (30, 0.04)})
    log = replace(plant, disturbances=jumping).run(36).log
    biases = twin.meter_biases(log)
    net = biases.scrub_l_min_predicted - biases.organic_l_min_predicted
    assert net.iloc[-1] - net[24 * 29] == pytest.approx(0.04, abs=0.015)


def test_photo_readings_count_by_their_own_uncertainty(twin, plant):
    laboratory = Laboratory(photos=["aqueous_11_Nd_in_PrNd", "aqueous_11"], every_hours=48)
    run = replace(plant, laboratory=laboratory).run(30)
    photos = list(run.log.filter(like="aqueous_11"))
    truth = run.truth(["aqueous_11"]).aqueous_11

    def error(log):
        return rmse((twin.track(log, ["aqueous_11"]).aqueous_11_predicted - truth)[24 * 5 :])

    without = error(run.log.drop(columns=photos))
    assert error(run.log) < 0.5 * without
    assert error(run.log.assign(aqueous_11_sd=50.0, aqueous_11_Nd_in_PrNd_sd=50.0)) > 0.9 * without


def test_it_fits_readings_that_come_faster_than_its_steps(plant):
    laboratory = Laboratory(photos=["aqueous_11_Nd_in_PrNd"], photo_every_hours=1)
    log = replace(plant, laboratory=laboratory).run(20).log
    twin = CascadeTwin(20, plant.extracted, plant.fed_stage).fit(log)
    assert twin.betas_["beta_Nd_Pr"] == pytest.approx(1.5, rel=0.1)


def test_a_sample_of_every_element_counts_for_one_share_fewer(twin, log, run):
    names = [f"aqueous_15_{element}" for element in ("Ce", "Pr", "Nd")]
    log[names] = run.truth(names)[::24]
    counts = twin.forecasts(log).column.value_counts()
    assert counts.reindex(names).sum() == 2 * log[names[0]].count()


def test_a_saved_twin_carries_on_as_the_first_does(twin, log, tmp_path):
    reelib.save(twin, tmp_path / "twin.reelib")
    loaded = reelib.load(tmp_path / "twin.reelib")
    pd.testing.assert_frame_equal(loaded.track(log), twin.track(log))
    late = log.copy()
    late.loc[24 * 41, stage_assays(twin)] = np.nan
    for grown in (log[: 24 * 40], late[: 24 * 41 + 3], late[: 24 * 42], log):
        advice = twin.advise(grown, 0.995)
    pd.testing.assert_frame_equal(loaded.advise(log, 0.995), advice)


def test_rows_may_come_in_any_order_and_zone(twin, log):
    shuffled = log.sample(frac=1, random_state=0)
    shuffled["time"] = shuffled.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Shanghai")
    tracked = twin.track(shuffled).sort_index()
    pd.testing.assert_frame_equal(
        tracked.drop(columns="time"), twin.track(log).drop(columns="time")
    )


def test_what_the_user_knows_is_kept_with_an_organic_feed(plant):
    organic_fed = replace(plant, feed_mode=1, scrub=1.8)
    known = dict(betas={"beta_Nd_Pr": 1.5}, holdup_mol=1200, efficiency={7: 0.3})
    known |= dict(meter_bias={"feed_l_min": 0.0}, assay_noise={"aqueous_1": 0.08})
    twin = CascadeTwin(20, ("Pr", "Nd"), plant.fed_stage, 1, **known).fit(organic_fed.run(6).log)
    assert twin.betas_["beta_Nd_Pr"] == pytest.approx(1.5)
    assert twin.betas_["beta_Pr_Ce"] == pytest.approx(3.2, rel=0.15)
    assert twin.holdup_hours_ * twin.model_.layout.usual_feed_mol_h == pytest.approx(20 * 1200)
    assert twin.efficiencies().set_index("first").efficiency[7] == pytest.approx(0.3)
    assert twin.noise_.relative["aqueous_1"] == 0.08


def mirrored(log):
    names = log.filter(regex=r"^aqueous_\d+$")
    return log.rename(columns={name: f"aqueous_{21 - int(name[8:])}" for name in names})


@pytest.mark.parametrize(
    ("change", "parameters", "message"),
    [
        (lambda log: log.drop(columns="scrub_l_min"), {}, "no column scrub_l_min"),
        (lambda log: log.drop(columns="acid_mol_l"), {}, "no acid_mol_l"),
        (lambda log: log.assign(time=range(len(log))), {}, "not a moment"),
        (lambda log: log.assign(aqueous_7=50.0), {}, "aqueous_7: it reaches 50"),
        (lambda log: log.assign(aqueous_27=0.5), {}, "stages run from 1 to 20"),
        (lambda log: log.assign(scrub_l_min=60 * log.scrub_l_min), {}, "units of the flows"),
        (lambda log: log[:24], {}, "needs at least 6"),
        (mirrored, {}, "number the stages from"),
        (lambda log: log, {"feed_mode": 1}, "check feed_mode"),
        (lambda log: log, {"feed_stage": 0}, "feed_stage is 0"),
        (lambda log: log, {"extracted": ["Ce"]}, "most extractable"),
        (lambda log: log, {"meter_bias": {"scrub": 0.01}}, "choose among feed_l_min"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(twin, log, change, parameters, message):
    fresh = clone(twin).set_params(**parameters)
    with pytest.raises(ValueError, match=message):
        fresh.fit(change(log))
    with pytest.raises(NotFittedError):
        fresh.track(log)


def test_a_plant_that_is_wrongly_described_is_never_feasible(twin, log):
    with pytest.warns(UserWarning, match="does not fit"):
        misfit = clone(twin).set_params(feed_stage=2).fit(log[: 24 * 20])
    assert not misfit.advise(log, 0.9).feasible.item()

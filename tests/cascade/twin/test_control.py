"""The twin's advice, in a closed loop with a plant whose equations it does not share."""

import numpy as np
import pandas as pd
import pytest

PURITY, HANDOVER = 0.99, 24
LIMITS = {"organic_l_min_limits": (40, 250), "scrub_l_min_limits": (3, 30)}


def closed_loop(twin, plant, days, **options):
    rows = []

    def operator(log):
        rows.append(twin.advise(log, PURITY, **LIMITS))
        return rows[-1].organic_l_min.item(), rows[-1].scrub_l_min.item()

    run = plant.run(HANDOVER + days, operator, handover_day=HANDOVER, **options)
    return run, pd.concat(rows, ignore_index=True)


def test_it_holds_the_purity_with_little_more_than_the_least_organic(twin, plant):
    run, advice = closed_loop(twin, plant, days=15)
    assert run.on_specification(PURITY, HANDOVER) >= 0.99
    assert run.organic_over_least(PURITY, HANDOVER) < 1.15
    assert advice.feasible.all()
    for flows in (advice.organic_l_min, advice.scrub_l_min):
        assert all(float(f"{flow:.3g}") == flow for flow in flows)
        assert np.abs(np.diff(np.log(flows / advice.feed_l_min))).max() < 0.21


@pytest.mark.parametrize("upset", [-0.2, 0.2])
def test_it_recovers_a_plant_in_about_the_time_that_it_says(twin, plant, upset):
    run, advice = closed_loop(twin, plant, days=6, upset=upset)
    purity = run.hours[["aqueous_purity", "organic_purity"]][24 * HANDOVER :].min(axis=1)
    hours_off = np.flatnonzero(purity < PURITY).max() + 1
    first = advice.iloc[0]
    assert (first.on_specification, first.hours_left) == (False, 0)
    assert first.hours_to_specification == pytest.approx(hours_off, rel=0.5, abs=4)
    assert advice.on_specification.iloc[-1]


def test_hours_left_are_those_of_the_forecast(twin, log):
    log = log[:-1]
    log.loc[len(log) - 1, "organic_l_min"] *= 1.04
    hours = twin.advise(log, PURITY).hours_left.item()
    later = pd.DataFrame({"time": log.time.iloc[-1] + pd.to_timedelta(range(1, 300), unit="h")})
    forecast = twin.track(pd.concat([log, later]), ["organic_20"], times=later.time)
    assert hours == pytest.approx((forecast.organic_20_predicted >= PURITY).sum(), rel=0.25)


@pytest.mark.parametrize("seed", range(6))
def test_advice_keeps_to_any_limits_and_says_when_they_will_not_do(twin, log, seed):
    rng = np.random.default_rng(seed)
    organic, scrub = np.sort(rng.uniform(30, 250, 2)), np.sort(rng.uniform(2, 30, 2))
    row = twin.advise(log[: rng.integers(100, len(log))], PURITY, organic, scrub).iloc[0]
    assert organic[0] <= row.organic_l_min <= organic[1]
    assert scrub[0] <= row.scrub_l_min <= scrub[1]
    assert row.feasible == np.isfinite(row.hours_to_specification)
    assert row.feasible == ("cannot be held" not in row.note)


def test_without_limits_it_keeps_to_what_the_log_has_seen(twin, log):
    row = twin.advise(log, purity=0.9999999).iloc[0]
    assert not row.feasible
    assert "flows that the log has seen" in row.note
    for name in ("organic_l_min", "scrub_l_min"):
        seen = log[name] / log.feed_l_min
        assert seen.min() <= row[name] / row.feed_l_min <= seen.max()


@pytest.mark.parametrize(
    ("column", "bound"), [("organic_20", ">0.998"), ("organic_20_Ce", "<0.002")]
)
def test_bounds_back_only_the_purity_that_they_show(twin, log, column, bound):
    assayed = log.pop("organic_20").notna()
    log[column] = assayed.map({True: bound, False: None})
    assert twin.advise(log, 0.997, **LIMITS).feasible.item()
    row = twin.advise(log, 0.9985, **LIMITS).iloc[0]
    assert not row.feasible
    assert "only to be purer than 99.80 %" in row.note


def test_a_log_with_no_assay_says_nothing_of_the_purity(twin, log):
    row = twin.advise(log[["time", "feed_l_min", "organic_l_min", "scrub_l_min"]], PURITY).iloc[0]
    assert not row.feasible and not row.on_specification
    assert np.isnan([row.aqueous_purity, row.hours_left]).all()


def test_a_stopped_plant_gets_flows_for_its_restart(twin, log):
    stop = {"time": log.time.iloc[-1] + pd.Timedelta(hours=1)}
    stop |= dict.fromkeys(["feed_l_min", "organic_l_min", "scrub_l_min"], 0.0)
    row = twin.advise(pd.concat([log, pd.DataFrame([stop])]), PURITY).iloc[0]
    assert row.feed_l_min == log.feed_l_min.iloc[-1]
    assert "stopped" in row.note


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"purity": 99.9}, "purity is 99.9"),
        ({"scrub_l_min_limits": (25, 5)}, "lowest and the highest"),
    ],
)
def test_bad_requests_are_refused(twin, log, options, message):
    with pytest.raises(ValueError, match=message):
        twin.advise(log, **options)

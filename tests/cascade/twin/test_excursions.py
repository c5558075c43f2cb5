"""Flow records that leap: slips, which the plant never felt, and upsets, which it did."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest

from reelib.cascade import CascadeTwin

ROW, PURITY = 24 * 40 + 1, 0.98  # an hour after a shift's assays
STAGES = [f"aqueous_{stage}" for stage in range(1, 21)]


def profiles(twin, log):
    return twin.track(log, STAGES).filter(like="_predicted").to_numpy()


def slipped(log, column="organic_l_min", factor=3.0, row=ROW):
    log = log.copy()
    log.loc[row, column] *= factor
    return log


@pytest.mark.parametrize(
    ("column", "factor"), [("organic_l_min", 3), ("organic_l_min", 0.1), ("scrub_l_min", 4)]
)
def test_a_slip_is_named_and_leaves_no_trace_once_assays_have_come(twin, log, column, factor):
    wrong = slipped(log, column, factor)
    named = twin.suspect_inputs(wrong).set_index("time").column
    assert named[log.time[ROW]] == column
    later = slice(ROW + 24, None)
    assert np.abs(profiles(twin, wrong) - profiles(twin, log))[later].max() < 0.005


def test_estimates_do_not_know_of_a_slip_before_the_assays_do(twin, log):
    wrong = slipped(log)
    whole = profiles(twin, wrong)
    for rows in (ROW + 4, ROW + 9, ROW + 40):
        np.testing.assert_allclose(profiles(twin, wrong[:rows]), whole[:rows], atol=1e-9)


def test_advice_waits_for_assays_and_is_the_same_as_the_log_grows(twin, log):
    wrong, fresh = slipped(log), deepcopy(twin)
    early = twin.advise(wrong[: ROW + 3], PURITY).iloc[0]
    assert not early.feasible and "organic_l_min leapt" in early.note
    for rows in range(ROW + 8, ROW + 49, 8):
        carried_on = twin.advise(wrong[:rows], PURITY)
    pd.testing.assert_frame_equal(carried_on, fresh.advise(wrong[:rows], PURITY))
    assert "leapt" not in carried_on.note.item()


def test_a_real_upset_is_believed(plant, twin):
    def careless(log):
        organic, scrub = log[["organic_l_min", "scrub_l_min"]].iloc[24 * 30 - 1]
        return organic * (1.4 if len(log) <= 24 * 30 + 8 else 1), scrub

    log = plant.run(33, careless, handover_day=30).log
    [upset] = twin.present(log).excursions
    assert upset.settled_at and not upset.is_slip


def test_a_slip_harms_a_fit_no_more_than_a_blank(plant, log):
    logs = (slipped(log[: 24 * 24], factor=factor, row=241) for factor in (3, np.nan))
    wrong, blank = (CascadeTwin(20, plant.extracted, plant.fed_stage).fit(one) for one in logs)
    assert wrong.holdup_hours_ == pytest.approx(blank.holdup_hours_, rel=0.02)


def test_one_record_does_not_set_a_pumps_limit(twin, log):
    flows = ["feed_l_min", "organic_l_min", "scrub_l_min"]
    log.loc[log.index % 12 > 0, flows] = np.nan
    log.loc[24 * 43, flows[1:]] *= 0.5
    advice = twin.advise(log, 0.9, shift_hours=168).iloc[0]
    assert advice.organic_l_min > 0.99 * log.organic_l_min.drop(24 * 43).min()


def test_repeated_assays_count_as_one(twin, log):
    repeats = log.filter(regex=r"^time$|_\d+$").dropna(thresh=2)
    doubled = pd.concat([log, repeats], ignore_index=True)
    pd.testing.assert_frame_equal(twin.forecasts(doubled), twin.forecasts(log))

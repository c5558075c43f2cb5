from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reelib.cascade import simulate
from reelib.io.assays import read_assays
from reelib.virtual import Disturbances, Laboratory, RunningPlant, VirtualPlant
from reelib.virtual.running import chemistry, steady
from reelib.virtual.running.chemistry import AQUEOUS, ORGANIC

CALM = Disturbances.none()
FLOWS = ["feed_l_min", "organic_l_min", "scrub_l_min"]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    metals=st.lists(st.floats(1e-6, 2), min_size=3, max_size=3),
    acid=st.floats(-3, 4),
    organic_l=st.floats(0.2, 20),
    log_constant=st.floats(-9, 3),
    guess=st.floats(1e-3, 1e3),
)
def test_a_mixer_obeys_mass_action_and_every_balance(metals, acid, organic_l, log_constant, guess):
    acid = max(acid, -0.7 * organic_l)
    constants, result = np.exp(log_constant) * np.array([1, 2.5, 40]), np.empty((2, 4))
    chemistry.equilibrate(np.array([*metals, acid]), constants, 1.0, organic_l, 0.75, guess, result)
    (*aqueous, free_acid), (*organic, soap) = result
    assert aqueous + organic_l * np.array(organic) == pytest.approx(metals)
    assert free_acid - organic_l * (soap + 3 * sum(organic)) == pytest.approx(acid, abs=1e-9)
    if free_acid > 1e-6:
        law = constants * ((0.75 - 3 * sum(organic)) / free_acid) ** 3
        assert np.divide(organic, aqueous) == pytest.approx(law, rel=1e-5)


@pytest.mark.parametrize("feed_mode", [0, 1])
def test_what_is_fed_and_does_not_leave_is_held(feed_mode):
    plant = RunningPlant(n_stages=12, feed_mode=feed_mode, entrainment=0.02)
    battery, start = plant.battery(), plant.steady_state()
    streams = start.streams._replace(scrub_l_min=0.9 * start.streams.scrub_l_min)
    flows, volumes = chemistry.net_flows(battery, streams), [plant.aqueous_l, plant.organic_l]
    settlers, gained = start.settlers.copy(), 0.0
    for _ in range(300):
        gained += streams.feed_l_min * streams.feed_mol_l
        gained -= flows[0, AQUEOUS] * settlers[0, AQUEOUS, :-1]
        gained -= flows[-1, ORGANIC] * settlers[-1, ORGANIC, :-1]
        chemistry.advance(settlers, battery, streams, 1.0)
    held = np.einsum("jpe,p->e", (settlers - start.settlers)[..., :-1], volumes)
    assert np.abs(held).max() > 10
    assert held == pytest.approx(gained, abs=1e-7)


@pytest.mark.parametrize("feed_mode", [0, 1])
def test_a_plant_left_alone_ends_in_the_steady_solver_s_state(feed_mode):
    plant = RunningPlant(n_stages=12, feed_mode=feed_mode)
    target, settlers = plant.steady_state(0.02), plant.steady_state(-0.05).settlers
    chemistry.advance(settlers, plant.battery(), target.streams, 60 * 24 * 60.0)
    assert settlers == pytest.approx(target.settlers, rel=2e-3, abs=1e-9)
    product = chemistry.net_flows(plant.battery(), target.streams)[-1, ORGANIC] * settlers[-1, 1]
    assert product[:-1].sum() / plant.feed_mol_min == pytest.approx(0.28 + 0.02, abs=1e-4)


def test_with_no_free_acid_and_perfect_stages_it_is_the_constant_flow_theory():
    cases = VirtualPlant(n_stages=20).cases(12)
    perfect = RunningPlant(20, efficiency=1, weak_stages={}, entrainment=0)
    theory = simulate(cases, 20).aqueous
    limit = replace(perfect, extraction_constant=1e-14).profiles(cases, as_pumped=True)
    assert np.abs(limit.aqueous - theory).max() < 2e-3
    assert np.abs(perfect.profiles(cases, as_pumped=True).aqueous - theory).max() > 0.05


def test_the_least_organic_just_reaches_both_purities():
    plant = RunningPlant(disturbances=CALM)
    least = steady.with_least_organic(plant.battery(), plant.usual_streams, plant.cut, 0.9995)
    assert least.impurities(plant.cut) == pytest.approx(5e-4, rel=2e-3)
    assert least.streams.organic_l_min == plant.least_organic(0.9995)
    leaner = least.streams._replace(scrub_l_min=0.97 * least.streams.scrub_l_min)
    for export in 0.28 + np.linspace(-6e-4, 6e-4, 7):
        assert steady.at_export(plant.battery(), leaner, export).impurities(plant.cut).max() > 5e-4
    run = plant.run(1, plant.operator())
    ratio = plant.steady_state().streams.organic_l_min / least.streams.organic_l_min
    assert run.organic_over_least(0.9995, samples=1) == pytest.approx(ratio, rel=0.01)
    with pytest.raises(ValueError, match="no flows bring"):
        RunningPlant(n_stages=10).least_organic(0.9999)


def test_a_longer_run_begins_as_a_shorter_one_and_the_operator_sees_only_the_past():
    plant, seen = RunningPlant(laboratory=Laboratory(delay_hours=8, gaps=0)), []

    def operator(log):
        seen.append(log)
        return 150.0, 17.0

    short, long = plant.run(4, seed=3), plant.run(6, operator, seed=3, handover_day=5)
    pd.testing.assert_frame_equal(short.log, long.log[: len(short.log)])
    assert [len(log) for log in seen] == [121, 129, 137, 145]
    now, last_shift = seen[0].iloc[-1], seen[0].iloc[-9]
    assert now[FLOWS].notna().tolist() == [True, False, False]
    assert np.isnan(now.aqueous_24) and last_shift.aqueous_24 == long.log.aqueous_24[112]
    after = long.hours[120:]
    assert (after.organic_l_min * (1 + after.organic_bias)).to_numpy() == pytest.approx(150)


@pytest.mark.parametrize("feed_mode", [0, 1])
def test_the_operator_holds_a_plant_that_drifts_off_without_one(feed_mode):
    plant = RunningPlant(feed_mode=feed_mode, disturbances=Disturbances(stops=[(9, 2)]))
    run = plant.run(40, seed=1)
    assert run.on_specification(0.999) == 1
    assert (run.log[FLOWS][9 * 24 : 11 * 24] == 0).all(axis=None)
    assert np.array_equal(run.settlers[9 * 24], run.settlers[11 * 24])
    fixed = run.log[FLOWS[1:]].iloc[0]
    assert plant.run(40, lambda log: fixed, seed=1).on_specification(0.999) < 0.8


def test_a_run_can_start_or_be_handed_over_off_specification():
    plant = RunningPlant()
    assert plant.run(1, start_error=0.005).hours.organic_purity[0] == pytest.approx(
        0.28 / 0.285, abs=1e-4
    )
    purity = plant.run(10, handover_day=5, upset=0.2).hours.organic_purity
    assert purity[48] > 0.999 and purity[120] < 0.99 and purity[240] > 0.999


def test_the_laboratory_errs_as_stated():
    lab = Laboratory(["aqueous_8", "aqueous_24"], mistyped=0.1, detection_limit=0.01, gaps=0.2)
    run = RunningPlant(laboratory=replace(lab, photos=["aqueous_26_Nd"])).run(120)
    assays = read_assays(run.log[["aqueous_8", "aqueous_24"]])
    errors = assays.values[:, 1] - run.truth(["aqueous_24"]).aqueous_24
    assert errors.count() == pytest.approx(0.8 * 358, rel=0.08)
    assert (errors.abs() > 0.015).sum() / errors.count() == pytest.approx(0.1, abs=0.04)
    assert errors[errors.abs() < 0.015].std() == pytest.approx(0.003, rel=0.15)
    assert (assays.side[:, 0] < 0).sum() > 150
    ratio = (1 - run.log.organic_40) / (1 - run.hours.organic_purity)
    assert np.log(ratio).std() == pytest.approx(0.08, rel=0.2)
    photo_errors = run.log.aqueous_26_Nd - run.truth(["aqueous_26_Nd"]).aqueous_26_Nd
    assert photo_errors.std() == pytest.approx(run.log.aqueous_26_Nd_sd.max(), rel=0.1)


def test_other_elements_run_and_impossible_plants_are_refused():
    pair = {"ore": {"Pr": 1, "Nd": 3}, "betas": {"beta_Nd_Pr": 1.5}, "extracted": ["Nd"]}
    assert RunningPlant(n_stages=70, **pair).run(20).on_specification(0.99) == 1
    with pytest.raises(ValueError, match="give the last few"):
        RunningPlant(extracted=["Ce"])
    with pytest.raises(ValueError, match="two flows"):
        RunningPlant().run(1, lambda log: (np.nan, 1))


def test_a_calm_plant_is_where_it_would_settle_and_an_upset_one_is_not():
    plant = RunningPlant(disturbances=CALM)
    flows = plant.run(1).log[FLOWS[1:]].iloc[0]
    calm = plant.run(2, lambda log: flows)
    assert calm.settled([48], window=24).aqueous == pytest.approx(
        calm.profiles.aqueous[[48]], abs=1e-3
    )
    pushed = plant.run(2, lambda log: flows * [1.01, 1])
    assert np.abs(pushed.settled([48], window=24).aqueous - pushed.profiles.aqueous[48]).max() > 0.5


def test_the_products_can_be_made_equally_pure():
    plant = RunningPlant(n_stages=24)
    usual = plant.steady_state().impurities(plant.cut)
    even = steady.equally_pure(plant.battery(), plant.usual_streams, plant.cut).impurities(
        plant.cut
    )
    assert even[0] == pytest.approx(even[1], rel=0.02) and usual[1] < even[0] < usual[0]
    assert plant.operator(equally_pure=True).targets != plant.operator().targets

import numpy as np
import pandas as pd
import pytest

from book.kit.didymium import assayed, fitted
from reelib.cascade import HybridCascade, VirtualPlant, advise, simulate_dynamics
from reelib.cascade.holding import hours_on_specification

PLANT = VirtualPlant()
CASES = PLANT.cases(12, seed=7).set_axis(range(24, 0, -2))
WIDE = {"extractant_limits": (0.2, 4), "scrub_limits": (0.2, 4)}


@pytest.fixture(scope="module")
def hybrid():
    return fitted(PLANT, rows=200)


def purities(cases, **flows):
    cases = cases.drop(columns=["organic_fraction", "aqueous_fraction"]).assign(**flows)
    _, aqueous, organic = PLANT.profiles(cases)
    return np.array([organic[:, -1, 2:].sum(axis=1), aqueous[:, 0, :2].sum(axis=1)])


def test_advice_is_pure_on_the_true_plant_and_a_tenth_less_extractant_cannot_be(hybrid):
    advice = advise(hybrid, CASES, 0.995, **WIDE)
    assert advice.feasible.all() and advice.purity_verified.all() and (advice.note == "").all()
    assert purities(advice).min() >= 0.995
    np.testing.assert_allclose(
        advice[["organic_purity", "aqueous_purity"]].T, purities(advice), atol=2e-3
    )
    np.testing.assert_allclose(advice.scrub - advice.scrub_change, CASES.scrub)
    PLANT.profiles(advice)  # the stated export fractions agree with the new flows
    less = advice.extractant / 1.1
    for gap in np.linspace(-0.005, 0.002, 15):
        scrub = less + CASES.feed_mode - CASES.feed_Pr - CASES.feed_Nd - gap
        assert (purities(advice, extractant=less, scrub=scrub).min(axis=0) < 0.995).all()


def test_the_default_limits_hold_and_the_window_is_neither_too_wide_nor_too_narrow(hybrid):
    advice = advise(hybrid, CASES, 0.995)
    for name, (low, high) in hybrid.plant_.flow_range.items():
        assert advice[name].between(low, high).all()
        for edge in ("low", "high"):
            assert purities(advice, **{name: advice[f"{name}_{edge}"]}).min() >= 0.995
    assert (purities(advice, scrub=advice.scrub_high + 0.001)[1] < 0.995).all()
    assert (purities(advice, scrub=advice.scrub_low - 0.001)[0] < 0.995).all()


def test_each_product_can_have_its_own_purity(hybrid):
    advice = advise(hybrid, CASES[:3], {"aqueous": 0.98, "organic": 0.999}, **WIDE)
    organic, aqueous = purities(advice)
    assert (organic >= 0.999).all() and (aqueous >= 0.98).all() and (aqueous < 0.99).all()
    pd.testing.assert_frame_equal(advise(hybrid, CASES[:3], (0.999, 0.98), **WIDE), advice)


def test_flows_may_stray_by_their_tolerance_in_opposite_directions(hybrid):
    advice = advise(hybrid, CASES[:4], 0.99, flow_tolerance=0.001, **WIDE)
    assert advice.feasible.all()
    for error in (-0.001, 0.001):
        flows = {"extractant": advice.extractant * (1 + error), "scrub": advice.scrub * (1 - error)}
        assert purities(advice, **flows).min() >= 0.99
    loose = advise(hybrid, CASES[:2], 0.999, flow_tolerance=0.005)
    assert (
        not loose.feasible.any()
        and loose.note.str.contains("no flows hold .* flows that stray").all()
    )
    assert purities(loose).min() >= 0.999


def test_the_accuracy_is_what_both_flows_can_be_off_at_once(hybrid):
    advice = advise(hybrid, CASES[:4], 0.995)

    def purity_when_off(times):
        error = times * advice.flow_accuracy
        flows = {"extractant": advice.extractant * (1 + error), "scrub": advice.scrub * (1 - error)}
        return purities(advice, **flows).min(axis=0)

    assert min(purity_when_off(1).min(), purity_when_off(-1).min()) >= 0.995
    assert max(purity_when_off(2).max(), purity_when_off(-2).max()) < 0.995
    assert advice.organic_fraction.between(advice.export_low, advice.export_high).all()


def test_the_hours_on_specification_are_those_of_the_true_plant(hybrid):
    advice = advise(hybrid, CASES[:2], 0.995).drop(columns=["organic_fraction", "aqueous_fraction"])
    hours = hours_on_specification(hybrid, advice, 0.995, meter_error=0.005, holdup=2.0)
    times, soonest = np.linspace(0, 2 * hours.max(), 80), np.inf
    for error in (-0.005, 0.005):
        off = advice.assign(
            extractant=advice.extractant * (1 + error), scrub=advice.scrub * (1 - error)
        )
        run = simulate_dynamics(
            off, times, 60, 2.0, advice, chemistry=PLANT.chemistry, tolerance=1e-3
        )
        worse = np.maximum(
            run.organic[:, :, -1, :2].sum(axis=2), run.aqueous[:, :, 0, 2:].sum(axis=2)
        )
        soonest = np.minimum(soonest, np.where(worse > 0.005, times, np.inf).min(axis=1))
    np.testing.assert_allclose(hours, soonest, rtol=0.25)
    assert np.isinf(hours_on_specification(hybrid, advice, 0.995, meter_error=1e-5)).all()
    assert hours_on_specification(hybrid, advice.assign(feasible=False), 0.995).isna().all()


def test_each_case_may_have_its_own_limits(hybrid):
    limits = np.array([[1.5, 3], [2.0, 3]])
    advice = advise(hybrid, CASES[:2], 0.99, extractant_limits=limits, scrub_limits=(0.2, 4))
    np.testing.assert_allclose(advice.extractant, [1.5, 2.0])


def test_assays_in_a_cases_row_are_its_readings(hybrid):
    assays = PLANT.assay(CASES, ["aqueous_1", "aqueous_15", "aqueous_45", "organic_60"], seed=3)
    recorded = PLANT.meter(CASES, noise=0, bias=0.005)
    advice = advise(hybrid, recorded.join(assays), 0.99)
    assert advice.feasible.mean() > 0.8 and not set(assays) & set(advice)
    assert purities(advice, scrub=advice.scrub / 1.005)[:, advice.feasible].min() >= 0.99


def test_products_assayed_with_a_noise_of_fixed_size_are_readings_too():
    rng, names = np.random.default_rng(0), ["aqueous_1", "aqueous_25", "aqueous_35", "organic_60"]

    def assayed_coarsely(cases):
        return PLANT.assay(cases, names, noise=0) + rng.normal(0, 0.001, (len(cases), 4))

    trials = PLANT.cases(80)
    coarse = HybridCascade(diagnose=False).fit(trials, assayed_coarsely(trials))
    advice = advise(coarse, CASES.join(assayed_coarsely(CASES)), 0.98)
    assert not advice.note.str.contains("miss").any() and advice.feasible.mean() > 0.7
    assert purities(advice)[:, advice.feasible].min() >= 0.98


def test_a_product_assay_that_no_profile_explains_forbids_advice(hybrid):
    names = [f"aqueous_{stage}" for stage in range(3, 60, 2)]
    assays = PLANT.assay(CASES[:2], names).assign(aqueous_1=0.02, organic_60=0.98)
    advice = advise(hybrid, CASES[:2].join(assays), 0.995)
    assert not advice.feasible.any() and advice.note.str.contains("aqueous_1|organic_60").all()


def test_an_unreachable_purity_gives_the_best_that_can_be_reached(hybrid):
    hard = CASES[:3].assign(beta_Pr_Ce=1.25)
    advice = advise(hybrid, hard, 0.9999)
    assert not advice.feasible.any() and advice.scrub_low.isna().all()
    assert advice.note.str.contains("no flows within the pump limits").all()
    np.testing.assert_allclose(advice.organic_purity, purities(advice)[0], atol=0.01)
    assert (purities(advice).min(axis=0) > purities(hard).min(axis=0)).all()


def test_pumps_that_cannot_reach_the_cut_are_not_feasible(hybrid):
    case = CASES[:1].assign(feed_mode=0, extractant=2.0, scrub=1.8).iloc[:, :-2]
    advice = advise(hybrid, case, 0.99, extractant_limits=(2, 2.1), scrub_limits=(1.4, 1.5)).iloc[0]
    assert (advice.feasible, advice.extractant, advice.scrub) == (False, 2, 1.5)


@pytest.mark.parametrize("cause", ["meter", "feed"])
def test_readings_correct_for_a_drift_of_either_cause(hybrid, cause):
    richer = {"feed_Ce": CASES.feed_Ce - 0.008, "feed_Nd": CASES.feed_Nd + 0.008}
    feed, bias = ({}, 1.005) if cause == "meter" else (richer, 1.0)
    true = CASES.assign(**feed)
    recorded = PLANT.meter(CASES, noise=0, bias=bias - 1)
    readings = assayed(PLANT, true, [4, 10, 17, 37, 52, 58], 0.002)
    advice = advise(hybrid, recorded, 0.99, readings).assign(**feed)
    assert advice.feasible.all()
    assert purities(advice, scrub=advice.scrub / bias).min() >= 0.99
    blind = advise(hybrid, recorded, 0.99).assign(**feed)
    assert purities(blind, scrub=blind.scrub / bias).min() < 0.99


def test_readings_that_fit_no_profile_give_no_feasible_advice(hybrid):
    readings = assayed(PLANT, CASES[:1], [10, 50], 0.002).assign(stage=[50, 10])
    advice = advise(hybrid, CASES[:2], 0.99, readings)
    assert advice.feasible.tolist() == [False, True]
    assert np.isnan(advice.scrub.iloc[0])
    assert "miss every" in advice.note.iloc[0] and "no readings" in advice.note.iloc[1]


def test_noisy_meters_and_missing_product_assays_are_owned_up_to():
    cases = PLANT.cases(100)
    noisy = HybridCascade().fit(PLANT.meter(cases), PLANT.assay(cases))
    advice = advise(noisy, CASES[:2], 0.995)
    assert not advice.feasible.any() and not advice.purity_verified.any()
    assert advice.note.str.contains("uncertain export.*take readings.*unverified").all()


def test_an_impossible_row_gets_a_note_and_the_others_their_advice(hybrid):
    cases = CASES[:3].assign(feed_stage=[99, *CASES.feed_stage[1:3]])
    readings = assayed(PLANT, CASES[:3], [17, 37], 0.002)
    advice = advise(hybrid, cases, 0.99, readings)
    assert "column feed_stage: 99" in advice.note.iloc[0] and np.isnan(advice.scrub.iloc[0])
    alone = advise(hybrid, cases[1:], 0.99, readings[2:])
    pd.testing.assert_frame_equal(advice[1:], alone, atol=1e-5)
    assert not advise(hybrid, cases[:1], 0.99, readings[:2]).feasible.any()
    assert advise(hybrid, cases[:0]).empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"purity": 99.5}, "purity is 99.5"),
        ({"flow_tolerance": 0.5}, "flow_tolerance is 0.5"),
        ({"scrub_limits": (3, 1)}, r"scrub_limits is \(3, 1\)"),
        ({"extractant_limits": 3}, "extractant_limits is 3"),
    ],
)
def test_bad_arguments_are_named(hybrid, options, message):
    with pytest.raises(ValueError, match=message):
        advise(hybrid, CASES, **options)


def test_an_unfitted_model_is_refused():
    with pytest.raises(ValueError, match="not fitted"):
        advise(HybridCascade(), CASES)

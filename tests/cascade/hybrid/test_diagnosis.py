"""A fit says when it is wrong, and promises no purity that the assays do not support."""

from copy import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from reelib.cascade import HybridCascade, VirtualPlant
from reelib.virtual import RunningPlant

PLANT = VirtualPlant(n_stages=24, weak_stages={8: 0.6}, coupling=1)
NAMES = ["aqueous_1", "aqueous_6", "aqueous_10", "aqueous_14", "aqueous_17", "organic_24"]
X, NEW = PLANT.cases(20, seed=3), PLANT.cases(40, seed=4)
Y = PLANT.assay(X, NAMES)
BACKWARDS = ["aqueous_24", "aqueous_19", "aqueous_15", "aqueous_11", "aqueous_8", "organic_1"]
MISTAKES = {
    "numbering": (X.assign(feed_stage=25 - X.feed_stage), Y.set_axis(BACKWARDS, axis=1), 24),
    "stage count": (X, Y.rename(columns={"organic_24": "organic_18"}), 18),
    "feed stage": (X.assign(feed_stage=X.feed_stage + 3), Y, 24),
    "betas": (X.assign(beta_Pr_Ce=X.beta_Pr_Ce**2.5), Y, 24),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named_and_nothing_is_built_on_it(cause):
    cases, assays, n_stages = MISTAKES[cause]
    model = HybridCascade(n_stages).fit(cases, assays)
    assert (model.diagnosis_.verdict, model.diagnosis_.cause) == ("physics does not fit", cause)
    assert not model.plant_.verified and not any(model.verified_.values())
    assert set(model.efficiencies().verdict) == {"cannot tell"}
    assert np.isnan(list(model.betas_.values())).all()
    with pytest.warns(UserWarning, match="20 of 20 rows refused.*physics does not fit"):
        assert np.isnan(model.predict_profile(cases).aqueous).all()
    with pytest.warns(UserWarning, match="physics does not fit"):
        assert model.predict_purity(cases).isna().all(axis=None)
    assert model.predict_purity(cases, 0.9).note.str.contains("does not fit").all()


def test_yttrium_lies_between_holmium_and_erbium_unless_the_order_says_otherwise():
    betas = {"beta_Y_Ho": 1.6, "beta_Er_Y": 1.5}
    ranges = {name: (beta, beta) for name, beta in betas.items()}
    plant = VirtualPlant(24, ["Er"], {"Ho": 20, "Y": 53, "Er": 27}, ranges, weak_stages={})
    cases = plant.cases(30)
    assays, cases = plant.assay(cases, [*NAMES, "aqueous_10_Y"]), cases.drop(columns=list(betas))

    model = HybridCascade(24, ["Er"]).fit(cases, assays)
    assert model.elements_ == ["Ho", "Y", "Er"] and model.diagnosis_.verdict == "good"
    assert model.betas_ == pytest.approx(betas, rel=0.06)

    wrong = HybridCascade(24, ["Er"], order=["Y", "Ho", "Er"]).fit(cases, assays).diagnosis_
    assert wrong.cause == "order" and "Ho < Y < Er" in wrong.message
    with pytest.raises(ValueError, match="the organic takes the most extractable"):
        HybridCascade(24, ["Er"], order=["Ho", "Er", "Y"]).fit(cases, assays)


def test_worn_mixers_are_no_mistake_and_poor_meters_get_their_own_verdict():
    worn = VirtualPlant(n_stages=24, efficiency=0.75, weak_stages={15: 0.3, 16: 0.3})
    assert HybridCascade(24).fit(X, worn.assay(X, NAMES)).diagnosis_.verdict == "good"
    model = HybridCascade(24).fit(PLANT.meter(X), Y)
    assert model.diagnosis_.verdict == "meters cannot place the front"
    assert model.diagnosis_.physics_fits and model.plant_.verified


def test_mass_action_fits_with_exact_flows_even_when_its_acid_adds_to_the_export():
    plant, names = RunningPlant(n_stages=24), NAMES[1:-1]
    scatter = np.random.default_rng(0).normal(0, 0.002, (len(NEW), len(names)))
    trimmed = plant.profiles(NEW).table(names, plant.extracted)
    model = HybridCascade(24).fit(NEW, (trimmed + scatter).clip(0, 1))
    assert model.diagnosis_.verdict == "good" and model.meter_noise_ == 0

    cases = NEW.assign(scrub=NEW.scrub + 0.025).filter(regex="^(?!.*fraction)")
    pumped = plant.profiles(cases, as_pumped=True).table(names, plant.extracted)
    model = HybridCascade(24, diagnose=False).fit(cases, (pumped + scatter).clip(0, 1))
    assert model.diagnosis_.physics_fits and model.noise_.mean() < 0.006


LONG = VirtualPlant()
ENDS = ["aqueous_1", "aqueous_25", "aqueous_35", "organic_60"]


def floored(cases, floors, seed=0, noise=0.05):
    """Assays whose products carry these extra impurities (organic, aqueous)."""
    assays, true = LONG.assay(cases, ENDS, seed=seed), LONG.assay(cases, ENDS, noise=0)
    impurities = np.column_stack([1 - true.organic_60, true.aqueous_1])
    impurities = floors + (1 - np.array(floors)) * impurities
    seen = impurities * np.random.default_rng(seed).lognormal(0, noise, impurities.shape)
    return assays.assign(organic_60=1 - seen[:, 0], aqueous_1=seen[:, 1]).round(6), impurities


@pytest.mark.parametrize(
    ("floors", "meter_noise"), [((0.01, 0.01), 0), ((0.0015, 0), 0), ((0.002, 0.0005), 0.005)]
)
def test_an_impurity_floor_is_learned(floors, meter_noise):
    cases, new = LONG.cases(40, seed=5), LONG.cases(60, seed=6)
    model = HybridCascade(flows="exact")
    plant = model.fit(LONG.meter(cases, meter_noise), floored(cases, floors)[0]).plant_
    found = plant.organic_product.floor, plant.aqueous_product.floor
    assert_allclose(found, floors, rtol=0.1, atol=1e-6)
    assert plant.verified and plant.organic_product.error_at(0.01) == pytest.approx(0.06, abs=0.03)

    table, true = model.predict_purity(new, coverage=0.9), 1 - floored(new, floors)[1]
    assert table.organic_purity.max() < 1 - 0.9 * floors[0]
    low, high = table.filter(like="_low").to_numpy(), table.filter(like="_high").to_numpy()
    assert np.mean((low <= true) & (true <= high)) > 0.88


def test_a_column_of_small_unmarked_per_cents_stops_the_fit():
    cases = LONG.cases(40, seed=10)
    assays = LONG.assay(cases, ["aqueous_15", "aqueous_30", "aqueous_45", *ENDS])
    with pytest.raises(ValueError, match="column aqueous_1: .* per cent"):
        HybridCascade().fit(cases, assays.assign(aqueous_1=100 * assays.aqueous_1.clip(0, 0.01)))


def test_a_floor_that_the_assays_could_not_show_stays_in_the_doubt():
    cases = LONG.cases(200, seed=7)
    dirty = cases[LONG.assay(cases, ["aqueous_1"], noise=0).aqueous_1 > 0.004][:15]
    model = HybridCascade(diagnose=False).fit(dirty, floored(dirty, (0, 2e-4))[0])
    clean = cases[cases.product_mode == 1][:20]
    assert (model.predict_purity(clean, 0.99).aqueous_purity_low < 1 - 1e-4).all()


@pytest.mark.parametrize("coverage", [0.9, 0.999])
def test_a_very_pure_products_range_reaches_only_to_a_trace(coverage):
    cases = LONG.cases(60, seed=3)
    assays = LONG.assay(cases[:30], ENDS)
    # An absolute error of 10 ppm is many times the purest products' impurity.
    assays["aqueous_1"] += np.random.default_rng(0).normal(0, 1e-5, 30)
    model = HybridCascade(diagnose=False).fit(cases[:30], assays.clip(0, 1))
    true = LONG.assay(cases[30:], ["aqueous_1"], noise=0).aqueous_1
    worst = 1 - model.predict_purity(cases[30:], coverage).aqueous_purity_low
    assert (true < 1e-6).sum() >= 3
    assert worst[true < 1e-6].max() < 1e-3
    assert (true <= worst).mean() >= 0.85


def test_a_purity_is_verified_only_by_held_out_assays_that_it_predicts():
    cases = LONG.cases(30, seed=8)
    assays = LONG.assay(cases, ENDS)

    def verified(**changed):
        return HybridCascade(diagnose=False).fit(cases, assays.assign(**changed)).verified_

    assert verified() == {"aqueous": True, "organic": True}
    assert verified(aqueous_1=assays.aqueous_1[:4]) == {"aqueous": False, "organic": True}
    erratic = assays.aqueous_1 * np.random.default_rng(0).lognormal(-3, 2, 30)
    assert not verified(aqueous_1=erratic)["aqueous"]

    inside_only = HybridCascade().fit(cases, assays[ENDS[1:3]]).predict_purity(cases, 0.9)
    assert not inside_only.purity_verified.any() and inside_only.organic_purity_low.isna().all()


def test_the_held_out_error_is_that_of_fits_that_never_saw_the_rows():
    cases = LONG.cases(12, seed=9)
    assays, misses = LONG.assay(cases, ENDS), []
    for row in cases.index:
        refit = HybridCascade(diagnose=False).fit(cases.drop(row), assays.drop(row))
        misses.append(np.log(refit.predict(cases.loc[[row]])[0, 0] / assays.aqueous_1[row]))
    stated = HybridCascade(diagnose=False).fit(cases, assays).plant_.aqueous_product.log_error
    assert 0.7 < stated / (np.quantile(np.abs(misses), 0.8) / 1.2816) < 1.8


def test_a_rows_answer_is_its_own():
    model = HybridCascade(24).fit(PLANT.meter(X, bias=0.005), Y)
    for flows in ("metered", "exact"):
        asked = copy(model).set_params(flows=flows)
        alone, together = asked.predict_table(NEW[7:8]), asked.predict_table(NEW)[7:8]
        assert_allclose(alone.iloc[:, :-1], together.iloc[:, :-1], atol=1e-6)
    with pytest.raises(ValueError, match='choose "metered"'):
        model.set_params(flows="auto").predict(NEW)


def test_settings_that_never_changed_are_remembered_and_can_be_overridden():
    cases = X.assign(feed_stage=12, beta_Nd_Pr=1.4)
    model = HybridCascade(24).fit(cases, PLANT.assay(cases, NAMES))
    assert model.plant_.constants == {"feed_stage": 12, "beta_Nd_Pr": 1.4}
    short = cases.drop(columns=["feed_stage", "beta_Nd_Pr"])
    assert_allclose(model.predict(short), model.predict(cases))
    assert np.abs(model.predict(short.assign(feed_stage=9)) - model.predict(cases)).max() > 0.01
    with pytest.raises(ValueError, match="column feed_mode is missing"):
        model.predict(cases.drop(columns="feed_mode"))


@pytest.mark.parametrize("n_rows", [4, 12])
def test_intervals_hold_from_a_handful_of_rows(n_rows):
    assays, inside = PLANT.assay(NEW, NAMES, seed=1).to_numpy(), []
    for seed in range(8):
        cases = PLANT.cases(n_rows, seed=100 + seed)
        model = HybridCascade(24, refuse=False, diagnose=False)
        low, high = model.fit(cases, PLANT.assay(cases, NAMES, seed=seed)).predict_interval(NEW)
        inside.append((low <= assays) & (assays <= high))
    assert 0.87 < np.mean(inside) < 0.99


def test_a_failed_refit_leaves_the_model_as_it_was():
    model = HybridCascade(24).fit(X, Y)
    before = model.predict_table(NEW)
    with pytest.raises(ValueError, match="stages run from 1 to 24"):
        model.fit(X, Y.rename(columns={"aqueous_6": "aqueous_60"}))
    assert model.predict_table(NEW).equals(before)

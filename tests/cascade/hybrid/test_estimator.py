import pickle
from copy import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import cross_val_score
from sklearn.utils import estimator_checks

import reelib
from reelib.cascade import HybridCascade, VirtualPlant
from reelib.metrics import rmse
from reelib.virtual.steady_plant import ASSAYS, MOUNTAIN_PASS

PLANT = VirtualPlant()
X, NEW = PLANT.cases(300, seed=21), PLANT.cases(100, seed=22)
Y, TRUTH = PLANT.assay(X), PLANT.assay(NEW, noise=0)


@pytest.fixture(scope="module")
def model():
    return HybridCascade().fit(X, Y)


def coverage(model, cases, assays):
    low, high = model.predict_interval(cases, coverage=0.9)
    return np.mean((low <= assays) & (assays <= high))


def clone_with(model, **parameters):
    return copy(model).set_params(**parameters)


def trees(train, y, test):
    return ExtraTreesRegressor(100, min_samples_leaf=2, random_state=0).fit(train, y).predict(test)


def test_it_is_far_closer_than_one_assay_on_any_ore(model):
    for cases in (NEW, VirtualPlant(ore=MOUNTAIN_PASS).cases(100)):
        assert rmse(PLANT.assay(cases, noise=0), model.predict(cases)) < 0.0005
        assert 0.86 < coverage(model, cases, PLANT.assay(cases, seed=5)) < 0.96
    assert_allclose(model.noise_, 0.002, rtol=0.2)
    assert model.meter_noise_ == 0 and model.suspects_.empty


def test_a_saved_model_predicts_the_same_to_the_last_digit(model, tmp_path):
    reelib.save(model, tmp_path / "plant.reelib")
    assert (
        reelib.load(tmp_path / "plant.reelib").predict_table(NEW).equals(model.predict_table(NEW))
    )


def test_fifty_rows_are_enough():
    assert rmse(TRUTH, HybridCascade().fit(X[:50], Y[:50]).predict(NEW)) < 0.001


@pytest.mark.parametrize("start", range(0, 40, 8))
def test_a_few_rows_do_not_invent_a_meter_bias(start):
    model = HybridCascade().fit(X[start : start + 8], Y[start : start + 8])
    assert not model.plant_.meters.bias[2:].any() and rmse(TRUTH, model.predict(NEW)) < 0.01


def test_the_profile_holds_the_predictions_and_balances(model):
    profiles = model.predict_profile(NEW)
    assert_allclose(profiles.table(ASSAYS, ["Pr", "Nd"]), model.predict(NEW), atol=1e-9)
    export = NEW[["organic_fraction"]].to_numpy()
    leaving = export * profiles.organic[:, -1] + (1 - export) * profiles.aqueous[:, 0]
    assert_allclose(leaving, NEW.iloc[:, :4], atol=5e-5)
    assert np.abs(profiles.organic - PLANT.profiles(NEW).organic).mean() < 0.002


def test_it_finds_the_weak_stage_that_it_can_see_and_admits_the_rest(model):
    verdicts = model.efficiencies().set_index("first").verdict
    assert verdicts[33] == "weak"
    assert set(verdicts[[5, 19, 20, 55]]) == {"cannot tell"}


def test_chemistry_outside_the_theory():
    plant = VirtualPlant(coupling=1)
    predicted = HybridCascade().fit(X, plant.assay(X)).predict(NEW)
    assert rmse(plant.assay(NEW, noise=0), predicted) < 0.001


def test_mistyped_assays_are_named_and_do_little_harm():
    rng, y = np.random.default_rng(0), Y.copy()
    y = y.mask(rng.random(y.shape) < 0.3)
    y.loc[7, "organic_30"], y.loc[8, "aqueous_35"] = Y.organic_30[7] + 0.3, 10 * Y.aqueous_35[8]
    y.loc[9] = (Y.loc[9] + Y.loc[9].iloc[::-1].to_numpy()) / 2
    model = HybridCascade().fit(X, y)
    assert dict(zip(model.suspects_.row, model.suspects_.cause, strict=True)) == {
        7: "mistyped assay?",
        8: "mistyped assay?",
        9: "unsteady row?",
    }
    assert rmse(TRUTH, model.predict(NEW)) < 0.0007
    assert model.score(X[10:], y[10:]) > 0.999


def test_a_bound_is_not_taken_for_a_value():
    y = Y.astype(object).mask(Y < 0.01, "<0.01").mask(Y > 0.99, ">0.99")
    assert rmse(TRUTH, HybridCascade().fit(X, y).predict(NEW)) < 0.0005


def test_separation_factors_are_fitted_when_not_given():
    true = {"beta_Ce_La": 4.0, "beta_Pr_Ce": 2.2, "beta_Nd_Pr": 1.4}
    plant = VirtualPlant(betas={name: (beta, beta) for name, beta in true.items()}, warmth=0)
    cases, names = plant.cases(200), [*ASSAYS, "aqueous_15_Ce", "organic_45_Nd"]
    model = HybridCascade().fit(cases.drop(columns=list(true)), plant.assay(cases, names))
    assert model.betas_ == pytest.approx(true, rel=0.03)


@pytest.mark.parametrize("digits", [4, 7, 15])
def test_product_assays_count_on_a_log_scale_however_they_are_rounded(digits):
    names = ["aqueous_1", "aqueous_25", "aqueous_35", "organic_60"]
    model = HybridCascade().fit(X, PLANT.assay(X, names).round(digits))
    true = PLANT.assay(NEW, names, noise=0)
    true = np.column_stack([1 - true.organic_60, true.aqueous_1])
    misses = np.log((1 - model.predict_purity(NEW).to_numpy()) / true)
    assert np.quantile(np.abs(misses[true > 10.0**-digits]), 0.9) < 0.15
    assert model.verified_ == {"aqueous": True, "organic": True} and model.suspects_.empty


def test_noisy_and_biased_meters():
    train, metered = PLANT.meter(X, bias=0.005), PLANT.meter(NEW, bias=0.005, seed=1)
    model = HybridCascade().fit(train, Y)
    assert model.meter_noise_ == pytest.approx(0.005, rel=0.2)
    assert np.median(np.abs(model.exports_ - X.organic_fraction)) < 2e-4
    assert rmse(TRUTH, clone_with(model, flows="exact").predict(NEW)) < 0.005
    assert rmse(TRUTH, model.predict(metered)) < rmse(TRUTH, trees(train, Y, metered))
    assert 0.86 < coverage(model, metered, PLANT.assay(NEW, seed=5)) < 0.97
    assert rmse(TRUTH[:1], model.set_params(flows="exact").predict(NEW[:1])) < 0.005


def test_a_stated_export_outweighs_noisy_flows():
    def record(cases):
        return cases.assign(scrub=PLANT.meter(cases).scrub)

    assert rmse(TRUTH, HybridCascade().fit(record(X), Y).predict(record(NEW))) < 0.002


def test_wrong_physics_falls_back_on_the_data_and_refuses_to_extrapolate():
    def backwards(y):
        return y.iloc[:, ::-1].set_axis(y.columns, axis=1)

    model, truth = HybridCascade(diagnose=False).fit(X[:200], backwards(Y[:200])), backwards(TRUTH)
    rival = rmse(truth, trees(X[:200], backwards(Y[:200]), NEW))
    assert rmse(truth, model.predict(NEW)) < rival
    assert 0.83 < coverage(model, NEW, backwards(PLANT.assay(NEW, seed=5))) < 0.97
    assert_allclose(clone_with(model, refuse=False).predict_profile(NEW).aqueous.sum(axis=2), 1)
    assert "far outside" in model.check(NEW[:1].assign(feed_stage=2))[0]


def test_impossible_rows_are_refused_with_one_warning(model):
    cases = NEW[:4].assign(feed_Sm=[0, 0, 0, 0.1])
    cases.loc[1, "scrub"], cases.loc[2, "feed_Ce"] = 9.0, np.nan
    with pytest.warns(UserWarning, match="3 of 4 rows refused") as caught:
        predicted = model.predict(cases)
    assert len(caught) == 1 and np.isnan(predicted).any(axis=1).tolist() == [0, 1, 1, 1]
    assert [why.split(":")[0] for why in model.check(cases)] == [
        "",
        "column scrub",
        "column feed_Ce",
        "column feed_Sm",
    ]
    assert model.predict_table(cases[1:]).organic_15_low.isna().all()


def test_it_is_a_scikit_learn_estimator(model):
    assert cross_val_score(clone(model), X[:60], Y.organic_30[:60], cv=2).min() > 0.99
    reordered = NEW[NEW.columns[::-1]].assign(remark="night shift")
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(reordered), model.predict(NEW))
    assert_allclose(model.predict(NEW[5:6]), model.predict(NEW)[5:6], atol=1e-12)


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({}, 100 * Y, "not per cents"),
        ({}, Y.add_prefix("lab_"), "name assays like organic_15"),
        ({}, pd.DataFrame({"organic_15": ["high"] * 300}), "row 0, column organic_15: 'high'"),
        ({"n_stages": 40}, Y, "stages run from 1 to 40"),
        ({"extracted": ("Sm",)}, Y, "choose Nd or Pr,Nd"),
    ],
)
def test_bad_training_data_gets_a_clear_error(settings, y, message):
    with pytest.raises(ValueError, match=message):
        HybridCascade(**settings).fit(X, y)


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_estimators_unfitted",
    ],
)
def test_scikit_learns_checks_that_need_no_fit(check):
    """All its others fit on unnamed random numbers, which are no operating points of a cascade."""
    getattr(estimator_checks, check)("HybridCascade", HybridCascade())

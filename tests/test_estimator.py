"""What every model must do: scikit-learn's conventions, whole fits, and a file that restores it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import check_estimator, estimator_checks_generator

import reelib
from reelib.cascade import SAEMBDFFN, CascadeTwin, HybridCascade, VirtualPlant
from reelib.estimator import all_or_nothing
from reelib.photo import MRABCNN, ColorSensor, VirtualBench

SMALL = {"epochs": 1, "pretrain": False, "width": 4, "branch_width": 2, "depth": 2}
MODELS = {
    "HybridCascade": HybridCascade(n_stages=10),
    "SAEMBDFFN": SAEMBDFFN(**SMALL),
    "ColorSensor": ColorSensor(),
    "MRABCNN": MRABCNN(epochs=1, units=1, features=["h", "s", "v"]),
}

_OWN_WORDS = "it refuses, in a message that names the row and column, not in scikit-learn's words"
# SAEMBDFFN takes any array, so scikit-learn can run all its checks. These cannot hold.
CANNOT_APPLY = {
    "check_estimators_nan_inf": "predict refuses a row with a gap, and answers the others",
    "check_regressor_data_not_an_array": "inputs are tables or arrays",
    "check_regressors_train": "one epoch cannot reach its R² of 0.5; tests/papers trains longer",
    "check_dtype_object": _OWN_WORDS,
    "check_estimators_empty_data_messages": _OWN_WORDS,
    "check_fit2d_1sample": _OWN_WORDS,
    "check_fit2d_predict1d": _OWN_WORDS,
    "check_n_features_in_after_fitting": _OWN_WORDS,
}
# The other models need named columns or photos, so no check that fits them to random arrays can
# apply. These are the rest. The tests below do the fitting ones' work, on real inputs.
WITHOUT_DATA = {
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_estimator_tags_renamed",
    "check_estimators_unfitted",
    "check_get_params_invariance",
    "check_mixin_order",
    "check_no_attributes_set_in_init",
    "check_parameters_default_constructible",
    "check_set_params",
    "check_valid_tag_types",
}


@pytest.fixture(scope="module", params=MODELS)
def fitted(request, tmp_path_factory):
    if request.param in ("HybridCascade", "SAEMBDFFN"):
        plant = VirtualPlant(n_stages=10, weak_stages={})
        X = plant.cases(30)
        y = plant.assay(X, ["organic_4", "aqueous_7"])
    else:
        y = pd.DataFrame({"nd_percent": np.linspace(5, 95, 10)})
        X = VirtualBench().photograph(y, tmp_path_factory.mktemp("photos"))[["photo"]]
    return clone(MODELS[request.param]).fit(X, y), X, y


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_on_the_model_that_takes_arrays():
    np.random.seed(0)  # one check shuffles its rows with the global generator
    model = SAEMBDFFN(**SMALL, refuse=False)
    results = check_estimator(model, expected_failed_checks=CANNOT_APPLY, on_skip=None)
    assert {it["check_name"] for it in results if it["status"] == "xfail"} == set(CANNOT_APPLY)


@pytest.mark.parametrize("model", [HybridCascade(), ColorSensor(), MRABCNN()], ids=repr)
def test_scikit_learns_checks_that_need_no_data(model):
    checks = {check.func.__name__: check for _, check in estimator_checks_generator(model)}
    for name in WITHOUT_DATA:
        checks[name](model)


def test_scikit_learns_checks_of_parameters_on_the_twin():
    """It follows a log, and has no `predict`, so the checks of regressors cannot apply either."""
    twin = CascadeTwin(n_stages=10, extracted=("Pr", "Nd"), feed_stage=5, feed_mode=0)
    checks = {check.func.__name__: check for _, check in estimator_checks_generator(twin)}
    for name in WITHOUT_DATA:
        checks[name](twin)
    with pytest.raises(ValueError):
        twin.fit(pd.DataFrame({"time": pd.to_datetime(["2026-03-04"])}))
    with pytest.raises(ValueError, match="not fitted"):
        reelib.save(twin, "never-written.reelib")


def test_a_fit_is_repeatable_and_changes_neither_parameters_nor_data(fitted):
    model, X, y = fitted
    again, X_given, y_given = clone(model), X.copy(), y.copy()
    assert again.fit(X_given, y_given) is again
    assert again.get_params() == MODELS[type(model).__name__].get_params()
    assert X_given.equals(X) and y_given.equals(y)
    pd.testing.assert_frame_equal(again.predict_table(X), model.predict_table(X))


def test_a_rows_answer_is_its_own(fitted):
    model, X, _ = fitted
    together = model.predict_table(X)
    for rows in (X[::-1], X[3:4]):
        pd.testing.assert_frame_equal(
            model.predict_table(rows), together.loc[rows.index], atol=1e-5
        )


def test_a_pickle_and_a_file_restore_the_model(fitted, tmp_path):
    model, X, _ = fitted
    reelib.save(model, tmp_path / "m.reelib")
    for restored in (reelib.load(tmp_path / "m.reelib"), pickle.loads(pickle.dumps(model))):
        assert restored.get_params() == model.get_params()
        pd.testing.assert_frame_equal(restored.predict_table(X), model.predict_table(X))


def test_a_failed_fit_leaves_the_model_as_it_was(fitted, tmp_path):
    model, X, y = fitted
    refitted, fresh = pickle.loads(pickle.dumps(model)), clone(model)
    for failing in (refitted, fresh):
        with pytest.raises(ValueError):
            failing.fit(X.assign(**{X.columns[0]: "lost"}), y.iloc[:, 0].rename("organic_2"))
    pd.testing.assert_frame_equal(refitted.predict_table(X), model.predict_table(X))
    with pytest.raises(NotFittedError):
        fresh.predict(X)
    with pytest.raises(ValueError, match="not fitted"):
        reelib.save(fresh, tmp_path / "m.reelib")


def test_an_interrupted_fit_is_undone_and_a_whole_one_keeps_nothing_stale():
    class Model:
        @all_or_nothing
        def fit(self, name, stop=False):
            setattr(self, name, 1)
            if stop:
                raise KeyboardInterrupt

    model = Model()
    model.fit("first_")
    with pytest.raises(KeyboardInterrupt):
        model.fit("second_", stop=True)
    assert vars(model) == {"first_": 1}
    model.fit("third_")
    assert vars(model) == {"third_": 1}


def test_any_one_output_can_be_scored_by_name(fitted):
    model, X, y = fitted
    last, lenient = y.columns[-1], pickle.loads(pickle.dumps(model)).set_params(refuse=False)
    expected = r2_score(y[last], lenient.predict(X)[:, -1])
    assert model.score(X, y[last]) == model.score(X, y[[last]]) == pytest.approx(expected)
    with pytest.raises(ValueError, match=f"name each as one of .*{last}"):
        model.score(X, np.ones((len(X), 3)))


def test_a_random_state_object_seeds_a_fit_and_is_saved(fitted, tmp_path):
    model, X, y = fitted
    if "random_state" not in model.get_params():
        pytest.skip("this model draws nothing at random")
    first, second = (
        clone(model).set_params(random_state=np.random.RandomState(0)).fit(X, y) for _ in range(2)
    )
    reelib.save(first, tmp_path / "m.reelib")
    loaded = reelib.load(tmp_path / "m.reelib")
    pd.testing.assert_frame_equal(loaded.predict_table(X), second.predict_table(X))
    assert loaded.random_state.rand() == first.random_state.rand()

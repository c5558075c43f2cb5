import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import reelib
from reelib.cascade import SAEMBDFFN, VirtualPlant
from reelib.metrics import rmse
from reelib.papers import training
from reelib.papers.sae_mbdffn import NETWORKS, SparseAutoencoder

X = np.random.default_rng(0).uniform(size=(200, 3))


@pytest.fixture(scope="module")
def data():
    return VirtualPlant().paper_data(seed=7)


@pytest.fixture(scope="module")
def model(data):
    return SAEMBDFFN(epochs=300).fit(data.X_train, data.y_train, data.unlabelled)


def test_the_network_reaches_the_published_accuracy(model, data):
    assert rmse(data.y_test, model.predict(data.X_test)) < 0.0244
    assert list(model.chosen_) == [f"stage {n}" for n in (15, 25, 30, 35, 45)]
    assert {len(names) for names in model.chosen_.values()} == {8}


def test_the_layers_have_the_published_sizes(model):
    shapes = {name[:-7]: w.shape for name, w in model.weights_.items() if w.ndim == 2}
    assert [shapes[f"trunk{j}"] for j in range(5)] == [(14, 64)] + 4 * [(64, 64)]
    assert [shapes[f"branch{j}"] for j in range(5)] == [(64 + 8, 32)] + 4 * [(64 + 32 + 8, 32)]
    assert [shapes[f"output{j}"] for j in range(5)] == 5 * [(32, 2)]


def test_the_plain_network_is_the_published_one(data):
    fitted = SAEMBDFFN(epochs=1, **NETWORKS["BPNN"]).fit(data.X_train, data.y_train)
    assert [w.shape for w in fitted.weights_.values() if w.ndim == 2] == [(14, 64), (64, 10)]


def test_stored_weights_mean_the_same_to_keras(model):
    network = model.architecture_
    plain, rows = network.build(), np.random.default_rng(0).normal(size=(5, 54))
    plain.set_weights(list(model.weights_.values()))
    expected = plain(rows).numpy()
    assert training.predict(network, model.weights_, rows) == pytest.approx(expected, abs=1e-5)


def test_columns_are_found_by_name(model, data):
    shuffled = data.X_test.iloc[:, ::-1].assign(remark="fine")
    assert np.array_equal(model.predict(shuffled), model.predict(data.X_test))
    with pytest.raises(ValueError, match="column scrub is missing"):
        model.predict(data.X_test.drop(columns="scrub"))


def test_the_order_of_the_targets_is_kept(model, data):
    mixed = data.y_train.iloc[:, [8, 2, 0, 6, 4, 1, 9, 3, 5, 7]]
    other = clone(model).fit(data.X_train, mixed, data.unlabelled.iloc[:, ::-1])
    expected = pd.DataFrame(model.predict(data.X_test), columns=data.y_train.columns)
    assert np.array_equal(other.predict(data.X_test), expected[mixed.columns])


def test_far_and_blank_rows_are_refused_with_one_warning(model, data):
    rows = data.X_test[:3].assign(beta_Ce_La=[3.0, 40.0, np.nan])
    with pytest.warns(UserWarning, match="2 of 3 rows refused") as caught:
        assert np.isnan(model.predict(rows)).all(axis=1).tolist() == [False, True, True]
    assert len(caught) == 1
    bold = pickle.loads(pickle.dumps(model)).set_params(refuse=False)
    assert bold.check(rows).tolist() == ["", "", "beta_Ce_La is blank or not a number"]
    assert model.predict(rows[:0]).shape == (0, 10)


def test_a_saved_model_predicts_the_same(model, data, tmp_path):
    reelib.save(model, tmp_path / "plant.reelib")
    loaded = reelib.load(tmp_path / "plant.reelib")
    assert np.array_equal(loaded.predict(data.X_test), model.predict(data.X_test))


def test_any_table_in_any_units_with_gaps():
    y = 5000 + 300 * X[:, 0] - 200 * X[:, 1]
    y[::4] = np.nan
    model = SAEMBDFFN(epochs=100, pretrain=False)
    assert cross_val_score(model, X * [1e6, 1e-6, 0], y, cv=2).min() > 0.95
    assert model.fit(X, y).predict(X).shape == (200,)
    assert model.chosen_ == {"column 0": ["0", "1", "2"]}


def test_unlabelled_rows_reach_the_trunk_through_pretraining_only(data):
    def trunk(pretrain, unlabelled):
        model = SAEMBDFFN(1, pretrain, learning_rate=1e-3, pretrain_epochs=1)
        return model.fit(data.X_train, data.y_train, unlabelled).weights_["trunk4/kernel"]

    assert not np.allclose(trunk(True, None), trunk(True, data.unlabelled), atol=1e-3)
    assert np.array_equal(trunk(False, None), trunk(False, data.unlabelled))


def test_the_sparse_loss_is_twice_equation_3():
    coder = SparseAutoencoder(3, 5, rho=0.1, beta=0.3)
    fit = training.train(coder, X, X, epochs=1, batch_size=200, learning_rate=0)
    activity = (1 + coder.encode(fit.weights, X).mean(axis=0)) / 2
    kl = 0.1 * np.log(0.1 / activity) + 0.9 * np.log(0.9 / (1 - activity))
    error = np.mean((training.predict(coder, fit.weights, X) - X) ** 2)
    assert fit.history.loss[0] == pytest.approx(2 * (error / 2 + 0.3 * kl.sum()), rel=1e-5)


@pytest.mark.parametrize(
    "setting", [{"dropout": 1}, {"dropout_on": "all"}, {"width": 0}, {"rho": 0}, {"epochs": -1}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        SAEMBDFFN(pretrain=False, **setting).fit(X, X[:, 0])


def test_a_failed_refit_leaves_the_model_as_it_was(model, data):
    refitted = pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match="is not a number"):
        refitted.fit(data.X_train.assign(scrub="off"), data.y_train.add_prefix("other_"))
    pd.testing.assert_frame_equal(
        refitted.predict_table(data.X_test), model.predict_table(data.X_test)
    )


def test_a_random_state_is_a_seed(data):
    def predicted(seed):
        model = SAEMBDFFN(2, False, np.random.RandomState(seed), refuse=False)
        return model.fit(data.X_train, data.y_train).predict(data.X_test)

    assert np.array_equal(predicted(0), predicted(0))
    assert not np.array_equal(predicted(0), predicted(1))


def test_an_output_without_assays_is_named():
    with pytest.raises(ValueError, match="column b has 0 assays"):
        SAEMBDFFN().fit(X, pd.DataFrame({"a": X[:, 0], "b": np.nan}))

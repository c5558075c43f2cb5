import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import check_estimator

from reelib.metrics import rmse
from reelib.papers.baselines import ELM, GAELM, LSSVM

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(40, 3)), rng.normal(size=(10, 3))
Y = 5 + np.sin(X[:, 0]) + X[:, 1] * X[:, 2]


@pytest.mark.parametrize("model", [ELM(alpha=0.01), GAELM(alpha=0.01, generations=5)])
def test_elm_is_ridge_regression_on_its_hidden_layer(model):
    model.fit(X, Y)

    def hidden(x):
        return 1 / (1 + np.exp(-np.c_[x, np.ones(len(x))] @ model.layer_))

    ridge = Ridge(alpha=0.01, fit_intercept=False).fit(hidden(X), Y - Y.mean())
    np.testing.assert_allclose(model.predict(NEW), Y.mean() + ridge.predict(hidden(NEW)))


def test_elm_with_a_unit_for_each_row_interpolates():
    model = ELM(n_hidden=8, alpha=0).fit(X[:8], Y[:8])
    np.testing.assert_allclose(model.predict(X[:8]), Y[:8], atol=1e-5)


@pytest.mark.parametrize(("crossover", "mutation"), [(0.01, 0.7), (0.7, 0.01)])
def test_breeding_beats_as_many_random_layers(crossover, mutation):
    bred = GAELM(6, generations=20, crossover=crossover, mutation=mutation).fit(X, Y)
    drawn = [rmse(Y, ELM(6, random_state=k).fit(X, Y).predict(X)) for k in range(100)]
    assert (np.diff(bred.history_) <= 1e-12).all()
    assert bred.history_[-1] == pytest.approx(rmse(Y, bred.predict(X)))
    assert bred.history_[-1] < min(drawn)


def test_lssvm_minimises_its_primal_objective():
    model, kernel = LSSVM(C=5, gamma=0.5).fit(X, Y), rbf_kernel(X, gamma=0.5)

    def objective(p):
        return p[1:] @ kernel @ p[1:] + 5 * np.sum((kernel @ p[1:] + p[0] - Y) ** 2)

    best = minimize(objective, np.zeros(41)).x
    expected = rbf_kernel(NEW, X, gamma=0.5) @ best[1:] + best[0]
    np.testing.assert_allclose(model.predict(NEW), expected, atol=1e-3)


@pytest.mark.parametrize("model", [ELM(), GAELM(generations=2), LSSVM()])
def test_scikit_learn_conventions(model):
    check_estimator(model, on_skip=None)

"""The photo paper's rivals that scikit-learn lacks. Each expects standardised inputs."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.validation import check_is_fitted, validate_data


class ELM(RegressorMixin, BaseEstimator):
    """Extreme learning machine: a random sigmoid layer, and a ridge regression on its outputs.

    The model is `y = mean(y) + sigmoid(X W + b) β`, with `W` and `b` uniform in [-1, 1] and never
    trained. `β` minimises `|residual|² + alpha |β|²`.
    """

    def __init__(
        self, n_hidden: int = 25, alpha: float = 1e-3, random_state: int | None = 0
    ) -> None:
        self.n_hidden, self.alpha, self.random_state = n_hidden, alpha, random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Choose the hidden layer, then solve for the output weights."""
        x, target = validate_data(self, X, y, y_numeric=True)
        self.mean_ = target.mean()
        self.layer_ = self._layer(x, target - self.mean_, np.random.default_rng(self.random_state))
        self.coef_ = self._solve(_hidden(x, self.layer_), target - self.mean_)[:, 0]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict one value a row."""
        check_is_fitted(self)
        return self.mean_ + _hidden(validate_data(self, X, reset=False), self.layer_) @ self.coef_

    def _layer(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-1, 1, (x.shape[1] + 1, self.n_hidden))

    def _solve(self, hidden: np.ndarray, y: np.ndarray) -> np.ndarray:
        gram = hidden.mT @ hidden + self.alpha * np.eye(self.n_hidden)
        return np.linalg.solve(gram, hidden.mT @ y[:, None])


class GAELM(ELM):
    """An `ELM` whose hidden layer is bred by a genetic algorithm, for the least training error.

    Parents are chosen by tournaments of two. With probability `crossover` a child takes each
    hidden unit from either of two parents, and with probability `mutation` one of its units is
    drawn afresh. The best layer always survives. The defaults are those printed in §5.4 of the
    MRAB-CNN paper, where the two rates look swapped. `history_` is the best RMSE by generation.
    """

    def __init__(
        self,
        n_hidden: int = 25,
        alpha: float = 1e-3,
        population: int = 20,
        generations: int = 100,
        crossover: float = 0.01,
        mutation: float = 0.7,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(n_hidden, alpha, random_state)
        self.population, self.generations = population, generations
        self.crossover, self.mutation = crossover, mutation

    def _layer(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        n, units, history = self.population, self.n_hidden, []
        layers = rng.uniform(-1, 1, (n, x.shape[1] + 1, units))
        for _ in range(self.generations + 1):
            hidden = _hidden(x, layers)
            error = np.mean(((hidden @ self._solve(hidden, y))[..., 0] - y) ** 2, axis=1)
            history.append(np.sqrt(error.min()))
            ranked = layers[error.argsort()]
            mothers, fathers = ranked[rng.integers(n, size=(2, 2, n)).min(axis=0)]
            crossed = (rng.random((n, 1, 1)) < self.crossover) & (rng.random((n, 1, units)) < 0.5)
            struck = np.arange(units) == rng.integers(units, size=(n, 1, 1))
            mutated = (rng.random((n, 1, 1)) < self.mutation) & struck
            layers = np.where(crossed, fathers, mothers)
            layers = np.where(mutated, rng.uniform(-1, 1, layers.shape), layers)
            layers[0] = ranked[0]
        self.history_ = np.array(history)
        return layers[0]


class LSSVM(RegressorMixin, BaseEstimator):
    """Least-squares support vector machine with the kernel `K = exp(-gamma |x - x'|²)`.

    The model is `y = K a + b`, where `(K + I/C) a + b = y` on the training rows and `sum(a) = 0`.
    The defaults are those of §5.4 of the MRAB-CNN paper.
    """

    def __init__(self, C: float = 70.0, gamma: float = 0.11) -> None:
        self.C, self.gamma = C, gamma

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Solve the one linear system."""
        self.support_, target = validate_data(self, X, y, y_numeric=True, dtype=float)
        system = np.ones((len(target) + 1,) * 2)
        system[0, 0] = 0
        system[1:, 1:] = rbf_kernel(self.support_, gamma=self.gamma) + np.eye(len(target)) / self.C
        solution = np.linalg.solve(system, np.r_[0, target])
        self.intercept_, self.dual_coef_ = solution[0], solution[1:]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict one value a row."""
        check_is_fitted(self)
        kernel = rbf_kernel(validate_data(self, X, reset=False), self.support_, gamma=self.gamma)
        return kernel @ self.dual_coef_ + self.intercept_


def _hidden(x: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """The hidden outputs of one layer or a stack of layers, whose last row is the bias."""
    return expit(x @ layer[..., :-1, :] + layer[..., -1:, :])

"""Models that a researcher would try beside the papers'. Each is tuned on its training rows."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

from reelib.gaussian_process import Hyperprior, Kernel, tune


def standardised(model: Any) -> TransformedTargetRegressor:
    """A regressor that scales its inputs and its targets by the rows that it is fitted on."""
    inner = make_pipeline(StandardScaler(), model)
    return TransformedTargetRegressor(inner, transformer=StandardScaler())


class TunedGaussianProcess(RegressorMixin, BaseEstimator):
    """A Matérn kernel with a length for each standardised input, set by the marginal likelihood.

    Several outputs share one kernel, as they do in scikit-learn.
    """

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        start = Kernel(inverse_lengths=np.full(X.shape[1], 0.2), noise=0.05)
        bounds = {
            "inverse_lengths": Hyperprior(1e-3, 30),
            "height": Hyperprior(0.1, 100),
            "noise": Hyperprior(1e-3, 1),
        }
        self.x_, self.kernel_ = X, tune(start, X, y, bounds, max_evaluations=100).kernel
        covariance = self.kernel_(X, X) + self.kernel_.noise**2 * np.eye(len(X))
        self.weights_ = np.linalg.solve(covariance, y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.kernel_(X, self.x_) @ self.weights_


class TunedBoosting(RegressorMixin, BaseEstimator):
    """XGBoost, with the depth and the number of trees that do best on a fifth of the rows."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        common = {"learning_rate": 0.08, "subsample": 0.7, "max_bin": 64, "n_jobs": 1}
        search = {"n_estimators": 1000, "early_stopping_rounds": 20}
        X_fit, X_held, y_fit, y_held = train_test_split(X, y, test_size=0.2, random_state=0)
        tried = [
            XGBRegressor(max_depth=depth, **search, **common).fit(
                X_fit, y_fit, eval_set=[(X_held, y_held)], verbose=False
            )
            for depth in (3, 5, 7)
        ]
        best = min(tried, key=lambda model: model.best_score)
        chosen = {"max_depth": best.max_depth, "n_estimators": best.best_iteration + 1}
        self.model_ = XGBRegressor(**chosen, **common).fit(X, y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.model_.predict(X)

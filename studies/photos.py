"""The photo paper's experiments. Each seed has its own photos, split and first weights."""

import warnings
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.isotonic import IsotonicRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR
from xgboost import XGBRegressor

from book.kit import samples
from reelib.metrics import errors
from reelib.papers.baselines import ELM, GAELM, LSSVM
from reelib.papers.features import COLOUR, TEXTURE, hue_cut, unwrap_hue
from reelib.papers.mrab_cnn import LEAST_FEATURES, MRABCNN, measure
from reelib.papers.selection import Selection, rf_rfecv
from studies.record import Arm, Study, learning_curve
from studies.rivals import TunedGaussianProcess, standardised

# Fixed before the runs, by what the runs cost. Six units cost fifty times as much as three.
REPEATS = 16
DEEP_REPEATS = 4

CANDIDATES = [*COLOUR, *TEXTURE, "stage"]
MEASURES = ["MeanRE", "MaxRE", "RMSE", "R2"]
# §5.1.2 of the paper, in its order of importance.
ELEVEN = ["stage", "h", "U", "mean", "Y", "autocorrelation", "v", "V"]
ELEVEN += ["contrast", "s", "homogeneity"]
FEATURE_SETS = {
    "HSV": COLOUR[:3],
    "HSV + YUV": COLOUR,
    "colour + stage": [*COLOUR, "stage"],
    "eleven": ELEVEN,
}
# The shape that a later paper's layer sizes suggest; see the errata.
FOLLOW_UP = {"fusion": "concatenate", "pooling": "pairs"}
NEW_PHOTOS = 100
# In the test of attention: the noise on each colour feature, as a share of its own spread. Assumed.
FEATURE_NOISE = 0.1

# §5.4 of the paper. The defaults of GAELM and LSSVM are its settings too.
PRINTED = {
    "GA-ELM": GAELM(),
    "LSSVM": LSSVM(),
    "XGBoost": XGBRegressor(
        n_estimators=84,
        learning_rate=0.205,
        max_depth=15,
        min_child_weight=8,
        reg_lambda=3.31,
        n_jobs=1,
    ),
}
# Each model, and the grid that is searched by cross-validation on the training rows.
GRIDS = {
    "GA-ELM": (GAELM(), {"n_hidden": [25, 50], "alpha": [1e-4, 1e-3, 0.01]}),
    "LSSVM": (LSSVM(), {"C": [70, 1e3, 1e4, 1e5], "gamma": [0.003, 0.01, 0.03, 0.11]}),
    "XGBoost": (
        XGBRegressor(n_estimators=400, learning_rate=0.05, subsample=0.5, n_jobs=1),
        {"max_depth": [2, 4], "min_child_weight": [1, 3], "colsample_bynode": [0.4, 1]},
    ),
    "PLS": (PLSRegression(), {"n_components": [1, 2, 3, 4, 5, 6]}),
    "BP": (
        MLPRegressor(hidden_layer_sizes=[16], activation="tanh", solver="lbfgs", random_state=0),
        {"alpha": [1e-3, 0.01, 0.1]},
    ),
    "SVM": (SVR(epsilon=0.01), {"C": [10, 100], "gamma": [0.01, 0.03, 0.1]}),
    "GBDT": (GradientBoostingRegressor(subsample=0.5, random_state=0), {"max_depth": [2, 4]}),
    "ELM": (ELM(), {"n_hidden": [25, 100], "alpha": [1e-4, 1e-3, 0.01]}),
}


@dataclass(frozen=True)
class Split:
    """Measured photos with their `nd_percent`, and the selection made on the training rows.

    `train` and `test` are the paper's 63 and 15. `new` are more photos, for a steadier score.
    """

    train: pd.DataFrame
    test: pd.DataFrame
    new: pd.DataFrame
    selection: Selection

    def columns(self, features: str) -> list[str]:
        """The features of a named set. "chosen" is the selection's."""
        return self.selection.chosen if features == "chosen" else FEATURE_SETS[features]


def measured(count: int, seed: int, **conditions: Any) -> pd.DataFrame:
    """The features and assays of `samples.photographed`."""
    photos = samples.photographed(count, seed, **conditions)
    return measure(photos).assign(nd_percent=photos["nd_percent"])


@cache
def split(seed: int, new_photos: int = NEW_PHOTOS) -> Split:
    """Take 78 photos and hold out 19%, as the paper did; choose the features on the rest."""
    train, test = train_test_split(measured(78, seed), test_size=0.19, random_state=seed)
    new = measured(new_photos, 1000 + seed)
    cut = hue_cut(train["h"].to_numpy())
    train, test, new = (part.assign(h=unwrap_hue(part["h"], cut)) for part in (train, test, new))
    found = rf_rfecv(train[CANDIDATES], train.nd_percent, min_features=LEAST_FEATURES)
    return Split(train, test, new, found)


def network(seed: int, features: str = "chosen", noisy: bool = False, **settings: Any) -> dict:
    """Train a network for the paper's 350 epochs, and score it."""
    data = _with_noise(split(seed), seed) if noisy else split(seed)
    model = MRABCNN(features=data.columns(features), refuse=False, random_state=seed, **settings)
    model.fit(data.train, data.train.nd_percent)
    losses = model.history_.loss
    return _scores(data, model.predict) | {
        "curve": learning_curve(losses),
        "early_loss": np.exp(np.log(losses.loc[1:20]).mean()),
        "weights": sum(weight.size for weight in model.weights_.values()),
    }


def rival(seed: int, model: str, features: str = "chosen", printed: bool = False) -> dict:
    """Tune and fit another kind of model on the training rows, and score it."""
    data = split(seed)
    columns = data.columns(features)
    if printed:
        estimator = PRINTED[model]
    elif model == "Gaussian process":
        estimator = TunedGaussianProcess()
    else:
        estimator = GridSearchCV(*GRIDS[model], scoring="neg_mean_squared_error", cv=3)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = standardised(estimator).fit(data.train[columns], data.train.nd_percent)
    return _scores(data, lambda table: fitted.predict(table[columns]))


def stage_alone(seed: int) -> dict:
    """A rising curve through the training assays, with no photo at all."""
    data = split(seed)
    curve = IsotonicRegression(out_of_bounds="clip").fit(data.train.stage, data.train.nd_percent)
    return _scores(data, lambda table: curve.predict(table.stage))


def selection(seed: int) -> dict:
    """What RF-RFECV finds, and what it finds in the same rows from another random start."""
    data = split(seed)
    found = data.selection
    again = rf_rfecv(data.train[CANDIDATES], data.train.nd_percent, random_state=1)
    return {
        "chosen": found.chosen,
        "ranking": found.ranking,
        "ranking_again": again.ranking,
        "scores": found.scores.mean(axis=1),
        "importances": found.importances.to_dict(),
    }


def _with_noise(data: Split, seed: int) -> Split:
    rng = np.random.default_rng([seed, 4])
    spread = FEATURE_NOISE * data.train[COLOUR].std().to_numpy()
    tables = [table.copy() for table in (data.train, data.test, data.new)]
    for table in tables:
        table[COLOUR] += rng.normal(0, spread, (len(table), len(COLOUR)))
    return Split(*tables, data.selection)


def _scores(data: Split, predict: Any) -> dict:
    """The paper's four measures on the new photos, and as `<measure>_15` on the 15 test photos."""
    new, test, train = (
        errors(table.nd_percent, predict(table)).iloc[0][MEASURES]
        for table in (data.new, data.test, data.train)
    )
    return {**new, **test.add_suffix("_15"), "RMSE_train": train.RMSE}


def _arms() -> dict[str, Arm]:
    networks = {
        "MRAB-CNN": {},
        "MRAB-CNN, noisy": {"noisy": True},
        "MRAB-CNN, HSV + YUV": {"features": "HSV + YUV"},
        "MRAB-CNN, colour + stage": {"features": "colour + stage"},
        "MRAB-CNN, eleven": {"features": "eleven"},
        "RAB-CNN": {"global_residual": False},
        "RAB-CNN, eleven": {"global_residual": False, "features": "eleven"},
        "DNN": {"convolution": False},
        "no attention": {"attention": False},
        "no attention, noisy": {"attention": False, "noisy": True},
        "concatenated": {"fusion": "concatenate"},
        "follow-up": FOLLOW_UP,
        "follow-up, eleven": FOLLOW_UP | {"features": "eleven"},
    }
    arms = {name: Arm(network, REPEATS, settings) for name, settings in networks.items()}
    arms |= {"selection": Arm(selection, REPEATS), "stage alone": Arm(stage_alone, REPEATS)}
    for model in (*PRINTED, "Gaussian process", "PLS"):
        arms[model] = Arm(rival, REPEATS, {"model": model})
        arms[f"{model}, eleven"] = Arm(rival, REPEATS, {"model": model, "features": "eleven"})
    for model in PRINTED:
        arms[f"{model}, as printed"] = Arm(rival, REPEATS, {"model": model, "printed": True})
    for model in ("BP", "SVM", "GBDT", "ELM"):
        for features in ("HSV", "HSV + YUV", "chosen", "eleven"):
            settings = {"model": model, "features": features}
            arms[f"{model}, {features}"] = Arm(rival, REPEATS, settings)
    for units in (1, 2, 4, 5, 6):
        repeats = REPEATS if units < 5 else DEEP_REPEATS
        arms[f"depth {units}"] = Arm(network, repeats, {"units": units})
    return arms


STUDY = Study("photos", _arms())

"""The cascade paper's experiments. Each seed draws its own 5,400 rows and its own first weights."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVR

from reelib.cascade import SAEMBDFFN, VirtualPlant, simulate
from reelib.metrics import errors, rmse
from reelib.papers.program import backend
from reelib.papers.sae_mbdffn import NETWORKS, Architecture
from reelib.virtual import RunningPlant
from reelib.virtual.steady_plant import ASSAYS, TYPICAL_BETAS, PaperData
from studies.record import Arm, Study, learning_curve
from studies.rivals import TunedBoosting, TunedGaussianProcess, standardised

# Fixed before the runs, by what the runs cost. An arm with no verdict has the fewest.
REPEATS = 8
WIDTH_REPEATS = 5
SIDE_REPEATS = 4
SEARCH_REPEATS = 3

WIDTHS = (32, 40, 48, 56, 64, 72, 80)  # §4.2 of the paper
FEW_ROWS = (50, 200)
ASSAY_NOISE = 0.002  # as in the usual plant's training rows
# "Dozens of hidden layers", where §3.1 of the paper expects the gradient to vanish.
MANY_BRANCHES = 30
# The quartiles of the measured equilibria on the book's "Outside checks" page.
MEASURED_BETAS = {
    "beta_Ce_La": (2.11, 3.61),
    "beta_Pr_Ce": (2.31, 3.31),
    "beta_Nd_Pr": (1.25, 1.54),
}


@cache
def records(seed: int, plant: str = "usual") -> PaperData:
    """One seed's rows, from the "usual" virtual plant or a variant of it.

    With "no hint", `product_mode` is a coin toss. With "measured betas", the separation factors
    are drawn from `MEASURED_BETAS`. With "mass action", the assays are steady states of
    `RunningPlant`, which shares no stage equations with the constant-flow theory.
    """
    betas = MEASURED_BETAS if plant == "measured betas" else TYPICAL_BETAS
    data = VirtualPlant(betas=betas).paper_data(seed)
    rng = np.random.default_rng([seed, 3])
    if plant == "mass action":
        train, test = (_mass_action_assays(cases) for cases in (data.X_train, data.X_test))
        noisy = (train + rng.normal(0, ASSAY_NOISE, train.shape)).clip(0, 1)
        return PaperData(data.X_train, noisy, data.X_test, test, data.unlabelled)
    if plant != "no hint":
        return data
    X_train, X_test, unlabelled = (
        table.assign(product_mode=rng.integers(2, size=len(table)))
        for table in (data.X_train, data.X_test, data.unlabelled)
    )
    return PaperData(X_train, data.y_train, X_test, data.y_test, unlabelled)


def gap(cases: pd.DataFrame) -> pd.Series:
    """The export fraction less the feed's PrNd fraction."""
    return cases.organic_fraction - cases.feed_Pr - cases.feed_Nd


def export_more(cases: pd.DataFrame, step: float | pd.Series) -> pd.DataFrame:
    """Raise the export fraction, by raising the extractant."""
    return cases.assign(
        extractant=cases.extractant + step,
        organic_fraction=cases.organic_fraction + step,
        aqueous_fraction=cases.aqueous_fraction - step,
    )


def network(seed: int, plant: str = "usual", rows: int = 1000, **settings: Any) -> dict:
    """Train a network until its validation loss stops falling, and score it on the test rows."""
    data = records(seed, plant)
    model = SAEMBDFFN(random_state=seed, refuse=False, **settings)
    model.fit(data.X_train[:rows], data.y_train[:rows], data.unlabelled)
    validation = model.history_.validation
    scores = _scores(data.y_test, model.predict(data.X_test)) | {
        "validation": validation.min(),
        "loss_before": validation[0],
        "loss_after_one": validation[1],
        "best_epoch": model.best_epoch_,
        "curve": learning_curve(validation.cummin()),
    }
    if plant in ("usual", "no hint"):
        crossed = export_more(data.X_test, -2 * gap(data.X_test))
        truth = VirtualPlant().assay(crossed, noise=0)
        scores["RMSE_crossed"] = rmse(truth, model.predict(crossed))
    return scores


def rival(seed: int, model: str, plant: str = "usual", rows: int = 1000) -> dict:
    """Tune and fit another kind of model on the training rows, and score it on the test rows."""
    data = records(seed, plant)
    grid = {"estimator__C": [1, 10], "estimator__gamma": [0.01, 0.03, 0.1]}
    svr = GridSearchCV(
        MultiOutputRegressor(SVR(epsilon=0.005)),
        grid,
        scoring="neg_root_mean_squared_error",
        cv=ShuffleSplit(1, test_size=0.2, random_state=0),
    )
    estimator = {
        "SVR": make_pipeline(StandardScaler(), svr),
        "Gaussian process": standardised(TunedGaussianProcess()),
        "boosting": standardised(TunedBoosting()),
        "training mean": DummyRegressor(),
    }[model]
    estimator.fit(data.X_train[:rows], data.y_train[:rows])
    return _scores(data.y_test, estimator.predict(data.X_test).clip(0, 1))


def ideal_cascade(seed: int) -> dict:
    """The cascade's equations, with nothing fitted."""
    data = records(seed)
    predicted = simulate(data.X_test).table(data.y_test.columns, VirtualPlant().extracted)
    return _scores(data.y_test, predicted.to_numpy())


def gradients(seed: int, **settings: Any) -> dict:
    """How much of the deepest output's gradient reaches the first layer, at the first weights.

    `shallow` is its norm in a trunk of the paper's five layers, and `deep` in one of 30.
    """
    return {
        "shallow": _first_layer_gradient(seed, 5, **settings),
        "deep": _first_layer_gradient(seed, MANY_BRANCHES, **settings),
    }


def _first_layer_gradient(seed: int, depth: int, **settings: Any) -> float:
    tf, _ = backend()
    data, rng = records(seed), np.random.default_rng(seed)
    X, y = scale(data.X_train), scale(data.y_train.filter(like="_45")).astype("float32")
    shape = Architecture(X.shape[1], (2,) * depth, depth, width=64, dropout=0.0, **settings)
    model = _built(shape)
    for kernel in (weight for weight in model.weights if weight.name == "kernel"):
        glorot_limit = np.sqrt(6 / sum(kernel.shape))
        kernel.assign(rng.uniform(-glorot_limit, glorot_limit, kernel.shape))
    fused = X[:, rng.integers(X.shape[1], size=depth * shape.fused_inputs)]
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(np.hstack([X, fused]))[:, -2:] - y) ** 2)
    return float(tf.norm(tape.gradient(loss, model.get_layer("trunk0").kernel)))


_built = cache(Architecture.build)


def _mass_action_assays(cases: pd.DataFrame) -> pd.DataFrame:
    plant = RunningPlant(n_stages=60)
    return plant.profiles(cases).table(ASSAYS, plant.extracted).set_axis(cases.index)


def _scores(truth: pd.DataFrame, predicted: np.ndarray) -> dict:
    by_output = errors(truth, predicted)
    misses = (truth - predicted).abs()
    return {
        "RMSE": by_output.RMSE.mean(),
        "largest_at_30": misses.filter(like="_30").max(axis=None),
        **{f"{name}_by_output": by_output[name] for name in ("MAE", "RMSE", "R2")},
    }


def _arms() -> dict[str, Arm]:
    # BPNN's loss rests for hundreds of epochs and then falls again, so it is never stopped early.
    networks = NETWORKS | {"BPNN": NETWORKS["BPNN"] | {"patience": None, "epochs": 8000}}
    networks |= {
        "no pretraining": {"pretrain": False},
        "no input fusion": {"fused_inputs": 0},
        "no short connections": {"short_connections": False},
        "no dropout": {"dropout": 0.0},
        "MBDNN, no dropout": NETWORKS["MBDNN"] | {"dropout": 0.0},
    }
    arms = {name: Arm(network, REPEATS, settings) for name, settings in networks.items()}
    for model in ("SVR", "Gaussian process", "boosting", "training mean"):
        arms[model] = Arm(rival, REPEATS, {"model": model})
    arms["ideal cascade"] = Arm(ideal_cascade, REPEATS)

    deep = {"branch_width": 32, "fused_inputs": 0, "short_connections": False}
    arms["gradient, no fusion"] = Arm(gradients, REPEATS, deep)
    fusion = {"fused_inputs": 8, "short_connections": True}
    arms["gradient, fusion"] = Arm(gradients, REPEATS, deep | fusion)

    for rows in FEW_ROWS:
        arms[f"SAE-MBDFFN, {rows} rows"] = Arm(network, REPEATS, {"rows": rows})
        without = {"rows": rows, "pretrain": False}
        arms[f"no pretraining, {rows} rows"] = Arm(network, REPEATS, without)
        process = {"rows": rows, "model": "Gaussian process"}
        arms[f"Gaussian process, {rows} rows"] = Arm(rival, REPEATS, process)

    no_hint = {"plant": "no hint"}
    for name in ("SAE-MBDFFN", "MBDNN", "DNN"):
        arms[f"{name}, no hint"] = Arm(network, SIDE_REPEATS, NETWORKS[name] | no_hint)
    for model in ("SVR", "Gaussian process", "boosting"):
        arms[f"{model}, no hint"] = Arm(rival, SIDE_REPEATS, {"model": model} | no_hint)
    arms["SAE-MBDFFN, measured betas"] = Arm(network, SIDE_REPEATS, {"plant": "measured betas"})
    mass_action = {"plant": "mass action"}
    arms["SAE-MBDFFN, mass action"] = Arm(network, SIDE_REPEATS, mass_action)
    process = {"model": "Gaussian process"} | mass_action
    arms["Gaussian process, mass action"] = Arm(rival, SIDE_REPEATS, process)

    for width in sorted(set(WIDTHS) - {64}):
        arms[f"width {width}"] = Arm(network, WIDTH_REPEATS, {"width": width})
    return arms | {name: Arm(network, SEARCH_REPEATS, one) for name, one in SEARCHES.items()}


# Other readings of what the paper leaves open. They are compared on the validation rows alone.
SEARCHES: dict[str, dict[str, Any]] = {
    "dropout inside the trunk": {"dropout_on": "trunk"},
    "dropout in the branches": {"dropout_on": "branches"},
    "ρ 0.2": {"rho": 0.2},
    "β 0": {"beta": 0.0},
    "β 0.01": {"beta": 0.01},
    "40 epochs of pretraining": {"pretrain_epochs": 40},
    "DNN with dropout": NETWORKS["DNN"] | {"dropout": 0.5},
}

STUDY = Study("cascade", _arms())

"""SAEMBDFFN beside Keras's own `fit` and `predict`, on the same network, rows and epochs.

Each fit runs in a new process, so its compilation counts. Importing TensorFlow does not.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reelib.cascade import SAEMBDFFN, VirtualPlant
from reelib.papers.program import backend
from reelib.papers.sae_mbdffn import Architecture
from tools.bench.timing import Row, afresh, seconds

EPOCHS = SAEMBDFFN().epochs


def measure() -> Iterator[Row]:
    plant = VirtualPlant()
    for rows in (200, 1000):
        X = plant.cases(rows)
        y, size = plant.assay(X), f"{rows:,} rows, {EPOCHS} epochs"
        work, ours = "SAEMBDFFN.fit, no pretraining", afresh(_our_fit, X, y)
        yield Row(work, size, "Keras's default fit", ours, keras_default_fit_seconds(X, y), 8)
        peer = "Keras with jit_compile and steps_per_execution"
        yield Row(work, size, peer, ours, afresh(_keras_fit, X, y, True), 3)
    model = SAEMBDFFN(epochs=1, pretrain=False, refuse=False).fit(X, y)
    for rows, size, target in ((1, "one row", 30), (100_000, "100,000 rows", None)):
        cases = X[:1] if rows == 1 else plant.cases(rows)
        ours = seconds(partial(model.predict, cases), 20 if rows == 1 else 2)
        peer_s = keras_predict_seconds(cases, y, rows)
        yield Row("SAEMBDFFN.predict", size, "Keras's predict", ours, peer_s, target)


def keras_default_fit_seconds(X: pd.DataFrame, y: pd.DataFrame) -> float:
    """Keras's default `fit` of the paper's network, without pretraining."""
    return afresh(_keras_fit, X, y, False)


def keras_predict_seconds(X: pd.DataFrame, y: pd.DataFrame, rows: int = 1) -> float:
    """Keras's `predict` for the first rows, once it is warm."""
    model, inputs = _keras_network(X, y)
    model.predict(inputs[:64], verbose=0)
    return seconds(lambda: model.predict(inputs[:rows], verbose=0), 20 if rows == 1 else 2)


def _our_fit(X: pd.DataFrame, y: pd.DataFrame) -> float:
    backend()
    return seconds(lambda: SAEMBDFFN(pretrain=False).fit(X, y))


def _keras_network(X: pd.DataFrame, y: pd.DataFrame) -> tuple[Any, np.ndarray]:
    stages = y.shape[1] // 2
    model = Architecture(X.shape[1], (2,) * stages, stages, 64, 32, 8, True, 0.5).build()
    scaled = ((X - X.mean()) / X.std()).fillna(0).to_numpy("float32")
    return model, np.hstack([scaled, *stages * [scaled[:, :8]]])


def _keras_fit(X: pd.DataFrame, y: pd.DataFrame, tuned: bool) -> float:
    backend()
    # An epoch's steps in one execution is the most that Keras can join.
    options = {"jit_compile": True, "steps_per_execution": -(-int(0.9 * len(X)) // 32)}

    def fit() -> None:
        model, inputs = _keras_network(X, y)
        model.compile("adam", "mse", **(options if tuned else {}))
        model.fit(inputs, y.to_numpy("float32"), epochs=EPOCHS, validation_split=0.1, verbose=0)

    return seconds(fit)

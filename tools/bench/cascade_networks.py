"""SAEMBDFFN beside Keras itself, on the same network, rows and epochs.

Each fit runs in a new process, so its compilation counts. Importing TensorFlow does not. Every
side scores a tenth of the rows after each epoch, and none stops early.
"""

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from reelib.cascade import SAEMBDFFN, VirtualPlant
from reelib.papers.program import backend
from reelib.papers.sae_mbdffn import Architecture
from tools.bench.timing import Row, afresh, seconds

# A fifth of a usual fit, to save the peers time. In a longer one our compilation counts for less.
EPOCHS = 300
BATCH = 32
COMPILED_CALL = "a compiled Keras call"


def measure() -> Iterator[Row]:
    plant = VirtualPlant()
    X = plant.cases(1000)
    y, size = plant.assay(X), f"1,000 rows, {EPOCHS} epochs"
    work, ours = "SAEMBDFFN.fit, no pretraining", afresh(_our_fit, X, y)
    yield Row(work, size, "Keras's default fit", ours, keras_default_fit_seconds(X, y), 8)
    peer = "Keras with tf.data, jit_compile and steps_per_execution"
    yield Row(work, size, peer, ours, afresh(_tuned_keras_fit, X, y), 2)

    model = SAEMBDFFN(epochs=1, pretrain=False, refuse=False).fit(X, y)
    for rows, size in ((1, "one row"), (100_000, "100,000 rows")):
        cases = plant.cases(rows, seed=1)
        ours = seconds(partial(model.predict, cases), 20 if rows == 1 else 2)
        peer_s = keras_predict_seconds(cases, y, rows)
        yield Row("SAEMBDFFN.predict", size, COMPILED_CALL, ours, peer_s)


def keras_default_fit_seconds(X: pd.DataFrame, y: pd.DataFrame) -> float:
    """Keras's default `fit` of the paper's network, without pretraining."""
    return afresh(_default_keras_fit, X, y)


def keras_predict_seconds(X: pd.DataFrame, y: pd.DataFrame, rows: int = 1) -> float:
    """From a table's first rows to the outputs, by a compiled call of the network, once warm."""
    call, table = _compiled_call(X.shape[1], y.shape[1]), X[:rows]
    centre, spread = X.mean().to_numpy(), X.std().fillna(1).to_numpy()

    def predict() -> None:
        call(_with_fused((table[X.columns].to_numpy() - centre) / spread, y.shape[1])).numpy()

    predict()
    return seconds(predict, 20 if rows == 1 else 2)


def _our_fit(X: pd.DataFrame, y: pd.DataFrame) -> float:
    backend()
    return seconds(lambda: SAEMBDFFN(EPOCHS, pretrain=False, patience=None).fit(X, y))


def _default_keras_fit(X: pd.DataFrame, y: pd.DataFrame) -> float:
    backend()

    def fit() -> None:
        model = _keras_network(X.shape[1], y.shape[1])
        model.compile("adam", "mse")
        model.fit(*_arrays(X, y), epochs=EPOCHS, validation_split=0.1, verbose=0)

    return seconds(fit)


def _tuned_keras_fit(X: pd.DataFrame, y: pd.DataFrame) -> float:
    """Most of the default's time goes on restarting its two data pipelines at every epoch.

    So this has one endless pipeline, runs an epoch in one call, and validates by a compiled call.
    """
    tf, keras = backend()

    def fit() -> None:
        model, (inputs, targets) = _keras_network(X.shape[1], y.shape[1]), _arrays(X, y)
        taught = int(0.9 * len(X))
        steps = math.ceil(taught / BATCH)
        rows = tf.data.Dataset.from_tensor_slices((inputs[:taught], targets[:taught]))
        batches = rows.shuffle(taught).repeat().batch(BATCH, drop_remainder=True).prefetch(steps)
        error = tf.function(
            lambda: tf.reduce_mean((model(inputs[taught:]) - targets[taught:]) ** 2)
        )
        validate = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: float(error()))
        model.compile("adam", "mse", jit_compile=True, steps_per_execution=steps)
        settings = {"epochs": EPOCHS, "steps_per_epoch": steps, "shuffle": False, "verbose": 0}
        model.fit(batches, callbacks=[validate], **settings)

    return seconds(fit)


def _keras_network(n_inputs: int, n_outputs: int) -> Any:
    stages = n_outputs // 2
    paper = {"width": 64, "branch_width": 32, "fused_inputs": 8, "dropout": 0.5}
    return Architecture(n_inputs, (2,) * stages, stages, short_connections=True, **paper).build()


@cache
def _compiled_call(n_inputs: int, n_outputs: int) -> Any:
    tf, _ = backend()
    return tf.function(_keras_network(n_inputs, n_outputs), jit_compile=True)


def _arrays(X: pd.DataFrame, y: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    scaled = ((X - X.mean()) / X.std()).fillna(0).to_numpy()
    return _with_fused(scaled, y.shape[1]), y.to_numpy("float32")


def _with_fused(scaled: np.ndarray, n_outputs: int) -> np.ndarray:
    return np.hstack([scaled, *n_outputs // 2 * [scaled[:, :8]]], dtype="float32")

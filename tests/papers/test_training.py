import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

from reelib.papers import training
from reelib.papers.program import backend

RNG = np.random.default_rng(0)
X = RNG.normal(size=(64, 3))
Y = X @ [[1.0, 0.0], [-2.0, 1.0], [0.5, 3.0]] + [1.0, -1.0]


@dataclass(frozen=True)
class Line:
    dropout: float = 0.0

    def build(self):
        _, keras = backend()
        rows = keras.Input((3,))
        return keras.Model(rows, keras.layers.Dense(2)(keras.layers.Dropout(self.dropout)(rows)))


@dataclass(frozen=True)
class TwoLayers:
    def build(self):
        _, keras = backend()
        rows = keras.Input((3,))
        hidden = keras.layers.Dense(4, "tanh", name="first")(rows)
        return keras.Model(rows, keras.layers.Dense(2, name="last")(hidden))


def test_training_follows_keras_own_fit():
    _, keras = backend()
    model, rows = TwoLayers().build(), X
    names = [f"{layer}/{part}" for layer in ("first", "last") for part in ("kernel", "bias")]
    start = dict(zip(names, model.get_weights(), strict=True))
    model.compile(keras.optimizers.Adam(0.01), "mse")
    theirs = model.fit(rows, Y, batch_size=64, epochs=12, verbose=0).history["loss"]
    ours = training.train(
        TwoLayers(), rows, Y, epochs=12, batch_size=64, learning_rate=0.01, start=start
    )
    assert list(ours.history.loss) == pytest.approx([theirs[0], *theirs], rel=1e-4)
    predicted = training.predict(TwoLayers(), ours.weights, rows)
    assert predicted == pytest.approx(model(rows).numpy(), abs=1e-4)


def test_missing_targets_are_left_out():
    gappy = np.where(RNG.random(Y.shape) < 0.4, np.nan, Y)
    fit = training.train(Line(), X, gappy, epochs=300, learning_rate=0.05)
    assert training.predict(Line(), fit.weights, X) == pytest.approx(Y, abs=1e-3)


def test_dropout_shrinks_a_line_as_theory_says():
    # Input dropout at rate p is ridge regression: on white inputs, slopes shrink by 1 - p.
    rows = RNG.normal(size=(9000, 3))
    rates = np.geomspace(0.02, 1e-4, 12)
    fit = training.train(Line(0.25), rows, rows[:, :2], epochs=12, learning_rate=rates)
    slopes = training.predict(Line(0.25), fit.weights, np.eye(3))
    assert slopes == pytest.approx(0.75 * np.eye(3, 2), abs=0.02)


def test_the_best_epoch_on_the_validation_rows_is_kept():
    fit = training.train(Line(), X, Y, epochs=100, learning_rate=0.05, validation=(X, Y / 2))
    assert 0 < fit.best_epoch == fit.history.validation.idxmin() < 100
    error = np.mean((training.predict(Line(), fit.weights, X) - Y / 2) ** 2)
    assert error == pytest.approx(fit.history.validation.min())


def test_training_stops_when_its_patience_runs_out():
    settings = {"epochs": 100, "learning_rate": 0.05, "validation": (X, Y / 2)}
    whole = training.train(Line(), X, Y, **settings)
    stopped = training.train(Line(), X, Y, patience=7, **settings)
    assert stopped.best_epoch == whole.best_epoch == stopped.history.index[-1] - 7


def test_a_seed_decides_the_result_in_any_order_or_thread():
    def losses(seed):
        return list(training.train(Line(0.25), X, Y, epochs=20, seed=seed).history.loss)

    first, second = losses(1), losses(2)
    assert first != second
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(losses, [2, 1, 1, 2])) == [second, first, first, second]


def test_one_build_serves_any_rows_and_epochs():
    traced = []

    @dataclass(frozen=True)
    class Watched:
        def build(self):
            _, keras = backend()
            rows = keras.Input((3,))
            layer = keras.layers.Dense(2, lambda x: traced.append(1) or x)
            return keras.Model(rows, layer(rows))

    training.train(Watched(), X, Y, epochs=1)
    before = len(traced)
    training.train(Watched(), X[:5], Y[:5], epochs=3, seed=4, learning_rate=0.1)
    assert len(traced) == before


@pytest.mark.parametrize(
    "setting",
    [{"epochs": 0}, {"epochs": 2.5}, {"batch_size": 0}, {"patience": 0}, {"learning_rate": -1}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        training.train(Line(), X, Y, **{"epochs": 1} | setting)


def test_a_loss_that_overflows_is_an_error():
    with pytest.raises(ValueError, match="the loss is"):
        training.train(Line(), X * 1e30, Y, epochs=1)


@pytest.mark.parametrize("hidden", [True, False])
def test_only_the_progress_bar_reaches_stderr(hidden, monkeypatch):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    if hidden:
        monkeypatch.setenv("TQDM_DISABLE", "1")
    code = (
        "import sys; from reelib.cascade import SAEMBDFFN; assert 'tensorflow' not in sys.modules;"
        "SAEMBDFFN(2, False).fit([[0], [1], [2]], [0, 1, 2])"
    )
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert said.stderr == "" if hidden else "Training" in said.stderr

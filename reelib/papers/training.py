"""The one loop through which every network trains, and prediction from stored weights."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from tqdm import tqdm

from reelib.outliers import varies
from reelib.papers.program import Network, Weights, backend, program_of

# XLA compiles for fixed sizes, so tables are padded to this many rows, or the next power of two.
_LEAST_ROWS = 8192
# A standardised value is held within this, so that its square fits single precision.
_LARGEST_STANDARDISED = 1e6


@dataclass(frozen=True)
class Scale:
    """Each column's mean and standard deviation in the training rows.

    A column that never varied has a spread of 0. It taught nothing, so it standardises to zero
    whatever its value.

    >>> scale = Scale.of(np.array([[1.0, 5.0], [3.0, 5.0]]))
    >>> scale.standardise(np.array([[4.0, 6.0]]))
    array([[2., 0.]])
    """

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray) -> Self:
        """The scale of these rows. NaN is left out."""
        ends = np.array([np.nanmin(table, axis=0), np.nanmax(table, axis=0)])
        spread = np.where(varies(ends), np.nanstd(table, axis=0), 0)
        return cls(centre=np.nanmean(table, axis=0), spread=spread)

    def standardise(self, table: np.ndarray) -> np.ndarray:
        standardised = (table - self.centre) / np.where(self.spread, self.spread, np.inf)
        return standardised.clip(-_LARGEST_STANDARDISED, _LARGEST_STANDARDISED)

    def restore(self, standardised: np.ndarray) -> np.ndarray:
        return standardised * self.spread + self.centre


@dataclass(frozen=True)
class Trained:
    """The weights kept, as `layer/kernel` and `layer/bias`, and the losses by epoch.

    Epoch 0 of `history` is before training. `loss` is the mean over the epoch's batches, with
    dropout and penalties; `validation` is the plain mean squared error on the validation rows.
    """

    weights: Weights
    history: pd.DataFrame
    best_epoch: int


def train(
    network: Network,
    X: np.ndarray,
    y: np.ndarray,
    *,
    epochs: int,
    batch_size: int = 32,
    learning_rate: float | np.ndarray = 1e-3,
    seed: int | np.random.Generator | None = 0,
    validation: tuple[np.ndarray, np.ndarray] | None = None,
    patience: int | None = None,
    start: Mapping[str, np.ndarray] | None = None,
    progress: str | None = None,
) -> Trained:
    """Minimise the mean squared error, plus any `add_loss` penalties, with Adam.

    Parameters
    ----------
    X, y
        Scaled inputs and targets. A NaN target adds nothing to the loss.
    learning_rate
        One rate, or one for each epoch.
    seed
        Decides the first kernels (Glorot uniform), the order of the rows and the dropout.
    validation
        Inputs and targets that choose the epoch to keep. Without them, the last is kept.
    patience
        Stop once this many epochs have passed with no new low on the validation rows.
    start
        Weights to begin from, for some or all layers.
    progress
        The label of a progress bar, or None for no bar. `TQDM_DISABLE=1` hides every bar.
    """
    check_count("epochs", epochs)
    check_count("batch_size", batch_size)
    if patience is not None:
        check_count("patience", patience)
    if not np.all(np.greater_equal(learning_rate, 0)):
        raise ValueError(f"learning_rate is {learning_rate}; it must be 0 or more")
    tf, _ = backend()
    program, rng = program_of(network), np.random.default_rng(seed)
    steps = math.ceil(len(X) / batch_size)
    room = max(_LEAST_ROWS, 2 ** (steps * batch_size).bit_length())
    tables = [tf.constant(_padded(table, room)) for table in (X, np.reshape(y, (len(X), -1)))]
    batches = np.zeros((room // batch_size, batch_size), np.int32)
    # Epoch 0 only measures the loss.
    rates = np.r_[0, np.broadcast_to(learning_rate, epochs)].astype(np.float32)

    weights = tf.constant(program.flatten(program.draw(rng) | dict(start or {})))
    averages = [tf.zeros_like(weights)] * 2
    best, best_epoch, least_error = weights, 0, np.inf
    losses = []
    hidden: dict[str, Any] = {} if progress else {"disable": True}
    for epoch in tqdm(range(epochs + 1), progress, leave=False, unit="epoch", **hidden):
        # The last batch is filled up from the start of the shuffled rows.
        batches[:steps] = np.resize(rng.permutation(len(X)), (steps, batch_size))
        counts = np.array([steps, max(epoch - 1, 0) * steps, rng.integers(2**31)], np.int32)
        plan = map(tf.constant, (batches, counts, rates[epoch]))
        weights, *new_averages, loss = program.epoch(weights, *averages, *tables, *plan)
        if epoch:
            averages = new_averages
        loss = float(loss)
        if not math.isfinite(loss):
            raise ValueError(f"the loss is {loss} in epoch {epoch}; check the inputs' scaling")
        error = np.nan
        if validation:
            X_held, y_held = validation
            predicted = program.predict(weights, X_held)
            error = float(np.nanmean((predicted - np.reshape(y_held, predicted.shape)) ** 2))
        losses.append((loss, error))
        if not validation or error < least_error:
            best, best_epoch, least_error = weights, epoch, error
        if patience and epoch - best_epoch >= patience:
            break
    history = pd.DataFrame(losses, columns=["loss", "validation"]).rename_axis("epoch")
    return Trained(program.unflatten(best.numpy()), history, best_epoch)


def predict(network: Network, weights: Weights, X: np.ndarray) -> np.ndarray:
    """Run a network with these weights, and without dropout."""
    program = program_of(network)
    return program.predict(program.flatten(weights), X)


def check_count(name: str, count: Any, least: int = 1) -> None:
    """Refuse a setting that is not a whole number of at least `least`."""
    if not isinstance(count, int | np.integer) or count < least:
        raise ValueError(f"{name} is {count!r}; it must be a whole number, {least} or more")


def check_choice(name: str, choice: Any, choices: tuple[str, ...]) -> None:
    """Refuse a setting that is not one of `choices`."""
    if choice not in choices:
        raise ValueError(f"{name} is {choice!r}; choose from {', '.join(choices)}")


def _padded(table: np.ndarray, rows: int) -> np.ndarray:
    padded = np.zeros((rows, *table.shape[1:]), np.float32)
    padded[: len(table)] = table
    return padded

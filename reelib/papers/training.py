"""The one loop through which every network trains, and prediction from stored weights.

Keras defines the networks. Its `fit` spends most of its time between steps on networks this
small, so an epoch here is one XLA program. The program holds no state: weights, rows and random
numbers are its arguments, so one compilation serves every seed, epoch count and thread.
"""

import os
import threading
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from tqdm import tqdm

Weights = dict[str, np.ndarray]

# XLA compiles for fixed sizes, so tables are padded to this many rows, or the next power of two.
_LEAST_ROWS = 8192
_BUILDING = threading.Lock()


class Network(Protocol):
    """A network's shape: a frozen dataclass. Equal shapes share one compilation."""

    def build(self) -> Any:
        """Make the `keras.Model`, with one input and one output of shape (row, target)."""

    def __hash__(self) -> int: ...


class Trained(NamedTuple):
    """The weights kept, as `layer/kernel` and `layer/bias`, and the losses by epoch.

    Epoch 0 of `history` is before training. `loss` is the mean over the epoch's batches, with
    dropout and penalties; `validation` is the plain mean squared error on the validation rows.
    """

    weights: Weights
    history: pd.DataFrame
    best_epoch: int


@cache
def backend() -> tuple[Any, Any]:
    """Import TensorFlow and Keras without their log lines, and return both."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    # A second thread doubles the CPU time of such small steps, and shortens none of them.
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_prefer_vector_width=512")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    import keras
    import tensorflow as tf

    return tf, keras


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
    if not np.all(np.greater_equal(learning_rate, 0)):
        raise ValueError(f"learning_rate is {learning_rate}; it must be 0 or more")
    tf, _ = backend()
    program, rng = _program(network), np.random.default_rng(seed)
    rows, steps = len(X), -(-len(X) // batch_size)
    room = max(_LEAST_ROWS, 1 << (steps * batch_size).bit_length())
    tables = [tf.constant(_padded(table, room)) for table in (X, np.reshape(y, (rows, -1)))]
    rates = [0, *np.broadcast_to(learning_rate, epochs)]
    order = np.zeros((room // batch_size, batch_size), np.int32)

    def run(state: list[Any], epoch: int) -> tuple[list[Any], float]:
        # The last batch is filled up from the start of the shuffled rows.
        order[:steps] = np.resize(rng.permutation(rows), (steps, batch_size))
        counts = np.array([steps, max(epoch - 1, 0) * steps, rng.integers(2**31)], np.int32)
        rate = np.float32(rates[epoch])
        *after, loss = program.epoch(*state, *tables, *map(tf.constant, (order, counts, rate)))
        return after if epoch else state, float(loss)

    first = program.flatten(program.draw(rng) | dict(start or {}))
    state = [tf.constant(vector) for vector in (first, 0 * first, 0 * first)]
    losses, best, best_epoch, least = [], state[0], 0, np.inf
    hidden: dict[str, Any] = {} if progress else {"disable": True}
    for epoch in tqdm(range(epochs + 1), progress, leave=False, unit="epoch", **hidden):
        state, loss = run(state, epoch)
        error = np.nan
        if validation:
            predicted = program.predict(state[0], validation[0])
            error = np.nanmean((predicted - np.reshape(validation[1], predicted.shape)) ** 2)
        if not np.isfinite(loss):
            raise ValueError(f"the loss is {loss} in epoch {epoch}; check the inputs' scaling")
        if not validation or error < least:
            best, best_epoch, least = state[0], epoch, error
        losses.append((loss, float(error)))
        if patience and epoch - best_epoch >= patience:
            break
    history = pd.DataFrame(losses, columns=["loss", "validation"]).rename_axis("epoch")
    return Trained(program.unflatten(best.numpy()), history, best_epoch)


def predict(network: Network, weights: Weights, X: np.ndarray) -> np.ndarray:
    """Run a network with these weights, and without dropout."""
    program = _program(network)
    return program.predict(program.flatten(weights), X)


def check_count(name: str, count: Any, least: int = 1) -> None:
    """Refuse a setting that is not a whole number of at least `least`."""
    if not isinstance(count, int | np.integer) or count < least:
        raise ValueError(f"{name} is {count!r}; it must be a whole number, {least} or more")


def _padded(table: np.ndarray, rows: int) -> np.ndarray:
    padded = np.zeros((rows, *table.shape[1:]), np.float32)
    padded[: len(table)] = table
    return padded


class _Program:
    """A network as pure functions of one flat vector of weights, which keeps Adam to one pass."""

    def __init__(self, network: Network) -> None:
        tf, keras = backend()
        self.model = network.build()
        if self.model.non_trainable_weights:
            raise ValueError("layers with state, such as batch normalisation, cannot be trained")
        # Keras numbers unnamed layers across the whole process; stored names must not vary.
        names = {
            id(weight): f"{layer.name if _named(layer) else place}/{weight.name}"
            for place, layer in enumerate(self.model.layers)
            for weight in layer.weights
        }
        self.built = {names[id(weight)]: weight.numpy() for weight in self.model.weights}
        if len(self.built) < len(names):
            raise ValueError("nested layers cannot be trained; build one flat model")
        self.sizes = [weight.size for weight in self.built.values()]
        self.dropouts = [one for one in self.model.layers if type(one) is keras.layers.Dropout]
        for layer in self.model.layers:
            plain = type(layer) is keras.layers.Conv1D and layer.padding == "same"
            if plain and (*layer.strides, *layer.dilation_rate, layer.groups) == (1, 1, 1):
                layer.call = partial(_convolve, layer)
        self.epoch = _traced_once(tf.function(self._epoch, jit_compile=True, autograph=False))
        shapes = [tf.TensorSpec([sum(self.sizes)]), tf.TensorSpec(self.model.input_shape)]
        self.forward = tf.function(self._forward, autograph=False).get_concrete_function(*shapes)

    def draw(self, rng: np.random.Generator) -> Weights:
        weights = dict(self.built)
        for name, weight in weights.items():
            if weight.ndim > 1:
                limit = np.sqrt(6 / np.prod(weight.shape[:-2]) / sum(weight.shape[-2:]))
                weights[name] = rng.uniform(-limit, limit, weight.shape)
        return weights

    def flatten(self, weights: Weights) -> np.ndarray:
        return np.concatenate([weights[name].ravel() for name in self.built], dtype=np.float32)

    def unflatten(self, flat: np.ndarray) -> Weights:
        pieces = zip(self.built.items(), np.split(flat, np.cumsum(self.sizes)[:-1]), strict=True)
        return {name: piece.reshape(like.shape) for (name, like), piece in pieces}

    def predict(self, flat: Any, X: np.ndarray) -> np.ndarray:
        tf, _ = backend()
        inputs = tf.convert_to_tensor(np.asarray(X, np.float32))
        return self.forward(tf.convert_to_tensor(flat), inputs).numpy().astype(float)

    def _pieces(self, flat: Any) -> list[Any]:
        tf, _ = backend()
        pieces = zip(tf.split(flat, self.sizes), self.built.values(), strict=True)
        return [tf.reshape(piece, like.shape) for piece, like in pieces]

    def _call(self, pieces: list[Any], X: Any, training: bool) -> tuple[Any, list[Any]]:
        _, keras = backend()
        values = list(zip(self.model.weights, pieces, strict=True))
        with keras.StatelessScope(values, collect_losses=True, initialize_variables=False):
            return self.model(X, training=training), self.model.losses

    def _forward(self, flat: Any, X: Any) -> Any:
        return self._call(self._pieces(flat), X, training=False)[0]

    def _epoch(
        self, flat: Any, mean: Any, square: Any, X: Any, y: Any, order: Any, counts: Any, rate: Any
    ) -> list[Any]:
        tf, _ = backend()
        steps, done, key = tf.unstack(counts)

        def step(i: Any, flat: Any, mean: Any, square: Any, total: Any) -> list[Any]:
            for place, layer in enumerate(self.dropouts):
                layer.call = _dropout(layer.rate, key + i * len(self.dropouts) + place)
            rows = tf.gather(order, i)
            targets, pieces = tf.gather(y, rows), self._pieces(flat)
            with tf.GradientTape() as tape:
                tape.watch(pieces)
                predicted, penalties = self._call(pieces, tf.gather(X, rows), training=True)
                miss = tf.where(tf.math.is_nan(targets), 0.0, predicted - targets)
                loss = tf.reduce_mean(miss * miss) + sum(penalties)
            slope = tf.concat([tf.reshape(g, [-1]) for g in tape.gradient(loss, pieces)], 0)
            # Adam, with Keras's constants.
            t = tf.cast(done + i + 1, tf.float32)
            mean += 0.1 * (slope - mean)
            square += 0.001 * (slope * slope - square)
            size = rate * tf.sqrt(1 - 0.999**t) / (1 - 0.9**t)
            return [
                i + 1,
                flat - size * mean / (tf.sqrt(square) + 1e-7),
                mean,
                square,
                total + loss,
            ]

        _, *state, total = tf.while_loop(
            lambda i, *_: i < steps, step, [0, flat, mean, square, 0.0]
        )
        return [*state, total / tf.cast(steps, tf.float32)]


def _named(layer: Any) -> bool:
    kind = type(layer).__name__.lower()
    return layer.name.replace("_", "").rstrip("0123456789") != kind.rstrip("0123456789")


def _dropout(rate: float, key: Any) -> Callable[..., Any]:
    """Dropout whose mask is an integer hash (MurmurHash3's last mix) of the key and the place."""
    tf, _ = backend()

    def mix(bits: Any) -> Any:
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
            bits = (bits ^ tf.bitwise.right_shift(bits, shift)) * np.uint32(factor)
        return bits

    def call(inputs: Any, training: bool = False) -> Any:
        places = np.arange(inputs.shape.num_elements(), dtype=np.uint32).reshape(inputs.shape)
        kept = mix(mix(tf.cast(key, tf.uint32)) + places) >= np.uint32(rate * 2**32)
        return inputs * (tf.cast(kept, tf.float32) / (1 - rate))

    return call


def _convolve(layer: Any, inputs: Any) -> Any:
    """A "same" convolution as one matrix product, which XLA runs much faster on short rows."""
    tf, _ = backend()
    (size, channels, filters), length = layer.kernel.shape, inputs.shape[1]
    padded = tf.pad(inputs, [(0, 0), ((size - 1) // 2, size // 2), (0, 0)])
    windows = tf.concat([padded[:, k : k + length] for k in range(size)], 2)
    product = tf.reshape(windows, (-1, size * channels)) @ tf.reshape(layer.kernel, (-1, filters))
    product += layer.bias if layer.use_bias else 0
    return layer.activation(tf.reshape(product, (-1, length, filters)))


def _traced_once(function: Any) -> Callable[..., Any]:
    traces: dict[tuple, Any] = {}

    def call(*tensors: Any) -> Any:
        shapes = tuple(tensor.shape for tensor in tensors)
        with _BUILDING:
            if shapes not in traces:
                traces[shapes] = function.get_concrete_function(*tensors)
        return traces[shapes](*tensors)

    return call


_programs = cache(_Program)


def _program(network: Network) -> _Program:
    with _BUILDING:
        return _programs(network)

"""A Keras network compiled for speed. Nothing here is particular to either paper.

Keras's `fit` spends most of its time between steps on networks this small, so an epoch here is
one XLA program. The program holds no state: weights, rows and random numbers are its arguments,
so one compilation serves every seed, epoch count and thread.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Protocol

import numpy as np

Weights = dict[str, np.ndarray]

# Adam's constants, as Keras sets them.
BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7
# The shifts and factors of MurmurHash3's last step.
_MURMUR_ROUNDS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35))
_ROWS_AT_ONCE = 4096  # so that the hidden units stay in the cache, which halves a large prediction
# Rows left over from a block are summed in another order, so a row's last digit would depend on its
# place. The rows are padded to whole blocks.
_ROWS_IN_A_BLOCK = 16
_BUILDING = threading.Lock()


class Network(Protocol):
    """A network's shape: a frozen dataclass. Equal shapes share one compilation."""

    def build(self) -> Any:
        """Make the `keras.Model`, with one input and one output of shape (row, target)."""

    def __hash__(self) -> int: ...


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


class Program:
    """A network as pure functions of one flat vector of weights, which keeps Adam to one pass."""

    def __init__(self, network: Network) -> None:
        tf, keras = backend()
        self.model = network.build()
        self.built = _named_weights(self.model)
        self.sizes = [weight.size for weight in self.built.values()]
        self.dropouts = [one for one in self.model.layers if type(one) is keras.layers.Dropout]
        shapes = [tf.TensorSpec([sum(self.sizes)]), tf.TensorSpec(self.model.input_shape)]
        self._forward = tf.function(self._outputs, autograph=False).get_concrete_function(*shapes)
        self._epochs: dict[tuple, Callable] = {}

    def draw(self, rng: np.random.Generator) -> Weights:
        """First weights: Glorot uniform kernels, and the biases as built."""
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
        """The outputs, without dropout."""
        tf, _ = backend()
        weights, outputs = tf.convert_to_tensor(flat), []
        rows = np.zeros((len(X) + -len(X) % _ROWS_IN_A_BLOCK, *X.shape[1:]), np.float32)
        rows[: len(X)] = X
        for batch in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)):
            outputs.append(self._forward(weights, tf.convert_to_tensor(batch)).numpy())
        return np.concatenate(outputs, dtype=float)[: len(X)]

    def epoch(self, *tensors: Any) -> list[Any]:
        """Run `_epoch`, which is compiled once for each size of its arguments."""
        tf, _ = backend()
        shapes = tuple(tensor.shape for tensor in tensors)
        with _BUILDING:
            if shapes not in self._epochs:
                function = tf.function(self._epoch, jit_compile=True, autograph=False)
                with _single_precision():
                    self._epochs[shapes] = function.get_concrete_function(*tensors)
        return self._epochs[shapes](*tensors)

    def _epoch(
        self, flat: Any, mean: Any, square: Any, X: Any, y: Any, order: Any, counts: Any, rate: Any
    ) -> list[Any]:
        """Take Adam's steps. Give the new weights, its two moving averages, and the mean loss.

        `order` has the rows of each batch. `counts` has the number of batches, the number of
        steps taken before, and a random key for the dropout.
        """
        tf, _ = backend()
        steps, steps_before, key = tf.unstack(counts)

        def step(i: Any, flat: Any, mean: Any, square: Any, total: Any) -> list[Any]:
            for place, layer in enumerate(self.dropouts):
                layer.call = _dropout(layer.rate, key + i * len(self.dropouts) + place)
            rows = tf.gather(order, i)
            loss, gradient = self._loss(flat, tf.gather(X, rows), tf.gather(y, rows))
            mean += (1 - BETA_1) * (gradient - mean)
            square += (1 - BETA_2) * (gradient * gradient - square)
            t = tf.cast(steps_before + i + 1, tf.float32)
            size = rate * tf.sqrt(1 - BETA_2**t) / (1 - BETA_1**t)
            flat -= size * mean / (tf.sqrt(square) + EPSILON)
            return [i + 1, flat, mean, square, total + loss]

        start = [0, flat, mean, square, 0.0]
        _, flat, mean, square, total = tf.while_loop(lambda i, *_: i < steps, step, start)
        return [flat, mean, square, total / tf.cast(steps, tf.float32)]

    def _loss(self, flat: Any, X: Any, y: Any) -> tuple[Any, Any]:
        """A batch's mean squared error plus the layers' penalties, and its gradient."""
        tf, _ = backend()
        pieces = self._pieces(flat)
        with tf.GradientTape() as tape:
            tape.watch(pieces)
            predicted, penalties = self._call(pieces, X, training=True)
            miss = tf.where(tf.math.is_nan(y), 0.0, predicted - y)
            loss = tf.reduce_mean(miss * miss) + sum(penalties)
        return loss, tf.concat([tf.reshape(part, [-1]) for part in tape.gradient(loss, pieces)], 0)

    def _outputs(self, flat: Any, X: Any) -> Any:
        predicted, _ = self._call(self._pieces(flat), X, training=False)
        return predicted

    def _pieces(self, flat: Any) -> list[Any]:
        tf, _ = backend()
        pieces = zip(tf.split(flat, self.sizes), self.built.values(), strict=True)
        return [tf.reshape(piece, like.shape) for piece, like in pieces]

    def _call(self, pieces: list[Any], X: Any, training: bool) -> tuple[Any, list[Any]]:
        _, keras = backend()
        values = list(zip(self.model.weights, pieces, strict=True))
        with keras.StatelessScope(values, collect_losses=True, initialize_variables=False):
            return self.model(X, training=training), self.model.losses


_programs = cache(Program)


def program_of(network: Network) -> Program:
    """The one program of this shape."""
    with _BUILDING, _single_precision():
        return _programs(network)


@contextmanager
def _single_precision() -> Iterator[None]:
    """Build in float32, whatever the user's `keras.json` or session asks of other networks."""
    config = backend()[1].config
    floatx, policy = config.floatx(), config.dtype_policy()
    config.set_floatx("float32")
    config.set_dtype_policy("float32")
    try:
        yield
    finally:
        config.set_floatx(floatx)
        config.set_dtype_policy(policy)


def _named_weights(model: Any) -> Weights:
    """The weights as `layer/kernel` and `layer/bias`, in Keras's order."""
    if model.non_trainable_weights:
        raise ValueError("layers with state, such as batch normalisation, cannot be trained")
    # Keras numbers unnamed layers across the whole process; stored names must not vary.
    names = {
        id(weight): f"{layer.name if _has_own_name(layer) else place}/{weight.name}"
        for place, layer in enumerate(model.layers)
        for weight in layer.weights
    }
    weights = {names[id(weight)]: weight.numpy() for weight in model.weights}
    if len(weights) < len(names):
        raise ValueError("nested layers cannot be trained; build one flat model")
    return weights


def _has_own_name(layer: Any) -> bool:
    kind = type(layer).__name__.lower()
    return layer.name.replace("_", "").rstrip("0123456789") != kind.rstrip("0123456789")


def _dropout(rate: float, key: Any) -> Callable[..., Any]:
    """Dropout whose mask is an integer hash of the key and the place, so that it has no state."""
    tf, _ = backend()

    def mix(bits: Any) -> Any:
        for shift, factor in _MURMUR_ROUNDS:
            bits = (bits ^ tf.bitwise.right_shift(bits, shift)) * np.uint32(factor)
        return bits

    def call(inputs: Any, training: bool = False) -> Any:
        places = np.arange(inputs.shape.num_elements(), dtype=np.uint32).reshape(inputs.shape)
        kept = mix(mix(tf.cast(key, tf.uint32)) + places) >= np.uint32(rate * 2**32)
        return inputs * (tf.cast(kept, tf.float32) / (1 - rate))

    return call

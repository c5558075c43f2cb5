"""MRAB-CNN against the same pipeline written with OpenCV, scikit-image, scikit-learn and Keras.

The peer uses each library at its defaults. Its `RFECV` makes one five-fold search, where ours
makes the paper's four (24 folds). Both sides' times include compiling, and exclude imports.
"""

import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from skimage.feature import graycomatrix, graycoprops
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import RFECV
from sklearn.preprocessing import scale

from book.kit import samples
from reelib.papers import program
from reelib.papers.mrab_cnn import LEAST_FEATURES
from reelib.papers.program import backend
from reelib.photo import MRABCNN, VirtualBench
from tools.bench.timing import Row, seconds

PROPERTIES = ["ASM", "contrast", "entropy", "homogeneity", "mean", "variance", "correlation"]
PHOTO_PEER = "OpenCV, scikit-image and a compiled Keras call"


def peer_features(path: str | Path) -> np.ndarray:
    image = cv2.imread(str(path))
    saturation = cv2.cvtColor(image, cv2.COLOR_BGR2HSV)[..., 1]
    _, liquid = cv2.threshold(saturation, 0, 255, cv2.THRESH_OTSU)
    x, y, width, height = cv2.boundingRect(liquid)
    top, left = max(0, y + height // 2 - 64), max(0, x + width // 2 - 64)
    square = cv2.medianBlur(image[top : top + 128, left : left + 128], 5)
    colour = [
        cv2.mean(cv2.cvtColor(square, to))[:3] for to in (cv2.COLOR_BGR2HSV, cv2.COLOR_BGR2YUV)
    ]
    grey = cv2.cvtColor(square, cv2.COLOR_BGR2GRAY)
    p = graycomatrix(grey, [1], np.radians([0, 45, 90, 135]), symmetric=True, normed=True)
    autocorrelation = np.tensordot(np.outer(np.arange(256), np.arange(256)), p).mean()
    return np.r_[*colour, [graycoprops(p, name).mean() for name in PROPERTIES], autocorrelation]


def peer_network(n_features: int) -> Any:
    """MRAB-CNN from Keras's stock layers."""
    _, keras = backend()
    layers = keras.layers
    conv = partial(layers.Conv1D, padding="same", activation="relu")

    def attend(h: Any) -> Any:
        pooled = layers.GlobalAveragePooling1D(keepdims=True)(h)
        return h * layers.Dense(h.shape[-1], "softmax")(pooled)

    inputs = keras.Input((n_features, 1))
    x = fused = attend(conv(8, 1)(inputs) + conv(8, 3)(inputs))
    for channels in (16, 32, 64):
        x = conv(channels, 3)(x)
        x = layers.ReLU()(attend(conv(channels, 3)(conv(channels, 3)(x))) + x)
    x = layers.concatenate([layers.GlobalAveragePooling1D()(x), layers.Flatten()(fused)])
    network = keras.Model(inputs, layers.Dense(1)(layers.Dense(256, "relu")(x)))
    network.compile(keras.optimizers.Adam(5e-4), "mse")
    return network


def peer_fit(table: pd.DataFrame, epochs: int) -> None:
    x = scale(np.c_[[peer_features(path) for path in table.photo], table.stage])
    y = scale(table.nd_percent)
    x = RFECV(RandomForestRegressor(), min_features_to_select=LEAST_FEATURES).fit_transform(x, y)
    peer_network(x.shape[1]).fit(x[..., None], y, batch_size=2, epochs=epochs, verbose=0)


@cache
def _reader() -> Any:
    """A compiled call. For one row, Keras's `predict` takes a hundred times as long."""
    tf, _ = backend()
    signature = [tf.TensorSpec((1, LEAST_FEATURES, 1))]
    return tf.function(peer_network(LEAST_FEATURES), input_signature=signature, jit_compile=True)


def peer_reading_seconds(photo_path: str | Path) -> float:
    """One photo, file to reading, by OpenCV, scikit-image and a compiled call, once warm."""

    def read() -> None:
        _reader()(peer_features(photo_path)[None, :LEAST_FEATURES, None].astype("float32")).numpy()

    return seconds(read, repeats=8)


def measure() -> Iterator[Row]:
    backend()
    for count, epochs in ((63, 350), (300, 50)):
        table = samples.photographed(count)
        model = MRABCNN(epochs=epochs)
        program._programs.cache_clear()  # so that each fit compiles
        yield Row(
            "MRABCNN.fit, from the files",
            f"{count} photos, {epochs} epochs",
            "scikit-image, RFECV and Keras",
            seconds(partial(model.fit, table, table.nd_percent)),
            seconds(partial(peer_fit, table, epochs)),
            target=5,
        )
    for size, target in (((640, 480), 3), ((4000, 3000), 3)):
        with tempfile.TemporaryDirectory() as folder:
            photo = VirtualBench(size=size).photograph(table[:1], folder)
            yield Row(
                "MRABCNN, one photo from file to reading",
                "{} × {} JPEG".format(*size),
                PHOTO_PEER,
                seconds(partial(model.predict, photo), repeats=8),
                peer_reading_seconds(photo.photo.iloc[0]),
                target,
            )
            if size == (4000, 3000):
                yield Row(
                    "MRABCNN, a 12-megapixel photo",
                    "4000 × 3000 JPEG",
                    "decoding it with OpenCV",
                    seconds(partial(model.predict, photo), repeats=8),
                    seconds(partial(cv2.imread, photo.photo.iloc[0]), repeats=8),
                    target=0.5,
                )

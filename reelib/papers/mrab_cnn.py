"""MRAB-CNN: the photo paper's network, and its whole pipeline from the image file on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from reelib.estimator import Answer, Model
from reelib.papers import training
from reelib.papers.features import COLOUR, TEXTURE, hue_cut, liquid_features, unwrap_hue
from reelib.photo import screening
from reelib.photo.decoding import Box, Photo, measure_photos
from reelib.photo.regions import find_liquid

LEAST_PHOTOS = 5
# A forest often stops at two features: it cannot use those that only correct the others, for
# concentration or brightness. The network can.
LEAST_FEATURES = len(COLOUR)
MAX_UNITS = 7


@dataclass(frozen=True)
class Architecture:
    """The paper's networks, as settings of one builder. The defaults give MRAB-CNN (§4.3, §5.2).

    `global_residual=False` gives RAB-CNN, and `convolution=False` the DNN of five layers of 64.
    `attention=False` leaves every channel's weight at one.
    """

    n_features: int
    units: int = 3
    attention: bool = True
    global_residual: bool = True
    convolution: bool = True
    fusion: str = "add"

    def build(self) -> Any:
        """Make the `keras.Model`."""
        _, keras = training.backend()
        layers, ops = keras.layers, keras.ops

        def convolve(x: Any, channels: int, name: str) -> Any:
            # Conv1D(channels, 3, padding="same") as a matrix product, which trains 6 times faster.
            padded = ops.pad(x, [[0, 0], [1, 1], [0, 0]])
            windows = ops.concatenate([padded[:, k : k + x.shape[1]] for k in range(3)], -1)
            return layers.Dense(channels, "relu", name=name)(windows)

        def attend(h: Any, name: str) -> Any:
            if not self.attention:
                return h
            return h * layers.Dense(h.shape[-1], "softmax", name=name)(ops.mean(h, 1))[:, None]

        x = inputs = keras.Input((self.n_features,))
        if self.convolution:
            x = ops.expand_dims(x, -1)
            narrow, wide = layers.Dense(8, "relu", name="narrow")(x), convolve(x, 8, "wide")
            x = narrow + wide if self.fusion == "add" else ops.concatenate([narrow, wide], 1)
            x = fused = attend(x, "fusion_attention")
            for n in range(1, self.units + 1):
                x = convolve(x, 8 * 2**n, f"unit{n}_entry")
                h = convolve(x, x.shape[-1], f"unit{n}_first")
                h = convolve(h, x.shape[-1], f"unit{n}_second")
                x = ops.relu(attend(h, f"unit{n}_attention") + x)
            x = ops.mean(x, 1)
            if self.global_residual:
                x = ops.concatenate([x, layers.Flatten()(fused)], -1)
        for n, width in enumerate([256] if self.convolution else [64] * 5, 1):
            x = layers.Dense(width, "relu", name=f"hidden{n}")(x)
        return keras.Model(inputs, layers.Dense(1, name="content")(x))


def measure(photos: pd.DataFrame) -> pd.DataFrame:
    """Measure each photo: the 14 features, `stage` if given, and what `screening` looks at.

    A photo that cannot be measured has NaN, and the reason in the column `fault`.
    """

    def one(photo: Photo, box: Box | None) -> dict[str, float]:
        region = find_liquid(photo, box)
        return liquid_features(photo.rgb, region.box) | screening.observe(photo, region)

    rows, faults = measure_photos(photos, one)
    names = COLOUR + TEXTURE + screening.COLUMNS
    table = pd.DataFrame([row or {} for row in rows], photos.index, names, dtype=float)
    if "stage" in photos:
        stage = pd.to_numeric(photos["stage"], errors="coerce")
        table["stage"] = stage.to_numpy(float, na_value=np.nan)
    table["fault"] = faults
    return table


class MRABCNN(Model):
    """The photo paper's soft sensor: features of a photo, RF-RFECV, and a 1-D attention network.

    `X` is a DataFrame with a `photo` column. Boxes (`x`, `y`, `width`, `height`) are optional, and
    so is `stage`, which is a candidate feature if every assayed row has one. `y` is one target in
    any unit. The model reads raw colours, so it holds only for the lamp, exposure and camera that
    it was fitted with, and with `stage` only while the profile stays where it was.

    Parameters
    ----------
    epochs, batch_size, learning_rate
        Adam's settings, from §5.3 of the paper. The rate falls to zero along half a cosine.
    features
        The network's inputs, in order, or None to choose six or more by RF-RFECV.
    units, attention, global_residual, convolution
        The `Architecture`.
    refuse
        Refuse a photo with no liquid, under another lamp, or far from the colours or stages that
        were fitted. In `fit`, no liquid, or a lamp unlike the other photos', is an error.

    Attributes
    ----------
    features_ : list of str
        The inputs, most important first.
    history_ : DataFrame
        The mean squared error of the standardised target, by epoch.
    """

    def __init__(
        self,
        epochs: int = 350,
        batch_size: int = 2,
        learning_rate: float = 5e-4,
        features: Sequence[str] | None = None,
        units: int = 3,
        attention: bool = True,
        global_residual: bool = True,
        convolution: bool = True,
        refuse: bool = True,
        random_state: int | None = 0,
        fusion: str = "add",
    ) -> None:
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate
        self.features, self.units, self.attention = features, units, attention
        self.global_residual, self.convolution = global_residual, convolution
        self.refuse, self.random_state, self.fusion = refuse, random_state, fusion

    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        """Measure the photos, choose and scale the features, and train the network.

        Here and in `predict`, `X` may also be `measure`'s table, which saves reading photos twice.
        """
        targets = self._take_targets(X, y).exact
        if targets.shape[1] != 1:
            raise ValueError(f"y has the columns {self.outputs_}; fit one model for each")
        if self.units not in range(1, MAX_UNITS + 1):
            raise ValueError(f"units is {self.units!r}; it must be from 1 to {MAX_UNITS}")
        assayed = ~np.isnan(targets[:, 0])
        target = targets[assayed, 0]
        if len(target) < LEAST_PHOTOS or np.ptp(target) == 0:
            raise ValueError(
                f"there are {len(target)} assayed photos with {len(set(target))} different values; "
                f"at least {LEAST_PHOTOS} photos are needed, and their assays must differ"
            )
        table = _measured(X[assayed] if isinstance(X, pd.DataFrame) else X)
        _stop_at(table.index, table["fault"].tolist())
        if self.refuse:
            _stop_at(table.index, screening.strays(table, blank=target == 0))
        self.seen_, self.hue_cut_ = screening.learn(table), hue_cut(table["h"].to_numpy())
        table["h"] = unwrap_hue(table["h"], self.hue_cut_)
        self.features_ = self._choose(table.filter(COLOUR + TEXTURE + ["stage"]), target)
        x = table[self.features_].to_numpy()
        self.range_ = np.array([x.min(axis=0), x.max(axis=0)])
        self.x_scale_ = np.array([x.mean(axis=0), np.where(np.ptp(x, axis=0), x.std(axis=0), 1)])
        self.y_scale_ = np.array([target.mean(), target.std()])
        self.weights_, self.history_, _ = training.train(
            self._architecture(),
            (x - self.x_scale_[0]) / self.x_scale_[1],
            (target - self.y_scale_[0]) / self.y_scale_[1],
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate
            * np.cos(np.pi / 2 * np.arange(self.epochs) / self.epochs) ** 2,
            seed=self.random_state,
            progress="MRAB-CNN",
        )
        return self

    def _choose(self, table: pd.DataFrame, target: np.ndarray) -> list[str]:
        table = table.loc[:, np.isfinite(table).all()]
        if self.features is None:
            from reelib.papers.selection import rf_rfecv  # predicting needs no numba

            seed = self.random_state
            return rf_rfecv(table, target, min_features=LEAST_FEATURES, random_state=seed).chosen
        if not len(self.features) or not set(self.features) <= set(table):
            raise ValueError(f"features is {self.features!r}; choose from {list(table)}")
        return list(self.features)

    def _architecture(self) -> Architecture:
        settings = self.units, self.attention, self.global_residual, self.convolution, self.fusion
        return Architecture(len(self.features_), *settings)

    def _answer(self, X: pd.DataFrame) -> Answer:
        table = _measured(X)
        if "stage" in self.features_ and "stage" not in table:
            raise ValueError("this model uses the stage number; give X a `stage` column")
        table["h"] = unwrap_hue(table["h"], self.hue_cut_)
        x, (low, high) = table[self.features_].to_numpy(), self.range_
        doubts = screening.doubts(self.seen_, table)
        if "stage" in self.features_:
            j = self.features_.index("stage")
            for i in np.flatnonzero(~(abs(x[:, j] - (low + high)[j] / 2) <= (high - low)[j] + 1)):
                doubts[i] = (
                    f"stage is {X['stage'].iloc[i]}; give one near {low[j]:g} to {high[j]:g}"
                )
        # A large bubble can throw a texture statistic anywhere, as a grey liquid can the hue.
        slack = np.where(np.equal(self.features_, "h"), (high - low) / 4, np.inf)
        slack[np.isin(self.features_, TEXTURE)] = 0
        x = x.clip(low - slack, high + slack)
        scaled = (x - self.x_scale_[0]) / self.x_scale_[1]
        usable, values = np.isfinite(scaled).all(axis=1), np.full((len(x), 1), np.nan)
        if usable.any():
            output = training.predict(self._architecture(), self.weights_, scaled[usable])
            values[usable] = self.y_scale_[0] + self.y_scale_[1] * output
        return Answer(values, [a or b for a, b in zip(table["fault"], doubts, strict=True)])


def _measured(X: pd.DataFrame) -> pd.DataFrame:
    done = isinstance(X, pd.DataFrame) and "photo" not in X and "fault" in X
    return X.copy() if done else measure(X)


def _stop_at(rows: pd.Index, reasons: list[str]) -> None:
    bad = [f"row {row}: {why}" for row, why in zip(rows, reasons, strict=True) if why]
    if bad:
        raise ValueError(f"{len(bad)} of {len(rows)} photos cannot be fitted; {bad[0]}")

"""MRAB-CNN: the photo paper's network, and its whole pipeline from the image file on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from reelib.estimator import Answer, Model, all_or_nothing, integer_seed
from reelib.io.state import from_plain, to_plain
from reelib.papers import format_1, screening, training
from reelib.papers.features import COLOUR, TEXTURE, hue_cut, liquid_features, unwrap_hue
from reelib.papers.program import backend
from reelib.papers.training import Scale
from reelib.photo.decoding import Box, Photo, measure_photos
from reelib.photo.regions import find_liquid

LEAST_PHOTOS = 5  # assumed: the fewest that give the check on colours a spread
# A forest often stops at two features: it cannot use those that only correct the others, for
# concentration or brightness. The network can.
LEAST_FEATURES = len(COLOUR)
MAX_UNITS = 7  # each unit has four times the weights of the one before; seven have 14 million
FUSIONS = ("add", "concatenate")
POOLINGS = ("global", "pairs")
# §4.3 and §5.2 to §5.3 of the paper.
FIRST_CHANNELS = 8
DENSE_WIDTHS = [256]
DNN_WIDTHS = [64] * 5
# A hue may pass its training range by this share of that range before it is held. Assumed.
HUE_SLACK = 0.25


@dataclass(frozen=True)
class Architecture:
    """The paper's networks, as settings of one builder. The defaults give MRAB-CNN (§4.3, §5.2).

    `global_residual=False` gives RAB-CNN, and `convolution=False` the DNN of five layers of 64.
    `attention=False` leaves every channel's weight at one. `fusion` says how the first two
    convolutions are joined: "add", or "concatenate" along the positions. `pooling` says whether
    the last unit is averaged over all positions ("global"), or over neighbouring "pairs".
    """

    n_features: int
    units: int = 3
    attention: bool = True
    global_residual: bool = True
    convolution: bool = True
    fusion: str = "add"
    pooling: str = "global"

    def build(self) -> Any:
        """Make the `keras.Model`."""
        _, keras = backend()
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

        def flatten(x: Any) -> Any:
            # Keras's Flatten would order the values by the user's keras.json.
            return ops.reshape(x, (-1, x.shape[1] * x.shape[2]))

        def pool(x: Any) -> Any:
            if self.pooling == "global" or x.shape[1] == 1:
                return ops.mean(x, 1)
            return flatten((x[:, :-1:2] + x[:, 1::2]) / 2)

        x = inputs = keras.Input((self.n_features,))
        if self.convolution:
            x = ops.expand_dims(x, -1)
            narrow = layers.Dense(FIRST_CHANNELS, "relu", name="narrow")(x)
            wide = convolve(x, FIRST_CHANNELS, "wide")
            x = narrow + wide if self.fusion == "add" else ops.concatenate([narrow, wide], 1)
            x = fused = attend(x, "fusion_attention")
            for n in range(1, self.units + 1):
                x = convolve(x, FIRST_CHANNELS * 2**n, f"unit{n}_entry")
                h = convolve(x, x.shape[-1], f"unit{n}_first")
                h = convolve(h, x.shape[-1], f"unit{n}_second")
                x = ops.relu(attend(h, f"unit{n}_attention") + x)
            x = pool(x)
            if self.global_residual:
                x = ops.concatenate([x, flatten(fused)], -1)
        for n, width in enumerate(DENSE_WIDTHS if self.convolution else DNN_WIDTHS, 1):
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
    columns = {
        name: np.array([row[name] if row else np.nan for row in rows], float) for name in names
    }
    if "stage" in photos:
        stage = pd.to_numeric(photos["stage"], errors="coerce")
        columns["stage"] = stage.to_numpy(float, na_value=np.nan)
    return pd.DataFrame(columns | {"fault": faults}, photos.index)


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
    units, attention, global_residual, convolution, fusion, pooling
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

    takes_many_outputs = False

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
        random_state: int | np.random.RandomState | None = 0,
        fusion: str = "add",
        pooling: str = "global",
    ) -> None:
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate
        self.features, self.units, self.attention = features, units, attention
        self.global_residual, self.convolution = global_residual, convolution
        self.refuse, self.random_state = refuse, random_state
        self.fusion, self.pooling = fusion, pooling

    @all_or_nothing
    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        """Measure the photos, choose and scale the features, and train the network.

        Here and in `predict`, `X` may also be `measure`'s table, which saves reading photos twice.
        """
        if self.units not in range(1, MAX_UNITS + 1):
            raise ValueError(f"units is {self.units!r}; it must be from 1 to {MAX_UNITS}")
        training.check_choice("fusion", self.fusion, FUSIONS)
        training.check_choice("pooling", self.pooling, POOLINGS)
        training.check_count("epochs", self.epochs)
        targets = self._take_targets(X, y).exact
        if targets.shape[1] != 1:
            raise ValueError(f"y has the columns {self.outputs_}; fit one model for each")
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

        seed = integer_seed(self.random_state)
        self.colours_, self.hue_cut_ = (
            screening.FittedColours.of(table),
            hue_cut(table["h"].to_numpy()),
        )
        table = table.assign(h=unwrap_hue(table["h"], self.hue_cut_))
        self.features_ = self._choose(table.filter(COLOUR + TEXTURE + ["stage"]), target, seed)
        x = table[self.features_].to_numpy()
        self.low_, self.high_ = x.min(axis=0), x.max(axis=0)
        self.feature_scale_, self.target_scale_ = Scale.of(x), Scale.of(target[:, None])
        self.architecture_ = Architecture(
            n_features=len(self.features_),
            units=int(self.units),
            attention=bool(self.attention),
            global_residual=bool(self.global_residual),
            convolution=bool(self.convolution),
            fusion=self.fusion,
            pooling=self.pooling,
        )
        half_cosine = np.cos(np.pi / 2 * np.arange(self.epochs) / self.epochs) ** 2
        trained = training.train(
            self.architecture_,
            self.feature_scale_.standardise(x),
            self.target_scale_.standardise(target[:, None]),
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate * half_cosine,
            seed=seed,
            progress="MRAB-CNN",
        )
        self.weights_, self.history_ = trained.weights, trained.history
        return self

    def to_state(self) -> dict[str, Any]:
        """All that `fit` learned.

        - `outputs`, `flat`: the target's name, and whether `y` had one dimension.
        - `features`, `low`, `high`: the network's inputs in order, and their training range.
        - `hue_cut`: where the circle of hues is cut, in degrees.
        - `feature_scale`, `target_scale`: the means and standard deviations.
        - `colours`: the region that the training photos' colours cover, for refusals.
        - `architecture`, `weights`: the network's shape, and each layer's kernel and bias.
        - `history`: the loss by epoch.
        """
        return {
            "outputs": self.outputs_,
            "flat": self.flat_,
            "features": self.features_,
            "low": self.low_,
            "high": self.high_,
            "hue_cut": self.hue_cut_,
            "feature_scale": to_plain(self.feature_scale_),
            "target_scale": to_plain(self.target_scale_),
            "colours": to_plain(self.colours_),
            "architecture": to_plain(self.architecture_),
            "weights": self.weights_,
            "history": self.history_,
        }

    @classmethod
    def from_state(cls, parameters: dict[str, Any], state: dict[str, Any]) -> Self:
        """The fitted model with these parameters and the state of `to_state`."""
        model = cls(**parameters)
        model.outputs_, model.flat_ = state["outputs"], state["flat"]
        model.features_, model.hue_cut_ = state["features"], state["hue_cut"]
        model.low_, model.high_ = state["low"], state["high"]
        model.feature_scale_ = from_plain(Scale, state["feature_scale"])
        model.target_scale_ = from_plain(Scale, state["target_scale"])
        model.colours_ = from_plain(screening.FittedColours, state["colours"])
        model.architecture_ = from_plain(Architecture, state["architecture"])
        model.weights_, model.history_ = state["weights"], state["history"]
        return model

    from_format_1 = staticmethod(format_1.mrab_cnn)

    def _choose(self, table: pd.DataFrame, target: np.ndarray, seed: int) -> list[str]:
        table = table.loc[:, np.isfinite(table).all()]
        if self.features is None:
            from reelib.papers.selection import rf_rfecv  # predicting needs no numba

            return rf_rfecv(table, target, min_features=LEAST_FEATURES, random_state=seed).chosen
        if not len(self.features) or not set(self.features) <= set(table):
            raise ValueError(f"features is {self.features!r}; choose from {list(table)}")
        return list(self.features)

    def _answer(self, X: pd.DataFrame) -> Answer:
        table = _measured(X)
        doubts = self.colours_.doubts(table)
        if "stage" in self.features_:
            if "stage" not in table:
                raise ValueError("this model uses the stage number; give X a `stage` column")
            j = self.features_.index("stage")
            low, high = self.low_[j], self.high_[j]
            # Near is within half the range's width, and one stage, of either end.
            near = abs(table["stage"].to_numpy() - (low + high) / 2) <= high - low + 1
            for i in np.flatnonzero(~near):
                doubts[i] = f"stage is {X['stage'].iloc[i]}; give one near {low:g} to {high:g}"
        x = self.feature_scale_.standardise(self._held_in_range(table))
        usable, values = np.isfinite(x).all(axis=1), np.full((len(x), 1), np.nan)
        if usable.any():
            output = training.predict(self.architecture_, self.weights_, x[usable])
            values[usable] = self.target_scale_.restore(output)
        faults = table["fault"].tolist()
        return Answer(values, [fault or why for fault, why in zip(faults, doubts, strict=True)])

    def _held_in_range(self, table: pd.DataFrame) -> np.ndarray:
        """The features. A large bubble can throw texture anywhere, as a grey liquid can the hue."""
        x = np.column_stack([table[name].to_numpy(float) for name in self.features_])
        for j, name in enumerate(self.features_):
            low, high = self.low_[j], self.high_[j]
            if name == "h":
                slack = HUE_SLACK * (high - low)
                x[:, j] = unwrap_hue(x[:, j], self.hue_cut_).clip(low - slack, high + slack)
            elif name in TEXTURE:
                x[:, j] = x[:, j].clip(low, high)
        return x


def _measured(X: pd.DataFrame) -> pd.DataFrame:
    done = isinstance(X, pd.DataFrame) and "photo" not in X and "fault" in X
    return X if done else measure(X)


def _stop_at(rows: pd.Index, reasons: list[str]) -> None:
    bad = [f"row {row}: {why}" for row, why in zip(rows, reasons, strict=True) if why]
    if bad:
        raise ValueError(f"{len(bad)} of {len(rows)} photos cannot be fitted; {bad[0]}")

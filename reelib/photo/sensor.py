"""`ColorSensor`: the content of a solution, from the light that passes through it."""

import copy
import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special
from sklearn.utils.validation import check_is_fitted

from reelib.estimator import Answer, IntervalModel
from reelib.photo import calibration, optics
from reelib.photo.optics import Light

MIN_SAMPLES, MAX_SAMPLES = 5, 2000
FAR = 5.0  # standard deviations from the standards' colours at which a photo is refused

CLIPPED = "the photo is clipped at full brightness; shorten the exposure or dim the lamp"
DARK = "the photo is too dark; check the lamp, or lengthen the exposure"
EMPTY = "no liquid was found, or the cuvette is empty; fill it, or give the liquid's box"
NO_PANEL = "no lit panel shows around the liquid, as it did in the standards; frame it as they were"
LAMP = (
    "the photo was taken under another light or white balance than the standards; restore it, or "
    "recalibrate on five standards under the new light"
)
ODD = (
    "no mixture of the standards has this colour: the liquid is turbid or contaminated, or the "
    "lamp has changed; let it settle or filter it, or recalibrate under the new light"
)
OUTSIDE = (
    "the colour is outside the standards' range: the liquid is stronger, weaker or turbid, or the "
    "lamp has changed; add standards like it, filter it, or recalibrate under the new light"
)


class ColorSensor(IntervalModel):
    """Read one quantity from photos of a solution, calibrated on assayed photos.

    It finds the liquid and the lit panel, and measures the transmittance T = I / I₀ of red, green
    and blue in linear light, with I₀ carried across the liquid from the panel around it. A
    Gaussian process, or a straight line if that does as well, maps log T to the content. With no
    panel in view it uses log I, and the lamp must then be steady.

    Parameters
    ----------
    refuse
        Refuse a photo that is clipped, too dark, empty, turbid or under another light. If False,
        every photo that can be measured is answered.

    Notes
    -----
    `X` is a DataFrame with a `photo` column of paths and, optionally, a box around the liquid
    (`x`, `y`, `width`, `height`). In `fit`, photos that share a `sample` are averaged, and 5 to
    2,000 samples are needed; a few dozen is typical. No other column is used.

    Examples
    --------
    >>> import tempfile
    >>> from reelib.photo import VirtualBench
    >>> samples = pd.DataFrame({"nd_percent": [*range(5, 100, 3), 60]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     photos = VirtualBench().photograph(samples, folder)
    ...     sensor = ColorSensor().fit(photos[:-1], photos["nd_percent"][:-1])
    ...     sensor.predict(photos[-1:]).round()
    array([60.])
    """

    def __init__(self, refuse: bool = True) -> None:
        self.refuse = refuse

    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        """Calibrate. A photo that is unusable, or far from its assay, is left out with a warning."""
        X, assays, light = _standards(X, self._take_targets(X, y).exact)
        lit = ~np.isnan(light.panel[:, 0]) & ~light.panel_clipped
        options = []
        for self.against_panel_ in [True, False] if lit.mean() > 0.5 else [False]:
            self._learn_scene(light)
            faults = self._faults(light)
            shared = (faults == "") & (lit | (lit.mean() <= 0.5))
            colours, values, _ = _by_sample(X, self._colours(light), assays, shared, faults)
            reader = calibration.best_reader(colours, values)
            # The panel also guards against drift that the standards may not show.
            options.append(reader["cost"] - (5 + 0.1 * len(values)) * self.against_panel_)
        self.against_panel_ = len(options) == 2 and options[0] < options[1]
        self._learn_scene(light)
        faults, seen = self._faults(light), self._colours(light)
        while True:
            colours, values, group = _by_sample(X, seen, assays, faults == "", faults)
            self.calibration_ = calibration.calibrate(
                colours, calibration.best_reader(colours, values)
            )
            misses = np.abs(self.calibration_["reader"]["misses"])
            wild = misses.max() > max(4, 12 * np.median(misses))
            if not wild or (faults != "").mean() > 0.1:
                break
            faults[group == misses.argmax()] = (
                "its assay is far from what its colour says; check it"
            )
        _warn_left_out(X, faults)
        self.samples_ = len(values)
        # The standards are means of their photos; a new reading comes from one photo.
        readings = pd.Series(calibration.estimate(self.calibration_, seen[group >= 0]).value)
        repeats = readings.groupby(group[group >= 0])
        self.photo_variance_ = float(repeats.var(ddof=0).mean())
        return self

    def recalibrate(self, standards: pd.DataFrame, y: Any) -> Self:
        """Give a new sensor for a changed lamp or camera, from three or more standards under it.

        Five that span the range are usually enough. The colours are corrected, not the readings,
        and the intervals widen by what the standards leave unknown.
        """
        check_is_fitted(self)
        new = copy.copy(self)
        standards, assays, light = _standards(standards, new._take_targets(standards, y).exact)
        new.outputs_, new.flat_ = self.outputs_, self.flat_
        new._learn_scene(light)
        faults = new._faults(light)
        colours, values, _ = _by_sample(
            standards, new._colours(light), assays, faults == "", faults, fewest=3
        )
        _warn_left_out(standards, faults)
        new.tint_spread_ = np.maximum(new.tint_spread_, self.tint_spread_)
        new.calibration_ = calibration.remap(self.calibration_, colours, values)
        return new

    def draw(self, X: pd.DataFrame, columns: int = 4) -> list[Any]:
        """Draw each photo, with the liquid that is averaged in orange and the panel in blue."""
        from reelib.photo.drawing import draw

        return draw(X, columns=columns)

    def _answer(self, X: pd.DataFrame) -> Answer:
        light, unread = optics.measure_table(X)
        colours, faults = self._colours(light), self._faults(light)
        value, variance, distances = calibration.estimate(self.calibration_, colours)
        far = np.abs(distances) > np.array([3, FAR, FAR]) * _t(0.9999, self.samples_) / 3.9
        tint = np.abs(_tint(light) - self.tint_) > FAR * self.tint_spread_
        clear = (np.ptp(colours[:, :3], axis=1) < 0.03) & self.against_panel_
        doubts = np.select(
            [
                faults != "",
                tint.any(axis=1),
                far.any(axis=1) & (clear | (light.alone > self.alone_)),
            ],
            [faults, LAMP, EMPTY],
            np.select([far[:, :2].any(axis=1), far[:, 2]], [OUTSIDE, ODD], ""),
        )

        def bounds(coverage: float) -> tuple[np.ndarray, np.ndarray]:
            half = _t((1 + coverage) / 2, self.samples_) * np.sqrt(variance + self.photo_variance_)
            return (value - half)[:, None], (value + half)[:, None]

        reasons = [first or str(second) for first, second in zip(unread, doubts, strict=True)]
        return Answer(value[:, None], reasons, bounds)

    def _learn_scene(self, light: Light) -> None:
        """Remember how the standards were lit and framed."""
        panels = light.panel[~np.isnan(light.panel[:, 0])]
        self.alone_ = bool(light.alone.mean() > 0.5)
        self.panel_, self.tint_, self.tint_spread_ = np.zeros(3), np.zeros(2), np.full(2, 1e9)
        self.brightness_ = float(np.quantile(light.liquid.max(axis=1), 0.1))
        if self.against_panel_ and len(panels):
            tints = np.diff(panels)
            self.panel_, self.tint_ = np.median(panels, axis=0), np.median(tints, axis=0)
            usual = np.quantile(np.abs(tints - self.tint_), 0.85, axis=0) / 1.44
            self.tint_spread_ = np.hypot(usual, 0.01)

    def _colours(self, light: Light) -> np.ndarray:
        seen = ~np.isnan(light.panel) & self.against_panel_
        panel = np.where(seen, light.panel, self.panel_)
        return np.c_[light.liquid - panel, panel.mean(axis=1), panel[:, 0] - panel[:, 2]]

    def _faults(self, light: Light) -> np.ndarray:
        """What is wrong with each photo, whatever its colour."""
        missing = np.isnan(light.panel[:, 0]) & self.against_panel_
        dim = light.liquid.max(axis=1) < self.brightness_ - np.log(3)
        dim_panel = light.panel.max(axis=1) < self.panel_.max() - np.log(4)
        checks = {
            CLIPPED: light.liquid_clipped | light.panel_clipped & self.against_panel_,
            DARK: dim & missing | dim_panel & self.against_panel_ | dim & self._unlit(light),
            EMPTY: light.alone & (np.ptp(light.liquid - self.panel_, axis=1) < 0.05) & missing,
            NO_PANEL: missing,
        }
        return np.select(list(checks.values()), list(checks), "").astype(object)

    def _unlit(self, light: Light) -> np.ndarray:
        return (light.liquid.max(axis=1) < np.log(0.02)) & (not self.against_panel_)


def _tint(light: Light) -> np.ndarray:
    return np.diff(light.panel)


def _t(probability: float, samples: int) -> float:
    """Student's quantile. The curve and its kernel use up about two thirds of the samples' worth."""
    return float(special.stdtrit(max(4, samples / 3), probability))


def _standards(X: pd.DataFrame, y: np.ndarray) -> tuple[pd.DataFrame, np.ndarray, Light]:
    """The assayed rows, their assays and their light."""
    if y.shape[1] != 1:
        raise ValueError(f"y has {y.shape[1]} columns; a sensor reads one quantity")
    taken = ~np.isnan(y[:, 0])
    X = pd.DataFrame(X)[taken]
    samples = X["sample"].nunique() + X["sample"].isna().sum() if "sample" in X else len(X)
    if samples > MAX_SAMPLES:
        raise ValueError(f"there are {samples:,} samples; a sensor takes at most {MAX_SAMPLES:,}")
    light, unread = optics.measure_table(X)
    for label, why in zip(X.index, unread, strict=True):
        if why:
            raise ValueError(f"row {label}, column photo: {why}")
    return X, y[taken, 0], light


def _by_sample(
    X: pd.DataFrame,
    colours: np.ndarray,
    y: np.ndarray,
    good: np.ndarray,
    faults: np.ndarray,
    fewest: int = MIN_SAMPLES,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sample's mean colour and assay, and each row's sample (-1 if it is left out)."""
    names = pd.factorize(X["sample"].replace("", None))[0] if "sample" in X else np.full(len(X), -1)
    first = np.arange(len(X))
    for row in np.flatnonzero(good):
        # Unnamed photos of one colour with one assay are repeats too.
        twins = (y == y[row]) & (np.abs(colours[:, :3] - colours[row, :3]).max(axis=1) < 0.02)
        same = (names == names[row]) & good & (twins | (names[row] >= 0))
        first[row] = first[same.argmax()]
    group = pd.factorize(np.where(good, first, np.nan))[0]
    if group.max(initial=-1) + 1 < fewest:
        cause = next((f"; row {X.index[k]}: {why}" for k, why in enumerate(faults) if why), "")
        found = group.max(initial=-1) + 1
        raise ValueError(f"{fewest} usable samples are needed, and there are {found}{cause}")
    means = pd.DataFrame(np.c_[colours, y][good]).groupby(group[good]).mean().to_numpy()
    return means[:, :-1], means[:, -1], group


def _warn_left_out(X: pd.DataFrame, faults: np.ndarray) -> None:
    notes = [f"Row {label}: {why}." for label, why in zip(X.index, faults, strict=True) if why]
    if notes:
        message = f"{len(notes)} of {len(X)} photos left out of the calibration. "
        warnings.warn(message + " ".join(notes[:5]), stacklevel=3)

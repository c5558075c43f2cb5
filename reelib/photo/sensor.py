"""`ColorSensor`: the content of a solution, from the light that passes through it."""

import copy
import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from reelib.estimator import Answer, IntervalModel
from reelib.photo import calibration, optics
from reelib.photo.optics import Light

MIN_SAMPLES, MAX_SAMPLES = 5, 2000
Scene = dict[str, Any]

CLIPPED = "the photo is clipped at full brightness; shorten the exposure or dim the lamp"
DARK = "the photo is too dark; check the lamp, or lengthen the exposure"
EMPTY = "no liquid stands out from the panel; if the cuvette is not empty, give the liquid's box"
MISFIT = "its assay is far from what its colour says; check the assay and the photo"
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
    2,000 samples are needed; a few dozen is typical. No other column is used. A photo in another
    format or JPEG quality than the standards is read with a wider interval.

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
        """Calibrate. An unusable photo, or one far from its assay, is left out with a warning."""
        X, assays, light = _standards(X, self._take_targets(X, y).exact)
        self.scene_ = _scene(light, _panel_helps(X, assays, light))
        colours, faults = _colours(self.scene_, light), _faults(self.scene_, light)
        while True:
            means, values, group = _by_sample(X, colours, assays, faults)
            wild = calibration.wild_assay(means, values)
            if wild is None or (faults == MISFIT).mean() > 0.1:
                break
            faults[group == wild] = MISFIT
        _warn_left_out(X, faults)
        self.calibration_, self.samples_ = calibration.calibrate(means, values), len(values)
        # The standards are means of their photos, and a new reading comes from one photo.
        readings = pd.Series(calibration.estimate(self.calibration_, colours[group >= 0]).value)
        self.photo_variance_ = float(readings.groupby(group[group >= 0]).var(ddof=0).mean())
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
        new.scene_ = _scene(light, self.scene_["lit"]) | {"tints": self.scene_["tints"]}
        colours, faults = _colours(new.scene_, light), _faults(new.scene_, light)
        means, values, _ = _by_sample(standards, colours, assays, faults, fewest=3)
        _warn_left_out(standards, faults)
        new.calibration_ = calibration.remap(self.calibration_, means, values)
        return new

    def draw(self, X: pd.DataFrame, columns: int = 4) -> list[Any]:
        """Draw each photo, with the liquid that is averaged in orange and the panel in blue."""
        from reelib.photo.drawing import draw

        return draw(X, columns=columns)

    def _answer(self, X: pd.DataFrame) -> Answer:
        scene, (light, unread) = self.scene_, optics.measure_table(X)
        colours, faults = _colours(scene, light), _faults(scene, light)
        recoded = ~np.isin(light.coding, scene["codings"])
        estimate = calibration.estimate(self.calibration_, colours, recoded)
        value, variance, off_track, off_surface = estimate
        clear = (np.ptp(colours[:, :3], axis=1) < 0.03) | (light.alone > scene["alone"])
        checks = {
            LAMP: (np.abs(np.diff(light.panel - scene["panel"])) > scene["tints"]).any(axis=1),
            EMPTY: clear & (np.maximum(off_track, off_surface) > 1),
            ODD: off_surface > 1,
            OUTSIDE: off_track > 1,
        }
        doubts = np.select(list(checks.values()), list(checks), "").tolist()

        def bounds(coverage: float) -> tuple[np.ndarray, np.ndarray]:
            quantile = calibration.student((1 + coverage) / 2, self.samples_)
            # The kernel was fitted to the standards too, which makes its variance a little low.
            half = quantile * np.sqrt(variance * (1 + 5 / self.samples_) + self.photo_variance_)
            return (value - half)[:, None], (value + half)[:, None]

        reasons = [a or b or c for a, b, c in zip(unread, faults, doubts, strict=True)]
        return Answer(value[:, None], reasons, bounds)


def _scene(light: Light, lit: bool) -> Scene:
    """How the standards were lit and framed. `tints` is how far the panel's colour may stray."""
    panels = light.panel[~np.isnan(light.panel[:, 0])]
    panel, tints = np.zeros(3), np.full(2, 99.0)
    if lit and len(panels):
        panel = np.median(panels, axis=0)
        tints = np.hypot(3.5 * np.quantile(np.abs(np.diff(panels - panel)), 0.85, axis=0), 0.04)
    return {
        **{"lit": lit, "panel": panel, "tints": tints, "alone": bool(light.alone.mean() > 0.5)},
        "dimmest": float(np.quantile(light.liquid.max(axis=1), 0.1)),
        "codings": np.unique(light.coding).tolist(),
    }


def _colours(scene: Scene, light: Light) -> np.ndarray:
    panel = np.where(~np.isnan(light.panel) & scene["lit"], light.panel, scene["panel"])
    return np.c_[light.liquid - panel, panel.mean(axis=1), panel[:, 0] - panel[:, 2]]


def _faults(scene: Scene, light: Light) -> np.ndarray:
    """What is wrong with each photo, whatever the liquid's colour."""
    lit, missing = scene["lit"], np.isnan(light.panel[:, 0])
    dim = light.liquid.max(axis=1) < scene["dimmest"] - np.log(3)
    dim_panel = light.panel.max(axis=1) < scene["panel"].max() - np.log(3)
    checks = {
        CLIPPED: light.liquid_clipped | (light.panel_clipped & lit),
        DARK: np.where(lit & ~missing, dim_panel, dim),
        EMPTY: lit & missing & light.alone,
        NO_PANEL: lit & missing,
    }
    return np.select(list(checks.values()), list(checks), "").astype(object)


def _panel_helps(X: pd.DataFrame, y: np.ndarray, light: Light) -> bool:
    """Whether to measure against the backdrop: yes, unless the standards clearly read worse so."""
    scenes = _scene(light, True), _scene(light, False)
    faults = _faults(scenes[0], light)
    if (faults == "").mean() <= 0.5:
        return False
    fits = [_by_sample(X, _colours(scene, light), y, faults)[:2] for scene in scenes]
    with_panel, without = (calibration.best_reader(*fit)["cost"] for fit in fits)
    return bool(with_panel < without + 1 + 0.15 * len(fits[0][1]))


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
    faults: np.ndarray,
    fewest: int = MIN_SAMPLES,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sample's mean colour and assay, and each row's sample (-1 if it is left out)."""
    names = pd.factorize(X["sample"].replace("", None))[0] if "sample" in X else np.full(len(X), -1)
    first, good = np.arange(len(X)), faults == ""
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

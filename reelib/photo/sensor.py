"""`ColorSensor`: the contents of a sample, from its colour in a photo."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from reelib.estimator import Answer, IntervalModel, all_or_nothing, one_thread
from reelib.io.assays import read_assays
from reelib.io.state import from_plain, to_plain
from reelib.photo import migration, refusals, rig
from reelib.photo.boxes import as_box, placed
from reelib.photo.calibration import Calibration, Estimate
from reelib.photo.decoding import Box, Photo, remembering
from reelib.photo.limits import Limits, natural_limits
from reelib.photo.optics import Light, Photometer, UsedPixels
from reelib.photo.scene import Scene
from reelib.photo.standards import Standards, check_assays, check_table

VISIBLE_SHADOW = 0.02  # the depth from which a shadow is named as the cause of a refusal


class ColorSensor(IntervalModel):
    """Read one or more quantities from photos of a sample, calibrated on assayed photos.

    It measures the transmittance T = I / I₀ of red, green and blue in linear light. I₀ comes from
    a reference card, or a lit panel around the sample, or the pale things near it; with none in
    view the lamp must be steady. An average of straight lines and Gaussian processes maps the
    colour to each target. With no box, `fit` finds the sample as the thing whose colour follows
    the assay, or else stops and asks for one.

    Parameters
    ----------
    refuse
        Refuse a photo that is clipped, too dark, empty, turbid, under another light or far from
        the standards. If False, every photo that can be measured is answered.
    box
        (x, y, width, height) of the sample in every photo, in pixels of the upright photo from its
        top left. For a rack, a dict of such boxes by name; each row names one in a `box` column.
    reference
        The box of a white or grey card that is in every photo.
    limits
        (low, high), or a dict of them by target, that no reading may pass. By default a per cent
        lies from 0 to 100, a fraction from 0 to 1, a pH from 0 to 14, and any other target with no
        negative assay is at least 0.

    Attributes
    ----------
    samples_ : int
        The samples that were used, for the target that has most.
    left_out_ : DataFrame
        The `row`, `target` ("" for the whole photo) and `reason` of each standard left out.
    method_ : str
        Where the sample is measured and against what, in sentences.
    limits_ : ndarray
        The low and high limit of each target.

    Notes
    -----
    `X` is a DataFrame with a `photo` column of paths and, optionally, each row's own box (`x`,
    `y`, `width`, `height`). `y` may have several columns, with gaps. In `fit`, photos that share a
    `sample` are averaged, and 5 to 2,000 samples are needed; a few dozen is typical. A photo in
    another format or JPEG quality than the standards is read with a wider interval.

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

    def __init__(
        self,
        refuse: bool = True,
        *,
        box: Box | Mapping[str, Box] | None = None,
        reference: Box | None = None,
        limits: Limits = None,
    ) -> None:
        self.refuse = refuse
        self.box = box
        self.reference = reference
        self.limits = limits

    @all_or_nothing
    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        """Calibrate. An unusable photo, or one far from its assay, is left out with a warning."""
        photos, assays = self._assayed(X, self._take_targets(X, y).exact)
        self._check_targets(assays)
        targets = list(zip(self.outputs_, assays.T, strict=True))
        self.limits_ = np.array([natural_limits(*target, self.limits) for target in targets])
        with remembering():
            found = one_thread(rig.set_up)(photos, assays, self._card())
        self.photometer_, self.scene_ = found.photometer, found.scene
        self.method_ = rig.describe(found.photometer, found.scene, found.light.boxed.all())
        colours, faults = found.scene.colours(found.light), found.scene.faults(found.light)
        self.calibrations_: list[Calibration] = []
        reasons = {"": faults}
        for (name, values), limits in zip(targets, self.limits_, strict=True):
            with self._naming(name):
                standards = Standards(photos, colours, values, faults)
                calibration, mistyped = one_thread(standards.calibrate)(limits)
            self.calibrations_.append(calibration)
            reasons[name] = np.where(mistyped, refusals.MISFIT, "")
        self.left_out_ = _left_out(photos, reasons, stacklevel=4)
        return self

    @property
    def samples_(self) -> int:
        """The samples that were used, for the target that has most."""
        return max(calibration.n_samples for calibration in self.calibrations_)

    def recalibrate(self, standards: pd.DataFrame, y: Any) -> Self:
        """Give a new sensor for a changed lamp or camera, from three or more standards under it.

        Five that span the range are usually enough. The colours are corrected, not the readings,
        and the intervals widen by what the standards leave unknown. `y` needs every target.
        """
        check_is_fitted(self)
        photos, assays = self._assayed(standards, self._every_target(standards, y))
        light, old = rig.measure_standards(self._photometer(), photos), self.scene_
        if old.white and np.isnan(light.panel).all():
            raise ValueError(f"row {photos.index[0]}: {refusals.NO_PANEL}")
        scene = Scene.of(light, bool(old.white), old.on_panel).as_tolerant_as(old)
        colours, faults = scene.colours(light), scene.faults(light)
        new = copy.copy(self)
        new.scene_, new.calibrations_ = scene, []
        targets = zip(self.outputs_, assays.T, self.calibrations_, strict=True)
        for name, values, calibration in targets:
            with self._naming(name):
                relit = Standards(photos, colours, values, faults)
                new.calibrations_.append(one_thread(relit.recalibrate)(calibration))
        new.left_out_ = _left_out(photos, {"": faults}, stacklevel=3)
        return new

    def map_regions[T](
        self, X: pd.DataFrame, function: Callable[[Photo, UsedPixels], T]
    ) -> tuple[list[T | None], list[str]]:
        """Call `function(photo, used)` with the pixels that are averaged in each row's photo.

        Returns each row's result and "", or None and why its photo cannot be measured.
        """
        fitted = hasattr(self, "photometer_")
        photometer = self._photometer() if fitted else Photometer(card=self._card())

        def call(photo: Photo, used: UsedPixels, _: Light) -> T:
            if fitted and not self.scene_.white:
                used = replace(used, reference=np.zeros_like(used.reference))
            return function(photo, used)

        return photometer.map(self._placed(X), call)

    def draw(self, X: pd.DataFrame, columns: int = 4) -> list[Any]:
        """Draw each photo, with the sample that is averaged in orange and its white in blue."""
        from reelib.photo.drawing import draw

        return draw(X, sensor=self, columns=columns)

    def to_state(self) -> dict[str, Any]:
        """What a model file holds.

        `outputs` names the targets, and `flat` says that `y` was one-dimensional. `limits`,
        `method` and `left_out` are the attributes of those names. `photometer`, `scene` and
        `calibrations`, one for each target, hold the fields of `optics.Photometer`, `scene.Scene`
        and `calibration.Calibration`.
        """
        return {
            "outputs": self.outputs_,
            "flat": self.flat_,
            "limits": self.limits_,
            "method": self.method_,
            "left_out": self.left_out_,
            "photometer": to_plain(self.photometer_),
            "scene": to_plain(self.scene_),
            "calibrations": to_plain(self.calibrations_),
        }

    @classmethod
    def from_state(cls, parameters: dict[str, Any], state: dict[str, Any]) -> Self:
        """The fitted sensor with these parameters and this state."""
        sensor = cls(**parameters)
        sensor.outputs_, sensor.flat_ = state["outputs"], state["flat"]
        sensor.limits_, sensor.method_ = state["limits"], state["method"]
        sensor.left_out_ = state["left_out"]
        sensor.photometer_ = from_plain(Photometer, state["photometer"])
        sensor.scene_ = from_plain(Scene, state["scene"])
        sensor.calibrations_ = [from_plain(Calibration, one) for one in state["calibrations"]]
        return sensor

    from_format_1 = staticmethod(migration.from_format_1)

    def _answer(self, X: pd.DataFrame) -> Answer:
        scene, (light, unread) = self.scene_, self._photometer().measure_table(self._placed(X))
        colours, shading = scene.colours(light), scene.shading(light)
        recoded = ~np.isin(light.coding, scene.codings)
        estimates = [one.estimate(colours, recoded, shading) for one in self.calibrations_]
        values = np.column_stack([estimate.value for estimate in estimates])
        scales = np.column_stack([estimate.scale for estimate in estimates])
        low, high = self.limits_.T
        values = values.clip(low, high)

        def bounds(coverage: float) -> tuple[np.ndarray, np.ndarray]:
            half = scales * [one.quantile((1 + coverage) / 2) for one in self.calibrations_]
            return (values - half).clip(low, high), (values + half).clip(low, high)

        lamp = np.where(scene.relit(light), refusals.LAMP, "")
        notes = zip(unread, scene.faults(light), lamp, self._causes(light, estimates), strict=True)
        return Answer(values, [str(next(filter(None, row), "")) for row in notes], bounds)

    def _causes(self, light: Light, estimates: list[Estimate]) -> np.ndarray:
        """Why each colour is unlike the standards', or ""."""
        causes = np.full(len(light.liquid), "", dtype=object)
        unlike = np.any([estimate.unlike_standards for estimate in estimates], axis=0)
        if unlike.any():
            # The target with the least scatter about its track says most about the strength.
            best = np.argmin([calibration.gamut.widest for calibration in self.calibrations_])
            gamut, seen = self.calibrations_[best].gamut, estimates[best]
            causes[unlike] = gamut.causes(seen.transmittance[unlike], seen.dimming[unlike])
            shadowed = light.on_panel & (self.scene_.shading(light) > VISIBLE_SHADOW)
            causes[unlike & shadowed] = refusals.UNEVEN
            causes[unlike & self.scene_.looks_empty(light)] = refusals.EMPTY
        return causes

    def _card(self) -> Box | None:
        return None if self.reference is None else as_box(self.reference)

    def _photometer(self) -> Photometer:
        """The fitted photometer, with the card where `reference` now says that it is."""
        if bool(self._card()) != bool(self.photometer_.card):
            fitted = "with" if self.photometer_.card else "without"
            raise ValueError(f"the sensor was fitted {fitted} a reference card; fit it again")
        return replace(self.photometer_, card=self._card())

    def _placed(self, X: pd.DataFrame) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame) or "photo" not in X:
            raise ValueError("the photos must be a DataFrame with a `photo` column of image paths")
        return placed(X, self.box)

    def _assayed(self, X: pd.DataFrame, assays: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        """The rows that have an assay, with their boxes filled in."""
        taken = ~np.isnan(assays).all(axis=1)
        if not taken.any():
            raise ValueError("y holds no assay that is a number; a sensor cannot use bounds")
        photos = self._placed(pd.DataFrame(X)[taken])
        check_table(photos, assays[taken])
        return photos, assays[taken]

    def _check_targets(self, assays: np.ndarray) -> None:
        for name, values in zip(self.outputs_, assays.T, strict=True):
            with self._naming(name):
                check_assays(values)
        if isinstance(self.limits, Mapping) and (unknown := set(self.limits) - set(self.outputs_)):
            raise ValueError(f"limits names {sorted(unknown)}; the targets are {self.outputs_}")

    def _every_target(self, X: pd.DataFrame, y: Any) -> np.ndarray:
        """The assays of `y`, with their columns in the order of the targets."""
        assays = read_assays(y)
        if len(assays.values) != len(X):
            raise ValueError(f"X has {len(X)} rows and y has {len(assays.values)}")
        positions = self._positions(assays.names)
        if len(positions) < len(self.outputs_):
            raise ValueError(f"y needs a column for each of {', '.join(self.outputs_)}")
        return assays.exact[:, np.argsort(positions)]

    @contextmanager
    def _naming(self, target: str) -> Iterator[None]:
        """Where there are several targets, say which one an error is about."""
        try:
            yield
        except ValueError as error:
            if len(self.outputs_) == 1:
                raise
            raise ValueError(f"{target}: {error}") from None


def _left_out(
    photos: pd.DataFrame, reasons: dict[str, np.ndarray], stacklevel: int
) -> pd.DataFrame:
    """List the standards that have a reason under any target, and warn of them."""
    found = [
        (position, target, str(why[position]))
        for target, why in reasons.items()
        for position in np.flatnonzero(why != "")
    ]
    table = pd.DataFrame(sorted(found), columns=["row", "target", "reason"], dtype=object)
    count = table["row"].nunique()
    table["row"] = photos.index[table["row"].to_numpy(int)].to_numpy(object)
    if count:
        notes = " ".join(f"Row {one.row}: {one.reason}." for one in table[:5].itertuples())
        message = f"{count} of {len(photos)} photos left out of the calibration. {notes}"
        warnings.warn(message, stacklevel=stacklevel)
    return table

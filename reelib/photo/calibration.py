"""One target's calibration: the reading of a colour, its interval, and whether to refuse it.

A colour a little unlike the standards is read with a wider interval, by as much as haze, a shadow
or stray light of that size would move the reading. Only a colour far from them is refused.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from reelib.photo.colours import RESOLUTION, Colours, slopes
from reelib.photo.curve import Curve
from reelib.photo.gamut import Gamut
from reelib.photo.lamp_map import LampMap

RECODING = 0.0045  # rounding to whole levels, in log light at mid-grey: 2.2 / 140 / √12

# The rest were set by trial on the virtual bench, a plate of dyes and two sets of pH strips.
KERNEL_SAMPLES = 5  # tuning the kernel makes the variance low by about this many samples in n
SURFACE_PROBABILITY = 0.9998  # that a good photo is not higher above the surface than the limit
TRACK_ROOM, TRACK_ROOM_OF_FEW = 1.3, 10  # the limit in `widest`s: the first, plus the second over n
LEAST_TRACK_LIMIT = 10 * RESOLUTION
WHITE_MARGIN = 0.5  # share of the standards' range of white by which a photo's may pass it
LEAST_RISE = 0.3  # a fault is taken to show off the surface by at least this share of its size


@dataclass(frozen=True)
class Tolerances:
    """When an interval widens, and when a photo is refused. They are saved with the sensor.

    `resolution` is the least height off the surface that can be seen. From `suspect_height`
    standard deviations up, a height is put down to a fault. To be refused, a colour must be off
    the surface by enough to move the reading `least_harm` standard deviations, or off the track by
    `least_departure` of the track's length and `track_deviations` of its uncertainty. Each unit
    beyond the standards' assays adds `extrapolation` to the standard deviation, and `off_track`
    scales the like for a colour beyond their scatter about the track.
    """

    resolution: float = RESOLUTION / 2
    suspect_height: float = 1.3
    least_harm: float = 4.0
    least_departure: float = 0.25
    track_deviations: float = 3.0
    extrapolation: float = 0.15
    off_track: float = 0.3


@dataclass(frozen=True, eq=False)
class Estimate:
    """By row: the content, the scale of its Student's distribution, and whether to refuse it.

    `transmittance` is the colour that was read, after any new lamp's map.
    """

    value: np.ndarray
    scale: np.ndarray
    unlike_standards: np.ndarray
    transmittance: np.ndarray


@dataclass(frozen=True, eq=False)
class Calibration:
    """A curve and its gamut, from `n_samples` standards whose assays span `assay_range`.

    `inflation` multiplies the curve's variance, and `photo_variance` is that between photos of one
    sample. A photo's white is moved by `white_shift` and held to `white_range`, so that the curve
    is never carried far along it. `lamp_map` is None until the sensor is recalibrated.
    """

    curve: Curve
    gamut: Gamut
    n_samples: int
    assay_range: np.ndarray
    inflation: float
    white_range: np.ndarray
    white_shift: np.ndarray
    photo_variance: float = 0.0
    lamp_map: LampMap | None = None
    tolerances: Tolerances = Tolerances()

    @classmethod
    def fit(cls, colours: Colours, y: np.ndarray) -> Self:
        """Calibrate on each sample's mean colour."""
        curve = Curve.fit(colours, y)
        likeliest = curve.members[curve.weights.argmax()]
        margin = WHITE_MARGIN * np.ptp(colours.white, axis=0)
        whites = [colours.white.min(axis=0) - margin, colours.white.max(axis=0) + margin]
        return cls(
            curve=curve,
            gamut=Gamut.fit(colours, y, white_matters=likeliest.view == "with white"),
            n_samples=len(y),
            assay_range=np.array([y.min(), y.max()]),
            inflation=max(1 + KERNEL_SAMPLES / len(y), curve.overconfidence(y)),
            white_range=np.array(whites),
            white_shift=np.zeros(3),
        )

    def relit(self, colours: Colours, y: np.ndarray) -> Self:
        """This calibration under the lamp of these standards."""
        shift = self.white_range.mean(axis=0) - colours.white.mean(axis=0)
        shifted = replace(self, white_shift=shift)
        lamp_map = LampMap.fit(self.curve, self.gamut, shifted._held(colours), y)
        return replace(shifted, lamp_map=lamp_map)

    def quantile(self, probability: float) -> float:
        """Student's quantile, with few degrees of freedom since the kernel is fitted as well."""
        return float(special.stdtrit(max(4, self.n_samples / 3), probability))

    def estimate(self, colours: Colours, recoded: np.ndarray, shading: np.ndarray) -> Estimate:
        """Read colours.

        A photo that is `recoded` was saved in another way than the standards, and so is rounded
        differently. `shading` is the depth of any shadow seen on its panel.
        """
        gamut, tolerances = self.gamut, self.tolerances
        colours, blur = self._held(colours), recoded[:, None, None] * RECODING**2 * np.eye(3)
        if self.lamp_map:
            colours, covariance = self.lamp_map.apply(gamut, colours)
            blur = blur + covariance
        value, variance = self.curve.predict(colours)
        gradient, normal = slopes(self.curve.mean, colours), slopes(gamut.height, colours)
        variance += np.einsum("nc,ncd,nd->n", gradient, blur, gradient)
        variance = self.inflation * variance + self.photo_variance
        steepness, grey_slope = np.linalg.norm(gradient, axis=1), np.abs(gradient.sum(axis=1))

        height = np.abs(gamut.height(colours))
        height_variance = gamut.height_variance(colours) + tolerances.resolution**2
        height_variance += np.einsum("nc,ncd,nd->n", normal, blur, normal)
        deviations = height / np.sqrt(height_variance)
        # Haze and shadow dim all three channels alike, and only a part of that shows as height.
        dimming = height / np.maximum(np.abs(normal.sum(axis=1)), LEAST_RISE)
        suspicion = np.clip(deviations - tolerances.suspect_height, 0, 1)
        off_surface = deviations > self.quantile(SURFACE_PROBABILITY)
        off_surface &= steepness * dimming >= tolerances.least_harm * np.sqrt(variance)

        usual = gamut.usual(value)
        distance = np.linalg.norm(colours.transmittance - usual, axis=1)
        scatter = gamut.widest * gamut.reach(usual)
        off_track = distance > self._track_limit(value, scatter, blur)

        beyond = value - value.clip(*self.assay_range)
        variance += suspicion * (grey_slope * dimming) ** 2 + (grey_slope * shading) ** 2
        variance += (tolerances.off_track * steepness * np.maximum(distance - scatter, 0)) ** 2
        variance += (tolerances.extrapolation * beyond) ** 2
        return Estimate(value, np.sqrt(variance), off_surface | off_track, colours.transmittance)

    def _track_limit(self, value: np.ndarray, scatter: np.ndarray, blur: np.ndarray) -> np.ndarray:
        """The farthest from the track that a good photo should be."""
        tolerances = self.tolerances
        variance = ((TRACK_ROOM + TRACK_ROOM_OF_FEW / self.n_samples) * scatter) ** 2
        variance += 3**2 * blur.trace(axis1=1, axis2=2) + LEAST_TRACK_LIMIT**2
        variance += tolerances.track_deviations**2 * self.gamut.usual_variance(value)
        length = np.linalg.norm(np.diff(self.gamut.usual(self.assay_range), axis=0))
        return np.maximum(np.sqrt(variance), tolerances.least_departure * length)

    def _held(self, colours: Colours) -> Colours:
        white = (colours.white + self.white_shift).clip(*self.white_range)
        return Colours(colours.transmittance, white)

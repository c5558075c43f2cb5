"""One target's calibration: the reading of a colour, its interval, and whether to refuse it.

A colour a little unlike the standards is read with a wider interval, by as much as haze, a shadow
or stray light of that size would move the reading. Only a colour far from them is refused.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from reelib.photo.colours import RESOLUTION, Colours, slopes
from reelib.photo.curve import Curve
from reelib.photo.gamut import Gamut
from reelib.photo.lamp_map import LampMap

RECODING = 0.0045  # rounding to whole levels, in log light at mid-grey: 2.2 / 140 / √12

# The rest were set by trial on the virtual bench, a plate of dyes and two sets of pH strips.
KERNEL_SAMPLES = 5  # tuning the kernel makes the variance low by about this many samples in n
SAME_ASSAY, SAME_COLOUR = 0.002, 0.1  # shares of their ranges within which standards are repeats
SURFACE_PROBABILITY = 0.9998  # that a good photo is not higher above the surface than the limit
TRACK_ROOM, TRACK_ROOM_OF_FEW = 1.3, 10  # the limit in `widest`s: the first, plus the second over n
LEAST_TRACK_LIMIT = 10 * RESOLUTION
WHITE_MARGIN = 0.5  # share of the standards' range of white by which a photo's may pass it
FAULT_ROOM = 1.5  # haze is bluer than grey, and shows less off the surface for the harm it does
LEAST_RISE = 0.3  # a fault is taken to show off the surface by at least this share of its size


@dataclass(frozen=True)
class Tolerances:
    """When an interval widens, and when a photo is refused. They are saved with the sensor.

    Attributes
    ----------
    resolution, suspect_height
        The least height off the surface that can be seen, and the standard deviations from which
        a height is put down to a fault and widens the interval.
    sparseness, least_harm
        To be refused for its height, a colour must be clear of a surface whose variance may grow
        by `sparseness` / n between standards, and by enough to move the reading `least_harm`
        standard deviations.
    least_departure, track_deviations
        To be refused for its distance from the track, a colour must be this many mean gaps
        between standards away, and this many times the track's own uncertainty.
    extrapolation, off_track
        The standard deviation added for each unit that a reading is beyond the standards' assays,
        and for each unit that a colour beyond their scatter could move it.
    """

    resolution: float = RESOLUTION / 4
    suspect_height: float = 1.3
    sparseness: float = 200.0
    least_harm: float = 4.0
    least_departure: float = 5.0
    track_deviations: float = 3.0
    extrapolation: float = 0.1
    off_track: float = 0.2


@dataclass(frozen=True, eq=False)
class Estimate:
    """By row: the content, the scale of its Student's distribution, and whether to refuse it.

    `transmittance` is the colour that was read, after any new lamp's map. `dimming` is the loss of
    light, alike in all channels, that would explain its height off the standards' surface.
    """

    value: np.ndarray
    scale: np.ndarray
    unlike_standards: np.ndarray
    transmittance: np.ndarray
    dimming: np.ndarray


@dataclass(frozen=True, eq=False)
class Calibration:
    """A curve and its gamut, from `n_samples` standards whose assays span `assay_range`.

    `n_levels` counts repeats of one standard as one. `photo_variance` is the variance between the
    readings of one sample's photos. A photo's white is moved by `white_shift` and held to
    `white_range`, so that the curve is never carried far along it. `lamp_map` is None until the
    sensor is recalibrated.
    """

    curve: Curve
    gamut: Gamut
    n_samples: int
    n_levels: int
    assay_range: np.ndarray
    white_range: np.ndarray
    white_shift: np.ndarray
    photo_variance: float = 0.0
    lamp_map: LampMap | None = None
    tolerances: Tolerances = Tolerances()

    @classmethod
    def fit(cls, colours: Colours, y: np.ndarray, limits: np.ndarray) -> Self:
        """Calibrate on each sample's mean colour."""
        curve = Curve.fit(colours, y)
        likeliest = curve.members[curve.weights.argmax()]
        margin = WHITE_MARGIN * np.ptp(colours.white, axis=0)
        whites = [colours.white.min(axis=0) - margin, colours.white.max(axis=0) + margin]
        return cls(
            curve=curve,
            gamut=Gamut.fit(colours, y, limits, white_matters=likeliest.view == "with white"),
            n_samples=len(y),
            n_levels=_count_levels(colours, y),
            assay_range=np.array([y.min(), y.max()]),
            white_range=np.array(whites),
            white_shift=np.zeros(3),
        )

    def relit(self, colours: Colours, y: np.ndarray) -> Self:
        """This calibration under the lamp of these standards."""
        shift = self.white_range.mean(axis=0) - colours.white.mean(axis=0)
        shifted = replace(self, white_shift=shift)
        lamp_map = LampMap.fit(self.curve, self.gamut, shifted._held(colours), y)
        return replace(shifted, lamp_map=lamp_map)

    @property
    def inflation(self) -> float:
        """The factor by which the curve's own variance is too low."""
        return 1 + KERNEL_SAMPLES / self.n_levels

    def quantile(self, probability: float) -> float:
        """Student's quantile, with few degrees of freedom since the kernel is fitted as well."""
        return float(special.stdtrit(max(4, self.n_levels / 3), probability))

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

        usual = gamut.usual(value)
        distance = np.linalg.norm(colours.transmittance - usual, axis=1)
        track_doubt = tolerances.track_deviations**2 * gamut.usual_variance(value)
        scatter = gamut.widest * gamut.reach(usual)
        off_track = distance > self._track_limit(scatter, track_doubt, blur)

        height = gamut.height(colours)
        unseen = tolerances.resolution**2 + np.einsum("nc,ncd,nd->n", normal, blur, normal)
        deviations = np.abs(height) / np.sqrt(gamut.height_variance(colours) + unseen)
        # Haze and shadow dim all three channels alike, and only a part of that shows as height.
        rise = normal.sum(axis=1)
        dimming = -height / np.copysign(np.maximum(np.abs(rise), LEAST_RISE), rise)
        unknown = gamut.height_variance(colours, tolerances.sparseness / self.n_levels)
        limit = self.quantile(SURFACE_PROBABILITY)
        off_surface = height**2 > limit**2 * (unknown + unseen)
        if off_surface.any():
            on_track = self.inflation * self.curve.predict(Colours(usual, colours.white))[1]
            off_surface &= np.abs(steepness * dimming) >= tolerances.least_harm * np.sqrt(on_track)

        suspicion = np.clip(deviations - tolerances.suspect_height, 0, 1)
        variance += suspicion * (FAULT_ROOM * grey_slope * dimming) ** 2
        variance += (grey_slope * shading) ** 2
        departure = np.maximum(distance - np.sqrt(scatter**2 + track_doubt), 0)
        variance += (tolerances.off_track * steepness * departure) ** 2
        variance += (tolerances.extrapolation * (value - value.clip(*self.assay_range))) ** 2
        unlike = off_surface | off_track
        return Estimate(value, np.sqrt(variance), unlike, colours.transmittance, dimming)

    def _track_limit(self, scatter: np.ndarray, doubt: np.ndarray, blur: np.ndarray) -> np.ndarray:
        """The farthest from the track that a good photo should be."""
        variance = ((TRACK_ROOM + TRACK_ROOM_OF_FEW / self.n_levels) * scatter) ** 2 + doubt
        variance += 3**2 * blur.trace(axis1=1, axis2=2) + LEAST_TRACK_LIMIT**2
        share = self.tolerances.least_departure / self.n_levels
        length = np.linalg.norm(np.diff(self.gamut.usual(self.assay_range), axis=0))
        return np.maximum(np.sqrt(variance), share * length)

    def _held(self, colours: Colours) -> Colours:
        white = (colours.white + self.white_shift).clip(*self.white_range)
        return Colours(colours.transmittance, white)


def _count_levels(colours: Colours, y: np.ndarray) -> int:
    """The standards that repeat no earlier one, in assay and in colour.

    Repeats agree far better than the curve can be known between them, so they add little surety.
    """
    channels = colours.transmittance
    alike = cdist(channels, channels, "chebyshev") <= SAME_COLOUR * np.ptp(channels, axis=0).max()
    repeats = alike & (np.abs(y[:, None] - y) <= SAME_ASSAY * np.ptp(y))
    return int((~np.tril(repeats, -1).any(axis=1)).sum())

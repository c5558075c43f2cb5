"""One target's calibration: the reading of a colour, its interval, and whether to refuse it.

A colour a little unlike the standards is read with a wider interval, by as much as haze, a shadow
or stray light of that size would move the reading. Only a colour far from them is refused.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from reelib.photo.colours import RESOLUTION, Colours, slopes
from reelib.photo.curve import Curve
from reelib.photo.gamut import SURFACE_DOUBT, Gamut
from reelib.photo.lamp_map import LampMap

BATCH = 64  # photos read at a time, since each needs its distance to every standard
RECODING = 0.0045  # rounding to whole levels, in log light at mid-grey: 2.2 / 140 / √12

# The rest were set by trial on the virtual bench, a plate of dyes and two sets of pH strips.
KERNEL_SAMPLES = 5  # tuning the kernel makes the variance low by about this many samples in n
SAME_ASSAY, SAME_COLOUR = 0.002, 0.1  # shares of their ranges within which standards are repeats
SURFACE_PROBABILITY = 0.9998  # that a good photo is not higher above the surface than the limit
TRACK_ROOM, TRACK_ROOM_OF_FEW = 1.3, 10  # the limit in `widest`s: the first, plus the second over n
BLUR_DEVIATIONS = 3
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
    map_doubt
        The share of a lamp map's variance that excuses a colour for being unlike the standards.
    widens_anywhere
        If False, a height widens the interval only among the standards, and short of a refusal.
    few_levels
        Fewer standards cannot say how colour runs on past their ends. A reading near or past an
        end then gets its wider interval, and is not refused for its colour.
    """

    resolution: float = RESOLUTION / 4
    suspect_height: float = 1.3
    sparseness: float = 200.0
    least_harm: float = 4.0
    least_departure: float = 5.0
    track_deviations: float = 3.0
    extrapolation: float = 0.1
    off_track: float = 0.2
    map_doubt: float = 0.4
    widens_anywhere: bool = True
    few_levels: int = 12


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
class _Departure:
    """By row: a change of colour, the share of its effect to add as variance, and a refusal."""

    size: np.ndarray
    weight: np.ndarray
    too_far: np.ndarray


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
        curve = Curve.fit(colours, y, limits)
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
        batches = np.array_split(np.arange(len(shading)), len(shading) // BATCH + 1)
        parts = [self._estimate(colours.take(k), recoded[k], shading[k]) for k in batches]
        names = [field.name for field in fields(Estimate)]
        return Estimate(*(np.concatenate([getattr(part, n) for part in parts]) for n in names))

    def _estimate(self, colours: Colours, recoded: np.ndarray, shading: np.ndarray) -> Estimate:
        tolerances, colours = self.tolerances, self._held(colours)
        blur = excusable = recoded[:, None, None] * RECODING**2 * np.eye(3)
        if self.lamp_map:
            colours, covariance = self.lamp_map.apply(self.gamut, colours)
            blur, excusable = blur + covariance, blur + tolerances.map_doubt * covariance
        value, variance = self.curve.predict(colours)
        gradient = slopes(self.curve.mean, colours)
        variance = self.inflation * (variance + _along(gradient, blur)) + self.photo_variance
        steepness, grey_slope = np.linalg.norm(gradient, axis=1), gradient.sum(axis=1)

        usual = Colours(self.gamut.usual(value), colours.white)
        track = self._from_track(colours, value, usual, excusable)
        surface = self._from_surface(colours, excusable)
        too_high = surface.too_far
        if too_high.any():
            usual_sd = np.sqrt(self.inflation * self.curve.predict(usual)[1])
            harm = np.abs(steepness * surface.size) / usual_sd
            too_high = too_high & (harm >= tolerances.least_harm)

        variance += (grey_slope * shading) ** 2
        variance += surface.weight * (FAULT_ROOM * grey_slope * surface.size) ** 2
        variance += track.weight * (steepness * track.size) ** 2
        variance += (tolerances.extrapolation * (value - value.clip(*self.assay_range))) ** 2
        unlike = too_high | track.too_far
        if self.n_levels < tolerances.few_levels:
            inset = np.ptp(self.assay_range) / (2 * self.n_levels)
            unlike &= (self.assay_range[0] + inset < value) & (value < self.assay_range[1] - inset)
        return Estimate(
            value=value,
            scale=np.sqrt(variance),
            unlike_standards=unlike,
            transmittance=colours.transmittance,
            dimming=surface.size,
        )

    def _from_track(
        self, colours: Colours, value: np.ndarray, usual: Colours, blur: np.ndarray
    ) -> _Departure:
        """How far each colour is from the usual one at its reading, past the standards' scatter."""
        gamut, tolerances = self.gamut, self.tolerances
        distance = np.linalg.norm(colours.transmittance - usual.transmittance, axis=1)
        scatter = gamut.widest * gamut.reach(usual.transmittance)
        doubt = tolerances.track_deviations**2 * gamut.usual_variance(value)
        room = TRACK_ROOM + TRACK_ROOM_OF_FEW / self.n_levels
        blurred = BLUR_DEVIATIONS**2 * blur.trace(axis1=1, axis2=2)
        limit = np.sqrt((room * scatter) ** 2 + doubt + blurred + LEAST_TRACK_LIMIT**2)
        gap = self._track_length / self.n_levels
        return _Departure(
            size=np.maximum(distance - np.sqrt(scatter**2 + doubt), 0),
            weight=np.full(len(value), tolerances.off_track**2),
            too_far=distance > np.maximum(limit, tolerances.least_departure * gap),
        )

    def _from_surface(self, colours: Colours, blur: np.ndarray) -> _Departure:
        """The dimming, alike in all channels, that would put each colour so far off the surface."""
        gamut, tolerances = self.gamut, self.tolerances
        height, normal = gamut.height(colours), slopes(gamut.height, colours)
        unseen = tolerances.resolution**2 + _along(normal, blur)
        variance = gamut.height_variance(colours)
        seen_sd, possible_sd = (
            np.sqrt(np.minimum(variance, most * gamut.surface.noise**2) + unseen)
            for most in (SURFACE_DOUBT, SURFACE_DOUBT + tolerances.sparseness / self.n_levels)
        )
        too_far = np.abs(height) / possible_sd > self.quantile(SURFACE_PROBABILITY)
        weight = np.clip(np.abs(height) / seen_sd - tolerances.suspect_height, 0, 1)
        if not tolerances.widens_anywhere:
            weight *= ~too_far & (variance < SURFACE_DOUBT * gamut.surface.noise**2)
        rise = normal.sum(axis=1)
        return _Departure(
            size=-height / np.copysign(np.maximum(np.abs(rise), LEAST_RISE), rise),
            weight=weight,
            too_far=too_far,
        )

    @cached_property
    def _track_length(self) -> float:
        return float(np.linalg.norm(np.diff(self.gamut.usual(self.assay_range), axis=0)))

    def _held(self, colours: Colours) -> Colours:
        white = (colours.white + self.white_shift).clip(*self.white_range)
        return Colours(colours.transmittance, white)


def _along(gradient: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """By row: the variance that a colour's covariance gives a function with this gradient."""
    return np.einsum("nc,ncd,nd->n", gradient, covariance, gradient)


def _count_levels(colours: Colours, y: np.ndarray) -> int:
    """The standards that repeat no earlier one, in assay and in colour.

    Repeats agree far better than the curve can be known between them, so they add little surety.
    """
    channels = colours.transmittance
    alike = cdist(channels, channels, "chebyshev") <= SAME_COLOUR * np.ptp(channels, axis=0).max()
    repeats = alike & (np.abs(y[:, None] - y) <= SAME_ASSAY * np.ptp(y))
    return int((~np.tril(repeats, -1).any(axis=1)).sum())

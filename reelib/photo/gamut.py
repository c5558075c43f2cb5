"""Where the standards' colours lie, so that a colour unlike them is noticed and its cause named.

Two solutes need only two numbers, so their colours lie on a *surface* among the three channels.
Haze, a shadow or another lamp moves a colour off it. Within the surface runs the *track*, the usual
colour at each content. A sample that is much weaker or stronger is far from that.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from reelib.gaussian_process import GaussianProcess
from reelib.photo import refusals
from reelib.photo.colours import RESOLUTION, VIEWS, Colours, principal_axes
from reelib.photo.curve import regress

# All set by trial on the virtual bench.
TRACK_MARGIN, TRACK_MARGIN_OF_FEW = 0.1, 2  # it runs on by this share of the range, and this over n
# Far from the standards the surface is unknown, which is no reason to accept a colour. So the
# variance of a height counts only up to this many times that of the standards' own.
SURFACE_DOUBT = 3
WEAK, STRONG = 0.8, 1.15  # depths of hue, over the usual, that count as another strength
# Shares of the usual absorbance below which haze, and stray light, are no explanation.
FADED_FOR_HAZE, FADED_FOR_STRAY_LIGHT = 0.88, 0.75
HUE_ANGLE, STRENGTH_SPREAD = 0.05, 0.5  # how far hue strays, in radians, and the log of strength
FOREIGN_HUE = 0.15  # radians from every hue on the track


@dataclass(frozen=True, eq=False)
class Gamut:
    """The standards' track and surface.

    `centre` is their mean in the view "with white", and `axes` turns offsets from it into two
    coordinates along the surface, a height across it, and perhaps the white. `track` holds a
    process for each channel, of the content less `content_centre` over `content_scale`, which it
    follows between `ends`. `widest` is the farthest that a standard lies from the track, in
    `reach`es. `against_white` says that a clear sample's colour is about zero.
    """

    centre: np.ndarray
    axes: np.ndarray
    surface: GaussianProcess
    track: list[GaussianProcess]
    content_centre: float
    content_scale: float
    ends: np.ndarray
    against_white: bool
    widest: float = 0.0

    @classmethod
    def fit(cls, colours: Colours, y: np.ndarray, limits: np.ndarray, white_matters: bool) -> Self:
        """Describe these standards. The track ends at the target's natural limits."""
        viewed = VIEWS["with white"](colours)
        centre = viewed.mean(axis=0)
        axes = principal_axes(viewed - centre)[:, : 5 if white_matters else 3].copy()
        axes[:, :2] /= ((viewed - centre) @ axes[:, 0]).std() + RESOLUTION
        along = (viewed - centre) @ axes
        contents = (y[:, None] - y.mean()) / (y.std() or 1.0)
        margin = np.ptp(y) * (TRACK_MARGIN + TRACK_MARGIN_OF_FEW / len(y))
        track = [regress(contents, channel)[0] for channel in colours.transmittance.T]
        gamut = cls(
            centre=centre,
            axes=axes,
            surface=regress(np.delete(along, 2, axis=1), along[:, 2])[0],
            track=track,
            content_centre=float(y.mean()),
            content_scale=float(y.std() or 1.0),
            ends=np.array([y.min() - margin, y.max() + margin]).clip(*limits),
            against_white=bool(colours.white.any()),
        )
        usual = gamut.usual(y)
        distances = np.linalg.norm(colours.transmittance - usual, axis=1) / gamut.reach(usual)
        return replace(gamut, widest=float(distances.max()))

    def usual(self, y: np.ndarray) -> np.ndarray:
        """The usual log transmittance at each content."""
        return np.column_stack([channel.mean(self._contents(y)) for channel in self.track])

    def usual_variance(self, y: np.ndarray) -> np.ndarray:
        """How far the track itself is unknown at each content, summed over the channels."""
        contents = self._contents(y)
        return np.sum([part.variance(contents) - part.noise**2 for part in self.track], axis=0)

    def reach(self, usual: np.ndarray) -> np.ndarray:
        """What scatter about the track grows with: a deep colour moves more with its strength."""
        if not self.against_white:
            return np.ones(len(usual))
        return np.linalg.norm(usual, axis=1) + np.linalg.norm(self.centre[:3]) / 2

    def height(self, colours: Colours) -> np.ndarray:
        """How far each colour is off the surface."""
        along = self._along(colours)
        return along[:, 2] - self.surface.mean(np.delete(along, 2, axis=1))

    def height_variance(self, colours: Colours) -> np.ndarray:
        """The variance of a good photo's height, which grows away from the standards."""
        return self.surface.variance(np.delete(self._along(colours), 2, axis=1))

    def causes(self, transmittance: np.ndarray, dimming: np.ndarray) -> np.ndarray:
        """For colours unlike the standards', the refusal that best explains each.

        Strength changes the depth of a hue. Haze and stray light change the brightness, and
        `dimming` is by how much each colour would have to be dimmed to be as far off the surface.
        """
        lowest, highest = self.ends
        usual = self.usual(np.linspace(lowest, highest, 60))
        hue, usual_hue = (v - v.mean(axis=1, keepdims=True) for v in (transmittance, usual))
        depth, usual_depth = (np.linalg.norm(v, axis=1) + RESOLUTION for v in (hue, usual_hue))
        angles = 2 * np.arcsin((cdist(_unit(hue), _unit(usual_hue)) / 2).clip(max=1))
        strengths = depth[:, None] / usual_depth
        costs = (angles / HUE_ANGLE) ** 2 + (np.log(strengths) / STRENGTH_SPREAD) ** 2
        rows, nearest = np.arange(len(hue)), costs.argmin(axis=1)
        strength, angle = strengths[rows, nearest], angles[rows, nearest]
        grey, usual_grey = transmittance.mean(axis=1), usual[nearest].mean(axis=1)
        darker = grey < usual_grey
        # Dilution shifts the hue of a saturated band, which may then match a paler content's.
        share = np.where(dimming > 0, FADED_FOR_HAZE, FADED_FOR_STRAY_LIGHT)
        faded = self.against_white & (grey > share * usual_grey)
        causes = {
            refusals.WEAKER: ~darker & (faded | (strength < WEAK)),
            refusals.STRONGER: (strength > STRONG) & darker,
            refusals.ODD: angle > FOREIGN_HUE,
            refusals.TURBID: (dimming > 0) | (strength < WEAK),
        }
        return np.select(list(causes.values()), list(causes), refusals.STRAY_LIGHT)

    def _along(self, colours: Colours) -> np.ndarray:
        return (VIEWS["with white"](colours) - self.centre) @ self.axes

    def _contents(self, y: np.ndarray) -> np.ndarray:
        return (y.clip(*self.ends)[:, None] - self.content_centre) / self.content_scale


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)

"""Where the standards' colours lie, so that a colour unlike them is noticed and its cause named.

Two solutes need only two numbers, so their colours lie on a *surface* among the three channels.
Haze, a shadow or another lamp moves a colour off it. Within the surface runs the *track*, the usual
colour at each content. A sample that is much weaker or stronger is far from that.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reelib.gaussian_process import GaussianProcess
from reelib.photo import refusals
from reelib.photo.colours import RESOLUTION, VIEWS, Colours, principal_axes
from reelib.photo.curve import regress

# All set by trial on the virtual bench.
TRACK_MARGIN, TRACK_MARGIN_OF_FEW = 0.1, 2  # it runs on by this share of the range, and this over n
MOST_SURFACE_DOUBT = 3  # in variances of the standards' own scatter about the surface
PALEST_OVER_BLANK = 0.1  # with no white, a blank is taken as this much lighter than any standard
WEAK, STRONG = 0.8, 1.25  # depths of colour, over the usual, that count as another strength
USUAL_STRENGTH = 0.12  # the spread of that ratio's logarithm, assumed for a turbid sample
LEAST_HAZE = 0.015  # optical depth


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
    def fit(cls, colours: Colours, y: np.ndarray, white_matters: bool) -> Self:
        """Describe these standards."""
        viewed = VIEWS["with white"](colours)
        centre = viewed.mean(axis=0)
        axes = principal_axes(viewed - centre)[:, : 5 if white_matters else 3].copy()
        axes[:, :2] /= ((viewed - centre) @ axes[:, 0]).std() + RESOLUTION
        along = (viewed - centre) @ axes
        contents = (y[:, None] - y.mean()) / (y.std() or 1.0)
        margin = np.ptp(y) * (TRACK_MARGIN + TRACK_MARGIN_OF_FEW / len(y))
        gamut = cls(
            centre=centre,
            axes=axes,
            surface=regress(np.delete(along, 2, axis=1), along[:, 2])[0],
            track=[regress(contents, channel)[0] for channel in colours.transmittance.T],
            content_centre=float(y.mean()),
            content_scale=float(y.std() or 1.0),
            ends=np.array([y.min() - margin, y.max() + margin]),
            against_white=bool(colours.white.any()),
        )
        usual = gamut.usual(y)
        distances = np.linalg.norm(colours.transmittance - usual, axis=1) / gamut.reach(usual)
        return cls(**vars(gamut) | {"widest": float(distances.max())})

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
        """The variance of a good photo's height."""
        variance = self.surface.variance(np.delete(self._along(colours), 2, axis=1))
        # Far from the standards the surface is unknown, which is no reason to accept a colour.
        return np.minimum(variance, MOST_SURFACE_DOUBT * self.surface.noise**2)

    def causes(self, transmittance: np.ndarray) -> np.ndarray:
        """For colours unlike the standards', the refusal that best explains each.

        Each is fitted, at every content, as a multiple of the usual colour, and as about the usual
        colour behind a grey veil. The strength and the veil are those of the best fit.
        """
        usual = self.usual(np.linspace(*self.ends, 60))
        blank = 0 if self.against_white else usual.max() + PALEST_OVER_BLANK
        usual, seen = usual - blank, transmittance - blank
        strengths = seen @ usual.T / (np.square(usual).sum(axis=1) + 1e-12)
        scaled_misses = np.linalg.norm(seen[:, None] - strengths[..., None] * usual, axis=2)
        rows, best = np.arange(len(seen)), scaled_misses.argmin(axis=1)
        strength = strengths[rows, best]

        hue, usual_hue = (v - v.mean(axis=1, keepdims=True) for v in (seen, usual))
        hue_misses = np.linalg.norm(hue[:, None] - usual_hue, axis=2)
        nearest = hue_misses.argmin(axis=1)
        haze = usual[nearest].mean(axis=1) - seen.mean(axis=1)
        allowed = USUAL_STRENGTH * (np.linalg.norm(usual_hue[nearest], axis=1) + haze)
        turbid = (haze > LEAST_HAZE) & (
            hue_misses[rows, nearest] < scaled_misses[rows, best] + allowed
        )
        causes = {
            refusals.WEAKER: strength < WEAK,
            refusals.TURBID: turbid,
            refusals.STRONGER: strength > STRONG,
        }
        return np.select(list(causes.values()), list(causes), refusals.ODD)

    def _along(self, colours: Colours) -> np.ndarray:
        return (VIEWS["with white"](colours) - self.centre) @ self.axes

    def _contents(self, y: np.ndarray) -> np.ndarray:
        return (y.clip(*self.ends)[:, None] - self.content_centre) / self.content_scale

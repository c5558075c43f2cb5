"""A sample's colour as a calibration takes it, and the ways of viewing it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

RESOLUTION = 0.002  # in log light: a quarter of an 8-bit level at mid-grey
GAMMA = 2.2  # the exponent that sRGB's curve is close to

# From a white's log RGB to its brightness, its red over blue, and its excess of green.
_WHITE_AXES = np.array([[1 / 3, 1, -1 / 2], [1 / 3, 0, 1], [1 / 3, -1, -1 / 2]])
_WHITE_TO_RGB = np.linalg.inv(_WHITE_AXES)


@dataclass(frozen=True, eq=False)
class Colours:
    """By row: the log transmittance of red, green and blue, and the white that it is against.

    `white` holds the reference's log brightness, its log ratio of red to blue, and its excess of
    green. With no reference it is zero, and `transmittance` is the sample's own log light.
    """

    transmittance: np.ndarray
    white: np.ndarray

    @classmethod
    def of(cls, liquid: np.ndarray, reference: np.ndarray) -> Self:
        """From the log light of the samples and of their references."""
        return cls(liquid - reference, reference @ _WHITE_AXES)

    def __len__(self) -> int:
        return len(self.transmittance)

    def take(self, rows: np.ndarray) -> Colours:
        """Some of the rows."""
        return Colours(self.transmittance[rows], self.white[rows])

    def moved(self, change: np.ndarray) -> Colours:
        """These colours, with a change to the transmittance."""
        return Colours(self.transmittance + change, self.white)

    @property
    def light(self) -> np.ndarray:
        """The log light that leaves the sample."""
        return self.transmittance + self.white @ _WHITE_TO_RGB


# A dye that obeys Beer's law is straight in a logarithm. A pad of paper, or a camera with its own
# tone curve, is often straighter in levels. Each view moves by about one for a factor of e.
VIEWS: dict[str, Callable[[Colours], np.ndarray]] = {
    "log transmittance": lambda colours: colours.transmittance,
    "balanced levels": lambda colours: GAMMA * np.exp(colours.transmittance / GAMMA),
    "log light": lambda colours: colours.light,
    "levels": lambda colours: GAMMA * np.exp(colours.light / GAMMA),
    # The white matters if the camera's tone curve or the lamp's drift leaks into the transmittance.
    "with white": lambda colours: np.column_stack([colours.transmittance, colours.white[:, :2]]),
}


def principal_axes(offsets: np.ndarray, hue_first: bool = False) -> np.ndarray:
    """A rotation of the first three columns onto their principal axes, widest first.

    With `hue_first`, brightness is the third axis, so that a curve can ignore it.
    """
    channels = offsets[:, :3]
    if hue_first:
        channels = channels - channels.mean(axis=1, keepdims=True)
    axes = np.eye(offsets.shape[1])
    axes[:3, :3] = np.linalg.eigh(channels.T @ channels).eigenvectors[:, ::-1]
    return axes


def slopes(function: Callable[[Colours], np.ndarray], colours: Colours) -> np.ndarray:
    """By row and channel: how a function of colour changes with the log transmittance."""
    step, rows = 1e-4, np.tile(np.arange(len(colours)), 4)
    nudges = np.repeat(step * np.eye(4, 3, -1), len(colours), axis=0)
    values = function(colours.take(rows).moved(nudges)).reshape(4, len(colours))
    return (values[1:] - values[0]).T / step

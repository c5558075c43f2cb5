"""The front: the stages in which the profile passes from one product to the other."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class FrontCoordinate:
    """A coordinate along which the front moves evenly: asinh((export − cut) / scale).

    The profile is nearly a step function of the export fraction. Off the cut, one product must
    carry the excess as impurity, and each stage that the front moves multiplies that impurity by
    a constant factor. So the front moves with the logarithm of the gap, and with the gap itself
    once it is below the impurity that the cascade leaves anyway. Searches and integrals over the
    export fraction run over this coordinate.

    Attributes
    ----------
    cut
        The extracted elements' share of the feed.
    scale
        The impurity in both products, per mole of feed, when the export equals the cut.
    """

    cut: np.ndarray
    scale: np.ndarray | float

    def position(self, export: np.ndarray | float) -> np.ndarray:
        """The coordinate of an export fraction."""
        return np.arcsinh((export - self.cut) / self.scale)

    def export(self, position: np.ndarray | float) -> np.ndarray:
        """The export fraction at a coordinate."""
        return self.cut + self.scale * np.sinh(position)

    def slope(self, position: np.ndarray | float) -> np.ndarray:
        """d(export) / d(position), which carries a density from one to the other."""
        return self.scale * np.cosh(position)

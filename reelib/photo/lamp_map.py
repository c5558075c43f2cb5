"""Carrying a calibration to a new lamp or camera, by mapping the new colours onto the old."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize

from reelib.photo.colours import RESOLUTION, Colours, slopes
from reelib.photo.curve import Curve
from reelib.photo.gamut import SURFACE_DOUBT, Gamut

# All set by trial on the virtual bench's lamps.
STRAYS = (0.01, 0.04, 0.1, 0.25)  # how far the map may stray from the identity; the evidence picks
TERM_SIZES = np.array([0.3, 1, 1, 1, 0.3])  # of the offset, each channel and the bend, in strays
MISFIT = 0.02  # what no map of this form can mend, in strays


@dataclass(frozen=True, eq=False)
class LampMap:
    """The change to a colour's log transmittance is terms @ `coefficients`.

    The terms are 1, the three channels, and the square of the position along the gamut's main
    axis. `root` is a square root of the coefficients' covariance, by term, channel and component,
    and `misfit` is the standard deviation of what the map leaves.
    """

    coefficients: np.ndarray
    root: np.ndarray
    misfit: float

    @classmethod
    def fit(cls, curve: Curve, gamut: Gamut, colours: Colours, y: np.ndarray) -> Self:
        """Find the map from a few standards under the new lamp.

        It is nearly the identity. Mapped, each standard must read as its assay, lie on the old
        surface and be near the usual colour. The evidence is Laplace's approximation.
        """
        terms, usual = _terms(gamut, colours), gamut.usual(y)
        near = Colours(usual, colours.white)
        # Columns of what is matched: the content, the height off the surface, the three channels.
        wanted = np.column_stack([y, np.zeros(len(y)), usual])
        scatter = np.outer((gamut.widest * gamut.reach(usual) / 2) ** 2, np.ones(3))
        height = np.minimum(gamut.height_variance(near), SURFACE_DOUBT * gamut.surface.noise**2)
        variances = np.column_stack([curve.predict(near)[1], height + RESOLUTION**2, scatter])
        steepness = [np.square(slopes(f, near)).sum(axis=1) for f in (curve.mean, gamut.height)]
        sensitivities = np.column_stack([*steepness, np.ones((len(y), 3))])
        shift = (usual - colours.transmittance).mean(axis=0)

        def solve(stray: float) -> tuple[float, Self]:
            prior, misfit = np.outer(stray * TERM_SIZES, np.ones(3)), MISFIT * stray
            if not gamut.against_white:  # the offset then carries the lamp's colour
                prior[0] += np.abs(shift)
            sd = np.sqrt(variances + misfit**2 * sensitivities)

            def mapped(scaled: np.ndarray) -> Colours:
                return colours.moved(terms @ (scaled.reshape(-1, 3) * prior))

            def misses(scaled: np.ndarray) -> np.ndarray:
                new = mapped(scaled)
                seen = np.column_stack([curve.mean(new), gamut.height(new), new.transmittance])
                return np.concatenate([((seen - wanted) / sd).ravel(), scaled])

            def jacobian(scaled: np.ndarray) -> np.ndarray:
                new = mapped(scaled)
                channels = np.broadcast_to(np.eye(3), (len(y), 3, 3))
                rows = [slopes(f, new)[:, None] for f in (curve.mean, gamut.height)]
                by_channel = np.concatenate([*rows, channels], axis=1) / sd[..., None]
                by_coefficient = np.einsum("nmc,nt,tc->nmtc", by_channel, terms, prior)
                return np.vstack([by_coefficient.reshape(-1, prior.size), np.eye(prior.size)])

            start = np.concatenate([shift / prior[0], np.zeros(prior.size - 3)])
            found = optimize.least_squares(misses, start, jacobian, ftol=1e-4)
            factor = np.linalg.cholesky(found.jac.T @ found.jac)
            root = prior[..., None] * np.linalg.inv(factor).T.copy().reshape(*prior.shape, -1)
            cost = found.cost + np.log(factor.diagonal()).sum() + np.log(sd).sum()
            return cost, cls(found.x.reshape(-1, 3) * prior, root, misfit)

        return min(map(solve, STRAYS), key=lambda solution: solution[0])[1]

    def apply(self, gamut: Gamut, colours: Colours) -> tuple[Colours, np.ndarray]:
        """The colours as the old lamp would give them, and by row their 3 × 3 covariance."""
        terms = _terms(gamut, colours)
        root = np.einsum("nt,tck->nck", terms, self.root)
        covariance = root @ root.swapaxes(1, 2) + self.misfit**2 * np.eye(3)
        return colours.moved(terms @ self.coefficients), covariance


def _terms(gamut: Gamut, colours: Colours) -> np.ndarray:
    offsets, main = colours.transmittance - gamut.centre[:3], gamut.axes[:3, 0]
    # Against a white, a liquid that absorbs nothing has the same colour under any lamp.
    channels = colours.transmittance if gamut.against_white else offsets
    return np.column_stack([np.ones(len(colours)), channels, (offsets @ main) ** 2 / (main @ main)])

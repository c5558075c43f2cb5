"""From colours to contents: the calibration, the surface its colours lie on, and a lamp's map.

A colour is five numbers: three log transmittances, then the panel's log brightness and its log
ratio of red to blue. The last two matter only if the camera's tone curve or the lamp's drift
leaks into the first three. All state is plain data.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from reelib.photo import process

Calibration = dict[str, Any]
# Colours closer than this count as the same: saving a photo again moves its colour as far.
ROUNDING = 0.002
_STEP = 1e-4


class Estimate(NamedTuple):
    """By row: the content and its variance, and the colour's three distances from the standards.

    The distances are in standard deviations, along the standards' principal axes, each given the
    ones before it. With two solutes these are composition, strength, and the way off the surface.
    """

    value: np.ndarray
    variance: np.ndarray
    distances: np.ndarray


def best_reader(colours: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    """Fit a straight line and a few curves, and keep the one with the most evidence."""
    spread = colours[:, :3] - colours[:, :3].mean(axis=0)
    # The second view gives brightness an axis of its own, so that it can be ignored.
    views = _axes(spread, spread), _axes(spread, spread - spread.mean(axis=1, keepdims=True))
    options = [(view, False, 3) for view in views] + [(view, True, 3) for view in views]
    options += [(view, True, 5) for view in views if np.ptp(colours[:, 3]) > 0]
    readers = []
    for view, curved, used in options:
        axes = np.eye(5)[:, :used]
        axes[:3, :3] = view
        reader = process.fit((colours - colours.mean(axis=0)) @ axes, y, curved)
        reader["cost"] += 2 * curved + 2 * (used > 3)  # a tie goes to the simpler
        readers.append(reader | {"axes": axes})
    return min(readers, key=lambda reader: reader["cost"])


def calibrate(colours: np.ndarray, reader: dict[str, Any]) -> Calibration:
    """Add to a reader what is needed to tell whether a colour is like its standards'."""
    centre = colours.mean(axis=0)
    spread = colours - centre
    axes = np.eye(5)[:, : reader["axes"].shape[1]]
    axes[:3, :3] = np.linalg.svd(spread[:, :3], full_matrices=False)[2].T
    along = spread @ axes
    unit = along[:, 0].std() + ROUNDING
    surface = [process.fit(_given(along, k, unit), along[:, k]) for k in (1, 2)]
    return {
        **{"centre": centre, "low": spread.min(axis=0), "high": spread.max(axis=0)},
        **{"reader": reader, "axes": axes, "unit": float(unit), "surface": surface},
        **{"map": np.zeros((_TERMS, 3)), "map_root": np.zeros((3 * _TERMS, 0)), "misfit": 0.0},
    }


def estimate(calibration: Calibration, colours: np.ndarray) -> Estimate:
    """Read colours, carrying the doubt about a new lamp's map into every variance."""
    spread = _spread(calibration, colours)
    terms = _terms(calibration, spread)
    spread[:, :3] += terms @ calibration["map"]
    means, variances = _evaluate(calibration, spread)
    if calibration["misfit"]:
        slopes = _slopes(calibration, spread, means)
        by_map = np.einsum("nt,nkc->nktc", terms, slopes).reshape(len(spread), 4, 3 * _TERMS)
        variances += ((by_map @ calibration["map_root"]) ** 2).sum(axis=2)
        variances += calibration["misfit"] ** 2 * (slopes**2).sum(axis=2)
    return Estimate(means[:, 0], variances[:, 0], means[:, 1:] / np.sqrt(variances[:, 1:]))


def remap(calibration: Calibration, colours: np.ndarray, y: np.ndarray) -> Calibration:
    """Find the map from a new lamp's colours to the old, from a few standards under the new.

    The map is nearly the identity. Mapped, each standard must read as its assay and lie on the
    old surface. How far the map may stray is chosen by the evidence (Laplace's approximation).
    """
    centre = calibration["centre"].copy()
    centre[4] = colours[:, 4].mean()
    calibration = calibration | {"centre": centre}
    spread = _spread(calibration, colours)
    terms, reader = _terms(calibration, spread), calibration["reader"]
    alike = np.abs(process.predict(reader, reader["x"])[0] - y[:, None]).argmin(axis=1)
    old = reader["x"][alike] @ np.linalg.pinv(reader["axes"])
    near = np.c_[old[:, :3], spread[:, 3:]]
    means, variances = _evaluate(calibration, near)
    steep = (_slopes(calibration, near, means) ** 2).sum(axis=2)
    wanted = np.c_[y, np.zeros((len(y), 3))]

    def solve(size: float) -> tuple[float, Calibration]:
        prior = np.repeat(size * _PRIOR, 3)
        prior[:3] += np.abs(near - spread)[:, :3].mean(axis=0) * (calibration["high"][3] == 0)
        misfit = _MISFIT * size
        sd = np.sqrt(variances + misfit**2 * steep)

        def moved(scaled: np.ndarray) -> np.ndarray:
            return np.c_[spread[:, :3] + terms @ (scaled * prior).reshape(-1, 3), spread[:, 3:]]

        def misses(scaled: np.ndarray) -> np.ndarray:
            return np.r_[((_evaluate(calibration, moved(scaled))[0] - wanted) / sd).ravel(), scaled]

        start = np.zeros(len(prior))
        start[:3] = (near - spread)[:, :3].mean(axis=0) / prior[:3]
        found = optimize.least_squares(misses, start, diff_step=None, method="lm", ftol=1e-4)
        factor = np.linalg.cholesky(found.jac.T @ found.jac)
        cost = found.cost + np.log(factor.diagonal()).sum() + np.log(sd).sum()
        root = prior[:, None] * np.linalg.inv(factor).T
        mapping = (found.x * prior).reshape(-1, 3)
        return cost, calibration | {"map": mapping, "map_root": root, "misfit": misfit}

    return min(map(solve, (0.01, 0.04, 0.1, 0.25)), key=lambda pair: pair[0])[1]


# The map's terms: an offset, the three transmittances, and a bend along the main axis.
_PRIOR = np.array([0.3, 1, 1, 1, 0.3])
_TERMS, _MISFIT = len(_PRIOR), 0.02


def _terms(calibration: Calibration, spread: np.ndarray) -> np.ndarray:
    # Against a panel, a colourless liquid stays colourless under any lamp.
    origin = calibration["centre"][:3] * (calibration["high"][3] > 0)
    main = spread[:, :3] @ calibration["axes"][:3, 0]
    return np.c_[np.ones(len(spread)), spread[:, :3] + origin, main**2]


def _spread(calibration: Calibration, colours: np.ndarray) -> np.ndarray:
    spread = colours - calibration["centre"]
    spread[:, 3:] = spread[:, 3:].clip(calibration["low"][3:], calibration["high"][3:])
    return spread


def _evaluate(calibration: Calibration, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances, in columns: the content, then the three offsets from the standards."""
    reader, unit, along = calibration["reader"], calibration["unit"], spread @ calibration["axes"]
    parts = [process.predict(reader, spread @ reader["axes"])]
    parts.append((along[:, 0], np.full(len(along), unit**2)))
    for k, sheet in enumerate(calibration["surface"], start=1):
        expected, variance = process.predict(sheet, _given(along, k, unit))
        parts.append((along[:, k] - expected, variance + ROUNDING**2))
    means, variances = np.transpose(parts, (1, 2, 0))
    return means, variances


def _slopes(calibration: Calibration, spread: np.ndarray, means: np.ndarray) -> np.ndarray:
    nudged = [_evaluate(calibration, spread + step)[0] for step in _STEP * np.eye(5)[:3]]
    return (np.stack(nudged, axis=2) - means[..., None]) / _STEP


def _given(along: np.ndarray, k: int, unit: float) -> np.ndarray:
    return np.c_[along[:, :k] / unit, along[:, 3:]]


def _axes(spread: np.ndarray, leading: np.ndarray) -> np.ndarray:
    """Principal axes, scaled only halfway to equal spread, since a thin one is mostly noise."""
    axes = np.linalg.svd(leading, full_matrices=False)[2].T
    sd = (spread @ axes).std(axis=0) + ROUNDING
    return axes / np.sqrt(sd * sd.max())

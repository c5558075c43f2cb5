"""From colours to contents: the calibration, where its colours lie, and a new lamp's map.

A colour is five numbers: three log transmittances, then the panel's log brightness and its log
ratio of red to blue. The last two matter only if the camera's tone curve or the lamp's drift
leaks into the first three. Without a panel they are zero, and the three are log intensities.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from reelib.estimator import one_thread
from reelib.photo import process

Calibration = dict[str, Any]

ROUNDING = 0.002  # colours closer than this are never told apart
RECODING = 0.0045  # rounding to whole levels, at mid-grey: 2.2 / 140 / √12
# Whether a reader is curved, how many inputs it takes, and a cost that gives ties to the simpler.
_FORMS = [(False, 1, 0), (False, 3, 1), (True, 3, 3), (True, 5, 5)]
# How far each term of a lamp's map may stray: an offset, the three channels, and a bend.
_PRIOR = np.array([0.3, 1, 1, 1, 0.3])


class Estimate(NamedTuple):
    """By row: the content, its variance, and two ways for a colour to be unlike the standards.

    `off_track` is its distance from the usual colour at that content, as when the liquid is much
    stronger. `off_surface` is its distance from the surface that the standards' colours span, as
    when it is turbid. Each is 1 at the most that a good photo should show.
    """

    value: np.ndarray
    variance: np.ndarray
    off_track: np.ndarray
    off_surface: np.ndarray


def student(probability: float, samples: int) -> float:
    """Student's quantile, with few degrees of freedom since the kernel is fitted as well."""
    return float(special.stdtrit(max(4, samples / 3), probability))


@one_thread
def best_reader(colours: np.ndarray, y: np.ndarray) -> process.Process:
    """Fit a straight line and a few curves, and keep the one with the most evidence."""
    spread = colours - colours.mean(axis=0)
    readers = []
    # The second view gives brightness an axis of its own, so that it can be ignored.
    for leading in (spread[:, :3], spread[:, :3] - spread[:, :3].mean(axis=1, keepdims=True)):
        axes = _scaled(_axes(leading), spread)
        for curved, used, handicap in _FORMS[: 4 if colours[:, 3].any() else 3]:
            reader = process.fit(spread @ axes[:, :used], y, curved)
            reader["cost"] += handicap
            readers.append(reader | {"axes": axes[:, :used].copy()})
    return min(readers, key=lambda reader: reader["cost"])


@one_thread
def wild_assay(colours: np.ndarray, y: np.ndarray) -> int | None:
    """The standard, if any, whose assay is absurd given all the others, as a mistyped one is.

    A curve bends to meet such an assay, so each suspect is judged by a curve fitted without it.
    """
    spread = colours - colours.mean(axis=0)
    x = spread @ _scaled(_axes(spread[:, :3]), spread)[:, :3]
    misses = {}
    for suspect in np.argsort(-np.abs(process.fit(x, y)["misses"]))[:3]:
        others = process.fit(np.delete(x, suspect, axis=0), np.delete(y, suspect))
        mean, variance = process.predict(others, x[[suspect]])
        misses[int(suspect)] = abs(y[suspect] - mean[0]) / np.sqrt(variance[0])
    worst = max(misses, key=misses.__getitem__)
    return worst if len(y) >= 10 and misses[worst] > 7 + 100 / len(y) else None


@one_thread
def calibrate(colours: np.ndarray, y: np.ndarray) -> Calibration:
    """Fit a reader, and what is needed to tell whether a colour is like its standards'."""
    reader, centre = best_reader(colours, y), colours.mean(axis=0)
    spread = colours - centre
    axes = _axes(spread[:, :3])[:, : max(3, reader["axes"].shape[1])].copy()
    axes[:, :2] /= (spread @ axes[:, 0]).std() + ROUNDING
    along, margin = spread @ axes, np.ptp(y) * (0.1 + 2 / len(y))
    contents = (y[:, None] - reader["centre"]) / reader["scale"]
    calibration = {
        **{"centre": centre, "low": spread.min(axis=0), "high": spread.max(axis=0)},
        **{"reader": reader, "axes": axes, "ends": np.array([y.min() - margin, y.max() + margin])},
        # Against a panel, a liquid that absorbs nothing has this colour under any lamp.
        "clear": -centre[:3] if centre[3] else np.zeros(3),
        "track": [process.fit(contents, channel) for channel in spread[:, :3].T],
        "surface": process.fit(np.delete(along, 2, axis=1), along[:, 2]),
        **{"map": np.zeros((len(_PRIOR), 3)), "map_root": None, "misfit": 0.0},
    }
    usual, size = _track(calibration, y)
    widest = np.max(np.linalg.norm(spread[:, :3] - usual, axis=1) / size)
    return calibration | {"widest": float(widest)}


def estimate(calibration: Calibration, colours: np.ndarray, recoded: Any = False) -> Estimate:
    """Read colours. Doubt about a new lamp's map widens the variance and the limits.

    So does being `recoded`: saved in another way than the standards, and so rounded differently.
    """
    spread = _spread(calibration, colours)
    terms, samples = _terms(calibration, spread), len(calibration["reader"]["x"])
    spread[:, :3] += terms @ calibration["map"]
    means, variances = _read(calibration, spread)
    rounded = np.broadcast_to(recoded, len(spread))[:, None, None]
    blur = rounded * RECODING**2 * np.eye(3)  # covariance of the mapped colour
    if calibration["misfit"]:
        root = np.einsum("nt,tck->nck", terms, calibration["map_root"])
        blur += root @ root.swapaxes(1, 2) + calibration["misfit"] ** 2 * np.eye(3)
    if blur.any():
        slopes = _slopes(calibration, spread)
        variances += np.einsum("nkc,ncd,nkd->nk", slopes, blur, slopes)
    usual, size = _track(calibration, means[:, 0])
    allowed = (1.3 + 10 / samples) * calibration["widest"] * size
    allowed = np.sqrt(allowed**2 + 9 * blur.trace(axis1=1, axis2=2) + (10 * ROUNDING) ** 2)
    off_track = np.linalg.norm(spread[:, :3] - usual, axis=1) / allowed
    off_surface = np.abs(means[:, 1]) / np.sqrt(variances[:, 1]) / student(0.9998, samples)
    return Estimate(means[:, 0], variances[:, 0], off_track, off_surface)


def remap(calibration: Calibration, colours: np.ndarray, y: np.ndarray) -> Calibration:
    """Find the map from a new lamp's colours to the old, from a few standards under the new.

    The map is nearly the identity. Mapped, each standard must read as its assay, lie on the old
    surface and be near the usual colour. How far the map may stray from the identity is chosen
    by the evidence, in Laplace's approximation.
    """
    calibration = calibration | {"centre": np.r_[calibration["centre"][:4], colours[:, 4].mean()]}
    spread = _spread(calibration, colours)
    terms, (usual, size) = _terms(calibration, spread), _track(calibration, y)
    near = np.c_[usual, spread[:, 3:]]
    variances = np.c_[
        _read(calibration, near)[1], np.outer((calibration["widest"] * size / 2) ** 2, [1, 1, 1])
    ]
    steep = np.c_[(_slopes(calibration, near) ** 2).sum(axis=2), np.ones((len(y), 3))]
    wanted, shift = np.c_[y, np.zeros(len(y)), usual], (usual - spread[:, :3]).mean(axis=0)

    def solve(stray: float) -> tuple[float, Calibration]:
        prior, misfit = np.outer(stray * _PRIOR, [1, 1, 1]), 0.02 * stray
        if not calibration["clear"].any():  # with no panel, the offset carries the lamp's colour
            prior[0] += np.abs(shift)
        sd = np.sqrt(variances + misfit**2 * steep)

        def misses(scaled: np.ndarray) -> np.ndarray:
            moved = spread[:, :3] + terms @ (scaled.reshape(-1, 3) * prior)
            seen = np.c_[_read(calibration, np.c_[moved, spread[:, 3:]])[0], moved]
            return np.r_[((seen - wanted) / sd).ravel(), scaled]

        start = np.r_[shift / prior[0], np.zeros(prior.size - 3)]
        found = optimize.least_squares(
            misses, start, lambda at: optimize.approx_fprime(at, misses, 1e-4), ftol=1e-4
        )
        factor = np.linalg.cholesky(found.jac.T @ found.jac)
        root = prior[..., None] * np.linalg.inv(factor).T.copy().reshape(*prior.shape, -1)
        new = {"map": found.x.reshape(-1, 3) * prior, "map_root": root, "misfit": misfit}
        return found.cost + np.log(factor.diagonal()).sum() + np.log(sd).sum(), calibration | new

    return min(map(solve, (0.01, 0.04, 0.1, 0.25)), key=lambda pair: pair[0])[1]


def _axes(spread: np.ndarray) -> np.ndarray:
    axes = np.eye(5)
    axes[:3, :3] = np.linalg.svd(spread, full_matrices=False)[2].T
    return axes


def _scaled(axes: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Scale the colour axes only halfway to equal spread, since a thin one is mostly noise."""
    sd = (spread @ axes[:, :3]).std(axis=0) + ROUNDING
    return axes / np.r_[np.sqrt(sd * sd.max()), 1, 1]


def _spread(calibration: Calibration, colours: np.ndarray) -> np.ndarray:
    spread = colours - calibration["centre"]
    spread[:, 3:] = spread[:, 3:].clip(calibration["low"][3:], calibration["high"][3:])
    return spread


def _terms(calibration: Calibration, spread: np.ndarray) -> np.ndarray:
    main = calibration["axes"][:3, 0]
    bend = (spread[:, :3] @ main) ** 2 / (main @ main)
    return np.c_[np.ones(len(spread)), spread[:, :3] - calibration["clear"], bend]


def _track(calibration: Calibration, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The usual colour at each content, and a size that the scatter about it grows with."""
    reader, clear = calibration["reader"], calibration["clear"]
    contents = (y.clip(*calibration["ends"])[:, None] - reader["centre"]) / reader["scale"]
    usual = np.transpose([process.predict(part, contents)[0] for part in calibration["track"]])
    size = np.linalg.norm(usual - clear, axis=1) + np.linalg.norm(clear) / 2
    return usual, size if clear.any() else np.ones(len(y))


def _read(calibration: Calibration, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances, each in two columns: the content, and the height above the surface."""
    reader, surface = calibration["reader"], calibration["surface"]
    value, variance = process.predict(reader, spread @ reader["axes"])
    along = spread @ calibration["axes"]
    level, doubt = process.predict(surface, np.delete(along, 2, axis=1))
    # Far from the standards the surface is unknown, which is no reason to accept a colour.
    doubt = np.minimum(doubt, 3 * (surface["sizes"][0] * surface["scale"]) ** 2) + ROUNDING**2
    return np.c_[value, along[:, 2] - level], np.c_[variance, doubt]


def _slopes(calibration: Calibration, spread: np.ndarray) -> np.ndarray:
    """How `_read`'s means change with each of the three channels."""
    here, *nudged = (_read(calibration, spread + 1e-4 * step)[0] for step in np.eye(4, 5, -1))
    return (np.stack(nudged, axis=2) - here[..., None]) / 1e-4

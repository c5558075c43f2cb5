"""Which photos MRAB-CNN has no ground to read. The paper has no such check.

Three colours are compared with those fitted: the lit backdrop's, the liquid's, and their ratio.
Under automatic white balance, or with no backdrop in the frame, another lamp shows only in the
liquid's colour, and some such photos pass.
"""

import cv2
import numpy as np
import pandas as pd
from scipy.special import fdtri

from reelib.photo.decoding import Photo
from reelib.photo.regions import Region

COLUMNS = [*(f"{part}_{c}" for part in ("backdrop", "liquid") for c in "rgb"), "alone"]
_LEAST_SPREAD = 0.002  # in log sRGB: half an 8-bit level
_NO_LIQUID = "no liquid was found; fill the cuvette, or give its box"
_OTHER_LAMP = "the light differs from the other photos'; keep one lamp and exposure, or fit again"
_OTHER_COLOUR = "the colour is unlike those fitted; check the lamp and the sample, or fit again"


def observe(photo: Photo, region: Region) -> dict[str, float]:
    """The log sRGB of the backdrop (NaN if there is none) and of the liquid."""
    liquid, backdrop = (mask.view(np.uint8) for mask in (region.liquid, region.backdrop))
    (x, _, width, _), (left, _, span, _) = region.box, cv2.boundingRect(backdrop)
    # A bright patch on one side only may be the next well.
    around = left < x and x + width < left + span and span > 1.5 * width
    behind = cv2.mean(photo.rgb, backdrop)[:3] if around else [np.nan] * 3
    colours = np.log(np.maximum([*behind, *cv2.mean(photo.rgb, liquid)[:3]], 0.01))
    return dict(zip(COLUMNS, [*colours, region.alone], strict=True))


def learn(table: pd.DataFrame) -> dict:
    """Describe the fitted photos' colours, for `doubts`."""
    backdrop, liquid, alone = _parts(table)
    ratio = (liquid - backdrop)[~np.isnan(backdrop[:, 0])]
    clouds = [_cloud(colours) for colours in (backdrop, liquid, ratio)]
    return {"clouds": clouds, "surface": _surface(ratio), "tight_crops": bool(alone.any())}


def doubts(seen: dict, table: pd.DataFrame) -> list[str]:
    """Why each photo is unlike those fitted, or ""."""
    backdrop, liquid, alone = _parts(table)
    ratio = liquid - backdrop
    lamp, colour, odd = map(_outside, seen["clouds"], (backdrop, liquid, ratio))
    if seen["surface"]:
        centre, axes, weights, limit = seen["surface"]
        along = (ratio - centre) @ axes
        odd |= abs(along[:, 2] - _terms(along) @ weights) > limit
    empty = (alone & (not seen["tight_crops"])) | (odd & _colourless(ratio))
    return np.select(
        [empty, lamp, colour | odd], [_NO_LIQUID, _OTHER_LAMP, _OTHER_COLOUR], ""
    ).tolist()


def strays(table: pd.DataFrame, blank: np.ndarray) -> list[str]:
    """Why each photo does not belong with the rest, or "". A `blank` may be colourless."""
    backdrop, liquid, alone = _parts(table)
    empty, lamp = alone & (alone.mean() < 0.25), np.zeros_like(alone)
    if np.isnan(backdrop).mean() < 0.25:
        tint, ratio = backdrop - backdrop.mean(axis=1, keepdims=True), liquid - backdrop
        gap = abs(tint - np.nanmedian(tint, axis=0)).max(axis=1)
        lamp = gap > 0.02 + 10 * np.nanmedian(gap)
        empty |= _colourless(ratio) & (np.nanmedian(np.ptp(ratio, axis=1)) > 0.05)
    return np.select([empty & ~blank, lamp], [_NO_LIQUID, _OTHER_LAMP], "").tolist()


def _parts(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values = table[COLUMNS].to_numpy()
    return values[:, :3], values[:, 3:6], values[:, 6] > 0


def _colourless(ratio: np.ndarray) -> np.ndarray:
    return (np.ptp(ratio, axis=1) < 0.01) & (ratio.min(axis=1) > -0.12)


def _cloud(colours: np.ndarray) -> list | None:
    """The mean, and a matrix that scales the Mahalanobis distance to 1 at the limit.

    A new point from a normal cloud passes that limit once in a million (Hotelling's T²), which
    leaves room for clouds that are not normal. With few points the limit is held to 12.
    """
    colours = colours[~np.isnan(colours[:, 0])]
    if (n := len(colours)) < 5:
        return None
    limit = min(12**2, 3 * (n**2 - 1) / (n * (n - 3)) * fdtri(3, n - 3, 1 - 1e-6))
    spread = np.cov(colours.T) + _LEAST_SPREAD**2 * np.eye(3)
    return [colours.mean(axis=0), np.linalg.inv(limit * spread)]


def _outside(cloud: list | None, colours: np.ndarray) -> np.ndarray:
    if cloud is None:
        return np.zeros(len(colours), bool)
    return ((colours - cloud[0]) @ cloud[1] * (colours - cloud[0])).sum(axis=1) > 1


def _surface(ratio: np.ndarray) -> list | None:
    """The curved sheet on which two solutes put the colours, and how far off it a photo may lie.

    A lamp hidden by white balance moves colours off the sheet, though they stay inside the cloud.
    """
    if len(ratio) < 20:
        return None
    centre = ratio.mean(axis=0)
    axes = np.linalg.svd(ratio - centre, full_matrices=False).Vh.T
    along = (ratio - centre) @ axes
    terms, solver = _terms(along), np.linalg.pinv(_terms(along), rtol=1e-6)
    weights, leverage = solver @ along[:, 2], np.sum(terms * solver.T, axis=1)
    left_out = (along[:, 2] - terms @ weights) / np.maximum(1 - leverage, 1e-3)
    return [centre, axes, weights, 4 * float(np.sqrt(np.mean(left_out**2) + _LEAST_SPREAD**2))]


def _terms(along: np.ndarray) -> np.ndarray:
    a, b, _ = along.T
    return np.c_[a**0, a, b, a * a, a * b, b * b, a**3]

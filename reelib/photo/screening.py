"""Which photos MRAB-CNN has no ground to read. The paper has no such check.

Three colours are compared with those fitted: the lit backdrop's, the liquid's, and their ratio.
Without a backdrop in the frame, another lamp shows only if it moves the liquid's colour far.
"""

import cv2
import numpy as np
import pandas as pd
from scipy.special import fdtri

from reelib.photo.images import Photo
from reelib.photo.regions import Region

COLUMNS = [*(f"{part}_{c}" for part in ("backdrop", "liquid") for c in "rgb"), "alone"]
_LEAST_SPREAD = 0.002  # in log sRGB: half an 8-bit level
_NO_LIQUID = "no liquid was found; fill the cuvette, or give its box"
_OTHER_LAMP = "the light differs from the other photos'; keep one lamp and exposure, or fit again"
_OTHER_COLOUR = "the colour is far from those fitted; check the lamp and the sample, or fit again"


def observe(photo: Photo, region: Region) -> dict[str, float]:
    """The log sRGB of the backdrop (NaN if there is none) and of the liquid."""
    masks = region.backdrop, region.liquid
    colours = [
        cv2.mean(photo.rgb, m.view(np.uint8))[:3] if m.any() else [np.nan] * 3 for m in masks
    ]
    return dict(zip(COLUMNS, [*np.log(np.maximum(colours, 0.01)).flat, region.alone], strict=True))


def learn(table: pd.DataFrame) -> dict:
    """Describe the fitted photos' colours, for `doubt`."""
    backdrop, liquid, alone = np.split(table[COLUMNS].to_numpy(), [3, 6], axis=1)
    clouds = [_cloud(colours) for colours in (backdrop, liquid, liquid - backdrop)]
    return {"clouds": clouds, "tight_crops": bool(alone.any())}


def doubt(seen: dict, row: np.ndarray) -> str:
    """Why a photo, given by its `COLUMNS`, is unlike those fitted, or ""."""
    backdrop, liquid = row[:3], row[3:6]
    far = list(map(_outside, seen["clouds"], (backdrop, liquid, liquid - backdrop)))
    if (row[6] and not seen["tight_crops"]) or (far[2] and _colourless(liquid - backdrop)):
        return _NO_LIQUID
    return _OTHER_LAMP if far[0] else _OTHER_COLOUR if any(far) else ""


def strays(table: pd.DataFrame, blank: np.ndarray) -> list[str]:
    """Why each photo does not belong with the rest, or "". A `blank` may be colourless."""
    backdrop, liquid, alone = np.split(table[COLUMNS].to_numpy(), [3, 6], axis=1)
    lit, ratio = ~np.isnan(backdrop[:, 0]), liquid - backdrop
    if lit.mean() < 0.75:
        return [""] * len(table)
    tint = backdrop - backdrop.mean(axis=1, keepdims=True)
    gap = abs(tint - np.nanmedian(tint, axis=0)).max(axis=1)
    other_lamp = gap > 0.02 + 10 * np.nanmedian(gap)
    strong = np.nanmedian(np.ptp(ratio, axis=1)) > 0.05
    empty = ~blank & ((alone[:, 0] > 0) | (strong & _colourless(ratio)))
    return np.select([empty, other_lamp], [_NO_LIQUID, _OTHER_LAMP], "").tolist()


def _colourless(ratio: np.ndarray) -> np.ndarray:
    return (np.ptp(ratio, axis=-1) < 0.01) & (ratio.min(axis=-1) > -0.12)


def _cloud(colours: np.ndarray) -> list | None:
    """The mean, and a matrix that scales the Mahalanobis distance to 1 at the limit.

    A new point from a normal cloud passes that limit once in a million (Hotelling's T²), which
    leaves room for clouds that are not normal. With few points the limit is held to 12.
    """
    colours = colours[~np.isnan(colours[:, 0])]
    n = len(colours)
    if n < 5:
        return None
    limit = min(12**2, 3 * (n**2 - 1) / (n * (n - 3)) * fdtri(3, n - 3, 1 - 1e-6))
    spread = np.cov(colours.T) + _LEAST_SPREAD**2 * np.eye(3)
    return [colours.mean(axis=0), np.linalg.inv(limit * spread)]


def _outside(cloud: list | None, colour: np.ndarray) -> bool:
    return cloud is not None and (colour - cloud[0]) @ cloud[1] @ (colour - cloud[0]) > 1

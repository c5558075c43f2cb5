"""What one photo says about the light: how much leaves the liquid, and how much went in."""

from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd

from reelib.photo.decoding import Box, Photo, measure_photos
from reelib.photo.icc import to_linear
from reelib.photo.regions import Region, find_liquid

SIDE, BOX_SIDE = 160, 16  # the fewest pixels kept across a photo and across a box
BLACK = 0.002  # added before logarithms, so that a channel that is wholly absorbed stays finite


class Light(NamedTuple):
    """Natural logarithms of linear RGB: the liquid's, and the panel's behind it.

    Their difference is the log transmittance. `panel` is NaN if there is no lit backdrop. The
    rest describe the photo. For a table of photos, each field has a first axis of rows.
    """

    liquid: np.ndarray
    panel: np.ndarray
    liquid_clipped: Any
    panel_clipped: Any
    alone: Any
    coding: Any


def measure_table(table: pd.DataFrame) -> tuple[Light, list[str]]:
    """Measure every photo: a `Light` of arrays by row, and the reason where there is none."""
    lights, reasons = measure_photos(table, measure, SIDE, exact=True, box_side=BOX_SIDE)
    blank = Light(np.full(3, np.nan), np.full(3, np.nan), False, False, False, "")
    fields = zip(*(light or blank for light in [blank, *lights]), strict=True)
    return Light(*(np.array(field)[1:] for field in fields)), reasons


def measure(photo: Photo, box: Box | None = None) -> Light:
    """Average the clear liquid, and the panel's light behind the same pixels."""
    region = find_liquid(photo, box)
    used, behind = clear_pixels(photo, region)
    x, y, width, height = region.box
    inside = np.s_[y : y + height, x : x + width]
    light = to_linear(photo.rgb[inside][used].astype(float))
    clipped = bool(photo.clipped[inside][used].mean() > 0.1)
    liquid, panel = np.log(light.mean(axis=0) + BLACK), np.full(3, np.nan)
    burnt = False
    if behind is not None:
        panel = np.log(np.exp(behind[used]).mean(axis=0) + BLACK)
        burnt = np.count_nonzero(photo.clipped & region.backdrop) > 0.02 * region.backdrop.sum()
    elif box:
        panel, burnt = _surroundings(photo, box)
    return Light(liquid, panel, clipped, bool(burnt), region.alone, photo.coding)


def _surroundings(photo: Photo, box: Box) -> tuple[np.ndarray, bool]:
    """With no even panel, as on a well plate: the pale parts near the box, short of the glints."""
    x, y, width, height = box
    near = np.s_[max(0, y - 2 * height) : y + 3 * height, max(0, x - 2 * width) : x + 3 * width]
    whiteness = photo.rgb[near].min(axis=2)
    low, high = np.quantile(whiteness, [0.6, 0.9])
    if low < 0.25 or whiteness.size < 4 * width * height:
        return np.full(3, np.nan), False
    pale = (low <= whiteness) & (whiteness <= high)
    light = to_linear(photo.rgb[near][pale].mean(axis=0, dtype=float))
    return np.log(light + BLACK), photo.clipped[near][pale].mean() > 0.1


def clear_pixels(photo: Photo, region: Region) -> tuple[np.ndarray, np.ndarray | None]:
    """Within the liquid's box: the pixels free of bubbles and glare, and the log panel there."""
    x, y, width, height = region.box
    inside = np.s_[y : y + height, x : x + width]
    behind = _panel(photo, region)
    level = cv2.transform(np.log(to_linear(photo.rgb[inside]) + 0.02), np.ones((1, 3)) / 3)
    if behind is not None:
        level = level - behind.mean(axis=2)
    # Blurring shows faint glare, which is wide, above the noise.
    level, liquid = cv2.blur(level, (3, 3)), region.liquid[inside]
    used = liquid
    for _ in range(3):
        gap = np.abs(level - np.median(level[used]))
        used = liquid & (gap <= max(4 * np.median(gap[used]), 0.004))
    # What borders on an outlier is its halo; a lone outlier is only noise.
    spoilt = cv2.morphologyEx((~used).astype(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
    core = used & (cv2.dilate(spoilt, np.ones((5, 5), np.uint8)) == 0)
    return core if core.sum() > 0.3 * used.sum() else used, behind


def _panel(photo: Photo, region: Region) -> np.ndarray | None:
    """Carry the backdrop's smooth fall-off across the liquid, which corrects for vignetting."""
    height, width = region.backdrop.shape
    cell = max(1, max(height, width) // 50)
    size = max(1, width // cell), max(1, height // cell)
    whole = np.s_[: size[1] * cell, : size[0] * cell]
    mask = region.backdrop[whole].view(np.uint8) * 255
    rows, columns = np.nonzero(cv2.resize(mask, size, interpolation=cv2.INTER_AREA) == 255)
    x, y, across, down = region.box
    sides = (rows * cell < y + down / 2), (columns * cell < x + across / 2)
    if len(rows) < 30 or any(side.all() or not side.any() for side in sides):
        return None  # a fall-off cannot be carried across from one side alone
    coarse = cv2.resize(photo.rgb[whole], size, interpolation=cv2.INTER_AREA)
    light = np.log(to_linear(coarse[rows, columns].astype(float)) + 1e-6)

    def terms(down: np.ndarray, across: np.ndarray) -> np.ndarray:
        v, u = np.array([down - height / 2, across - width / 2]) / np.hypot(height, width) * 2
        r2 = u * u + v * v
        return np.stack([u * 0 + 1, u, v, u * u, u * v, v * v, r2 * u, r2 * v, r2 * r2], axis=-1)

    known, kept = terms((rows + 0.5) * cell, (columns + 0.5) * cell), np.ones(len(rows), bool)
    ridge = np.diag([0] + [1e-4] * 8)
    for _ in range(4):
        weights = np.linalg.solve(known[kept].T @ known[kept] + ridge, known[kept].T @ light[kept])
        miss = np.abs((light - known @ weights).sum(axis=1))
        kept = miss <= 4.5 * np.median(miss) + 0.01
    return terms(*np.mgrid[y : y + down, x : x + across] + 0.5) @ weights

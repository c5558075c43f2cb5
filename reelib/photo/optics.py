"""What one photo says about the light: how much leaves the sample, and how much went in.

The thresholds were set by trial on the virtual bench. Saved sensors were calibrated on the light
that they give, so a change to one moves those sensors' readings.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

import cv2
import numpy as np
import pandas as pd

from reelib.photo import refusals
from reelib.photo.decoding import Box, Photo, PhotoError, measure_photos, reduced_box
from reelib.photo.icc import to_linear
from reelib.photo.regions import Region, find_liquid, in_box, within
from reelib.photo.site import Site

SIDE, BOX_SIDE = 160, 16  # the fewest pixels kept across a photo and across a box
BLACK = 0.002  # added before logarithms, so that a channel that is wholly absorbed stays finite
CLIPPED_SAMPLE, CLIPPED_PANEL = 0.1, 0.02  # shares of clipped pixels that spoil a mean

# Bubbles and glare: pixels over so many median deviations from the median log brightness.
OUTLIER_DEVIATIONS, LEAST_OUTLIER, NOISE_FLOOR = 4, 0.004, 0.02
LEAST_CORE = 0.3  # share of the clear pixels that must remain for their halos to be dropped

# The panel is averaged in a grid of cells. A cell far off the smooth surface is left out.
CELLS_ACROSS, LEAST_CELLS = 50, 30
CELL_DEVIATIONS, LEAST_CELL_MISS, RIDGE = 4.5, 0.01, 1e-4

# With no panel, white is the pixels between two quantiles of paleness: the top ones are glints.
PALE_QUANTILES, LEAST_PALE = (0.6, 0.9), 0.25
REACH = 2  # the surroundings go this many box widths to each side


def _unknown() -> np.ndarray:
    return np.full(3, np.nan)


@dataclass(frozen=True, eq=False)
class Light:
    """What is measured in a photo. For a table of photos, each field has a first axis of rows.

    Attributes
    ----------
    liquid, panel
        Natural logarithms of linear RGB: the sample's, and its white reference's (NaN if there is
        none). Their difference is the log transmittance.
    nearby, frame
        The same for the card or the pale things near the box, and for the whole frame's pale parts.
    on_panel, unevenness
        Whether the reference is a smooth backdrop, and how far its log brightness strays from a
        smooth surface. Otherwise `panel` is `nearby`.
    area, boxed, alone
        The sample's share of the frame, whether the row gave its box, and whether nothing stands
        out from the frame.
    coding
        How the file rounds its colours.
    """

    liquid: np.ndarray = field(default_factory=_unknown)
    panel: np.ndarray = field(default_factory=_unknown)
    nearby: np.ndarray = field(default_factory=_unknown)
    frame: np.ndarray = field(default_factory=_unknown)
    liquid_clipped: Any = False
    panel_clipped: Any = False
    on_panel: Any = False
    unevenness: Any = 0.0
    area: Any = 0.0
    boxed: Any = False
    alone: Any = False
    coding: Any = ""

    def take(self, rows: np.ndarray) -> Light:
        """Some rows of a table's light."""
        return Light(**{name: values[rows] for name, values in vars(self).items()})


@dataclass(frozen=True, eq=False)
class UsedPixels:
    """Masks of the pixels that a sensor averages, and the sample's box, all in `photo.rgb`."""

    sample: np.ndarray
    reference: np.ndarray
    box: Box


@dataclass(frozen=True, eq=False)
class _Panel:
    """The log light behind each pixel of the liquid's box."""

    behind: np.ndarray
    unevenness: float


@dataclass(frozen=True, eq=False)
class Photometer:
    """Where in a photo to measure the sample and its white reference.

    The sample is in the row's own box, or else at the `site`, or else found by segmentation unless
    the photometer `needs_box`. The reference is the `card`, a box in the file's pixels; or else a
    lit panel, if it `seeks_panel`; or else the pale things near the sample's box.
    """

    site: Site | None = None
    card: Box | None = None
    seeks_panel: bool = True
    needs_box: bool = False

    def measure_table(self, table: pd.DataFrame) -> tuple[Light, list[str]]:
        """Measure every photo: a `Light` of arrays by row, and the reason where there is none."""
        found, reasons = self.map(table, lambda photo, used, light: light)
        lights = [light or Light() for light in [None, *found]]  # the first keeps an empty shape
        names = [column.name for column in fields(Light)]
        columns = {name: np.array([getattr(light, name) for light in lights])[1:] for name in names}
        return Light(**columns), reasons

    def map[T](
        self, table: pd.DataFrame, function: Callable[[Photo, UsedPixels, Light], T]
    ) -> tuple[list[T | None], list[str]]:
        """Call `function` on each row's measurement, as `decoding.measure_photos` does."""
        side = SIDE
        if self.site:
            longer, narrower = max(self.site.size), min(self.site.box[2:])
            side = max(longer, longer * BOX_SIDE // (2 * narrower))

        def call(photo: Photo, box: Box | None) -> T:
            return function(photo, *self.measure(photo, box))

        return measure_photos(table, call, side, exact=True, box_side=BOX_SIDE)

    def measure(self, photo: Photo, box: Box | None = None) -> tuple[UsedPixels, Light]:
        """Average the clear liquid, and the light of its reference."""
        boxed = bool(box)
        if not box and self.needs_box:
            raise PhotoError(refusals.NO_BOX)
        if not box and self.site:
            box = self.site.box_in(photo)
        seeks_panel = self.seeks_panel and not self.card
        region = in_box(photo, box) if box and not seeks_panel else find_liquid(photo, box)
        panel = _fit_panel(photo, region) if seeks_panel else None
        inside, clear = within(region.box), _clear_pixels(photo, region, panel)
        sample, reference = np.zeros((2, *region.liquid.shape), bool)
        sample[inside] = clear
        nearby, burnt = _unknown(), False
        if box or self.card:
            area, chosen = self._white_pixels(photo, region.box)
            reference[area] = chosen
            if chosen.any():
                nearby = _log_light(photo.rgb[area][chosen])
                burnt = photo.clipped[area][chosen].mean() > CLIPPED_SAMPLE
        white = nearby
        if panel:
            reference = region.backdrop
            white = np.log(np.exp(panel.behind[clear]).mean(axis=0) + BLACK)
            burnt = np.count_nonzero(photo.clipped & reference) > CLIPPED_PANEL * reference.sum()
        coarse = photo.rgb[:: len(photo.rgb) // 30 + 1, :: photo.rgb.shape[1] // 30 + 1]
        light = Light(
            liquid=np.log(to_linear(photo.rgb[inside][clear].astype(float)).mean(axis=0) + BLACK),
            panel=white,
            nearby=nearby,
            frame=_log_light(coarse[_pale(coarse)]),
            liquid_clipped=bool(photo.clipped[inside][clear].mean() > CLIPPED_SAMPLE),
            panel_clipped=bool(burnt),
            on_panel=bool(panel),
            unevenness=panel.unevenness if panel else 0.0,
            area=np.count_nonzero(region.liquid) / region.liquid.size,
            boxed=boxed,
            alone=region.alone,
            coding=photo.coding,
        )
        return UsedPixels(sample, reference, region.box), light

    def _white_pixels(self, photo: Photo, box: Box) -> tuple[tuple[slice, slice], np.ndarray]:
        """The card, or the area around the box, and which of its pixels to take for white."""
        if card := self.card and reduced_box(self.card, photo):
            return within(card), _clear_pixels(photo, in_box(photo, card), None)
        x, y, width, height = box
        rows = slice(max(0, y - REACH * height), y + (1 + REACH) * height)
        columns = slice(max(0, x - REACH * width), x + (1 + REACH) * width)
        near = photo.rgb[rows, columns]
        pale = _pale(near)
        # A box that fills much of the frame would be its own reference.
        usable = near[pale].min() >= LEAST_PALE and pale.size >= 4 * width * height
        return (rows, columns), pale & usable


def _pale(rgb: np.ndarray) -> np.ndarray:
    paleness = np.minimum(np.minimum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
    low, high = np.quantile(paleness, PALE_QUANTILES)
    pale = (low <= paleness) & (paleness <= high)
    return pale if pale.any() else paleness >= low


def _log_light(pixels: np.ndarray) -> np.ndarray:
    return np.log(to_linear(pixels.mean(axis=0, dtype=float)) + BLACK)


def _clear_pixels(photo: Photo, region: Region, panel: _Panel | None) -> np.ndarray:
    """Within the liquid's box: the pixels free of bubbles and glare."""
    inside = within(region.box)
    level = cv2.transform(np.log(to_linear(photo.rgb[inside]) + NOISE_FLOOR), np.ones((1, 3)) / 3)
    if panel:
        level = level - panel.behind.mean(axis=2)
    # Blurring shows faint glare, which is wide, above the noise.
    level, liquid = cv2.blur(level, (3, 3)), region.liquid[inside]
    used = liquid
    for _ in range(3):
        gap = np.abs(level - np.median(level[used]))
        used = liquid & (gap <= max(OUTLIER_DEVIATIONS * np.median(gap[used]), LEAST_OUTLIER))
    # What borders on an outlier is its halo; a lone outlier is only noise.
    spoilt = cv2.morphologyEx((~used).astype(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
    core = used & (cv2.dilate(spoilt, np.ones((5, 5), np.uint8)) == 0)
    return core if core.sum() > LEAST_CORE * used.sum() else used


def _fit_panel(photo: Photo, region: Region) -> _Panel | None:
    """Carry the backdrop's smooth fall-off across the liquid, which corrects for vignetting."""
    height, width = region.backdrop.shape
    cell = max(1, max(height, width) // CELLS_ACROSS)
    size = max(1, width // cell), max(1, height // cell)
    whole = np.s_[: size[1] * cell, : size[0] * cell]
    mask = region.backdrop[whole].view(np.uint8) * 255
    rows, columns = np.nonzero(cv2.resize(mask, size, interpolation=cv2.INTER_AREA) == 255)
    x, y, across, down = region.box
    sides = (rows * cell < y + down / 2), (columns * cell < x + across / 2)
    if len(rows) < LEAST_CELLS or any(side.all() or not side.any() for side in sides):
        return None  # a fall-off cannot be carried across from one side alone
    coarse = cv2.resize(photo.rgb[whole], size, interpolation=cv2.INTER_AREA)
    light = np.log(to_linear(coarse[rows, columns].astype(float)) + 1e-6)

    def terms(down: np.ndarray, across: np.ndarray) -> np.ndarray:
        """A quadratic in position, and the radial terms of a lens's fall-off."""
        v, u = np.array([down - height / 2, across - width / 2]) / np.hypot(height, width) * 2
        r2 = u * u + v * v
        return np.stack([u * 0 + 1, u, v, u * u, u * v, v * v, r2 * u, r2 * v, r2 * r2], axis=-1)

    known, kept = terms((rows + 0.5) * cell, (columns + 0.5) * cell), np.ones(len(rows), bool)
    ridge = np.diag([0] + [RIDGE] * 8)
    for _ in range(4):
        weights = np.linalg.solve(known[kept].T @ known[kept] + ridge, known[kept].T @ light[kept])
        miss = np.abs((light - known @ weights).sum(axis=1))
        kept = miss <= CELL_DEVIATIONS * np.median(miss) + LEAST_CELL_MISS
    behind = terms(*np.mgrid[y : y + down, x : x + across] + 0.5) @ weights
    return _Panel(behind, unevenness=float(np.sort(miss)[len(miss) * 9 // 10] / 3))

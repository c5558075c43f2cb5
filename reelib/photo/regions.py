"""Segmentation: where in a photo the liquid is, and the backdrop that lights it.

Edges cut the photo into smooth patches, and patches of one colour are joined, since glare and
walls split both the liquid and the backdrop. The liquid is the large, coloured patch inside.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from reelib.photo.decoding import Box, Photo, PhotoError

SIDE = 160  # pixels on the longer side at which patches are found
_SQUARE = np.ones((3, 3), np.uint8)


class Region(NamedTuple):
    """Boolean masks shaped like the photo, and the liquid's box as (x, y, width, height).

    `backdrop` is all False on a dark background. `alone` says that nothing stands out from the
    frame, which is then either a tight crop of the liquid or an empty bench.
    """

    liquid: np.ndarray
    backdrop: np.ndarray
    box: Box
    alone: bool


class _Patch(NamedTuple):
    mask: np.ndarray
    area: float
    colour: np.ndarray

    def holds(self, other: "_Patch") -> bool:
        """Whether the other patch lies within this one's box."""
        return cv2.boundingRect(self.mask | other.mask) == cv2.boundingRect(self.mask)


# Many boxes may share one photo.
_KNOWN: WeakKeyDictionary[Photo, list[_Patch]] = WeakKeyDictionary()


def find_liquid(photo: Photo, box: Box | None = None) -> Region:
    """Find the liquid, or take it to be in `box`, and find the lit backdrop around it."""
    height, width = photo.rgb.shape[:2]
    patches = _KNOWN[photo] = _KNOWN.get(photo) or _patches(photo.rgb)

    def enlarge(mask: np.ndarray) -> np.ndarray:
        return cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)

    if box:
        liquid = np.zeros((height, width), np.uint8)
        inside = np.s_[box[1] : box[1] + box[3], box[0] : box[0] + box[2]]
        liquid[inside] = 1
        colour = np.median(photo.rgb[inside], axis=(0, 1))
        others = [p for p in patches if p.area > 0.04 and enlarge(p.mask)[inside].mean() < 0.3]
    elif patches:
        chosen = _choose(patches)
        liquid, colour = enlarge(chosen.mask), chosen.colour
        others = [p for p in patches if p is not chosen]
    else:
        raise PhotoError("no even patch of liquid was found; give its box, or move closer")
    x, y, across, down = cv2.boundingRect(liquid)
    lit = [p for p in others if p.area > 0.04 and p.colour.max() > max(0.25, 0.8 * colour.max())]
    backdrop = np.zeros_like(liquid)
    alone = not box and across * down > 0.9 * width * height
    if lit and not alone:
        backdrop = enlarge(max(lit, key=lambda p: p.area * p.colour.mean() ** 4).mask)
        backdrop[y : y + down, x : x + across] = 0
    return Region(liquid > 0, backdrop > 0, (x, y, across, down), alone)


def _patches(rgb: np.ndarray) -> list[_Patch]:
    """The smooth patches of each colour, largest first."""
    scale = min(1, SIDE / max(rgb.shape))
    size = [max(1, round(scale * length)) for length in rgb.shape[1::-1]]
    small = cv2.blur(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), (2, 2))
    edges = cv2.transform(cv2.morphologyEx(small, cv2.MORPH_GRADIENT, _SQUARE), np.ones((1, 3)))
    smooth = (edges < 0.025 + 2.5 * np.median(edges[::3, ::3])).astype(np.uint8)
    smooth = cv2.morphologyEx(smooth, cv2.MORPH_OPEN, _SQUARE)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(smooth, connectivity=4)
    areas = stats[1:, cv2.CC_STAT_AREA] / labels.size
    patches: list[_Patch] = []
    for k in np.argsort(-areas)[: min(24, (areas > 0.001).sum())]:
        mask = (labels == k + 1).astype(np.uint8)
        new = _Patch(mask, areas[k], np.array(cv2.mean(small, mask)[:3]))
        for j, patch in enumerate(patches):
            gap = patch.colour - new.colour
            # A colourless liquid is not part of the panel around it.
            apart = patch.area > 0.3 and patch.holds(new) and not _rim(mask)
            if np.ptp(gap) < 0.012 and abs(gap.mean()) < 0.02 and not apart:
                patches[j] = _Patch(patch.mask | mask, patch.area + new.area, patch.colour)
                break
        else:
            patches.append(new)
    return patches


def _choose(patches: list[_Patch]) -> _Patch:
    """The patch most like a liquid: large, coloured, central, and around nothing."""
    outer = max(patches, key=lambda p: (_rim(p.mask), p.area))
    white = outer.colour / outer.colour.max() if outer.colour.min() > 0.15 else np.ones(3)

    def lit(patch: _Patch) -> bool:
        return any(p.holds(patch) and p.colour.sum() > patch.colour.sum() for p in patches)

    def possible(patch: _Patch) -> bool:
        # In a tight crop the outer patch is the liquid, and the rest is bubbles, glare or panel.
        shaded = outer.colour * patch.colour.sum() / (outer.colour.sum() + 1e-9)
        speck = patch.area < (0.003 if np.ptp(patch.colour - shaded) > 0.04 else 0.025)
        paler = np.ptp(patch.colour) < np.ptp(outer.colour) and np.ptp(outer.colour) > 0.02
        lighter = (patch.colour > outer.colour).all() or _rim(patch.mask) > 0.1
        return patch is not outer and not speck and not (paler and lighter and not lit(patch))

    def merit(patch: _Patch) -> float:
        others = [p for p in patches if p is not patch and p.area > 0.03 * patch.area]
        panel = not lit(patch) and any(
            patch.holds(p) and p.colour.sum() < patch.colour.sum() for p in others
        )
        tint = min(np.ptp(patch.colour / white), 0.05) + 0.02 * patch.colour.max()
        x, y, across, down = cv2.boundingRect(patch.mask)
        off_centre = np.array([y + down / 2, x + across / 2]) / patch.mask.shape - 0.5
        placed = (1 - _rim(patch.mask)) ** 2 * np.exp(-8 * off_centre @ off_centre)
        return np.sqrt(patch.area) * tint * placed * (0.02 if panel else 1)

    return max(filter(possible, patches), key=merit, default=outer)


def _rim(mask: np.ndarray) -> float:
    """The share of the frame's edge that a mask covers."""
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())

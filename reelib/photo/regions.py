"""Segmentation: where in one photo the liquid is, and the backdrop that lights it.

Edges cut the photo into smooth patches, and patches of one colour are joined, since glare and
walls split both the liquid and the backdrop. The liquid is the large, coloured patch inside. That
suits a cuvette that fills much of the frame; `locating` checks it against the standards.

The thresholds were set by trial on the virtual bench's back-lit scenes. Colours are sRGB from 0
to 1, and areas are shares of the frame. Saved models were calibrated on the regions that they
give, so a change to one moves those models' readings.
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from reelib.photo import refusals
from reelib.photo.decoding import Box, Photo, PhotoError

SIDE = 160  # pixels on the longer side at which patches are found

# Patches. An edge is a step, summed over the channels, past a floor plus a multiple of the noise.
EDGE_FLOOR, EDGE_OVER_NOISE = 0.025, 2.5
MOST_PATCHES, SMALLEST_PATCH = 24, 0.001
SAME_HUE, SAME_BRIGHTNESS = 0.012, 0.02  # differences under which two patches are joined
PANEL_AREA = 0.3  # a patch this large is not joined to one inside it

# The backdrop: large, outside the box, and about as bright as the liquid or more.
BACKDROP_AREA, BACKDROP_IN_BOX = 0.04, 0.3
BACKDROP_LEVEL, BACKDROP_OVER_LIQUID = 0.25, 0.8
FILLS_FRAME = 0.9

# The liquid. A patch whose hue differs from its surround's may be smaller than one that is grey.
DISTINCT_HUE, SMALLEST_COLOURED, SMALLEST_GREY = 0.04, 0.003, 0.025
LIT_SURROUND, COLOURED_SURROUND = 0.15, 0.02  # in its darkest channel, and between its channels
AT_FRAME_EDGE = 0.1  # share of the frame's edge
FULL_TINT, BRIGHTNESS_AS_TINT = 0.05, 0.02  # more colour than the first earns no more merit
CENTRALITY = 8  # merit falls by e for each 1 / 8 of squared distance from the centre
NOTABLE_SIZE, PANEL_MERIT = 0.03, 0.02  # a patch around a darker one of notable size is a panel

_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Region:
    """Boolean masks shaped like the photo, and the liquid's box as (x, y, width, height).

    `backdrop` is all False on a dark background. `alone` says that nothing stands out from the
    frame, which is then either a tight crop of the liquid or an empty bench.
    """

    liquid: np.ndarray
    backdrop: np.ndarray
    box: Box
    alone: bool


@dataclass(frozen=True, eq=False)
class Patch:
    """A smooth part of a photo: its mask of ones and zeros, its area and its mean colour."""

    mask: np.ndarray
    area: float
    colour: np.ndarray

    def holds(self, other: Patch) -> bool:
        """Whether the other patch lies within this one's box."""
        return cv2.boundingRect(self.mask | other.mask) == cv2.boundingRect(self.mask)

    def is_coloured(self, white: np.ndarray) -> bool:
        """Whether it has another hue than this white has in the shade."""
        shaded = white * self.colour.sum() / (white.sum() + 1e-9)
        return bool(np.ptp(self.colour - shaded) > DISTINCT_HUE)

    @property
    def rim(self) -> float:
        """The share of the frame's edge that it covers."""
        mask = self.mask
        return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())


# Many boxes may share one photo.
_KNOWN: WeakKeyDictionary[Photo, list[Patch]] = WeakKeyDictionary()


def within(box: Box) -> tuple[slice, slice]:
    """The index of a box's pixels."""
    x, y, width, height = box
    return slice(y, y + height), slice(x, x + width)


def reduced(rgb: np.ndarray, side: int) -> np.ndarray:
    """A photo averaged down to no more than `side` pixels on its longer side."""
    scale = min(1, side / max(rgb.shape))
    size = [max(1, round(scale * length)) for length in rgb.shape[1::-1]]
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)


def in_box(photo: Photo, box: Box) -> Region:
    """Take the liquid to be in `box`, and look for no backdrop."""
    liquid = np.zeros(photo.rgb.shape[:2], bool)
    liquid[within(box)] = True
    return Region(liquid, np.zeros(liquid.shape, bool), box, alone=False)


def find_liquid(photo: Photo, box: Box | None = None) -> Region:
    """Find the liquid, or take it to be in `box`, and find the lit backdrop around it."""
    height, width = photo.rgb.shape[:2]
    if photo not in _KNOWN:
        _KNOWN[photo] = _joined(smooth_patches(reduced(photo.rgb, SIDE)))
    patches = _KNOWN[photo]

    def enlarge(patch: Patch) -> np.ndarray:
        return cv2.resize(patch.mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)

    large = [patch for patch in patches if patch.area > BACKDROP_AREA]
    if box:
        liquid = in_box(photo, box).liquid.view(np.uint8)
        colour = np.median(photo.rgb[within(box)], axis=(0, 1))
        others = [patch for patch in large if enlarge(patch)[within(box)].mean() < BACKDROP_IN_BOX]
    elif patches:
        chosen = _most_like_liquid(patches)
        liquid, colour = enlarge(chosen), chosen.colour
        others = [patch for patch in large if patch is not chosen]
    else:
        raise PhotoError(refusals.NO_PATCH)
    x, y, across, down = cv2.boundingRect(liquid)
    alone = not box and across * down > FILLS_FRAME * width * height
    dimmest = max(BACKDROP_LEVEL, BACKDROP_OVER_LIQUID * colour.max())
    lit = [patch for patch in others if patch.colour.max() > dimmest]
    backdrop = np.zeros_like(liquid)
    if lit and not alone:
        # Brightness counts for much more than size, so that a panel wins over the wall around it.
        backdrop = enlarge(max(lit, key=lambda patch: patch.area * patch.colour.mean() ** 4))
        backdrop[y : y + down, x : x + across] = 0
    return Region(liquid > 0, backdrop > 0, (x, y, across, down), alone)


def rival_hues(rgb: np.ndarray) -> np.ndarray:
    """A row for each coloured patch but the liquid: its channels' shares of their sum."""
    patches = _joined(smooth_patches(reduced(rgb, SIDE)))
    if not patches:
        return np.zeros((0, 3))
    liquid = _most_like_liquid(patches)
    white = max(patches, key=lambda patch: patch.colour.min()).colour
    hues = [
        patch.colour / patch.colour.sum()
        for patch in patches
        if patch.area > SMALLEST_COLOURED
        and not (patch.holds(liquid) or liquid.holds(patch) or patch.rim > AT_FRAME_EDGE)
        and patch.is_coloured(white)
    ]
    return np.reshape(hues, (-1, 3))


def smooth_patches(rgb: np.ndarray) -> list[Patch]:
    """The connected parts of a small picture that have no edge in them, largest first."""
    blurred = cv2.blur(rgb, (2, 2))
    edges = cv2.transform(cv2.morphologyEx(blurred, cv2.MORPH_GRADIENT, _SQUARE), np.ones((1, 3)))
    noise = np.median(edges[::3, ::3])
    smooth = (edges < EDGE_FLOOR + EDGE_OVER_NOISE * noise).astype(np.uint8)
    smooth = cv2.morphologyEx(smooth, cv2.MORPH_OPEN, _SQUARE)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(smooth, connectivity=4)
    areas = stats[1:, cv2.CC_STAT_AREA] / labels.size
    patches = []
    for k in np.argsort(-areas)[: min(MOST_PATCHES, (areas > SMALLEST_PATCH).sum())]:
        mask = (labels == k + 1).astype(np.uint8)
        patches.append(Patch(mask, areas[k], np.array(cv2.mean(blurred, mask)[:3])))
    return patches


def _joined(patches: list[Patch]) -> list[Patch]:
    """One patch for each colour."""
    joined: list[Patch] = []
    for new in patches:
        for j, patch in enumerate(joined):
            gap = patch.colour - new.colour
            alike = np.ptp(gap) < SAME_HUE and abs(gap.mean()) < SAME_BRIGHTNESS
            # A colourless liquid is not part of the panel around it.
            if alike and not (patch.area > PANEL_AREA and patch.holds(new) and not new.rim):
                joined[j] = Patch(patch.mask | new.mask, patch.area + new.area, patch.colour)
                break
        else:
            joined.append(new)
    return joined


def _most_like_liquid(patches: list[Patch]) -> Patch:
    """The patch that is large, coloured, central, and around nothing."""
    outer = max(patches, key=lambda patch: (patch.rim, patch.area))
    white = outer.colour / outer.colour.max() if outer.colour.min() > LIT_SURROUND else np.ones(3)

    def is_lit(patch: Patch) -> bool:
        return any(p.holds(patch) and p.colour.sum() > patch.colour.sum() for p in patches)

    def possible(patch: Patch) -> bool:
        # In a tight crop the outer patch is the liquid, and the rest is bubbles, glare or panel.
        coloured = patch.is_coloured(outer.colour)
        speck = patch.area < (SMALLEST_COLOURED if coloured else SMALLEST_GREY)
        paler = np.ptp(outer.colour) > max(np.ptp(patch.colour), COLOURED_SURROUND)
        lighter = (patch.colour > outer.colour).all() or patch.rim > AT_FRAME_EDGE
        return patch is not outer and not speck and not (paler and lighter and not is_lit(patch))

    def merit(patch: Patch) -> float:
        notable = [p for p in patches if p is not patch and p.area > NOTABLE_SIZE * patch.area]
        is_panel = not is_lit(patch) and any(
            patch.holds(p) and p.colour.sum() < patch.colour.sum() for p in notable
        )
        tint = min(np.ptp(patch.colour / white), FULL_TINT)
        tint += BRIGHTNESS_AS_TINT * patch.colour.max()
        x, y, across, down = cv2.boundingRect(patch.mask)
        off_centre = np.array([y + down / 2, x + across / 2]) / patch.mask.shape - 0.5
        placed = (1 - patch.rim) ** 2 * np.exp(-CENTRALITY * off_centre @ off_centre)
        return np.sqrt(patch.area) * tint * placed * (PANEL_MERIT if is_panel else 1)

    return max(filter(possible, patches), key=merit, default=outer)

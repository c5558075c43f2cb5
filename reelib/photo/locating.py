"""Finding the sample from the standards: it is the thing whose colour changes most with the assay.

A card or a wall may follow the assay too, through the camera's automatic exposure or by catching
the sample's light, but it changes less. So each candidate is followed through the standards, and
judged both by how far its colour moves with the assay and by how well it predicts the assay.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
import pandas as pd

from reelib.photo.decoding import Box, measure_photos
from reelib.photo.icc import from_linear
from reelib.photo.optics import Light
from reelib.photo.refusals import NeedsBox
from reelib.photo.regions import reduced, rival_hues, smooth_patches, within
from reelib.photo.response import (
    HUE_NOISE,
    MISTYPED,
    NEARLY,
    ColourResponse,
    explained_spread,
    response_of,
)
from reelib.photo.site import SIDE, Match, Site, edge_strength, thumbnail

# All set by trial on the virtual bench's scenes and two sets of pH strips. Colours are sRGB.
MOST_PHOTOS = 20  # standards that are searched, spread over the range of the assay
PEAKS = 3  # candidates taken from the pixels that follow the assay
LARGEST_PATCH = 0.6  # a patch whose outline covers more of the frame is the background
WELL_FOLLOWED = 0.6  # the median correlation of a candidate that is one thing in every photo
LARGE_SAMPLE = 0.05  # share of the frame from which segmentation is reliable
CONVINCING_R2 = 0.95  # at which segmentation is trusted without a search
R2_SLACK, R2_SLACK_IF_FRAMED = 0.05, 0.4  # by which it may predict worse than a site, and be kept
IN_STEP = 0.2  # between the changes of a pixel of the sample and of its core, in the core's spreads
# A change with little hue must be this many times the typical pixel's, or it is the light's own.
FAINT_HUE, OVER_BACKGROUND = 0.01, 1.5
# A fixture's hue stays within this, in this share of the standards. In the rest, it may have merged
# with a sample of its own colour.
SAME_FIXTURE, FIXTURE_SHARE = 0.015, 0.6
INSET = 0.12  # share of the sample's width and height left out on each side


@dataclass(frozen=True, eq=False)
class _Candidate:
    site: Site
    matches: list[Match]
    colours: np.ndarray
    response: ColourResponse

    @property
    def correlation(self) -> float:
        return float(np.median([match.correlation for match in self.matches]))


def locate(photos: pd.DataFrame, y: np.ndarray, segmented: Light) -> Site | None:
    """The sample's site, or None if segmentation finds it in each photo. Raises `NeedsBox`.

    `y` has a column for each target. `segmented` is the light of what segmentation found.
    """
    assays = _clearest_target(y)
    assayed = np.flatnonzero(~np.isnan(assays))
    ranked = assayed[np.argsort(assays[assayed])]
    rows = ranked[np.linspace(0, len(ranked) - 1, min(len(ranked), MOST_PHOTOS)).astype(int)]
    pictures = _thumbnails(photos.iloc[rows])
    signals = explained_spread(
        np.array([cv2.blur(picture, (3, 3)) for picture in pictures]), assays[rows]
    )

    colours = np.nan_to_num(from_linear(np.exp(segmented.liquid[ranked])))
    found = response_of(colours, assays[ranked], float(np.median(segmented.area)))
    alike = np.abs(segmented.area - found.area) < NEARLY * found.area
    large = found.area > LARGE_SAMPLE and alike.mean() > 1 - MISTYPED
    on_panel = large and segmented.on_panel.mean() > 1 - MISTYPED
    is_convincing = found.r2 >= CONVINCING_R2 and found.signal >= NEARLY * signals.max()
    has_fixture = _has_coloured_fixture(pictures)
    if on_panel and is_convincing and not has_fixture:
        return None

    search = _Search(pictures, np.array([edge_strength(one) for one in pictures]), assays[rows])
    candidates = [search.follow(site) for site in search.seeds(signals)]
    steady = [one.response.prominence for one in candidates if one.correlation > WELL_FOLLOWED]
    most_prominent = max(steady, default=0.0)
    levels = np.linalg.norm(pictures.mean(axis=0), axis=-1) + HUE_NOISE
    background = float(np.median(signals / levels))

    def credible(response: ColourResponse) -> bool:
        stands_out = response.signal / response.level > OVER_BACKGROUND * background
        coloured = response.hue_spread > FAINT_HUE
        return response.is_credible(most_prominent) and (stands_out or coloured)

    # A large cuvette on a panel, or a tight crop, is the sample if nothing else varies more.
    framed = on_panel or segmented.alone.mean() > 1 - MISTYPED
    unrivalled = framed and found.hue_spread > HUE_NOISE
    unrivalled = unrivalled and found.prominence >= NEARLY * most_prominent
    segmentation_serves = large and (unrivalled or credible(found))
    candidates = [one for one in candidates if credible(one.response)]
    if not candidates:
        if segmentation_serves:
            return None
        raise NeedsBox(
            "the sample was not found, since no one part of the photos changes colour clearly "
            "with the assay; check that each assay is beside its own photo, or give the sample's "
            "box as x, y, width and height"
        )
    best = max(candidates, key=lambda one: one.response.merit)
    as_strong = found.hue_spread >= NEARLY * best.response.hue_spread
    as_good = found.r2 >= best.response.r2 - (R2_SLACK_IF_FRAMED if framed else R2_SLACK)
    if segmentation_serves and as_strong and as_good and not has_fixture:
        return None
    return search.refine(best)


def _has_coloured_fixture(pictures: np.ndarray) -> bool:
    """Whether something beside the sample, such as a cap, has one colour in most standards.

    Segmentation would take it for a sample that is paler than it.
    """
    hues = [rival_hues(picture) for picture in pictures]
    for hue in np.concatenate(hues):
        is_there = [(np.abs(others - hue).max(axis=1) < SAME_FIXTURE).any() for others in hues]
        if np.mean(is_there) > FIXTURE_SHARE:
            return True
    return False


def _clearest_target(y: np.ndarray) -> np.ndarray:
    """Of the targets with many assays, the one that varies most for its size."""
    counts = (~np.isnan(y)).sum(axis=0)
    variation = np.nanstd(y, axis=0) / (np.nanmean(np.abs(y), axis=0) + 1e-300)
    return y[:, np.argmax(variation * np.minimum(counts, MOST_PHOTOS))]


def _thumbnails(photos: pd.DataFrame) -> np.ndarray:
    """By photo, row, column and channel, all in the commonest shape."""
    found, _ = measure_photos(photos[["photo"]], lambda photo, _: reduced(photo.rgb, SIDE), SIDE)
    pictures = [picture for picture in found if picture is not None]
    sizes = [(picture.shape[1], picture.shape[0]) for picture in pictures]
    size = max(sizes, key=sizes.count)
    return np.array([thumbnail(picture, size) for picture in pictures])


@dataclass(frozen=True, eq=False)
class _Search:
    """The standards' thumbnails, their edge strengths and their assays, in order of assay."""

    pictures: np.ndarray
    edges: np.ndarray
    assays: np.ndarray

    def seeds(self, signals: np.ndarray) -> Iterator[Site]:
        """The places that follow the assay, for a sample that stays put; then each smooth patch."""
        left = signals.copy()
        for _ in range(PEAKS):
            labels = cv2.connectedComponents((left >= NEARLY * left.max()).view(np.uint8))[1]
            mask = (labels == labels.flat[left.argmax()]).view(np.uint8)
            yield _site_of(mask, self.edges.mean(axis=0))
            left[cv2.dilate(mask, np.ones((9, 9))) > 0] = 0
        # Near the top of the range: a blank may not stand out, and the top assay may be mistyped.
        key = len(self.pictures) * 3 // 4
        for patch in smooth_patches(self.pictures[key]):
            _, _, width, height = cv2.boundingRect(patch.mask)
            if width * height < LARGEST_PATCH * patch.mask.size:
                yield _site_of(patch.mask, self.edges[key])

    def follow(self, site: Site) -> _Candidate:
        """Measure a site in every standard."""
        matches = [site.match(edges) for edges in self.edges]
        places = zip(self.pictures, matches, strict=True)
        means = [cv2.mean(picture[within(match.moved(site.box))])[:3] for picture, match in places]
        colours, area = np.array(means), np.prod(site.box[2:]) / np.prod(site.size)
        return _Candidate(site, matches, colours, response_of(colours, self.assays, float(area)))

    def refine(self, best: _Candidate) -> Site:
        """Grow the box over all that changes in step with it, and average the template."""
        for _ in range(2):
            core = best.colours[:, None, None].astype(np.float32)
            gaps = _aligned(self.pictures, best.matches) - core
            out_of_step = np.median(np.linalg.norm(gaps - np.median(gaps, axis=0), axis=-1), axis=0)
            sample = out_of_step < IN_STEP * np.sqrt(best.colours.var(axis=0).sum())
            sample[within(best.site.box)] = True
            x, y, _, _ = best.site.box
            labels = cv2.connectedComponents(sample.view(np.uint8), connectivity=4)[1]
            mask = (labels == labels[y, x]).view(np.uint8)
            refined = self.follow(_site_of(mask, _aligned(self.edges, best.matches).mean(axis=0)))
            if refined.response.merit < NEARLY * best.response.merit:
                break
            best = refined
        best = self._with_look_alikes(best)
        # A new photo may match half as well as the standards do, or somewhat worse than the worst.
        worst = min(match.correlation for match in best.matches)
        return replace(best.site, least_correlation=min(0.5 * best.correlation, 0.8 * worst))

    def _with_look_alikes(self, best: _Candidate) -> _Candidate:
        """Take look-alikes into the template, if there are any and they move with the sample."""
        site = best.site.with_look_alikes(_aligned(self.edges, best.matches).mean(axis=0))
        if site is best.site:
            return best
        wider = self.follow(site)
        pairs = zip(wider.matches, best.matches, strict=True)
        gaps = [np.hypot(one.right - other.right, one.down - other.down) for one, other in pairs]
        move_together = max(gaps) <= INSET * min(best.site.box[2:]) + 1
        return wider if move_together or wider.response.merit > best.response.merit else best


def _site_of(mask: np.ndarray, edges: np.ndarray) -> Site:
    x, y, width, height = cv2.boundingRect(mask)
    return Site.around(_inner_box(mask), (x, y, width, height), edges)


def _inner_box(mask: np.ndarray) -> Box:
    """A large box in a mask, grown from its deepest point across any bubbles, and then inset."""
    padded = np.pad(mask, 1)
    depth = cv2.GaussianBlur(cv2.distanceTransform(padded, cv2.DIST_C, 3), (5, 5), 1) * padded
    top, left = divmod(int(depth.argmax()), padded.shape[1])
    bottom, right, before = top + 1, left + 1, None
    while before != (top, left, bottom, right):
        before = top, left, bottom, right
        top -= int(padded[top - 1, left:right].mean() > 1 - INSET)
        bottom += int(padded[bottom, left:right].mean() > 1 - INSET)
        left -= int(padded[top:bottom, left - 1].mean() > 1 - INSET)
        right += int(padded[top:bottom, right].mean() > 1 - INSET)
    across, down = round(INSET * (right - left)), round(INSET * (bottom - top))
    return left - 1 + across, top - 1 + down, right - left - 2 * across, bottom - top - 2 * down


def _aligned(pictures: np.ndarray, matches: list[Match]) -> np.ndarray:
    """Each picture, moved so that the site is where it is in the template."""
    moves = [(-match.down, -match.right) for match in matches]
    return np.array([np.roll(p, move, (0, 1)) for p, move in zip(pictures, moves, strict=True)])

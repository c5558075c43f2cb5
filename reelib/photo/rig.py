"""Choosing from the standards where to measure the sample, and what to take for white."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from reelib.photo import refusals
from reelib.photo.decoding import Box, Photo, PhotoError, measure_photos
from reelib.photo.locating import locate
from reelib.photo.optics import BOX_SIDE, SIDE, Light, Photometer
from reelib.photo.regions import find_liquid, within
from reelib.photo.scene import Scene
from reelib.photo.standards import MIN_SAMPLES

# A reference that is often missing or clipped would refuse good photos, so it is not used.
MOST_MISSING, MOST_CLIPPED = 0.1, 0.25
DIMMEST_SURROUNDINGS = np.log(0.1)  # linear light; sRGB 0.35, well above `optics.LEAST_PALE`
# To be trusted with no box, segmentation must find this share of the box in so many standards.
IN_BOX, TRIALS = 0.3, 6


@dataclass(frozen=True, eq=False)
class Setup:
    """How to measure a photo, what the standards had in common, and their light."""

    photometer: Photometer
    scene: Scene
    light: Light


def set_up(photos: pd.DataFrame, assays: np.ndarray, card: Box | None) -> Setup:
    """Find the sample where it has no box, and choose the best white that the standards show."""
    photometer = Photometer(card=card)
    light = measure_standards(photometer, photos, forgiven=refusals.NO_PATCH)
    boxed = light.boxed
    if (~boxed).sum() >= MIN_SAMPLES:
        site = locate(photos[~boxed], assays[~boxed], light.take(~boxed))
        photometer = replace(photometer, site=site)
    elif boxed.any():
        photometer = replace(photometer, needs_box=not _segmentation_agrees(photos[boxed]))
    if photometer.site or (photometer.needs_box and not boxed.all()):
        light = measure_standards(photometer, photos)
    elif np.isnan(light.liquid).any():
        raise refusals.NeedsBox(_note(photos, np.isnan(light.liquid[:, 0]), refusals.NO_PATCH))

    shown = light.take(~light.alone) if light.alone.mean() <= 0.5 else light
    on_panel = (~shown.on_panel).mean() <= MOST_MISSING
    if on_panel and light.panel_clipped.mean() <= MOST_CLIPPED:
        return Setup(photometer, Scene.of(light, against_white=True, on_panel=True), light)
    photometer = replace(photometer, seeks_panel=False)
    if light.on_panel.any():
        light = measure_standards(photometer, photos)
    if card and light.panel_clipped.mean() > MOST_CLIPPED:
        raise ValueError(
            "the reference is clipped at full brightness; shorten the exposure, or use a grey card"
        )
    against_white = bool(card) or (
        np.isnan(light.panel).mean() <= MOST_MISSING / 2
        and light.panel_clipped.mean() <= MOST_MISSING / 2
        and np.nanmedian(light.panel.min(axis=1)) > DIMMEST_SURROUNDINGS
    )
    return Setup(photometer, Scene.of(light, bool(against_white), on_panel=False), light)


def measure_standards(photometer: Photometer, photos: pd.DataFrame, forgiven: str = "") -> Light:
    """The standards' light. A photo that cannot be measured is an error, unless it is forgiven."""
    light, reasons = photometer.measure_table(photos)
    for why in reasons:
        if why not in ("", forgiven):
            error = refusals.NeedsBox if why in (refusals.NO_BOX, refusals.MOVED) else ValueError
            raise error(_note(photos, np.array(reasons) == why, why))
    return light


def describe(photometer: Photometer, scene: Scene, boxed: bool) -> str:
    """Say, for a report, where the sample is measured and against what."""
    if boxed or photometer.needs_box:
        sample = "The sample is measured in the box that was given."
    elif photometer.site:
        sample = (
            "The sample was found as the part of the photos whose colour follows the assay, and "
            "is recognised in each photo by the edges around it."
        )
    else:
        sample = "The sample is found in each photo as its large, even patch of colour."
    if not scene.white:
        white = "No steady white is in view, so the lamp and the exposure must stay the same."
    elif photometer.card:
        white = "Its light is compared with the reference card's."
    elif photometer.seeks_panel:
        white = "Its light is compared with that of the even backdrop around it."
    else:
        white = "Its light is compared with that of the pale things near it."
    clipping = " Some standards are near full brightness; a shorter exposure would read better."
    return f"{sample} {white}{clipping * (scene.clips or scene.white_clips)}"


def _segmentation_agrees(photos: pd.DataFrame) -> bool:
    """Whether the liquid that is found without the boxes is the one in them."""

    def agrees(photo: Photo, box: Box | None) -> bool:
        assert box
        try:
            found = find_liquid(photo)
        except PhotoError:
            return False
        return not found.alone and found.liquid[within(box)].mean() > IN_BOX

    trials = photos.iloc[:: -(-len(photos) // TRIALS)]
    return all(measure_photos(trials, agrees, SIDE, exact=True, box_side=BOX_SIDE)[0])


def _note(photos: pd.DataFrame, faulty: np.ndarray, why: str) -> str:
    return f"row {photos.index[faulty.argmax()]}, column photo: {why}"

"""Show what a photo model measured, so that a wrong region is seen at once."""

import cv2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from reelib import plots
from reelib.photo.decoding import Box, Photo, measure_photos
from reelib.photo.regions import SIDE, find_liquid, in_box
from reelib.photo.sensor import ColorSensor

_WIDTH = 400  # pixels on the longer side of a picture
_MOST_SAMPLES_ACROSS = 6  # a picture is cut to this many times its sample's longer side


def pictures(
    photos: pd.DataFrame, sensor: ColorSensor | None = None
) -> tuple[list[np.ndarray | None], list[str]]:
    """Each row's photo as 8-bit RGB with its regions outlined, or None and the reason.

    Orange surrounds the pixels that `ColorSensor` averages, and blue the lit backdrop. With
    no `sensor`, orange is the liquid's box, from whose centre `MRABCNN` takes its crop. A small
    sample is shown close up.
    """

    def around_box(photo: Photo, box: Box | None) -> np.ndarray:
        used = in_box(photo, find_liquid(photo, box).box)
        return _outline(photo, used.liquid, used.backdrop)

    if sensor:
        return sensor.map_regions(photos, lambda p, used: _outline(p, used.sample, used.reference))
    return measure_photos(photos, around_box, SIDE)


def draw(photos: pd.DataFrame, sensor: ColorSensor | None = None, columns: int = 4) -> list[Axes]:
    """Draw `pictures` in a grid, each titled with its row's label."""
    columns = min(columns, len(photos))
    rows = -(-len(photos) // columns)
    axes = plt.subplots(rows, columns, figsize=(7, 5.8 * rows / columns), squeeze=False)[1].ravel()
    for ax in axes:
        ax.set_axis_off()
    for ax, label, picture in zip(axes, photos.index, pictures(photos, sensor)[0], strict=False):
        ax.set_title(plots.literal(label) + (": unreadable" if picture is None else ""))
        if picture is not None:
            ax.imshow(picture)
    return list(axes[: len(photos)])


def _outline(photo: Photo, sample: np.ndarray, reference: np.ndarray) -> np.ndarray:
    view = _close_up(sample)
    rgb = photo.rgb[view]
    scale = _WIDTH / max(rgb.shape[:2])
    size = [max(1, round(scale * length)) for length in rgb.shape[1::-1]]
    picture = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
    for mask, colour in ((reference, plots.BLUE), (sample, plots.RED)):
        closed = cv2.morphologyEx(mask[view].astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3)))
        shown = cv2.resize(closed, size, interpolation=cv2.INTER_NEAREST_EXACT)
        edges = cv2.findContours(shown, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(picture, edges, -1, to_rgb(colour), 2)
    return np.rint(255 * picture).astype(np.uint8)


def _close_up(sample: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns around a sample, in the photo's own proportions."""
    x, y, width, height = cv2.boundingRect(sample.astype(np.uint8))
    share = min(1, _MOST_SAMPLES_ACROSS * max(width, height) / min(sample.shape)) or 1

    def around(centre: float, length: int) -> slice:
        kept = max(1, round(share * length))
        start = int(np.clip(centre - kept / 2, 0, length - kept))
        return slice(start, start + kept)

    return around(y + height / 2, sample.shape[0]), around(x + width / 2, sample.shape[1])

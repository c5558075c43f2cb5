"""Which photos MRAB-CNN has no ground to read. The paper has no such check.

Three colours are compared with those fitted: the lit backdrop's, the liquid's, and their ratio.
Under automatic white balance, or with no backdrop in the frame, another lamp shows only in the
liquid's colour, and some such photos pass.

Colours are logarithms of sRGB. The limits are assumed; they were set on the virtual bench.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import pandas as pd

from reelib.outliers import Ellipsoid, Surface, hotelling_ellipsoid, robust_outliers
from reelib.photo.decoding import Photo
from reelib.photo.regions import Region

BACKDROP = ["backdrop_r", "backdrop_g", "backdrop_b"]
LIQUID = ["liquid_r", "liquid_g", "liquid_b"]
COLUMNS = [*BACKDROP, *LIQUID, "alone"]

LEAST_SPREAD = 0.002  # half an 8-bit level
DARKEST = 0.01  # in sRGB from 0 to 1; below it the logarithm is all noise
# A backdrop is this many times as wide as the liquid. A narrower patch may be the next well.
BACKDROP_WIDTH = 1.5
# A liquid is colourless if its channels agree within the first, and it dims none by the second.
COLOURLESS_TINT = 0.01
COLOURLESS_DIMMING = 0.12
# A set of photos is coloured if its typical liquid's channels differ by this.
COLOURED_TINT = 0.05
# What fewer than this share of the photos show is an exception, and not how the bench is built.
RARE = 0.25
# A lamp's tint is a stray past this many robust deviations, of at least `LEAST_TINT_SPREAD`.
TINT_DEVIATIONS = 8
LEAST_TINT_SPREAD = 0.005

NO_LIQUID = "no liquid was found; fill the cuvette, or give its box"
OTHER_LAMP = "the light differs from the other photos'; keep one lamp and exposure, or fit again"
OTHER_COLOUR = "the colour is unlike those fitted; check the lamp and the sample, or fit again"


def observe(photo: Photo, region: Region) -> dict[str, float]:
    """The colours of the backdrop (NaN if there is none) and of the liquid."""
    liquid, backdrop = (mask.view(np.uint8) for mask in (region.liquid, region.backdrop))
    x, _, width, _ = region.box
    left, _, span, _ = cv2.boundingRect(backdrop)
    around = left < x and x + width < left + span and span > BACKDROP_WIDTH * width
    behind = cv2.mean(photo.rgb, backdrop)[:3] if around else [np.nan] * 3
    colours = np.log(np.maximum([*behind, *cv2.mean(photo.rgb, liquid)[:3]], DARKEST))
    return dict(zip(COLUMNS, [*colours, region.alone], strict=True))


@dataclass(frozen=True)
class FittedColours:
    """Where the fitted photos' colours lie. A part is None if too few photos showed it.

    `sheet` is the surface on which two solutes put the ratio. A lamp hidden by white balance moves
    a colour off it, though not out of the ellipsoid. `tight_crops` says that some fitted photos
    were all liquid.
    """

    backdrop: Ellipsoid | None
    liquid: Ellipsoid | None
    ratio: Ellipsoid | None
    sheet: Surface | None
    tight_crops: bool

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        """Describe the photos in a table of `observe`'s columns."""
        backdrop, liquid, alone = _parts(table)
        ratio = (liquid - backdrop)[~np.isnan(backdrop[:, 0])]
        return cls(
            backdrop=hotelling_ellipsoid(backdrop, LEAST_SPREAD),
            liquid=hotelling_ellipsoid(liquid, LEAST_SPREAD),
            ratio=hotelling_ellipsoid(ratio, LEAST_SPREAD),
            sheet=Surface.through(ratio, LEAST_SPREAD),
            tight_crops=bool(alone.any()),
        )

    def doubts(self, table: pd.DataFrame) -> list[str]:
        """Why each photo is unlike those fitted, or ""."""
        backdrop, liquid, alone = _parts(table)
        ratio = liquid - backdrop
        odd_ratio = _outside(self.ratio, ratio) | _outside(self.sheet, ratio)
        empty = (alone & (not self.tight_crops)) | (odd_ratio & _colourless(ratio))
        faults = {
            NO_LIQUID: empty,
            OTHER_LAMP: _outside(self.backdrop, backdrop),
            OTHER_COLOUR: _outside(self.liquid, liquid) | odd_ratio,
        }
        return np.select(list(faults.values()), list(faults), "").tolist()


def strays(table: pd.DataFrame, blank: np.ndarray) -> list[str]:
    """Why each photo does not belong with the rest, or "". A `blank` may be colourless."""
    backdrop, liquid, alone = _parts(table)
    empty = alone & (alone.mean() < RARE)
    other_lamp = np.zeros_like(alone)
    if np.isnan(backdrop).mean() < RARE:
        tint, ratio = backdrop - backdrop.mean(axis=1, keepdims=True), liquid - backdrop
        away = abs(tint - np.nanmedian(tint, axis=0)).max(axis=1)
        other_lamp = robust_outliers(away, LEAST_TINT_SPREAD, 0.5, deviations=TINT_DEVIATIONS)
        empty |= _colourless(ratio) & (np.nanmedian(np.ptp(ratio, axis=1)) > COLOURED_TINT)
    return np.select([empty & ~blank, other_lamp], [NO_LIQUID, OTHER_LAMP], "").tolist()


def _parts(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    backdrop, liquid = (
        np.column_stack([table[name].to_numpy(float) for name in names])
        for names in (BACKDROP, LIQUID)
    )
    return backdrop, liquid, table["alone"].to_numpy(float) > 0


def _colourless(ratio: np.ndarray) -> np.ndarray:
    return (np.ptp(ratio, axis=1) < COLOURLESS_TINT) & (ratio.min(axis=1) > -COLOURLESS_DIMMING)


def _outside(region: Ellipsoid | Surface | None, colours: np.ndarray) -> np.ndarray:
    return np.zeros(len(colours), bool) if region is None else region.outside(colours)

"""Following a sample from photo to photo, by matching the edges around it to a template.

Edges are matched, not colours, since the sample's colour is the one thing that must change.
"""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from reelib.photo import refusals
from reelib.photo.decoding import Box, Photo, PhotoError
from reelib.photo.regions import within

# All set by trial on the virtual bench's scenes.
SIDE = 240  # pixels on the longer side of a thumbnail
HALF_EDGE = 0.05  # the step in sRGB that counts as half an edge, so that strong ones count alike
FLAT = 0.03  # the spread of edge strength under which a window holds nothing to match
MOVE_COST = 0.6  # the correlation that a move across the whole frame must gain
LOOK_ALIKE = 0.8  # of the sample's own correlation with its template
LEAST_MARGIN, MARGIN = 8, 0.6  # around a box in its template: pixels, and share of its width
SAME_SHAPE = 0.1  # how far the logarithm of a photo's aspect ratio may differ from the standards'


def thumbnail(rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A photo at this width and height."""
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)


def edge_strength(rgb: np.ndarray) -> np.ndarray:
    """From 0 on a smooth patch to nearly 1 at any clear edge."""
    steps = cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    step = cv2.transform(steps, np.ones((1, 3)) / 3)
    return cv2.GaussianBlur(step / (step + HALF_EDGE), (5, 5), 1)


@dataclass(frozen=True)
class Match:
    """How far a site has moved, in pixels of the thumbnail, and its correlation there."""

    right: int
    down: int
    correlation: float

    def moved(self, box: Box) -> Box:
        """A box, moved with the site."""
        x, y, width, height = box
        return x + self.right, y + self.down, width, height


@dataclass(frozen=True, eq=False)
class Site:
    """Where the sample stands in a thumbnail of this `size`, and how its surroundings look.

    `box` is inside the sample, and `template` holds the edge strengths in the larger `window`. A
    photo that correlates with it by less than `least_correlation` is refused.
    """

    size: tuple[int, int]
    box: Box
    window: Box
    template: np.ndarray
    least_correlation: float = -1.0

    @classmethod
    def around(cls, box: Box, outline: Box, edges: np.ndarray) -> Self:
        """A site that measures `box`, and is known by the edges in and near `outline`."""
        (x, y, width, height), (rows, columns) = outline, edges.shape
        margin = max(LEAST_MARGIN, round(MARGIN * min(width, height)))
        left, top = max(0, x - margin), max(0, y - margin)
        right, bottom = min(columns, x + width + margin), min(rows, y + height + margin)
        window = left, top, right - left, bottom - top
        return cls((columns, rows), box, window, edges[within(window)].copy())

    def match(self, edges: np.ndarray) -> Match:
        """The best correlation, less a cost for moving."""
        (x, y, _, _), correlation = self.box, self._correlations(edges)
        rows, columns = correlation.shape
        distance = np.hypot(np.arange(rows)[:, None] - y, np.arange(columns) - x) / max(self.size)
        row, column = divmod(int(np.argmax(correlation - MOVE_COST * distance)), columns)
        return Match(column - x, row - y, float(correlation[row, column]))

    def with_look_alikes(self, edges: np.ndarray) -> Self:
        """This site, known also by whatever in its own `edges` resembles it, as a rack's tubes do.

        Otherwise a neighbour would pass for the sample when the rack moves, or a tube is missing.
        """
        (x, y, width, height), correlation = self.box, self._correlations(edges)
        rows, columns = np.nonzero(correlation >= LOOK_ALIKE * correlation[y, x])
        is_apart = (np.abs(columns - x) > width) | (np.abs(rows - y) > height)
        if not is_apart.any():
            return self
        left, top, across, down = self.window
        corner = np.maximum([left + columns.min() - x, top + rows.min() - y], 0)
        far = np.minimum(
            [left + across + columns.max() - x, top + down + rows.max() - y], self.size
        )
        window = int(corner[0]), int(corner[1]), int(far[0] - corner[0]), int(far[1] - corner[1])
        return replace(self, window=window, template=edges[within(window)].copy())

    def _correlations(self, edges: np.ndarray) -> np.ndarray:
        """The normalised cross-correlation, by each place of the box's corner that is in view."""
        (x, y, width, height), (left, top, across, down) = self.box, self.window
        before = y - top, x - left
        after = down - height - before[0], across - width - before[1]
        padded = np.pad(edges, np.transpose([before, after]), mode="edge")
        pattern = self.template - self.template.mean()
        covariance = cv2.matchTemplate(padded, pattern, cv2.TM_CCORR) / pattern.size
        rows, columns = covariance.shape
        mean, square = (
            cv2.blur(power, (across, down), anchor=(0, 0))[:rows, :columns]
            for power in (padded, padded**2)
        )
        variances = (square - mean**2 + FLAT**2) * (pattern.var() + FLAT**2)
        return covariance / np.sqrt(variances)

    def box_in(self, photo: Photo) -> Box:
        """The sample's box, in the pixels of `photo.rgb`."""
        scale = np.array(photo.rgb.shape[1::-1]) / self.size
        match = self.match(edge_strength(thumbnail(photo.rgb, self.size)))
        reshaped = abs(np.log(scale[0] / scale[1])) > SAME_SHAPE
        if reshaped or match.correlation < self.least_correlation:
            raise PhotoError(refusals.MOVED)
        x, y, width, height = (np.array(match.moved(self.box)) * np.tile(scale, 2)).astype(int)
        return int(x), int(y), max(1, int(width)), max(1, int(height))

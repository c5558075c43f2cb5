"""The photo paper's features: six of colour and eight of texture, from one square of liquid."""

import colorsys
from typing import Any

import cv2
import numpy as np

from reelib.photo.decoding import Box

CROP = 128  # pixels, from §2.1 of the paper
MEDIAN_FILTER = 5  # pixels; assumed, since the paper does not name its filter
COLOUR = ["h", "s", "v", "Y", "U", "V"]
TEXTURE = [
    *("energy", "contrast", "entropy", "homogeneity"),
    *("autocorrelation", "mean", "variance", "correlation"),
]
# Eqs. 4 to 6 of the paper.
_TO_YUV = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])


def crop(rgb: np.ndarray, box: Box) -> np.ndarray:
    """The middle three quarters of a box, resampled to 128 × 128, from 0 to 255.

    Resampling makes the crop the same part of the liquid whatever the camera's resolution.
    """
    x, y, width, height = box
    middle = rgb[
        y + height // 8 : y + height - height // 8, x + width // 8 : x + width - width // 8
    ]
    return 255 * cv2.resize(middle, (CROP, CROP), interpolation=cv2.INTER_AREA)


def denoise(square: np.ndarray) -> np.ndarray:
    """A 5 × 5 median filter, which removes sensor noise and specks."""
    return cv2.medianBlur(square, MEDIAN_FILTER)


def to_grey(square: np.ndarray) -> np.ndarray:
    """The luma Y, in 256 levels."""
    return np.rint(cv2.cvtColor(square, cv2.COLOR_RGB2GRAY)).clip(0, 255).astype(np.uint8)


def liquid_features(rgb: np.ndarray, box: Box) -> dict[str, float]:
    """All 14 features of the liquid in `box`, in a float32 sRGB image from 0 to 1."""
    square = denoise(crop(rgb, box))
    return colour_features(square) | texture_features(to_grey(square))


def hue_cut(hues: np.ndarray) -> float:
    """Where to cut the circle of hues so that these stay together: the middle of their widest gap.

    Pink solutions lie on both sides of 0°, where the plain hue jumps by 360°.

    >>> hue_cut(np.array([350.0, 10.0, 90.0]))
    -140.0
    """
    ordered = np.sort(hues % 360)
    gaps = np.diff(ordered, prepend=ordered[-1] - 360)
    cut = float(ordered[gaps.argmax()] - gaps.max() / 2)
    return cut - 360 if cut > 180 else cut


def unwrap_hue(hues: Any, cut: float) -> Any:
    """The same angles, counted from `cut` to `cut` + 360°."""
    return (hues - cut) % 360 + cut


def colour_features(rgb: np.ndarray) -> dict[str, float]:
    """HSV and YUV of the mean colour, given from 0 to 255 (eqs. 1 to 6 of the MRAB-CNN paper).

    `h` is in degrees, `s` and `v` run from 0 to 1, and `Y`, `U` and `V` from 0 to 255. The mean
    is taken first, because hues on both sides of 0° would average to their opposite.

    >>> features = colour_features(np.array([[[0, 255, 0]]], dtype=np.uint8))
    >>> {name: round(value, 1) for name, value in features.items()}
    {'h': 120.0, 's': 1.0, 'v': 1.0, 'Y': 149.7, 'U': 43.6, 'V': 21.2}
    """
    mean = np.array(cv2.mean(rgb)[:3])
    h, s, v = colorsys.rgb_to_hsv(*mean / 255)
    values = (360 * h, s, v, *(_TO_YUV @ mean + [0, 128, 128]))
    return dict(zip(COLOUR, map(float, values), strict=True))


def cooccurrence(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The grey levels in an 8-bit image's range, and its co-occurrence matrices over them.

    `p[d, i, j]` is the share of neighbouring pixels with levels i and j, at distance 1 in
    direction d (0°, 45°, 90°, 135°), each pair counted both ways. Levels outside the image's range
    are left out: a liquid spans a few dozen of the 256, and the rest of the matrix is zero.
    """
    levels = np.arange(int(grey.min()), int(grey.max()) + 1)
    g, n = grey.astype(np.intp) - levels[0], len(levels)
    pairs = [
        (g[:, :-1], g[:, 1:]),
        (g[1:, :-1], g[:-1, 1:]),
        (g[1:], g[:-1]),
        (g[1:, 1:], g[:-1, :-1]),
    ]
    counts = np.reshape(
        [np.bincount((a * n + b).ravel(), minlength=n * n) for a, b in pairs], (4, n, n)
    )
    counts = counts + counts.mT
    return levels, counts / counts.sum(axis=(1, 2), keepdims=True)


def texture_features(grey: np.ndarray) -> dict[str, float]:
    """Eight statistics of the co-occurrence matrix, each averaged over the four directions.

    These are eqs. 7 to 14 of the MRAB-CNN paper, with energy = Σp² and the correlation divided by
    the variance. Entropy is in nats, and a flat image has correlation 1.

    >>> stripes = np.tile(np.array([0, 2], dtype=np.uint8), (8, 4))
    >>> texture_features(stripes)["contrast"]
    3.0
    """
    levels, p = cooccurrence(grey)
    i, j = levels[:, None], levels

    def expected(value: np.ndarray) -> np.ndarray:
        return (p * value).sum(axis=(1, 2), keepdims=True)

    mean, contrast = expected(i), expected((i - j) ** 2)
    variance = expected((i - mean) ** 2)
    by_direction = {
        "energy": expected(p),
        "contrast": contrast,
        "entropy": -expected(np.log(np.where(p > 0, p, 1))),
        "homogeneity": expected(1 / (1 + (i - j) ** 2)),
        "autocorrelation": expected(i * j),
        "mean": mean,
        "variance": variance,
        # In a symmetric matrix, contrast = 2 (variance - covariance).
        "correlation": 1 - contrast / np.maximum(2 * variance, 1e-30),
    }
    return {name: float(values.mean()) for name, values in by_direction.items()}

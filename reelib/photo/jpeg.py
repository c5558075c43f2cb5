"""A JPEG's pixels in floating point, from its cosine coefficients."""

from functools import cache
from pathlib import Path
from typing import Any

import cv2
import jpeglib
import numpy as np

# From luma and the two colour differences to RGB, as JFIF defines them.
_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])


def is_ycbcr(image: Any) -> bool:
    """Whether Pillow's image is a JPEG of luma and chroma, sampled as cameras sample them."""
    if image.format not in ("JPEG", "MPO") or image.mode != "RGB":
        return False
    (name, *luma, _), *chroma = image.layer
    usual = set(luma) <= {1, 2} and all(layer[1:3] == (1, 1) for layer in chroma)
    return usual and name != ord("R") and image.info.get("adobe_transform", 1) == 1


def decode(path: str | Path, step: int, size: tuple[int, int]) -> tuple[np.ndarray, int]:
    """Give RGB from 0 to 1, reduced by up to `step`, and the factor that is left to reduce by."""
    with jpeglib.version("turbo210"):
        file = jpeglib.read_dct(str(path))
        planes = [file.Y, file.Cb, file.Cr]
    done = min(step, 8)
    width, height = size[0] // done, size[1] // done
    levels = []
    for blocks, table, sampling in zip(planes, file.quant_tbl_no, file.samp_factor, strict=True):
        down, across = file.samp_factor[0] // sampling * 8 // done
        basis = file.qt[table][:, :, None, None] * _basis(down, across)
        used = np.flatnonzero(np.abs(basis).max(axis=(2, 3)) > 1e-6)
        terms = blocks.reshape(-1, 64)[:, used].astype(np.float32)
        means = terms @ basis.reshape(64, -1)[used].astype(np.float32)
        means = means.reshape(*blocks.shape[:2], down, across).swapaxes(1, 2)
        levels.append(means.reshape(len(blocks) * down, -1)[:height, :width])
    rgb = cv2.transform(cv2.merge(levels), np.c_[_TO_RGB, [128] * 3] / 255)
    return rgb.clip(0, 1), step // done


@cache
def _basis(down: int, across: int) -> np.ndarray:
    """Each of a block's 8 by 8 cosines, averaged over `down` by `across` equal parts of it."""
    cosines = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
    cosines[0] /= np.sqrt(2)
    fine = cosines.repeat(2, axis=1)  # a chroma block spans up to 16 pixels
    rows, columns = (fine.reshape(8, parts, -1).mean(axis=2) for parts in (down, across))
    return np.einsum("ui,vj->uvij", rows, columns)

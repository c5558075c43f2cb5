"""A JPEG's pixels, without most of the decoder's rounding.

A JPEG stores each block's mean to a fraction of a level, and the decoder rounds it to a whole
one. On a smooth patch every block rounds the same way, so averaging does not help. Multiplying
the file's quantisation tables by a gain makes the decoder give the same picture that many times
further from mid-grey, and so round it that many times more finely wherever it stays in range.
"""

import io
import math
from typing import Any

import cv2
import numpy as np
from PIL import Image

# From luma and the two colour differences to RGB, as JFIF defines them.
_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])
# Markers and sizes of ITU-T T.81. A table is its number, then a step for each of 64 coefficients.
_MARKER, _TABLES, _SCAN = 0xFF, 0xDB, 0xDA
_TABLE_BYTES = 65
_MID_GREY = 128
# A block's mean is its first coefficient over 8, so at a step of 8 nothing is rounded.
_EXACT_STEP = 8
_IN_RANGE = 126  # levels from mid-grey; past this the decoder may have clipped
_ROUNDING = 1.5  # levels by which a finer value can differ from the ordinary one
_LARGE_BYTES = 1_000_000  # a larger file is decoded only twice; its noise also helps


def is_ycbcr(image: Any) -> bool:
    """Whether Pillow's image is a JPEG of luma and chroma, as cameras write them."""
    if image.format not in ("JPEG", "MPO") or image.mode != "RGB":
        return False
    return image.layer[0][0] != ord("R") and image.info.get("adobe_transform", 1) == 1


def decode(data: bytes, size: tuple[int, int], image: Any) -> np.ndarray:
    """RGB from 0 to 1, reduced by 1, 2, 4 or 8 to no less than `size`."""
    mean_steps = {table: max(1, steps[0]) for table, steps in image.quantization.items()}
    channel_tables = [table for *_, table in image.layer]
    best = ordinary = _levels(data, size)
    for multiple in _multiples(mean_steps[channel_tables[1]], len(data)):
        gains = {
            table: math.ceil(step / multiple) * multiple / step
            for table, step in mean_steps.items()
        }
        amplified = _levels(_amplified(data, gains), size)
        finer = amplified / np.array([gains[table] for table in channel_tables], np.float32)
        is_sound = (np.abs(amplified) < _IN_RANGE) & (np.abs(finer - ordinary) < _ROUNDING)
        best = np.where(is_sound, finer, best)
    return cv2.transform(best, np.c_[_TO_RGB, [_MID_GREY] * 3] / 255).clip(0, 1)


def _multiples(chroma_step: int, n_bytes: int) -> list[int]:
    """What to raise the blocks' mean steps to a multiple of, from the coarsest to the finest.

    The smaller ones serve colours so strong that the finest would take them out of range.
    """
    multiples = [multiple for multiple in (2, 4) if multiple >= 2 * chroma_step]
    if chroma_step % _EXACT_STEP:
        multiples.append(_EXACT_STEP)
    if n_bytes > _LARGE_BYTES:
        return [multiple for multiple in multiples if multiple <= 3 * chroma_step][-1:]
    return multiples


def _levels(data: bytes, size: tuple[int, int]) -> np.ndarray:
    """Luma and chroma, in levels from mid-grey."""
    image = Image.open(io.BytesIO(data), formats=["JPEG"])
    image.draft("YCbCr", size)
    return np.asarray(image, dtype=np.float32) - _MID_GREY


def _amplified(data: bytes, gains: dict[int, float]) -> bytes:
    """The file, with its 8-bit quantisation tables multiplied (ITU-T T.81, B.2.4.1)."""
    file, start = np.frombuffer(data, np.uint8).copy(), 2
    # Each segment before the scan is a marker and a length, of two bytes each, then its contents.
    while start + 4 < len(data) and data[start] == _MARKER and data[start + 1] != _SCAN:
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        if data[start + 1] == _TABLES and (end - start - 4) % _TABLE_BYTES == 0:
            for table in file[start + 4 : end].reshape(-1, _TABLE_BYTES):
                table[1:] = np.rint(table[1:] * float(gains.get(table[0], 1))).clip(max=255)
        start = end
    return file.tobytes()

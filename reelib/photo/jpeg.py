"""A JPEG's pixels, without most of the decoder's rounding.

A JPEG stores each block's mean to a fraction of a level, and the decoder rounds it to a whole
one. On a smooth patch every block rounds the same way, so averaging does not help. Multiplying
the file's quantisation tables by a gain makes the decoder give the same picture that many times
further from mid-grey, and so round it that many times more finely wherever it stays in range.
"""

import io
from typing import Any

import cv2
import numpy as np
from PIL import Image

# From luma and the two colour differences to RGB, as JFIF defines them.
_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])
_TABLES, _SCAN = 0xDB, 0xDA
_LARGE = 1_000_000  # bytes past which a file is decoded only twice; its noise also helps


def is_ycbcr(image: Any) -> bool:
    """Whether Pillow's image is a JPEG of luma and chroma, as cameras write them."""
    if image.format not in ("JPEG", "MPO") or image.mode != "RGB":
        return False
    return image.layer[0][0] != ord("R") and image.info.get("adobe_transform", 1) == 1


def decode(data: bytes, size: tuple[int, int], image: Any) -> np.ndarray:
    """RGB from 0 to 1, reduced by 1, 2, 4 or 8 to no less than `size`."""
    steps = {table: max(1, values[0]) for table, values in image.quantization.items()}

    def levels(gains: dict[int, float]) -> tuple[np.ndarray, np.ndarray]:
        loud = Image.open(io.BytesIO(_amplified(data, gains)), formats=["JPEG"])
        loud.draft("YCbCr", size)
        swing = np.asarray(loud, dtype=np.float32) - 128
        return swing / np.array([gains.get(layer[3], 1) for layer in image.layer], "f4"), swing

    rough = best = levels({})[0]
    # A block's mean is its first coefficient over 8, so at a step of 8 nothing is rounded.
    # Smaller steps serve colours too strong for that.
    chroma = steps[image.layer[1][3]]
    targets = [target for target in (2, 4) if target >= 2 * chroma] + [8] * bool(chroma % 8)
    if len(data) > _LARGE:
        targets = [target for target in targets if target <= 3 * chroma][-1:]
    for target in targets:
        fine, swing = levels({k: -(-step // target) * target / step for k, step in steps.items()})
        best = np.where((np.abs(swing) < 126) & (np.abs(fine - rough) < 1.5), fine, best)
    return cv2.transform(best, np.c_[_TO_RGB, [128] * 3] / 255).clip(0, 1)


def _amplified(data: bytes, gains: dict[int, float]) -> bytes:
    """The file, with its 8-bit quantisation tables multiplied (ITU-T T.81, B.2.4.1)."""
    file, at = np.frombuffer(data, np.uint8).copy(), 2
    while at + 4 < len(data) and data[at] == 0xFF and data[at + 1] != _SCAN:
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        if data[at + 1] == _TABLES and (end - at - 4) % 65 == 0:
            for table in file[at + 4 : end].reshape(-1, 65):
                table[1:] = np.rint(table[1:] * float(gains.get(table[0], 1))).clip(max=255)
        at = end
    return file.tobytes()

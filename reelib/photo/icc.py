"""Colour encodings: sRGB to linear light and back, and embedded colour profiles to sRGB."""

import io
import struct
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageCms

_LEVELS = np.linspace(0, 1, 4096)
# HEIC files may name their primaries by a code of ITU-T H.273: red, green, blue as CIE x, y.
_PRIMARIES = {
    1: [(0.64, 0.33), (0.30, 0.60), (0.15, 0.06)],
    9: [(0.708, 0.292), (0.170, 0.797), (0.131, 0.046)],
    12: [(0.68, 0.32), (0.265, 0.69), (0.15, 0.06)],
}


def to_linear(srgb: np.ndarray) -> np.ndarray:
    """Undo the sRGB curve of IEC 61966-2-1.

    >>> to_linear(np.array([0.0, 0.5, 1.0])).round(3)
    array([0.   , 0.214, 1.   ])
    """
    return np.where(srgb > 0.04045, ((np.abs(srgb) + 0.055) / 1.055) ** 2.4, srgb / 12.92)


def from_linear(light: np.ndarray) -> np.ndarray:
    """Apply the sRGB curve."""
    return np.where(light > 0.0031308, 1.055 * np.abs(light) ** (1 / 2.4) - 0.055, 12.92 * light)


def to_srgb(rgb: np.ndarray, info: dict[str, Any]) -> np.ndarray:
    """Convert pixels from the colour space that the file's `info` declares, if it declares one."""
    icc, code = info.get("icc_profile"), info.get("nclx_profile", {}).get("color_primaries")
    if icc and icc[16:20] == b"RGB ":
        shaper = _matrix_and_curves(icc)
        if shaper is None:  # look-up tables, which Pillow applies at 8 bits only
            image = Image.fromarray(np.rint(rgb * 255).astype(np.uint8))
            done = ImageCms.profileToProfile(image, io.BytesIO(icc), ImageCms.createProfile("sRGB"))
            return np.asarray(done, dtype=np.float32) / 255
        matrix, curves = shaper
    elif code in (9, 12):
        matrix, curves = np.linalg.solve(_to_xyz(1), _to_xyz(code)), [to_linear(_LEVELS)] * 3
    else:
        return rgb
    index = np.rint(rgb * (len(_LEVELS) - 1)).astype(np.uint16)
    light = cv2.merge([curve.astype(np.float32)[index[..., c]] for c, curve in enumerate(curves)])
    return from_linear(cv2.transform(light, matrix).clip(0, 1))


def _to_xyz(code: int) -> np.ndarray:
    primaries = np.array([(x, y, 1 - x - y) for x, y in _PRIMARIES[code]]).T
    return primaries * np.linalg.solve(primaries, [0.3127, 0.3290, 0.3583])


@lru_cache(maxsize=8)
def _matrix_and_curves(icc: bytes) -> tuple[np.ndarray, list[np.ndarray]] | None:
    """An ICC profile's matrix to linear sRGB and its three curves, to apply in floating point."""
    (count,) = struct.unpack_from(">I", icc, 128)
    starts = dict(struct.unpack_from(">4sI", icc, 132 + 12 * k) for k in range(count))
    if not all(c + kind in starts for c in (b"r", b"g", b"b") for kind in (b"XYZ", b"TRC")):
        return None
    ours = [np.frombuffer(icc, ">i4", 3, starts[tag] + 8) for tag in (b"rXYZ", b"gXYZ", b"bXYZ")]
    srgb: Any = ImageCms.createProfile("sRGB")
    theirs = [srgb.red_colorant[0], srgb.green_colorant[0], srgb.blue_colorant[0]]
    matrix = np.linalg.solve(np.transpose(theirs), np.transpose(ours) / 65536)
    return matrix, [_curve(icc[starts[tag] :]) for tag in (b"rTRC", b"gTRC", b"bTRC")]


def _curve(tag: bytes) -> np.ndarray:
    """Sample a `curv` or `para` tag."""
    if tag.startswith(b"curv"):
        points = np.frombuffer(tag, ">u2", int.from_bytes(tag[8:12]), 12)
        if len(points) < 2:
            return _LEVELS ** (points[0] / 256 if len(points) else 1)
        return np.interp(_LEVELS, np.linspace(0, 1, len(points)), points / 65535)
    kind = min(tag[9], 4)
    given = np.frombuffer(tag, ">i4", (1, 3, 4, 5, 7)[kind], 12) / 65536
    g, a, b, c, d, e, f = np.r_[given, [1, 1, 0, 0, 0, 0, 0][len(given) :]]
    power = np.maximum(a * _LEVELS + b, 0) ** g
    return power + c if kind < 3 else np.where(d <= _LEVELS, power + e, c * _LEVELS + f)

"""Colour encodings: sRGB to linear light and back, and a file's own colour space to sRGB."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import cv2
import imagecodecs
import numpy as np

# A tone curve is held at this many levels, which errs by 0.03 of an 8-bit level at most.
_LEVELS = np.linspace(0, 1, 4096)
# CIE x and y of white, red, green and blue, in the order of a PNG's cHRM chunk.
_D65 = (0.3127, 0.3290)
SRGB_CHROMATICITIES = (*_D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
# HEIC and PNG files may name their colour space by the codes of ITU-T H.273.
_CHROMATICITIES = {
    1: SRGB_CHROMATICITIES,
    2: SRGB_CHROMATICITIES,  # unspecified
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),  # BT.601, 625 lines
    6: (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),  # BT.601, 525 lines
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),  # BT.2020
    12: (*_D65, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),  # Display P3
}
# The exponent of each transfer code. None is the sRGB curve, which is also assumed for
# "unspecified" (2) and for the standard-range video curves, as they are shown on sRGB screens.
_EXPONENTS = {**dict.fromkeys([1, 2, 6, 13, 14, 15]), 4: 2.2, 5: 2.8, 8: 1.0}
_HIGH_DYNAMIC_RANGE = {16: "PQ", 18: "HLG"}
# Programs mark an sRGB file with a gamma of 1 / 2.2 and chromaticities to five decimals.
_SRGB_EXPONENT, _EXPONENT_TOLERANCE, _CHROMATICITY_TOLERANCE = 2.2, 0.03, 1e-3


class UnsupportedEncoding(ValueError):
    """A sound file whose colours cannot be read rightly. The message gives cause and remedy."""


def to_linear(srgb: np.ndarray) -> np.ndarray:
    """Undo the sRGB curve of IEC 61966-2-1.

    >>> to_linear(np.array([0.0, 0.5, 1.0])).round(3)
    array([0.   , 0.214, 1.   ])
    """
    return np.where(srgb > 0.04045, ((np.abs(srgb) + 0.055) / 1.055) ** 2.4, srgb / 12.92)


def from_linear(light: np.ndarray) -> np.ndarray:
    """Apply the sRGB curve."""
    return np.where(light > 0.0031308, 1.055 * np.abs(light) ** (1 / 2.4) - 0.055, 12.92 * light)


@dataclass(frozen=True)
class ColourSpace:
    """How a file's numbers stand for colours. The default is sRGB.

    An ICC `profile` says it all. Without one, light is the number raised to `exponent` (None for
    the sRGB curve), in primaries with these `chromaticities`.
    """

    profile: bytes | None = None
    exponent: float | None = None
    chromaticities: tuple[float, ...] = SRGB_CHROMATICITIES

    @classmethod
    def of_profile(cls, profile: bytes | None) -> Self:
        """The space of an embedded profile. A grey profile, or none, is taken as sRGB."""
        return cls(profile) if profile and profile[16:20] == b"RGB " else cls()

    @classmethod
    def of_codes(cls, primaries: int, transfer: int) -> Self:
        """The space that two codes of ITU-T H.273 name."""
        if transfer in _HIGH_DYNAMIC_RANGE:
            raise UnsupportedEncoding(
                f"is an HDR photo ({_HIGH_DYNAMIC_RANGE[transfer]}); turn HDR off in the camera, "
                "or export it as a standard-range JPEG"
            )
        if primaries not in _CHROMATICITIES or transfer not in _EXPONENTS:
            raise UnsupportedEncoding(
                f"has an unusual colour space (primaries {primaries} and transfer {transfer} of "
                "ITU-T H.273); export it as sRGB"
            )
        return cls(exponent=_EXPONENTS[transfer], chromaticities=_CHROMATICITIES[primaries])

    @classmethod
    def of_png_chunks(cls, gamma: float | None, chromaticities: Sequence[float] | None) -> Self:
        """The space that a PNG's gAMA and cHRM chunks give."""
        exponent = 1 / gamma if gamma else None
        if exponent and abs(exponent - _SRGB_EXPONENT) < _EXPONENT_TOLERANCE:
            exponent = None
        given = tuple(chromaticities or SRGB_CHROMATICITIES)
        like_srgb = np.allclose(given, SRGB_CHROMATICITIES, atol=_CHROMATICITY_TOLERANCE)
        return cls(exponent=exponent, chromaticities=SRGB_CHROMATICITIES if like_srgb else given)

    def to_srgb(self, rgb: np.ndarray) -> np.ndarray:
        """Convert float32 pixels from 0 to 1. Colours that sRGB lacks are clipped."""
        if self == ColourSpace():
            return rgb
        if self.profile is None:
            light = to_linear(rgb) if self.exponent is None else rgb ** np.float32(self.exponent)
            light = cv2.transform(light, _matrix_to_srgb(self.chromaticities))
        else:
            light = _profile_to_light(rgb, self.profile)
        return from_linear(light.clip(0, 1))


def _matrix_to_srgb(chromaticities: tuple[float, ...]) -> np.ndarray:
    """From linear light in these primaries to linear sRGB. White stays white."""

    def to_xyz(pairs: tuple[float, ...]) -> np.ndarray:
        x, y = np.reshape(pairs, (4, 2)).T
        white, primaries = np.split(np.array([x, y, 1 - x - y]) / y, [1], axis=1)
        return primaries * np.linalg.solve(primaries, white).T

    matrix = np.linalg.solve(to_xyz(SRGB_CHROMATICITIES), to_xyz(chromaticities))
    return matrix / matrix.sum(axis=1, keepdims=True)


def _profile_to_light(rgb: np.ndarray, profile: bytes) -> np.ndarray:
    shaper = _curves_and_matrix(profile)
    if shaper is None:
        return _littlecms(rgb, profile)
    curves, matrix = shaper
    levels = np.rint(rgb * (len(_LEVELS) - 1)).astype(np.uint16)
    light = cv2.merge([curve[levels[..., channel]] for channel, curve in enumerate(curves)])
    return cv2.transform(light, matrix)


@lru_cache(maxsize=8)
def _curves_and_matrix(profile: bytes) -> tuple[np.ndarray, np.ndarray] | None:
    """A profile's three tone curves and its matrix, found by converting ramps of each primary.

    Cameras' profiles have this form, and applying it takes a tenth of LittleCMS's time for each
    pixel. A profile of look-up tables, whose primaries do not add up, gives None.
    """
    ramps = _littlecms(_LEVELS[:, None] * np.eye(3)[:, None], profile)  # primary, level, channel
    matrix = ramps[:, -1].T
    curves = np.einsum("pc,plc->pl", np.linalg.pinv(matrix), ramps)
    mixtures = np.random.default_rng(0).integers(len(_LEVELS), size=(1, 64, 3))
    added = curves[np.arange(3), mixtures] @ matrix.T
    adds_up = np.allclose(added, _littlecms(_LEVELS[mixtures], profile), atol=1e-4)
    return (curves, matrix) if adds_up else None


def _littlecms(rgb: np.ndarray, profile: bytes) -> np.ndarray:
    """Linear sRGB in floating point, by way of XYZ so that nothing is clipped."""

    def to_xyz(pixels: np.ndarray, source: bytes) -> np.ndarray:
        return imagecodecs.cms_transform(
            np.ascontiguousarray(pixels, dtype=np.float32),
            source,
            imagecodecs.cms_profile("xyz"),
            colorspace="rgb",
            outcolorspace="xyz",
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        )

    srgb_primaries = to_xyz(np.eye(3)[None], imagecodecs.cms_profile("srgb"))[0]
    return to_xyz(rgb, profile) @ np.linalg.inv(srgb_primaries)

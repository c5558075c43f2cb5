"""A virtual bench: photos of a back-lit cuvette, rendered from absorption spectra."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from reelib.photo.icc import from_linear
from reelib.virtual import spectra

# A cuvette's width and height, as shares of the frame's height.
CUVETTES = {"square": (0.46, 0.74), "round": (0.5, 0.7), "narrow": (0.2, 0.8)}
BACKGROUNDS = ("panel", "framed", "dark", "none")
FORMATS = {"jpeg": ".jpg", "png": ".png", "tiff16": ".tif"}


@dataclass(frozen=True)
class VirtualBench:
    """A lamp, a cuvette and a camera. Vary one with `dataclasses.replace`.

    Besides what the parameters name, every photo has effects that no model is told about: a
    trace of iron, bands that shift with concentration, stray light in the lens, and colour
    shading towards the corners.

    Parameters
    ----------
    camera
        "nikon" or "sigma" (measured curves), or "phone" (three Gaussians).
    lamp, balanced_for
        CIE illuminants, such as "D65", "A", "LED-B3" or "FL2": the one that lights the panel,
        and the one for which the camera's white balance is fixed.
    auto_white
        Balance each photo so that the panel is grey.
    cuvette, path_cm
        "square", "narrow" or "round" (whose path shortens towards its sides), and its depth.
    background
        "panel" fills the frame with light, "framed" shows the panel's dark surround, "dark"
        lights the cuvette alone, and "none" is a tight crop of the liquid.
    haze
        Optical depth of suspended matter at 550 nm.
    exposure, drift
        The panel's level in linear light (1 clips), and its relative scatter between photos.
        The lamp's colour drifts with it.
    bubbles, glare, vignetting, noise
        Mean count, peak as a share of the panel's light, loss in the corners, and 8-bit levels.
    contrast
        Strength of an S-shaped tone curve on top of sRGB's, from 0 to 1.
    file_format, quality, size
        "jpeg", "png" or "tiff16"; the JPEG quality; and the width and height in pixels.
    bands
        Each solute's absorption bands, as in `spectra.BANDS`.
    """

    camera: str = "nikon"
    lamp: str = "D65"
    balanced_for: str = "D65"
    auto_white: bool = False
    cuvette: str = "square"
    path_cm: float = 1.0
    background: str = "panel"
    haze: float = 0.0
    exposure: float = 0.62
    drift: float = 0.05
    bubbles: float = 4.0
    glare: float = 0.15
    vignetting: float = 0.2
    noise: float = 1.5
    contrast: float = 0.0
    file_format: str = "jpeg"
    quality: int = 92
    size: tuple[int, int] = (480, 360)
    bands: Mapping[str, Sequence[spectra.Band]] = field(default_factory=spectra.BANDS.copy)

    def __post_init__(self) -> None:
        choices = {"cuvette": CUVETTES, "background": BACKGROUNDS, "file_format": FORMATS}
        for name, good in choices.items():
            if getattr(self, name) not in good:
                raise ValueError(f"{name} is {getattr(self, name)!r}; choose from {list(good)}")

    def photograph(self, samples: pd.DataFrame, folder: str | Path, seed: Any = 0) -> pd.DataFrame:
        """Save a photo of each sample in `folder`, and return the table with a `photo` column.

        A sample is `nd_percent` (moles of Nd in Pr + Nd) with `total_mol_l`, which is drawn from
        0.8 to 1.2 if absent; or else a column such as `Nd_mol_l` for each solute in `bands`.
        Files are named at random from the seed, so another seed overwrites nothing.
        """
        rng = np.random.default_rng(seed)
        paths: list[str] = []
        Path(folder).mkdir(parents=True, exist_ok=True)
        options = {
            "jpeg": [cv2.IMWRITE_JPEG_QUALITY, self.quality],
            "png": [
                cv2.IMWRITE_PNG_COMPRESSION,
                0,
                cv2.IMWRITE_PNG_FILTER,
                cv2.IMWRITE_PNG_FILTER_NONE,
            ],
            "tiff16": [cv2.IMWRITE_TIFF_COMPRESSION, 1],
        }[self.file_format]
        suffix, depth = FORMATS[self.file_format], 16 if self.file_format == "tiff16" else 8
        for sample in samples.to_dict("records"):
            total = sample.get("total_mol_l", rng.uniform(0.8, 1.2))
            if "nd_percent" in sample:
                nd = sample["nd_percent"] / 100
                mol_l = {"Pr": total * (1 - nd), "Nd": total * nd}
            else:
                mol_l = {name: sample[f"{name}_mol_l"] for name in self.bands}
            levels = np.rint(self.render(mol_l, rng) * (2**depth - 1)).astype(f"uint{depth}")
            stamp = zlib.crc32(repr((self, mol_l, rng.random())).encode())
            path = Path(folder) / f"{len(paths) + 1:04}-{stamp:08x}{suffix}"
            cv2.imencode(suffix, cv2.cvtColor(levels, cv2.COLOR_RGB2BGR), options)[1].tofile(path)
            paths.append(str(path))
        return samples.assign(photo=paths)

    def colour(self, mol_l: Mapping[str, float]) -> np.ndarray:
        """The solution's sRGB colour at this exposure, with none of the bench's faults."""
        passed = 10 ** -(self.path_cm * spectra.absorbance(mol_l, self.bands))
        light = (spectra.lamp(self.lamp) * passed) @ spectra.response(
            self.camera, self.balanced_for
        )
        return from_linear((self.exposure * light).clip(0, 1))

    def render(self, mol_l: Mapping[str, float], rng: np.random.Generator) -> np.ndarray:
        """One photo of a solution, given in mol/L by solute, as sRGB from 0 to 1."""
        width, height = self.size
        panel, through = self._light(mol_l, rng)
        across, down = (round(height * share) for share in CUVETTES[self.cuvette])
        left = round((width - across) * rng.uniform(0.35, 0.65))
        top = round((height - down) * rng.uniform(0.3, 0.7))
        wall, level = max(2, height // 70), round(down * rng.uniform(0.12, 0.2))

        scene = np.empty((height, width, 3), np.float32)
        scene[:] = np.tile(panel * (1 if self.background == "panel" else 0.01), (width, 1))
        if self.background == "framed":
            scene[height // 20 : -height // 20, width // 7 : -width // 7] = panel
        cuvette = scene[top : top + down, left : left + across]
        cuvette[:] = 0.5 * panel
        cuvette[:level, wall:-wall] = 0.85 * panel
        liquid = cuvette[level:-wall, wall:-wall]
        position = np.linspace(-1, 1, liquid.shape[1])
        # Refraction keeps a round cuvette's path above two thirds of its diameter.
        path = np.sqrt(1 - (position / 1.35) ** 2 * (self.cuvette == "round"))
        liquid[:] = np.transpose([np.interp(path, _PATHS, channel) for channel in through.T])
        liquid[:wall] *= 0.4  # the meniscus
        shade = np.full(liquid.shape[:2], 255, np.uint8)
        for _ in range(rng.poisson(self.bubbles)):
            centre = rng.integers(shade.shape[::-1]).tolist()
            cv2.circle(shade, centre, round(height * rng.uniform(0.006, 0.02)), 120, 2, cv2.LINE_AA)
        liquid *= shade[..., None] / np.float32(255)
        streak = np.exp(-(((position - rng.uniform(-1, 1)) / rng.uniform(0.03, 0.09)) ** 2))
        liquid += np.outer(self.glare * rng.random() * streak, panel).astype(np.float32)

        scene = cv2.blur(scene, (3, 3)) * _falloff(self.size, self.vignetting)
        scene += 0.004 * np.mean(cv2.mean(scene)[:3]).item()
        if self.background == "none":
            scene = scene[top + level + 3 * wall : top + down - 2 * wall]
            scene = scene[:, left + 2 * wall : left + across - 2 * wall]
        srgb = from_linear(scene.clip(0, 1))
        if self.contrast:
            srgb += self.contrast * srgb * (1 - srgb) * (2 * srgb - 1)
        start = rng.integers(srgb.size)
        srgb += self.noise / 255 * _grain(srgb.size)[start : start + srgb.size].reshape(srgb.shape)
        return srgb.clip(0, 1)

    def _light(
        self, mol_l: Mapping[str, float], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Linear RGB of the panel, and of the light through each of `_PATHS` of the liquid."""
        nm, total = spectra.WAVELENGTHS / 550, sum(mol_l.values())
        brightness, tilt = self.drift * rng.normal(size=2).clip(-3, 3)
        lamp = spectra.lamp(self.lamp) * self.exposure * np.exp(brightness) * nm ** (tilt / 2)
        iron = rng.uniform(0, 0.001) * total * np.exp((400 - spectra.WAVELENGTHS) / 40)
        absorbance = spectra.absorbance(mol_l, self.bands, shift_nm=0.3 * min(total, 2)) + iron
        clear = np.exp(-self.haze / nm)
        passed = 0.92 * 10 ** -np.outer(self.path_cm * _PATHS, absorbance)
        # Part of what the haze scatters still reaches the lens.
        passed = passed * clear + 0.15 * (1 - clear)
        response = spectra.response(
            self.camera, self.lamp if self.auto_white else self.balanced_for
        )
        panel, through = lamp @ response, (lamp * passed) @ response
        gain = panel[1] / panel if self.auto_white else 1
        return panel * gain, through * gain


_PATHS = np.linspace(0.6, 1, 21)


@cache
def _falloff(size: tuple[int, int], vignetting: float) -> np.ndarray:
    """The cos⁴ law about a point a little off centre, and a little stronger in red."""
    y, x = np.ogrid[: size[1], : size[0]]
    radius2 = ((x - 0.52 * size[0]) ** 2 + (y - 0.47 * size[1]) ** 2) / (np.hypot(*size) / 2) ** 2
    falloff = (1 + radius2 * ((1 - vignetting) ** -0.5 - 1)) ** -2
    return (falloff[..., None] ** np.array([1.03, 1, 0.99])).astype(np.float32)


@cache
def _grain(count: int) -> np.ndarray:
    """Noise for photos to take a random stretch of, since drawing it anew would double the time."""
    return np.random.default_rng(0).standard_normal(2 * count, dtype=np.float32)

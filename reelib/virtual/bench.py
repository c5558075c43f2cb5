"""A virtual bench: photos of solutions, rendered from absorption spectra."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from reelib.photo.decoding import BOX_COLUMNS, Box
from reelib.photo.icc import from_linear
from reelib.virtual import scenes, spectra

BACKGROUNDS = ("panel", "framed", "dark", "none")
FORMATS = {"jpeg": ".jpg", "png": ".png", "tiff16": ".tif"}

# The faults that every photo has. All are assumed.
WINDOWS = 0.92  # light passed by two faces of glass, each of which reflects 4 %
LENS_FLARE = 0.004  # share of the frame's mean light that the lens spreads over it
MOST_IRON = 0.001  # absorbance of a trace of iron at 400 nm, per cm and mol/L of rare earth
BAND_SHIFT_NM = 0.3  # per mol/L, up to 2 mol/L
FORWARD_SCATTER = 0.15  # share of the light scattered by haze that still reaches the lens
MID_GREY, HIGHLIGHT = 0.18, 0.9  # the most that automatic exposure allows the mean and the peak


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
    scene
        "back-lit" is a cuvette before a panel, which `cuvette` and `background` describe.
        "front-lit" is a tube on a table, "rack" five tubes to a photo, and "strip" a small pad of
        dyed paper; these three have a white card at `card`. "dark-field" is a lit disc of liquid
        in a dark box.
    clutter
        The number of coloured cards that lie about, in the same places in every photo.
    shadow
        The share of the light that a soft band of shadow takes, somewhere across the middle.
    stray_light, veil
        Room light that the sample's front face reflects, and that a window or a dirty lens
        spreads over the whole frame, each as a share of the lamp's light.
    auto_exposure
        Expose each photo so that its mean is mid-grey, or darker if it would clip.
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
    scene: str = "back-lit"
    clutter: int = 0
    shadow: float = 0.0
    stray_light: float = 0.0
    veil: float = 0.0
    auto_exposure: bool = False

    def __post_init__(self) -> None:
        choices = {
            "cuvette": scenes.CUVETTES,
            "background": BACKGROUNDS,
            "file_format": FORMATS,
            "scene": scenes.SCENES,
        }
        for name, good in choices.items():
            if getattr(self, name) not in good:
                raise ValueError(f"{name} is {getattr(self, name)!r}; choose from {list(good)}")

    @property
    def card(self) -> Box:
        """A box inside the white card, in the scenes that have one."""
        return scenes.card_box(self.size)

    def photograph(
        self, samples: pd.DataFrame, folder: str | Path, seed: Any = 0, boxes: bool = False
    ) -> pd.DataFrame:
        """Save a photo of each sample in `folder`, and return the table with a `photo` column.

        A sample is `nd_percent` (moles of Nd in Pr + Nd) with `total_mol_l`, which is drawn from
        0.8 to 1.2 if absent; or else a column such as `Nd_mol_l` for each solute in `bands`.
        Files are named at random from the seed, so another seed overwrites nothing. With `boxes`,
        the table also has the `x`, `y`, `width` and `height` of a box inside each sample.
        """
        rng = np.random.default_rng(seed)
        Path(folder).mkdir(parents=True, exist_ok=True)
        rows, per_photo = samples.to_dict("records"), 1
        if self.scene == "rack":
            per_photo = scenes.TUBES_IN_A_RACK
        paths: list[str] = []
        places: list[Box] = []
        for first in range(0, len(rows), per_photo):
            solutions = [self._solution(row, rng) for row in rows[first : first + per_photo]]
            srgb, inside = self._expose(solutions, rng)
            stamp = zlib.crc32(repr((self, solutions, rng.random())).encode())
            path = Path(folder) / f"{first + 1:04}-{stamp:08x}{FORMATS[self.file_format]}"
            self._save(srgb, path)
            paths += [str(path)] * len(solutions)
            places += inside
        photos = samples.assign(photo=paths)
        if boxes:
            photos[BOX_COLUMNS] = np.reshape(places, (-1, 4))
        return photos

    def colour(self, mol_l: Mapping[str, float]) -> np.ndarray:
        """The solution's sRGB colour at this exposure, with none of the bench's faults."""
        passed = 10 ** -(self.path_cm * spectra.absorbance(mol_l, self.bands))
        light = (spectra.lamp(self.lamp) * passed) @ spectra.response(
            self.camera, self.balanced_for
        )
        return from_linear((self.exposure * light).clip(0, 1))

    def render(self, mol_l: Mapping[str, float], rng: np.random.Generator) -> np.ndarray:
        """One photo of a solution, given in mol/L by solute, as sRGB from 0 to 1."""
        return self._expose([mol_l], rng)[0]

    def _solution(self, sample: Mapping[Any, Any], rng: np.random.Generator) -> dict[str, float]:
        total = sample.get("total_mol_l", rng.uniform(0.8, 1.2))
        if "nd_percent" not in sample:
            return {name: sample[f"{name}_mol_l"] for name in self.bands}
        nd = sample["nd_percent"] / 100
        return {"Pr": total * (1 - nd), "Nd": total * nd}

    def _expose(
        self, solutions: Sequence[Mapping[str, float]], rng: np.random.Generator
    ) -> tuple[np.ndarray, list[Box]]:
        """Light the scene, and pass it through the lens and the camera."""
        brightness, tilt = self.drift * rng.normal(size=2).clip(-3, 3)
        lamp = spectra.lamp(self.lamp) * self.exposure * np.exp(brightness)
        lamp = lamp * (spectra.WAVELENGTHS / 550) ** (tilt / 2)
        beams = [self._beam(lamp, mol_l, rng) for mol_l in solutions]
        props = scenes.Props(
            self.size, self.cuvette, self.background, self.bubbles, self.glare, self.clutter
        )
        painting = scenes.SCENES[self.scene](props, beams, rng)

        light = cv2.blur(painting.light, (3, 3)) * _falloff(self.size, self.vignetting)
        if self.shadow:
            light *= scenes.shadow(self.size, self.shadow, rng)
        mean = np.mean(cv2.mean(light)[:3]).item()
        light += LENS_FLARE * mean + self.veil * self.exposure
        if self.auto_exposure:
            light *= min(MID_GREY / mean, HIGHLIGHT / light.max())
        srgb = from_linear(light[painting.crop].clip(0, 1))
        if self.contrast:
            srgb += self.contrast * srgb * (1 - srgb) * (2 * srgb - 1)
        start = rng.integers(srgb.size)
        srgb += self.noise / 255 * _grain(srgb.size)[start : start + srgb.size].reshape(srgb.shape)
        return srgb.clip(0, 1), painting.boxes

    def _beam(
        self, lamp: np.ndarray, mol_l: Mapping[str, float], rng: np.random.Generator
    ) -> scenes.Beam:
        """What the camera sees of the lamp's spectrum, directly and through the liquid."""
        total = sum(mol_l.values())
        iron = rng.uniform(0, MOST_IRON) * total * np.exp((400 - spectra.WAVELENGTHS) / 40)
        absorbance = spectra.absorbance(mol_l, self.bands, BAND_SHIFT_NM * min(total, 2)) + iron
        passed = WINDOWS * 10 ** -np.outer(self.path_cm * scenes.PATHS, absorbance)
        unscattered = np.exp(-self.haze / (spectra.WAVELENGTHS / 550))
        passed = passed * unscattered + FORWARD_SCATTER * (1 - unscattered) + self.stray_light
        white = self.lamp if self.auto_white else self.balanced_for
        response = spectra.response(self.camera, white)
        direct, through = lamp @ response, (lamp * passed) @ response
        gain = direct[1] / direct if self.auto_white else 1
        return scenes.Beam(direct * gain, through * gain)

    def _save(self, srgb: np.ndarray, path: Path) -> None:
        """Lossless files are left uncompressed, since compressing takes longer than rendering."""
        options = {
            "jpeg": {cv2.IMWRITE_JPEG_QUALITY: self.quality},
            "png": {
                cv2.IMWRITE_PNG_COMPRESSION: 0,
                cv2.IMWRITE_PNG_FILTER: cv2.IMWRITE_PNG_FILTER_NONE,
            },
            "tiff16": {cv2.IMWRITE_TIFF_COMPRESSION: 1},
        }[self.file_format]
        depth = np.uint16 if self.file_format == "tiff16" else np.uint8
        levels = cv2.cvtColor(np.rint(srgb * np.iinfo(depth).max).astype(depth), cv2.COLOR_RGB2BGR)
        flat = [number for pair in options.items() for number in pair]
        cv2.imencode(path.suffix, levels, flat)[1].tofile(path)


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

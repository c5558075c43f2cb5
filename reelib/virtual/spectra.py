"""The spectra behind a photo: solutes' bands, lamps and cameras."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

WAVELENGTHS = np.arange(400.0, 781.0)  # nm

Band = tuple[float, float, float]
# Centre (nm), peak absorptivity (L/(mol cm)) and full width at half height (nm). The strong
# bands' centres follow Carnall, Fields and Rajnak (1968); all else is assumed.
_ND_STRONG = [(512, 1.7, 9), (523, 4.3, 8), (577, 7, 9), (583, 2.5, 10), (740, 7, 14), (795, 9, 14)]
_ND_WEAK_BLUE = [(427, 0.5, 3), (461, 0.4, 7), (469, 0.4, 4), (476, 0.6, 4)]
_ND_WEAK_RED = [(625, 0.1, 12), (679, 0.4, 13)]
BANDS: dict[str, Sequence[Band]] = {
    "Pr": [(444, 10, 11), (469, 4.4, 8), (483, 4, 5), (594, 1.9, 18)],
    "Nd": sorted(_ND_STRONG + _ND_WEAK_BLUE + _ND_WEAK_RED),
}
CAMERAS = {"nikon": "Nikon 5100 (NPL)", "sigma": "Sigma SDMerill (NPL)", "phone": None}


def absorbance(
    mol_l: Mapping[str, float], bands: Mapping[str, Sequence[Band]] = BANDS, shift_nm: float = 0
) -> np.ndarray:
    """Decadic absorbance per centimetre at `WAVELENGTHS`, by Beer's law with Gaussian bands.

    >>> float(absorbance({"Pr": 0.1})[WAVELENGTHS == 444][0].round(2))
    1.0
    """
    total = np.zeros_like(WAVELENGTHS)
    for name, concentration in mol_l.items():
        for centre, peak, width in bands[name]:
            total += concentration * peak * _bell(centre + shift_nm, width)
    return total


@cache
def lamp(name: str) -> np.ndarray:
    """A CIE illuminant's power at `WAVELENGTHS`, scaled to a luminance of one."""
    lamps = _colour().SDS_ILLUMINANTS
    if name not in lamps:
        raise ValueError(f"lamp is {name!r}; choose from {list(lamps)}")
    power = _sample(lamps[name])[:, 0]
    return power / (power @ _observer()[:, 1])


def sensitivity(camera: str) -> np.ndarray:
    """A camera's red, green and blue curves, by wavelength and channel."""
    if camera not in CAMERAS:
        raise ValueError(f"camera is {camera!r}; choose from {list(CAMERAS)}")
    if camera == "phone":
        return np.transpose([_bell(605, 75), _bell(535, 95), _bell(460, 80)])
    return _sample(_colour().MSDS_CAMERA_SENSITIVITIES[CAMERAS[camera]])


@cache
def response(camera: str, balanced_for: str) -> np.ndarray:
    """From a spectrum to linear sRGB: the camera's curves, white balance and colour matrix."""
    raw = sensitivity(camera)
    ideal = _observer() @ _colour().RGB_COLOURSPACES["sRGB"].matrix_XYZ_to_RGB.T
    matrix = np.linalg.lstsq(raw / (lamp("D65") @ raw), ideal)[0]
    return raw / (lamp(balanced_for) @ raw) @ (matrix / matrix.sum(axis=0))


def _bell(centre: float, width: float) -> np.ndarray:
    return 0.5 ** ((2 * (WAVELENGTHS - centre) / width) ** 2)


def _observer() -> np.ndarray:
    return _sample(_colour().MSDS_CMFS["CIE 1931 2 Degree Standard Observer"])


def _sample(spectrum: Any) -> np.ndarray:
    curves = spectrum.values.reshape(len(spectrum.wavelengths), -1).T
    return np.transpose([np.interp(WAVELENGTHS, spectrum.wavelengths, c, 0, 0) for c in curves])


def _colour() -> Any:
    # On import, colour-science warns of its optional extras and changes how NumPy prints.
    with warnings.catch_warnings(action="ignore"), np.printoptions():
        import colour
    return colour

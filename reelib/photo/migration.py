"""A `ColorSensor` file of format 1, which held the sensor's attributes, as today's state."""

from typing import Any

import numpy as np
import pandas as pd

# A format-1 sensor refuses what it always did. It widens an interval only for a colour that it
# accepted though well off the surface, as under a shadow, where the old interval would miss.
_TOLERANCES = {
    "resolution": 0.002,
    "suspect_height": 3.5,
    "sparseness": 0.0,
    "least_harm": 0.0,
    "least_departure": 0.0,
    "track_deviations": 0.0,
    "extrapolation": 0.0,
    "off_track": 0.0,
    "map_doubt": 1.0,
    "few_levels": 0,
    "widens_anywhere": False,
}


def from_format_1(
    parameters: dict[str, Any], fitted: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Today's parameters and state, for a sensor that reads as it did."""
    scene = fitted["scene_"]
    white = "the backdrop or the pale things around it" if scene["lit"] else "no white"
    state = {
        "outputs": fitted["outputs_"],
        "flat": fitted["flat_"],
        "limits": np.array([[-np.inf, np.inf]]),
        "method": "The sample is measured in its box, or else found in each photo as its large, "
        f"even patch of colour. Its light is compared with {white}.",
        "left_out": pd.DataFrame(columns=["row", "target", "reason"], dtype=object),
        "photometer": {"site": None, "card": None, "seeks_panel": True, "needs_box": False},
        "scene": {
            "white": {"usual": scene["panel"], "limits": scene["tints"]} if scene["lit"] else None,
            "frame": None,
            "on_panel": False,
            "unevenness": np.inf,
            "alone": scene["alone"],
            "dimmest": scene["dimmest"],
            "codings": scene["codings"],
            "clips": False,
            "white_clips": False,
            "stand_in": None,
        },
        "calibrations": [_calibration(fitted)],
    }
    return parameters, state


def _calibration(fitted: dict[str, Any]) -> dict[str, Any]:
    """Colours were five numbers, held as offsets from `centre`: three channels and two of white."""
    old, n_samples = fitted["calibration_"], fitted["samples_"]
    centre, reader = old["centre"], old["reader"]
    member = {"view": "with white", "centre": centre, "axes": reader["axes"]}
    gamut = {
        "centre": centre,
        "axes": old["axes"],
        "surface": _process(old["surface"]),
        "track": [_process(part, centre[channel]) for channel, part in enumerate(old["track"])],
        "content_centre": reader["centre"],
        "content_scale": reader["scale"],
        "ends": old["ends"],
        "against_white": bool(old["clear"].any()),
        "widest": old["widest"],
    }
    lamp_map = {"coefficients": old["map"], "root": old["map_root"], "misfit": old["misfit"]}
    # The ends lay beyond the assays by a share of their range.
    share = 0.1 + 2 / n_samples
    margin = np.ptp(old["ends"]) * share / (1 + 2 * share)
    whites = [np.append(centre[3:] + old[end][3:], 0.0) for end in ("low", "high")]
    return {
        "curve": {"members": [member | {"process": _process(reader)}], "weights": np.ones(1)},
        "gamut": gamut,
        "n_samples": n_samples,
        "n_levels": n_samples,
        "assay_range": old["ends"] + [margin, -margin],
        "white_range": np.array(whites),
        "white_shift": np.zeros(3),
        "photo_variance": fitted["photo_variance_"],
        "lamp_map": lamp_map if old["misfit"] else None,
        "tolerances": _TOLERANCES,
    }


def _process(old: dict[str, Any], shift: float = 0.0) -> dict[str, Any]:
    """The kernel's sizes were one array: the noise, the slopes, the height, the inverse lengths."""
    n_inputs = old["x"].shape[1]
    noise, slopes, height, inverse_lengths = np.split(old["sizes"], [1, n_inputs + 1, n_inputs + 2])
    kernel = {
        "inverse_lengths": inverse_lengths,
        "height": height.item(),
        "noise": noise.item(),
        "slopes": slopes,
        "offset": 10**0.5,
        "smoothness": 3.5,
    }
    kept = {name: old[name] for name in ("x", "weights", "root", "scale")}
    return kept | {"kernel": kernel, "centre": float(old["centre"] + shift)}

"""The two networks' files of format 1, which held each model's attributes, as today's state."""

from typing import Any

import numpy as np

Plain = dict[str, Any]


def sae_mbdffn(parameters: Plain, fitted: Plain) -> tuple[Plain, Plain]:
    """Give `SAEMBDFFN`'s parameters and state. Such a model ran every one of its epochs."""
    seen = fitted["familiar_"]
    # The limit was twice the farthest training row's distance, and is now part of the precision.
    precision = seen["precision"] / max((2 * seen["farthest"]) ** 2, 1e-12)
    spread = np.where(np.isinf(seen["spread"]), 0, seen["spread"])
    domain = {
        "names": fitted["inputs_"],
        "scale": {"centre": seen["centre"], "spread": spread},
        "range": {name: seen[name] for name in ("low", "high", "margin")},
        "ellipsoid": {"centre": np.zeros(len(spread)), "precision": precision},
    }
    kept = ["outputs", "flat", "fractions", "branches", "chosen", "architecture"]
    kept += ["weights", "history", "best_epoch"]
    state = {name: fitted[f"{name}_"] for name in kept} | {
        "domain": domain,
        "target_scale": {"centre": fitted["centre_"], "spread": fitted["spread_"]},
    }
    return parameters | {"patience": None}, state


def mrab_cnn(parameters: Plain, fitted: Plain) -> tuple[Plain, Plain]:
    """Give `MRABCNN`'s parameters and state."""
    seen = fitted["seen_"]
    colours = {
        name: _named(cloud, "centre", "precision")
        for name, cloud in zip(("backdrop", "liquid", "ratio"), seen["clouds"], strict=True)
    }
    colours["sheet"] = _named(seen["surface"], "centre", "axes", "weights", "limit")
    shape = ("units", "attention", "global_residual", "convolution")
    architecture = {name: parameters[name] for name in shape}
    kept = ("outputs", "flat", "features", "hue_cut", "weights", "history")
    low, high = fitted["range_"]
    state = {name: fitted[f"{name}_"] for name in kept} | {
        "low": low,
        "high": high,
        "feature_scale": _named(fitted["x_scale_"], "centre", "spread"),
        "target_scale": _named(fitted["y_scale_"][:, None], "centre", "spread"),
        "colours": colours | {"tight_crops": seen["tight_crops"]},
        "architecture": architecture | {"n_features": len(fitted["features_"])},
    }
    return parameters, state


def _named(values: Any, *names: str) -> Plain | None:
    return None if values is None else dict(zip(names, values, strict=True))

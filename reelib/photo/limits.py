"""The natural limits of a target, such as 0 and 100 for a per cent."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from reelib.io.columns import is_assay

Limits = Sequence[float] | Mapping[str, Sequence[float]] | None

ASSAY_NOISE = 0.02  # share of the assays' range by which noise may carry one past a limit
_BY_WORD = {
    **dict.fromkeys(["percent", "cent", "pct", "%"], (0.0, 100.0)),
    **dict.fromkeys(["fraction", "share", "purity"], (0.0, 1.0)),
    "ph": (0.0, 14.0),
    **dict.fromkeys(["log", "ln", "delta", "change", "difference"], (-np.inf, np.inf)),
}


def natural_limits(name: str, assays: np.ndarray, given: Limits = None) -> tuple[float, float]:
    """The limits that were given for a target, or else those that its name and assays imply.

    Any other target with no negative assay is taken to be an amount, which cannot be below zero.

    >>> natural_limits("nd_percent", np.array([5, 99])), natural_limits("mmol_l", np.array([1, 4]))
    ((0.0, 100.0), (0.0, inf))
    """
    noise = ASSAY_NOISE * (np.nanmax(assays) - np.nanmin(assays))

    def hold(limits: Sequence[float]) -> bool:
        return limits[0] - noise <= np.nanmin(assays) and np.nanmax(assays) <= limits[1] + noise

    stated = given.get(name) if isinstance(given, Mapping) else given
    if stated is not None:
        if np.shape(stated) != (2,) or not hold(stated):
            raise ValueError(
                f"limits is {stated}, and {name} runs from {np.nanmin(assays):g} to "
                f"{np.nanmax(assays):g}; give a low and a high limit that hold every assay"
            )
        return float(stated[0]), float(stated[1])
    words = re.findall("[a-z]+|%", name.casefold().replace("％", "%"))
    named = [limits for word, limits in reversed(_BY_WORD.items()) if word in words]
    implied = [*named, *[(0.0, 1.0)] * is_assay(name), (0.0, np.inf)]
    return next(filter(hold, implied), (-np.inf, np.inf))

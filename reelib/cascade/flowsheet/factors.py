"""Separation factors for a design: those given, and measured ones for La to Nd in P507."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from reelib.cascade.case import MAX_BETA, P507_ORDER, beta_columns

MEASURED_SOURCE = (
    "published equilibria of PC88A (P507) in hydrochloric acid, as gathered in Argonne's LLEPE "
    "(github.com/ANL-CEEESA/LLEPE)"
)
# Rounded βs that reach one element by two routes may differ by this share.
ROUNDING = 0.01


@dataclass(frozen=True)
class Measured:
    """A separation factor's quartiles over the mixtures in `MEASURED_SOURCE`."""

    lower_quartile: float
    median: float
    upper_quartile: float
    mixtures: int


MEASURED = {
    "beta_Ce_La": Measured(2.11, 2.50, 3.61, mixtures=9),
    "beta_Pr_Ce": Measured(2.31, 2.44, 3.31, mixtures=9),
    "beta_Nd_Pr": Measured(1.25, 1.39, 1.54, mixtures=27),
}


@dataclass(frozen=True)
class Factors:
    """Elements from least to most extractable, their ln α, and the βs that were not given."""

    elements: tuple[str, ...]
    log_alpha: np.ndarray
    measured: tuple[str, ...]

    @property
    def betas(self) -> dict[str, float]:
        """The separation factors between neighbours."""
        values = np.exp(np.diff(self.log_alpha)).round(12).tolist()
        return dict(zip(beta_columns(self.elements), values, strict=True))


def chain_factors(
    elements: Collection[str], given: Mapping[str, float], quantile: str = "median"
) -> Factors:
    """Order the elements by the βs given, with measured ones wherever those leave a gap.

    βs multiply across an element that the ore lacks. `quantile` is a field of `Measured`.

    >>> chain_factors(["Nd", "Ce"], {"beta_Pr_Ce": 2.0}).betas
    {'beta_Nd_Ce': 2.78}
    """
    # Elements that βs link share a dict of ln α.
    linked = {element: {element: 0.0} for element in P507_ORDER}

    def link(name: str, beta: float) -> bool:
        """Join two elements' groups, and say whether they were apart."""
        upper, lower = _pair(name)
        below, above = linked[lower], linked[upper]
        shift = below[lower] + np.log(beta) - above[upper]
        if below is above:
            return False
        below.update({element: value + shift for element, value in above.items()})
        linked.update(dict.fromkeys(above, below))
        return True

    for name, beta in given.items():
        if not 1 <= beta <= MAX_BETA:
            raise ValueError(
                f"{name} is {beta:g}; a β lies from 1 to {MAX_BETA:g}, and its name has the more "
                "extractable element first"
            )
        link(name, beta)
        upper, lower = _pair(name)
        implied = np.exp(linked[upper][upper] - linked[upper][lower])
        if abs(implied / beta - 1) > ROUNDING:
            raise ValueError(f"{name} is {beta:g}, but the other βs make it {implied:.3g}")
    ranked = sorted(elements, key=P507_ORDER.index)
    span = P507_ORDER[P507_ORDER.index(ranked[0]) : P507_ORDER.index(ranked[-1]) + 1]
    measured = []
    for name, quartiles in MEASURED.items():
        upper, lower = _pair(name)
        needed = lower in span and upper in span
        apart = any(linked[element] is not linked[ranked[0]] for element in ranked)
        if needed and apart and link(name, getattr(quartiles, quantile)):
            measured.append(name)

    missing = []
    for name in beta_columns(ranked):
        upper, lower = _pair(name)
        if linked[upper] is not linked[lower]:
            missing.append(name)
            link(name, 1.0)
    if missing:
        raise ValueError(
            f"betas lacks {', '.join(missing)}: only La to Nd in P507 have measured defaults. Give "
            f"each as {missing[0]}=VALUE; 1 is a safe value for two elements of one product"
        )
    log_alpha = linked[ranked[0]]
    ordered = tuple(sorted(ranked, key=lambda element: round(log_alpha[element], 12)))
    values = np.array([log_alpha[element] for element in ordered])
    return Factors(ordered, values - values[0], tuple(measured))


def _pair(name: str) -> tuple[str, str]:
    match = re.fullmatch(r"beta_(\w+)_(\w+)", name)
    if not match or match[1] == match[2] or not {match[1], match[2]} <= set(P507_ORDER):
        raise ValueError(f"{name} names no separation factor; write it like beta_Sm_Nd")
    return match[1], match[2]

"""The rare earths and their oxides: symbols, masses, and shares by weight."""

import re
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike

ELEMENTS = "La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Er Tm Yb Lu Y Sc".split()  # noqa: SIM905
# IUPAC's standard atomic weights, abridged, in g/mol.
ATOMIC_WEIGHT = {
    **{"La": 138.91, "Ce": 140.12, "Pr": 140.91, "Nd": 144.24, "Pm": 145.0, "Sm": 150.36},
    **{"Eu": 151.96, "Gd": 157.25, "Tb": 158.93, "Dy": 162.50, "Ho": 164.93, "Er": 167.26},
    **{"Tm": 168.93, "Yb": 173.05, "Lu": 174.97, "Y": 88.906, "Sc": 44.956, "O": 15.999},
}
# Assays quote CeO2, Pr6O11 and Tb4O7, and the sesquioxide of every other element.
OXYGEN_PER_ATOM = {"Ce": 2, "Pr": 11 / 6, "Tb": 7 / 4}
# Longest first, so that Yb is not taken for Y.
SYMBOL = "|".join(sorted(ELEMENTS, key=len, reverse=True))


def symbols(text: str) -> tuple[str, ...]:
    """The elements that a text lists, or none if it holds anything else.

    >>> symbols("PrNd"), symbols("pr + nd"), symbols("tank")
    (('Pr', 'Nd'), ('Pr', 'Nd'), ())
    """
    letters = re.sub(r"[\W_]", "", text)
    found = re.findall(SYMBOL, letters, re.IGNORECASE)
    return tuple(map(str.capitalize, found)) if "".join(found) == letters else ()


def oxide_mass(element: str) -> float:
    """Grams of the usual oxide that hold one mole of the element."""
    return ATOMIC_WEIGHT[element] + OXYGEN_PER_ATOM.get(element, 1.5) * ATOMIC_WEIGHT["O"]


def oxide_weight_fraction(
    mole_fractions: ArrayLike, elements: Sequence[str], counted: Collection[str]
) -> np.ndarray:
    """The `counted` elements' share of a product, by weight of oxides, as it is sold.

    The last axis of `mole_fractions` runs over `elements`. Components that are not rare earths
    have no oxide, and give NaN.

    >>> oxide_weight_fraction([0.5, 0.5], ["Y", "Er"], ["Er"]).round(4).item()
    0.6288
    """
    masses = [oxide_mass(name) if name in ELEMENTS else np.nan for name in elements]
    weights = np.asarray(mole_fractions, dtype=float) * masses
    inside = np.array([name in counted for name in elements])
    return weights[..., inside].sum(axis=-1) / weights.sum(axis=-1)

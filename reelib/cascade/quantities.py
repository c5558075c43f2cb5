"""What an assay measures: a share of some elements, in one phase of one stage."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

PHASES = ("aqueous", "organic")
NAME = re.compile(r"(aqueous|organic)_(\d+)(?:_([A-Za-z]+))?")


class Quantities(NamedTuple):
    """Shares inside / (inside + outside).

    `places` is (quantity, phase + stage counted from 0) and `masks` is (quantity, inside + outside,
    element), so Nd in Pr + Nd and PrNd in the total are different quantities.
    """

    places: np.ndarray
    masks: np.ndarray

    @classmethod
    def named(
        cls, names: Sequence[str], elements: Sequence[str], extracted: Sequence[str], n_stages: int
    ) -> "Quantities":
        """Read names such as `organic_15` (the extracted elements) and `aqueous_1_Nd`."""
        places, masks = np.empty((len(names), 2), int), np.empty((len(names), 2, len(elements)))
        for k, name in enumerate(names):
            match = NAME.fullmatch(str(name))
            if not match:
                raise ValueError(f"column {name}: name assays like organic_15 or aqueous_15_Nd")
            if not 1 <= int(match[2]) <= n_stages:
                raise ValueError(f"column {name}: the stages run from 1 to {n_stages}")
            chosen = [match[3]] if match[3] else extracted
            if not chosen or not set(chosen) <= set(elements):
                raise ValueError(
                    f"column {name}: it counts {list(chosen)}; choose among {list(elements)}"
                )
            inside = np.array([element in chosen for element in elements])
            places[k], masks[k] = (PHASES.index(match[1]), int(match[2]) - 1), (inside, ~inside)
        return cls(places, masks)

    def amounts(self, aqueous: np.ndarray, organic: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mole fractions inside and outside each quantity, each shaped (case, quantity)."""
        phase, stage = self.places.T
        local = np.where(phase[:, None] == 1, organic[:, stage], aqueous[:, stage])
        inside, outside = np.einsum("cqe,qpe->pcq", local, self.masks)
        return inside, outside

    def logits(self, aqueous: np.ndarray, organic: np.ndarray) -> np.ndarray:
        """ln(inside / outside), which keeps an impurity's digits however pure the product."""
        inside, outside = np.maximum(self.amounts(aqueous, organic), 1e-300)
        return np.log(inside) - np.log(outside)

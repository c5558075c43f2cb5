"""What an assay measures: a share of some elements, in one phase of one stage."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

PHASES = ("aqueous", "organic")
NAME = re.compile(
    r"(?P<phase>aqueous|organic)_(?P<stage>\d+)"
    r"(?:_(?P<counted>[A-Za-z]+)(?:_in_(?P<among>[A-Za-z]+))?)?"
)


class Phases(Protocol):
    """Anything with both phases' mole fractions, shaped (case, stage, element)."""

    @property
    def aqueous(self) -> np.ndarray: ...
    @property
    def organic(self) -> np.ndarray: ...


def is_quantity(name: Any) -> bool:
    """Whether a column is named as an assay is.

    >>> [is_quantity(name) for name in ("aqueous_25_Nd_in_PrNd", "aqueous_25_sd", "organic_l_min")]
    [True, False, False]
    """
    match = NAME.fullmatch(str(name))
    return bool(match and (match["counted"] or "A")[0].isupper())


@dataclass(frozen=True)
class Quantities:
    """Shares inside / (inside + outside), one for each entry.

    Attributes
    ----------
    phase, stage
        Where each is measured: 0 aqueous or 1 organic, and the stage counted from 0.
    inside, outside
        Which elements count for the share and against it, shaped (quantity, element). Nd in
        Pr + Nd leaves La and Ce out of both.
    """

    phase: np.ndarray
    stage: np.ndarray
    inside: np.ndarray
    outside: np.ndarray

    @classmethod
    def named(
        cls, names: Sequence[str], elements: Sequence[str], extracted: Sequence[str], n_stages: int
    ) -> Quantities:
        """Read `organic_15` (the extracted elements), `aqueous_1_Nd` or `aqueous_25_Nd_in_PrNd`."""
        phase, stage = np.empty((2, len(names)), int)
        inside, outside = np.empty((2, len(names), len(elements)), bool)
        for k, name in enumerate(names):
            match = NAME.fullmatch(str(name))
            if not match:
                raise ValueError(
                    f"column {name}: name assays like organic_15, aqueous_15_Nd or "
                    "aqueous_15_Nd_in_PrNd"
                )
            if not 1 <= int(match["stage"]) <= n_stages:
                raise ValueError(f"column {name}: the stages run from 1 to {n_stages}")
            counted = _symbols(match["counted"], elements) or list(extracted)
            among = _symbols(match["among"], elements) or list(elements)
            for chosen in (counted, among):
                if not chosen or not set(chosen) <= set(elements):
                    raise ValueError(
                        f"column {name}: it counts {chosen}; choose among {list(elements)}"
                    )
            if match["among"] and not set(counted) < set(among):
                raise ValueError(f"column {name}: {counted} must be a part of {among}")
            phase[k], stage[k] = PHASES.index(match["phase"]), int(match["stage"]) - 1
            inside[k] = [element in counted for element in elements]
            outside[k] = [element in among and element not in counted for element in elements]
        return cls(phase, stage, inside, outside)

    @classmethod
    def products(
        cls, elements: Sequence[str], extracted: Sequence[str], n_stages: int
    ) -> Quantities:
        """The extracted elements' share of the organic product, and then of the aqueous one."""
        return cls.named([f"organic_{n_stages}", "aqueous_1"], elements, extracted, n_stages)

    def __len__(self) -> int:
        return len(self.stage)

    def take(self, which: Any) -> Quantities:
        """Select or repeat quantities."""
        return Quantities(
            self.phase[which], self.stage[which], self.inside[which], self.outside[which]
        )

    def is_product(self, n_stages: int) -> np.ndarray:
        """Whether each is measured in the aqueous of stage 1 or the organic of the last stage."""
        return self.stage == self.phase * (n_stages - 1)

    def amounts(self, profiles: Phases) -> tuple[np.ndarray, np.ndarray]:
        """The mole fractions inside and outside each quantity, each shaped (case, quantity)."""
        organic, aqueous = profiles.organic[:, self.stage], profiles.aqueous[:, self.stage]
        local = np.where(self.phase[:, None] == 1, organic, aqueous)
        inside = np.einsum("cqe,qe->cq", local, self.inside.astype(float))
        outside = np.einsum("cqe,qe->cq", local, self.outside.astype(float))
        return inside, outside

    def shares(self, profiles: Phases) -> np.ndarray:
        """Each quantity's value, shaped (case, quantity)."""
        inside, outside = self.amounts(profiles)
        return inside / (inside + outside)

    def logits(self, profiles: Phases) -> np.ndarray:
        """ln(inside / outside), which keeps an impurity's digits however pure the product."""
        inside, outside = np.maximum(self.amounts(profiles), 1e-300)
        return np.log(inside) - np.log(outside)


def _symbols(text: str | None, elements: Sequence[str]) -> list[str]:
    """Split "PrNd" into Pr and Nd, unless the cascade treats PrNd as one element."""
    if text in elements:
        return [str(text)]
    longest_first = sorted(map(re.escape, elements), key=len, reverse=True)
    return re.findall(rf"(?:{'|'.join(longest_first)})(?![a-z])|[A-Za-z][a-z]*", text or "")

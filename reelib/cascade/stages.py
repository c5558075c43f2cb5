"""How well each stage of a cascade works."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from reelib.cascade.case import Points


@dataclass(frozen=True)
class StageSettings:
    """Each stage's equilibrium, efficiency and loading. One stage may stand for all.

    Attributes
    ----------
    alpha
        The α of y = αx / Σαx, shaped (row, stage, element).
    efficiency
        The Murphree efficiency in the organic phase, (y − y_in) / (y* − y_in), by row and stage.
    circulation
        A factor on the flow that circulates between a stage and its neighbour towards the feed,
        by row and stage. It is 1 where the molar flows are constant.
    """

    alpha: np.ndarray
    efficiency: np.ndarray
    circulation: np.ndarray

    @classmethod
    def ideal(cls, points: Points) -> StageSettings:
        """The settings that every stage of an ideal cascade shares."""
        ones = np.ones((len(points), 1))
        return cls(alpha=np.exp(points.log_alpha)[:, None], efficiency=ones, circulation=ones)

    @classmethod
    def unpacked(cls, packed: np.ndarray) -> StageSettings:
        """The inverse of `packed`, as views of the array."""
        return cls(alpha=packed[..., :-2], efficiency=packed[..., -2], circulation=packed[..., -1])

    def packed(self) -> np.ndarray:
        """One array shaped (row, stage, setting), as the compiled kernels take it."""
        parts = self.alpha[..., 0], self.efficiency, self.circulation
        rows, n_stages = np.broadcast_shapes(*map(np.shape, parts))
        packed = np.empty((rows, n_stages, self.alpha.shape[-1] + 2))
        packed[..., :-2] = self.alpha
        packed[..., -2] = self.efficiency
        packed[..., -1] = self.circulation
        return packed

    @property
    def log_beta(self) -> np.ndarray:
        """ln of the separation factors between neighbours, shaped (row, stage, pair)."""
        return np.diff(np.log(self.alpha))

    def take(self, rows: Any) -> StageSettings:
        """Select or repeat rows."""
        return StageSettings(self.alpha[rows], self.efficiency[rows], self.circulation[rows])


Chemistry = Callable[[Points, np.ndarray], StageSettings]
"""Gives the stages' settings for operating points and their aqueous profiles."""

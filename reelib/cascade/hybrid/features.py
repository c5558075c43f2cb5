"""What a stage's departures from the ideal may depend on.

Features come in families, and a fit weighs the evidence for each family as a whole. Every fit has
the `FIRST_ORDER` families, and takes on others only if the assays call for them.

Model files hold weights by family, so a family's name and formula must never change. Add a new one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reelib.cascade.case import Points

FLOW_OFFSET = 0.01  # keeps the logarithm of a flow of zero finite
STEP_SCALE = 3  # brings the steps in a front to about the size of the other features
TRACE = 0.02  # a pair of elements rarer than this mole fraction has no ratio that matters


def conditions(points: Points) -> np.ndarray:
    """Each row's ln S, ln W and ln βs."""
    flows = np.log(np.array([points.extractant, points.scrub]).T + FLOW_OFFSET)
    return np.hstack([flows, points.log_beta])


class Stages:
    """The stages of some operating points. Arrays broadcast to (row, stage, column)."""

    def __init__(self, points: Points, aqueous: np.ndarray, typical: np.ndarray) -> None:
        n_stages, n_elements = aqueous.shape[1:]
        number = np.arange(1, n_stages + 1)[:, None]
        feed_stage = points.feed_stage[:, None, None]
        offsets = (conditions(points) - typical)[:, None]
        self.points = points
        self.aqueous = aqueous
        self.along = (number - 1) / (n_stages - 1)
        self.tilt = 2 * self.along - 1
        self.at_feed = number == feed_stage
        self.side = (number > feed_stage) - 0.5
        self.organic_feed = points.feed_mode[:, None, None]
        self.flows = offsets[..., :2]
        self.betas = offsets[..., 2:]
        self.rank = np.linspace(-1, 1, n_elements)[:, None]

    @cached_property
    def organic(self) -> np.ndarray:
        """The organic phase that an ideal stage would put in equilibrium with the aqueous one."""
        amounts = self.aqueous * np.exp(self.points.log_alpha)[:, None]
        return amounts / (amounts.sum(axis=2, keepdims=True) + 1e-300)

    @cached_property
    def heaviness(self) -> np.ndarray:
        """The aqueous and the organic phase's mean rank, from -1 (least extractable) to 1."""
        return np.dstack([self.aqueous @ self.rank, self.organic @ self.rank])

    def centred(self, fractions: np.ndarray) -> np.ndarray:
        """Mole fractions less those of an even mixture."""
        return fractions - 1 / fractions.shape[2]

    def waves(self, first: int, last: int) -> np.ndarray:
        """Cosines of `first` to `last` half periods along the cascade."""
        return np.cos(self.along * np.pi * np.arange(first, last + 1))

    def pair_ratios(self) -> np.ndarray:
        """For each pair of neighbours, the aqueous excess of the upper one, from -1 to 1."""
        lower, upper = self.aqueous[..., :-1], self.aqueous[..., 1:]
        return (upper - lower) / (upper + lower + TRACE)

    def steps(self) -> np.ndarray:
        """The organic's change in heaviness from the stage below, and to the stage above.

        A stage short of equilibrium passes on part of what its neighbour gave it.
        """
        changes = np.pad(np.diff(self.heaviness[..., 1], axis=1), ((0, 0), (1, 1)))
        return STEP_SCALE * np.dstack([changes[:, :-1], changes[:, 1:]])

    def product_share(self) -> np.ndarray:
        """The product's share of the flow that runs towards it, in each section."""
        export = self.points.export
        scrubbing = export / (export + self.points.scrub)
        extracting = (1 - export) / (1 - export + self.points.extractant)
        above = self.side > 0
        return np.dstack([above * scrubbing[:, None, None], ~above * extracting[:, None, None]])


@dataclass(frozen=True)
class Family:
    """Features that share a prior. `of_composition` ones feed the profile back into the stages."""

    columns: Callable[[Stages], list[np.ndarray]]
    of_composition: bool = False


FIRST_ORDER = {
    "level": Family(lambda s: [np.ones((1, 1))]),
    "side": Family(lambda s: [s.side]),
    "tilt": Family(lambda s: [s.tilt]),
    "long waves": Family(lambda s: [s.waves(2, 4)]),
    "flows": Family(lambda s: [s.flows]),
    "flows by side": Family(lambda s: [s.flows * s.side]),
    "feed phase": Family(lambda s: [s.organic_feed - 0.5, (s.organic_feed - 0.5) * s.side]),
    "feed stage": Family(lambda s: [s.at_feed * s.organic_feed, s.at_feed * (1 - s.organic_feed)]),
    "betas": Family(lambda s: [s.betas]),
    "aqueous": Family(lambda s: [s.centred(s.aqueous), (s.aqueous @ s.rank) ** 2], True),
}
SECOND_ORDER = {
    "short waves": Family(lambda s: [s.waves(5, 9)]),
    "flows squared": Family(lambda s: [s.flows**2, s.flows[..., :1] * s.flows[..., 1:]]),
    "flows by tilt": Family(lambda s: [s.flows * s.tilt]),
    "betas by side": Family(lambda s: [s.betas * s.side]),
    "betas squared": Family(lambda s: [s.betas**2]),
    "product share": Family(lambda s: [s.product_share()]),
    "organic": Family(lambda s: [s.centred(s.organic)], True),
    "pair ratios": Family(lambda s: [s.pair_ratios()], True),
    "aqueous by side": Family(lambda s: [s.centred(s.aqueous) * s.side], True),
    "organic by side": Family(lambda s: [s.centred(s.organic) * s.side], True),
    "curvature": Family(lambda s: [s.heaviness**2, s.heaviness**3, s.aqueous * s.organic], True),
    "traces": Family(lambda s: [s.centred(np.sqrt(s.aqueous.clip(0)))], True),
    "steps": Family(lambda s: [s.steps(), 2 * s.steps() * s.side], True),
    "heaviness by flows": Family(lambda s: [s.heaviness[..., 1:] * s.flows], True),
    "heaviness by betas": Family(lambda s: [s.heaviness[..., 1:] * s.betas], True),
}
FAMILIES = FIRST_ORDER | SECOND_ORDER


def evaluate(families: Sequence[str], stages: Stages) -> np.ndarray:
    """These families' features, shaped (row, stage, feature)."""
    blocks = [block for name in families for block in FAMILIES[name].columns(stages)]
    features = np.empty((*stages.aqueous.shape[:2], sum(block.shape[-1] for block in blocks)))
    start = 0
    for block in blocks:
        features[..., start : start + block.shape[-1]] = block
        start += block.shape[-1]
    return features


def family_of_each(families: Sequence[str], points: Points) -> np.ndarray:
    """The name of each feature's family."""
    none = points.take(slice(0))
    stages = Stages(none, np.zeros((0, 2, len(points.elements))), conditions(none))
    return np.repeat(list(families), [evaluate([name], stages).shape[2] for name in families])

"""How a plant's stages depart from ideal ones: the hybrid model's weights and their priors.

Each stage has these fields, in this order:

| field | effect on the stage |
|---|---|
| a pair's power, one for each pair of neighbours | ln β × exp(field) |
| the common power | every ln β × exp(field) |
| efficiency | Murphree efficiency = expit(2.5 + field) |
| loading | circulating flow × exp(field) |

A field is a weighted sum of the stage's features. The common power and the efficiency also have
an offset for each stage, which is how a worn mixer shows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from reelib.cascade.case import Points
from reelib.cascade.hybrid import features
from reelib.cascade.hybrid.regression import Prior
from reelib.cascade.quantities import Quantities
from reelib.cascade.stages import StageSettings
from reelib.cascade.steady import Solution

PAIR_POWERS, COMMON_POWER, EFFICIENCY, LOADING = slice(-3), -3, -2, -1
USUAL_EFFICIENCY_LOGIT = 2.5  # an efficiency of 0.92; assumed
# The limits only keep the solver's arithmetic finite while a fit is far from the data.
FIELD_LIMITS = (-4, 12)
LARGEST_LOG_POWER = 2

# Prior standard deviations, all assumed. They are starting values, which the evidence rescales.
PAIR_POWER_SD, COMMON_POWER_SD, EFFICIENCY_SD, LOADING_SD = 0.02, 0.04, 0.3, 0.02
LEVEL_FACTOR = 4.0  # a field's level is less sure than its variation
STAGE_POWER_SD, STAGE_EFFICIENCY_SD = 0.02, 0.5
# A β that is not given starts at 2, and this puts it between 1.2 and 16 at two deviations.
STARTING_BETA, UNKNOWN_BETA_SD = 2.0, 0.7

_VALUES_AT_ONCE = 1_000_000  # bounds the memory that slopes take


@dataclass(frozen=True)
class LogitSlopes:
    """Slopes of quantities' logits: by (row, quantity, weight), and by row and quantity."""

    by_weight: np.ndarray
    by_export: np.ndarray


@dataclass(frozen=True)
class Linear:
    """Some values, and their slopes in the departures' weights, shaped (value, weight)."""

    values: np.ndarray
    by_weight: np.ndarray


@dataclass(frozen=True)
class Departures:
    """The stages of one plant.

    Attributes
    ----------
    families
        The names of the families of features in use.
    typical
        The usual `features.conditions`, from which features are measured.
    shared
        The weights that all stages share, shaped (field, feature).
    stage_power, stage_efficiency
        Each stage's own offsets.
    """

    families: tuple[str, ...]
    typical: np.ndarray
    shared: np.ndarray
    stage_power: np.ndarray
    stage_efficiency: np.ndarray

    @classmethod
    def none(cls, points: Points, n_stages: int, families: Sequence[str]) -> Self:
        """The plant that a fit starts from, with every weight at zero."""
        n_features = len(features.family_of_each(families, points))
        return cls(
            families=tuple(families),
            typical=np.median(features.conditions(points), axis=0),
            shared=np.zeros((len(points.elements) + 2, n_features)),
            stage_power=np.zeros(n_stages),
            stage_efficiency=np.zeros(n_stages),
        )

    @property
    def n_stages(self) -> int:
        """The number of stages."""
        return len(self.stage_power)

    @property
    def weights(self) -> np.ndarray:
        """All the weights as one vector: the shared ones by field, then the two offsets."""
        return np.concatenate([self.shared.ravel(), self.stage_power, self.stage_efficiency])

    def with_weights(self, weights: np.ndarray) -> Self:
        """The inverse of `weights`."""
        shared, offsets = np.split(weights, [self.shared.size])
        power, efficiency = np.split(offsets, 2)
        shared = shared.reshape(self.shared.shape)
        return replace(self, shared=shared, stage_power=power, stage_efficiency=efficiency)

    def with_families(self, more: Sequence[str], points: Points) -> Self:
        """The same plant, with more families at a weight of zero."""
        added = len(features.family_of_each(more, points))
        shared = np.pad(self.shared, ((0, 0), (0, added)))
        return replace(self, families=(*self.families, *more), shared=shared)

    def family_of_each(self, points: Points) -> np.ndarray:
        """The name of each weight's family."""
        shared = np.tile(features.family_of_each(self.families, points), len(self.shared))
        own = np.repeat(["stage power", "stage efficiency"], self.n_stages)
        return np.concatenate([shared, own])

    def prior(self, points: Points, unknown_betas: np.ndarray) -> Prior:
        """Each kind of field has a group of weights for each family."""
        family = features.family_of_each(self.families, points)
        kind = np.array([0] * len(unknown_betas) + [1, 2, 3])
        sd_of_kind = np.array([PAIR_POWER_SD, COMMON_POWER_SD, EFFICIENCY_SD, LOADING_SD])
        sd = np.outer(sd_of_kind[kind], np.where(family == "level", LEVEL_FACTOR, 1))
        group = np.char.add(kind.astype(str)[:, None], family).astype(object)
        unknown_levels = np.flatnonzero(unknown_betas), self.families.index("level")
        sd[unknown_levels], group[unknown_levels] = UNKNOWN_BETA_SD, "unknown betas"
        feeds_back = [features.FAMILIES[name].of_composition for name in family]
        return Prior.joined(
            Prior.of(group.ravel(), sd.ravel(), needs_close_fit=np.tile(feeds_back, len(kind))),
            Prior.of("stage power", np.full(self.n_stages, STAGE_POWER_SD)),
            Prior.of("stage efficiency", np.full(self.n_stages, STAGE_EFFICIENCY_SD)),
        )

    def features(self, points: Points, aqueous: np.ndarray) -> np.ndarray:
        """The features, shaped (row, stage, feature)."""
        return features.evaluate(self.families, features.Stages(points, aqueous, self.typical))

    def chemistry(self, points: Points, aqueous: np.ndarray) -> StageSettings:
        """Every stage's settings, given its aqueous phase."""
        fields = self._fields(self.features(points, aqueous)).clip(*FIELD_LIMITS)
        log_power = fields[..., PAIR_POWERS] + fields[..., COMMON_POWER, None]
        log_beta = points.log_beta[:, None] * np.exp(np.minimum(log_power, LARGEST_LOG_POWER))
        alpha = np.ones(aqueous.shape)
        alpha[..., 1:] = np.exp(log_beta.cumsum(axis=2))
        return StageSettings(
            alpha=alpha,
            efficiency=expit(fields[..., EFFICIENCY]),
            circulation=np.exp(fields[..., LOADING]),
        )

    def slopes(self, solution: Solution, wanted: Quantities) -> LogitSlopes:
        """Differentiate each quantity's logit, by the chain rule through the stages' settings.

        The composition features are held still. Their feedback is a small part of each slope, and
        leaving it out changes a fit's path far more than its end.
        """
        rows = len(solution.points)
        by_weight = np.empty((rows, len(wanted), len(self.weights)))
        by_export = np.empty((rows, len(wanted)))
        at_once = max(1, _VALUES_AT_ONCE // (len(wanted) * self.n_stages * len(self.shared)))
        for start in range(0, rows, at_once):
            part = slice(start, start + at_once)
            found = self._slopes_at_once(solution.take(part), wanted)
            by_weight[part], by_export[part] = found.by_weight, found.by_export
        return LogitSlopes(by_weight, by_export)

    def log_separation(self, mean_features: np.ndarray) -> Linear:
        """Each stage's ln(efficiency × common power): its share of an ideal stage's separation."""
        fields = self._fields(mean_features)
        efficiency = expit(fields[:, EFFICIENCY])
        by_field = np.zeros((self.n_stages, len(self.shared)))
        by_field[:, COMMON_POWER] = 1
        by_field[:, EFFICIENCY] = 1 - efficiency
        by_shared = (by_field[:, :, None] * mean_features[:, None]).reshape(self.n_stages, -1)
        by_weight = np.hstack([by_shared, np.eye(self.n_stages), np.diag(1 - efficiency)])
        return Linear(fields[:, COMMON_POWER] + np.log(efficiency + 1e-300), by_weight)

    def log_powers(self, mean_features: np.ndarray) -> Linear:
        """For each pair, the mean over the stages of ln(achieved ln β / stated ln β)."""
        n_pairs = len(self.shared[PAIR_POWERS])
        by_field = np.eye(n_pairs, len(self.shared))
        by_field[:, COMMON_POWER] = 1
        by_shared = (by_field[:, :, None] * mean_features.mean(axis=0)).reshape(n_pairs, -1)
        by_offset = np.repeat([1 / self.n_stages, 0], self.n_stages)
        by_weight = np.hstack([by_shared, np.tile(by_offset, (n_pairs, 1))])
        return Linear(by_weight @ self.weights, by_weight)

    def _fields(self, features: np.ndarray) -> np.ndarray:
        fields = features @ self.shared.T
        fields[..., COMMON_POWER] += self.stage_power
        fields[..., EFFICIENCY] += self.stage_efficiency + USUAL_EFFICIENCY_LOGIT
        return fields

    def _slopes_at_once(self, solution: Solution, wanted: Quantities) -> LogitSlopes:
        slopes, settings = solution.slopes(wanted), solution.settings
        rows, n_quantities, n_stages, n_elements = slopes.log_alpha.shape
        # A pair's β is a factor in the α of every element above it.
        by_log_beta = slopes.log_alpha[..., 1:] @ np.tri(n_elements - 1)
        by_pair_power = by_log_beta * settings.log_beta[:, None]
        efficiency = settings.efficiency[:, None]

        by_field = np.empty((rows, n_quantities, len(self.shared), n_stages))
        by_field[:, :, PAIR_POWERS] = by_pair_power.swapaxes(2, 3)
        by_field[:, :, COMMON_POWER] = by_field[:, :, PAIR_POWERS].sum(axis=2)
        by_field[:, :, EFFICIENCY] = slopes.efficiency * efficiency * (1 - efficiency)
        by_field[:, :, LOADING] = slopes.log_circulation

        stage_features = self.features(solution.points, solution.aqueous)
        by_shared = by_field.reshape(rows, -1, n_stages) @ stage_features
        blocks = [
            by_shared.reshape(rows, n_quantities, -1),
            by_field[:, :, COMMON_POWER],
            by_field[:, :, EFFICIENCY],
        ]
        return LogitSlopes(np.dstack(blocks), slopes.export)

"""How a plant may depart from the ideal cascade: the hybrid model's weights and their priors.

Each stage has fields: a power on each ln β, a power on all of them, a Murphree efficiency and a
loading. On a log or logit scale, each field is a weighted sum of features of the stage: where it
is, what flows through it, and what it holds. The common power and the efficiency also have an
offset for each stage. The weights are the (field, feature) matrix, then the two sets of offsets.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from reelib.cascade.case import Points
from reelib.cascade.quantities import Quantities
from reelib.cascade.stages import StageSettings
from reelib.cascade.steady import Solution

_USUAL_EFFICIENCY_LOGIT = 2.5


class Priors(NamedTuple):
    """Each weight's usual size, and its group, which the data rescale as a whole.

    A `fragile` weight is held at zero while the fit is poor, or it would throw the front about.
    """

    size: np.ndarray
    group: np.ndarray
    fragile: np.ndarray

    def followed_by(self, size: np.ndarray, group: np.ndarray, fragile: bool = False) -> "Priors":
        """Add weights in groups of their own."""
        more = size, group + self.group.max() + 1, np.full(len(size), fragile)
        return Priors(*map(np.append, self, more))


def priors(n_stages: int, known_betas: list[bool]) -> Priors:
    """The priors of the departures' weights."""
    pairs = len(known_betas)
    # level, side, tilt, bends, flows, flows by side, feed phase, feed stage, βs, composition
    counts = [1, 1, 1, 3, 2, 2, 2, 2, pairs, pairs + 2]
    family = np.repeat(np.arange(len(counts)), counts)
    field = np.array([0] * pairs + [1, 2, 3])
    size = np.outer([0.02, 0.04, 0.3, 0.02], np.where(family == 0, 4.0, 1.0))[field]
    group = field[:, None] * len(counts) + family
    unknown = np.flatnonzero(~np.array(known_betas))
    size[unknown, 0], group[unknown, 0] = 0.7, group.max() + 1
    shared = Priors(size.ravel(), group.ravel(), np.tile(family == family[-1], len(field)))
    return shared.followed_by(np.repeat([0.02, 0.5], n_stages), np.repeat([0, 1], n_stages))


def conditions(points: Points) -> np.ndarray:
    """Each row's ln S, ln W and ln βs."""
    flows = np.log(np.array([points.extractant, points.scrub]).T + 0.01)
    return np.hstack([flows, points.log_alpha[:, 1:] - points.log_alpha[:, :-1]])


class Departures(NamedTuple):
    """A plant. `typical` holds its usual `conditions`, from which features are measured."""

    n_stages: int
    typical: np.ndarray
    weights: np.ndarray

    def features(self, points: Points, aqueous: np.ndarray) -> np.ndarray:
        """The features, shaped (row, stage, feature), in the order that `priors` counts them."""
        rows, n_stages, n = aqueous.shape
        stage = np.arange(n_stages)
        along, from_feed = stage / (n_stages - 1), stage + 1 - points.feed_stage[:, None]
        side, mode = (from_feed > 0) - 0.5, points.feed_mode[:, None]
        offsets = (conditions(points) - self.typical)[:, None]
        features = np.empty((rows, n_stages, 14 + 2 * n))
        features[..., 0], features[..., 1], features[..., 2] = 1, side, 2 * along - 1
        features[..., 3:6] = np.cos(along[:, None] * (2 * np.pi, 3 * np.pi, 4 * np.pi))
        features[..., 6:8] = offsets[..., :2]
        features[..., 8:10] = offsets[..., :2] * side[..., None]
        features[..., 10], features[..., 11] = mode - 0.5, (mode - 0.5) * side
        features[..., 12] = (from_feed == 0) * mode
        features[..., 13] = (from_feed == 0) * (1 - mode)
        features[..., 14 : 13 + n] = offsets[..., 2:]
        features[..., 13 + n : -1] = aqueous - 1 / n
        features[..., -1] = (aqueous @ (2 * np.arange(n) / (n - 1) - 1)) ** 2
        return features

    def chemistry(self, points: Points, aqueous: np.ndarray) -> StageSettings:
        """Every stage's settings, as `steady.solve` takes them."""
        n = aqueous.shape[2]
        fields = self._weigh(self.features(points, aqueous)).clip(-4, 12)
        power = np.exp(np.minimum(fields[..., : n - 1] + fields[..., n - 1 : n], 2))
        log_beta = (points.log_alpha[:, 1:] - points.log_alpha[:, :-1])[:, None] * power
        alpha = np.ones(aqueous.shape)
        alpha[..., 1:] = np.exp(log_beta.cumsum(axis=2))
        return StageSettings(alpha, expit(fields[..., n]), np.exp(fields[..., n + 1]))

    def slopes(self, solution: Solution, wanted: Quantities) -> tuple[np.ndarray, np.ndarray]:
        """Slopes of each quantity's logit in the weights and in the export fraction.

        They hold the composition features still. That feedback is a small part of each slope, and
        leaving it out changes a fit's path far more than its end.
        """
        rows, n_stages, n = solution.aqueous.shape
        by_weight = np.empty((rows, len(wanted), len(self.weights)))
        by_export = np.empty(by_weight.shape[:2])
        size = max(1, 1_000_000 // (len(wanted) * n_stages * (n + 2)))
        for part in (slice(start, start + size) for start in range(0, rows, size)):
            chunk = solution.take(part)
            by, efficiency = chunk.slopes(wanted), chunk.settings.efficiency[:, None]
            raw, by_export[part] = np.empty((*by.efficiency.shape, n + 2)), by.export
            by_pair = by.log_alpha[..., 1:] @ np.tri(n - 1)
            raw[..., : n - 1] = by_pair * chunk.settings.log_beta[:, None]
            raw[..., n - 1] = raw[..., : n - 1] @ np.ones(n - 1)
            raw[..., n] = by.efficiency * efficiency * (1 - efficiency)
            raw[..., n + 1] = by.log_circulation
            by_field = raw.swapaxes(2, 3)
            shared = by_field @ self.features(chunk.points, chunk.profiles.aqueous)[:, None]
            blocks = shared, by_field[:, :, n - 1 : n + 1]
            by_weight[part] = np.dstack([block.reshape(*raw.shape[:2], -1) for block in blocks])
        return by_weight, by_export

    def worth(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each stage's ln(efficiency × common power), and its slopes in the weights."""
        *_, power, logit, _ = self._weigh(features).T
        efficiency, own = expit(logit)[:, None], np.eye(self.n_stages)
        blocks = [features, features * (1 - efficiency), 0 * features, own, own * (1 - efficiency)]
        slopes = np.hstack(blocks)
        slopes = np.pad(slopes, ((0, 0), (len(self.weights) - slopes.shape[1], 0)))
        return power + np.log(efficiency[:, 0]), slopes

    def _weigh(self, features: np.ndarray) -> np.ndarray:
        split = -2 * self.n_stages
        fields = features @ self.weights[:split].reshape(-1, features.shape[-1]).T
        fields[..., -3:-1] += self.weights[split:].reshape(2, -1).T + (0, _USUAL_EFFICIENCY_LOGIT)
        return fields

"""How probable an assay is, given the filter's forecast of it."""

import math
from typing import NamedTuple

from reelib.cascade.kernels import compiled
from reelib.cascade.kernels.balances import (
    expit,
)


class Innovation(NamedTuple):
    """A measurement less its expected value, on a scale where its noise is 1."""

    miss: float
    side: int
    per_logit: float
    density_scale: float  # turns a density on that scale into one on the measurement's own
    mistyped_density: float


@compiled
def _stabilised(share: float, absolute: float, relative: float) -> tuple[float, float]:
    """A share on the scale where an assay's noise is 1 everywhere, and that scale's slope.

    The noise is close to √(absolute² + (relative × share × (1 − share))²).
    """
    knee = absolute / relative
    for _ in range(3):  # until the noise at a share of 0 is `absolute`
        knee = absolute / relative * (1 + knee / math.hypot(knee, 1.0))
    value = math.asinh(share / knee) - math.asinh((1 - share) / knee)
    slope = 1 / math.hypot(knee, share) + 1 / math.hypot(knee, 1 - share)
    return value / relative, slope / relative


@compiled
def assay_innovation(
    value: float,
    side: int,
    logit: float,
    variance: float,
    absolute: float,
    relative: float,
    offset: float,
) -> Innovation:
    """Linearise an assay at the most probable logit, as an iterated extended filter does."""
    if side == 0 and (value == 0 or value == 1):  # laboratories clip at the ends
        side = 1 if value else -1
    measured, density_scale = _stabilised(value, absolute, relative)
    edge = min(absolute / 2, 0.25)
    share = min(max(value, edge), 1 - edge)
    pull = variance * (density_scale * share * (1 - share)) ** 2
    best = (logit + pull * math.log(share / (1 - share))) / (1 + pull)
    miss, per_logit = 0.0, 0.0
    for _ in range(6):
        fraction = expit(best)
        expected, slope = _stabilised(fraction, absolute, relative)
        per_logit = slope * fraction * expit(-best)
        miss = measured - offset - expected - per_logit * (logit - best)
        target = logit + variance * per_logit * miss / (1 + per_logit**2 * variance)
        if side * miss < 0:  # the estimate already keeps to the bound
            target = logit
        best += min(max(target - best, -1.0), 1.0)
    if side:
        return Innovation(miss, side, per_logit, 1.0, 0.3)
    # A slip of the pen lands anywhere: evenly in the share, or evenly over 20 logits.
    return Innovation(miss, 0, per_logit, density_scale, 0.5 + 0.025 / (share * (1 - share)))


@compiled
def normal_density(miss: float, variance: float) -> float:
    return math.exp(-0.5 * miss**2 / variance) / math.sqrt(2 * math.pi * variance)


@compiled
def score_miss(miss: float, side: int, variance: float) -> tuple[float, float, float]:
    """A miss's density (for a bound, its probability), with the slope and curvature of its log."""
    if side == 0:
        return normal_density(miss, variance), miss / variance, 1 / variance
    short = min(side * miss / math.sqrt(variance), 30.0)
    chance = 0.5 * math.erfc(short / math.sqrt(2))
    hazard = normal_density(short, 1.0) / chance
    return chance, side * hazard / math.sqrt(variance), hazard * (hazard - short) / variance

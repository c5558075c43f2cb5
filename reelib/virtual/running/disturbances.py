"""What happens to a running plant, whoever operates it. Every default is assumed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.signal import lfilter

METERS = ("feed_l_min", "organic_l_min", "scrub_l_min")
STRENGTHS = ("feed_mol_l", "loading_mol_l", "acid_mol_l")
SHIFT_HOURS = 8


def random_stream(seed: int, purpose: str) -> np.random.Generator:
    """A generator for one purpose, so that a longer run begins exactly as a shorter one does."""
    return np.random.default_rng([seed, *purpose.encode()])


@dataclass(frozen=True)
class Schedule:
    """The disturbances by hour, each a factor on its usual value; the first hour is the usual."""

    throughput: np.ndarray
    feed: np.ndarray  # by hour and element
    strengths: np.ndarray  # by hour, in the order of STRENGTHS
    log_beta: np.ndarray
    meter_gain: np.ndarray  # reading over true flow, by hour, in the order of METERS
    meter_scatter: np.ndarray


@dataclass(frozen=True)
class Disturbances:
    """Meter errors, drifts, steps and stops. Sizes are relative standard deviations.

    Parameters
    ----------
    meter_noise, meter_bias, meter_drift
        Each flow meter's scatter from hour to hour, its fixed bias, and its drift about that.
    feed_drift, feed_step, days_between_feeds
        Each element's drift, and its step when a new batch of ore comes, at random times.
    strength_drift
        Of the feed's concentration, the loading and the scrub acid.
    beta_drift
        Of every ln β together, as temperature would move them.
    drift_days
        The correlation time of all drifts, which are Ornstein-Uhlenbeck processes.
    throughput_step, days_between_throughputs
        The feed flow is reset at random times, at the start of a shift.
    stops
        The first day and the length in days of each stop, to the nearest shift.
    meter_jumps
        For a meter, the day on which its bias jumps and by how much: {"scrub_l_min": (70, 0.03)}.
    """

    meter_noise: float = 0.003
    meter_bias: float = 0.01
    meter_drift: float = 0.005
    feed_drift: float = 0.03
    feed_step: float = 0.08
    days_between_feeds: float = 12.0
    strength_drift: float = 0.007
    beta_drift: float = 0.01
    drift_days: float = 15.0
    throughput_step: float = 0.1
    days_between_throughputs: float = 15.0
    stops: Sequence[tuple[float, float]] = ((47, 1.0),)
    meter_jumps: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def none(cls) -> Disturbances:
        """Perfect meters, and nothing that changes."""
        return cls(
            meter_noise=0,
            meter_bias=0,
            meter_drift=0,
            feed_drift=0,
            feed_step=0,
            strength_drift=0,
            beta_drift=0,
            throughput_step=0,
            stops=(),
        )

    def schedule(self, n_hours: int, n_elements: int, seed: int) -> Schedule:
        """Draw one history."""
        hours = np.arange(n_hours)
        shift = hours // SHIFT_HOURS

        def normal(purpose: str, *shape: int) -> np.ndarray:
            return random_stream(seed, purpose).standard_normal(shape)

        def drift(purpose: str, width: int) -> np.ndarray:
            memory = np.exp(-1 / (24 * self.drift_days))
            kicks = normal(purpose, n_hours, width) * (hours > 0)[:, None]
            return lfilter([np.sqrt(1 - memory**2)], [1, -memory], kicks, axis=0)

        def steps(purpose: str, width: int, days_between: float) -> np.ndarray:
            chances = random_stream(seed, f"{purpose} times").random(shift[-1] + 1)
            changes = chances < SHIFT_HOURS / (24 * days_between)
            changes[0] = False
            levels = normal(purpose, len(changes), width).clip(-2, 2)
            levels[0] = 0
            return levels[changes.cumsum()[shift]]

        rates = steps("throughput", 1, self.days_between_throughputs)[:, 0]
        throughput = np.exp(self.throughput_step * rates)
        for day, length in self.stops:
            first, end = np.round(np.array([day, day + length]) * 24 / SHIFT_HOURS)
            throughput[(shift >= first) & (shift < end)] = 0
        batches = self.feed_step * steps("batches", n_elements, self.days_between_feeds)
        gain = 1 + self.meter_bias * normal("bias", 3) + self.meter_drift * drift("meters", 3)
        for meter, (day, jump) in self.meter_jumps.items():
            gain[hours >= 24 * day, METERS.index(meter)] += jump
        return Schedule(
            throughput=throughput,
            feed=np.exp(batches + self.feed_drift * drift("feed", n_elements)),
            strengths=np.exp(self.strength_drift * drift("strengths", 3)),
            log_beta=1 + self.beta_drift * drift("beta", 1)[:, 0],
            meter_gain=gain,
            meter_scatter=1 + self.meter_noise * normal("scatter", n_hours, 3),
        )

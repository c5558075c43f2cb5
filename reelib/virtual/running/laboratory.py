"""The running plant's laboratory and cameras. Every default is assumed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reelib.virtual.running.disturbances import SHIFT_HOURS, random_stream

DAILY_SAMPLE_HOUR = 8
# Where along the cascade the aqueous phase is sampled, unless `assays` says otherwise.
SAMPLED_PLACES = (0.25, 0.42, 0.6, 0.75)


@dataclass(frozen=True)
class Laboratory:
    """What is sampled, how often and how well.

    The feed, the three strengths and both products are assayed once a day.

    Parameters
    ----------
    assays, every_hours, noise
        Stage assays such as `aqueous_25` or `organic_12_Nd` (by default, four aqueous stages),
        and their standard deviation as a fraction.
    product_noise
        The standard deviation of ln(impurity) in a product's assay.
    feed_noise, strength_noise
        Relative standard deviations, of each element in the feed and of each strength.
    gaps
        The share of stage and product samples that are missed.
    mistyped
        The share of stage assays that are wrong: a slipped decimal point or an unrelated number.
    detection_limit
        If not 0, stage assays beyond it are text, such as "<0.01" and ">0.99".
    delay_hours
        How long the operator waits for the laboratory. The log dates an assay by its sample.
    photos, photo_every_hours, photo_sd
        Readings from photos, such as `aqueous_25_Nd_in_PrNd`. They come at once, each with its
        standard deviation in a column `<name>_sd`.
    """

    assays: Sequence[str] | None = None
    every_hours: int = SHIFT_HOURS
    noise: float = 0.003
    product_noise: float = 0.08
    feed_noise: float = 0.005
    strength_noise: float = 0.003
    gaps: float = 0.05
    mistyped: float = 0.0
    detection_limit: float = 0.0
    delay_hours: int = 0
    photos: Sequence[str] = ()
    photo_every_hours: int = 2
    photo_sd: float = 0.005

    def stage_assays(self, n_stages: int) -> list[str]:
        """The names of the assays taken along the cascade."""
        if self.assays is not None:
            return list(self.assays)
        stages = {int(np.clip(round(place * n_stages), 2, n_stages)) for place in SAMPLED_PLACES}
        return [f"aqueous_{stage}" for stage in sorted(stages)]


class Sampling:
    """One run's laboratory errors, drawn beforehand so that every operator meets the same ones."""

    def __init__(self, laboratory: Laboratory, running: np.ndarray, seed: int) -> None:
        self.laboratory, self.running, self.seed = laboratory, running, seed
        self.hours = np.arange(len(running))
        self.daily = running & (self.hours % 24 == DAILY_SAMPLE_HOUR)
        self._drawn: dict[str, np.ndarray] = {}

    def stage_assay(self, name: str, true: np.ndarray, rows: slice) -> np.ndarray:
        """A stage's assays in these hours: NaN where there is none, and text for a bound."""
        lab = self.laboratory
        values = (true + lab.noise * self._normal(name)[rows]).clip(0, 1)
        if lab.mistyped:
            slip = self._uniform(f"{name} slip")[rows] / lab.mistyped
            values = np.where(slip < 0.5, values / 10, np.where(slip < 1, 2 * slip - 1, values))
        due = self.running[rows] & (self.hours[rows] % lab.every_hours == 0)
        values = np.where(due & self._taken(name)[rows], values, np.nan)
        if not lab.detection_limit:
            return values
        reported = values.astype(object)
        reported[values < lab.detection_limit] = f"<{lab.detection_limit:g}"
        reported[values > 1 - lab.detection_limit] = f">{1 - lab.detection_limit:g}"
        return reported

    def product_assay(self, name: str, true: np.ndarray, rows: slice) -> np.ndarray:
        """A product's assays, whose error is in proportion to its impurity."""
        inside = true * np.exp(self.laboratory.product_noise * self._normal(name)[rows])
        values = inside / (inside + 1 - true)
        return np.where(self.daily[rows] & self._taken(name)[rows], values, np.nan)

    def photo_reading(self, name: str, true: np.ndarray, rows: slice) -> np.ndarray:
        """A camera's readings."""
        lab = self.laboratory
        values = (true + lab.photo_sd * self._normal(name)[rows]).clip(0, 1)
        due = self.running[rows] & (self.hours[rows] % lab.photo_every_hours == 0)
        return np.where(due, values, np.nan)

    def daily_assays(self, purpose: str, true: np.ndarray, noise: float) -> np.ndarray:
        """The feed's or the strengths' assays over the whole run, shaped (hour, column)."""
        errors = random_stream(self.seed, purpose).normal(0, noise, true.shape)
        # A log opens with them, since the flows mean nothing without.
        due = self.daily | (self.hours == 0)
        return np.where(due[:, None], true * np.exp(errors), np.nan)

    def _taken(self, name: str) -> np.ndarray:
        return self._uniform(f"{name} gap") >= self.laboratory.gaps

    def _normal(self, purpose: str) -> np.ndarray:
        if purpose not in self._drawn:
            self._drawn[purpose] = random_stream(self.seed, purpose).normal(size=len(self.hours))
        return self._drawn[purpose]

    def _uniform(self, purpose: str) -> np.ndarray:
        if purpose not in self._drawn:
            self._drawn[purpose] = random_stream(self.seed, purpose).random(len(self.hours))
        return self._drawn[purpose]

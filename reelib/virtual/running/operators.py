"""An operator who keeps the cascade's front in place with a proportional-integral rule."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from reelib.virtual.running.chemistry import VALENCE
from reelib.virtual.running.disturbances import SHIFT_HOURS, random_stream

# Takes the log so far, and gives the set points of the organic's and the scrub's meters, in L/min.
Operator = Callable[[pd.DataFrame], tuple[float, float]]
RECENT_HOURS = 7 * 24
# A share that moves further than this between two assays is checked by the next before it counts.
SUSPECT_JUMP = 0.15
MOST_TRIM = 0.25


@dataclass
class PIOperator:
    """Ratio control on the feed, feedforward from the daily assays, and PI on the profile.

    The error e is the mean, over the watched assays, of the latest value less its target. The
    export is the feed's extracted share plus `gain` × (e + ∫e dt / `reset_days`), plus the offset
    that the flows had when the operator took over. One operator serves one run.

    Parameters
    ----------
    targets
        Each watched assay's value when the front is where it should be.
    extracted, feed_mode
        The cascade's.
    scrub
        The scrub to hold, in moles per mole of feed.
    gain, reset_days
        The tuning: export per unit of error, and the integral time.
    restlessness
        Each week the operator tries another scrub and another place for the front. This is the
        relative standard deviation of the first; the targets move by half as much.
    """

    targets: Mapping[str, float]
    extracted: Sequence[str]
    feed_mode: int
    scrub: float
    gain: float = 0.8
    reset_days: float = 5.0
    restlessness: float = 0.0
    seed: int = 0
    _offset: float | None = field(default=None, init=False, repr=False)
    _latest: dict[str, float] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, log: pd.DataFrame) -> tuple[float, float]:
        """The organic and the scrub to set now, in L/min."""
        for name in ["feed_mol_l", "loading_mol_l", "acid_mol_l", *self._feed_columns]:
            if len(values := _recent(log, name)):
                self._latest[name] = values[-1]
        feed_mol_l, loading_mol_l, acid_mol_l = (
            self._latest[name] for name in ("feed_mol_l", "loading_mol_l", "acid_mol_l")
        )
        wanted = sum(self._latest[name] for name in self._feed_columns)
        if self._offset is None:
            self._offset = self._export_so_far(log) - wanted

        week = len(log) // (7 * 24)
        whims = self.restlessness * random_stream(self.seed, f"week {week}").normal(size=2)
        error = self._error(log) + whims[0] / 2
        trim = self.gain * error
        if abs(trim) < MOST_TRIM:
            self._offset += trim * SHIFT_HOURS / 24 / self.reset_days
        export = wanted + self._offset + np.clip(trim, -MOST_TRIM, MOST_TRIM)

        scrub = self.scrub * np.exp(whims[1])
        extractant = scrub + export - self.feed_mode
        feed_mol_min = _recent(log, "feed_l_min")[-1] * feed_mol_l
        return (
            extractant * feed_mol_min / loading_mol_l,
            VALENCE * scrub * feed_mol_min / acid_mol_l,
        )

    @property
    def _feed_columns(self) -> list[str]:
        return [f"feed_{element}" for element in self.extracted]

    def _error(self, log: pd.DataFrame) -> float:
        errors = []
        for name, target in self.targets.items():
            values = _recent(log, name)[-3:]
            if len(values):
                jumped = len(values) == 3 and abs(values[-1] - values[-2]) > SUSPECT_JUMP
                errors.append((np.median(values) if jumped else values[-1]) - target)
        return float(np.mean(errors)) if errors else 0.0

    def _export_so_far(self, log: pd.DataFrame) -> float:
        """The export that the meters have shown lately."""
        flows = log[["feed_l_min", "organic_l_min", "scrub_l_min"]].tail(RECENT_HOURS).dropna()
        flows, latest = flows.sum(), self._latest
        loaded = flows.organic_l_min * latest["loading_mol_l"]
        stripped = flows.scrub_l_min * latest["acid_mol_l"] / VALENCE
        return (loaded - stripped) / (flows.feed_l_min * latest["feed_mol_l"]) + self.feed_mode


def _recent(log: pd.DataFrame, name: str) -> np.ndarray:
    """A column's values of the last week, with a bound taken at its limit."""
    values = log[name].to_numpy()[-RECENT_HOURS:]
    if values.dtype == object:
        values = np.array([v.lstrip("<>") if isinstance(v, str) else v for v in values], float)
    return values[~np.isnan(values)]

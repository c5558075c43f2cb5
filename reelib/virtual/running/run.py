"""One run of a plant: the loop over its hours, the log that it leaves, and the truth."""

# The plant imports this module, so its type stays a name when a signature is read.
from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from reelib.cascade.steady import Profiles
from reelib.virtual.running import chemistry, steady
from reelib.virtual.running.chemistry import AQUEOUS, ORGANIC, VALENCE, Battery, Streams
from reelib.virtual.running.disturbances import METERS, SHIFT_HOURS, STRENGTHS, Schedule
from reelib.virtual.running.laboratory import Sampling
from reelib.virtual.running.operators import Operator

if TYPE_CHECKING:
    from reelib.virtual.running.plant import RunningPlant

START = pd.Timestamp("2025-01-01")
UPSET_HOURS = 72
# The pumps' range, as multiples of the first steady state's flows.
PUMP_RANGE = (0.05, 10.0)


def mole_fractions(elements: tuple[str, ...], settlers: np.ndarray) -> Profiles:
    """Profiles from concentrations shaped (row, stage, phase, species)."""
    metals = settlers[..., :-1]
    shares = metals / np.maximum(metals.sum(axis=-1, keepdims=True), 1e-300)
    return Profiles(elements=elements, aqueous=shares[:, :, AQUEOUS], organic=shares[:, :, ORGANIC])


@dataclass(frozen=True)
class Run:
    """A run's log and its truth. Every table and array has a row for each hour.

    Attributes
    ----------
    log
        What the plant recorded, in the standard columns.
    hours
        The truth: `time`, `day`, the three flows, each meter's relative bias (`feed_bias`,
        `organic_bias`, `scrub_bias`), `organic_purity` and `aqueous_purity`.
    profiles
        The true mole fractions of every stage and phase.
    settlers
        The true mol/L, shaped (hour, stage, phase, species): the aqueous phase first, and after the
        elements its free acid, or the organic's unspent soap.
    """

    plant: RunningPlant
    schedule: Schedule
    log: pd.DataFrame
    hours: pd.DataFrame
    profiles: Profiles
    settlers: np.ndarray

    def truth(self, names: Sequence[str]) -> pd.DataFrame:
        """The true values of assays such as `aqueous_25`, in the log's rows."""
        return self.profiles.table(list(names), self.plant.extracted)

    def on_specification(self, purity: float, from_day: float = 0.0) -> float:
        """The share of running hours in which both products reach the purity."""
        hours = self._running(from_day)
        return float(((hours.organic_purity >= purity) & (hours.aqueous_purity >= purity)).mean())

    def organic_over_least(self, purity: float, from_day: float = 0.0, samples: int = 10) -> float:
        """The organic used, over the least that would have held the purity in a steady state.

        The least is found for the true feed and chemistry of `samples` evenly spread hours.
        """
        hours = self._running(from_day)
        chosen = hours.index[((np.arange(samples) + 0.5) * len(hours) / samples).astype(int)]
        least = 0.0
        for hour in chosen:
            flows = hours.loc[hour, list(METERS)].to_numpy(float)
            battery, streams = _conditions(self.plant, self.schedule, hour, flows)
            state = steady.with_least_organic(battery, streams, self.plant.cut, purity)
            least += state.streams.organic_l_min
        least_per_feed = least / hours.feed_l_min[chosen].sum()
        return float(hours.organic_l_min.sum() / hours.feed_l_min.sum() / least_per_feed)

    def settled(self, hours: Sequence[int], window: int = 1) -> Profiles:
        """Where the plant would settle at each hour, on the true inflows of the last `window`."""
        states, flows = [], self.hours[list(METERS)].to_numpy()
        for hour in hours:
            past = list(range(max(hour - window, 0), hour))
            battery, streams = _conditions(
                self.plant, self.schedule, hour, flows[past].mean(axis=0)
            )
            inflows = [_conditions(self.plant, self.schedule, h, flows[h])[1] for h in past]
            feeds, organics, scrubs = flows[past].T
            streams = streams._replace(
                feed_mol_l=np.average([it.feed_mol_l for it in inflows], axis=0, weights=feeds),
                soap_mol_l=np.average([it.soap_mol_l for it in inflows], weights=organics),
                acid_mol_l=np.average([it.acid_mol_l for it in inflows], weights=scrubs),
            )
            states.append(steady.settle(battery, streams, self.settlers[hour]))
        return mole_fractions(self.plant.elements, np.array(states))

    def _running(self, from_day: float) -> pd.DataFrame:
        return self.hours[(self.hours.day >= from_day) & (self.hours.feed_l_min > 0)]


class _Logbook:
    """The log's columns, which are filled in as the run goes."""

    def __init__(self, plant: RunningPlant, schedule: Schedule, seed: int) -> None:
        lab, n_hours = plant.laboratory, len(schedule.throughput)
        self.plant, self.sampled_until = plant, 0
        self.sampling = sampling = Sampling(lab, schedule.throughput > 0, seed)
        self.time = pd.date_range(START, periods=n_hours, freq="h").to_numpy()
        self.flows = np.full((n_hours, len(METERS)), np.nan)

        usual = [plant.usual_streams.feed_mol_l.sum(), plant.loading_mol_l, plant.acid_mol_l]
        strengths = sampling.daily_assays("titres", schedule.strengths * usual, lab.strength_noise)
        feed = sampling.daily_assays("ore", schedule.feed * plant.usual_feed, lab.feed_noise)
        feed /= feed.sum(axis=1, keepdims=True)
        names = [*STRENGTHS, *(f"feed_{element}" for element in plant.elements)]
        self.columns = dict(zip(names, np.hstack([strengths, feed]).T, strict=True))

        stages = lab.stage_assays(plant.n_stages)
        products = ["aqueous_1", f"organic_{plant.n_stages}"]
        self.methods = dict.fromkeys(stages, sampling.stage_assay)
        self.methods |= dict.fromkeys(products, sampling.product_assay)
        if twice := [name for name in lab.photos if name in self.methods]:
            raise ValueError(f"{twice[0]} is both assayed and photographed; choose one")
        self.methods |= dict.fromkeys(lab.photos, sampling.photo_reading)
        for name in self.methods:
            holds_text = name in stages and name not in products and lab.detection_limit
            self.columns[name] = np.full(n_hours, np.nan, object if holds_text else float)

    def sample(self, settlers: np.ndarray, hour: int) -> None:
        """Take the samples that have fallen due, up to and including this hour."""
        rows = slice(self.sampled_until, hour + 1)
        profiles = mole_fractions(self.plant.elements, settlers[rows])
        truth = profiles.table(list(self.methods), self.plant.extracted).to_numpy()
        for (name, method), true in zip(self.methods.items(), truth.T, strict=True):
            self.columns[name][rows] = method(name, true, rows)
        self.sampled_until = hour + 1

    def table(self, hour: int, delay_hours: int = 0) -> pd.DataFrame:
        """The log up to and including this hour, without the assays that are still awaited."""
        lab, rows = self.plant.laboratory, slice(hour + 1)
        table = {"time": self.time[rows], **dict(zip(METERS, self.flows[rows].T, strict=True))}
        for name, column in self.columns.items():
            table[name] = column[rows].copy()
            if name in lab.photos:
                table[f"{name}_sd"] = np.where(np.isnan(column[rows]), np.nan, lab.photo_sd)
            else:
                table[name][max(hour + 1 - delay_hours, 1) :] = np.nan
        return pd.DataFrame(table)


def simulate_run(
    plant: RunningPlant,
    start: steady.SteadyState,
    days: float,
    usual_operator: Operator,
    operator: Operator | None,
    handover_day: float,
    upset: float,
    seed: int,
) -> Run:
    """Run the plant hour by hour; see `RunningPlant.run`."""
    n_hours, handover = round(24 * days) + 1, round(24 * handover_day)
    if n_hours < 2:
        raise ValueError(f"days is {days}; a run lasts an hour or more")
    schedule = plant.disturbances.schedule(n_hours, len(plant.elements), seed)
    logbook = _Logbook(plant, schedule, seed)
    settlers = np.empty((n_hours, *start.settlers.shape))
    true_flows = np.zeros((n_hours, len(METERS)))
    state = start.settlers.copy()
    first_flows = np.array([getattr(start.streams, meter) for meter in METERS])
    # The set points at the usual throughput, which stand until somebody changes them.
    standing = first_flows * schedule.meter_gain[0]
    upset_l_min = upset * plant.feed_mol_min / plant.loading_mol_l

    for hour in range(n_hours):
        settlers[hour], throughput = state, schedule.throughput[hour]
        if hour % SHIFT_HOURS == 0:
            set_points = standing * throughput
            logbook.flows[hour, 0] = set_points[0] * schedule.meter_scatter[hour, 0]
            if upset and handover - UPSET_HOURS <= hour < handover:
                set_points[1] += upset_l_min * throughput
            elif hour and throughput:
                logbook.sample(settlers, hour)
                on_duty = operator if operator and hour >= handover else usual_operator
                asked = on_duty(logbook.table(hour, plant.laboratory.delay_hours))
                set_points[1:] = _within_pumps(asked, first_flows[1:], hour)
                standing = set_points / throughput
        logbook.flows[hour] = set_points * schedule.meter_scatter[hour]
        # Each flow is controlled on its own meter, so a meter that reads high starves it.
        true_flows[hour] = set_points / schedule.meter_gain[hour]
        if throughput:
            chemistry.advance(state, *_conditions(plant, schedule, hour, true_flows[hour]), 60.0)

    logbook.sample(settlers, n_hours - 1)
    profiles = mole_fractions(plant.elements, settlers)
    hours = pd.DataFrame({"time": logbook.time, "day": np.arange(n_hours) / 24})
    hours[list(METERS)] = true_flows
    hours[["feed_bias", "organic_bias", "scrub_bias"]] = schedule.meter_gain - 1
    hours["organic_purity"] = profiles.organic[:, -1, plant.cut :].sum(axis=1)
    hours["aqueous_purity"] = profiles.aqueous[:, 0, : plant.cut].sum(axis=1)
    return Run(plant, schedule, logbook.table(n_hours - 1), hours, profiles, settlers)


def _within_pumps(asked: tuple[float, float], usual: np.ndarray, hour: int) -> np.ndarray:
    flows = np.asarray(asked, float)
    if flows.shape != (2,) or not np.isfinite(flows).all():
        raise ValueError(f"in hour {hour} the operator gave {asked}; it must give two flows")
    return flows.clip(PUMP_RANGE[0] * usual, PUMP_RANGE[1] * usual)


def _conditions(
    plant: RunningPlant, schedule: Schedule, hour: int, flows: np.ndarray
) -> tuple[Battery, Streams]:
    """The true chemistry and inflows in some hour, given the three true flows."""
    usual = plant.usual_streams
    feed_factor, loading_factor, acid_factor = schedule.strengths[hour]
    feed = usual.feed_mol_l * schedule.feed[hour]
    streams = Streams(
        feed_l_min=flows[0],
        feed_mol_l=feed * (feed_factor * usual.feed_mol_l.sum() / feed.sum()),
        organic_l_min=flows[1],
        soap_mol_l=VALENCE * plant.loading_mol_l * loading_factor,
        scrub_l_min=flows[2],
        acid_mol_l=plant.acid_mol_l * acid_factor,
    )
    return plant.battery(hour / 24, schedule.log_beta[hour]), streams

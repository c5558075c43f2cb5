"""When one flow's record leaps and the others do not: an upset, or a slip? The assays decide.

The filter runs on from the leap twice, with the record and with the flow that keeps the balance.
Wald's sequential test compares the likelihoods of the assays that follow. Until it finds a slip,
the record is believed, so a planned flow is always taken as it is given.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from reelib.cascade.kernels import compiled
from reelib.cascade.kernels.square_root import Belief
from reelib.cascade.twin.filter import Estimates, Filter
from reelib.cascade.twin.history import HOUR, History
from reelib.cascade.twin.model import InputSeries

# All assumed. An operator who moves one pump by the factor LEAP moves another with it: by more than
# a power of that factor, or by more than the largest move. A leap without that is tested.
LEAP, OTHERS_POWER, LARGEST_MOVE = 1.3, 0.4, 1.5
LEAST_HOURS_OF_FLOW = 0.1  # gained or lost; less hardly moves the profile
DECISIVE = np.log(100)  # Wald's bound on the log of the likelihood ratio
TRIAL_HOURS, TRIAL_ASSAYS = 24, 3  # the test ends after both


@dataclass(frozen=True)
class Excursion:
    """One meter's leap, from `time`, over these `records` of the history's flows.

    `balanced` is what the flow would have been in those records, had the export not changed.
    `settled_at` is when the assays decided, or the test ran out. It is None until then.
    """

    meter: int
    records: slice
    time: int
    value: float
    before: float
    balanced: np.ndarray
    is_slip: bool = False
    settled_at: int | None = None


def find_excursions(history: History, inputs: Mapping[str, InputSeries]) -> list[Excursion]:
    """Each leap of one flow alone, in order of time."""
    flows, times = history.flows, history.flow_times
    return [
        Excursion(
            meter=meter,
            records=slice(first, end),
            time=int(times[first]),
            value=float(flows[first, meter]),
            before=float(flows[first - 1, meter]),
            balanced=_balanced(flows[first - 1 : end], meter, inputs),
        )
        for first, end, meter in sorted(_leaps(times, flows, history.running))
    ]


def without(history: History, excursions: Sequence[Excursion]) -> History:
    """The history with these excursions taken for slips."""
    if not excursions:
        return history
    flows, running = history.flows.copy(), history.running.copy()
    for one in excursions:
        flows[one.records, one.meter] = one.balanced
        running[one.records] = True
    return replace(history, flows=flows, running=running)


class Judge:
    """Tests the excursions of a growing log, and keeps the verdicts that are settled."""

    def __init__(self, filter: Filter) -> None:
        self._filter = filter
        self._evidence: History | None = None
        self._settled: dict[tuple[int, int], Excursion] = {}

    def excursions(self, history: History) -> list[Excursion]:
        """Every excursion in the history, with its verdict so far."""
        found = find_excursions(history, self._filter.model.inputs)
        if not found:
            return []
        until = max((one.settled_at or 0 for one in self._settled.values()), default=0)
        if self._evidence and not history.until(until).equals(self._evidence.until(until)):
            self._settled = {}
        self._evidence = history

        judged: list[Excursion] = []
        since, applied = None, 0
        for one in found:
            if known := self._settled.get((one.time, one.meter)):
                one = replace(one, is_slip=known.is_slip, settled_at=known.settled_at)
            else:
                history = without(history, [slip for slip in judged[applied:] if slip.is_slip])
                since, applied = _just_before(self._filter, history, one, since), len(judged)
                one = _tested(self._filter, history, one, since)
                if one.settled_at is not None:
                    self._settled[one.time, one.meter] = one
            judged.append(one)
        return judged


def estimates_as_known(
    filter: Filter,
    history: History,
    slips: Sequence[Excursion],
    moments: np.ndarray,
    outputs: Sequence[str],
) -> Estimates:
    """The estimate at each moment, without the slips that had been found by then."""
    found_at = np.maximum.accumulate([slip.settled_at or 0 for slip in slips])
    n_found = np.searchsorted(found_at, moments, side="right")
    parts, since = [], None
    for count in range(n_found.max() + 1):
        if count:
            since = _just_before(filter, history, slips[count - 1], since)
            history = without(history, [slips[count - 1]])
        if len(wanted := moments[n_found == count]):
            parts.append(filter.follow(history, wanted.max(), since, wanted, outputs).estimates)
    return Estimates.joined(parts).take(np.argsort(np.argsort(n_found, kind="stable")))


def _balanced(flows: np.ndarray, meter: int, inputs: Mapping[str, InputSeries]) -> np.ndarray:
    """One meter's flow in all but the first record, at that record's export per unit of feed."""
    feed, organic, scrub = flows.T
    organic_per_scrub = np.exp(inputs["acid_mol_l"].usual - inputs["loading_mol_l"].usual) / 3
    export = (organic[0] - organic_per_scrub * scrub[0]) * feed / feed[0]
    by_meter = [
        np.full(len(feed), feed[0]),
        export + organic_per_scrub * scrub,
        (organic - export) / organic_per_scrub,
    ]
    return by_meter[meter][1:].clip(min=0)


def _just_before(
    filter: Filter, history: History, excursion: Excursion, since: tuple[int, Belief] | None
) -> tuple[int, Belief]:
    """The last tick of the filter's clock before an excursion, and the belief then."""
    tick = filter.model.layout.last_tick(excursion.time, history.start)
    return tick, filter.follow(history, tick, since).belief


def _tested(
    filter: Filter, history: History, excursion: Excursion, since: tuple[int, Belief]
) -> Excursion:
    times = history.measurements.time
    assay_times = np.unique(times[history.is_assay & (times > excursion.time)])
    if not len(assay_times):
        return excursion
    in_time = int(np.searchsorted(assay_times, excursion.time + TRIAL_HOURS * HOUR))
    last = max(in_time, TRIAL_ASSAYS - 1)
    assay_times = assay_times[: last + 1]
    believed, doubted = (
        filter.follow(version, assay_times[-1], since).innovations.log_density
        for version in (history, without(history, [excursion]))
    )
    taken = times[times > since[0]]
    ratios = np.cumsum(doubted - believed)[np.searchsorted(taken, assay_times, side="right") - 1]
    for time, ratio in zip(assay_times.tolist(), ratios.tolist(), strict=True):
        if abs(ratio) > DECISIVE:
            return replace(excursion, is_slip=ratio > 0, settled_at=time)
    has_run_out = len(assay_times) > last
    return replace(excursion, settled_at=int(assay_times[-1]) if has_run_out else None)


@compiled
def _leaps(times: np.ndarray, flows: np.ndarray, running: np.ndarray) -> list[tuple[int, int, int]]:
    """Each excursion's first record, the record after its last, and its meter."""
    found = []
    for meter in range(3):
        end = 0
        for first in range(1, len(times)):
            could_leap = running[first - 1] and first != end  # its way back is no leap
            if not (could_leap and _is_alone(flows, first - 1, first, meter)):
                continue
            end = first + 1
            while end < len(times) and _is_alone(flows, first - 1, end, meter):
                end += 1
            hours = (times[end] - times[first]) / HOUR if end < len(times) else np.inf
            change = flows[first, meter] / flows[first - 1, meter] - 1
            if hours * abs(change) >= LEAST_HOURS_OF_FLOW:
                found.append((first, end, meter))
    return found


@compiled
def _is_alone(flows: np.ndarray, before: int, after: int, meter: int) -> bool:
    """Whether this flow has leapt between two records, and the others have moved far less."""
    leap = _factor(flows[before, meter], flows[after, meter])
    if leap <= LEAP:
        return False
    one, other = (meter + 1) % 3, (meter + 2) % 3
    moves = (
        _factor(flows[before, one], flows[after, one]),
        _factor(flows[before, other], flows[after, other]),
    )
    return max(moves) <= min(leap**OTHERS_POWER, LARGEST_MOVE)


@compiled
def _factor(one: float, other: float) -> float:
    return (max(one, other) + 1e-12) / (min(one, other) + 1e-12)

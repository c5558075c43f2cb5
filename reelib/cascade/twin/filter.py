"""Running the compiled Kalman filter over a history, and forecasting from where it ends."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from reelib.cascade.kernels import balances, kalman
from reelib.cascade.kernels.jumps import DriftModel
from reelib.cascade.kernels.square_root import Belief
from reelib.cascade.quantities import Quantities
from reelib.cascade.twin.history import FLOWS, HOUR, STRENGTHS, Columns, History
from reelib.cascade.twin.model import AssayNoise, TwinModel

# All assumed. They say what is plausible before any data; the sizes of the drifts are fitted.
BIAS_SD = 0.015  # of a flow meter that nobody has calibrated
KNOWN_BIAS_SD = 0.001
BIAS_DAYS, POWER_DAYS, OFFSET_DAYS = 90, 15, 10  # how long each takes to forget its past
METER_JUMP = 0.01  # as when a meter is cleaned or replaced
POWER_JUMPS_PER_DAY, POWER_JUMP = 0.002, 0.03  # as when a mixer fails
SHARED_ERROR = 0.5  # of a reading's stated sd: the calibration's, which readings have in common
ANNOUNCED = 0.4  # of an input's jumps: those that come with their assay, as a new lot may
MISTYPED_INPUTS = 0.01
DEFAULT_NOISE = {
    "stage": AssayNoise(absolute=0.003, relative=0.01),
    "product": AssayNoise(absolute=1e-6, relative=0.1),
    "reading": AssayNoise(absolute=1.0, relative=0.001),
}
LOOKS_PER_STEP = 16  # a row between steps gets the estimate from at most this part of a step before
_BIASES = [balances.FEED_BIAS, balances.ORGANIC_BIAS, balances.SCRUB_BIAS]
_POWERS = [balances.EXTRACTION_POWER, balances.SCRUB_POWER]


@dataclass(frozen=True)
class Estimates:
    """By moment: the outputs' logits and the drifting parameters, with standard deviations."""

    logits: np.ndarray
    sd: np.ndarray
    parameters: np.ndarray
    parameter_sd: np.ndarray

    @property
    def biases(self) -> np.ndarray:
        """ln(reading / true flow) of the feed, organic and scrub meters."""
        return self.parameters[:, _BIASES]

    @property
    def bias_sd(self) -> np.ndarray:
        return self.parameter_sd[:, _BIASES]

    def take(self, rows: np.ndarray) -> Estimates:
        """Select or repeat moments."""
        return Estimates(*[values[rows] for values in vars(self).values()])

    @classmethod
    def joined(cls, parts: Sequence[Estimates]) -> Estimates:
        """The moments of each part in turn."""
        by_field = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, by_field))


@dataclass(frozen=True)
class Innovations:
    """What the filter made of each measurement; see `kalman.Results`."""

    expected: np.ndarray
    expected_sd: np.ndarray
    log_density: np.ndarray
    mistyped: np.ndarray
    score: np.ndarray
    curvature: np.ndarray

    @property
    def deviations(self) -> np.ndarray:
        """Each miss in standard deviations."""
        return self.score / np.sqrt(self.curvature + 1e-300)

    @property
    def suspect(self) -> np.ndarray:
        return self.mistyped > 0.5

    def followed_by(self, later: Innovations) -> Innovations:
        pairs = zip(vars(self).values(), vars(later).values(), strict=True)
        return Innovations(*map(np.concatenate, pairs))


@dataclass(frozen=True)
class Pass:
    """One run of the filter. The gradient and information are in the columns of its `slopes`."""

    belief: Belief
    estimates: Estimates
    innovations: Innovations
    gradient: np.ndarray
    information: np.ndarray


class Filter:
    """The filter for one model and one log's columns.

    `slopes` has a column for each direction in the fixed parameters that is carried along: the
    root of their covariance by default, and none for the likelihood alone.
    """

    def __init__(
        self, model: TwinModel, columns: Columns, slopes: np.ndarray | None = None
    ) -> None:
        layout = model.layout
        self.model, self.columns = model, columns
        self._wanted: dict[tuple[str, ...], balances.Wanted] = {}
        self.slopes = _root(model.covariance) if slopes is None else slopes
        n = len(layout.elements)
        self._inputs = [balances.FEED_STRENGTH, balances.LOADING, balances.ACID]
        self._inputs += range(balances.FEED, balances.FEED + n)
        self._offsets = balances.FEED + n + np.arange(len(columns.readings))
        self.cascade = balances.Cascade(
            n_stages=layout.n_stages,
            feed_stage=layout.feed_stage - 1,
            feed_mode=layout.feed_mode,
            extracted=np.isin(layout.elements, layout.extracted).astype(float),
            fixed=balances.FEED + n + len(self._offsets),
            usual_feed=layout.usual_feed_mol_h / 60,
            usual_throughput=float(layout.usual_flows.sum()),
        )
        self.drift = self._drift()
        self.sources = self._sources()

    def quantities(self, names: Sequence[str]) -> Quantities:
        layout = self.model.layout
        return Quantities.named(names, layout.elements, layout.extracted, layout.n_stages)

    def wanted(self, names: Sequence[str]) -> balances.Wanted:
        """Named quantities, as the compiled code takes them."""
        if (key := tuple(names)) not in self._wanted:
            named = self.quantities(names)
            inside, outside = named.inside.astype(float), named.outside.astype(float)
            self._wanted[key] = balances.Wanted(named.phase, named.stage, inside, outside)
        return self._wanted[key]

    def kind(self, name: str) -> str:
        """Whether an assay is of a "stage", of a "product", or a "reading" with its own sd."""
        if name in self.columns.readings:
            return "reading"
        is_product = self.quantities([name]).is_product(self.cascade.n_stages)[0]
        return "product" if is_product else "stage"

    def noise(self, name: str) -> AssayNoise:
        """An assay's noise. A column that the fit did not see takes that of its kind."""
        model, kind = self.model, self.kind(name)
        if name in model.assay_noise and (name in model.readings) == (kind == "reading"):
            return model.assay_noise[name]
        return model.noise_by_kind.get(kind, DEFAULT_NOISE[kind])

    def start(self) -> Belief:
        """Before any record: the front at the feed stage, give or take several stages."""
        model, cascade, drift = self.model, self.cascade, self.drift
        n_stages, n = cascade.n_stages, len(cascade.extracted)
        size, jumps, slopes = n_stages * n, len(drift.jumping), self.slopes.shape[1]
        feed = drift.mean[balances.FEED : balances.FEED + n]
        above = np.arange(n_stages)[:, None] > cascade.feed_stage
        profile = feed - 5.0 * (above != cascade.extracted)
        state = np.concatenate([profile.ravel(), drift.mean, model.fixed.to_numpy()])

        rank = cascade.fixed + 8 + n  # more changed no estimate on the virtual plants
        spare = jumps + cascade.fixed + kalman.MISFIT_SHAPES + 2 * n
        rows = len(state) if slopes else size + cascade.fixed
        columns = np.zeros((rows, jumps + slopes + rank + spare))
        if slopes:
            columns[size + cascade.fixed :, jumps : jumps + slopes] = self.slopes
        pumps = model.layout.usual_flows.astype(float)
        for hours in model.holdup_hours * np.geomspace(0.02, 10, 12):
            balances.advance(cascade, state, columns, pumps, hours, True, state)

        doubts = self._first_doubts(state[:size].reshape(n_stages, n) - feed)
        first = jumps + slopes
        columns[: len(doubts), first : first + doubts.shape[1]] = doubts
        belief = Belief(
            state=state,
            columns=columns,
            profile_rows=size,
            first_spread=first,
            rank=rank,
            in_use=np.array([first + doubts.shape[1]]),
            jump_chance=np.zeros(jumps),
            misses=np.zeros(len(self.columns.sources), int),
            pumps=pumps,
        )
        kalman.add_shapes(cascade, belief, 1, 2.0)
        kalman.add_shapes(cascade, belief, 4, 0.5)
        return belief

    def follow(
        self,
        history: History,
        until: int,
        since: tuple[int, Belief] | None = None,
        moments: np.ndarray | None = None,
        outputs: Sequence[str] = (),
    ) -> Pass:
        """Filter from the log's start, or on from a time and belief, and estimate at `moments`.

        Steps end at each measurement and on a fixed clock. A moment between two is reached by a
        step aside, so that asking for one estimate never changes another.
        """
        step = self.model.layout.step
        start, belief = (since[0], copy(since[1])) if since else (history.start, self.start())
        times = history.measurements.time
        taken = slice(
            np.searchsorted(times, start, side="right") if since else 0,
            np.searchsorted(times, until, side="right"),
        )
        measured = history.measurements.take(taken)
        input_times = measured.time[measured.source >= len(self.columns.assays)]
        clock = np.arange(start // step + 1, until // step + 1) * step
        nodes = np.unique(np.concatenate([[start, until], clock, measured.time]))
        looks = np.zeros(0, int)
        if moments is not None:
            nodes = nodes[np.isin(nodes, clock) | np.isin(nodes, measured.time) | (nodes == start)]
            last_node = nodes[np.searchsorted(nodes, moments, side="right") - 1]
            looks = np.maximum(last_node, moments - moments % (step // LOOKS_PER_STEP))
        ends = np.union1d(nodes, looks)
        starts = nodes[np.maximum(np.searchsorted(nodes, ends) - 1, 0)]
        looked_at = np.searchsorted(ends, looks)
        reported, aside = np.zeros(len(ends), bool), np.ones(len(ends), bool)
        reported[looked_at] = True
        aside[np.searchsorted(ends, nodes)] = False
        records = np.searchsorted(history.flow_times, [starts, ends])
        first = np.append(np.searchsorted(measured.time, ends), len(measured.time))
        inputs = np.bincount(np.searchsorted(ends, input_times), minlength=len(ends))
        schedule = kalman.Timetable(
            hours=(ends - starts) / HOUR,
            pumps=history.mean_flows(starts, ends),
            records=records[1] - records[0],
            aside=aside,
            reported=reported,
            learning=ends > self.model.fitted_until,
            first=first,
            first_assay=first[:-1] + inputs,
            source=measured.source,
            value=measured.value,
            side=measured.side,
            stated=measured.stated,
        )
        done = self._run(schedule, belief, outputs)
        estimates = done.estimates.take(reported.cumsum()[looked_at] - 1)
        return Pass(done.belief, estimates, done.innovations, done.gradient, done.information)

    def inputs(self, belief: Belief) -> dict[str, float]:
        """The strengths and the feed's mole fractions, as the belief has them."""
        values = np.exp(belief.state[belief.profile_rows + np.array(self._inputs)])
        values[len(STRENGTHS) :] /= values[len(STRENGTHS) :].sum()
        return dict(zip(self.columns.inputs, values.tolist(), strict=True))

    def logits(self, belief: Belief, outputs: Sequence[str]) -> np.ndarray:
        """The outputs as the belief has them."""
        wanted, rows = self.wanted(outputs), belief.profile_rows
        return balances.observe(self.cascade, belief.state, belief.pumps, wanted, rows)[0]

    def sd_after(
        self, belief: Belief, hours: np.ndarray, pumps: np.ndarray, outputs: Sequence[str]
    ) -> np.ndarray:
        """How unsure the outputs' logits are after these steps, with no further measurement."""
        steps, none = len(hours), np.zeros(0)
        schedule = kalman.Timetable(
            hours=hours,
            pumps=np.tile(pumps, (steps, 1)),
            records=np.full(steps, 8),  # set flows are about as sure as a shift's mean reading
            aside=np.zeros(steps, bool),
            reported=np.arange(steps) == steps - 1,
            learning=np.zeros(steps, bool),
            first=np.zeros(steps + 1, int),
            first_assay=np.zeros(steps, int),
            source=none.astype(int),
            value=none,
            side=none.astype(int),
            stated=none,
        )
        return self._run(schedule, copy(belief), outputs).estimates.sd[0]

    def _run(self, schedule: kalman.Timetable, belief: Belief, outputs: Sequence[str]) -> Pass:
        reports, slopes = int(schedule.reported.sum()), self.slopes.shape[1]
        shapes = [(reports, len(outputs))] * 2 + [(reports, self.cascade.fixed)] * 2
        estimates = [np.zeros(shape) for shape in shapes]
        innovations = [np.zeros(len(schedule.value)) for _ in fields(Innovations)]
        gradient, information = np.zeros(slopes), np.zeros((slopes, slopes))
        results = kalman.Results(*[*estimates, *innovations, gradient, information])
        wanted = self.wanted(outputs)
        kalman.run(self.cascade, self.drift, self.sources, schedule, wanted, belief, results)
        return Pass(belief, Estimates(*estimates), Innovations(*innovations), gradient, information)

    def _drift(self) -> DriftModel:
        model, disturbances = self.model, self.model.disturbances
        mean, days, daily_step, jumps_per_day, announced, jump_size = np.zeros(
            (6, self.cascade.fixed)
        )
        days[:] = np.inf

        mean[_BIASES] = [model.usual_bias[name] for name in FLOWS]
        days[_BIASES], daily_step[_BIASES] = BIAS_DAYS, disturbances.bias_drift
        jumps_per_day[_BIASES] = disturbances.meter_jumps_per_day
        jump_size[_BIASES] = METER_JUMP
        days[_POWERS], daily_step[_POWERS] = POWER_DAYS, disturbances.power_drift
        jumps_per_day[_POWERS], jump_size[_POWERS] = POWER_JUMPS_PER_DAY, POWER_JUMP
        days[self._offsets] = OFFSET_DAYS
        daily_step[self._offsets] = SHARED_ERROR * np.sqrt(2 / OFFSET_DAYS)
        for place, name in zip(self._inputs, self.columns.inputs, strict=True):
            series = model.inputs[name]
            factor = disturbances.strength_drift if name in STRENGTHS else disturbances.feed_drift
            mean[place], daily_step[place] = series.usual, factor * series.drift_per_root_day
            jumps_per_day[place] = disturbances.jumps * series.jumps_per_day
            announced[place] = ANNOUNCED * series.jumps_per_measurement
            jump_size[place] = series.jump_size

        # A new lot changes every element at once, though a small change may pass for noise.
        feed = self._inputs[len(STRENGTHS) :]
        jumps_per_day[feed], announced[feed] = jumps_per_day[feed].max(), announced[feed].max()
        jumping = np.flatnonzero(jumps_per_day)
        event = np.searchsorted(jumping, np.where(np.isin(jumping, feed), feed[0], jumping))
        return DriftModel(
            mean=mean,
            reversion=1 / (24 * days),
            step=daily_step / np.sqrt(24),
            jumping=jumping,
            event=event,
            jump_rate=jumps_per_day[jumping] / 24,
            announced=announced[jumping],
            jump_size=jump_size[jumping],
            meter_noise=float(disturbances.meter_noise),
            move=float(disturbances.move),
            misfit=float(disturbances.misfit / np.sqrt(24)),
        )

    def _sources(self) -> kalman.Sources:
        columns = self.columns
        noises = [self.noise(name) for name in columns.assays]
        noises += [AssayNoise(self.model.inputs[name].noise, 0.0) for name in columns.inputs]
        offsets = dict(zip(columns.readings, self._offsets, strict=True))
        counts = [len(columns.assays), len(columns.inputs)]
        return kalman.Sources(
            assayed=self.wanted(columns.assays),
            parameter=np.array([offsets.get(name, -1) for name in columns.assays] + self._inputs),
            absolute=np.array([noise.absolute for noise in noises], float),
            relative=np.array([noise.relative for noise in noises], float),
            mistyped=np.repeat([self.model.mistyped, MISTYPED_INPUTS], counts),
        )

    def _first_doubts(self, separation: np.ndarray) -> np.ndarray:
        """Columns for the drifting parameters, for each element's share, and for the steepness.

        `separation` is ln(x / feed), by stage and element.
        """
        n_stages, n = separation.shape
        sd = np.zeros(self.cascade.fixed)
        known = self.model.known_meters
        sd[_BIASES] = [KNOWN_BIAS_SD if name in known else BIAS_SD for name in FLOWS]
        sd[_POWERS] = self.model.disturbances.power_drift * np.sqrt(POWER_DAYS / 2)
        sd[self._inputs] = [self.model.inputs[name].spread for name in self.columns.inputs]
        sd[self._offsets] = SHARED_ERROR

        tilt = np.linspace(-1, 1, n_stages)[:, None]
        shapes = [0.3 * np.kron(shape, np.eye(n)) for shape in (np.ones_like(tilt), tilt)]
        profile = np.hstack([*shapes, 0.1 * separation.reshape(-1, 1)])
        doubts = np.zeros((len(profile) + len(sd), profile.shape[1] + len(sd)))
        doubts[: len(profile), : profile.shape[1]] = profile
        doubts[len(profile) :, profile.shape[1] :] = np.diag(sd)
        return doubts


def copy(belief: Belief) -> Belief:
    """A belief that a run can change without touching this one."""
    return Belief._make(part.copy() if isinstance(part, np.ndarray) else part for part in belief)


def _root(covariance: np.ndarray) -> np.ndarray:
    """Columns C with C Cᵀ = covariance, without the directions that are certain."""
    variances, directions = np.linalg.eigh(covariance)
    uncertain = variances > 1e-12
    return directions[:, uncertain] * np.sqrt(variances[uncertain])

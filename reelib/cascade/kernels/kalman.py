"""The twin's extended Kalman filter, in square-root form.

The state's covariance is never formed. It is C Cᵀ, for columns C that the balances carry along.
The columns are of three kinds, in this order:

- *Jumps.* What a sudden change in one drifting parameter would have done by now, such as a new lot
  of feed. Each has a probability, and joins the spread as far as a measurement bears it out.
- *Slopes* in the fixed parameters (Friedland's two-stage filter). They give the fit its gradient,
  and the intervals their share of the fit's uncertainty.
- *Spread*, from noise and drift. It is kept to a fixed rank by pivoted Cholesky factorisation.
"""

import math
from typing import NamedTuple

import numpy as np

from reelib.cascade.kernels import compiled
from reelib.cascade.kernels.balances import (
    METER_NOISE,
    ORGANIC_BIAS,
    Array,
    Cascade,
    Wanted,
    add_row,
    advance,
    expit,
    observe,
    scale_row,
)

MISFIT_SHAPES = 5  # cosines along the cascade, in which the balances may be wrong
_RARE_JUMP, _RARE_JUMP_SIZE = 0.1, 5.0  # assumed: one jump in ten is five times the usual size
_LARGEST_SHIFT = 5.0  # of ln x in one update; further than this, a linear correction means nothing


class Drift(NamedTuple):
    """How each drifting parameter moves: an Ornstein-Uhlenbeck process with rare jumps."""

    mean: Array
    reversion: Array  # per hour
    step: Array  # standard deviation per √hour
    jumping: Array  # the parameters that can jump; the next two are for these
    jump_rate: Array  # per hour
    jump_size: Array
    meter_noise: float  # of one record of the flows
    misfit: float  # of the profile's logits, per √hour


class Sources(NamedTuple):
    """What is measured: the assayed quantities first, and then parameters such as the loading."""

    assayed: Wanted
    parameter: Array  # an assay's offset (−1 if it has none), or the parameter that is measured
    absolute: Array  # standard deviation; for a reading that states its own, a factor on that
    relative: Array  # standard deviation of an assay's logit
    mistyped: Array  # the chance of a value that has nothing to do with the plant


class Schedule(NamedTuple):
    """The steps to take, and the measurements at the end of each."""

    hours: Array
    pumps: Array  # mean metered feed, organic and scrub flows, L/min
    records: Array  # how many records of the flows begin in the step
    aside: Array  # whether the step is only taken for a look, and then taken back
    reported: Array  # whether to report the outputs after it
    learning: Array  # whether its measurements are new to the fixed parameters
    first: Array  # each step's first measurement, and one past the last step's last
    source: Array
    value: Array
    side: Array  # −1 for "<value", 1 for ">value", and 0 otherwise
    stated: Array  # a reading's own standard deviation, and 1 for the rest


class Belief(NamedTuple):
    """All that the filter knows. `run` changes it in place."""

    state: Array
    columns: Array
    profile_rows: int  # how many entries of the state are ln x
    first_spread: int  # the column after the jumps and the slopes
    rank: int  # how many columns of spread are kept
    in_use: Array  # one number: the columns in use
    jump_chance: Array
    misses: Array  # by source, how many measurements in a row were taken as mistyped
    pumps: Array  # the flows at which the plant last ran


class Results(NamedTuple):
    """What `run` fills in."""

    logits: Array  # by reported step and output
    sd: Array
    parameters: Array  # by reported step, the drifting parameters
    parameter_sd: Array
    expected: Array  # by measurement, an assay's logit before any measurement of its moment
    expected_sd: Array
    log_density: Array
    mistyped: Array  # the chance that it was
    score: Array  # the slope of its log density in its expected value, in units of its noise
    curvature: Array
    gradient: Array  # of the log likelihood, in the slopes' columns
    information: Array  # Fisher's


class _Innovation(NamedTuple):
    """A measurement less its expected value, on a scale where its noise is 1."""

    miss: float
    side: int
    per_logit: float
    density_scale: float  # turns a density on that scale into one on the measurement's own
    mistyped_density: float


class _Mixture(NamedTuple):
    """A miss's density; and by jump, its chance now and the share of its variance to take up.

    With those shares, a Kalman update has the mean of the mixture over all the explanations.
    """

    density: float
    chances: Array
    shares: Array


@compiled
def _new_column(belief: Belief) -> int:
    belief.in_use[0] += 1
    return belief.in_use[0] - 1


@compiled
def _make_room(belief: Belief, needed: int) -> None:
    """Rewrite the spread in fewer columns, taking the most uncertain entry of the state first."""
    columns, start, end = belief.columns, belief.first_spread, belief.in_use[0]
    if end + needed <= columns.shape[1]:
        return
    rows, rank = len(columns), belief.rank
    spread, left = np.empty((end - start, rows)), np.zeros(rows)
    for row in range(rows):
        for c in range(start, end):
            spread[c - start, row] = columns[row, c]
            left[row] += columns[row, c] ** 2
            columns[row, c] = 0.0
    # The parameters vary far less than ln x, and matter as much, so each counts by its own size.
    weight = np.ones(rows)
    for row in range(belief.profile_rows, rows):
        weight[row] = 1 / (left[row] + 1e-30)
    factor, belief.in_use[0] = np.zeros((rank, rows)), start
    for k in range(rank):
        pivot = 0
        for row in range(rows):
            if left[row] * weight[row] > left[pivot] * weight[pivot]:
                pivot = row
        if left[pivot] * weight[pivot] < 1e-9:
            break
        scale = 1 / math.sqrt(left[pivot])
        for c in range(len(spread)):
            add_row(factor, k, scale * spread[c, pivot], spread, c)
        for c in range(k):
            add_row(factor, k, -scale * factor[c, pivot], factor, c)
        column = _new_column(belief)
        for row in range(rows):
            columns[row, column] = factor[k, row]
            left[row] -= factor[k, row] ** 2


@compiled
def add_shapes(cascade: Cascade, belief: Belief, count: int, sd: float) -> None:
    """Let the extracted elements' logit be wrong by cosines along the cascade."""
    n = len(cascade.extracted)
    _make_room(belief, count)
    for k in range(count):
        column = _new_column(belief)
        for j in range(cascade.n_stages):
            shape = sd * math.cos(math.pi * k * (j + 0.5) / cascade.n_stages)
            for i in range(n):
                belief.columns[j * n + i, column] = shape * (cascade.extracted[i] - 0.5)


@compiled
def _add_doubt(belief: Belief, row: int, sd: float) -> None:
    _make_room(belief, 1)
    belief.columns[row, _new_column(belief)] = sd


@compiled
def _predict(
    cascade: Cascade, drift: Drift, belief: Belief, pumps: Array, hours: float, records: int
) -> None:
    """x ← f(x), and C ← [F C, √Q]."""
    state, columns = belief.state, belief.columns
    size = cascade.n_stages * len(cascade.extracted)
    for k in range(len(drift.jumping)):
        before = belief.jump_chance[k]
        chance = 1 - (1 - before) * math.exp(-drift.jump_rate[k] * hours)
        # The column is the mean over the moments at which the jump may have come.
        for row in range(len(columns)):
            columns[row, k] *= before / chance
        columns[size + drift.jumping[k], k] += (1 - before / chance) * drift.jump_size[k]
        belief.jump_chance[k] = chance
    if records:
        state[size + METER_NOISE] = 0.0
        scale_row(columns, size + METER_NOISE, 0.0)
        _add_doubt(belief, size + METER_NOISE, drift.meter_noise / math.sqrt(2 * records))

    if pumps[0] + pumps[1] + pumps[2] > 1e-3 * cascade.usual_throughput:
        advance(cascade, state, columns, pumps, hours, False)
        add_shapes(cascade, belief, MISFIT_SHAPES, drift.misfit * math.sqrt(hours))
        for k in range(3):
            belief.pumps[k] = pumps[k]

    for k in range(len(drift.mean)):
        kept = math.exp(-drift.reversion[k] * hours)
        state[size + k] = drift.mean[k] + kept * (state[size + k] - drift.mean[k])
        scale_row(columns, size + k, kept)
        if drift.step[k] > 0:
            _add_doubt(belief, size + k, drift.step[k] * math.sqrt(hours))


@compiled
def _stabilised(share: float, absolute: float, relative: float) -> tuple[float, float]:
    """A share on the scale where an assay's noise is 1 everywhere, and that scale's slope.

    The noise is `absolute` in the middle, or `relative` to the lesser of share and 1 − share,
    whichever is more.
    """
    knee = 2 * absolute / relative
    value = math.asinh(share / knee) - math.asinh((1 - share) / knee)
    slope = 1 / math.hypot(knee, share) + 1 / math.hypot(knee, 1 - share)
    return value / relative, slope / relative


@compiled
def _assay_innovation(
    value: float, side: int, logit: float, variance: float, absolute: float, relative: float
) -> _Innovation:
    """Linearise an assay at the most probable logit, as an iterated extended filter does."""
    if side == 0 and (value == 0 or value == 1):  # laboratories clip at the ends
        side = 1 if value else -1
    measured, density_scale = _stabilised(value, absolute, relative)
    share = min(max(value, absolute / 2), 1 - absolute / 2)
    pull = variance * (density_scale * share * (1 - share)) ** 2
    best = (logit + pull * math.log(share / (1 - share))) / (1 + pull)
    miss, per_logit = 0.0, 0.0
    for _ in range(6):
        fraction = expit(best)
        expected, slope = _stabilised(fraction, absolute, relative)
        per_logit = slope * fraction * expit(-best)
        miss = measured - expected - per_logit * (logit - best)
        target = logit + variance * per_logit * miss / (1 + per_logit**2 * variance)
        if side * miss < 0:  # the estimate already keeps to the bound
            target = logit
        best += min(max(target - best, -1.0), 1.0)
    if side:
        return _Innovation(miss, side, per_logit, 1.0, 0.3)
    # A slip of the pen lands anywhere: evenly in the share, or evenly over 20 logits.
    return _Innovation(miss, 0, per_logit, density_scale, 0.5 + 0.025 / (share * (1 - share)))


@compiled
def _normal(miss: float, variance: float) -> float:
    return math.exp(-0.5 * miss**2 / variance) / math.sqrt(2 * math.pi * variance)


@compiled
def _squares(values: Array, start: int, end: int) -> float:
    total = 0.0
    for c in range(start, end):
        total += values[c] ** 2
    return total


@compiled
def _weigh_jumps(belief: Belief, reach: Array, miss: float, variance: float) -> _Mixture:
    """Explain a miss by noise alone, or by one of the jumps. `reach` is its change by column."""
    jumps = len(belief.jump_chance)
    calm = _normal(miss, variance)
    total, precision, all_odds = calm, calm / variance, 1.0
    odds, parts, shares = np.empty(jumps), np.zeros(jumps), np.zeros(jumps)
    for k in range(jumps):
        odds[k] = belief.jump_chance[k] / (1.001 - belief.jump_chance[k])
        for chance, scale in ((1 - _RARE_JUMP, 1.0), (_RARE_JUMP, _RARE_JUMP_SIZE)):
            widened = variance + (scale * reach[k]) ** 2
            part = odds[k] * chance * _normal(miss, widened)
            parts[k] += part
            precision += part / widened
            shares[k] += part / widened * scale**2
        total += parts[k]
        all_odds += odds[k]
    chances = np.empty(jumps)
    for k in range(jumps):
        # Against the other explanations together, so that a jump with no bearing keeps its odds.
        for_it = parts[k] * (all_odds - odds[k])
        chances[k] = for_it / (for_it + total - parts[k] + 1e-300)
        shares[k] /= precision + 1e-300
    return _Mixture(total / all_odds, chances, shares)


@compiled
def _take_jumps(
    belief: Belief, reach: Array, miss: float, mixture: _Mixture, measured: int, sound: float
) -> None:
    """Move into the spread as much of each jump as a miss bears out, and extend `reach` to match.

    `measured` is the jump whose parameter was measured itself, or −1. `sound` is the chance that
    the measurement was not mistyped.
    """
    columns = belief.columns
    for k in range(len(belief.jump_chance)):
        before, after = belief.jump_chance[k], mixture.chances[k]
        borne_out = 1.0 if k == measured else max(1 - before / (after + 1e-300), 0.0)
        still_open = 0.0 if k == measured else min(before, after)
        belief.jump_chance[k] = sound * still_open + (1 - sound) * before
        share = math.sqrt(sound * borne_out * mixture.shares[k])
        if share < 1e-3:
            continue
        column = _new_column(belief)
        reach[column] = share * reach[k]
        for row in range(len(columns)):
            columns[row, column] = share * columns[row, k]
        if k == measured:
            # When it came is unknown, so its effect on the profile is known only to about a half.
            column = _new_column(belief)
            jump = sound * after * miss * reach[k] / (1 + reach[k] ** 2)
            for row in range(belief.profile_rows):
                columns[row, column] = 0.5 * jump * columns[row, k]


@compiled
def _score(miss: float, side: int, variance: float) -> tuple[float, float, float]:
    """A miss's density (for a bound, its probability), with the slope and curvature of its log."""
    if side == 0:
        return _normal(miss, variance), miss / variance, 1 / variance
    short = min(side * miss / math.sqrt(variance), 30.0)
    chance = 0.5 * math.erfc(short / math.sqrt(2))
    hazard = _normal(short, 1.0) / chance
    return chance, side * hazard / math.sqrt(variance), hazard * (hazard - short) / variance


@compiled
def _update(belief: Belief, reach: Array, score: float, curvature: float, learning: bool) -> None:
    """x ← x + K (z − h(x)), and Potter's form of P ← (I − K H) P."""
    state, columns = belief.state, belief.columns
    jumps, start, end = len(belief.jump_chance), belief.first_spread, belief.in_use[0]
    rows, size = len(columns), belief.profile_rows
    of_spread, of_slopes = _squares(reach, start, end), _squares(reach, jumps, start)
    # With the fixed parameters taken as known, the measurement tells this much.
    known_curvature = curvature / (1 - curvature * of_slopes) if learning else curvature
    potter = known_curvature / (1 + math.sqrt(max(1 - known_curvature * of_spread, 0.0)))

    weights, only_spread = np.zeros((1, len(reach))), np.zeros(len(reach))
    for c in range(end):
        weights[0, c] = reach[c] * (known_curvature if c < start else potter)
        only_spread[c] = reach[c] * (c >= start)
    covariance, shift = np.dot(columns, only_spread), np.empty(rows)
    for row in range(rows):
        add_row(columns, row, -covariance[row], weights, 0)
        shift[row] = covariance[row] * score
    if learning:
        only_slopes = np.zeros(len(reach))
        for c in range(jumps, start):
            only_slopes[c] = reach[c]
        explained = np.dot(columns, only_slopes)
        potter = curvature / (1 + math.sqrt(max(1 - curvature * of_slopes, 0.0)))
        for row in range(rows):
            shift[row] += score * (explained[row] + covariance[row] * known_curvature * of_slopes)
            add_row(columns, row, -potter * explained[row], only_slopes.reshape(1, -1), 0)
    for row in range(rows):
        limit = _LARGEST_SHIFT if row < size else np.inf
        state[row] += min(max(shift[row], -limit), limit)


@compiled
def _standard_deviations(belief: Belief, reach: Array) -> Array:
    """Of whatever changes with the columns by each row of `reach`."""
    sd = np.empty(len(reach))
    for q in range(len(reach)):
        variance = _squares(reach[q], len(belief.jump_chance), belief.in_use[0])
        for k in range(len(belief.jump_chance)):
            variance += belief.jump_chance[k] * reach[q, k] ** 2
        sd[q] = math.sqrt(variance)
    return sd


@compiled
def _measure(
    cascade: Cascade,
    drift: Drift,
    sources: Sources,
    schedule: Schedule,
    step: int,
    belief: Belief,
    results: Results,
) -> None:
    """Take in one moment's measurements, one at a time."""
    state, columns, jumps = belief.state, belief.columns, len(belief.jump_chance)
    size, n_assayed = cascade.n_stages * len(cascade.extracted), len(sources.assayed.stage)
    logits, slopes = observe(cascade, state, belief.pumps, sources.assayed, len(columns))
    logit_sd, before = _standard_deviations(belief, np.dot(slopes, columns)), state.copy()
    learning = schedule.learning[step]

    for m in range(schedule.first[step], schedule.first[step + 1]):
        source, value = schedule.source[m], schedule.value[m]
        parameter, misses = sources.parameter[source], belief.misses[source]
        absolute = sources.absolute[source] * schedule.stated[m]
        measured, reach = -1, np.zeros((1, columns.shape[1]))
        if source < n_assayed:
            if misses >= 2 and misses & (misses - 1) == 0:
                # Slips seldom come in a row: the plant may be far from where the filter has it.
                add_shapes(cascade, belief, 3, 1.0)
                _add_doubt(belief, size + ORGANIC_BIAS, 0.02)
            _make_room(belief, 2 * jumps)
            results.expected[m], results.expected_sd[m] = logits[source], logit_sd[source]
            logit = logits[source]
            for row in range(len(columns)):
                logit += slopes[source, row] * (state[row] - before[row])
                if slopes[source, row]:
                    add_row(reach, 0, slopes[source, row], columns, row)
            variance = _squares(reach[0], belief.first_spread, belief.in_use[0])
            innovation = _assay_innovation(
                value, schedule.side[m], logit, variance, absolute, sources.relative[source]
            )
            scale_row(reach, 0, innovation.per_logit)
            miss = innovation.miss
            if parameter >= 0:
                add_row(reach, 0, 1.0, columns, size + parameter)
                miss -= state[size + parameter]
        else:
            if misses:  # two in a row are a change, not a slip
                _add_doubt(belief, size + parameter, abs(value - state[size + parameter]))
            _make_room(belief, 2 * jumps)
            add_row(reach, 0, 1 / absolute, columns, size + parameter)
            miss = (value - state[size + parameter]) / absolute
            innovation = _Innovation(miss, 0, 0.0, 1 / absolute, 0.2)
            for k in range(jumps):
                measured = k if drift.jumping[k] == parameter else measured

        counted = jumps if learning else belief.first_spread
        variance = 1 + _squares(reach[0], counted, belief.in_use[0])
        mixture = _weigh_jumps(belief, reach[0], miss, variance)
        density = _score(miss, innovation.side, variance)[0] if innovation.side else mixture.density
        slip = sources.mistyped[source] * innovation.mistyped_density
        density = (1 - sources.mistyped[source]) * density * innovation.density_scale + slip
        sound = 1 - slip / density
        belief.misses[source] = misses + 1 if sound < 0.5 else 0
        if innovation.side == 0:
            _take_jumps(belief, reach[0], miss, mixture, measured, sound)

        variance = 1 + _squares(reach[0], counted, belief.in_use[0])
        _, score, curvature = _score(miss, innovation.side, variance)
        results.log_density[m], results.mistyped[m] = math.log(density), 1 - sound
        results.score[m], results.curvature[m] = score, curvature
        for a in range(len(results.gradient)):
            results.gradient[a] += sound * score * reach[0, jumps + a]
            weight = sound * curvature * reach[0, jumps + a]
            for b in range(len(results.gradient)):
                results.information[a, b] += weight * reach[0, jumps + b]
        _update(belief, reach[0], sound * score, sound * curvature, learning)


@compiled
def run(
    cascade: Cascade,
    drift: Drift,
    sources: Sources,
    schedule: Schedule,
    outputs: Wanted,
    belief: Belief,
    results: Results,
) -> None:
    """Filter a schedule from start to end."""
    size, reports = cascade.n_stages * len(cascade.extracted), 0
    for step in range(len(schedule.hours)):
        now = belief
        if schedule.aside[step]:
            now = Belief(
                belief.state.copy(),
                belief.columns.copy(),
                belief.profile_rows,
                belief.first_spread,
                belief.rank,
                belief.in_use.copy(),
                belief.jump_chance.copy(),
                belief.misses,
                belief.pumps.copy(),
            )
        if schedule.hours[step] > 0:
            pumps = schedule.pumps[step]
            _predict(cascade, drift, now, pumps, schedule.hours[step], schedule.records[step])
        if schedule.first[step + 1] > schedule.first[step]:
            _measure(cascade, drift, sources, schedule, step, now, results)
        if schedule.reported[step]:
            logits, slopes = observe(cascade, now.state, now.pumps, outputs, len(now.columns))
            sd = _standard_deviations(now, np.dot(slopes, now.columns))
            for q in range(len(logits)):
                results.logits[reports, q], results.sd[reports, q] = logits[q], sd[q]
            sd = _standard_deviations(now, now.columns[size : size + len(drift.mean)])
            for k in range(len(sd)):
                results.parameters[reports, k] = now.state[size + k]
                results.parameter_sd[reports, k] = sd[k]
            reports += 1

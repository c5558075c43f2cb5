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
    FEED,
    METER_NOISE,
    ORGANIC_BIAS,
    Array,
    Cascade,
    Wanted,
    add_row,
    advance,
    expit,
    molar_flows,
    observe,
    scale_row,
)

MISFIT_SHAPES = 5  # cosines along the cascade, in which the balances may be wrong
_RARE_JUMP, _RARE_JUMP_SIZE = 0.1, 5.0  # assumed: one jump in ten is five times the usual size
_MOVES = ((0.45, 0.1), (0.45, 1.0), (0.1, 10.0))  # assumed: the chance of each size, in a step
_MISTYPED_INPUT_DENSITY = 0.2  # a slip lands anywhere within a factor of about 12 either way
_LARGEST_SHIFT = 5.0  # of ln x in one update; further than this, a linear correction means nothing


class Drift(NamedTuple):
    """How each drifting parameter moves: an Ornstein-Uhlenbeck process with rare jumps."""

    mean: Array
    reversion: Array  # per hour
    step: Array  # standard deviation per √hour
    jumping: Array  # the parameters that can jump; the next four are for these
    event: Array  # the first of those that jump together with each, as a feed's elements do
    jump_rate: Array  # per hour
    announced: Array  # jumps for each measurement that come with it, as a lot with its assay
    jump_size: Array
    meter_noise: float  # of one record of the flows
    move: float  # the usual change in `_imbalance` when the operator moves a pump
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
    first_assay: Array  # the strengths and the feed come before it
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
    expected: Array  # by measurement, an assay's logit before any assay of its moment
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
    """A miss's density; and by event, its chance now and the share of its variance to take up.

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
def _allow_jump(drift: Drift, belief: Belief, k: int, hazard: float) -> None:
    """A jump may come now. Its column is the mean over the moments at which it may have come."""
    before = belief.jump_chance[k]
    chance = 1 - (1 - before) * math.exp(-hazard)
    for row in range(len(belief.columns)):
        belief.columns[row, k] *= before / chance
    row = belief.profile_rows + drift.jumping[k]
    belief.columns[row, k] += (1 - before / chance) * drift.jump_size[k]
    belief.jump_chance[k] = chance


@compiled
def _imbalance(cascade: Cascade, parameters: Array, pumps: Array) -> float:
    """The export's excess over the feed's extracted elements, relative to the two large flows."""
    feed, extractant, scrub = molar_flows(parameters, pumps)
    extracted, total = 0.0, 0.0
    for i in range(len(cascade.extracted)):
        total += math.exp(parameters[FEED + i])
        extracted += math.exp(parameters[FEED + i]) * cascade.extracted[i]
    excess = extractant - scrub + (cascade.feed_mode - extracted / total) * feed
    return excess / (extractant + scrub + 1e-3 * cascade.usual_feed)


@compiled
def _read_meters(
    cascade: Cascade, drift: Drift, belief: Belief, pumps: Array, records: int
) -> None:
    """Tell how much of the change in the recorded flows is a move, and how much is their noise.

    The true flows are expected to stay as they were, and the records are a measurement of them.
    """
    state, row = belief.state, belief.profile_rows + METER_NOISE
    parameters, sd = state[belief.profile_rows :], drift.meter_noise / math.sqrt(2 * records)
    change = _imbalance(cascade, parameters, pumps) - _imbalance(cascade, parameters, belief.pumps)
    state[row] -= change
    if_still = sd**2 + _squares(belief.columns[row], belief.first_spread, belief.in_use[0])
    total, precision = 0.0, 0.0
    for chance, size in _MOVES:
        variance = if_still + (size * drift.move) ** 2
        total += chance * _normal(state[row], variance)
        precision += chance * _normal(state[row], variance) / variance
    # With this variance, the update has the mixture's mean. Far out, any move is believed whole.
    variance = total / precision if total > 1e-3 else if_still + 1.0
    _add_doubt(belief, row, math.sqrt(max(variance - if_still, 0.0)))
    reach = np.zeros((1, belief.columns.shape[1]))
    add_row(reach, 0, 1 / sd, belief.columns, row)
    _update(belief, reach[0], -state[row] * sd / variance, sd**2 / variance, False)


@compiled
def _predict(
    cascade: Cascade, drift: Drift, belief: Belief, pumps: Array, hours: float, records: int
) -> None:
    """x ← f(x), and C ← [F C, √Q]."""
    state, columns = belief.state, belief.columns
    size = cascade.n_stages * len(cascade.extracted)
    for k in range(len(drift.jumping)):
        _allow_jump(drift, belief, k, drift.jump_rate[k] * hours)
    if pumps[0] + pumps[1] + pumps[2] > 1e-3 * cascade.usual_throughput:
        if records:
            _read_meters(cascade, drift, belief, pumps, records)
        advance(cascade, state, columns, pumps, hours, False, state)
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

    The noise is close to √(absolute² + (relative × share × (1 − share))²).
    """
    knee = absolute / relative
    for _ in range(3):  # until the noise at a share of 0 is `absolute`
        knee = absolute / relative * (1 + knee / math.hypot(knee, 1.0))
    value = math.asinh(share / knee) - math.asinh((1 - share) / knee)
    slope = 1 / math.hypot(knee, share) + 1 / math.hypot(knee, 1 - share)
    return value / relative, slope / relative


@compiled
def _assay_innovation(
    value: float,
    side: int,
    logit: float,
    variance: float,
    absolute: float,
    relative: float,
    offset: float,
) -> _Innovation:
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
def _weigh_jumps(
    drift: Drift, belief: Belief, reach: Array, miss: float, variance: float
) -> _Mixture:
    """Explain a miss by noise alone, or by one event. `reach` is its change with each column."""
    jumps = len(drift.event)
    by_event, odds = np.zeros(jumps), np.zeros(jumps)
    for k in range(jumps):
        by_event[drift.event[k]] += reach[k] ** 2
        odds[drift.event[k]] = belief.jump_chance[k] / (1.001 - belief.jump_chance[k])
    calm = _normal(miss, variance)
    total, precision, all_odds = calm, calm / variance, 1.0
    parts, shares, chances = np.zeros(jumps), np.zeros(jumps), np.empty(jumps)
    for k in range(jumps):
        for chance, scale in ((1 - _RARE_JUMP, 1.0), (_RARE_JUMP, _RARE_JUMP_SIZE)):
            widened = variance + scale**2 * by_event[k]
            part = odds[k] * chance * _normal(miss, widened)
            parts[k] += part
            precision += part / widened
            shares[k] += part / widened * scale**2
        total += parts[k]
        all_odds += odds[k]
    for k in range(jumps):
        # Against the other explanations together, so that an event with no bearing keeps its odds.
        for_it = parts[k] * (all_odds - odds[k])
        chances[k] = for_it / (for_it + total - parts[k] + 1e-300)
        shares[k] /= precision + 1e-300
    return _Mixture(total / all_odds, chances, shares)


@compiled
def _take_jumps(
    drift: Drift, belief: Belief, reach: Array, mixture: _Mixture, sound: float
) -> None:
    """Move into the spread as much of each jump as a miss bears out, and extend `reach` to match.

    `sound` is the chance that the measurement was not mistyped.
    """
    for k in range(len(drift.event)):
        before, after = belief.jump_chance[k], mixture.chances[drift.event[k]]
        borne_out = max(after - before, 0.0) / (1.001 - before)
        belief.jump_chance[k] = sound * after * (1 - borne_out) + (1 - sound) * before
        share = math.sqrt(sound * borne_out * mixture.shares[drift.event[k]])
        if share > 0.01:
            column = _new_column(belief)
            reach[column] = share * reach[k]
            for row in range(len(belief.columns)):
                belief.columns[row, column] = share * belief.columns[row, k]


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
            # An unlikely jump has more variance than it has bearing on a 90 % range.
            chance = belief.jump_chance[k]
            variance += chance**2 / (chance + 0.1) * reach[q, k] ** 2
        sd[q] = math.sqrt(variance)
    return sd


@compiled
def _absorb(
    drift: Drift,
    belief: Belief,
    innovation: _Innovation,
    reach: Array,
    slip_chance: float,
    learning: bool,
    results: Results,
    m: int,
) -> bool:
    """Take in measurement `m`, as far as it is sound. Returns whether it probably is."""
    miss, side, jumps = innovation.miss, innovation.side, len(drift.event)
    counted = jumps if learning else belief.first_spread
    variance = 1 + _squares(reach, counted, belief.in_use[0])
    mixture = _weigh_jumps(drift, belief, reach, miss, variance)
    density = _score(miss, side, variance)[0] if side else mixture.density
    slip = slip_chance * innovation.mistyped_density
    density = (1 - slip_chance) * density * innovation.density_scale + slip
    sound = 1 - slip / density
    if side == 0:
        _take_jumps(drift, belief, reach, mixture, sound)

    _, score, curvature = _score(miss, side, 1 + _squares(reach, counted, belief.in_use[0]))
    results.log_density[m], results.mistyped[m] = math.log(density), 1 - sound
    results.score[m], results.curvature[m] = score, curvature
    for a in range(len(results.gradient)):
        results.gradient[a] += sound * score * reach[jumps + a]
        weight = sound * curvature * reach[jumps + a]
        for b in range(len(results.gradient)):
            results.information[a, b] += weight * reach[jumps + b]
    _update(belief, reach, sound * score, sound * curvature, learning)
    return sound > 0.5


@compiled
def _measure_inputs(
    drift: Drift, sources: Sources, schedule: Schedule, step: int, belief: Belief, results: Results
) -> None:
    """Take in one moment's strengths and feed, which settle whether those have jumped."""
    state, columns, size = belief.state, belief.columns, belief.profile_rows
    jumps, measurements = len(drift.event), range(schedule.first[step], schedule.first_assay[step])
    settled = np.zeros(jumps)
    for m in measurements:
        for k in range(jumps):
            settled[drift.event[k]] += drift.jumping[k] == sources.parameter[schedule.source[m]]
    for k in range(jumps):
        if settled[drift.event[k]]:
            _allow_jump(drift, belief, k, drift.announced[k])
    before, effects = state.copy(), columns[:size, :jumps].copy()

    for m in measurements:
        source, reach = schedule.source[m], np.zeros((1, columns.shape[1]))
        row, sd = size + sources.parameter[source], sources.absolute[source]
        miss = schedule.value[m] - state[row]
        if belief.misses[source]:  # two in a row are a change, not a slip
            _add_doubt(belief, row, abs(miss))
        _make_room(belief, jumps)
        add_row(reach, 0, 1 / sd, columns, row)
        innovation = _Innovation(miss / sd, 0, 0.0, 1 / sd, _MISTYPED_INPUT_DENSITY)
        chance, learning = sources.mistyped[source], schedule.learning[step]
        sound = _absorb(drift, belief, innovation, reach[0], chance, learning, results, m)
        belief.misses[source] = 0 if sound else belief.misses[source] + 1

    # When a jump came is unknown, so its effect on the profile is known only to about a half.
    _make_room(belief, 1)
    column = _new_column(belief)
    for k in range(jumps):
        if settled[drift.event[k]]:
            row, belief.jump_chance[k] = size + drift.jumping[k], 0.0
            jump = (state[row] - before[row]) / drift.jump_size[k]
            for row in range(size):
                columns[row, column] += 0.5 * jump * effects[row, k]


@compiled
def _reopen(cascade: Cascade, belief: Belief, sources: Array) -> None:
    """Slips seldom come in a row, so after several the plant may be far from the estimate.

    This is tried after 2, 4, 8, … misses, so that one broken sample point does little harm.
    """
    due, missing = False, 0
    for source in sources:
        misses = belief.misses[source]
        due |= misses >= 2 and misses & (misses - 1) == 0
        missing += misses > 0
    if due:
        add_shapes(cascade, belief, 3 if missing > 1 else 1, 1.0)
        _add_doubt(belief, belief.profile_rows + ORGANIC_BIAS, 0.02)


@compiled
def _measure_assays(
    cascade: Cascade,
    drift: Drift,
    sources: Sources,
    schedule: Schedule,
    step: int,
    belief: Belief,
    results: Results,
) -> None:
    """Take in one moment's assays, one at a time."""
    state, columns, size = belief.state, belief.columns, belief.profile_rows
    logits, slopes = observe(cascade, state, belief.pumps, sources.assayed, len(columns))
    logit_sd, before = _standard_deviations(belief, np.dot(slopes, columns)), state.copy()
    first, end = schedule.first_assay[step], schedule.first[step + 1]
    surprise = np.empty(end - first)
    for m in range(first, end):
        source = schedule.source[m]
        results.expected[m], results.expected_sd[m] = logits[source], logit_sd[source]
        share, absolute = expit(logits[source]), sources.absolute[source] * schedule.stated[m]
        sd = share * (1 - share) * math.hypot(logit_sd[source], sources.relative[source])
        surprise[m - first] = abs(schedule.value[m] - share) / math.hypot(sd, absolute)
    _reopen(cascade, belief, schedule.source[first:end])

    for _ in range(first, end):
        # The assays that agree go first, so that a slip cannot drag the profile away from them.
        m = first + np.argmin(surprise)
        surprise[m - first] = np.inf
        source, reach = schedule.source[m], np.zeros((1, columns.shape[1]))
        offset = sources.parameter[source]
        _make_room(belief, len(drift.event))

        logit = logits[source]
        for row in range(len(columns)):
            if slopes[source, row]:
                logit += slopes[source, row] * (state[row] - before[row])
                add_row(reach, 0, slopes[source, row], columns, row)
        innovation = _assay_innovation(
            schedule.value[m],
            schedule.side[m],
            logit,
            _squares(reach[0], belief.first_spread, belief.in_use[0]),
            sources.absolute[source] * schedule.stated[m],
            sources.relative[source],
            state[size + offset] if offset >= 0 else 0.0,
        )
        scale_row(reach, 0, innovation.per_logit)
        if offset >= 0:
            add_row(reach, 0, 1.0, columns, size + offset)
        chance, learning = sources.mistyped[source], schedule.learning[step]
        sound = _absorb(drift, belief, innovation, reach[0], chance, learning, results, m)
        belief.misses[source] = 0 if sound else belief.misses[source] + 1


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
        if schedule.first_assay[step] > schedule.first[step]:
            _measure_inputs(drift, sources, schedule, step, now, results)
        if schedule.first[step + 1] > schedule.first_assay[step]:
            _measure_assays(cascade, drift, sources, schedule, step, now, results)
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

"""The twin's extended Kalman filter: predict by the balances, and take in each measurement."""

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
from reelib.cascade.kernels.jumps import DriftModel, allow_jump, take_jumps, weigh_jumps
from reelib.cascade.kernels.likelihood import (
    Innovation,
    assay_innovation,
    normal_density,
    score_miss,
)
from reelib.cascade.kernels.square_root import (
    Belief,
    add_doubt,
    make_room,
    new_column,
    standard_deviations,
    sum_of_squares,
    update,
)

MISFIT_SHAPES = 5  # cosines along the cascade, in which the balances may be wrong
_MOVES = ((0.45, 0.1), (0.45, 1.0), (0.1, 10.0))  # assumed: the chance of each size, in a step
_MISTYPED_INPUT_DENSITY = 0.2  # a slip lands anywhere within a factor of about 12 either way


class Sources(NamedTuple):
    """What is measured: the assayed quantities first, and then parameters such as the loading."""

    assayed: Wanted
    parameter: Array  # an assay's offset (−1 if it has none), or the parameter that is measured
    absolute: Array  # standard deviation; for a reading that states its own, a factor on that
    relative: Array  # standard deviation of an assay's logit
    mistyped: Array  # the chance of a value that has nothing to do with the plant


class Timetable(NamedTuple):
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


@compiled
def add_shapes(cascade: Cascade, belief: Belief, count: int, sd: float) -> None:
    """Let the extracted elements' logit be wrong by cosines along the cascade."""
    n = len(cascade.extracted)
    make_room(belief, count)
    for k in range(count):
        column = new_column(belief)
        for j in range(cascade.n_stages):
            shape = sd * math.cos(math.pi * k * (j + 0.5) / cascade.n_stages)
            for i in range(n):
                belief.columns[j * n + i, column] = shape * (cascade.extracted[i] - 0.5)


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
    cascade: Cascade, drift: DriftModel, belief: Belief, pumps: Array, records: int
) -> None:
    """Tell how much of the change in the recorded flows is a move, and how much is their noise.

    The true flows are expected to stay as they were, and the records are a measurement of them.
    """
    state, row = belief.state, belief.profile_rows + METER_NOISE
    parameters, sd = state[belief.profile_rows :], drift.meter_noise / math.sqrt(2 * records)
    change = _imbalance(cascade, parameters, pumps) - _imbalance(cascade, parameters, belief.pumps)
    state[row] -= change
    if_still = sd**2 + sum_of_squares(belief.columns[row], belief.first_spread, belief.in_use[0])
    total, precision = 0.0, 0.0
    for chance, size in _MOVES:
        variance = if_still + (size * drift.move) ** 2
        total += chance * normal_density(state[row], variance)
        precision += chance * normal_density(state[row], variance) / variance
    # With this variance, the update has the mixture's mean. Far out, any move is believed whole.
    variance = total / precision if total > 1e-3 else if_still + 1.0
    add_doubt(belief, row, math.sqrt(max(variance - if_still, 0.0)))
    reach = np.zeros((1, belief.columns.shape[1]))
    add_row(reach, 0, 1 / sd, belief.columns, row)
    update(belief, reach[0], -state[row] * sd / variance, sd**2 / variance, False)


@compiled
def _predict(
    cascade: Cascade, drift: DriftModel, belief: Belief, pumps: Array, hours: float, records: int
) -> None:
    """x ← f(x), and C ← [F C, √Q]."""
    state, columns = belief.state, belief.columns
    size = cascade.n_stages * len(cascade.extracted)
    for k in range(len(drift.jumping)):
        allow_jump(drift, belief, k, drift.jump_rate[k] * hours)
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
            add_doubt(belief, size + k, drift.step[k] * math.sqrt(hours))


@compiled
def _absorb(
    drift: DriftModel,
    belief: Belief,
    innovation: Innovation,
    reach: Array,
    slip_chance: float,
    learning: bool,
    results: Results,
    m: int,
) -> bool:
    """Take in measurement `m`, as far as it is sound. Returns whether it probably is."""
    miss, side, jumps = innovation.miss, innovation.side, len(drift.event)
    counted = jumps if learning else belief.first_spread
    variance = 1 + sum_of_squares(reach, counted, belief.in_use[0])
    mixture = weigh_jumps(drift, belief, reach, miss, variance)
    density = score_miss(miss, side, variance)[0] if side else mixture.density
    slip = slip_chance * innovation.mistyped_density
    density = (1 - slip_chance) * density * innovation.density_scale + slip
    sound = 1 - slip / density
    if side == 0:
        take_jumps(drift, belief, reach, mixture, sound)

    _, score, curvature = score_miss(
        miss, side, 1 + sum_of_squares(reach, counted, belief.in_use[0])
    )
    results.log_density[m], results.mistyped[m] = math.log(density), 1 - sound
    results.score[m], results.curvature[m] = score, curvature
    for a in range(len(results.gradient)):
        results.gradient[a] += sound * score * reach[jumps + a]
        weight = sound * curvature * reach[jumps + a]
        for b in range(len(results.gradient)):
            results.information[a, b] += weight * reach[jumps + b]
    update(belief, reach, sound * score, sound * curvature, learning)
    return sound > 0.5


@compiled
def _measure_inputs(
    drift: DriftModel,
    sources: Sources,
    schedule: Timetable,
    step: int,
    belief: Belief,
    results: Results,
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
            allow_jump(drift, belief, k, drift.announced[k])
    before, effects = state.copy(), columns[:size, :jumps].copy()

    for m in measurements:
        source, reach = schedule.source[m], np.zeros((1, columns.shape[1]))
        row, sd = size + sources.parameter[source], sources.absolute[source]
        miss = schedule.value[m] - state[row]
        if belief.misses[source]:  # two in a row are a change, not a slip
            add_doubt(belief, row, abs(miss))
        make_room(belief, jumps)
        add_row(reach, 0, 1 / sd, columns, row)
        innovation = Innovation(miss / sd, 0, 0.0, 1 / sd, _MISTYPED_INPUT_DENSITY)
        chance, learning = sources.mistyped[source], schedule.learning[step]
        sound = _absorb(drift, belief, innovation, reach[0], chance, learning, results, m)
        belief.misses[source] = 0 if sound else belief.misses[source] + 1

    # When a jump came is unknown, so its effect on the profile is known only to about a half.
    make_room(belief, 1)
    column = new_column(belief)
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
        add_doubt(belief, belief.profile_rows + ORGANIC_BIAS, 0.02)


@compiled
def _measure_assays(
    cascade: Cascade,
    drift: DriftModel,
    sources: Sources,
    schedule: Timetable,
    step: int,
    belief: Belief,
    results: Results,
) -> None:
    """Take in one moment's assays, one at a time."""
    state, columns, size = belief.state, belief.columns, belief.profile_rows
    logits, slopes = observe(cascade, state, belief.pumps, sources.assayed, len(columns))
    logit_sd, before = standard_deviations(belief, np.dot(slopes, columns)), state.copy()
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
        make_room(belief, len(drift.event))

        logit = logits[source]
        for row in range(len(columns)):
            if slopes[source, row]:
                logit += slopes[source, row] * (state[row] - before[row])
                add_row(reach, 0, slopes[source, row], columns, row)
        innovation = assay_innovation(
            schedule.value[m],
            schedule.side[m],
            logit,
            sum_of_squares(reach[0], belief.first_spread, belief.in_use[0]),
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
    drift: DriftModel,
    sources: Sources,
    schedule: Timetable,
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
            sd = standard_deviations(now, np.dot(slopes, now.columns))
            for q in range(len(logits)):
                results.logits[reports, q], results.sd[reports, q] = logits[q], sd[q]
            sd = standard_deviations(now, now.columns[size : size + len(drift.mean)])
            for k in range(len(sd)):
                results.parameters[reports, k] = now.state[size + k]
                results.parameter_sd[reports, k] = sd[k]
            reports += 1

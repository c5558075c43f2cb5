"""The twin's model: the balances over one step in time, and how they carry small changes along.

In stage j, with aqueous holdup a, organic holdup o, aqueous flow L and organic flow V,

    a dx/dt + o dy/dt = L[j+1] x[j+1] + V[j−1] y[j−1] + feed − L[j] x[j] − V[j] y[j]
    y[j] = y[j−1] + E[j] (αx[j] / Σαx[j] − y[j−1])                    (Murphree efficiency E)

A step is implicit Euler's, which conserves each element and is stable at any length.

A state is one vector: ln x by stage and element, then the parameters. The drifting parameters
come first, in the order of the constants below, and the fixed ones follow from `Cascade.fixed`.
`columns` holds small changes of the state, one in each column. It may leave out the last rows,
whose parameters are then taken as known.
"""

import math
from typing import NamedTuple

import numpy as np

from reelib.cascade.kernels import compiled

Array = np.ndarray

# Drifting parameters, as logarithms. A meter's bias is ln(reading / true flow). A power multiplies
# each ln β of its section. ln(feed fractions) follow from FEED, and then the readings' offsets.
FEED_BIAS, ORGANIC_BIAS, SCRUB_BIAS, FEED_STRENGTH, LOADING, ACID = range(6)
EXTRACTION_POWER, SCRUB_POWER, METER_NOISE, FEED = range(6, 10)

# Fixed parameters, as logarithms or logits. ln ln β follow from BETAS, then each stage's offset
# from the common efficiency.
HOLDUP, ORGANIC_SHARE, SCRUB_HOLDUP, EFFICIENCY, EFFICIENCY_BY_FLOW = range(5)
EXTRACTION_REFLUX, SCRUB_REFLUX, REFLUX_BY_HEAVINESS, POWER_BY_HEAVINESS = range(5, 9)
POWER_BY_SECTION, AQUEOUS_BYPASS, ORGANIC_BYPASS, BETAS = range(9, 13)

_NUDGE = 1e-6  # of a parameter, for its finite difference
_LEAST = 1e-120  # mole fraction; far below any assay, and its square is still a number


class Cascade(NamedTuple):
    """What never changes. `feed_stage` counts from 0."""

    n_stages: int
    feed_stage: int
    feed_mode: int
    extracted: Array  # for each element, 1 if it belongs in the organic product and else 0
    fixed: int  # where the fixed parameters start, among the parameters
    usual_feed: float  # L/min × mol/L; molar flows are multiples of it, and holdups are hours of it
    usual_throughput: float  # the three flows together, L/min


class Wanted(NamedTuple):
    """`Quantities`, with the masks as numbers."""

    phase: Array
    stage: Array
    inside: Array
    outside: Array


class StageTerms(NamedTuple):
    """The terms of the balances, by stage."""

    alpha: Array
    efficiency: Array
    aqueous_flow: Array  # with a last entry of 0, for what falls into the last stage
    organic_flow: Array
    aqueous_held: Array
    organic_held: float
    feed: Array  # each element's molar flow


class _Local(NamedTuple):
    """By stage, what stays put while the other parameters are nudged."""

    heaviness: Array  # from −½ when full of the least extractable element, to ½ with the most
    odds: Array  # a factor on E / (1 − E)


@compiled
def expit(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


@compiled
def _fill_fractions(fractions: Array, logs: Array) -> Array:
    total = 0.0
    for i in range(len(logs)):
        fractions[i] = math.exp(logs[i])
        total += fractions[i]
    for i in range(len(logs)):
        fractions[i] = max(fractions[i] / total, _LEAST)
    return fractions


@compiled
def aqueous_of(cascade: Cascade, state: Array) -> Array:
    """The aqueous mole fractions, shaped (stage, element)."""
    n = len(cascade.extracted)
    aqueous = np.empty((cascade.n_stages, n))
    for j in range(cascade.n_stages):
        _fill_fractions(aqueous[j], state[j * n : (j + 1) * n])
    return aqueous


@compiled
def _near_exp(small: float) -> float:
    """Positive, and as good as e^small for the departures, at a tenth of the cost."""
    return (1 + small / 2) ** 2 + 1e-9


@compiled
def _local(parameters: Array, aqueous: Array) -> _Local:
    n_stages, n = aqueous.shape
    heaviness, odds = np.zeros(n_stages), np.empty(n_stages)
    for j in range(n_stages):
        odds[j] = math.exp(parameters[len(parameters) - n_stages + j])
        for i in range(n):
            heaviness[j] += aqueous[j, i] * (i / (n - 1) - 0.5)
    return _Local(heaviness, odds)


@compiled
def molar_flows(p: Array, pumps: Array) -> tuple[float, float, float]:
    """The rare earth that the feed brings, the organic can load and the acid can strip, mol/min.

    Only the difference of the last two feels the meters' noise, so one parameter stands for it.
    """
    feed = pumps[0] * math.exp(p[FEED_STRENGTH] - p[FEED_BIAS])
    extractant = pumps[1] * math.exp(p[LOADING] - p[ORGANIC_BIAS] + p[METER_NOISE])
    scrub = pumps[2] * math.exp(p[ACID] - p[SCRUB_BIAS] - p[METER_NOISE]) / 3
    return feed, extractant, scrub


@compiled
def _stages(
    cascade: Cascade, parameters: Array, pumps: Array, local: _Local, balanced: bool
) -> StageTerms:
    """The balances' terms for metered feed, organic and scrub flows, in L/min.

    With `balanced`, the organic flow is whatever exports exactly the feed's extracted elements.
    """
    n_stages, n, mode = cascade.n_stages, len(cascade.extracted), cascade.feed_mode
    p, fixed, heaviness = parameters, parameters[cascade.fixed :], local.heaviness
    feed_rate, extractant, scrub = molar_flows(p, pumps)
    feed_rate /= cascade.usual_feed
    extractant /= cascade.usual_feed
    scrub /= cascade.usual_feed

    feed, extracted_feed = _fill_fractions(np.empty(n), p[FEED : FEED + n]), 0.0
    for i in range(n):
        feed[i] *= feed_rate
        extracted_feed += feed[i] * cascade.extracted[i]
    if balanced:
        extractant = max(scrub + extracted_feed - mode * feed_rate, 0.1 * feed_rate)
        scrub = extractant - extracted_feed + mode * feed_rate
    # The organic cannot load, nor the acid strip, more rare earth than reaches it.
    extractant = min(extractant, scrub + (1 - mode) * feed_rate)
    scrub = min(scrub, extractant + mode * feed_rate)
    export = max(extractant - scrub + mode * feed_rate, 0.0)
    raffinate = max(feed_rate - export, 0.0)

    aqueous_flow, organic_flow = np.zeros(n_stages + 1), np.empty(n_stages)
    aqueous_flow[0], organic_flow[-1] = raffinate, export
    extractant *= math.exp(fixed[EXTRACTION_REFLUX])
    scrub *= math.exp(fixed[SCRUB_REFLUX])
    for j in range(n_stages - 1):
        by_heaviness = _near_exp(fixed[REFLUX_BY_HEAVINESS] * heaviness[j + 1])
        if j < cascade.feed_stage:
            organic_flow[j] = extractant * by_heaviness
            aqueous_flow[j + 1] = organic_flow[j] + raffinate
        else:
            aqueous_flow[j + 1] = scrub * by_heaviness
            organic_flow[j] = aqueous_flow[j + 1] + export

    alpha, log_alpha = np.ones((n_stages, n)), 0.0
    for i in range(1, n):
        log_alpha += math.exp(fixed[BETAS + i - 1])
        extracting = math.exp(log_alpha * (1 + p[EXTRACTION_POWER] - fixed[POWER_BY_SECTION]))
        scrubbing = math.exp(log_alpha * (1 + p[SCRUB_POWER] + fixed[POWER_BY_SECTION]))
        for j in range(n_stages):
            by_heaviness = _near_exp(fixed[POWER_BY_HEAVINESS] * heaviness[j] * log_alpha)
            alpha[j, i] = (extracting if j <= cascade.feed_stage else scrubbing) * by_heaviness

    throughput = (pumps[0] + pumps[1] + pumps[2]) / cascade.usual_throughput
    common = fixed[EFFICIENCY] + fixed[EFFICIENCY_BY_FLOW] * math.log(max(throughput, 0.1))
    odds = math.exp(common)
    held, organic_share = math.exp(fixed[HOLDUP]), expit(fixed[ORGANIC_SHARE])
    scrub_holdup = math.exp(fixed[SCRUB_HOLDUP])
    efficiency, aqueous_held = np.ones(n_stages), np.empty(n_stages)
    for j in range(n_stages):
        aqueous_held[j] = (
            held * (1 - organic_share) * (scrub_holdup if j > cascade.feed_stage else 1)
        )
        if j:  # the organic enters stage 1 empty, so it has no composition to fall short from
            efficiency[j] = 1 - 1 / (1 + odds * local.odds[j])
    organic_held = held * organic_share
    return StageTerms(
        alpha, efficiency, aqueous_flow, organic_flow, aqueous_held, organic_held, feed
    )


@compiled
def _organic(stages: StageTerms, aqueous: Array) -> Array:
    """The organic mole fractions that go with an aqueous profile."""
    n_stages, n = aqueous.shape
    organic = np.zeros((n_stages, n))
    for j in range(n_stages):
        mean, efficiency = 0.0, stages.efficiency[j]
        for i in range(n):
            mean += stages.alpha[j, i] * aqueous[j, i]
        for i in range(n):
            ideal = stages.alpha[j, i] * aqueous[j, i] / mean
            organic[j, i] = efficiency * ideal + (1 - efficiency) * organic[j - 1, i]
    return organic


@compiled
def _equilibrium_slopes(stages: StageTerms, aqueous: Array) -> Array:
    """E dy*/dx, shaped (stage, organic element, aqueous element)."""
    n_stages, n = aqueous.shape
    slopes = np.empty((n_stages, n, n))
    for j in range(n_stages):
        mean = 0.0
        for i in range(n):
            mean += stages.alpha[j, i] * aqueous[j, i]
        for i in range(n):
            ideal = stages.alpha[j, i] * aqueous[j, i] / mean
            for k in range(n):
                by_element = stages.alpha[j, k] / mean * ((i == k) - ideal)
                slopes[j, i, k] = stages.efficiency[j] * by_element
    return slopes


@compiled
def _surplus(cascade: Cascade, stages: StageTerms, old: Array, new: Array, hours: float) -> Array:
    """Inflow − outflow − accumulation, by stage and element. It is zero after a true step."""
    n_stages, n = new.shape
    old_organic, organic = _organic(stages, old), _organic(stages, new)
    surplus = np.empty(n_stages * n)
    for j in range(n_stages):
        for i in range(n):
            net = stages.feed[i] if j == cascade.feed_stage else 0.0
            if j > 0:
                net += stages.organic_flow[j - 1] * organic[j - 1, i]
            if j < n_stages - 1:
                net += stages.aqueous_flow[j + 1] * new[j + 1, i]
            net -= stages.aqueous_flow[j] * new[j, i] + stages.organic_flow[j] * organic[j, i]
            gained = stages.aqueous_held[j] * (new[j, i] - old[j, i])
            gained += stages.organic_held * (organic[j, i] - old_organic[j, i])
            surplus[j * n + i] = net - gained / hours
    return surplus


@compiled
def _invert(matrix: Array) -> None:
    """Gauss-Jordan in place. Pivoting is not needed here, and would cost a trace its digits."""
    n = len(matrix)
    for k in range(n):
        pivot = 1 / matrix[k, k]
        matrix[k, k] = 1.0
        for p in range(n):
            matrix[k, p] *= pivot
        for i in range(n):
            if i != k:
                factor = matrix[i, k]
                matrix[i, k] = 0.0
                for p in range(n):
                    matrix[i, p] -= factor * matrix[k, p]


@compiled
def add_row(target: Array, i: int, weight: float, source: Array, k: int) -> None:
    """target[i] += weight × source[k], which NumPy's form would do through a temporary.

    A single column is best given as a vector: to set up the loop costs more than one entry does.
    """
    if target.ndim == 1:
        target[i] += weight * source[k]
    else:
        for c in range(target.shape[1]):
            target[i, c] += weight * source[k, c]


@compiled
def scale_row(target: Array, i: int, weight: float) -> None:
    if target.ndim == 1:
        target[i] *= weight
    else:
        for c in range(target.shape[1]):
            target[i, c] *= weight


@compiled
def _solve(stages: StageTerms, aqueous: Array, hours: float, surplus: Array) -> Array:
    """The change in x that takes up each column of `surplus`: Thomas's algorithm, by blocks.

    With the stages below eliminated, dy[j−1] = below · dx[j] + carried.
    """
    n_stages, n = aqueous.shape
    slopes = _equilibrium_slopes(stages, aqueous)
    inverses, below = np.empty((n_stages, n, n)), np.zeros((n, n))
    change, carried = np.zeros(surplus.shape), np.zeros_like(surplus[:n])
    for j in range(n_stages):
        slip, inverse, slope = 1 - stages.efficiency[j], inverses[j], slopes[j]
        rising = stages.organic_flow[j - 1] if j else 0.0
        leaving = stages.organic_held / hours + stages.organic_flow[j]
        for i in range(n):
            for k in range(n):
                slope[i, k] += slip * below[i, k]
                inverse[i, k] = leaving * slope[i, k] - rising * below[i, k]
            inverse[i, i] += stages.aqueous_held[j] / hours + stages.aqueous_flow[j]
            add_row(surplus, j * n + i, rising - leaving * slip, carried, i)
        _invert(inverse)
        for i in range(n):
            for k in range(n):
                add_row(change, j * n + i, inverse[i, k], surplus, j * n + k)
        for i in range(n):
            scale_row(carried, i, slip)
            for k in range(n):
                add_row(carried, i, slope[i, k], change, j * n + k)
                total = 0.0
                for p in range(n):
                    total += slope[i, p] * inverse[p, k]
                below[i, k] = total * stages.aqueous_flow[j + 1]
    for j in range(n_stages - 2, -1, -1):
        for i in range(n):
            for k in range(n):
                weight = stages.aqueous_flow[j + 1] * inverses[j, i, k]
                add_row(change, j * n + i, weight, change, (j + 1) * n + k)
    return change


@compiled
def _add_inventory(
    stages: StageTerms, old: Array, hours: float, columns: Array, total: Array
) -> None:
    """Add each column's change in what the stages held, per hour of the step."""
    n_stages, n = old.shape
    slopes = _equilibrium_slopes(stages, old)
    aqueous, organic = np.empty((n, columns.shape[1])), np.zeros((n, columns.shape[1]))
    mean = np.empty((1, columns.shape[1]))
    for j in range(n_stages):
        mean.fill(0.0)
        for i in range(n):
            add_row(mean, 0, old[j, i], columns, j * n + i)
        for i in range(n):
            for c in range(columns.shape[1]):
                aqueous[i, c] = old[j, i] * (columns[j * n + i, c] - mean[0, c])
        for i in range(n):
            scale_row(organic, i, 1 - stages.efficiency[j])
            for k in range(n):
                add_row(organic, i, slopes[j, i, k], aqueous, k)
            add_row(total, j * n + i, stages.aqueous_held[j] / hours, aqueous, i)
            add_row(total, j * n + i, stages.organic_held / hours, organic, i)


@compiled
def _by_stage_offsets(
    stages: StageTerms, old: Array, new: Array, hours: float, slopes: Array
) -> None:
    """Fill in the surplus's slopes in each stage's logit of efficiency, a row for each stage."""
    n_stages, n = new.shape
    old_organic, organic = _organic(stages, old), _organic(stages, new)
    for offset in range(1, n_stages):
        for i in range(n):
            change = organic[offset, i] - organic[offset - 1, i]
            old_change = old_organic[offset, i] - old_organic[offset - 1, i]
            reach, inflow = 1.0, 0.0
            for j in range(offset, n_stages):
                reach *= 1 - stages.efficiency[j]
                outflow = stages.organic_flow[j] * reach * change
                gained = stages.organic_held * reach * (change - old_change)
                slopes[offset, j * n + i] = inflow - outflow - gained / hours
                inflow = outflow


@compiled
def advance(
    cascade: Cascade,
    state: Array,
    columns: Array,
    pumps: Array,
    hours: float,
    balanced: bool,
    guess: Array,
) -> None:
    """Take the state and its columns through one step, in place.

    `guess` is a state near the new one; the old one will do.
    """
    old = aqueous_of(cascade, state)
    size, n = old.size, old.shape[1]
    parameters = state[size:]
    local = _local(parameters, old)
    stages = _stages(cascade, parameters, pumps, local, balanced)

    new = aqueous_of(cascade, guess)
    flat = new.reshape(size)
    for _ in range(40):
        surplus = _surplus(cascade, stages, old, new, hours)
        change, largest = _solve(stages, new, hours, surplus), 0.0
        for row in range(size):
            # Newton's step, held to where a mole fraction can be.
            moved = min(max(flat[row] + change[row], 0.05 * flat[row], _LEAST), 1.0)
            largest = max(largest, abs(moved / flat[row] - 1))
            flat[row] = moved
        if largest < 3e-3:  # the next correction would be about its square
            break
    for row in range(size):
        state[row] = math.log(flat[row])
    if columns.shape[1] == 0:
        return

    surplus = _surplus(cascade, stages, old, new, hours)
    by_parameter = np.zeros((len(columns) - size, size))
    first_offset = len(parameters) - cascade.n_stages
    if len(by_parameter) > first_offset:
        _by_stage_offsets(stages, old, new, hours, by_parameter[first_offset:])
    for k in range(min(len(by_parameter), first_offset)):
        kept = parameters[k]
        parameters[k] += _NUDGE
        nudged = _stages(cascade, parameters, pumps, local, balanced)
        parameters[k] = kept
        moved_surplus = _surplus(cascade, nudged, old, new, hours)
        for row in range(size):
            by_parameter[k, row] = (moved_surplus[row] - surplus[row]) / _NUDGE
    total = np.dot(by_parameter.T, columns[size:])
    _add_inventory(stages, old, hours, columns, total)
    change = _solve(stages, new, hours, total)
    for row in range(size):
        for c in range(columns.shape[1]):
            columns[row, c] = change[row, c] / new[row // n, row % n]


@compiled
def _amounts(
    cascade: Cascade, parameters: Array, stages: StageTerms, aqueous: Array, wanted: Wanted
) -> Array:
    """For each quantity: the fractions inside and outside it, and the share of feed mixed in."""
    n_stages, n = aqueous.shape
    organic = _organic(stages, aqueous)
    feed = _fill_fractions(np.empty(n), parameters[FEED : FEED + n])
    amounts = np.zeros((len(wanted.stage), 3))
    for q in range(len(amounts)):
        phase, j, bypass = wanted.phase[q], wanted.stage[q], 0.0
        if j == phase * (n_stages - 1):
            bypass = expit(parameters[cascade.fixed + AQUEOUS_BYPASS + phase])
        for i in range(n):
            fraction = (1 - bypass) * (organic[j, i] if phase else aqueous[j, i]) + bypass * feed[i]
            amounts[q, 0] += wanted.inside[q, i] * fraction
            amounts[q, 1] += wanted.outside[q, i] * fraction
        amounts[q, 2] = bypass
    return amounts


@compiled
def observe(
    cascade: Cascade, state: Array, pumps: Array, wanted: Wanted, rows: int
) -> tuple[Array, Array]:
    """Each quantity's logit, and its slopes in the first `rows` entries of the state.

    A little feed may bypass the stages into each product, which puts a floor under its impurity.
    """
    aqueous = aqueous_of(cascade, state)
    size, n = aqueous.size, aqueous.shape[1]
    parameters = state[size:]
    local = _local(parameters, aqueous)
    stages = _stages(cascade, parameters, pumps, local, False)
    amounts = _amounts(cascade, parameters, stages, aqueous, wanted)
    equilibrium, organic = _equilibrium_slopes(stages, aqueous), _organic(stages, aqueous)

    logits, slopes = np.empty(len(amounts)), np.zeros((len(amounts), rows))
    weights, only_inner_aqueous = np.empty(n), True
    for q in range(len(amounts)):
        inside, outside, bypass = amounts[q, 0], amounts[q, 1], amounts[q, 2]
        logits[q] = math.log(inside / outside)
        only_inner_aqueous &= wanted.phase[q] == 0 and wanted.stage[q] > 0
        for i in range(n):
            weights[i] = wanted.inside[q, i] / inside - wanted.outside[q, i] / outside
        reach = 1 - bypass
        # An organic also remembers the stages below it, as far as each fell short of equilibrium.
        for j in range(wanted.stage[q], -1, -1):
            total = 0.0
            for k in range(n):
                by_fraction = weights[k]
                if wanted.phase[q]:
                    by_fraction = 0.0
                    for i in range(n):
                        by_fraction += weights[i] * equilibrium[j, i, k]
                slopes[q, j * n + k] = reach * by_fraction * aqueous[j, k]
                total += slopes[q, j * n + k]
            for k in range(n):
                slopes[q, j * n + k] -= total * aqueous[j, k]
            reach *= wanted.phase[q] * (1 - stages.efficiency[j])
            if reach == 0:
                break
            if rows == len(state):
                for i in range(n):
                    by_offset = reach * weights[i] * (organic[j, i] - organic[j - 1, i])
                    slopes[q, rows - cascade.n_stages + j] += by_offset
    if only_inner_aqueous:
        return logits, slopes

    for k in range(min(rows - size, len(parameters) - cascade.n_stages)):
        kept = parameters[k]
        parameters[k] += _NUDGE
        nudged = _stages(cascade, parameters, pumps, local, False)
        moved = _amounts(cascade, parameters, nudged, aqueous, wanted)
        parameters[k] = kept
        for q in range(len(amounts)):
            relative = moved[q, 0] / amounts[q, 0] - moved[q, 1] / amounts[q, 1]
            slopes[q, size + k] = relative / _NUDGE
    return logits, slopes

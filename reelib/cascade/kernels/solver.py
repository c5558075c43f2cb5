"""The compiled steady-state solver.

The unknowns are the elements' splits, ln(flow in the organic product / flow in the aqueous one).
Given them, both products are known, and the balances give each section stage by stage from its end
towards the feed, by sums of positive terms, so traces keep their precision. Newton's method then
makes the two sections agree, element by element and in logarithms, at the feed stage.
"""

import math

import numpy as np

from reelib.cascade.kernels import compiled

SOLVED, UNPLACED, FAILED = 0, 1, 2
Array = np.ndarray


@compiled
def _log_sum(a: float, b: float) -> float:
    high, gap = max(a, b), abs(a - b)
    return high + math.log1p(math.exp(-gap)) if gap < 40 else high


@compiled
def _march(
    top: bool,
    split: Array,
    log_feed: Array,
    stages: Array,
    flow: float,
    count: int,
    profile: Array,
    tangent: Array,
    end: Array,
) -> None:
    """Work through `count` stages from one end; `end` gets ln y/z at the feed stage.

    A stage's known phase (aqueous from the bottom, organic from the top) gives its partner, and the
    balance over the cascade's end gives the next stage's known phase. `tangent` gets the slopes of
    their logarithms in the splits and, if it is wide enough, in each stage's settings. Fractions
    are held as a number near 1 times `scale`, since a trace can be far below 1e-308.
    """
    n_stages, n = profile.shape[1:]
    settings = (tangent.shape[-1] - n) // n_stages
    work = np.empty((10, tangent.shape[-1]))
    log_scale, scale, pull, source, known = work[0], work[1], work[2], work[3], work[4]
    partner, ideal, link, reach, common = work[5], work[6], work[7], work[8], work[9]
    sign, product = (1.0 if top else -1.0), 0.0
    for i in range(n):
        log_scale[i] = -_log_sum(0.0, -sign * split[i])
        pull[i] = -sign * math.expm1(log_scale[i])
        scale[i] = math.exp(log_scale[i] + log_feed[i])
        product += scale[i]
    growth = scale[:n] * pull[:n]
    for i in range(n):
        known[i], partner[i], source[i] = 1 / product, 0.0, 1.0
        for p in range(n):
            tangent[0, 0, i, p] = (i == p) * pull[p] - growth[p] / product

    for step in range(count):
        j = n_stages - 1 - step if top else step
        s = min(j, len(stages) - 1)
        # Stage 1 meets fresh organic, so it has no inlet to fall short from.
        efficiency, inner = (stages[s, n] if j else 1.0), flow * stages[s, n + 1]
        outer, own = inner + product, n + step * settings
        width, mean, slip = own + settings, 0.0, (1 - efficiency) / outer
        if top:
            # Murphree's relation, solved for x: Newton climbs to the mean of alpha from below.
            for _ in range(60):
                total = slope = 0.0
                for i in range(n):
                    share = 1 / (slip * inner * mean + efficiency * stages[s, i])
                    partner[i] = (known[i] - slip * source[i]) * share
                    total += partner[i] * scale[i]
                    slope += partner[i] * scale[i] * share * efficiency * stages[s, i]
                miss = 1 - total * mean
                mean += miss / slope
                if slip == 0 or abs(miss) < 1e-14:
                    break
        else:
            for i in range(n):
                mean += stages[s, i] * known[i] * scale[i]
        common[:width], norm = 0.0, 0.0
        for i in range(n):
            inlet = partner[i]
            if top:
                ideal[i] = stages[s, i] * partner[i]
                partner[i] *= mean
                inlet, organic = (inner * partner[i] + source[i]) / outer, known[i]
            else:
                ideal[i] = stages[s, i] * known[i] / mean
                partner[i] = organic = (1 - efficiency) * inlet + efficiency * ideal[i]
            link[i] = inner * partner[i] / (inner * partner[i] + source[i])
            reached = efficiency * ideal[i] / organic
            gain = (ideal[i] - inlet) / organic if j else 0.0
            for p in range(width):
                tangent[step + 1, 0, i, p] = -growth[p] / outer if p < n else 0.0
            tangent[step + 1, 0, i, i] += (1 - link[i]) * pull[i]
            if settings:
                tangent[step + 1, 0, i, own + n + 1] = link[i] - inner / outer
            if top:
                direct = 1 / (reached + (1 - reached) * link[i])
                lagged, reach[i], gain = (reached - 1) * direct, reached * direct, -gain * direct
                before, phase = step + 1, 0
            else:
                direct, lagged, reach[i] = reached, (1 - reached if step else 0.0), reached
                before, phase = (step - 1, 1) if step else (0, 0)
            # Slopes at a fixed mean of alpha; `common` then restores the fractions' sum of one.
            for p in range(width):
                slope = direct * tangent[step, 0, i, p]
                tangent[step, 1, i, p] = slope + lagged * tangent[before, phase, i, p]
            if settings:
                tangent[step, 1, i, own + i] -= sign * reach[i]
                tangent[step, 1, i, own + n] += gain
            weight = partner[i] * scale[i]
            for p in range(width):
                common[p] += weight * tangent[step, 1, i, p]
            norm += weight * reach[i]
        for i in range(n):
            for p in range(width):
                tangent[step, 1, i, p] -= reach[i] / norm * common[p]
                tangent[step + 1, 0, i, p] += link[i] * tangent[step, 1, i, p]
            profile[int(top), j, i] = known[i] * scale[i]
            profile[int(not top), j, i] = partner[i] * scale[i]
            known[i] = size = (inner * partner[i] + source[i]) / outer
            if not 1e-30 < size < 1e30:
                known[i], partner[i] = 1.0, partner[i] / size
                log_scale[i] += math.log(size)
                source[i] = math.exp(-_log_sum(0.0, -sign * split[i]) - log_scale[i])
                scale[i] = math.exp(log_scale[i] + log_feed[i])
    for i in range(n):
        end[i] = log_scale[i] + math.log(known[i] if top else partner[i])


@compiled
def _meet_export(split: Array, log_feed: Array, cut: int, gap: float, weight: Array) -> float:
    """Shift all splits alike (Holland's theta) until the products have the right flows.

    The elements from `cut` on exceed the organic product by `gap`, so what strays from them must
    exceed what strays into it by the same. Returns ln of that balance's size, with `weight` as the
    export's slope in each split, in that unit.
    """
    low, high, shift, size = -split.max() - 800, -split.min() + 800, 0.0, 0.0
    for _ in range(200):
        lost, gained = math.log(max(-gap, 0.0)), math.log(max(gap, 0.0))
        for i in range(len(split)):
            away = split[i] + shift if i >= cut else -split[i] - shift
            stray = -_log_sum(0.0, away)
            weight[i] = log_feed[i] + 2 * stray + away
            if i >= cut:
                lost = _log_sum(lost, log_feed[i] + stray)
            else:
                gained = _log_sum(gained, log_feed[i] + stray)
        for i in range(len(split)):
            weight[i] = math.exp(weight[i] - (lost if i >= cut else gained))
        miss, size = lost - gained, lost
        low, high = (shift, high) if miss > 0 else (low, shift)
        step = miss / weight.sum()
        if abs(miss) < 1e-9 or high - low < 1e-12:
            shift += step if abs(step) < 1e-6 else 0.0
            break
        shift = shift + step if low < shift + step < high else (low + high) / 2
    split += shift
    return size


@compiled
def _linearise(split: Array, case: tuple, profile: Array, tangent: Array, system: Array) -> float:
    """Fill `system` with Newton's matrix and, last, its right side. Returns the worst mismatch."""
    log_feed, stages, extractant, scrub, feed_stage, cut, gap = case
    n, above = len(split), profile.shape[1] - feed_stage
    ends = np.empty((2, n))
    system[n, n + 1] = _meet_export(split, log_feed, cut, gap, system[n, :n])
    for top in (False, True):
        flow, count, side = (scrub, above, 1) if top else (extractant, feed_stage, 0)
        _march(top, split, log_feed, stages, flow, count, profile, tangent[side], ends[side])
    worst = 0.0
    for i in range(n):
        for p in range(n):
            system[i, p] = tangent[1, above, 0, i, p] - tangent[0, feed_stage - 1, 1, i, p]
        # Both sections sum to one, so one equation is spare: a free common offset takes it up.
        system[i, n], system[i, n + 1] = 1.0, ends[0, i] - ends[1, i]
        worst = max(worst, abs(system[i, n + 1]))
    system[n, n] = 0.0
    return worst if np.isfinite(system.sum()) else np.inf


@compiled
def eliminate(system: Array) -> None:
    """Gauss-Jordan elimination in place. At this size a call to LAPACK costs far more."""
    n = len(system)
    for k in range(n):
        pivot = k
        for i in range(k + 1, n):
            pivot = i if abs(system[i, k]) > abs(system[pivot, k]) else pivot
        head = system[pivot, k]
        for p in range(k, system.shape[1]):
            system[pivot, p], system[k, p] = system[k, p], system[pivot, p] / head
        for i in range(n):
            factor = system[i, k] if i != k else 0.0
            for p in range(k, system.shape[1]):
                system[i, p] -= factor * system[k, p]


@compiled
def _newton(split: Array, case: tuple, profile: Array, tangent: Array, limit: int) -> int:
    """Refine `split` in place, halving steps that do not help."""
    n = len(split)
    system, start, step = np.empty((n + 1, n + 2)), split.copy(), np.zeros(n)
    best, length = np.inf, 1.0
    for _ in range(limit):
        worst = _linearise(split, case, profile, tangent, system)
        if worst < 2e-13 or best / 4 < worst < 1e-10:
            # The feed and the flows are rounded to 1e-16, which then decides where the front is.
            return UNPLACED if system[n, n + 1] < math.log(1e-14) else SOLVED
        # Between two pinches the mismatch is small but flat, so no descent is asked for there.
        if worst < max(best, 0.5) or length < 0.01:
            system[n, n + 1] = 0.0
            for i in range(n):
                system[i, i] += 1e-12
            eliminate(system)
            best, length = worst, 1.0
            for i in range(n):
                start[i], step[i] = split[i], system[i, n + 1]
                length = min(length, (20 + 3 * worst) / abs(step[i]))
        else:
            length /= 2
        for i in range(n):
            split[i] = start[i] + length * step[i]
    return FAILED


@compiled
def _case(feed: Array, stages: Array, flows: Array) -> tuple:
    extractant, scrub, feed_stage, export = flows[0], flows[1], int(flows[2]), flows[3]
    cut, gap = len(feed), -export
    while cut and (abs(gap + feed[cut - 1]) < abs(gap) or feed[cut - 1] == 0):
        cut -= 1
        gap += feed[cut]
    return np.log(feed), stages, extractant, scrub, feed_stage, cut, gap


@compiled
def solve(
    feed: Array, stages: Array, flows: Array, splits: Array, profiles: Array, status: Array
) -> None:
    """Solve each row, starting from its `splits` unless they are NaN.

    `stages` is (row, stage or 1, each alpha + efficiency + circulation), `flows` is (row,
    extractant + scrub + feed stage + export) and `profiles` is (row, phase, stage, element).
    """
    n_stages, n = profiles.shape[2:]
    tangent = np.zeros((2, n_stages + 1, 2, n, n))
    for row in range(len(feed)):
        split, profile = splits[row], profiles[row]
        case = _case(feed[row], stages[row], flows[row])
        if not np.isnan(split[0]):
            status[row] = _newton(split, case, profile, tangent, 12)
            if status[row] != FAILED:
                continue
        # Start from Fenske's split, the sharpest there can be. If that fails, solve a cascade of
        # weaker separation factors, and strengthen them as fast as Newton's method can follow.
        slope, done, stride, solved = np.empty(n), 0.0, 1.0, np.zeros(n)
        for i in range(n):
            slope[i] = n_stages * math.log(stages[row, stages.shape[1] // 2, i])
        while done < 1 and stride > 1e-9:
            power, weaker = min(1.0, done + stride), stages[row].copy()
            for j in range(len(weaker)):
                for i in range(n):
                    weaker[j, i] **= power
            for i in range(n):
                split[i] = solved[i] + slope[i] * (power - done)
            status[row] = _newton(split, _case(feed[row], weaker, flows[row]), profile, tangent, 25)
            if status[row] == FAILED:
                stride = (power - done) / 3
                continue
            for i in range(n):
                slope[i], solved[i] = (split[i] - solved[i]) / (power - done), split[i]
            done, stride = power, 2 * stride


@compiled
def differentiate(
    feed: Array,
    stages: Array,
    flows: Array,
    splits: Array,
    places: Array,
    masks: Array,
    by_setting: Array,
    by_export: Array,
) -> None:
    """Give the slopes of ln(inside/outside), for each (phase, stage) place and its pair of masks.

    `by_setting` is (row, place, stage, each ln alpha + efficiency + ln circulation).
    """
    n_stages, settings = by_setting.shape[2:]
    n = settings - 2
    width = n + n_stages * settings
    tangent, profile = np.zeros((2, n_stages + 1, 2, n, width)), np.empty((2, n_stages, n))
    newton, direct = np.empty((n + 1, n + 2)), np.empty(width)
    system = np.empty((n + 1, n + 2 + n_stages * settings))
    for row in range(len(feed)):
        case = _case(feed[row], stages[row], flows[row])
        _linearise(splits[row].copy(), case, profile, tangent, newton)
        below, above = case[4], n_stages - case[4]
        system[:] = 0.0
        for i in range(n + 1):
            for p in range(n + 1):
                system[i, p] = newton[i, p] + 1e-12 * (i == p < n)
        system[n, n + 1] = math.exp(min(-newton[n, n + 1], 100.0))
        for j in range(n_stages):
            side, step = (0, j) if j < below else (1, n_stages - 1 - j)
            for i in range(n):
                for k in range(settings):
                    p = n + step * settings + k
                    end = -tangent[1, above, 0, i, p] if side else tangent[0, below - 1, 1, i, p]
                    system[i, n + 2 + j * settings + k] = end
        eliminate(system)
        for m in range(len(places)):
            phase, at = places[m, 0], places[m, 1]
            side, step = (0, at) if at < below else (1, n_stages - 1 - at)
            direct[:] = 0.0
            for part in range(2):
                amounts = masks[m, part] * profile[phase, at]
                for i in range(n):
                    share = (1 - 2 * part) * amounts[i] / max(amounts.sum(), 1e-300)
                    for p in range(n + (step + 1) * settings):
                        direct[p] += share * tangent[side, step, int(phase != side), i, p]
            slopes = by_setting[row, m].reshape(-1)
            slopes[:], by_export[row, m] = 0.0, 0.0
            for i in range(n):
                by_export[row, m] += direct[i] * system[i, n + 1]
                for p in range(len(slopes)):
                    slopes[p] += direct[i] * system[i, n + 2 + p]
            for earlier in range(step + 1):
                j = n_stages - 1 - earlier if side else earlier
                for k in range(settings):
                    by_setting[row, m, j, k] += direct[n + earlier * settings + k]

"""The running plant's stage equations, compiled. None is shared with the models that it tests.

The reaction is RE³⁺ + 3 (HA)₂ ⇌ REA₃(HA)₃ + 3 H⁺. A stage is a mixer that holds nothing, followed
by a well-stirred settler for each phase. The plant's state, `settlers`, is in mol/L and is shaped
(stage, phase, species). The species are the elements, and last the `REAGENT`: free acid in the
aqueous phase, and unspent soap (saponified extractant) in the organic.
"""

import math
from typing import NamedTuple

import numpy as np

from reelib.cascade.kernels import compiled

AQUEOUS, ORGANIC = 0, 1
REAGENT = -1
VALENCE = 3
# Euler's method keeps every concentration positive while a step replaces less than a settler.
MOST_REPLACED_IN_A_STEP = 0.5


class Battery(NamedTuple):
    """The mixer-settlers and their chemistry. A named tuple, since numba takes no dataclass."""

    constants: np.ndarray  # K of each element
    efficiency: np.ndarray  # of each stage, at `rated_l_min`
    rated_l_min: float  # of both phases together, through a mixer
    feed_stage: int  # counted from 1
    feed_phase: int
    dimer_mol_l: float  # all the extractant, free and bound
    entrainment: float  # litres of aqueous phase carried on by a litre of organic
    aqueous_l: float  # in each stage
    organic_l: float


class Streams(NamedTuple):
    """What enters the battery."""

    feed_l_min: float
    feed_mol_l: np.ndarray  # of each element
    organic_l_min: float
    soap_mol_l: float
    scrub_l_min: float
    acid_mol_l: float
    # Take off the soap whatever acid the raffinate carries away, so that the export is S − W.
    holds_export: bool = False


@compiled
def equilibrate(
    moles: np.ndarray,
    constants: np.ndarray,
    aqueous_l: float,
    organic_l: float,
    dimer_mol_l: float,
    ratio: float,
    result: np.ndarray,
) -> None:
    """Share `moles` between the phases so that Dᵢ = Kᵢ [(HA)₂]³ / [H⁺]³; `result` gets mol/L.

    The reagent's entry in `moles` is the free acid that there would be with no metal extracted,
    which soap makes negative. The one unknown is the ratio [(HA)₂] / [H⁺], first guessed as
    `ratio`. It is found by Newton's method, where the loading that the distribution ratios give
    meets the loading that the extractant's and the acid's balances give.
    """
    n_elements = len(constants)
    acid_if_all_extracted = moles[REAGENT]
    for i in range(n_elements):
        acid_if_all_extracted += VALENCE * moles[i]
    if acid_if_all_extracted <= 0:
        for i in range(n_elements):
            result[AQUEOUS, i], result[ORGANIC, i] = 0.0, moles[i] / organic_l
        result[AQUEOUS, REAGENT] = 0.0
        result[ORGANIC, REAGENT] = -acid_if_all_extracted / organic_l
        return

    low, high = 0.0, math.inf
    for _ in range(200):
        loading, slope = 0.0, 0.0
        for i in range(n_elements):
            distribution = constants[i] * ratio**3
            per_litre = 1 / (aqueous_l + organic_l * distribution)
            organic = moles[i] * distribution * per_litre
            loading += organic
            slope += 3 * organic * aqueous_l * per_litre
        dilution = 1 / (aqueous_l + ratio * organic_l)
        balanced = (dimer_mol_l * aqueous_l - ratio * moles[REAGENT]) * dilution / VALENCE
        balanced_slope = -(moles[REAGENT] / VALENCE + balanced * organic_l) * dilution
        step = (balanced - loading) / (slope / ratio - balanced_slope)
        if abs(step) < 1e-8 * ratio:
            ratio += step
            break
        low, high = (ratio, high) if step > 0 else (low, ratio)
        ratio = min(ratio + step, 4 * ratio)
        if not low < ratio < high:
            ratio = (low + high) / 2

    acid = moles[REAGENT]
    for i in range(n_elements):
        distribution = constants[i] * ratio**3
        result[AQUEOUS, i] = moles[i] / (aqueous_l + organic_l * distribution)
        result[ORGANIC, i] = distribution * result[AQUEOUS, i]
        acid += VALENCE * organic_l * result[ORGANIC, i]
    result[AQUEOUS, REAGENT], result[ORGANIC, REAGENT] = acid / aqueous_l, 0.0


@compiled
def net_flows(battery: Battery, streams: Streams) -> np.ndarray:
    """The L/min of each phase that leave each stage, entrainment apart."""
    flows = np.empty((len(battery.efficiency), 2))
    flows[:, AQUEOUS], flows[:, ORGANIC] = streams.scrub_l_min, streams.organic_l_min
    if battery.feed_phase == AQUEOUS:
        flows[: battery.feed_stage, AQUEOUS] += streams.feed_l_min
    else:
        flows[battery.feed_stage - 1 :, ORGANIC] += streams.feed_l_min
    return flows


@compiled
def mix(
    settlers: np.ndarray, battery: Battery, streams: Streams, mixed: np.ndarray, flows: np.ndarray
) -> None:
    """Run every mixer: `mixed` gets the mol/L that leave it, and `flows` the L/min.

    A mixer goes the fraction E of the way from its inflows to their equilibrium. As in a stirred
    tank with first-order transfer, 1/E − 1 grows in proportion to the flow.
    """
    n_stages, _, n_species = settlers.shape
    net = net_flows(battery, streams)
    inflow, ideal, moles = np.empty((2, n_species)), np.empty((2, n_species)), np.empty(n_species)
    for j in range(n_stages):
        first, last = j == 0, j == n_stages - 1
        carried_in = 0.0 if first else battery.entrainment * net[j - 1, ORGANIC]
        carried_on = 0.0 if last else battery.entrainment * net[j, ORGANIC]
        aqueous_l = flows[j, AQUEOUS] = net[j, AQUEOUS] + carried_in + carried_on
        organic_l = flows[j, ORGANIC] = net[j, ORGANIC]

        for i in range(n_species):
            inflow[AQUEOUS, i] = inflow[ORGANIC, i] = 0.0
            if not last:
                from_above = net[j + 1, AQUEOUS] + carried_on
                inflow[AQUEOUS, i] += from_above * settlers[j + 1, AQUEOUS, i]
            if not first:
                inflow[AQUEOUS, i] += carried_in * settlers[j - 1, AQUEOUS, i]
                inflow[ORGANIC, i] += net[j - 1, ORGANIC] * settlers[j - 1, ORGANIC, i]
        if first:
            inflow[ORGANIC, REAGENT] += streams.organic_l_min * streams.soap_mol_l
            if streams.holds_export:
                inflow[ORGANIC, REAGENT] -= net[0, AQUEOUS] * settlers[0, AQUEOUS, REAGENT]
        if last:
            inflow[AQUEOUS, REAGENT] += streams.scrub_l_min * streams.acid_mol_l
        if j == battery.feed_stage - 1:
            for i in range(n_species - 1):
                inflow[battery.feed_phase, i] += streams.feed_l_min * streams.feed_mol_l[i]

        moles[REAGENT] = inflow[AQUEOUS, REAGENT] - inflow[ORGANIC, REAGENT]
        free_dimer = battery.dimer_mol_l
        for i in range(n_species - 1):
            moles[i] = inflow[AQUEOUS, i] + inflow[ORGANIC, i]
            moles[REAGENT] -= VALENCE * inflow[ORGANIC, i]
            free_dimer -= VALENCE * settlers[j, ORGANIC, i]
        guess = max(free_dimer, 1e-3) / max(settlers[j, AQUEOUS, REAGENT], 1e-3)
        equilibrate(
            moles, battery.constants, aqueous_l, organic_l, battery.dimer_mol_l, guess, ideal
        )

        haste = (aqueous_l + organic_l) / battery.rated_l_min
        efficiency = 1 / (1 + haste * (1 / battery.efficiency[j] - 1))
        for phase in (AQUEOUS, ORGANIC):
            unchanged = (1 - efficiency) / flows[j, phase]
            for i in range(n_species):
                mixed[j, phase, i] = efficiency * ideal[phase, i] + unchanged * inflow[phase, i]


@compiled
def advance(settlers: np.ndarray, battery: Battery, streams: Streams, minutes: float) -> None:
    """Move `settlers` on in time, in place. Every element is conserved to rounding."""
    n_stages, _, n_species = settlers.shape
    mixed, flows = np.empty_like(settlers), np.empty((n_stages, 2))
    volumes = (battery.aqueous_l, battery.organic_l)
    mix(settlers, battery, streams, mixed, flows)
    turnover = max(flows[:, AQUEOUS].max() / volumes[0], flows[:, ORGANIC].max() / volumes[1])
    n_steps = math.ceil(minutes * turnover / MOST_REPLACED_IN_A_STEP)
    for step in range(n_steps):
        if step:
            mix(settlers, battery, streams, mixed, flows)
        for j in range(n_stages):
            for phase in (AQUEOUS, ORGANIC):
                replaced = minutes / n_steps * flows[j, phase] / volumes[phase]
                for i in range(n_species):
                    settlers[j, phase, i] += replaced * (mixed[j, phase, i] - settlers[j, phase, i])


@compiled
def linearise(
    settlers: np.ndarray, battery: Battery, streams: Streams, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What leaves the mixers less what the settlers hold, and its Jacobian, in units of `scale`.

    The Jacobian is in LAPACK's banded form. A mixer sees only its own stage and its neighbours,
    so one finite difference serves every third stage.
    """
    n_stages, _, n_species = settlers.shape
    width = 2 * n_species
    band = 2 * width - 1
    nudge = 1e-8
    mixed, moved = np.empty_like(settlers), np.empty_like(settlers)
    flows = np.empty((n_stages, 2))
    mix(settlers, battery, streams, mixed, flows)
    jacobian = np.zeros((2 * band + 1, settlers.size))
    before, after, scale = mixed.ravel(), moved.ravel(), scale.ravel()
    for start in range(3 * width):
        nudged = settlers.copy()
        nudged.ravel()[start :: 3 * width] += nudge
        mix(nudged, battery, streams, moved, flows)
        for column in range(start, settlers.size, 3 * width):
            stage = column // width
            for row in range(max(stage - 1, 0) * width, min(stage + 2, n_stages) * width):
                slope = (after[row] - before[row]) / nudge
                jacobian[band + row - column, column] = slope * scale[column] / scale[row]
    jacobian[band] -= 1
    return (before - settlers.ravel()) / scale, jacobian

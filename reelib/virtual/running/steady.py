"""The running plant's steady states, and the least organic that holds a purity."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import solve_banded
from scipy.optimize import brentq

from reelib.cascade.case import beta_columns
from reelib.cascade.steady import simulate
from reelib.virtual.running import chemistry
from reelib.virtual.running.chemistry import AQUEOUS, ORGANIC, REAGENT, VALENCE, Battery, Streams

MOST_STEPS = 2000
NEGLIGIBLE_MOL_L = 1e-12


@dataclass(frozen=True)
class SteadyState:
    """The settlers' contents, in mol/L by stage, phase and species, and what holds them there."""

    settlers: np.ndarray
    streams: Streams

    def impurities(self, cut: int) -> np.ndarray:
        """The organic and the aqueous product's, when the elements from `cut` on are extracted."""
        organic, aqueous = self.settlers[-1, ORGANIC, :-1], self.settlers[0, AQUEOUS, :-1]
        return np.array([organic[:cut].sum() / organic.sum(), aqueous[cut:].sum() / aqueous.sum()])


def feed_mol_min(streams: Streams) -> float:
    """The rare earth that is fed."""
    return streams.feed_l_min * streams.feed_mol_l.sum()


def settle(battery: Battery, streams: Streams, start: np.ndarray | None = None) -> np.ndarray:
    """Find the settlers' steady contents by pseudo-transient continuation.

    Implicit Euler steps lengthen until they are Newton's, and shorten when a front moves too far.
    """
    settlers = _first_guess(battery, streams) if start is None else start
    pace = 3.0  # the step's length, in residence times
    for _ in range(MOST_STEPS):
        scale = settlers + NEGLIGIBLE_MOL_L
        residual, jacobian = chemistry.linearise(settlers, battery, streams, scale)
        band = len(jacobian) // 2
        jacobian[band] -= 1 / pace
        relative = solve_banded((band, band), jacobian, -residual, check_finite=False)
        change = relative.reshape(scale.shape) * scale
        moved = np.abs(change / (settlers.sum(axis=2, keepdims=True) + 0.01)).max()
        if not moved < 0.5:
            pace /= 4
            continue
        settlers = np.maximum(settlers + change, settlers / 10)
        if pace > 1e7 and np.abs(residual).max() < 1e-9 and moved < 1e-5:
            return settlers
        pace = min(pace * np.clip(0.15 / (moved + 1e-9), 0.5, 30), 1e12)
    raise ValueError("the mass-action plant found no steady state for these flows")


def at_export(
    battery: Battery, streams: Streams, export: float, start: np.ndarray | None = None
) -> SteadyState:
    """The steady state in which the organic flow sends this share of the feed to its product."""
    extracted = (export - battery.feed_phase) * feed_mol_min(streams)
    base = VALENCE * extracted + streams.scrub_l_min * streams.acid_mol_l
    organic_l_min = base / streams.soap_mol_l
    for _ in range(20):
        held = streams._replace(
            organic_l_min=organic_l_min, soap_mol_l=base / organic_l_min, holds_export=True
        )
        settlers = start = settle(battery, held, start)
        raffinate_l_min = chemistry.net_flows(battery, held)[0, AQUEOUS]
        acid_lost = raffinate_l_min * settlers[0, AQUEOUS, REAGENT]
        before, organic_l_min = organic_l_min, (base - acid_lost) / streams.soap_mol_l
        if abs(organic_l_min / before - 1) < 1e-5:
            break
    return SteadyState(settlers, streams._replace(organic_l_min=organic_l_min))


def equally_pure(battery: Battery, streams: Streams, cut: int) -> SteadyState:
    """The steady state, at this scrub, in which the two products are equally pure."""
    wanted = streams.feed_mol_l[cut:].sum() / streams.feed_mol_l.sum()
    state = at_export(battery, streams, wanted)
    # The export at which both impurities are x is (wanted − x) / (1 − 2x), and x lies below this.
    most = min(state.impurities(cut).max(), wanted / 2, (1 - wanted) / 2)

    def imbalance(impurity: float) -> float:
        nonlocal state
        state = at_export(
            battery, streams, (wanted - impurity) / (1 - 2 * impurity), state.settlers
        )
        return state.impurities(cut).mean() - impurity

    imbalance(brentq(imbalance, 0, most, xtol=1e-3 * most))
    return state


def with_least_organic(battery: Battery, streams: Streams, cut: int, purity: float) -> SteadyState:
    """The steady state with the least organic in which both products reach `purity`.

    There both are exactly at the purity, which fixes the export; the scrub is then searched for.
    """
    if not 0.5 < purity < 1:
        raise ValueError(f"purity is {purity}; give a fraction above 0.5 and below 1")
    wanted = streams.feed_mol_l[cut:].sum() / streams.feed_mol_l.sum()
    export = (wanted - (1 - purity)) / (2 * purity - 1)
    # With an organic feed, this much scrub only strips the raffinate, and leaves no reflux.
    stripping_mol_min = battery.feed_phase * (1 - export) * feed_mol_min(streams)
    stripping_l_min = VALENCE * stripping_mol_min / streams.acid_mol_l
    state = at_export(battery, streams, export)

    def excess_impurity(log_reflux: float) -> float:
        nonlocal state
        scrubbed = streams._replace(scrub_l_min=stripping_l_min + np.exp(log_reflux))
        state = at_export(battery, scrubbed, export, state.settlers)
        return np.log(state.impurities(cut)[0] / (1 - purity))

    near = np.log(streams.scrub_l_min - stripping_l_min)
    side = np.sign(excess_impurity(near))
    for far in near + side * 0.15 * np.arange(1, 20):
        if np.sign(excess_impurity(far)) != side:
            excess_impurity(brentq(excess_impurity, far - side * 0.15, far, xtol=1e-4))
            return state
    raise ValueError(f"no flows bring both products of this plant to exactly {purity}")


def _first_guess(battery: Battery, streams: Streams) -> np.ndarray:
    """The constant-flow theory's profile. It saves steps, and leaves no mark on the answer."""
    n_stages, fed = len(battery.efficiency), feed_mol_min(streams)
    names = [f"E{i}" for i in range(len(battery.constants))]
    scrub = streams.scrub_l_min * streams.acid_mol_l / VALENCE / fed
    extractant = streams.organic_l_min * streams.soap_mol_l / VALENCE / fed
    export = np.clip(extractant - scrub + battery.feed_phase, 0.01, 0.99)
    extractant = export + scrub - battery.feed_phase
    feed = streams.feed_mol_l / streams.feed_mol_l.sum()
    betas = (battery.constants[1:] / battery.constants[:-1]) ** battery.efficiency.mean()
    case = {f"feed_{name}": share for name, share in zip(names, feed, strict=True)}
    case |= dict(zip(beta_columns(names), betas, strict=True))
    case |= {"feed_mode": battery.feed_phase, "feed_stage": battery.feed_stage}
    # Off the cut by a hair, where the theory cannot place the front between very pure products.
    case |= {"extractant": extractant + 1e-9, "scrub": scrub}
    profiles = simulate(pd.DataFrame([case]), n_stages)

    aqueous_mol_min = np.full(n_stages, scrub * fed)
    aqueous_mol_min[: battery.feed_stage] += (1 - battery.feed_phase) * fed
    aqueous_mol_min[0] = (1 - export) * fed
    aqueous_mol_l = aqueous_mol_min / chemistry.net_flows(battery, streams)[:, AQUEOUS]
    settlers = np.zeros((n_stages, 2, len(names) + 1))
    settlers[:, AQUEOUS, :-1] = profiles.aqueous[0] * aqueous_mol_l[:, None]
    settlers[:, ORGANIC, :-1] = profiles.organic[0] * streams.soap_mol_l / VALENCE
    settlers[:, AQUEOUS, REAGENT] = 0.1
    # Ten hours of running let the acid find its level.
    chemistry.advance(settlers, battery, streams, 600.0)
    return settlers

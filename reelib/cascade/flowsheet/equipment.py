"""Scale a train to a tonnage: real stages, pumps, tanks, inventory and reagents."""

import math
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from reelib.cascade.flowsheet.train import Cut, Train
from reelib.cascade.sizing import fewest_stages
from reelib.io.compositions import VALENCE

HCL_G_MOL, NAOH_G_MOL = 36.46, 40.00  # from IUPAC's atomic weights
HOURS_IN_A_LEAP_YEAR = 8784
# The least and the most that a plant could have, for each field of `Basis`.
POSSIBLE = {
    "efficiency": (0.1, 1),
    "margin": (0, 2),
    "mixer_minutes": (0.1, 240),
    "settler_minutes": (0.1, 240),
    "feed_mol_l": (0.001, 4),
    "loading_mol_l": (0.001, 1),
    "acid_mol_l": (0.01, 12),
    "strip_excess": (0, 5),
    "hours_per_year": (1, HOURS_IN_A_LEAP_YEAR),
}


@dataclass(frozen=True)
class Basis:
    """The basis of design. Every default is assumed; put your own in.

    Parameters
    ----------
    efficiency
        Each stage's Murphree efficiency, in the organic phase.
    margin
        The share of stages that is added to each section, beyond what the purities need.
    mixer_minutes, settler_minutes
        The residence times, of both phases.
    feed_mol_l, loading_mol_l, acid_mol_l
        The rare earth in every cascade's feed and in the loaded organic, and the acid's strength.
    strip_excess
        The share of strip acid that is used beyond three moles for each mole of rare earth.
    hours_per_year
        The working hours.
    """

    efficiency: float = 0.9
    margin: float = 0.1
    mixer_minutes: float = 5.0
    settler_minutes: float = 15.0
    feed_mol_l: float = 1.5
    loading_mol_l: float = 0.18
    acid_mol_l: float = 4.0
    strip_excess: float = 0.1
    hours_per_year: float = 7200.0

    def __post_init__(self) -> None:
        for field in fields(self):
            value, (least, most) = getattr(self, field.name), POSSIBLE[field.name]
            if not least <= value <= most:
                raise ValueError(
                    f"{field.name} is {value:g}; give a number from {least:g} to {most:g}, such as "
                    f"{field.default:g}"
                )


def equip(train: Train, tonnes_per_year: float, basis: Basis | None = None) -> pd.DataFrame:
    """A row for each cascade: its case for `simulate`, and what to build and feed.

    Parameters
    ----------
    train
        From `design_train`.
    tonnes_per_year
        Of rare-earth oxide in the plant's feed.
    basis
        Efficiency, margin, residence times, strengths and working hours.

    Returns
    -------
    DataFrame
        `n_stages` and `feed_stage` count ideal stages. `built_stages` and `built_feed_stage` are
        the fewest that the solver finds at the stated efficiency, plus the margin. The strip's
        stages are not counted, but its acid is. Then the four flows in L/min; organic over aqueous
        flow in each section; one stage's `mixer_m3` and `settler_m3`; the `organic_held_m3` and
        `oxide_held_t` of the whole cascade; and tonnes of pure HCl and NaOH per tonne of oxide fed
        to the *plant*, which therefore add up.
    """
    if not 0 < tonnes_per_year < np.inf:
        raise ValueError(f"tonnes_per_year is {tonnes_per_year}; give a positive number")
    rows = [_equip(train, cut, tonnes_per_year, basis or Basis()) for cut in train.cuts]
    cases = train.cases()
    return pd.concat([pd.DataFrame(rows, cases.index), cases], axis=1).reset_index()


def _reagents_per_tonne(train: Train, basis: Basis, cut: Cut) -> tuple[float, float]:
    """One cascade's tonnes of HCl (scrub and strip) and of NaOH, per tonne of oxide in the ore."""
    point = cut.point
    per_gram_of_ore = VALENCE * cut.feed.sum() / (train.ore @ train.oxide_masses)
    stripped = point.scrub[0] + point.export[0] * (1 + basis.strip_excess)
    return (
        per_gram_of_ore * stripped * HCL_G_MOL,
        per_gram_of_ore * point.extractant[0] * NAOH_G_MOL,
    )


def _equip(train: Train, cut: Cut, tonnes_per_year: float, basis: Basis) -> dict[str, float]:
    try:
        real = fewest_stages(cut.point, cut.unextracted, cut.limits, basis.efficiency)
    except ValueError as error:
        raise ValueError(
            f"in the cut {cut.name} at efficiency {basis.efficiency}, {error}"
        ) from None
    # Rounded first, or 10 stages and a tenth would come to 12.
    extracting, scrubbing = (
        math.ceil(round(count * (1 + basis.margin), 9))
        for count in (real.feed_stage, real.n_stages - real.feed_stage)
    )

    ore_g_min = 1e6 * tonnes_per_year / (60 * basis.hours_per_year)
    feed_mol_min = ore_g_min / (train.ore @ train.oxide_masses) * cut.feed.sum()
    organic_mol_min = feed_mol_min * cut.point.extractant[0]
    scrub_mol_min = feed_mol_min * cut.point.scrub[0]
    export_mol_min = feed_mol_min * cut.point.export[0]
    feed_l_min = feed_mol_min / basis.feed_mol_l
    organic_l_min = organic_mol_min / basis.loading_mol_l
    scrub_l_min = VALENCE * scrub_mol_min / basis.acid_mol_l
    strip_l_min = VALENCE * export_mol_min * (1 + basis.strip_excess) / basis.acid_mol_l
    # Every stage is built for the extraction section, which has the larger flow.
    mixer_l_min = feed_l_min + organic_l_min + scrub_l_min

    minutes = basis.mixer_minutes + basis.settler_minutes
    is_extracting = np.arange(real.n_stages) < real.feed_stage
    aqueous_mol_min = scrub_mol_min + feed_mol_min * is_extracting
    stage_g_min = organic_mol_min * real.solution.organic[0] @ train.oxide_masses
    stage_g_min += aqueous_mol_min * (real.solution.aqueous[0] @ train.oxide_masses)
    acid, base = _reagents_per_tonne(train, basis, cut)
    return {
        "built_stages": extracting + scrubbing,
        "built_feed_stage": extracting,
        "feed_l_min": feed_l_min,
        "organic_l_min": organic_l_min,
        "scrub_l_min": scrub_l_min,
        "strip_l_min": strip_l_min,
        "phase_ratio_extraction": organic_l_min / (feed_l_min + scrub_l_min),
        "phase_ratio_scrub": organic_l_min / scrub_l_min,
        "mixer_m3": mixer_l_min * basis.mixer_minutes / 1000,
        "settler_m3": mixer_l_min * basis.settler_minutes / 1000,
        "organic_held_m3": (extracting + scrubbing) * organic_l_min * minutes / 1000,
        "oxide_held_t": (extracting + scrubbing) * stage_g_min.mean() * minutes / 1e6,
        "acid_t_per_t": acid,
        "base_t_per_t": base,
        "feed_mol_l": basis.feed_mol_l,
        "loading_mol_l": basis.loading_mol_l,
        "acid_mol_l": basis.acid_mol_l,
    }

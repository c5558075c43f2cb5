"""A virtual plant that parts Pr from Nd (didymium), with a model of it and readings from it."""

from collections.abc import Sequence

import pandas as pd

from reelib.cascade import HybridCascade, VirtualPlant
from reelib.virtual.steady_plant import ASSAYS

PLANT = VirtualPlant(
    extracted=("Nd",), ore={"Pr": 0.25, "Nd": 0.75}, betas={"beta_Nd_Pr": (1.4, 1.6)}, coupling=1.0
)
POINT = {
    **{"feed_Pr": 0.25, "feed_Nd": 0.75, "beta_Nd_Pr": 1.5, "feed_mode": 0, "feed_stage": 30},
    **{"extractant": 3.8, "scrub": 3.05},
}


def fitted(plant: VirtualPlant = PLANT, rows: int = 1000) -> HybridCascade:
    """A hybrid model of a plant, from exact flows and assays of five stages and both products."""
    cases = plant.cases(rows)
    assays = plant.assay(cases, [*ASSAYS, "aqueous_1", f"organic_{plant.n_stages}"])
    return HybridCascade(plant.n_stages, plant.extracted).fit(cases, assays)


def assayed(
    plant: VirtualPlant, cases: pd.DataFrame, stages: Sequence[int], sd: float, seed: int = 0
) -> pd.DataFrame:
    """A table of readings: the aqueous phase of these stages, at each true case's steady state."""
    values = plant.assay(cases, [f"aqueous_{stage}" for stage in stages], noise=sd, seed=seed)
    long = values.set_axis(stages, axis=1).rename_axis(index="case", columns="stage").stack()
    return long.reset_index(name="value").assign(phase="aqueous", sd=sd)

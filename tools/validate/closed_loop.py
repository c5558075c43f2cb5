"""The twin in charge of several running plants. They are the project's own, so no data is read."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from reelib.cascade import CascadeTwin
from reelib.virtual import Laboratory, RunningPlant
from reelib.virtual.running.run import UPSET_HOURS
from tools.validate.result import Result

HANDOVER_DAY, DAYS, SEEDS = 45, 30, (11, 12, 13)
UPSET = 0.3
# The pumps' limits, as multiples of the plant's first flows.
PUMPS = np.array([0.25, 2.0])
PLANTS = {
    "LaCe/PrNd": (RunningPlant(), 0.9995),
    "organic feed": (RunningPlant(feed_mode=1), 0.999),
    "Pr/Nd": (
        RunningPlant(
            60, ore={"Pr": 1, "Nd": 3}, betas={"beta_Nd_Pr": 1.5}, extracted=["Nd"], scrub=3.4
        ),
        0.995,
    ),
    "much free acid, and a late, careless laboratory": (
        RunningPlant(
            extraction_constant=1.0,
            laboratory=Laboratory(noise=0.006, gaps=0.15, mistyped=0.04, delay_hours=8),
        ),
        0.999,
    ),
    "24 small stages": (RunningPlant(24, aqueous_l=250, organic_l=1500), 0.99),
}


def check(_: Path) -> Iterator[Result]:
    for name, (plant, purity) in PLANTS.items():
        scores = pd.DataFrame([months(plant, purity, seed) for seed in SEEDS])
        dataset, model = "running plants", f"{name}, {100 * purity:g} %"
        on, organic = 100 * scores.on_specification.min(), 100 * scores.organic.max() - 100
        yield Result(dataset, model, "hours on specification, %", on, at_least=99)
        yield Result(dataset, model, "organic above the least, %", organic, at_most=15)
        yield Result(dataset, model, "hours off specification after an upset", scores.off.max())


def months(plant: RunningPlant, purity: float, seed: int) -> dict[str, float]:
    """Fit the twin to the plant's own past, and hand it the plant twice: calm, and upset."""
    log = plant.run(HANDOVER_DAY - UPSET_HOURS / 24, seed=seed).log
    twin = CascadeTwin(plant.n_stages, plant.extracted, plant.fed_stage, plant.feed_mode).fit(log)
    limits = PUMPS * log.organic_l_min[0], PUMPS * log.scrub_l_min[0]

    def advised(log: pd.DataFrame) -> tuple[float, float]:
        advice = twin.advise(log, purity, *limits)
        return advice.organic_l_min.item(), advice.scrub_l_min.item()

    calm, upset = (
        plant.run(HANDOVER_DAY + DAYS, advised, seed=seed, handover_day=HANDOVER_DAY, upset=size)
        for size in (0.0, UPSET)
    )
    return {
        "on_specification": calm.on_specification(purity, HANDOVER_DAY),
        "organic": calm.organic_over_least(purity, HANDOVER_DAY),
        "off": round(24 * DAYS * (1 - upset.on_specification(purity, HANDOVER_DAY))),
    }

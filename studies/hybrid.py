"""The hybrid model on plants that differ in form. Each seed draws the paper's data set anew."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from reelib.cascade import HybridCascade, VirtualPlant
from reelib.cascade.case import Points
from reelib.cascade.stages import StageSettings
from reelib.metrics import rmse
from reelib.virtual import RunningPlant
from reelib.virtual.steady_plant import ASSAYS
from studies.cascade import ASSAY_NOISE, SIDE_REPEATS, records
from studies.record import Arm, Study

LEAN_ORE = {"La": 40, "Ce": 52, "Pr": 2, "Nd": 6}  # 8 % PrNd, where the training ore has 22 %


@dataclass(frozen=True)
class UnevenPlant(VirtualPlant):
    """Constant flows and βs, with a new efficiency in every stage and a hot spot near stage 22."""

    def chemistry(self, points: Points, aqueous: np.ndarray) -> StageSettings:
        stage = np.arange(1, self.n_stages + 1)
        transfer_units = np.random.default_rng(0).uniform(3, 14, self.n_stages)
        efficiency = transfer_units / (transfer_units + points.extractant[:, None] ** 0.7)
        power = 1 - 0.12 * np.exp(-(((stage - 22) / 7) ** 2)) - 0.02 * points.scrub[:, None]
        alpha = np.exp(points.log_alpha[:, None] * power[..., None])
        return StageSettings(alpha, efficiency, circulation=np.ones_like(efficiency))


@dataclass(frozen=True)
class CompositionPlant(VirtualPlant):
    """βs that follow the aqueous PrNd by ±15 %, and an organic flow that follows it by ±8 %."""

    def chemistry(self, points: Points, aqueous: np.ndarray) -> StageSettings:
        extracted = np.isin(points.elements, list(self.extracted))
        power = 1 + 0.15 * np.sin(np.pi * (aqueous @ extracted - 0.5))
        alpha = np.exp(points.log_alpha[:, None] * power[..., None])
        organic_share = (alpha * aqueous) @ extracted / np.sum(alpha * aqueous, axis=2)
        loading = 1 + 0.16 * (organic_share - 0.5)

        # Above the feed the scrub circulates, and it follows the organic from the stage below.
        scrubbing = np.arange(1, self.n_stages + 1) > points.feed_stage[:, None]
        organic_per_scrub = ((points.extractant + points.feed_mode) / points.scrub)[:, None]
        scrub = 1 + organic_per_scrub * (np.roll(loading, 1, axis=1) - 1)
        efficiency = np.full(loading.shape, self.efficiency)
        return StageSettings(alpha, efficiency, circulation=np.where(scrubbing, scrub, loading))


PLANTS = {
    "usual": VirtualPlant(),
    "uneven": UnevenPlant(),
    "composition": CompositionPlant(),
    "mass action": RunningPlant(n_stages=60),
}


def truth(plant: str, cases: pd.DataFrame) -> pd.DataFrame:
    """The paper's ten outputs, without noise."""
    profiles = PLANTS[plant].profiles(cases)
    return profiles.table(ASSAYS, PLANTS[plant].extracted).set_axis(cases.index)


def assayed(true: pd.DataFrame, seed: list[int]) -> pd.DataFrame:
    """Add a laboratory's noise."""
    return (true + np.random.default_rng(seed).normal(0, ASSAY_NOISE, true.shape)).clip(0, 1)


@cache
def training_assays(seed: int, plant: str) -> pd.DataFrame:
    """The assays of `records(seed).X_train`; where the networks were trained, the very same."""
    if plant in ("usual", "mass action"):
        return records(seed, plant).y_train
    return assayed(truth(plant, records(seed).X_train), [seed, 3])


@cache
def new_rows(seed: int, plant: str) -> dict[str, tuple[pd.DataFrame, pd.DataFrame]]:
    """Cases and their true outputs on the training ore and a lean one, by the scores' suffix."""
    cases = {"": records(seed).X_test, "_lean": VirtualPlant(ore=LEAN_ORE).cases(200, 100 + seed)}
    return {suffix: (table, truth(plant, table)) for suffix, table in cases.items()}


def hybrid(seed: int, plant: str, rows: int) -> dict:
    """Fit on the first rows, and score the predictions and the 90 % intervals."""
    X, y = records(seed).X_train[:rows], training_assays(seed, plant)[:rows]
    model = HybridCascade(refuse=False).fit(X, y)
    scores = {"verdict": model.diagnosis_.verdict, "meter_noise": model.meter_noise_}
    for suffix, (cases, true) in new_rows(seed, plant).items():
        low, high = model.predict_interval(cases, coverage=0.9)
        assays = assayed(true, [seed, 4]).to_numpy()
        scores[f"RMSE{suffix}"] = rmse(true, model.predict(cases))
        scores[f"covered{suffix}"] = 100 * np.mean((low <= assays) & (assays <= high))
    return scores


ROWS = dict.fromkeys(PLANTS, (50, 1000)) | {"mass action": (5, 15, 50, 200, 1000)}
STUDY = Study(
    "hybrid",
    {
        f"{plant}, {rows} rows": Arm(hybrid, SIDE_REPEATS, {"plant": plant, "rows": rows})
        for plant, sizes in ROWS.items()
        for rows in sizes
    },
)

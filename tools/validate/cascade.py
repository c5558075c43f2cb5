"""The solver on Column A, the hybrid model on plant-a, and constant β on measured equilibria."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from reelib.cascade import HybridCascade, simulate
from reelib.metrics import rmse
from tools.validate.result import Result

LIGHT = ["La", "Ce", "Pr", "Nd"]


def check(data: Path) -> Iterator[Result]:
    yield from column_a(data / "column-a")
    yield from plant_a(data / "plant-a")
    yield from equilibria(data / "equilibria")


def column_a(folder: Path) -> Iterator[Result]:
    case = {"feed_Pr": 0.5, "feed_Nd": 0.5, "beta_Nd_Pr": 1.5, "feed_mode": 0, "feed_stage": 21}
    profiles = simulate(pd.DataFrame([case | {"extractant": 3.20629, "scrub": 2.70629}]), 40)
    published = pd.read_csv(folder / "profile.csv").aqueous
    worst = (published - profiles.aqueous[0, :, 1]).abs().max()
    yield Result("column-a", "simulate", "largest difference over 40 stages", worst, at_most=1e-6)


def plant_a(folder: Path) -> Iterator[Result]:
    train = pd.read_csv(folder / "train.csv")
    outputs = list(train.filter(regex=r"_\d+$"))
    tests = {"": "test.csv", ", new feed": "test-new-feed.csv"}
    full, few = (HybridCascade().fit(part, part[outputs]) for part in (train, train[:50]))
    for label, name in tests.items():
        test = pd.read_csv(folder / name)
        truth, limit = test[outputs], 0.001 if label else 0.0003
        ideal = simulate(test).table(outputs, ["Pr", "Nd"])
        yield Result("plant-a", "ideal cascade", f"RMSE{label}", rmse(truth, ideal))
        error = rmse(truth, full.predict(test))
        yield Result("plant-a", "HybridCascade", f"RMSE{label}", error, at_most=limit)
        error, limit = rmse(truth, few.predict(test)), None if label else 0.001
        yield Result("plant-a", "HybridCascade", f"RMSE{label}, from 50 rows", error, at_most=limit)
        # The test files hold true values, so the set's stated assay noise is added to them.
        assays = (truth + np.random.default_rng(0).normal(0, 0.002, truth.shape)).clip(0, 1)
        low, high = full.predict_interval(test)
        covered = 100 * np.mean((low <= assays) & (assays <= high))
        yield Result("plant-a", "HybridCascade", f"90% intervals cover{label}, %", covered, 86, 96)


def equilibria(folder: Path) -> Iterator[Result]:
    """Predict each mixture's organic phase from its aqueous one, with β from the other mixtures."""
    table = pd.read_csv(folder / "pc88a.csv")
    ratios, aqueous = (table[[f"{kind} {e}" for e in LIGHT]].to_numpy() for kind in ("D", "Xaq"))
    mixed = (ratios > 0).sum(axis=1) > 1
    ratios, aqueous, study = ratios[mixed], aqueous[mixed], table.label[mixed].to_numpy()
    logs = np.log(np.where(ratios > 0, ratios, np.nan))
    log_betas, present = pd.DataFrame(np.diff(logs)), ratios > 0
    for (lower, upper), found in zip(
        zip(LIGHT, LIGHT[1:], strict=False), log_betas.T.values, strict=True
    ):
        quartiles = np.exp(np.nanquantile(found, [0.25, 0.5, 0.75]))
        name = f"β {upper}/{lower}, {np.isfinite(found).sum()} mixtures"
        yield Result("equilibria", "measurement", f"{name}: median", quartiles[1])
        yield Result(
            "equilibria",
            "measurement",
            f"{name}: upper ÷ lower quartile",
            quartiles[2] / quartiles[0],
        )

    def shares(amounts: np.ndarray) -> np.ndarray:
        return amounts * present / (amounts * present).sum(axis=1, keepdims=True)

    others = np.array([log_betas.drop(index=row).median() for row in log_betas.index])
    alpha = np.exp(np.pad(others, ((0, 0), (1, 0))).cumsum(axis=1))
    for model, organic in (("constant β", alpha * aqueous), ("no separation (β = 1)", aqueous)):
        miss = (shares(organic) - shares(ratios * aqueous))[present]
        scope = f"{len(ratios)} mixtures from {len(set(study))} studies"
        yield Result(
            "equilibria", model, f"RMSE of organic fractions, {scope}", np.sqrt(np.mean(miss**2))
        )
        yield Result(
            "equilibria", model, "largest error in an organic fraction", np.abs(miss).max()
        )

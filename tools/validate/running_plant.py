"""The running plant's equilibrium against measured ones, leaving out one study at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from reelib.virtual.running.chemistry import ORGANIC, REAGENT, VALENCE, equilibrate
from tools.validate.result import Result

# Sm, Dy and Y are in one study only, so no other study could predict them.
ELEMENTS = ["La", "Ce", "Pr", "Nd"]


def check(data: Path) -> Iterator[Result]:
    table = pd.read_csv(data / "equilibria" / "pc88a.csv")
    table = table[(table[["D Sm", "D Dy", "D Y"]] == 0).all(axis=1)].reset_index(drop=True)
    fed, ratios = (
        table[[name.format(element) for element in ELEMENTS]].set_axis(ELEMENTS, axis=1)
        for name in ("Feed {}[M]", "D {}")
    )
    # Equal volumes of the two phases, as the table's own balances have them.
    extracted = (ratios / (1 + ratios)).where(ratios > 0)
    loading = (fed * extracted).sum(axis=1)
    dimer, acid, study = table["PC88A[M]"] / 2, table["Feed H+[M]"], table.label
    free_dimer, free_acid = dimer - VALENCE * loading, acid + VALENCE * loading
    log_constants = np.log(ratios.where(ratios > 0).mul((free_acid / free_dimer) ** 3, axis=0))

    def mass_action(row: int, log_constant: pd.Series) -> np.ndarray:
        moles, result = np.append(fed.loc[row], acid[row]), np.empty((2, len(ELEMENTS) + 1))
        equilibrate(
            moles, np.exp(log_constant.fillna(0).to_numpy()), 1.0, 1.0, dimer[row], 1.0, result
        )
        return result[ORGANIC, :REAGENT] / fed.loc[row].where(fed.loc[row] > 0).to_numpy()

    def of_other_studies(values: pd.DataFrame, row: int) -> pd.Series:
        return values.groupby(study).median().drop(index=study[row]).median()

    def of_other_rows(values: pd.DataFrame, row: int) -> pd.Series:
        return values[study == study[row]].drop(index=row).median()

    models = {
        "mass action, K from the other studies": lambda row: mass_action(
            row, of_other_studies(log_constants, row)
        ),
        "constant D from the other studies": lambda row: of_other_studies(extracted, row),
        "mass action, K from the same study's other rows": lambda row: mass_action(
            row, of_other_rows(log_constants, row)
        ),
    }
    scope = f"{extracted.count().sum()} values from {study.nunique()} studies"
    for model, predict in models.items():
        misses = 100 * (np.array([predict(row) for row in table.index]) - extracted)
        error = np.sqrt(np.nanmean(misses**2))
        yield Result("equilibria", model, f"RMSE of per cent extracted, {scope}", error)
        worst = np.sqrt((misses**2).mean(axis=1).groupby(study).mean()).max()
        yield Result("equilibria", model, "the same, in the worst study", worst)

    by_study = np.exp(log_constants.Pr.groupby(study).median().dropna())
    name = f"K of Pr, {len(by_study)} studies"
    yield Result("equilibria", "measurement", f"{name}: median", np.exp(np.log(by_study).median()))
    spread = by_study.max() / by_study.min()
    yield Result("equilibria", "measurement", f"{name}: highest ÷ lowest", spread)

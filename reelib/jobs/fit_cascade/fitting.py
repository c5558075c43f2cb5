"""Fitting the model, and scoring copies of it on rows that they did not see."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from reelib import cascade
from reelib.cascade import case, units
from reelib.cascade.readings import place_fronts
from reelib.jobs import validation
from reelib.jobs.fit_cascade.records import AssayedRows, Parameters
from reelib.jobs.fit_cascade.running import CLEAR_LEAD, LEAST_COVERAGE
from reelib.jobs.report import Report
from reelib.metrics import errors

MODEL, MEAN, LAST, PLACED = "the model", "the mean assay", "the last assay", "with the front placed"
# Placing the front takes one number from a row's assays, so it is a test only if there are more.
LEAST_ASSAYS_TO_PLACE = 3


@dataclass(frozen=True)
class FittedCascade:
    """A fitted model, and the evidence on it.

    Attributes
    ----------
    model
        The model of all the rows. It is None for a hybrid of a running log.
    held
        The held-out predictions.
    scores
        Each output's held-out RMSE, in a column for the model and for each baseline.
    coverage
        The share of held-out assays within their 90 % intervals, or NaN.
    is_running
        Whether the rows are a running plant's, and so no steady states.
    """

    model: Any
    held: validation.Validation
    scores: pd.DataFrame
    coverage: float
    is_running: bool

    @property
    def is_hybrid(self) -> bool:
        """Whether there is a fitted hybrid to show."""
        return hasattr(self.model, "plant_")

    @property
    def rmse(self) -> pd.Series:
        """The model's and each baseline's RMSE, averaged over the outputs."""
        return self.scores.mean()


def fit(rows: AssayedRows, given: Parameters, report: Report[Parameters]) -> FittedCascade:
    """Validate first, since a running log is not worth a last fit. Then fit to every row."""
    is_hybrid = given.model == "hybrid"
    with report.about(rows.source):
        # A steady model is slow to fit to a running log, and two folds show that it fails there.
        found = _validated(rows, given, report, folds=2 if rows.remembers else given.folds)
        if found.is_running and is_hybrid:
            return found
        if len(found.held.folds) < given.folds and rows.remembers and not found.is_running:
            found = replace(_validated(rows, given, report, given.folds), is_running=False)
        report.progress(f"Fitting to {len(rows.X):,} rows")
        model = _hybrid(rows, given, diagnose=True) if is_hybrid else _network(given)
        model.fit(rows.X, rows.y, **_options(rows))
        scores = found.scores
        if is_hybrid and model.meter_noise_ and (placed := _placed_errors(rows, found.held)).any():
            scores = scores.assign(**{PLACED: placed})
    return replace(found, model=model, scores=scores)


def leads(scores: pd.DataFrame) -> bool:
    """Whether the model is clearly better than every baseline."""
    rmse = scores.mean()
    return bool(rmse[MODEL] < CLEAR_LEAD * rmse.filter([MEAN, LAST]).min())


def results(found: FittedCascade) -> dict[str, Any]:
    """The files to write."""
    return {} if found.model is None else {"model.reelib": found.model}


def _validated(
    rows: AssayedRows, given: Parameters, report: Report[Parameters], folds: int
) -> FittedCascade:
    model = _hybrid(rows, given, diagnose=False) if given.model == "hybrid" else _network(given)
    held = validation.validate(
        model, rows.X, rows.y, rows.table, folds, report.progress, **_options(rows)
    )
    scores, coverage = _scores(rows, held), held.coverage(rows.assayed)
    fails = not leads(scores) or coverage < LEAST_COVERAGE
    return FittedCascade(None, held, scores, coverage, is_running=rows.remembers and fails)


def _options(rows: AssayedRows) -> dict[str, pd.DataFrame]:
    return {} if rows.unlabelled is None else {"unlabelled": rows.unlabelled}


def _hybrid(rows: AssayedRows, given: Parameters, diagnose: bool) -> Any:
    order = given.order or None
    elements = case.chain(list(rows.X), need_betas=False, order=order)
    extracted = tuple(units.chosen_elements(given.extracted, elements))
    case.cut_index(elements, extracted)  # stops here, and not in the first validation fit
    return cascade.HybridCascade(given.n_stages, extracted, order=order, diagnose=diagnose)


def _network(given: Parameters) -> Any:
    return cascade.SAEMBDFFN(epochs=given.epochs) if given.epochs else cascade.SAEMBDFFN()


def _scores(rows: AssayedRows, held: validation.Validation) -> pd.DataFrame:
    """Score the model and the baselines on the same assays."""
    guesses = {MODEL: held.predicted, MEAN: held.dummy}
    if "time" in rows.table:
        guesses[LAST] = validation.last_assays(rows.assayed, rows.table["time"]).fillna(held.dummy)
    tested = rows.assayed.where(held.predicted.notna() & held.dummy.notna())
    scores = pd.DataFrame({name: errors(tested, guess)["RMSE"] for name, guess in guesses.items()})
    if scores[MODEL].isna().all():
        raise ValueError("no assay could be held out to test the model; give more assayed rows")
    return scores.dropna(how="all")


def _placed_errors(rows: AssayedRows, held: validation.Validation) -> pd.Series:
    """Held-out RMSE once each row's own assays have placed its front, which the meters cannot."""
    placed = rows.assayed * np.nan
    for fold in held.folds:
        names = fold.model.outputs_
        test = rows.X.join(rows.y[names]).iloc[fold.test]
        test = test[test[names].notna().sum(axis=1) >= LEAST_ASSAYS_TO_PLACE]
        _, solution = place_fronts(fold.model, test)
        plant = fold.model.plant_
        placed.loc[test.index, names] = plant.quantities(names).shares(plant.profiles(solution))
    return errors(rows.assayed.where(placed.notna()), placed)["RMSE"]

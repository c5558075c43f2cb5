"""The report of `fit-cascade`."""

import numpy as np
import pandas as pd

from reelib.cascade.hybrid.diagnosis import METERS
from reelib.display import per_cent, readable, span
from reelib.jobs import validation
from reelib.jobs.fit_cascade.fitting import LAST, MEAN, MODEL, PLACED, FittedCascade, leads
from reelib.jobs.fit_cascade.records import AssayedRows, Parameters
from reelib.jobs.fit_cascade.running import LEAST_COVERAGE
from reelib.jobs.report import Report
from reelib.metrics import rmse

MOST_OUTPUTS_LISTED = 16
MOST_SUSPECTS_LISTED = 500
STAGE_GROUPS = 12  # stages between two assayed ones can seldom be told apart


def give_answer(rows: AssayedRows, found: FittedCascade, report: Report[Parameters]) -> None:
    """Say first whether the model may be used, and then what it found."""
    error = _error_sentence(rows, found)
    if found.is_running:
        report.answer(
            "This is the log of a running plant, and its rows are not steady states. Use the job "
            "track, which follows a plant in time: run it on the same files.",
            f"{error} A cascade holds days of feed, so today's flows do not set today's assays.",
            "No model was saved, since its predictions and their intervals would mislead."
            if found.model is None
            else "Do not act on this model.",
            "If each row really is a steady state, run again with "
            f"{report.given.how('settled', 'yes')}.",
        )
        return
    suspects = _suspects(rows, found)
    slips = f"Assays to check: {len(suspects):,}." if len(suspects) else ""
    if slips and (cleaned := _error_without(suspects, rows, found)) < 0.9 * found.rmse[MODEL]:
        slips += f" Without them, the RMSE is {readable(cleaned, 2)}."
    no_better = "It is no better than a guess that needs no model: do not act on it."
    if not found.is_hybrid:
        report.answer(
            " ".join(filter(None, [error, "" if leads(found.scores) else no_better])), slips
        )
        return

    diagnosis = found.model.diagnosis_
    if not diagnosis.physics_fits:
        report.answer(diagnosis.message, "The job advise gives no flows from this model.", error)
        return
    placed = found.rmse.get(PLACED, np.nan)
    if placed < found.rmse[MODEL] / 2:
        error += (
            f" Once a row's own assays have placed its front, the RMSE is {readable(placed, 2)}. "
            "So give advise a few assays with each case."
        )
    learned = leads(found.scores) or placed < found.rmse[MEAN] / 2
    verdict = "The physics fits this plant."
    if diagnosis.verdict == METERS:
        scatter = per_cent(found.model.meter_noise_, 2)
        verdict = "The plant is learned, but the meters cannot place the front"
        verdict += f": they scatter by {scatter}."
    headline = f"{verdict} {_weak_stages(found)}" if learned else f"{error} {no_better}"
    details = [_products(found), error if learned else "", _intervals(found), slips]
    report.answer(headline, *details)


def show_plant(found: FittedCascade, report: Report[Parameters]) -> None:
    """Show the stages' efficiencies, the separation factors and the meters' noise."""
    if not (found.is_hybrid and found.model.diagnosis_.physics_fits):
        return
    report.section("What it learned about the plant")
    stages = _efficiencies(found)
    stages.insert(0, "stages", _stage_names(stages))
    report.table(
        stages.drop(columns=["first", "last"]),
        "Efficiency, the share of an ideal stage's separation that a stage delivers, with its "
        "90 % range. A weak stage is surely below the plant's usual one.",
        formats=dict.fromkeys(["efficiency", "low", "high"], "{:.2f}"),
        most=len(stages),
    )
    betas = [
        f"{'/'.join(name.split('_')[1:])} {beta:.3g}" for name, beta in found.model.betas_.items()
    ]
    report.say(f"The separation factors that the plant achieves are {', '.join(betas)}.")
    if found.model.meter_noise_:
        report.say(f"The flow meters scatter by about {per_cent(found.model.meter_noise_, 2)}.")


def show_errors(rows: AssayedRows, found: FittedCascade, report: Report[Parameters]) -> None:
    """Show each output's held-out error beside the baselines'."""
    report.section("How good it is")
    report.say(
        f"Of the {len(rows.log.table):,} rows read, {len(rows.y):,} have assays and were used."
    )
    held, assayed = found.held, rows.assayed
    if failed := (held.dummy.notna() & held.predicted.isna() & assayed.notna()).any(axis=1).sum():
        report.warn(f"Held-out rows that could not be computed, and are not scored: {failed}.")
    scores = found.scores
    caption = (
        f"Root-mean-square error (RMSE) in {rows.unit}, {held.method}. It includes the "
        "laboratory's own noise, so no model can bring it to zero."
    )
    if len(scores) > MOST_OUTPUTS_LISTED:
        scores = scores.sort_values(MODEL, ascending=False)
        caption += " The largest errors come first."
    report.table(scores.reset_index(names="output"), caption, digits=2, most=MOST_OUTPUTS_LISTED)
    validation.draw(assayed.where(held.predicted.notna()), held.predicted, rows.unit)
    report.figure(
        "Held-out predictions of every output. A trend along the rows means that the plant drifts.",
        "Predictions against assays beside the line on which they agree, and each row's residuals.",
    )


def show_suspects(rows: AssayedRows, found: FittedCascade, report: Report[Parameters]) -> None:
    """List the assays that are far from the fit, unless the fit itself is what is wrong."""
    if found.is_running or found.is_hybrid and not found.model.diagnosis_.physics_fits:
        return
    report.section("Assays to check")
    suspects = _suspects(rows, found)
    if suspects.empty:
        report.say("No assay misses by over five times the usual scatter.")
        return
    report.table(
        suspects.assign(row=rows.labels.loc[suspects["row"]].to_numpy()),
        "Assays far from the fit, worst first. One alone in its row is usually mistyped; several "
        "suggest that the plant was not steady.",
        most=MOST_SUSPECTS_LISTED,
        formats={"deviations": "{:+.0f}"},
    )


def _error_sentence(rows: AssayedRows, found: FittedCascade) -> str:
    baselines = [
        f"{readable(found.rmse[name], 2)} for {name}" for name in (MEAN, LAST) if name in found.rmse
    ]
    subject = "a steady model" if found.is_running else "the model"
    return (
        f"On rows that it did not see, {subject} has an RMSE of {readable(found.rmse[MODEL], 2)} "
        f"in {rows.unit}, against {' and '.join(baselines)}."
    )


def _intervals(found: FittedCascade) -> str:
    if np.isnan(found.coverage):
        return ""
    n_rows = sum(len(fold.test) for fold in found.held.folds)
    share = f"{100 * found.coverage:.0f} %"
    held = f"Its 90 % intervals held {share} of the assays in those {n_rows:,} rows"
    # A row's assays miss together, so the rows are what count.
    chance = 2 * np.sqrt(validation.COVERAGE * (1 - validation.COVERAGE) / n_rows)
    is_narrow = found.coverage < min(LEAST_COVERAGE, validation.COVERAGE - chance)
    return f"{held}, so they are too narrow." if is_narrow else f"{held}."


def _efficiencies(found: FittedCascade) -> pd.DataFrame:
    """By single stages if every stage was assayed, and otherwise by groups of them."""
    plant = found.model.plant_
    assayed = len(set(plant.quantities(found.model.outputs_).stage))
    width = min(round(plant.n_stages / STAGE_GROUPS), round(plant.n_stages / assayed))
    return found.model.efficiencies(width=max(1, width))


def _stage_names(stages: pd.DataFrame) -> list[str]:
    return [span(map(str, ends)) for ends in zip(stages["first"], stages["last"], strict=True)]


def _weak_stages(found: FittedCascade) -> str:
    stages = _efficiencies(found)
    weak = stages[stages["verdict"] == "weak"]
    if weak.empty:
        return "No stage is surely weak."
    names = zip(_stage_names(weak), weak["efficiency"], strict=True)
    return f"Weak stages: {', '.join(f'{name} ({100 * e:.0f} % efficient)' for name, e in names)}."


def _products(found: FittedCascade) -> str:
    plant, sentences = found.model.plant_, []
    for name, column, check in [
        ("organic", f"organic_{plant.n_stages}", plant.organic_product),
        ("aqueous", "aqueous_1", plant.aqueous_product),
    ]:
        if not check.n_assays:
            sentences.append(
                f"The {name} product's purity is unverified: {column} was not assayed."
            )
            continue
        text = f"The {name} product was at best {per_cent(1 - check.purest)} pure"
        if not check.verified:
            text += ", and its assays are too few or too far from the fit to verify a purity"
        elif check.floor > check.purest / 2:
            floor = np.format_float_positional(100 * check.floor, 2, fractional=False, trim="-")
            text += f", with a floor of {floor} % impurity that no flows remove"
        sentences.append(f"{text}.")
    return " ".join(sentences)


def _suspects(rows: AssayedRows, found: FittedCascade) -> pd.DataFrame:
    if found.is_hybrid:
        return found.model.suspects_.sort_values("deviations", key=abs, ascending=False)
    own = found.model.predict_table(rows.X).iloc[:, :-1].set_axis(rows.y.columns, axis=1)
    return validation.suspects(rows.assayed, found.held.predicted.fillna(own))


def _error_without(suspects: pd.DataFrame, rows: AssayedRows, found: FittedCascade) -> float:
    trusted = rows.assayed.where(found.held.predicted.notna())
    for row, column in zip(suspects["row"], suspects["column"], strict=True):
        trusted.loc[row, column] = np.nan
    return rmse(trusted, found.held.predicted)

"""The report of `fit-cascade`."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from reelib import plots
from reelib.cascade.quantities import PHASES, Quantities
from reelib.cascade.readings import place_fronts
from reelib.display import per_cent, readable, span
from reelib.jobs import validation
from reelib.jobs.fit_cascade.fitting import LAST, MEAN, MODEL, PLACED, Fit, leads
from reelib.jobs.fit_cascade.records import Parameters, TrainingRows
from reelib.jobs.fit_cascade.running import LEAST_COVERAGE
from reelib.jobs.report import Report, case_labels
from reelib.metrics import rmse

MOST_OUTPUTS_LISTED = 16
MOST_SUSPECTS_LISTED = 500
ROWS_DRAWN = 3
STAGE_GROUPS = 12  # stages between two assayed ones can seldom be told apart


def give_answer(rows: TrainingRows, found: Fit, report: Report[Parameters]) -> None:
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
    if not _is_hybrid(found):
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
    headline = f"{diagnosis.message} {_weak_stages(found)}" if learned else f"{error} {no_better}"
    details = [_products(found), error if learned else "", _intervals(found), slips]
    report.answer(headline, *details)


def show_plant(found: Fit, report: Report[Parameters]) -> None:
    """Show the stages' efficiencies, the separation factors and the meters' noise."""
    if not (_is_hybrid(found) and found.model.diagnosis_.physics_fits):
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


def show_profiles(rows: TrainingRows, found: Fit, report: Report[Parameters]) -> None:
    """Draw the fitted profiles of a few rows through their assays."""
    if not _is_hybrid(found):
        return
    report.section("Measured and fitted profiles")
    plant, chosen = found.model.plant_, _varied_rows(rows.assayed)
    _, solution = place_fronts(found.model, rows.X.join(rows.y).loc[chosen])
    profiles, assays = plant.profiles(solution), plant.quantities(list(rows.y))
    axes = plt.subplots(
        len(chosen), figsize=(7, 0.8 + 1.9 * len(chosen)), sharex=True, squeeze=False
    )[1][:, 0]
    labels = _labels(rows.table).loc[chosen]
    for number, ax in enumerate(axes):
        measured = rows.assayed.loc[chosen[number]].to_numpy()
        for position, (name, style, same) in enumerate(_kinds(assays, plant.elements)):
            first = np.flatnonzero(same)[0]
            along = assays.take([first] * plant.n_stages)
            along = Quantities(along.phase, np.arange(plant.n_stages), along.inside, along.outside)
            color = plots.COLORS.get(name, plots.PALETTE[position % len(plots.PALETTE)])
            ax.plot(along.stage + 1, along.shares(profiles)[number], style, color=color, label=name)
            ax.plot(assays.stage[same] + 1, measured[same], "o", color=color, markersize=4)
        ax.set(title=plots.literal(labels.iloc[number]), ylabel="Mole fraction", ylim=(-0.05, 1.05))
    axes[-1].set(xlabel="Stage")
    plots.share_legend(list(axes))
    report.figure(
        "Assays (points) and the fitted profiles (lines) of rows whose fronts lie far apart. Each "
        "row's own assays place its front.",
        "Mole fraction against stage number, with a panel for each row.",
    )


def show_errors(rows: TrainingRows, found: Fit, report: Report[Parameters]) -> None:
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


def show_suspects(rows: TrainingRows, found: Fit, report: Report[Parameters]) -> None:
    """List the assays that are far from the fit, unless the fit itself is what is wrong."""
    if found.is_running or _is_hybrid(found) and not found.model.diagnosis_.physics_fits:
        return
    report.section("Assays to check")
    suspects = _suspects(rows, found)
    if suspects.empty:
        report.say("No assay misses by over five times the usual scatter.")
        return
    report.table(
        suspects.assign(row=_labels(rows.table).loc[suspects["row"]].to_numpy()),
        "Assays far from the fit, worst first. One alone in its row is usually mistyped; several "
        "suggest that the plant was not steady.",
        most=MOST_SUSPECTS_LISTED,
        formats={"deviations": "{:+.0f}"},
    )


def _is_hybrid(found: Fit) -> bool:
    return hasattr(found.model, "plant_")


def _labels(table: pd.DataFrame) -> pd.Series:
    if "case" in table or pd.api.types.is_numeric_dtype(table.index):
        return case_labels(table)
    return pd.Series(table.index.astype(str), table.index)


def _error_sentence(rows: TrainingRows, found: Fit) -> str:
    baselines = [
        f"{readable(found.rmse[name], 2)} for {name}" for name in (MEAN, LAST) if name in found.rmse
    ]
    subject = "a steady model" if found.is_running else "the model"
    return (
        f"On rows that it did not see, {subject} has an RMSE of {readable(found.rmse[MODEL], 2)} "
        f"in {rows.unit}, against {' and '.join(baselines)}."
    )


def _intervals(found: Fit) -> str:
    if np.isnan(found.coverage):
        return ""
    held = f"Its 90 % intervals held {100 * found.coverage:.0f} % of those assays"
    return f"{held}, so they are too narrow." if found.coverage < LEAST_COVERAGE else f"{held}."


def _efficiencies(found: Fit) -> pd.DataFrame:
    """By single stages if every stage was assayed, and otherwise by groups of them."""
    plant = found.model.plant_
    assayed = len(set(plant.quantities(found.model.outputs_).stage))
    width = min(round(plant.n_stages / STAGE_GROUPS), round(plant.n_stages / assayed))
    return found.model.efficiencies(width=max(1, width))


def _stage_names(stages: pd.DataFrame) -> list[str]:
    return [span(map(str, ends)) for ends in zip(stages["first"], stages["last"], strict=True)]


def _weak_stages(found: Fit) -> str:
    stages = _efficiencies(found)
    weak = stages[stages["verdict"] == "weak"]
    if weak.empty:
        return "No stage is surely weak."
    names = zip(_stage_names(weak), weak["efficiency"], strict=True)
    return f"Weak stages: {', '.join(f'{name} ({100 * e:.0f} % efficient)' for name, e in names)}."


def _products(found: Fit) -> str:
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
            text += f", with a floor of {per_cent(check.floor, 2)} impurity that no flows remove"
        sentences.append(f"{text}.")
    return " ".join(sentences)


def _suspects(rows: TrainingRows, found: Fit) -> pd.DataFrame:
    if _is_hybrid(found):
        return found.model.suspects_.sort_values("deviations", key=abs, ascending=False)
    own = found.model.predict_table(rows.X).iloc[:, :-1].set_axis(rows.y.columns, axis=1)
    return validation.suspects(rows.assayed, found.held.predicted.fillna(own))


def _error_without(suspects: pd.DataFrame, rows: TrainingRows, found: Fit) -> float:
    trusted = rows.assayed.where(found.held.predicted.notna())
    for row, column in zip(suspects["row"], suspects["column"], strict=True):
        trusted.loc[row, column] = np.nan
    return rmse(trusted, found.held.predicted)


def _varied_rows(assayed: pd.DataFrame) -> pd.Index:
    """Well-assayed rows from both ends and the middle of the assays' first principal component."""
    counts = assayed.notna().sum(axis=1)
    full = assayed[counts >= counts.median()]
    centred = (full - full.mean()).fillna(0).to_numpy()
    order = np.argsort(np.linalg.svd(centred, full_matrices=False)[0][:, 0])
    places = np.linspace(0.1, 0.9, ROWS_DRAWN) * len(order)
    return full.index[order[np.unique(places.astype(int))]]


def _kinds(assays: Quantities, elements: tuple[str, ...]) -> list[tuple[str, str, np.ndarray]]:
    """Assays that differ only in their stage, each kind with its label and its line's style.

    With many kinds, only the phase that has the most assays is drawn.
    """
    names = np.array(elements)
    labels = np.array(
        [
            "".join(names[inside])
            + ("" if all(inside | outside) else f" in {''.join(names[inside | outside])}")
            for inside, outside in zip(assays.inside, assays.outside, strict=True)
        ]
    )
    pairs = list(dict.fromkeys(zip(labels.tolist(), assays.phase.tolist(), strict=True)))
    if len(pairs) > len(plots.LINE_STYLES):
        main = int(np.bincount(assays.phase).argmax())
        pairs = [pair for pair in pairs if pair[1] == main]
    return [
        (
            f"{label}, {PHASES[phase]}",
            plots.LINE_STYLES[phase],
            (labels == label) & (assays.phase == phase),
        )
        for label, phase in pairs
    ]

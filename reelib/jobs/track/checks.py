"""What the twin has found out about the plant, and how far to trust it."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from reelib import plots
from reelib.cascade.flowsheet.equipment import HCL_G_MOL, NAOH_G_MOL, VALENCE
from reelib.cascade.twin import review
from reelib.cascade.twin.history import FLOWS, HOUR, as_timestamps
from reelib.display import readable
from reelib.io.elements import ELEMENTS, oxide_mass
from reelib.jobs.report import Report
from reelib.jobs.track.following import Followed
from reelib.jobs.track.inputs import Parameters
from reelib.jobs.track.outlook import label_dates

STAGE_GROUPS = 10
REAGENT_DAYS = 30
LEAST_SCORED = 30  # assays since the fit, below which the whole log is scored
MOST_SCORED = 60  # columns
_MINUTE = "{:%Y-%m-%d %H:%M}"


def show_meters(plant: Followed, report: Report[Parameters]) -> None:
    """Draw each meter's bias in time."""
    biases = plant.twin.meter_biases(plant.log, times=plant.profiles.time)
    report.section("Meter biases")
    _, axes = plt.subplots(len(FLOWS), sharex=True, sharey=True, figsize=(7, 4.2))
    rows = []
    for ax, name in zip(axes, FLOWS, strict=True):
        low, middle, high = (100 * biases[f"{name}_{p}"] for p in ("low", "predicted", "high"))
        meter = name.removesuffix("_l_min")
        ax.fill_between(biases.time, low, high, color=plots.BLUE, alpha=0.2, linewidth=0)
        ax.plot(biases.time, middle, color=plots.BLUE)
        ax.set(ylabel=f"{meter.capitalize()}, %")
        rows.append(
            f"{meter} {middle.iloc[-1]:+.1f} % ({low.iloc[-1]:+.1f} to {high.iloc[-1]:+.1f})"
        )
    label_dates(axes[-1], plant)
    report.figure("How much too high each meter reads, with a 90 % range.", "Three biases in time.")
    report.say(
        f"Now: {', '.join(rows)}. The advice allows for these. The plant feels only their net "
        "effect, so it is far surer than each one, and a bias may be in the stream's assayed "
        "strength rather than in its meter."
    )


def show_stages(plant: Followed, report: Report[Parameters]) -> None:
    """List the stages' efficiencies, and what else the fit learned."""
    twin = plant.twin
    report.section("Weak stages")
    if twin.model_.misfit:
        report.say("The twin does not fit this log, so it says nothing about the stages.")
        return
    groups = twin.efficiencies(width=max(1, round(twin.n_stages / STAGE_GROUPS)))
    names = [
        f"{a}" if a == b else f"{a} to {b}"
        for a, b in zip(groups["first"], groups["last"], strict=True)
    ]
    weak = [name for name, verdict in zip(names, groups.verdict, strict=True) if verdict == "weak"]
    report.say(
        f"Weak, or holding a weak stage: {'; '.join(weak)}. Assay within them to find which."
        if weak
        else "No group of stages is surely weaker than the rest."
    )
    table = groups.drop(columns=["first", "last"])
    table.insert(0, "stages", names)
    caption = (
        "Murphree efficiency in the log that was fitted, with a 90 % range. Stages between two "
        "assayed ones can seldom be told apart."
    )
    report.table(table, caption, formats=dict.fromkeys(["efficiency", "low", "high"], "{:.2f}"))
    pairs = {"/".join(name.split("_")[1:]): beta for name, beta in twin.betas_.items()}
    betas = ", ".join(f"{pair} {beta:.2f}" for pair, beta in pairs.items())
    report.say(
        f"The separation factors are {betas}; those away from the cut are only rough. The cascade "
        f"holds about {readable(twin.holdup_hours_, 2)} hours of its usual feed."
    )


def show_suspects(plant: Followed, report: Report[Parameters]) -> None:
    """List the values that were set aside, and the periods in which assays disagreed."""
    report.section("Suspect assays")
    suspects = plant.forecasts[plant.forecasts.suspect][::-1]
    if len(suspects):
        written = suspects.bound + suspects.assay.map(
            lambda value: np.format_float_positional(value, trim="-")
        )
        table = suspects[["time", "column"]].assign(assay=written, expected=suspects.predicted)
        caption = "Assays that were set aside as mistyped, latest first, in mole fractions."
        report.table(table, caption, most=60, formats={"time": _MINUTE})
    else:
        report.say("No assay was set aside.")
    if len(others := plant.twin.suspect_inputs(plant.log)[::-1]):
        caption = "Other values that were set aside, in L/min, mol/L or mole fractions."
        report.table(others, caption, most=30, formats={"time": _MINUTE})
    if len(periods := plant.twin.disagreements(plant.log)[::-1]):
        table = periods.assign(ongoing=periods.ongoing.map({True: "yes", False: "no"}))
        caption = "Periods in which an assay kept above or below what the twin expected."
        report.table(table, caption, formats={"since": _MINUTE, "until": _MINUTE})


def show_reagents(plant: Followed, report: Report[Parameters]) -> None:
    """List the organic, acid and base per tonne of oxide fed."""
    present, advice = plant.present, plant.advice
    history, elements = present.history, plant.twin.model_.layout.elements
    report.section("Reagents per tonne")
    if not set(elements) <= set(ELEMENTS):
        report.say(
            "The feed's components are not all rare earths, so their oxides' mass is unknown."
        )
        return
    inputs = present.filter.inputs(present.belief)
    oxide_g_l = inputs["feed_mol_l"] * sum(inputs[f"feed_{e}"] * oxide_mass(e) for e in elements)
    start = max(history.start, history.end - REAGENT_DAYS * 24 * HOUR)
    lately = history.mean_flows(np.array([start]), np.array([history.end]))[0]
    flows = {
        f"last {(history.end - start) / (24 * HOUR):.0f} days": lately,
        "now": advice.flows_now,
        "as advised": [advice.feed_l_min, *advice.plan.flows[0]],
        "at the plan's end": [advice.feed_l_min, *advice.plan.flows[-1]],
    }
    feed, organic, scrub = np.array(list(flows.values())).T
    grams_fed = np.where(feed > 0, feed * oxide_g_l, np.nan)
    table = {
        "flows": list(flows),
        "organic, m³": 1000 * organic / grams_fed,
        "HCl, t": scrub * inputs["acid_mol_l"] * HCL_G_MOL / grams_fed,
        "NaOH, t": VALENCE * organic * inputs["loading_mol_l"] * NAOH_G_MOL / grams_fed,
    }
    caption = (
        "Per tonne of oxide fed, by the meters and at today's strengths: the organic circulated, "
        "the scrub's acid (not the strip's), and the base that saponifies the organic."
    )
    report.table(pd.DataFrame(table), caption, digits=3)


def show_forecast_record(plant: Followed, report: Report[Parameters]) -> None:
    """Compare the twin's forecast of each assay with simply taking the last one."""
    fitted_until = as_timestamps([plant.twin.model_.fitted_until], plant.log)[0]
    unseen = plant.forecasts.time > fitted_until
    is_blind = unseen.sum() >= LEAST_SCORED
    scores = review.against_the_last_assay(
        plant.forecasts, since=fitted_until if is_blind else None
    )
    report.section("How its forecasts have fared")
    if scores.empty:
        report.say("There are too few assays to tell.")
        return
    is_product = plant.present.filter.quantities(scores.index).is_product
    scores = scores.iloc[np.argsort(~is_product(plant.twin.n_stages), kind="stable")]
    table = {
        "assay": scores.index,
        "count": scores["count"],
        "twin's error": 100 * scores.twin,
        "last assay's error": 100 * scores.last_assay,
        "ratio": scores.twin / scores.last_assay,
        "within range, %": 100 * scores.covered,
    }
    which = (
        f"These assays came after the fit, which ended on {fitted_until:%Y-%m-%d}."
        if is_blind
        else "The fit saw these assays, which flatters it a little, and more on a short log. Run "
        "the saved model on a longer log for a blind score."
    )
    caption = (
        "Root-mean-square error in mole %, of a forecast made just before each assay. It includes "
        f"the assay's noise; suspects are left out. The range should hold 90 %. {which}"
    )
    formats = {"ratio": "{:.2f}", "within range, %": "{:.0f}"}
    report.table(pd.DataFrame(table), caption, digits=2, most=MOST_SCORED, formats=formats)

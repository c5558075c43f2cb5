"""The report of `advise`."""

import math
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from reelib import plots
from reelib.cascade.case import export_fraction
from reelib.cascade.holding import USUAL_METER_ERROR
from reelib.cascade.steady import Profiles
from reelib.display import per_cent, readable
from reelib.jobs.advise.advising import AdvisedCases
from reelib.jobs.advise.cases import METERS, Parameters, Request
from reelib.jobs.report import Report

CASES_DRAWN = 3
CASES_NAMED = 3
# A flow is printed so finely that rounding takes at most this share of the accuracy that it needs.
ROUNDING_SHARE = 0.1
_USUAL_ERROR = per_cent(USUAL_METER_ERROR)


@dataclass(frozen=True)
class AdvisedFlow:
    """One flow in the user's own unit: its advised value and its change, for each case."""

    name: str
    unit: str
    advised: pd.Series
    change: pd.Series

    def written(self, accuracy: pd.Series) -> pd.DataFrame:
        """Both as text, with as many decimals as each case's accuracy needs."""
        rows = {}
        for case, flow in self.advised.dropna().items():
            share = accuracy[case] if accuracy[case] > 0 else 1e-4
            step = 2 * ROUNDING_SHARE * share * max(flow, 1e-9)
            decimals = max(0, min(9, math.ceil(-math.log10(step))))
            rows[case] = [f"{flow:.{decimals}f}", f"{self.change[case]:+.{decimals}f}"]
        table = pd.DataFrame.from_dict(rows, orient="index", columns=["advised", "change"])
        return table.reindex(self.advised.index).fillna("–")


def give_answer(
    cases: Request, advice: AdvisedCases, given: Parameters, report: Report[Parameters]
) -> None:
    """Say which cases cannot be met, then what to set, and on what conditions."""
    table, goal = advice.table, _goal(given)
    met, unmet = table[table["feasible"]], table[~table["feasible"]]
    sentences = []
    if len(unmet):
        which = f"{len(unmet):,} of {len(table):,} cases" if len(table) > 1 else "this case"
        sentences.append(f"No flows can be promised to give {goal} in {which}.")
        for note, rows in list(unmet.groupby("note", sort=False))[:CASES_NAMED]:
            lead = _names(cases.labels[rows.index]) if len(table) > 1 else "The reason"
            sentences.append(f"{lead}: {note}.")
    if met.empty:
        report.answer(" ".join(sentences), _readings_used(cases, table), _limits_used(cases, given))
        return

    first = met.index[0]
    which = f"{len(met):,} of {len(table):,} cases" if len(table) > 1 else "this case"
    by_whom = "" if met["purity_verified"].all() else ", by the model alone,"
    sentences.append(f"Exact flows can{by_whom} give {goal} in {which}.")
    moves = []
    for pump in _pumps(cases, table):
        advised, change = pump.written(table["flow_accuracy"]).loc[first]
        moves.append(f"the {pump.name} to {advised} {pump.unit} (a change of {change})")
    lead = f"For {cases.labels[first]}, set" if len(table) > 1 else "Set"
    sentences.append(f"{lead} {' and '.join(moves)}.")
    unverified = "No purity is verified until the model is fitted on assays of both products."
    report.answer(
        " ".join(sentences),
        _accuracy_needed(met.loc[first], given),
        "The purities are those of the steady state, which a cascade may take weeks to reach. "
        + _readings_used(cases, table),
        _noisy_meters(cases, met.loc[first]),
        unverified if by_whom else "",
        _limits_used(cases, given),
    )


def show_advice(cases: Request, advice: AdvisedCases, report: Report[Parameters]) -> None:
    """List every case, with those that cannot be met first."""
    table = advice.table
    unmet, met = table.index[~table["feasible"]], table.index[table["feasible"]]
    flows = pd.DataFrame({"case": cases.labels})
    for pump in _pumps(cases, table):
        advised, change = pump.written(table["flow_accuracy"]).T.to_numpy()
        flows[f"{pump.name}, {pump.unit}"], flows[f"{pump.name} change"] = advised, change

    if len(unmet):
        report.section("Cases that cannot be promised")
        reasons = pd.DataFrame({"case": cases.labels, "why": table["note"]}).loc[unmet]
        report.table(reasons, "Why each case is not feasible.", most=len(unmet))
        nearest = unmet.intersection(advice.with_flows.index, sort=False)
        if len(nearest):
            caption = "The best flows that were found. They carry no promise of the purity."
            report.table(flows.loc[nearest], caption, most=len(nearest))
            _show_purities(cases, table.loc[nearest], report)
    if len(met):
        report.section("The advice")
        caption = "The flows to set, as the meters should show them. Change both together."
        report.table(flows.loc[met], caption, most=len(met))
        _show_purities(cases, table.loc[met], report)


def show_window(
    cases: Request, advice: AdvisedCases, given: Parameters, report: Report[Parameters]
) -> None:
    """Show the one window that the two flows share, beside the error of ordinary meters."""
    met = advice.table[advice.table["feasible"]]
    if met.empty:
        return
    report.section("How exact the flows must be")
    needs = {
        "case": cases.labels[met.index],
        "each flow within, ± %": 100 * met["flow_accuracy"],
        f"hours on specification, {_USUAL_ERROR} off": met["hours_on_specification"],
    }
    report.table(
        pd.DataFrame(needs),
        "The accuracy that holds the purity even if one flow runs high and the other low, and how "
        f"long the purity lasts if they are {_USUAL_ERROR} off instead. {_holdup(given)}",
        digits=2,
        most=len(met),
        formats={list(needs)[-1]: _hours},
    )
    report.say(_window_rule(cases, met.iloc[:1]))
    _draw_window(met.iloc[0], cases.table.at[met.index[0], "feed_mode"])
    report.figure(
        f"The window for {cases.labels[met.index[0]]}. The purity depends on the difference of the "
        "flows, so they may move together, but hardly apart.",
        "A thin diagonal band of good flows crosses a square that shows a meter's usual error.",
    )


def show_profiles(cases: Request, advice: AdvisedCases, report: Report[Parameters]) -> None:
    """Draw the steady profiles to expect at the advised flows."""
    drawn = np.flatnonzero(advice.with_flows["feasible"])[:CASES_DRAWN]
    if not drawn.size:
        return
    report.section("The profile to expect")
    elements, aqueous, organic = advice.profiles
    labels = cases.labels[advice.with_flows.index[drawn]]
    plots.profile(Profiles(elements, aqueous[drawn], organic[drawn]), labels)
    report.figure(
        "Predicted steady profiles at the advised flows, for the first feasible cases.",
        "Each element's mole fraction in the aqueous phase against stage number.",
    )


def _goal(given: Parameters) -> str:
    organic, aqueous = (f"{100 * purity:.10g} %" for purity in given.purities)
    if organic == aqueous:
        return f"{organic} in both products"
    return f"{organic} in the organic product and {aqueous} in the aqueous"


def _names(labels: pd.Series) -> str:
    more = f" and {len(labels) - CASES_NAMED:,} more" if len(labels) > CASES_NAMED else ""
    return f"For {', '.join(labels.iloc[:CASES_NAMED])}{more}"


def _pumps(cases: Request, table: pd.DataFrame) -> list[AdvisedFlow]:
    pumps = []
    for flow, meter in METERS.items():
        if flow in cases.litres:
            unit = cases.sheet.account.unit(meter)
            advised, change = (unit.from_standard(table[meter + part]) for part in ("", "_change"))
            pumps.append(AdvisedFlow(meter.removesuffix("_l_min"), unit.label, advised, change))
        else:
            pumps.append(
                AdvisedFlow(flow, "mol per mol of feed", table[flow], table[f"{flow}_change"])
            )
    return pumps


def _accuracy_needed(row: pd.Series, given: Parameters) -> str:
    needed = f"The promise holds if each flow is right to ±{per_cent(row['flow_accuracy'], 2)}"
    if math.isinf(row["hours_on_specification"]):
        return f"{needed}. Meters that are {_USUAL_ERROR} off, as ordinary ones are, will do."
    return (
        f"{needed}. That is what the margin for the model's doubt leaves; the plant may forgive "
        f"more, and {given.how('flow_tolerance', '0.1%')} asks for flows with more room. "
        f"With meters that are {_USUAL_ERROR} off, as ordinary ones are, a plant that "
        f"has settled stays on specification for about {_hours(row['hours_on_specification'])} "
        f"hours. {_holdup(given)} Holding the purity for longer takes feedback from assays: use "
        "the job track."
    )


def _window_rule(cases: Request, case: pd.DataFrame) -> str:
    """One case's window as a rule that ties the scrub to the organic, in the user's units."""
    organic, scrub = _pumps(cases, case)
    row, label = case.iloc[0], cases.labels[case.index[0]]
    per_mole = [
        pump.advised.iloc[0] / max(row[flow], 1e-9)
        for pump, flow in zip((organic, scrub), METERS, strict=True)
    ]
    room = row["flow_accuracy"] * (row["extractant"] + row["scrub"]) * per_mole[1]
    return (
        f"For {label}: if the {organic.name} is off its set point, the scrub must follow it by "
        f"{per_mole[1] / per_mole[0]:.3g} {scrub.unit} for each {organic.unit}, to within "
        f"±{readable(room, 2)} {scrub.unit}. The strengths of the organic and the acid must be as "
        "exact as their flows, and any change of feed calls for new advice."
    )


def _limits_used(cases: Request, given: Parameters) -> str:
    ranges = [
        f"the {flow} from {low:.4g} to {high:.4g}"
        for flow, (low, high) in cases.hybrid.plant_.flow_range.items()
        if not (given.is_stated(f"{flow}_limits") or given.is_stated(f"{METERS[flow]}_limits"))
    ]
    if not ranges:
        return ""
    return (
        "With no limits given, the flows stay within those that the model was fitted on: "
        f"{' and '.join(ranges)}, in moles per mole of feed."
    )


def _noisy_meters(cases: Request, row: pd.Series) -> str:
    scatter = cases.hybrid.meter_noise_
    if scatter <= row["flow_accuracy"]:
        return ""
    return (
        f"This plant's meters scatter by {per_cent(scatter, 2)}, so they cannot show whether a set "
        "point is met. Move each pump by its change, and assay again."
    )


def _hours(hours: float) -> str:
    return "no limit" if math.isinf(hours) else readable(float(f"{hours:.2g}"))


def _holdup(given: Parameters) -> str:
    if given.is_stated("holdup"):
        return f"That is for stages that each hold {given.holdup:g} h of feed."
    return "That assumes that a stage holds 1 h of feed; the parameter holdup scales it."


def _readings_used(cases: Request, table: pd.DataFrame) -> str:
    read = cases.n_readings > 0
    if not read.any():
        return "No assays came with the cases, so the flow meters are trusted as in training."
    which = f" of {read.sum():,} cases" if len(table) > 1 else ""
    count = f"{cases.n_readings.sum():,} reading{'s' * int(cases.n_readings.sum() > 1)}"
    text = f"The true flows{which} were judged from {count}, taken to be of a settled plant."
    errors = (table["drift"].abs() / (table["extractant"] + table["scrub"]))[read].dropna()
    if errors.empty:
        return text
    return (
        f"{text} They differ from the recorded ones as if each meter were "
        f"{'up to ' * (len(errors) > 1)}{per_cent(errors.max(), 2)} off, or the feed had changed."
    )


def _show_purities(cases: Request, rows: pd.DataFrame, report: Report[Parameters]) -> None:
    shown = pd.DataFrame({"case": cases.labels[rows.index]})
    for product in ("organic", "aqueous"):
        shown[f"{product}, likeliest"] = rows[f"{product}_purity"]
        shown[f"{product}, at worst"] = rows[f"{product}_purity_low"]
        if rows[f"{product}_purity_oxide"].notna().any():
            shown[f"{product}, as oxides"] = rows[f"{product}_purity_oxide"]
    report.table(
        shown,
        "Predicted purities at exactly those flows, in mol %. The worst allows for the errors of "
        "the model and the meters. The likeliest is also given in weight % of oxides.",
        most=len(shown),
        formats=dict.fromkeys(shown.columns[1:], lambda share: per_cent(share, unit="")),
    )


def _draw_window(row: pd.Series, feed_mode: float) -> None:
    """Both flows as per cents off their set points, in which the window is a diagonal band."""
    extractant, scrub, usual = row["extractant"], row["scrub"], 100 * USUAL_METER_ERROR
    export = export_fraction(extractant, scrub, feed_mode)
    errors = np.array([-1.6, 1.6]) * usual
    edges = [
        (errors * extractant + 100 * (export - row[edge])) / max(scrub, 1e-9)
        for edge in ("export_low", "export_high")
    ]
    ax = plt.subplots(figsize=(6.4, 3.8))[1]
    square = plt.Rectangle((-usual, -usual), 2 * usual, 2 * usual, color=plots.GREY, alpha=0.25)
    ax.add_patch(square).set_label(f"meters within {_USUAL_ERROR}")
    ax.fill_between(errors, *edges, color=plots.BLUE, linewidth=0.8, label="on specification")
    ax.plot(0, 0, "o", color=plots.ORANGE, markersize=4, label="advised")
    ticks = [-usual, 0, usual]
    ax.set(xticks=ticks, yticks=ticks, xlim=errors, ylim=errors, aspect="equal")
    ax.set(xlabel="Organic flow, % off its set point", ylabel="Scrub flow, % off its set point")
    plots.side_legend(ax)

"""The plant now, and where it is going."""

import matplotlib.dates as dates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import expit

from reelib import plots
from reelib.cascade.quantities import PHASES, Quantities
from reelib.cascade.twin.model import Layout
from reelib.display import per_cent
from reelib.jobs.report import Report
from reelib.jobs.track.following import OUTLOOK, Followed
from reelib.jobs.track.inputs import Parameters

PAST = pd.Timedelta(days=21)
RECENT = pd.Timedelta(hours=24)


def show_profile(plant: Followed, report: Report[Parameters]) -> None:
    """Draw every stage now, with its band and the latest assays."""
    layout, now = plant.twin.model_.layout, plant.profiles.iloc[-1]
    stages = np.arange(1, layout.n_stages + 1)
    samples = extracted_shares(plant.forecasts, layout)
    latest = samples[samples.time >= plant.now - RECENT].groupby("place").share.last()
    report.section("The profile now")
    _, ax = plt.subplots()
    for phase in PHASES:
        names, color = [f"{phase}_{stage}" for stage in stages], plots.COLORS[phase]
        low, middle, high = (
            100 * now[[f"{name}_{part}" for name in names]].to_numpy(float)
            for part in ("low", "predicted", "high")
        )
        ax.fill_between(stages, low, high, color=color, alpha=0.3, linewidth=0)
        ax.plot(stages, middle, color=color, label=f"{phase} phase")
        assays = 100 * latest.reindex(names)
        ax.plot(stages, assays, "o", color=plots.INK, label="last assay" * (phase == "organic"))
    ax.axvline(layout.feed_stage, color=plots.GREY, linestyle=":", label="feed")
    ax.set(
        xlabel="Stage", ylabel=f"{'+'.join(layout.extracted)}, mole %", xlim=(0.5, stages[-1] + 0.5)
    )
    ax.locator_params("x", integer=True)
    ax.legend()
    report.figure(
        f"Each stage at {plant.now_in_words}. A new assay should fall within the band nine "
        "times in ten. The dots are the latest assays of the last 24 hours.",
        "The extracted elements' share rises along the cascade in both phases.",
    )


def show_purities(plant: Followed, given: Parameters, report: Report[Parameters]) -> None:
    """Draw both products' impurities: past, with nothing changed, as advised, and as planned."""
    layout, plan = plant.twin.model_.layout, plant.advice.plan
    report.section("Purities, past and forecast")
    _, axes = plt.subplots(2, sharex=True, figsize=(7, 5.4))
    plan_times = plant.now + pd.to_timedelta(np.append(0, plan.hours.cumsum()), unit="h")
    end = (
        plant.now + OUTLOOK
        if plant.planned is None
        else max(plant.planned.time.max(), plant.now + OUTLOOK)
    )
    samples = extracted_shares(plant.forecasts, layout)
    for k, (ax, name) in enumerate(zip(axes, layout.products, strict=True)):
        past = plant.profiles[plant.profiles.time >= plant.now - PAST]
        _draw_impurity(ax, past, name, plots.BLUE, "estimate")
        _draw_impurity(ax, plant.unchanged, name, plots.ORANGE, "nothing changed")
        if plant.planned is not None:
            _draw_impurity(ax, plant.planned, name, plots.PURPLE, "your plan")
        advised = np.append(1 - plant.advice.purities_now[k], expit(plan.impurities[:, k]))
        ax.plot(plan_times, 100 * advised, color=plots.GREEN, label="as advised")
        assays = samples[(samples.place == name) & (samples.time >= past.time.min())]
        exact, bounds = assays[~assays.is_bound], assays[assays.is_bound]
        ax.plot(exact.time, _impurity(exact.share, name), ".", color=plots.INK, label="assay")
        ax.plot(bounds.time, _impurity(bounds.share, name), "v", color=plots.INK, markersize=4)
        allowed = 100 * (1 - given.purity)
        ax.axhline(allowed, color=plots.RED, linestyle="--", label="allowed")
        shown = np.append(_impurity(past[f"{name}_predicted"], name), [allowed, *100 * advised])
        shown = np.append(shown, _impurity(bounds.share, name))
        ax.set(yscale="log", ylim=(max(shown.min() / 3, 1e-6), min(shown.max() * 5, 100)))
        ax.set(title=f"{PHASES[k].capitalize()} product", ylabel="Impurity, mole %")
        ax.yaxis.set_major_formatter(
            lambda value, _: np.format_float_positional(value, 6, trim="-")
        )
        ax.yaxis.set_minor_formatter("")
        ax.set_xlim(past.time.min(), end)
    label_dates(axes[-1], plant)
    plots.share_legend(axes)
    report.figure(
        "Each product's impurity, with the range of a new assay. The forecasts take the feed to "
        "stay as it is, and the advised path needs new advice each shift."
        + " A triangle is an upper bound."
        * bool(samples.is_bound[samples.place.isin(layout.products)].any()),
        "Two panels of impurity in time, with forecasts that part at the log's end.",
    )
    report.table(
        _plan_table(plant), "The plan behind the advice. Only its first row is to be set.", digits=3
    )
    if plant.planned is not None:
        report.say(plan_outcome(plant, given))


def plan_outcome(plant: Followed, given: Parameters) -> str:
    """What comes of the user's own plan, in a sentence."""
    forecast = plant.planned
    if forecast is None:
        return ""
    aqueous, organic = plant.twin.model_.layout.products
    likely = np.minimum(1 - forecast[f"{aqueous}_predicted"], forecast[f"{organic}_predicted"])
    at_worst = np.minimum(1 - forecast[f"{aqueous}_high"], forecast[f"{organic}_low"])
    end = f"{per_cent(likely.iloc[-1])} by {forecast.time.iloc[-1]:%Y-%m-%d %H:%M}"
    text = f"On your plan, the less pure product is at {end}"
    for purities, words in ((likely, "is likely to be"), (at_worst, "could be")):
        if (off := purities < given.purity).any():
            first = forecast.time[off].iloc[0]
            return f"{text}, and the plant {words} off specification at {first:%Y-%m-%d %H:%M}."
    return f"{text}, and the plant stays on specification until then."


def label_dates(ax: Axes, plant: Followed) -> None:
    """Short labels on an axis of time, by the plant's own clock."""
    locator = dates.AutoDateLocator(tz=plant.now.tz)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz=plant.now.tz))


def extracted_shares(forecasts: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Each sample's `time`, `place` and `share` of the extracted elements, from its sound assays.

    A laboratory may give that share, its elements one by one, or only the others. The smaller sum
    is the surer. `is_bound` says that over a fifth of it is detection limits.
    """
    sound = forecasts[~forecasts.suspect].drop_duplicates(["time", "column"], keep="last")
    values = sound.pivot(index="time", columns="column", values="assay")
    bounds = sound.pivot(index="time", columns="column", values="bound").isin(["<", ">"])
    named = Quantities.named(list(values), layout.elements, layout.extracted, layout.n_stages)
    places = np.array(
        [f"{PHASES[p]}_{j + 1}" for p, j in zip(named.phase, named.stage, strict=True)]
    )
    of_the_total = (named.inside | named.outside).all(axis=1)
    is_extracted = np.isin(layout.elements, layout.extracted)
    found = []
    for place in np.unique(places[of_the_total]):
        for group in (is_extracted, ~is_extracted):
            in_group = (places == place) & of_the_total & ~named.inside[:, ~group].any(axis=1)
            parts = values.loc[:, in_group]
            is_complete = (parts.notna().to_numpy(int) @ named.inside[in_group] == group).all(
                axis=1
            )
            total = parts.sum(axis=1)[is_complete]
            limits = parts.where(bounds).sum(axis=1)[is_complete]
            share = total if group is is_extracted else 1 - total
            sample = {"total": total, "share": share, "is_bound": limits > total / 5}
            found.append(pd.DataFrame(sample).assign(place=place).reset_index())
    columns = ["time", "place", "share", "is_bound"]
    if not found:
        return forecasts[["time"]].iloc[:0].assign(place="", share=0.0, is_bound=False)
    samples = pd.concat(found).sort_values(["time", "total"])
    return samples.drop_duplicates(["time", "place"])[columns]


def _impurity(shares: pd.Series, product: str) -> pd.Series:
    return 100 * (shares if product.startswith("aqueous") else 1 - shares)


def _draw_impurity(ax: Axes, table: pd.DataFrame, name: str, color: str, label: str) -> None:
    low, middle, high = (
        _impurity(table[f"{name}_{p}"], name) for p in ("low", "predicted", "high")
    )
    ax.fill_between(table.time, low, high, color=color, alpha=0.2, linewidth=0)
    ax.plot(table.time, middle, color=color, label=label)


def _plan_table(plant: Followed) -> pd.DataFrame:
    plan = plant.advice.plan
    last_of_block = np.append(np.diff(plan.hours) != 0, True)
    table = pd.DataFrame({"until hour": plan.hours.cumsum().round().astype(int)})
    for k, name in enumerate(("organic", "scrub")):
        unit = plant.account.unit(f"{name}_l_min")
        table[f"{name}, {unit.label}"] = unit.from_standard(plan.flows[:, k])
    for k, phase in enumerate(PHASES):
        table[f"{phase} product"] = [per_cent(expit(-logit)) for logit in plan.impurities[:, k]]
    return table[last_of_block]

"""The `design` job: from an ore and a tonnage to the cascades that make its products."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from reelib import plots
from reelib.cascade.flowsheet import factors
from reelib.cascade.flowsheet.drawing import draw_flowsheet
from reelib.cascade.flowsheet.equipment import Basis, equip
from reelib.cascade.flowsheet.train import Train, design_train
from reelib.cascade.sizing import MOST_K, USUAL_K
from reelib.display import per_cent, readable
from reelib.io import columns
from reelib.io.account import Account
from reelib.io.model_files import load
from reelib.io.ores import by_element, read_ore
from reelib.io.tables import read_sheet
from reelib.jobs import parameters
from reelib.jobs.report import Report

ASSUMED = Basis()
TRADED_KS = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
# A cascade longer than this is seldom built in one piece. Assumed.
VERY_LONG = 200
# A train with more ideal stages takes seconds to design, so it is not designed over again.
MOST_STAGES_TO_VARY = 6000
# A rounded assay may miss its total by this share. Assumed.
TOTAL_SLACK = 0.02
_PAIR = re.compile(r"\s*([^=:]+?)\s*[=:]\s*(\d+\.?\d*|\.\d+)\s*[%％]?\s*")


def _named_numbers(value: Any, sample: str) -> list[tuple[str, float]]:
    """The pairs in a dict, or in text such as "La=26, Ce=50"."""
    if isinstance(value, Mapping):
        value = ",".join(f"{name}={float(number):.12f}" for name, number in value.items())
    matches = [_PAIR.fullmatch(item) for item in re.split("[,;，]", str(value)) if item.strip()]
    if not all(matches):
        raise ValueError(f"{value!r} should be like {sample}")
    return [(match[1], float(match[2])) for match in matches if match]


def _parse_ore(value: Any) -> str | dict[str, float]:
    is_list = isinstance(value, str) and "=" in value and not os.path.exists(value)
    if is_list or isinstance(value, Mapping):
        return by_element(_named_numbers(value, "La=26,Ce=50,Pr=5,Nd=16"))
    return parameters.file("").metadata["declaration"].parse(value)


def _parse_betas(value: Any) -> dict[str, float]:
    betas = {}
    for label, beta in _named_numbers(value, "beta_Sm_Nd=8,beta_Eu_Sm=2"):
        name = columns.known(label) or columns.known(f"beta {label}")
        if not name.startswith("beta_") or name in betas:
            raise ValueError(f"{label} should name a separation factor once, like beta_Sm_Nd")
        betas[name] = beta
    return betas


def _parse_purities(value: Any) -> tuple[float, ...]:
    items = re.split("[,，]", value) if isinstance(value, str) else np.ravel(value).tolist()
    return tuple(parameters.as_fraction(item) for item in items)


def _parse_efficiency(value: Any) -> float:
    """A fraction, which here may be 1 itself."""
    is_whole = re.fullmatch(r"1(\.0*)?|100(\.0*)? ?%?", str(value).strip())
    return 1.0 if is_whole else parameters.as_fraction(value)


def _assumed(name: str, help: str) -> Any:
    return parameters.number(f"{help}; the default is assumed", getattr(ASSUMED, name))


@dataclass(frozen=True, kw_only=True)
class Parameters(parameters.JobParameters):
    """What `design` takes."""

    job = "design"
    writes = {
        "cascades.csv": "A row for each cascade: what to build, and its case for simulate.",
        "products.csv": "Each product's purity, recovery, tonnes a year and oxides in weight %.",
    }

    ore: str | dict[str, float] = parameters.parameter(
        "oxide weight per cents: a file, or a list such as La=26,Ce=50,Pr=5,Nd=16",
        "file or list",
        _parse_ore,
        "",
        is_input=True,
    )
    products: tuple[str, ...] = parameters.names(
        "the products wanted, such as La,Ce,PrNd", needed=True, sample="La,Ce,PrNd"
    )
    purity: tuple[float, ...] = parameters.parameter(
        "by weight of oxides: one for all the products, or one for each",
        "fractions",
        _parse_purities,
        (),
        needed=True,
        sample="0.999",
    )
    tonnes_per_year: float = parameters.number(
        "of rare-earth oxide in the feed", needed=True, sample="5000"
    )
    betas: dict[str, float] | None = parameters.parameter(
        "separation factors, such as beta_Sm_Nd=8; La to Nd have defaults",
        "list",
        _parse_betas,
        None,
    )
    model: str = parameters.file("a fitted hybrid or twin, whose separation factors to use")
    k: float = parameters.number("a larger k saves reagent and costs stages", USUAL_K, MOST_K)
    efficiency: float = parameters.parameter(
        "each stage's; the default is assumed", "fraction", _parse_efficiency, ASSUMED.efficiency
    )
    margin: float = parameters.fraction(
        "the share of stages added to each section; the default is assumed", ASSUMED.margin
    )
    mixer_minutes: float = _assumed("mixer_minutes", "the residence time in a mixer")
    settler_minutes: float = _assumed("settler_minutes", "the residence time in a settler")
    feed_mol_l: float = _assumed("feed_mol_l", "the rare earth in every cascade's feed")
    loading_mol_l: float = _assumed("loading_mol_l", "the rare earth in the loaded organic")
    acid_mol_l: float = _assumed("acid_mol_l", "the strength of the scrub and strip acid")
    strip_excess: float = parameters.fraction(
        "the share of strip acid used in excess; the default is assumed", ASSUMED.strip_excess
    )
    hours_per_year: float = _assumed("hours_per_year", "the working hours")
    columns: dict[str, str] | str | None = parameters.column_map()
    encoding: str | None = parameters.file_encoding()

    @property
    def is_example(self) -> bool:
        """Whether there is no ore, in a file or in a list."""
        return not self.ore

    @property
    def basis(self) -> Basis:
        """The parameters that size the equipment."""
        return Basis(**{it.name: getattr(self, it.name) for it in fields(Basis)})

    def check(self) -> None:
        """Refuse a basis that no plant has, and purities that do not match the products."""
        _ = self.basis
        if self.products and len(self.purity) not in (0, 1, len(self.products)):
            raise ValueError(f"purity: give one, or one for each of {', '.join(self.products)}")


@dataclass(frozen=True)
class OreAndFactors:
    """The ore's oxide weights, the βs that the user gave, and where each of those came from."""

    weights: dict[str, float]
    betas: dict[str, float]
    sources: dict[str, str]
    accounts: list[Account] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Plant:
    """The design, and its two tables."""

    feed: OreAndFactors
    train: Train
    cascades: pd.DataFrame
    products: pd.DataFrame


def example(report: Report[Parameters]) -> Parameters:
    """Write a light ore, whose shares are assumed."""
    ore = pd.DataFrame([{"oxide_La": 27.0, "oxide_Ce": 51.0, "oxide_Pr": 5.0, "oxide_Nd": 17.0}])
    return report.use_example(
        ore=report.example("ore.csv", ore),
        products="La,Ce,Pr,Nd",
        purity=0.999,
        tonnes_per_year=5000,
    )


def read_feed(given: Parameters, report: Report[Parameters]) -> OreAndFactors:
    """Read the ore and the βs. The `betas` parameter overrules a model's, and that the file's."""
    feed = (
        OreAndFactors(given.ore, {}, {})
        if isinstance(given.ore, dict)
        else _read_ore(given, report)
    )
    total = sum(feed.weights.values())
    if not any(abs(total / whole - 1) <= TOTAL_SLACK for whole in (1, 100)):
        report.warn(
            f"The ore's oxides sum to {total:g}, not 100. Each was taken as a share of that sum, "
            "and tonnes_per_year as the tonnes of these oxides alone."
        )
    stated = {"given": given.betas or {}}
    if given.model:
        fitted = getattr(load(given.model), "betas_", None)
        if not fitted:
            raise ValueError(
                "model: it has learned no separation factors; give a hybrid that was fitted "
                "without beta columns, or a twin"
            )
        if not np.isfinite(list(fitted.values())).all():
            raise ValueError("model: the physics did not fit its plant, so it has no sound βs")
        stated = {"the fitted model": dict(fitted)} | stated
        report.warn(
            "A model learns best the separation factor across its own plant's cut. Unless that "
            "plant assays single elements, overrule the others with the parameter betas."
        )
    for source, betas in stated.items():
        feed.betas.update(betas)
        feed.sources.update(dict.fromkeys(betas, source))
    return feed


def _read_ore(given: Parameters, report: Report[Parameters]) -> OreAndFactors:
    path = str(given.ore)
    sheet = read_sheet(path, columns=given.columns, encoding=given.encoding)
    with report.about(path):
        ore = read_ore(sheet.values)
    sources = dict.fromkeys(ore.betas, "the ore's file")
    return OreAndFactors(ore.weights, ore.betas, sources, [sheet.account], ore.unused)


def size(feed: OreAndFactors, given: Parameters) -> Plant:
    """Choose the order of cuts, size every cascade, and scale it to the tonnage."""
    train = _design(feed, given, given.k)
    cascades = equip(train, given.tonnes_per_year, given.basis)
    return Plant(feed, train, cascades, train.product_table(given.tonnes_per_year))


def _design(feed: OreAndFactors, given: Parameters, k: float, quantile: str = "median") -> Train:
    return design_train(feed.weights, given.products, given.purity, feed.betas, k, quantile)


def show_flowsheet(plant: Plant, given: Parameters, report: Report[Parameters]) -> None:
    """Give the answer, the flowsheet and the products."""
    cascades, products = plant.cascades, plant.products
    count = f"{len(cascades)} cascades" if len(cascades) > 1 else "One cascade"
    uncertain = (
        "Some separation factors are medians of published measurements, which scatter widely: "
        "see how far they move the design, and measure your own before building."
    )
    report.answer(
        f"{count} with {cascades.built_stages.sum():,} mixer-settlers, and "
        f"{cascades.acid_t_per_t.sum():.2f} t of HCl and {cascades.base_t_per_t.sum():.2f} t of "
        f"NaOH for each tonne of oxide, will split {readable(given.tonnes_per_year)} t a year into "
        f"{', '.join(products['product'])}. The first cut is {cascades.case[0]}.",
        "This is a first sizing by the constant-flow theory, with constant separation factors and "
        "exact flows. Every cascade takes an aqueous feed, which must be brought to "
        f"{given.feed_mol_l:g} mol/L. The stages that strip and wash the organic are not counted; "
        "the strip's acid is.",
        uncertain if plant.train.factors.measured else "",
    )

    report.section("The flowsheet")
    for row in cascades[cascades.built_stages > VERY_LONG].itertuples():
        report.warn(
            f"The cut {row.case} takes {row.built_stages:,} stages; check its β and purity."
        )
    draw_flowsheet(
        plant.train,
        [f"{stages} stages" for stages in cascades.built_stages],
        [
            f"{per_cent(it.purity)}, {_tonnes(it.tonnes_per_year)} t/y"
            for it in products.itertuples()
        ],
    )
    report.figure(
        "The order of cuts that needs the least acid and base, with the stages to build.",
        "A tree that branches from the ore, through each cascade, to the products.",
    )
    shown = {
        "product": products["product"],
        "purity": products.purity,
        "wanted": [per_cent(p) if p > 0 else "by-product" for p in products.purity_wanted],
        "recovery": products.recovery,
        "tonnes a year": products.tonnes_per_year,
    }
    fed, made = plant.train.ore, plant.train.outputs.sum(axis=0)
    digits = int(-np.log10(np.abs(made / fed - 1).max() + 1e-12))
    report.table(
        pd.DataFrame(shown),
        "The final products by weight of oxides, with what strays from every cascade upstream. "
        f"The whole train was simulated, and each element's balance closes to {digits} digits.",
        formats={"purity": per_cent, "recovery": per_cent, "tonnes a year": _tonnes},
    )


def _tonnes(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 100 else readable(amount, digits=3)


def show_cascades(plant: Plant, report: Report[Parameters]) -> None:
    """List each cascade's stages, flows, tanks and reagents."""
    report.section("The cascades")
    tables = {
        "Stages, counted from the end where the organic enters. The ideal ones just reach the "
        "purities; those to build allow for the efficiency and the margin.": {
            "built_stages": "stages to build",
            "built_feed_stage": "feed stage",
            "n_stages": "ideal stages",
            "feed_stage": "ideal feed stage",
        },
        "Flows in L/min, and the phase ratio, organic over aqueous. The purities hold only at the "
        "exact flows, so a running cascade needs its assays and the track job.": {
            "feed_l_min": "feed",
            "organic_l_min": "organic",
            "scrub_l_min": "scrub",
            "strip_l_min": "strip",
            "phase_ratio_extraction": "ratio, extraction",
            "phase_ratio_scrub": "ratio, scrub",
        },
        "One stage's working volumes, and what the whole cascade holds.": {
            "mixer_m3": "mixer, m³",
            "settler_m3": "settler, m³",
            "organic_held_m3": "organic held, m³",
            "oxide_held_t": "oxide held, t",
        },
        "Tonnes of pure reagent for each tonne of oxide fed to the plant, stripping included.": {
            "acid_t_per_t": "HCl",
            "base_t_per_t": "NaOH",
        },
    }
    for caption, headers in tables.items():
        headers = {"case": "cut"} | headers
        report.table(plant.cascades[list(headers)].rename(columns=headers), caption, digits=3)


def show_trade(plant: Plant, given: Parameters, report: Report[Parameters]) -> None:
    """Design the plant again at other values of k, and draw stages against reagent."""
    report.section("Stages against reagent")
    if plant.train.n_stages > MOST_STAGES_TO_VARY:
        report.say("This plant is too large to design again at other values of k or of the βs.")
        return
    totals = {given.k: _totals(plant.train, given)}
    for k in TRADED_KS:
        # Near the least scrub a design may need endless stages; the curve then stops short.
        with suppress(ValueError):
            totals[k] = _totals(_design(plant.feed, given, k), given)
    curve = pd.DataFrame(totals).T.sort_index()
    acid, stages = curve["HCl, t/t"], curve["stages to build"]
    ax = plt.subplots()[1]
    ax.plot(acid, stages, "o-", color=plots.BLUE, markersize=4)
    chosen: dict[str, Any] = {"markersize": 12, "markerfacecolor": "none", "color": plots.INK}
    ax.plot(acid[given.k], stages[given.k], "o", label="this design", **chosen)
    for k in curve.index:
        ax.annotate(f"k = {k:g}", (acid[k], stages[k]), (8, 5), textcoords="offset points", size=9)
    ax.set(xlabel="HCl, tonnes per tonne of oxide", ylabel="Stages to build, in all")
    ax.margins(x=0.12, y=0.12)
    ax.legend(loc="upper right")
    report.figure(
        "The same products at other values of k, each with its own best order of cuts. The base "
        "goes nearly in proportion to the acid.",
        "A falling curve: the more acid, the fewer stages.",
    )


def show_factors(plant: Plant, given: Parameters, report: Report[Parameters]) -> None:
    """List the ore and the βs, and design again at the quartiles of those that are defaults."""
    report.section("The ore and its separation factors")
    train, feed = plant.train, plant.feed
    total = sum(feed.weights.values())
    ore = {
        "element": train.factors.elements,
        "oxide weight, %": [100 * feed.weights[name] / total for name in train.factors.elements],
        "mol %": 100 * train.ore,
    }
    report.table(
        pd.DataFrame(ore),
        "The ore from least to most extractable, as shares of its rare earths alone. The tonnes "
        "a year are of these oxides.",
    )
    rows = [
        {"pair": _pair(name), "β": feed.betas[name], "from": feed.sources[name]}
        for name in feed.betas
    ]
    for name in train.factors.measured:
        found = factors.MEASURED[name]
        source = (
            f"measured: the median of {found.mixtures} mixtures, with quartiles "
            f"{found.lower_quartile:.2f} and {found.upper_quartile:.2f}"
        )
        rows.append({"pair": _pair(name), "β": found.median, "from": source})
    caption = "The separation factors."
    if train.factors.measured:
        caption += f" The measured ones are from {factors.MEASURED_SOURCE}."
    report.table(pd.DataFrame(rows), caption, digits=3)

    if train.factors.measured and train.n_stages <= MOST_STAGES_TO_VARY:
        designs = []
        for quantile in ("lower_quartile", "median", "upper_quartile"):
            label = {"measured βs at their": quantile.replace("_", " ")}
            try:
                other = _design(feed, given, given.k, quantile)
                designs.append(label | _totals(other, given) | {"first cut": other.cuts[0].name})
            except ValueError as error:
                report.warn(f"At the {quantile.replace('_', ' ')} there is no design: {error}.")
        report.table(pd.DataFrame(designs), "How the design moves with the measured βs.", digits=3)
    if feed.accounts:
        report.columns(*feed.accounts, unused=feed.unused)


def _pair(name: str) -> str:
    return "/".join(name.split("_")[1:])


def _totals(train: Train, given: Parameters) -> dict[str, Any]:
    cascades = equip(train, given.tonnes_per_year, given.basis)
    return {
        "stages to build": int(cascades.built_stages.sum()),
        "HCl, t/t": cascades.acid_t_per_t.sum(),
        "NaOH, t/t": cascades.base_t_per_t.sum(),
        "organic held, m³": cascades.organic_held_m3.sum(),
    }

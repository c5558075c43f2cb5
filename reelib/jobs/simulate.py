"""The `simulate` job: the ideal cascade's profiles for a table of operating points."""

from dataclasses import dataclass
from functools import partial
from itertools import compress

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from reelib import plots
from reelib.cascade import case, steady, units
from reelib.display import per_cent, span
from reelib.io.columns import key
from reelib.io.elements import oxide_weight_fraction
from reelib.io.tables import Sheet, read_sheet
from reelib.io.writing import SPREADSHEET_ROWS
from reelib.jobs import parameters
from reelib.jobs.report import Report, case_labels

MAX_VALUES = 50_000_000  # about 1 GB of CSV
CASES_DRAWN = 3
LONGEST_TITLE = 24
# A product is not named after an element that is a smaller share of the feed than this.
TRACE = 0.001
PHASES = ("aqueous", "organic")


@dataclass(frozen=True, kw_only=True)
class Parameters(parameters.JobParameters):
    """What `simulate` takes."""

    job = "simulate"
    writes = {
        "profiles.csv": "Your rows, then every mole fraction, in columns such as aqueous_15_Nd.",
        "stages.csv": "The same mole fractions with a line for each stage, for plotting.",
    }

    cases: str = parameters.file("operating points, one a row", needed=True, sample="cases.csv")
    n_stages: int = parameters.whole(
        "the number of stages, unless the file has a column n_stages", least=2, sample="60"
    )
    extracted: str = parameters.text("the elements meant for the organic product, such as Pr,Nd")
    constants: str = parameters.constant_columns()
    columns: dict[str, str] | str | None = parameters.column_map()
    encoding: str | None = parameters.file_encoding()


@dataclass(frozen=True)
class Cases:
    """The user's operating points, and each one's stages. `extracted` may be empty."""

    sheet: Sheet
    records: units.Records
    labels: pd.Series
    n_stages: np.ndarray
    elements: list[str]
    extracted: list[str]


@dataclass(frozen=True)
class ProductStream:
    """Each element's mole fraction, and whether it counts for the purity, by case and element."""

    shares: np.ndarray
    counted: np.ndarray


def example(report: Report[Parameters]) -> Parameters:
    """Write three cases that differ only in the scrub, in a plant's units."""
    n_stages = report.given.n_stages or 60
    point = {
        **dict(oxide_La=23.5, oxide_Ce=49.2, oxide_Pr=4.2, oxide_Nd=16.4),
        **dict(beta_Ce_La=3.0, beta_Pr_Ce=2.0, beta_Nd_Pr=1.5),
        **dict(feed_mode=0, feed_stage=n_stages // 2, feed_l_min=10, feed_mol_l=1.5),
        **dict(organic_l_min=150, loading_mol_l=0.2, acid_mol_l=4),
    }
    scrubs = {"less scrub": 19.9, "usual": 20.0, "more scrub": 20.1}
    rows = [{"case": name, **point, "scrub_l_min": flow} for name, flow in scrubs.items()]
    cases = report.example("cases.csv", pd.DataFrame(rows))
    return report.use_example(cases=cases, n_stages=n_stages, extracted="Pr,Nd")


def read_cases(given: Parameters, report: Report[Parameters]) -> Cases:
    """Read the table, and convert it to moles per mole of feed. An impossible row stops the job."""
    sheet = read_sheet(given.cases, columns=given.columns, encoding=given.encoding)
    with report.about(given.cases):
        n_stages = _stage_counts(sheet.values, given)
        require = partial(sheet.require, draft=report.draft)
        records = units.read_records(sheet.values, given.constants, require)
        case.raise_first(records.cases, records.faults)
        absent = [name for name in case.FLOW_COLUMNS if name not in records.cases]
        absent += [] if case.feed_elements(list(records.cases)) else ["feed"]
        sheet.require(absent, draft=report.draft)
        elements = list(case.chain(list(records.cases)))
        if len(n_stages) * int(n_stages.max()) * len(elements) * len(PHASES) > MAX_VALUES:
            raise ValueError(f"its profiles pass the limit of {MAX_VALUES:,} values; split it")
    extracted = units.chosen_elements(given.extracted, elements) if given.extracted else []
    return Cases(sheet, records, case_labels(sheet.written), n_stages, elements, extracted)


def solve(cases: Cases, given: Parameters, report: Report[Parameters]) -> steady.Profiles:
    """Find each case's steady state. Past the last stage of a shorter cascade, it is NaN."""
    shape = (len(cases.n_stages), cases.n_stages.max(), len(cases.elements))
    aqueous, organic = np.full(shape, np.nan), np.full(shape, np.nan)
    with report.about(given.cases):
        for n_stages in np.unique(cases.n_stages):
            rows = cases.n_stages == n_stages
            solved = steady.simulate(cases.records.cases[rows], int(n_stages))
            aqueous[rows, :n_stages] = solved.aqueous
            organic[rows, :n_stages] = solved.organic
    return steady.Profiles(tuple(cases.elements), aqueous, organic)


def products(cases: Cases, profiles: steady.Profiles) -> dict[str, ProductStream]:
    """Both products. If the user named no elements, each belongs where most of it goes."""
    aqueous = profiles.aqueous[:, 0]
    organic = profiles.organic[np.arange(len(aqueous)), cases.n_stages - 1]
    if cases.extracted:
        is_extracted = np.broadcast_to(np.isin(cases.elements, cases.extracted), organic.shape)
        return {
            "aqueous": ProductStream(aqueous, ~is_extracted),
            "organic": ProductStream(organic, is_extracted),
        }
    export = cases.records.inputs(["organic_fraction"]).to_numpy(float)
    in_organic, in_aqueous = export * organic, (1 - export) * aqueous
    is_present = in_organic + in_aqueous >= TRACE
    found = {}
    for phase, shares, gets_most in [
        ("aqueous", aqueous, in_aqueous >= in_organic),
        ("organic", organic, in_organic > in_aqueous),
    ]:
        is_main = shares == shares.max(axis=1, keepdims=True)
        counted = gets_most & is_present
        found[phase] = ProductStream(
            shares, np.where(counted.any(axis=1)[:, None], counted, is_main)
        )
    return found


def show_products(cases: Cases, profiles: steady.Profiles, report: Report[Parameters]) -> None:
    """Give the answer, and what each product holds."""
    report.section("The products")
    found, clauses = products(cases, profiles), []
    in_per_cent = partial(per_cent, unit="")
    for phase, product in found.items():
        purities = _purities(product, cases)
        worst = purities.iloc[purities["mol %"].argmin()]
        clause = f"{per_cent(worst['mol %'], unit='mol %')} {worst['product']}"
        if len(purities) > 1:
            clauses.append(f"the least pure {phase} product is {clause} ({worst['case']})")
        else:
            clauses.append(f"the {phase} product is {clause}")
        report.table(
            purities.dropna(axis=1, how="all"),
            f"The purity of the {phase} product, by moles and by weight of oxides.",
            formats=dict.fromkeys(["mol %", "oxide wt %"], in_per_cent),
        )
    for phase, product in found.items():
        table = pd.DataFrame(product.shares, columns=cases.elements)
        table.insert(0, "case", cases.labels.to_numpy())
        formats = dict.fromkeys(cases.elements, in_per_cent)
        report.table(table, f"Each element in the {phase} product, in mol %.", formats=formats)
    stages = span(str(end) for end in (cases.n_stages.min(), cases.n_stages.max()))
    over = f"over the {len(cases.labels):,} cases, " if len(cases.labels) > 1 else ""
    report.answer(
        f"With {stages} ideal stages, {over}{', and '.join(clauses)}.",
        "These are steady states of ideal stages at exactly these flows. A real plant separates "
        "less well, and its flow meters are seldom this exact.",
    )


def show_profiles(cases: Cases, profiles: steady.Profiles, report: Report[Parameters]) -> None:
    """Draw the first cases along the cascade, each in panels of its own."""
    report.section("The profiles")
    labels = cases.labels[:CASES_DRAWN]
    size = (7.5, 1.2 + 1.7 * len(labels))
    axes = plt.subplots(len(labels), len(PHASES), figsize=size, sharey=True, squeeze=False)[1]
    for row, label in enumerate(labels):
        part = np.s_[row : row + 1, : cases.n_stages[row]]
        one = profiles._replace(aqueous=profiles.aqueous[part], organic=profiles.organic[part])
        for phase, ax in zip(PHASES, axes[row], strict=True):
            plots.profile(one, phase=phase, ax=ax)
            ax.set_title(f"{plots.literal(label[:LONGEST_TITLE])}: {phase}")
            if len(cases.elements) > plots.MOST_WITHOUT_MARKERS:
                # Most of many elements are minor on any one stage.
                ax.set(yscale="log", ylim=(TRACE, 1.2))
                ax.yaxis.set_major_formatter("{x:g}")
            ax.set_ylabel("Mole fraction" if phase == PHASES[0] else "")
    plots.share_legend(list(axes.flat))
    report.figure(
        "Computed profiles of the first cases. The aqueous product leaves stage 1, and the "
        "organic product leaves the last stage.",
        "Each element's mole fraction against stage number, in the aqueous and the organic phase.",
    )


def show_conditions(cases: Cases, report: Report[Parameters]) -> None:
    """Show what the user's columns were taken to mean."""
    report.section("What was solved")
    labels = {"case": cases.labels}
    feed = cases.records.inputs([f"feed_{element}" for element in cases.elements])
    feed = feed.set_axis(cases.elements, axis=1)
    report.table(pd.DataFrame(labels).join(feed), "The feed, in mole fractions.")
    flows = cases.records.inputs(["extractant", "scrub", "organic_fraction"])
    report.table(
        pd.DataFrame(labels).join(flows),
        "The flows, and the share of the feed that leaves in the organic product, in moles of "
        "rare earth per mole of feed.",
        digits=6,
    )
    unused = [name for name in cases.records.unused if key(name) not in ("case", "nstages")]
    report.columns(cases.sheet.account, unused=unused)


def tables(
    cases: Cases, profiles: steady.Profiles, report: Report[Parameters]
) -> dict[str, pd.DataFrame]:
    """The profiles with a line for each case, and with a line for each stage."""
    rows, n_stages = cases.labels.index, profiles.aqueous.shape[1]
    stages = range(1, n_stages + 1)
    by_case = []
    by_stage = [pd.MultiIndex.from_product([rows, stages], names=["row", "stage"]).to_frame(False)]
    for phase in PHASES:
        fractions = getattr(profiles, phase)
        names = [f"{phase}_{stage}_{element}" for stage in stages for element in cases.elements]
        by_case.append(pd.DataFrame(fractions.reshape(len(rows), -1), rows, names))
        names = [f"{phase}_{element}" for element in cases.elements]
        by_stage.append(pd.DataFrame(np.vstack(fractions), columns=names))
    lines = pd.concat(by_stage, axis=1)
    if "case" in cases.sheet.written:
        lines.insert(1, "case", cases.labels.repeat(n_stages).to_numpy())
    lines = lines[lines["stage"] <= cases.n_stages.repeat(n_stages)]
    most_lines = int(cases.n_stages[cases.n_stages.cumsum() <= SPREADSHEET_ROWS].sum())
    if len(lines) > most_lines:
        report.warn(
            f"stages.csv stops at {most_lines:,} lines to fit a spreadsheet; profiles.csv is whole."
        )
    return {
        "profiles.csv": cases.sheet.beside(pd.concat(by_case, axis=1)),
        "stages.csv": lines.head(most_lines),
    }


def _stage_counts(table: pd.DataFrame, given: Parameters) -> np.ndarray:
    """Each row's stages: from its column, as the `design` job writes, or from the parameter."""
    header = next((name for name in table if key(name) == "nstages"), None)
    if header is None:
        given.require("n_stages")
        return np.full(len(table), given.n_stages)
    counts = pd.Series(case.numbers(table, [header])[:, 0], table.index).fillna(given.n_stages)
    is_possible = counts.between(2, case.MAX_STAGES) & (counts == counts.round())
    if not is_possible.all():
        raise ValueError(
            f"row {is_possible.idxmin()}, column {header}: give a whole number of stages, from 2 "
            f"to {case.MAX_STAGES:,}"
        )
    if given.n_stages and (differs := counts != given.n_stages).any():
        raise ValueError(
            f"row {differs.idxmax()}, column {header}: it differs from "
            f"{given.how('n_stages', given.n_stages)}; give one or the other"
        )
    return counts.to_numpy(int)


def _purities(product: ProductStream, cases: Cases) -> pd.DataFrame:
    """For each case, the elements that the product is meant to hold, and their share of it."""
    names, by_weight = np.empty(len(product.shares), object), np.empty(len(product.shares))
    groups, group_of_row = np.unique(product.counted, axis=0, return_inverse=True)
    for number, group in enumerate(groups):
        rows, counted = group_of_row.ravel() == number, list(compress(cases.elements, group))
        names[rows] = " + ".join(counted)
        by_weight[rows] = oxide_weight_fraction(product.shares[rows], cases.elements, counted)
    by_moles = (product.shares * product.counted).sum(axis=1)
    return pd.DataFrame(
        {"case": cases.labels, "product": names, "mol %": by_moles, "oxide wt %": by_weight}
    )

"""The `simulate` job: the ideal cascade's profiles for a table of operating points."""

from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from reelib import plots
from reelib.cascade import case, steady, units
from reelib.display import per_cent, span
from reelib.io.tables import MAX_ROWS, Sheet, read_sheet
from reelib.jobs import parameters
from reelib.jobs.report import Report, case_labels

MAX_VALUES = 50_000_000  # about 1 GB of CSV
CASES_DRAWN = 3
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
    n_stages: int = parameters.whole("the number of stages", least=2, needed=True, sample="60")
    extracted: str = parameters.text("the elements meant for the organic product, such as Pr,Nd")
    constants: str = parameters.constant_columns()


@dataclass(frozen=True)
class Cases:
    """The user's operating points. `extracted` is empty if they named no elements."""

    sheet: Sheet
    records: units.Records
    labels: pd.Series
    elements: list[str]
    extracted: list[str]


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
    sheet = read_sheet(given.cases)
    with report.about(given.cases):
        records = units.read_records(sheet.values, given.constants)
        case.raise_first(records.cases, records.faults)
        records.inputs(case.FLOW_COLUMNS)  # fails if one is missing
        elements = list(case.chain(list(records.cases)))
        if len(records.cases) * given.n_stages * len(elements) * len(PHASES) > MAX_VALUES:
            raise ValueError(f"its profiles pass the limit of {MAX_VALUES:,} values; split it")
    extracted = units.chosen_elements(given.extracted, elements) if given.extracted else []
    return Cases(sheet, records, case_labels(sheet.written), elements, extracted)


def solve(cases: Cases, given: Parameters, report: Report[Parameters]) -> steady.Profiles:
    """Find each case's steady state."""
    with report.about(given.cases):
        return steady.simulate(cases.records.cases, given.n_stages)


def show_products(cases: Cases, profiles: steady.Profiles, report: Report[Parameters]) -> None:
    """Give the answer, and what each product holds."""
    ends = {"aqueous": profiles.aqueous[:, 0], "organic": profiles.organic[:, -1]}
    products = {phase: pd.DataFrame(end, columns=cases.elements) for phase, end in ends.items()}
    groups = {phase: _meant_for(phase, product, cases) for phase, product in products.items()}
    purities = {phase: products[phase][groups[phase]].sum(axis=1) for phase in PHASES}
    held = {
        phase: f"{span(per_cent(end, unit='') for end in (purity.min(), purity.max()))} mol % "
        + " + ".join(groups[phase])
        for phase, purity in purities.items()
    }
    over = f", over the {len(cases.labels):,} cases" if len(cases.labels) > 1 else ""
    report.answer(
        f"With {profiles.aqueous.shape[1]} ideal stages, the aqueous product is "
        f"{held['aqueous']}, and the organic product is {held['organic']}{over}.",
        "These are steady states of ideal stages at exactly these flows. A real plant separates "
        "less well, and its flow meters are seldom this exact.",
    )

    report.section("The products")
    named = {f"{phase}: {' + '.join(groups[phase])}": purities[phase] for phase in PHASES}
    tables = {"The purity of each product": pd.DataFrame(named)}
    tables |= {f"Each element in the {phase} product": products[phase] for phase in PHASES}
    for caption, table in tables.items():
        formats = dict.fromkeys(table, lambda share: per_cent(share, unit=""))
        table.insert(0, "case", cases.labels.to_numpy())
        report.table(table, f"{caption}, in mol %.", formats=formats)


def show_profiles(cases: Cases, profiles: steady.Profiles, report: Report[Parameters]) -> None:
    """Draw the first cases along the cascade."""
    report.section("The profiles")
    first = profiles._replace(
        aqueous=profiles.aqueous[:CASES_DRAWN], organic=profiles.organic[:CASES_DRAWN]
    )
    axes = plt.subplots(len(PHASES), figsize=(7, 5.6))[1]
    for phase, ax in zip(PHASES, axes, strict=True):
        plots.profile(first, cases.labels[:CASES_DRAWN], phase, ax=ax)
    plots.share_legend(axes)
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
    report.columns(unused=[name for name in cases.records.unused if name != "case"])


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
    most_lines = MAX_ROWS // n_stages * n_stages
    if len(lines) > most_lines:
        report.say(
            f"stages.csv stops at {most_lines:,} lines to fit a spreadsheet; profiles.csv is whole."
        )
    return {
        "profiles.csv": cases.sheet.beside(pd.concat(by_case, axis=1)),
        "stages.csv": lines.head(most_lines),
    }


def _meant_for(phase: str, product: pd.DataFrame, cases: Cases) -> list[str]:
    """The elements that a product's purity counts. If the user named none, its main element."""
    if not cases.extracted:
        return [str(product.mean().idxmax())]
    if phase == "organic":
        return cases.extracted
    return [element for element in cases.elements if element not in cases.extracted]

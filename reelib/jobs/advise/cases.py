"""What `advise` takes, and the cases and readings that it makes of the user's files."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import reelib
from reelib.cascade import HybridCascade, VirtualPlant, case, units
from reelib.cascade.advice import MOST_FLOW_TOLERANCE
from reelib.cascade.reading_table import assay_columns, gather_readings
from reelib.io import columns as headers
from reelib.io import compositions, photo_readings
from reelib.io.tables import Sheet, read_sheet
from reelib.jobs import parameters
from reelib.jobs.report import Report, case_labels

METERS = {flow: pump.meter for flow, pump in units.PUMPS.items()}
STRENGTHS = [name for name in headers.METERS if name.endswith("_mol_l")]


@dataclass(frozen=True, kw_only=True)
class Parameters(parameters.JobParameters):
    """What `advise` takes."""

    job = "advise"
    writes = {"advice.csv": "Your rows, then the advised flows, their window and the purities."}

    model: str = parameters.file("a hybrid from fit-cascade", needed=True, sample="model.reelib")
    cases: str = parameters.file(
        "operating points with their present flows, and any assays", needed=True, sample="today.csv"
    )
    purity: float = parameters.fraction("of both products, by mole", default=0.999)
    aqueous_purity: float = parameters.fraction("of the aqueous product, if it differs")
    readings: str = parameters.file("more assays at the present flows, or predictions from photos")
    among: str = parameters.text("the elements of which the readings are a share, such as Pr+Nd")
    flow_tolerance: float = parameters.fraction(
        "how far a flow may stray from its set point, such as 0.001 or 0.1%"
    )
    holdup: float = parameters.number("the hours of feed that a stage holds; 1 is assumed", 1.0)
    extractant_limits: tuple[float, float] | None = parameters.limits(
        "per mole of feed; by default the range that the model was fitted on"
    )
    scrub_limits: tuple[float, float] | None = parameters.limits("likewise for the scrub")
    organic_l_min_limits: tuple[float, float] | None = parameters.limits(
        "in L/min, in place of extractant_limits"
    )
    scrub_l_min_limits: tuple[float, float] | None = parameters.limits(
        "in L/min, in place of scrub_limits"
    )
    constants: str = parameters.constant_columns()
    columns: dict[str, str] | str | None = parameters.column_map()
    encoding: str | None = parameters.file_encoding()

    def check(self) -> None:
        for flow, meter in METERS.items():
            if self.is_stated(f"{flow}_limits") and self.is_stated(f"{meter}_limits"):
                raise ValueError(f"give {flow}_limits or {meter}_limits, and not both")
        if min(self.purities) <= 0.5:
            raise ValueError(f"a purity must be above 50 %, as in {self.how('purity', '99.9%')}")
        if self.flow_tolerance >= MOST_FLOW_TOLERANCE:
            example = self.how("flow_tolerance", f"{self.flow_tolerance:g}%")
            raise ValueError(f"flow_tolerance is a fraction; state a per cent as in {example}")
        if not self.holdup:
            raise ValueError(f"holdup must be above zero, as in {self.how('holdup', 1.5)}")

    @property
    def purities(self) -> tuple[float, float]:
        """The organic and the aqueous product's."""
        return self.purity, self.aqueous_purity or self.purity


@dataclass(frozen=True)
class Request:
    """The user's cases, as `advise` takes them.

    Attributes
    ----------
    table
        The operating points in moles per mole of feed, with their assays and a column `case`.
    faults
        For each row, "" or why it could not be converted.
    litres
        For each flow that was given in plant units, the L/min that make a mole per mole of feed.
    n_readings
        How many assays and readings each case has.
    """

    hybrid: HybridCascade
    sheet: Sheet
    table: pd.DataFrame
    faults: list[str]
    labels: pd.Series
    litres: dict[str, pd.Series]
    readings: pd.DataFrame | None
    n_readings: pd.Series


def example(report: Report[Parameters]) -> Parameters:
    """Fit a model to the virtual plant, and write three ores at the flows set for the first."""
    plant, assays = VirtualPlant(), ["aqueous_1", "aqueous_25", "aqueous_35", "organic_60"]
    trials = plant.cases(200)
    hybrid = HybridCascade(plant.n_stages, plant.extracted).fit(trials, plant.assay(trials, assays))
    usual = {
        **dict(oxide_La=23.5, oxide_Ce=49.2, oxide_Pr=4.2),
        **dict(beta_Ce_La=3.0, beta_Pr_Ce=2.0, beta_Nd_Pr=1.5),
        **dict(feed_mode=0, feed_stage=30, feed_l_min=10, feed_mol_l=1.5),
        **dict(organic_l_min=150, loading_mol_l=0.2, scrub_l_min=20.01, acid_mol_l=4),
    }
    neodymium = {"usual ore": 16.4, "richer ore": 17.4, "leaner ore": 15.4}
    ores = pd.DataFrame([{"case": name, "oxide_Nd": nd, **usual} for name, nd in neodymium.items()])
    model, cases = report.example("model.reelib", hybrid), report.example("cases.csv", ores)
    return report.use_example(model=model, cases=cases)


def read_cases(given: Parameters, report: Report[Parameters]) -> Request:
    """Read the model, the cases and their readings. An impossible case only gets a note."""
    hybrid = reelib.load(given.model)
    if not isinstance(hybrid, HybridCascade):
        kind = type(hybrid).__name__
        raise ValueError(f"{Path(given.model).name} holds a {kind}; advice needs a hybrid")
    sheet = read_sheet(given.cases, columns=given.columns, encoding=given.encoding)
    with report.about(given.cases):
        plant, strengths = hybrid.plant_, _remembered_strengths(hybrid, sheet, given)
        require = partial(sheet.require, draft=report.draft)
        records = units.read_records(sheet.values.assign(**strengths), given.constants, require)
        points = plant.completed(records.cases).drop(columns=STRENGTHS, errors="ignore")
        remembered = strengths | {n: plant.constants[n] for n in points if n not in records.cases}
        require([name for name in case.FLOW_COLUMNS if name not in points])
        require([] if case.feed_elements(list(points)) else ["feed"])
        unfed, query = compositions.unfed_traces(sheet.values, plant.elements)
        if query:
            report.warn(query)
        assays = assay_columns(sheet.values.drop(columns=unfed))
        table = points.join(sheet.values[assays])
        table["case"] = sheet.values.get("case", np.arange(len(table)))
        plant.points(table)  # stops if a column is missing
        gather_readings(hybrid, table)  # and so does an assay that the model has no stage for
        litres = {
            flow: pd.Series(units.litres_per_unit(records.given, flow), table.index)
            for flow in METERS
            if {*units.sources(flow)} <= {*records.given}
        }
        for flow, meter in METERS.items():
            if given.is_stated(f"{meter}_limits") and flow not in litres:
                raise ValueError(f"{meter}_limits needs the flows in L/min, in a column {meter}")

    accounts, readings = [sheet.account], None
    if given.readings:
        listed = read_sheet(given.readings, columns=given.columns, encoding=given.encoding)
        with report.about(given.readings):
            readings = _readings(listed, given.among)
            if "case" in readings and "case" not in sheet.values:
                table["case"] += _first_case_number(readings, len(table), given)
            if not len(gather_readings(hybrid, table.drop(columns=assays), readings)):
                raise ValueError("no row has a value")
        accounts.append(listed.account)
    counts = np.bincount(gather_readings(hybrid, table, readings).case, minlength=len(table))

    unused = [name for name in records.unused if name not in ["case", "time", *assays, *remembered]]
    report.columns(*accounts, unused=unused)
    if remembered:
        values = ", ".join(f"{name} {value:g}" for name, value in remembered.items())
        report.say(
            f"Not given, and so taken as in the rows that the model was fitted on: {values}."
        )
    labels, n_readings = case_labels(sheet.written), pd.Series(counts, table.index)
    return Request(hybrid, sheet, table, records.faults, labels, litres, readings, n_readings)


def _remembered_strengths(
    hybrid: HybridCascade, sheet: Sheet, given: Parameters
) -> dict[str, float]:
    """The strengths that never changed in training, if the flows need them and none is given."""
    if not any(meter in sheet.values for meter in METERS.values()):
        return {}
    stated = {headers.known(pair.partition("=")[0]) for pair in given.constants.split(",")}
    wanted = [name for name in STRENGTHS if name not in sheet.values and name not in stated]
    return {name: value for name, value in hybrid.plant_.constants.items() if name in wanted}


def _readings(sheet: Sheet, among: str) -> pd.DataFrame:
    """The readings' table, with its optional columns in any spelling, and targets as named."""
    keys = {name: headers.key(name) for name in sheet.values}
    spelt = {name: key for name, key in keys.items() if key in ("unit", "element", "among")}
    for target in photo_readings.targets(sheet.values):
        name = photo_readings.stated_name(target, sheet.renaming)
        spelt |= {f"{target}_{end}": f"{name}_{end}" for end in ("predicted", "low", "high")}
    table = sheet.values.rename(columns=spelt)
    return table.assign(among=among) if among else table


def _first_case_number(readings: pd.DataFrame, n_cases: int, given: Parameters) -> int:
    """Readings may count unnamed cases from 0 or from 1, as long as it is plain which."""
    numbers = set(pd.to_numeric(readings["case"], errors="coerce"))
    if 0 in numbers:
        return 0
    if n_cases in numbers:
        return 1
    raise ValueError(f"column case: add it to {Path(given.cases).name} too, to say which is which")

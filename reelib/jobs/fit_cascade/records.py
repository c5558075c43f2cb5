"""What `fit-cascade` takes, and the rows to fit that it makes of the user's files."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from reelib import cascade
from reelib.cascade import case, units
from reelib.cascade.hybrid.plant import recorded_points
from reelib.cascade.quantities import is_quantity
from reelib.io import columns as headers
from reelib.io import compositions
from reelib.io.assays import read_assays
from reelib.io.logs import Log, open_log
from reelib.jobs import parameters
from reelib.jobs.fit_cascade.running import has_memory
from reelib.jobs.report import Report, case_labels


@dataclass(frozen=True, kw_only=True)
class Parameters(parameters.JobParameters):
    """What `fit-cascade` takes."""

    job = "fit-cascade"
    writes = {"model.reelib": "The fitted model, for the jobs predict and advise."}

    train: tuple[str, ...] = parameters.files(
        "operating points, with assays such as organic_15", needed=True, sample="records.xlsx"
    )
    n_stages: int = parameters.whole("the number of stages", least=2, sample="60")
    extracted: str = parameters.text("the elements that organic_15 counts", sample="Pr,Nd")
    order: tuple[str, ...] = parameters.names(
        "the elements from least to most extractable, if not as with P507"
    )
    model: str = parameters.choice(
        "the physical model, or the paper's network", ["hybrid", "sae-mbdffn"], "hybrid"
    )
    constants: str = parameters.constant_columns()
    columns: dict[str, str] | str | None = parameters.column_map()
    encoding: str | None = parameters.file_encoding()
    settled: bool = parameters.flag("take every row as a steady state, even in a running log")
    folds: int = parameters.whole("the number of validation fits", default=5, least=2)
    outputs: tuple[str, ...] = parameters.names("the columns to predict; by default every assay")
    inputs: tuple[str, ...] = parameters.names("for sae-mbdffn, the columns to predict from")
    unlabelled: str = parameters.file("for sae-mbdffn, more operating points to pretrain on")
    epochs: int = parameters.whole("for sae-mbdffn; by default it trains to convergence", least=1)

    def check(self) -> None:
        if self.model == "hybrid" and not self.is_example:
            self.require("n_stages", "extracted")
        if self.model == "hybrid" and self.inputs:
            raise ValueError(
                "the hybrid's inputs are fixed by the physics; inputs is for sae-mbdffn"
            )


@dataclass(frozen=True)
class AssayedRows:
    """The assayed rows: the model's inputs `X` and targets `y`, and all their columns in `table`.

    `remembers` says whether the rows follow one another in time, as a running plant's do.
    """

    log: Log
    source: str
    table: pd.DataFrame
    X: pd.DataFrame
    y: pd.DataFrame
    unlabelled: pd.DataFrame | None
    remembers: bool

    @property
    def assayed(self) -> pd.DataFrame:
        """The targets as numbers, with a bound counted as not taken."""
        return pd.DataFrame(read_assays(self.y).exact, self.y.index, self.y.columns)

    @property
    def labels(self) -> pd.Series:
        """What to call each row: its case, its row in the file, or its time in joined files."""
        if "case" in self.table or pd.api.types.is_numeric_dtype(self.table.index):
            return case_labels(self.table)
        return pd.Series(self.table.index.astype(str), self.table.index)

    @property
    def unit(self) -> str:
        """The targets' unit, as the end of a sentence."""
        return "mole fraction" if all(map(is_quantity, self.y)) else "the outputs' own units"


def example(report: Report[Parameters]) -> Parameters:
    """Write 200 steady states of the virtual plant, with one assay's decimal point misplaced."""
    plant = cascade.VirtualPlant()
    trials = plant.cases(200)
    stages = ["aqueous_1", *(f"aqueous_{stage}" for stage in (15, 25, 30, 35, 45)), "organic_60"]
    table = trials.join(plant.assay(trials, stages).round(6))
    table.loc[table.aqueous_30.idxmax(), "aqueous_30"] /= 10
    train = report.example("train.csv", table)
    return report.use_example(train=train, n_stages=plant.n_stages, extracted="Pr,Nd")


def read_records(given: Parameters, report: Report[Parameters]) -> AssayedRows:
    """Read and join the files, and convert the assayed rows to moles per mole of feed."""
    inputs, outputs = _spelt(given.inputs), _spelt(given.outputs)
    own_inputs = [name for name in inputs if not headers.is_operating(name)]
    log = open_log(given.train, given.columns, given.encoding, numeric=own_inputs + outputs)
    source = given.train[0] if len(given.train) == 1 else _names(given.train)
    with report.about(source):
        outputs = outputs or [n for n in log.table if is_quantity(n) and n not in inputs]
        y = log.table[outputs].dropna(axis=1, how="all").dropna(how="all")
        if y.empty:
            log.require(["assay"], draft=report.draft)
            raise ValueError("its assay columns hold no values")
        table = log.held().loc[y.index]
        require = partial(log.require, draft=report.draft)
        records = units.read_records(table, given.constants, require)
        if given.model == "hybrid":
            require([name for name in case.FLOW_COLUMNS if name not in records.cases])
            require([] if case.feed_elements(list(records.cases)) else ["feed"])
            fed = case.feed_elements(list(records.cases))
            unfed, query = compositions.unfed_traces(y, fed)
            y = y.drop(columns=unfed)
            if query:
                report.warn(query)
        remembers = not given.settled and has_memory(table, y, records.cases)
        faults = _faults(records, given)
        if not remembers:
            case.raise_first(table, faults)
        # A running log has stops, and assays from before the first feed assay.
        usable = [not fault for fault in faults]
        if not any(usable):
            case.raise_first(table, faults)
        # A hybrid remembers strengths that never changed, so that a later table may omit them.
        strengths = [n for n in headers.METERS if n.endswith("_mol_l") and n in records.given]
        usual = [*records.cases, *(strengths if given.model == "hybrid" else [])]
        X = records.inputs(inputs or usual)[usable]
        if X.empty or {*X} & {*y}:
            raise ValueError(
                "the model needs inputs, such as feed_La and scrub, that are not outputs"
            )

    unlabelled = _read_unlabelled(given, report, list(X), own_inputs)
    used = [*X, *y, "time", "sample", "case"]
    unused = [*log.account.unused, *records.unused]
    report.columns(log.account, unused=[name for name in dict.fromkeys(unused) if name not in used])
    return AssayedRows(log, source, table[usable], X, y[usable], unlabelled, remembers)


def _spelt(names: tuple[str, ...]) -> list[str]:
    return [headers.known(name) or name for name in names]


def _names(paths: tuple[str, ...]) -> str:
    return " and ".join(Path(path).name for path in paths)


def _faults(records: units.Records, given: Parameters) -> list[str]:
    """For each row, "" or why it is not an operating point that the model can take."""
    if given.model != "hybrid":
        return records.faults
    elements = case.chain(list(records.cases), need_betas=False, order=given.order or None)
    unknown = [name for name in case.beta_columns(elements) if name not in records.cases]
    _, faults = recorded_points(records.cases, given.n_stages, elements, unknown)
    return [first or second for first, second in zip(records.faults, faults, strict=True)]


def _read_unlabelled(
    given: Parameters, report: Report[Parameters], inputs: list[str], own_inputs: list[str]
) -> pd.DataFrame | None:
    if not given.unlabelled:
        return None
    if given.model == "hybrid":
        report.warn("The hybrid needs no unlabelled rows, so they were not used.")
        return None
    log = open_log([given.unlabelled], given.columns, given.encoding, numeric=own_inputs)
    with report.about(given.unlabelled):
        records = units.read_records(log.table, given.constants)
        case.raise_first(records.cases, records.faults)
        rows = records.inputs(inputs)
        for row, name in rows.isna().stack().loc[lambda blank: blank].index:
            raise ValueError(f"row {row}, column {name}: the cell is blank")
    return rows

"""`predict` with a model of a cascade's steady state."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from reelib import plots
from reelib.cascade import units
from reelib.cascade.case import FLOW_COLUMNS
from reelib.cascade.hybrid.estimator import HybridCascade
from reelib.display import per_cent, readable, span
from reelib.io import columns
from reelib.io.tables import Sheet, read_sheet
from reelib.jobs.predict import products
from reelib.jobs.predict.given import Parameters
from reelib.jobs.report import Report, case_labels

CASES_DRAWN = 3
CASES_SHOWN = 20
OUTPUTS_SHOWN = 12


@dataclass(frozen=True)
class CascadePredictions:
    """The `answers` for each of a sheet's cases. Only a hybrid gives `purities`.

    `remembered` holds the values that the sheet lacked, and that never changed in the fit.
    """

    model: Any
    sheet: Sheet
    X: pd.DataFrame
    remembered: dict[str, float]
    unused: list[str]
    answers: pd.DataFrame
    purities: pd.DataFrame
    coverage: float

    @property
    def labels(self) -> pd.Series:
        return case_labels(self.sheet.written)

    @property
    def answered(self) -> pd.Index:
        return self.answers.index[self.answers["note"] == ""]

    def show_answers(self, report: Report[Parameters]) -> None:
        """Give the answer, the refusals, and then the products, assays and profiles."""
        is_hybrid = isinstance(self.model, HybridCascade)
        refused = self.answers["note"].drop(self.answered)
        on_products = products.headline(self.model, self.purities, self.labels) if is_hybrid else ""
        sentences = [on_products or self._first_output()] if len(self.answered) else []
        if is_hybrid and not self.model.diagnosis_.physics_fits:
            sentences.insert(0, self.model.diagnosis_.message)
        if len(refused):
            sentences.append(
                f"Refused: {len(refused):,} of {len(self.answers):,} cases, first "
                f"{self.labels[refused.index[0]]}: {refused.iloc[0].rstrip('.')}."
            )
        conditions = products.conditions(self.model) if is_hybrid and len(self.answered) else []
        if self.remembered:
            values = ", ".join(f"{name} {value:g}" for name, value in self.remembered.items())
            conditions.append(f"As in the fit, since the table does not say: {values}.")
        report.answer(" ".join(sentences), *conditions)

        if len(refused):
            report.section("Refused cases")
            causes = pd.DataFrame({"case": self.labels[refused.index], "why": refused})
            report.table(causes, "The cases with no prediction.")
        if on_products:
            self._show_products(report)
        if len(self.answered):
            self._show_assays(report)
        if on_products:
            self._show_profiles(report)

    def show_inputs(self, report: Report[Parameters]) -> None:
        """Show how the sheet was read."""
        report.columns(self.sheet.account, unused=self.unused)

    def table(self) -> pd.DataFrame:
        """The sheet's rows, any purities, and the answers."""
        return self.sheet.beside(self.purities.join(self.answers))

    def _first_output(self) -> str:
        output = self.model.outputs_[0]
        ends = self.answers.loc[self.answered, f"{output}_predicted"].agg(["min", "max"])
        unit = " mol %" if columns.is_assay(output) else ""
        return (
            f"The predicted {output} is {span(map(_writer(output), ends))}{unit}, over "
            f"{len(self.answered):,} cases. This model gives no purities."
        )

    def _show_products(self, report: Report[Parameters]) -> None:
        report.section("The products")
        purities, write = self.purities.loc[self.answered], partial(per_cent, unit="")
        shown = pd.DataFrame({"case": self.labels[self.answered]}).join(self._flows_that_differ())
        for phase in products.PHASES:
            name = f"{phase}_purity"
            shown[f"{phase}, mol %"] = _with_ranges(purities, name, name, write)
            if purities[f"{name}_oxide"].notna().any():
                shown[f"{phase}, oxide wt %"] = purities[f"{name}_oxide"][:CASES_SHOWN].map(write)
        caption = "Each product's purity, by moles and by weight of oxides."
        if purities.filter(like="_low").notna().any(axis=None):
            caption += f" A range should hold {100 * self.coverage:g} times in 100."
        report.table(shown, caption, digits=6, most=CASES_SHOWN)

    def _flows_that_differ(self) -> pd.DataFrame:
        """The flows that tell the cases apart, in the user's own units."""
        values, account, flows = self.sheet.values, self.sheet.account, {}
        for name in values.filter(["feed_l_min", "organic_l_min", "scrub_l_min"]):
            unit, flow = account.unit(name), pd.to_numeric(values[name], errors="coerce")
            flows[f"{name.removesuffix('_l_min')} flow, {unit.label}"] = unit.from_standard(flow)
        table = pd.DataFrame(flows) if flows else self.X[["extractant", "scrub"]]
        return table.loc[:, table.nunique() > 1]

    def _show_assays(self, report: Report[Parameters]) -> None:
        report.section("The assays to expect")
        outputs, answers = self.model.outputs_, self.answers.loc[self.answered]
        kept = np.unique(np.linspace(0, len(outputs) - 1, OUTPUTS_SHOWN).round().astype(int))
        shown = pd.DataFrame({"case": self.labels[self.answered]})
        for output in (outputs[position] for position in kept):
            shown[output] = _with_ranges(answers, f"{output}_predicted", output, _writer(output))
        is_share = all(map(columns.is_assay, outputs))
        caption = f"Predicted assays, in {'mol %' if is_share else 'the unit of the fit'}."
        if f"{outputs[0]}_low" in answers:
            caption += f" A range should hold a new assay {100 * self.coverage:g} times in 100."
        if len(kept) < len(outputs):
            caption += f" These are {len(kept)} of the {len(outputs):,} in predictions.csv."
        report.table(shown, caption, most=CASES_SHOWN)

    def _show_profiles(self, report: Report[Parameters]) -> None:
        report.section("The profiles")
        first = self.purities["aqueous_purity"].dropna().index[:CASES_DRAWN]
        ax = plt.subplots(figsize=(7, 3.4))[1]
        plots.profile(self.model.predict_profile(self.X.loc[first]), self.labels[first], ax=ax)
        report.figure(
            "Predicted aqueous profiles of the first cases. The aqueous product leaves stage 1.",
            "Each element's mole fraction in the aqueous phase, against stage number.",
        )


def predict_cases(model: Any, given: Parameters, report: Report[Parameters]) -> CascadePredictions:
    """Read the user's operating points, convert their units, and answer each."""
    given.refuse_stated(("photos", "names", "among", "box", "reference", "boxes"), "a cascade")
    if given.table_is_photos:
        raise ValueError("this is a model of a cascade; give it a table of operating points")
    is_hybrid = isinstance(model, HybridCascade)
    if is_hybrid:
        model.set_params(flows=_kind_of_flows(model, given))
    inputs = [] if is_hybrid else model.inputs_
    own = [name for name in inputs if not columns.is_operating(name)]
    sheet = read_sheet(given.table, own, columns=given.columns, encoding=given.encoding)
    with report.about(given.table):
        stated = units.with_constants(sheet.values, given.constants)
        constants = model.plant_.constants if is_hybrid else {}
        # The strengths are needed to convert the flows. The rest may be there in other units.
        strengths = {name: constants[name] for name in columns.METERS if name in constants}
        require = partial(sheet.require, draft=report.draft)
        records = units.read_records(stated.assign(**_lacking(strengths, stated)), "", require)
        X = model.plant_.completed(records.cases) if is_hybrid else records.inputs(inputs)
        if is_hybrid:
            require([name for name in FLOW_COLUMNS if name not in X])
        report.progress(f"Predicting {len(X):,} cases")
        answers = model.predict_table(X, given.coverage)
        purities = products.predict_purities(model, X, given.coverage) if is_hybrid else X[[]]
    notes = zip(records.faults, answers["note"], strict=True)
    answers["note"] = [fault or note for fault, note in notes]
    remembered = _lacking(constants, [*stated, *records.cases])
    unused = [name for name in records.unused if name in sheet.values and name not in (*X, "case")]
    return CascadePredictions(
        model, sheet, X, remembered, unused, answers, purities, given.coverage
    )


def _kind_of_flows(model: HybridCascade, given: Parameters) -> str:
    """With noisy meters the two kinds give different answers, so the user must say which."""
    fault = products.meter_fault(model)
    if given.flows or not fault:
        return given.flows or "metered"
    raise ValueError(
        f"this plant's flow meters have {fault}. Are the table's flows readings from them "
        f"({given.how('flows', 'metered')}), or true flows for a what-if "
        f"({given.how('flows', 'exact')})?"
    )


def _lacking(constants: dict[str, float], names: Container[str]) -> dict[str, float]:
    return {name: value for name, value in constants.items() if name not in names}


def _writer(output: str) -> Callable[[float], str]:
    """How to write an output: an assay in per cent, and anything else as it is."""
    return partial(per_cent, digits=3, unit="") if columns.is_assay(output) else readable


def _with_ranges(
    table: pd.DataFrame, centre: str, name: str, write: Callable[[float], str]
) -> pd.Series:
    """The first rows of a column, each with the range in `<name>_low` and `_high` if it has one."""
    rows = table.head(CASES_SHOWN).reindex(columns=[centre, f"{name}_low", f"{name}_high"])
    texts = [
        write(value) if np.isnan(low) else f"{write(value)} ({span([write(low), write(high)])})"
        for value, low, high in rows.to_numpy(float)
    ]
    return pd.Series(texts, rows.index)

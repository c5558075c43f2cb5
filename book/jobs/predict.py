# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Predict with a saved model
#
# What would the laboratory find? Give this job a model from [fit-cascade](fit-cascade.ipynb) and
# new operating points, or one from [fit-photos](fit-photos.ipynb) and new photos. Every row gets
# a prediction, or a note that says why it has none.
#
# ```bash
# reelib run predict -p model plant/model.reelib -p table today.csv --out today
# ```

# %% tags=["parameters"]
model: str = ""  # [file] a model from fit-cascade, fit-photos or recalibrate
table: str = ""  # [file] operating points or photos, one a row
coverage: float = 0.9  # the chance that a new assay falls between _low and _high
flows: str = ""  # [auto|exact|metered] for a hybrid, whether these flows are true or as metered
constants: str = ""  # columns that never change; on the command line, -p feed_stage 30
out: str = ""  # folder for the results

# %% tags=["hide-input"]
import os
from pathlib import Path

import numpy as np
import pandas as pd

import reelib
from reelib.io import columns
from reelib.io.tables import read_sheet
from reelib.jobs.report import Report

files = {"model": model, "table": table}
report = Report("predict", out, files, list(files), ["predictions.csv"])

# %% [markdown]
# The example is a sensor fitted on the virtual bench, and five new photos. The liquid in the fourth
# is turbid, and the fifth file is missing.

# %% tags=["hide-input"]
if report.is_example:
    from reelib.photo import ColorSensor, VirtualBench

    folder = report.example("photos")
    known = VirtualBench().photograph(pd.DataFrame({"nd_percent": np.linspace(5, 99, 40)}), folder)
    model = report.example("model.reelib", ColorSensor().fit(known, known[["nd_percent"]]))
    clear = VirtualBench().photograph(pd.DataFrame({"nd_percent": [20, 55, 90]}), folder, seed=1)
    turbid = VirtualBench(haze=0.5).photograph(pd.DataFrame({"nd_percent": [70]}), folder, seed=2)
    paths = [f"photos/{Path(path).name}" for path in [*clear.photo, *turbid.photo, "lost.jpg"]]
    table = report.example("table.csv", pd.DataFrame({"stage": range(20, 45, 5), "photo": paths}))

# %% [markdown]
# The model is given only the columns that it knows. Plant units are converted first.

# %% tags=["hide-input"]
fitted = reelib.load(model)
if flows and "flows" in fitted.get_params():
    fitted.set_params(flows=flows)
kind, named = type(fitted).__name__, getattr(fitted, "inputs_", [])
sheet = read_sheet(table, numeric=[name for name in named if not columns.is_operating(name)])
with report.about(table):
    if kind in ("ColorSensor", "MRABCNN"):
        X = sheet.values.filter(["photo", *columns.BOX, "stage"])
        faults, unused = [""] * len(X), [name for name in sheet.values if name not in X]
    else:
        from reelib.cascade import units
        from reelib.cascade.case import FLOW_COLUMNS

        records = units.read_records(sheet.values, constants)
        needed = records.inputs(named or FLOW_COLUMNS)
        X = needed if kind == "SAEMBDFFN" else records.cases
        faults, unused = records.faults, [name for name in records.unused if name not in X]
    report.progress(f"Predicting {len(X):,} rows with a {kind}")
    results = fitted.predict_table(X, coverage / 100 if coverage > 1.5 else coverage)
    notes = [ours or its for ours, its in zip(faults, results.note, strict=True)]
    results["note"] = [
        note.replace(f"{Path(table).absolute().parent}{os.sep}", "") for note in notes
    ]

# %% [markdown]
# ## The predictions
#
# `predictions.csv` has the file's rows, then `_predicted`, `_low` and `_high` for each output, then
# the `note`. The papers' networks give no interval.

# %% tags=["hide-input"]
answered, first = results[results.note == ""], results.columns[0]
refused = results.loc[results.note != "", ["note"]]
span = " to ".join(dict.fromkeys(f"{v:.4g}" for v in answered[first].agg(["min", "max"])))
report.answer(
    f"Rows answered: {len(answered):,} of {len(results):,}."
    + (f" The predicted {fitted.outputs_[0]} is {span}." if len(answered) else "")
    + (f" Row {refused.index[0]} is refused: {refused.note.iloc[0]}." if len(refused) else "")
)
if len(answered):
    report.heading("The predictions")
    unit = "mole fractions" if columns.is_assay(fitted.outputs_[0]) else "the unit of its assays"
    shown = answered.drop(columns="note").reset_index(names="row")
    report.table(shown, f"Predictions of the {kind}, in {unit}, for each row of the file.")
if len(refused):
    report.heading("Refused rows")
    report.table(refused.reset_index(names="row"), "The rows with no prediction, and why.")
if unused:
    report.say(f"Copied to predictions.csv, but not used: {', '.join(unused)}.")
report.finish({"predictions.csv": sheet.beside(results)})

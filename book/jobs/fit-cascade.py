# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Fit a model to your cascade
#
# How does your plant depart from the ideal? Give this job operating points with whatever assays
# were taken; fifty rows are a start. It fits a model for [predict](predict.ipynb) and
# [advise](advise.ipynb), tests it on rows that it did not see, and points out rows to check.
#
# ```bash
# reelib run fit-cascade -p train records.xlsx -p n_stages 60 -p extracted Pr,Nd --out plant
# ```

# %% tags=["parameters"]
train: str = ""  # [file] operating points, with assays such as organic_15
n_stages: int = 0  # the number of stages; the hybrid needs it
extracted: str = ""  # the elements that organic_15 counts, such as Pr,Nd; the hybrid needs them
model: str = "hybrid"  # [hybrid|sae-mbdffn] HybridCascade, or the paper's network
constants: str = ""  # columns that never change; on the command line, -p feed_stage 30
folds: int = 5  # the number of validation fits
outputs: str = ""  # the columns to predict, with commas between; by default every assay
inputs: str = ""  # for sae-mbdffn, the columns to use; by default the operating point
unlabelled: str = ""  # [file] for sae-mbdffn, more operating points to pretrain on
epochs: int = 300  # for sae-mbdffn
out: str = ""  # folder for the results

# %% tags=["hide-input"]
import pandas as pd

from reelib import cascade, plots
from reelib.cascade import case as flows
from reelib.cascade import units
from reelib.io import columns
from reelib.io.assays import read_assays
from reelib.io.tables import read_sheet
from reelib.jobs import validation
from reelib.jobs.report import Report
from reelib.metrics import errors

plots.use_theme()
files = {"train": train, "unlabelled": unlabelled}
report = Report("fit-cascade", out, files, ["train"], ["model.reelib"])

# %% [markdown]
# The example is 300 shifts of the virtual plant, assayed at five stages and in both products. One
# assay has its decimal point in the wrong place.

# %% tags=["hide-input"]
if report.is_example:
    plant = cascade.VirtualPlant()
    shifts = plant.cases(300)
    stages = ["aqueous_1", *(f"aqueous_{stage}" for stage in (15, 25, 30, 35, 45)), "organic_60"]
    example = shifts.join(plant.assay(shifts, stages).round(6))
    example.loc[example.aqueous_30.idxmax(), "aqueous_30"] /= 10
    example.insert(0, "time", pd.date_range("2026-01-01", periods=len(example), freq="8h"))
    train = report.example("train.csv", example)
    n_stages, extracted = n_stages or 60, extracted or "Pr,Nd"
if model not in ("hybrid", "sae-mbdffn"):
    raise ValueError(f"model is {model}; choose hybrid or sae-mbdffn")
if model == "hybrid" and not (n_stages and extracted):
    raise ValueError("state n_stages and extracted, as in -p n_stages 60 -p extracted Pr,Nd")
if model == "hybrid" and inputs:
    raise ValueError("the hybrid's inputs are fixed by the physics; inputs is for sae-mbdffn")

# %% [markdown]
# Plant units become mole ratios, and per cents become fractions. Only the operating point goes to
# the model, unless `inputs` names other columns.


# %% tags=["hide-input"]
def names_in(text: str) -> list[str]:
    return [columns.known(name) or name.strip() for name in text.split(",") if name.strip()]


def read(path: str, also: list[str]) -> tuple:
    own = [name for name in names_in(inputs) if not columns.is_operating(name)]
    sheet = read_sheet(path, numeric=own + also)
    with report.about(path):
        records = units.read_records(sheet.values, constants)
        flows.raise_first(records.cases, records.faults)
    return sheet, records


sheet, records = read(train, also=names_in(outputs))
with report.about(train):
    assays = [name for name in sheet.values if columns.known(name) and columns.is_assay(name)]
    wanted = names_in(outputs) or [name for name in assays if name not in names_in(inputs)]
    y = sheet.values[wanted].assign(
        **units.assay_fractions(sheet, [n for n in wanted if n in assays])
    )
    y = y.dropna(axis=1, how="all").dropna(how="all")
    if y.empty:
        raise ValueError(f"no assays such as organic_15 were found in {', '.join(sheet.values)}")
    X = records.inputs(names_in(inputs) or list(records.cases)).loc[y.index]
    if X.empty or {*X} & {*y}:
        raise ValueError("the model needs inputs, such as feed_La and scrub, that are not outputs")

options = {}
if unlabelled and model == "sae-mbdffn":
    with report.about(unlabelled):
        options["unlabelled"] = read(unlabelled, also=[])[1].inputs(list(X))
        for row, name in options["unlabelled"].isna().stack().loc[lambda blank: blank].index:
            raise ValueError(f"row {row}, column {name}: the cell is blank")
elif unlabelled:
    report.warn("The hybrid needs no unlabelled rows, so they were not used.")

# %% [markdown]
# The model is fitted to every assayed row, and saved. Copies of it, each kept from some of the
# rows, measure its error. With a `time` column, each copy sees only the past.

# %% tags=["hide-input"]
with report.about(train):
    if model == "hybrid":
        records.inputs(flows.FLOW_COLUMNS)  # fails if one is missing
        heavy = units.chosen_elements(extracted, flows.chain(list(X), need_betas=False))
        fitted = cascade.HybridCascade(n_stages=n_stages, extracted=tuple(heavy))
    else:
        fitted = cascade.SAEMBDFFN(epochs=epochs)
    report.progress(f"Fitting to {len(X):,} rows")
    fitted.fit(X, y, **options)
    table = sheet.values.loc[y.index]
    held = validation.validate(fitted, X, y, table, folds, report.progress, **options)

# %% [markdown]
# ## How good it is
#
# The dummy always gives the mean assay. The errors include the laboratory's own noise, so no model
# can bring them to zero.

# %% tags=["hide-input"]
assayed = pd.DataFrame(read_assays(y).exact, y.index, y.columns)
if model == "hybrid":
    suspects = fitted.suspects_.sort_values("deviations", key=abs, ascending=False)
else:
    own = fitted.predict_table(X).iloc[:, :-1].set_axis(y.columns, axis=1)
    suspects = validation.suspects(assayed, held.predicted.fillna(own))
tested = assayed.where(held.predicted.notna())
trusted = tested.copy()
for row, column in zip(suspects["row"], suspects["column"], strict=True):
    trusted.loc[row, column] = float("nan")

scores = errors(tested, held.predicted)[["RMSE", "MAE", "R2"]]
scores["RMSE of the dummy"] = errors(tested, held.dummy).RMSE
scores["RMSE without suspects"] = errors(trusted, held.predicted).RMSE
ours, dummy, cleaned = scores.filter(like="RMSE").mean()
unit = "mole fraction" if {*y} <= {*assays} else "the outputs' own units"
report.answer(
    f"On rows that it did not see, the {type(fitted).__name__} has an RMSE of {ours:.2g} "
    f"in {unit}, against {dummy:.2g} for a dummy."
    + (" It is no better than the dummy: do not act on it." if ours >= dummy else "")
    + (f" Assays to check: {len(suspects)}." if len(suspects) else "")
    + (f" Without them, the RMSE is {cleaned:.2g}." if cleaned < 0.9 * ours else "")
)
report.heading("How good it is")
report.say(f"Of the file's {len(sheet.values):,} rows, {len(y):,} have assays and were fitted.")
if failed := (held.dummy.notna() & held.predicted.isna() & assayed.notna()).any(axis=1).sum():
    report.warn(f"Held-out rows that could not be computed, and are not scored: {failed}.")
report.unused([name for name in records.unused if name not in [*X, *y, "time", "sample"]])
report.table(scores.reset_index(names="output"), f"Errors in {unit}, {held.method}.", digits=3)
validation.draw(tested, held.predicted, unit)
report.figure(
    "Held-out predictions of every output. A trend along the rows means that the plant drifts.",
    "Predictions against assays beside the line on which they agree, and each row's residuals.",
)

# %% [markdown]
# ## Rows to check
#
# One assay far from the fit is usually mistyped. Several in a row suggest that the plant was not
# steady.

# %% tags=["hide-input"]
report.heading("Suspect rows")
if len(suspects):
    report.table(
        suspects, "Assays far from the fit, worst first, by the row of the file.", most=500
    )
else:
    report.say("No assay misses by over five times the usual scatter.")

# %% [markdown]
# ## What it learned about the plant
#
# Efficiency is the share of an ideal stage's separation that a stage delivers. Stages between two
# assayed ones can seldom be told apart, so they are judged in stretches.

# %% tags=["hide-input"]
if model == "hybrid":
    report.heading("What it learned about the plant")
    stretches = fitted.efficiencies(width=max(1, round(n_stages / 12)))
    report.table(stretches, "Efficiency of each stretch of stages, with a 90 % range.", digits=2)
    betas = ", ".join(f"{name} {value:.3g}" for name, value in fitted.betas_.items())
    report.say(f"The separation factors that the plant achieves are {betas}.")
    if fitted.meter_noise_ > 5e-5:
        report.say(f"The flow meters scatter by about {fitted.meter_noise_:.2%}.")
    if not all(fitted.verified_.values()):
        report.say(f"Purities are unverified until aqueous_1 and organic_{n_stages} are assayed.")
report.finish({"model.reelib": fitted})

# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Calibrate a sensor on your photos
#
# How well can a camera read your solution? Give this job a few dozen photos with their assays. It
# fits a model, tests it on samples that it did not see, and shows what it measured in each photo.
#
# ```bash
# reelib run fit-photos -p train photos.csv -p target nd_percent --out sensor
# ```

# %% tags=["parameters"]
train: str = ""  # [file] a photo column and the assays
target: str = ""  # the column of assays, such as nd_percent; needed with your own file
model: str = "sensor"  # [sensor|mrab-cnn] ColorSensor, or the paper's network
folds: int = 5  # the number of validation fits
epochs: int = 350  # for mrab-cnn
out: str = ""  # folder for the results

# %% tags=["hide-input"]
from pathlib import Path

import numpy as np
import pandas as pd

from reelib import photo, plots
from reelib.io import columns
from reelib.io.assays import read_assays
from reelib.io.tables import read_sheet
from reelib.jobs import validation
from reelib.jobs.report import Report
from reelib.metrics import errors, rmse
from reelib.photo.drawing import pictures

LIMIT = 5  # per cent of the assay: what plants allow
plots.use_theme()
report = Report("fit-photos", out, {"train": train}, ["train"], ["model.reelib"])

# %% [markdown]
# The example is 40 samples of a Pr/Nd solution on the virtual bench, assayed to 0.1 points. As
# along a cascade, they crowd towards the two ends of the range.

# %% tags=["hide-input"]
if report.is_example:
    samples = pd.DataFrame({"nd_percent": 100 / (1 + np.exp(-np.linspace(-3, 5, 40)))})
    example = photo.VirtualBench().photograph(samples, report.example("photos"))
    example["photo"] = [f"photos/{Path(path).name}" for path in example.photo]
    example["nd_percent"] += np.random.default_rng(0).normal(0, 0.1, len(example))
    train, target = report.example("train.csv", example.round(2)), "nd_percent"
if not target:
    raise ValueError("state the column of assays, as in -p target nd_percent")
if model not in ("sensor", "mrab-cnn"):
    raise ValueError(f"model is {model}; choose sensor or mrab-cnn")

# %% [markdown]
# The model is fitted to every assayed photo, and saved. Copies of it, each kept from some of the
# samples, measure its error. A photo that the model refuses is listed below, and not scored.

# %% tags=["hide-input"]
table = read_sheet(train, numeric=[target]).values
if model == "mrab-cnn" and "stage" in table:
    table = read_sheet(train, numeric=[target, "stage"]).values
with report.about(train):
    inputs = ["photo", *columns.BOX, "sample" if model == "sensor" else "stage"]
    X, y = table.drop(columns=target).filter(inputs), table[[target]]
    fitted = photo.ColorSensor() if model == "sensor" else photo.MRABCNN(epochs=epochs)
    report.progress(f"Fitting to {len(X)} photos")
    own = fitted.fit(X, y).predict_table(X)
    assayed = pd.DataFrame(read_assays(y).exact, y.index, y.columns)
    good = (own.note == "") & assayed[target].notna()
    held = validation.validate(fitted, X[good], y[good], table[good], folds, report.progress)

# %% [markdown]
# One mistyped assay spoils every copy that learns from it. So if the model cannot fit some assays
# even when it is shown them, it is validated again without those.

# %% tags=["hide-input"]
shown = own[[f"{target}_predicted"]].set_axis([target], axis=1)
slips, otherwise = validation.suspects(assayed, shown).row, ""
if len(slips):
    rest = good & ~X.index.isin(slips)
    with report.about(train):
        again = validation.validate(fitted, X[rest], y[rest], table[rest], folds, report.progress)
    clean = again.predicted.dropna()
    otherwise = (
        f" Without the suspect rows ({', '.join(map(str, slips))}), the RMSE is "
        f"{rmse(assayed.loc[clean.index], clean):.3g}."
    )

# %% [markdown]
# ## How good it is
#
# The dummy always gives the mean assay. The 5 % limit is relative, so it is hardest to meet at low
# contents, and says little near 100 %.

# %% tags=["hide-input"]
reading = held.predicted.dropna()
truth = assayed.loc[reading.index]
rivals = {type(fitted).__name__: reading, "dummy": held.dummy.loc[reading.index]}
scores = pd.concat([errors(truth, values).assign(model=name) for name, values in rivals.items()])
relative = (100 * (reading - truth) / truth.where(truth != 0)).abs()[target].dropna()
missed, refused = int((relative > LIMIT).sum()), own.note[own.note != ""]
report.answer(
    f"The model reads {target} with an RMSE of {scores.RMSE.iloc[0]:.3g}, in that column's unit, "
    f"against {scores.RMSE.iloc[1]:.3g} for a dummy. The {LIMIT} % limit is "
    f"{'not met' if missed else 'met'}: {len(relative) - missed} of {len(relative)} held-out "
    f"readings are within it.{f' Photos refused: {len(refused)}.' if len(refused) else ''}"
    + otherwise
)
report.heading("How good it is")
report.table(
    scores[["model", "RMSE", "MAE", "R2", "MeanRE", "MaxRE"]],
    f"Errors {held.method}. MeanRE and MaxRE are relative errors, in per cent.",
)
thirds = pd.qcut(truth[target].rank(method="first"), min(3, len(truth)))
ranges = [
    errors(part, reading.loc[part.index]).assign(low=part[target].min(), high=part[target].max())
    for _, part in truth.groupby(thirds, observed=True)
]
report.table(pd.concat(ranges)[["low", "high", "RMSE", "MaxRE"]], f"Errors by range of {target}.")
validation.draw(truth, reading, target)
report.figure(
    "Held-out readings. A trend along the rows points to a drifting lamp.",
    "Readings against assays beside the line on which they agree, and each row's residual.",
)

# %% [markdown]
# ## Rows to check
#
# A reading far from its assay is usually a mistyped assay, or two photos swapped. At an end
# of the range, it may only mean that more standards are needed there.

# %% tags=["hide-input"]
report.heading("Suspect rows")
suspects = validation.suspects(assayed, (clean if len(slips) else reading).combine_first(shown))
if len(suspects):
    report.table(suspects, "Assays that miss by over five times the usual scatter.", most=500)
else:
    report.say("No assay misses by over five times the usual scatter.")
if len(refused):
    causes = refused.rename_axis("row").reset_index(name="cause")
    report.table(causes, "Photos that the model refuses, which are not scored.", most=500)
report.unused([name for name in table if name not in [*X, target, "time", "sample"]])

# %% [markdown]
# ## What was measured
#
# The marked region must lie wholly in the liquid. If it does not, give that row a box in the
# columns `x`, `y`, `width` and `height`.

# %% tags=["hide-input"]
report.regions(X.photo, pictures(X, sensor=model == "sensor")[0])
report.finish({"model.reelib": fitted})

# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Mend a sensor after a change of lamp
#
# A new lamp or camera changes every colour, and the sensor starts to refuse its photos. It need not
# be fitted again. Photograph about five standards that span the range, and this job corrects the
# colours and writes a new sensor.
#
# ```bash
# reelib run recalibrate -p model sensor/model.reelib -p standards standards.csv --out new-lamp
# ```

# %% tags=["parameters"]
model: str = ""  # [file] a sensor from fit-photos
standards: str = ""  # [file] photos under the new light, with their assays
target: str = ""  # the column of assays, if it is not named as it was in the fit
out: str = ""  # folder for the results

# %% tags=["hide-input"]
import copy
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import reelib
from reelib import plots
from reelib.io import columns
from reelib.io.assays import read_assays
from reelib.io.tables import read_sheet
from reelib.jobs import validation
from reelib.jobs.report import Report
from reelib.metrics import rmse
from reelib.photo import ColorSensor, VirtualBench
from reelib.photo.drawing import pictures

plots.use_theme()
files = {"model": model, "standards": standards}
report = Report("recalibrate", out, files, list(files), ["model.reelib"])

# %% [markdown]
# The example's sensor was fitted in daylight on the virtual bench. Its lamp is now a white LED.

# %% tags=["hide-input"]
if report.is_example:
    samples = pd.DataFrame({"nd_percent": np.linspace(5, 99, 40)})
    before = VirtualBench().photograph(samples, report.example("daylight"))
    model = report.example("model.reelib", ColorSensor().fit(before, before[["nd_percent"]]))
    samples = pd.DataFrame({"nd_percent": [5, 30, 55, 80, 99]})
    after = VirtualBench(lamp="LED-B3", exposure=0.5).photograph(samples, report.example("led"))
    after["photo"] = [f"led/{Path(path).name}" for path in after.photo]
    standards = report.example("standards.csv", after)

# %% [markdown]
# The new sensor uses every standard. To test it, each standard is also read by a sensor mended
# without that one. The test is harsh on the two ends of the range, which the others do not span.

# %% tags=["hide-input"]
old = reelib.load(model)
if not isinstance(old, ColorSensor):
    raise ValueError(
        f"{Path(model).name} holds a {type(old).__name__}; only a sensor can be mended"
    )
target = target or old.outputs_[0]
table = read_sheet(standards, numeric=[target]).values
X, y = table.drop(columns=target).filter(["photo", *columns.BOX, "sample"]), table[[target]]


def read(sensor: ColorSensor, photos: pd.DataFrame) -> np.ndarray:
    return copy.copy(sensor).set_params(refuse=False).predict_table(photos).iloc[:, 0].to_numpy()


with report.about(standards):
    new = old.recalibrate(X, y)
    readings = pd.DataFrame(
        {"assayed": read_assays(y).exact[:, 0], "before": read(old, X)}, X.index
    )
    readings["after"], readings["held out"] = read(new, X), np.nan
    with suppress(ValueError):  # three standards leave none to spare
        for train, test in validation.splits(X, folds=10):
            mended = old.recalibrate(X.iloc[train], y.iloc[train])
            readings.loc[X.index[test], "held out"] = read(mended, X.iloc[test])

# %% [markdown]
# ## Before and after

# %% tags=["hide-input"]
scored = readings.dropna()
if len(scored):
    worst = (100 * (scored["held out"] / scored.assayed[scored.assayed != 0] - 1)).abs().max()
    report.answer(
        f"On standards that it did not see, the mended sensor reads {target} with an RMSE of "
        f"{rmse(scored.assayed, scored['held out']):.3g}. The old one's is "
        f"{rmse(scored.assayed, scored.before):.3g}. The largest relative error is {worst:.2g} %, "
        f"so the 5 % limit is {'met' if worst <= 5 else 'not met'} in this test."
    )
else:
    report.answer("The sensor is mended, but untested: a test needs four or more standards.")
report.heading("Before and after")
report.table(
    readings.assign(note=new.check(X)).reset_index(names="row"),
    f"Each standard's {target}. The old sensor was made to answer even if it would refuse.",
)
report.unused([name for name in table if name not in [*X, target]])
report.regions(X.photo, pictures(X, sensor=True)[0])
report.finish({"model.reelib": new})

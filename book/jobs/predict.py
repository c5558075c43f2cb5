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
# What would the laboratory find? Give this job a model from [fit-photos](fit-photos.ipynb) and new
# photos, or one from [fit-cascade](fit-cascade.ipynb) and new operating points. Every photo or row
# gets a prediction, or a note that says why it has none.
#
# ```bash
# reelib run predict -p model sensor/model.reelib -p photos today --out readings
# reelib run predict -p model plant/model.reelib -p table today.csv -p flows exact --out what-if
# ```
#
# If a cascade's flow meters are noisy, the job asks what the table's flows are. `metered` means
# readings, and each answer then allows for their error. `exact` means true flows, for a what-if;
# the report compares each row with the first.

# %% tags=["parameters"]
model: str = ""  # a model from fit-cascade, fit-photos or recalibrate
table: str = ""  # a file of operating points or of photos, one a row
photos: str = ""  # a folder of photos, or one photo
coverage: float = 0.9  # the chance that a new assay falls between _low and _high
flows: str = ""  # for a cascade, metered if the flows are readings, exact for a what-if
constants: str = ""  # columns that never change; on the command line, -p feed_stage 30
names: str = ""  # where the photos' names hold the stage, phase or time, as in S{stage}_*
among: str = ""  # for track, the elements that a photo's shares are of, as Pr,Nd
box: str = ""  # the sample's box as x,y,width,height, if it has moved since the fit
reference: str = ""  # the box of the white or grey card, if it has moved
boxes: str = ""  # a file of named boxes for a rack, if they have moved
columns: str = ""  # what your own headers stand for, as a dict or a file of two columns
encoding: str = ""  # the encoding of a CSV file that is not UTF-8
out: str = ""  # folder for the results

# %%
from reelib.jobs import predict as job
from reelib.jobs.notebook import start

given, report = start(job.Parameters, globals())

# %% [markdown]
# With no file, the job runs on a sensor from the virtual bench, and a folder of four new photos.
# Each is named by its stage and time. The liquid in the last is turbid.

# %%
if report.is_example:
    given = job.example(report)
predictions = job.predict(given, report)

# %% [markdown]
# ## The predictions

# %%
predictions.show_answers(report)

# %% [markdown]
# ## What the model was given

# %%
predictions.show_inputs(report)

# %% [markdown]
# ## The answer
#
# `predictions.csv` has your rows, then `_predicted`, `_low` and `_high` for each output, then the
# `note`. The papers' networks give no range.
#
# For photos it also has the `time` and `stage`, from each photo's EXIF and name as
# [Photos](../reference/photos.md) describes, so that it goes into `track` as it is. For a hybrid
# it has each product's purity, as a mole fraction and as a weight fraction of the oxides.

# %%
report.finish({"predictions.csv": predictions.table()})

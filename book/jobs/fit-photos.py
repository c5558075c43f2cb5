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
# How well can a camera read your solution? Give this job a folder of photos and a sheet of their
# assays; a few dozen such standards is typical. It fits a model, tests it on samples that it did
# not see, and shows what it measured in each photo.
#
# ```bash
# reelib run fit-photos -p photos standards -p train assays.csv \
#     -p target nd_percent --out sensor
# ```
#
# One sensor can read several targets, as in `-p target pr_percent,nd_percent,total_mol_l`.
# [Photos](../reference/photos.md) says how names are matched to files.

# %% tags=["parameters"]
train: str = ""  # the assay sheet, with a column that names each photo or sample
photos: str = ""  # the photos' folder, if the sheet lacks their paths
target: str = ""  # the columns of assays, such as nd_percent; needed with your own file
box: str = ""  # the sample's box in every photo, as x,y,width,height in pixels
reference: str = ""  # the box of a white or grey card
boxes: str = ""  # a file of named boxes for a rack, as draw_boxes saves it
limit: str = ""  # the largest error allowed, as 2% or as 0.5 in the unit; else 5%
model: str = "sensor"  # sensor for ColorSensor, or mrab-cnn for the paper's network
folds: int = 5  # the number of validation fits
epochs: int = 350  # for mrab-cnn, the passes over the photos
columns: str = ""  # what your own headers stand for, as a dict or a file of two columns
encoding: str = ""  # the encoding of a CSV file that is not UTF-8
out: str = ""  # folder for the results

# %%
from reelib.jobs import fit_photos as job
from reelib.jobs.notebook import start

given, report = start(job.Parameters, globals())

# %% [markdown]
# With no file, the job runs on 40 photos of a Pr/Nd solution on the virtual bench, assayed to 0.1
# points. As along a cascade, the samples crowd towards the two ends of the range.
#
# The sensor finds the sample by itself if it can, and otherwise stops and asks for a box. To draw
# one with the mouse, or one for each tube of a rack, run this in a new cell in JupyterLab. Then
# set `boxes` to `"boxes.csv"`.
#
# ```python
# from reelib.photo import draw_boxes
# draw_boxes(photos, "boxes.csv")
# ```

# %%
if report.is_example:
    given = job.example(report)
standards = job.read_standards(given, report)
fitted = job.fit(standards, given, report)

# %% [markdown]
# ## How good it is
#
# The saved model learns from every standard. Its error is measured on copies of it, each kept from
# some of the samples. Compare that with the error of always giving the average assay.

# %%
job.show_accuracy(standards, fitted, given, report)

# %% [markdown]
# ## Standards to check
#
# A reading far from its assay is usually a mistyped assay, or two photos swapped.

# %%
job.show_doubts(standards, fitted, report)

# %% [markdown]
# ## What was measured
#
# The orange region must lie wholly in the sample. If it does not, give a box.

# %%
job.show_photos(standards, fitted, report)

# %% [markdown]
# ## The answer

# %%
report.finish(job.results(standards, fitted))

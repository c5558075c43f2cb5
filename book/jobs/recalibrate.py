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
# be fitted again. Photograph about five assayed samples that span the range, and this job corrects
# the colours and writes a new sensor.
#
# ```bash
# reelib run recalibrate -p model sensor/model.reelib -p standards standards.csv --out new-lamp
# ```
#
# The sensor keeps its boxes. Give them again only if the sample now stands elsewhere in the frame.

# %% tags=["parameters"]
model: str = ""  # a sensor from fit-photos
standards: str = ""  # the assay sheet of photos under the new light
photos: str = ""  # the photos' folder, if the sheet lacks their paths
target: str = ""  # the columns of assays, if they are not named as they were in the fit
box: str = ""  # the sample's box in every photo, as x,y,width,height in pixels
reference: str = ""  # the box of a white or grey card
boxes: str = ""  # a file of named boxes for a rack, as draw_boxes saves it
limit: str = ""  # the largest error allowed, as 2% or as 0.5 in the unit; else 5%
columns: str = ""  # what your own headers stand for, as a dict or a file of two columns
encoding: str = ""  # the encoding of a CSV file that is not UTF-8
out: str = ""  # folder for the results

# %%
from reelib.jobs import recalibrate as job
from reelib.jobs.notebook import start

given, report = start(job.Parameters, globals())

# %% [markdown]
# With no file, the job runs on a sensor that was fitted in daylight on the virtual bench. Its lamp
# is now a white LED.

# %%
if report.is_example:
    given = job.example(report)
known = job.read_standards(given, report)
mended = job.mend(known, given, report)

# %% [markdown]
# ## Before and after
#
# The new sensor uses every standard. To test it, each standard is also read by a sensor that was
# mended without that one.

# %%
job.show_change(known, mended, given, report)

# %% [markdown]
# ## What was measured

# %%
job.show_photos(known, mended, report)

# %% [markdown]
# ## The answer

# %%
report.finish({"model.reelib": mended.sensor})

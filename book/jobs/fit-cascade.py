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
# How does your plant depart from the ideal? Give this job steady states of the plant, each with its
# feed, its flows and whatever assays were taken. Fifty rows are a start, or a dozen surveys of
# every stage. It fits a model for [predict](predict.ipynb) and [advise](advise.ipynb), tests it on
# rows that it did not see, and names weak stages and assays to check.
#
# ```bash
# reelib run fit-cascade -p train records.xlsx -p n_stages 60 -p extracted Pr,Nd --out plant
# ```
#
# A row is a steady state if its flows were held until the assays stopped moving. The daily log of
# a running plant is not a table of those. The job recognises one, and sends you to
# [track](track.ipynb).

# %% tags=["parameters"]
train: str = ""  # operating points with assays such as organic_15; commas between several files
n_stages: int = 0  # the number of stages; the hybrid needs it
extracted: str = ""  # the elements that organic_15 counts, such as Pr,Nd; the hybrid needs them
order: str = ""  # the elements from least to most extractable, if not as with P507
model: str = "hybrid"  # hybrid for the physical model, or sae-mbdffn for the paper's network
constants: str = ""  # columns that never change, such as feed_stage, each with its value
columns: str = ""  # a file or a dict that says what your own headers stand for
encoding: str = ""  # of a CSV file that is not UTF-8
settled: bool = False  # take every row as a steady state, even in a running log
folds: int = 5  # the number of validation fits
outputs: str = ""  # the columns to predict, with commas between; by default every assay
inputs: str = ""  # for sae-mbdffn, the columns to predict from; by default the operating point
unlabelled: str = ""  # for sae-mbdffn, a file of more operating points to pretrain on
epochs: int = 0  # for sae-mbdffn; by default it trains to convergence
out: str = ""  # folder for the results

# %%
from reelib.jobs import fit_cascade as job
from reelib.jobs.notebook import start

given, report = start(job.Parameters, globals())

# %% [markdown]
# With no file, the job runs on 200 steady states of the virtual plant, assayed at five stages and
# in both products. One assay has its decimal point in the wrong place. The files are joined, and
# converted to moles per mole of feed.

# %%
if report.is_example:
    given = job.example(report)
rows = job.read_records(given, report)

# %% [markdown]
# Copies of the model, each kept from some of the rows, measure its error. With a `time` column,
# each copy sees only the past. Then the model is fitted to every assayed row.

# %%
found = job.fit(rows, given, report)

# %% [markdown]
# ## What it learned about the plant
#
# Stages between two assayed ones can seldom be told apart, so they are judged in groups.

# %%
job.show_plant(found, report)

# %% [markdown]
# ## Measured and fitted profiles
#
# The lines should pass through the points. If they cannot, look for a wrong stage count, feed stage
# or numbering.

# %%
job.show_profiles(rows, found, report)

# %% [markdown]
# ## How good it is
#
# A model must beat the guesses that need none: the mean assay and, with a `time` column, the last
# assay.

# %%
job.show_errors(rows, found, report)

# %% [markdown]
# ## Assays to check

# %%
job.show_suspects(rows, found, report)

# %% [markdown]
# ## The answer

# %%
job.give_answer(rows, found, report)
report.finish(job.results(found))

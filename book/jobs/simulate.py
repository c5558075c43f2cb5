# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Simulate an ideal cascade
#
# What would these flows do to this feed? For each operating point in a table, this job solves the
# ideal cascade and gives every element on every stage. It needs no assays. A real plant separates
# less well; [fit-cascade](fit-cascade.ipynb) learns by how much.
#
# ```bash
# reelib run simulate -p cases cases.csv -p n_stages 60 -p extracted Pr,Nd --out results
# ```

# %% tags=["parameters"]
cases: str = ""  # a file of operating points, one a row
n_stages: int = 0  # the number of stages, unless the file has a column n_stages
extracted: str = ""  # the elements meant for the organic product, such as Pr,Nd
constants: str = ""  # columns that never change, such as feed_stage, each with its value
columns: str = ""  # a dict, or a file of two columns, that says what your own headers mean
encoding: str = ""  # of a CSV file that is not UTF-8, such as gb18030
out: str = ""  # folder for the results

# %%
from reelib.jobs import simulate as job
from reelib.jobs.notebook import start

given, report = start(job.Parameters, globals())

# %% [markdown]
# With no file, the job runs on an example that is written as a plant would write it: the feed in
# oxide weight per cent, and the flows in litres per minute. Its rows differ only in the scrub.
# The table is converted to moles per mole of feed, and solved. An impossible row stops the job.

# %%
if report.is_example:
    given = job.example(report)
points = job.read_cases(given, report)
profiles = job.solve(points, given, report)

# %% [markdown]
# ## The products
#
# The aqueous product leaves stage 1, and the organic product leaves the last stage.

# %%
job.show_products(points, profiles, report)

# %% [markdown]
# ## The profiles
#
# Look for the front, where one group of elements gives way to the other. In the example, half a
# per cent more scrub takes it from one end of the cascade to the other.

# %%
job.show_profiles(points, profiles, report)

# %% [markdown]
# ## What was solved

# %%
job.show_conditions(points, report)

# %% [markdown]
# ## The answer
#
# `profiles.csv` has the file's rows, followed by columns such as `aqueous_15_Nd`. `stages.csv` has
# the same mole fractions with a line for each stage, which is easier to plot in a spreadsheet.

# %%
report.finish(job.tables(points, profiles, report))

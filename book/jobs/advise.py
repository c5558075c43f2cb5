# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Find the flows that meet a purity
#
# The feed has changed: what should the pumps do? For each case, this job gives the organic and
# scrub flows that bring both products to the purity with the least organic, once the cascade has
# settled. It also says how exact those flows must be. It needs a hybrid model from
# [fit-cascade](fit-cascade.ipynb).
#
# ```bash
# reelib run advise -p model plant/model.reelib -p cases today.csv -p purity 99.5% --out advice
# ```
#
# Flow meters alone can seldom place the front, so add assays of a few stages to each case's row, in
# columns such as `aqueous_25`, or list them in a file of `readings`. To hold a running plant on
# specification from shift to shift, use [track](track.ipynb).

# %% tags=["parameters"]
model: str = ""  # a hybrid model from fit-cascade
cases: str = ""  # a file of operating points, with their present flows and any assays
purity: float = 0.999  # of both products, by mole
aqueous_purity: float = 0  # of the aqueous product, if it differs
readings: str = ""  # a file of more assays at the present flows, or predict's output for photos
among: str = ""  # the elements of which the readings are a share, such as Pr+Nd
flow_tolerance: float = 0  # how far a flow may stray from its set point; 0.001 is 0.1 %
holdup: float = 1.0  # the hours of feed that a stage holds; 1 is assumed
extractant_limits: str = ""  # lowest,highest per mole of feed; by default the range fitted
scrub_limits: str = ""  # likewise
organic_l_min_limits: str = ""  # lowest,highest in L/min, in place of extractant_limits
scrub_l_min_limits: str = ""  # likewise, in place of scrub_limits
constants: str = ""  # columns that never change, such as feed_stage, each with its value
columns: str = ""  # a file or a dict that says what your own headers stand for
encoding: str = ""  # of a CSV file that is not UTF-8
out: str = ""  # folder for the results

# %%
from reelib.jobs import advise as job
from reelib.jobs.notebook import start

given, report = start(job.Parameters, globals())

# %% [markdown]
# With no file, the job fits a model to the virtual plant, and advises on three ores. All three are
# at the flows that were set for the first, in litres per minute.

# %%
if report.is_example:
    given = job.example(report)
points = job.read_cases(given, report)
advice = job.find_flows(points, given, report)

# %% [markdown]
# ## The advice
#
# A case is feasible if both products meet the purity with a margin for the errors of the model and
# the meters, and no assay speaks against it. Cases that are not come first, each with its reason.
# Without limits of your own, the flows stay within the range that the model was fitted on, and the
# advice often sits at its lower end.

# %%
job.show_advice(points, advice, report)

# %% [markdown]
# ## How exact the flows must be
#
# The purity hangs on a small difference between two large flows, so the two share one window. To
# widen it, accept a lower purity in the cheaper product, or state a `flow_tolerance`.

# %%
job.show_window(points, advice, given, report)

# %% [markdown]
# ## The profile to expect
#
# Once the plant has settled, assays along the cascade should follow this profile. If they do not,
# add them to the case's row and run the job again.

# %%
job.show_profiles(points, advice, report)

# %% [markdown]
# ## The answer

# %%
job.give_answer(points, advice, given, report)
report.finish(job.tables(points, advice))

# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Follow a running plant
#
# Is the plant on specification, for how long, and what should the pumps do now? Give this job the
# log of your flows and assays, in any number of files. It fits a twin of the cascade, follows it to
# the log's last record, and gives the organic and scrub flows for the next shift.
#
# ```bash
# reelib run track -p log flows.csv,lab.csv -p n_stages 40 -p extracted Pr,Nd \
#     -p feed_stage 21 -p feed_mode 0 -p purity 0.9995 --out twin
# ```
#
# The log needs `time`, the feed, organic and scrub flows, their three strengths, the feed's
# composition, and assays of a few stages and both products; see
# [Files and limits](../reference/formats.md). A few weeks are a good start. Each shift after that,
# run the saved twin on the longer log, or on its last few weeks: it takes the plant's state from
# the log. Fit afresh after a repair, or when assays keep disagreeing.
#
# ```bash
# reelib run track -p log flows.csv,lab.csv -p model twin/model.reelib -p purity 0.9995
# ```

# %% tags=["parameters"]
log: str = ""  # files of flows and assays in time, with commas between
purity: float = 0.999  # that both products must have, by mole
model: str = ""  # a twin from an earlier run, in place of the next four
n_stages: int = 0  # the number of stages
extracted: str = ""  # the elements of the organic product, such as Pr,Nd
feed_stage: int = 0  # counted from the end that the aqueous product leaves
feed_mode: str = ""  # 0 for an aqueous feed, 1 for an organic one
organic_l_min_limits: str = ""  # lowest,highest in L/min; by default what the log has seen
scrub_l_min_limits: str = ""  # likewise
shift_hours: float = 8  # for how long the flows will be held
plan: str = ""  # a file of times and flows that you plan, to forecast
order: str = ""  # the elements from least to most extractable, if not as with P507
holdup_mol: float = 0  # the rare earth in one stage, if you know it
constants: str = ""  # columns that never change, such as acid_mol_l or a beta, each with its value
columns: str = ""  # a file or a dict that says what your own headers stand for
encoding: str = ""  # of a CSV file that is not UTF-8
out: str = ""  # folder for the results

# %%
from reelib.jobs import track as job
from reelib.jobs.notebook import start

given, report = start(job.Parameters, globals())

# %% [markdown]
# With no file, the job follows 40 days of the running virtual plant, whose operator uses far more
# organic than the purity needs. One assay in a hundred is mistyped.

# %%
if report.is_example:
    given = job.example(report)
plant = job.follow(given, report)

# %% [markdown]
# ## The profile now
#
# Only a few stages are assayed. The balances fill in the rest, and the band widens between them.

# %%
job.show_profile(plant, report)

# %% [markdown]
# ## Purities, past and forecast
#
# A cascade adds up every error in its flows, so with nothing changed the forecast fans out. The
# advice uses the least organic that keeps a margin for what could happen before the next assay. To
# try flows of your own, give a `plan`: a table with `time` and any of the three flows. A flow that
# it leaves out stays as the plant last ran.

# %%
job.show_purities(plant, given, report)

# %% [markdown]
# ## Meters and stages
#
# When the profile moves otherwise than the recorded flows say it should, a meter is off. Where it
# is flatter than the separation factors allow, a stage is weak.

# %%
job.show_meters(plant, report)

# %%
job.show_stages(plant, report)

# %% [markdown]
# ## Suspect assays
#
# One assay far from its forecast is set aside as mistyped. Several in a row mean that the plant or
# the sample point has changed, and the report says since when.

# %%
job.show_suspects(plant, report)

# %% [markdown]
# ## Reagents per tonne

# %%
job.show_reagents(plant, report)

# %% [markdown]
# ## How its forecasts have fared
#
# The simplest forecast is that the next assay will equal the last. A ratio below 1 beats it. Where
# an assay hardly moves, its noise alone makes the best possible ratio about 0.7.

# %%
job.show_forecast_record(plant, report)

# %% [markdown]
# ## The answer

# %%
job.give_answer(plant, given, report)
report.finish(job.tables(plant))

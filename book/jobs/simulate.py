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
cases: str = ""  # [file] operating points, one a row
n_stages: int = 0  # the number of stages; needed with your own file
extracted: str = ""  # elements meant for the organic product, such as Pr,Nd; adds the purities
constants: str = ""  # columns that never change; on the command line, -p feed_stage 30
out: str = ""  # folder for the results

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from reelib import plots
from reelib.cascade import case as flows
from reelib.cascade import simulate, units
from reelib.io.tables import MAX_ROWS, read_sheet
from reelib.jobs.report import Report

MAX_VALUES = 50_000_000
plots.use_theme()
report = Report("simulate", out, {"cases": cases}, ["cases"], ["profiles.csv", "stages.csv"])

# %% [markdown]
# The example is written as a plant would write it: the feed in oxide weight per cent, and the flows
# in litres per minute. Its three rows differ only in the scrub.

# %% tags=["hide-input"]
if report.is_example:
    n_stages, extracted = n_stages or 60, extracted or "Pr,Nd"
    point = dict(oxide_La=23.5, oxide_Ce=49.2, oxide_Pr=4.2, oxide_Nd=16.4, feed_mode=0)
    point |= dict(beta_Ce_La=3.0, beta_Pr_Ce=2.0, beta_Nd_Pr=1.5, feed_stage=n_stages // 2)
    point |= dict(feed_l_min=10, feed_mol_l=1.5, organic_l_min=150, loading_mol_l=0.2, acid_mol_l=4)
    example = pd.DataFrame([point | {"scrub_l_min": flow} for flow in (19.9, 20.0, 20.1)])
    cases = report.example("cases.csv", example)
if not n_stages:
    raise ValueError("state the plant's number of stages, as in -p n_stages 60")

# %% [markdown]
# The table is converted to moles per mole of feed, and solved. An impossible row stops the job.

# %% tags=["hide-input"]
sheet = read_sheet(cases)
with report.about(cases):
    records = units.read_records(sheet.values, constants)
    flows.raise_first(records.cases, records.faults)
    records.inputs(flows.FLOW_COLUMNS)  # fails if one is missing
    elements = flows.chain(list(records.cases))
    if len(records.cases) * n_stages * len(elements) * 2 > MAX_VALUES:
        raise ValueError(f"the profiles would pass the limit of {MAX_VALUES:,} values; split it")
    heavy = units.chosen_elements(extracted, elements)
    profiles = simulate(records.cases, n_stages)

# %% [markdown]
# ## The products
#
# The aqueous product leaves stage 1, and the organic product leaves the last stage.

# %% tags=["hide-input"]
rows = records.cases.index
products = {"aqueous": profiles.aqueous[:, 0], "organic": profiles.organic[:, -1]}
shares = {phase: pd.DataFrame(100 * ends, rows, elements) for phase, ends in products.items()}
light = [element for element in elements if element not in heavy]


def holds(phase: str, group: list[str]) -> str:
    group = group if heavy else [shares[phase].mean().idxmax()]
    total = shares[phase][group].sum(axis=1).clip(upper=99.9999)
    span = " to ".join(dict.fromkeys([f"{total.min():.6g}", f"{total.max():.6g}"]))
    return f"the {phase} product is {span} mol % {' + '.join(group)}"


report.answer(
    f"With {n_stages} ideal stages, {holds('aqueous', light)}, and {holds('organic', heavy)}"
    + (f", over the {len(rows):,} cases." if len(rows) > 1 else ".")
)
for phase, table in shares.items():
    report.heading(f"The {phase} product")
    caption = f"The {phase} product in mol %, computed for each row of the file."
    report.table(table.reset_index(names="row"), caption, digits=6)

# %% [markdown]
# ## The profiles
#
# Look at where the front between the two groups settles. In the example, half a per cent more
# scrub takes it from one end of the cascade to the other.

# %% tags=["hide-input"]
report.heading("The profiles")
first = profiles._replace(aqueous=profiles.aqueous[:3], organic=profiles.organic[:3])
for phase, ax in zip(products, plt.subplots(2, figsize=(7, 5.4))[1], strict=True):
    plots.profile(first, [f"row {row}" for row in rows[:3]], phase, ax=ax)
report.figure(
    "Computed profiles of the first rows of the file.",
    "Each element's mole fraction against stage number, in the aqueous and the organic phase.",
)
report.heading("What was solved")
solved = [f"feed_{element}" for element in elements] + ["extractant", "scrub", "organic_fraction"]
settings = records.inputs(solved).reset_index(names="row")
report.table(settings, "The feed in mole fractions, and the flows per mole of feed.", digits=6)
report.unused(records.unused)

# %% [markdown]
# `profiles.csv` has the file's rows, followed by columns such as `aqueous_15_Nd`. `stages.csv` has
# the same mole fractions with a line for each stage, which is easier to plot in a spreadsheet.

# %% tags=["hide-input"]
stages, wide, long = range(1, n_stages + 1), [], []
for phase in products:
    fractions = getattr(profiles, phase)
    names = [f"{phase}_{stage}_{element}" for stage in stages for element in elements]
    wide.append(pd.DataFrame(fractions.reshape(len(rows), -1), rows, names))
    long.append(pd.DataFrame(np.vstack(fractions), columns=[f"{phase}_{e}" for e in elements]))
places = pd.MultiIndex.from_product([rows, stages], names=["row", "stage"]).to_frame(index=False)
results = {"profiles.csv": sheet.beside(pd.concat(wide, axis=1))}
results["stages.csv"] = pd.concat([places, *long], axis=1).head(MAX_ROWS // n_stages * n_stages)
if len(results["stages.csv"]) < len(places):
    report.say(
        f"stages.csv stops at {MAX_ROWS:,} lines, to fit a spreadsheet; profiles.csv is whole."
    )
report.finish(results)

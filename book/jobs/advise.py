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
# The feed has changed: what should the pumps do? For each case, this job gives the extractant and
# scrub that keep both products on specification with the least extractant. It needs a hybrid model
# from [fit-cascade](fit-cascade.ipynb). Flow meters alone can seldom place the front, so add
# `readings` from a few stages if you have them.
#
# ```bash
# reelib run advise -p model plant/model.reelib -p cases today.csv -p purity 0.995 --out advice
# ```

# %% tags=["parameters"]
model: str = ""  # [file] a hybrid model from fit-cascade
cases: str = ""  # [file] operating points, with their present flows
purity: float = 0.999  # of both products, as a fraction or in per cent
aqueous_purity: float = 0  # of the aqueous product, if it differs
readings: str = ""  # [file] assays at the present flows, or predict's output for photos
among: str = ""  # the elements of which the readings are a share, such as Pr+Nd
flow_tolerance: float = 0  # how far a flow may stray from its set point; 0.001 is 0.1 %
extractant_limits: str = ""  # lowest,highest per mole of feed; by default the range fitted
scrub_limits: str = ""  # likewise
organic_l_min_limits: str = ""  # lowest,highest in L/min, in place of extractant_limits
scrub_l_min_limits: str = ""  # likewise, in place of scrub_limits
constants: str = ""  # columns that never change; on the command line, -p feed_stage 30
out: str = ""  # folder for the results

# %% tags=["hide-input"]
import re
from pathlib import Path

import numpy as np
import pandas as pd

import reelib
from reelib import plots
from reelib.cascade import HybridCascade, VirtualPlant, advise, units
from reelib.cascade.case import FLOW_COLUMNS
from reelib.cascade.reading_table import read_readings
from reelib.io import columns
from reelib.io.tables import read_sheet
from reelib.jobs.report import Report

plots.use_theme()
files = {"model": model, "cases": cases, "readings": readings}
report = Report("advise", out, files, ["model", "cases"], ["advice.csv"])

# %% [markdown]
# The example's model is fitted to 300 rows of the virtual plant, with assays of both products. Its
# cases are three ores, all at the flows that were set for the first, in litres per minute.

# %% tags=["hide-input"]
if report.is_example:
    plant, stages = VirtualPlant(), ["aqueous_1", "aqueous_25", "aqueous_35", "organic_60"]
    shifts = plant.cases(300)
    fit = HybridCascade(60, ("Pr", "Nd")).fit(shifts, plant.assay(shifts, stages))
    ores = pd.DataFrame(dict(case=["usual", "richer", "leaner"], oxide_La=23.5, oxide_Ce=49.2))
    ores = ores.assign(oxide_Pr=4.2, oxide_Nd=[16.4, 17.4, 15.4], feed_mode=0, feed_stage=30)
    ores = ores.assign(
        beta_Ce_La=3.0, beta_Pr_Ce=2.0, beta_Nd_Pr=1.5, feed_l_min=10, feed_mol_l=1.5
    )
    ores = ores.assign(organic_l_min=150, loading_mol_l=0.2, scrub_l_min=20.01, acid_mol_l=4)
    model, cases = report.example("model.reelib", fit), report.example("cases.csv", ores)

# %% [markdown]
# The cases are converted to moles per mole of feed, and so are the pumps' limits.

# %% tags=["hide-input"]
hybrid = reelib.load(model)
if not isinstance(hybrid, HybridCascade):
    raise ValueError(f"{Path(model).name} holds a {type(hybrid).__name__}; advice needs a hybrid")
goal = [value / 100 if value > 1.5 else value for value in (purity, aqueous_purity or purity)]
sheet = read_sheet(cases)
with report.about(cases):
    records = units.read_records(sheet.values, constants)
    records.inputs(FLOW_COLUMNS), hybrid.points(records.cases)  # these fail if a column is missing
rows = records.cases.index
metered = [flow for flow in units.PUMPS if {*units.sources(flow)} <= {*records.given}]
litres = {flow: pd.Series(units.litres_per_unit(records.given, flow), rows) for flow in metered}


def pump_limits(flow: str, per_mole: str, in_litres: str) -> list[tuple[float, ...] | None]:
    meter, text = units.PUMPS[flow][0], str(per_mole or in_litres)
    if per_mole and in_litres or in_litres and flow not in litres:
        raise ValueError(f"{meter}_limits needs the column {meter}, and no {flow}_limits")
    if text and not re.fullmatch(r" *\d*\.?\d+ *, *\d*\.?\d+ *", text):
        raise ValueError(f"the limits '{text}' should be two numbers, such as 1.5,4")
    sizes = litres[flow].where(records.cases[flow].notna(), 1) if in_litres else np.ones(len(rows))
    return [
        tuple(float(end) / float(size) for end in text.split(",") if end) or None for size in sizes
    ]


pumps = zip(
    pump_limits("extractant", extractant_limits, organic_l_min_limits),
    pump_limits("scrub", scrub_limits, scrub_l_min_limits),
    strict=True,
)
sharing_limits = {}
for position, limits in enumerate(pumps):
    sharing_limits.setdefault(limits, []).append(position)

# %% [markdown]
# A reading finds its case by the column `case`. If the cases have no such column, the readings may
# count them from 0 or from 1, as long as it is plain which.

# %% tags=["hide-input"]
points, taken = records.cases.assign(case=sheet.values.get("case", range(len(rows)))), None
if readings:
    taken = read_sheet(readings).values
    spelt = {name: columns.key(name) for name in taken}
    taken = taken.rename(
        columns={n: k for n, k in spelt.items() if k in ("unit", "element", "among")}
    )
    taken = taken.assign(among=among) if among else taken
    with report.about(readings):
        if "case" in taken and "case" not in sheet.values and 0 not in set(taken.case):
            if len(rows) not in set(taken.case):
                raise ValueError(
                    f"column case: add it to {Path(cases).name} too, to say which is which"
                )
            points["case"] += 1
        if not len(read_readings(taken, points, hybrid).row):
            raise ValueError("no row has a value")

# %% [markdown]
# The advice keeps a margin for the model's own uncertainty, and for `flow_tolerance`.


# %% tags=["hide-input"]
def spelling(names: pd.Series) -> pd.Series:
    return names.astype(str).str.lower().str.removesuffix(".0")


report.progress(f"Advising on {len(rows):,} cases")
parts = []
for limits, positions in sharing_limits.items():
    some, theirs = points.iloc[positions], taken
    if readings and "case" in taken:
        theirs = taken[~spelling(taken.case).isin(spelling(points.case.drop(some.index)))]
    parts.append(advise(hybrid, some, tuple(goal), theirs, flow_tolerance, *limits))
advice = pd.concat(parts).loc[rows]
advice["note"] = [ours or its for ours, its in zip(records.faults, advice.note, strict=True)]
flows = ["extractant", "scrub", *columns.EXPORTS]
advice = advice.drop(columns=[name for name in points if name not in flows])
for flow in reversed(metered):
    for end in ("_high", "_low", "_change", ""):
        advice.insert(0, units.PUMPS[flow][0] + end, advice[flow + end] * litres[flow])

# %% [markdown]
# ## The advice
#
# The two flows must change together: the window is for one flow while the other is held at its
# advised value. Without limits of your own, the flows stay within the range that the model was
# fitted on, and the advice often sits at its lower end.

# %% tags=["hide-input"]
pump = {flow: units.PUMPS[flow][0] if flow in metered else flow for flow in units.PUMPS}
unit = {flow: "L/min" if flow in metered else "mol per mol of feed" for flow in units.PUMPS}
labels = sheet.written.get("case", "row " + rows.to_series().astype(str))
called = "case " * ("case" in sheet.written) + labels
good, both = advice[advice.feasible], " and ".join(dict.fromkeys(f"{100 * g:.10g} %" for g in goal))
answer = f"Cases that can safely meet {both}: {len(good):,} of {len(advice):,}."
if len(good):
    first = good.iloc[0]
    moves = [
        f"the {flow} to {first[name]:.6g} {unit[flow]} ({first[name + '_change']:+.4g})"
        for flow, name in pump.items()
    ]
    answer += f" For {called[first.name]}, set {' and '.join(moves)}."
    answer += "" if first.purity_verified else " No assays of both products verify the purities."
else:
    answer += f" For {called.iloc[0]}: {advice.note.iloc[0]}."
report.answer(answer)
report.heading("The advice")
labelled = advice.assign(case=labels)
for flow, name in pump.items():
    ends = {
        name: "advised",
        f"{name}_change": "change",
        f"{name}_low": "from",
        f"{name}_high": "to",
    }
    shown = labelled[["case", "feasible", *ends]].rename(columns=ends)
    report.table(shown, f"The {flow} in {unit[flow]}, and the window on specification.", digits=6)
outcome = labelled[["case", "organic_purity", "aqueous_purity", "drift", "note"]]
report.table(
    outcome,
    "Predicted purities in mole fraction. Drift is the true export fraction less the recorded one.",
    digits=5,
)
report.unused([name for name in records.unused if name not in ("case", "time")])

# %% [markdown]
# ## The profile to expect
#
# Once the plant has settled, assays along the cascade should follow this profile. If they do not,
# run the job again with them as `readings`.

# %% tags=["hide-input"]
if len(good):
    report.heading("The profile to expect")
    after = points.loc[good.index[:3]].assign(**good.filter(flows))
    true = hybrid.points(after)[0]
    true = true.exporting(true.export + good.drift.to_numpy()[:3])
    plots.profile(hybrid.profiles_of(hybrid.solve(true)), labels[after.index])
    report.figure(
        "Predicted steady profiles at the advised flows, for the first feasible cases.",
        "Each element's mole fraction in the aqueous phase against stage number.",
    )
report.finish({"advice.csv": sheet.beside(advice)})

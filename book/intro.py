# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Rare-Earth Solvent Extraction
#
# Plants separate rare earths in cascades of dozens of mixer-settlers, and wait hours for an assay
# to learn what is in them. Two papers offer a short cut. One, SAE-MBDFFN {cite:p}`xu2024`, predicts
# each stage's contents from the operating point. The other, MRAB-CNN {cite:p}`mrabcnn`, reads the
# neodymium content from a photo.
#
# This book builds both in full and tests their claims. Then it does each job with physics in place
# of a network, and joins the two: **photo, profile, advice**. Every chapter is a notebook that
# runs, on top of a Python library, `reelib`, which you can run on your own plant's records.
#
# ## The main result

# %% tags=["parameters", "remove-cell"]
quick = False  # this page only reads recorded results, so it has nothing to shrink

# %% tags=["remove-input"]
import matplotlib.pyplot as plt
import pandas as pd

from book import kit
from reelib import plots

kit.start()
results = pd.concat(map(pd.read_csv, sorted(kit.DATA.glob("outside/*.csv"))), ignore_index=True)
errors = results[results.measure.str.startswith("RMSE")].groupby(["dataset", "model"]).value.first()
panels = {
    "plant-a": ("Stage contents from the operating point", "mole fraction"),
    "bench-a": ("Nd content from a photo", "points of Nd per cent"),
}
models = {"plant-a": ["SAE-MBDFFN", "HybridCascade"], "bench-a": ["MRAB-CNN", "ColorSensor"]}
_, axes = plt.subplots(2, figsize=(6, 3.6), gridspec_kw={"hspace": 0.15})
for ax, (dataset, (title, unit)) in zip(axes, panels.items(), strict=True):
    theirs, ours = models[dataset]
    values = errors[dataset][[theirs, ours]]
    labels = [f"The paper's\n{theirs}", f"This book's\n{ours}"]
    bars = ax.barh(labels, values, color=[plots.COLORS[theirs], plots.COLORS[ours]], linewidth=0)
    ratio = values[theirs] / values[ours]
    ax.bar_label(
        bars, [f"{values[theirs]:.2g}", f"{values[ours]:.2g}: {ratio:.0f} times smaller"], padding=4
    )
    ax.set_title(title, loc="left", fontweight="bold")
    ax.set(xlabel=f"RMSE, {unit}", xlim=(0, 1.15 * values[theirs]), ylim=(1.6, -0.6))
    ax.grid(False)
    assert ratio > 4
kit.figure(
    "Each paper's model against ours, on a plant and on photos simulated by other programs.",
    "Two pairs of bars. In each, the error of this book's model is a small part of the paper's.",
)

# %% [markdown]
# A network has to learn the mass balances, or the optics, from a few costly assays. A model that
# starts from them only has to learn how *this* plant or camera differs from the ideal. Joined in
# [a control loop](control/loop.ipynb) on a simulated plant with a biased flow meter and a change of
# feed, the two models cut the off-specification product from
# {glue:text}`control/loop.ipynb::fixed:.0%` to {glue:text}`control/loop.ipynb::sensor:.1%`.
#
# ```{warning}
# Neither paper released data or code, and **no real plant records or real Pr/Nd photos have been
# tried**. The book makes its data from physics. It marks every number as *published*, *simulated*
# or *measured*, and a simulated result is no proof about your plant. One limit matters most:
# ordinary flow meters [are too noisy](cascade/records.ipynb) for any model to place the profile
# from flows alone. That is why the photos are needed.
# ```
#
# ## Where to start
#
# To understand the methods
# : Begin with [the process](cascade/process.ipynb), which assumes no knowledge of extraction, and
#   read on in order. In a hurry, read [the hybrid model](cascade/hybrid.ipynb),
#   [the colour sensor](photos/sensor.ipynb) and [the loop](control/loop.ipynb). The verdicts on
#   both papers are on [one page](reference/claims.ipynb).
#
# To change an experiment
# : Clone the project and run `make lab`. Each chapter opens in JupyterLab with its parameters in
#   the first cell, and the chapters on [the process](cascade/process.ipynb) and
#   [colour](photos/solution-colour.ipynb) gain sliders. Each page's download button gives its
#   notebook, which runs in the same environment. [The library](reference/api.md) has its own page.
#
# To get an answer for your plant
# : Go to [the jobs](jobs/index.md). One command takes your spreadsheet or photos, in the plant's
#   own units, and writes a report that leads with the answer and says how far to trust it.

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
# Plants separate rare earths in a cascade: dozens of tanks, called mixer-settlers, through which an
# oil and an acid solution flow in opposite directions. To learn what is in one tank, or stage, they
# send a sample to the laboratory and wait hours for its analysis, the assay.
#
# Two papers offer a short cut. SAE-MBDFFN {cite:p}`xu2024` is a neural network that predicts each
# stage's contents from the feed and the flows. MRAB-CNN {cite:p}`mrabcnn` is one that reads the
# neodymium content of a sample from its photo.
#
# This book builds both in full and tests their claims. Then it does each job with physics in place
# of a network, and goes on to what a plant needs: to follow a running cascade from its log, and to
# say which flows to set. Every chapter is a notebook that runs, on top of a Python library,
# `reelib`, which you can run on your own plant's records.
#
# ## The main results
#
# Each bar is a typical error (RMSE), so shorter is better. None of these data were made with the
# equations of the model that they test.

# %% tags=["parameters", "remove-cell"]
quick = False  # this page only reads recorded results, so it has nothing to shrink

# %% tags=["remove-input"]
import matplotlib.pyplot as plt
import pandas as pd

from book import kit
from reelib import plots
from studies import cascade, hybrid

kit.start()
outside = kit.outside_checks().set_index(["dataset", "model", "measure"]).value
next_assay = outside["plant-d", :, "next assay, RMSE"]
same_pixels = outside["bench-a", :, "RMSE on an ordinary decoder's pixels"]
exact_pixels = outside["bench-a", :, "RMSE on exactly decoded pixels"]
network = cascade.STUDY.scores("RMSE", ["SAE-MBDFFN, mass action"]).mean().item()
physics = hybrid.STUDY.scores("RMSE", ["mass action, 1000 rows"]).mean().item()
panels = {
    "A running plant's next assay, in mole %": 100
    * pd.Series(
        {"The last assay": next_assay["last assay"], "CascadeTwin": next_assay.CascadeTwin}
    ),
    "A steady plant's stages, in mole %": 100
    * pd.Series({"The paper's SAE-MBDFFN": network, "HybridCascade": physics}),
    "Nd from a photo, in points of per cent": pd.Series(
        {
            "The paper's MRAB-CNN": same_pixels["MRAB-CNN"],
            "ColorSensor, same pixels": same_pixels.ColorSensor,
            "and with exact decoding": exact_pixels.ColorSensor,
        }
    ),
}
_, axes = plt.subplots(len(panels), figsize=(6, 4.2), height_ratios=list(map(len, panels.values())))
for ax, (title, errors) in zip(axes, panels.items(), strict=True):
    bars = ax.barh(errors.index, errors, color=[plots.GREY, plots.BLUE, plots.SKY], linewidth=0)
    ax.bar_label(bars, [f"{error:#.2g}" for error in errors], padding=4)
    ax.set_title(title, loc="left", fontweight="bold")
    ax.set(xlim=(0, 1.15 * errors.max()), ylim=(len(errors) - 0.4, -0.6), xticks=[])
    ax.spines["bottom"].set_visible(False)
    ax.grid(False)
    assert errors.iloc[1] < errors.iloc[0]
kit.figure(
    "This book's models, in blue, against the usual choice or the paper's (all simulated).",
    "Three groups of bars. In each, this book's model has the smaller error.",
)
kit.glue(exact_network=exact_pixels["MRAB-CNN"])
kit.glue(ridge=outside["ph-strips", "ColorSensor", "blue buffer: RMSE over a ridge's"])

# %% [markdown]
# A network has to learn the mass balances, or the optics, from a few costly assays. A model that
# starts from them only has to learn how *this* plant or camera differs from the ideal.
#
# - The **running plant** is another program's, and the twin did not see the month on which it is
#   scored. [Outside checks](reference/outside.ipynb#plant-d) gives the method.
# - The **steady plant** is this book's own, with a fuller chemistry than either model has; see
#   [the hybrid model](cascade/hybrid.ipynb).
# - The **photos** are another program's. Decoding their JPEG files exactly is a separate gain, of
#   which the network can use little: it then scores {glue:text}`exact_network:.1f`. This test is
#   [not blind](reference/outside.ipynb#bench-a): the sensor's form was chosen on it. On real photos
#   of pH strips that were kept back, its error is {glue:text}`ridge:.2f` times that of a tuned
#   linear fit to the colour (measured).
#
# Feedback is what keeps a plant's products pure, and [the loop](control/loop.ipynb) shows that
# assays each shift are enough for it, even when they come late. Photos can stand in for the assays
# of stages. What the twin adds is that it needs no tuning on the plant, and finds the least reagent
# that the purity allows.
#
# ```{warning}
# Neither paper released data or code, and **no real plant records or real Pr/Nd photos have been
# tried**. The book makes its data from physics. It marks every number as *published*, *simulated*
# or *measured*, and a simulated result is no proof about your plant. One limit matters most:
# ordinary flow meters [are too noisy](cascade/records.ipynb) for any model to tell what the stages
# hold from the flows alone. That takes samples from a few of them.
# ```
#
# ## Where to start
#
# To understand the methods
# : Begin with [the process](cascade/process.ipynb), which assumes no knowledge of extraction, and
#   read on in order. In a hurry, read [the hybrid model](cascade/hybrid.ipynb),
#   [the colour sensor](photos/sensor.ipynb) and [the twin](control/estimation.ipynb). The verdicts
#   on both papers are on [one page](reference/claims.ipynb).
#
# To change an experiment
# : Clone the project and run `make lab`. Each chapter opens in JupyterLab with its parameters in
#   the first cell, and the chapters on [the process](cascade/process.ipynb) and
#   [colour](photos/solution-colour.ipynb) gain sliders. Each page's download button gives its
#   notebook, which runs in the same environment. [The library](reference/api.md) has its own page.
#
# To get an answer for your plant
# : Go to [the jobs](jobs/index.md). One command takes your log, ore or photos, in the plant's
#   own units, and writes a report that leads with the answer and says how far to trust it.

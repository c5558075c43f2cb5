# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The MRAB-CNN network
#
# What does the paper's neural network do with a handful of features, and does its design pay?
# MRAB-CNN {cite:p}`mrabcnn` treats the features as a short signal. It slides small filters along
# them, and learns how much weight to give each filter. Fitted to 63 simulated photos, it reads new
# ones with a typical error (RMSE) of {glue:text}`error:.2f` points of Nd %. We then test two claims
# about its shape: that three units are best ({glue:text}`depth_verdict`), and that it learns ten
# times as fast as a plain network ({glue:text}`speed_verdict`).

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
seed = 0  # draws the photos and their split, and the first weights
rerun = ""  # a folder: repeat this chapter's many-seed experiments there, and show those
scheduler = ""  # the address of a Dask scheduler, to repeat them on a cluster

# %% tags=["hide-input"]
from book import kit

kit.start()

from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from book.kit import claims, diagram, seeds
from reelib import plots
from reelib.metrics import rmse
from reelib.photo import MRABCNN
from reelib.plots import BLUE, COLORS, GREEN, GREY, INK, ORANGE, RED
from studies import photos, verdicts
from studies.photo_claims import CLAIMS, megabytes

study = photos.STUDY.rerun(rerun, scheduler)
size = {"epochs": 2, "units": 1} if quick else {}

# %% [markdown]
# ## Convolving a list of features
#
# Stand the [chosen features](selection.ipynb) in a row, most important first. A convolution of
# width 3 slides along the row, and at each position $t$ computes
#
# $$
# h_{t,c} = \operatorname{ReLU}\Big(b_c + \sum_{k=-1}^{1} \sum_{c'} w_{k,c',c}\, x_{t+k,c'}\Big).
# $$
#
# The index $c$ counts *channels*: each is one learned pattern, with the same weights $w$ and bias
# $b$ at every position. ReLU sets negative values to zero, and the row is padded with zeros so that
# it keeps its length.
#
# In a sound or a spectrum, sharing weights makes sense, since a pattern means the same wherever it
# occurs. Here the neighbours are a hue and a stage number, and their order is a convention. The
# paper does not give its order; we use that of importance.
#
# ## The residual attention block
#
# A block applies two convolutions to its input $x$, which gives $h$. It then asks which channels of
# $h$ matter for this sample. Each channel is averaged over the $T$ positions, and a *dense* layer,
# in which every output weighs every input, has weights $W$ and biases $a$. The function softmax
# turns its outputs into shares that sum to one:
#
# $$
# g_c = \frac1T \sum_t h_{t,c}, \qquad z = \operatorname{softmax}(W g + a), \qquad
# y_{t,c} = \operatorname{ReLU}(z_c\, h_{t,c} + x_{t,c}).
# $$
#
# The shares $z$ are the *attention*. Adding $x$ back is the *residual* connection: the block need
# only learn a correction to its input.

# %% tags=["hide-input"]
ax = diagram.canvas(5, 2.7)
top = [
    ("Input x", GREY),
    ("Convolve\ntwice, h", BLUE),
    ("×", GREY),
    ("+", GREY),
    ("ReLU, y", GREY),
]
path = [diagram.box(ax, k, 0.6, *look) for k, look in enumerate(top)]
pool = diagram.box(ax, 1, 1.75, "Mean over\npositions, g", ORANGE)
shares = diagram.box(ax, 2, 1.75, "Dense and\nsoftmax, z", ORANGE)
for pair in [*pairwise(path), *pairwise([path[1], pool, shares, path[2]])]:
    diagram.arrow(ax, *pair)
ax.plot([0, 0, 3], [0.38, -0.15, -0.15], color=GREEN)
ax.annotate("", (3, 0.42), (3, -0.18), arrowprops={"arrowstyle": "-|>", "color": GREEN, "lw": 1.5})
ax.text(1.5, -0.25, "residual connection", ha="center", size=10)
kit.figure(
    "The residual attention block. Drawn from §4.2 of the paper.",
    "The input passes through two convolutions, is multiplied by attention shares computed from "
    "them, and is added to the input before a ReLU.",
)

# %% [markdown]
# The arithmetic fits in a few lines. Here it is for six positions and 16 channels, with random
# numbers in place of learned ones.

# %%
rng = np.random.default_rng(0)
x, h, W = rng.random((6, 16)), rng.random((6, 16)), rng.normal(0, 0.25, (16, 16))
z = np.exp(W @ h.mean(axis=0))
z /= z.sum()
y = np.maximum(z * h + x, 0)
kit.say(f"The block changes its input by {np.abs(y - x).mean() / x.mean():.0%} on average.")

# %% [markdown]
# Sixteen shares that sum to one average 1/16. So whatever else the attention does, it turns the
# convolutions down, and a new block is close to doing nothing at all.
#
# ## The whole network
#
# The first layer applies convolutions of width 1 and width 3, with eight channels each, adds them,
# and weights the sum by attention. Three *units* follow, of 16, 32 and 64 channels. Each is a
# convolution, which sets the number of channels, and a block. The last unit is averaged over the
# positions, and a dense layer of 256 gives the reading.
#
# That much is the paper's RAB-CNN. MRAB-CNN adds the *global residual*: the first layer's output
# also goes straight to the dense layer. Its shape differs from that of the last unit, so we flatten
# it and join the two end to end.

# %% tags=["hide-input"]
ax = diagram.canvas(4, 3.6, row_height=0.85)
inputs = diagram.box(ax, 0, 0.35, "Chosen\nfeatures")
first = [diagram.box(ax, 1, k * 0.7, f"Width {1 + 2 * k}, 8 channels", BLUE) for k in (0, 1)]
added, fused = diagram.box(ax, 2, 0.35, "+"), diagram.box(ax, 2.8, 0.35, "Attention", ORANGE)
units = [diagram.box(ax, 2.1 - k, 1.6, f"Unit {k + 1}\n{16 << k} channels", BLUE) for k in range(3)]
pool, dense = (
    diagram.box(ax, 0.1, 2.7, "Mean over\npositions"),
    diagram.box(ax, 2.8, 2.7, "Dense, 256"),
)
reading = diagram.box(ax, 3.35, 1.9, "Nd %")
for layer in first:
    diagram.arrow(ax, inputs, layer)
    diagram.arrow(ax, layer, added)
for pair in pairwise([added, fused, *units, pool, dense, reading]):
    diagram.arrow(ax, *pair)
diagram.arrow(ax, fused, dense, GREEN)
ax.text(2.86, 1.1, "global\nresidual", va="center", size=10)
kit.figure(
    "MRAB-CNN. Without the global residual it is RAB-CNN. Drawn from §4.3 of the paper.",
    "Features pass through two parallel convolutions, attention, three units, a mean and a dense "
    "layer. An arrow leads from the attention directly to the dense layer.",
)

# %% [markdown]
# ## From photos to readings
#
# `MRABCNN` is the whole pipeline as one scikit-learn estimator. Given a table of photos, its `fit`
# reads them, measures and chooses the features, and trains the network. It also takes photos that
# are already measured, as here.
#
# Training follows the paper. Each step looks at two samples, and nudges every weight the way that
# lowers their squared error, by the rule called Adam. One pass through the samples is an *epoch*,
# and there are 350. The paper gives only an *initial* step size, or *learning rate*, of 0.0005. We
# let it fall smoothly to zero.

# %%
data = photos.split(seed, new_photos=5 if quick else photos.NEW_PHOTOS)
model = MRABCNN(features=data.selection.chosen, refuse=False, random_state=seed, **size)
model.fit(data.train, data.train.nd_percent)
readings = model.predict(data.new)

# %% [markdown]
# On a scale of 0 to 100% the readings look perfect, as almost any model's would. The errors, on
# the right, are the plot to judge by.

# %% tags=["hide-input"]
assays = data.new.nd_percent
_, (left, right) = plt.subplots(1, 2, figsize=(7, 3.1))
plots.parity(assays, readings, "Nd %", RED, left)
right.axhline(0, color=GREY, linewidth=1)
right.scatter(assays, readings - assays, s=14, color=RED)
right.set(xlabel="Assayed, Nd %", ylabel="Error, points")
kit.figure(
    f"MRAB-CNN's readings of {len(assays)} new simulated photos, and their errors.",
    "Left, points on the diagonal from low to high Nd. Right, their errors scattered about zero.",
)
if not quick:
    study.check("MRAB-CNN", seed, rmse(assays, readings))

# %% [markdown]
# ## How many units?
#
# The paper tries one to six units, doubling the channels each time, and finds three best, with five
# close behind. We train each depth for the full 350 epochs. Three units have
# {glue:text}`three_weights:,.0f` weights, and each further unit has four times as many as the one
# before, so the two deepest get fewer seeds. The scores come from the record that `make studies`
# keeps, and the verdict names any depth that it lacks.

# %%
depths = {"MRAB-CNN" if units == 3 else f"depth {units}": units for units in range(1, 7)}
by_depth = study.scores("RMSE", study.recorded(depths)).rename(columns=depths)

# %% [markdown]
# Each grey line is one seed, which is all that the paper had. Follow any one of them and it has a
# best depth. Then see whether the others agree.

# %% tags=["hide-input"]
ax = plt.subplots(figsize=(6, 3.1))[1]
ax.plot(by_depth.T, color=GREY, linewidth=0.7, alpha=0.7)
ax.plot(by_depth.dropna().mean(), "o-", color=RED)
ax.set(xlabel="Units", ylabel="RMSE, points of Nd %", xticks=by_depth.columns, ylim=(0, None))
kit.figure(
    "Error against the number of units: each seed (grey), and the mean of the "
    f"{len(by_depth.dropna())} that have all these depths (red). Simulated.",
    "Grey lines of error against depth, with a red mean line through them.",
)
depth_claim = "three-units"
claims.show(CLAIMS, study, depth_claim)

# %% [markdown]
# A *ratio* is one model's error over the other's, seed by seed. The brackets give the range in
# which its true value lies, and if that range holds 1 the claim is *undecided*. [The claims
# page](../reference/claims.ipynb#how-a-verdict-is-reached) has the whole rule.
#
# ## How fast does it learn?
#
# The paper compares three networks: a plain one with five dense layers of 64 (DNN), RAB-CNN and
# MRAB-CNN. It reports that MRAB-CNN reaches in 20 epochs the *loss*, the mean squared error on the
# training samples, that the DNN reaches in 200.
#
# If so, the MRAB-CNN curve is already below the dotted line, the DNN's loss at epoch 200, when it
# passes epoch 20. Both axes are logarithmic. On linear axes every curve would drop to the floor
# within a few epochs, and the rest would be invisible.

# %% tags=["hide-input"]
networks = ["DNN", "RAB-CNN", "MRAB-CNN"]
losses = {name: study.curves(name).loc[1:] for name in networks}
ax = plt.subplots()[1]
for name, loss in losses.items():
    style = "--" if name == "RAB-CNN" else "-"
    ax.plot(loss.median(axis=1), style, color=COLORS[name], label=name)
    band = loss.min(axis=1), loss.max(axis=1)
    ax.fill_between(loss.index, *band, color=COLORS[name], alpha=0.15, linewidth=0)
ax.axhline(losses["DNN"].loc[200].median(), color=INK, linestyle=":", linewidth=1)
ax.axvline(20, color=INK, linestyle=":", linewidth=1)
ax.set(xscale="log", yscale="log", xlabel="Epoch", ylabel="Training loss, standardised")
ax.legend()
kit.figure(
    "Mean squared error on the training samples: median and range over the seeds. Simulated.",
    "Three falling loss curves on logarithmic axes, with dotted lines at epoch 20 and at the DNN's "
    "loss at epoch 200.",
)
speed_claim = "ten-times-faster"
claims.show(CLAIMS, study, speed_claim, "faster-than-rab-cnn")
assert losses["MRAB-CNN"].loc[20].median() > losses["DNN"].loc[100:120].median(axis=None)

# %% [markdown]
# Our falling learning rate lowers all three curves towards the end, but it does not decide the
# verdict: at epoch 20 the rate has hardly moved, and by about epoch 100 the DNN is already below
# the loss that MRAB-CNN had then.
#
# In any case a training loss only says how fast a network memorises 63 rows, and each of these has
# weights enough to memorise them all. Whether it reads new photos well is the subject of [the next
# chapter](comparison.ipynb).
#
# ## Another reading of the design
#
# The paper does not say how its first two convolutions are "fused". We add them. But a later paper
# lists the layers of a related network, and their sizes suggest another way: lay the two end to
# end, and at the last unit average neighbouring pairs of positions in place of all of them. [The
# errata](../reference/claims.ipynb#errata-and-open-choices-in-the-photo-paper) give the source.
# `MRABCNN(fusion="concatenate", pooling="pairs")` builds that network.
#
# The paper leaves one clue to which it used: its model takes 3.3 MB. Keras saves each weight with
# two running averages for Adam, in four bytes each.

# %% tags=["hide-input"]
shapes = {
    "MRAB-CNN": "added",
    "concatenated": "end to end",
    "follow-up": "end to end, in pairs",
    "MRAB-CNN, eleven": "added",
    "follow-up, eleven": "end to end, in pairs",
}
by_shape = study.scores("RMSE", list(shapes))
table = pd.DataFrame(
    {"RMSE": seeds.spread(by_shape, 2), "MB": [megabytes(study, arm) for arm in shapes]}
)
features = ["the paper's eleven" if "eleven" in arm else "chosen" for arm in shapes]
kit.table(
    table.set_axis(pd.MultiIndex.from_arrays([features, list(shapes.values())])),
    "Readings of the design, on two sets of features. RMSE in points, as mean ± standard "
    "deviation over the seeds. Simulated.",
    "{:.1f}",
)
claims.show(CLAIMS, study, "file-size")

# %% tags=["remove-cell"]
weights = study.scores("weights", ["MRAB-CNN"]).median()
depth_verdict, speed_verdict = claims.verdicts(CLAIMS, study, depth_claim, speed_claim)
assert abs(megabytes(study, "follow-up, eleven") - 3.3) < 0.1
kit.glue(
    error=rmse(assays, readings),
    depth_verdict=depth_verdict,
    speed_verdict=speed_verdict,
    three_weights=weights["MRAB-CNN"],
    other_size=megabytes(study, "follow-up, eleven"),
    other_ratio=verdicts.ratio(by_shape["follow-up"], by_shape["MRAB-CNN"]),
)

# %% [markdown]
# On the paper's eleven features the other reading takes {glue:text}`other_size:.1f` MB, as
# published. So the authors may well have built it, though their text says that the pooling is
# global. On the chosen features, its RMSE over that of our reading is {glue:text}`other_ratio`. We
# keep the network that the text describes.
#
# ## Takeaway
#
# - MRAB-CNN is a one-dimensional residual network with softmax attention over channels, and a short
#   cut from its first layer to its last.
# - One search will always name a best depth. Repeat it before you believe it.
# - A claim about convergence needs a logarithmic axis, and says nothing about accuracy.
#
# ## Exercises
#
# **1.** The record also has each network's error on its own training samples, as `RMSE_train`. Does
# the lowest training error go with the lowest error on new photos?

# %% tags=["hide-cell"]
measures = {"training samples": "RMSE_train", "new photos": "RMSE"}
means = pd.DataFrame({rows: study.scores(name, networks).mean() for rows, name in measures.items()})
on_training, on_new = means.idxmin()
kit.say(
    f"{'Yes' if on_training == on_new else 'No'}: {on_training} fits its training samples best, "
    f"and {on_new} reads new photos best."
)
kit.table(means.rename_axis(None), "Mean RMSE in points over the seeds. Simulated.", "{:.2f}")

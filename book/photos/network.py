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
# What does the paper's network do with a handful of features, and does its design pay? MRAB-CNN
# {cite:p}`mrabcnn` treats the features as a short signal, and passes them through convolutions
# whose channels are weighted by attention. Fitted to 63 simulated photos, it reads 15 others with
# an RMSE of {glue:text}`first_rmse:.2f` points of Nd %. We then test two claims about its shape:
# that three units are best ({glue:text}`depth_verdict`), and that it learns ten times as fast as a
# plain network ({glue:text}`speed_verdict`).

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
epochs = 350
repeats = 5  # each has 78 new photos and its own split
max_units = 6
search_epochs = 40  # for the search over units; the paper's 350 take about nine times as long
scheduler = ""  # the address of a Dask scheduler, to run the sweeps there

# %% tags=["hide-input"]
from book import kit

kit.start()

from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.model_selection import train_test_split

from book.kit import claims, diagram, photos, samples, verdicts
from reelib import plots
from reelib.metrics import rmse
from reelib.photo import MRABCNN
from reelib.plots import BLUE, COLORS, GREEN, GREY, INK, ORANGE, RED

if quick:
    epochs, repeats, max_units, search_epochs = 3, 2, 3, 2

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
# $h$ matter for this sample. Each channel is averaged over the $T$ positions, and a dense layer
# with weights $W$ and biases $a$ turns the averages into shares that sum to one:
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
    "The residual attention block. After Fig. 3 of the paper.",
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
    "MRAB-CNN. Without the global residual it is RAB-CNN. After Fig. 4 of the paper.",
    "Features pass through two parallel convolutions, attention, three units, a mean and a dense "
    "layer. An arrow leads from the attention directly to the dense layer.",
)

# %% [markdown]
# ## From photos to readings
#
# `MRABCNN` is the whole pipeline as one scikit-learn estimator. Its `fit` reads the photos,
# measures and chooses the features, standardises them and trains the Keras network. It follows the
# paper: Adam on the squared error, in batches of 2, for 350 epochs. The paper gives only an
# *initial* learning rate, 0.0005; we let it fall to zero along half a cosine.

# %%
table = samples.photographed(78)[["photo", "stage", "nd_percent"]]
train, test = train_test_split(table, test_size=0.19, random_state=0)
model = MRABCNN(epochs=epochs, random_state=0).fit(train, train.nd_percent)
readings = model.predict(test)

# %% [markdown]
# On a scale of 0 to 100% the readings look perfect, as almost any model's would. The errors, on
# the right, are the plot to judge by.

# %% tags=["hide-input"]
_, (left, right) = plt.subplots(1, 2, figsize=(7, 3.1))
plots.parity(test.nd_percent, readings, "Nd %", RED, left)
right.axhline(0, color=GREY, linewidth=1)
right.scatter(test.nd_percent, readings - test.nd_percent, s=20, color=RED)
right.set(xlabel="Assayed, Nd %", ylabel="Error, points")
kit.figure(
    "MRAB-CNN's readings of the 15 simulated test photos, and their errors.",
    "Left, points on the diagonal from low to high Nd. Right, their errors scattered about zero.",
)

# %% [markdown]
# ## How many units?
#
# The paper tries one to six units, doubling the channels each time, and finds three best, with five
# close behind. It names no validation set. Choosing by the test rows would flatter the winner, so
# we hold out 15 of each split's 63 training rows and leave the test rows alone.
#
# This experiment is shortened. Six units have {glue:text}`most_weights:,` weights, against
# {glue:text}`three_weights:,` for three, so every depth trains for {glue:text}`search_epochs`
# epochs here. That favours the depths that learn fast; set `search_epochs` to 350 for the full run.

# %%
splits = [photos.split(seed) for seed in range(repeats)]
inner = [photos.divide(split.train, seed, held_out=15) for seed, split in enumerate(splits)]
depths = [3, 1] if quick else range(max_units, 0, -1)
settings = {units: {"units": units, "epochs": search_epochs} for units in depths}
by_depth = photos.fit_networks(settings, inner, scheduler)
search = pd.DataFrame(
    {"units": units, "seed": seed, **photos.score(split.test, models[seed].predict(split.test))}
    for units, models in by_depth.items()
    for seed, split in enumerate(inner)
)

# %% [markdown]
# Each grey line is one repeat, which is all that the paper had. Follow any one of them and it has a
# best depth. Then see whether the others agree.

# %% tags=["hide-input"]
figure, axes = plt.subplots(1, 3, figsize=(7, 2.7))
titles = {"MeanRE": "MeanRE, %", "MaxRE": "MaxRE, %", "RMSE": "RMSE, points"}
for ax, (name, title) in zip(axes, titles.items(), strict=True):
    lines = search.pivot(index="units", columns="seed", values=name)
    ax.plot(lines, color=GREY, linewidth=0.8)
    ax.plot(lines.mean(axis=1), color=RED, marker="o")
    ax.set(xlabel="Units", ylabel=title, xticks=lines.index, ylim=(0, None))
kit.figure(
    "Validation error against the number of units: each simulated repeat (grey) and their mean "
    "(red). After Fig. 8 of the paper.",
    "Three panels of grey lines, with a red mean line through each.",
)

# %% tags=["remove-input"]
by_units = search.pivot(index="seed", columns="units", values="RMSE")
depth_verdict = verdicts.lowest(by_units, 3)
claims.record(
    photos.PAPER,
    "Three residual attention units are best",
    "3, then 5, of 1 to 6",
    f"validation RMSE {by_units[3].mean():.2f} with 3, and lowest with {by_units.mean().idxmin()} "
    f"({by_units.mean().min():.2f}), after {search_epochs} epochs",
    depth_verdict,
)

# %% [markdown]
# ## How fast does it learn?
#
# The paper compares three networks: a plain one with five dense layers of 64 (DNN), RAB-CNN and
# MRAB-CNN. It reports that MRAB-CNN reaches in 20 epochs the loss that the DNN reaches in 200. All
# three are settings of the one estimator, and these runs are at full length.

# %%
networks = {"DNN": {"convolution": False}, "RAB-CNN": {"global_residual": False}, "MRAB-CNN": {}}
settings = {name: setting | {"epochs": epochs} for name, setting in networks.items()}
fitted = photos.fit_networks(settings, splits, scheduler)
losses = {name: pd.DataFrame([m.history_.loss for m in fitted[name]]) for name in networks}

# %% [markdown]
# If the claim holds, the MRAB-CNN curve is already below the dotted line, the DNN's loss at epoch
# 200, when it passes epoch 20. Both axes are logarithmic. On linear axes every curve would drop to
# the floor within a few epochs, and the rest would be invisible.

# %% tags=["hide-input"]
early, late = min(20, epochs), min(200, epochs)
ax = plt.subplots()[1]
for name, loss in losses.items():
    curve = loss.iloc[:, 1:].melt(value_name="loss")
    look = {"estimator": "median", "errorbar": ("pi", 100), "color": COLORS[name], "label": name}
    look["linestyle"] = "--" if name == "RAB-CNN" else "-"
    sns.lineplot(curve, x="epoch", y="loss", ax=ax, err_kws={"linewidth": 0}, **look)
ax.axhline(losses["DNN"][late].median(), color=INK, linestyle=":", linewidth=1)
ax.axvline(early, color=INK, linestyle=":", linewidth=1)
ax.set(xscale="log", yscale="log", xlabel="Epoch", ylabel="Training loss, standardised")
kit.figure(
    "Mean squared error on the training rows: median and range over the simulated repeats. "
    "After Fig. 9 of the paper.",
    "Three falling loss curves on logarithmic axes, with dotted lines at epoch 20 and at the DNN's "
    "loss at epoch 200.",
)

# %% tags=["remove-input"]
ours, plain = losses["MRAB-CNN"][early], losses["DNN"][late]
speed_verdict = claims.lower(np.log(ours), np.log(plain))
claims.record(
    photos.PAPER,
    "MRAB-CNN reaches in 20 epochs the loss that the DNN reaches in 200",
    "20 against 200 epochs",
    f"median loss {ours.median():.1e} at epoch {early}, against the DNN's {plain.median():.1e} at "
    f"{late} and {losses['DNN'][early].median():.1e} at {early}",
    speed_verdict,
)
start = {name: np.log(loss.loc[:, 1:early]).mean(axis=1) for name, loss in losses.items()}
claims.record(
    photos.PAPER,
    "MRAB-CNN converges faster than RAB-CNN",
    "slightly faster",
    f"geometric mean loss over the first {early} epochs {np.exp(start['MRAB-CNN'].mean()):.1e}, "
    f"against {np.exp(start['RAB-CNN'].mean()):.1e}",
    claims.lower(start["MRAB-CNN"], start["RAB-CNN"]),
)
assert quick or ours.median() > losses["DNN"].loc[:, 100:120].median().median()
weights = {units: photos.count_weights(models[0]) for units, models in by_depth.items()}
kit.glue(
    first_rmse=rmse(test.nd_percent, readings),
    depth_verdict=depth_verdict,
    speed_verdict=speed_verdict,
    search_epochs=search_epochs,
    most_weights=max(weights.values()),
    three_weights=weights[3],
)

# %% [markdown]
# Our falling learning rate lowers all three curves towards the end, but it does not decide the
# verdict: at epoch 20 the rate has hardly moved, and by about epoch 100 the DNN is already below
# the loss that MRAB-CNN had then.
#
# In any case a training loss only says how fast a network memorises 63 rows, and each of these has
# weights enough to memorise them all. Whether it reads new photos well is the subject of [the next
# chapter](comparison.ipynb).
#
# ## Takeaway
#
# - MRAB-CNN is a one-dimensional residual network with softmax attention over channels, and a short
#   cut from its first layer to its last.
# - With 15 rows to judge by, one search will always name a best depth. Repeat it before you believe
#   it.
# - A claim about convergence needs a logarithmic axis, and says nothing about accuracy.
#
# ## Exercises
#
# **1.** Score the three networks on their training rows and on their test rows. Does the lowest
# training error go with the lowest test error?

# %% tags=["hide-cell"]
rows = [
    {"network": name, "rows": part, "RMSE": rmse(table.nd_percent, model.predict(table))}
    for name, models in fitted.items()
    for model, split in zip(models, splits, strict=True)
    for part, table in {"training": split.train, "test": split.test}.items()
]
means = pd.DataFrame(rows).pivot_table("RMSE", "network", "rows", sort=False)
kit.table(means, "Mean RMSE in points over the simulated repeats.", "{:.2f}")

# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Sparse auto-encoders
#
# The plant has 4,200 rows that nobody assayed. What can a network learn from inputs alone? It can
# learn to describe them: an *auto-encoder* is trained to reproduce its own input, and
# {cite:t}`xu2024` stack five of them to give their network its first weights. This chapter builds
# that stack. Its sparsity penalty does what it promises, and lowers the hidden units' mean activity
# from {glue:text}`free:.2f` to {glue:text}`sparse:.2f`. But an auto-encoder knows nothing about
# assays, and it keeps what is large in the inputs, which need not be what matters in the plant.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
epochs = 10  # passes over the 5,200 rows for each auto-encoder, as in SAEMBDFFN
rho = 0.05  # the target activity
beta = 0.001  # the weight of the sparsity penalty

# %% tags=["hide-input"]
from book import kit

kit.start()

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import rel_entr
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict

from book.kit.diagram import arrow, box, canvas
from reelib.cascade import VirtualPlant
from reelib.metrics import rmse
from reelib.papers import training
from reelib.papers.sae_mbdffn import SparseAutoencoder
from reelib.plots import BLUE, GREY, INK, PURPLE

if quick:
    epochs = 1

# %% [markdown]
# ## One auto-encoder
#
# An auto-encoder is a small neural network of two layers. The *encoder* turns a row $x$ into a list
# of numbers $h$, its *hidden units*, and the *decoder* turns those into a reconstruction $\tilde x$
# (the paper's eqs. 1 and 2):
#
# $$
# h = \tanh(Ax + b), \qquad \tilde x = \tilde A h + \tilde b .
# $$
#
# $A$ and $\tilde A$ are matrices of weights, and $b$ and $\tilde b$ are constants, or *biases*. The
# function tanh squashes any number to between −1 and 1. Training adjusts the weights and biases to
# make $\tilde x$ close to $x$, so it needs no assays. Our decoder is linear, since standardised
# inputs reach beyond the range of tanh.

# %% tags=["hide-input"]
ax = canvas(3, 7.4, width=5.5, row_height=0.42)
layers = [np.arange(4) + 1.5, np.arange(6) + 0.5, np.arange(4) + 1.5]
for x in (0, 1):
    for start in layers[x]:
        for end in layers[x + 1]:
            ax.plot([x, x + 1], [start, end], color=GREY, linewidth=0.6)
    ax.text(x + 0.5, 6.3, ("encoder", "decoder")[x], ha="center")
for x, title in enumerate(["input $x$ (14)", "hidden $h$ (64)", r"reconstruction $\tilde x$ (14)"]):
    fills = ["w", PURPLE, "w", "w", PURPLE, "w"] if x == 1 else BLUE
    ax.scatter(np.full(len(layers[x]), x), layers[x], 260, fills, edgecolors=INK, zorder=3)
    ax.text(x, -0.2, title, ha="center")
kit.figure(
    "An auto-encoder, with a few of its units. In a sparse one, only some hidden units (filled) "
    "are active for any one row.",
    "Three columns of units, each joined to the next: input, a wider hidden layer, and output.",
)

# %% [markdown]
# We train on the inputs of the labelled and the unlabelled rows together, standardised so that
# each column counts alike. The test rows stay out of it.

# %%
data = VirtualPlant().paper_data()
rows = pd.concat([data.X_train, data.unlabelled])
X = ((rows - data.X_train.mean()) / data.X_train.std()).to_numpy()

# %% [markdown]
# ## The sparsity penalty
#
# With 64 hidden units for 14 inputs, copying is easy, and nothing makes the units mean anything. A
# *sparse* auto-encoder must copy while most of its units are off most of the time. Let
# $\hat\rho_j$ be unit $j$'s mean activity over a batch of rows, and $\rho$ a small target. The
# *loss*, which training lowers, is then (eqs. 3 and 4)
#
# $$
# J = \tfrac12 \operatorname{mean}\,(x - \tilde x)^2 + \beta \sum_j \mathrm{KL}_j ,
# $$
#
# $$
# \mathrm{KL}_j = \rho \ln\frac{\rho}{\hat\rho_j} + (1-\rho) \ln\frac{1-\rho}{1-\hat\rho_j} .
# $$
#
# $\mathrm{KL}_j$ is the Kullback–Leibler divergence, a measure of how unlike two coins are that
# land heads with probabilities $\rho$ and $\hat\rho_j$. The weight $\beta$ is the paper's symbol,
# and has nothing to do with a separation factor.
#
# There is a catch. The logarithms need $0 < \hat\rho_j < 1$, but the paper's units are tanh, whose
# mean is as often negative as not. We take a unit's *activity* to be $(1 + h)/2$, so that −1 is
# off and +1 is on. That is exactly the logistic unit for which the penalty makes sense, since
# $(1 + \tanh u)/2 = 1/(1 + e^{-2u})$.


# %%
def penalty(activity: np.ndarray) -> np.ndarray:
    return rel_entr(rho, activity) + rel_entr(1 - rho, 1 - activity)


# %% [markdown]
# The penalty is zero at the target and rises on both sides. An untrained unit has a mean activity
# near one half, so it is pushed down; a unit that is never on is pushed up.

# %% tags=["hide-input"]
grid = np.geomspace(1e-5, 0.9, 400)
ax = plt.subplots(figsize=(5.5, 2.7))[1]
ax.plot(grid, penalty(grid), color=PURPLE)
ax.axvline(rho, color=GREY, linestyle="--", label=f"target, ρ = {rho}")
ax.set(xlabel="A unit's mean activity", ylabel="Penalty, KL")
ax.legend()
kit.figure(
    "The sparsity penalty for one unit, from eq. 4 of the paper.",
    "A curve that touches zero at the target activity and rises on both sides.",
)

# %% [markdown]
# ## What the penalty does
#
# Train three auto-encoders from the same first weights: one with no penalty, one with the weight
# that `SAEMBDFFN` uses, and one with a weight a hundred times greater. `training.train` is the loop
# that trains every network in this book.


# %%
def train_coder(table: np.ndarray, weight: float) -> tuple[np.ndarray, np.ndarray]:
    """Train an auto-encoder; give its hidden units and its reconstruction of the table."""
    coder = SparseAutoencoder(inputs=table.shape[1], width=64, rho=rho, beta=weight)
    weights = training.train(coder, table, table, epochs=epochs).weights
    return coder.encode(weights, table), training.predict(coder, weights, table)


coded = {weight: train_coder(X, weight) for weight in (0.0, beta, 100 * beta)}

# %% [markdown]
# The upper panels show each unit's activity for a few rows. The lower ones count the activities
# over all rows and units. Watch the mass move to the left.

# %% tags=["hide-input"]
_, axes = plt.subplots(2, 3, figsize=(7, 4.4), sharey="row")
for (top, bottom), (weight, (hidden, _)) in zip(axes.T, coded.items(), strict=True):
    activity = (1 + hidden) / 2
    image = top.imshow(activity[:30], vmin=0, vmax=1, cmap="Purples", aspect="auto")
    top.set(title=f"β = {weight:g}", xlabel="Hidden unit")
    top.grid(False)
    shares = np.full(activity.size, 100 / activity.size)
    bottom.hist(activity.ravel(), np.linspace(0, 1, 21), weights=shares, color=PURPLE)
    bottom.set(xlabel="Activity")
axes[0, 0].set_ylabel("Row")
axes[1, 0].set_ylabel("Share, %")
plt.colorbar(image, ax=axes[0], label="Activity")
kit.figure(
    "The hidden units under three weights of the sparsity penalty. Simulated.",
    "Three heat maps that grow paler as the penalty grows, above three histograms whose mass "
    "moves from the middle to zero.",
)

# %% [markdown]
# Sparsity has a price. A unit near −1 sits on the flat part of tanh, where it passes on little of
# its input, and the reconstruction suffers.

# %% tags=["hide-input"]
effects = pd.DataFrame(
    {
        f"β = {weight:g}": {
            "mean activity": np.mean(1 + hidden) / 2,
            "share on (activity above ½)": np.mean(hidden > 0),
            "reconstruction RMSE": rmse(X, copy),
        }
        for weight, (hidden, copy) in coded.items()
    }
).T
kit.table(effects, "The RMSE is in standard deviations of the inputs. Simulated.", "{:.3f}")
assert quick or effects["mean activity"].is_monotonic_decreasing
assert quick or effects["reconstruction RMSE"].is_monotonic_increasing
kit.glue(free=effects.iloc[0, 0], sparse=effects.iloc[1, 0])

# %% [markdown]
# The paper gives neither $\rho$, nor $\beta$, nor the number of epochs. Our defaults give a light
# penalty: the units lean towards off, and stop well short of the target. [The next
# chapter](network.ipynb#what-the-paper-leaves-open) tries others in the whole network.
#
# ## Stacking
#
# To pretrain a deep network, repeat the trick. Throw the decoder away, and train a second
# auto-encoder to reproduce the first one's hidden units; then a third on the second's. Each is a
# shallow problem, and is trained alone. The encoders, in order, become the network's *trunk*.

# %% tags=["hide-input"]
ax = canvas(6, 3, row_height=0.75)
units = [box(ax, 0, 1, "$x$", BLUE)] + [box(ax, j, 1, f"$h^{j}$", PURPLE) for j in range(1, 6)]
for j in range(1, 6):
    arrow(ax, units[j - 1], units[j])
    target = r"$\tilde x$" if j == 1 else rf"$\tilde h^{j - 1}$"
    arrow(ax, units[j], box(ax, j, 2.1, target), GREY, "--")
    ax.text(j - 0.5, 0.45, f"encoder {j}", ha="center", size=9.5)
ax.text(0.6, 1.9, "decoders,\ndiscarded", ha="right", va="center", size=9.5)
ax.set_ylim(2.5, 0.1)
kit.figure(
    "Five stacked sparse auto-encoders. Each learns to reconstruct the layer before it.",
    "A chain of five encoders. From each hidden layer a dashed arrow leads to a reconstruction "
    "of the layer before.",
)

# %% [markdown]
# In code, the stack is a loop.

# %%
stack = [X]
for _ in range(5):
    hidden, copy = train_coder(stack[-1], beta)
    stack.append(hidden)

# %% [markdown]
# ## What the stack knows
#
# Has the stack learned anything about the cascade? A simple probe is to predict the ten assays from
# one layer's units by linear (ridge) regression, which can only draw straight lines, and to score
# it on rows that it was not fitted to. If the layer has untangled the problem, the probe's error
# falls. The control is a stack of the same shape with random weights, which has learned nothing.


# %%
def probe(layer: np.ndarray) -> float:
    """Cross-validated RMSE of a linear model, on the labelled rows."""
    ridge, labelled = RidgeCV(np.geomspace(1e-6, 10, 8)), layer[: len(data.y_train)]
    return rmse(data.y_train, cross_val_predict(ridge, labelled, data.y_train))


# %% [markdown]
# We repeat both stacks from five seeds. Layer 0 is the inputs themselves.


# %% tags=["hide-input"]
def probe_stack(learning_rate: float, seed: int) -> list[float]:
    layer, scores, rng = X, [probe(X)], np.random.default_rng(seed)
    for _ in range(5):
        coder = SparseAutoencoder(layer.shape[1], 64, rho, beta)
        steps = {"epochs": epochs if learning_rate else 1, "learning_rate": learning_rate}
        layer = coder.encode(training.train(coder, layer, layer, seed=rng, **steps).weights, layer)
        scores.append(probe(layer))
    return scores


ax, probes = plt.subplots(figsize=(6, 3.1))[1], {}
for name, rate, color in (("pretrained", 1e-3, PURPLE), ("random weights", 0.0, GREY)):
    runs = probes[name] = pd.DataFrame(probe_stack(rate, seed) for seed in range(1 if quick else 5))
    ax.errorbar(runs.columns, runs.mean(), runs.std(), fmt="o-", color=color, capsize=3, label=name)
ax.set(xlabel="Layer", ylabel="RMSE of the probe, mole fraction", ylim=0)
ax.legend()
kit.figure(
    "Error of a linear model of the assays, fitted to each layer. Mean and standard deviation "
    "over five seeds. Simulated.",
    "Two lines of error against layer, for the pretrained stack and for random weights.",
)

# %% tags=["remove-cell"]
top = {name: runs[5].mean() for name, runs in probes.items()}
assert quick or probes["pretrained"][1].mean() < probe(X) < top["pretrained"]
kit.glue(raw=probe(X), top=top["pretrained"], random=top["random weights"])

# %% [markdown]
# On the inputs the probe's RMSE is {glue:text}`raw:.3f`. On the fifth layer it is
# {glue:text}`top:.3f` after pretraining, and {glue:text}`random:.3f` with random weights. The first
# auto-encoder helps a little. After that each layer is trained only to copy the one before, and the
# probe's error grows with depth. The top of the stack is no description of the cascade, so any
# benefit must come later, when the assays adjust these weights.
#
# ## Takeaway
#
# - An auto-encoder learns from inputs alone, by reproducing them. Stacked encoders give a deep
#   network its first weights.
# - The KL penalty needs activities between 0 and 1, so tanh units must be rescaled. It turns units
#   off, at some cost in reconstruction.
# - Pretraining describes how the plant is *run*, and not how it *responds*. Whether that is a
#   better place to start is a matter for [experiment](ablations.ipynb).
#
# ## Exercises
#
# **1.** The [gap](plant-data.ipynb) between the export fraction and the cut decides the profile.
# Work it out from the first auto-encoder's reconstruction. How does its error compare with the
# gap's own size?

# %% tags=["hide-cell"]
rebuilt = pd.DataFrame(coded[beta][1], rows.index, rows.columns)
rebuilt = rebuilt * data.X_train.std() + data.X_train.mean()
true, copied = (table.eval("organic_fraction - feed_Pr - feed_Nd") for table in (rows, rebuilt))
kit.say(
    f"The reconstructed gap has an RMSE of {rmse(true, copied):.4f}, and the gap's median "
    f"size is {true.abs().median():.4f}. The loss weighs a direction by its variance, so it "
    "hardly notices this one."
)

# %% [markdown]
# **2.** Replace the penalty by a bottleneck. How many hidden units does an auto-encoder need to
# reproduce the 14 inputs? For a linear one the answer comes from the singular values, with no
# training.

# %% tags=["hide-cell"]
variance = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
kept = variance.cumsum() / variance.sum()
kit.say(
    f"{np.searchsorted(kept, 0.99) + 1} units keep 99% of the variance, and "
    f"{np.searchsorted(kept, 1 - 1e-9) + 1}, the rank of the table, keep all of it."
)

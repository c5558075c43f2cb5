# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The network
#
# How do you shape a network like a cascade? {cite:t}`xu2024` give it a trunk with one layer for
# each assayed stage, and a branch that leaves the trunk at each layer. They call it SAE-MBDFFN: a
# multi-branch deep feature fusion network, pretrained by sparse auto-encoders. This chapter builds
# and trains it. On the virtual plant it predicts the ten assays with an RMSE of
# {glue:text}`error:.3f` in mole fraction, where always answering the mean gives
# {glue:text}`dummy:.3f`. We then test what the paper says of its width and its convergence.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
epochs = 300
folds = 5  # of the training rows; each fold has its own seed
widths = [80, 72, 64, 56, 48, 40, 32]
scheduler = ""  # the address of a Dask scheduler, to run the sweep there

# %% tags=["hide-input"]
from book import kit

kit.start()

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from book.kit import claims, verdicts
from book.kit.diagram import arrow, box, canvas
from reelib import plots
from reelib.cascade import SAEMBDFFN, VirtualPlant
from reelib.metrics import rmse
from reelib.papers.sae_mbdffn import NETWORKS
from reelib.plots import BLUE, COLORS, GREEN, GREY, ORANGE, PURPLE, RED
from reelib.sweep import sweep

if quick:
    epochs, folds, widths = 2, 2, [64]

# %% [markdown]
# ## A trunk and five branches
#
# The trunk is five tanh layers of 64 units, $H_1$ to $H_5$. Branch $j$ predicts the two assays of
# the $j$-th assayed stage. It reads three things, joined end to end by $\oplus$ (the paper's
# eqs. 6 and 7):
#
# $$
# h_j = \tanh\bigl(A_j\,[H_j \oplus h_{j-1} \oplus X_j] + a_j\bigr), \qquad
# \hat y_j = B_j h_j + b_j .
# $$
#
# - $H_j$ is its own trunk layer. Later stages get deeper features.
# - $h_{j-1}$ is the 32 hidden units of the branch before. This *short connection* mirrors the
#   plant, where each stage feeds the next. The first branch has none.
# - $X_j$ is the eight inputs that matter most to this stage, passed straight in. We call this
#   *input fusion*.
#
# $A_j$, $B_j$, $a_j$ and $b_j$ are the branch's weights and biases. Follow one branch down the
# drawing, and find its three incoming arrows.

# %% tags=["hide-input"]
ax = canvas(6, 4)
trunk, branch = box(ax, 0, 0, "inputs\n14", BLUE), None
for j, stage in enumerate((15, 25, 30, 35, 45), 1):
    layer = box(ax, j, 0, f"$H_{j}$\n64", PURPLE)
    hidden = box(ax, j, 2, f"$h_{j}$\n32", ORANGE)
    arrow(ax, trunk, layer)
    arrow(ax, layer, hidden, style="--")
    arrow(ax, box(ax, j - 0.5, 1, f"$X_{j}$\n8", BLUE), hidden, BLUE)
    arrow(ax, hidden, box(ax, j, 3.1, f"stage {stage}\n2", RED))
    if branch:
        arrow(ax, branch, hidden, ORANGE)
    trunk, branch = layer, hidden
for row, name in ((2, "branches"), (3.1, "assays")):
    ax.text(0, row, name, ha="center", va="center")
kit.figure(
    "SAE-MBDFFN, with the number of units in each box. Blue arrows are input fusion, orange ones "
    "short connections, and dashed ones pass through dropout. After Fig. 4 of the paper.",
    "A row of five trunk layers. Below each hangs a branch, fed by the trunk layer, by eight "
    "chosen inputs and by the branch to its left, and ending in one stage's two assays.",
)

# %% [markdown]
# The paper adds *dropout* at a rate of 0.5: in each training step, a random half of some units is
# set to zero. It does not say which units. We drop the trunk's units on their way into a branch,
# which was the most accurate of four readings on training folds. The
# [errata](../reference/claims.ipynb) list every such choice.
#
# ## Training in two steps
#
# First the trunk is [pretrained](autoencoders.ipynb) on the inputs of all 5,200 rows. Then the
# branches are attached, and the whole network is *fine-tuned* on the labelled rows, to minimise the
# mean squared error of the ten standardised assays (eq. 8). The optimiser is Adam, with the paper's
# learning rate of 0.001 and batches of 32.

# %% tags=["hide-input"]
ax = canvas(3, 3, row_height=1)
everything = box(ax, 0, 0, "inputs of\n5,200 rows", BLUE)
stacked = box(ax, 1, 0, "1. pretrain five\nauto-encoders in turn", PURPLE)
encoders = box(ax, 2, 0, "the encoders\nbecome the trunk", PURPLE)
labelled = box(ax, 0, 1, "inputs and assays\nof 900 rows", RED)
trees = box(ax, 1, 1, "trees choose each\nbranch's inputs", GREEN)
tuned = box(ax, 2, 1, "2. fine-tune trunk\nand branches", ORANGE)
held, kept = box(ax, 0, 2, "100 validation\nrows", RED), box(ax, 2, 2, "keep the\nbest epoch")
for path in ([everything, stacked, encoders, tuned, kept], [labelled, trees, tuned], [held, kept]):
    for start, end in zip(path, path[1:], strict=False):
        arrow(ax, start, end)
kit.figure(
    "How the network is trained. The test rows take no part. After Fig. 5 of the paper.",
    "A flow chart: unlabelled rows pretrain the trunk, labelled rows fine-tune the network, and "
    "validation rows choose the epoch.",
)

# %% [markdown]
# The paper saves "the optimal model in the process", without saying optimal on what. If that were
# the test rows, the test error would be too low. `fit` holds back a tenth of the training rows for
# the purpose. It also does the scaling, so the whole method is one call.

# %%
data = VirtualPlant().paper_data()
model = SAEMBDFFN(epochs=epochs, refuse=False)
model.fit(data.X_train, data.y_train, unlabelled=data.unlabelled)
predicted = model.predict(data.X_test)

# %% [markdown]
# By default a model refuses rows far outside its training rows; `refuse=False` makes every test
# row count. A perfect model would put every point of the next figure on the diagonal.

# %% tags=["hide-input"]
_, axes = plt.subplots(1, 2, sharey=True, figsize=(7, 3.5))
for ax, phase in zip(axes, ("organic", "aqueous"), strict=True):
    columns = data.y_test.columns.str.startswith(phase)
    truth = data.y_test.loc[:, columns]
    plots.parity(truth, predicted[:, columns], "PrNd fraction", COLORS[phase], ax)
    ax.set_title(f"{phase.capitalize()} phase")
    ax.label_outer()
kit.figure(
    "SAE-MBDFFN's predictions for the 200 test rows, at all five stages. Simulated.",
    "Two scatter plots of predicted against true fractions, with points close to the diagonal.",
)
kit.glue(
    error=rmse(data.y_test, predicted),
    dummy=rmse(data.y_test, 0 * data.y_test + data.y_train.mean()),
    size=sum(weight.size for weight in model.weights_.values()),
    best=model.best_epoch_,
    epochs=epochs,
)

# %% [markdown]
# The network has {glue:text}`size:,` weights, and kept epoch {glue:text}`best` of
# {glue:text}`epochs`.
#
# ## Each branch's inputs
#
# To choose $X_j$, the paper fits a decision tree from the inputs to the stage's assays (eq. 5). An
# input's importance is the share of the variance that the tree's splits on it remove. The top eight
# are in `model.chosen_`.

# %% tags=["hide-input"]
numbers = pd.read_csv(kit.DATA / "published/sae-mbdffn-table1.csv", index_col="column").input
theirs = pd.read_csv(kit.DATA / "published/sae-mbdffn-table2.csv", index_col="stage").inputs
ours = [list(numbers[names]) for names in model.chosen_.values()]
shared = [len(set(a) & set(b.split())) for a, b in zip(ours, theirs, strict=True)]
chosen = {"published": theirs, "simulated, best first": map(" ".join, ours), "in both": shared}
kit.table(
    pd.DataFrame({name: list(column) for name, column in chosen.items()}, theirs.index),
    "Each branch's eight inputs, beside Table 2 of the paper. x1–x4 are the feed, x5–x7 the "
    "separation factors, x8 and x9 the product and feed modes, x10 and x11 the flows, x12 the "
    "feed stage, and x13 and x14 the export fractions.",
)
assert quick or all("x8" in names[:2] for names in ours)
kit.glue(shared=np.mean(shared), chance=8 * 8 / 14)

# %% [markdown]
# The lists share {glue:text}`shared:.1f` inputs on average, and two random lists would share
# {glue:text}`chance:.1f`. Such a ranking describes how a plant was run as much as how a cascade
# works. Our trees put `product_mode` (x8) at or near the top, because it tells them
# [on which side of the cut](plant-data.ipynb) a row lies. The paper's trees never choose it, and
# always choose both export fractions. Its plant was evidently run differently from ours.
#
# ## How wide should the trunk be?
#
# The paper tries widths from 32 to 80, and finds 64 best. It names no validation rows for this
# search. We use cross-validation: cut the training rows into five folds, train on four, and score
# on the fifth. Each fold has its own seed, so the spread includes the luck of the first weights.


# %%
def trial(seed: int, **settings: object) -> tuple[float, pd.DataFrame]:
    """Train without one fold; give the RMSE on that fold, and the loss history."""
    X, y, held = data.X_train, data.y_train, np.arange(len(data.X_train)) % folds == seed
    model = SAEMBDFFN(epochs=epochs, random_state=seed, refuse=False, **settings)
    model.fit(X[~held], y[~held], data.unlabelled)
    return rmse(y[held], model.predict(X[held])), model.history_


# %% [markdown]
# `sweep` runs a function for each setting and seed, on all cores. We add two simpler networks, for
# the next section. DNN is the trunk alone, with one output layer and no dropout. MBDNN has the
# branches, but no input fusion, short connections or pretraining.

# %%
settings = {width: {"width": width} for width in widths}
settings |= {name: NETWORKS[name] for name in ("MBDNN", "DNN")}
runs = dict(zip(settings, sweep(trial, settings.values(), range(folds), scheduler), strict=True))
by_width = pd.DataFrame({width: [error for error, _ in runs[width]] for width in sorted(widths)})

# %% [markdown]
# Compare the change from one width to the next with the scatter between folds.

# %% tags=["hide-input"]
ax = plt.subplots(figsize=(6, 3.1))[1]
ax.plot(by_width.T, color=GREY, linewidth=0.7, alpha=0.7)
ax.errorbar(by_width.columns, by_width.mean(), by_width.std(), fmt="o-", color=RED, capsize=3)
ax.set(xlabel="Units in each trunk layer", ylabel="RMSE, mole fraction", xticks=widths, ylim=0)
kit.figure(
    "Cross-validated error against width: each fold (grey), and their mean and standard deviation "
    "(red). Simulated; after Fig. 7 of the paper.",
    "Error against width from 32 to 80, for five folds and their mean.",
)
means = by_width.mean()
assert quick or means.max() < 1.4 * means.min()
claims.record(
    "SAE-MBDFFN",
    "A trunk of 64 units is the best of 32 to 80",
    "best at 64 (Fig. 7)",
    f"RMSE {means[64]:.4f} at 64; from {means.min():.4f} at {means.idxmin()} to "
    f"{means.max():.4f} at {means.idxmax()}",
    verdicts.lowest(by_width, 64),
)

# %% [markdown]
# A verdict compares runs in pairs, fold by fold, by a t-test at the 5% level. *Within noise* means
# that the runs cannot tell the claim from its opposite. The curve is nearly flat, so a single run
# could have put its minimum at almost any width. We keep the paper's 64.
#
# ## Does it start lower, and converge faster?
#
# The paper reports that DNN starts with the highest loss, that MBDNN starts lower, and that
# SAE-MBDFFN starts lowest and converges fastest. Our loss is the mean squared error of standardised
# assays, so a network that always answers the mean has a loss of 1. Epoch 0 is before any training.

# %% tags=["hide-input"]
compared = {"DNN": "DNN", "MBDNN": "MBDNN", "SAE-MBDFFN": 64}
histories = {
    (name, fold): history
    for name, key in compared.items()
    for fold, (_, history) in enumerate(runs[key])
}
curves = pd.concat(histories, names=["network", "fold"])
_, axes = plt.subplots(1, 2, sharey=True)
for ax, column, title in zip(axes, curves, ("Training rows", "Validation rows"), strict=True):
    for name in compared:
        losses = curves[column][name].unstack("fold")
        ax.plot(losses.mean(axis=1), color=COLORS[name], label=name)
        band = losses.min(axis=1), losses.max(axis=1)
        ax.fill_between(losses.index, *band, color=COLORS[name], alpha=0.2, linewidth=0)
    ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    ax.set(xlabel="Epoch", yscale="log", title=title, xlim=(0, epochs))
    ax.xaxis.set_major_formatter("{x:g}")
axes[0].set_ylabel("Loss, standardised")
axes[0].legend()
kit.figure(
    "Loss during fine-tuning: mean and range over five folds. The training loss is taken with "
    "dropout on, where there is any. Simulated; after Fig. 8 of the paper.",
    "Falling loss curves of three networks, on the training rows and on the validation rows.",
)

# %% [markdown]
# "Initial loss" can mean two things: the loss before any update, or the mean over the first epoch,
# which is the first point that Keras reports. We test both. For convergence we count the epochs
# that each network needs to reach a common validation loss. We take two levels: a *close fit* is
# the best loss of the worst network in that fold, and a *rough fit* is five times that.

# %% tags=["hide-input"]
validation = curves.validation.unstack("network")
level = validation.groupby("fold").min().max(axis=1)
starts = curves.loss.unstack("network")
before, first = (starts.xs(epoch, level="epoch")[list(compared)] for epoch in (0, 1))
lowest_yet = validation.groupby("fold").cummin()[list(compared)]
close, rough = (
    lowest_yet.gt(k * level, axis=0, level="fold").groupby("fold").sum() for k in (1, 5)
)


def listed(table: pd.DataFrame, digits: int) -> str:
    return ", ".join(
        f"{name} {runs.mean():.{digits}f} ± {runs.std():.{digits}f}" for name, runs in table.items()
    )


for claim, table, digits, name in (
    ("SAE-MBDFFN has the lowest initial loss, before any update", before, 2, "SAE-MBDFFN"),
    ("SAE-MBDFFN has the lowest initial loss, over the first epoch", first, 2, "SAE-MBDFFN"),
    ("MBDNN's loss over the first epoch is below DNN's", first[["DNN", "MBDNN"]], 2, "MBDNN"),
    ("SAE-MBDFFN converges fastest, in epochs to a rough fit", rough, 0, "SAE-MBDFFN"),
    ("SAE-MBDFFN converges fastest, in epochs to a close fit", close, 0, "SAE-MBDFFN"),
):
    verdict = verdicts.lowest(table, name)
    claims.record("SAE-MBDFFN", claim, "shown in Fig. 8", listed(table, digits), verdict)

# %% tags=["remove-cell"]
late = curves.validation.unstack("epoch").groupby("network").mean().drop("DNN")
assert quick or (late.iloc[:, -20:].mean(axis=1) < late.iloc[:, -120:-100].mean(axis=1)).all()
assert quick or (before.mean() > 1).all()
assert quick or (rough.mean().idxmin(), close.mean().idxmin()) == ("DNN", "SAE-MBDFFN")
assert quick or validation.xs(0, level="epoch").mean().idxmax() == "SAE-MBDFFN"

# %% [markdown]
# A low start is not to be expected. Pretraining sets only the trunk, and has seen no assay. The
# branches that turn the trunk into predictions begin at random, so the first predictions are worse
# than the mean's. Dropout adds to the training loss, but is not the cause: SAE-MBDFFN also starts
# highest on the validation rows, where dropout is off.
#
# Which network converges fastest depends on the level. DNN, which has no dropout to overcome, is
# first to a rough fit. Then it overfits: its training loss keeps falling, and its validation loss
# slows. SAE-MBDFFN passes it late.
#
# The curves of the two networks with branches are still falling at the last epoch. The paper does
# not say how long it trained. We give every network {glue:text}`epochs` epochs, so our comparisons
# are at equal effort, and none is at its limit.
#
# ## Takeaway
#
# - SAE-MBDFFN is a pretrained trunk with a branch for each assayed stage. A branch reads its trunk
#   layer, the branch before it, and eight inputs that a tree chose.
# - Choose widths and epochs on validation rows, and repeat over seeds before naming a winner.
# - The initial loss says little about the final model. [The next chapter](comparison.ipynb)
#   compares the test errors.
#
# ## Exercises
#
# **1.** The network knows only the region that its training rows cover. Try it on Mountain Pass
# ore, which is close to the usual feed, and on a made-up ore with twice the PrNd. How large is its
# error, and how many rows does it refuse when it may?

# %% tags=["hide-cell"]
from reelib.virtual.steady_plant import MOUNTAIN_PASS

ores = {"Mountain Pass": MOUNTAIN_PASS, "made-up": {"La": 20, "Ce": 39, "Pr": 8, "Nd": 33}}
found = {}
for name, ore in ores.items():
    other = VirtualPlant(ore=ore)
    cases = other.cases(200, seed=1)
    error = rmse(other.assay(cases, noise=0), model.set_params(refuse=False).predict(cases))
    refused = model.set_params(refuse=True).check(cases) != ""
    found[name] = {"RMSE": error, "share refused": refused.mean()}
kit.table(pd.DataFrame(found).T, "The network on other ores. Simulated.", "{:.3f}")

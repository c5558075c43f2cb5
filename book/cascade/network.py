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
# How do you shape a neural network like a cascade? {cite:t}`xu2024` give it a trunk with one layer
# for each assayed stage, and a branch that leaves the trunk at each layer. They call it SAE-MBDFFN:
# a multi-branch deep feature fusion network, pretrained by sparse auto-encoders. This chapter
# builds and trains it. On the virtual plant its typical error (RMSE) in the ten assays is
# {glue:text}`error:.4f` in mole fraction, where always answering the training mean gives
# {glue:text}`mean_error:.2f`. We then test what the paper says of its width and its speed of
# learning.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
seed = 0  # draws the rows, and the network's first weights
rerun = ""  # a folder: repeat this chapter's many-seed experiments there, and show those
scheduler = ""  # the address of a Dask scheduler, to repeat them on a cluster

# %% tags=["hide-input"]
from book import kit

kit.start()

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from book.kit import claims, seeds
from book.kit.diagram import arrow, box, canvas
from reelib import plots
from reelib.cascade import SAEMBDFFN, VirtualPlant
from reelib.metrics import rmse
from reelib.plots import BLUE, COLORS, GREEN, ORANGE, PURPLE, RED
from studies import verdicts
from studies.cascade import SEARCHES, STUDY, WIDTHS
from studies.cascade_claims import CLAIMS, epochs_to_converge

study = STUDY.rerun(rerun, scheduler)
size = {"epochs": 2, "pretrain": False} if quick else {}

# %% [markdown]
# ## A trunk and five branches
#
# A *layer* is a set of *units*. Each unit takes a weighted sum of the layer's inputs, adds a
# *bias*, and squashes the result to between −1 and 1 with the function tanh. The trunk is five
# layers of 64 units, $H_1$ to $H_5$, each feeding the next. Branch $j$ predicts the two assays of
# the $j$-th assayed stage. It reads three things, joined end to end by $\oplus$ (the paper's eqs. 6
# and 7):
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
    "short connections, and dashed ones pass through dropout. Drawn from §3.1 of the paper.",
    "A row of five trunk layers. Below each hangs a branch, fed by the trunk layer, by eight "
    "chosen inputs and by the branch to its left, and ending in one stage's two assays.",
)

# %% [markdown]
# The paper adds *dropout* at a rate of 0.5: in each training step, a random half of some units is
# set to zero. It does not say which units. We drop the trunk's units on their way into a branch,
# and [try other places](#what-the-paper-leaves-open) below. The [errata](../reference/claims.ipynb)
# list every such choice.
#
# ## Training in two steps
#
# First the trunk is [pretrained](autoencoders.ipynb) on the inputs of all 5,200 rows. Then the
# branches are attached, and the whole network is *fine-tuned* on the labelled rows, to minimise the
# mean squared error of the ten standardised assays (eq. 8). Each step looks at a *batch* of 32
# rows, and nudges every weight the way that lowers their error. The rule for that is Adam, with the
# paper's step size, or *learning rate*, of 0.001. One pass through all the rows is an *epoch*.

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
    "How the network is trained. The test rows take no part. Drawn from §3.3 of the paper.",
    "A flow chart: unlabelled rows pretrain the trunk, labelled rows fine-tune the network, and "
    "validation rows choose the epoch.",
)

# %% [markdown]
# The paper trains until the loss converges, and saves "the optimal model in the process", without
# saying optimal on what. If that were the test rows, the test error would be too low. `fit` holds
# back a tenth of the training rows for the purpose, as *validation* rows, and stops when 500 epochs
# have not improved on them. It also does the scaling, so the whole method is one call.

# %%
plant = VirtualPlant()
data = plant.paper_data(seed)
model = SAEMBDFFN(random_state=seed, refuse=False, **size)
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

# %% tags=["remove-cell"]
error = rmse(data.y_test, predicted)
if not quick:
    study.check("SAE-MBDFFN", seed, error)
kit.glue(
    error=error,
    mean_error=rmse(data.y_test, 0 * data.y_test + data.y_train.mean()),
    size=sum(weight.size for weight in model.weights_.values()),
    best=model.best_epoch_,
    last=model.history_.index[-1],
)

# %% [markdown]
# The network has {glue:text}`size:,.0f` weights. It trained for {glue:text}`last:,.0f` epochs, and
# kept the weights of epoch {glue:text}`best:,.0f`.
#
# ## Six profiles
#
# The paper draws six test rows at random, and plots the predicted profile of each. We can add
# what it could not: the true profile at all 60 stages.

# %% tags=["hide-input"]
truth = data.y_test
picked = np.random.default_rng(0).choice(len(truth), 6, replace=False)
profiles = plant.profiles(data.X_test.iloc[picked])
best = pd.DataFrame(predicted, columns=truth.columns)
_, axes = plt.subplots(2, 3, figsize=(7, 4.8), sharex=True, sharey=True)
for k, (ax, row) in enumerate(zip(axes.flat, picked, strict=True)):
    for phase in ("organic", "aqueous"):
        whole, color = getattr(profiles, phase)[k, :, 2:].sum(axis=1), COLORS[phase]
        ax.plot(np.arange(1, 61), whole, color=color, linewidth=1.2, label=f"{phase}, true")
        points = [15, 25, 30, 35, 45], best.filter(like=phase).iloc[row]
        ax.plot(*points, "o", color=color, markersize=5, label=f"{phase}, predicted")
    ax.set(title=f"Test row {row + 1}", xlabel="Stage", ylabel="PrNd fraction")
    ax.label_outer()
plt.gcf().legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=2)
kit.figure(
    "SAE-MBDFFN's ten predictions for six random test rows, on the true profiles. Simulated.",
    "Six panels, each with two rising profiles and five predicted points lying on each.",
)

# %% [markdown]
# The points follow the profiles. But see where there are no points. The products leave at stages 1
# and 60, and a plant is judged by impurities there of 0.001 or less. The network says nothing about
# those stages, and its error elsewhere is several times that size. Whether that is good enough to
# run the paper's plant, only that plant can show.

# %% tags=["remove-input"]
assert error > 0.003
claims.show(CLAIMS, study, "decision-support")

# %% [markdown]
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
# The paper tries widths from 32 to 80 units, and finds 64 best. It tries each once. But a network's
# error also depends on luck, in the rows and in its first weights. So we repeat every experiment
# with several *seeds*, each of which draws both afresh.
#
# Those runs take too long to make each time the book is built. `make studies` makes them once, and
# `study` reads their recorded scores. The network trained above is checked against that record.

# %%
widths = {"SAE-MBDFFN" if width == 64 else f"width {width}": width for width in WIDTHS}
by_width = study.scores("RMSE", study.recorded(widths)).dropna().rename(columns=widths)

# %% [markdown]
# A width matters if it moves the error by more than the seeds scatter. The verdict names any width
# that the record lacks.

# %% tags=["hide-input"]
seeds.dots(by_width.rename(columns="{} units".format), "Test RMSE, mole fraction")
kit.figure(
    "Error by the width of the trunk: a dot for each seed, and a bar at their mean. Simulated.",
    "A row of dots for each recorded width.",
)
claims.show(CLAIMS, study, "width-64")

# %% [markdown]
# A *ratio* is one model's error over the other's, seed by seed. The brackets give the range in
# which its true value lies, and if that range holds 1 the claim is *undecided*.
# [The claims page](../reference/claims.ipynb#how-a-verdict-is-reached) has the whole rule. We keep
# the paper's 64.
#
# ## Does it start lower, and converge faster?
#
# The paper sets its network beside two simpler ones. DNN is the trunk alone, with one output layer
# and no dropout. MBDNN has the branches, but no input fusion, short connections or pretraining. It
# reports that DNN starts with the highest loss, that MBDNN starts lower, and that SAE-MBDFFN starts
# lowest and converges fastest.
#
# The *loss* is the mean squared error of standardised assays, so always answering the mean has a
# loss of 1. We take it on the validation rows with dropout off, since dropout would add to the loss
# of the two networks that have it.

# %% tags=["hide-input"]
compared = ["DNN", "MBDNN", "SAE-MBDFFN"]
ax = plt.subplots()[1]
for name in compared:
    losses = study.curves(name)
    ax.plot(losses.median(axis=1), color=COLORS[name], label=name)
    band = losses.min(axis=1), losses.max(axis=1)
    ax.fill_between(losses.index, *band, color=COLORS[name], alpha=0.2, linewidth=0)
ax.set_xscale("symlog", linthresh=1, linscale=0.4)
ax.set(xlabel="Epoch", ylabel="Lowest validation loss so far", yscale="log", xlim=(0, None))
ax.xaxis.set_major_formatter("{x:g}")
ax.legend()
kit.figure(
    "Loss during fine-tuning: median and range over the seeds. Epoch 0 is before any training. "
    "Simulated.",
    "Falling loss curves of three networks. DNN's falls first and levels off; SAE-MBDFFN's ends "
    "lowest.",
)

# %% [markdown]
# "Initial loss" can mean before any training, or after the first epoch. We test both. For
# convergence, we count the epochs that each network needs to reach a loss that all three can reach:
# twice the best loss of the weakest.

# %% tags=["remove-input"]
start = ["lowest-loss-before-training", "lowest-loss-after-one-epoch", "branches-start-lower"]
assert set(claims.verdicts(CLAIMS, study, *start)) == {verdicts.NOT_REPRODUCED}
claims.show(CLAIMS, study, *start, "converges-fastest")
assert epochs_to_converge(study).mean().idxmin() == "DNN"
assert study.scores("validation", compared).mean().idxmin() == "SAE-MBDFFN"

# %% [markdown]
# A low start is not to be expected. Pretraining sets only the trunk, and has seen no assay. The
# branches that turn the trunk into predictions begin at random, so the first predictions are worse
# than the mean's. DNN learns fastest at first, and then stops improving. SAE-MBDFFN passes it, and
# ends lowest.
#
# ## What the paper leaves open
#
# The paper does not say where its dropout acts, or how its auto-encoders were trained. The table
# sets our choices against others, changed one at a time. It uses the validation rows alone, because
# choosing by the test rows would flatter the winner. Above 1, the other choice is worse.

# %% tags=["hide-input"]
changes = {}
for name in study.recorded(SEARCHES):
    usual = "DNN" if name.startswith("DNN") else "SAE-MBDFFN"
    loss = study.scores("validation", [name, usual]).dropna()
    ratios = np.sqrt(loss[name] / loss[usual])
    changes[name] = {"median": ratios.median(), "least": ratios.min(), "most": ratios.max()}
changes = pd.DataFrame(changes).T
kit.table(
    changes,
    f"Validation RMSE with another choice, over that with ours, in {len(ratios)} seeds. Ours are "
    "ρ 0.05, β 0.001, 10 epochs of pretraining, and no dropout in DNN. Simulated.",
    "{:.2f}",
)
if waiting := [name for name in SEARCHES if name not in changes.index]:
    kit.say(f"Not run: {', '.join(waiting)}. `make studies` adds them.")
assert (changes.least[["dropout in the branches", "DNN with dropout"]] > 1.3).all()

# %% [markdown]
# Dropout does clear harm in the branches, and in DNN. The seeds are too few to rank the choices
# whose ratios lie near 1.
#
# ## Takeaway
#
# - SAE-MBDFFN is a pretrained trunk with a branch for each assayed stage. A branch reads its trunk
#   layer, the branch before it, and eight inputs that a tree chose.
# - Choose settings on validation rows, and repeat over seeds before naming a winner.
# - The initial loss says little about the final model. [The next chapter](comparison.ipynb)
#   compares the test errors.
#
# ## Exercises
#
# **1.** The network knows only the region that its training rows cover. Try it on a La-rich ore,
# which is close to the usual feed, and on one with twice the PrNd. Both are assumed. How large is
# its error, and how many rows does it refuse when it may?

# %% tags=["hide-cell"]
from reelib.virtual.steady_plant import MOUNTAIN_PASS

ores = {"La-rich": MOUNTAIN_PASS, "twice the PrNd": {"La": 20, "Ce": 39, "Pr": 8, "Nd": 33}}
found = {}
for name, ore in ores.items():
    other = VirtualPlant(ore=ore)
    cases = other.cases(200, seed=1)
    error = rmse(other.assay(cases, noise=0), model.set_params(refuse=False).predict(cases))
    refused = model.set_params(refuse=True).check(cases) != ""
    found[name] = {"RMSE": error, "share refused": refused.mean()}
kit.table(
    pd.DataFrame(found).T,
    "The network on other ores; RMSE in mole fraction. Simulated.",
    {"RMSE": "{:.3f}", "share refused": "{:.0%}"},
)

# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The data
#
# What does a model of the cascade get to learn from? {cite:t}`xu2024` describe an operating point
# (what is fed, and how the flows are set) by 14 numbers, and predict ten assays from them. Only
# {glue:text}`rank` of the 14 are independent, and the quantity that decides where the front settles
# is not among them: it is a difference of three inputs, about {glue:text}`ratio:.0f` times smaller
# than their own scatter. A network has to find that difference for itself, or find a short cut.
#
# The paper's records come from a 60-stage LaCe/PrNd plant in Jiangxi, and were not released. This
# chapter makes a data set of the same shape from a virtual plant. The next four chapters use it, so
# every result in them is **simulated**, unless it is marked as published.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
seed = 0

# %% tags=["hide-input"]
from book import kit

kit.start()

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from reelib.cascade import VirtualPlant, simulate
from reelib.metrics import rmse
from reelib.plots import BLUE, COLORS, RED

# %% [markdown]
# ## Fourteen inputs, ten outputs
#
# A row is one steady state of the plant. Its inputs say what was fed and how the flows were set.
# Its outputs are the PrNd fraction of each phase at stages 15, 25, 30, 35 and 45: `organic_30` is
# the mole fraction of Pr and Nd among the rare earths in the organic phase of stage 30.
#
# Inputs are logged anyway, but each output costs an assay. So the paper has 4,200 *unlabelled*
# rows, with inputs only, beside 1,000 labelled rows for training and 200 for testing. We draw the
# same numbers.

# %%
plant = VirtualPlant()
data = plant.paper_data(seed)
X, y = data.X_train, data.y_train

# %% [markdown]
# The paper numbers the inputs x1 to x14; this book calls them by their column names. Flows are in
# moles of rare earth per mole of feed, as in [the process](process.ipynb).

# %% tags=["hide-input"]
inputs = pd.read_csv(kit.DATA / "published/sae-mbdffn-table1.csv", index_col="input")
inputs = inputs.join(X.agg(["min", "max"]).T, on="column").rename_axis(None)
kit.table(
    inputs,
    "The inputs, after Table 1 of the paper. The ranges are those of our simulated training rows; "
    "the paper's text gives none.",
    "{:.3g}",
)

# %% [markdown]
# The feed's composition and the ranges of the separation factors are **assumed**. They stand for a
# light rare-earth ore and the extractant P507. The range for Pr/Ce, 1.8 to 2.3, lies below the
# median of 2.44 in [the measured equilibria](../reference/outside.ipynb), so this plant's cut is
# harder than theirs. [A later chapter](ablations.ipynb#other-plants) repeats the main result with
# the measured ranges.
#
# The flows are not drawn freely. As an operator would, the virtual
# plant sets the scrub from the Pr/Ce separation factor, and then sets the extractant so that the
# export fraction is close to the feed's PrNd fraction.
#
# In the histograms, the scrub has two humps, because an organic feed needs more of it. Look at the
# last panel, the output that the paper studies most closely: smooth inputs give assays with a hole
# in the middle.

# %% tags=["hide-input"]
shown = data.X_test.join(data.y_test.organic_30)
_, axes = plt.subplots(5, 3, figsize=(7, 7))
for ax, (name, column) in zip(axes.flat, shown.items(), strict=True):
    bins = np.arange(column.min() - 0.5, column.max() + 1) if column.dtype.kind == "i" else 16
    ax.hist(column, bins, color=RED if name in y else BLUE, rwidth=0.9)
    ax.set(xlabel=name, **({"xticks": [0, 1]} if name.endswith("mode") else {}))
plt.gcf().supylabel("Test rows", size=11)
kit.figure(
    "The 14 inputs (blue) and the organic PrNd fraction at stage 30 (red) in the 200 test rows. "
    "Fractions are by mole, and flows per mole of feed. Simulated.",
    "Fifteen histograms, one for each input and one for the organic assay at stage 30.",
)

# %% [markdown]
# ## Three inputs say nothing new
#
# The feed's fractions add up to one, and so do the two export fractions. The cascade's overall
# balance then ties the organic export fraction $f$ to the flows:
#
# $$
# \sum_i z_i = 1, \qquad f + f_\text{aq} = 1, \qquad f = S - W + m.
# $$
#
# Here $z_i$ is element $i$'s fraction of the feed, $S$ the extractant, $W$ the scrub, and $m$ is 1
# for an organic feed and 0 for an aqueous one. Each identity removes one direction in which the
# rows could vary. The table's *rank* counts the directions that remain. We first *standardise* it:
# subtract each column's mean, and divide by its standard deviation.

# %%
standardised = (X - X.mean()) / X.std()
rank = np.linalg.matrix_rank(standardised, rtol=1e-6)
kit.say(f"The {X.shape[1]} columns have rank **{rank}**.")

# %% [markdown]
# Redundant columns do a network no harm, but they matter when we ask which inputs are *important*.
# `organic_fraction` and `aqueous_fraction` are one measurement under two names, so a ranking may
# credit either, or both. The paper's Table 2 gives both a place among the top eight of every
# branch.
#
# They also limit the questions that can be put to a fitted model. "What if the scrub rises, with
# all else equal?" describes no plant: the export fraction would have to fall.
#
# ## The input that is missing
#
# The front between LaCe and PrNd moves a long way when the export fraction crosses the *cut*, the
# feed's PrNd fraction. Call their difference the *gap*:
#
# $$
# \delta = f - (z_\text{Pr} + z_\text{Nd}).
# $$
#
# With $\delta < 0$ the organic outlet has no room for all the PrNd. The surplus backs up through
# the cascade and leaves in the aqueous product, and the organic product is very pure. With
# $\delta > 0$ the organic outlet must take some Ce, and the aqueous product is the pure one.

# %%
gap = X.organic_fraction - X.feed_Pr - X.feed_Nd

# %% [markdown]
# Plot one assay against the export fraction, which the network is given, and against the gap,
# which it is not.

# %% tags=["hide-input"]
_, (left, right) = plt.subplots(1, 2, sharey=True)
for mode, label, color in ((0, "organic", COLORS["organic"]), (1, "aqueous", COLORS["aqueous"])):
    rows = X.product_mode == mode
    look = {"s": 7, "alpha": 0.6, "linewidths": 0, "color": color}
    left.scatter(X.organic_fraction[rows], y.organic_25[rows], **look)
    right.scatter(gap[rows], y.organic_25[rows], label=label, **look)
left.set(xlabel="Export fraction", xticks=[0.15, 0.2, 0.25, 0.3])
left.set(ylabel="Organic PrNd fraction, stage 25")
right.set(xlabel="Gap, mol per mol of feed", xticks=[-0.01, 0, 0.01])
right.legend(title="Main product", markerscale=2.5)
kit.figure(
    "One assay in the 1,000 training rows. The export fraction says little about it; the gap "
    "splits the rows in two. Simulated.",
    "Two scatter plots. Against the export fraction the assays form two bands. Against the "
    "gap they drop sharply where it crosses zero.",
)

# %% tags=["remove-cell"]
assert ((gap > 0) == X.product_mode).all()
assert abs(y.organic_25.corr(gap)) > 2 * abs(y.organic_25.corr(X.organic_fraction))
kit.glue(
    rank=rank,
    ratio=X.organic_fraction.std() / gap.abs().median(),
    gap=gap.abs().median(),
    scatter=X.organic_fraction.std(),
)

# %% [markdown]
# The median size of the gap is {glue:text}`gap:.4f`, while the export fraction has a standard
# deviation of {glue:text}`scatter:.3f`. To a model that standardises its inputs, the signal is a
# small residue of three large numbers.
#
# The colours show a short cut. `product_mode` enters no equation of the cascade, and changing it
# alone changes nothing in the plant. But it records which product the operators are protecting,
# and so on which side of the cut they hold the export fraction. In these records it gives the
# gap's sign exactly. [A later chapter](ablations.ipynb) shows that the network takes this short
# cut, and what that costs.
#
# ## What the virtual plant captures
#
# If the records came from `simulate`, any model built on `simulate` would only be inverting its own
# generator. So the virtual plant departs from the ideal cascade in ways that no model is told of.
#
# - **Stages fall short of equilibrium.** A sound stage has a Murphree efficiency near
#   {glue:text}`efficiency:.2f`: it achieves that share of the change that equilibrium would give.
#   The efficiency drops as the flows rise.
# - **Some mixers are worn.** Stages {glue:text}`weak` are much less efficient than the rest.
# - **The separation factors vary along the cascade**, by a few per cent of their logarithm, as
#   temperature and the scrub acid would make them. The table records only nominal values.
# - **Assays are noisy.** Training assays have a standard deviation of 0.002, and are clipped to
#   lie between 0 and 1. Test assays are exact, so that a test error is the model's alone.
#
# To see how much these matter, solve the test rows as an ideal cascade.

# %%
ideal = simulate(data.X_test, plant.n_stages)
real = plant.profiles(data.X_test)
ideal_error = rmse(data.y_test, ideal.table(y.columns, plant.extracted))

# %% [markdown]
# Its root-mean-square error (RMSE), averaged over the ten outputs, is {glue:text}`ideal:.3f`. The
# figure shows where the error arises: the shape is right, and the front is a little out of place.

# %% tags=["hide-input"]
_, axes = plt.subplots(1, 2, sharey=True, figsize=(7, 3.1))
stages = np.arange(1, plant.n_stages + 1)
for mode, ax in enumerate(axes):
    row = data.X_test.product_mode.eq(mode).argmax()
    ax.plot(stages, real.organic[row, :, 2:].sum(axis=1), color=COLORS["truth"])
    ax.plot(stages, ideal.organic[row, :, 2:].sum(axis=1), "--", color=COLORS["ideal cascade"])
    ax.plot([15, 25, 30, 35, 45], data.y_test.filter(like="organic").iloc[row], "o", color=RED)
    ax.set(xlabel="Stage", title=f"Main product {('organic', 'aqueous')[mode]}")
axes[0].set_ylabel("Organic PrNd fraction")
axes[1].legend(["virtual plant", "ideal cascade", "assayed stages"])
kit.figure(
    "The first test row of each kind, in the virtual plant and in the ideal cascade. Simulated.",
    "Two profiles that rise from zero to one along the cascade, with the ideal profile close "
    "beside the virtual plant's.",
)

# %% tags=["remove-cell"]
kit.glue(
    ideal=ideal_error, efficiency=plant.efficiency, weak=", ".join(map(str, plant.weak_stages))
)

# %% [markdown]
# ## What it leaves out
#
# A real plant is harder in ways that these records do not show.
#
# - **Every row is a steady state.** A real cascade responds slowly, and many of its records are
#   taken on the way from one state to another.
# - **Every input is exact.** A real flow meter's error can exceed the gap itself, and real
#   separation factors are estimates.
# - **Rows are independent.** Real rows come in time order and resemble their neighbours, so a
#   random split into training and test rows flatters a model. The paper does not say how it split.
# - **The flows follow the theory.** There is no entrainment, no crud and no drift.
#
# How does our task compare with the paper's? Its Table 3 allows a rough check. Since
# $R^2 = 1 - \text{RMSE}^2 / \sigma^2$, each published pair of RMSE and $R^2$ implies the standard
# deviation $\sigma$ of its test assays. The check is rough because both are means over five stages.

# %%
published = pd.read_csv(kit.DATA / "published/sae-mbdffn-table3.csv")
implied = (published.RMSE / np.sqrt(1 - published.R2)).groupby(published.phase).median()
ours = data.y_test.std().groupby(lambda name: name.split("_")[0]).mean()
kit.table(
    pd.DataFrame({"implied by the paper": implied, "simulated": ours}),
    "Standard deviation of the test assays, as a mole fraction.",
    "{:.2f}",
)

# %% tags=["remove-cell"]
assert (ours > 1.3 * implied).all()
kit.glue(wider=(ours / implied).mean())

# %% [markdown]
# Our assays vary about {glue:text}`wider:.1f` times as much, because the virtual plant works on
# both sides of the cut. That flatters $R^2$, so we judge models by RMSE. Even so, our errors cannot
# confirm the published ones: what we can test is whether the paper's *comparisons* hold on a
# cascade whose truth we know.
#
# ## Takeaway
#
# - The 14 inputs hold {glue:text}`rank` independent numbers.
# - The gap between the export fraction and the cut decides the profile, and is not an input.
#   `product_mode` stands in for its sign, but only while operators hit the side that they aim for.
# - The virtual plant has inefficient stages, uneven chemistry and assay noise. It has no dynamics
#   and no errors in its inputs, so it is kinder than a real plant.
#
# ## Exercises
#
# **1.** Suppose that each flow meter has a random error of 0.5%. In what share of the rows does
# the recorded gap have the wrong sign? `plant.meter` records the cases through such meters.

# %% tags=["hide-cell"]
recorded = plant.meter(X, noise=0.005)
recorded_gap = recorded.organic_fraction - X.feed_Pr - X.feed_Nd
wrong = (np.sign(recorded_gap) != np.sign(gap)).mean()
kit.say(f"In {wrong:.0%} of the rows. A coin would be wrong in 50%.")

# %% [markdown]
# **2.** Which departure matters most? Make the plant ideal, put each departure back alone, and
# measure the ideal cascade's error against it.

# %% tags=["hide-cell"]
perfect = {"efficiency": 1.0, "weak_stages": {}, "warmth": 0.0}
solved, effects = ideal.table(y.columns, plant.extracted), {}
for name in perfect:
    flawed = VirtualPlant(**perfect | {name: getattr(plant, name)})
    effects[name] = rmse(flawed.assay(data.X_test, noise=0), solved)
words = {"efficiency": "stage efficiency", "weak_stages": "worn mixers", "warmth": "uneven β"}
effects = pd.Series(effects).rename(words)
caption = f"The largest is {effects.idxmax()}. RMSE in mole fraction; simulated."
kit.table(effects.to_frame("RMSE"), caption, "{:.4f}")

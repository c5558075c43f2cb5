# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Choosing the features
#
# Which of the [fifteen features](features.ipynb) deserve a place in the model? The paper
# {cite:p}`mrabcnn` lets a random forest decide, keeps 11, and reports that this mix of colour,
# texture and stage beats colour alone. On our simulated photos the forest's score peaks at a median
# of {glue:text}`typical_best:.0f` features, and texture ranks low. The mixed features beat HSV for
# {glue:text}`mixed_wins` of the paper's four models, thanks to the stage.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
repeats = 10  # each has 78 new photos and its own split
scheduler = ""  # the address of a Dask scheduler, to run the sweep there

# %% tags=["hide-input"]
from book import kit

kit.start()

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from book.kit import claims, diagram, photos, verdicts
from reelib.papers.baselines import ELM
from reelib.papers.features import COLOUR, TEXTURE
from reelib.papers.selection import rf_rfecv
from reelib.plots import BLUE, GREEN, GREY, INK, ORANGE, RED, SKY
from reelib.sweep import sweep

if quick:
    repeats = 2

# %% [markdown]
# ## A forest as a judge
#
# A regression tree splits the samples in two by a threshold on one feature, choosing the split that
# most lowers the squared error, and repeats until each leaf holds one sample. A random forest grows
# many trees, each on its own resample of the rows, and averages them. A feature's *importance* is
# its share of the squared error that all the splits removed.
#
# Recursive feature elimination (RFE) fits a forest, drops the least important feature, and fits
# again, until one is left. Running that inside a cross-validation (CV) gives a score for every
# number of features, and the best number is kept. The whole is called RF-RFECV.

# %% tags=["hide-input"]
ax = diagram.canvas(4, 4.2, row_height=0.75)
rows, mean = diagram.box(ax, 0, 1, "Training\nrows"), diagram.box(ax, 3, 1, "Mean of\nthe trees")
for place, name in zip((0.2, 1, 1.8), ("1", "2", "100"), strict=True):
    resample = diagram.box(ax, 1, place, f"Resample {name}")
    tree = diagram.box(ax, 2, place, f"Tree {name}", GREEN)
    for pair in ((rows, resample), (resample, tree), (tree, mean)):
        diagram.arrow(ax, *pair)
labels = [
    "Fit a\nforest",
    "Score on\nheld-out rows",
    "Drop the least\nimportant",
    "Keep the\nbest count",
]
steps = [diagram.box(ax, k, 2.8, text, BLUE if k else GREEN) for k, text in enumerate(labels)]
for pair in zip(steps, steps[1:], strict=False):
    diagram.arrow(ax, *pair)
ax.plot([2, 2, 0], [3.15, 3.5, 3.5], color=INK, linewidth=1.1)
ax.annotate("", (0, 3.12), (0, 3.53), arrowprops={"arrowstyle": "-|>", "color": INK})
ax.text(1, 3.45, "until one feature is left", ha="center", size=9)
kit.figure(
    "A random forest (top) and the elimination loop (bottom). After Figs. 1 and 2 of the paper.",
    "Training rows fan out to resamples and trees, whose mean is taken. Below, a loop: fit a "
    "forest, score it, drop the least important feature.",
)

# %% [markdown]
# The paper holds out 19% of its samples, which leaves 63 for training and 15 for testing. It
# standardises the features before that split; here both scaling and selection see the training
# rows only. One split of 78 samples is thin evidence, so we make {glue:text}`repeats` of them. Each
# has its own 78 photos, which makes the repeats independent and a paired test between them valid.

# %%
splits = [photos.split(seed) for seed in range(repeats)]
train = splits[0].train
found = rf_rfecv(train[photos.CANDIDATES], train.nd_percent, folds=(3, 5, 7, 9))

# %% [markdown]
# ## How many features?
#
# The score is $R^2$ on the held-out rows, for 3, 5, 7 and 9 folds. The paper describes a curve that
# climbs until 9 features, peaks at 11 and then sags. Read the vertical axis before the shape: one
# feature already explains {glue:text}`one_feature:.1%` of the variance.

# %% tags=["hide-input"]
ax = found.scores.rename(columns="{} folds".format).plot(color=[SKY, ORANGE, GREEN, RED], lw=1)
found.scores.mean(axis=1).plot(ax=ax, color=INK, marker="o", markersize=4, label="mean")
ax.set(xlabel="Number of features", ylabel="Held-out R²", xticks=range(1, 16))
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
kit.figure(
    "Score against the number of features, on the first simulated split. After Fig. 5 of "
    "the paper.",
    "Four curves and their mean, which rise over the first few features and then slowly decline.",
)

# %% tags=["remove-input"]
curves = pd.DataFrame([split.selection.scores.mean(axis=1) for split in splits])
best = curves.idxmax(axis=1)
claims.record(
    photos.PAPER,
    "The forest's score is highest with 11 features",
    "11, after a steady rise up to 9",
    f"a median of {best.median():g} over {repeats} repeats, and never more than {best.max()}",
    verdicts.lowest(-curves, 11),
)

# %% [markdown]
# A forest is a blunt judge for this task. It predicts in steps, so it is limited by the gaps
# between 63 samples, and cannot profit from a feature that only makes a small correction to
# another, as the saturation does for concentration. A smooth model can. For that reason `MRABCNN`
# keeps at least six features, as many as there are for colour, and so do the *mixed features* from
# here on.
#
# ## Which features?
#
# The left panel gives the importances in the forest on all fifteen. Features that carry the same
# information share the credit, so a small bar does not prove a feature useless. The right panel
# gives the order of elimination in every repeat, where rank 1 is the last feature standing. The two
# need not agree, since the credit is shared out anew after each elimination.

# %% tags=["hide-input"]
ranks = pd.DataFrame([{f: k for k, f in enumerate(s.selection.ranking, 1)} for s in splits])
published = pd.read_csv(kit.DATA / "published" / "mrab-cnn-features.csv", index_col="feature")
order = ranks.mean().sort_values().index
tints = [BLUE if name in COLOUR else ORANGE if name in TEXTURE else GREY for name in order]
_, (left, right) = plt.subplots(1, 2, figsize=(7, 4.3), sharey=True)
left.barh(order, found.importances[order], color=tints)
left.set(xscale="log", xlabel="Importance, first split")
sns.stripplot(ranks[order], orient="h", palette=tints, jitter=False, alpha=0.4, size=6, ax=right)
places = order.get_indexer(published.index)
right.scatter(published["rank"], places, marker="x", color=INK, label="published", zorder=4)
right.set(xlabel="Rank", xticks=range(1, 16, 2))
right.legend(loc="lower center", bbox_to_anchor=(0.5, 1))
kit.figure(
    "Simulated importances and ranks of colour (blue), texture (orange) and stage (grey), with the "
    "published ranks. After Fig. 6 of the paper.",
    "Bars and dots for fifteen features. V, hue and stage lead, and the texture features trail.",
)

# %% tags=["remove-input"]
importances = pd.DataFrame([split.selection.importances for split in splits])
shared = (ranks[published.index] <= 11).sum(axis=1)
claims.record(
    photos.PAPER,
    "The 11 chosen features are stage, all six of colour, and four of texture",
    ", ".join(published.index),
    f"our top 11 hold {shared.min()} to {shared.max()} of them; the bench decides this for texture",
    claims.holds((shared == 11).mean() > 0.5),
)
claims.record(
    photos.PAPER,
    "The stage is the most important feature",
    "first in Fig. 6",
    f"first in {(importances.idxmax(axis=1) == 'stage').sum()} of {repeats} repeats, with a mean "
    f"importance of {importances.stage.mean():.2f}; the simulated cascade's steadiness "
    "decides this",
    verdicts.lowest(-importances, "stage"),
)
reseeded = [
    rf_rfecv(train[photos.CANDIDATES], train.nd_percent, random_state=seed)
    for seed in range(repeats)
]
elevens = {frozenset(one.ranking[:11]) for one in reseeded}
counts = [len(one.chosen) for one in reseeded]
claims.record(
    photos.PAPER,
    "The selection is unaffected by randomness",
    "stated in §3.3, without a test",
    f"on the same rows, {repeats} seeds give {len(elevens)} different top elevens, and a "
    "best count "
    f"of {' or '.join(map(str, sorted(set(counts))))}",
    claims.holds(len(elevens) == 1 and len(set(counts)) == 1),
)

# %% [markdown]
# The virtual bench has a hand in this. Its liquid is clear and even, so its only texture comes from
# bubbles, glare and noise, none of which depends on the content. If real solutions have a texture
# that does, the bench cannot show it.
#
# ## Do the mixed features help?
#
# The paper tries three feature sets on four models: a network with one hidden layer (BP, for
# back-propagation), a support vector machine (SVM), gradient-boosted trees (GBDT), and an extreme
# learning machine (ELM), whose hidden layer is random and never trained. Their settings were
# "adjusted to their best", so we give each a small grid.

# %%
models = {
    "BP": (
        MLPRegressor(hidden_layer_sizes=[16], activation="tanh", solver="lbfgs", random_state=0),
        {"alpha": [1e-3, 0.01, 0.1]},
    ),
    "SVM": (SVR(epsilon=0.01), {"C": [10, 100], "gamma": [0.01, 0.03, 0.1]}),
    "GBDT": (GradientBoostingRegressor(subsample=0.5, random_state=0), {"max_depth": [2, 4]}),
    "ELM": (ELM(), {"n_hidden": [25, 100], "alpha": [1e-4, 1e-3, 0.01]}),
}

# %% [markdown]
# A trial searches the grid by three-fold cross-validation on the training rows, and is scored once
# on the test rows. We add a fourth feature set, the paper's own 11, in case our selection is what
# holds the mixed features back.


# %%
def trial(model: str, features: str, seed: int) -> dict:
    split = splits[seed]
    sets = {"HSV": COLOUR[:3], "HSV + YUV": COLOUR, "the paper's 11": list(published.index)}
    columns = sets.get(features, split.selection.chosen)
    estimator, grid = models[model]
    search = GridSearchCV(estimator, grid, scoring="neg_mean_squared_error", cv=3)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        readings = photos.read(estimator if quick else search, split, columns)
    scores = photos.score(split.test, readings)
    return {"model": model, "features": features, "seed": seed, **scores}


feature_sets = ["HSV", "HSV + YUV", "mixed", "the paper's 11"]
settings = [{"model": model, "features": name} for model in models for name in feature_sets]
runs = pd.DataFrame(sum(sweep(trial, settings, range(repeats), scheduler), []))

# %% [markdown]
# There are four measures. With $y_i$ the assay and $\hat y_i$ the reading, the relative error of a
# sample is $|y_i - \hat y_i| / y_i$, in per cent; MeanRE is its mean and MaxRE its largest value.
# The other two are
#
# $$
# \text{RMSE} = \sqrt{\frac1n \sum_i (y_i - \hat y_i)^2}, \qquad
# R^2 = 1 - \frac{\sum_i (y_i - \hat y_i)^2}{\sum_i (y_i - \bar y)^2},
# $$
#
# where $\bar y$ is the mean assay. RMSE is in points of Nd %. In the figure, compare the feature
# sets within one model, and set each gap against the bars, which span one standard deviation.

# %% tags=["hide-input"]
figure, axes = plt.subplots(2, 2, figsize=(7, 4.8), sharex=True)
titles = ["MeanRE, %", "MaxRE, %", "RMSE, points", "R²"]
look = {"errorbar": "sd", "linestyle": "none", "dodge": 0.55, "markersize": 3, "linewidth": 1.5}
for ax, name, title in zip(axes.flat, photos.MEASURES, titles, strict=True):
    sns.pointplot(runs, x="model", y=name, hue="features", ax=ax, **look)
    ax.set(xlabel="", ylabel=title)
    ax.get_legend().remove()
figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
kit.figure(
    "Four models on four feature sets: mean and standard deviation over the simulated splits. "
    "After Fig. 7 of the paper.",
    "Four panels of points with error bars, one panel for each measure, grouped by model.",
)

# %% [markdown]
# Here are the same numbers beside the paper's. The two come from different photos, so compare the
# patterns and not the levels. The published MaxRE of BP on HSV equals its MeanRE, which must be a
# misprint.

# %% tags=["hide-input"]
table1 = pd.read_csv(kit.DATA / "published" / "mrab-cnn-table1.csv", index_col=[0, 1])
kit.table(
    photos.beside(table1, photos.summary(runs, ["model", "features"])),
    "Table 1 of the paper (published, one split) and ours (simulated, mean ± standard deviation). "
    "Relative errors are in per cent, and RMSE in points.",
)

# %% [markdown]
# A verdict of *within noise* means that a paired t-test over the repeats cannot tell the two apart
# at the 5% level. The mixed features must beat both colour sets to pass.

# %% tags=["remove-input"]
rmse = runs.pivot(index="seed", columns=["model", "features"], values="RMSE")
for model in models:
    claims.record(
        photos.PAPER,
        f"Mixed features beat colour alone for {model}",
        "RMSE {2:.2f}, against {0:.2f} (HSV) and {1:.2f} (HSV + YUV)".format(*table1.RMSE[model]),
        "{2:.2f}, against {0:.2f} and {1:.2f}".format(*rmse[model].mean()),
        verdicts.lowest(rmse[model][feature_sets[:3]], "mixed"),
    )
overall = runs.pivot_table("RMSE", "seed", "features")
claims.record(
    photos.PAPER,
    "HSV + YUV beats HSV, on average over the four models",
    "RMSE {1:.2f} against {0:.2f}".format(*table1.RMSE.groupby("features").mean()),
    f"{overall['HSV + YUV'].mean():.2f} against {overall.HSV.mean():.2f}",
    claims.lower(overall["HSV + YUV"], overall.HSV),
)
wins = [claims.lower(rmse[m].mixed, rmse[m].HSV) == claims.REPRODUCED for m in models]
kit.glue(
    repeats=repeats,
    typical_best=float(best.median()),
    one_feature=found.scores.loc[1].mean(),
    mixed_wins=["none", "one", "two", "three", "all"][sum(wins)],
    eleven=overall["the paper's 11"].mean(),
    mixed=overall.mixed.mean(),
)
assert quick or np.mean([set(s.selection.chosen).isdisjoint(TEXTURE) for s in splits]) > 0.5
assert quick or overall["the paper's 11"].mean() > 1.2 * overall.mixed.mean()
assert quick or ranks[TEXTURE].mean().min() > ranks[["V", "h", "U", "s", "stage"]].mean().max()

# %% [markdown]
# Averaged over the models, the paper's own 11 features give an RMSE of {glue:text}`eleven:.2f`
# points here, and our mixed features {glue:text}`mixed:.2f`. So the mix helps for another
# reason than the paper gives. What ours adds to the colour is the stage, and no texture;
# [the last chapter on this paper](ablations.ipynb) shows what that costs.
#
# ## Takeaway
#
# - RF-RFECV reliably finds the few features that carry the content. Below those, its ranking
#   changes with the seed.
# - A forest's verdict is about forests. A smooth model can use features that a forest cannot.
# - With 63 samples, a feature that carries nothing still has a price.
#
# ## Exercises
#
# **1.** Add three columns of random numbers to the candidates. Where do they rank among the texture
# features?

# %% tags=["hide-cell"]
rng = np.random.default_rng(0)
decoys = {f"**random {k}**": rng.normal(size=len(train)) for k in (1, 2, 3)}
ranking = rf_rfecv(train[photos.CANDIDATES].assign(**decoys), train.nd_percent).ranking
kit.say(f"From best to worst: {', '.join(ranking)}. What ranks beside a decoy has proved nothing.")

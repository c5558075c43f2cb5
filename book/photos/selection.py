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
# {cite:p}`mrabcnn` lets a random forest decide, keeps eleven, and reports that this mix of colour,
# texture and stage beats colour alone. On simulated photos the forest does best with about
# {glue:text}`typical_best:.0f` features, and puts texture last. But our bench's liquid has no
# texture to find, so here we can show how the method works, and cannot judge the paper's choice.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
seed = 0  # draws the photos and their split, and the first weights
rerun = ""  # a folder: repeat this chapter's many-seed experiments there, and show those
scheduler = ""  # the address of a Dask scheduler, to repeat them on a cluster

# %% tags=["hide-input"]
from book import kit

kit.start()

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from book.kit import claims, diagram, seeds
from reelib.metrics import rmse
from reelib.papers.features import COLOUR, TEXTURE
from reelib.papers.selection import rf_rfecv
from reelib.plots import BLUE, GREEN, GREY, INK, ORANGE, RED, SKY
from studies import photos
from studies.photo_claims import CLAIMS, FOUR_MODELS, TABLE_1, by_feature_set, selections
from studies.rivals import standardised

study = photos.STUDY.rerun(rerun, scheduler)

# %% [markdown]
# ## A forest as a judge
#
# A regression tree splits the samples in two by a threshold on one feature, choosing the split that
# most lowers the squared error, and repeats until each leaf holds one sample. A random forest grows
# many trees, each on its own resample of the rows, and averages them. A feature's *importance* is
# its share of the squared error that all the splits removed.
#
# Recursive feature elimination (RFE) fits a forest, drops the least important feature, and fits
# again, until one is left. A *cross-validation* (CV) cuts the rows into several *folds*, and scores
# each fold by a model fitted to the others. Running the elimination inside it gives a score for
# every number of features, and the best number is kept. The whole is called RF-RFECV.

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
    "A random forest (top) and the elimination loop (bottom).",
    "Training rows fan out to resamples and trees, whose mean is taken. Below, a loop: fit a "
    "forest, score it, drop the least important feature.",
)

# %% [markdown]
# The paper holds out 19% of its 78 samples, which leaves 63 for training and 15 for testing. It
# standardises the features before that split. Here both scaling and selection see the training rows
# only.

# %%
data = photos.split(seed, new_photos=5 if quick else photos.NEW_PHOTOS)
train = data.train
found = rf_rfecv(train[photos.CANDIDATES], train.nd_percent, folds=(3, 5, 7, 9))

# %% [markdown]
# ## How many features?
#
# The score is $R^2$, the share of the assays' variance that is explained, on the held-out rows. The
# paper describes a curve that climbs until 9 features, peaks at 11 and then sags. Read the vertical
# axis before the shape: one feature already explains {glue:text}`one_feature:.1%`.

# %% tags=["hide-input"]
ax = found.scores.rename(columns="{} folds".format).plot(color=[SKY, ORANGE, GREEN, RED], lw=1)
found.scores.mean(axis=1).plot(ax=ax, color=INK, marker="o", markersize=4, label="mean")
ax.set(xlabel="Number of features", ylabel="Held-out R²", xticks=range(1, 16))
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
kit.figure(
    "Score against the number of features, for 3, 5, 7 and 9 folds. Simulated.",
    "Four curves and their mean, which rise over the first few features and then slowly decline.",
)

# %% [markdown]
# One set of 78 photos is thin evidence. So `make studies` repeats every experiment with
# {glue:text}`repeats` *seeds*, each with its own photos and split, and records the results. The
# verdicts come from that record, by [one rule](../reference/claims.ipynb#how-a-verdict-is-reached).

# %% tags=["remove-input"]
claims.show(CLAIMS, study, "eleven-features")

# %% [markdown]
# A forest is a blunt judge for this task. It predicts in steps, so it is limited by the gaps
# between 63 samples, and cannot profit from a feature that only makes a small correction to
# another, as the saturation does for concentration. A smooth model can. For that reason `MRABCNN`
# keeps at least six features, as many as there are for colour, and we call those the *chosen*
# features.
#
# ## Which features?
#
# The left panel gives the importances in the forest on all fifteen. Features that carry the same
# information share the credit, so a small bar does not prove a feature useless. The right panel
# gives the order of elimination in every seed, where rank 1 is the last feature standing. The two
# need not agree, since the credit is shared out anew after each elimination.

# %% tags=["hide-input"]
rankings = selections(study, "ranking")
ranks = pd.DataFrame([{name: k for k, name in enumerate(names, 1)} for names in rankings])
order = ranks.mean().sort_values().index
tints = [BLUE if name in COLOUR else ORANGE if name in TEXTURE else GREY for name in order]
_, (left, right) = plt.subplots(1, 2, figsize=(7, 4.3), sharey=True)
left.barh(order, found.importances[order], color=tints)
left.set(xscale="log", xlabel="Importance, this seed", ylim=(len(order) - 0.5, -0.5))
for row, (name, tint) in enumerate(zip(order, tints, strict=True)):
    right.scatter(ranks[name], [row] * len(ranks), color=tint, alpha=0.3, linewidths=0)
right.scatter(
    range(1, 12), order.get_indexer(photos.ELEVEN), marker="x", color=INK, label="published"
)
right.set(xlabel="Rank, every seed", xticks=range(1, 16, 2))
right.legend(loc="lower center", bbox_to_anchor=(0.5, 1))
kit.figure(
    "Simulated importances and ranks of colour (blue), texture (orange) and stage (grey), with the "
    "ranks that §5.1.2 of the paper lists.",
    "Bars and dots for fifteen features. Colour and stage lead, and the texture features trail.",
)

# %% [markdown]
# The virtual bench has a hand in this. Its liquid is clear and even, so its only texture comes from
# bubbles, glare and noise, none of which depends on the content. If real solutions have a texture
# that does, the bench cannot show it. One claim does not depend on that: that the search always
# gives the same answer.

# %% tags=["remove-input"]
claims.show(CLAIMS, study, "which-features", "stage-is-first", "no-randomness")

# %% [markdown]
# ## Do the mixed features help?
#
# The paper tries three sets of features on four models:
#
# - BP, for back-propagation, is a neural network with one hidden layer.
# - SVM, a support vector machine, reads a sample from the training samples that resemble it.
# - GBDT, gradient-boosted decision trees, adds up many small trees.
# - ELM, an extreme learning machine, is a network whose hidden layer is random and never trained.
#
# Their settings were "adjusted to their best", so we search a small grid for each, by
# cross-validation on the training rows. Here is the SVM on the chosen features. A simulation can
# afford more than 15 test photos, so it is scored on {glue:text}`new_photos` new ones.

# %%
from sklearn.model_selection import GridSearchCV

chosen = data.selection.chosen
search = GridSearchCV(*photos.GRIDS["SVM"], scoring="neg_mean_squared_error", cv=3)
svm = standardised(search).fit(train[chosen], train.nd_percent)
error = rmse(data.new.nd_percent, svm.predict(data.new[chosen]))

# %% [markdown]
# Its RMSE, the root of its mean squared error, is {glue:text}`error:.2f` points of Nd %. The record
# has all four models on the paper's three sets, and on the chosen features. Compare the sets within
# one model.

# %% tags=["hide-input"]
sets = {"HSV": "HSV", "HSV + YUV": "HSV + YUV", "eleven": "the paper's eleven", "chosen": "chosen"}
_, axes = plt.subplots(2, 2, figsize=(7, 4.2), sharex=True, sharey=True)
by_model = {}
for ax, model in zip(axes.flat, FOUR_MODELS, strict=True):
    scores = study.scores("RMSE", [f"{model}, {name}" for name in sets])
    by_model[model] = scores.set_axis(sets.values(), axis=1)
    seeds.dots(by_model[model], "RMSE, points of Nd %", ax)
    ax.set_title(model)
    ax.label_outer()
ax.set_xlim(0, 1.05 * max(scores.max(axis=None) for scores in by_model.values()))
kit.figure(
    "Four models on four sets of features: a dot for each seed, a bar at their mean. Simulated.",
    "Four panels of dots. In each, the chosen features lie furthest to the left.",
)

# %% [markdown]
# Here are the means beside the paper's. The two come from different photos, so compare the patterns
# and not the levels.

# %% tags=["hide-input"]
published = TABLE_1.RMSE.rename({"mixed": sets["eleven"]})
ours = pd.concat({model: seeds.spread(scores, 2) for model, scores in by_model.items()})
kit.table(
    pd.DataFrame({"published": published.reindex(ours.index), "simulated": ours}),
    "RMSE in points: Table 1 of the paper (one split), and our mean ± standard deviation.",
    "{:.2f}",
)
claims.show(CLAIMS, study, "mixed-features", "yuv-helps")

# %% tags=["remove-cell"]
if not quick:
    study.check("SVM, chosen", seed, error)
overall = {name: by_feature_set(study, name).mean() for name in sets}
assert all(scores.mean().idxmin() == "chosen" for scores in by_model.values())
assert overall["eleven"] > 1.1 * overall["chosen"]
assert selections(study, "chosen").map(lambda names: "stage" in names).all()
assert selections(study, "chosen").map(set(TEXTURE).isdisjoint).mean() > 0.5
assert ranks[TEXTURE].mean().min() > ranks[["V", "h", "U", "s", "stage"]].mean().max()
kit.glue(
    repeats=len(ranks),
    new_photos=photos.NEW_PHOTOS,
    typical_best=1 + selections(study, "scores").map(np.argmax).median(),
    one_feature=found.scores.loc[1].mean(),
    error=error,
    eleven=overall["eleven"],
    chosen=overall["chosen"],
)

# %% [markdown]
# Averaged over the models, the paper's eleven give an RMSE of {glue:text}`eleven:.2f` points here,
# and the chosen features {glue:text}`chosen:.2f`. That is no support for the paper's mix: what the
# chosen features add to the colour is the stage, and usually no texture. [The last chapter on this
# paper](ablations.ipynb) shows what relying on the stage costs.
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

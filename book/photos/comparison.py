# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Five models compared
#
# Is MRAB-CNN the best reader of these features, and is it good enough for a plant? The paper
# {cite:p}`mrabcnn` says yes to both, from one test set of about 15 samples. We repeat its
# comparison {glue:text}`repeats` times on simulated photos, with its rivals tuned, and add two
# more. The lowest mean error (RMSE) is that of {glue:text}`winner`, at {glue:text}`winner_rmse:.2f`
# points of Nd %. MRAB-CNN's is {glue:text}`network:.2f`.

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
from sklearn.model_selection import GridSearchCV

from book.kit import claims, seeds
from reelib.metrics import rmse
from reelib.papers.baselines import LSSVM
from reelib.plots import COLORS, INK
from studies import photos
from studies.photo_claims import CLAIMS, RELATIVE_LIMIT, RIVALS, TABLE_2
from studies.rivals import standardised

study = photos.STUDY.rerun(rerun, scheduler)

# %% [markdown]
# ## The rivals
#
# **GA-ELM** starts from an extreme learning machine: a network with one hidden layer, whose
# weights are random, so that only a linear regression on their outputs is left to solve. A genetic
# algorithm then breeds 20 such layers for 100 generations, by mixing and mutating the better ones,
# and keeps the one that fits best.
#
# **LSSVM**, the least-squares support vector machine, writes the reading as a sum of bumps, one on
# each training sample $x_i$:
#
# $$
# \hat y(x) = b + \sum_i a_i \exp(-\gamma \lVert x - x_i \rVert^2).
# $$
#
# Here $\gamma$ sets the width of the bumps. The weights $a_i$ and the offset $b$ solve one linear
# system, in which a penalty $C$ trades a close fit against a smooth one.
#
# **XGBoost** adds up small regression trees, each fitted to what the earlier ones left unexplained.
#
# The paper tuned these three for its own photos, and prints the settings. It would be unfair to
# copy them, so we tune each again, by cross-validation on the training rows. Here is LSSVM, on one
# seed's 63 training photos and the [features chosen](selection.ipynb) from them.

# %%
data = photos.split(seed, new_photos=5 if quick else photos.NEW_PHOTOS)
chosen = data.selection.chosen
_, grid = photos.GRIDS["LSSVM"]
search = GridSearchCV(LSSVM(), grid, scoring="neg_mean_squared_error", cv=3)
model = standardised(search).fit(data.train[chosen], data.train.nd_percent)
assays, readings = data.new.nd_percent, model.predict(data.new[chosen])

# %% [markdown]
# On {glue:text}`new_photos` new photos its RMSE is {glue:text}`error:.2f` points. `make studies`
# does the same for every model and seed, and records the scores. Within a seed all models see the
# same photos and features, and none may improve its score by refusing a photo.
#
# We add two models that a chemist would try today. **PLS**, partial least squares, is the usual
# calibration in spectroscopy: a straight-line fit to a few combinations of the features. A
# **Gaussian process** draws a smooth surface through the samples, and learns from them how quickly
# it may bend along each feature. The last two are [the networks](network.ipynb), without and with
# the global residual.

# %%
models = [*RIVALS, "PLS", "Gaussian process", "RAB-CNN", "MRAB-CNN"]
scores = study.scores("RMSE", models)

# %% [markdown]
# ## The ranking
#
# Each dot is a seed. Where two rows of dots overlap widely, one experiment could have put either
# model first.

# %% tags=["hide-input"]
seeds.dots(scores, "RMSE on new photos, points of Nd %")
kit.figure(
    "Seven models: a dot for each seed, and a bar at their mean. Simulated.",
    "A row of dots for each of seven models. Those of PLS and XGBoost lie to the right, and the "
    "others overlap.",
)

# %% [markdown]
# The paper has three more measures. With $y_i$ the assay and $\hat y_i$ the reading, a sample's
# *relative error* is $|y_i - \hat y_i| / y_i$, in per cent. MeanRE is its mean, and MaxRE its
# largest value. The third, $R^2$, ranks models just as the RMSE does. The photos differ from the
# paper's, so compare the order of the models and not the levels.

# %% tags=["hide-input"]
table = pd.DataFrame(
    {name: study.scores(name, models).mean() for name in ("RMSE", "MeanRE", "MaxRE")}
)
table.insert(0, "published RMSE", TABLE_2.RMSE)
kit.table(
    table.rename_axis(None),
    "Table 2 of the paper, and our simulated means over the seeds. RMSE is in points of Nd %, and "
    "relative errors in per cent.",
    {"published RMSE": "{:.2f}", "RMSE": "{:.2f}", "MeanRE": "{:.1f}", "MaxRE": "{:.0f}"},
)

# %% [markdown]
# Trees predict in steps, and PLS in straight lines. The content is a smooth, curved function of the
# colour, which suits the other five. Each verdict follows [one
# rule](../reference/claims.ipynb#how-a-verdict-is-reached). *Undecided* does not mean equal: the
# range in brackets says how large a difference may remain.

# %% tags=["remove-input"]
ranking = ["below-ga-elm", "beats-lssvm", "beats-xgboost", "global-residual"]
claims.show(CLAIMS, study, *ranking, "rab-cnn-beats-the-rest", "relative-errors")

# %% [markdown]
# ## Other settings, other features
#
# Two choices of ours could have tilted the contest: tuning the rivals, and choosing the features
# anew. The table undoes each in turn.

# %% tags=["hide-input"]
variants = pd.DataFrame({"as above": scores.mean()})
for label, arms, suffix in (
    ("printed settings", RIVALS, "as printed"),
    ("the paper's eleven", models, "eleven"),
):
    means = study.scores("RMSE", [f"{arm}, {suffix}" for arm in arms]).mean()
    variants[label] = means.set_axis(arms)
kit.table(variants.rename_axis(None), "Mean RMSE in points over the seeds. Simulated.", "{:.2f}")

# %% [markdown]
# The printed settings cost XGBoost most, since they put at least 8 of the 63 samples on every step.
# On the paper's eleven features the lowest error is that of {glue:text}`eleven_winner`. Several of
# the eleven carry only noise on our bench, so that column shows how well a model ignores a useless
# feature.
# The Gaussian process hardly suffers. And here the global residual matters: without it the
# network's error is {glue:text}`without_residual:.1f` times as large.
#
# ## The 5% limit
#
# According to the paper, plants require a relative error below 5%. At 99% Nd that allows an error
# of almost 5 points, which is no test at all for a plant that sells 99.9% purity. At 5% Nd it
# allows a quarter of a point. Look at where the readings of our LSSVM cross the limit.

# %% tags=["hide-input"]
relative = 100 * np.abs(readings / assays - 1)
ax = plt.subplots(figsize=(6, 3.1))[1]
ax.scatter(assays, relative, s=16, color=COLORS["LSSVM"])
ax.axhline(RELATIVE_LIMIT, color=INK, linestyle="--", linewidth=1, label="5% limit")
ax.set(xlabel="Assayed, Nd %", ylabel="Relative error, %")
ax.legend()
kit.figure(
    "Relative error of each new photo, for one seed. Simulated.",
    "Dots of relative error against content. They pass the dashed limit mostly at low Nd.",
)

# %% [markdown]
# The failures gather at low Nd, where an ordinary error in points is a large share of the content.
# So whether a test set passes depends on how many Pr-rich samples it happens to hold, and on how
# noisy the bench is. We set both, and therefore give no verdict. Two more claims rest on data that
# we do not have. Speed is no obstacle: drawing the sample takes far longer than reading it.

# %% tags=["remove-input"]
claims.show(CLAIMS, study, "five-per-cent", "plant-accuracy", "earlier-studies", "real-time")

# %% tags=["remove-cell"]
if not quick:
    study.check("LSSVM", seed, rmse(assays, readings))
    assert assays[relative > RELATIVE_LIMIT].median() < 30
assert set(scores.mean().nlargest(2).index) == {"PLS", "XGBoost"}
assert (variants["printed settings"] / variants["as above"]).idxmax() == "XGBoost"
eleven = variants["the paper's eleven"]
assert eleven["Gaussian process"] < 1.1 * scores["Gaussian process"].mean()
kit.glue(
    without_residual=eleven["RAB-CNN"] / eleven["MRAB-CNN"],
    repeats=len(scores),
    new_photos=photos.NEW_PHOTOS,
    error=rmse(assays, readings),
    winner=scores.mean().idxmin().replace("Gauss", "the Gauss"),
    winner_rmse=scores.mean().min(),
    network=scores["MRAB-CNN"].mean(),
    eleven_winner=variants["the paper's eleven"].idxmin().replace("Gauss", "the Gauss"),
)

# %% [markdown]
# ## Takeaway
#
# - One test set of 15 cannot rank models whose errors are this close. Repeat the split, and look at
#   the spread.
# - Models that solve one linear system are serious rivals to the network. Fit them first.
# - The 5% limit is a test of the Pr-rich samples. Report errors by range of content.
#
# ## Exercises
#
# **1.** Genetic algorithms usually cross often and mutate rarely, so the paper's rates of 0.01 and
# 0.7 look swapped. Swap them. Does it matter? Does the breeding help at all?

# %% tags=["hide-cell"]
from reelib.papers.baselines import GAELM

rates = {
    "as printed": {},
    "swapped": {"crossover": 0.7, "mutation": 0.01},
    "no breeding": {"generations": 0},
}
errors = pd.DataFrame(index=range(2 if quick else 10), columns=list(rates), dtype=float)
for start in errors.index:
    for name, settings in rates.items():
        bred = standardised(GAELM(random_state=start, **settings))
        bred.fit(data.train[chosen], data.train.nd_percent)
        errors.loc[start, name] = rmse(assays, bred.predict(data.new[chosen]))
kit.say(
    f"On these photos, swapping the rates changes the RMSE by "
    f"{errors['swapped'].mean() / errors['as printed'].mean() - 1:+.0%}, and leaving out the "
    f"breeding by {errors['no breeding'].mean() / errors['as printed'].mean() - 1:+.0%}."
)
kit.table(seeds.spread(errors, 2).to_frame("RMSE"), "In points, over random starts. Simulated.")

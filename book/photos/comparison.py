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
# comparison {glue:text}`repeats` times on simulated photos. The lowest mean RMSE is that of
# {glue:text}`winner`, at {glue:text}`winner_rmse:.2f` points. MRAB-CNN keeps all 15 readings within
# the plants' 5% limit in {glue:text}`passes` of the {glue:text}`repeats` repeats.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
epochs = 350
repeats = 20  # each has 78 new photos and its own split
scheduler = ""  # the address of a Dask scheduler, to run the sweep there

# %% tags=["hide-input"]
from book import kit

kit.start()

import tempfile
import timeit
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from xgboost import XGBRegressor

import reelib
from book.kit import claims, photos, samples, verdicts
from reelib.papers.baselines import GAELM, LSSVM
from reelib.plots import COLORS, INK

if quick:
    epochs, repeats = 3, 2

# %% [markdown]
# ## The rivals
#
# **GA-ELM** starts from an extreme learning machine: one hidden layer of 25 sigmoid units whose
# weights are random, so that only a linear regression on their outputs is left to solve. A genetic
# algorithm then breeds 20 such layers for 100 generations, and keeps the one that fits best.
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
# All three take the settings printed in the paper. Those were tuned for its data and not for ours,
# as were the networks'.

# %%
trees = {"n_estimators": 84, "learning_rate": 0.205, "max_depth": 15, "min_child_weight": 8}
rivals = {
    "GA-ELM": GAELM(n_hidden=25, population=20, generations=100, crossover=0.01, mutation=0.7),
    "LSSVM": LSSVM(C=70, gamma=0.11),
    "XGBoost": XGBRegressor(**trees, reg_lambda=3.31, n_jobs=1),
}

# %% [markdown]
# Each repeat takes 78 new photos, holds out 19%, and [chooses the features](selection.ipynb) on
# the rest. All five models see the same rows and the same features. The other two are [the
# networks](network.ipynb), with and without the global residual.

# %%
splits = [photos.split(seed) for seed in range(repeats)]
settings = {"RAB-CNN": {"epochs": epochs, "global_residual": False}, "MRAB-CNN": {"epochs": epochs}}
networks = photos.fit_networks(settings, splits, scheduler)

# %% [markdown]
# Every model reads every test photo: none may improve its score by refusing one.

# %%
readings = {name: [photos.read(rival, split) for split in splits] for name, rival in rivals.items()}
for name, models in networks.items():
    readings[name] = [m.predict(split.test) for m, split in zip(models, splits, strict=True)]
runs = pd.DataFrame(
    {"model": name, "seed": seed, **photos.score(split.test, readings[name][seed])}
    for name in readings
    for seed, split in enumerate(splits)
)

# %% [markdown]
# ## One split, as in the paper
#
# The first repeat is the paper's experiment: 63 samples to fit and 15 to test. The photos differ
# from the paper's, so compare the order of the models and not the levels.

# %% tags=["hide-input"]
table2 = pd.read_csv(kit.DATA / "published" / "mrab-cnn-table2.csv", index_col="model")
single = runs[runs.seed == 0].set_index("model")[photos.MEASURES]
single = single.round({"MeanRE": 2, "MaxRE": 2, "RMSE": 2, "R2": 4}).astype(str)
kit.table(
    photos.beside(table2, single.rename(columns={"R2": "R²"})),
    "Table 2 of the paper (published) and our first split (simulated). Relative errors are in per "
    "cent, and RMSE in points of Nd %.",
)

# %% [markdown]
# According to the paper, plants require a relative error below 5%. The figure gives each test
# sample's, in order of content. Look at where the large errors fall.

# %% tags=["hide-input"]
assays = splits[0].test.nd_percent.to_numpy()
order, ax = assays.argsort(), plt.subplots()[1]
for (name, values), marker in zip(readings.items(), "^svDo", strict=True):
    relative = 100 * np.abs(values[0] / assays - 1)
    ax.plot(relative[order], marker=marker, markersize=4, lw=1, color=COLORS[name], label=name)
ax.axhline(5, color=INK, linestyle="--", linewidth=1, label="5% limit")
ax.set_xticks(range(len(order)), [f"{value:.0f}" for value in assays[order]])
ax.set_yscale("symlog", linthresh=5, linscale=1.5)
ax.set_yticks([0, 1, 2, 3, 4, 5, 10, 20, 50], ["0", "1", "2", "3", "4", "5", "10", "20", "50"])
ax.set(xlabel="Test samples, by assayed Nd %", ylabel="Relative error, %")
ax.set_ylim(0, 1.3 * ax.get_ylim()[1])
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
kit.figure(
    "Relative error of each simulated test sample in the first split; the scale is "
    "logarithmic above "
    "the limit. After Fig. 10 of the paper.",
    "Five lines across fifteen samples, highest at low Nd, with a dashed line at five per cent.",
)

# %% [markdown]
# ## Many splits
#
# One split gives one order. In the next figure each dot is a repeat. Where two rows of dots overlap
# widely, a single split could have put either model first.

# %%
rmse = runs.pivot(index="seed", columns="model", values="RMSE")[list(readings)]
photos.dots(rmse, "Test RMSE, points of Nd %")
kit.figure(
    "Test RMSE in each simulated repeat, with a bar at the mean.",
    "A row of dots for each of five models. XGBoost's lie far to the right, and the "
    "others overlap.",
)

# %% [markdown]
# The table adds the other measures, and counts how often each model had the lowest RMSE.

# %% tags=["hide-input"]
firsts = rmse.idxmin(axis=1).value_counts().reindex(rmse.columns, fill_value=0)
kit.table(
    photos.summary(runs, "model").assign(**{"times first": firsts}),
    "Mean ± standard deviation over the simulated repeats. Relative errors are in per "
    "cent, and RMSE "
    "in points of Nd %.",
)

# %% [markdown]
# XGBoost's place has a plain cause. Trees predict in steps, and the paper's `min_child_weight` of 8
# puts at least 8 of the 63 samples on every step. The content is a smooth function of the colour,
# which suits the other four.
#
# Each verdict below comes from a paired t-test over the repeats, at the 5% level. *Within noise*
# does not mean equal: [the next chapter](ablations.ipynb) resolves smaller gaps with more photos.

# %% tags=["remove-input"]
for rival in rmse.columns.drop("MRAB-CNN"):
    claims.record(
        photos.PAPER,
        f"MRAB-CNN has a lower RMSE than {rival}",
        f"{table2.RMSE['MRAB-CNN']:.2f} against {table2.RMSE[rival]:.2f} points",
        f"{rmse['MRAB-CNN'].mean():.2f} against {rmse[rival].mean():.2f}",
        claims.lower(rmse["MRAB-CNN"], rmse[rival]),
    )
wide = runs.assign(R2=-runs.R2).pivot(index="seed", columns="model")
leaders = {name: wide[name].mean().idxmin() for name in photos.MEASURES}
claims.record(
    photos.PAPER,
    "MRAB-CNN is best by all four measures",
    "first in every column of Table 2",
    "first on average: " + ", ".join(f"{model} ({name})" for name, model in leaders.items()),
    verdicts.together([verdicts.lowest(wide[name], "MRAB-CNN") for name in photos.MEASURES]),
)
claims.record(
    photos.PAPER,
    "MRAB-CNN's RMSE is 44.3% below GA-ELM's",
    "a ratio of 0.557",
    f"a ratio of {rmse['MRAB-CNN'].mean() / rmse['GA-ELM'].mean():.2f}",
    claims.lower(rmse["MRAB-CNN"], 0.557 * rmse["GA-ELM"]),
)
best_rival = rmse[list(rivals)].mean().idxmin()
claims.record(
    photos.PAPER,
    "RAB-CNN beats GA-ELM, LSSVM and XGBoost",
    "RMSE 0.73 against 0.80 for GA-ELM, though behind it on MeanRE and behind XGBoost on MaxRE",
    f"{rmse['RAB-CNN'].mean():.2f} against {rmse[best_rival].mean():.2f} for {best_rival}",
    verdicts.lowest(rmse.drop(columns="MRAB-CNN"), "RAB-CNN"),
)

# %% [markdown]
# ## The 5% limit
#
# The limit is relative. At 99% Nd it allows an error of almost 5 points, which is no test at all
# for a plant that sells 99.9% purity. At 5% Nd it allows a quarter of a point. So we pool
# MRAB-CNN's readings from all the repeats, and sort them by content.

# %%
pooled = pd.concat(split.test[["nd_percent"]] for split in splits)
pooled["error"] = np.concatenate(readings["MRAB-CNN"]) - pooled.nd_percent
pooled["inside"] = pooled.error.abs() <= 0.05 * pooled.nd_percent
bands = pd.cut(pooled.nd_percent, [0, 20, 50, 90, 100], labels=["5–20", "20–50", "50–90", "90–100"])
by_band = pooled.groupby(bands.rename("Nd %")).agg(
    readings=("error", "size"),
    RMSE=("error", lambda error: np.sqrt(np.mean(error**2))),
    within=("inside", "mean"),
)
caption = (
    "MRAB-CNN's simulated readings by content: RMSE in points, and the share within the limit."
)
kit.table(by_band, caption, {"RMSE": "{:.2f}", "within": "{:.0%}"})

# %% [markdown]
# The failures gather at low Nd, where an ordinary error in points is a large share of the content.
# Whether a test set passes thus depends on how many Pr-rich samples it happens to hold.

# %% tags=["remove-input"]
largest = wide.MaxRE["MRAB-CNN"]
passes = int((largest <= 5).sum())
claims.record(
    photos.PAPER,
    "Every reading is within the plants' 5% relative error",
    "largest error 2.6%, on one split",
    f"true in {passes} of {repeats} splits; the largest error has a median of "
    f"{largest.median():.1f}%",
    claims.holds(passes >= 0.95 * repeats),
)
assert quick or by_band.within.iloc[0] < by_band.within.iloc[-1] - 0.1
assert quick or rmse[["GA-ELM", "LSSVM"]].mean().max() < 1.4 * rmse["MRAB-CNN"].mean()
assert quick or rmse.XGBoost.mean() > 1.5 * rmse.drop(columns="XGBoost").mean().max()

# %% [markdown]
# ## Size and speed
#
# The paper gives the model's size as 3.3 MB and calls it fit for real time, without a timing. We
# save a model, and time one reading from the image file on.

# %%
model, photo = networks["MRAB-CNN"][0], samples.photographed(1, seed=repeats)
with tempfile.TemporaryDirectory() as folder:
    reelib.save(model, Path(folder) / "model.reelib")
    megabytes = (Path(folder) / "model.reelib").stat().st_size / 1e6
seconds = min(timeit.repeat(lambda: model.predict(photo), number=1, repeat=20))

# %% tags=["remove-input"]
claims.record(
    photos.PAPER,
    "The model takes no more than 3.3 MB",
    "3.3 MB",
    f"{megabytes:.2f} MB for {photos.count_weights(model):,} weights, without the "
    "optimiser's state",
    claims.holds(megabytes <= 3.3),
)
claims.record(
    photos.PAPER,
    "A reading is fast enough for real time",
    "no time is given",
    f"{1000 * seconds:.0f} ms from file to reading, measured while building this page; we "
    "ask for 1 s",
    claims.holds(seconds < 1),
)

# %% [markdown]
# Any of the five is fast enough: drawing the sample takes far longer than reading it. Two more
# claims rest on data that we do not have.

# %% tags=["remove-input"]
claims.record(
    photos.PAPER,
    "MRAB-CNN reads plant samples with an RMSE of 0.44 points",
    "0.4441, on photos that were not released",
    f"{rmse['MRAB-CNN'].mean():.2f} on simulated photos, a level that the bench's noise sets",
    claims.NOT_TESTABLE,
)
claims.record(
    photos.PAPER,
    "MRAB-CNN beats three earlier studies",
    "RMSE 0.4441 against 1.7062, 0.6358 and 1.1480",
    "each figure comes from its own study's data",
    claims.NOT_TESTABLE,
)
kit.glue(repeats=repeats, passes=passes, winner=rmse.mean().idxmin(), winner_rmse=rmse.mean().min())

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
variants = {"swapped": GAELM(crossover=0.7, mutation=0.01), "no breeding": GAELM(generations=0)}
scores = {
    name: [photos.score(split.test, photos.read(variant, split)).RMSE for split in splits]
    for name, variant in variants.items()
}
scores = pd.DataFrame({"as printed": rmse["GA-ELM"]} | scores).agg(["mean", "std"]).T
kit.table(scores, "GA-ELM's test RMSE in points, over the simulated repeats.", "{:.2f}")

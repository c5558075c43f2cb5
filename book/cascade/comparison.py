# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Six models compared
#
# Is SAE-MBDFFN better than simpler models? {cite:t}`xu2024` compare six, and find that each added
# idea lowers the error: depth, then pretraining, then branches, then fusion. We repeat the
# comparison on the virtual plant, {glue:text}`seeds` times over. The lowest error is that of
# {glue:text}`winner`, and {glue:text}`held` of the five steps in the published ranking are
# reproduced.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
epochs = 300
seeds = 6  # each draws its own data set and its own first weights
scheduler = ""  # the address of a Dask scheduler, to run the sweep there

# %% tags=["hide-input"]
from book import kit

kit.start()

from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from book.kit import claims, verdicts
from reelib.cascade import SAEMBDFFN, VirtualPlant, simulate
from reelib.metrics import errors, rmse
from reelib.papers.sae_mbdffn import NETWORKS
from reelib.plots import COLORS
from reelib.sweep import sweep

if quick:
    epochs, seeds = 2, 2

# %% [markdown]
# ## The six
#
# The first is support vector regression (SVR), a kernel method. The other five are networks, and
# each adds something to the one before, except that MBDNN goes without pretraining.
#
# | model | hidden layers | branches | pretraining | input fusion, short connections |
# |---|---|---|---|---|
# | SVR | | | | |
# | BPNN | 1 | | | |
# | DNN | 5 | | | |
# | SAE-DNN | 5 | | yes | |
# | MBDNN | 5 | yes | | |
# | SAE-MBDFFN | 5 | yes | yes | yes |
#
# All five networks are settings of [one estimator](network.ipynb), listed in `NETWORKS`. They share
# the width of 64, the optimiser and the number of epochs. The paper gives dropout to the last two,
# and is silent on the others. We leave it out of those, since it raised their errors on training
# folds.
#
# The paper reports one run on one split. A ranking from one run can be luck, in the rows or in the
# first weights, so each of our seeds draws both afresh. Within a seed, all six models see the same
# rows.

# %%
plant = VirtualPlant()
datasets = [plant.paper_data(seed) for seed in range(seeds)]

# %% [markdown]
# Of SVR, the paper says only that its kernel is a radial basis function. Its other settings matter
# a great deal, so we search for them on one split of the first training set.

# %%
svr = make_pipeline(StandardScaler(), MultiOutputRegressor(SVR()))
grid = {"C": [0.3, 3], "gamma": [0.01, 0.03, 0.1], "epsilon": [0.005]}
grid = {f"multioutputregressor__estimator__{k}": v[:1] if quick else v for k, v in grid.items()}
split = ShuffleSplit(1, test_size=0.2, random_state=0)
search = GridSearchCV(svr, grid, scoring="neg_root_mean_squared_error", cv=split, refit=False)
svr = svr.set_params(**search.fit(datasets[0].X_train, datasets[0].y_train).best_params_)

# %% [markdown]
# A trial fits one model to one data set, and predicts its test rows. The networks keep their
# fractions between 0 and 1, so SVR's are clipped too.


# %%
def trial(name: str, seed: int) -> np.ndarray:
    X, y, X_test, _, unlabelled = datasets[seed]
    if name == "SVR":
        return svr.fit(X, y).predict(X_test).clip(0, 1)
    model = SAEMBDFFN(epochs=epochs, random_state=seed, refuse=False, **NETWORKS[name])
    return model.fit(X, y, unlabelled).predict(X_test)


models = ["SVR", *NETWORKS]
results = sweep(trial, [{"name": name} for name in models], range(seeds), scheduler)
predictions = dict(zip(models, results, strict=True))

# %% [markdown]
# ## By stage and phase
#
# The paper scores each output by three measures (its eqs. 9 to 11). With $y_i$ the true fraction in
# test row $i$, $\hat y_i$ the prediction and $\bar y$ the mean of the $n$ true values,
#
# $$
# \text{MAE} = \frac1n \sum_i |y_i - \hat y_i|, \qquad
# \text{RMSE} = \sqrt{\frac1n \sum_i (y_i - \hat y_i)^2},
# $$
#
# $$
# R^2 = 1 - \frac{\sum_i (y_i - \hat y_i)^2}{\sum_i (y_i - \bar y)^2}.
# $$
#
# The mean absolute error (MAE) is the typical miss, and RMSE gives more weight to the large ones.
# $R^2$ is 1 for a perfect model and 0 for one that always answers the mean.

# %%
scores = {
    (name, seed): errors(datasets[seed].y_test, predicted)[["MAE", "RMSE", "R2"]]
    for name in models
    for seed, predicted in enumerate(predictions[name])
}
scores = pd.concat(scores, names=["model", "seed", "output"]).reset_index()
scores[["phase", "stage"]] = scores.output.str.split("_", expand=True)

# %% [markdown]
# The scales are logarithmic, so equal gaps are equal ratios. The last row shows $1 - R^2$, so that
# lower is better in every panel. Look for lines that cross: there the ranking depends on the stage.

# %% tags=["hide-input"]
scores["1 − R²"] = 1 - scores.R2
_, axes = plt.subplots(3, 2, figsize=(7, 7.6), sharex=True, sharey="row")
for pair, measure in zip(axes, ("MAE", "RMSE", "1 − R²"), strict=True):
    for ax, phase in zip(pair, ("organic", "aqueous"), strict=True):
        for k, name in enumerate(models):
            runs = scores[(scores.phase == phase) & (scores.model == name)]
            runs = runs.groupby("stage")[measure]
            stages = runs.mean().index.astype(int) + 0.25 * (k - 2.5)
            look = {"marker": "osv^Do"[k], "ms": 4, "color": COLORS[name], "label": name}
            ax.errorbar(stages, runs.mean(), runs.std(), elinewidth=0.8, **look)
        ax.set(yscale="log", xticks=[15, 25, 30, 35, 45], xlabel="Stage")
        ax.set_ylabel(measure + (", mole fraction" if "E" in measure else ""))
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if "E" in measure else (1,)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
        ax.label_outer()
axes[0, 0].set_title("Organic phase")
axes[0, 1].set_title("Aqueous phase")
plt.gcf().legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
kit.figure(
    "Test errors of the six models: mean and standard deviation over seeds. Simulated; after "
    "Fig. 9 of the paper.",
    "Six panels of error against stage, for three measures and two phases, with a line for each "
    "model. SVR and BPNN lie highest.",
)

# %% [markdown]
# The paper says that SAE-MBDFFN is best by all three measures, in both phases, at every stage. That
# is 30 contests, each against five rivals.

# %% tags=["hide-input"]
contests = [
    runs.pivot(index="seed", columns="model", values=measure)
    for _, runs in scores.groupby("output")
    for measure in ("MAE", "RMSE", "1 − R²")
]
outcomes = [verdicts.lowest(contest, "SAE-MBDFFN") for contest in contests]
claims.record(
    "SAE-MBDFFN",
    "SAE-MBDFFN is best by every measure, at every stage, in both phases",
    "30 of 30 (Fig. 9)",
    f"best on average in {sum(c.mean().idxmin() == 'SAE-MBDFFN' for c in contests)} of 30, and "
    f"beyond noise in {outcomes.count(claims.REPRODUCED)}",
    verdicts.together(outcomes),
)

# %% [markdown]
# ## The ranking
#
# Averaging over the five stages gives the paper's Table 3. Its numbers come from another plant, so
# compare the order of the rows, and the ratios between them, more than the values.

# %% tags=["hide-input"]
published = pd.read_csv(kit.DATA / "published/sae-mbdffn-table3.csv", index_col=["phase", "model"])
by_seed = scores.groupby(["phase", "model", "seed"])[["MAE", "RMSE", "R2"]].mean()
summary = by_seed.groupby(["phase", "model"]).agg(lambda v: f"{v.mean():.4f} ± {v.std():.4f}")
beside = pd.concat({"published": published, "simulated": summary}, axis=1).swaplevel(axis=1)
for phase in ("organic", "aqueous"):
    kit.table(
        beside.loc[phase]
        .loc[models, ["MAE", "RMSE", "R2"]]
        .rename(columns={"R2": "R²"})
        .rename_axis(None),
        f"The {phase} phase, averaged over five stages: Table 3 of the paper, beside our mean ± "
        "standard deviation over seeds.",
        "{:.4f}",
    )

# %% [markdown]
# We judge each step of the published ranking by the RMSE over all ten outputs, pairing the two
# models seed by seed. The first step is slight even in the paper, where BPNN beats SVR in the
# organic phase and loses to it in the aqueous.

# %% tags=["hide-input"]
ours = scores.pivot_table("RMSE", "seed", "model")
theirs = published.RMSE.groupby("model").mean()
steps = {}
for worse, better in pairwise(models):
    steps[better] = claims.lower(ours[better], ours[worse])
    claims.record(
        "SAE-MBDFFN",
        f"{better} has a lower RMSE than {worse}",
        f"{theirs[better]:.4f} against {theirs[worse]:.4f} (Table 3)",
        f"{ours[better].mean():.4f} against {ours[worse].mean():.4f}, lower in "
        f"{(ours[better] < ours[worse]).sum()} of {seeds} seeds",
        steps[better],
    )
shallow = [claims.lower(ours[a], ours[b]) for a in models[2:] for b in models[:2]]
claims.record(
    "SAE-MBDFFN",
    "The two shallow models, SVR and BPNN, are the worst",
    "RMSE rises in the order " + ", ".join(theirs.sort_values().index),
    ", ".join(ours.mean().sort_values().index),
    verdicts.together(shallow),
)

# %% tags=["remove-cell"]
ideal = [
    rmse(data.y_test, simulate(data.X_test).table(data.y_test.columns, plant.extracted))
    for data in datasets
]
kit.glue(
    ideal=np.mean(ideal),
    network=ours["SAE-MBDFFN"].mean(),
    seeds=seeds,
    winner=ours.mean().idxmin(),
    held=list(steps.values()).count(claims.REPRODUCED),
    branch_gain=1 - ours["MBDNN"].mean() / ours["DNN"].mean(),
    their_branch_gain=1 - theirs["MBDNN"] / theirs["DNN"],
    last_gain=1 - ours["SAE-MBDFFN"].mean() / ours["MBDNN"].mean(),
    their_last_gain=1 - theirs["SAE-MBDFFN"] / theirs["MBDNN"],
)

# %% [markdown]
# From DNN to MBDNN the RMSE falls by {glue:text}`branch_gain:.0%` here, and by
# {glue:text}`their_branch_gain:.0%` in the paper. The last step, from MBDNN to SAE-MBDFFN, gains
# {glue:text}`last_gain:.0%` here and {glue:text}`their_last_gain:.0%` there. That step adds three
# things at once, so this table cannot say which of them works.
# [The next chapter](ablations.ipynb) takes them apart.
#
# One rival is missing from the table. The paper sets aside models built on the cascade's equations
# as inaccurate, and tests none. Here `simulate`, with nothing fitted and no assays at all, has an
# RMSE of {glue:text}`ideal:.4f`, and SAE-MBDFFN has {glue:text}`network:.4f`. The virtual plant is
# close to the theory and its inputs are exact, so that contest could go differently on a real
# plant.
#
# ## Stage 30 in detail
#
# An operator is hurt by the occasional large miss more than by the average one. The paper looks at
# stage 30, near the feed, and finds large misses in SAE-DNN and MBDNN that SAE-MBDFFN avoids. We
# sort the test rows by their true value, so that the truth is a smooth line and a miss stands out.

# %% tags=["hide-input"]
truth, finalists = datasets[0].y_test, models[3:]
_, axes = plt.subplots(3, 2, figsize=(7, 6), sharex=True, sharey=True)
for pair, name in zip(axes, finalists, strict=True):
    for ax, phase in zip(pair, ("organic", "aqueous"), strict=True):
        j = truth.columns.get_loc(f"{phase}_30")
        order = truth.iloc[:, j].to_numpy().argsort()
        ax.plot(truth.iloc[order, j].to_numpy(), color=COLORS["truth"], linewidth=1)
        ax.plot(predictions[name][0][order, j], ".", color=COLORS[name], markersize=4)
        ax.set(title=f"{name}, {phase}", xlabel="Test row, sorted", ylabel="PrNd fraction")
        ax.label_outer()
kit.figure(
    "Stage 30 in the first seed's test rows: the truth (line) and the predictions (dots). "
    "Simulated; after Fig. 10 of the paper.",
    "Six panels in which predicted dots follow a rising line of true values.",
)

# %% [markdown]
# To put a number on it, take each run's largest miss at stage 30, in either phase.

# %% tags=["hide-input"]
largest = pd.DataFrame(
    {
        name: [
            (predicted - data.y_test).filter(like="_30").abs().max(axis=None)
            for predicted, data in zip(predictions[name], datasets, strict=True)
        ]
        for name in finalists
    }
)
claims.record(
    "SAE-MBDFFN",
    "SAE-MBDFFN's largest miss at stage 30 is smaller than SAE-DNN's and MBDNN's",
    "shown in Fig. 10",
    ", ".join(f"{name} {runs.mean():.3f} ± {runs.std():.3f}" for name, runs in largest.items()),
    verdicts.lowest(largest, "SAE-MBDFFN"),
)

# %% [markdown]
# ## Six profiles
#
# Last, the paper draws six test rows at random, and plots the predicted profile of each. We can add
# what it could not: the true profile at all 60 stages.

# %% tags=["hide-input"]
picked = np.random.default_rng(0).choice(len(truth), 6, replace=False)
profiles = plant.profiles(datasets[0].X_test.iloc[picked])
best = pd.DataFrame(predictions["SAE-MBDFFN"][0], columns=truth.columns)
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
    "SAE-MBDFFN's ten predictions for six random test rows, on the true profiles. Simulated; "
    "after Fig. 11 of the paper.",
    "Six panels, each with two rising profiles and five predicted points lying on each.",
)

# %% [markdown]
# The points follow the profiles. But see where there are no points. The products leave at stages 1
# and 60, and a plant is judged by impurities there of 0.001 or less. The network says nothing about
# those stages, and its error elsewhere is many times that size. Whether that is good enough to run
# the paper's plant, only that plant can show.

# %% tags=["hide-input"]
assert quick or ours["SAE-MBDFFN"].mean() > 0.005
claims.record(
    "SAE-MBDFFN",
    "The network reaches this accuracy on an industrial plant",
    f"RMSE {theirs['SAE-MBDFFN']:.4f} (Table 3)",
    f"{ours['SAE-MBDFFN'].mean():.4f} on the virtual plant; the paper's records are not public",
    claims.NOT_TESTABLE,
)
claims.record(
    "SAE-MBDFFN",
    "Models built on the extraction mechanism are inaccurate",
    "asserted in §1, and not measured",
    f"the ideal cascade's RMSE is {np.mean(ideal):.4f}, on a plant made from the same theory",
    claims.NOT_TESTABLE,
)
claims.record(
    "SAE-MBDFFN",
    "The network's errors are small enough to support decisions in production",
    "asserted from Fig. 11, with no tolerance stated",
    "it predicts neither product's purity",
    claims.NOT_TESTABLE,
)

# %% [markdown]
# ## Takeaway
#
# - On the virtual plant, {glue:text}`winner` has the lowest error of the six, and {glue:text}`held`
#   of the ranking's five steps are reproduced.
# - A ranking depends on the care given to the baselines. Tuning SVR moves it by more than any step
#   of our table, as the second exercise shows.
# - An $R^2$ near 1 is easy to reach when the profile swings from end to end. Read the RMSE, and set
#   it against what the plant needs.
#
# ## Exercises
#
# **1.** Had we run one seed only, how often would we have found exactly the order that the means
# give?

# %% tags=["hide-cell"]
same = (ours.rank(axis=1) == ours.mean().rank()).all(axis=1).sum()
kit.say(f"In {same} of {seeds} seeds.")

# %% [markdown]
# **2.** By default, scikit-learn's SVR ignores errors below `epsilon=0.1`, a tenth of the whole
# range of a fraction. What does it score with its defaults?

# %% tags=["hide-cell"]
X, y, X_test, y_test, _ = datasets[0]
untuned = make_pipeline(StandardScaler(), MultiOutputRegressor(SVR())).fit(X, y)
careless = rmse(y_test, untuned.predict(X_test).clip(0, 1))
assert quick or careless - ours.SVR[0] > ours[models].mean().diff().abs().max()
kit.say(
    f"An RMSE of {careless:.3f}, against "
    f"{ours.SVR[0]:.3f} after the search. A baseline's place in a ranking depends on the care "
    "that it was given."
)

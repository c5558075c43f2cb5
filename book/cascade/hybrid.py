# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The hybrid model
#
# Must a model of a cascade learn everything from assays? No. The balances are known exactly, and
# only the plant's departures from the ideal need learning. On the virtual plant, `HybridCascade`
# predicts the paper's ten outputs with a simulated RMSE of {glue:text}`hybrid:.5f`, where
# SAE-MBDFFN has {glue:text}`network:.3f`: {glue:text}`ratio:.0f` times smaller. It does well from
# 50 rows, carries over to another ore, and gives every stage and element.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
seeds = 5

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.dummy import DummyRegressor

from book import kit
from reelib import plots
from reelib.cascade import SAEMBDFFN, HybridCascade, VirtualPlant, simulate
from reelib.metrics import rmse
from reelib.virtual.steady_plant import ASSAYS, MOUNTAIN_PASS

kit.start()
seeds, epochs, sizes = (1, 2, [50, 1000]) if quick else (seeds, 300, [15, 50, 200, 1000])

# %% [markdown]
# ## The naive try
#
# We have a rigorous solver, so why fit anything? Give it the test rows of
# [the paper's data set](plant-data.ipynb), as they are.

# %%
plant = VirtualPlant()
data = plant.paper_data()
ideal = simulate(data.X_test).table(ASSAYS, plant.extracted)
kit.say(f"The ideal cascade's RMSE is {rmse(data.y_test, ideal):.4f} (simulated).")

# %% [markdown]
# That is a respectable error for a model that has seen no data, and it is still several times the
# assays' noise of 0.002. The cause is that real stages fall short of equilibrium. Each one
# separates a little less than the theory says, so the front between LaCe and PrNd settles a stage
# or two from where the ideal cascade puts it. The balances are right; the stages are not.
#
# ## What the model fits
#
# So keep the balances, and let each stage $j$ depart from the ideal in three ways. Its separation
# factors are raised to a power $p$, its organic phase goes only a share $E$ of the way to
# equilibrium (the Murphree efficiency), and the flow that circulates through it is scaled by a
# loading $g$:
#
# $$
# \beta_{j} = \beta^{\,p_j}, \qquad y_j = y_{j-1} + E_j\,(y^*_j - y_{j-1}), \qquad S_j = g_j S .
# $$
#
# Here $y^*_j$ is the organic phase in equilibrium with the stage's aqueous phase. Above the feed
# the loading scales the scrub $W$ in place of the extractant $S$, so the net flows stay as they
# are. Each of $\ln p$, $\operatorname{logit} E$ and $\ln g$ is a weighted sum of plain features:
# the stage's position, its side of the feed, the flows, the separation factors and the local
# composition. Each stage also has offsets of its own, for a worn mixer.
#
# That makes about 250 weights, most of which a given plant does not need. They come in groups, such
# as "efficiency against flow". Each group has a normal prior around zero, and the data set its
# width by the evidence, so a group that explains nothing shrinks away. The solver gives exact
# slopes for the stages' settings, and a handful of Gauss-Newton steps finds the weights.
#
# Last, a Gaussian process looks for a pattern in what is left. It is kept only if it finds one,
# which [the next chapter](records.ipynb) puts to use.

# %%
hybrid = HybridCascade(n_stages=60, extracted=("Pr", "Nd")).fit(data.X_train, data.y_train)
kit.say(f"It puts the assays' noise at {hybrid.noise_.mean():.4f}; the truth is 0.002.")

# %% [markdown]
# ## Against the network
#
# Each seed draws a fresh data set and trains both models on it. Besides the usual test rows, we ask
# about an ore that neither has seen: Mountain Pass in place of Araxá, with more lanthanum and less
# PrNd. The network would refuse some of those rows, so `refuse=False` makes it answer.

# %% tags=["hide-input"]
runs, covered = [], []
for seed in range(seeds):
    X, y, X_test, _, unlabelled = plant.paper_data(seed)
    network = SAEMBDFFN(epochs=epochs, random_state=seed, refuse=False)
    fitted = {size: HybridCascade().fit(X[:size], y[:size]) for size in sizes}
    predictors = {
        ("mean predictor", 1000): DummyRegressor().fit(X, y).predict,
        ("SAE-MBDFFN", 1000): network.fit(X, y, unlabelled).predict,
        ("ideal cascade", 0): lambda cases: simulate(cases).table(ASSAYS, plant.extracted),
    } | {("HybridCascade", size): model.predict for size, model in fitted.items()}
    ores = {"Same ore": X_test, "New ore": VirtualPlant(ore=MOUNTAIN_PASS).cases(200, 100 + seed)}
    for ore, cases in ores.items():
        truth, assays = plant.assay(cases, noise=0), plant.assay(cases, seed=200 + seed)
        runs += [(*key, ore, rmse(truth, predict(cases))) for key, predict in predictors.items()]
        for size in (50, 1000):
            low, high = fitted[size].predict_interval(cases, coverage=0.9)
            covered.append((size, ore, 100 * np.mean((low <= assays) & (assays <= high))))
runs = pd.DataFrame(runs, columns=["Model", "Training rows", "Ore", "RMSE"])

# %% tags=["hide-input"]
shown = runs[runs["Training rows"].isin([0, 50, 1000])]
spread = shown.groupby(["Model", "Training rows", "Ore"], sort=False).RMSE.agg(["mean", "std"])
text = spread["mean"].map("{:.5f}".format) + " ± " + spread["std"].map("{:.5f}".format)
caption = f"RMSE in mole fraction, mean ± standard deviation over {seeds} data sets (simulated)."
kit.table(text.unstack(sort=False).reset_index(), caption, index=False)

# %% tags=["remove-cell"]
mean = runs.groupby(["Model", "Training rows", "Ore"]).RMSE.mean()
ours, theirs = mean["HybridCascade", 1000], mean["SAE-MBDFFN", 1000]
kit.glue(hybrid=ours["Same ore"], network=theirs["Same ore"], ratio=(theirs / ours)["Same ore"])
assert quick or (theirs / ours).min() > 30
assert quick or theirs["New ore"] > 1.1 * theirs["Same ore"] and ours["New ore"] < 0.001
assert quick or mean["HybridCascade", 15].max() < theirs.min() / 3

# %% [markdown]
# The network gets worse on the new ore, because it has only learned what the old one looked like.
# The hybrid has learned what the *stages* are like, and they are the same stages. For that reason
# it also needs few rows: with 15 it is already far ahead of the network with 1,000.

# %% tags=["hide-input"]
same = runs[runs.Ore == "Same ore"]
curve = same[same.Model == "HybridCascade"]
ax = sns.lineplot(curve, x="Training rows", y="RMSE", marker="o", errorbar="sd")
ax.text(sizes[1] * 1.1, mean["HybridCascade", 50, "Same ore"], "HybridCascade", va="bottom")
levels, right = same.groupby("Model").RMSE.mean(), {"ha": "right", "va": "center"}
higher = levels[["SAE-MBDFFN", "ideal cascade"]].max()
for name, label in [("SAE-MBDFFN", "SAE-MBDFFN, 1,000 rows"), ("ideal cascade", "ideal cascade")]:
    ax.axhline(levels[name], color=plots.COLORS[name])
    ax.text(1000, levels[name] * (1.3 if levels[name] == higher else 0.75), label, **right)
ax.axhline(0.002, color=plots.GREY, linestyle=":")
ax.text(1000, 0.0026, "noise of one assay", **right)
ax.set(xscale="log", yscale="log", ylabel="RMSE, mole fraction", ylim=(1e-4, 0.03))
ax.set_xticks(sizes, map(str, sizes))
kit.figure(
    "Error against the number of assayed rows, with its spread over data sets (simulated).",
    "The hybrid model's error falls steadily with more rows, and lies far below the level lines "
    "of the paper's network and the ideal cascade.",
)

# %% [markdown]
# An error below the noise of one assay is no paradox. The model averages thousands of assays into a
# few dozen effective weights, and we score it against the plant's true values. On a real plant
# nobody has those, and the best that you could measure is the assays' own noise.
#
# ## The whole profile
#
# The training assays cover five stages, and count Pr and Nd together. The balances fill in the
# other 55 stages, and each element. Look for any gap between the dots and the lines.

# %% tags=["hide-input"]
case = data.X_test[:1]
ax = plots.profile(hybrid.predict_profile(case))
truth = plant.profiles(case)
for i, element in enumerate(truth.elements):
    ax.plot(range(1, 61, 2), truth.aqueous[0, ::2, i], "o", ms=3.5, color=plots.COLORS[element])
for stage in (15, 25, 30, 35, 45):
    ax.axvline(stage, color=plots.GREY, linewidth=0.8, linestyle=":")
kit.figure(
    "A test case: the hybrid model (lines) and the truth (dots). Dotted lines mark the "
    "stages assayed in training (simulated).",
    "Four curves, one for each element, run through the true values along all sixty stages.",
)

# %% [markdown]
# The ends of the profile are the products. `predict_purity` gives both purities, but treat them
# with care: an impurity of $10^{-6}$ is a long extrapolation from assays with noise of 0.002. They
# count as verified (`hybrid.verified_`) only if the training table has `aqueous_1` and `organic_60`
# columns, which the fit compares on a log scale.

# %%
cases = data.X_test[:4]
ends = plant.assay(cases, ["organic_60", "aqueous_1"], noise=0)
impurity = (1 - hybrid.predict_purity(cases)).set_axis(["Organic", "Aqueous"], axis=1)
impurity = impurity.assign(
    **{"Organic, true": 1 - ends.organic_60, "Aqueous, true": ends.aqueous_1}
)
kit.table(impurity.sort_index(axis=1), "Impurity of each product (simulated).", "{:.1e}", False)

# %% [markdown]
# ## How sure it is
#
# `predict_interval` gives the range that should hold a *new assay*, so it adds the assays' noise to
# the doubt about the weights. Its shape comes from the training residuals, not from a normal curve.
# A 90% interval should hold about 90% of fresh assays, and a little more where they are clipped
# at 0 or 1.

# %% tags=["hide-input"]
coverage = pd.DataFrame(covered, columns=["Training rows", "Ore", "share"])
coverage = coverage.pivot_table("share", "Training rows", "Ore", sort=False)
assert quick or coverage.stack().between(86, 96).all()
caption = "Per cent of held-out assays inside their 90% interval (simulated)."
kit.table(coverage.reset_index(), caption, "{:.1f}", index=False)

# %% [markdown]
# ## What it learned about the plant
#
# The virtual plant has worn mixers at stages 19, 20 and 33, and nobody told the model.
# `efficiencies` gives each stage's share of an ideal stage's separation, with a range and a
# verdict. Compare the stages near the feed with those far from any assay.

# %% tags=["hide-input"]
stages = hybrid.efficiencies()
_, ax = plt.subplots()
for verdict, color in [("weak", plots.RED), ("sound", plots.BLUE), ("cannot tell", plots.GREY)]:
    part = stages[stages.verdict == verdict]
    reach = [part.efficiency - part.low, part.high - part.efficiency]
    ax.errorbar(part["first"], part.efficiency, reach, fmt="o", ms=4, color=color, label=verdict)
ax.plot(*zip(*plant.weak_stages.items(), strict=True), "x", color=plots.INK, label="worn mixer")
ax.set(xlabel="Stage", ylabel="Efficiency, share of the ideal")
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)
verdicts = stages.set_index("first").verdict
assert verdicts[33] == "weak" and set(verdicts[[19, 20]]) == {"cannot tell"}
kit.figure(
    "Each stage's fitted efficiency with its 90% range. Crosses give the worn mixers' true "
    "efficiency (simulated).",
    "Ranges are narrow near the feed, where stage 33 stands out as weak, and wide elsewhere.",
)

# %% [markdown]
# Stage 33 is caught, because the feed stage moves around it from row to row and lights it from both
# sides. Stages 19 and 20 are not. The assays at 15 and 25 show that the stretch between them is
# short of separation, but any of its stages could be the cause, and the model says that it cannot
# tell. The remedy is to move a sampling point, which is the first exercise.
#
# ## Takeaway
#
# Fit the departures, not the process. The balances carry a few dozen assays to every stage, element
# and ore. But this plant is kind to the model: its flows are exact, and it obeys the constant-flow
# theory. [Real records are worse](records.ipynb).
#
# ## Exercises
#
# **1.** Add assays at stages 18 and 20, and refit. Does the model now find the worn mixers?

# %% tags=["hide-cell"]
more = plant.assay(data.X_train, [*ASSAYS, "aqueous_18", "organic_18", "aqueous_20", "organic_20"])
closer = HybridCascade().fit(data.X_train, more).efficiencies(width=2)
kit.table(closer[7:12], "Pairs of stages from 15 to 24 (simulated).", "{:.2f}", index=False)

# %% [markdown]
# **2.** Sampling is costly. Train on `aqueous_25` and `aqueous_35` alone. How well are the other
# eight outputs predicted?

# %% tags=["hide-cell"]
two = HybridCascade().fit(data.X_train, data.y_train[["aqueous_25", "aqueous_35"]])
rest = data.y_test.drop(columns=two.outputs_)
predicted = two.predict_profile(data.X_test).table(rest.columns, plant.extracted)
kit.say(f"RMSE on the eight outputs that it never saw: {rmse(rest, predicted):.4f} (simulated).")

# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What makes the network work?
#
# SAE-MBDFFN adds pretraining, input fusion and short connections to MBDNN in one step, and
# {cite:t}`xu2024` credit all three. Which of them earns its place? And has the network learned how
# a cascade responds? On the virtual plant each part is worth a little: without any one of them, the
# error is {glue:text}`least:.0%` to {glue:text}`most:.0%` higher. The network follows the plant's
# ordinary responses closely. But it misses the largest one, the move of the front when the export
# fraction crosses the cut, and there its error is {glue:text}`times:.0f` times its test error.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
epochs = 300
seeds = 5  # each draws its own data set and its own first weights
sizes = [50, 150, 400]  # numbers of labelled rows, besides the full 1,000
scheduler = ""  # the address of a Dask scheduler, to run the sweeps there

# %% tags=["hide-input"]
from book import kit

kit.start()

from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import GridSearchCV

from book.kit import claims
from reelib.cascade import SAEMBDFFN, VirtualPlant
from reelib.metrics import rmse
from reelib.papers.sae_mbdffn import NETWORKS
from reelib.plots import COLORS
from reelib.sweep import sweep

if quick:
    epochs, seeds, sizes = 1, 2, [400]

# %% [markdown]
# ## One switch at a time
#
# An *ablation* changes one thing and holds the rest. As in [the comparison](comparison.ipynb),
# each seed draws its own data set, which all the variants share. A trial can also use fewer
# labelled rows. It then runs for more epochs, up to ten times as many, so that a small table is not
# also starved of training steps.

# %%
plant = VirtualPlant()
datasets = [plant.paper_data(seed) for seed in range(seeds)]


def trial(seed: int, rows: int = 1000, **settings: object) -> tuple[float, SAEMBDFFN]:
    X, y, X_test, y_test, unlabelled = datasets[seed]
    passes = round(epochs * min(1000 / rows, 10))
    model = SAEMBDFFN(epochs=passes, random_state=seed, refuse=False, **settings)
    model.fit(X[:rows], y[:rows], unlabelled)
    return rmse(y_test, model.predict(X_test)), model


# %% [markdown]
# Two parts can do the same job, and then neither is missed when it is removed alone. So we work
# from both ends: take each part out of SAE-MBDFFN, and put each into MBDNN. Both have dropout, so
# we also take that out of each.

# %%
parts = {"pretraining": "pretrain", "input fusion": "fused_inputs"}
parts |= {"short connections": "short_connections"}
full, plain = SAEMBDFFN().get_params(), NETWORKS["MBDNN"]
variants = {"SAE-MBDFFN": {}}
variants |= {f"without {part}": {key: plain[key]} for part, key in parts.items()}
variants |= {"without dropout": {"dropout": 0.0}, "MBDNN": plain}
variants |= {f"with {part}": plain | {key: full[key]} for part, key in parts.items()}
variants |= {"with no dropout": plain | {"dropout": 0.0}}

# %% tags=["remove-cell"]
if quick:  # Compiling six shapes would take most of a quick run, so all share one.
    variants = dict.fromkeys(variants, {})

# %% [markdown]
# One sweep runs these, and the smaller tables for the next section.

# %%
smaller = {(n, on): {"rows": n, "pretrain": on} for n in sizes for on in (True, False)}
settings = smaller | variants
runs = dict(zip(settings, sweep(trial, settings.values(), range(seeds), scheduler), strict=True))
error = {name: np.array([score for score, _ in results]) for name, results in runs.items()}

# %% [markdown]
# Some data sets are harder than others, so we divide each variant's RMSE by that of its parent
# network on the same rows. Points to the left of the line are improvements.

# %% tags=["hide-input"]
names = list(variants)
_, axes = plt.subplots(2, 1, figsize=(7, 4.4), sharex=True)
for ax, (parent, *children) in zip(axes, (names[:5], names[5:]), strict=True):
    change = pd.DataFrame({name: 100 * (error[name] / error[parent] - 1) for name in children})
    look = {"orient": "h", "color": COLORS[parent], "ax": ax}
    sns.stripplot(change, jitter=False, alpha=0.6, **look)
    sns.pointplot(change, errorbar=None, linestyle="none", marker="|", markersize=18, **look)
    ax.axvline(0, color=COLORS["truth"], linewidth=1)
    ax.set_title(f"{parent}: RMSE {error[parent].mean():.4f} ± {error[parent].std(ddof=1):.4f}")
axes[1].set_xlabel("Change in test RMSE, %")
kit.figure(
    "Each part switched alone: a dot for each seed, and a bar at their mean. Simulated.",
    "Dot plots of the change in error when one part is removed from SAE-MBDFFN or added to MBDNN.",
)

# %% [markdown]
# The paper's claims are about the complete network, so the verdicts come from the upper panel.

# %% tags=["hide-input"]
for part, place in zip([*parts, "dropout"], ["§4.3", "§3.1", "§3.1", "§4.2"], strict=True):
    without = error[f"without {part}"]
    claims.record(
        "SAE-MBDFFN",
        f"SAE-MBDFFN is more accurate with {part} than without",
        f"{'assumed' if part == 'dropout' else 'argued'} in {place}, and not measured alone",
        f"RMSE {error['SAE-MBDFFN'].mean():.4f} with and {without.mean():.4f} without",
        claims.lower(error["SAE-MBDFFN"], without),
    )

# %% tags=["remove-cell"]
average = pd.DataFrame({name: error[name] for name in variants}).mean()
costs = average[[f"without {part}" for part in parts]] / average["SAE-MBDFFN"] - 1
assert quick or costs.between(0, 0.5).all()
kit.glue(
    seeds=seeds,
    least=costs.min(),
    most=costs.max(),
    full_dropout=average["without dropout"] / average["SAE-MBDFFN"] - 1,
    plain_dropout=average["with no dropout"] / average["MBDNN"] - 1,
    gain=1 - average["SAE-MBDFFN"] / average["MBDNN"],
    fair_gain=1 - average["SAE-MBDFFN"] / average["with no dropout"],
)

# %% [markdown]
# No one part carries the network. Removing one raises the mean error by {glue:text}`least:.0%` to
# {glue:text}`most:.0%`, and the seeds scatter by a good share of that, so {glue:text}`seeds` of
# them cannot put the parts in order.
#
# Dropout's effect depends on the network. Taking it out changes SAE-MBDFFN's error by
# {glue:text}`full_dropout:+.0%`, and MBDNN's by {glue:text}`plain_dropout:+.0%`. A likely reason is
# that MBDNN's branches see the inputs only through dropout, while fusion and short connections go
# round it. It matters for the paper's last step: against MBDNN without dropout, SAE-MBDFFN gains
# {glue:text}`fair_gain:.0%`, and not {glue:text}`gain:.0%`.
#
# ## Does pretraining make up for missing assays?
#
# The paper's reason for pretraining is that assays are scarce. If it serves that purpose, its gain
# should grow as the labelled rows dwindle, while the 4,200 unlabelled rows remain.
#
# This is also the place for two baselines that the paper lacks. A *mean predictor* ignores the
# inputs, and shows what no skill looks like. A *tree ensemble*, here extremely randomised trees, is
# what many engineers would try first on a table. We tune it by cross-validation on the first
# training set.

# %%
grid = {"max_features": [0.5, 0.75, 1.0], "min_samples_leaf": [1, 3]}
trees = ExtraTreesRegressor(5 if quick else 100, random_state=0)
search = GridSearchCV(trees, grid, scoring="neg_root_mean_squared_error", cv=3, refit=False)
trees.set_params(**search.fit(datasets[0].X_train, datasets[0].y_train).best_params_)
baselines = {"mean predictor": DummyRegressor(), "tree ensemble": trees}

# %% [markdown]
# Both axes are logarithmic. The horizontal distance between two curves says how many assays the
# better model saves. With few rows, the validation rows that choose the epoch are few too.

# %% tags=["hide-input"]
error[1000, True], error[1000, False] = error["SAE-MBDFFN"], error["without pretraining"]
counts = [*sizes, 1000]
curves = {
    name: pd.DataFrame(
        [rmse(y_test, model.fit(X[:n], y[:n]).predict(X_test)) for n in counts]
        for X, y, X_test, y_test, _ in datasets
    ).set_axis(counts, axis=1)
    for name, model in baselines.items()
}
for name, on in (("without pretraining", False), ("SAE-MBDFFN", True)):
    curves[name] = pd.DataFrame({n: error[n, on] for n in counts})
ax = plt.subplots(figsize=(7, 3.6))[1]
for name, table in curves.items():
    look = {"fmt": "o-"} if name in COLORS else {"fmt": "s--", "markerfacecolor": "white"}
    color = COLORS.get(name, COLORS["SAE-MBDFFN"])
    ax.errorbar(counts, table.mean(), table.std(), color=color, capsize=3, label=name, **look)
ax.set(xscale="log", yscale="log", xlabel="Labelled rows", ylabel="Test RMSE, mole fraction")
ax.set_xticks(counts, map(str, counts))
ax.set_yticks(ticks := [0.01, 0.02, 0.05, 0.1, 0.2], map(str, ticks))
ax.minorticks_off()
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
kit.figure(
    "Error against the number of labelled rows: mean and standard deviation over seeds. Simulated.",
    "Learning curves. The mean predictor's is flat, the tree ensemble's falls, and the network's "
    "two fall faster and lie close together.",
)
few = sizes[0]
claims.record(
    "SAE-MBDFFN",
    "Pretraining helps when labelled rows are scarce",
    "argued in §3.2, and measured at 1,000 rows only",
    f"with {few} rows, RMSE {error[few, True].mean():.4f} with and "
    f"{error[few, False].mean():.4f} without",
    claims.lower(error[few, True], error[few, False]),
)

# %% tags=["remove-cell"]
assert (
    quick or claims.lower(error["SAE-MBDFFN"], curves["tree ensemble"][1000]) == claims.REPRODUCED
)
next_plain = curves["without pretraining"].mean().to_numpy()[1:]
assert quick or (next_plain < curves["SAE-MBDFFN"].mean().to_numpy()[:-1]).all()
kit.glue(
    mean=curves["mean predictor"][1000].mean(),
    trees=curves["tree ensemble"][1000].mean(),
    network=error["SAE-MBDFFN"].mean(),
    few=few,
    few_trees=curves["tree ensemble"][few].mean(),
    few_network=error[few, True].mean(),
    few_gain=1 - error[few, True].mean() / error[few, False].mean(),
    all_gain=1 - error[1000, True].mean() / error[1000, False].mean(),
)

# %% [markdown]
# With all 1,000 rows the mean predictor scores {glue:text}`mean:.3f`, the tree ensemble
# {glue:text}`trees:.3f` and the network {glue:text}`network:.3f`. With {glue:text}`few` rows the
# trees score {glue:text}`few_trees:.3f` and the network {glue:text}`few_network:.3f`: the network's
# lead comes with the data. Pretraining lowers the error by {glue:text}`few_gain:.0%` at
# {glue:text}`few` rows, and by {glue:text}`all_gain:.0%` at 1,000. That is worth having, but the
# 4,200 unlabelled rows are a poor substitute for assays: each step along the horizontal axis gains
# more.
#
# ## Which inputs drive each stage?
#
# The paper leaves interpretability to future work. With a virtual plant we can do better than rank
# the inputs: we can make a change, and compare the network's response with the true one.
#
# The [inputs are tied together](plant-data.ipynb), so nudging one column alone would describe no
# plant. Each change below moves the columns that must move with it. All but the last three hold the
# gap between the export fraction and the cut.


# %%
def export(X: pd.DataFrame, step: float | pd.Series) -> pd.DataFrame:
    """Raise the export fraction, by raising the extractant."""
    flows = {"extractant": X.extractant + step, "organic_fraction": X.organic_fraction + step}
    return X.assign(**flows, aqueous_fraction=X.aqueous_fraction - step)


def trade(X: pd.DataFrame, more: str, less: str, step: float) -> pd.DataFrame:
    """Replace some of one element in the feed by another."""
    return X.assign(**{more: X[more] + step, less: X[less] - step})


# %% [markdown]
# The steps are of the size that the training rows show every day.

# %%
X = datasets[0].X_test
gap = X.organic_fraction - X.feed_Pr - X.feed_Nd
changes = {
    "La for Ce, 0.02": trade(X, "feed_La", "feed_Ce", 0.02),
    "Pr for Nd, 0.005": trade(X, "feed_Pr", "feed_Nd", 0.005),
    "Nd for Ce, 0.02": export(trade(X, "feed_Nd", "feed_Ce", 0.02), 0.02),
    "β Ce/La + 0.5": X.assign(beta_Ce_La=X.beta_Ce_La + 0.5),
    "β Pr/Ce + 0.1": X.assign(beta_Pr_Ce=X.beta_Pr_Ce + 0.1),
    "β Nd/Pr + 0.05": X.assign(beta_Nd_Pr=X.beta_Nd_Pr + 0.05),
    "both flows + 0.1": X.assign(extractant=X.extractant + 0.1, scrub=X.scrub + 0.1),
    "feed stage + 2": X.assign(feed_stage=X.feed_stage + 2),
    "gap halved": export(X, -gap / 2),
    "gap reversed": export(X, -2 * gap),
    "product mode flipped": X.assign(product_mode=1 - X.product_mode),
}

# %% [markdown]
# For each change we take the mean size of the response in the organic phase, over the 200 test
# rows. If the network has learned the plant, the two panels match.


# %% tags=["hide-input"]
def responses(predict: Callable) -> pd.DataFrame:
    before = np.asarray(predict(X))
    moved = {name: np.abs(np.asarray(predict(new)) - before) for name, new in changes.items()}
    table = {name: size.mean(axis=0) for name, size in moved.items()}
    return pd.DataFrame(table, datasets[0].y_test.columns).filter(like="organic", axis=0).T


networks = [model for _, model in runs["SAE-MBDFFN"]]
true = responses(lambda cases: plant.assay(cases, noise=0))
learned = sum(responses(model.predict) for model in networks) / seeds
_, axes = plt.subplots(1, 2, figsize=(7.4, 4.6), sharey=True)
for ax, table, title in zip(axes, (true, learned), ("Virtual plant", "SAE-MBDFFN"), strict=True):
    look = {"fmt": ".1f", "cmap": "Blues", "cbar": False, "annot_kws": {"size": 9.5}, "vmin": 0}
    stages = table.columns.str.removeprefix("organic_")
    sns.heatmap(np.sqrt(table), annot=100 * table, xticklabels=stages, vmax=0.7, ax=ax, **look)
    ax.set(title=title, xlabel="Stage")
kit.figure(
    "Mean size of the change in the organic PrNd fraction, in hundredths. The network's panel is "
    "the mean over seeds. Simulated.",
    "Two heat maps of response by change and stage. They agree except in the last two rows: the "
    "plant responds to the gap's reversal, and the network to the product mode.",
)

# %% tags=["remove-cell"]
ordinary = list(changes)[:8]
crossed = changes["gap reversed"]
crossed_error = np.mean([rmse(plant.assay(crossed, noise=0), m.predict(crossed)) for m in networks])
wary = networks[0].set_params(refuse=True)
assert true.loc["product mode flipped"].max() == 0
assert quick or learned.loc["product mode flipped"].mean() > learned.loc["gap reversed"].mean()
agreement = true.loc[ordinary].stack().corr(learned.loc[ordinary].stack())
assert quick or agreement > 0.9
kit.glue(
    agreement=agreement,
    true_crossing=true.loc["gap reversed"].mean(),
    learned_crossing=learned.loc["gap reversed"].mean(),
    learned_label=learned.loc["product mode flipped"].mean(),
    crossed_error=crossed_error,
    times=crossed_error / error["SAE-MBDFFN"].mean(),
    crossed_refused=np.mean(wary.check(crossed) != ""),
    step=2 * gap.abs().median(),
)

# %% [markdown]
# Over the first eight changes the two panels agree well, with a correlation of
# {glue:text}`agreement:.3f`. The network has learned that the Pr/Ce separation factor, which spans
# the cut, matters far more than the other two, and that the feed stage moves the stages near the
# feed.
#
# The last two rows are nearly exchanged. Reversing the gap takes a change in the extractant of
# typically {glue:text}`step:.4f`, and moves the plant's assays by {glue:text}`true_crossing:.2f` on
# average. The network predicts {glue:text}`learned_crossing:.2f`. Flipping `product_mode` changes
# an entry in the log and nothing in the plant, yet the network's answer moves by
# {glue:text}`learned_label:.2f`. It has learned what the operators intend, since in its training
# rows they always achieve it.
#
# So if a pump drifts and the plant crosses the cut, the network reports that all is well. Its RMSE
# on those rows is {glue:text}`crossed_error:.2f`. They look ordinary, too: with `refuse=True` it
# declines {glue:text}`crossed_refused:.0%` of them. The test error gave no warning, because
# the test rows share the training rows' habit. Records in which operators sometimes miss would
# teach it more, and a model that contains the mass balance needs no such lesson.
#
# ## Takeaway
#
# - Pretraining, input fusion and short connections each help a little, and none is decisive. More
#   assays help more.
# - With 1,000 rows the network is well ahead of a tuned tree ensemble, and its responses to
#   ordinary changes are true.
# - It takes the side of the cut from `product_mode`, and not from the flows. A low test error shows
#   that a model has learned the records, which is less than having learned the plant.
#
# ## Exercises
#
# **1.** Give the network one piece of process knowledge: replace `product_mode` by the gap, on
# a scale that stretches small values, such as $\operatorname{arsinh}(\delta / 0.0003)$. What
# happens to the test error, and to the error when the gap is reversed?


# %% tags=["hide-cell"]
def informed(X: pd.DataFrame) -> pd.DataFrame:
    gap = X.organic_fraction - X.feed_Pr - X.feed_Nd
    return X.drop(columns="product_mode").assign(gap=np.arcsinh(gap / 0.0003))


X_train, y_train, _, y_test, unlabelled = datasets[0]
model = SAEMBDFFN(epochs=epochs, refuse=False).fit(informed(X_train), y_train, informed(unlabelled))
reversed_error = rmse(plant.assay(crossed, noise=0), model.predict(informed(crossed)))
kit.say(
    f"For the first seed, the test RMSE goes from {error['SAE-MBDFFN'][0]:.4f} to "
    f"{rmse(y_test, model.predict(informed(X))):.4f}, and with the gap reversed it is "
    f"{reversed_error:.4f}. This relies on exact flows: a real meter's error can exceed the gap."
)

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
# a cascade responds? On the virtual plant input fusion does most: without it the error is
# {glue:text}`fusion_cost:.0%` higher. The network follows the plant's ordinary responses closely.
# But it misses the largest one, the move of the front when the export fraction crosses the cut, and
# there its error is {glue:text}`times:.0f` times its usual one.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
seed = 0  # draws the rows, and the first weights of the network that this chapter trains
rerun = ""  # a folder: repeat this chapter's many-seed experiments there, and show those
scheduler = ""  # the address of a Dask scheduler, to repeat them on a cluster

# %% tags=["hide-input"]
from book import kit

kit.start()

from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

from book.kit import claims, seeds
from reelib.cascade import SAEMBDFFN, VirtualPlant
from reelib.metrics import rmse
from reelib.plots import BLUE, COLORS, INK
from studies import verdicts
from studies.cascade import FEW_ROWS, MANY_BRANCHES, STUDY, export_more, gap
from studies.cascade_claims import CLAIMS, gradient_kept

study = STUDY.rerun(rerun, scheduler)
size = {"epochs": 2, "pretrain": False} if quick else {}

# %% [markdown]
# ## One switch at a time
#
# An *ablation* changes one thing and holds the rest. We take each part out of SAE-MBDFFN in turn,
# and dropout too. As in [the comparison](comparison.ipynb), the scores come from the record of
# `make studies`, and all variants share each seed's rows.

# %%
variants = ["no pretraining", "no input fusion", "no short connections", "no dropout"]
scores = study.scores("RMSE", ["SAE-MBDFFN", *variants])
change = 100 * (scores[variants].div(scores["SAE-MBDFFN"], axis=0) - 1)

# %% [markdown]
# Some data sets are harder than others, so each variant's error (RMSE) is divided by that of the
# whole network on the same rows. A part matters if its dots lie to the right of the line.

# %% tags=["hide-input"]
seeds.dots(change, "Change in test RMSE, %").axvline(0, color=INK, linewidth=1)
kit.figure(
    "Each part switched off alone: a dot for each seed, and a bar at their mean. Simulated.",
    "Rows of dots. Those for no input fusion and no dropout lie well to the right of zero, and "
    "the other two straddle it.",
)
clear, unclear = (
    ["input-fusion-helps", "dropout-helps"],
    ["pretraining-helps", "short-connections-helps"],
)
claims.show(CLAIMS, study, *clear, *unclear)
assert set(claims.verdicts(CLAIMS, study, *clear)) == {verdicts.REPRODUCED}
assert set(claims.verdicts(CLAIMS, study, *unclear)) == {verdicts.UNDECIDED}

# %% [markdown]
# Of the paper's three additions, only input fusion clearly matters. Dropout, which the paper
# mentions in passing, matters more still. A likely reason is that the two work as a pair: dropout
# keeps the trunk from memorising the training rows, and fusion gives each branch a clean copy of
# the inputs that goes round it. Without dropout in either network, SAE-MBDFFN's RMSE is
# {glue:text}`full_plain:.4f` and MBDNN's {glue:text}`mbdnn_plain:.4f`, and most of the gap between
# them is gone.
#
# ## Does fusion keep the gradient alive?
#
# The paper gives another reason for fusion. Training moves each weight along the *gradient*, the
# slope of the error with respect to that weight. In a deep network that slope can fade on its way
# back to the first layers, which then stop learning. A plant with dozens of assayed stages would
# need dozens of layers, and fusion is said to overcome this *vanishing gradient*.
#
# We measure it. At the first weights, we take the gradient of the last branch's error at the first
# trunk layer. We do so with 5 branches and with {glue:text}`many_branches`, and see what share of
# it is kept.

# %% tags=["hide-input"]
kept = 100 * gradient_kept(study)
seeds.dots(kept, f"Gradient with {MANY_BRANCHES} branches, % of that with 5")
kit.figure(
    "The gradient that reaches the first layer: a dot for each seed, and a bar at their mean. "
    "Simulated.",
    "Two overlapping rows of dots, with fusion and without, both well above zero.",
)
claims.show(CLAIMS, study, "fusion-and-gradients")
assert kept.min(axis=None) > 5

# %% [markdown]
# There is little to overcome. Even without fusion, no seed keeps less than
# {glue:text}`least_kept:.0f`% of the gradient, and Adam scales each weight's step by the size of
# its own gradient anyway. Every trunk layer also has a branch of its own, which teaches it
# directly. We have not measured the gradient later in training.
#
# ## Does pretraining make up for missing assays?
#
# The paper's reason for pretraining is that assays are scarce. If it serves that purpose, its gain
# should grow as the labelled rows dwindle, while the 4,200 unlabelled rows remain. Both axes below
# are logarithmic. The horizontal distance between two curves says how many assays the better model
# saves.

# %% tags=["hide-input"]
counts = [*FEW_ROWS, 1000]
looks = {
    "Gaussian process": {"fmt": "^-", "color": BLUE},
    "no pretraining": {"fmt": "s--", "color": COLORS["SAE-MBDFFN"], "markerfacecolor": "white"},
    "SAE-MBDFFN": {"fmt": "o-", "color": COLORS["SAE-MBDFFN"]},
}
ax, curves = plt.subplots()[1], pd.DataFrame(index=counts)
for name, look in looks.items():
    runs = study.scores("RMSE", [*(f"{name}, {rows} rows" for rows in FEW_ROWS), name])
    curves[name] = runs.mean().to_numpy()
    ax.errorbar(counts, runs.mean(), runs.std(), capsize=3, label=name, **look)
ax.set(xscale="log", yscale="log", xlabel="Labelled rows", ylabel="Test RMSE, mole fraction")
ax.set_xticks(counts, map(str, counts))
ax.set_yticks(ticks := [0.005, 0.01, 0.02, 0.05], map(str, ticks))
ax.minorticks_off()
ax.legend()
kit.figure(
    "Error against the number of labelled rows: mean and standard deviation over seeds. Simulated.",
    "Three falling curves. The Gaussian process is lowest with few rows, the network with many.",
)
claims.show(CLAIMS, study, "scarce-assays")
gains = 1 - curves["SAE-MBDFFN"] / curves["no pretraining"]
assert gains.is_monotonic_decreasing and curves.iloc[0].idxmin() == "Gaussian process"

# %% [markdown]
# The gain does grow, from {glue:text}`all_gain:.0%` with 1,000 rows to {glue:text}`few_gain:.0%`
# with {glue:text}`few`. But with so few rows a Gaussian process, which ignores the unlabelled ones,
# has the lower mean error. The network's lead comes with the assays.
#
# ## Which inputs drive each stage?
#
# The paper leaves to future work the question of what its network has learned. With a virtual plant
# we can make a change, and compare the network's response with the true one. First we train the
# network.

# %%
plant = VirtualPlant()
data = plant.paper_data(seed)
model = SAEMBDFFN(random_state=seed, refuse=False, **size)
error = rmse(
    data.y_test, model.fit(data.X_train, data.y_train, data.unlabelled).predict(data.X_test)
)

# %% [markdown]
# The [inputs are tied together](plant-data.ipynb), so nudging one column alone would describe no
# plant. Each change below moves the columns that must move with it, by a step that the training
# rows show every day. All but the last three hold the gap between the export fraction and the cut.


# %%
def trade(X: pd.DataFrame, more: str, less: str, step: float) -> pd.DataFrame:
    """Replace some of one element in the feed by another."""
    return X.assign(**{more: X[more] + step, less: X[less] - step})


X = data.X_test
changes = {
    "La for Ce, 0.02": trade(X, "feed_La", "feed_Ce", 0.02),
    "Pr for Nd, 0.005": trade(X, "feed_Pr", "feed_Nd", 0.005),
    "Nd for Ce, 0.02": export_more(trade(X, "feed_Nd", "feed_Ce", 0.02), 0.02),
    "β Ce/La + 0.5": X.assign(beta_Ce_La=X.beta_Ce_La + 0.5),
    "β Pr/Ce + 0.1": X.assign(beta_Pr_Ce=X.beta_Pr_Ce + 0.1),
    "β Nd/Pr + 0.05": X.assign(beta_Nd_Pr=X.beta_Nd_Pr + 0.05),
    "both flows + 0.1": X.assign(extractant=X.extractant + 0.1, scrub=X.scrub + 0.1),
    "feed stage + 2": X.assign(feed_stage=X.feed_stage + 2),
    "gap halved": export_more(X, -gap(X) / 2),
    "gap reversed": export_more(X, -2 * gap(X)),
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
    return pd.DataFrame(table, data.y_test.columns).filter(like="organic", axis=0).T


true = responses(lambda cases: plant.assay(cases, noise=0))
learned = responses(model.predict)
_, axes = plt.subplots(1, 2, figsize=(7.4, 4.6), sharey=True)
for ax, table, title in zip(axes, (true, learned), ("Virtual plant", "SAE-MBDFFN"), strict=True):
    look = {"fmt": ".1f", "cmap": "Blues", "cbar": False, "annot_kws": {"size": 9.5}, "vmin": 0}
    stages = table.columns.str.removeprefix("organic_")
    sns.heatmap(np.sqrt(table), annot=100 * table, xticklabels=stages, vmax=0.7, ax=ax, **look)
    ax.set(title=title, xlabel="Stage")
kit.figure(
    "Mean size of the change in the organic PrNd fraction, in hundredths. Simulated.",
    "Two heat maps of response by change and stage. They agree except in the last two rows: the "
    "plant responds to the gap's reversal, and the network to the product mode.",
)

# %% tags=["remove-cell"]
ordinary = list(changes)[:8]
crossed = changes["gap reversed"]
crossed_error = rmse(plant.assay(crossed, noise=0), model.predict(crossed))
agreement = true.loc[ordinary].stack().corr(learned.loc[ordinary].stack())
assert true.loc["product mode flipped"].max() == 0
if not quick:
    study.check("SAE-MBDFFN", seed, error)
    assert learned.loc["product mode flipped"].mean() > learned.loc["gap reversed"].mean()
    assert agreement > 0.9
plain = study.scores("RMSE", ["no dropout", "MBDNN, no dropout", "SAE-MBDFFN", "MBDNN"]).mean()
assert plain["MBDNN, no dropout"] - plain["no dropout"] < (plain["MBDNN"] - plain["SAE-MBDFFN"]) / 2
kit.glue(
    fusion_cost=change["no input fusion"].mean() / 100,
    full_plain=plain["no dropout"],
    mbdnn_plain=plain["MBDNN, no dropout"],
    many_branches=MANY_BRANCHES,
    least_kept=np.floor(kept.min(axis=None)),
    few=counts[0],
    few_gain=gains.iloc[0],
    all_gain=gains.iloc[-1],
    agreement=agreement,
    true_crossing=true.loc["gap reversed"].mean(),
    learned_crossing=learned.loc["gap reversed"].mean(),
    learned_label=learned.loc["product mode flipped"].mean(),
    crossed_error=crossed_error,
    times=crossed_error / error,
    crossed_refused=np.mean(model.set_params(refuse=True).check(crossed) != ""),
    step=2 * gap(X).abs().median(),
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
# the test rows share the training rows' habit.
#
# ## Without the hint
#
# How much of each model's accuracy comes from that label? In the next experiment `product_mode` is
# a coin toss, in training and in testing. A model must find the side of the cut from the flows and
# the feed.

# %% tags=["hide-input"]
models = ["SVR", "boosting", "Gaussian process", "DNN", "MBDNN", "SAE-MBDFFN"]
no_hint = study.scores("RMSE", [f"{name}, no hint" for name in models]).set_axis(models, axis=1)
hinted = study.scores("RMSE", models).loc[no_hint.index]
kit.table(
    pd.DataFrame({"with the hint": seeds.spread(hinted, 3), "without": seeds.spread(no_hint, 3)}),
    f"Test RMSE in mole fraction: mean ± standard deviation over {len(no_hint)} seeds. Simulated.",
)
assert (no_hint.mean() > 2 * hinted.mean()).all() and no_hint.mean().idxmin() == "SAE-MBDFFN"
assert no_hint.mean().iloc[:3].min() > 2 / 3 * study.scores("RMSE", ["training mean"]).mean(
    axis=None
)
kit.glue(
    no_hint=no_hint["SAE-MBDFFN"].mean(),
    no_hint_times=no_hint["SAE-MBDFFN"].mean() / hinted["SAE-MBDFFN"].mean(),
    no_hint_crossed=study.scores("RMSE_crossed", ["SAE-MBDFFN, no hint"]).mean(axis=None),
    ideal=study.scores("RMSE", ["ideal cascade"]).mean(axis=None),
)

# %% [markdown]
# Every model suffers. The three that are not networks miss the small difference of large inputs,
# and do little or no better than the training mean. SAE-MBDFFN still leads, but its error is
# {glue:text}`no_hint:.3f`, or {glue:text}`no_hint_times:.0f` times what it was. In return it has
# learned to look at the flows: with the gap reversed, its RMSE is {glue:text}`no_hint_crossed:.3f`.
# The ideal cascade never used the label, and still scores {glue:text}`ideal:.3f`. A model that
# contains the mass balance needs no such lesson.
#
# ## Other plants
#
# Our plant's separation factors are assumed, and its stages follow the constant-flow theory. Does
# the network's accuracy depend on that? The second row draws the factors from the middle half of
# [the measured ones](../reference/outside.ipynb). The third is a plant whose stages follow the
# chemistry of the extractant (*mass action*), so that its flows of rare earth change from stage to
# stage.

# %% tags=["hide-input"]
plants = {"usual": "", "measured factors": ", measured betas", "mass action": ", mass action"}
by_plant = study.scores("RMSE", [f"SAE-MBDFFN{suffix}" for suffix in plants.values()]).dropna()
kit.table(
    seeds.spread(by_plant.set_axis(list(plants), axis=1), 4).to_frame("SAE-MBDFFN"),
    f"Test RMSE in mole fraction: mean ± standard deviation over {len(by_plant)} seeds. Simulated.",
)
kit.glue(plant_factor=by_plant.mean().max() / by_plant.mean().min())

# %% [markdown]
# The three errors lie within a factor of {glue:text}`plant_factor:.1f`. The network assumes no
# equations, so it has none to get wrong.
#
# ## Takeaway
#
# - Input fusion and dropout carry the network. Pretraining helps when assays are few.
# - Its responses to ordinary changes are true.
# - It takes the side of the cut from `product_mode`, and not from the flows. A low test error shows
#   that a model has learned the records, which is less than having learned the plant.
#
# ## Exercises
#
# **1.** Give the network one piece of process knowledge: replace `product_mode` by the gap, on
# a scale that stretches small values, such as $\operatorname{arsinh}(\delta / 0.0003)$. What
# happens to the test error, and to the error when the gap is reversed?


# %% tags=["hide-cell"]
def informed(cases: pd.DataFrame) -> pd.DataFrame:
    return cases.drop(columns="product_mode").assign(gap=np.arcsinh(gap(cases) / 0.0003))


told = SAEMBDFFN(random_state=seed, refuse=False, **size)
told.fit(informed(data.X_train), data.y_train, informed(data.unlabelled))
reversed_error = rmse(plant.assay(crossed, noise=0), told.predict(informed(crossed)))
kit.say(
    f"The test RMSE goes from {error:.4f} to {rmse(data.y_test, told.predict(informed(X))):.4f}, "
    f"and that with the gap reversed from {crossed_error:.2f} to {reversed_error:.4f}. "
    "This relies on exact flows: a real meter's error can exceed the gap."
)

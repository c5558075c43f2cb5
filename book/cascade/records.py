# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Real records
#
# How much of the hybrid model's accuracy survives the records that a plant really keeps? Gaps,
# bounds, typing errors and unforeseen chemistry cost little. Flow meters are another matter. With
# half a per cent of noise the model still learns the plant, but a prediction from those meters
# alone has a simulated RMSE of {glue:text}`metered:.3f`, which is {glue:text}`loss:.0f` times the
# error on exact flows. No model can avoid that loss; only readings win it back.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
seeds = 3

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import GridSearchCV

from book import kit
from reelib import plots
from reelib.cascade import HybridCascade, VirtualPlant
from reelib.metrics import rmse
from reelib.virtual.steady_plant import ASSAYS

kit.start()
seeds, rows, n_trees = (1, 60, 5) if quick else (seeds, 1000, 100)
plant = VirtualPlant()
X, X_test = plant.cases(rows, seed=0), plant.cases(rows // 5, seed=100)

# %% [markdown]
# Every trial below trains on 1,000 rows of the virtual plant, spoiled in one way, and is scored
# against the truth for 200 new rows. The rival that uses data alone is a forest of extra trees. We
# tune it by cross-validation, and hand it the one feature that matters most: the gap between the
# export fraction and the feed's PrNd.


# %%
def forest(X: pd.DataFrame, y: pd.DataFrame, X_test: pd.DataFrame) -> np.ndarray:
    gap = "gap = organic_fraction - feed_Pr - feed_Nd"
    grid = {"min_samples_leaf": [1, 4], "max_features": [0.5, 1.0]}
    search = GridSearchCV(ExtraTreesRegressor(n_trees // 4, random_state=0), grid, cv=3)
    best = search.fit(X.eval(gap), y).best_estimator_.set_params(n_estimators=n_trees)
    return best.fit(X.eval(gap), y).predict(X_test.eval(gap))


# %% tags=["hide-input"]
results = []


def trial(name: str, train: tuple, test: tuple, rival: bool = False) -> HybridCascade:
    """Fit on (X, y), and note the error and the intervals' coverage on (X, true values)."""
    model = train[0] if len(train) == 1 else HybridCascade(refuse=False).fit(*train)
    cases, truth = test
    outputs = model.predict_table(cases)
    low, predicted, high = (outputs[truth.columns + end] for end in ("_low", "_predicted", "_high"))
    assays = (truth + np.random.default_rng(0).normal(0, 0.002, truth.shape)).clip(0, 1).to_numpy()
    inside = 100 * np.mean((low.to_numpy() <= assays) & (assays <= high.to_numpy()))
    trees = rmse(truth, forest(*train, cases)) if rival else np.nan
    results.append((name, rmse(truth, predicted), trees, inside))
    return model


def scores() -> pd.DataFrame:
    table = pd.DataFrame(results, columns=["Records", "HybridCascade", "tree ensemble", "covered"])
    return table.groupby("Records", sort=False).mean()


def report(*names: str) -> None:
    table = scores().loc[list(names)].dropna(axis=1, how="all")
    formats = {name: "{:.0f}%" if name == "covered" else "{:.5f}" for name in table}
    caption = "RMSE in mole fraction, and the share of new assays in the 90% interval (simulated)."
    kit.table(table.reset_index(), caption, formats, index=False)


y, truth = plant.assay(X), plant.assay(X_test, noise=0)
_ = trial("Clean", (X, y), (X_test, truth), rival=True)

# %% [markdown]
# ## Chemistry outside the theory
#
# In a real cascade, a separation factor and the organic phase's loading both depend on what is in
# the stage. With `coupling=1`, each $\ln\beta$ of the virtual plant follows the local *ratio* of
# its own two elements, and the loading follows a saturating curve. The model has no parameter for
# either law. It has only general terms, linear in the local composition, that can imitate them.

# %%
coupled = VirtualPlant(coupling=1)
test = X_test, coupled.assay(X_test, noise=0)
trial("Local chemistry", (X, coupled.assay(X)), test, rival=True)
report("Clean", "Local chemistry")

# %% [markdown]
# ## Gaps, bounds and other assays
#
# A blank is an assay that was not taken, and adds nothing to the fit. A bound such as `<0.01` is
# information: it counts by the probability that an assay would have come out below 0.01. Reading it
# as zero, or as half the bound, would bend the tails of the profile. Any mix of stages, phases and
# single elements can share one table, since each is just a different view of the same profile.

# %%
rng = np.random.default_rng(1)
trial("30% missing", (X, y.mask(rng.random(y.shape) < 0.3)), (X_test, truth))
trial("Bounds below 0.01", (X, y.astype(object).mask(y < 0.01, "<0.01")), (X_test, truth))
singles = ["aqueous_15_Ce", "aqueous_25_Pr", "organic_35_Nd", "organic_45_Pr"]
y_singles = plant.assay(X, [*singles, "aqueous_1", "organic_60"])
_ = trial("Single elements, products", (X, y_singles), (X_test, plant.assay(X_test, singles, 0)))

# %% [markdown]
# A plant may not know its separation factors. Leave the `beta_` columns out, and the model
# fits them, starting from 2. Here the plant's factors are constant, as they must be for this to
# make sense. What comes back is what the plant *achieves*, after its temperature and acid.

# %%
nominal = {"beta_Ce_La": 4.0, "beta_Pr_Ce": 2.2, "beta_Nd_Pr": 1.4}
fixed = VirtualPlant(betas={name: (beta, beta) for name, beta in nominal.items()})
known, new = fixed.cases(rows), fixed.cases(rows // 5, seed=100)
train = known.drop(columns=list(nominal)), fixed.assay(known)
model = trial("No separation factors", train, (new, fixed.assay(new, noise=0)))
betas = pd.DataFrame({"Nominal": nominal, "Fitted": model.betas_})
kit.table(betas, "Separation factors recovered from assays of PrNd alone (simulated).", "{:.2f}")

# %% tags=["hide-input"]
report("30% missing", "Bounds below 0.01", "Single elements, products", "No separation factors")

# %% [markdown]
# ## Mistyped assays and unsteady rows
#
# One slipped decimal point misses by a hundred standard deviations, and least squares would give it
# the weight of ten thousand good assays. The model takes the noise to follow Student's $t$, so a
# wild assay's pull *falls* as its miss grows. To test that, we slip the decimal point in 1% of the
# assays, replace 1% of the rows by a profile halfway to another operating point's, and then blank
# 30% of everything.

# %% tags=["hide-input"]
for seed in range(seeds):
    rng = np.random.default_rng(seed)
    mistyped, unsteady = rng.random(y.shape) < 0.01, rng.random((rows, 1)) < 0.01
    spoiled = y.mask(mistyped, y * np.where(y > 0.1, 0.1, 10))
    spoiled = spoiled.mask(unsteady & y.notna(), (y + np.roll(y, 1, axis=0)) / 2)
    spoiled = spoiled.mask(rng.random(y.shape) < 0.3)
    model = trial("Mistyped, unsteady, missing", (X, spoiled), (X_test, truth))
report("Clean", "Mistyped, unsteady, missing")

# %% [markdown]
# The model also points them out, in `suspects_`, so that someone can check the laboratory's book.
# A row with several suspects is more likely to have been sampled while the plant was moving.

# %%
formats = {"assay": "{:.3f}", "expected": "{:.3f}", "deviations": "{:.0f}"}
kit.table(model.suspects_.head(6), "The first suspects (simulated).", formats, index=False)

# %% tags=["hide-input"]
harm = (spoiled - y).abs().stack().dropna()
listed = pd.MultiIndex.from_frame(model.suspects_[["row", "column"]])
serious = harm.index[harm > 0.02]
kit.say(
    f"Of the {len(serious)} assays that were moved by more than ten times the noise, it lists "
    f"{serious.isin(listed).sum()}. It lists {(harm[listed] == 0).sum()} that were sound."
)

# %% [markdown]
# ## Flow meters
#
# The profile is set by the gap between the export fraction $f = S - W$ and the feed's PrNd, which
# operators hold within 0.01 of zero. With $S$ and $W$ near 2, meter noise of 0.5% puts an error of
# about 0.014 on $f$. The noise is larger than the signal, and often has the wrong sign.
#
# So the model treats each row's true $f$ as unknown. The meters are one measurement of it, with a
# bias and a noise that are fitted. The stated export fractions, if they differ from the flows, are
# another. The row's own assays are a third.

# %%
X_metered = plant.meter(X, noise=0.005, bias=0.005)
test = plant.meter(X_test, noise=0.005, bias=0.005, seed=1), truth
model = trial("Noisy meters throughout", (X_metered, y), test, rival=True)
trial("Noisy meters, exact test flows", (model,), (X_test, truth))
kit.say(f"It puts the meters' noise at {100 * model.meter_noise_:.2f}%; the truth is 0.5%.")

# %% tags=["hide-input"]
cut = X.feed_Pr + X.feed_Nd
_, axes = plt.subplots(1, 2, sharex=True)
gaps = {"By the meters": X_metered.organic_fraction - cut, "Fitted": model.exports_ - cut}
for ax, (title, gap) in zip(axes, gaps.items(), strict=True):
    plots.parity(X.organic_fraction - cut, gap, "", ax=ax)
    ax.set(title=title, xlabel="True gap, share of feed", ylabel="Estimated gap, share of feed")
    ax.set(ylim=(-0.06, 0.04), xticks=[-0.01, 0, 0.01])
kit.figure(
    "Each training row's export less its feed's PrNd, as metered and as fitted (simulated).",
    "The metered gaps form a shapeless cloud. The fitted gaps lie on the line of agreement where "
    "they are negative, and scatter above zero where they are positive.",
)

# %% [markdown]
# The rows are now on their right side of the cut. A negative gap is pinned down, because its front
# lies among the assayed stages. A positive one is not, since its front lies above stage 45, but for
# the same reason it hardly changes the assays. So the plant is learned well, and a *what-if* with
# exact flows is answered well. But a new row has no assays to put its export right. All that
# the model can do is average over the exports that fit both the meters and the operators' habits,
# and widen its interval to match.

# %% tags=["hide-input"]
report("Clean", "Noisy meters, exact test flows", "Noisy meters throughout")

# %% [markdown]
# ```{note}
# A model trained on noisy meters must know which kind of flows it is given. By default it takes
# them as metered, unless the table as a whole stays closer to the cut than those meters could,
# which takes a dozen rows or so to show. Set `flows="exact"` for a single what-if, or
# `flows="metered"` to rule the switch out.
# ```
#
# The table's last row is the figure for a plant run from flow meters, and it is why a model of the
# cascade is not enough. [A few readings](../control/readings.ipynb) from the present profile fix
# the export as the assays did in training, and win the accuracy back.
#
# ## When the physics is wrong
#
# Suppose that the sampling points were labelled from the wrong end, so that no cascade at all fits
# the table. The model notices that its best fit is poor, drops the fitted departures if they do not
# help, and leaves the work to the Gaussian process. It is then a data-only model with some physical
# features, so it refuses rows far from its training data, as the network does.

# %%
backwards = dict(zip(ASSAYS, ASSAYS[::-1], strict=True))
train = X[: rows // 2], y[: rows // 2].rename(columns=backwards)
trial("Stages labelled backwards", train, (X_test, truth.rename(columns=backwards)), rival=True)
report("Stages labelled backwards")

# %% [markdown]
# ## All the trials

# %% tags=["hide-input"]
table = scores()
_, ax = plt.subplots(figsize=(7, 3.8))
for name, marker in [("HybridCascade", "o"), ("tree ensemble", "s")]:
    ax.plot(table[name], table.index, marker, color=plots.COLORS[name], label=name)
ax.set(xscale="log", xlabel="RMSE, mole fraction")
ax.invert_yaxis()
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
kit.figure(
    "The error under each kind of record. The last trial uses 500 rows (simulated).",
    "The hybrid's error stays near its clean level unless the meters are noisy or the "
    "physics is wrong, and it is below the forest's wherever both were run.",
)

# %% tags=["remove-cell"]
ours, trees = table.HybridCascade, table["tree ensemble"]
kit.glue(metered=ours["Noisy meters throughout"], loss=ours["Noisy meters throughout"] / ours.Clean)
assert quick or ours["Local chemistry"] < min(0.0015, trees["Local chemistry"] / 10)
assert quick or ours["Mistyped, unsteady, missing"] < 2 * ours.Clean
assert quick or ours["Noisy meters, exact test flows"] < 0.005
assert quick or (ours[trees.notna()] < trees.dropna()).all()
assert quick or table.covered.between(85, 97).all()

# %% [markdown]
# ## Takeaway
#
# Untidy assays cost little, since thousands of them support a few dozen weights. Noisy flows do not
# stop the model from learning the plant, but they leave it unable to say where the front is *now*.
# That takes a measurement of the profile, which is what the photos of the next part provide.
#
# ## Exercises
#
# **1.** How good would the meters have to be? Repeat the trial with noise of 0.02%, on 200 rows.

# %% tags=["hide-cell"]
fine = HybridCascade().fit(plant.meter(X[:200], noise=0.0002), y[:200])
error = rmse(truth, fine.predict(plant.meter(X_test, noise=0.0002, seed=1)))
kit.say(
    f"The RMSE is still {error:.4f}, or {error / ours.Clean:.0f} times the clean one (simulated)."
)

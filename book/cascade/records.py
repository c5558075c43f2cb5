# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Untidy records
#
# How much of the hybrid model's accuracy survives the records that a plant really keeps? We spoil
# simulated records in one way after another. Gaps, bounds and typing errors cost little. Impurity
# that no stage can remove is learned, and a wrongly described cascade is caught. Flow meters are
# another matter. With half a per cent of noise the model still learns the plant, but a prediction
# from those meters alone has an RMSE of {glue:text}`metered:.3f` in mole fraction, which is
# {glue:text}`loss:.0f` times the error on exact flows.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs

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
rows, n_trees = (20, 4) if quick else (300, 100)

# %% [markdown]
# Each trial trains on 300 operating points of the virtual plant, and is scored against the truth
# for 300 new ones. This plant [flatters the model](hybrid.ipynb#other-plants-and-another-ore), so
# what counts here is how each error compares with that from clean records.

# %%
plant = VirtualPlant()
X, X_test = plant.cases(rows, seed=0), plant.cases(rows, seed=100)
y, truth = plant.assay(X), plant.assay(X_test, noise=0)

# %% tags=["hide-input"]
scores = pd.DataFrame(columns=["RMSE", "In the 90% interval"], dtype=float)


def score(name: str, model: HybridCascade, cases: pd.DataFrame, true: pd.DataFrame) -> None:
    """Note the error, and the share of new assays that fall in their intervals."""
    table = model.predict_table(cases)
    low, predicted, high = (table[true.columns + end] for end in ("_low", "_predicted", "_high"))
    assays = (true + np.random.default_rng(0).normal(0, 0.002, true.shape)).clip(0, 1).to_numpy()
    inside = np.mean((low.to_numpy() <= assays) & (assays <= high.to_numpy()))
    scores.loc[name] = rmse(true, predicted), inside


def report(*names: str) -> None:
    table = scores.loc[["Clean", *names]].reset_index(names="Records")
    caption = "RMSE in mole fraction, and the share of new assays in their interval (simulated)."
    kit.table(table, caption, {"RMSE": "{:.5f}", "In the 90% interval": "{:.0%}"}, index=False)


clean = HybridCascade().fit(X, y)
score("Clean", clean, X_test, truth)

# %% [markdown]
# ## Gaps and bounds
#
# A blank is an assay that was not taken, and adds nothing to the fit. A bound such as `<0.01` is
# information: it counts by the probability that an assay would have come out below 0.01. Reading it
# as zero, or as half the bound, would bend the tails of the profile. Any mix of stages, phases and
# single elements can share one table, since each is a view of the same profile.

# %%
rng = np.random.default_rng(1)
gappy = y.mask(rng.random(y.shape) < 0.3)
bounded = y.astype(object).mask(y < 0.01, "<0.01")
score("30% missing", HybridCascade().fit(X, gappy), X_test, truth)
score("Bounds below 0.01", HybridCascade().fit(X, bounded), X_test, truth)
report("30% missing", "Bounds below 0.01")

# %% [markdown]
# ## Unknown separation factors
#
# A plant may not know its separation factors. Leave the `beta_` columns out, and the model fits
# them. It takes the elements in P507's order, with Y between Ho and Er, unless `order` gives
# another. What comes back is what the plant *achieves*, after its temperature and acid.

# %%
nominal = {"beta_Ce_La": 4.0, "beta_Pr_Ce": 2.2, "beta_Nd_Pr": 1.4}
fixed = VirtualPlant(betas={name: (beta, beta) for name, beta in nominal.items()})
cases = fixed.cases(rows // 2)
model = HybridCascade().fit(cases.drop(columns=list(nominal)), fixed.assay(cases))
betas = pd.DataFrame({"Nominal": nominal, "Fitted": model.betas_})
kit.table(betas, "Separation factors from assays of PrNd alone (simulated).", "{:.2f}")

# %% [markdown]
# ## Mistyped assays and unsteady rows
#
# One slipped decimal point misses by a hundred standard deviations, and least squares would give it
# the weight of ten thousand good assays. The model expects a few wild values, so an assay's pull
# *falls* once its miss is large. To test that, we slip the decimal point in 1% of the assays, and
# replace 1% of the rows by a profile halfway to another operating point's.

# %%
mistyped, unsteady = rng.random(y.shape) < 0.01, rng.random((rows, 1)) < 0.01
spoiled = y.mask(mistyped, y * np.where(y > 0.1, 0.1, 10))
spoiled = spoiled.mask(unsteady & y.notna(), (y + np.roll(y, 1, axis=0)) / 2)
model = HybridCascade().fit(X, spoiled)
score("Mistyped and unsteady", model, X_test, truth)
report("Mistyped and unsteady")

# %% [markdown]
# The model also points them out, in `suspects_`, so that someone can check the laboratory's book.
# A row with several suspects is more likely to have been sampled while the plant was moving.

# %% tags=["hide-input"]
formats = {"assay": "{:.3f}", "expected": "{:.3f}", "deviations": "{:.0f}"}
caption = "The first suspects. Each miss is in standard deviations (simulated)."
kit.table(model.suspects_.head(5), caption, formats, index=False)
harm = (spoiled - y).abs().stack()
listed = pd.MultiIndex.from_frame(model.suspects_[["row", "column"]])
serious = harm.index[harm > 0.02]
kit.say(
    f"Of the {len(serious)} assays that were moved by more than ten times the noise, it lists "
    f"{serious.isin(listed).sum()}. Sound assays that it lists: {(harm[listed] == 0).sum()}."
)

# %% [markdown]
# ## Impurity that no stage removes
#
# In theory, more stages and more flow reach any purity. In a plant, droplets carried over with the
# wrong phase, a leak or a dirty reagent put a floor under the impurity. The stages look healthy,
# and only the product's own assays show it. So the model gives each assayed product a floor
# $\varepsilon$:
#
# $$
# \text{impurity} = \varepsilon + (1 - \varepsilon)\,\text{impurity from the stages} .
# $$
#
# We add 0.3% to the aqueous product, which is assayed to about 5% of its impurity. One model is
# given the assays of both products, and one is not.

# %%
assays = plant.assay(X, ["aqueous_1", *ASSAYS, "organic_60"])
assays["aqueous_1"] += 0.003 * rng.normal(1, 0.05, rows)
with_products, without = HybridCascade().fit(X, assays), clean

# %% [markdown]
# Look at the left of the figure, where the stages alone would make the purest product.

# %% tags=["hide-input"]
from_stages = plant.assay(X_test, ["aqueous_1"], noise=0).aqueous_1
_, ax = plt.subplots()
line = np.geomspace(from_stages.min(), from_stages.max())
ax.plot(line, 0.003 + line, color=plots.INK, linewidth=1, label="truth")
for label, model, marker in [
    ("with product assays", with_products, "o"),
    ("without", without, "x"),
]:
    ax.plot(from_stages, 1 - model.predict_purity(X_test).aqueous_purity, marker, ms=4, label=label)
ax.set(xscale="log", xlabel="Impurity from the stages alone, mole fraction")
ax.set(yscale="log", ylabel="Predicted impurity, mole fraction")
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
kit.figure(
    "The aqueous product's impurity, in a plant with a floor of 0.3% (simulated).",
    "With product assays, the predictions level off at the floor, as the truth does. Without them "
    "they fall on, to impurities thousands of times too small.",
)
check = with_products.plant_.aqueous_product
assert quick or with_products.plant_.verified and not without.plant_.verified
kit.glue(floor=100 * check.floor, product_error=100 * check.log_error)

# %% [markdown]
# The first model finds a floor of {glue:text}`floor:.2f`%. The second predicts purities that this
# plant will never reach, and nothing in its data could warn it.
#
# So a purity counts as *verified* only if the model predicts at least five assays of that product,
# each from a fit without its row, with a typical error of less than a factor of two. Here that
# error is {glue:text}`product_error:.0f`% of the impurity, and [advice](advice.ipynb) adds it to
# its margin. `predict_purity(cases, coverage=0.9)` gives each purity's range, and says whether it
# is verified.
#
# ## Flow meters
#
# The profile is set by the gap between the export fraction $f = S - W$ and the feed's PrNd, which
# operators hold within 0.01 of zero. With the flows $S$ and $W$ near 2, meter noise of 0.5% puts an
# error of about 0.014 on $f$. The noise is larger than the gap, and often has the wrong sign.
#
# So the model treats each row's true $f$ as unknown. The meters are one measurement of it, with a
# bias and a noise that are fitted. The row's own assays are another.

# %%
X_metered = plant.meter(X, noise=0.005, bias=0.005)
model = HybridCascade().fit(X_metered, y)
kit.say(model.diagnosis_.message)

# %% [markdown]
# Compare what the meters say of each training row with what the fit makes of it.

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
# A negative gap is pinned down, because its front lies among the assayed stages. A positive one is
# not, since its front lies above stage 45, but for the same reason it hardly changes the assays.
#
# The model must now be told what a new table's flows are. By default they are readings of the same
# meters. A new row has no assays to put its export right, so the model averages over the exports
# that agree with both the meters and the way the plant was run, and widens its interval to match.
# With `flows="exact"` they are a *what-if*: the true flows, whatever the meters would show.

# %%
X_test_metered = plant.meter(X_test, noise=0.005, bias=0.005, seed=1)
score("Noisy meters, new readings", model, X_test_metered, truth)
score("Noisy meters, a what-if", model.set_params(flows="exact"), X_test, truth)
report("Noisy meters, a what-if", "Noisy meters, new readings")

# %% tags=["hide-input"]
gap = "gap = organic_fraction - feed_Pr - feed_Nd"
grid = {"min_samples_leaf": [1, 4], "max_features": [0.5, 1.0]}
search = GridSearchCV(ExtraTreesRegressor(n_trees // 4, random_state=0), grid, cv=3)
forest = search.fit(X_metered.eval(gap), y).best_estimator_.set_params(n_estimators=n_trees)
trees = rmse(truth, forest.fit(X_metered.eval(gap), y).predict(X_test_metered.eval(gap)))

errors = scores.RMSE
metered = errors["Noisy meters, new readings"]
kit.glue(metered=metered, loss=metered / errors.Clean, trees=trees)
assert quick or metered < trees and errors["Noisy meters, a what-if"] < metered / 5
assert quick or errors.filter(regex="^(?!Noisy)").max() < 2 * errors.Clean
assert quick or scores["In the 90% interval"].between(0.85, 0.97).all()

# %% [markdown]
# The plant is learned, as the what-if shows. The last row's error comes from the meters, so a
# model of another kind does not escape it: a tuned forest of trees has an RMSE of
# {glue:text}`trees:.3f` on the same records.
# [A few readings](../control/readings.ipynb) from the present profile fix the export as the assays
# did in training, and win the accuracy back.
#
# ## When the cascade is described wrongly
#
# A model with hundreds of weights can bend to meet assays that it was given wrongly, and its advice
# would then be confident and false. So each fit judges itself. It looks for errors larger than a
# laboratory's, and for values that no plant has, such as stages twice as good as an ideal one. If
# it finds anything odd, it tries other numberings, stage counts, feed stages and orders of the
# elements, to see whether one explains the assays far better.
#
# Here are 20 rows from a cascade of 24 stages, described in four ways.

# %%
short = VirtualPlant(n_stages=24, weak_stages={8: 0.6})
cases, sampled = short.cases(20), [6, 10, 14, 17]
assays = short.assay(cases, ["aqueous_1", *(f"aqueous_{j}" for j in sampled), "organic_24"])
backwards = ["aqueous_24", *(f"aqueous_{25 - j}" for j in sampled), "organic_1"]
descriptions = {
    "Rightly": (24, cases, assays),
    "Assays numbered backwards": (24, cases, assays.set_axis(backwards, axis=1)),
    "Six stages too few": (18, cases, assays.rename(columns={"organic_24": "organic_18"})),
    "Feed three stages too high": (24, cases.eval("feed_stage = feed_stage + 3"), assays),
}

# %% tags=["hide-input"]
causes = []
for label, (n_stages, table, values) in descriptions.items():
    diagnosis = HybridCascade(n_stages, diagnose=not quick).fit(table, values).diagnosis_
    kit.say(f"**{label}.** {diagnosis.message}")
    causes.append(diagnosis.cause)
assert quick or causes == ["", "numbering", "stage count", "feed stage"]

# %% [markdown]
# When the physics does not fit, the model gives no profile, purity, efficiency or separation
# factor, and no advice is feasible. It still predicts the assayed outputs near its training rows,
# with a Gaussian process that learns the pattern in what the physics missed.
#
# One mistake can pass. Too *many* stages look just like stages that do no work, so the model may
# report those as weak, and only suggest checking the count.
#
# ## Takeaway
#
# Untidy assays cost little. Assay both products, or no purity can be verified. Read the diagnosis
# before anything else. Noisy flows do not stop the model from learning the plant, but they leave it
# unable to say where the front is *now*. That takes a measurement of the profile.
#
# ## Exercises
#
# **1.** Would meters 25 times better be enough to place the front? Repeat the trial with noise of
# 0.02%, on 100 rows.

# %% tags=["hide-cell"]
fine = HybridCascade(diagnose=False).fit(plant.meter(X[:100], noise=0.0002), y[:100])
error = rmse(truth[:100], fine.predict(plant.meter(X_test[:100], noise=0.0002, seed=1)))
assert quick or error > 5 * errors.Clean
kit.say(
    f"No. The RMSE is still {error:.3f} in mole fraction, or {error / errors.Clean:.0f} times that "
    "from exact flows (simulated)."
)

# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Advice
#
# The feed has changed. What should the flows be? {cite:t}`xu2024` want their network to support
# that decision, but it predicts ten assays, and an operator needs two set points. `advise` searches
# the fitted hybrid model for the flows that keep both products pure with the least extractant.
#
# We apply its advice to the true virtual plant, which the model knows only through 1,000 rows of
# assays. Of the advised cases, {glue:text}`met:.0%` reach a purity of 99.5% at both ends, and the
# extractant is at most {glue:text}`excess:.1%` above the true least. Every number here is
# **simulated**, and supposes pumps that deliver exactly what they are set to.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
purity = 0.995
n_cases = 80

# %% tags=["hide-input"]
from book import kit

kit.start()

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from book.kit.didymium import fitted
from reelib.cascade import HybridCascade, VirtualPlant, advise
from reelib.plots import BLUE, COLORS, GREY, INK, ORANGE

rows, n_cases = (100, 4) if quick else (1000, n_cases)

# %% [markdown]
# ## One change of feed
#
# We fit the model to the virtual plant's records, with assays of five stages and of both products.
# The plant has been running well on a feed with 22% PrNd. Then a richer batch arrives, with 25%.

# %%
plant = VirtualPlant()
hybrid = fitted(plant, rows)
usual = dict(feed_La=0.25, feed_Ce=0.53, feed_Pr=0.045, feed_Nd=0.175, feed_mode=0, feed_stage=30)
usual |= dict(beta_Ce_La=3.0, beta_Pr_Ce=2.0, beta_Nd_Pr=1.5, extractant=1.82, scrub=1.6)
richer = pd.DataFrame([usual | dict(feed_Ce=0.50, feed_Nd=0.205)])

# %% [markdown]
# `advise` returns the cases with new flows, so its result goes straight back into the plant. By
# default it keeps each pump within the range of the training rows. We also ask with wider limits,
# to see how far the purity alone would let the flows fall.

# %%
wide = {"extractant_limits": (0.3, 3.0), "scrub_limits": (0.3, 3.0)}
advice, lean = advise(hybrid, richer, purity), advise(hybrid, richer, purity, **wide)


def true_purities(plant: VirtualPlant, cases: pd.DataFrame) -> pd.DataFrame:
    _, aqueous, organic = plant.profiles(cases.filter(list(usual)))
    return pd.DataFrame({"organic": organic[:, -1, 2:].sum(1), "aqueous": aqueous[:, 0, :2].sum(1)})


# %% tags=["hide-input"]
options = pd.concat([richer, advice, lean], ignore_index=True)
shown = options[["extractant", "scrub", "scrub_low", "scrub_high"]]
shown = shown.join(true_purities(plant, options).add_suffix(" purity"))
kit.table(
    shown.set_axis(["flows unchanged", "advised", "advised, wide limits"]),
    "Flows for the richer feed, in moles per mole of feed, with the window for the scrub and the "
    "purities that the true plant then reaches. Simulated.",
    "{:.4f}",
)

# %% [markdown]
# With the old flows, the extra PrNd has nowhere to go but the aqueous product. The advice opens the
# export fraction to match, and lowers both flows, since these sixty stages are more than the job
# needs. The result also has `extractant_change` and `scrub_change`, the predicted purities, and a
# `note` that says in words what limits the answer.
#
# ## How it searches
#
# Two flows are hard to search directly: the good region is a sliver along the line $S - W = z$. So
# `advise` works with the extractant $S$ and the gap between the export fraction and the cut. For
# each product it computes a **margin**,
#
# $$ M = \ln \frac{\text{allowed impurity}}{\text{predicted impurity}} - 2.5\,\sigma $$
#
# where $\sigma$ is the model's uncertainty in that logarithm. It comes from the fit, with a floor
# of 1.2% of the logarithm itself, for effects that the fit has no term for. Widening the gap helps
# the aqueous product and harms the organic one, so for each $S$ the best gap makes the two margins
# equal. The advice is the least $S$ at which they reach zero.
#
# The figure maps the true plant in those two coordinates, which no operator could do.

# %% tags=["hide-input"]
flows, gaps = np.meshgrid(
    np.linspace(0.6, 1.9, 10 if quick else 66), np.linspace(-5e-3, 2.5e-3, 46)
)
grid = richer.loc[[0] * flows.size]
grid = grid.assign(extractant=flows.ravel(), scrub=(flows - 0.25 - gaps).ravel())
worse = true_purities(plant, grid).min(axis=1).to_numpy().reshape(flows.shape)
ax = plt.subplots()[1]
ax.contourf(flows, 1000 * gaps, worse, [purity, 1], colors=[GREY], alpha=0.3)
ax.fill([], [], color=GREY, alpha=0.3, label="truly on specification")
for answer, color, label in [(advice, BLUE, "advised"), (lean, ORANGE, "advised, wide limits")]:
    row = answer.iloc[0]
    gap = 1000 * (row.extractant - 0.25 - row[["scrub", "scrub_low", "scrub_high"]].to_numpy(float))
    ax.plot([row.extractant] * 2, gap[1:], color=color, linewidth=2)
    ax.plot(row.extractant, gap[0], "o", color=color, label=label)
ax.set(xlabel="Extractant, mol per mol of feed", ylabel="Gap, mmol per mol of feed")
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=1)
kit.figure(
    f"Where both products are {purity:.1%} pure, with the advised flows and windows. Simulated.",
    "A horizontal band that narrows to a tip on the left. One advised point is at the "
    "tip. The other is further right, with a window almost as tall as the band.",
)

# %% [markdown]
# The band has a tip, where the stages run out, and a ceiling and a floor that no extractant can
# move: they are the impurities that the specification itself allows. At the tip the window closes,
# so the least extractant is also the least forgiving.
#
# ## Does the advice hold?
#
# We draw new operating points, with other feeds, separation factors and feed stages, take the
# advice, and run the true plant on it. For the true least extractant we search the plant itself, by
# bisection, at the export fraction where both products reach their limits together
# (see [sizing](sizing.ipynb)).


# %%
def true_least(plant: VirtualPlant, cases: pd.DataFrame, limits: list) -> np.ndarray:
    export = (cases.feed_Pr + cases.feed_Nd - (1 - purity)) / (2 * purity - 1)
    lead = (export - cases.feed_mode).to_numpy()
    low, high = np.clip(np.add.outer(limits[1], lead), *limits[0])
    for _ in range(14):
        middle = (low + high) / 2
        trial = cases.assign(extractant=middle, scrub=middle - lead)
        pure = true_purities(plant, trial).min(axis=1) >= purity
        low, high = np.where(pure, low, middle), np.where(pure, middle, high)
    return high


def trial(plant: VirtualPlant, model: HybridCascade, pumps: dict) -> pd.DataFrame:
    advised = advise(model, plant.cases(n_cases, seed=1), purity, **pumps)
    least = true_least(plant, advised, list((pumps or model.flow_range_).values()))
    impurity = 1 - true_purities(plant, advised).min(axis=1)
    return advised.assign(impurity=impurity, excess=advised.extractant / least - 1)


# %% [markdown]
# Within the training rows' flows, the least extractant is usually just above a pump's lower limit,
# which makes an easy test. With wide limits the model must find the tip, at flows well below any
# that it has seen. We then make it harder in two ways: a plant whose chemistry lies outside the
# theory, and a model that has never seen a product assay.

# %%
odd, records = VirtualPlant(coupling=1.0), plant.cases(rows)
blind = HybridCascade().fit(records, plant.assay(records))
trials = {
    "training limits": trial(plant, hybrid, {}),
    "wide limits": trial(plant, hybrid, wide),
    "wide, odd chemistry": trial(odd, fitted(odd, rows), wide),
    "wide, no product assays": trial(plant, blind, wide),
}

# %% tags=["hide-input"]
scores = {}
for name, result in trials.items():
    good = result[result.feasible]
    scores[name] = {
        "feasible, %": 100 * result.feasible.mean(),
        "on specification, %": 100 * (good.impurity <= 1 - purity).mean(),
        "median excess, %": 100 * good.excess.median(),
        "largest excess, %": 100 * good.excess.max(),
    }
scores = pd.DataFrame(scores).T.round(1) + 0.0
kit.table(
    scores,
    f"Advice for {n_cases} new cases, applied to the true plant. The excess is the advised "
    "extractant over the true least. Simulated.",
    "{:.1f}",
)
met, excess = scores["on specification, %"].min() / 100, scores["largest excess, %"].max() / 100
assert quick or (met >= 0.95 and excess <= 0.1)
kit.glue(met=met, excess=excess)

# %% [markdown]
# The aim was 95% on specification, within 10% of the least extractant. The figure shows how the
# margin is spent: a little more extractant buys an impurity safely below the limit.

# %% tags=["hide-input"]
ax = plt.subplots()[1]
for name, color in zip(list(trials)[1:], [BLUE, ORANGE, COLORS["Pr"]], strict=True):
    good = trials[name][trials[name].feasible]
    ax.scatter(100 * good.excess, 100 * good.impurity, s=14, color=color, alpha=0.6, label=name)
ax.axhline(100 * (1 - purity), color=INK, linestyle=":", label="limit")
ax.set(xlabel="Extractant above the true least, %", ylabel="True impurity of the\nworse product, %")
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
kit.figure(
    "Each advised case on the true plant, with wide pump limits. Simulated.",
    "A cloud of points below the impurity limit, within a few per cent of the least extractant.",
)

# %% [markdown]
# The model without product assays passes here because this plant's ends behave like its middle. A
# real plant's may not: a little organic phase carried over a weir spoils a product, and leaves the
# middle stages as they were. So its rows have `purity_verified` false, and their note says so.
#
# ## Pumps that wander
#
# `flow_tolerance` is how far each flow may stray from its set point, as a fraction. The advice then
# holds even when the two stray in opposite directions, which moves the gap by the tolerance times
# $S + W$. That must fit into the band above.

# %%
tolerances = [0, 0.0005, 0.001, 0.005]
loose = pd.concat([advise(hybrid, richer, purity, flow_tolerance=t, **wide) for t in tolerances])
loose = loose.set_axis([f"{100 * t:g}%" for t in tolerances])
kit.table(
    loose[["feasible", "extractant", "scrub", "scrub_low", "scrub_high"]],
    "The advice for the richer feed, by the tolerance of the flows. Simulated.",
    "{:.4f}",
)
assert quick or (loose.feasible.iloc[1] and not loose.feasible.iloc[-1])

# %% [markdown]
# A small tolerance costs a little extractant. At half a per cent, an ordinary meter's accuracy, no
# set points are safe, and `feasible` is false. That is a fact about the process. The way out is to
# measure the gap from inside the cascade, with [readings](../control/readings.ipynb), which
# `advise` also takes.
#
# ## When no flows will do
#
# If the purity is out of reach, `feasible` is false again, and the row holds the flows that come
# closest, with the purities to expect from them. Here the extractant has aged, so that the Pr/Ce
# separation factor is 1.3, and the customer wants 99.99%.

# %%
best = advise(hybrid, richer.assign(beta_Pr_Ce=1.3), purity=0.9999).iloc[0]
assert quick or not best.feasible
kit.say(
    f"The note reads: “{best.note}”. With S = {best.extractant:.3f} and W = {best.scrub:.3f}, "
    f"expect {best.organic_purity:.2%} and {best.aqueous_purity:.2%}."
)

# %% [markdown]
# ## Takeaway
#
# - `advise` gives the least extractant that meets both purities with a margin, and the window of
#   flows around it.
# - The window is never wider than the impurity that the specification allows. Say how well the
#   pumps hold their flows, and believe a `feasible` that is false.
# - Assay the products while collecting training rows, or the purities are unverified.
#
# ## Exercises
#
# **1.** PrNd is the product that sells, and needs 99.9%. LaCe may leave at 98%. How wide is the
# window for the scrub now, and on which side of the cut does it lie?

# %% tags=["hide-cell"]
row = advise(hybrid, richer, {"organic": 0.999, "aqueous": 0.98}).iloc[0]
low, high = row.extractant - 0.25 - row.scrub_high, row.extractant - 0.25 - row.scrub_low
kit.say(
    f"The gap may run from {low:.4f} to {high:+.4f}: nearly all below the cut. Giving up some PrNd "
    "to the cheap product is how operators buy a window that their meters can find."
)

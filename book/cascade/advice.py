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
# [the hybrid model](hybrid.ipynb) for the flows that keep both products pure with the least
# extractant.
#
# We apply its advice to virtual plants, which the model knows only through their assays. Of the
# cases that it calls feasible, {glue:text}`met:.0%` reach a purity of 99.5% in both products. But
# the flows must then be right to ±{glue:text}`accuracy:.2%`, and with ordinary meters the purity
# lasts about {glue:text}`hours:.0f` hours. Every number here is **simulated**.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
purity = 0.995
n_cases = 16  # in each trial

# %% tags=["hide-input"]
from book import kit

kit.start()

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from book.kit.didymium import fitted
from reelib.cascade import HybridCascade, VirtualPlant, advise, hours_on_specification
from reelib.plots import BLUE, GREY, ORANGE
from reelib.virtual import RunningPlant

rows, n_cases = (60, 2) if quick else (200, n_cases)

# %% [markdown]
# ## One change of feed
#
# We fit the model to 200 steady states of the virtual plant, with assays of five stages and of both
# products. The plant has been running well on a feed with 22% PrNd. Then a richer batch arrives,
# with 25%.

# %%
plant = VirtualPlant()
hybrid = fitted(plant, rows)
usual = dict(feed_La=0.25, feed_Ce=0.53, feed_Pr=0.045, feed_Nd=0.175, feed_mode=0, feed_stage=30)
usual |= dict(beta_Ce_La=3.0, beta_Pr_Ce=2.0, beta_Nd_Pr=1.5, extractant=1.82, scrub=1.6)
richer = pd.DataFrame([usual | dict(feed_Ce=0.50, feed_Nd=0.205)])

# %% [markdown]
# `advise` returns the cases with new flows, so its result goes straight back into the plant. By
# default it keeps each pump within the range that the model was fitted on. We also ask with wider
# limits, to see how far the purity alone would let the flows fall.

# %%
wide = {"extractant_limits": (0.3, 3.0), "scrub_limits": (0.3, 3.0)}
advice, lean = advise(hybrid, richer, purity), advise(hybrid, richer, purity, **wide)


def true_purities(plant: VirtualPlant | RunningPlant, cases: pd.DataFrame) -> pd.DataFrame:
    ends = plant.profiles(cases.filter(list(usual))).table(
        ["organic_60", "aqueous_1"], ["Pr", "Nd"]
    )
    return pd.DataFrame({"organic": ends.organic_60, "aqueous": 1 - ends.aqueous_1})


# %% tags=["hide-input"]
options = pd.concat([richer, advice, lean], ignore_index=True)
shown = options[["extractant", "scrub"]].join(true_purities(plant, options).add_suffix(" purity"))
kit.table(
    shown.set_axis(["flows unchanged", "advised", "advised, wide limits"]),
    "Flows for the richer feed, in moles per mole of feed, and the purities that the true plant "
    "then reaches, as mole fractions. Simulated.",
    "{:.4f}",
)

# %% [markdown]
# With the old flows, the extra PrNd has nowhere to go but the aqueous product. The advice raises
# the export fraction, extractant less scrub, to make room for it. It also lowers both flows, since
# these sixty stages are more than the job needs. The result has more columns: the change in each
# flow, the predicted purities, `feasible`, and a `note` that says in words what limits the answer.
#
# ## How it searches
#
# Two flows are hard to search directly, since only their difference is delicate. So `advise` works
# with the extractant $S$ and the gap between the export fraction and the cut, the feed's PrNd. For
# each product it computes a **margin**,
#
# $$ M = \ln \frac{\text{allowed impurity}}{\text{predicted impurity}} - 2.5\,\sigma $$
#
# The prediction is a cautious one, with the gap at the worst that the meters allow and every
# $\ln \beta$ 3% below the fitted one. $\sigma$ is the standard deviation of its logarithm. It joins
# the doubt that the fit leaves with the model's error on product assays that it was not fitted to.
#
# Widening the gap helps the aqueous product and harms the organic one, so for each $S$ the best gap
# makes the two margins equal. The advice is the least $S$ at which they reach zero. The figure maps
# the true plant in those two coordinates, which no operator could do.

# %% tags=["hide-input"]
flows, gaps = np.meshgrid(
    np.linspace(0.6, 1.9, 10 if quick else 53), np.linspace(-5e-3, 2.5e-3, 38)
)
grid = richer.loc[[0] * flows.size]
grid = grid.assign(extractant=flows.ravel(), scrub=(flows - 0.25 - gaps).ravel())
worse = true_purities(plant, grid).min(axis=1).to_numpy().reshape(flows.shape)
ax = plt.subplots()[1]
ax.contourf(flows, 1000 * gaps, worse, [purity, 1], colors=[GREY], alpha=0.3)
ax.fill([], [], color=GREY, alpha=0.3, label="truly on specification")
for answer, color, label in [(advice, BLUE, "advised"), (lean, ORANGE, "advised, wide limits")]:
    row = answer.iloc[0]
    window = 1000 * (np.array([row.export_low, row.export_high]) - 0.25)
    ax.plot([row.extractant] * 2, window, color=color, linewidth=2)
    ax.plot(
        row.extractant, 1000 * (row.extractant - row.scrub - 0.25), "o", color=color, label=label
    )
ax.set(xlabel="Extractant, mol per mol of feed", ylabel="Gap, mmol per mol of feed")
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=1)
kit.figure(
    f"Where both products are {purity:.1%} pure, with the advised flows and windows. Simulated.",
    "A horizontal band that narrows to a tip on the left. One advised point is near the "
    "tip. The other is further right, with a window almost as tall as the band.",
)

# %% [markdown]
# The band has a tip, where the stages run out. Its top and bottom are the impurities that the
# specification itself allows, so no amount of extractant can move them. Each vertical line is a
# **window**: the range of export fractions, `export_low` to `export_high`, that keeps the margin.
# Near the tip it closes, so the least extractant is also the least forgiving.
#
# ## Does the advice hold?
#
# We draw new cases, with other feeds, separation factors and feed stages, take the advice, and run
# the true plant on it. To find the least extractant that the plant really needs, we search the
# plant itself, at the export fraction where both products reach their limits together.


# %% tags=["hide-input"]
def true_least(plant: VirtualPlant | RunningPlant, cases: pd.DataFrame, limits: list) -> np.ndarray:
    export = (cases.feed_Pr + cases.feed_Nd - (1 - purity)) / (2 * purity - 1)
    lead = (export - cases.feed_mode).to_numpy()
    low, high = np.clip(np.add.outer(limits[1], lead), *limits[0])
    for _ in range(10):
        middle = (low + high) / 2
        trial = cases.assign(extractant=middle, scrub=middle - lead)
        pure = true_purities(plant, trial).min(axis=1) >= purity
        low, high = np.where(pure, low, middle), np.where(pure, middle, high)
    return high


def trial(truth: VirtualPlant | RunningPlant, model: HybridCascade, pumps: dict) -> dict:
    advised = advise(model, plant.cases(n_cases, seed=1), purity, **pumps).query("feasible")
    least = true_least(truth, advised, list((pumps or model.flow_range_).values()))
    return {
        "feasible": len(advised),
        "truly on specification": int((true_purities(truth, advised).min(axis=1) >= purity).sum()),
        "median excess, %": 100 * (advised.extractant / least - 1).median(),
    }


# %% [markdown]
# Within the flows that the model was fitted on, the least extractant is usually at a pump's lower
# limit, which makes an easy test. With wide limits the model must find the tip, at flows well below
# any that it has seen. We try that on a plant with
# [mass-action chemistry](../control/unsteady.ipynb), whose equations the model does not share.

# %%
other, records = RunningPlant(n_stages=60), plant.cases(rows)
truth = other.profiles(records).table(hybrid.outputs_, plant.extracted)
noise = pd.DataFrame(np.random.default_rng(0).normal(0, 0.002, truth.shape), columns=truth.columns)
products = ["aqueous_1", "organic_60"]  # their noise is 5% of their impurity
noise[products] *= 25 * truth[products] * (1 - truth[products])
stranger = HybridCascade().fit(records, (truth + noise).clip(0, 1))

# %% tags=["hide-input"]
trials = {
    "fitted limits, virtual plant": trial(plant, hybrid, {}),
    "wide limits, mass-action plant": trial(other, stranger, wide),
}
scores = pd.DataFrame.from_dict(trials, orient="index")
kit.table(
    scores,
    f"Advice for {n_cases} new cases, applied to the true plant. The excess is the advised "
    "extractant over the true least. Simulated.",
    "{:.1f}",
)
assert quick or scores["median excess, %"].is_monotonic_increasing
met = scores["truly on specification"].sum() / scores["feasible"].sum()
assert quick or (met >= 0.95 and scores["feasible"].min() >= 0.9 * n_cases)
kit.glue(met=met, excess=scores["median excess, %"].max() / 100)

# %% [markdown]
# The margin has a price: in the harder trial, the usual case gets
# {glue:text}`excess:.0%` more extractant than it needs.
#
# ## When the model is wrong
#
# A real plant can have faults that the theory lacks. Suppose that a little of each phase is carried
# over the wrong weir, and adds 1% of impurity to both products. The middle stages look as before.
# Or suppose that someone numbers the stages from the wrong end. We fit a model to each set of
# records, and ask all of them for the same purity.

# %%
few = records[:40]
sound = plant.assay(few, ["aqueous_1", "aqueous_25", "aqueous_35", "organic_60"])
tables = {
    "1% carried over": sound.assign(
        aqueous_1=sound.aqueous_1 + 0.01, organic_60=sound.organic_60 - 0.01
    ),
    "the same, products not assayed": sound[["aqueous_25", "aqueous_35"]],
    "numbered backwards": sound.set_axis(
        ["aqueous_60", "aqueous_36", "aqueous_26", "organic_1"], axis=1
    ),
}
models = {name: HybridCascade(diagnose=not quick).fit(few, y) for name, y in tables.items()}
wrong = pd.concat({name: advise(model, richer, purity) for name, model in models.items()})

# %% tags=["hide-input"]
wrong = wrong.droplevel(1)
kit.table(
    wrong[["feasible", "purity_verified", "note"]], "Advice from three doubtful fits. Simulated."
)
assert quick or (
    wrong.feasible.tolist() == [False, True, False] and not wrong.purity_verified.any()
)

# %% [markdown]
# The assays overrule the theory. A purity that no product assay ever reached is not feasible, and a
# model that cannot explain the assays gives no flows at all. The middle row is the one to remember:
# with no assays of the products, nothing can show the fault. So act on `feasible` only together
# with `purity_verified`.
#
# ## Pumps that exist
#
# So far the pumps have delivered exactly what they were set to. `flow_accuracy` says how exact that
# must be: the share by which both flows may be off, one high and the other low, before the export
# fraction leaves its window. `hours_on_specification` then follows
# [the cascade in time](dynamics.ipynb), with both flows half a per cent off, as an ordinary meter's
# may be. We assume that each stage holds an hour of feed.

# %%
both = pd.concat([advice, lean]).set_axis(["advised", "advised, wide limits"])
both["hours"] = hours_on_specification(hybrid, both, purity, meter_error=0.005, holdup=1.0)

# %% tags=["hide-input"]
needs = {"accuracy needed, ± %": 100 * both.flow_accuracy, "hours on specification": both.hours}
kit.table(
    pd.DataFrame(needs),
    "What the advice for the richer feed asks of the pumps, and how long it lasts with flows that "
    "are 0.5% off. Simulated.",
    dict(zip(needs, ["{:.3f}", "{:.0f}"], strict=True)),
)
assert quick or both.flow_accuracy.max() < 0.005 / 2
kit.glue(accuracy=both.flow_accuracy.iloc[0], hours=both.hours.iloc[0])

# %% [markdown]
# No set points survive an ordinary meter for good. That is a fact about the process, and not about
# the model. If you know how well your pumps hold their flows, give it as `flow_tolerance`, and the
# advice will keep that much in hand or say that it cannot.
#
# The way out is to measure the gap from inside the cascade. `advise` takes
# [readings](../control/readings.ipynb) of a settled plant. To hold a running plant on
# specification, [close the loop](../control/loop.ipynb).
#
# ## Takeaway
#
# - `advise` gives the least extractant that meets both purities with a margin, and one window for
#   the two flows.
# - Assay the products while collecting training rows. Only they can verify a purity, or show that
#   it is out of reach.
# - The window is never wider than the impurity that the specification allows, which is far finer
#   than a flow meter. Set points start a plant well, and feedback keeps it there.
#
# ## Exercises
#
# **1.** PrNd is the product that sells, and needs 99.9%. LaCe may leave at 98%. How exact must the
# flows be now, and on which side of the cut does the window lie?

# %% tags=["hide-cell"]
row = advise(hybrid, richer, {"organic": 0.999, "aqueous": 0.98}).iloc[0]
kit.say(
    f"To ±{row.flow_accuracy:.2%}. The gap may run from {row.export_low - 0.25:.4f} to "
    f"{row.export_high - 0.25:+.4f} moles per mole of feed, nearly all below the cut. Giving up "
    "some PrNd to the cheap product is how operators buy a window that their meters can find."
)

# %% [markdown]
# **2.** The extractant has aged, so that the Pr/Ce separation factor is 1.3, and the customer wants
# 99.99%. What does `advise` say, and what is the best that the plant can do?

# %% tags=["hide-cell"]
best = advise(hybrid, richer.assign(beta_Pr_Ce=1.3), purity=0.9999).iloc[0]
assert quick or not best.feasible
kit.say(
    f"It is not feasible, and the note reads: “{best.note}”. With an extractant of "
    f"{best.extractant:.3f} and a scrub of {best.scrub:.3f} moles per mole of feed, expect "
    f"{best.organic_purity:.2%} in the organic product and {best.aqueous_purity:.2%} in the "
    "aqueous."
)

# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Sizing a cascade, and a plant
#
# How many stages does a separation need, and how much reagent? The two trade against each other. To
# split our light rare earths into LaCe and PrNd, both 99.9% pure, takes {glue:text}`stages` ideal
# stages at the customary scrub flow. Cutting the scrub by {glue:text}`saved:.0%` from there takes
# {glue:text}`lean_stages`. The classical hand formulas ask for {glue:text}`xu_miss` stages more
# than the first answer, which is why `design` confirms every count with the solver. A whole plant
# is a train of such cascades, and the order of its cuts matters too: for one light ore, the worst
# order takes {glue:text}`worst_order:.0%` more reagent than the best.
#
# This chapter uses the ideal cascade of [the process](process.ipynb). Its results are
# **simulated**, and its feeds and separation factors are assumed, unless it says otherwise.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
purity = 0.999

# %% tags=["hide-input"]
from book import kit

kit.start()

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from reelib.cascade import Basis, design, design_train, equip, simulate
from reelib.cascade.flowsheet.drawing import draw_flowsheet
from reelib.cascade.flowsheet.factors import MEASURED
from reelib.plots import BLUE, COLORS, GREY, INK

# %% [markdown]
# ## The purities fix the export fraction
#
# Let $z$ be the cut, the feed's share of the elements to be extracted. They leave in the organic
# product, whose purity is $P_o$, or as the impurity of the aqueous product, whose purity is $P_a$.
# So $z = f P_o + (1 - f)(1 - P_a)$, and the export fraction is
#
# $$ f = \frac{z - (1 - P_a)}{P_o + P_a - 1} $$
#
# No stage count enters. The difference between the two flows is settled before we have chosen any
# equipment, and only their size is left.

# %%
feed = dict(feed_La=0.30, feed_Ce=0.45, feed_Pr=0.06, feed_Nd=0.19)
feed |= dict(beta_Ce_La=3.0, beta_Pr_Ce=2.0, beta_Nd_Pr=1.5)
cut, beta = 0.25, feed["beta_Pr_Ce"]
export = (cut - (1 - purity)) / (2 * purity - 1)

# %% [markdown]
# ## The least scrub, and the usual one
#
# With too little scrub, the stages beside the feed all reach the same composition, and more of them
# add nothing. That is a **pinch**. For two elements with separation factor $\beta$ and an aqueous
# feed, it sets in at $W = 1/(\beta - 1)$. An organic feed needs $1 - z$ more, since all its LaCe
# must be washed out. Xu Guangxian's rule places a plant above that limit with one number, $k$:
#
# $$ W = \frac{1}{\beta^k - 1}, \qquad S = W + f $$
#
# At $k = 1$ this is the least scrub, and as $k$ falls to 0 the flows grow without bound. Plants use
# $k$ near 0.7. With more than two elements, $\beta$ is that of the neighbours across the cut.
#
# ## Counting stages by hand
#
# Where PrNd is a trace, each extraction stage divides it by $\beta S/(W + 1)$. Where LaCe is a
# trace, each scrubbing stage divides it by $\beta W/S$. Taking those factors for the whole of each
# section gives the logarithmic stage counts
#
# $$ n = \frac{\ln b}{\ln\left(\beta S/(W + 1)\right)}, \qquad m = \frac{\ln a}{\ln(\beta W/S)} $$
#
# in which $b$ and $a$ are the factors by which the aqueous and the organic product improve on the
# feed's ratio of wanted to unwanted elements.

# %%
scrub = 1 / (beta**0.7 - 1)
extractant, odds, feed_odds = scrub + export, purity / (1 - purity), cut / (1 - cut)
n = np.log(odds * feed_odds) / np.log(beta * extractant / (scrub + 1))
m = np.log(odds / feed_odds) / np.log(beta * scrub / extractant)

# %% [markdown]
# The formulas treat all of the feed as Ce and Pr, the hardest pair, though La and Nd part far more
# easily. And they treat the middle of the cascade like its ends. So they are a first guess.
# `design` takes the same flows, and searches with the solver for the fewest stages that reach both
# purities, trying the feed at different stages for each count.

# %%
sized = design(feed, purity, extracted=["Pr", "Nd"], k=0.7)
best = sized.iloc[0]
by_hand = sized.assign(n_stages=round(n) + round(m), feed_stage=round(n))

# %% [markdown]
# Its result is a table of cases, so it goes straight into `simulate`. We solve both designs, and
# the solver's design with one stage taken out.


# %% tags=["hide-input"]
def purities(cases: pd.DataFrame, n_stages: int) -> pd.DataFrame:
    _, aqueous, organic = simulate(cases, n_stages)
    return pd.DataFrame({"organic": organic[:, -1, 2:].sum(1), "aqueous": aqueous[:, 0, :2].sum(1)})


shorter = sized.assign(n_stages=sized.n_stages - 1)
rows = {}
for name, case in {"by hand": by_hand, "design": sized, "one stage fewer": shorter}.items():
    counts = {"stages": case.n_stages[0], "feed stage": case.feed_stage[0]}
    rows[name] = counts | dict(purities(case, case.n_stages[0]).iloc[0].add_suffix(" purity"))
kit.table(
    pd.DataFrame.from_dict(rows, orient="index"),
    f"Three cascades with S = {extractant:.4f} and W = {scrub:.4f}. Simulated.",
    "{:.5f}",
)
assert rows["design"]["organic purity"] >= purity > rows["one stage fewer"]["organic purity"]

# %% [markdown]
# ## Where the feed goes
#
# Keep the stages and the flows, and move the feed. A section that is too short lets its impurity
# through. With the export fraction fixed, every mole that strays one way pushes a mole the other
# way, so *both* products suffer.

# %% tags=["hide-input"]
n_stages = int(best.n_stages)
moved = sized.loc[[0] * (n_stages - 4)].assign(feed_stage=range(3, n_stages - 1))
impurity = 1 - purities(moved, n_stages)
ax = plt.subplots()[1]
for phase in impurity:
    ax.plot(moved.feed_stage, impurity[phase], "o-", ms=3, color=COLORS[phase], label=phase)
ax.axhline(1 - purity, color=INK, linestyle=":", label="limit")
ax.set(xlabel="Feed stage", ylabel="Impurity, mole fraction", yscale="log")
ax.set_xticks(range(4, n_stages, 2))
ax.legend(title="Product", loc="center left", bbox_to_anchor=(1, 0.5))
kit.figure(
    f"Both products' impurities against the feed stage, in {n_stages} stages. Simulated.",
    "Two V-shaped curves that dip just below the limit at the same feed stage.",
)

# %% [markdown]
# A cascade with the fewest stages has little choice of feed stage, and almost no window for its
# flows: it meets the specification only very near one export fraction. A real design adds stages
# for that reason, and again for stages that fall short of equilibrium.
#
# ## Stages against reagent
#
# Stages cost once, in tanks and in the extractant and rare earth that fill them. Flow costs every
# day: each mole of $S$ takes alkali to prepare the extractant, and each mole of $W$ takes acid.
# Give `design` a list of $k$, and it returns the trade between them. We do so for our cut, and for
# the harder one that follows it, between Pr and Nd.

# %%
ks = np.linspace(0.3, 0.95, 4 if quick else 14)
didymium = dict(feed_Pr=0.24, feed_Nd=0.76, beta_Nd_Pr=1.5)
trades = {
    "LaCe / PrNd, β = 2": design(feed, purity, ["Pr", "Nd"], k=1.55 * ks),
    "Pr / Nd, β = 1.5": design(didymium, purity, k=ks),
}

# %% [markdown]
# Each curve has two limits. On the left is the pinch. With four elements it lies well beyond $k =
# 1$, again because La and Nd are easy, so we take that curve further. Along the bottom is the count
# for endless reagent, at which every stage gains the full factor $\beta$: Fenske's
# $\ln(ab)/\ln\beta$ for two elements.

# %% tags=["hide-input"]
ax = plt.subplots()[1]
usual = [best, design(didymium, purity).iloc[0]]
for (name, trade), color, mark in zip(trades.items(), [BLUE, COLORS["Nd"]], usual, strict=True):
    ax.plot(trade.scrub, trade.n_stages, "o-", ms=3, color=color, label=name)
    ax.plot(mark.scrub, mark.n_stages, "o", ms=11, mfc="none", color=INK)
ax.plot([], [], "o", ms=11, mfc="none", color=INK, label="k = 0.7")
ax.axhline(2 * np.log(odds) / np.log(1.5), color=GREY, linestyle=":", label="Fenske, Pr / Nd")
ax.set(xlabel="Scrub, mol per mol of feed", ylabel="Stages", xlim=(0, None), ylim=(0, None))
ax.legend()
kit.figure(
    f"The fewest ideal stages for two products of {purity:.1%} purity. Simulated.",
    "Two curves that fall steeply and then level off. The Pr/Nd curve lies above and to the right, "
    "and k = 0.7 is at its bend.",
)

# %% tags=["remove-cell"]
lean = trades["LaCe / PrNd, β = 2"].iloc[-1]
purer = design(feed, 1 - (1 - purity) / 10, ["Pr", "Nd"]).iloc[0]
kit.glue(stages=n_stages, lean_stages=int(lean.n_stages), saved=1 - lean.scrub / best.scrub)
assert by_hand.n_stages[0] > n_stages
kit.glue(xu_miss=int(by_hand.n_stages[0]) - n_stages, nine=int(purer.n_stages) - n_stages)
kit.glue(harder=usual[1].n_stages / n_stages, thirstier=usual[1].scrub / best.scrub)

# %% [markdown]
# For two elements, the customary $k = 0.7$ sits at the bend, where neither saving is cheap any
# more. For our four it is generous with reagent. The separation factor matters more than anything
# else: Pr/Nd takes {glue:text}`harder:.1f` times the stages and {glue:text}`thirstier:.1f` times
# the scrub. Purity is cheap by comparison. Ten times less impurity in both LaCe and PrNd takes
# {glue:text}`nine` more stages, at nearly the same flows.
#
# ## From an ore to its products
#
# A cascade makes one cut, so four products take three cascades. Plants speak of oxide weights, and
# so will we. For the separation factors we take the medians of published **measurements** in P507,
# from the [outside checks](../reference/outside.ipynb): {glue:text}`measured`.
#
# The obvious way to products of 99.99% is to size every cut for 99.99%. Let us try it, cutting off
# one element at a time, from the lightest.

# %%
ore = {"La": 27, "Ce": 51, "Pr": 5, "Nd": 17}
train = design_train(ore, products=["La", "Ce", "Pr", "Nd"], purity=0.9999)
elements, stream, naive = train.factors.elements, train.ore, {}
for first, element in enumerate(elements[:-1]):
    case = {f"feed_{e}": x for e, x in zip(elements, stream, strict=True)} | train.factors.betas
    case = design(case, 0.9999, extracted=elements[first + 1 :])
    profiles = simulate(case, case.n_stages[0])
    naive[element], stream = profiles.aqueous[0, 0, first], profiles.organic[0, -1]
naive["Nd"] = stream[-1]

# %% [markdown]
# Every cascade does as it was told, yet the Pr comes out at only {glue:text}`naive_pr:.2%`. The Ce
# that strayed across the second cut was a ten-thousandth of the whole PrNd stream. All of it then
# follows the Pr, which is a small part of that stream.
#
# The cure is to count in tonnes, from the products backwards. What strays across a cut ends in the
# product beside that cut, whatever the order. So `design_train` shares each product's allowance of
# impurity between the cuts on its two sides, and sizes each cascade on the stream that really
# reaches it.

# %% tags=["hide-input"]
products = train.product_table(tonnes_per_year=5000).set_index("product")
shown = {
    "every cut at 99.99%, by moles": pd.Series(naive),
    "design_train, by weight": products.purity,
    "its recovery": products.recovery,
}
kit.table(pd.DataFrame(shown), "The final products' purities. Simulated.", "{:.3%}")
assert naive["Pr"] < 0.9999 <= products.purity.min()
medians = ", ".join(f"{name[5:].replace('_', '/')} {m.median:.2f}" for name, m in MEASURED.items())
kit.glue(naive_pr=naive["Pr"], measured=medians)

# %% [markdown]
# ## The order of the cuts
#
# Each mole that is extracted takes three moles of base, to prepare the extractant, and three of
# acid, to scrub or strip it off again. So a train's reagent goes with the sum of $FS$ over its
# cascades, where $F$ is a cascade's feed. A hard cut has a large $S$, and should be made on as
# little feed as possible. Four products can be parted in five orders, and we can cost them all.


# %%
def orders(first: int, end: int) -> list[tuple[str, float]]:
    """Every way to part elements[first:end], with its moles extracted per mole of ore."""
    found = [] if end - first > 1 else [("", 0.0)]
    for split in range(first + 1, end):
        beta = list(train.factors.betas.values())[split - 1]
        own = train.ore[first:end].sum() / (beta**0.7 - 1) + train.ore[split:end].sum()
        cut = f"{''.join(elements[first:split])}/{''.join(elements[split:end])}"
        for (left, a), (right, b) in product(orders(first, split), orders(split, end)):
            found.append((", ".join(filter(None, [cut, left, right])), own + a + b))
    return found


# %% tags=["hide-input"]
costs = pd.Series(dict(orders(0, 4)), name="moles extracted per mole of ore").sort_values()
kit.table(costs.rename_axis("cuts").to_frame(), "The five orders. Simulated.", "{:.2f}")
assert costs.index[0].split(", ") == [cut.name for cut in train.cuts]
kit.glue(worst_order=costs.iloc[-1] / costs.iloc[0] - 1)

# %% [markdown]
# Fifteen products can be parted in over two million orders. But the best way to part a run of
# neighbours does not depend on how that run was made, so `design_train` solves each run once and
# builds the longer from the shorter. That is dynamic programming.
#
# ## Real stages, tanks and tonnes
#
# So far the stages were ideal. A real mixer goes only part of the way to equilibrium, and that part
# is its **efficiency**. `equip` searches again with such stages, adds a margin, and scales the
# flows to a tonnage. A tank's volume is the flow through it times the time that the liquids spend
# there. Every value in `Basis` is assumed, and is there to be replaced with your own.

# %%
basis = Basis(efficiency=0.9, margin=0.1, mixer_minutes=5, settler_minutes=15)
plant = equip(train, tonnes_per_year=5000, basis=basis).set_index("case")

# %% tags=["hide-input"]
draw_flowsheet(
    train,
    [f"{stages} stages" for stages in plant.built_stages],
    [f"{tonnes:,.0f} t a year" for tonnes in products.tonnes_per_year],
)
kit.figure(
    "The flowsheet with the least reagent, for 5,000 t of oxide a year. Simulated.",
    "A tree that branches from the ore through three cascades to La, Ce, Pr and Nd.",
)
headers = {
    "n_stages": "ideal stages",
    "built_stages": "stages to build",
    "organic_l_min": "organic, L/min",
    "mixer_m3": "one mixer, m³",
    "oxide_held_t": "oxide held, t",
    "acid_t_per_t": "HCl, t per t of feed",
}
shown = plant[list(headers)].rename(columns=headers).rename_axis("cut")
kit.table(shown, "The three cascades. Simulated.", "{:.3g}")
kit.glue(days_held=plant.oxide_held_t.sum() / 5000 * basis.hours_per_year / 24)

# %% [markdown]
# The tanks hold {glue:text}`days_held:.0f` days of feed, which has to be bought before the first
# tonne is sold. That inventory is also why a running cascade is
# [never steady](../control/unsteady.ipynb).
#
# ## How sure is the answer?
#
# No surer than the separation factors. The published ones scatter, so we design the plant again at
# their lower and upper quartiles.

# %%
totals = {}
for quantile in ["lower_quartile", "median", "upper_quartile"]:
    other = equip(design_train(ore, elements, 0.9999, quantile=quantile), 5000, basis)
    totals[quantile.replace("_", " ")] = other[["built_stages", "acid_t_per_t"]].sum()

# %% tags=["hide-input"]
totals = pd.DataFrame(totals).T.rename(columns=headers).rename_axis("separation factors")
kit.table(totals, "The whole plant, across the measured factors. Simulated.", "{:.3g}")
kit.glue(spread=totals.iloc[0, 0] / totals.iloc[2, 0])

# %% [markdown]
# One plant has {glue:text}`spread:.1f` times the stages of the other. A few shake-out tests on your
# own liquor are worth more than any refinement of the sums. If a plant already runs on it, a fitted
# model's `betas_` can go straight in.
#
# The [design job](../jobs/design.ipynb) does all of this for your ore. For a plant that already
# stands, the stages are given and only the flows can change, which is the question of
# [advice](advice.ipynb).
#
# ## Takeaway
#
# - The two purities fix the export fraction. One number, $k$, then trades stages against reagent.
# - Logarithmic stage counts are a first guess. `design` returns the fewest stages that the solver
#   confirms, with the feed stage and the flows.
# - A product's purity is set by the cuts on both its sides. A small product needs them far sharper
#   than its own specification suggests.
# - Make the hard cuts on small streams, and measure your separation factors.
#
# ## Exercises
#
# **1.** The same feed arrives in the organic phase. What happens to the extractant, the scrub and
# the stages?

# %% tags=["hide-cell"]
modes = pd.DataFrame([feed | {"feed_mode": mode} for mode in (0, 1)], ["aqueous", "organic"])
both = design(modes, purity, ["Pr", "Nd"])[["extractant", "scrub", "n_stages", "feed_stage"]]
kit.table(both, "The design for each phase of the feed. Simulated.", "{:.3f}")
change = both.loc["organic"] - both.loc["aqueous"]
kit.say(
    f"The extractant falls by {-change.extractant:.2f}, since the PrNd arrives already extracted. "
    f"The scrub rises by {change.scrub:.2f}, to wash out the LaCe. The stages go from "
    f"{both.n_stages['aqueous']} to {both.n_stages['organic']}."
)

# %% [markdown]
# **2.** A customer wants PrNd at 99.99%, and LaCe may go at 99%. Which section grows?

# %% tags=["hide-cell"]
uneven = design(feed, {"organic": 0.9999, "aqueous": 0.99}, ["Pr", "Nd"]).iloc[0]
kit.say(
    f"The scrubbing section goes from {best.scrub_stages:.0f} to {uneven.scrub_stages:.0f} stages, "
    f"and the extraction section from {best.feed_stage:.0f} to {uneven.feed_stage:.0f}."
)

# %% [markdown]
# **3.** Magnet makers can use Pr and Nd together. What does the plant save by not parting them?

# %% tags=["hide-cell"]
mixed = equip(design_train(ore, ["La", "Ce", "PrNd"], 0.9999), 5000, basis)
saved = (
    1
    - mixed[["built_stages", "acid_t_per_t"]].sum() / plant[["built_stages", "acid_t_per_t"]].sum()
)
kit.say(
    f"It saves {saved.built_stages:.0%} of the stages and {saved.acid_t_per_t:.0%} of the acid."
)

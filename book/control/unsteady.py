# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Why a plant is never steady
#
# Can the steady-state models of the earlier chapters follow a running plant? No, and not for want
# of accuracy. We give a steady-state model the plant's exact chemistry and its true flows, and it
# misses the assays by {glue:text}`settled_error:.0f` points. "The same as last shift" misses by
# {glue:text}`last_error:.1f`. A cascade holds days of feed and adds up every error in its flows, so
# its profile is set by its history.
#
# To show that, we need a plant that does not obey our own theory. This chapter builds one from the
# chemistry, measures how far the constant-flow theory is from it, and lets it run. Its results are
# **simulated**, and the plant's sizes and faults are assumed.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
purity = 0.9995
seeds = 12

# %% tags=["hide-input"]
from book import kit

kit.start()

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from reelib.cascade import simulate
from reelib.plots import BLUE, COLORS, GREEN, GREY, INK, ORANGE, PURPLE, RED
from reelib.virtual import Disturbances, RunningPlant

if quick:
    seeds = 3

# %% [markdown]
# ## The chemistry under the theory
#
# The extractant, P507, is an acid that goes about in pairs, $(\mathrm{HA})_2$. It trades three of
# its protons for one rare-earth ion:
#
# $$ \mathrm{RE^{3+}} + 3\,(\mathrm{HA})_2 \rightleftharpoons
#    \mathrm{REA_3(HA)_3} + 3\,\mathrm{H^+} $$
#
# By the law of **mass action**, element $i$'s concentration in the organic phase, over that in the
# aqueous, is its distribution ratio
#
# $$ D_i = K_i \, \frac{[(\mathrm{HA})_2]^3}{[\mathrm{H^+}]^3} $$
#
# with $K_i$ a constant. The acid that is set free would soon stop the reaction, so plants first
# neutralise part of the extractant with a base. That is **saponification**, and it fixes how much
# rare earth the organic will take up: its loading.
#
# The ratio of two elements' $D$ is a constant, the separation factor. So the constant-flow theory
# has the equilibrium right. What it assumes is that the loading is the same on every stage, which
# holds only if no acid is free.

# %% tags=["remove-cell"]
checks = pd.read_csv(kit.DATA / "outside/running_plant.csv")
errors = checks[checks.measure.str.startswith("RMSE")].set_index("model").value
kit.glue(
    law_error=errors["mass action, K from the other studies"],
    constant_error=errors["constant D from the other studies"],
    k_spread=checks.value[checks.measure.str.contains("highest")].item(),
)

# %% [markdown]
# The law can be checked against **measured** equilibria. With $K$ taken from other laboratories'
# studies, it predicts the per cent extracted to {glue:text}`law_error:.0f` points, where a constant
# $D$ gives {glue:text}`constant_error:.0f` (see the [outside checks](../reference/outside.ipynb)).
# That is a fair likeness and no more: the studies' $K$ for Pr differ by a factor of
# {glue:text}`k_spread:.0f`, and their solutions are far weaker than a plant's.
#
# `RunningPlant` solves this law in every mixer, with balances on the acid and the extractant, and
# shares no stage equation with our models. It splits LaCe from PrNd in 40 stages. Two of its mixers
# are worn, and the organic carries a little aqueous phase along with it.

# %%
plant = RunningPlant()
settlers = plant.steady_state().settlers  # mol/L, by stage, phase and species
loading = settlers[:, 1, :-1].sum(axis=1)
free_acid = settlers[:, 0, -1]

# %% [markdown]
# Look at how flat the loading is between the two ends, and how little acid is free there.

# %% tags=["hide-input"]
stages = np.arange(1, plant.n_stages + 1)
left, right = plt.subplots(1, 2, sharex=True, figsize=(7, 3))[1]
left.plot(stages, loading, "o-", ms=3, color=COLORS["organic"], label="mass action")
left.axhline(plant.loading_mol_l, color=INK, linestyle=":", label="theory")
left.set(xlabel="Stage", ylabel="Loading, mol/L", ylim=(0, 0.2))
left.legend(loc="lower left")
right.plot(stages, free_acid, "o-", ms=3, color=COLORS["aqueous"])
right.set(xlabel="Stage", ylabel="Free acid, mol/L", ylim=(0, None))
kit.figure(
    "The organic's loading and the aqueous phase's free acid, in a steady state. Simulated.",
    "The loading is flat just below the theory's line, and falls in the last stages, where the "
    "free acid rises steeply.",
)

# %% [markdown]
# ## How far is the theory from it?
#
# To see the chemistry alone, we give the plant perfect stages, and solve one case both ways. We do
# so for a $K$ near the lowest, the median and the highest of the measured ones.

# %%
case = {f"feed_{name}": share for name, share in plant.ore.items()} | dict(plant.betas)
case |= dict(feed_mode=0, feed_stage=20, scrub=1.5, extractant=1.5 + 0.28)
case = pd.DataFrame([case])
perfect = replace(plant, efficiency=1.0, weak_stages={}, entrainment=0.0)
theory = simulate(case, n_stages=40)

# %% [markdown]
# There are two ways to compare. We can pump the flows that the theory asks for. Or we can trim the
# base until the same share of the feed is extracted, which is what an operator ends up doing.


# %% tags=["hide-input"]
def share(profiles: tuple) -> np.ndarray:
    """The PrNd in each stage's aqueous phase, in per cent."""
    return 100 * profiles.aqueous[0, :, 2:].sum(axis=1)


rows = {}
for constant in (0.003, 0.01, 0.1):
    other = replace(perfect, extraction_constant=constant)
    pumped, trimmed = other.profiles(case, as_pumped=True), other.profiles(case)
    rows[constant] = {
        "as pumped: PrNd purity, %": 100 * pumped.organic[0, -1, 2:].sum(),
        "as pumped: worst stage, points": np.abs(share(pumped) - share(theory)).max(),
        "trimmed: worst stage, points": np.abs(share(trimmed) - share(theory)).max(),
    }
distances = pd.DataFrame(rows).T.rename_axis("K of Pr")
kit.table(
    distances.set_axis(distances.index.astype(str)),
    "Mass action against the constant-flow theory, which promises PrNd of "
    f"{theory.organic[0, -1, 2:].sum():.3%}. A point is one per cent of PrNd. Simulated.",
    "{:.1f}",
)
usual = distances.loc[0.01]
assert usual.iloc[1] > 10 * usual.iloc[2]
kit.glue(pumped_purity=usual.iloc[0], trimmed_gap=usual.iloc[2])
kit.glue(extra_export=0.28 / (usual.iloc[0] / 100) - 0.28)

# %% [markdown]
# As pumped, the theory fails: the PrNd is only {glue:text}`pumped_purity:.0f`% pure. The cause is
# small. A little acid leaves with the aqueous product, and every three moles of it have put one
# more mole of rare earth into the organic. That adds {glue:text}`extra_export:.1%` of the feed to
# the organic product, and it can only be Ce. With that one number trimmed away, no stage differs by
# more than {glue:text}`trimmed_gap:.1f` points.
#
# So the theory has the profile's *shape* nearly right. What it cannot tell is the export fraction,
# to the accuracy that matters. Nor can any other model, because the flow meters cannot.
#
# ## Left alone
#
# Now let time run. The plant starts in a perfect steady state, and the operator only keeps both
# flows in proportion to the feed. Meanwhile the meters drift by about half a per cent, the
# reagents' strengths by a little more, and the ore changes about every twelve days.


# %%
def hands_off(log: pd.DataFrame) -> tuple[float, float]:
    first_shift = log[:8].mean(numeric_only=True)
    scale = log.feed_l_min.iloc[-1] / first_shift.feed_l_min
    return scale * first_shift.organic_l_min, scale * first_shift.scrub_l_min


runs = [plant.run(days=60, operator=hands_off, seed=seed) for seed in range(seeds)]

# %% tags=["hide-input"]
ax, lasted = plt.subplots()[1], []
for run in runs:
    impurity = 1 - run.hours[["organic_purity", "aqueous_purity"]].min(axis=1)
    ax.plot(run.hours.day, 100 * impurity, color=BLUE, alpha=0.45, linewidth=1)
    lasted.append(run.hours.day[impurity > 1 - purity].min())
ax.axhline(100 * (1 - purity), color=INK, linestyle=":", label="limit")
ax.set(xlabel="Day", ylabel="Impurity of the worse product, %", yscale="log", xlim=(0, 60))
ax.yaxis.set_major_formatter("{x:g}")
ax.legend(loc="upper left")
kit.figure(
    f"{seeds} histories of one plant, with nobody watching the assays. Simulated.",
    "Curves that start together far below the limit, and one after another climb through it.",
)
kit.glue(lasted=np.median(np.nan_to_num(lasted, nan=60)), purity=purity)
held = settlers[..., :-1].sum(axis=2) @ [plant.aqueous_l, plant.organic_l]
kit.glue(days_held=held.sum() / plant.feed_mol_min / 60 / 24)

# %% [markdown]
# Half of the runs fall below {glue:text}`purity:.2%` within {glue:text}`lasted:.0f` days. The
# stages hold {glue:text}`days_held:.1f` days of feed, and as [the cascade in
# time](../cascade/dynamics.ipynb) showed, that makes a tank. If $I$ is the PrNd in it, $F$ the
# feed, $z$ the feed's share of PrNd and $f$ the export fraction, then while both products are pure
#
# $$ \frac{dI}{dt} = F\,(z - f) $$
#
# Nothing on the right pulls $I$ back. It rises or falls until a product spoils.
#
# ## With an operator
#
# So plants watch a few stages in the middle, and move the flows to keep them where they were. Ours
# has such an operator, who also tries other flows from week to week. What it leaves behind is a
# **log**: three meters each hour, four stages each shift, and the feed, the strengths and both
# products each day. A blank was not measured.

# %%
run = plant.run(days=120, seed=0)
shown = ["time", "feed_l_min", "organic_l_min", "scrub_l_min", "aqueous_24", "feed_Nd"]
kit.table(
    run.log[shown][6:11], "Five hours of the log, in some of its columns. Simulated.", index=False
)

# %% [markdown]
# In the figure, the flows follow the throughput, with a stop on day 47. The assays wander slowly,
# and never settle.

# %% tags=["hide-input"]
assays = plant.laboratory.stage_assays(plant.n_stages)
top, bottom = plt.subplots(2, sharex=True, figsize=(7, 4.8))[1]
for name, color in {"organic": COLORS["organic"], "scrub": COLORS["aqueous"], "feed": GREY}.items():
    flow = run.log[f"{name}_l_min"]
    top.plot(run.hours.day, 100 * flow / flow[0], color=color, linewidth=1, label=name)
for name, color in zip(assays, [BLUE, ORANGE, GREEN, PURPLE], strict=True):
    bottom.plot(
        run.hours.day, 100 * run.log[name], ".", ms=3, color=color, label=f"stage {name[8:]}"
    )
top.set(ylabel="Flow, % of the first")
bottom.set(xlabel="Day", ylabel="PrNd, aqueous, %", xlim=(0, 120))
for ax in (top, bottom):
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), markerscale=3)
kit.figure(
    "The log's meters and stage assays. Simulated.",
    "Three flows that step together, above four rows of assays, of which the middle one wanders "
    "most.",
)

# %% [markdown]
# ## A perfect steady-state model
#
# A steady-state model with the physics exactly right would give the plant's true steady state. So
# we can skip the fitting, and ask the plant itself where it would settle. We even give it the
# *true* flows and feed, averaged over the last shift, or over the last week.

# %%
hours = np.arange(60 * 24, 120 * 24, 240 if quick else 48)
truth = run.truth(assays).loc[hours].to_numpy()
estimates = {
    "steady state of the last shift": run.settled(hours, window=8).table(assays, plant.extracted),
    "steady state of the last week": run.settled(hours, window=168).table(assays, plant.extracted),
    "mean of the first 60 days": run.log[assays][: 60 * 24].mean(),
    "the last assay": run.log[assays].ffill().loc[hours - 1],
}

# %% tags=["hide-input"]
misses = pd.Series(
    {k: 100 * np.sqrt(np.mean((v.to_numpy() - truth) ** 2)) for k, v in estimates.items()}
)
ax = plt.subplots()[1]
ax.plot(
    hours / 24,
    100 * estimates["steady state of the last week"].aqueous_24,
    "o",
    ms=4,
    color=RED,
    label="steady state of the last week's flows",
)
ax.plot(
    run.hours.day[hours[0] :],
    100 * run.truth(["aqueous_24"])[hours[0] :],
    color=INK,
    label="the plant",
)
ax.set(xlabel="Day", ylabel="PrNd on stage 24, aqueous, %", ylim=(0, 100))
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
kit.figure(
    "Where the plant is, and where it would settle. Simulated.",
    "The plant's line stays in the middle, while the steady states jump between a high and a low "
    "level.",
)
kit.table(
    misses.to_frame("RMSE, points"),
    "Errors on the four sampled stages, days 60 to 120. Simulated.",
    "{:.1f}",
)
assert misses.iloc[:2].min() > misses.iloc[2] > misses.iloc[3]
kit.glue(settled_error=misses.iloc[:2].min(), last_error=misses["the last assay"])

# %% [markdown]
# The perfect steady-state model is worse than the plain mean. It says only which way the tank is
# going: up to one end when the export is a shade too low, and down to the other when it is a shade
# too high. The profile says where the inventory *is*, and today's flows say where it is *going*. A
# useful model has to carry the inventory forward in time, and correct it from the assays. That is
# [the next chapter](estimation.ipynb).
#
# ## Takeaway
#
# - The constant-flow theory gets a mass-action profile's shape nearly right, and its export
#   fraction slightly wrong. Slightly is enough to spoil a product.
# - A running cascade adds up its errors, so it needs feedback and never settles.
# - Steady-state models are for surveys of settled plants and for design. On a log, the baseline to
#   beat is the last assay.
#
# ## Exercises
#
# **1.** Would perfect meters let the plant run unattended? Take away every disturbance but the
# feed's.

# %% tags=["hide-cell"]
feed_only = replace(Disturbances.none(), feed_drift=0.03, feed_step=0.08)
metered = replace(plant, disturbances=feed_only)
on = [metered.run(60, hands_off, seed=seed).on_specification(purity) for seed in range(seeds // 2)]
before = np.mean([run.on_specification(purity) for run in runs[: seeds // 2]])
assert quick or np.mean(on) < 0.9
kit.say(
    f"No. Over 60 days it is on specification for {np.mean(on):.0%} of the hours, against "
    f"{before:.0%} with real meters. A change of feed fills the tank too."
)

# %% [markdown]
# **2.** A plant with a quarter of the tankage holds a quarter of the inventory. Does it last a
# quarter as long?

# %% tags=["hide-cell"]
small, days = replace(plant, aqueous_l=125, organic_l=750), []
for seed in range(seeds):
    truth = small.run(20, hands_off, seed=seed).hours
    days.append(truth.day[truth[["organic_purity", "aqueous_purity"]].min(axis=1) < purity].min())
kit.say(
    f"Its median is {np.median(np.nan_to_num(days, nan=20)):.0f} days, against "
    f"{np.median(np.nan_to_num(lasted, nan=60)):.0f}. The tank fills four times as fast, so the "
    "same drift spoils a product in about that much less time."
)

# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The cascade in time
#
# After a flow changes, how long does the front take to move? Weeks. Liquid passes through one stage
# of our cascade in about {glue:text}`residence:.0f` minutes, yet after an error of half a per cent
# in the scrub, the front needs {glue:text}`halfway:.0f` hours to go half of its way, and the
# product stays 99.9% pure for {glue:text}`grace:.0f` hours. A stage in the middle shows the error
# after {glue:text}`warning:.0f` hours. That head start is what makes a cascade controllable.
#
# Every number here is **simulated**, for ideal stages of a size that we assumed. The times are in
# proportion to that size, so they are easily converted to another plant.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
holdup = 0.5  # hours of feed held in each stage

# %% tags=["hide-input"]
from book import kit

kit.start()

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from scipy.integrate import solve_ivp

from reelib.cascade import simulate, simulate_dynamics
from reelib.cascade.dynamics import Trajectory
from reelib.cascade.steady import Profiles
from reelib.plots import BLUE, COLORS, GREY, INK

# %% [markdown]
# ## Balances with a holdup
#
# A stage holds some rare earth in each phase. Away from steady state, what enters it and what
# leaves it differ, and the difference changes what it holds:
#
# $$ H \frac{d}{dt}\left[(1 - s)\, x_{i,j} + s\, y_{i,j}\right] = \text{inflow} - \text{outflow} $$
#
# As in [the steady balances](process.ipynb), $x_{i,j}$ and $y_{i,j}$ are element $i$'s fractions in
# the aqueous and organic phase of stage $j$, and the flows are the same. $s$ is the organic phase's
# share of the contents, a half unless we say otherwise.
#
# The **holdup** $H$ is the rare earth in a stage divided by the feed rate, so it is a time: a stage
# with 3,000 moles in it, in a plant fed 6,000 moles an hour, has a holdup of half an hour. That is
# a compact plant. With large settlers the holdup is several times greater, and everything below is
# as many times slower.
#
# We take the cascade of the first chapter at its steady state, and raise the scrub $W$ from 1.75
# to 1.76 moles per mole of feed. `simulate_dynamics` takes the case from time 0 on, the times to
# report, and the case before.

# %%
point = dict(feed_La=0.30, feed_Ce=0.45, feed_Pr=0.06, feed_Nd=0.19, feed_mode=0, feed_stage=30)
point |= dict(beta_Ce_La=3, beta_Pr_Ce=2, beta_Nd_Pr=1.5, extractant=2.0, scrub=1.75)
before, after = point, point | {"scrub": 1.76}
hours = np.arange(0, 4001, 40 if quick else 4) * holdup
run = simulate_dynamics(after, hours, holdup=holdup, start=before)

# %% [markdown]
# The result's arrays are indexed by case, time, stage and element. Look at how the profile changes:
# the front travels down the cascade, and leaves a plateau behind it.

# %% tags=["hide-input"]
prnd = run.organic[0, :, :, 2:].sum(axis=2)
shown = np.searchsorted(hours, holdup * np.array([0, 200, 400, 800, 1200, 4000]))
ax = plt.subplots()[1]
for k, color in zip(shown, sns.color_palette("crest", len(shown)), strict=True):
    ax.plot(range(1, 61), prnd[k], color=color, label=f"{hours[k]:,.0f} h")
ax.set(xlabel="Stage", ylabel="PrNd fraction, organic phase", xlim=(1, 60))
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
kit.figure(
    "The profile after the scrub rises from 1.75 to 1.76. Simulated.",
    "Six S-shaped curves. The front moves from the middle of the cascade towards stage 1.",
)

# %% [markdown]
# ## Why it is so slow
#
# Add up the balances of all stages. The flows between them cancel, and what is left concerns the
# **inventory** $I$, all the PrNd in the cascade. While both products are nearly pure,
#
# $$ \frac{dI}{dt} = z - f $$
#
# Here $z$ is the cut, PrNd's share of the feed, and $f$ is the export fraction, the share of the
# feed that leaves in the organic product. The large flows have dropped out. Only the gap between
# $f$ and $z$ fills the cascade, here with 0.01 moles for each mole of feed. The cascade is a tank,
# and the front is its level. So the time to go from one steady state to another is about the change
# of inventory divided by the gap.


# %%
def inventory(profiles: Profiles | Trajectory) -> np.ndarray:
    return holdup * (profiles.aqueous + profiles.organic)[..., 2:].sum(axis=(-2, -1)) / 2


held = inventory(run)[0]
filling_time = (inventory(simulate(after)) - inventory(simulate(before))).item() / 0.01

# %% [markdown]
# That estimate is {glue:text}`filling:.0f` hours, from two steady states alone. In the figure,
# compare it with the inventory's straight climb. Then see when a stage near the front and the
# aqueous product first show that something is wrong.

# %% tags=["hide-input"]
impurity = run.aqueous[0, :, 0, 2:].sum(axis=1)
_, axes = plt.subplots(3, figsize=(7, 5.6), sharex=True)
axes[0].plot(hours, held, color=BLUE, label="simulated")
axes[0].plot([0, filling_time], held[[0, -1]], "--", color=GREY, label="filling at the gap")
axes[0].set(ylabel="PrNd inventory,\nhours of feed")
axes[1].plot(hours, prnd[:, 31], color=COLORS["organic"])
axes[1].set(ylabel="PrNd in organic,\nstage 32")
axes[2].plot(hours, impurity, color=COLORS["aqueous"])
axes[2].axhline(0.001, color=INK, linestyle=":", label="limit for 99.9%")
axes[2].set(ylabel="Impurity of the\naqueous product", yscale="log", xlabel="Time, hours")
axes[2].set(xlim=(0, 3000 * holdup))
axes[0].legend()
axes[2].legend(loc="lower right")
kit.figure(
    "The inventory, one stage and one product after the same change. Simulated.",
    "The inventory climbs along a straight line and levels off. Stage 32 responds at once, and the "
    "product's impurity crosses its limit only after hundreds of hours.",
)

# %% tags=["remove-cell"]
grace = np.interp(np.log(0.001), np.log(np.maximum.accumulate(impurity)), hours)
warning = np.interp(0.02, prnd[:, 31] - prnd[0, 31], hours)
halfway = np.interp(held[[0, -1]].mean(), held, hours)
kit.glue(residence=60 * holdup / 4.75, halfway=halfway, grace=grace, warning=warning)
kit.glue(filling=filling_time, grace_again=grace, warning_again=warning)
assert quick or grace > 10 * warning

# %% [markdown]
# The PrNd fraction of stage 32 has moved by 0.02, which any assay can see, after
# {glue:text}`warning_again:.0f` hours. The product is good until hour {glue:text}`grace_again:.0f`.
# A plant that assays only its products learns of the error when the cascade is already full of the
# wrong elements, and then needs as long again to empty it.
#
# ## Small errors take longer
#
# If the cascade fills at the rate of the gap, a gap ten times smaller should take about ten times
# as long. We try gaps of both signs, all in one call, and note when either product passes 0.1% of
# impurity.

# %%
gaps = np.outer([-1, 1], np.geomspace(0.002, 0.05, 3 if quick else 6)).ravel()
errors = point | {"scrub": 1.75 - gaps}
times = np.geomspace(1, 20_000, 100) * holdup
runs = simulate_dynamics(errors, times, holdup=holdup, start=before, tolerance=1e-4)
worst = np.maximum(runs.aqueous[:, :, 0, 2:].sum(axis=2), runs.organic[:, :, -1, :2].sum(axis=2))
spoiled = np.array([np.interp(0.001, np.maximum.accumulate(row), times) for row in worst])

# %% tags=["hide-input"]
ax = plt.subplots()[1]
for side, phase, cause in [(gaps < 0, "aqueous", "too much"), (gaps > 0, "organic", "too little")]:
    label = f"{cause} scrub: {phase} product"
    ax.loglog(100 * abs(gaps[side]) / 1.75, spoiled[side], "o-", color=COLORS[phase], label=label)
ax.set(xlabel="Error in the scrub flow, %", ylabel="Hours until off specification")
ax.set_xticks([0.1, 0.3, 1, 3], ["0.1", "0.3", "1", "3"])
ax.yaxis.set_major_formatter("{x:,.0f}")
ax.set_yticks(holdup * np.array([200, 600, 2000, 6000]))
ax.minorticks_off()
ax.legend()
kit.figure(
    "How long a product stays 99.9% pure after an error in the scrub flow. Simulated.",
    "Two falling straight lines on logarithmic axes: the time is inversely proportional to the "
    "error.",
)

# %% [markdown]
# Two things follow for anyone who models a plant. A record taken a shift after a change is not a
# steady state, however calm the flows look. And the profile remembers the *sum* of past errors, so
# meter noise that changes by the minute averages out, while a bias, an error that stays, does not.
# [A running plant](../control/unsteady.ipynb) shows both.
#
# ## Start-up
#
# With no `start`, every stage begins full of feed. The two ends clean themselves quickly, by
# pushing their impurities inwards. But the cascade then holds less PrNd than it will at steady
# state, and it can gather the rest only from the gap, which is zero, and from the impurities, which
# are already tiny. So the products are good long before the profile has settled.

# %%
times = np.geomspace(1, 1e9, 200) * holdup
started = simulate_dynamics(before, times, holdup=holdup, tolerance=1e-3)
strays = started.organic[0, :, -1, :2].sum(axis=1), started.aqueous[0, :, 0, 2:].sum(axis=1)
pure = times[np.maximum(*strays) > 0.001].max()
settled = times[abs(inventory(started)[0] / held[0] - 1) > 0.05].max()
kit.say(
    f"Both products are 99.9% pure after {pure:,.0f} hours. The inventory comes within 5% of "
    f"its steady value after {settled / 8766:,.0f} years."
)

# %% [markdown]
# No plant waits for that. With the export on the cut, the front simply stays where its history left
# it, and any position that keeps it clear of both ends is as good as another. Operators put it
# where they want it by opening a gap for a while, and closing it again.

# %% [markdown]
# ## Can the numbers be trusted?
#
# A stage settles in minutes and the cascade in weeks, so a plain integrator would need thousands of
# tiny steps. `simulate_dynamics` uses a Rosenbrock method {cite:p}`petsc`, whose steps stay stable
# at any length, so a quiet month costs few of them. We check three things: that the run ends at
# `simulate`'s answer, that every mole fed is in a product or in the cascade, and that another
# integrator, SciPy's Radau, agrees. For the last, we write the balances afresh, with all the holdup
# in the aqueous phase.

# %% tags=["hide-input"]
feed, alpha = np.array([0.30, 0.45, 0.06, 0.19]), np.cumprod([1, 3, 2, 1.5])
up = np.append(np.full(59, 2.0), 0.24)[:, None]
down = np.concatenate([[0.76], np.full(29, 2.76), np.full(30, 1.76)])[:, None]


def rates(time: float, flat: np.ndarray) -> np.ndarray:
    x = flat.reshape(60, 4)
    rising, falling = up * alpha * x / (x @ alpha)[:, None], down * x
    net = -rising - falling
    net[1:] += rising[:-1]
    net[:-1] += falling[1:]
    net[29] += feed
    return net.ravel() / holdup


band = abs(np.subtract.outer(range(240), range(240))) < 8
x0, end = simulate(before).aqueous.ravel(), 400 * holdup
radau = solve_ivp(rates, (0, end), x0, "Radau", rtol=1e-8, atol=1e-11, jac_sparsity=band).y[:, -1]
ours = simulate_dynamics(after, [end], holdup=holdup, start=before, organic_share=0)
late = simulate_dynamics(after, [1e6], holdup=holdup, start=run.at(-1))
stored = holdup * (run.aqueous + run.organic)[0].sum(axis=1) / 2
accounted = stored[-1] - stored[0] + (run.aqueous_product + run.organic_product)[0, -1]
checks = {
    "end state against simulate, mole fraction": abs(late.organic - simulate(after).organic).max(),
    "moles unaccounted for, over moles fed": abs(accounted / hours[-1] - feed).max(),
    "moving front against Radau, mole fraction": abs(ours.aqueous.ravel() - radau).max(),
}
assert max(checks.values()) < 1e-4
kit.table(pd.Series(checks).to_frame("largest difference"), "Three checks. Simulated.", "{:.0e}")

# %% [markdown]
# The model leaves out hydraulics: flows change at once along the whole cascade, and levels never
# move. That is fair for a front that takes weeks, and not for the minutes after a pump trips.
#
# ## Takeaway
#
# - A cascade is a tank that fills at the gap between the cut and the export fraction. The time to
#   move the front is the change of inventory divided by that gap.
# - Stages near the front show an error long before a product does.
# - A bias in a meter adds up without limit, so fixed set points fail in the end.
#   [The loop](../control/loop.ipynb) uses the head start to prevent that.
#
# ## Exercises
#
# **1.** The flows stay as they are, and the feed's Nd rises from 0.19 to 0.20 at the expense of La.
# Predict from the gap when the aqueous product passes 0.1% of impurity, and check.

# %% tags=["hide-cell"]
richer = point | {"feed_La": 0.29, "feed_Nd": 0.20}
changed = simulate_dynamics(richer, hours, holdup=holdup, start=before)
passed = np.interp(0.001, changed.aqueous[0, :, 0, 2:].sum(axis=1), hours)
kit.say(
    f"The gap is again −0.01, so we expect about {grace:.0f} hours, as for the scrub. The run "
    f"gives {passed:.0f} hours. From inside the cascade, a richer feed and a biased meter look "
    "alike."
)

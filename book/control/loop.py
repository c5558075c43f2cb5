# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Holding the purity
#
# Can the twin run a plant, and what is that worth? In simulation, it keeps a Pr/Nd cascade on
# specification for {glue:text}`twin_on:.1%` of the hours, with {glue:text}`twin_organic:.0%` more
# organic than the least that the plant could use. A well-tuned operator manages
# {glue:text}`pi_on:.1%`, with {glue:text}`pi_organic:.0%` more. With no feedback, it is
# {glue:text}`fixed_on:.0%`. Photos can stand in for the laboratory's stage assays, and give
# {glue:text}`photos_on:.1%`.
#
# This chapter joins the book's parts: the mass-action plant runs in time, the virtual bench
# photographs its samples, the colour sensor reads them, and the twin turns readings into flows.
# Everything is **simulated**, and none of it has been tried on a real plant.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
purity = 0.995
seeds = 3
days = 30

# %% tags=["hide-input"]
from book import kit

kit.start()

import tempfile
from dataclasses import replace
from functools import cache, partial
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from book.kit import diagram
from reelib.cascade import CascadeTwin
from reelib.photo import ColorSensor
from reelib.plots import BLUE, GREY, INK, ORANGE, PURPLE
from reelib.virtual import Laboratory, PIOperator, RunningPlant, VirtualBench

if quick:
    seeds, days = 1, 1

# %% [markdown]
# ## The plant
#
# We take the harder cut, Pr from Nd in 60 stages, because those two have colours that a camera can
# read. Both products must be {glue:text}`purity:.1%` pure. The meters drift, and the feed and the
# throughput change, as in [why a plant is never steady](unsteady.ipynb). The laboratory assays
# three stages each shift and both products each day, and its results come eight hours late.

# %%
stages = ["aqueous_15", "aqueous_27", "aqueous_42"]
plant = RunningPlant(
    n_stages=60,
    ore={"Pr": 0.25, "Nd": 0.75},
    betas={"beta_Nd_Pr": 1.5},
    extracted=("Nd",),
    scrub=3.4,  # moles per mole of feed: its usual operator plays safe
    laboratory=Laboratory(stages, delay_hours=8),
)

# %% [markdown]
# The twin learns from one history of this plant under its usual operator. Every test below is on
# other histories, with other meter biases and other feeds. In each, the usual operator runs the
# first week and then hands over.

# %%
history = plant.run(days=4 if quick else 30, seed=100).log
twin = CascadeTwin(n_stages=60, extracted=("Nd",), feed_stage=30).fit(history)
handover = 7

# %% [markdown]
# ## Two things to decide
#
# There are two flows to set, and they do two jobs. Their *difference* is the export, which fills or
# drains the tank and so moves the front. Their *size* decides how steep the profile is, and so how
# pure the two products can be at once. More flow buys purity, and costs acid and base.
#
# The usual answer is a **proportional-integral** (PI) rule for the first, and a fixed, safe value
# for the second. With $e$ the sampled stages' mean excess of Nd over their targets, and $z$ the
# feed's last assay, the export is
#
# $$ f = z + G \left( e + \frac{1}{T} \int e \, dt \right) $$
#
# To be fair to it, we take its targets from the true profile at which both products are equally
# pure, and we tune it by trial on the true plant, which no real operator could. We try several
# gains $G$ and times $T$. Then we lower the scrub for as long as 99% of hours stay on
# specification, in histories kept for tuning.


# %%
@cache
def untuned(scrub: float) -> PIOperator:
    return replace(plant, scrub=scrub).operator(equally_pure=True)


def pi_trial(scrub: float, gain: float, reset_days: float, seed: int) -> pd.Series:
    operator = replace(untuned(scrub), gain=gain, reset_days=reset_days)
    hours = plant.run(handover + days, operator, seed=seed, handover_day=handover).hours
    return hours[["organic_purity", "aqueous_purity"]].min(axis=1)[hours.day >= handover]


# %% tags=["hide-input"]
tuning_seeds = range(100, 100 + seeds)
scrub = 0.8 * plant.usual_scrub
settings = [(3, 16)] if quick else list(product([1.5, 3, 6], [4, 16]))
worst = {it: min(pi_trial(scrub, *it, seed).min() for seed in tuning_seeds) for it in settings}
gain, reset_days = max(worst, key=worst.get)


def holds(scrub: float) -> bool:
    purities = pd.concat([pi_trial(scrub, gain, reset_days, seed) for seed in tuning_seeds])
    return (purities >= purity).mean() >= 0.99


low, scrub = 0.65 * plant.usual_scrub, plant.usual_scrub
for _ in range(1 if quick else 5):
    middle = (low + scrub) / 2
    low, scrub = (low, middle) if holds(middle) else (middle, scrub)
kit.say(
    f"The best tuning is G = {gain:g} and T = {reset_days:g} days, with a scrub of {scrub:.2f} "
    "moles per mole of feed."
)

# %% [markdown]
# ## Planning ahead
#
# The twin decides both at once, by **model predictive control**. From its estimate of the plant
# now, it simulates the coming weeks, and searches for the flows that use the least organic while
# both products stay pure. It keeps a margin for what it does not know. Only the first shift of that
# plan is carried out. Then new assays arrive, and it plans again.

# %% tags=["hide-input"]
ax = diagram.canvas(3, 2, row_height=1.05)
steps = [
    diagram.box(ax, 0, 0, "The plant, and\nwhat upsets it", GREY),
    diagram.box(ax, 1, 0, "Samples: assayed,\nor photographed", PURPLE),
    diagram.box(ax, 2, 0, "The log, with\nthe meters", PURPLE),
    diagram.box(ax, 2, 1, "Estimate the\nprofile and biases", BLUE),
    diagram.box(ax, 1, 1, "Plan the\ncoming weeks", BLUE),
    diagram.box(ax, 0, 1, "Set this shift's\norganic and scrub", BLUE),
]
for start, end in zip(steps, steps[1:] + steps[:1], strict=True):
    diagram.arrow(ax, start, end)
kit.figure(
    "The loop, which runs once a shift.",
    "Six boxes in a ring: plant, samples, log, estimate, plan and set the flows.",
)

# %% [markdown]
# An operator, to the virtual plant, is any function from the log so far to two flows. So the twin's
# is one call, with the pumps' limits.

# %%
pumps = {"organic_l_min_limits": (100, 600), "scrub_l_min_limits": (10, 70)}


def advised(log: pd.DataFrame, purity: float = purity) -> tuple[float, float]:
    advice = twin.advise(log, purity, **pumps)
    return advice.organic_l_min.item(), advice.scrub_l_min.item()


# %% [markdown]
# ## Photos in place of assays
#
# A photo is ready at once, and costs no chemist's time. We calibrate the
# [colour sensor](../photos/sensor.ipynb) on 40 assayed standards. They are JPEG files, with the
# bench's bubbles, glare and lamp drift.

# %%
bench, folder = VirtualBench(size=(160, 120)), tempfile.TemporaryDirectory()
rng = np.random.default_rng(0)
standards = pd.DataFrame({"nd_percent": np.linspace(0, 100, 12 if quick else 40)})
assayed = standards.nd_percent + rng.normal(0, 0.1, len(standards))
sensor = ColorSensor().fit(bench.photograph(standards, folder.name)[["photo"]], assayed)

# %% [markdown]
# From the handover on, the same three samples go to the camera and not to the laboratory, which
# still assays the feed and the products once a day. To the twin, a reading is an assay with its own
# standard deviation. A photo that the sensor refuses is a blank.

# %% tags=["hide-input"]
shots = [f"{name}_Nd" for name in stages]
# This plant's log also holds the three samples' true contents, which only the bench may see.
cameras = replace(plant.laboratory, photos=shots, photo_every_hours=8, photo_sd=0.0)
photographed, misreadings = replace(plant, laboratory=cameras), []


class FromPhotos:
    """An operator who photographs each shift's samples, and asks the twin."""

    def __init__(self) -> None:
        self.readings = {}

    def __call__(self, log: pd.DataFrame) -> tuple[float, float]:
        samples = pd.DataFrame({"nd_percent": 100 * log[shots].iloc[-1].to_numpy()})
        photos = bench.photograph(samples, folder.name, seed=rng.integers(2**31))
        read = sensor.predict_table(photos[["photo"]])
        misreadings.extend(read.nd_percent_predicted - samples.nd_percent)
        sd = (read.nd_percent_high - read.nd_percent_low) / (2 * 1.645)  # from a 90% interval
        self.readings[log.index[-1]] = np.append(read.nd_percent_predicted, sd) / 100

        columns = shots + [f"{name}_sd" for name in shots]
        seen = log.drop(columns=columns).join(pd.DataFrame(self.readings, columns).T)
        seen.loc[24 * handover :, stages] = np.nan
        return advised(seen)


# %% [markdown]
# ## A month under each
#
# Every way of running the plant meets the same histories. "No feedback" keeps the tuned operator's
# flows in proportion to the feed and its daily assay, but never looks at the stages.

# %%
operators = {
    "no feedback": lambda: replace(untuned(scrub), gain=0),
    "tuned PI operator": lambda: replace(untuned(scrub), gain=gain, reset_days=reset_days),
    "twin, from assays": lambda: advised,
    "twin, from photos": FromPhotos,
}
runs = {}
for (name, operator), seed in product(operators.items(), range(seeds)):
    which = photographed if "photos" in name else plant
    runs[name, seed] = which.run(handover + days, operator(), seed=seed, handover_day=handover)

# %% [markdown]
# The figure shows the first history. Look at how near the limit each way dares to run, and at what
# that saves.


# %% tags=["hide-input"]
def draw(shown: dict, caption: str, alt: str) -> None:
    top, bottom = plt.subplots(2, sharex=True, figsize=(7, 5))[1]
    for name, run in shown.items():
        hours = run.hours[run.hours.day >= handover - 3]
        impurity = 1 - hours[["organic_purity", "aqueous_purity"]].min(axis=1)
        style = {"color": colors[name], "linewidth": 1.3}
        top.plot(hours.day - handover, 100 * impurity, label=name, **style)
        bottom.plot(hours.day - handover, hours.organic_l_min / hours.feed_l_min, **style)
    top.axhline(100 * (1 - purity), color=INK, linestyle=":", label="limit")
    top.set(ylabel="Impurity of the\nworse product, %", yscale="log")
    top.yaxis.set_major_locator(plt.LogLocator(subs=(1, 2, 5)))
    top.yaxis.set_major_formatter("{x:g}")
    top.yaxis.set_minor_formatter("")
    top.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    bottom.set(ylabel="Organic, litres\nper litre of feed", xlabel="Days since the handover")
    kit.figure(caption, alt)


colors = dict(zip(operators, [GREY, ORANGE, BLUE, PURPLE], strict=True))
draw(
    {name: runs[name, 0] for name in operators},
    "One history under each way of running the plant. Simulated.",
    "Impurity and organic flow against time. With feedback, the impurity rises after the handover "
    "to a level just under the limit, and the organic flow falls.",
)

# %% [markdown]
# One history proves little, so the table takes them all. The yardstick for the organic is the least
# that would hold the true plant at the purity, in a steady state with perfect meters.

# %% tags=["hide-input"]
least = {}
for seed in range(seeds):
    run = runs["tuned PI operator", seed]
    used = run.hours.organic_l_min[run.hours.day >= handover].sum()
    least[seed] = used / run.organic_over_least(purity, handover, samples=1 if quick else 6)
scores = []
for (name, seed), run in runs.items():
    used = run.hours.organic_l_min[run.hours.day >= handover].sum()
    scores.append((name, run.on_specification(purity, handover), used / least[seed] - 1))
scores = pd.DataFrame(scores, columns=["name", "on", "organic"]).groupby("name", sort=False)
results = {
    "hours on specification": scores.on.mean(),
    "in the worst history": scores.on.min(),
    "organic above the least": scores.organic.mean(),
    "in the costliest": scores.organic.max(),
}
results = pd.DataFrame(results).rename_axis(None)
kit.table(results, f"{seeds} histories of {days} days under each. Simulated.", "{:.1%}")
on, organic = results.iloc[:, 0], results.iloc[:, 2]
assert quick or on.iloc[0] < on.iloc[1:].min() and on.iloc[2:].min() >= 0.97
kit.glue(**dict(zip(["fixed_on", "pi_on", "twin_on", "photos_on"], on, strict=True)))
kit.glue(pi_organic=organic.iloc[1], twin_organic=organic.iloc[2], purity=purity)
kit.glue(
    photo_error=np.sqrt(np.nanmean(np.square(misreadings))), refused=np.isnan(misreadings).mean()
)
saved = 1 - (1 + organic.iloc[2]) / (1 + organic.iloc[1])
kit.say(
    f"Feedback is what keeps the products pure, whoever gives it. The twin uses {abs(saved):.1%} "
    f"{'less' if saved > 0 else 'more'} organic than the tuned operator, and so as much "
    f"{'less' if saved > 0 else 'more'} acid and base. The operator's tuning took "
    f"{len(settings) + 5} trials of {seeds} months each on the true plant. The twin read "
    f"{len(history) // 24} days of an ordinary log."
)

# %% [markdown]
# The camera's readings were off by {glue:text}`photo_error:.1f` points of Nd, and it refused
# {glue:text}`refused:.0%` of the photos. That they come eight hours sooner hardly matters, since a
# cascade this size takes days to fill. So photos are not *needed* to hold the purity. They take
# nine assays a day off the laboratory.
#
# ## From off specification
#
# Suppose that nobody watched for three days, while a valve let too much organic through. The Nd is
# now spoilt with Pr. How soon is it back?

# %%
pi = operators["tuned PI operator"]()
pi(plant.run(handover - 3).log)  # it learns the meters' offset before the upset
recoveries = {
    name: plant.run(handover + days / 3, operator, handover_day=handover, upset=0.3)
    for name, operator in {"tuned PI operator": pi, "twin, from assays": advised}.items()
}

# %% tags=["hide-input"]
draw(
    recoveries,
    "Recovery from three days of too much organic. Simulated.",
    "The impurity climbs far above its limit before the handover, and both ways bring it back.",
)
back = {}
for name, run in recoveries.items():
    on = run.hours[["organic_purity", "aqueous_purity"]].min(axis=1)[24 * handover :] >= purity
    back[name] = {"first on specification": on.argmax() if on.any() else np.nan}
    back[name]["off specification in all"] = (~on).sum()
back = pd.DataFrame(back).T.astype(float)
kit.table(back, f"Hours, in the {days / 3:.0f} days after the handover. Simulated.", "{:.0f}")
at_handover = recoveries["twin, from assays"].log[: 24 * handover + 1].copy()
at_handover.loc[24 * handover - 7 :, "feed_mol_l":] = np.nan  # still at the laboratory
at_handover.loc[24 * handover, ["organic_l_min", "scrub_l_min"]] = np.nan
said = twin.advise(at_handover, purity, **pumps).iloc[0]
kit.say(
    f"At the handover, the twin said that it would take {said.hours_to_specification:.0f} hours."
)

# %% [markdown]
# The operator goes straight to its lean flows and can only trim their difference, as it was tuned
# to. The twin also chooses their size. A person would help the rule with more flow for a few days,
# so the gap shows the rule's limit more than an operator's.
#
# ## Other plants
#
# One plant could flatter the twin. The table comes from a longer, recorded run on five plants
# (`make validate`). On each, the twin was fitted to six weeks of that plant's log, and then ran it
# for 30 days, once from its usual state and once after an upset like the one above.

# %% tags=["hide-input"]
recorded = pd.read_csv(kit.DATA / "outside/closed_loop.csv")
recorded = recorded.pivot_table("value", "model", "measure", sort=False)
kit.table(
    recorded.rename_axis(index="plant and purity", columns=None),
    "The worst of three histories on each plant. Simulated.",
    "{:.1f}",
)

# %% [markdown]
# ## What this does not show
#
# The virtual plant has no crud, emulsions or changing levels, and its pumps obey at once. Its
# samples are clear, and the lamp is the one that the sensor was calibrated under. Every product
# stream is judged hour by hour, with no tank to blend it. And the twin advises; a person should
# read its `note` and decide.
#
# ## Takeaway
#
# - Without feedback a cascade drifts off specification, however good its starting flows.
# - A PI rule on a few stages is enough to hold the front. The twin also finds how little flow will
#   do, without trials on the plant, and says how long a recovery will take.
# - Photos hold the purity as late assays do, and spare the laboratory.
# - The [track job](../jobs/track.ipynb) gives this advice from your own log, and the
#   [speed page](../reference/speed.ipynb) compares it with a general-purpose controller.
#
# ## Exercises
#
# **1.** A customer now wants 99.8%. The twin needs only the new number. What does the extra purity
# cost, and how does the operator fare with the old tuning?

# %% tags=["hide-cell"]
stricter = partial(advised, purity=0.998)
purer = plant.run(handover + days, stricter, seed=0, handover_day=handover)
after = purer.hours.day >= handover
extra = (
    purer.hours.organic_l_min[after].sum()
    / runs["twin, from assays", 0].hours.organic_l_min[after].sum()
    - 1
)
kit.say(
    f"The twin takes {extra:.0%} more organic, and meets 99.8% in "
    f"{purer.on_specification(0.998, handover):.0%} of the hours. The operator's old tuning meets "
    f"it in {runs['tuned PI operator', 0].on_specification(0.998, handover):.0%}, and would have "
    "to be found again."
)

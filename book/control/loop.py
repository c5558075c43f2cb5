# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The loop
#
# Can photos keep a cascade on specification? In simulation, yes. We run a Pr/Nd plant for
# {glue:text}`days` days, with a biased flow meter and a change of feed that the controller is not
# told about. With fixed set points, {glue:text}`fixed:.0%` of the product misses its purity. With
# photos read by `ColorSensor`, {glue:text}`sensor:.1%` does. The paper's MRAB-CNN gives
# {glue:text}`network:.1%`, and assays that arrive eight hours late {glue:text}`late:.1%`: a cascade
# is slow enough to forgive a rough or a late reading, unless its stages are small.
#
# This chapter joins the book's parts: the virtual plant runs in time, the virtual bench photographs
# its samples, a photo model reads them, and the hybrid model turns the readings into a flow.
# Everything is **simulated**, and none of it has been tried on a real plant.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
seeds = 6
days = 10
holdup = 0.5  # hours of feed held in each stage
period = 2  # hours between samples
purity = 0.995

# %% tags=["hide-input"]
from book import kit

kit.start()

import tempfile
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from book.kit import diagram
from book.kit.control import PLANT, POINT, fitted
from reelib.cascade import advise, reconcile, simulate_dynamics
from reelib.cascade.readings import best_stages
from reelib.photo import MRABCNN, ColorSensor, VirtualBench
from reelib.plots import COLORS, GREEN, GREY, INK

if quick:
    seeds, days = 2, 1

# %% [markdown]
# ## The plant and its set points
#
# The plant is that of [readings](readings.ipynb): 60 stages, a feed of 75% Nd, worn mixers, and
# chemistry that the model has not been told about. Both products must be 99.5% pure. We fit the
# hybrid model, and ask it for the least extractant that gives 0.4 times the allowed impurity, so
# that the front has some room. It also chooses three stages to sample.

# %%
hybrid = fitted(rows=100 if quick else 1000)
advice = advise(hybrid, pd.DataFrame([POINT]), purity=1 - 0.4 * (1 - purity))
set_point = advice[list(POINT)]
stages = sorted(best_stages(hybrid, set_point, count=3).stage)
kit.say(
    f"The set points are S = {advice.extractant[0]:.4f} and W = {advice.scrub[0]:.4f}, and the "
    f"samples come from stages {stages[0]}, {stages[1]} and {stages[2]}."
)

# %% [markdown]
# Each run starts at steady state, and then two things go wrong. From the first hour, the scrub's
# meter reads 0.5% high or low. At some time from the second day to the fourth, the feed's Nd rises
# or falls by 2 to 6 points. Each seed draws its own pair of upsets, which every strategy then
# meets.


# %%
def upset(seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    bias, change = rng.choice([-1, 1], 2) * [0.005, rng.uniform(0.02, 0.06)]
    return {"bias": bias, "change": change, "hour": rng.uniform(24, 96)}


upsets = pd.DataFrame(map(upset, range(seeds)))

# %% [markdown]
# ## Three ways to read a sample
#
# Both photo models are calibrated once, on the same 78 assayed samples from past operation, as many
# as the photo paper had. Their total concentration varies, and the photos are JPEG files with the
# bench's bubbles, glare and lamp drift.

# %%
rng, folder = np.random.default_rng(100), tempfile.TemporaryDirectory()
bench = VirtualBench(size=(320, 240))


def photograph(samples: pd.DataFrame) -> pd.DataFrame:
    strength = rng.uniform(0.8, 1.2, len(samples))
    return bench.photograph(samples.assign(total_mol_l=strength), folder.name, rng.integers(2**31))


past = pd.DataFrame({"stage": rng.integers(1, 61, 78)})
past["nd_percent"] = 100 * PLANT.profiles(PLANT.cases(78, 1)).aqueous[range(78), past.stage - 1, 1]
standards, assays = photograph(past), past.nd_percent + rng.normal(0, 0.1, 78)
sensor = ColorSensor().fit(standards, assays)
network = MRABCNN(epochs=2 if quick else 350).fit(standards, assays)

# %% [markdown]
# A reader turns samples into a table that `reconcile` accepts. `ColorSensor` states its own
# uncertainty. MRAB-CNN does not, so we give it 1.5 points. The laboratory is good to 0.1 points,
# and samples as often as the camera does: its only handicap is the delay. A refused photo is a
# blank reading.


# %%
def camera(model: ColorSensor | MRABCNN) -> Callable[[pd.DataFrame], pd.DataFrame]:
    return lambda samples: samples.join(model.predict_table(photograph(samples))).assign(sd=1.5)


def laboratory(samples: pd.DataFrame) -> pd.DataFrame:
    noise = rng.normal(0, 0.1, len(samples))
    return samples.assign(nd_percent_predicted=samples.nd_percent + noise, sd=0.1)


# %% [markdown]
# ## The controller
#
# `reconcile` and `advise` assume a steady state, and a plant in an upset is not in one. A front
# that has moved by two stages looks like a tiny, settled drift, when it is really the beginning of
# a large one. So the controller takes from `reconcile` only what is true at any time, the profile,
# and sums it to the Nd **inventory** $I$. As in [the cascade in time](../cascade/dynamics.ipynb),
# that is the level of a tank:
#
# $$ \frac{dI}{dt} = d - u $$
#
# Here $u$ is our **trim**, the export fraction that we add by lowering the scrub, and $d$ is the
# unknown **inflow** that the meter and the feed cause between them.

# %% tags=["hide-input"]
ax = diagram.canvas(3, 2, row_height=1.05)
steps = [
    diagram.box(ax, 0, 0, "Plant, with\nunknown upsets", GREY),
    diagram.box(ax, 1.1, 0, "Three samples,\nphotographed", COLORS["Nd"]),
    diagram.box(ax, 2, 0, "Photo model:\nNd in Pr + Nd", COLORS["Nd"]),
    diagram.box(ax, 2, 1, "reconcile:\nprofile, inventory", COLORS["HybridCascade"]),
    diagram.box(ax, 1.1, 1, "Track the level\nand the inflow", COLORS["HybridCascade"]),
    diagram.box(ax, 0, 1, "Advised scrub,\nless the trim", COLORS["HybridCascade"]),
]
for start, end in zip(steps, steps[1:] + steps[:1], strict=True):
    diagram.arrow(ax, start, end)
kit.figure(
    f"The loop, which runs every {period} hours.",
    "Six boxes in a ring: plant, samples, photo model, reconcile, tracker and scrub flow.",
)

# %% [markdown]
# Add back all that our trims have drawn off, and the inventory is a ramp whose slope is $d$. The
# controller tracks that ramp's height and slope, correcting each by a share of its last miss. It
# extends the ramp over any delay, so late assays are used as well as they can be. Then it cancels
# the inflow, and returns the inventory to its target $I^*$ within about $\tau = 8$ hours:
#
# $$ u = \hat d + (\hat I - I^*) / \tau $$


# %%
def inventory(profiles: tuple, holdup: float) -> np.ndarray:
    return holdup * (profiles.aqueous + profiles.organic)[..., 1].sum(axis=-1) / 2


class Controller:
    def __init__(self, read: Callable, delay: int, holdup: float) -> None:
        self.read, self.late, self.holdup = read, delay // period, holdup
        self.target = inventory(hybrid.predict_profile(set_point), holdup)
        self.height, self.inflow, self.drawn = np.zeros((3, seeds))
        self.queue, self.history = [], []

    def trim(self, samples: pd.DataFrame) -> np.ndarray:
        readings = self.read(samples)
        self.history.append(readings)
        found = reconcile(hybrid, set_point.loc[[0] * seeds].reset_index(), readings)
        seen = readings.groupby("case").nd_percent_predicted.count() > 0
        excess = np.where(seen, inventory(found, self.holdup) - self.target, np.nan)
        self.queue.append(excess + self.drawn)
        if len(self.queue) > self.late:
            self.height += period * self.inflow
            miss = np.nan_to_num(self.queue.pop(0) - self.height)
            self.height, self.inflow = self.height + 0.6 * miss, self.inflow + 0.2 * miss / period
        now = self.height + self.late * period * self.inflow - self.drawn
        trim = np.clip(self.inflow + now / 8, -0.2, 0.2)
        self.drawn = self.drawn + period * trim
        return trim


# %% [markdown]
# ## Running it
#
# The plant knows the true feed and the true scrub, and the controller knows neither. Each period,
# we sample, trim, and let the plant run on from where it was. What each product drew in that period
# counts as one batch, which is on specification or off.


# %%
def operate(trim: Callable | None, holdup: float = holdup, days: float = days) -> pd.DataFrame:
    state, log = PLANT.profiles(set_point.loc[[0] * seeds]), []
    places = pd.MultiIndex.from_product([range(seeds), stages], names=["case", "stage"])
    for hour in range(0, round(24 * days), period):
        nd = 100 * state.aqueous[:, np.subtract(stages, 1), 1].ravel()
        scrub = advice.scrub[0] - (
            trim(places.to_frame(False).assign(nd_percent=nd)) if trim else 0
        )
        feed = POINT["feed_Nd"] + upsets.change * (hour >= upsets.hour)
        true = dict(feed_Nd=feed, feed_Pr=1 - feed, scrub=scrub / (1 + upsets.bias))
        true = pd.DataFrame(dict(set_point.iloc[0]) | true)
        run = simulate_dynamics(
            true, period, 60, holdup, state, chemistry=PLANT.chemistry, tolerance=1e-4
        )
        state, batches = run.at(-1), np.array([run.organic_product, run.aqueous_product[..., ::-1]])
        moles = batches[:, :, 0].sum(axis=2)
        impurity = batches[:, :, 0, 0] / moles
        off = (moles * (impurity > 1 - purity)).sum(axis=0) / period
        record = dict(off=off, impurity=impurity.max(axis=0), scrub=scrub, day=(hour + period) / 24)
        log.append(pd.DataFrame(record).assign(level=inventory(state, holdup)))
    return pd.concat(log).reset_index(names="seed")


readers = {"late assays": (laboratory, 8), "MRAB-CNN": (camera(network), 0)}
readers["ColorSensor"] = (camera(sensor), 0)
logs = {"fixed set points": operate(None)}
controllers = {name: Controller(*way, holdup) for name, way in readers.items()}
logs |= {name: operate(controller.trim) for name, controller in controllers.items()}

# %% [markdown]
# The figure shows the seed whose upsets add up to the largest gap. Watch the middle panel: without
# feedback the tank simply fills or drains, until the front reaches an end.

# %% tags=["hide-input"]
colors = COLORS | {"fixed set points": GREY, "late assays": GREEN}
hardest = (upsets.change - upsets.bias * advice.scrub[0]).abs().idxmax()
_, axes = plt.subplots(3, figsize=(7, 6.4), sharex=True)
for name, log in logs.items():
    one = log[log.seed == hardest]
    for ax, values in zip(axes, [100 * one.impurity, one.level, one.scrub], strict=True):
        ax.plot(one.day, values, color=colors[name], label=name, linewidth=1.3)
axes[0].axhline(100 * (1 - purity), color=INK, linestyle=":", label="limit")
axes[0].set(ylabel="Impurity of the\nworse product, %", yscale="log")
axes[0].yaxis.set_major_formatter("{x:g}")
axes[0].legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
axes[1].set(ylabel="Nd inventory,\nhours of feed")
axes[2].set(ylabel="Scrub set point,\nmol per mol of feed", xlabel="Day", xlim=(0, days))
bias, change, hour = upsets.loc[hardest]
kit.figure(
    f"One run under each strategy. The scrub's meter is off by {bias:+.1%}, and on day "
    f"{hour / 24:.1f} the feed's Nd changes by {100 * change:+.1f} points. Simulated.",
    "Impurity, inventory and scrub flow against time. With fixed set points the impurity climbs "
    "far above its limit. With feedback the scrub steps to a new level and the inventory returns.",
)

# %% [markdown]
# One run proves little, so the table takes all seeds. Beside the off-specification share, it gives
# the worst impurity reached, which shows how close a strategy came to failing.


# %% tags=["hide-input"]
def summary(log: pd.DataFrame) -> dict[str, float]:
    runs = log.groupby("seed")
    off, worst = 100 * runs.off.mean(), 100 * runs.impurity.max()
    return {
        "off specification, %": off.mean(),
        "best seed": off.min(),
        "worst seed": off.max(),
        "peak impurity, %": worst.mean(),
        "± sd": worst.std(),
    }


results = pd.DataFrame({name: summary(log) for name, log in logs.items()}).T
kit.table(
    results,
    f"{seeds} runs of {days} days for each strategy. The peak is the mean over the seeds of each "
    "run's worst batch. Simulated.",
    "{:.2f}",
)
share = results["off specification, %"] / 100
assert quick or share.iloc[1:].max() < share["fixed set points"] / 10

# %% tags=["remove-cell"]
kit.glue(assays_a_day=3 * 24 // period)
kit.glue(days=days, **dict(zip(["fixed", "late", "network", "sensor"], share, strict=True)))

# %% [markdown]
# The aim was a tenth of the off-specification product of fixed set points. What achieves it is
# feedback from the middle of the cascade, more than the instrument that gives it. The front moves
# so slowly that a reading can be rough, or late, and still be in time.
#
# The instruments differ in what they cost the plant. The table below sets each one's error in these
# runs beside the work that it gave the pump: the controller cannot tell noise from a moving front,
# and answers both. The laboratory, for its part, ran {glue:text}`assays_a_day` assays a day.

# %% tags=["hide-input"]
quality = {}
for name, controller in controllers.items():
    taken = pd.concat(controller.history)
    error = taken.nd_percent_predicted - taken.nd_percent
    quality[name] = {
        "RMSE, points of Nd": np.sqrt(np.mean(error**2)),
        "refused, %": 100 * error.isna().mean(),
        "scrub move, %": 100
        * logs[name].groupby("seed").scrub.diff().abs().mean()
        / advice.scrub[0],
    }
kit.table(
    pd.DataFrame(quality).T,
    f"The {len(taken):,} readings that each strategy took, and the scrub's mean change from one "
    "period to the next. Simulated.",
    "{:.2f}",
)

# %% [markdown]
# ## When does the delay matter?
#
# Eight hours are harmless because this cascade takes days to fill. A plant of centrifugal
# contactors holds far less, and fills as many times faster. We repeat the first half of the runs
# with an eighth of the holdup, for the laboratory and for the sensor.

# %%
small, rushed = holdup / 8, {"fixed set points": None}
rushed |= {name: Controller(*readers[name], small).trim for name in ("late assays", "ColorSensor")}
fast = pd.DataFrame(
    {name: summary(operate(trim, small, days / 2)) for name, trim in rushed.items()}
)
kit.table(fast.T, f"The same upsets with a holdup of {small:.3g} hours. Simulated.", "{:.2f}")
peaks = fast.loc["peak impurity, %"]
assert quick or peaks["ColorSensor"] < peaks["late assays"] / 2

# %% [markdown]
# Now the front travels a long way while a sample waits, and the prompt reading gives the purer
# product. To judge a plant of your own, divide the inventory that it can gain or lose before a
# product spoils by the largest gap that you expect. A delay well below that time costs little.
#
# ## What this does not show
#
# The virtual plant has no entrainment, crud or changing levels, and its pumps obey at once. The
# samples are clear, and the lamp is the one that the models were calibrated under. A sensor that
# refuses every photo leaves the controller coasting on its last estimate, so a real loop needs an
# alarm for that, and an occasional assay to check the camera. The controller's three constants were
# set once, by judgement, and are the same for every strategy.
#
# ## Takeaway
#
# - Fixed set points fail, because the cascade adds up every error in its flows and its feed.
# - Control the inventory. Three readings and the hybrid model measure it, and its slope reveals the
#   upset, whatever the cause.
# - In a slow plant, any of the three instruments is enough. Photos take the laboratory out of the
#   loop, and their speed counts where the holdup is small.
#
# ## Exercises
#
# **1.** Try the obvious controller. Each period, reconcile prompt assays with the present flows,
# and lower the scrub by whatever the export fraction falls short of the advised one. Why does it do
# worse, with the best readings?

# %% tags=["hide-cell"]
total = np.zeros(seeds)


def cancel_drift(samples: pd.DataFrame) -> np.ndarray:
    present = set_point.loc[[0] * seeds].reset_index().assign(scrub=advice.scrub[0] - total)
    found = reconcile(hybrid, present, laboratory(samples)).drift.organic_fraction
    total[:] = np.clip(total + advice.extractant[0] - advice.scrub[0] - found, -0.2, 0.2)
    return total


naive = summary(operate(cancel_drift))["off specification, %"]
assert quick or naive > 100 * share["late assays"]
kit.say(
    f"{naive:.1f}% of the product is off specification. Taken as a steady state, a front on its "
    "way shows only a tiny drift, so this controller does little until the front nears an end."
)

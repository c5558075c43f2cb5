# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Building a rig
#
# You have a light panel, a cuvette and a camera to buy. Which choices matter? We change one at a
# time on the virtual bench, calibrate a `ColorSensor`, and measure its error. The file format
# matters a lot: a heavily compressed JPEG has {glue:text}`format_ratio:.1f` times the error of a
# lossless file. The kind of lamp matters far less than keeping the same one. The standard 1 cm
# cuvette is about right, and a few dozen standards are enough.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
n_seeds = 2  # calibrations of each rig
n_standards = 30
n_test = 25

# %% tags=["hide-input"]
from book import kit

kit.start()

from dataclasses import replace
from itertools import product

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns

from book.kit import samples
from reelib.metrics import rmse
from reelib.photo import ColorSensor, VirtualBench
from reelib.photo.decoding import remembering
from reelib.plots import BLUE, GREY

if quick:
    n_seeds, n_standards, n_test = 1, 6, 3


def dots(results: pd.DataFrame, caption: str, alt: str) -> None:
    """A bar for each column's mean, and a dot for each calibration."""
    _, ax = plt.subplots(figsize=(7, 0.9 + 0.36 * results.shape[1]))
    sns.barplot(results, orient="h", color=BLUE, alpha=0.3, errorbar=None, ax=ax)
    sns.stripplot(results, orient="h", color=BLUE, jitter=False, ax=ax)
    ax.set(xlabel="RMSE, points of Nd")
    kit.figure(caption, alt)


# %% [markdown]
# ## The experiment
#
# Every rig photographs the same samples: {glue:text}`n_standards:d` standards, assayed with a noise
# of 0.1 points, and {glue:text}`n_test:d` test samples, whose true content we know. The score is
# the root mean square error (RMSE) on the test samples, in points of Nd per cent, and we repeat it
# with other samples. The photos are small, so that the chapter runs quickly. All results are
# simulated. Trust their order and their causes more than their sizes, since [the bench is cleaner
# than a real one](solution-colour.ipynb).


# %%
def score(rig: VirtualBench) -> list[float]:
    scores = []
    for seed in range(n_seeds):
        known = samples.photographed(n_standards, seed, rig)
        new = samples.photographed(n_test, 100 + seed, rig)
        sensor = ColorSensor(refuse=False).fit(known, known.nd_percent)
        scores.append(rmse(new.nd_true, sensor.predict(new)))
    return scores


jpeg = VirtualBench(size=(240, 180))
lossless = replace(jpeg, file_format="png")

# %% [markdown]
# ## The file format
#
# One point of Nd moves the colour by about one level in 255, so eight bits might seem too few. They
# are not, as long as the pixels are noisy. A true value of 150.3 is then stored as 150 in some
# pixels and 151 in others, and the mean of thousands recovers the fraction.
#
# JPEG removes that noise, which is how it saves space. It keeps the mean of each block of 8 by 8
# pixels in steps of $q/8$ levels, where $q$ is the first entry of its quantisation table: 3 at
# quality 92, and 8 or 9 at quality 75. On an even patch every block rounds the same way, and
# averaging no longer helps.

# %%
formats = pd.DataFrame(
    {"TIFF, 16 bit": score(replace(jpeg, file_format="tiff16")), "PNG, 8 bit": score(lossless)}
    | {f"JPEG, quality {q}": score(replace(jpeg, quality=q)) for q in (92, 75)}
)

# %% [markdown]
# Compare the first two bars with each other, and then with the last two.

# %% tags=["hide-input"]
mean = formats.mean()
assert quick or abs(mean["TIFF, 16 bit"] / mean["PNG, 8 bit"] - 1) < 0.25
assert quick or mean["JPEG, quality 75"] > 1.5 * mean["PNG, 8 bit"]
kit.glue(n_standards=n_standards, n_test=n_test)
kit.glue(format_ratio=mean["JPEG, quality 75"] / mean["PNG, 8 bit"])
dots(
    formats,
    "Error by file format. Each dot is one calibration (simulated).",
    "The lossless formats have short bars. JPEG at quality 75 has a long one.",
)

# %% [markdown]
# Sixteen bits gain nothing over eight. Save PNG or TIFF if the camera can, and otherwise JPEG at
# its highest quality. Then **keep the camera's own files**. Converting a JPEG to PNG bakes in
# [an ordinary decoder's rounding](sensor.ipynb#against-mrab-cnn-on-the-same-pixels). So does
# cropping or turning it in an editor, or sending it through a messaging app.
#
# ## The lamp
#
# A lamp with more power under the bands gives more signal. An unsteady lamp might cost some:
# the panel cancels drift in brightness, and only part of a drift in colour. We try four kinds, each
# with the camera's white balance fixed to suit it, and then daylight with more drift.

# %%
kinds = {"tungsten": "A", "neutral LED": "LED-B3", "fluorescent tube": "FL2"}
rigs = {name: replace(lossless, lamp=lamp, balanced_for=lamp) for name, lamp in kinds.items()}
rigs["daylight, 12% drift"] = replace(lossless, drift=0.12)
lamps = pd.DataFrame({"daylight": formats["PNG, 8 bit"]} | {k: score(v) for k, v in rigs.items()})

# %% [markdown]
# The first four lamps drift by 5%. Notice the scale of the axis, and that the last bar is like
# the first: with the panel in view, there is no need for a stabilised supply.

# %% tags=["hide-input"]
known = samples.photographed(n_standards, 0, rigs["neutral LED"])
swapped = samples.photographed(n_test, 100, replace(lossless, lamp="LED-B4", balanced_for="LED-B4"))
readings = ColorSensor(refuse=False).fit(known, known.nd_percent).predict(swapped)
swap_rmse, by_kind = rmse(swapped.nd_true, readings), lamps[["daylight", *kinds]].mean()
assert quick or (swap_rmse > 4 * by_kind.max() and by_kind.max() < 0.3)
assert quick or lamps["daylight, 12% drift"].mean() < 1.5 * lamps["daylight"].mean()
kit.glue(swap_rmse=swap_rmse, best_lamp=by_kind.min(), worst_lamp=by_kind.max())
dots(
    lamps,
    "Error by lamp, each calibrated under its own light, on lossless photos (simulated).",
    "Five bars, all a fraction of a point.",
)

# %% [markdown]
# Every kind of lamp will do, with errors from {glue:text}`best_lamp:.2f` to
# {glue:text}`worst_lamp:.2f` points. But replace the neutral LED by a slightly cooler one, reset
# the white balance, and keep the calibration: the error is {glue:text}`swap_rmse:.1f` points. Buy
# spare panels from the same batch, shut out the room's light, and fix the camera's exposure and
# white balance. Automatic white balance hides a change of lamp from the sensor's simplest check.
#
# ## The path length
#
# Absorbance depends on the product of path and concentration. Too short a path gives a pale liquid,
# whose colour is lost in the rounding. Too long a path blacks out the centres of the bands, so that
# the response bends sharply at the ends of the range, where it is hardest to calibrate. Our
# solutions hold about 1 mol/L.

# %%
paths = pd.DataFrame({f"{cm:g} cm": score(replace(jpeg, path_cm=cm)) for cm in (0.1, 0.3, 3)})
paths.insert(2, "1 cm", formats["JPEG, quality 92"])

# %% [markdown]
# These are JPEG photos, whose coarse rounding shows both faults most. The middle two are close.

# %% tags=["hide-input"]
by_path = paths.mean()
assert quick or by_path[["0.3 cm", "1 cm"]].max() < by_path[["0.1 cm", "3 cm"]].min()
dots(
    paths,
    "Error by path length, at about 1 mol/L and JPEG quality 92 (simulated).",
    "The bars for 0.3 and 1 cm are shorter than those for 0.1 and 3 cm.",
)

# %% [markdown]
# Aim for a path times concentration between 0.3 and 1 cm·mol/L. For a liquor of 0.2 mol/L, that
# means a cell of 2 to 5 cm.
#
# ## The number of standards
#
# Each standard costs an assay. Few standards leave the curve's shape unknown, and many only average
# the laboratory's noise. We calibrate on sets of growing size, each spread over the whole range,
# and also ask whether the sensor knows how good it is.

# %%
new = samples.photographed(2 * n_test, 100, lossless)
rows = []
with remembering():  # decode the test photos once
    for count, seed in product([8, 12] if quick else [8, 15, 30, 60], range(n_seeds)):
        known = samples.photographed(count, seed, lossless)
        table = ColorSensor(refuse=False).fit(known, known.nd_percent).predict_table(new)
        inside = new.nd_percent.between(table.nd_percent_low, table.nd_percent_high)
        error = rmse(new.nd_true, table.nd_percent_predicted)
        rows.append({"count": count, "rmse": error, "inside": 100 * inside.mean()})
counts = pd.DataFrame(rows)

# %% [markdown]
# The dashed line on the left is the noise of one assay. On the right, a sensor with few
# standards errs on the safe side: its intervals are wide, and hold more than they promise.

# %% tags=["hide-input"]
_, (left, right) = plt.subplots(1, 2, figsize=(7, 3))
for ax, column, level in ((left, "rmse", 0.1), (right, "inside", 90)):
    sns.lineplot(counts, x="count", y=column, marker="o", errorbar=("pi", 100), color=BLUE, ax=ax)
    ax.axhline(level, color=GREY, linestyle="--")
    ax.set(xscale="log", xlabel="Standards")
    ax.set_xticks(counts["count"].unique(), counts["count"].unique())
    ax.minorticks_off()
left.set(ylabel="RMSE, points of Nd", yscale="log")
left.set_yticks([0.1, 0.3, 1], ["0.1", "0.3", "1"], minor=False)
left.minorticks_off()
right.set(ylabel="Assays in the 90% interval, %", ylim=(50, 101))
by_count = counts.groupby("count").rmse.mean().reindex([8, 30, 60])
assert quick or counts.groupby("count").inside.mean().min() >= 85
kit.glue(rmse_8=by_count[8], rmse_30=by_count[30], rmse_60=by_count[60])
kit.figure(
    "Error and coverage by number of standards, on lossless photos (simulated).",
    "The error falls steadily. Coverage stays near or above 90%.",
)

# %% [markdown]
# Eight standards give {glue:text}`rmse_8:.2f` points, 30 give {glue:text}`rmse_30:.2f`, and 60
# give {glue:text}`rmse_60:.2f`. Where they lie matters as much as how many there are. They must
# span the concentrations that you will meet as well as the compositions, and reach a little beyond
# both, since the sensor refuses what lies well outside them. Take them on several days, so that
# they show the rig's ordinary drift. More photos of one sample are not more standards: give them
# the same name in a `sample` column, and they are averaged.
#
# ## Takeaway
#
# | choice | advice |
# |---|---|
# | file format | PNG or TIFF, or the best JPEG. Never convert or edit the files. |
# | lamp | Any white panel, in view around the cuvette. Recalibrate when it is changed. |
# | camera | Fixed exposure and white balance, with the panel near 200 of 255. |
# | cuvette | 0.3 to 1 cm at 1 mol/L, and longer in proportion for weaker liquors. |
# | standards | 30 to 60, over the whole range of composition and concentration. |
#
# ## Exercises
#
# **1.** Does a dearer camera help? Score the lossless rig with four times the noise, and with an
# S-shaped tone curve such as a phone applies (`contrast=0.6`).
# Does either cost as much as saving at JPEG quality 75?

# %% tags=["hide-cell"]
changes = {
    "four times the noise": {"noise": 6},
    "a tone curve": {"contrast": 0.6},
}
cameras = {"as before": formats["PNG, 8 bit"]}
cameras |= {name: score(replace(lossless, **change)) for name, change in changes.items()}
dots(
    pd.DataFrame(cameras),
    "Error with a worse camera (simulated). More pixels would make up for the noise. The "
    "calibration absorbs a fixed tone curve.",
    "Three bars, each a fraction of a point.",
)
worst = max(changes, key=lambda name: sum(cameras[name]))
cost, compressed = sum(cameras[worst]) / n_seeds, mean["JPEG, quality 75"]
kit.say(
    f"{'No' if cost < compressed else 'Yes'}: the worse of the two, {worst}, gives {cost:.2f} "
    f"points, and JPEG at quality 75 gives {compressed:.2f}."
)

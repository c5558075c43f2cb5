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
# matters a lot: a heavily compressed JPEG has {glue:text}`format_ratio:.0f` times the error of a
# lossless file. The kind of lamp matters far less than keeping the same one. The standard 1 cm
# cuvette is about right, and a few dozen standards are enough.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
n_seeds = 3  # calibrations of each rig
n_standards = 60
n_test = 40

# %% tags=["hide-input"]
from book import kit

kit.start()

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from PIL import Image

from book.kit import samples
from reelib.metrics import rmse
from reelib.photo import ColorSensor, VirtualBench
from reelib.plots import BLUE, GREY, ORANGE

if quick:
    n_seeds, n_standards, n_test = 1, 8, 4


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
# the RMSE on the test samples, for each of several such sets. All results are simulated. Trust
# their order and their causes more than their sizes, since
# [the bench is cleaner than a real one](solution-colour.ipynb).


# %%
def score(rig: VirtualBench, save: Callable = pd.DataFrame.copy) -> list[float]:
    scores = []
    for seed in range(n_seeds):
        known = save(samples.photographed(n_standards, seed, rig))
        new = save(samples.photographed(n_test, 100 + seed, rig))
        sensor = ColorSensor(refuse=False).fit(known, known.nd_percent)
        scores.append(rmse(new.nd_true, sensor.predict(new)))
        for path in [*known.photo, *new.photo]:
            Path(path).unlink()
    return scores


jpeg = VirtualBench(size=(320, 240))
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
# averaging no longer helps. An ordinary decoder then rounds once more, to whole levels.
# `ColorSensor` avoids that second rounding. To see what it would cost, we also convert the JPEG
# files to PNG first, as a careful user might.


# %%
def converted(photos: pd.DataFrame) -> pd.DataFrame:
    copies = [Path(path).with_suffix(".png") for path in photos.photo]
    for source, copy in zip(photos.photo, copies, strict=True):
        Image.open(source).save(copy, compress_level=0)
    return photos.assign(photo=copies)


formats = pd.DataFrame(
    {"TIFF, 16 bit": score(replace(jpeg, file_format="tiff16")), "PNG, 8 bit": score(lossless)}
    | {f"JPEG, quality {q}": score(replace(jpeg, quality=q)) for q in (98, 92, 75)}
    | {"JPEG 92, converted to PNG": score(jpeg, converted)}
)

# %% [markdown]
# Compare the first two bars, and then the last bar with the JPEG that it was made from.

# %% tags=["hide-input"]
mean = formats.mean()
assert quick or abs(mean["TIFF, 16 bit"] / mean["PNG, 8 bit"] - 1) < 0.25
assert quick or mean["JPEG 92, converted to PNG"] > 1.5 * mean["JPEG, quality 92"]
kit.glue(n_standards=n_standards, n_test=n_test)
kit.glue(format_ratio=mean["JPEG, quality 75"] / mean["PNG, 8 bit"])
kit.glue(convert_ratio=mean["JPEG 92, converted to PNG"] / mean["JPEG, quality 92"])
dots(
    formats,
    "Error by file format. Each dot is one calibration (simulated).",
    "The lossless formats and the best JPEG have short bars. Quality 75 and the converted JPEG "
    "have long ones.",
)

# %% [markdown]
# Sixteen bits gain nothing over eight. Save PNG or TIFF if the camera can, and otherwise JPEG at
# its highest quality. Then **keep the camera's own files**. Converting a JPEG to a lossless format
# bakes the decoder's rounding in, and multiplies the error by {glue:text}`convert_ratio:.1f`. So
# does cropping or turning it in an editor, or sending it through a messaging app.
#
# ## The lamp
#
# A lamp with more power under the bands gives more signal. An unsteady lamp might cost some:
# the panel cancels drift in brightness, and only part of a drift in colour. We try four kinds, each
# with the camera's white balance fixed to suit it, and then daylight with more and less drift.

# %%
kinds = {"daylight": "D65", "tungsten": "A", "neutral LED": "LED-B3", "fluorescent tube": "FL2"}
rigs = {name: replace(lossless, lamp=lamp, balanced_for=lamp) for name, lamp in kinds.items()}
rigs |= {f"daylight, {d}% drift": replace(lossless, drift=d / 100) for d in (1, 12)}
lamps = pd.DataFrame({name: score(rig) for name, rig in rigs.items()})

# %% [markdown]
# The first four lamps drift by 5%. Notice the scale of the axis, and that the last two bars are
# alike: with the panel in view, there is no need for a stabilised supply.

# %% tags=["hide-input"]
known = samples.photographed(n_standards, 0, rigs["neutral LED"])
swapped = samples.photographed(n_test, 100, replace(lossless, lamp="LED-B4", balanced_for="LED-B4"))
readings = ColorSensor(refuse=False).fit(known, known.nd_percent).predict(swapped)
swap_rmse, by_kind = rmse(swapped.nd_true, readings), lamps[list(kinds)].mean()
assert quick or (swap_rmse > 4 * by_kind.max() and by_kind.max() < 0.3)
assert quick or lamps["daylight, 12% drift"].mean() < 1.5 * lamps["daylight, 1% drift"].mean()
kit.glue(swap_rmse=swap_rmse, best_lamp=by_kind.min(), worst_lamp=by_kind.max())
dots(
    lamps,
    "Error by lamp, each calibrated under its own light, on lossless photos (simulated).",
    "Six bars, all a small fraction of a point.",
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
lengths = [0.1, 0.3, 1, 3]
paths = pd.concat(
    pd.DataFrame({"path": cm, "format": name, "rmse": score(replace(rig, path_cm=cm))})
    for name, rig in {"JPEG, quality 92": jpeg, "PNG": lossless}.items()
    for cm in lengths
)

# %% [markdown]
# Lossless photos hardly care, over a thirtyfold range. JPEG, with its coarser rounding, does.

# %% tags=["hide-input"]
_, ax = plt.subplots(figsize=(7, 3))
look = {"marker": "o", "errorbar": ("pi", 100), "ax": ax}
sns.lineplot(paths.reset_index(), x="path", y="rmse", hue="format", palette=[ORANGE, BLUE], **look)
ax.set(xscale="log", xlabel="Path length, cm", ylabel="RMSE, points of Nd", ylim=0)
ax.set_xticks(lengths, [f"{cm:g}" for cm in lengths])
ax.legend(title=None)
by_path = paths.groupby(["format", "path"]).rmse.mean().unstack()
assert quick or (by_path[1] < 1.5 * by_path.min(axis=1)).all()
kit.figure(
    "Error by path length at about 1 mol/L. The bands span the calibrations (simulated).",
    "The PNG curve is nearly flat. The JPEG curve lies higher, and rises at both ends.",
)

# %% [markdown]
# Aim for path times concentration between 0.3 and 1 cm·mol/L, and for the upper end if you must use
# JPEG. For a liquor of 0.2 mol/L, that means a cell of 2 to 5 cm.
#
# ## The number of standards
#
# Each standard costs an assay. Few standards leave the curve's shape unknown, and many only average
# the laboratory's noise. We calibrate on sets of growing size, each spread over the whole range,
# and also ask whether the sensor knows how good it is.

# %%
new = samples.photographed(2 * n_test, 100, lossless)
rows = []
for count in [8, 12] if quick else [8, 15, 30, 60, 120]:
    for seed in range(n_seeds):
        known = samples.photographed(count, seed, lossless)
        table = ColorSensor(refuse=False).fit(known, known.nd_percent).predict_table(new)
        low, high = table.nd_percent_low, table.nd_percent_high
        error, inside = (
            rmse(new.nd_true, table.nd_percent_predicted),
            new.nd_percent.between(low, high),
        )
        rows.append({"count": count, "rmse": error, "inside": 100 * inside.mean()})
counts = pd.DataFrame(rows)

# %% [markdown]
# The dashed line on the left is the noise of one assay. The sensor can pass below it, because its
# curve averages many assays.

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
by_count = counts.groupby("count").rmse.mean().reindex([8, 30, 120])
kit.glue(rmse_8=by_count[8], rmse_30=by_count[30], rmse_120=by_count[120])
kit.figure(
    "Error and coverage by number of standards, on lossless photos (simulated).",
    "The error falls steadily. Coverage is near 90% from 15 standards on.",
)

# %% [markdown]
# Eight standards give {glue:text}`rmse_8:.2f` points, 30 give {glue:text}`rmse_30:.2f`, and 120
# give {glue:text}`rmse_120:.2f`. Where they lie matters as much as how many there are. They must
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
# **1.** Does a dearer camera help? Score the lossless rig with four times the noise, with a quarter
# of the pixels, and with an S-shaped tone curve such as a phone applies (`contrast=0.6`).
# Does any of them cost as much as saving at JPEG quality 75?

# %% tags=["hide-cell"]
changes = {
    "four times the noise": {"noise": 6},
    "a quarter of the pixels": {"size": (160, 120)},
    "a tone curve": {"contrast": 0.6},
}
cameras = {"as before": formats["PNG, 8 bit"]}
cameras |= {name: score(replace(lossless, **change)) for name, change in changes.items()}
dots(
    pd.DataFrame(cameras),
    "Error with a worse camera (simulated). More pixels would make up for the noise. The "
    "calibration absorbs a fixed tone curve.",
    "Four bars, all a small fraction of a point.",
)

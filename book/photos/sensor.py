# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A sensor that uses the optics
#
# How well can a photo be read, if we use what we know about light? `ColorSensor` measures the
# liquid's transmittance against the panel behind it, and calibrates on those three numbers. On
# simulated lossless photos its error is {glue:text}`sensor_rmse:.2f` points of Nd, against
# {glue:text}`network_rmse:.2f` for MRAB-CNN on the same 63 standards. It also gives an interval
# with each reading, refuses photos that it should not trust, and moves to a new lamp with five
# standards.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
n_seeds = 4  # calibrations, each with its own standards and test photos
n_test = 100
epochs = 350

# %% tags=["hide-input"]
from book import kit

kit.start()

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

from book.kit import samples
from reelib.metrics import errors, rmse
from reelib.photo import MRABCNN, ColorSensor, VirtualBench, optics
from reelib.plots import BLUE, COLORS, GREY, INK, ORANGE

n_standards, n_faulty = 63, 40
if quick:
    n_seeds, n_test, epochs, n_standards, n_faulty = 1, 30, 2, 20, 5

# %% [markdown]
# ## Measure against the panel
#
# The paper's features describe the liquid's pixels, and those change whenever the lamp flickers or
# the cuvette moves towards a dark corner. A photometer avoids this by dividing by the light that
# went in. A photo of a back-lit cuvette holds that reference for free, in the panel around it:
#
# $$
# z_k = \ln \frac{I_k}{I_{0,k}}, \qquad k = \text{red, green, blue}.
# $$
#
# $I_k$ is the light from the liquid and $I_{0,k}$ is the light from the panel behind it. Getting
# them right takes four steps.
#
# 1. **Find the liquid and the panel**, as [the paper's pipeline](features.ipynb) does.
# 2. **Undo the sRGB curve.** Ratios mean something only in linear light.
# 3. **Correct the vignetting.** The panel behind the liquid is hidden, so a smooth surface is
#    fitted to the panel around it and carried across.
# 4. **Leave out bubbles and glare**: pixels much brighter or darker than the rest, and their
#    neighbours.
#
# All of this happens inside `fit` and `predict`, which take a table with a `photo` column.

# %%
bench = VirtualBench()
train = samples.photographed(n_standards, seed=0, bench=bench)
sensor = ColorSensor().fit(train, train.nd_percent)

# %% [markdown]
# Before trusting any reading, look at what was measured. The orange line should enclose only clear
# liquid, and the blue line only panel. If it does not, give the liquid's box in the columns `x`,
# `y`, `width` and `height`.

# %%
shown = train.sort_values("nd_percent").iloc[[1, len(train) // 2, -2]]
sensor.draw(shown.set_axis([f"{nd:.2f}% Nd" for nd in shown.nd_percent]))
kit.figure(
    "What the sensor measured in three standards (simulated).",
    "Three cuvettes, each with an orange outline that avoids the bubbles and the glare.",
)

# %% [markdown]
# ## Calibrate
#
# Three numbers are left of each photo. They depend on just two things, composition and
# concentration, so the standards lie on a curved surface in the space of $z$. Seen from above, the
# content runs smoothly along that surface, and concentration spreads the points across it.

# %% tags=["hide-input"]
light, _ = optics.Photometer().measure_table(train)
z = light.liquid - light.panel
_, ax = plt.subplots(figsize=(6, 3.4))
dots = ax.scatter(z[:, 2], z[:, 1], c=train.nd_percent, s=60 * train.total_mol_l**3, cmap="viridis")
plt.colorbar(dots, label="Nd, %")
ax.set(xlabel="ln transmittance, blue", ylabel="ln transmittance, green")
kit.figure(
    "The standards in two of the three channels. Larger dots are stronger solutions (simulated).",
    "A curved band of dots, along which the Nd content rises steadily.",
)

# %% [markdown]
# A smooth function of three inputs, from a few dozen points, is a job for a Gaussian process:
#
# $$
# y = b + w^\top z + g(z) + \varepsilon.
# $$
#
# The content $y$ is a straight line in $z$, plus a smooth random curve $g$, plus noise
# $\varepsilon$. The size and smoothness of the curve, and the noise, are those under which the
# standards are most probable. If the curve does not earn its place, as with a dye that obeys Beer's
# law, it is dropped and the sensor is a straight line. The stage number is never used, so a reading
# cannot go wrong because the front has moved.
#
# ## Against MRAB-CNN
#
# Both models get the same standards, with assay noise of 0.1 points, and are scored against the
# true content of fresh photos. We repeat that with new standards and new photos, as JPEG and as
# lossless PNG. Refusals are off, so every photo counts.


# %%
def trial(file_format: str, seed: int) -> pd.DataFrame:
    rig = replace(bench, file_format=file_format)
    known = samples.photographed(n_standards, seed, rig)
    new = samples.photographed(n_test, 100 + seed, rig).assign(format=file_format, seed=seed)
    ours = ColorSensor(refuse=False).fit(known, known.nd_percent)
    network = MRABCNN(epochs=epochs, refuse=False, random_state=seed).fit(known, known.nd_percent)
    new["ColorSensor"], new["MRAB-CNN"] = ours.predict(new), network.predict(new)
    new["mean predictor"] = known.nd_percent.mean()
    return new.join(ours.set_params(refuse=True).predict_table(new))


runs = pd.concat([trial(f, seed) for f in ("jpeg", "png") for seed in range(n_seeds)])

# %% [markdown]
# Compare the two models within a format, and then each model across formats.

# %% tags=["remove-input"]
models = ["mean predictor", "MRAB-CNN", "ColorSensor"]
long = runs.melt(["format", "seed", "nd_true"], models, "model", "reading")
scores = long.groupby(["format", "model", "seed"], sort=False).apply(
    lambda part: errors(part.nd_true, part.reading).iloc[0]
)
summary = scores.groupby(["format", "model"], sort=False).agg(
    rmse=("RMSE", "mean"), sd=("RMSE", "std"), mean=("MeanRE", "mean"), worst=("MaxRE", "max")
)
ours, theirs = summary.rmse["png", "ColorSensor"], summary.rmse["png", "MRAB-CNN"]
assert quick or (ours < 0.15 and theirs > 4 * ours)
kit.glue(sensor_rmse=ours, network_rmse=theirs, jpeg_rmse=summary.rmse["jpeg", "ColorSensor"])
kit.glue(**{f"worst_{f}": summary.worst[f, "ColorSensor"] for f in ("png", "jpeg")})
names = ["RMSE, points", "its sd", "Mean relative error, %", "Largest, %"]
kit.table(
    summary.set_axis(names, axis=1).sort_index(level=0, sort_remaining=False).reset_index(),
    f"Errors over {n_seeds} calibrations of {n_test} test photos each (simulated).",
    "{:.2f}",
    index=False,
)

# %% [markdown]
# Drift and vignetting are gone before the sensor's calibration sees the data, so the standards need
# only teach it the chemistry. The network must learn all three from the same 63 photos. The
# exercise below takes the panel away, and shows how much of the gain is owed to it.
#
# ## Errors by range of content
#
# Plants ask for a relative error below 5%. That limit is a quarter of a point at 5% Nd, and five
# points at 99%, where it says almost nothing: a reading of 95 would pass. So look first at the
# left of the figure, where the limit is hard to meet. The sensor's largest relative error is
# {glue:text}`worst_png:.1f`% on lossless photos and {glue:text}`worst_jpeg:.1f`% on JPEG.

# %% tags=["hide-input"]
lossless = long.query("format == 'png' and model != 'mean predictor'")
lossless = lossless.assign(error=lossless.reading - lossless.nd_true)
_, ax = plt.subplots()
ax.fill_between([0, 100], [0, -5], [0, 5], color=GREY, alpha=0.15, label="within 5%")
sns.scatterplot(lossless, x="nd_true", y="error", hue="model", palette=COLORS, s=10, linewidth=0)
ax.set(xlabel="True Nd, %", ylabel="Error, points", xlim=(0, 101))
ax.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
kit.figure(
    "Every reading of the lossless photos, and the plants' limit (simulated).",
    "The sensor's errors hug zero. The network's scatter more, and leave the limit at low Nd.",
)

# %% [markdown]
# The table gives the same by range. Read its last rows with care. At 99.9% Nd, an error of a tenth
# of a point is as large as all the Pr that is left. A photo can find the front in a cascade, and
# cannot certify the purity of its product.

# %% tags=["remove-input"]
span = pd.cut(lossless.nd_true, [5, 20, 50, 90, 99, 100], include_lowest=True)
span = span.cat.rename_categories(["5–20", "20–50", "50–90", "90–99", "99–100"]).rename("Nd, %")
by_range = lossless.groupby([span, "model"], observed=True).apply(
    lambda part: pd.Series(
        {
            "RMSE, points": rmse(part.nd_true, part.reading),
            "Within 5%, % of photos": 100 * (part.error.abs() <= 0.05 * part.nd_true).mean(),
        }
    )
)
kit.table(by_range.unstack(), "Errors on lossless photos, by range (simulated).", "{:.2f}")

# %% [markdown]
# ## Intervals
#
# `predict_interval` gives the range in which a new assay of the same sample should fall, the
# laboratory's own noise included. It widens where standards are scarce. A 90% interval is honest
# if it holds about nine assays in ten.

# %%
inside = runs.nd_percent.between(runs.nd_percent_low, runs.nd_percent_high)
coverage = inside[runs.note == ""].mean()

# %% tags=["remove-cell"]
assert quick or (0.85 < coverage < 0.96 and (runs.note != "").mean() < 0.02)
kit.glue(coverage=100 * coverage, n_runs=len(runs), n_refused=(runs.note != "").sum())

# %% [markdown]
# Over the {glue:text}`n_runs:d` test photos above, it held {glue:text}`coverage:.0f`%. The number
# of those good photos that the sensor would have refused is {glue:text}`n_refused:d`.
#
# ## Refusals
#
# An interval allows for what the standards showed, and for nothing else. So the sensor also checks
# each photo against them. Exposure and the panel's colour are checked directly. Subtler faults are
# caught by the third channel: two solutes need only two numbers, so a good photo must lie *on* the
# standards' surface, and haze or another lamp pushes it off. We spoil the bench in seven ways.

# %%
faults = {
    "overexposed": {"exposure": 1.4},
    "underexposed": {"exposure": 0.05},
    "empty cuvette": {"path_cm": 0},
    "faint haze": {"haze": 0.02},
    "turbid": {"haze": 0.15},
    "LED lamp": {"lamp": "LED-B4"},
    "LED lamp, white balanced": {"lamp": "LED-B4", "auto_white": True},
}
spoiled = {k: samples.photographed(n_faulty, 200, replace(bench, **v)) for k, v in faults.items()}

# %% [markdown]
# `check` gives the reason for each refused photo, and `predict` returns NaN for it. The middle
# column is the error that a refusal saves you from.

# %% tags=["remove-input"]
trusting = ColorSensor(refuse=False).fit(train, train.nd_percent)
report = pd.DataFrame(index=pd.Index(faults, name="Fault"))
for fault, photos in spoiled.items():
    notes = pd.Series(sensor.check(photos))
    report.loc[fault, "Refused, %"] = 100 * (notes != "").mean()
    report.loc[fault, "RMSE if answered, points"] = rmse(photos.nd_true, trusting.predict(photos))
    report.loc[fault, "Usual note"] = notes.mode()[0].split(";")[0] or "none"
assert quick or report["Refused, %"].drop("faint haze").min() >= 85
assert quick or report["Refused, %"]["faint haze"] < 50
kit.glue(haze_rmse=report["RMSE if answered, points"]["faint haze"])
kit.table(
    report.reset_index(),
    "The sensor on spoiled photos. Each note goes on to give a remedy (simulated).",
    "{:.1f}",
    index=False,
)

# %% [markdown]
# The check has limits. Faint haze, which dims the liquid by 2%, mostly passes and costs
# {glue:text}`haze_rmse:.1f` points, far more than the interval admits. And under a new lamp a few
# mixtures can land exactly on the colour of another mixture under the old one, which no test of one
# photo can detect. If several photos in a batch are refused, distrust the rest too.
#
# ## A new lamp
#
# Dividing by the panel removes the lamp's brightness and not its spectrum, since
# [the bands are narrow](solution-colour.ipynb). The usual repair is to read a few standards and
# correct the readings by an offset and a slope. `recalibrate` corrects the *colours*. It looks for
# a map from the new $z$ to the old, close to the identity, under which each standard reads as its
# assay and lies on the old surface. The old calibration's shape is kept.

# %%
led = replace(bench, lamp="LED-B4", auto_white=True)
five = pd.DataFrame({"nd_percent": [8, 30, 55, 80, 98]})
five = led.photograph(five, samples.FOLDER).assign(assay=five.nd_percent)
five["assay"] += np.random.default_rng(0).normal(0, 0.1, len(five))
mended = trusting.recalibrate(five, five.assay)

# %% [markdown]
# Both repairs get the same five standards. Look at the shape of the error that the straight line
# leaves behind.

# %% tags=["hide-input"]
photos = spoiled["LED lamp, white balanced"]
line = np.polynomial.Polynomial.fit(trusting.predict(five), five.assay, 1)
readings = {
    "no repair": trusting.predict(photos),
    "offset and slope": line(trusting.predict(photos)),
    "recalibrate": mended.predict(photos),
}
_, ax = plt.subplots()
ax.axhline(0, color=INK, linewidth=0.8)
for (name, values), color in zip(readings.items(), (GREY, ORANGE, BLUE), strict=True):
    ax.scatter(photos.nd_true, values - photos.nd_true, s=16, color=color, label=name)
ax.set(xlabel="True Nd, %", ylabel="Error, points")
ax.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
before, straight, after = (rmse(photos.nd_true, values) for values in readings.values())
assert quick or after < min(1.5, straight / 2)
kit.glue(before=before, straight=straight, after=after)
kit.figure(
    "Errors under an LED, for a sensor calibrated in daylight (simulated).",
    "Without repair the errors form a deep trough, and a straight line leaves a shallower one. "
    "After recalibration they lie near zero.",
)

# %% [markdown]
# The RMSE falls from {glue:text}`before:.1f` points to {glue:text}`straight:.1f` with the offset
# and slope, and to {glue:text}`after:.2f` with `recalibrate`. That is still above the
# {glue:text}`jpeg_rmse:.2f` of a full calibration, and the new sensor's intervals are wider to
# match. Use it to keep running while you collect a full set of standards.
#
# ## Takeaway
#
# - Measure the transmittance against the panel, in linear light. A small model then does the rest.
# - Judge errors by range of content. The 5% limit is hard at low Nd and empty near 100%.
# - The spare third channel tells the sensor when a photo is unlike its standards.
# - After a change of lamp, correct the colours and not the readings.
#
# All of this is simulated, and no real Pr/Nd photo has been tried. The next chapter asks
# [what matters in building a rig](rig.ipynb).
#
# ## Exercises
#
# **1.** With `background="dark"` there is no panel to divide by, and the sensor falls back on the
# liquid's own light. How much does that cost with the lamp's usual drift of 5%, and with a
# stabilised lamp that drifts by 0.5%?

# %% tags=["hide-cell"]
for drift in (0.05, 0.005):
    dark = replace(bench, background="dark", drift=drift)
    known, new = samples.photographed(n_standards, 0, dark), samples.photographed(n_faulty, 1, dark)
    values = ColorSensor(refuse=False).fit(known, known.nd_percent).predict(new)
    kit.say(f"Drift of {100 * drift:g}%: RMSE {rmse(new.nd_true, values):.2f} points.")

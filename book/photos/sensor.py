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
# How well can a photo be read, if we use what we know about light? `ColorSensor` measures the share
# of the lamp's red, green and blue that passes through the liquid, and calibrates on those three
# numbers. Given the same simulated JPEG photos, decoded in the ordinary way, its error is
# {glue:text}`sensor_ordinary:.2f` points of Nd against {glue:text}`network_ordinary:.2f` for
# MRAB-CNN. Decoding the files exactly is a second, separate gain, and brings it to
# {glue:text}`sensor_exact:.2f`. The sensor also gives an interval with each reading, says why it
# refuses a photo, and moves to a new lamp with five assayed samples.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
n_seeds = 3  # calibrations, each with its own standards and test photos
n_test = 60
epochs = 350

# %% tags=["hide-input"]
from book import kit

kit.start()

from copy import copy
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

from book.kit import samples
from reelib.metrics import rmse
from reelib.photo import MRABCNN, ColorSensor, VirtualBench
from reelib.photo.decoding import remembering
from reelib.photo.optics import Photometer
from reelib.plots import BLUE, COLORS, GREY, INK, ORANGE
from reelib.virtual.copies import decoded_copies

n_standards, n_faulty = 63, 30
if quick:
    n_seeds, n_test, epochs, n_standards, n_faulty = 1, 10, 2, 20, 4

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
# All of this happens inside `fit` and `predict`, which take a table with a `photo` column. We fit
# on 63 *standards*: samples that were photographed, and also assayed in a laboratory.

# %%
bench = VirtualBench()
train = samples.photographed(n_standards, seed=0, bench=bench)
sensor = ColorSensor().fit(train, train.nd_percent)

# %% [markdown]
# Before trusting any reading, look at what was measured. The orange line should enclose only clear
# liquid, and the blue line only panel. If it does not,
# [give the liquid's box](ordinary-bench.ipynb#give-a-box).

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
light, _ = Photometer().measure_table(train)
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
# The calibration is a smooth function of three inputs, drawn through a few dozen points:
#
# $$
# y = b + w^\top z + g(z) + \varepsilon.
# $$
#
# The content $y$ is a straight line in $z$, plus a smooth curve $g$, plus the assay's noise
# $\varepsilon$. No formula is assumed for $g$, only that nearby colours have similar values. This
# is a Gaussian process, and it also says how unsure it is between the standards.
#
# A few standards cannot settle whether the curve is needed at all, whether it is smoother in
# logarithms or in the camera's own levels, or whether it flattens towards 0 and 100%. So the sensor
# fits several such forms and averages them, with more weight on those that explain the standards
# better. It never uses the stage number, so a shift in the cascade cannot spoil a reading.
#
# ## Against MRAB-CNN, on the same pixels
#
# The sensor differs from the network in two ways. One is the physics above. The other is how it
# opens a JPEG. The file holds each small block's mean colour to a fraction of a level, and an
# ordinary decoder rounds that to a whole level. On an even liquid every block rounds the same way,
# so the error does not average out. The sensor's decoder skips that rounding.
#
# To credit each cause apart, we decode every photo both ways, save the results in lossless files,
# and give both models each set. The standards' assays have a noise of 0.1 points. The score is the
# root mean square error (RMSE) against the true content of fresh photos, with refusals off.


# %%
def trial(seed: int, decoding: str) -> pd.DataFrame:
    known, new = (decoded_copies(t, samples.FOLDER, decoding == "exact") for t in photos[seed])
    ours = ColorSensor(refuse=False).fit(known, known.nd_percent)
    network = MRABCNN(epochs=epochs, refuse=False, random_state=seed).fit(known, known.nd_percent)
    new["ColorSensor"], new["MRAB-CNN"] = ours.predict(new), network.predict(new)
    new["mean of the standards"] = known.nd_percent.mean()
    table = ours.set_params(refuse=True).predict_table(new)
    return new.join(table).assign(seed=seed, decoding=decoding)


photos = [
    (samples.photographed(n_standards, seed), samples.photographed(n_test, 100 + seed))
    for seed in range(n_seeds)
]
runs = pd.concat([trial(seed, way) for seed in range(n_seeds) for way in ("ordinary", "exact")])

# %% [markdown]
# Read down a column for what the model is worth, and along a row for what the decoder is worth.

# %% tags=["remove-input"]
models = ["mean of the standards", "MRAB-CNN", "ColorSensor"]
long = runs.melt(["decoding", "seed", "nd_true"], models, "model", "reading")
long["error"] = long.reading - long.nd_true
scores = long.groupby(["model", "decoding", "seed"]).apply(lambda p: rmse(p.nd_true, p.reading))
mean, sd = (scores.groupby(["model", "decoding"]).agg(how).unstack() for how in ("mean", "std"))
cells = mean.map("{:.2f}".format) + " ± " + sd.fillna(0).map("{:.2f}".format)
cells = cells.loc[models, ["ordinary", "exact"]].add_suffix(" decoding").rename_axis(columns=None)
ours, theirs = mean.loc["ColorSensor"], mean.loc["MRAB-CNN"]
assert quick or (ours.exact < ours.ordinary < theirs.ordinary)
assert quick or theirs.ordinary / theirs.exact < ours.ordinary / ours.exact
kit.glue(sensor_ordinary=ours.ordinary, sensor_exact=ours.exact, network_ordinary=theirs.ordinary)
kit.glue(model_gain=theirs.ordinary / ours.ordinary, decoder_gain=ours.ordinary / ours.exact)
kit.glue(network_gain=theirs.ordinary / theirs.exact, exact_gain=theirs.exact / ours.exact)
kit.table(
    cells.reset_index(),
    f"RMSE in points of Nd: mean and standard deviation over {n_seeds} calibrations, each tested "
    f"on {n_test} photos (simulated).",
    index=False,
)

# %% [markdown]
# On ordinary pixels the sensor's physics divides the error by {glue:text}`model_gain:.1f`. Exact
# decoding divides the sensor's error by a further {glue:text}`decoder_gain:.1f`, and the network's
# by {glue:text}`network_gain:.1f`, so on exact pixels the two are a factor of
# {glue:text}`exact_gain:.1f` apart. The network gains less because rounding is not what limits it.
# It must learn the lamp's drift and the vignetting from the same 63 photos as the chemistry, while
# the sensor has divided both out. Noisier photos lose less to rounding than these smooth ones.
#
# ## Errors by range of content
#
# Plants ask for a relative error below 5%. That limit is a quarter of a point at 5% Nd, and five
# points at 99%, where it says almost nothing: a reading of 95 would pass. So look first at the
# left of the figure, where the limit is hard to meet. From here on, both models have exact
# pixels.

# %% tags=["hide-input"]
exact = long.query("decoding == 'exact' and model != 'mean of the standards'")
_, ax = plt.subplots()
ax.fill_between([0, 100], [0, -5], [0, 5], color=GREY, alpha=0.15, label="within 5%")
sns.scatterplot(exact, x="nd_true", y="error", hue="model", palette=COLORS, s=10, linewidth=0)
ax.set(xlabel="True Nd, %", ylabel="Error, points", xlim=(0, 101))
ax.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
kit.figure(
    "Every reading of the test photos, and the plants' limit (simulated).",
    "The sensor's errors hug zero. The network's scatter more, and leave the limit at low Nd.",
)

# %% [markdown]
# The table gives the same by range. Read its last rows with care. At 99.9% Nd, an error of a tenth
# of a point is as large as all the Pr that is left. A photo can find the front in a cascade, and
# cannot certify the purity of its product.

# %% tags=["remove-input"]
span = pd.cut(exact.nd_true, [5, 20, 50, 90, 99, 100], include_lowest=True)
span = span.cat.rename_categories(["5–20", "20–50", "50–90", "90–99", "99–100"]).rename("Nd, %")
by_range = exact.groupby([span, "model"], observed=True).apply(
    lambda part: pd.Series(
        {
            "RMSE, points": rmse(part.nd_true, part.reading),
            "Within 5%, % of photos": 100 * (part.error.abs() <= 0.05 * part.nd_true).mean(),
        }
    )
)
kit.table(by_range.unstack(), "Errors by range (simulated).", "{:.2f}")

# %% [markdown]
# ## Intervals
#
# `predict_interval` gives the range in which a new assay of the same sample should fall, the
# laboratory's own noise included. It widens where standards are scarce, and never leaves the
# range from 0 to 100%. A 90% interval is honest if it holds about nine assays in ten.

# %%
tested = runs[runs.decoding == "exact"]
inside = tested.nd_percent.between(tested.nd_percent_low, tested.nd_percent_high)
coverage = inside[tested.note == ""].mean()

# %% tags=["remove-cell"]
assert quick or (0.85 < coverage < 0.97 and (tested.note != "").mean() < 0.02)
kit.glue(coverage=100 * coverage, n_runs=len(tested), n_refused=(tested.note != "").sum())

# %% [markdown]
# Over the {glue:text}`n_runs:d` test photos above, it held {glue:text}`coverage:.0f`%. The number
# of those good photos that the sensor would have refused is {glue:text}`n_refused:d`.
#
# ## Spoiled photos
#
# The standards show only the faults that they happened to have. So the sensor checks each new photo
# against them. Exposure, the panel's colour and shadows on the panel are checked directly. Subtler
# faults are caught by the third channel: two solutes need only two numbers, so a good photo must
# lie *on* the standards' surface, and haze or room light pushes it off. A colour a little way off
# is read with a wider interval, and one far off is refused. We spoil the bench in ten ways.

# %%
faults = {
    "overexposed": {"exposure": 1.4},
    "empty cuvette": {"path_cm": 0},
    "dilute": {"path_cm": 0.4},
    "faint haze": {"haze": 0.02},
    "turbid": {"haze": 0.15},
    "shadow": {"shadow": 0.2},
    "room light on the cuvette": {"stray_light": 0.03},
    "veil over the whole frame": {"veil": 0.03},
    "LED lamp": {"lamp": "LED-B4"},
    "LED lamp, white balanced": {"lamp": "LED-B4", "auto_white": True},
}
spoiled = {k: samples.photographed(n_faulty, 200, replace(bench, **v)) for k, v in faults.items()}

# %% [markdown]
# `check` gives the reason for each refused photo, and `predict` returns NaN for it. A photo is
# *safe* if it is refused, or if its interval still holds the assay.

# %% tags=["remove-input"]
trusting = copy(sensor).set_params(refuse=False)
report = pd.DataFrame(index=pd.Index(faults, name="Fault"))
for fault, bad in spoiled.items():
    with remembering():
        table, readings = sensor.predict_table(bad), trusting.predict(bad)
    refused = table.note != ""
    covered = bad.nd_percent.between(table.nd_percent_low, table.nd_percent_high)
    report.loc[fault, "RMSE, points"] = rmse(bad.nd_true, readings)
    report.loc[fault, "Refused, %"] = 100 * refused.mean()
    report.loc[fault, "Safe, %"] = 100 * (refused | covered).mean()
    causes = table.note[refused].str.split(";").str[0]
    report.loc[fault, "Usual note"] = causes.mode()[0] if refused.any() else "none"
veil = "veil over the whole frame"
assert quick or report["Safe, %"].drop(veil).min() >= 85 > report["Safe, %"][veil]
kit.glue(veil_rmse=report["RMSE, points"][veil])
kit.table(
    report.reset_index(),
    "The sensor on spoiled photos. The RMSE is what it would be with refusals off. Each note goes "
    "on to give a cure (simulated).",
    {"RMSE, points": "{:.1f}", "Refused, %": "{:.0f}", "Safe, %": "{:.0f}"},
    index=False,
)

# %% [markdown]
# Two faults can slip through. A veil, as from a dirty lens or a window between camera and cuvette,
# lightens the panel and the liquid together. The liquid then looks like a slightly weaker mixture,
# which lies on the surface, and the reading is off by {glue:text}`veil_rmse:.1f` points. And when
# automatic white balance hides a new lamp, the note may blame the sample, and a few mixtures land
# exactly on the colour of another mixture under the old lamp. No test of one colour can see either.
# Keep the lens clean, and if several photos in a batch are refused, distrust the rest too.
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
relit = spoiled["LED lamp, white balanced"]
line = np.polynomial.Polynomial.fit(trusting.predict(five), five.assay, 1)
readings = {
    "no repair": trusting.predict(relit),
    "offset and slope": line(trusting.predict(relit)),
    "recalibrate": mended.predict(relit),
}
_, ax = plt.subplots()
ax.axhline(0, color=INK, linewidth=0.8)
for (name, values), color in zip(readings.items(), (GREY, ORANGE, BLUE), strict=True):
    ax.scatter(relit.nd_true, values - relit.nd_true, s=16, color=color, label=name)
ax.set(xlabel="True Nd, %", ylabel="Error, points")
ax.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
before, straight, after = (rmse(relit.nd_true, values) for values in readings.values())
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
# {glue:text}`sensor_exact:.2f` of a full calibration, and the new sensor's intervals are wider to
# match. Use it to keep running while you collect a full set of standards.
#
# ## Takeaway
#
# - Measure the transmittance against the panel, in linear light. A small model then does the rest.
# - Decode a JPEG exactly. It is a gain of its own, and only a model this precise feels it in full.
# - Judge errors by range of content. The 5% limit is hard at low Nd and empty near 100%.
# - The spare third channel tells the sensor when a photo is unlike its standards.
# - After a change of lamp, correct the colours and not the readings.
#
# All of this is simulated, and no real Pr/Nd photo has been tried. The next chapter leaves the lit
# panel for [an ordinary bench](ordinary-bench.ipynb).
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

# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # On an ordinary bench
#
# What if there is no light panel, only a tube on a table and a phone? The same sensor works. It
# finds the sample from the standards, since the sample is the thing whose colour changes with the
# assay, and it stops and asks for a box if nothing does. With 20 simulated standards of a tube
# among clutter, it reads Nd to {glue:text}`tube_rmse:.1f` points. A white card and a rack each take
# one more line, and one sensor can read Pr, Nd and their total.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
n_standards = 20
n_test = 20

# %% tags=["hide-input"]
from book import kit

kit.start()

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from book.kit import samples
from reelib.metrics import rmse
from reelib.photo import ColorSensor, VirtualBench, drawing
from reelib.photo.refusals import NeedsBox

if quick:
    n_standards, n_test = 7, 2

# %% [markdown]
# ## Four scenes
#
# The virtual bench can stage what a chemist might improvise. In each scene the sample is small and
# is never put down in quite the same place, and coloured cards lie about to mislead the sensor.

# %%
bench = VirtualBench(size=(400, 300), clutter=4, bubbles=1)
benches = {
    "a tube on a table": replace(bench, scene="front-lit"),
    "a narrow cuvette": replace(bench, cuvette="narrow"),
    "a lit disc in a dark box": replace(bench, scene="dark-field"),
    "a test strip": replace(bench, scene="strip"),
}
known = {name: samples.photographed(n_standards, 0, rig) for name, rig in benches.items()}

# %% [markdown]
# ## Find the sample
#
# One photo cannot say which of its patches is the sample. The standards together can. `fit` takes
# each even patch as a candidate, and follows it from photo to photo by the edges around it. Then it
# asks two things: how far does this patch's colour move as the assay changes, and how well does it
# predict the assay? A wall may follow the assay a little, by catching the sample's light, but the
# sample itself moves most. We give `fit` only the photos and their assays.

# %%
sensors = {name: ColorSensor().fit(t[["photo"]], t.nd_percent) for name, t in known.items()}
new = {name: samples.photographed(n_test, 1, rig) for name, rig in benches.items()}

# %% [markdown]
# Always look at what was measured; `sensor.draw(photos)` shows it. Orange surrounds the pixels that
# are averaged. Blue surrounds what the sensor takes for white, where it found anything steady.

# %% tags=["hide-input"]
_, axes = plt.subplots(2, 2, figsize=(7, 5.8))
found = {}
for ax, (name, sensor) in zip(axes.flat, sensors.items(), strict=True):
    readings = sensor.set_params(refuse=False).predict(new[name])
    found[name] = rmse(new[name].nd_true, readings)
    ax.imshow(drawing.pictures(new[name][:1], sensor)[0][0])
    ax.set_title(f"{name}: {found[name]:.1f} points")
    ax.set_axis_off()
assert quick or max(found.values()) < new[name].nd_true.std() / 5
kit.glue(tube_rmse=found["a tube on a table"])
kit.figure(
    f"The sample, found in a new photo of each scene, and the root mean square error on {n_test} "
    "such photos (simulated).",
    "In each of four scenes, an orange outline lies inside the sample and on none of the cards.",
)

# %% [markdown]
# If nothing in the photos follows the assay, the sensor does not guess. Here the assays are
# shuffled, as when a sheet is sorted and its photo names are not.

# %%
tubes = known["a tube on a table"]
shuffled = np.random.default_rng(0).permutation(tubes.nd_percent)
try:
    ColorSensor().fit(tubes[["photo"]], shuffled)
except NeedsBox as error:
    kit.say(f"The fit stops: {error}.")
else:
    assert quick

# %% [markdown]
# ## Give a box
#
# A box is four numbers in pixels: its left edge, its top edge, its width and its height. Keep it
# inside the sample. `box=(x, y, width, height)` serves every photo, and the columns `x`, `y`,
# `width` and `height` give a row its own.
#
# A rack always needs boxes, since one photo holds several samples. Name them, and say in a `box`
# column which one each row is. `reference` is the box of a white or grey card, which tells the
# sensor how bright the light was in each photo.

# %%
rack = replace(bench, scene="rack")
boxes = {name: (98 + 60 * place, 160, 16, 62) for place, name in enumerate("ABCDE")}
amounts = np.random.default_rng(0).uniform(0.1, 0.8, (5 * (3 if quick else 12), 2))
assays = pd.DataFrame(amounts, columns=["Pr_mol_l", "Nd_mol_l"])
photos = rack.photograph(assays, samples.FOLDER)[["photo"]]
photos["box"] = list(boxes) * (len(photos) // 5)

# %% [markdown]
# ## Read several things at once
#
# `y` may have several columns, and each gets its own calibration. An amount is never read as less
# than zero, nor a per cent as more than 100. We fit on the first two thirds of the tubes.

# %%
assays["total_mol_l"] = assays.sum(axis=1)
split = 5 * (len(photos) * 2 // 15)
sensor = ColorSensor(box=boxes, reference=rack.card).fit(photos[:split], assays[:split])
table = sensor.predict_table(photos[split:])

# %% [markdown]
# Here is the last rack. Each reading has the range that should hold an assay nine times in ten.

# %% tags=["remove-input"]
last = pd.DataFrame({"Tube": photos.box[-5:]})
for target in assays:
    name, parts = target.removesuffix("_mol_l"), table.filter(like=target)[-5:]
    last[f"{name}, true"] = assays[target]
    last[f"{name}, read"] = [
        "refused" if np.isnan(value) else f"{value:.2f} ({low:.2f}–{high:.2f})"
        for value, low, high in parts.to_numpy()
    ]
kit.table(last, "Five tubes in one photo, in mol/L (simulated).", "{:.2f}", index=False)

# %% [markdown]
# ## Takeaway
#
# - The standards show where the sample is. Keep the camera still, or at least at one distance: the
#   sensor follows a sample that shifts, and refuses a photo that is turned or framed otherwise.
# - Look at the outlines before you trust a calibration.
# - A rack needs a box for each tube. With no even backdrop, put a white card in view.
#
# These scenes are simulated. The [outside checks](../reference/outside.ipynb) try the sensor on
# real photos of pH strips and of a well plate. The [`fit-photos` job](../jobs/fit-photos.ipynb)
# does all this from a folder and an assay sheet, and the next chapter asks
# [what matters in building a rig](rig.ipynb).
#
# ## Exercises
#
# **1.** The test strip lies on a dark table, so the sensor found no white and relies on a steady
# lamp. Let the lamp's brightness drift by 15% between photos. What is the card then worth?

# %% tags=["hide-cell"]
unsteady = replace(benches["a test strip"], drift=0.15, exposure=0.5)
standards, tests = (samples.photographed(n_standards, seed, unsteady) for seed in (0, 1))
for label, card in (("Without the card", None), ("With the card", unsteady.card)):
    sensor = ColorSensor(refuse=False, reference=card).fit(standards, standards.nd_percent)
    kit.say(f"{label}, the error is {rmse(tests.nd_true, sensor.predict(tests)):.1f} points.")

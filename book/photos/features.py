# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # From photo to features
#
# How does a photo of {glue:text}`pixels:,.0f` pixels become something that 63 samples can
# calibrate? The MRAB-CNN paper {cite:p}`mrabcnn` finds the liquid, cuts out a square, filters it,
# and reduces it to 14 numbers: six for colour and eight for texture. This chapter takes one
# simulated photo through each step. On our bench the hue alone follows the neodymium content
# closely, provided that it is treated as an angle. Its rank correlation with the content is
# {glue:text}`hue_rank:.3f`, where −1 would mean that it falls at every step.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
photo = ""  # the path of a photo of your own, to take through the steps

# %% tags=["hide-input"]
from book import kit

kit.start()

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle
from skimage.feature import graycomatrix, graycoprops

from book.kit import samples
from reelib.papers import features
from reelib.papers.mrab_cnn import measure
from reelib.photo.decoding import read_photo
from reelib.photo.regions import find_liquid
from reelib.plots import BLUE, INK, RED

# %% [markdown]
# ## The samples
#
# The authors drew 78 samples from the tanks of a Pr/Nd cascade in Jiangxi. Half of each went to the
# laboratory, which found between 5 and 99.965% Nd, and half was photographed. Those photos were
# not released. Ours come from a simulated cascade and the [virtual bench](solution-colour.ipynb),
# over the same range. Each has its stage number and an assay, `nd_percent`, with a noise of 0.1
# points: that is, 0.1 on the scale of Nd % from 0 to 100.

# %%
photos = samples.photographed(20 if quick else 78)
example = photos.loc[(photos.nd_percent - 30).abs().idxmin()]
image = read_photo(photo or example.photo)

# %% [markdown]
# ## Segmentation
#
# Most of the frame is not liquid. The paper says that the background is segmented away, and not
# how. A threshold on colour would be fragile, since a dilute solution is almost grey. So
# `find_liquid` cuts the photo along its edges into smooth patches, joins the patches of one colour,
# and takes the large, tinted patch that lies clear of the frame.

# %%
region = find_liquid(image)
x, y, width, height = region.box

# %% [markdown]
# In the middle panel, look at what is left out: the glass, the meniscus and the air above it, and
# also bubbles and glare. The paper's pipeline needs a whole rectangle, so it keeps only the box
# around what is left. If the search fails on your photos, give that box yourself, in the columns
# `x`, `y`, `width` and `height`.

# %% tags=["hide-input"]
_, axes = plt.subplots(1, 3, figsize=(7, 2.1))
views = [image.rgb, np.where(region.liquid[..., None], image.rgb, 0), image.rgb]
for ax, view, title in zip(axes, views, ["Photo", "Liquid", "Box and crop"], strict=True):
    ax.imshow(view.clip(0, 1))
    ax.set_title(title)
    ax.axis("off")
inner = (x + width / 8, y + height / 8), 0.75 * width, 0.75 * height
axes[2].add_patch(Rectangle((x, y), width, height, fill=False, color=INK, linestyle=":"))
axes[2].add_patch(Rectangle(*inner, fill=False, color=RED, linewidth=1.5))
kit.figure(
    "A simulated photo, the liquid found in it, and the liquid's box (dotted) with the "
    "crop (solid).",
    "A cuvette of green liquid on a grey panel; the same with all but the liquid blacked out; and "
    "the same with two nested rectangles on the liquid.",
)

# %% [markdown]
# ## Crop and filter
#
# The paper crops 128 × 128 pixels from the centre. A fixed count of pixels would cover all the
# liquid in a small photo and a speck of it in a large one. We take the middle three quarters of the
# box and resample that to 128 × 128, so that the crop is the same part of the liquid on any camera.
#
# The filter is not named either. We use a 5 × 5 median, which replaces each pixel with the middle
# value of the 25 around it. Unlike a blur, it drops an outlying pixel and does not spread it.

# %%
square = features.crop(image.rgb, region.box)
filtered = features.denoise(square)
grey = features.to_grey(filtered)

# %% [markdown]
# The last two panels stretch a narrow range of grey levels from black to white. The median removes
# the grain. Anything wider than half its window stays: bubbles and a streak of glare pass through,
# and so enter every feature that follows.

# %% tags=["hide-input"]
figure, axes = plt.subplots(1, 3, figsize=(7, 2.4))
axes[0].imshow(square.clip(0, 255) / 255)
stretch = {"cmap": "gray", "vmin": np.median(grey) - 12, "vmax": np.median(grey) + 12}
axes[1].imshow(features.to_grey(square), **stretch)
figure.colorbar(axes[2].imshow(grey, **stretch), label="Grey level")
for ax, title in zip(axes, ["Crop", "Grey, unfiltered", "Grey, filtered"], strict=True):
    ax.set_title(title)
    ax.axis("off")
kit.figure(
    "The 128 × 128 crop of the simulated photo, and its grey levels before and after the filter.",
    "A green square with two bubbles, then two grey squares: one grainy, one smooth, with the same "
    "larger marks.",
)

# %% [markdown]
# ## Six numbers for colour
#
# The crop is averaged to one colour $(R, G, B)$, which is then written in two other ways. With $M$
# and $m$ the largest and smallest of the three, on a scale of 0 to 1, the value is $v = M$, the
# saturation is $s = (M - m)/M$, and the hue is the angle
#
# $$
# h = 60^\circ \times \begin{cases}
# (G - B)/(M - m) & \text{if } M = R \\
# (B - R)/(M - m) + 2 & \text{if } M = G \\
# (R - G)/(M - m) + 4 & \text{if } M = B.
# \end{cases}
# $$
#
# The paper's eq. 3 repeats $G - B$ in every branch, which would give pure blue the hue of yellow.
# We use the standard form above. The second way is linear. With $R$, $G$ and $B$ now from 0 to 255,
#
# $$
# \begin{pmatrix} Y \\ U \\ V \end{pmatrix} =
# \begin{pmatrix} 0.299 & 0.587 & 0.114 \\ -0.169 & -0.331 & 0.5 \\ 0.5 & -0.419 & -0.081
# \end{pmatrix} \begin{pmatrix} R \\ G \\ B \end{pmatrix} +
# \begin{pmatrix} 0 \\ 128 \\ 128 \end{pmatrix}.
# $$
#
# $Y$ is the brightness, $U$ says how blue the colour is, and $V$ how red. Mind the case: $v$
# belongs to HSV and $V$ to YUV.

# %%
colour = pd.DataFrame([features.colour_features(filtered)])
kit.table(colour, "The colour features of the simulated photo; h is in degrees.", index=False)

# %% [markdown]
# These six numbers hold only three numbers' worth of information, since each triple can be computed
# from the other. A model may still learn faster from one form than from another. `measure` runs the
# steps so far on a whole table, so we can see how each feature follows the content.

# %%
table = measure(photos).assign(nd_percent=photos.nd_percent)
cut = features.hue_cut(table.h.to_numpy())
plain_hue = table.h
table["h"] = features.unwrap_hue(plain_hue, cut)

# %% [markdown]
# Look first at the hue. It falls from green through yellow to red, where the angle passes 0° and
# the formula jumps to 360° (open circles). Two nearly identical pink solutions then lie at opposite
# ends of the scale. The paper does not mention this. We cut the circle in the widest gap between
# the training hues, where no sample lies, and the curve becomes smooth.

# %% tags=["hide-input"]
figure, axes = plt.subplots(2, 3, figsize=(7, 4.2), sharex=True)
units = ["degrees", "0 to 1", "0 to 1", *["0 to 255"] * 3]
axes[0, 0].scatter(table.nd_percent, plain_hue, s=12, facecolors="none", edgecolors=RED)
for ax, name, unit in zip(axes.flat, features.COLOUR, units, strict=True):
    ax.scatter(table.nd_percent, table[name], s=14, color=BLUE)
    ax.set(ylabel=f"{name}, {unit}")
figure.supxlabel("Nd, % of Pr + Nd", size="medium")
kit.figure(
    "The six colour features of the simulated samples. Open circles: the hue before unwrapping.",
    "Six scatter plots against Nd content. Hue, U and V follow narrow curves; the rest "
    "scatter more.",
)

# %% [markdown]
# The width of each cloud is what the model must see through. The total concentration differs
# between samples, which moves the saturation, and the lamp's brightness drifts, which moves $v$ and
# $Y$. Neither changes the hue much.
#
# ## Eight numbers for texture
#
# Texture is measured on the grey image. Take every pair of neighbouring pixels, and let $p(i, j)$
# be the share of pairs in which one has grey level $i$ and the other $j$. That table is the
# *co-occurrence matrix*. There is one for each direction in which pixels can be neighbours: 0°,
# 45°, 90° and 135°.

# %%
levels, p = features.cooccurrence(grey)

# %% [markdown]
# In a smooth image, neighbours are alike and $p$ lies along the diagonal. Bubbles scatter pairs at
# the dark end. The upright streak of glare widens the bright end, but only among pixels
# that lie side by side. The colour scale is logarithmic: nearly all pairs fall in a few cells.

# %% tags=["hide-input"]
figure, axes = plt.subplots(1, 2, figsize=(6.4, 2.9), sharey=True)
edges = [levels[0] - 0.5, levels[-1] + 0.5] * 2
for ax, d, title in zip(
    axes, (0, 2), ["0°: side by side", "90°: one above the other"], strict=True
):
    shown = ax.imshow(p[d], "viridis", "log", vmin=1e-5, vmax=1, origin="lower", extent=edges)
    ax.set(title=title, xlabel="Grey level j")
    ax.grid(False)
axes[0].set(ylabel="Grey level i")
figure.colorbar(shown, label="Share of pairs")
kit.figure(
    "Two of the four co-occurrence matrices of the simulated crop.",
    "Two heat maps, each with a bright spot on the diagonal and a faint cloud at darker levels.",
)

# %% [markdown]
# Eight statistics summarise each matrix, and each is averaged over the four directions. All sums
# run over $i$ and $j$.
#
# | feature | definition | large when |
# |---|---|---|
# | energy | $\sum p^2$ | a few pairs dominate |
# | contrast | $\sum (i - j)^2 p$ | neighbours differ |
# | entropy | $-\sum p \ln p$ | many pairs occur |
# | homogeneity | $\sum p / (1 + (i - j)^2)$ | neighbours are alike |
# | autocorrelation | $\sum i j p$ | the image is bright |
# | mean, $\mu$ | $\sum i p$ | the image is bright |
# | variance, $\sigma^2$ | $\sum (i - \mu)^2 p$ | the brightness varies |
# | correlation | $\sum (i - \mu)(j - \mu) p / \sigma^2$ | it varies smoothly |
#
# Two of these correct the paper. Its energy lacks the square, and would be 1 for every image. Its
# correlation divides by the variance squared. We check our values against scikit-image, which has
# seven of the eight and calls the energy "ASM".

# %%
ours = pd.Series(features.texture_features(grey))
matrices = graycomatrix(grey, [1], np.radians([0, 45, 90, 135]), symmetric=True, normed=True)
names = {name: name for name in ours.index.drop("autocorrelation")} | {"energy": "ASM"}
theirs = pd.Series({name: graycoprops(matrices, prop).mean() for name, prop in names.items()})
assert np.allclose(ours[theirs.index], theirs)
both = pd.DataFrame({"reelib": ours, "scikit-image": theirs}).loc[ours.index]
kit.table(both, "The texture features of the simulated crop, computed twice.", "{:.6g}")

# %% [markdown]
# Two of the eight are not texture at all. The mean is the brightness $Y$ again, and on so smooth an
# image the autocorrelation is almost its square. Across our samples their correlations with $Y$
# are both above {glue:text}`twins:.3f`. Keep that in mind when the paper ranks them among its most
# useful features.

# %% tags=["remove-cell"]
kit.glue(
    pixels=image.rgb[..., 0].size * image.step**2,
    hue_rank=table.h.corr(table.nd_percent, "spearman"),
    twins=np.floor(1000 * table[["mean", "autocorrelation"]].corrwith(table.Y).min()) / 1000,
)
assert quick or (plain_hue != table.h).any()

# %% [markdown]
# ## A fifteenth feature
#
# The paper adds one number that is not in the photo: the stage from which the sample was drawn.
# Along a steady cascade the content rises from stage to stage, so the stage is an excellent guess
# at it. It is also a guess that cannot notice a change, which
# [a later chapter](ablations.ipynb) puts to the test. First,
# [the next chapter](selection.ipynb) chooses among the fifteen.
#
# ## Takeaway
#
# - The pipeline reduces a photo to one mean colour, written in two ways, and eight statistics of
#   its grey levels.
# - Hue is an angle, and Nd-rich solutions sit where it wraps. Unwrap it before fitting anything.
# - Nothing in the pipeline refers the colour to the lamp, so a change of light is a change of
#   features.
#
# ## Exercises
#
# **1.** Dim the photo by a tenth, as an ageing lamp would. Which colour features stay put?

# %% tags=["hide-cell"]
dimmed = pd.DataFrame([features.colour_features(gain * filtered) for gain in (1, 0.9)])
dimmed.index = ["as taken", "dimmed"]
kit.table(dimmed, "Simulated. Only h and s, which are ratios of the channels, do not move.")

# %% [markdown]
# **2.** Compute the texture features without the median filter. Do they describe the liquid, or the
# camera?

# %% tags=["hide-cell"]
unfiltered = features.texture_features(features.to_grey(square))
kit.table(
    pd.DataFrame({"filtered": ours, "unfiltered": unfiltered}),
    "Simulated. The liquid is the same, so what changes here belongs to the camera and "
    "the bubbles.",
)

# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Why the solutions have colour
#
# Can a camera tell praseodymium from neodymium? It can: Pr absorbs blue light and looks green, Nd
# absorbs yellow and green light and looks lilac, and their mixtures run through every shade
# between. But the change is slow. We count Nd as a per cent of Pr + Nd, and call a step of one per
# cent a *point*. On the simulated bench built here, one point of Nd moves a photo's colour
# by about {glue:text}`levels_per_point:.1f` of the 255 levels that a camera records, while another
# lamp moves it as far as {glue:text}`lamp_points:.0f` points of Nd would. This chapter follows the
# light from lamp to file, and says what the book's simulated photos do and do not contain.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs

# %% tags=["hide-input"]
from book import kit

kit.start()

import io
from dataclasses import replace

import ipywidgets as widgets
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from reelib.photo import VirtualBench
from reelib.plots import BLUE, COLORS, GREEN, GREY, INK, ORANGE, RED
from reelib.virtual import spectra

nm = spectra.WAVELENGTHS

# %% [markdown]
# ## Narrow bands
#
# A solution's absorbance is the sum of what each ion absorbs, by the Beer–Lambert law:
#
# $$
# A(\lambda) = \ell \sum_i \varepsilon_i(\lambda)\, c_i, \qquad T(\lambda) = 10^{-A(\lambda)}.
# $$
#
# Here $\ell$ is the path through the liquid in cm, $c_i$ is the concentration of ion $i$ in mol/L,
# $\varepsilon_i$ is its molar absorptivity at the wavelength $\lambda$, and $T$ is the share of the
# light that gets through.
#
# Most coloured ions, such as copper's, absorb in one band a hundred nanometres wide. The rare
# earths are different. Their colour comes from electrons in the 4f shell, which the outer shells
# screen from the water around the ion, so their bands stay almost as sharp as a free atom's.
#
# We use an **approximate band model**: a bell curve for each band, the strong ones at the positions
# given by {cite:t}`carnall1968`. The weak bands, and all the heights and widths, are assumed. They
# are good enough to give the right colours, and not good enough to calibrate an instrument.

# %%
absorptivity = {ion: spectra.absorbance({ion: 1.0}) for ion in ("Pr", "Nd")}

# %% [markdown]
# Look at how little the strong bands overlap, and at how much of the spectrum neither ion touches.
# Nd also has weak bands in the blue, under Pr's, and in the red.

# %% tags=["hide-input"]
_, ax = plt.subplots(figsize=(7, 2.8))
for ion, curve in absorptivity.items():
    ax.plot(nm, curve, color=COLORS[ion], label=ion)
ax.set(xlabel="Wavelength, nm", ylabel="Absorptivity, L/(mol·cm)", xlim=(400, 780))
ax.legend(loc="upper right", bbox_to_anchor=(0.82, 1))
kit.figure(
    "The approximate band model of the two aquo ions (simulated).",
    "Pr has three sharp peaks between 440 and 490 nm. Nd has peaks near 520, 577 and 740 nm, "
    "and low ones from 427 to 476 nm and near 680 nm.",
)

# %% [markdown]
# Lanthanum and cerium(III) have no bands in the visible. A camera cannot see them, except as
# something that dilutes the colour. So a photo measures Nd as a share of Pr + Nd, and suits the
# cascade that parts those two.
#
# ## Lamp and camera
#
# A camera reduces the whole spectrum to three numbers. Channel $k$ (red, green or blue) records
#
# $$
# I_k = \int E(\lambda)\, T(\lambda)\, S_k(\lambda)\, d\lambda,
# $$
#
# where $E$ is the lamp's power and $S_k$ is the channel's sensitivity. The camera then scales the
# three so that white looks white, mixes them into the standard sRGB primaries, and stores roughly
# the 2.2th root of each as a whole number from 0 to 255.
#
# The lamps are the CIE's standard illuminants and the camera is a measured Nikon D5100, both from
# the `colour-science` package. The grey shading is what an equal mixture absorbs. Notice where the
# LED's blue peak falls.

# %% tags=["hide-input"]
absorbed = 1 - 10 ** -spectra.absorbance({"Pr": 0.5, "Nd": 0.5})
_, (top, bottom) = plt.subplots(2, figsize=(7, 4.6), sharex=True)
lamps = {"D65": "daylight", "LED-B5": "cool LED", "FL2": "fluorescent tube"}
for (name, label), color in zip(lamps.items(), (INK, BLUE, ORANGE), strict=True):
    top.plot(nm, spectra.lamp(name) / spectra.lamp(name).max(), color=color, label=label)
channels = {"red": RED, "green": GREEN, "blue": BLUE}
for curve, (label, color) in zip(spectra.sensitivity("nikon").T, channels.items(), strict=True):
    bottom.plot(nm, curve, color=color, label=label)
for ax, label in ((top, "Lamp's power, relative"), (bottom, "Sensitivity, relative")):
    ax.fill_between(nm, absorbed, color=GREY, alpha=0.25, linewidth=0)
    ax.set(ylabel=label, xlim=(400, 780), ylim=(0, 1.05))
    ax.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 0.97))
bottom.set_xlabel("Wavelength, nm")
kit.figure(
    "Three lamps and a camera's three channels (published), over the share of light that 1 cm of "
    "0.5 mol/L Pr and 0.5 mol/L Nd absorbs (simulated).",
    "The LED's blue peak lies on Pr's strongest band. The camera's curves are far wider than the "
    "bands, and end before Nd's band at 740 nm.",
)

# %% [markdown]
# Two things follow. Each channel is many times wider than a band, so a band can remove only its own
# sliver of the channel's light, however strong the solution. Beer's law holds at each wavelength
# and **fails for the channel**: twice the concentration does not give twice the absorbance in blue.
# And the share that a band removes depends on how much of the lamp's power happens to lie under it.
# A white LED is a blue diode behind a phosphor, and the diode shines almost on Pr's strongest band.
#
# ## From green to lilac
#
# `VirtualBench` holds a lamp, a cuvette and a camera. Its `colour` method does the integral.

# %%
bench = VirtualBench()


def colours(bench: VirtualBench, nd_percent: np.ndarray, total: float = 1.0) -> np.ndarray:
    shares = np.asarray(nd_percent) / 100
    return np.array([bench.colour({"Pr": total * (1 - x), "Nd": total * x}) for x in shares])


# %% [markdown]
# Each row below runs from pure Pr to pure Nd. The camera's white balance is set for each lamp, so
# the empty panel would be the same white in all of them. Compare the rows at 70% Nd.

# %% tags=["hide-input"]
steps = np.arange(0, 101, 10)
rows = {f"{total} mol/L, daylight": colours(bench, steps, total) for total in (0.3, 1.0, 2.0)}
for name in ("LED-B5", "FL2"):
    rows[f"1.0 mol/L, {lamps[name]}"] = colours(replace(bench, lamp=name, balanced_for=name), steps)
_, ax = plt.subplots(figsize=(7, 2.7))
ax.imshow(np.array(list(rows.values())), aspect="auto")
ax.set(xticks=range(len(steps)), xticklabels=steps, xlabel="Nd, % of Pr + Nd")
ax.set(yticks=range(len(rows)), yticklabels=list(rows))
ax.grid(False)
kit.figure(
    "The colour of 1 cm of solution, by composition, concentration and lamp (simulated).",
    "Five strips of swatches, each running from green through olive and grey to lilac.",
)


# %% tags=["remove-cell"]
# An Image widget, since `interact` and its Output widget can stall a run under papermill.
nd = widgets.IntSlider(50, 0, 100, description="Nd, %")
strength = widgets.FloatSlider(1.0, min=0.1, max=2.5, step=0.1, description="mol/L")
lamp = widgets.Dropdown(options={label: name for name, label in lamps.items()}, description="lamp")
picture = widgets.Image(format="jpeg", layout={"max_width": "480px"})


def redraw(_change: object = None) -> None:
    mol_l = {"Pr": strength.value * (1 - nd.value / 100), "Nd": strength.value * nd.value / 100}
    lit, file = replace(bench, lamp=lamp.value, balanced_for=lamp.value), io.BytesIO()
    plt.imsave(file, lit.render(mol_l, np.random.default_rng(0)), format="jpeg")
    picture.value = file.getvalue()


for control in (nd, strength, lamp):
    control.observe(redraw, "value")
redraw()
widgets.VBox([nd, strength, lamp, picture])

# %% [markdown]
# If you open this chapter in JupyterLab, sliders here let you mix a solution and change its lamp.
#
# Composition mostly sets the hue, and concentration mostly sets how deep it is. That is what makes
# the method possible: two unknowns, three channels. But the rows are not scaled copies of one
# another, so hue alone is not quite enough, and the lamp changes the colour even though white has
# stayed white.
#
# ## How small the signal is
#
# A plant wants each reading within 5% of its value. At 10% Nd, that is half a point. How far does
# the colour move for one point? We take the length of the step in RGB, in 8-bit levels, with the
# panel exposed as the bench exposes it.

# %%
grid = np.arange(0, 101)
levels = 255 * colours(bench, grid)
per_point = np.linalg.norm(np.diff(levels, axis=0), axis=1)

# %% [markdown]
# The curves are steepest at the two ends, where the first trace of the other ion meets light that
# nothing has absorbed yet. In the middle both sets of bands are already dark at their centres.

# %% tags=["hide-input"]
_, (left, right) = plt.subplots(1, 2, figsize=(7, 2.9))
for curve, (label, color) in zip(levels.T, channels.items(), strict=True):
    left.plot(grid, curve, color=color, label=label)
left.set(xlabel="Nd, %", ylabel="Level, of 255")
left.legend(loc="upper center", ncols=3, columnspacing=0.8, handlelength=1)
left.set_ylim(top=225)
right.plot(grid[1:] - 0.5, per_point, color=INK)
right.set(xlabel="Nd, %", ylabel="Levels per point of Nd", ylim=0)
kit.figure(
    "The three channels at 1 mol/L, and how far one point of Nd moves them (simulated).",
    "Green falls and blue rises with Nd. The step per point is below one level in the middle of "
    "the range, and several levels at the Nd end.",
)

# %% tags=["remove-cell"]
relit = rows["1.0 mol/L, cool LED"][5]
nearest = np.linalg.norm(colours(bench, grid) - relit, axis=1).argmin()
assert abs(nearest - 50) > 5 and min(per_point[[0, -1]]) > per_point[50]
kit.glue(levels_per_point=np.median(per_point), lamp_points=abs(nearest - 50), looks_like=nearest)

# %% [markdown]
# So a useful reading needs the colour to a fraction of one level. That is possible, because the
# liquid covers tens of thousands of pixels and their noise averages out. Whatever does *not*
# average out sets the error: the lamp's drift, the darkening of the frame towards its corners, a
# reflection, the rounding in a JPEG decoder. A change of lamp dwarfs them all. Under the cool LED,
# the 50% solution looks most like {glue:text}`looks_like:.0f`% does in daylight.
#
# ## The virtual bench
#
# The photo paper {cite:p}`mrabcnn` released no images, so the book renders its own. `render` puts
# the coloured liquid in a cuvette before a lit panel, and adds the faults of a real rig.
# `photograph` does the same for a table of samples, and saves the files.

# %%
rng = np.random.default_rng(3)
setups = {
    "10% Nd": (bench, 0.1),
    "60% Nd": (bench, 0.6),
    "99% Nd": (bench, 0.99),
    "round vial, small panel": (replace(bench, cuvette="round", background="framed"), 0.1),
    "turbid": (replace(bench, haze=0.5), 0.1),
    "a warmer lamp": (replace(bench, lamp="LED-B4"), 0.1),
}
shots = {name: b.render({"Pr": 1 - x, "Nd": x}, rng) for name, (b, x) in setups.items()}

# %% [markdown]
# The top row is the default bench, which most chapters use. Look for the bubbles, the vertical
# streak of glare, and the darker corners. The bottom row is the first solution again.

# %% tags=["hide-input"]
_, axes = plt.subplots(2, 3, figsize=(7, 4))
for ax, (name, shot) in zip(axes.flat, shots.items(), strict=True):
    ax.imshow(shot)
    ax.set_title(name)
    ax.set_axis_off()
kit.figure(
    "Photos from the virtual bench (simulated).",
    "Six photos of a cuvette against a grey panel, holding green, olive and lilac liquids.",
)

# %% [markdown]
# No model is told how the bench works, and the bench has effects that no model corrects for. It is
# still a simulation, and its limits decide what the later chapters can show.
#
# - **The liquid** holds 0.8 to 1.2 mol/L of Pr and Nd, a varying trace of iron, and bubbles, and
#   its bands shift a little with concentration. It has no measured spectrum, temperature or
#   acidity, no other rare earths, and no droplets of the organic phase.
# - **The light** drifts in brightness and colour, and glares off the glass. It does not age or
#   flicker. Shadows and room light are off unless you ask for them.
# - **The cuvette** moves and is filled to different levels. It is never scratched or stained.
# - **The camera** has vignetting, colour shading, stray light, noise and JPEG compression. It lacks
#   a phone's local tone mapping, sharpening and noise removal.
#
# The bench has [other scenes](ordinary-bench.ipynb) too: tubes on a table, a rack, a test strip.
#
# Above all, the simulated liquid is perfectly even. Its texture is only the camera's noise, so the
# bench cannot say whether texture helps on a real plant. Errors measured on it compare methods
# fairly with each other, and are lower than you should expect from a real rig.
#
# ## Takeaway
#
# - Pr and Nd absorb in narrow bands that hardly overlap, so three channels can separate composition
#   from concentration.
# - The channels are much wider than the bands. The response is curved, and must be calibrated.
# - The lamp's spectrum is part of that calibration. Balancing the white does not remove it.
# - The signal is about a level for each point of Nd, so small systematic errors matter more than
#   noise.
#
# Next, [the paper's pipeline](features.ipynb) turns such a photo into features.
#
# ## Exercises
#
# **1.** Check that Beer's law fails for a camera's channel. Compute the absorbance of Pr in the
# blue channel, $-\log_{10}$ of its linear value, at 0.01, 0.1 and 1 mol/L, and divide by the
# concentration. If the law held, the three would be equal.

# %% tags=["hide-cell"]
from reelib.photo.icc import to_linear

strengths = pd.Index([0.01, 0.1, 1.0], name="Pr, mol/L")
blue = np.array([to_linear(bench.colour({"Pr": c}))[2] / bench.exposure for c in strengths])
apparent = pd.DataFrame({"Apparent absorptivity, L/(mol·cm)": -np.log10(blue) / strengths})
kit.table(
    apparent.set_index(strengths).reset_index(),
    "The blue channel saturates as the centres of the bands go dark (simulated).",
    "{:.2f}",
    index=False,
)

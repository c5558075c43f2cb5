"""Why a sensor refuses a photo or leaves out a standard. Each note is "the cause; the cure"."""

CLIPPED = "the photo is clipped at full brightness; shorten the exposure or dim the lamp"
DARK = "the photo is too dark; check the lamp, or lengthen the exposure"
EMPTY = (
    "no coloured liquid is in view, so the cuvette is empty or the sample is far weaker than the "
    "standards; fill it, add weaker standards, or give the sample's box"
)
NO_PANEL = "no lit panel shows around the liquid, as it did in the standards; frame it as they were"
NO_PATCH = "no even patch of liquid was found; give its box, or move closer"
NO_BOX = "this photo has no box, and the standards needed one; give the sample's box"
MOVED = "the sample is not seen as it was in the standards; frame it as they were, or give its box"
LAMP = (
    "the photo was taken under another light or white balance than the standards; restore it, or "
    "recalibrate on five standards under the new light"
)
UNEVEN = "a shadow or a patch of light lies across the panel; shield the rig, and take it again"
WEAKER = "the sample is paler than the standards, so it is more dilute; add standards as weak as it"
STRAY_LIGHT = (
    "the sample is lighter than its colour allows, so room light falls on it; shield the rig, or "
    "recalibrate if the lamp has changed"
)
STRONGER = (
    "the sample is more deeply coloured than the standards, so it is stronger; dilute it, add "
    "standards as strong as it, or recalibrate if the lamp has changed"
)
TURBID = (
    "the sample is darker than the standards with no more colour, so it is turbid or in shadow; "
    "let it settle or filter it, keep shadows off it, or recalibrate if the lamp has changed"
)
ODD = (
    "no mixture of the standards has this hue, so the sample is contaminated or the lamp has "
    "changed; check the sample, or recalibrate under the new light"
)
MISFIT = "its assay is far from what its colour says; check the assay and the photo"


class NeedsBox(ValueError):
    """The standards do not show where the sample is, so the user must give its box."""

"""How the standards were lit and framed, and what is wrong with a photo whatever its colour."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reelib.photo import refusals
from reelib.photo.colours import Colours
from reelib.photo.optics import Light

# All set by trial on the virtual bench and two sets of pH strips. Light is in natural logarithms.
TOO_DIM = np.log(3)
BLACKED_OUT = np.log(10)  # a standard this much dimmer than most does not set the dimmest
# A white's tint may stray so many times as far as most standards' do, or by the least tint.
TINT_ROOM, MOST_STANDARDS, LEAST_TINT = 3.5, 0.85, 0.04
NEAR_CLIPPING = np.log(0.85)  # standards this bright clip now and then, and must still be read
WHITE_OUT = np.log(0.98)  # a patch this bright in every channel has no colour left
COLOURLESS = 0.03  # between the channels of an empty cuvette
SHADOW_OVER_UNEVENNESS = 2  # a smooth surface follows about half of a shadow


@dataclass(frozen=True, eq=False)
class Tint:
    """A white's usual log RGB, and how far its ratios of green to red and blue to green stray."""

    usual: np.ndarray
    limits: np.ndarray

    @classmethod
    def of(cls, whites: np.ndarray) -> Self:
        """From the standards' whites, some of which may be missing."""
        whites = whites[~np.isnan(whites[:, 0])]
        usual = np.median(whites, axis=0)
        strays = np.quantile(np.abs(np.diff(whites - usual)), MOST_STANDARDS, axis=0)
        return cls(usual, np.hypot(TINT_ROOM * strays, LEAST_TINT))

    def differs(self, whites: np.ndarray) -> np.ndarray:
        """Whether each white has another tint."""
        return (np.abs(np.diff(whites - self.usual)) > self.limits).any(axis=1)


@dataclass(frozen=True, eq=False)
class StandIn:
    """A backdrop's log light is that of the pale things near the box plus `offset`, to `sd`."""

    offset: np.ndarray
    sd: float

    @classmethod
    def of(cls, light: Light) -> Self | None:
        """From the standards that show both, or None if few do."""
        gaps = (light.panel - light.nearby)[light.on_panel & ~np.isnan(light.nearby[:, 0])]
        if len(gaps) < len(light.panel) / 2:
            return None
        return cls(np.median(gaps, axis=0), float(gaps.std(axis=0).max()))


@dataclass(frozen=True, eq=False)
class Scene:
    """What the standards' photos had in common.

    Attributes
    ----------
    white
        The reference's tint, or None if the sample is measured against nothing.
    frame
        The whole frame's tint, where the reference is one that a sample's neighbours may colour.
    on_panel, unevenness, stand_in
        Whether the reference is a smooth backdrop, the most unevenness that the standards' showed,
        and what serves for it in a photo where it is not found.
    alone
        Whether the sample fills the frame.
    dimmest
        The log light of the darkest sample's brightest channel.
    codings
        How the files round their colours.
    clips, white_clips
        Whether the samples, and the white, are so bright that some clipping is usual.
    """

    white: Tint | None
    frame: Tint | None
    on_panel: bool
    unevenness: float
    alone: bool
    dimmest: float
    codings: list[str]
    clips: bool = False
    white_clips: bool = False
    stand_in: StandIn | None = None

    @classmethod
    def of(cls, light: Light, against_white: bool, on_panel: bool) -> Self:
        """Describe the standards' light."""
        brightest = light.liquid.max(axis=1)
        exposed = light.frame.max(axis=1) > np.median(light.frame.max(axis=1)) - BLACKED_OUT
        white = Tint.of(light.panel) if against_white else None
        return cls(
            white=white,
            frame=Tint.of(light.frame) if against_white and not on_panel else None,
            on_panel=on_panel,
            unevenness=float(np.quantile(light.unevenness, 0.95)) if on_panel else np.inf,
            alone=bool(light.alone.mean() > 0.5),
            dimmest=float(brightest[exposed].min()),
            codings=np.unique(light.coding).tolist(),
            clips=bool(np.sort(brightest)[-2:][0] > NEAR_CLIPPING),  # one may be a mistake
            white_clips=bool(white and white.usual.max() > NEAR_CLIPPING),
            stand_in=StandIn.of(light) if on_panel else None,
        )

    def as_tolerant_as(self, old: Scene) -> Self:
        """This scene, with an older one's limits, which a few new standards are too few to set."""

        def with_limits(tint: Tint | None, before: Tint | None) -> Tint | None:
            return tint and before and replace(tint, limits=before.limits)

        return replace(
            self,
            white=with_limits(self.white, old.white),
            frame=with_limits(self.frame, old.frame),
            unevenness=max(self.unevenness, old.unevenness),
        )

    def colours(self, light: Light) -> Colours:
        """Each sample's colour, against the usual white where a photo shows none."""
        if not self.white:
            return Colours.of(light.liquid, np.zeros_like(light.liquid))
        white = light.panel
        if self.stand_in:
            white = white + np.outer(~light.on_panel, self.stand_in.offset)
        white = np.where(np.isnan(white), self.white.usual, white)
        return Colours.of(light.liquid, white)

    def faults(self, light: Light) -> np.ndarray:
        """Why each photo cannot be measured as the standards were, or ""."""
        clipped = light.liquid.min(axis=1) > WHITE_OUT if self.clips else light.liquid_clipped
        dark = light.liquid.max(axis=1) < self.dimmest - TOO_DIM
        missing = np.zeros(len(dark), bool)
        if self.white:
            missing = np.isnan(light.panel[:, 0])
            missing |= ~light.on_panel & (self.on_panel and not self.stand_in)
            burnt = light.panel_clipped
            if self.white_clips:
                burnt = burnt & (light.panel.min(axis=1) > WHITE_OUT)
            clipped = clipped | burnt
            dim_white = light.panel.max(axis=1) < self.white.usual.max() - TOO_DIM
            dark = np.where(np.isnan(light.panel[:, 0]), dark, dim_white)
        checks = {
            refusals.CLIPPED: clipped,
            refusals.DARK: dark,
            refusals.EMPTY: missing & light.alone,
            refusals.NO_PANEL: missing,
        }
        return np.select(list(checks.values()), list(checks), "").astype(object)

    def relit(self, light: Light) -> np.ndarray:
        """Whether each photo was taken under another lamp or white balance."""
        if not self.white:
            return np.zeros(len(light.liquid), bool)
        everywhere = self.frame.differs(light.frame) if self.frame else True
        return self.white.differs(light.liquid - self.colours(light).transmittance) & everywhere

    def shading(self, light: Light) -> np.ndarray:
        """How far each photo's white is in doubt: by a shadow on the panel, or by a stand-in."""
        excess = np.maximum(light.unevenness**2 - self.unevenness**2, 0)
        guessed = self.stand_in.sd if self.stand_in else 0.0
        return np.where(light.on_panel, SHADOW_OVER_UNEVENNESS * np.sqrt(excess), guessed)

    def looks_empty(self, light: Light) -> np.ndarray:
        """Whether each photo shows no colour, or nothing at all."""
        colourless = np.ptp(self.colours(light).transmittance, axis=1) < COLOURLESS
        return (colourless & bool(self.white)) | (light.alone & (not self.alone))

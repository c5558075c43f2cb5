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
CLIPPED_BY_HABIT = 0.1  # share of the standards past which clipping is how the rig works
WHITE_OUT = np.log(0.95)  # a sample this bright in every channel has no colour left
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
class Scene:
    """What the standards' photos had in common.

    `white` is the reference's tint, or None if the sample is measured against nothing. `frame` is
    the whole frame's, where the reference is only the sample's surroundings, which its neighbours
    may tint. `on_panel` says that the reference must be a smooth backdrop, and `unevenness` is the
    most that the standards' showed. `alone` says that the sample fills the frame. `dimmest` is the
    log light of the darkest sample's brightest channel, `codings` lists how the files round their
    colours, and `clips` says that the standards themselves were clipped in a channel.
    """

    white: Tint | None
    frame: Tint | None
    on_panel: bool
    unevenness: float
    alone: bool
    dimmest: float
    codings: list[str]
    clips: bool

    @classmethod
    def of(cls, light: Light, against_white: bool, on_panel: bool) -> Self:
        """Describe the standards' light."""
        brightest = light.liquid.max(axis=1)
        exposed = light.frame.max(axis=1) > np.median(light.frame.max(axis=1)) - BLACKED_OUT
        clipped = light.liquid_clipped & ~(light.panel_clipped & against_white)
        return cls(
            white=Tint.of(light.panel) if against_white else None,
            frame=Tint.of(light.frame) if against_white and not on_panel else None,
            on_panel=on_panel,
            unevenness=float(np.quantile(light.unevenness, 0.95)) if on_panel else np.inf,
            alone=bool(light.alone.mean() > 0.5),
            dimmest=float(brightest[exposed].min()),
            codings=np.unique(light.coding).tolist(),
            clips=bool(clipped.sum() > max(1, CLIPPED_BY_HABIT * len(clipped))),
        )

    def as_tolerant_as(self, old: "Scene") -> Self:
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
        white = np.where(np.isnan(light.panel), self.white.usual, light.panel)
        return Colours.of(light.liquid, white)

    def faults(self, light: Light) -> np.ndarray:
        """Why each photo cannot be measured as the standards were, or ""."""
        clipped = light.liquid.min(axis=1) > WHITE_OUT if self.clips else light.liquid_clipped
        dark = light.liquid.max(axis=1) < self.dimmest - TOO_DIM
        missing = np.zeros(len(dark), bool)
        if self.white:
            missing = ~light.on_panel if self.on_panel else np.isnan(light.panel[:, 0])
            clipped = clipped | light.panel_clipped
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
        return self.white.differs(light.panel) & everywhere

    def shading(self, light: Light) -> np.ndarray:
        """The depth of any shadow on each photo's panel, beyond the standards' own unevenness."""
        excess = np.maximum(light.unevenness**2 - self.unevenness**2, 0)
        return SHADOW_OVER_UNEVENNESS * np.sqrt(excess)

    def looks_empty(self, light: Light) -> np.ndarray:
        """Whether each photo shows no colour, or nothing at all."""
        colourless = np.ptp(self.colours(light).transmittance, axis=1) < COLOURLESS
        return (colourless & bool(self.white)) | (light.alone & (not self.alone))

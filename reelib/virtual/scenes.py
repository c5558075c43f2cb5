"""What stands in front of the virtual camera, painted in linear light. All sizes are assumed."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from reelib.photo.decoding import Box

# Light is traced through these shares of a vessel's depth, since a round one thins at its sides.
PATHS = np.linspace(0.6, 1, 21)
# A cuvette's width and height, as shares of the frame's height.
CUVETTES = {"square": (0.46, 0.74), "round": (0.5, 0.7), "narrow": (0.2, 0.8)}
TUBES_IN_A_RACK = 5

# The share of red, green and blue light that each thing passes or reflects.
_GLASS_EDGE, _EMPTY_GLASS, _MENISCUS, _UNLIT = 0.5, 0.85, 0.4, 0.01
_WALL, _TABLE, _LABEL = (0.5, 0.52, 0.56), (0.3, 0.16, 0.08), (0.9, 0.75, 0.2)


@dataclass(frozen=True)
class Beam:
    """Linear RGB of the lamp's light, and of that light through each of `PATHS` of one liquid."""

    lamp: np.ndarray
    through: np.ndarray


@dataclass(frozen=True)
class Painting:
    """A scene's light by row, column and channel, and a box inside each sample.

    `crop` is the part of the frame that the photo keeps.
    """

    light: np.ndarray
    boxes: list[Box]
    crop: tuple[slice, slice] = (slice(None), slice(None))


@dataclass(frozen=True)
class Props:
    """The frame's size, and the settings of `VirtualBench` that say what is in it."""

    size: tuple[int, int]
    cuvette: str
    background: str
    bubbles: float
    glare: float
    clutter: int


def card_box(size: tuple[int, int]) -> Box:
    """A box inside the white card of the front-lit scenes."""
    return _box(size, left=0.05, top=0.42, width=0.08, height=0.2)


def back_lit(props: Props, beams: Sequence[Beam], rng: np.random.Generator) -> Painting:
    """A large cuvette, somewhere near the middle of a lit panel."""
    (width, height), panel = props.size, beams[0].lamp
    across, down = (round(height * share) for share in CUVETTES[props.cuvette])
    left = round((width - across) * rng.uniform(0.35, 0.65))
    top = round((height - down) * rng.uniform(0.3, 0.7))
    wall, level = max(2, height // 70), round(down * rng.uniform(0.12, 0.2))

    light = _blank(props, panel * (1 if props.background == "panel" else _UNLIT))
    if props.background == "framed":
        light[height // 20 : -height // 20, width // 7 : -width // 7] = panel
    _add_clutter(light, panel, props.clutter)
    cuvette = light[top : top + down, left : left + across]
    _fill_vessel(cuvette, props, beams[0], wall, level, props.cuvette == "round", rng)
    inside = (
        slice(top + level + 3 * wall, top + down - 2 * wall),
        slice(left + 2 * wall, left + across - 2 * wall),
    )
    rows, columns = inside[0].stop - inside[0].start, inside[1].stop - inside[1].start
    if props.background == "none":
        return Painting(light, [(0, 0, columns, rows)], crop=inside)
    return Painting(light, [(inside[1].start, inside[0].start, columns, rows)])


def front_lit(props: Props, beams: Sequence[Beam], rng: np.random.Generator) -> Painting:
    """Labelled tubes on a table, before a wall and beside a white card: one, or a rack of them."""
    lamp, (width, height) = beams[0].lamp, props.size
    light = _blank(props, lamp * _WALL)
    light[round(0.8 * height) :] = lamp * _TABLE
    _add_clutter(light, lamp, props.clutter)
    light[_slices(_box(props.size, left=0.02, top=0.35, width=0.14, height=0.45))] = lamp
    boxes = []
    for place, beam in enumerate(beams):
        left = rng.uniform(0.4, 0.55) if len(beams) == 1 else 0.22 + 0.15 * place
        x, y, across, down = _box(props.size, left=left, top=0.25, width=0.09, height=0.55)
        light[y + down // 12 : y + down, x + across : x + across + width // 50] *= 0.8  # its shadow
        tube, wall = light[y : y + down, x : x + across], max(2, height // 120)
        before_the_wall = Beam(lamp * _WALL, beam.through * _WALL)
        level = round(down * rng.uniform(0.3, 0.4))
        _fill_vessel(tube, props, before_the_wall, wall, level, is_round=True, rng=rng)
        tube[down // 20 : down // 5, wall:-wall] = lamp * _LABEL
        boxes.append((x + across // 4, y + down // 2, across // 2, round(0.4 * down)))
    return Painting(light, boxes)


def dark_field(props: Props, beams: Sequence[Beam], rng: np.random.Generator) -> Painting:
    """A lit disc of liquid in a dark box, whose walls catch a little of its light."""
    beam, (width, height) = beams[0], props.size
    light = _blank(props, _UNLIT * (beam.lamp + 3 * beam.through[-1]))
    _add_clutter(light, 0.2 * beam.lamp, props.clutter)
    x, y = np.rint(np.array([0.58 * width, 0.45 * height]) + rng.normal(0, 0.004 * width, 2))
    radius, centre = round(0.1 * height), (int(x), int(y))
    cv2.circle(light, centre, round(1.25 * radius), (0.3 * beam.lamp).tolist(), -1)
    cv2.circle(light, centre, radius, beam.through[-1].tolist(), -1)
    return Painting(light, [(centre[0] - radius // 2, centre[1] - radius // 2, radius, radius)])


def strip(props: Props, beams: Sequence[Beam], rng: np.random.Generator) -> Painting:
    """A small pad of dyed paper on a white strip, with the paper's grain, beside a white card."""
    beam = beams[0]
    light = _blank(props, beam.lamp * _TABLE)
    _add_clutter(light, beam.lamp, props.clutter)
    light[_slices(_box(props.size, left=0.02, top=0.35, width=0.14, height=0.45))] = beam.lamp
    left, top = np.array([0.55, 0.55]) + rng.normal(0, 0.01, 2)
    light[_slices(_box(props.size, left, top - 0.4, width=0.07, height=0.55))] = 0.9 * beam.lamp
    x, y, across, down = pad = _box(props.size, left, top, width=0.07, height=0.1)
    # No two pads take up quite the same amount of dye.
    uptake = rng.normal(1, 0.02) + rng.normal(0, 0.05, (down, across, 1))
    light[_slices(pad)] = beam.lamp * (beam.through[-1] / beam.lamp).clip(0) ** uptake
    return Painting(light, [(x + across // 5, y + down // 5, 3 * across // 5, 3 * down // 5)])


def shadow(size: tuple[int, int], depth: float, rng: np.random.Generator) -> np.ndarray:
    """The light left by a soft band of shadow, as from an arm, that crosses near the middle."""
    width, height = size
    y, x = np.ogrid[:height, :width]
    angle, offset = rng.uniform(0, np.pi), rng.uniform(-0.2, 0.2)
    across = ((x - width / 2) * np.cos(angle) + (y - height / 2) * np.sin(angle)) / height
    band = np.exp(-(((across - offset) / rng.uniform(0.15, 0.4)) ** 4))
    return (1 - depth * band[..., None]).astype(np.float32)


def _fill_vessel(
    vessel: np.ndarray,
    props: Props,
    beam: Beam,
    wall: int,
    level: int,
    is_round: bool,
    rng: np.random.Generator,
) -> None:
    """Paint the glass, and from row `level` down the liquid, its bubbles and a streak of glare."""
    vessel[:] = _GLASS_EDGE * beam.lamp
    vessel[:level, wall:-wall] = _EMPTY_GLASS * beam.lamp
    liquid = vessel[level:-wall, wall:-wall]
    position = np.linspace(-1, 1, liquid.shape[1])
    # Refraction keeps a round vessel's path above two thirds of its diameter.
    path = np.sqrt(1 - (position / 1.35) ** 2 * is_round)
    liquid[:] = np.transpose([np.interp(path, PATHS, channel) for channel in beam.through.T])
    liquid[:wall] *= _MENISCUS
    shade = np.full(liquid.shape[:2], 255, np.uint8)
    for _ in range(rng.poisson(props.bubbles)):
        centre = rng.integers(shade.shape[::-1]).tolist()
        radius = round(props.size[1] * rng.uniform(0.006, 0.02))
        cv2.circle(shade, centre, radius, 120, 2, cv2.LINE_AA)
    liquid *= shade[..., None] / np.float32(255)
    streak = np.exp(-(((position - rng.uniform(-1, 1)) / rng.uniform(0.03, 0.09)) ** 2))
    liquid += np.outer(props.glare * rng.random() * streak, beam.lamp).astype(np.float32)


def _add_clutter(light: np.ndarray, lamp: np.ndarray, count: int) -> None:
    """Coloured cards that lie in the same places in every photo."""
    rng, size = np.random.default_rng(count), (light.shape[1], light.shape[0])
    for _ in range(count):
        left, top = rng.uniform(0, 0.8, 2)
        width, height = rng.uniform(0.08, 0.25, 2)
        light[_slices(_box(size, left, top, width, height))] = lamp * rng.uniform(0.05, 0.8, 3)


def _blank(props: Props, colour: np.ndarray) -> np.ndarray:
    width, height = props.size
    light = np.empty((height, width, 3), np.float32)
    light[:] = np.tile(colour, (width, 1))
    return light


def _box(size: tuple[int, int], left: float, top: float, width: float, height: float) -> Box:
    """A box in pixels, from shares of the frame."""
    across, down = size
    return round(left * across), round(top * down), round(width * across), round(height * down)


def _slices(box: Box) -> tuple[slice, slice]:
    x, y, width, height = box
    return slice(y, y + height), slice(x, x + width)


SCENES = {
    "back-lit": back_lit,
    "front-lit": front_lit,
    "rack": front_lit,
    "dark-field": dark_field,
    "strip": strip,
}

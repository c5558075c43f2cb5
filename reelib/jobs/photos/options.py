"""The parameters that `fit-photos`, `recalibrate` and `predict` have in common."""

import re
from dataclasses import dataclass
from typing import Any, Protocol, Self

import pandas as pd

from reelib.jobs import parameters
from reelib.photo.boxes import Boxes, as_box
from reelib.photo.decoding import Box
from reelib.photo.names import compile_pattern
from reelib.photo.sensor import ColorSensor

# The MRAB-CNN paper gives 5 % as the relative error that separation plants require.
PAPERS_LIMIT = "5%"


class PhotoParameters(Protocol):
    """The fields by which a job finds its photos, and the samples in them."""

    @property
    def photos(self) -> str: ...
    @property
    def box(self) -> Box | None: ...
    @property
    def reference(self) -> Box | None: ...
    @property
    def boxes(self) -> str: ...
    @property
    def columns(self) -> dict[str, str] | str | None: ...
    @property
    def encoding(self) -> str | None: ...
    def how(self, name: str, value: object) -> str: ...


@dataclass(frozen=True)
class Limit:
    """The largest error allowed: in per cent of the assay, or else in the assay's own unit."""

    size: float
    is_relative: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a limit. A per cent sign makes it relative.

        >>> print(Limit.parse("2 %"), "or", Limit.parse("0.05"))
        ±2 % of the assay or ±0.05
        """
        plain = text.replace("％", "%").strip().removeprefix("±")
        size = pd.to_numeric(plain.removesuffix("%").strip(), errors="coerce")
        if not 0 < size < float("inf"):
            raise ValueError(f"'{text}' is not a limit; write 2% for a share of the assay, or 0.5")
        return cls(float(size), is_relative=plain.endswith("%"))

    def __str__(self) -> str:
        return f"±{self.size:g} % of the assay" if self.is_relative else f"±{self.size:g}"

    def met(self, assayed: pd.Series, read: pd.Series) -> pd.Series:
        """Whether each reading is within it. A relative limit cannot judge an assay of zero."""
        miss = (read - assayed).abs()
        if not self.is_relative:
            return miss <= self.size
        return (miss <= self.size / 100 * assayed.abs())[assayed != 0]


def box() -> Any:
    """The field `box`."""
    return parameters.parameter("the sample's box in every photo", "x,y,width,height", as_box, None)


def reference() -> Any:
    """The field `reference`."""
    return parameters.parameter("the box of a white or grey card", "x,y,width,height", as_box, None)


def boxes() -> Any:
    """The field `boxes`."""
    return parameters.file("named boxes for a rack, as reelib.photo.draw_boxes saves them")


def limit() -> Any:
    """The field `limit`: a `tuple[str, ...]` of limits as written, empty if the user gave none."""

    def parse(value: Any) -> tuple[str, ...]:
        items = value if isinstance(value, list | tuple) else re.split("[,，]", str(value))
        texts = tuple(str(item).strip() for item in items)
        for text in texts:
            Limit.parse(text)
        return texts

    help = f"the largest error allowed, as 2% of the assay or 0.5 in its unit; else {PAPERS_LIMIT}"
    return parameters.parameter(help, "limits", parse, ())


def name_pattern() -> Any:
    """The field `names`."""

    def parse(value: Any) -> str:
        compile_pattern(str(value))
        return str(value)

    help = "where the photos' names hold {stage}, {phase} or {time}, as in S{stage}_*"
    return parameters.parameter(help, "pattern", parse, "")


def limits_by_target(given: tuple[str, ...], targets: list[str]) -> dict[str, Limit]:
    """Each target's limit: the paper's, the one given for all, or its own."""
    stated = [Limit.parse(text) for text in given or [PAPERS_LIMIT]]
    if len(stated) not in (1, len(targets)):
        raise ValueError(
            f"limit: there are {len(stated)} limits; give one, or one for each of "
            f"{', '.join(targets)}, with decimal points"
        )
    return dict(zip(targets, stated * len(targets), strict=False))


def given_boxes(given: PhotoParameters) -> Boxes:
    """The boxes that `box`, `reference` and `boxes` give between them."""
    drawn = Boxes.read(given.boxes) if given.boxes else Boxes()
    if given.box and drawn.samples or given.reference and drawn.reference:
        twice = "box" if given.box and drawn.samples else "reference"
        raise ValueError(f"{twice} is given, and the file of boxes has one too; leave one out")
    samples = {"sample": given.box} if given.box else drawn.samples
    return Boxes(samples=samples, reference=given.reference or drawn.reference)


def with_boxes(sensor: ColorSensor, given: Boxes) -> ColorSensor:
    """Move a fitted sensor's boxes to where the user says that they now are."""
    if given.reference and sensor.reference is None:
        raise ValueError("this sensor was fitted without a reference; leave it out, or fit again")
    return sensor.set_params(
        box=given.box or sensor.box, reference=given.reference or sensor.reference
    )

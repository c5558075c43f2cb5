"""Boxes around the samples in a photo: one for all photos, named ones for a rack, a white card."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from reelib.io.columns import key
from reelib.io.files import naming, replacing
from reelib.io.tables import read_sheet
from reelib.io.writing import write_csv
from reelib.photo.decoding import BOX_COLUMNS, Box

REFERENCE = "reference"
LEAST_SIDE = 2  # pixels


@dataclass(frozen=True)
class Boxes:
    """The samples' boxes by name, and the box of a white or grey card if there is one.

    A box is (x, y, width, height), in pixels of the upright photo from its top left.
    """

    samples: dict[str, Box] = field(default_factory=dict)
    reference: Box | None = None

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read a table of `box` (a name, or "reference"), `x`, `y`, `width` and `height`."""
        sheet = read_sheet(path, numeric=BOX_COLUMNS)
        with naming(path):
            header = name_column(list(sheet.written))
            if header is None:
                raise ValueError("there is no column box, with each box's name")
            found: dict[str, Box] = {}
            for row, cell in sheet.written[header].items():
                name = REFERENCE if key(cell) == REFERENCE else cell.strip()
                if not name or _label(name) in map(_label, found):
                    raise ValueError(f"row {row}, column box: give each box a name of its own")
                lengths = pd.to_numeric(sheet.values.loc[row, BOX_COLUMNS], errors="coerce")
                # 1.230 may be a thousand and more, written with a separator.
                if len(odd := lengths.index[lengths % 1 != 0]):
                    raise ValueError(f"row {row}, column {odd[0]}: give a whole number of pixels")
                try:
                    found[name] = as_box(lengths.tolist())
                except ValueError as error:
                    raise ValueError(f"row {row}: {error}") from None
        reference = found.pop(REFERENCE, None)
        return cls(samples=found, reference=reference)

    def write(self, path: str | Path) -> None:
        """Write the table that `read` reads."""
        rows = [(name, *box) for name, box in self.named().items()]
        with replacing(path) as draft:
            write_csv(pd.DataFrame(rows, columns=["box", *BOX_COLUMNS]), draft)

    def named(self) -> dict[str, Box]:
        """Every box by name, with the reference last."""
        return self.samples | ({REFERENCE: self.reference} if self.reference else {})

    @property
    def box(self) -> Box | dict[str, Box] | None:
        """The samples' boxes as `ColorSensor` takes them: none, one, or several by name."""
        if len(self.samples) > 1:
            return self.samples
        return next(iter(self.samples.values()), None)


def as_box(value: Any) -> Box:
    """A box in whole pixels, from four numbers or from text such as "365,300,28,90".

    >>> as_box("(365, 300, 28.4, 90)")
    (365, 300, 28, 90)
    """
    if isinstance(value, str):
        items = value.strip("()[] ").replace("，", ",").replace(",", " ").split()
    else:
        items = value
    try:
        x, y, width, height = (round(float(item)) for item in items)
    except TypeError, ValueError, OverflowError:
        raise ValueError(
            f"{value!r} is not a box; give x, y, width and height in pixels, such as 365,300,28,90"
        ) from None
    if min(x, y) < 0 or min(width, height) < LEAST_SIDE:
        raise ValueError(
            f"the box {x},{y},{width},{height} must start inside the photo, and be at least "
            f"{LEAST_SIDE} pixels each way"
        )
    return x, y, width, height


def name_column(headers: Sequence[Any]) -> Any:
    """The header of the column that names each row's box, or None."""
    return next((header for header in headers if key(str(header)) == "box"), None)


def placed(photos: pd.DataFrame, box: Box | Mapping[str, Box] | None) -> pd.DataFrame:
    """The table with `x`, `y`, `width` and `height` filled in, in each row that lacks its own.

    Where the boxes have names, a row chooses one in its `box` column.

    >>> rack = {"A": (10, 50, 20, 60), "B": (40, 50, 20, 60)}
    >>> placed(pd.DataFrame({"photo": ["rack.jpg"], "box": ["b"]}), rack)
          photo box   x   y width height
    0  rack.jpg   b  40  50    20     60
    """
    if box is None:
        return photos
    own = photos.reindex(columns=BOX_COLUMNS).astype(object)
    if sum(name in photos for name in BOX_COLUMNS) < 3:  # a lone `y` is some other quantity
        own.loc[:, :] = np.nan
    lacking = (own.isna() | (own == "")).all(axis=1).to_numpy()
    if lacking.any() and isinstance(box, Mapping):
        own.iloc[lacking] = _chosen(photos[lacking], box)
    elif lacking.any():
        own.iloc[lacking] = [as_box(box)] * lacking.sum()
    return photos.assign(**{name: own[name].to_numpy() for name in BOX_COLUMNS})


def _chosen(photos: pd.DataFrame, boxes: Mapping[str, Box]) -> list[Box]:
    choices = ", ".join(map(str, boxes))
    header = name_column(list(photos))
    if header is None:
        raise ValueError(f"there is no column box; add it, to say which of {choices} each row is")
    by_label = {_label(name): as_box(box) for name, box in boxes.items()}
    for row, name in photos[header].items():
        if _label(name) not in by_label:
            cell = "the cell is blank" if pd.isna(name) else f"no box is named '{name}'"
            raise ValueError(f"row {row}, column box: {cell}; choose from {choices}")
    return [by_label[_label(name)] for name in photos[header]]


def _label(name: Any) -> str:
    """A box's name without its case or spaces. A column of numbers may hold 1 as 1.0."""
    return "".join(str(name).casefold().split()).removesuffix(".0")

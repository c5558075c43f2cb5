"""The table that a photo job works on, from a sheet, a folder, one photo, or a sheet and a folder.

It has a row for each sample in each photo.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from reelib.io.assays import read_assays
from reelib.io.columns import key
from reelib.io.files import naming, split_sheet
from reelib.io.tables import Sheet, read_sheet
from reelib.jobs.photos.options import PhotoParameters
from reelib.photo.boxes import name_column, placed
from reelib.photo.decoding import BOX_COLUMNS, Box, PhotoError, time_taken
from reelib.photo.folders import list_photos, match_names
from reelib.photo.names import Origin, read_name

NAMES_LISTED = 8


@dataclass(frozen=True)
class PhotoTable:
    """`rows` has `photo` and the sheet's columns, and is labelled as messages name its rows.

    `sheet_rows` gives each row's number in the sheet, if there is one. `matched_by` is the column
    by which the sheet was matched to a folder, and `strays` are the folder's other photos.
    """

    rows: pd.DataFrame
    sheet: Sheet | None = None
    sheet_rows: list[int] = field(default_factory=list)
    matched_by: str = ""
    strays: list[str] = field(default_factory=list)

    @property
    def names(self) -> pd.Series:
        """What a report calls each row: its file's and box's names, and its row if need be."""
        names = pd.Series(_names(self.rows), self.rows.index, dtype=object)
        if not self.sheet:
            return names
        numbered = names + [f", row {number}" for number in self.sheet_rows]
        return names.mask(names.duplicated(keep=False), numbered)

    @property
    def matched_names(self) -> pd.Series:
        """The cell of the sheet by which each row's photo was found, or ""."""
        if not (self.sheet and self.matched_by):
            return pd.Series("", self.rows.index)
        return self.sheet.written.loc[self.sheet_rows, self.matched_by].set_axis(self.rows.index)

    @property
    def file_names(self) -> pd.Series:
        """Each row's photo, without its folder."""
        return self.rows["photo"].map(lambda path: Path(path).name, na_action="ignore")

    @property
    def sheet_names_boxes(self) -> bool:
        return self.sheet is not None and name_column(list(self.sheet.written)) is not None

    def assays(self, targets: Sequence[str]) -> pd.DataFrame:
        """The targets as numbers, with NaN for a blank or a bound."""
        exact = read_assays(self.rows[list(targets)]).exact
        return pd.DataFrame(exact, self.rows.index, list(targets))

    def inputs(self, box: Box | Mapping[str, Box] | None, also: Collection[str]) -> pd.DataFrame:
        """What a model is given: the photos, their boxes, and those of `also` that there are."""
        return placed(self.rows, box).filter(["photo", *BOX_COLUMNS, *also])

    def without_folders(self, notes: pd.Series) -> list[str]:
        """Each row's note with its photo's folder left out, since a report is sent to others."""
        paths = self.rows["photo"].fillna("")
        return [
            note.replace(path, Path(path).name) for note, path in zip(notes, paths, strict=True)
        ]

    def take(self, positions: Sequence[int], **columns: object) -> Self:
        """These rows, which may repeat, with more columns."""
        rows = self.rows.iloc[list(positions)].assign(**columns)
        numbers = [self.sheet_rows[position] for position in positions] if self.sheet else []
        return replace(self, rows=_labelled(rows, numbers), sheet_rows=numbers)

    def assayed(self, targets: Sequence[str]) -> Self:
        """The rows that can serve as standards. The photos of one row are of one `sample`."""
        usable = self.assays(targets).notna().any(axis=1)
        if self.matched_by:
            usable &= self.rows["photo"].notna()
        if not usable.any():
            raise ValueError(f"no photo has an assay of {' or '.join(targets)}")
        table = self.take(np.flatnonzero(usable).tolist())
        if not self.matched_by:
            return table
        by_row = pd.Series([f"row {number}" for number in table.sheet_rows], table.rows.index)
        samples = table.rows.get("sample", by_row).astype(object).fillna(by_row)
        return replace(table, rows=table.rows.assign(sample=samples))

    def with_rack(self, box: Box | Mapping[str, Box] | None) -> Self:
        """A row for each named box in each photo, unless the sheet says which box a row is."""
        if not isinstance(box, Mapping) or "box" in self.rows or {*BOX_COLUMNS} <= {*self.rows}:
            return self
        positions = [position for position in range(len(self.rows)) for _ in box]
        return self.take(positions, box=list(box) * len(self.rows))


def read_photos(sheet_path: str, given: PhotoParameters, numeric: Sequence[str] = ()) -> PhotoTable:
    """Read the sheet, if there is one, and find each row's photos.

    Without `given.photos`, its `photo` column holds paths. If it has no such column, its own
    folder is searched.
    """
    if not sheet_path:
        return of_files(given.photos)
    sheet = read_sheet(sheet_path, numeric, columns=given.columns, encoding=given.encoding)
    rows = sheet.values.drop(columns=name_column(list(sheet.values)) or [])
    if header := name_column(list(sheet.written)):
        rows["box"] = sheet.written[header].str.strip().replace("", None)
    numbers = list(rows.index)
    table = PhotoTable(rows, sheet, numbers)
    if "photo" in rows and not given.photos:
        return table.take(range(len(rows)))
    with naming(sheet_path):
        if given.photos:
            return _matched(table, sheet, list_photos(given.photos), numeric)
        with suppress(ValueError):
            return _matched(table, sheet, list_photos(split_sheet(sheet_path)[0].parent), numeric)
        raise ValueError(
            "there is no column photo; add one with each photo's path, or name their folder, as "
            f"in {given.how('photos', 'my-photos')}"
        )


def target_names(text: str, sheet_path: str, given: PhotoParameters) -> list[str]:
    """The columns that a text lists. A comma may also be part of a header, such as "Nd, g/L"."""
    pieces = re.split("[,，]", text)
    if len(pieces) > 1:
        sheet = read_sheet(sheet_path, columns=given.columns, encoding=given.encoding)
        headers = {key(header) for header in sheet.written}
    else:
        headers = set()
    names = []
    while pieces:
        lengths = (n for n in range(len(pieces), 1, -1) if key("".join(pieces[:n])) in headers)
        length = next(lengths, 1)
        names.append(",".join(pieces[:length]).strip())
        pieces = pieces[length:]
    return list(dict.fromkeys(filter(None, names)))


def of_files(path: str) -> PhotoTable:
    """A row for each photo in a folder, or for one photo."""
    rows = pd.DataFrame({"photo": [str(file) for file in list_photos(path)]})
    return PhotoTable(_labelled(rows, []))


def origins(table: PhotoTable, pattern: str) -> pd.DataFrame:
    """The `time`, `stage` and `phase` of each row, as far as the sheet lacks those columns.

    A time is the photo's EXIF time or else its name's, unless `pattern` says where the name has
    it. A box's name says more than its photo's. A column that nothing fills is left out.
    """
    paths = table.rows["photo"].fillna("")
    by_photo = {path: read_name(Path(path).stem, pattern) for path in paths.unique()}
    box_names = table.rows["box"].fillna("") if "box" in table.rows else []
    by_pattern = [*by_photo.values(), *(read_name(name, pattern) for name in set(box_names))]
    if pattern and set(by_pattern) == {Origin()}:
        raise ValueError(f"the pattern {pattern} fits no name, such as {table.names.iloc[0]}")
    if "time" not in table.rows:
        for path, origin in by_photo.items():
            if not (pattern and origin.time):
                by_photo[path] = replace(origin, time=_exif_time(path) or origin.time)
    found = pd.DataFrame([by_photo[path] for path in paths], table.rows.index)
    if "box" in table.rows:
        by_box = [_box_origin(name, pattern) for name in box_names]
        named = pd.DataFrame(by_box, table.rows.index)
        found = named.where(named.notna(), found)
    found = found[["time", "stage", "phase"]].astype({"stage": "Int64", "time": "datetime64[s]"})
    return found.drop(columns=list(table.rows), errors="ignore").dropna(axis=1, how="all")


def listed(names: Iterable[object]) -> str:
    """The first few of some names, for a sentence."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - NAMES_LISTED:,} more" if len(texts) > NAMES_LISTED else ""
    return ", ".join(texts[:NAMES_LISTED]) + more


def _matched(
    table: PhotoTable, sheet: Sheet, files: list[Path], numeric: Sequence[str]
) -> PhotoTable:
    """A row for each photo of each of the sheet's rows. A row with no photo stays, blank."""
    header, photos_of = _best_column(sheet.written.drop(columns=list(numeric)), files)
    pairs = [
        (position, file and str(file))
        for position, name in enumerate(_cleaned(sheet.written[header]))
        for file in photos_of.get(name, [None])
    ]
    positions, paths = zip(*pairs, strict=True)
    found = table.take(positions, photo=paths)
    claimed = set(paths)
    strays = [file.name for file in files if str(file) not in claimed]
    return replace(found, matched_by=header, strays=strays)


def _best_column(cells: pd.DataFrame, files: list[Path]) -> tuple[str, dict[str, list[Path]]]:
    """The column that names the files: `photo`, `sample`, or else the only one that does."""
    for header in cells.filter(["photo", "sample"]):
        if photos_of := match_names(_cleaned(cells[header]), files):
            return header, photos_of
    fitting = {}
    for header in cells.columns.difference(["photo", "sample", "time", *BOX_COLUMNS], sort=False):
        with suppress(ValueError):
            names = _cleaned(cells[header])
            photos_of = match_names(names, files)
            # A column of other numbers fits a few files by chance.
            if len(photos_of) > len(cells) / 2:
                fitting[header] = photos_of
    if len(fitting) == 1:
        return fitting.popitem()
    if fitting:
        raise ValueError(
            f"the columns {' and '.join(fitting)} each fit the photos' names; rename the right "
            "one sample"
        )
    raise ValueError(
        f"no column names the photos, such as {files[0].name}; add a column photo with each "
        "file's name, or a column sample with the start of it"
    )


def _cleaned(cells: pd.Series) -> list[str]:
    return [cell.strip().strip('"').replace("\\", "/") for cell in cells.fillna("").astype(str)]


def _names(rows: pd.DataFrame) -> list[str]:
    files = [Path(path).name if isinstance(path, str) else "no photo" for path in rows["photo"]]
    boxes = rows["box"].fillna("") if "box" in rows else [""] * len(rows)
    return [f"{file}, {box}" if box else file for file, box in zip(files, boxes, strict=True)]


def _labelled(rows: pd.DataFrame, sheet_rows: list[int]) -> pd.DataFrame:
    """Label the rows so that a model's message, "row 14 (S1.jpg): …", names the photo too."""
    names = _names(rows)
    if sheet_rows:
        names = [f"{number} ({name})" for number, name in zip(sheet_rows, names, strict=True)]
    return rows.set_axis(names)


def _exif_time(path: str) -> pd.Timestamp | None:
    with suppress(PhotoError):  # the model says what is wrong with the file
        time = time_taken(path)
        return None if pd.isna(time) else time
    return None


def _box_origin(name: str, pattern: str) -> Origin:
    origin = read_name(name, pattern)
    return read_name(name) if origin == Origin() else origin

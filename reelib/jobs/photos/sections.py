"""The parts of a report that every job on photos has."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reelib.display import readable
from reelib.jobs import validation
from reelib.jobs.photos.options import PhotoParameters
from reelib.jobs.photos.scores import Score
from reelib.jobs.photos.table import PhotoTable, listed
from reelib.jobs.report import Report
from reelib.photo import drawing
from reelib.photo.decoding import BOX_COLUMNS
from reelib.photo.refusals import NeedsBox
from reelib.photo.sensor import ColorSensor

MAX_PICTURES = 500  # about 4 MB of report

Pictures = dict[str, np.ndarray]  # by row


@contextmanager
def asking_for_boxes(table: PhotoTable, given: PhotoParameters) -> Iterator[None]:
    """When a model needs a box, say how this user gives one."""
    try:
        yield
    except NeedsBox as error:
        first = Path(table.rows["photo"].dropna().iloc[0])
        shown = first.relative_to(Path.cwd()) if first.is_relative_to(Path.cwd()) else first
        cause = str(error).replace(str(first), first.name).rstrip(".")
        raise ValueError(
            f'{cause}. To draw boxes, run reelib.photo.draw_boxes("{shown.as_posix()}") in '
            f"JupyterLab, and give {given.how('boxes', 'boxes.csv')}. One box for all photos can "
            f"also be typed, as in {given.how('box', '365,300,28,90')}"
        ) from None


def show_matching(table: PhotoTable, report: Report[Any]) -> None:
    """Say how a sheet was matched to a folder, and what was left over on each side."""
    if not table.matched_by:
        return
    found = table.rows["photo"].notna()
    report.say(
        f"{table.rows['photo'].nunique():,} photos were matched to the sheet by its column "
        f"{table.matched_by}. Check the pairs under the pictures."
    )
    if not found.all():
        rows = zip(table.sheet_rows, table.matched_names, found, strict=True)
        named = [f"{row} ({name})" if name else row for row, name, has in rows if not has]
        report.warn(f"Rows of the sheet with no photo: {listed(named)}.")
    if table.strays:
        report.warn(f"Photos with no row in the sheet, not used: {listed(table.strays)}.")


def take_pictures(model: Any, X: pd.DataFrame, doubted: Collection[str]) -> Pictures:
    """Outline what the model measures. Of too many rows, the `doubted` ones come first.

    Call it while the photos are still remembered, since decoding them is most of a job's time.
    """
    chosen = np.argsort(~X.index.isin(doubted), kind="stable")[:MAX_PICTURES]
    shown = X.iloc[np.sort(chosen)]
    drawn, _ = drawing.pictures(shown, model if isinstance(model, ColorSensor) else None)
    return {
        row: picture for row, picture in zip(shown.index, drawn, strict=True) if picture is not None
    }


def show_pictures(
    model: Any,
    pictures: Pictures,
    table: PhotoTable,
    answers: pd.DataFrame,
    assays: pd.DataFrame,
    report: Report[Any],
    caption: str,
) -> None:
    """Show each photo with its name, the region measured, its readings, assays and note."""
    report.section("What was measured")
    is_sensor = isinstance(model, ColorSensor)
    if is_sensor:
        report.say(model.method_)
    if len(table.rows) > MAX_PICTURES:
        caption += f" Of {len(table.rows):,}, {len(pictures)} are shown, chosen with notes first."
    answers, names, matched = answers.reindex(table.rows.index), table.names, table.matched_names
    tiles = []
    for row, picture in pictures.items():
        pair = [f"{table.matched_by}: {matched[row]}"] if table.matched_by else []
        readings = _reading_lines(answers.loc[row], assays.loc[row], model.outputs_)
        tiles.append((picture, [names[row], *pair, *readings]))
    legend = "Orange marks the sample's pixels that were measured"
    legend += ", and blue the light that they were compared with." if is_sensor else "."
    if tiles:
        report.gallery(tiles, f"{legend} {caption}")


def show_columns(table: PhotoTable, used: Collection[str], report: Report[Any]) -> None:
    """Show how the sheet's columns were read."""
    if table.sheet:
        known = {"photo", "box", "sample", "time", *BOX_COLUMNS, table.matched_by, *used}
        unused = [name for name in table.rows if name not in known]
        report.columns(table.sheet.account, unused=unused)


def draw_readings(score: Score, table: PhotoTable) -> None:
    """Draw the readings against their assays, and their errors in the order of the sheet."""
    rows = pd.Series(table.sheet_rows, table.rows.index)[score.read.index]
    assayed, read = (values.set_axis(rows).to_frame(0) for values in (score.assayed, score.read))
    validation.draw(assayed, read, score.target)


def with_range(answer: pd.Series, target: str) -> str:
    """A reading and its interval, such as "53.6 (53.1 to 54.1)"."""
    text = readable(answer[f"{target}_predicted"])
    if f"{target}_low" not in answer or pd.isna(answer[f"{target}_low"]):
        return text
    return f"{text} ({readable(answer[f'{target}_low'])} to {readable(answer[f'{target}_high'])})"


def _reading_lines(answer: pd.Series, assayed: pd.Series, targets: Sequence[str]) -> list[str]:
    lines = []
    for target in targets:
        parts = []
        if pd.notna(answer.get(f"{target}_predicted")):
            parts.append(f"read {readable(answer[f'{target}_predicted'])}")
        if pd.notna(assayed.get(target)):
            parts.append(f"assay {readable(assayed[target])}")
        if parts:
            lines.append(f"{target}: {', '.join(parts)}")
    note = answer["note"]
    if isinstance(note, str) and note:
        lines.append(note.partition(";")[0])  # the cause; the cure is in a table
    return lines

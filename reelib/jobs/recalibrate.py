"""The `recalibrate` job: mend a sensor after a change of lamp or camera, from a few standards."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from reelib.display import readable
from reelib.io.model_files import load
from reelib.jobs import parameters
from reelib.jobs.photos import options, scores, sections
from reelib.jobs.photos.table import PhotoTable, listed, read_photos, target_names
from reelib.jobs.report import Report
from reelib.metrics import rmse
from reelib.photo import ColorSensor, VirtualBench
from reelib.photo.decoding import Box, remembering

MOST_FOLDS = 10


@dataclass(frozen=True, kw_only=True)
class Parameters(parameters.JobParameters):
    """What `recalibrate` takes."""

    job = "recalibrate"
    writes = {"model.reelib": "The mended sensor, for the predict job. The old one is unchanged."}

    model: str = parameters.file("a sensor from fit-photos", needed=True, sample="model.reelib")
    standards: str = parameters.file(
        "the assay sheet of photos under the new light", needed=True, sample="standards.csv"
    )
    photos: str = parameters.file("the photos' folder, if the sheet lacks paths", folders=True)
    target: str = parameters.text("the columns of assays, if not named as they were in the fit")
    box: Box | None = options.box()
    reference: Box | None = options.reference()
    boxes: str = options.boxes()
    limit: tuple[str, ...] = options.limit()
    columns: dict[str, str] | str | None = parameters.column_map()
    encoding: str | None = parameters.file_encoding()


@dataclass(frozen=True)
class NewStandards:
    """The `old` sensor, with any new boxes, and the photos under the new light.

    `assays` has the sensor's own names for the sheet's `headers`.
    """

    old: ColorSensor
    table: PhotoTable
    X: pd.DataFrame
    assays: pd.DataFrame
    headers: list[str]
    limits: dict[str, options.Limit]


@dataclass(frozen=True)
class Mended:
    """The new sensor, and each standard's reading by a sensor mended without it."""

    sensor: ColorSensor
    held_out: scores.HeldOutReadings
    pictures: sections.Pictures


def example(report: Report[Parameters]) -> Parameters:
    """Write a sensor fitted in daylight, and five standards under a white LED."""
    samples = pd.DataFrame({"nd_percent": np.linspace(5, 99, 40)})
    before = VirtualBench().photograph(samples, report.example("daylight"))
    model = report.example("model.reelib", ColorSensor().fit(before, before[["nd_percent"]]))
    samples = pd.DataFrame({"nd_percent": [5, 30, 55, 80, 99]})
    after = VirtualBench(lamp="LED-B3", exposure=0.5).photograph(samples, report.example("led"))
    after["photo"] = [f"led/{Path(path).name}" for path in after["photo"]]
    return report.use_example(model=model, standards=report.example("standards.csv", after))


def read_standards(given: Parameters, report: Report[Parameters]) -> NewStandards:
    """Open the sensor, read the sheet, and find each row's photos."""
    old = load(given.model)
    if not isinstance(old, ColorSensor):
        raise ValueError(
            f"{Path(given.model).name} holds a {type(old).__name__}; only a sensor can be mended"
        )
    old = options.with_boxes(old, options.given_boxes(given))
    headers = target_names(given.target, given.standards, given) or old.outputs_
    if len(headers) != len(old.outputs_):
        raise ValueError(f"target: name a column for each of {', '.join(old.outputs_)}, in order")
    limits = options.limits_by_target(given.limit, old.outputs_)
    table = read_photos(given.standards, given, headers)
    report.section("")
    sections.show_matching(table, report)
    with report.about(given.standards):
        table = table.assayed(headers)
        X = table.inputs(old.box, also=["sample", "box"])
    assays = table.assays(headers)
    # The order of `target` says which is which, unless the sensor's own names do.
    assays = assays[old.outputs_] if {*headers} == {*old.outputs_} else assays
    return NewStandards(old, table, X, assays.set_axis(old.outputs_, axis=1), headers, limits)


@remembering()
def mend(standards: NewStandards, given: Parameters, report: Report[Parameters]) -> Mended:
    """Mend the sensor with every standard, and again without each in turn."""
    X, assays = standards.X, standards.assays
    report.progress(f"Recalibrating on {len(X):,} standards")
    with (
        report.about(given.standards),
        sections.asking_for_boxes(standards.table, given),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", ".*left out")  # the report lists them itself
        sensor = standards.old.recalibrate(X, assays)
    kept = ~X.index.isin(sensor.left_out_["row"])
    folds = pd.factorize(scores.samples(X[kept])["sample"])[0] % MOST_FOLDS
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]
    recalibrate = standards.old.recalibrate
    held_out = scores.hold_out(recalibrate, X[kept], assays[kept], splits, report.progress)
    return Mended(sensor, held_out, sections.take_pictures(sensor, X, X.index[~kept]))


def show_change(
    standards: NewStandards, mended: Mended, given: Parameters, report: Report[Parameters]
) -> None:
    """Give the answer, and each standard's reading before and after."""
    report.section("Before and after")
    before = scores.forced_answers(standards.old, standards.X)
    after = scores.forced_answers(mended.sensor, standards.X)
    held_out = mended.held_out.readings(list(standards.assays)).reindex(standards.X.index)
    left_out = mended.sensor.left_out_.drop_duplicates("row").set_index("row")["reason"]
    notes = left_out.reindex(after.index).fillna(after["note"])
    n_refused = int((before["note"] != "").sum())
    sentences = []
    for target, limit in standards.limits.items():
        score = scores.Score.of(standards.assays[target], held_out[target], limit)
        sentences.append(_comparison(score, before[f"{target}_predicted"], n_refused))
        readings = {
            "row": standards.X.index,
            "assay": standards.assays[target],
            "old sensor": before[f"{target}_predicted"],
            "mended": after[f"{target}_predicted"],
            "mended without it": held_out[target],
        }
        readings |= {"note": notes} if (notes != "").any() else {}
        caption = f"Each standard's {target}. The old sensor answers here even if it would refuse."
        report.table(pd.DataFrame(readings), caption, most=len(notes))
    if len(left_out):
        sentences.append(f"Check the standards left out: row {listed(left_out.index)}.")
    is_tested = held_out.notna().any(axis=None)
    harsh = "The test is harsh on the lowest and highest standards, which the others do not span."
    whose = scores.whose_limit(given.is_stated("limit"), given.how("limit", "0.5"))
    report.answer(" ".join(sentences), *([harsh, whose] if is_tested else []))


def show_photos(standards: NewStandards, mended: Mended, report: Report[Parameters]) -> None:
    """Show what was measured in each photo, and how the sheet was read."""
    caption = "Each reading is by a sensor that was mended without that standard."
    answers = mended.held_out.answers
    sections.show_pictures(
        mended.sensor, mended.pictures, standards.table, answers, standards.assays, report, caption
    )
    sections.show_columns(standards.table, standards.headers, report)


def _comparison(score: scores.Score, before: pd.Series, n_refused: int) -> str:
    if score.read.empty:
        return (
            f"The sensor is mended, but untested on {score.target}: a test needs four or more "
            "standards."
        )
    old = rmse(score.assayed, before[score.read.index])
    text = (
        f"On standards that it did not see, the mended sensor reads {score.target} with an RMSE of "
        f"{readable(score.rmse, 3)}, in that column's unit."
    )
    if n_refused:
        forced = f"; made to answer, its RMSE is {readable(old, 3)}" if np.isfinite(old) else ""
        text += f" The old one refuses {n_refused} of the {len(before)} photos{forced}."
    elif np.isfinite(old):
        text += f" The old one's is {readable(old, 3)}"
        text += ", so mending has not helped." if old <= score.rmse else "."
    return f"{text} {score.verdict()}"

"""The `fit-photos` job: calibrate a model on assayed photos, and test it on some it did not see."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from reelib import outliers, photo
from reelib.display import readable
from reelib.jobs import parameters, validation
from reelib.jobs.photos import options, scores, sections
from reelib.jobs.photos.table import PhotoTable, listed, read_photos, target_names
from reelib.jobs.report import Report
from reelib.metrics import errors, rmse
from reelib.photo.decoding import Box, remembering

# Up to this many samples, a sensor is tested on each in turn, so that its copies lack only one.
LEAVE_ONE_OUT_SAMPLES = 12
# A model that leaves this much of the error of always giving the average has learned little.
USEFUL_ERROR_RATIO = 0.7
# Readings held at a natural limit can miss by nothing, so the usual scatter is taken to be at
# least this share of the assays' range.
LEAST_SCATTER = 0.001
FAR_FROM_ASSAY = "the reading is far from the assay; check the assay, and that the photo is its own"


@dataclass(frozen=True, kw_only=True)
class Parameters(parameters.JobParameters):
    """What `fit-photos` takes."""

    job = "fit-photos"
    writes = {
        "model.reelib": "The fitted model, for the predict and recalibrate jobs.",
        "validation.csv": "Each standard's assays, and its readings by a copy fitted without it.",
    }

    train: str = parameters.file("the assay sheet", needed=True, sample="assays.csv")
    photos: str = parameters.file("the photos' folder, if the sheet lacks paths", folders=True)
    target: str = parameters.text(
        "the columns of assays, with commas between", needed=True, sample="nd_percent"
    )
    box: Box | None = options.box()
    reference: Box | None = options.reference()
    boxes: str = options.boxes()
    limit: tuple[str, ...] = options.limit()
    model: str = parameters.choice(
        "ColorSensor, or the paper's network", ("sensor", "mrab-cnn"), "sensor"
    )
    folds: int = parameters.whole("the number of validation fits", 5, least=2)
    epochs: int = parameters.whole("for mrab-cnn, the passes over the photos", 350, least=1)
    columns: dict[str, str] | str | None = parameters.column_map()
    encoding: str | None = parameters.file_encoding()


@dataclass(frozen=True)
class AssayedPhotos:
    """The assayed photos: `X` as the unfitted `model` takes them, and their `assays`."""

    table: PhotoTable
    model: Any
    X: pd.DataFrame
    assays: pd.DataFrame
    limits: dict[str, options.Limit]


@dataclass(frozen=True)
class FittedSensor:
    """The model fitted to all the standards, and what its copies made of those they did not see.

    `doubts` has a `row`, `target` and `reason` for each assay to check, and says whether the model
    `left_out` that assay. `used` is the assays that it did not leave out.
    """

    model: Any
    used: pd.DataFrame
    held_out: scores.HeldOutReadings
    method: str
    doubts: pd.DataFrame
    pictures: sections.Pictures


def example(report: Report[Parameters]) -> Parameters:
    """Write a folder of 40 photos from the virtual bench, and a sheet of their assays."""
    nd_percent = 100 / (1 + np.exp(-np.linspace(-3, 5, 40)))
    folder = report.example("photos")
    taken = photo.VirtualBench().photograph(pd.DataFrame({"nd_percent": nd_percent}), folder)
    names = [f"S{number}" for number in range(1, len(taken) + 1)]
    for path, name in zip(map(Path, taken["photo"]), names, strict=True):
        path.replace(path.with_stem(name))
    assays = nd_percent + np.random.default_rng(0).normal(0, 0.1, len(taken))
    sheet = pd.DataFrame({"sample": names, "nd_percent": assays.round(2)})
    train = report.example("assays.csv", sheet)
    return report.use_example(train=train, photos=folder, target="nd_percent")


def read_standards(given: Parameters, report: Report[Parameters]) -> AssayedPhotos:
    """Read the sheet, find each row's photos, and place the boxes."""
    is_sensor = given.model == "sensor"
    targets = target_names(given.target, given.train, given)
    limits, boxes = options.limits_by_target(given.limit, targets), options.given_boxes(given)
    if not is_sensor and (len(targets) > 1 or boxes.reference):
        raise ValueError("mrab-cnn reads one target, with no reference; the sensor can do both")
    table = read_photos(given.train, given, targets)
    if not is_sensor and "stage" in table.rows:
        table = read_photos(given.train, given, [*targets, "stage"])
    report.section("")
    sections.show_matching(table, report)
    if is_sensor:
        model: Any = photo.ColorSensor(box=boxes.box, reference=boxes.reference)
    else:
        model = photo.MRABCNN(epochs=given.epochs)
    with report.about(given.train):
        table = table.assayed(targets)
        X = table.inputs(boxes.box, also=["sample", "box"] if is_sensor else ["stage"])
        return AssayedPhotos(table, model, X, table.assays(targets), limits)


@remembering()
def fit(standards: AssayedPhotos, given: Parameters, report: Report[Parameters]) -> FittedSensor:
    """Fit the model to every standard. Then test it, by copies that each lack some samples."""
    X, assays = standards.X, standards.assays
    report.progress(f"Fitting to {len(X):,} standards")
    with report.about(given.train), sections.asking_for_boxes(standards.table, given):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*left out")  # the report lists them itself
            model = clone(standards.model).fit(X, assays)
        left_out = model.left_out_ if given.model == "sensor" else _refused(model, X)
        used = assays.copy()
        for row, target in zip(left_out["row"], left_out["target"], strict=True):
            used.loc[row, target or slice(None)] = np.nan
        kept = used.notna().any(axis=1)
        splits, method = _splits(standards.table.rows[kept], given)
        held_out = scores.hold_out(
            lambda X, y: clone(standards.model).fit(X, y),
            X[kept],
            used[kept],
            splits,
            report.progress,
        )
    misses = held_out.readings(list(used)).reindex(used.index) - used
    doubts = pd.concat(
        [left_out.assign(left_out=True), _far_from_assay(misses, used)], ignore_index=True
    )
    pictures = sections.take_pictures(model, X, doubts["row"])
    return FittedSensor(model, used, held_out, method, doubts, pictures)


def show_accuracy(
    standards: AssayedPhotos, fitted: FittedSensor, given: Parameters, report: Report[Parameters]
) -> None:
    """Give the answer, and the held-out errors behind it."""
    report.section("How good it is")
    readings = fitted.held_out.readings(list(fitted.used))
    found = [
        scores.Score.of(fitted.used[target], readings[target], limit)
        for target, limit in standards.limits.items()
    ]
    tested = [score for score in found if len(score.read)]
    sentences = [_accuracy(score, fitted) for score in found]
    forgets_boxes = given.model != "sensor" and "width" in standards.X
    whose = scores.whose_limit(given.is_stated("limit"), given.how("limit", "0.5"))
    report.answer(
        " ".join([*sentences, _doubts_sentence(fitted.doubts)]).strip(),
        _conditions(fitted) if tested else "",
        whose if tested else "",
        "The network does not keep its boxes; give them to predict too." if forgets_boxes else "",
    )
    if not tested:
        report.say("A test needs at least one more sample than a fit does.")
        return
    report.table(
        pd.DataFrame([_summary(score, fitted.held_out) for score in tested]),
        f"Errors {fitted.method}. R² is the share of the assays' variance that is explained.",
        digits=3,
    )
    by_range = pd.concat([score.by_range() for score in tested])
    report.table(by_range, "Errors in each third of the range.", digits=3, most=len(by_range))
    for score in tested:
        sections.draw_readings(score, standards.table)
        report.figure(
            f"Held-out readings of {score.target}. A trend along the rows points to a drifting "
            "lamp.",
            "Readings against assays beside the line on which they agree, and each row's error.",
        )


def show_doubts(standards: AssayedPhotos, fitted: FittedSensor, report: Report[Parameters]) -> None:
    """List the standards that the headline says to check."""
    report.section("Standards to check")
    if fitted.doubts.empty:
        report.say("None was left out, and none misses by over five times the usual scatter.")
        return
    readings = fitted.held_out.readings(list(fitted.used)).reindex(standards.X.index)
    unread = readings.isna().any(axis=1)
    own = scores.forced_answers(fitted.model, standards.X[unread]) if unread.any() else None
    rows = []
    for doubt in fitted.doubts.itertuples():
        target = doubt.target or standards.assays.loc[doubt.row].first_valid_index()
        read = readings.loc[doubt.row, target]
        if pd.isna(read) and own is not None:
            read = own.loc[doubt.row, f"{target}_predicted"]
        row = {
            "row": doubt.row,
            "target": doubt.target or "all",
            "assay": standards.assays.loc[doubt.row, target],
            "read": read,
            "in the fit": "no" if doubt.left_out else "yes",
            "why": doubt.reason,
        }
        rows.append(row)
    caption = (
        "Correct these and fit again. At an end of the range, a miss may only mean that more "
        "standards are needed there."
    )
    report.table(pd.DataFrame(rows), caption, most=len(rows))


def show_photos(standards: AssayedPhotos, fitted: FittedSensor, report: Report[Parameters]) -> None:
    """Show what was measured in each photo, and how the sheet was read."""
    answers = _answers(standards, fitted)
    caption = "Each reading is by a copy of the model that did not see that sample."
    sections.show_pictures(
        fitted.model, fitted.pictures, standards.table, answers, standards.assays, report, caption
    )
    sections.show_columns(standards.table, [*standards.X, *standards.assays], report)


def results(standards: AssayedPhotos, fitted: FittedSensor) -> dict[str, Any]:
    """The files to write."""
    table = standards.table
    rows = pd.DataFrame({"row": table.sheet_rows, "photo": table.file_names})
    checked = pd.concat(
        [rows, table.rows.filter(["box"]), standards.assays, _answers(standards, fitted)], axis=1
    )
    return {"model.reelib": fitted.model, "validation.csv": checked}


def _refused(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    """A network's own standards that it refuses, in the form of a sensor's `left_out_`."""
    notes = pd.DataFrame({"row": X.index, "target": "", "reason": model.check(X)})
    return notes[notes["reason"] != ""]


def _splits(rows: pd.DataFrame, given: Parameters) -> tuple[list[Any], str]:
    """The rows to fit and to test in each fold, and the words for how they were chosen."""
    samples = scores.samples(rows)
    is_few = samples["sample"].nunique() <= LEAVE_ONE_OUT_SAMPLES and given.model == "sensor"
    folds = LEAVE_ONE_OUT_SAMPLES if is_few and not given.is_stated("folds") else given.folds
    if "time" in rows and not is_few:
        splits = validation.splits(samples.assign(time=rows["time"]), folds)
        return splits, "on the later half of the samples, each read from those before it"
    splits = validation.splits(samples, folds)
    return splits, f"by {len(splits)}-fold cross-validation, with a sample's photos kept together"


def _far_from_assay(misses: pd.DataFrame, assays: pd.DataFrame) -> pd.DataFrame:
    tested = misses.dropna(axis=1, how="all")
    least_scale = LEAST_SCATTER * (assays.max() - assays.min())[tested.columns].to_numpy()
    far = outliers.robust_outliers(tested, least_scale) if tested.size else np.zeros((0, 0))
    rows, columns = np.nonzero(far)
    found = {"row": tested.index[rows], "target": tested.columns[columns]}
    return pd.DataFrame(found).assign(reason=FAR_FROM_ASSAY, left_out=False)


def _answers(standards: AssayedPhotos, fitted: FittedSensor) -> pd.DataFrame:
    """The held-out readings in the standards' order, each with any reason to check it."""
    answers = fitted.held_out.answers.reindex(standards.X.index)
    reasons = fitted.doubts.drop_duplicates("row").set_index("row")["reason"]
    return answers.assign(note=reasons.reindex(answers.index).fillna(answers["note"]).fillna(""))


def _accuracy(score: scores.Score, fitted: FittedSensor) -> str:
    if score.read.empty:
        return f"The model is fitted, but untested on {score.target}: there are too few standards."
    by_average = rmse(score.assayed, fitted.held_out.average.loc[score.read.index, score.target])
    if score.rmse >= USEFUL_ERROR_RATIO * by_average:
        return (
            f"Do not use this model for {score.target}: its RMSE of {readable(score.rmse, 3)} is "
            f"little or no better than the {readable(by_average, 3)} of always giving the average "
            "assay. Check in the pictures that it measures the sample."
        )
    error = readable(score.rmse, 3)
    return f"The model reads {score.target} with an RMSE of {error}. {score.verdict()}"


def _doubts_sentence(doubts: pd.DataFrame) -> str:
    sentences = []
    for is_left_out, fate in (
        (True, "left out, and not scored"),
        (False, "far from their assays, and scored with the rest"),
    ):
        rows = doubts.loc[doubts["left_out"] == is_left_out, "row"].unique()
        if len(rows):
            sentences.append(f"Check the standards {fate}: row {listed(rows)}.")
    return " ".join(sentences)


def _conditions(fitted: FittedSensor) -> str:
    notes, n_used = fitted.held_out.answers["note"], fitted.used.notna().any(axis=1).sum()
    ranges = [
        f"{target} from {readable(assays.min())} to {readable(assays.max())}"
        for target, assays in fitted.used.items()
    ]
    tested = "All" if len(notes) == n_used else f"{len(notes):,} of the"
    text = (
        "RMSE is the root-mean-square error, in the unit of the assays, on samples that the model "
        f"did not see. {tested} {n_used:,} standards in the fit were tested so. The result holds "
        f"with this camera, light and vessel, for {'; '.join(ranges)}."
    )
    if refused := (notes != "").sum():
        text += f" In use, {refused:,} would have been refused; the score counts every one."
    return text


def _summary(score: scores.Score, held_out: scores.HeldOutReadings) -> dict[str, Any]:
    rows, target = score.read.index, score.target
    summary = {
        "target": target,
        "RMSE": score.rmse,
        "RMSE of the average assay": rmse(score.assayed, held_out.average.loc[rows, target]),
        "R²": errors(score.assayed, score.read)["R2"].item(),
    }
    if f"{target}_low" in held_out.answers:
        low, high = (held_out.answers.loc[rows, f"{target}_{end}"] for end in ("low", "high"))
        summary["inside the 90 % range"] = (
            f"{score.assayed.between(low, high).sum()} of {len(rows)}"
        )
    return summary

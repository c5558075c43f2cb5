"""`predict` with a model of photos."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from reelib.display import readable, span
from reelib.io.columns import key
from reelib.io.elements import symbols
from reelib.io.photo_readings import DEFAULT_COVERAGE
from reelib.jobs.photos import options, sections
from reelib.jobs.photos.table import PhotoTable, listed, of_files, origins, read_photos
from reelib.jobs.predict.given import Parameters
from reelib.jobs.report import Report
from reelib.metrics import rmse
from reelib.photo.decoding import remembering
from reelib.photo.sensor import ColorSensor

ROWS_SHOWN = 200
READINGS_IN_ANSWER = 8


@dataclass(frozen=True)
class PhotoPredictions:
    """The `answers` for each row of `photos`, and the `origins` that names and EXIF gave."""

    model: Any
    photos: PhotoTable
    pictures: sections.Pictures
    origins: pd.DataFrame
    answers: pd.DataFrame
    coverage: float

    def show_answers(self, report: Report[Parameters]) -> None:
        """Give the answer, the readings and the refusals."""
        notes, names, assays = self.answers["note"], self.photos.names, self._assays()
        read, refused = self.answers[notes == ""], notes[notes != ""]
        text = f"Read {len(read):,} of {len(notes):,} samples. {self._summary(read)}".strip()
        if len(refused):
            text += f" Refused: {listed(names[refused.index])}."
            text += f" Cause: {refused.iloc[0]}." if refused.nunique() == 1 else ""
        conditions = [self._range_sentence(), self._against(assays), self._for_track(report.given)]
        report.answer(text, *(conditions if len(read) else []))

        if len(read):
            report.section("The readings")
            shown = pd.concat([names.rename("photo"), self._where()], axis=1).loc[read.index]
            for target in self.model.outputs_:
                shown[target] = read.apply(sections.with_range, axis=1, target=target)
                if target in assays:
                    shown[f"assay of {target}"] = assays[target]
            report.table(shown, "Readings, in the unit of the standards' assays.", most=ROWS_SHOWN)
        if len(refused):
            report.section("Refused photos")
            causes = [
                {"photos": listed(names[rows.index]), "cause and cure": note}
                for note, rows in refused.groupby(refused, sort=False)
            ]
            report.table(pd.DataFrame(causes), "The photos with no reading.", most=ROWS_SHOWN)

    def show_inputs(self, report: Report[Parameters]) -> None:
        """Show what was measured in each photo, and how the sheet was read."""
        assays, caption = self._assays(), "A wrong region gives a wrong reading."
        sections.show_pictures(
            self.model, self.pictures, self.photos, self.answers, assays, report, caption
        )
        compared = [name for name in self.photos.rows if key(name) in map(key, assays)]
        sections.show_columns(self.photos, ["stage", "phase", "among", *compared], report)

    def table(self) -> pd.DataFrame:
        """The sheet's rows or the photos' names, where and when each was taken, and the answers."""
        photos, sheet = self.photos, self.photos.sheet
        added = self.origins.copy()
        if "box" in photos.rows and not photos.sheet_names_boxes:
            added.insert(0, "box", photos.rows["box"])
        if not sheet or photos.matched_by:
            added.insert(0, "photo", photos.file_names)
        if self.coverage != DEFAULT_COVERAGE:
            added["coverage"] = self.coverage
        results = added.join(self.answers)
        return sheet.beside(results.set_axis(photos.sheet_rows)) if sheet else results

    def _assays(self) -> pd.DataFrame:
        """Any assays that the sheet holds under the targets' names."""
        assays, headers = {}, {key(name): name for name in self.photos.rows}
        for target in self.model.outputs_:
            with suppress(KeyError, ValueError):  # they are only shown, so text is no fault
                assays[target] = self.photos.assays([headers[key(target)]]).iloc[:, 0]
        return pd.DataFrame(assays, self.answers.index)

    def _where(self) -> pd.DataFrame:
        known = self.photos.rows.join(self.origins).filter(["time", "stage", "phase"])
        return known.astype(object).map(lambda cell: "" if pd.isna(cell) else str(cell))

    def _summary(self, read: pd.DataFrame) -> str:
        """The reading if there is one, each stage's if they are few, and else their span."""
        stages = self._where().reindex(columns=["stage"], fill_value="")["stage"][read.index]
        is_few = len(read) * len(self.model.outputs_) <= READINGS_IN_ANSWER
        by_stage = is_few and stages.is_unique and (stages != "").all()
        sentences = []
        for target in self.model.outputs_ if len(read) else []:
            readings = read[f"{target}_predicted"]
            if len(read) == 1:
                text = sections.with_range(read.iloc[0], target)
            elif by_stage:
                text = ", ".join(readings.map(readable) + " at stage " + stages)
            else:
                text = span([readable(readings.min()), readable(readings.max())])
            sentences.append(f"{target} is {text}.")
        return " ".join(sentences)

    def _range_sentence(self) -> str:
        if not isinstance(self.model, ColorSensor):
            return "The paper's network gives no range; judge it by the errors in its fit's report."
        return (
            f"A range in brackets should hold a new assay {100 * self.coverage:g} times in 100, "
            "with the standards' camera, light and vessel."
        )

    def _against(self, assays: pd.DataFrame) -> str:
        sentences = []
        for target, assayed in assays.items():
            both = pd.concat([assayed, self.answers[f"{target}_predicted"]], axis=1).dropna()
            if len(both):
                error = readable(rmse(both.iloc[:, 0], both.iloc[:, 1]), 3)
                sentences.append(f"Against {len(both):,} assays of {target}, the RMSE is {error}.")
        return " ".join(sentences)

    def _for_track(self, given: Parameters) -> str:
        """What the track job would lack. Photos that name no stage may not be meant for it."""
        where = self._where().reindex(columns=["time", "stage"], fill_value="")
        if (where["stage"] == "").all():
            return "To use these in track, name each photo or box by its stage, as in stage25.jpg."
        text = "predictions.csv can go into track beside the plant's log."
        if "time" in self.origins:
            text += " Its times come from the photos, so the camera's clock must match the log's."
        is_named = any("_in_" in target.lower() for target in self.model.outputs_)
        if not (given.among or is_named or "among" in self.photos.rows):
            text += (
                " If the feed has more than two elements, say which a reading is a share of, as in "
                f"{given.how('among', 'Pr,Nd')}."
            )
        for name, cells in where.items():
            if (cells == "").any():
                text += f" It lacks a {name} for {listed(self.photos.names[cells == ''])}."
        return text


@remembering()
def predict_photos(model: Any, given: Parameters, report: Report[Parameters]) -> PhotoPredictions:
    """Find the user's photos, and read each sample in them."""
    given.refuse_stated(("flows", "constants"), "photos")
    boxes = options.given_boxes(given)
    if isinstance(model, ColorSensor):
        box = options.with_boxes(model, boxes).box
    elif boxes.reference:
        raise ValueError("mrab-cnn takes no reference; leave it out")
    else:
        box = boxes.box
    photos = of_files(given.table) if given.table_is_photos else read_photos(given.table, given)
    sections.show_matching(photos, report)
    photos = photos.with_rack(box)
    report.progress(f"Reading {photos.rows['photo'].nunique():,} photos")
    with report.about(given.table or given.photos), sections.asking_for_boxes(photos, given):
        found = origins(photos, given.names)
        if given.among:
            found["among"] = "+".join(symbols(given.among))
        X = photos.inputs(box, also=["box", "stage"]).join(found.filter(["stage"]).astype(float))
        if "stage" in getattr(model, "features_", ()) and "stage" not in X:
            raise ValueError(
                "this network needs each photo's stage; name the photos as in stage25.jpg, or "
                "give a table with a column stage"
            )
        answers = model.predict_table(X, given.coverage)
    answers["note"] = photos.without_folders(answers["note"])
    pictures = sections.take_pictures(model, X, X.index[answers["note"] != ""])
    return PhotoPredictions(model, photos, pictures, found, answers, given.coverage)

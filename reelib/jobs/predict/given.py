"""The parameters of the `predict` job."""

from dataclasses import dataclass
from pathlib import Path

from reelib.io.elements import symbols
from reelib.io.photo_readings import DEFAULT_COVERAGE
from reelib.jobs import parameters
from reelib.jobs.photos import options
from reelib.photo.decoding import Box
from reelib.photo.folders import is_photo


@dataclass(frozen=True, kw_only=True)
class Parameters(parameters.JobParameters):
    """What `predict` takes."""

    job = "predict"
    writes = {"predictions.csv": "Your rows, then each prediction with its range, and a note."}

    model: str = parameters.file(
        "a model from fit-cascade, fit-photos or recalibrate", needed=True, sample="model.reelib"
    )
    table: str = parameters.file("operating points or photos, one a row", folders=True)
    photos: str = parameters.file("a folder of photos, or one photo", folders=True)
    coverage: float = parameters.fraction(
        "the chance that a new assay falls between _low and _high", DEFAULT_COVERAGE
    )
    flows: str = parameters.choice(
        "for a cascade, metered if the flows are readings, exact for a what-if",
        ("metered", "exact"),
    )
    constants: str = parameters.constant_columns()
    names: str = options.name_pattern()
    among: str = parameters.text("for track, the elements that a photo's shares are of, as Pr,Nd")
    box: Box | None = options.box()
    reference: Box | None = options.reference()
    boxes: str = options.boxes()
    columns: dict[str, str] | str | None = parameters.column_map()
    encoding: str | None = parameters.file_encoding()

    def check(self) -> None:
        """There must be something to predict, and only one set of photos."""
        if self.model and not (self.table or self.photos):
            raise ValueError(
                f"predict needs rows, as in {self.how('table', 'today.csv')}, or photos, as in "
                f"{self.how('photos', 'today')}"
            )
        if self.photos and self.table_is_photos:
            raise ValueError("table and photos both give photos; leave table out")
        if self.among and len(symbols(self.among)) < 2:
            raise ValueError(f"among: '{self.among}' is not two or more elements, such as Pr,Nd")
        if not self.coverage:
            raise ValueError("coverage: give a chance above 0, such as 0.9")

    @property
    def table_is_photos(self) -> bool:
        """Whether `table` names a folder or a photo, which is then read as `photos` would be."""
        return bool(self.table) and (Path(self.table).is_dir() or is_photo(self.table))

    def refuse_stated(self, names: tuple[str, ...], kind: str) -> None:
        """Stop if the user gave a parameter that this kind of model would ignore."""
        if stated := [name for name in names if self.is_stated(name)]:
            raise ValueError(f"{Path(self.model).name} is a model of {kind}; leave out {stated[0]}")

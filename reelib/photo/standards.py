"""From a table of assayed photos to the samples that a calibration is fitted on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from reelib.photo import refusals
from reelib.photo.calibration import Calibration
from reelib.photo.colours import Colours
from reelib.photo.curve import mistyped_assay
from reelib.photo.decoding import BOX_COLUMNS

MIN_SAMPLES, MIN_TO_RECALIBRATE, MAX_SAMPLES = 5, 3, 2000
SAME_COLOUR = 0.02  # in log light: unnamed photos this alike, with one assay, are repeats
MOST_MISTYPED = 0.1  # share of the standards; past it, the fault is not in the typing
REPLICATE_SPREAD = 0.1  # share of the range by which two assays of one sample may differ


def check_assays(assays: np.ndarray) -> None:
    """Stop if one target's assays are too few or too alike to calibrate on."""
    taken = assays[~np.isnan(assays)]
    if len(taken) < MIN_SAMPLES:
        raise ValueError(f"{MIN_SAMPLES} usable samples are needed, and there are {len(taken)}")
    if not np.ptp(taken):
        raise ValueError(f"every assay is {taken[0]:g}; add standards that span the range")


def check_table(photos: pd.DataFrame, assays: np.ndarray) -> None:
    """Stop if there are too many samples, or if a photo holds several with no box for each."""
    count = len(np.unique(_names(photos)[0]))
    if count > MAX_SAMPLES:
        raise ValueError(f"there are {count:,} samples; a sensor takes at most {MAX_SAMPLES:,}")
    places = [photos["photo"].astype(str).to_numpy()]
    if set(BOX_COLUMNS) <= set(photos):
        places += [photos[name].astype(str).to_numpy() for name in BOX_COLUMNS]
    table = pd.DataFrame(assays)
    by_place = table.groupby(places, dropna=False)
    spreads = by_place.transform("max") - by_place.transform("min")
    crowded = (spreads > REPLICATE_SPREAD * (table.max() - table.min())).any(axis=1).to_numpy()
    if crowded.any():
        row = int(crowded.argmax())
        raise refusals.NeedsBox(
            f"row {photos.index[row]}: the photo {photos['photo'].iloc[row]} has several different "
            "assays, and nothing says where each sample is; give each row its own box as x, y, "
            "width and height, or correct the photo's name"
        )


@dataclass(frozen=True, eq=False)
class Standards:
    """For one target, by row of `photos`: the colour, the assay or NaN, and any fault."""

    photos: pd.DataFrame
    colours: Colours
    assays: np.ndarray
    faults: np.ndarray

    def calibrate(self, limits: np.ndarray) -> tuple[Calibration, np.ndarray]:
        """The calibration, and which rows it leaves out for an assay far from their colour."""
        standards, mistyped = self, np.zeros(len(self.assays), bool)
        while True:
            sample = standards._sample_of_row(MIN_SAMPLES)
            colours, assays = standards._means(sample)
            worst = mistyped_assay(colours, assays) if mistyped.mean() <= MOST_MISTYPED else None
            if worst is None:
                break
            mistyped |= sample == worst
            standards = replace(self, faults=np.where(mistyped, refusals.MISFIT, self.faults))
        calibration = Calibration.fit(colours, assays, limits)
        # The standards are means of their photos, and a new reading comes from one photo.
        readings = pd.Series(calibration.curve.mean(self.colours.take(sample >= 0)))
        photo_variance = readings.groupby(sample[sample >= 0]).var(ddof=0).mean()
        return replace(calibration, photo_variance=float(photo_variance)), mistyped

    def recalibrate(self, calibration: Calibration) -> Calibration:
        """Carry a calibration to the lamp of these standards."""
        return calibration.relit(*self._means(self._sample_of_row(MIN_TO_RECALIBRATE)))

    def _sample_of_row(self, fewest: int) -> np.ndarray:
        """Number the samples from 0. A row that is left out has -1."""
        usable = (self.faults == "") & ~np.isnan(self.assays)
        (first, named), channels = _names(self.photos), self.colours.transmittance
        for row in np.flatnonzero(usable & ~named):
            alike = np.abs(channels - channels[row]).max(axis=1) < SAME_COLOUR
            repeats = usable & ~named & alike & (self.assays == self.assays[row])
            first[row] = first[repeats.argmax()]
        sample = pd.factorize(np.where(usable, first, np.nan))[0]
        if (count := sample.max(initial=-1) + 1) < fewest:
            faulty = np.flatnonzero(self.faults != "")[:1]
            cause = "".join(f"; row {self.photos.index[k]}: {self.faults[k]}" for k in faulty)
            raise ValueError(f"{fewest} usable samples are needed, and there are {count}{cause}")
        return sample

    def _means(self, sample: np.ndarray) -> tuple[Colours, np.ndarray]:
        def mean(values: np.ndarray) -> np.ndarray:
            return pd.DataFrame(values[sample >= 0]).groupby(sample[sample >= 0]).mean().to_numpy()

        colours = Colours(mean(self.colours.transmittance), mean(self.colours.white))
        return colours, mean(self.assays).ravel()


def _names(photos: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row, shared by those that share a `sample`; and which rows have one."""
    codes = np.full(len(photos), -1)
    if "sample" in photos:
        codes = pd.factorize(photos["sample"].replace("", None))[0]
    return np.where(codes >= 0, len(photos) + codes, np.arange(len(photos))), codes >= 0

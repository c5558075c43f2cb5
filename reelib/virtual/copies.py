"""Lossless copies of photos, so that two models can be given the very same pixels."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from reelib.photo.decoding import read_photo


def decoded_copies(photos: pd.DataFrame, folder: str | Path, exact: bool) -> pd.DataFrame:
    """Decode each photo at full size into `folder`, and give the table with the copies' paths.

    With `exact`, a copy is a 16-bit TIFF of a JPEG decoded to a fraction of a level, as
    `ColorSensor` decodes it. Without, it has the 8-bit pixels that an ordinary decoder gives.
    """
    Path(folder).mkdir(parents=True, exist_ok=True)
    depth, copies = np.uint16 if exact else np.uint8, {}
    for number, path in enumerate(photos["photo"].unique()):
        rgb = read_photo(path, exact=exact, max_step=1).rgb
        levels = np.rint(rgb[..., ::-1] * np.iinfo(depth).max).astype(depth)
        copy = Path(folder) / f"{number}-{Path(path).stem}-{'exact' if exact else 'ordinary'}.tif"
        cv2.imencode(".tif", levels, [cv2.IMWRITE_TIFF_COMPRESSION, 1])[1].tofile(copy)
        copies[path] = str(copy)
    return photos.assign(photo=photos["photo"].map(copies))

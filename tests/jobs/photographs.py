"""Folders of photos, named as a chemist would name them."""

from pathlib import Path

import pandas as pd
from PIL import Image

from reelib.photo import VirtualBench


def folder_of(folder, names, samples, bench=None, seed=0):
    """Photograph a sample, or an Nd per cent, for each name."""
    table = samples if isinstance(samples, pd.DataFrame) else pd.DataFrame({"nd_percent": samples})
    taken = (bench or VirtualBench()).photograph(table, folder, seed=seed)
    for path, name in zip(map(Path, taken.photo), names, strict=True):
        path.replace(path.with_name(name))
    return folder


def stamp(path, time):
    """Give a JPEG the EXIF time that a camera would, and leave its pixels alone."""
    exif = Image.Exif()
    exif[0x8769] = {36867: time}
    data, tags = path.read_bytes(), exif.tobytes()
    path.write_bytes(data[:2] + b"\xff\xe1" + (len(tags) + 2).to_bytes(2) + tags + data[2:])

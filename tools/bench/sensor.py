"""`ColorSensor` from file to reading: one photo, a 12-megapixel photo, and memory over 1,000."""

import os
import tempfile
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from reelib.photo import ColorSensor, VirtualBench
from tools.bench.photo_networks import PHOTO_PEER, peer_reading_seconds
from tools.bench.timing import Row, seconds


def measure() -> Iterator[Row]:
    """Each row beside its peer."""
    bench, sample = VirtualBench(size=(640, 480)), pd.DataFrame({"nd_percent": [30.0]})
    with tempfile.TemporaryDirectory() as folder:
        standards = bench.photograph(pd.DataFrame({"nd_percent": np.linspace(5, 99, 63)}), folder)
        sensor = ColorSensor(refuse=False).fit(standards, standards["nd_percent"])
        one = bench.photograph(sample, folder)
        yield Row(
            "ColorSensor, one photo from file to reading",
            "640 × 480 JPEG",
            PHOTO_PEER,
            seconds(partial(sensor.predict, one), 20),
            peer_reading_seconds(one["photo"][0]),
            3,
        )
        for name, setup in {
            "JPEG, smooth": {},
            "JPEG, noisy": {"noise": 5, "quality": 95},
            "PNG": {"file_format": "png"},
        }.items():
            large = replace(bench, size=(4000, 3000), **setup).photograph(sample, folder)
            path = large["photo"][0]
            if name == "PNG":  # the bench leaves its own uncompressed
                cv2.imwrite(path, cv2.imread(path))
            yield Row(
                "ColorSensor, a 12-megapixel photo",
                f"{name}, {os.path.getsize(path) / 1e6:.1f} MB",
                "decoding it with OpenCV",
                seconds(partial(sensor.predict, large), 5),
                seconds(partial(cv2.imread, path), 5),
                0.5,
            )
        # These two figures are megabytes, not seconds.
        few, many = (_peak_megabytes(sensor, Path(one["photo"][0]), n) for n in (10, 1000))
        yield Row("ColorSensor, peak memory in MB", "1,000 photos", "itself on 10", many, few, 0.5)


def _peak_megabytes(sensor: ColorSensor, photo: Path, count: int) -> float:
    """The most that Python and NumPy hold at once, reading this many separate files."""
    copies = [photo.with_stem(f"{count}-{k}") for k in range(count)]
    for copy in copies:
        copy.hardlink_to(photo)
    tracemalloc.start()
    sensor.predict(pd.DataFrame({"photo": copies}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6

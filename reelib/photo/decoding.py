"""Image files as upright sRGB pixels, and the walk over a table of photos."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from PIL import Image, UnidentifiedImageError

from reelib.photo.icc import UnsupportedEncoding
from reelib.photo.image_files import ImageFile, open_image

MAX_PIXELS = 160_000_000
_MOST_KEPT = 13_000_000  # pixels held in floating point, however small a box is
MEMORY_BYTES = 500_000_000
CLIPPING_LEVEL = 0.99  # of the file's range: JPEG's ringing keeps a burnt patch just short of 1
BOX_COLUMNS = ["x", "y", "width", "height"]

Box = tuple[int, int, int, int]


class PhotoError(ValueError):
    """A photo that cannot be used. The message gives the cause and the remedy."""


@dataclass(eq=False)
class Photo:
    """An upright photo. `rgb` is float32 sRGB from 0 to 1, by row, column and channel.

    Each of its pixels is the mean of `step` by `step` of the file's. `clipped` marks the pixels
    at the top of the file's range, and `coding` names how the file rounds its colours.
    """

    rgb: np.ndarray
    step: int
    clipped: np.ndarray
    coding: str = "lossless"


@dataclass
class _Memory:
    photos: dict[tuple[str, int, bool], Photo] = field(default_factory=dict)
    bytes_left: int = MEMORY_BYTES


_MEMORY: ContextVar[_Memory | None] = ContextVar("photos", default=None)


def read_photo(path: str | Path, side: int = 480, exact: bool = False, max_step: int = 64) -> Photo:
    """Read a JPEG, PNG, TIFF or HEIC file of 8 to 16 bits and up to `MAX_PIXELS`.

    Parameters
    ----------
    side
        The photo is halved for as long as its longer side keeps this many pixels.
    exact
        Decode a JPEG to a fraction of a level. An ordinary decoder rounds to 8 bits, and on a
        smooth patch that error does not average out.
    max_step
        The most that the photo may be reduced by.
    """
    memory = _MEMORY.get()
    with _opened(path) as image:
        step = _step(image.size, side, max_step)
        request = (str(path), step, exact)
        if memory and request in memory.photos:
            return memory.photos[request]
        pixels, done = image.decode(step, exact)
        rgb = _upright(_shrink(pixels, step // done), image.orientation)
        clipped = cv2.inRange(rgb, (-1,) * 3, (CLIPPING_LEVEL,) * 3) == 0
        photo = Photo(image.space.to_srgb(rgb), step, clipped, image.coding)
    if memory and photo.rgb.nbytes <= memory.bytes_left:
        memory.photos[request] = photo
        memory.bytes_left -= photo.rgb.nbytes
    return photo


@contextmanager
def remembering() -> Iterator[None]:
    """Within this block, `read_photo` decodes a file once, as far as `MEMORY_BYTES` allows.

    It is for work that reads the same photos many times, such as validation. The files must not
    change meanwhile, and a caller must not write to a photo's arrays.
    """
    token = _MEMORY.set(_MEMORY.get() or _Memory())
    try:
        yield
    finally:
        _MEMORY.reset(token)


def time_taken(path: str | Path) -> pd.Timestamp:
    """When a photo was taken, by the camera's own clock (EXIF DateTimeOriginal), or NaT."""
    with _opened(path) as image:
        text = image.taken.strip("\0 ")
    return pd.to_datetime(text, format="%Y:%m:%d %H:%M:%S", errors="coerce")


@contextmanager
def _opened(path: str | Path) -> Iterator[ImageFile]:
    """Open an image. Any failure, here or in the block, becomes a `PhotoError`."""
    try:
        with warnings.catch_warnings(action="ignore"), open(path, "rb") as file:
            image = open_image(file)
            if image.size[0] * image.size[1] > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except UnsupportedEncoding as error:
        raise PhotoError(f"{path} {error}") from None
    except FileNotFoundError:
        raise PhotoError(f"there is no file {path}; check the path") from None
    except UnidentifiedImageError:
        raise PhotoError(
            f"{path} is not a JPEG, PNG, TIFF or HEIC image; export it as one"
        ) from None
    except Image.DecompressionBombError:
        raise PhotoError(f"{path} has more than {MAX_PIXELS:,} pixels; crop it") from None
    except Exception as error:  # the decoders raise many kinds for a damaged file
        raise PhotoError(f"{path} cannot be read ({error}); save or copy it again") from None


def _step(size: tuple[int, int], side: int, max_step: int) -> int:
    """The power of two by which to reduce a photo of this width and height."""
    width, height = size
    step = 2 ** int(np.log2(np.clip(max(size) / side, 1, max_step)))
    while width * height > _MOST_KEPT * step**2:
        step *= 2
    return min(step, 2 ** int(np.log2(min(size))))


def _shrink(pixels: np.ndarray, step: int) -> np.ndarray:
    """Average squares of pixels without rounding. What is wholly transparent becomes black."""
    top = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1
    height, width = pixels.shape[0] // step, pixels.shape[1] // step
    pixels = np.atleast_3d(pixels)[: height * step, : width * step]
    if pixels.shape[2] in (2, 4) and not pixels[..., -1].all() and pixels[..., -1].any():
        pixels = pixels * (pixels[..., -1:] > 0)
    rows = pixels.reshape(height, step, -1).sum(axis=1, dtype=np.float32)
    rows = rows.reshape(height, width * step, -1)
    means = np.atleast_3d(cv2.resize(rows, (width, height), interpolation=cv2.INTER_AREA))
    means = means[..., :3] if means.shape[2] > 2 else means[..., [0, 0, 0]]
    return np.ascontiguousarray(means / np.float32(top * step))


def _upright(rgb: np.ndarray, turn: int) -> np.ndarray:
    """Apply an EXIF orientation."""
    rgb = rgb.swapaxes(0, 1) if turn in (5, 6, 7, 8) else rgb
    down, across = (-1 if turn in flipped else 1 for flipped in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return np.ascontiguousarray(rgb[::down, ::across])


def measure_photos[T](
    table: pd.DataFrame,
    measure: Callable[[Photo, Box | None], T],
    side: int = 480,
    exact: bool = False,
    box_side: int = 128,
) -> tuple[list[T | None], list[str]]:
    """Call `measure(photo, box)` for each row, decoding each file once and holding one at a time.

    `box` is None or (x, y, width, height) in the pixels of `photo.rgb`, which is reduced no
    further than leaves each box `box_side` pixels across. Returns each row's result and "", or
    None and the reason: a file that cannot be read, a bad box, or a `PhotoError` from `measure`.
    """
    if not isinstance(table, pd.DataFrame) or "photo" not in table:
        raise ValueError("the photos must be a DataFrame with a `photo` column of image paths")
    boxes = _boxes(table)
    results: list[T | None] = [None] * len(table)
    reasons = [""] * len(table)
    rows_of = defaultdict(list)
    for row, path in enumerate(table["photo"]):
        if isinstance(path, str | Path) and str(path).strip():
            rows_of[path].append(row)
        else:
            reasons[row] = "the photo column is blank; give the path of an image"
    for path, rows in rows_of.items():
        sides = boxes[rows, 2:]
        max_step = max(1, int(sides[sides > 0].min(initial=64 * box_side) / box_side))
        try:
            photo = read_photo(path, side, exact, max_step)
        except PhotoError as error:
            for row in rows:
                reasons[row] = str(error)
            continue
        for row in rows:
            try:
                results[row] = measure(photo, reduced_box(boxes[row], photo))
            except PhotoError as error:
                reasons[row] = str(error)
    return results, reasons


def _boxes(table: pd.DataFrame) -> np.ndarray:
    """Each row's box: NaN where it is blank, and infinite where it is not a number."""
    given = [name for name in BOX_COLUMNS if name in table]
    if len(given) < 3:  # a lone `y` or `width` is some other quantity
        return np.full((len(table), 4), np.nan)
    if len(given) == 3:
        raise ValueError(f"a box needs the columns x, y, width and height; found only {given}")
    numbers = table[given].apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    blank = table[given].isna() | (table[given].astype(str) == "")
    return np.where(np.isnan(numbers) & ~blank.to_numpy(), np.inf, numbers)


def reduced_box(box: ArrayLike, photo: Photo) -> Box | None:
    """A box in the file's pixels as one in those of `photo.rgb`. A box of NaN gives None."""
    box = np.asarray(box, dtype=float)
    if np.isnan(box).all():
        return None
    size = np.array(photo.rgb.shape[1::-1])
    start, stop = box[:2] / photo.step, (box[:2] + box[2:]) / photo.step
    if not ((start >= 0) & (box[2:] >= 2) & (stop < size + 1)).all():
        width, height = size * photo.step
        raise PhotoError(
            f"the box ({', '.join(f'{value:g}' for value in box)}) does not lie in the photo; give "
            f"x, y, width and height in pixels of the upright image, about {width} by {height}"
        )
    (x, y), (right, bottom) = np.ceil(start).astype(int), np.minimum(stop, size).astype(int)
    if right <= x or bottom <= y:
        raise PhotoError(
            f"the box is too small for so large a photo; make it {2 * photo.step} wide"
        )
    return int(x), int(y), int(right - x), int(bottom - y)

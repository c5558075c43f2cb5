"""Drawing boxes with the mouse, in JupyterLab."""

import io
from collections import Counter
from collections.abc import Sequence
from html import escape
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from reelib import plots
from reelib.photo.boxes import LEAST_SIDE, REFERENCE, Boxes
from reelib.photo.decoding import BOX_COLUMNS, Box, Photo, read_photo
from reelib.photo.folders import list_photos

SIDE = 700  # the photo is shown with one to two times this many pixels on its longer side
_HELP = (
    "Drag a box well inside each sample. For a white or grey card, choose <b>reference</b> under "
    "the photo first. A box's ✕ removes it. <b>Skip</b> tries the boxes on the next photo, and "
    "<b>Submit</b> saves them."
)


def draw_boxes(
    photo: str | Path, path: str | Path = "boxes.csv", names: Sequence[str] = ("sample",)
) -> Any:
    """Show a photo on which to drag boxes, and save them for the photo jobs' parameter `boxes`.

    Parameters
    ----------
    photo
        A photo, or a folder, whose first photo is shown.
    path
        The file that the Submit button writes. If it exists, its boxes are shown to be changed.
    names
        The names to choose from, such as "stage 20" and "stage 25". Boxes that share a name are
        numbered from left to right.

    Returns
    -------
    A widget, which shows when it is the last line of a cell in JupyterLab.
    """
    try:
        import ipywidgets
        from jupyter_bbox_widget import BBoxWidget
    except ImportError as error:
        cure = "in the project's folder, run pip install '.[book]'"
        raise ImportError(f"drawing boxes needs JupyterLab: {cure}") from error

    file = Path(path).expanduser().absolute()
    earlier = Boxes.read(file).named() if file.exists() else {}
    photos = list_photos(Path(photo).expanduser())
    shown = read_photo(photos[0], side=SIDE)

    labels = [names] if isinstance(names, str) else [str(name) for name in names]
    labels = [label for label in dict.fromkeys([*labels, *earlier]) if label != REFERENCE]
    colours = [plots.RED] * len(labels) + [plots.BLUE]  # as in the reports
    canvas = BBoxWidget(classes=[*labels, REFERENCE], colors=colours)
    canvas.image_bytes = _as_jpeg(shown)
    canvas.bboxes = [
        dict(zip(BOX_COLUMNS, (length / shown.step for length in box), strict=True), label=name)
        for name, box in earlier.items()
    ]
    status = ipywidgets.HTML()

    @canvas.on_submit
    def save() -> None:
        try:
            boxes = _as_boxes(canvas.bboxes, shown.step, size=shown.rgb.shape[1::-1])
            boxes.write(file)
            status.value = escape(f"Saved {', '.join(boxes.named())} in {file}.")
        except (ValueError, OSError) as error:  # JupyterLab hides what a callback raises
            status.value = f"<b>Not saved:</b> {escape(str(error))}."

    following = cycle([*photos[1:], photos[0]])

    @canvas.on_skip
    def show_next() -> None:
        file = next(following)
        try:
            other = read_photo(file, side=SIDE)
            if (other.step, other.rgb.shape) != (shown.step, shown.rgb.shape):
                raise ValueError(f"{file.name} has another size, so the boxes cannot fit it")
            canvas.image_bytes = _as_jpeg(other)
            status.value = escape(f"Showing {file.name}.")
        except ValueError as error:
            status.value = escape(f"{error}.")

    return ipywidgets.VBox([ipywidgets.HTML(_HELP), canvas, status])


def _as_jpeg(photo: Photo) -> bytes:
    jpeg = io.BytesIO()
    Image.fromarray(np.rint(255 * photo.rgb).astype(np.uint8)).save(jpeg, "jpeg", quality=90)
    return jpeg.getvalue()


def _as_boxes(drawn: list[dict[str, Any]], step: int, size: Sequence[int]) -> Boxes:
    """The widget's rectangles, cut to the photo and in the file's own pixels."""
    kept: list[tuple[Box, str]] = []
    for shape in drawn:
        start = np.array([shape["x"], shape["y"]])
        corners = np.sort([start, start + [shape["width"], shape["height"]]], axis=0)
        (left, top), (right, bottom) = np.rint(step * corners.clip(0, size)).astype(int).tolist()
        if min(right - left, bottom - top) >= LEAST_SIDE * step:  # less is a stray click
            kept.append(((left, top, right - left, bottom - top), shape["label"]))
    if not kept:
        raise ValueError("there is no box yet")
    uses = Counter(label for _, label in kept)
    if uses[REFERENCE] > 1:
        raise ValueError("only one box may be the reference")
    named: dict[str, Box] = {}
    for box, label in sorted(kept):
        numbered = (f"{label} {number}" for number in range(1, len(kept) + 1))
        free = (name for name in numbered if name not in named and name not in uses)
        named[label if uses[label] == 1 else next(free)] = box
    reference = named.pop(REFERENCE, None)
    return Boxes(samples=named, reference=reference)

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from reelib.photo.box_widget import draw_boxes
from reelib.photo.boxes import Boxes, as_box, placed
from reelib.photo.drawing import pictures

RACK = {"1": (10, 50, 20, 60), "Tube B": (40, 50, 20, 60)}
COLUMNS = ["x", "y", "width", "height"]


def test_boxes_come_back_from_their_file(tmp_path):
    boxes = Boxes(RACK, reference=(0, 0, 9, 9))
    boxes.write(tmp_path / "boxes.csv")
    assert Boxes.read(tmp_path / "boxes.csv") == boxes


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a;1;2;3;4\nA;1;2;3;4", "row 3, column box: give each box a name of its own"),
        ("a;1;2;;4", "row 2, column width: give a whole number"),
        ("a;1.25;2;3;4", "row 2, column x: give a whole number"),
        ("a;1;2;0;4", "row 2: .* at least 2 pixels"),
    ],
)
def test_a_bad_file_of_boxes_names_its_row(tmp_path, rows, message):
    (tmp_path / "boxes.csv").write_text(f"Box;X;Y;Width;Height\n{rows}\n")
    with pytest.raises(ValueError, match=f"boxes.csv, {message}"):
        Boxes.read(tmp_path / "boxes.csv")


@pytest.mark.parametrize("value", ["1,2,3", 5, "a,b,c,d", (1, 2, 3, np.inf), "-1,0,5,5"])
def test_what_is_not_a_box_is_refused(value):
    with pytest.raises(ValueError, match="box"):
        as_box(value)


def test_a_rows_own_box_wins_and_the_others_go_by_name():
    table = pd.DataFrame({"photo": "a.jpg", "box": [1.0, "tubeb", None]}, index=[7, 7, 8])
    table[COLUMNS] = [[np.nan] * 4, [np.nan] * 4, [1, 2, 3, 4]]
    assert placed(table, RACK)[COLUMNS].to_numpy().tolist() == [
        *map(list, RACK.values()),
        [1, 2, 3, 4],
    ]
    assert placed(table, (5, 5, 9, 9)).x.tolist() == [5, 5, 1]
    with pytest.raises(ValueError, match="row 7, column box: no box is named 'C'.*1, Tube B"):
        placed(table.assign(box="C"), RACK)
    with pytest.raises(ValueError, match="no column box"):
        placed(table[["photo"]], RACK)


def test_drawn_boxes_are_saved_in_the_pixels_of_the_upright_file(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (1600, 1200)).save(tmp_path / "a.jpg", exif=exif)
    _, canvas, status = draw_boxes(tmp_path, tmp_path / "boxes.csv").children
    canvas.submit_callback()
    assert "no box yet" in status.value and not (tmp_path / "boxes.csv").exists()
    shapes = [(300, 20, 30, 40), (130, 60, -30, -40), (5, 5, 0, 1), (580, 780, 50, 50)]
    labels = ["sample", "sample", "sample", "reference"]
    canvas.bboxes = [
        dict(zip(COLUMNS, shape, strict=True), label=label)
        for shape, label in zip(shapes, labels, strict=True)
    ]
    canvas.submit_callback()
    expected = Boxes(
        {"sample 1": (200, 40, 60, 80), "sample 2": (600, 40, 60, 80)}, (1160, 1560, 40, 40)
    )
    assert Boxes.read(tmp_path / "boxes.csv") == expected
    _, again, _ = draw_boxes(tmp_path / "a.jpg", tmp_path / "boxes.csv").children
    again.submit_callback()
    assert Boxes.read(tmp_path / "boxes.csv") == expected


def test_skip_tries_the_boxes_on_the_next_photo_of_that_size(tmp_path):
    for name, size, colour in [("1", 40, "red"), ("2", 40, "blue"), ("3", 50, "red")]:
        Image.new("RGB", (size, size), colour).save(tmp_path / f"{name}.png")
    _, canvas, status = draw_boxes(tmp_path, tmp_path / "boxes.csv").children
    for said in ("Showing 2.png", "3.png has another size"):
        canvas.skip_callback()
        assert said in status.value
        assert Image.open(io.BytesIO(canvas.image_bytes)).getpixel((9, 9))[2] > 250


def test_a_small_sample_is_pictured_close_up(tmp_path):
    pixels = np.full((600, 800, 3), 200, np.uint8)
    pixels[10:30, 770:790] = 0, 160, 0
    Image.fromarray(pixels).save(tmp_path / "a.png")
    table = placed(pd.DataFrame({"photo": [tmp_path / "a.png"]}), (770, 10, 20, 20))
    [picture], _ = pictures(table)
    assert picture.shape == (300, 400, 3)
    assert (picture == (0, 160, 0)).all(axis=2).mean() > 10 * 20**2 / (600 * 800)

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reelib.photo.folders import list_photos, match_names
from reelib.photo.names import Origin, read_name


def matched(names, files):
    found = match_names(names, [Path(file) for file in files])
    return {name: [file.name for file in photos] for name, photos in found.items()}


def test_a_folder_gives_its_photos_in_counting_order(tmp_path):
    for name in ["10.JPG", "2.heic", "2.DNG", "3.nef", "._2.jpg", "Thumbs.db", "assays.csv"]:
        (tmp_path / name).touch()
    (tmp_path / "old" / "monday").mkdir(parents=True)
    assert [photo.name for photo in list_photos(tmp_path)] == ["2.heic", "3.nef", "10.JPG"]
    with pytest.raises(ValueError, match="holds no JPEG.*such as monday"):
        list_photos(tmp_path / "old")


@pytest.mark.parametrize(
    ("names", "files", "expected"),
    [
        (["1", "12"], ["IMG_0001.jpg", "IMG_0012.jpg"], [["IMG_0001.jpg"], ["IMG_0012.jpg"]]),
        (["a.JPG", "x/b.jpg"], ["A.jpg", "a.png", "b.jpg"], [["A.jpg"], ["b.jpg"]]),
        (["0.5", "0.05", "0"], ["0.5mM.jpg", "0.05mM.jpg"], [["0.5mM.jpg"], ["0.05mM.jpg"], None]),
        (["1", "2"], ["S7_1.jpg", "S2_1.jpg"], [None, ["S2_1.jpg"]]),
        (["3", "4"], ["run3_4.jpg", "run3_5.jpg"], [None, ["run3_4.jpg"]]),
        (["01", "1"], ["01.jpg", "1.jpg"], [["01.jpg"], ["1.jpg"]]),
        (["样品 1"], ["样品１.jpg", "样品11.jpg"], [["样品１.jpg"]]),
        (["2026", "7"], ["2026_7.jpg", "2026_8.jpg"], [None, ["2026_7.jpg"]]),
    ],
)
def test_names_find_their_own_files(names, files, expected):
    found = matched(names, files)
    assert [found.get(name) for name in names] == expected


def test_a_file_that_two_names_fit_stops_the_match():
    with pytest.raises(ValueError, match="both 'S-1' and 's01' could be S_1.jpg"):
        matched(["S-1", "s01"], ["S_1.jpg"])


@settings(derandomize=True, database=None, max_examples=60)
@given(st.sets(st.integers(0, 120), min_size=2), st.sampled_from(["", "IMG_", "day 2 "]))
def test_numbered_samples_never_get_each_others_repeats(numbers, start):
    files = {str(n): [f"{start}{n:03}_{repeat}.jpg" for repeat in (1, 2)] for n in numbers}
    names = [str(n) for n in range(121)]
    assert matched(names, sum(files.values(), [])) == files


@pytest.mark.parametrize(
    ("name", "pattern", "stage", "phase", "time"),
    [
        ("stage25", "", 25, None, None),
        ("AQ_07 (2)", "", 7, "aqueous", None),
        ("第12级有机相", "", 12, "organic", None),
        ("org_20260304_081530", "", None, "organic", "2026-03-04 08:15:30"),
        ("Stage-3 2026-03-04 at 08.15", "", 3, None, "2026-03-04 08:15"),
        ("stage 3 2026-03-04", "", 3, None, None),
        ("aq 2026-13-44 0815", "", None, "aqueous", None),
        ("S12 backstage 4 George5", "", None, None, None),
        ("M12_aq_x", "M{stage}_{phase}*.jpg", 12, "aqueous", None),
        ("mon_112", "*{stage}", 112, None, None),
        ("IMG_1", "M{stage}", None, None, None),
    ],
)
def test_a_name_gives_only_what_it_states(name, pattern, stage, phase, time):
    assert read_name(name, pattern) == Origin(stage, phase, time and pd.Timestamp(time))


@pytest.mark.parametrize("pattern", ["S*", "{step}", "{stage}_{stage}"])
def test_a_wrong_pattern_shows_a_right_one(pattern):
    with pytest.raises(ValueError, match="as in S"):
        read_name("S1", pattern)

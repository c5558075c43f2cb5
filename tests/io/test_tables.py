import csv
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reelib import read_table
from reelib.io import columns, grids, tables, workbooks
from reelib.io.assays import read_assays

CLEAN = (
    "id,feed_La,feed_Ce,scrub,organic_15,remark\n"
    "007,0.4,0.6,1.296,<0.01,ok\n"
    "008,0.35,0.65,1.25,,NA\n"
    "009,0.3,0.7,1250.5,0.5,ok\n"
)
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "008", "009"],
        "feed_La": [0.4, 0.35, 0.3],
        "feed_Ce": [0.6, 0.65, 0.7],
        "scrub": [1.296, 1.25, 1250.5],
        "organic_15": ["<0.01", np.nan, 0.5],
        "remark": ["ok", "NA", "ok"],
    }
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
UNTIDY = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "thousands points": GERMAN.replace("1250", "1.250"),
    "thousands spaces": GERMAN.replace("1250", "1\xa0250"),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"'),
    "title": "Assays; line 2, March\nTime,08:00\n\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "blank rows": CLEAN.replace("\n", "\n,,,,,\n \n"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators under the header": CLEAN.replace("\n", ",\n").replace("remark,", "remark"),
    "spaces": CLEAN.replace(",", ", "),
    "headers": CLEAN.replace("feed_La", " FEED LA ").replace("organic_15", "Organic-15"),
    "n/a": CLEAN.replace(",,", ",N/A,"),
    "bound": CLEAN.replace("<0.01", "≤ 1E-2"),
    "full width": CLEAN.replace("0.35", "０．３５"),
    "per cent signs": CLEAN.replace("<0.01", "<1 %").replace(",0.5,", ",50%,"),
    "per cent header": CLEAN.replace("_15", "_15 (%)").replace("0.01", "1").replace(",0.5", ",50"),
}


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "t.csv")

    return read_text


@pytest.mark.parametrize("form", UNTIDY)
def test_an_untidy_file_gives_the_clean_table(read, form):
    pd.testing.assert_frame_equal(read(UNTIDY[form]), EXPECTED)


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("utf-8-sig", "张三"), ("utf-16", "Müller"), ("cp1252", "Müller"), ("gbk", "正常")],
)
def test_encodings(read, encoding, word):
    assert read(CLEAN.replace("ok", word), encoding).remark[0] == word


@pytest.mark.parametrize(("encoding", "word"), [("gbk", "夜班"), ("cp1252", "25 °C")])
def test_one_word_among_many_numbers_keeps_its_spelling(read, encoding, word):
    numbers = pd.DataFrame(np.random.default_rng(0).random((60, 24)).round(5)).add_prefix("n")
    assert set(read(numbers.assign(shift=word).to_csv(index=False), encoding)["shift"]) == {word}


def test_bounds_reach_the_models(read):
    assays = read_assays(read(GERMAN)[["organic_15"]])
    assert (assays.values[0, 0], assays.side[0, 0]) == (0.01, -1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + CLEAN.replace("0.35", "O.35"), "t.csv, row 5, column feed_La: 'O.35'"),
        (CLEAN.replace("0.35", "#DIV/0!"), "row 3, column feed_La"),
        (CLEAN.replace("0.35", "1_0"), "row 3, column feed_La"),
        (CLEAN.replace("0.35", "10²"), "row 3, column feed_La"),
        (CLEAN.replace("0.35", "1e999"), "row 3, column feed_La"),
        (CLEAN.replace("0.35", "0,35"), "row 3: there are cells past the last column"),
        (CLEAN.replace(",,NA", ""), "row 3, column organic_15: the row ends"),
        (CLEAN.replace("NA", '"NA'), "row 3: .*stray quote"),
        (CLEAN.replace("1.25,", "5%,"), "row 3, column scrub: '5%' cannot be a per cent"),
        (CLEAN.replace("0.35", "35%"), "row 2, column feed_La: '0.4' has no % sign"),
        (CLEAN.replace("remark", "Scrub"), "scrub and Scrub share a name"),
        ("1,2,3,4,5,6\n" + CLEAN, "row 1: it holds data"),
        ("feed_La\tscrub_l_min\n0.5\t1,250\n", "row 2, column scrub_l_min: .* two ways"),
        ("feed_La;scrub_l_min\n0,5;1.250\n", "row 2, column scrub_l_min: .* two ways"),
        ("time,a\n01/02/2024,1\n", "row 2, column time: .*day or the month"),
        ("time,a\n2024-01-01,1\n08:00,1\n", "row 3, column time: .*not a date"),
        ("time,a\n13/01/2024,1\n01/13/2024,1\n", "row 3, column time: .*not a date"),
        ("1,2\n3,4\n", "columns' names"),
        ("a,b\n", "no rows"),
        ("", "empty"),
    ],
)
def test_an_error_names_its_place(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-02-01T08:00", "2024-02-13"),
        ("01/02/2024 08:00", "13/02/2024"),
        ("2/1/24 8:00 AM", "2/13/24"),
        ("01.02.2024 08:00", "13.02.2024"),
        ("1 Feb 2024 08:00", "13-Feb-24"),
        ("2024年2月1日 8:00", "2024/2/13"),
        ("2024-02-01T16:00+08:00", "2024-02-13T00:00Z"),
    ],
)
def test_dates(read, dates):
    times = read("Time,a\n{},1\n{},2\n".format(*dates)).time
    assert times.tolist() == [pd.Timestamp(2024, 2, 1, 8), pd.Timestamp(2024, 2, 13)]


def test_the_papers_headers(read):
    table = read(",".join(f"X{i}" for i in range(1, 15)) + "\n" + ",".join(["1"] * 14))
    assert list(table.columns[[0, 4, 7, 9, 13]]) == [
        *("feed_La", "beta_Ce_La", "product_mode", "extractant", "aqueous_fraction")
    ]
    assert list(read("x1,x2\n1,2")) == ["x1", "x2"]


def test_a_header_with_another_unit_is_not_taken_for_ours():
    assert not any(map(columns.known, ["scrub (kg/h)", "Scrub flow", "scrub %", "feed_tank"]))


def test_photo_tables(read, tmp_path):
    table = read("Photo;sample;nd\nday 1\\a.jpg;1.1;58,273\n;1.10;5,125\n")
    assert table.photo[0] == str(tmp_path / "day 1" / "a.jpg") and pd.isna(table.photo[1])
    assert table["sample"].tolist() == ["1.1", "1.10"]
    assert table.nd.tolist() == [58.273, 5.125]


def test_own_columns_are_written_back_as_they_came(tmp_path):
    rows = [["scrub", "lot", "serial", "stages"], ["1.5", "1.10", "12345678901234567890", "1,2"]]
    rows += [["2", "n/a", "1", "3,4"]]
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    tables.write_csv(tables.read_sheet(tmp_path / "t.csv").written, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "t.csv").read_bytes()


def test_formulas_stay_text(tmp_path):
    table = pd.DataFrame({"=a": ["=1+1", "@x", "-1.5", "-2+3", "-", "张"]})
    tables.write_csv(table, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text("utf-8").split() == [
        *("\ufeff'=a", "'=1+1", "'@x", "-1.5", "'-2+3", "-", "张")
    ]


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    book.active.append(["Read me"])
    sheet = book.create_sheet("March")
    for row in [["Assays"], [], list(EXPECTED), *EXPECTED.replace({np.nan: None}).values.tolist()]:
        sheet.append(row)
    book.save(path)
    pd.testing.assert_frame_equal(read_table(path), EXPECTED)
    book.copy_worksheet(sheet)["B5"] = "#REF!"
    book.save(path)
    with pytest.raises(ValueError, match="t.xlsx#March"):
        read_table(path)
    pd.testing.assert_frame_equal(read_table(f"{path}#March"), EXPECTED)
    with pytest.raises(ValueError, match="row 5, column feed_La: '#REF!'"):
        read_table(f"{path}#March Copy")
    sheet["ZZ1000000"] = 1
    book.save(path)
    with pytest.raises(ValueError, match="limit"):
        read_table(path)


def test_limits(read, tmp_path, monkeypatch):
    monkeypatch.setattr(grids, "MAX_ROWS", 10)
    with pytest.raises(ValueError, match="limit of 10 rows"):
        read("a\n" + "1\n" * 100)
    monkeypatch.setattr(grids, "MAX_BYTES", 1000)
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 5000)
    with pytest.raises(ValueError, match="over the limit"):
        read("a\n" + "1" * 1000)
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", " " * 10_000)
    with pytest.raises(ValueError, match="unpacks"):
        read_table(tmp_path / "t.xlsx")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=6),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", ".")]),
)
def test_numbers_survive_any_dialect(tmp_path_factory, values, dialect):
    path, table = tmp_path_factory.mktemp("t") / "t.csv", pd.DataFrame({"scrub": values})
    table.assign(feed_La=0.5).to_csv(path, sep=dialect[0], decimal=dialect[1], index=False)
    assert read_table(path).scrub.tolist() == values

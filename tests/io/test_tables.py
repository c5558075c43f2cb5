import csv
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reelib import read_table
from reelib.io import cells, columns, grids, tables, workbooks
from reelib.io.assays import read_assays
from reelib.io.writing import write_csv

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
    write_csv(tables.read_sheet(tmp_path / "t.csv").written, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "t.csv").read_bytes()


def test_formulas_stay_text(tmp_path):
    table = pd.DataFrame({"=a": ["=1+1", "@x", "-1.5", "-2+3", "-", "张"]})
    write_csv(table, tmp_path / "t.csv")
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


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16", "utf-16-le"])
@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("scrub,aqueous_1（％）\n1.5,0.5\n", {"scrub": 1.5, "aqueous_1": 0.005}),
        ("scrub,β_Nd_Pr\n1.5,1.4\n", {"scrub": 1.5, "beta_Nd_Pr": 1.4}),
        ("scrub,aqueous_1\n1.5,≤0.01\n", {"scrub": 1.5, "aqueous_1": "<0.01"}),
        ("scrub,aqueous_1 (‰)\n1.5,0.5\n", {"scrub": 1.5, "aqueous_1": 0.0005}),
        ("stage,phase\n5,水相\n", {"stage": 5, "phase": "aqueous"}),
    ],
)
def test_one_character_that_matters_is_decoded(read, encoding, text, row):
    assert read(text, encoding).iloc[0].to_dict() == row


def test_a_header_that_decodes_to_nonsense_stops_until_its_encoding_is_stated(read, tmp_path):
    with pytest.raises(ValueError, match="encoding"):
        read("scrub,aqueous_1（％）\n1.5,0.5\n", "shift_jis")
    assert read_table(tmp_path / "t.csv", encoding="shift_jis").aqueous_1[0] == 0.005
    with pytest.raises(ValueError, match="makes no sense"):
        read("scrub,aqueous_1 (‰)\n1.5,0.5\n".encode().decode("cp1252"))


def save_cells(path, header, cells):
    book = openpyxl.Workbook()
    book.active.append(header)
    for column, (value, number_format) in enumerate(cells, 1):
        book.active.cell(2, column, value).number_format = number_format
    book.save(path)
    return path


def test_a_cells_format_states_its_unit(tmp_path):
    header = ["Aqueous 15 (%)", "aqueous_16", "nd_percent", "nd_fraction", "oxide_La"]
    header += ["aqueous_17", "aqueous_18"]
    cells = [(0.352, "0.0%"), (0.352, "0%"), (0.536, "0.00%"), (0.536, "0%"), (0.26, "0%")]
    cells += [(35.2, '0.0"%"'), (35, '0" ppm"')]
    row = read_table(save_cells(tmp_path / "t.xlsx", header, cells)).iloc[0]
    assert row.tolist() == pytest.approx([0.352, 0.352, 53.6, 0.536, 26, 0.352, 35e-6])


def rewrite(path, part, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    parts[part], count = re.subn(old, new, parts[part])
    assert count
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def test_a_formula_counts_only_once_it_is_calculated(tmp_path):
    path = save_cells(tmp_path / "t.xlsx", ["scrub", "aqueous_15"], [(1, "0"), ("=1-1", "0")])
    with pytest.raises(ValueError, match="row 2, column aqueous_15: the formula"):
        read_table(path)
    rewrite(path, "xl/worksheets/sheet1.xml", rb"<v ?/>|<v></v>", b"<v>0</v>")
    with pytest.raises(ValueError, match="row 2, column aqueous_15: the formula"):
        read_table(path)
    rewrite(path, "xl/workbook.xml", b'fullCalcOnLoad="1"', b"")
    assert read_table(path).aqueous_15[0] == 0


def test_shading_does_not_count_towards_the_limits(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["scrub"])
    book.active.append([1.5])
    book.active["ZZ1048576"].fill = openpyxl.styles.PatternFill("solid", "FFFF00")
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").scrub.tolist() == [1.5]


def test_a_workbook_that_hides_its_formats_cannot_pass_a_per_cent_cell(tmp_path):
    content = (
        '<document-content xmlns:table="t" xmlns:office="o" xmlns:text="x"><table:table '
        'table:name="S"><table:table-row><table:table-cell office:value-type="string"><text:p>'
        "aqueous_1 (%)</text:p></table:table-cell></table:table-row><table:table-row>"
        '<table:table-cell office:value-type="percentage" office:value="0.352"/></table:table-row>'
        "</table:table></document-content>"
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", content)
    with pytest.raises(ValueError, match="formatted as a per cent; save it as .xlsx"):
        read_table(tmp_path / "t.ods")


@pytest.mark.parametrize(
    "values",
    [[35, 80, "<5"], [0.5] * 5 + [22.2] * 2, [*np.linspace(0, 0.9, 58).round(3), 1.15, 1.19]],
)
def test_an_unmarked_column_that_cannot_be_fractions_stops(read, tmp_path, values):
    with pytest.raises(ValueError, match="column aqueous_1: .* cannot be a fraction"):
        read("\n".join(map(str, ["aqueous_1", *values])))
    for columns_ in ({"aqueous_1": "%"}, {"assays": "%"}):
        assert read_table(tmp_path / "t.csv", columns_).aqueous_1[1] == pytest.approx(
            values[1] / 100
        )


def test_a_slip_of_the_decimal_point_is_only_queried(read):
    with pytest.warns(UserWarning, match="row 22, column organic_5: 9.85"):
        assert read("organic_5\n" + "0.98\n" * 20 + "9.85\n").organic_5.max() == 9.85


def test_a_feed_that_sums_to_100_is_in_per_cent_and_no_other_is(read):
    assert read("feed_La,feed_Ce\n40,60\n0.5,99\n").feed_La.tolist() == [0.4, 0.005]
    for text in ("feed_La,feed_Ce\n40,50\n", "organic_fraction\n60\n", "saponification\n36\n"):
        with pytest.raises(ValueError, match="cannot be a fraction"):
            read(text)


@pytest.mark.parametrize(
    "footer",
    ["\n   Printed:14/03/2024 1:09:06 PM", "Page 1 of 1,,,,,", "制表：王,,,,,", "*** END ***"],
)
def test_a_footer_is_no_row(read, footer):
    pd.testing.assert_frame_equal(read(CLEAN + footer), EXPECTED)


def test_a_summary_is_left_out_and_reported_unless_it_could_be_a_case(read):
    with pytest.warns(UserWarning, match="row 5: 'Total' is a summary"):
        pd.testing.assert_frame_equal(read(CLEAN + "Total,1.05,1.95,1253,0.5,\n"), EXPECTED)
    with pytest.raises(ValueError, match="row 3: 'Average' looks like a summary"):
        read("case,scrub\nrich,1\nAverage,2\n")
    assert len(read("photo,sample\na.jpg,A\nnote 1.jpg,\n")) == 2
    assert read("case,scrub\nmin,1\nmax,2\nnew ore,\n").case.tolist() == ["min", "max", "new ore"]


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("Id,Pr 141,Nd 146\nA1,21.2,64.0\nA2,3.1,85.2\nId,La 139,Ce 140\nB1,410.5,820.1\n", 4),
        ("Sample,141 Pr,\nName,Conc.,RSD\nA1,212.4,1.1\nA2,<0.05,N/A\n", 2),
        ("14/03/2024 00:05;20,25\n14/03/2024 00:10;20,75\n", 1),
        ("A1,night,ok,0.41\nA2,day,ok,0.44\n", 1),
    ],
)
def test_a_second_header_or_none_is_never_data(read, text, row):
    with pytest.raises(ValueError, match=f"row {row}: .*header"):
        read(text)


def test_what_a_job_writes_beside_its_results_reads_as_the_file_did(tmp_path):
    text = "Date;Time;FT1;Feed La g/L;Feed Ce g/L;aq 5 (‰);aq 6;note\n"
    (tmp_path / "t.csv").write_text(
        text + "14.03.2024;08:00;1,2;57,9;106,8;<0,5;35 ppm;x\n", "utf-8"
    )
    sheet = tables.read_sheet(tmp_path / "t.csv", columns={"FT1": "scrub (m3/h)"})
    write_csv(sheet.beside(pd.DataFrame({"note": "y"}, [2])), tmp_path / "out.csv")
    again = tables.read_sheet(tmp_path / "out.csv").values
    expected = sheet.values.rename(columns={"note": "note_given"}).assign(note="y")
    pd.testing.assert_frame_equal(again, expected, check_like=True)


@pytest.mark.parametrize(
    ("header", "name"),
    [
        *[("洗涤量", "scrub"), ("萃取量", "extractant"), ("进料级", "feed_stage")],
        *[("分离系数 Nd/Pr", "beta_Nd_Pr"), ("有机相出口分数", "organic_fraction")],
        *[("负载量(mol/L)", "loading_mol_l"), ("25级有机相Nd组分含量", "organic_25_Nd")],
        *[
            ("Raffinate Pr (ppm)", "aqueous_1_Pr"),
            ("FeedLa", "feed_La"),
            ("Acid (N)", "acid_mol_l"),
        ],
        *[("aqueous_25_Nd_in_PrNd_sd", "aqueous_25_Nd_in_PrNd_sd"), ("Feed Yb", "feed_Yb")],
        *[
            ("Feed pH", ""),
            ("Scrub SP (L/h)", ""),
            ("Organic 5 (L/h)", ""),
            ("Aqueous 5 acid (M)", ""),
        ],
    ],
)
def test_headers(header, name):
    assert columns.known(header) == name


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("Aq 25 Nd/(Pr+Nd) %", "aqueous_25_Nd_in_PrNd"),
        ("Org 40 Nd+Pr purity (%)", "organic_40_PrNd"),
        ("Feed La2O3/TREO (%)", "oxide_La"),
        ("料液氧化镧(%)", "oxide_La"),
        ("Aq 25 Nd/Pr", ""),
        ("Raffinate purity (%)", ""),
    ],
)
def test_a_share_is_known_only_if_it_says_what_it_counts(header, name):
    assert columns.known(header) == name


def test_readings_state_their_unit_once(read):
    table = read("stage,phase,value (%),sd (%)\n20,aqueous,0.5,0.02\n")
    assert table[["value", "sd"]].iloc[0].tolist() == [0.005, 0.0002]
    for text in ("value,sd\n20,aqueous,0.5%,0.02", "value,sd,Unit\n20,aqueous,0.5%,0.02%,%"):
        with pytest.raises(ValueError, match="state the unit of both"):
            read("stage,phase," + text)


def test_parameters_follow_the_same_rule():
    assert [cells.parse_fraction(text, "purity") for text in (0.999, "99.9%", "999‰")] == [
        0.999
    ] * 3
    for text in (99.9, "0,999", "<0.9", "high", "1 L/h"):
        with pytest.raises(ValueError, match="purity is .*99.9%"):
            cells.parse_fraction(text, "purity")
    with pytest.raises(ValueError, match="limits is '60,lots'"):
        cells.parse_numbers("60,lots", "limits")

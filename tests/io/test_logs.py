"""Each test writes records as some plant keeps them, and checks numbers worked out by hand."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reelib import read_log
from reelib.io import joins
from reelib.io.logs import open_log

EIGHT, NINE = pd.Timestamp(2024, 3, 14, 8), pd.Timestamp(2024, 3, 14, 9)
FLOWS = pd.DataFrame(
    {"time": [EIGHT, NINE], "scrub_l_min": [20.0, 21.0], "organic_l_min": [150.0, np.nan]}
)
TAGS = {"FIC-204.PV": "scrub (m3/h)", "FIC-101.PV": "organic (L/h)"}
# Handbook masses, in grams to a mole of the metal.
METAL = {"La": 138.905, "Ce": 140.116, "Pr": 140.908, "Nd": 144.242}
OXIDE = {"La": 325.81 / 2, "Ce": 172.115, "Pr": 1021.44 / 6, "Nd": 336.48 / 2}
MOLES = {"La": 0.1, "Ce": 0.2, "Pr": 0.3, "Nd": 0.4}
FEED = "time,feed_La,feed_Ce,feed_Pr,feed_Nd\n2024-03-14 08:00,0.1,0.2,0.3,0.4\n"


@pytest.fixture
def log(tmp_path):
    def read(*texts, **options):
        paths = [tmp_path / f"{name}.csv" for name in "abcd"[: len(texts)]]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, "utf-8")
        return open_log(paths, **options)

    return read


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def same(table, expected, rtol=1e-9):
    pd.testing.assert_frame_equal(
        table.reset_index(drop=True), expected, check_dtype=False, check_like=True, rtol=rtol
    )


HISTORIANS = {
    "wide": "Timestamp,FIC-204.PV,FIC-101.PV\n2024-03-14 08:00,1.2,9000\n"
    "2024-03-14 09:00,1.26,Bad\n",
    "newest first": "t,FIC-204.PV,FIC-101.PV\n2024-03-14 09:00,1.26,\n2024-03-14 08:00,1.2,9000\n",
    "date and time": "Date;Time;FIC-204.PV;FIC-101.PV\n14.03.2024;08:00;1,2;9000\n"
    ";09:00;1,26;???\n",
    "descriptions and units": "Time,FIC-204.PV,FIC-101.PV\n,Scrub acid,Organic to stage 1\n"
    ",m3/h,L/h\n2024-03-14 08:00,1.2,9000\n2024-03-14 09:00,1.26,-9999\n",
    "pages": "Trend report\nTime,FIC-204.PV,FIC-101.PV\n2024-03-14 08:00,1.2,9000\n"
    "Time,FIC-204.PV,FIC-101.PV\n2024-03-14 09:00,1.26,[-11059] No Good Data For Calculation\n"
    "Average,1.23,9000\nMax,1.26,9000\n\nEnd of report,,\n",
    "a quality for each tag": "Day,At,FIC-204.PV,FIC-204.Quality,FIC-101.PV,FIC-101.Quality\n"
    "2024-03-14,08:00,1.2,Good,9000,Good\n2024-03-14,09:00,1.26,Good,0,Bad\n",
    "remarks that name a stream": "Time,FIC-204.PV,FIC-101.PV,pH,Note\n"
    "2024-03-14 08:00,1.2,9000,1,scrub\n2024-03-14 09:00,1.26,,2,\n",
    "side by side": "FIC-204 Time,FIC-204.PV,FIC-101 Time,FIC-101.PV\n"
    "2024-03-14 08:00,1.2,2024-03-14 08:00,9000\n2024-03-14 09:00,1.26,,\n",
    "long": "Tag,Timestamp,Value\nFIC-204.PV,2024-03-14 08:00,1.2\n"
    "FIC-204.PV,2024-03-14 09:00,1.26\n"
    "FIC-101.PV,2024-03-14 08:00,9000\nFIC-101.PV,2024-03-14 09:00,I/O Timeout\nXV-1,1/2/3,OPEN\n",
    "long, overlapping": "time,tag,value\n2024-03-14 08:00,FIC-204.PV,1.2\n"
    "2024-03-14 08:00,FIC-101.PV,9000\n2024-03-14 09:00,FIC-204.PV,1.26\n"
    "2024-03-14 09:00,FIC-204.PV,1.26\n",
    "long, with descriptions and quality": "DateTime,TagName,Description,Value,Units,Quality\n"
    "2024-03-14 08:00,FIC-204.PV,Scrub flow,1.2,m3/h,Good\n"
    "2024-03-14 08:00,FIC-101.PV,Organic flow,9000,L/h,Good\n"
    "2024-03-14 09:00,FIC-204.PV,Scrub flow,1.26,m3/h,Good\n"
    "2024-03-14 09:00,FIC-101.PV,Organic flow,0,L/h,Bad: Comm Failure\n",
    "long, OPC quality": "tagpath,t_stamp,floatvalue,quality\nFIC-204.PV,2024-03-14 08:00,1.2,192\n"
    "FIC-101.PV,2024-03-14 08:00,9000,216\nFIC-204.PV,2024-03-14 09:00,1.26,192\n"
    "FIC-101.PV,2024-03-14 09:00,0,24\n",
    "long, validity": '"VarName";"TimeString";"VarValue";"Validity"\n'
    '"FIC-204.PV";"14.03.2024 08:00:00";1,2;1\n"FIC-101.PV";"14.03.2024 08:00:00";9000;1\n'
    '"$RT_OFF$";"14.03.2024 08:30:00";0;2\n"FIC-204.PV";"14.03.2024 09:00:00";1,26;1\n'
    '"FIC-101.PV";"14.03.2024 09:00:00";0;0\n"$RT_COUNT$";6;;\n',
    "long, unknown headers": "Messstelle,Zeitpunkt,Wert\nFIC-204.PV,2024-03-14 08:00,1.2\n"
    "FIC-101.PV,2024-03-14 08:00,9000\nFIC-204.PV,2024-03-14 09:00,1.26\n",
    "long, Chinese": "时间,位号,数值\n2024年3月14日 上午8:00,FIC-204.PV,1.2\n"
    "2024年3月14日 上午8:00,FIC-101.PV,9000\n2024年3月14日 上午9:00,FIC-204.PV,1.26\n",
}


@pytest.mark.parametrize("form", HISTORIANS)
def test_historians(log, form):
    same(log(HISTORIANS[form], columns=TAGS).table, FLOWS)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("Scrub (L/h),有机流量（m³/h）\n{},1200,9\n{},1260,", None),
        ("scrub L·h⁻¹,Organic flow [mL/s]\n{},1200,2500\n{},1260,", None),
        ("Scrub,Organic\n,L/h,m3/h\n{},1200,9\n{},1260,", None),
        ("Scrub,Organic\n{},1200 L/h,9 m3/h\n{},21 L/min,", None),
        ("FT1 (L/h),FT2 (m3/h)\n{},1200,9\n{},1260,", {"FT1": "scrub", "ft2": "organic_l_min"}),
        ("FT1,Organic\n{},1200,9\n{},1260,", {"FT1": "scrub_l_min (L/h)", "Organic": "m3/h"}),
        ("scrub_l_min,Scrub (L/h),organic_l_min\n{},20,1200,150\n{},,1260,", None),
    ],
)
def test_a_flows_unit_wherever_it_is_stated(log, text, columns):
    same(log("time," + text.format(EIGHT, NINE), columns=columns).table, FLOWS)


def test_the_account_tells_how_each_column_was_read(log):
    account = log(HISTORIANS["long"], columns=TAGS).account
    assert account.table().iloc[2].tolist() == [
        *("FIC-101.PV", "organic_l_min", "L/h", "9000"),
        "1; 1 missing by status (I/O Timeout ×1)",
    ]
    assert account.unused == ["XV-1"] and not account.queries
    answers = account.with_user_units(pd.DataFrame({"scrub_l_min": [25.0], "feed_l_min": [1.0]}))
    assert answers.iloc[0].to_dict() == {"scrub_l_min": 25, "scrub (m³/h)": 1.5, "feed_l_min": 1}


def sample(header, amounts, scale=1.0):
    cells = ",".join(str(MOLES[e] * amounts.get(e, 1) * scale) for e in MOLES)
    return f"time,{','.join(header.format(e) for e in MOLES)}\n{EIGHT},{cells}\n"


PER_CENT_OXIDE = 100 / sum(MOLES[e] * OXIDE[e] for e in MOLES)


@pytest.mark.parametrize(("place", "name"), [("Feed", "feed"), ("第5级水相", "aqueous_5")])
@pytest.mark.parametrize(
    ("header", "masses", "scale"),
    [
        ("{} (mol/L)", {}, 1.5),
        ("{} mmol/L", {}, 1500),
        ("{} g/L", METAL, 1.5),
        ("{} (mg/L)", METAL, 1500),
        ("{} (g/L oxide)", OXIDE, 1.5),
        ("{} g REO/L", OXIDE, 1.5),
        ("{} wt%", OXIDE, PER_CENT_OXIDE),
        ("{} (mol %)", {}, 100),
        ("{} ‰", {}, 1000),
        ("{} ppm", {}, 1e6),
    ],
)
def test_one_mixture_in_every_unit(log, place, name, header, masses, scale):
    row = log(sample(f"{place} {header}", masses, scale)).table.iloc[0]
    assert [row[f"{name}_{e}"] for e in MOLES] == pytest.approx(list(MOLES.values()), rel=1e-4)


def test_an_oxides_formula_says_that_it_is_weighed_as_oxide(log):
    text = (
        f"time,aq 5 Pr6O11 (%),aq 5 Nd₂O₃ (%)\n{EIGHT},{OXIDE['Pr'] / 3.384},{OXIDE['Nd'] / 3.384}"
    )
    assert log(text).table.aqueous_5_Nd.item() == pytest.approx(0.5, rel=1e-3)


def test_strengths_from_grams_and_from_saponification(log):
    grams = 1.5 * sum(MOLES[e] * OXIDE[e] for e in MOLES)
    lab = f"time,料液浓度(g/L REO),P507 (mol/L),皂化度 (%)\n{EIGHT},{grams},1.5,40\n{NINE},,,36\n"
    table = log(FEED, lab).table
    assert table.feed_mol_l.iloc[0] == pytest.approx(1.5, rel=1e-4)
    assert table.loading_mol_l.tolist() == pytest.approx([0.2, 0.18])
    assert log(sample("feed {} g/L", METAL, 1.5)).table.feed_mol_l.item() == pytest.approx(
        1.5, 1e-4
    )


def test_bounds_are_carried_through(log):
    row = log(f"time,aq 1 Ce (g/L),aq 1 Nd (mg/L),org 9 ppm\n{EIGHT},140.12,<144.24,≤5").table.iloc[
        0
    ]
    assert row.tolist()[1:] == ["<5e-06", 1, "<0.001"]


def test_a_share_claims_no_more_than_its_bounds_allow(log):
    feed = f"time,feed_Pr,feed_Nd\n{EIGHT},0.25,0.75\n"
    lab = "time,org 9 Pr wt%,org 9 Nd wt%,aq 1 Pr mol/L,aq 1 Nd mol/L\n"
    row = log(feed, lab + f"{EIGHT},<0.1,>99.9,0.02,<0.01\n").table.iloc[0]
    assert float(row.organic_9_Nd.removeprefix(">")) == pytest.approx(0.999, abs=2e-5)
    assert [row.aqueous_1_Pr, row.aqueous_1_Nd] == ["<1", "<0.5"]


def test_a_sample_that_lacks_elements_gives_shares_among_those_it_has(log):
    lab = f"time,aq 5 Pr (mol/L),aq 5 Nd (mol/L),aq 5 RE (M)\n{EIGHT},0.1,0.3,\n{NINE},0.1,0.3,1"
    table = log(FEED, lab).table
    assert table.aqueous_5_Nd_in_PrNd.tolist() == pytest.approx([0.75, np.nan], nan_ok=True)
    assert table.aqueous_5_Nd.tolist() == pytest.approx([np.nan, 0.3], nan_ok=True)


def test_one_element_against_total_oxides_or_by_weight(log):
    total = sum(MOLES[e] * OXIDE[e] for e in MOLES)
    purity = 100 * (0.3 * OXIDE["Pr"] + 0.4 * OXIDE["Nd"]) / total
    lab = "time,aq 5 Nd g/L,aq 5 TREO g/L,org 9 PrNd (wt%)\n"
    row = log(FEED, lab + f"{EIGHT},{0.4 * METAL['Nd']},{total},{purity}").table.iloc[0]
    assert [row.aqueous_5_Nd, row.organic_9_PrNd] == pytest.approx([0.4, 0.7], rel=1e-4)


def test_a_concentrations_error_becomes_its_shares(log):
    headers = "time,aq 5 Pr mol/L,aq 5 Nd mol/L,aq 5 Pr sd mol/L,aq 5 Nd sd mol/L\n"
    sd = log(headers + f"{EIGHT},1,3,0.02,0.03").table.aqueous_5_Nd_sd.item()
    pr, nd = np.random.default_rng(0).normal([1, 3], [0.02, 0.03], (40_000, 2)).T
    assert sd == pytest.approx(np.std(nd / (pr + nd)), rel=0.02)


SURVEY = pd.DataFrame(
    {
        "time": pd.to_datetime(["2024-03-14", "2024-03-15"]),
        **{"aqueous_5_Pr": [0.25, 0.5], "aqueous_5_Nd": [0.75, 0.5]},
        **{"organic_5_Pr": [0.2, np.nan], "organic_5_Nd": [0.8, np.nan]},
    }
)
LABORATORIES = {
    "a row for each sample": "Date,Sample,Stage,Phase,Pr (mol/L),Nd (mol/L),Analyst\n"
    "2024-03-14,S1,5,Aqueous,1,3,LW\n2024-03-14,S2,5,ORG,0.1,0.4,LW\n2024-03-15,S3,5,aq.,1,1,JZ\n",
    "merged cells": "日期,级数,相,Pr(%),Nd(%)\n2024/3/14,5,水相,25,75\n,,有机相,20,80\n"
    "2024/3/15,第5级,水相,50,50\n",
    "a row for each result": "Sampled,Location,Analyte,Result,Unit\n2024-03-14,Aq 5,Pr,1,mol/L\n"
    "2024-03-14,Aq 5,Nd,3000,mmol/L\n2024-03-14,Org 5,Pr,20,%\n2024-03-14,Org 5,Nd,80,%\n"
    "2024-03-15,Aq 5,Pr,1,mol/L\n2024-03-15,Aq 5,Nd,1,mol/L\n",
    "sample points": "Date,Sample,Pr %,Nd %\n2024-03-14,aqueous 5,25,75\n"
    "2024-03-14,5 organic,20,80\n"
    "2024-03-15,aqueous 5,50,50\n",
    "phases side by side": "Date,Stage,Aqueous,,Organic,\n,,Pr,Nd,Pr,Nd\n"
    "2024-03-14,5,0.25,0.75,0.2,0.8\n2024-03-15,5,0.5,0.5,,\n",
    "stages across": "Date,Phase,Element,5\n2024-03-14,aq,Pr,0.25\n2024-03-14,aq,Nd,0.75\n"
    "2024-03-14,org,Pr,0.2\n2024-03-14,org,Nd,0.8\n2024-03-15,aq,Pr,0.5\n2024-03-15,aq,Nd,0.5\n",
    "isotopes and standards": "Date,Id,Stage,Phase,141Pr (mmol/L),Nd 146 (mmol/L)\n"
    "2024-03-14,a,MS-5,A,1,3\n2024-03-14,std,,,9,9\n2024-03-14,b,MS-5,O,1,4\n"
    "2024-03-15,c,MS-5,A,1,1\n",
    "three header rows": "Date,Aqueous 5,,Organic 5,\n,Pr,Nd,Pr,Nd\n,%,%,%,%\n"
    "2024-03-14,25,75,20,80\n2024-03-15,50,50,lost,lost\n",
}


@pytest.mark.parametrize("form", LABORATORIES)
def test_laboratories(log, form):
    same(log(LABORATORIES[form]).table, SURVEY)


def test_sample_points_of_the_plants_own_naming(log):
    text = (
        "Date,Point,Pr %,Nd %\n2024-03-14,SP-3,25,75\n2024-03-14,SP-4,20,80\n2024-03-15,SP-3,50,50"
    )
    same(log(text, columns={"SP-3": "aqueous_5", "SP-4": "organic 5"}).table, SURVEY)


def test_the_feed_and_the_flows_among_a_surveys_rows(log):
    text = "Date,Stage,Phase,Pr mol/L,Nd mol/L,Scrub (L/h)\n2024-03-14,5,aqueous,1,3,60\n"
    row = log(text + "2024-03-14,,feed,0.3,1.2,60\n").table.drop(columns="time")
    expected = dict(scrub_l_min=1, aqueous_5_Pr=0.25, aqueous_5_Nd=0.75)
    expected |= dict(feed_Pr=0.2, feed_Nd=0.8, feed_mol_l=1.5)
    assert row.to_dict("records") == [pytest.approx(expected)]


def test_a_workbook_with_a_sheet_for_each_phase_and_one_of_notes(tmp_path):
    days = [datetime.date(2024, 3, 14), datetime.date(2024, 3, 15)]
    header = ["Date", "Stage", "Pr", "Nd"]
    path = workbook(
        tmp_path / "pilot.xlsx",
        Notes=[["Pilot run, March"], ["Samples are taken at the settler"]],
        Aqueous=[[], [None, *header], [None, days[0], 5, 0.25, 0.75], [None, days[1], 5, 0.5, 0.5]],
        有机相=[header, [days[0], 5, 0.2, 0.8]],
        Settings=[["Feed stage", "Acid (mol/L)"], [12, 4]],
    )
    same(read_log(path), SURVEY.assign(feed_stage=12, acid_mol_l=4))


def test_a_workbook_with_a_sheet_for_each_survey_and_a_list_of_settings(tmp_path):
    header = ["Stage", "Phase", "镨", "Neodymium"]
    sheets = {"2024-03-14": [header, [5, "aqueous", 0.25, 0.75], [5, "organic", 0.2, 0.8]]}
    sheets["Second"] = [["Date:", datetime.date(2024, 3, 15)], header, [5, "aqueous", 0.5, 0.5]]
    sheets["Settings"] = [["Parameter", "Value", "Unit"], ["Feed stage", 12], ["Acid", 4, "mol/L"]]
    path = workbook(tmp_path / "pilot.xlsx", **sheets)
    same(read_log(path), SURVEY.assign(feed_stage=12, acid_mol_l=4))


def test_a_stage_that_was_left_out_by_mistake_is_not_taken_from_the_row_above(log):
    rows = [f"2024-03-14,{stage},aqueous,0.5\n" for stage in [1, 2, 3, "", 5, 6]]
    found = log("Date,Stage,Phase,Nd\n" + "".join(rows))
    assert found.table.shape == (1, 6) and found.account.unused == ["aqueous Nd"]


def test_files_join_on_time_and_nothing_is_lost_or_doubled(log):
    march = "time,scrub_l_min\n2024-03-14 08:00,20\n2024-03-14 09:00,21\n"
    again = "time,scrub_l_min\n2024-03-14 09:00,21\n2024-03-14 10:00,22\n"
    lab = "time,aqueous_5\n2024-03-14 09:00,0.4\n2024-03-14 08:30,<0.01\n2024-03-14 09:00,0.5\n"
    found = log(march, again, lab)
    assert found.table.time.dt.strftime("%H%M").tolist() == ["0800", "0830", "0900", "0900", "1000"]
    assert found.table.aqueous_5.dropna().tolist() == ["<0.01", 0.4, 0.5]
    assert found.table.scrub_l_min.dropna().tolist() == [20, 21, 22]
    assert found.held().scrub_l_min.tolist() == [20, 20, 21, 21, 22]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 3), st.sampled_from("ab")), min_size=1),
        min_size=2,
        max_size=3,
    )
)
def test_a_join_keeps_every_value_at_its_time(tables):
    numbers, made = iter(range(1000)), []
    for rows in tables:
        records = [{"time": time, name: next(numbers)} for time, name in rows]
        made.append(joins.Table("t", pd.DataFrame(records), is_wide=True, has_zone=False))

    def values(table):
        return sorted(table.melt("time").dropna().itertuples(index=False))

    joined = joins.join(made)
    assert values(joined) == values(pd.concat([table.rows for table in made]))
    assert joined.time.is_monotonic_increasing


def test_a_workbooks_time_joins_though_it_has_drifted_off_the_second(tmp_path):
    drifted = (EIGHT - pd.Timedelta(milliseconds=4)).to_pydatetime()
    flows, lab = [["Time", "scrub_l_min"], [drifted, 20]], [["Time", "aq 5"], [str(EIGHT), 0.5]]
    assert read_log(workbook(tmp_path / "t.xlsx", Flows=flows, Lab=lab)).time.tolist() == [EIGHT]


def test_files_join_on_case(log):
    runs = "case,scrub,extractant\nA,1.2,1.5\nB,1.3,\n"
    table = log(runs, "Run no.,Stage,Phase,Value\nb,5,aqueous,0.5\nA,5,aqueous,0.4\n").held()
    assert table.aqueous_5.to_dict() == {"A": 0.4, "B": 0.5}
    assert table.extractant.isna().tolist() == [False, True]


def test_one_wide_table_keeps_its_rows_and_their_numbers(log):
    table = log("Runs\ndate,scrub\n2024-03-15,1\n2024-03-14,2\n2024-03-14,2\n").table
    assert table.scrub.to_dict() == {4: 2, 5: 2, 3: 1}


def test_zones_are_stated_for_every_file_or_for_none(log):
    historian, lab = "time,scrub\n2024-03-14T00:00Z,1\n", "Date,aqueous_5\n2024-03-14 08:00,0.5\n"
    with pytest.raises(ValueError, match="b.csv, column time: it states no time zone"):
        log(historian, lab)
    assert len(log(historian, lab, columns={"Date": "time (UTC+8)"}).table) == 1


PHOTOS = (
    "photo,sample,time,stage,nd_percent_predicted,nd_percent_low,nd_percent_high,note\n"
    "a.jpg,S1,2024-03-14 07:59,25,60,58.355,61.645,\n"
    "b.jpg,S1,2024-03-14 08:00,25,62,60.355,63.645,\n"
    "c.jpg,S2,2024-03-14 08:00,26,,,,haze\nd.jpg,S1,2024-03-15 08:00,25,70,66.71,73.29,\n"
    "e.jpg,S3,,25,70,69,71,\n"
)


def test_photos_of_one_sample_are_one_assay_with_its_own_error(log):
    found = log(PHOTOS)
    times = [EIGHT, EIGHT + pd.Timedelta(days=1)]
    expected = {"time": times, "aqueous_25_Nd": [0.61, 0.7], "aqueous_25_Nd_sd": [0.01, 0.02]}
    same(found.table, pd.DataFrame(expected), rtol=1e-3)
    assert "no time or no stage" in found.account.queries[0]
    named = log(PHOTOS, columns={"nd_percent": "Nd in PrNd (%)"})
    assert named.table.aqueous_25_Nd_in_PrNd.tolist() == [0.61, 0.7]


def test_photos_must_say_what_their_share_is_of_when_the_feed_has_more_elements(log):
    with pytest.raises(ValueError, match="share of Pr . Nd or of the total"):
        log(FEED, PHOTOS)
    stated = log(FEED, PHOTOS, columns={"nd_percent": "Nd in LaCePrNd (%)"}).table
    assert stated.filter(regex="^aqueous_25_Nd(_in_LaCePrNd)?$").dropna().size == 2


def test_a_photo_and_an_assay_of_one_moment_keep_their_own_errors(log):
    table = log(f"time,aqueous_25_Nd\n{EIGHT},0.6\n", PHOTOS).table
    assert table.aqueous_25_Nd.tolist() == [0.6, 0.61, 0.7]
    assert table.aqueous_25_Nd_sd.isna().tolist() == [True, False, False]


def test_two_shares_of_one_whole_count_as_one_reading(log):
    headers = [f"{e}_percent_{end}" for e in ("pr", "nd") for end in ("predicted", "low", "high")]
    text = f"time,stage,among,coverage,{','.join(headers)},total_mol_l_predicted\n"
    row = log(text + f"{EIGHT},25,Pr+Nd,0.95,40,38.04,41.96,60,58.04,61.96,1.2").table.iloc[0]
    assert row.aqueous_25_Nd_in_PrNd == 0.6
    information = row.aqueous_25_Nd_in_PrNd_sd**-2 + row.aqueous_25_Pr_in_PrNd_sd**-2
    assert information**-0.5 == pytest.approx(0.01, rel=1e-3)


def test_a_missing_column_gives_a_draft_that_serves_once_filled_in(log, tmp_path):
    draft = tmp_path / "new" / "columns.csv"
    found = log(HISTORIANS["long"], columns={"FIC-101.PV": "organic (L/h)"})
    with pytest.raises(ValueError, match="scrub_l_min.*m3/h.*FIC-204.PV.*columns.csv"):
        found.require(["time", "scrub_l_min"], draft)
    draft.write_text(draft.read_text().replace("FIC-204.PV,", "FIC-204.PV,scrub (m3/h)"))
    same(log(HISTORIANS["long"], columns=draft).table, FLOWS)
    with pytest.raises(ValueError, match="scrub_l_min with acid_mol_l.*columns-2.csv"):
        found.require(["scrub"], draft)
    assert "m3/h" in draft.read_text()


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("time,loading_mol_l\n{},2\n", "loading_mol_l is 2 mol/L on 2024-03-14 08:00"),
        ("time,scrub_l_min\n{0},20\n{0},-20\n", "scrub_l_min is -20"),
        ("time,aqueous_5 (%)\n{},180\n", "row 2, column aqueous_5 .*180 is more than the whole"),
        ("time,oxide_La,oxide_Ce\n{},40,\n", "row 2: the feed lacks an element"),
        ("time,scrub,pH\n{},1,2\n", "left out: pH"),
        (
            "time,feed_l_min,feed_mol_l,organic_l_min,loading_mol_l,scrub_l_min,acid_mol_l\n"
            "{},10,1.5,150,0.2,1200,4\n",
            "Check the flows' units",
        ),
    ],
)
def test_what_no_plant_has_is_queried(tmp_path, text, query):
    (tmp_path / "a.csv").write_text(text.format(EIGHT))
    with pytest.warns(UserWarning, match=query):
        read_log(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["time,scrub_l_min\n{},off\n"], "row 2, column scrub_l_min: 'off' could be no flow"),
        (["time,scrub_l_min\n{},<5\n"], "is a bound"),
        (["time,scrub_l_min\n{},1\n,2\n"], "row 3, column time: the cell is blank"),
        (["time,tag,value\n{},scrub_l_min,2O.1\n"], "row 2, column scrub_l_min: '2O.1'"),
        (["time,Feed (g/L)\n{},250\n"], "say what the grams count"),
        (["time,aqueous_5 (wt%)\n{},50\n"], "must name its elements"),
        (["time,aqueous_5_Nd (wt%)\n{},50\n"], "the feed's composition"),
        (["time,aqueous_5_Nd (g/L)\n{},50\n", FEED], "one concentration gives no share"),
        (["time,aqueous_5 (%),aqueous_5_sd\n{},50,0.5\n"], "state its unit too"),
        (["time,stage,Nd (%)\n{},5,50\n"], "no phase"),
        (["time,stage,phase,Pr,Nd\n{},5,aqueous,21,64\n"], "row 2, .* 21 cannot be a fraction"),
        (["time,scrub_l_min,Scrub (L/h)\n{},20,20\n"], "disagrees with scrub_l_min"),
        (["time,scrub\n{},1\n", "aqueous_5\n0.5\n"], "b.csv: it has no column time or case"),
        (["time,scrub\n{},1\n", "time,aqueous_5\n5,0.5\n"], "b.csv, .*plain numbers"),
        (["Date,aqueous_5\n45365.5,0.5\n"], r"may be a date.*time \(excel\)"),
        (["Date,Time,aqueous_5\n2024-03-14,8,0.5\n"], "Date, Time each give a time"),
        (["Taken,Reported,scrub\n{0},{0},1\n"], "Taken, Reported each hold dates"),
        (["scrub_l_min;14.03.2024 08:00;20,1\nscrub_l_min;14.03.2024 09:00;20\n"], "row 1: "),
    ],
)
def test_what_is_ambiguous_stops_with_a_short_message(log, texts, message):
    with pytest.raises(ValueError, match=message) as error:
        log(*(text.format(EIGHT) for text in texts))
    assert len(str(error.value)) < 250


def test_a_message_stays_short_however_many_columns_there_are(log):
    headers = ",".join(f"Channel {k} of the instrument" for k in range(500))
    with pytest.raises(ValueError, match="and 494 more") as error:
        log(f"time,{headers}\n{EIGHT}{',1' * 500}\n").require(["feed_l_min"])
    assert len(str(error.value)) < 500


def test_a_name_that_reelib_does_not_know_is_refused(log):
    with pytest.raises(ValueError, match="names FT1 'scrubb'"):
        log(FEED, columns={"FT1": "scrubb"})
    with pytest.raises(ValueError, match="the file says L/h, and `columns` says m³/h"):
        log(f"time,tag,value,unit\n{EIGHT},FT1,20,L/h\n", columns={"FT1": "feed (m3/h)"})
    with pytest.raises(ValueError, match="FT1 .*unit"):
        log(f"time,FT1\n{EIGHT},20\n", columns={"FT1": "feed flow"})

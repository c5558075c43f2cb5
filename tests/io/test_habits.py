"""Sheets that leave something to the reader: a unit above the header, or a date written once."""

import pandas as pd
import pytest

from reelib import read_log, read_table

ROW = "2026-03-01 08:00"


@pytest.fixture(params=[read_log, read_table])
def read(request, tmp_path):
    def from_text(text):
        (tmp_path / "sheet.csv").write_text(text, "utf-8")
        return request.param(tmp_path / "sheet.csv")

    return from_text


@pytest.mark.parametrize(
    ("above", "factor"),
    [
        ("Unit: ppm\n", 1e-6),
        ("萃余液分析报告\n,,单位：%\n", 0.01),
        ("Units,‰\n\n", 0.001),
        ("Daily assays (%)\n", 0.01),
        ("All results in ppm\n", 1e-6),
        (",Impurities (ppm),\n", 1e-6),
        ("Units: flows m3/h; assays %\n", 0.01),
        ("Target purity 99.9 %\n", 1),
        ("Saponification (%): 35\n", 1),
        ("Line 2,Saponification (%),35\n", 1),
        ("Unit 2, line N\n", 1),
        ("Unit: %\nDetection limit (ppm): <5\n", 0.01),
        ("Note: detection limits in ppm\n", 1),
        ("Unit: %,,Date: 2026-03-01\n", 0.01),
        ("Unit: ppm,,Analyst: Li\n", 1e-6),
        ("单位：%  日期：2026年3月1日\n", 0.01),
        ("All results in % unless stated\n", 0.01),
        ("Samples taken in the morning,,Analyst: N\n", 1),
    ],
)
def test_a_unit_above_the_header_serves_the_assays_under_it(read, above, factor):
    table = read(f"{above}time,raffinate Pr,raffinate Nd\n{ROW},0.5,0.25\n")
    found = table[["aqueous_1_Pr", "aqueous_1_Nd"]].iloc[0].tolist()
    assert found == pytest.approx([0.5 * factor, 0.25 * factor])


def test_each_group_has_its_own_unit_and_a_header_overrules_it(read):
    table = read(
        "time,Flows (m3/h),,Impurities (ppm),\n,Feed,Scrub,raffinate Pr,raffinate Nd (%)\n"
        f"{ROW},0.6,0.15,20,0.01\n"
    )
    expected = {"feed_l_min": 10, "scrub_l_min": 2.5, "aqueous_1_Pr": 2e-5, "aqueous_1_Nd": 1e-4}
    assert table.drop(columns="time").iloc[0].to_dict() == pytest.approx(expected)


def test_a_group_of_impurities_does_not_run_on_over_the_feed(read):
    table = read(f",Impurities (ppm),,\ntime,raffinate Nd,feed Pr,feed Nd\n{ROW},20,0.25,0.75\n")
    assert table[["aqueous_1_Nd", "feed_Nd"]].iloc[0].tolist() == pytest.approx([2e-5, 0.75])


def test_a_titles_unit_is_not_for_the_sd_of_an_assay_with_its_own(read):
    with pytest.raises(ValueError, match="state its unit too"):
        read(f"Unit: ppm\ntime,aqueous_25 (%),aqueous_25_sd\n{ROW},45,0.5\n")


@pytest.mark.parametrize(
    "above", ["Units: %; ppm", "Assays in % and impurities in ppm", "Unit: %\nImpurities (ppm)"]
)
def test_titles_with_two_units_for_one_column_stop(read, above):
    with pytest.raises(ValueError, match="could be in % or in ppm"):
        read(f"{above}\ntime,raffinate Pr,raffinate Nd\n{ROW},0.5,0.25\n")


@pytest.mark.parametrize("group", ["Content (%)", "含量(%)", "%", "Lab results (%)"])
def test_a_survey_may_have_a_group_over_its_elements(tmp_path, group):
    path = tmp_path / "survey.csv"
    path.write_text(
        f"date,stage,phase,{group},\n,,,Pr,Nd\n{ROW},5,aq,40,60\n{ROW},9,aq,10,90\n", "utf-8"
    )
    assert read_log(path)[["aqueous_5_Nd", "aqueous_9_Nd"]].iloc[0].tolist() == [0.6, 0.9]


@pytest.mark.filterwarnings("ignore:Not recognised")
def test_a_point_in_a_semicolon_file_needs_a_clue(read):
    with pytest.raises(ValueError, match="'1.020' can be read in two ways"):
        read(f"time;feed (L/h)\n{ROW};980\n2026-03-02 08:00;1.020\n")
    assert read(f"time;feed (L/min);pH\n{ROW};1.020;3.5\n").feed_l_min.item() == 1.02


@pytest.mark.parametrize(
    ("rows", "hours"),
    [
        ("03-01,08:00 ,16:00 ,00:00 03-02,08:00", [8, 16, 24, 32]),
        ("03-01,20:00 ,02:00 ,06:00 03-02,20:00", [20, 26, 30, 44]),
        ("03-01,08:00 ,20:00 ,08:00 ,20:00", [8, 20, 32, 44]),
        ("03-01,09:00 ,09:10 ,08:00", [9, 9 + 1 / 6, 8]),  # only out of order
        ("03-02,20:00 ,08:00 03-01,20:00 ,08:00", [44, 32, 20, 8]),  # the newest first
    ],
)
def test_the_night_under_a_date_written_once_is_the_next_day(read, rows, hours):
    lines = [f"{row},{k}" for k, row in enumerate(rows.replace("03-", "2026-03-").split(), 1)]
    table = read("\n".join(["Date,Time,scrub (L/min)", *lines])).sort_values("scrub_l_min")
    elapsed = (table.time - pd.Timestamp(2026, 3, 1)) / pd.Timedelta(hours=1)
    assert elapsed.tolist() == pytest.approx(hours)


@pytest.mark.parametrize(
    ("rows", "hours"),
    [
        ("08:30,20 20:30,20 08:00,25 20:00,25", [8.5, 20.5, 8, 20]),
        ("08:00,20 20:00, 02:00, 08:00,25 20:00, 02:00,", [8, 20, 26, 8, 20, 26]),
        ("16:00,20 16:00,25 00:00,20 00:30,25 01:00,30", [16, 16, 24, 24.5, 25]),
    ],
)
def test_a_survey_may_start_the_day_again_for_each_stage(tmp_path, rows, hours):
    lines = [f",{row},aq,{k / 10}" for k, row in enumerate(rows.split(), 1)]
    path = tmp_path / "survey.csv"
    path.write_text("Date,Time,stage,phase,value\n2026-03-01" + "\n".join(lines))
    assays = read_log(path).melt("time").dropna().sort_values("value")
    elapsed = (assays.time - pd.Timestamp(2026, 3, 1)) / pd.Timedelta(hours=1)
    assert elapsed.tolist() == hours


def test_dates_that_a_spreadsheet_half_swapped_stop(read):
    with pytest.raises(ValueError, match="day and month swapped"):
        read("time,scrub (L/min)\n2026-11-03,1\n2026-12-03,2\n13/03/2026,3\n")
    assert read(
        "time,scrub (L/min)\n2026-03-11,1\n2026-03-12,2\n13/03/2026,3\n"
    ).time.is_monotonic_increasing

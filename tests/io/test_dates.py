import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reelib.io.dates import read_times


def read(*cells, remark=""):
    column = pd.Series(cells, range(2, len(cells) + 2), object, "time")
    return read_times(column, remark).values.tolist()


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.datetimes(pd.Timestamp("1970"), pd.Timestamp("2068")), min_size=1, max_size=5),
    st.sampled_from(
        [
            ("%Y-%m-%dT%H:%M:%S.%f", ""),
            ("%Y/%m/%d %I:%M:%S %p", ""),
            ("%Y%m%d%H%M%S", ""),
            ("%Y%m%d %H%M", ""),
            ("%Y年%m月%d日%H时%M分", ""),
            ("%d.%m.%Y %H:%M:%S,%f", ""),
            ("%d-%b-%y %H:%M:%S", ""),
            ("%A, %B %d, %Y %I:%M %p", ""),
            ("%d/%m/%y %H:%M", "day first"),
            ("%m/%d/%Y %H:%M", "mm/dd/yyyy"),
            ("%y-%m-%d %H:%M", "year first"),
        ]
    ),
)
def test_dates_are_read_as_the_standard_library_reads_them(moments, form):
    spelling, remark = form
    cells = [moment.strftime(spelling) for moment in moments]
    assert read(*cells, remark=remark) == [moments[0].strptime(cell, spelling) for cell in cells]


@pytest.mark.parametrize(
    ("cell", "remark"),
    [
        ("2024-01-31 08:00 UTC+8", ""),
        ("2024-01-31 08:00 (GMT+08:00)", ""),
        ("2024-01-30T19:00:00-0500", ""),
        ("2024-01-31 05:30", "utc+5:30"),
        ("2024-01-30 24:00", ""),
        ("1/31/2024 12:00 AM", ""),
        ("45322", "excel"),
        ("1706659200000", "unix ms"),
    ],
)
def test_one_midnight(cell, remark):
    assert read(cell, "", remark=remark) == [pd.Timestamp(2024, 1, 31), pd.NaT]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["24/01/31", "24/02/01"], "row 2, .*the day or the year first"),
        (["31.01.24"], "the day or the year first"),
        (["01/02/03"], "the day or the month or the year first"),
        (["2024-02-30"], "not a date"),
        (["2024-01-31 25:00"], "not a date"),
        (["2024-01-31 08:00 CST"], "not a date"),
        (["2024-01-31 08:00Z", "2024-01-31 09:00"], "row 3, .*no time zone"),
    ],
)
def test_a_doubtful_date_stops_the_reading(cells, message):
    with pytest.raises(ValueError, match=message):
        read(*cells)


@pytest.mark.parametrize("spelling", ["%y/%m/%d", "%d/%m/%y"])
def test_a_log_in_order_shows_which_number_is_the_year(spelling):
    days = pd.date_range("2024-01-25", periods=12)
    assert read(*days.strftime(spelling)) == days.tolist()

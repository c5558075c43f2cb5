import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from reelib import plots
from reelib.display import per_cent, readable, table_html
from reelib.io.columns import ELEMENTS
from tests.jobs.running import words

quickly = settings(max_examples=300, deadline=None, derandomize=True)


@quickly
@given(st.floats(-1e12, 1e12), st.integers(2, 6))
def test_a_readable_number_is_close_and_has_no_exponent(value, digits):
    text = readable(value, digits)
    shown = float(text.lstrip("<>≈ ").replace(",", ""))
    assert "e" not in text
    assert abs(shown - value) <= max(1e-6, 0.51 * 10 ** (1 - digits) * abs(value))


@quickly
@given(st.floats(2.1, 15))
def test_a_purity_keeps_two_figures_of_its_impurity(nines):
    impurity = 10**-nines
    for text, whole in ((readable(1 - impurity), 1), (per_cent(1 - impurity, unit=""), 100)):
        left = 1 - float(text.lstrip("> ")) / whole
        assert impurity <= left * 1.000001 if ">" in text else abs(left / impurity - 1) < 0.051


def test_a_table_with_grouped_columns_and_an_index():
    frame = pd.DataFrame(
        {("RMSE", "mean"): [0.123456], ("RMSE", "sd"): [np.nan], ("ok", ""): [True]}
    )
    frame.index = pd.Index(["hybrid"], name="model")
    html = str(table_html(frame, "Errors.", "{:.2f}", index=True))
    assert (
        words(f"<body>{html}")
        == "Errors. | RMSE | ok | model | mean | sd | | hybrid | 0.12 | – | yes |"
    )
    assert 'colspan="2"' in html and 'data-label="RMSE, mean"' in html


def test_no_two_elements_share_a_colour():
    assert len({plots.element_style(element)["color"] for element in ELEMENTS}) == len(ELEMENTS)

"""Outputs that look the same in JupyterLab and in the rendered book."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from reelib import plots
from reelib.display import publish, show_html, table_html, take_figure

ROOT = Path(__file__).parents[2]
DATA = ROOT / "data"


def start() -> None:
    """Set a chapter's look, with no progress bars."""
    os.environ["TQDM_DISABLE"] = "1"
    plots.use_theme()
    pd.set_option("display.precision", 4)


def outside_checks() -> pd.DataFrame:
    """Every result that `make validate` recorded."""
    return pd.concat(map(pd.read_csv, sorted(DATA.glob("outside/*.csv"))), ignore_index=True)


def say(markdown: str) -> None:
    """Show a sentence that the run wrote."""
    publish({"text/markdown": markdown})


def figure(caption: str, alt: str) -> None:
    """Show the current figure, with its caption and a description for those who cannot see it."""
    take_figure(caption, alt).show()


def table(frame: pd.DataFrame, caption: str, formats: Any = "{:.4g}", index: bool = True) -> None:
    """Show a table. `formats` is one format for all floats, or a format for each column."""
    show_html(table_html(frame, caption, formats, index, default="{:.3f}"))

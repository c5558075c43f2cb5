"""Outputs that look the same in JupyterLab and in the rendered book."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import Markdown, display

from reelib import plots
from reelib.display import show_html, table_html, take_figure

ROOT = Path(__file__).parents[2]
DATA = ROOT / "data"


def start() -> None:
    """Set a chapter's look, with no progress bars."""
    os.environ["TQDM_DISABLE"] = "1"
    plots.use_theme()
    pd.set_option("display.precision", 4)


def glue(**values: Any) -> None:
    """Hand numbers or words to the prose, which quotes them as {glue:text}`name:.3f`.

    This writes myst-nb's hidden output itself, since importing myst-nb takes a second.
    """
    prefix = "application/papermill.record/"
    for name, value in values.items():
        plain = value.item() if isinstance(value, np.generic) else value
        metadata = {"scrapbook": {"name": name, "mime_prefix": prefix}}
        display({prefix + "text/plain": repr(plain)}, raw=True, metadata=metadata)


def say(markdown: str) -> None:
    """Show a sentence that the run wrote."""
    display(Markdown(markdown))


def figure(caption: str, alt: str) -> None:
    """Show the current figure, with its caption and a description for those who cannot see it."""
    take_figure(caption, alt).show()


def table(frame: pd.DataFrame, caption: str, formats: Any = "{:.4g}", index: bool = True) -> None:
    """Show a table. `formats` is one format for all floats, or a format for each column."""
    show_html(table_html(frame, caption, formats, index, default="{:.3f}"))

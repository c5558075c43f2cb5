"""Outputs that look the same in JupyterLab and in the rendered book."""

import html
import io
import os
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import HTML, Image, Markdown, display

from reelib import plots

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
    drawing, png = plt.gcf(), io.BytesIO()
    drawing.savefig(png, format="png", dpi=170, facecolor="white", bbox_inches="tight")
    plt.close(drawing)
    display(Image(png.getvalue(), alt=alt, width=round(100 * drawing.get_figwidth())))
    display(HTML(_caption(caption)))


def table(frame: pd.DataFrame, caption: str, formats: Any = "{:.4g}", index: bool = True) -> None:
    """Show a table. `formats` is one format for all floats, or a format for each column."""
    # pandas gives the index's names a row of their own; the corner above the index is free.
    corner = [None] * (frame.columns.nlevels - 1) + [frame.index.name if index else None]
    frame = frame.rename_axis(index=[None] * frame.index.nlevels, columns=corner)
    style = frame.style.format(precision=3, na_rep="–", escape="html")
    if isinstance(formats, str):
        formats = dict.fromkeys(frame.select_dtypes("float").columns, formats)
    style = style.format(formats, subset=list(formats), na_rep="–", escape="html")
    words = np.flatnonzero([not pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes])
    style.set_table_styles([{"selector": f".col{j}", "props": "text-align: left"} for j in words])
    body = (style if index else style.hide()).to_html(table_attributes='class="dataframe"')
    body = body.replace(" ± ", "&nbsp;±&nbsp;").replace("≥ ", "≥&nbsp;").replace("≤ ", "≤&nbsp;")
    display(HTML(f'<div class="wide">{body}</div>{_caption(caption)}'))


def _caption(text: str) -> str:
    return f'<p class="book-caption">{html.escape(text)}</p>'

"""A job's results: shown in its notebook as they come, then written out with `report.html`."""

import base64
import io
import math
import os
import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from html import escape
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML, Image, display

from reelib.io.files import naming, new_folder, replacing, split_sheet
from reelib.io.model_files import save
from reelib.io.tables import write_csv

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #262626; background: #fff;
       max-width: 50rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
.answer { border-left: 4px solid #0173b2; background: #eef5fa; padding: .7rem 1rem }
.book-caption, footer { color: #595959; font-size: .9rem } .wide { overflow-x: auto }
img { max-width: 100% } table { border-collapse: collapse; font-size: .9rem }
th, td { padding: .2rem .6rem; text-align: right; border-bottom: 1px solid #ddd }
"""


class Report:
    """One run of a job. Every text is escaped, and no result is written until `finish`.

    `files` holds the job's file parameters, of which `needs` must be given unless none is.
    """

    def __init__(
        self, job: str, out: str, files: Mapping[str, str], needs: list[str], writes: list[str]
    ) -> None:
        self.job, self.files = job, {name: path for name, path in files.items() if path}
        self.is_example = not self.files
        if self.files and (missing := [name for name in needs if name not in self.files]):
            raise ValueError(f"{job} also needs the parameter {missing[0]}, which names a file")
        if self.is_example and not out:
            self._scratch = tempfile.TemporaryDirectory()
            out = self._scratch.name
        self.folder = Path(out or new_folder(f"{job}-results"))
        self._examples = new_folder(self.folder / "example")
        for path in self.files.values():
            for target in (self.folder / name for name in [*writes, "report.html"]):
                if target.exists() and target.samefile(split_sheet(path)[0]):
                    raise ValueError(f"this would overwrite its input {path}; choose another out")
        self._answer, self._parts = "", list[str]()

    def example(self, name: str, contents: Any = None) -> str:
        """Give a path in the `example` folder, where a new user finds files to copy the form of."""
        self._examples.mkdir(parents=True, exist_ok=True)
        if contents is not None:
            _write(contents, self._examples / name)
        return str(self._examples / name)

    def progress(self, text: str) -> None:
        """Tell whoever is waiting at the command line."""
        if "REELIB_PROGRESS" in os.environ:
            print(text, flush=True)

    def answer(self, text: str) -> None:
        """State the result, with which the report opens."""
        self._answer = ("Simulated example. " if self.is_example else "") + text
        display(HTML(f'<p class="answer"><strong>{escape(self._answer)}</strong></p>'))

    def heading(self, text: str) -> None:
        """Start a section of the report; the notebook has its own headings."""
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def say(self, text: str) -> None:
        """Add a paragraph."""
        self._add(f"<p>{escape(text)}</p>")

    def warn(self, text: str) -> None:
        """Add a paragraph that is also shown at the command line."""
        self.say(text)
        self.progress(text)

    def unused(self, names: list[str]) -> None:
        """List the columns that played no part, so that a misspelt header is noticed."""
        if names:
            self.warn(f"Columns not used: {', '.join(names)}.")

    def table(self, frame: pd.DataFrame, caption: str, digits: int = 4, most: int = 20) -> None:
        """Add the first rows of a table."""

        def cell(value: Any) -> str:
            if isinstance(value, str):
                return f'<td style="text-align: left">{escape(value)}</td>'
            if not isinstance(value, float):
                return f"<td>{escape(str(value))}</td>"
            # A purity of 0.99999 is not 1.
            nines = int(-math.log10(1 - value)) if 0.99 < value < 1 else 0
            return f"<td>{'–' if math.isnan(value) else f'{value:.{max(digits, nines + 2)}g}'}</td>"

        words, left = frame.select_dtypes(exclude=["number", "bool"]), ' style="text-align: left"'
        head = "".join(f"<th{left * (name in words)}>{escape(str(name))}</th>" for name in frame)
        rows = frame.head(most).itertuples(index=False)
        body = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
        if len(frame) > most:
            caption += f" The first {most} of {len(frame):,} rows are shown."
        table = f'<table class="dataframe"><thead><tr>{head}</tr></thead>{body}</table>'
        self._add(f'<div class="wide">{table}</div>{self._caption(caption)}')

    def figure(self, caption: str, alt: str) -> None:
        """Add the current matplotlib figure, with a description for those who cannot see it."""
        import matplotlib.pyplot as plt

        drawing, png = plt.gcf(), io.BytesIO()
        drawing.savefig(png, format="png", dpi=130, facecolor="white", bbox_inches="tight")
        plt.close(drawing)
        width = round(100 * drawing.get_figwidth())
        display(Image(png.getvalue(), alt=alt, width=width))
        self._parts.append(_picture(png.getvalue(), "png", alt, width))
        self._add(self._caption(caption))

    def regions(self, paths: pd.Series, pictures: Iterable[Any]) -> None:
        """Add a small picture of each photo that could be read, from `photo.drawing.pictures`."""
        from PIL.Image import fromarray

        tiles = ""
        for (row, path), pixels in zip(paths.items(), pictures, strict=True):
            if pixels is not None:
                small, jpeg = fromarray(pixels), io.BytesIO()
                small.thumbnail((240, 240))
                small.save(jpeg, "jpeg", quality=80)
                label = f"Row {row}: {Path(path).name}"
                picture = _picture(jpeg.getvalue(), "jpeg", label, 150)
                tiles += f'<div style="width: 150px">{picture}<div>{escape(label)}</div></div>'
        style = (
            "display: flex; flex-wrap: wrap; gap: 8px; font-size: .7rem; overflow-wrap: anywhere"
        )
        self.heading("What was measured")
        caption = "Orange marks the liquid that was measured, and blue any lit backdrop."
        self._add(f'<div style="{style}">{tiles}</div>{self._caption(caption)}')

    @contextmanager
    def about(self, path: str) -> Iterator[None]:
        """Work on a file's rows: an error names the file, and a warning joins the report."""
        with naming(path), warnings.catch_warnings(record=True) as caught:
            yield
        for text in dict.fromkeys(str(w.message) for w in caught if w.category is UserWarning):
            self.warn(text)

    def finish(self, results: Mapping[str, Any]) -> None:
        """Write the tables or model, and the report. None replaces a file until all are whole."""
        inputs = ", ".join(f"{name}: {Path(path).name}" for name, path in self.files.items())
        source = f"{inputs or 'An example'}. reelib {version('reelib')}, {time.strftime('%F %R')}."
        page = (
            f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{self.job}</title>'
            f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>'
            f'<h1>reelib: {self.job}</h1><p class="answer">{escape(self._answer)}</p>\n'
            + "\n".join([*self._parts, f"<footer>{escape(source)}</footer></html>"])
        )
        self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as drafts:
            for name, contents in {**results, "report.html": page}.items():
                _write(contents, drafts.enter_context(replacing(self.folder / name)))
        self.progress(self._answer)

    def _caption(self, text: str) -> str:
        return f'<p class="book-caption">{"Simulated. " * self.is_example}{escape(text)}</p>'

    def _add(self, html: str) -> None:
        self._parts.append(html)
        display(HTML(html))


def _picture(data: bytes, kind: str, alt: str, width: int) -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return f'<img src="{source}" alt="{escape(alt)}" width="{width}">'


def _write(contents: Any, path: Path) -> None:
    if isinstance(contents, str):
        path.write_text(contents, encoding="utf-8", errors="replace")
    else:
        (write_csv if isinstance(contents, pd.DataFrame) else save)(contents, path)

"""A job's results: shown in its notebook as they come, then written out with `report.html`."""

import base64
import io
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from markupsafe import Markup

from reelib.display import readable, render, show_html, table_html, take_figure
from reelib.display.tables import Format, table_styles
from reelib.io.account import Account
from reelib.io.files import naming, new_folder
from reelib.jobs import console, results
from reelib.jobs.parameters import JobParameters

MAX_COLUMNS = 18  # a label and each of the 17 rare earths
MAX_NAMES = 12
MAX_COLUMNS_READ = 80
THUMBNAIL_PIXELS = 240
SCROLL_WITHIN_SECONDS = 30
_COLUMNS_READ = "How the columns were read"


@dataclass(frozen=True)
class Setting:
    """A parameter as the report lists it."""

    name: str
    value: str
    is_default: bool
    help: str


class Report[P: JobParameters]:
    """One run of a job. Every text is escaped, and no result is written until `finish`.

    A step begins with `section`, which empties that section, so that a cell can be run again.
    What is said before the first section stands right under the answer.
    """

    def __init__(self, given: P) -> None:
        self.given = given
        self.is_example = given.is_example
        self.folder = results.choose_folder(given)
        self._examples = new_folder(self.folder / "example")
        self._answer = ""
        self._details: Sequence[str] = ()
        self._sections: dict[str, dict[str, Markup]] = {"": {}}
        self._current = ""

    def example(self, name: str, contents: Any = None) -> str:
        """Give a path in the `example` folder, where a new user finds files to copy the form of."""
        self._examples.mkdir(parents=True, exist_ok=True)
        if contents is not None:
            results.write(contents, self._examples / name)
        return str(self._examples / name)

    def use_example(self, **values: Any) -> P:
        """The parameters, with the example's value for each that the user did not state."""
        lacking = {name: value for name, value in values.items() if not self.given.is_stated(name)}
        self.given = replace(self.given, **lacking)
        return self.given

    @property
    def draft(self) -> Path:
        """Where a reader may draft a `columns` file. It never replaces one that was filled in."""
        names = (f"columns-{number}.csv" if number > 1 else "columns.csv" for number in count(1))
        return next(self.folder / name for name in names if not (self.folder / name).exists())

    def progress(self, text: str) -> None:
        """Tell whoever is waiting at the command line."""
        console.tell(text)

    def answer(self, text: str, *details: str) -> None:
        """State the result, and any paragraphs of its conditions.

        The report opens with it, and the notebook and the command end with it.
        """
        self._answer = ("Simulated example. " if self.is_example else "") + text
        self._details = [detail for detail in details if detail]

    def section(self, title: str) -> None:
        """Begin a section of the report, or begin it afresh. The notebook has its own headings."""
        self._sections[title] = {}
        self._current = title

    def say(self, text: str) -> None:
        """Add a paragraph."""
        self._add(text, Markup("<p>{}</p>").format(text))

    def warn(self, text: str) -> None:
        """Add a paragraph that stands out, and is also shown at the command line."""
        if any(text in parts for parts in self._sections.values()):
            return  # a second fit, or a cell that is run again, has the same warnings
        self._add(text, Markup('<p class="warning">{}</p>').format(text))
        self.progress(text)

    def unused(self, names: Sequence[str]) -> None:
        """List the columns that played no part, so that a misspelt header is noticed."""
        if names:
            more = f", and {len(names) - MAX_NAMES:,} more" if len(names) > MAX_NAMES else ""
            text = f"Columns not used: {', '.join(names[:MAX_NAMES])}{more}."
            self.say(text)
            self.progress(text)

    def columns(self, *accounts: Account, unused: Sequence[str] | None = None) -> None:
        """Add the section on how the columns were read. Doubtful values go under the answer.

        `unused` replaces the readers' own list, for a job that uses more columns or fewer.
        """
        self._current = ""
        for query in (query for account in accounts for query in account.queries):
            self.warn(query)
        self.section(_COLUMNS_READ)
        if accounts:
            read = Account([column for it in accounts for column in it.columns], [], [])
            caption = "Check each column's unit and range against what you know of it."
            self.table(read.table(), caption, most=MAX_COLUMNS_READ)
        unread = [name for account in accounts for name in account.unused]
        self.unused(unread if unused is None else unused)

    def table(
        self,
        frame: pd.DataFrame,
        caption: str,
        digits: int = 4,
        most: int = 20,
        formats: Mapping[Any, Format] | None = None,
    ) -> None:
        """Add the first `most` rows of a table, without its index.

        Floats have `digits` significant figures, unless `formats` gives their column a format
        such as "{:+.1f}", or a function such as `reelib.display.per_cent`.
        """
        if len(frame) > most:
            caption += f" The first {most} of {len(frame):,} rows are shown."
        if frame.shape[1] > MAX_COLUMNS:
            caption += f" The first {MAX_COLUMNS} of {frame.shape[1]:,} columns are shown."
        shown = frame.iloc[:most, :MAX_COLUMNS]
        default = partial(readable, digits=digits)
        html = table_html(shown, self._caption(caption), formats or {}, default=default)
        self._add(html, html)

    def figure(self, caption: str, alt: str) -> None:
        """Add the current matplotlib figure, with a description for those who cannot see it."""
        with warnings.catch_warnings():
            # With no font for a user's label, the figure is still worth having.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            figure = take_figure(self._caption(caption), alt)
        figure.show()
        self._sections[self._current][figure.png] = figure.html()

    def gallery(self, tiles: Iterable[tuple[np.ndarray, Sequence[str]]], caption: str) -> None:
        """Add small pictures. Each tile is 8-bit RGB pixels, and the lines of text under them."""
        shown = [{"jpeg": _thumbnail(pixels), "lines": lines} for pixels, lines in tiles]
        self._add(caption, render("gallery.html", tiles=shown, caption=self._caption(caption)))

    @contextmanager
    def about(self, path: str) -> Iterator[None]:
        """Work on a file's rows: an error names the file, and a warning joins the report."""
        with naming(path), self.noting_warnings():
            yield

    @contextmanager
    def noting_warnings(self) -> Iterator[None]:
        """Put the library's warnings in the report, and not in the notebook's margin."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
        for text in dict.fromkeys(str(w.message) for w in caught if w.category is UserWarning):
            self.warn(text)

    def finish(self, files: Mapping[str, Any]) -> None:
        """Write the tables or the model, and the report. Then show the answer."""
        described = {name: self.given.writes[name] for name in files}
        page = render(
            "report.html",
            job=self.given.job,
            answer=self._answer,
            details=self._details,
            sections=dict(sorted(self._sections.items(), key=lambda it: it[0] == _COLUMNS_READ)),
            settings=_settings(self.given),
            files=described,
            table_styles=table_styles(),
            version=version("reelib"),
            time=time.strftime("%Y-%m-%d %H:%M"),
        )
        results.publish(self.given, self.folder, {results.REPORT: str(page), **files})
        self._current = ""
        folder = self.folder.absolute()
        ending = render(
            "finished.html",
            answer=self._answer,
            details=self._details,
            folder=folder,
            link=_link(folder, page),
            until=round(1000 * (time.time() + SCROLL_WITHIN_SECONDS)),
        )
        show_html(ending)
        self.progress("\n".join([self._answer, *self._details]))

    def _caption(self, text: str) -> str:
        return f"Simulated. {text}" if self.is_example else text

    def _add(self, key: str, html: Markup) -> None:
        self._sections[self._current][key] = html
        show_html(html)


def case_labels(table: pd.DataFrame) -> pd.Series:
    """What to call each row: its `case`, or else its row in the file, which is the table's index.

    >>> case_labels(pd.DataFrame({"case": ["lean ore", ""]}, index=[2, 3])).tolist()
    ['lean ore', 'row 3']
    """
    rows = pd.Series([f"row {number}" for number in table.index], table.index)
    if "case" not in table:
        return rows
    names = table["case"].astype(object).fillna("").astype(str).str.strip()
    return names.where(names != "", rows)


def _settings(given: JobParameters) -> list[Setting]:
    """Each parameter that has a value. A report is sent to others, so it holds no folder's name."""
    found = []
    for name, declared in given.declarations().items():
        value = getattr(given, name)
        if name == "out" or not (given.is_stated(name) or value):
            continue
        if isinstance(value, Mapping):
            items = [f"{key}: {item}" for key, item in value.items()]
        else:
            items = list(value) if isinstance(value, tuple) else [value]
            items = [Path(item).name for item in items] if declared.is_input else items
        texts = [f"{item:.12g}" if isinstance(item, float) else str(item) for item in items]
        found.append(Setting(name, ", ".join(texts), not given.is_stated(name), declared.help))
    return found


def _link(folder: Path, page: str) -> str:
    """JupyterLab opens files under the notebook's folder. For any other, the link is the page."""
    report = (folder / results.REPORT).resolve()
    if report.is_relative_to(Path.cwd().resolve()):
        return quote(report.relative_to(Path.cwd().resolve()).as_posix())
    return f"data:text/html;base64,{base64.b64encode(page.encode(errors='replace')).decode()}"


def _thumbnail(pixels: np.ndarray) -> str:
    from PIL import Image

    small, jpeg = Image.fromarray(pixels), io.BytesIO()
    small.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
    small.save(jpeg, "jpeg", quality=80)
    return base64.b64encode(jpeg.getvalue()).decode()

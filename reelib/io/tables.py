"""One table, from a CSV, TSV or Excel file as people save it."""

import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from reelib.io import columns as names
from reelib.io import compositions, feeds, layout, missing, sources, units
from reelib.io.account import Account, listed
from reelib.io.assays import join_bounds
from reelib.io.columns import Meaning
from reelib.io.files import naming, split_sheet
from reelib.io.grids import Grid
from reelib.io.measures import Measure, Source, read_measure, settle_unmarked
from reelib.io.queries import implausible
from reelib.io.renaming import Columns, Renaming
from reelib.io.vocabulary import parse_phrase


@dataclass(frozen=True)
class Sheet:
    """A table in standard units, labelled by the row numbers that a spreadsheet shows for it.

    `written` has the file's cells as text, to be passed on unchanged, and `headers` has the
    header, with its unit, under which each of those columns is written back.
    """

    values: pd.DataFrame
    written: pd.DataFrame
    headers: dict[str, str]
    account: Account
    renaming: Renaming

    def beside(self, results: pd.DataFrame) -> pd.DataFrame:
        """The file's rows, then the results. A column whose name they take gains `_given`."""
        taken = {*self.headers.values(), *results}

        def free(header: str) -> str:
            return free(f"{header}_given") if header in taken else header

        headers = {
            name: free(header) if name in results or header in results else header
            for name, header in self.headers.items()
        }
        return self.written.rename(columns=headers).join(results)

    def require(self, needed: Sequence[str], draft: str | Path | None = None) -> None:
        """Stop if a column is missing, and write a draft of the `columns` file to `draft`."""
        missing.require(needed, list(self.values), self.account.unused, self.renaming, draft)


def read_table(
    path: str | Path, columns: Columns = None, encoding: str | None = None
) -> pd.DataFrame:
    """Read a CSV, TSV or Excel table, or raise a ValueError that names the file, row and column.

    Titles, blank rows and footers are skipped. reelib's columns get their standard names and
    units, `time` becomes dates, and `photo` is resolved against the file's folder. A bound such
    as "<0.01" stays text, as do labels such as "007". Your own columns are kept. A value that no
    plant has gives a warning.

    Parameters
    ----------
    path
        The file. "assays.xlsx#March" chooses a sheet.
    columns, encoding
        As for `read_log`.
    """
    sheet = _read(path, (), columns, encoding, needs_time=True)
    for query in sheet.account.queries:
        warnings.warn(query, stacklevel=2)
    return sheet.values.reset_index(drop=True)


def read_sheet(
    path: str | Path,
    numeric: Collection[str] = (),
    columns: Columns = None,
    encoding: str | None = None,
) -> Sheet:
    """Read a table for a job. The columns named in `numeric` must be there, and hold numbers.

    A `time` that cannot be read stays text, since not every job needs it.
    """
    return _read(path, numeric, columns, encoding, needs_time=False)


def _read(
    path: str | Path,
    numeric: Collection[str],
    columns: Columns,
    encoding: str | None,
    needs_time: bool,
) -> Sheet:
    renaming = sources.read_renaming(columns, encoding)
    file = split_sheet(path)[0]
    with naming(path):
        grid = _only_table(sources.open_grids(path, renaming, encoding), renaming, file)
        body = layout.find_table(grid, renaming)
        sheet = _Reader(body, renaming, numeric, Path(path).name).read(needs_time)
    if "photo" in sheet.values:
        paths = sheet.written["photo"].str.strip().str.strip('"').str.replace("\\", "/")
        folder = file.absolute().parent
        sheet.values["photo"] = paths.where(paths != "").map(lambda p: str(folder / p), "ignore")
    return sheet


def _only_table(grids: list[Grid], renaming: Renaming, file: Path) -> Grid:
    hits = [layout.best_likeness(grid, renaming)[0] for grid in grids]
    likely = [grid for grid, n in zip(grids, hits, strict=True) if n >= min(2, max(hits))]
    if len(likely) > 1:
        raise ValueError(
            f"the sheets {listed([grid.sheet for grid in likely])} each hold a table; choose one, "
            f"as in {file.name}#{likely[0].sheet}"
        )
    return likely[0]


class _Reader:
    """Gives each column of a table its name, and reads it as what it is."""

    def __init__(
        self, body: layout.Body, renaming: Renaming, numeric: Collection[str], file: str
    ) -> None:
        self.text, self.renaming, self.numeric = body.text, renaming, numeric
        self.account = Account(queries=[*body.queries])
        self.found = [
            sources.with_cell_units(column, found, renaming.apply(str(header)))
            for (header, column), found in zip(
                self.text.items(), renaming.recognise(list(self.text)), strict=True
            )
        ]
        self.time = sources.find_time(self.text, self.found)
        self.names = self._names()
        self.measured = self._measured()
        marks = [j for j, name in enumerate(self.names) if j in self.measured or name in numeric]
        usual = sources.usual_marks(self.text, marks, body.grid.separator)
        self.source = Source(file, usual, self.time is not None, body.grid.hides_formats)

    def read(self, needs_time: bool) -> Sheet:
        values: dict[str, pd.Series] = {}
        written, headers, measures = {}, {}, []
        for j, (name, found) in enumerate(zip(self.names, self.found, strict=True)):
            column = self.text.iloc[:, j]
            headers[name] = name
            if self.time and j in self.time.positions:
                written[name], headers[name] = column, str(column.name) if found.remark else name
                values["time"] = values.get("time", self.time.text)
            elif j in self.measured:
                reading = read_measure(column, found, self.source)
                written[name], headers[name] = reading.numbers.spelt, _header(name, found)
                values[found.name] = reading.measure.values
                measures.append(reading.measure)
                self.account.columns.append(reading.entry)
            elif name in self.numeric:
                written[name], values[name], entry = sources.asked_column(column, name, self.source)
                self.account.columns.append(entry)
            else:
                written[name], values[name] = sources.own_column(column, name, self.source)
                if not found.name and self.renaming.apply(name):
                    self.renaming.check_unread(name)
                    self.account.unused.append(name)
        if self.time:
            values["time"] = self._times(self.time, needs_time)
        if "phase" in values:
            values["phase"] = values["phase"].map(_phase, "ignore")
        self._check_readings(measures)
        table = self._converted(values, measures)
        if absent := [name for name in self.numeric if name not in table]:
            raise ValueError(
                f"there is no column {absent[0]}; it has {listed(list(self.text), 12)}"
            )
        self.account.queries.extend(implausible(table))
        self.account.queries[:] = [f"{self.source.file}: {text}" for text in self.account.queries]
        return Sheet(table, pd.DataFrame(written), headers, self.account, self.renaming)

    def _names(self) -> list[str]:
        """Each column's name. One that says again what another does keeps its header."""
        asked = {names.key(name): name for name in self.numeric}
        chosen: list[str] = []
        for j, (header, found) in enumerate(zip(self.text, self.found, strict=True)):
            name = found.name or asked.get(names.key(self.renaming.apply(header))) or header
            is_other_time = found.name == "time" and self.time and self.time.positions != [j]
            in_other_unit = name in chosen and self.found[chosen.index(name)].unit != found.unit
            chosen.append(header if is_other_time or in_other_unit else name)
        for name, n in Counter(chosen).items():
            if n > 1:
                twice = [h for h, other in zip(self.text, chosen, strict=True) if other == name]
                raise ValueError(
                    f"the columns {twice[0][:60]} and {twice[1][:60]} share a name; rename one"
                )
        return chosen

    def _measured(self) -> list[int]:
        """The positions of the columns that reelib computes with."""
        labels = {"", *names.OTHERS}
        if "phase" in self.names:
            labels -= {"stage", "value", "sd"}
        return [j for j, found in enumerate(self.found) if found.name not in labels]

    def _times(self, time: sources.TimeColumn, needs_time: bool) -> pd.Series:
        with suppress(*() if needs_time else [ValueError]):
            read = time.read(self.source.usual_marks)
            entry = sources.time_entry(self.source.file, self.text, time, read)
            self.account.columns.insert(0, entry)
            return read.values
        return time.text.where(time.text != "")

    def _check_readings(self, measures: list[Measure]) -> None:
        """A table of readings states one unit for `value` and `sd`, and states it once."""
        stated = [one.unit for one in measures if one.name in ("value", "sd")]
        if any(stated) and (not all(stated) or "unit" in map(names.key, self.names)):
            raise ValueError(
                "columns value and sd: state the unit of both, or else only in a column unit"
            )

    def _converted(self, values: dict[str, pd.Series], measures: list[Measure]) -> pd.DataFrame:
        """The table with its measures in standard units. Oxides are left for `read_records`."""
        measures, queries = settle_unmarked(measures, self.source.is_timed)
        oxides = [one for one in measures if one.name.startswith("oxide_")]
        others = [one for one in measures if not one.name.startswith("oxide_")]
        others, feed_queries = feeds.convert_feed(others)
        of_oxides = feeds.convert_feed(oxides)[0] if len(oxides) > 1 else []
        feed = feeds.Feed.of(others + of_oxides)
        others, assay_queries = compositions.convert_others(others, feed, beside=of_oxides)
        self.account.queries.extend(queries + feed_queries + assay_queries)

        oxides = [feeds.without_bounds(one) for one in oxides]
        converted = {one.name: join_bounds(one.values, one.side) for one in others + oxides}
        gone = {one.name for one in measures} - set(converted)
        kept = {name: column for name, column in values.items() if name not in gone}
        return compositions.with_strengths(pd.DataFrame(kept | converted, self.text.index))


def _header(name: str, found: Meaning) -> str:
    """A header that will be read as this one was."""
    unit = found.unit
    if name != found.name or unit in (None, names.standard_unit(name), names.OXIDE_PER_CENT):
        return name
    if unit == units.PER_CENT:
        return f"{name} %"
    return f"{name.removesuffix('_l_min').removesuffix('_mol_l')} ({unit})"


def _phase(cell: object) -> object:
    """A phase by its standard name, however it is spelt. Anything else stays as it is."""
    phrase = parse_phrase(str(cell))
    is_phase = phrase and len(phrase.words) == 1 and phrase.words <= set(names.PHASES)
    return min(phrase.words) if phrase and is_phase and not phrase.numbers else cell

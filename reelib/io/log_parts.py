"""One file or sheet of a log, wide or long, as measures with the time or case of each."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import timezone

import numpy as np
import pandas as pd

from reelib.io import columns, dates, long_tables, photo_readings, sources
from reelib.io.account import Account, listed
from reelib.io.columns import Meaning
from reelib.io.layout import Body
from reelib.io.measures import Measure, Source, read_measure, settle_unmarked
from reelib.io.renaming import Renaming
from reelib.io.vocabulary import parse_phrase

KEYS = ("time", "case")
_NOT_MEASURED = ["", *columns.OTHERS, *columns.BOX]
# What else a table with no times may call its cases.
_RUN = re.compile("(case|run|trial|test|experiment|试验|实验)(id|no|number|name|编?号)?")
_COUNTED_DATES = {"excel": (36_526, 73_051), "unix": (9.4e8, 4.2e9), "unix ms": (9.4e11, 4.2e12)}


@dataclass(frozen=True)
class Part:
    """A table's measures, and its other columns on the same index: `time`, `case`, `sample`, and
    those of the user's own that a job asked for. A wide table's index is its rows' numbers."""

    file: str
    others: pd.DataFrame
    measures: list[Measure]
    is_wide: bool
    zone: timezone | None
    is_from_photos: bool = False


@dataclass(frozen=True)
class PartReader:
    """Reads the tables of one file or sheet, and enters what it finds in `account`.

    `title` is the sheet's name or the file's. It completes headers such as "La" on a sheet "Feed".
    """

    file: str
    title: str
    renaming: Renaming
    numeric: Collection[str]
    account: Account

    def read(self, body: Body) -> list[Part]:
        self._query(body.queries)
        text = body.text
        measured = [j for j, header in enumerate(text) if self._is_measured(header)]
        usual = sources.usual_marks(text, measured, body.grid.separator)
        renaming = self.renaming
        is_from_photos = bool(photo_readings.targets(text))
        if is_from_photos:
            time = sources.find_time(text, renaming.recognise(list(text)))
            text, queries = photo_readings.as_assays(text, time, renaming, usual)
            self._query(queries)
            usual, renaming = {"."}, Renaming()
        names = {one.name for one in renaming.recognise(list(text))}
        if "stage" in names and "time" not in names and (date := _survey_date(self.title, body)):
            text = text.assign(time=date).astype(object)
        source = Source(self.file, usual, False, body.grid.hides_formats)
        reader = replace(self, renaming=renaming)
        parts = [reader._part(block, source) for block in _side_by_side(text) if len(block)]
        return [replace(part, is_from_photos=is_from_photos) for part in parts if part]

    def _is_measured(self, header: str) -> bool:
        role = long_tables.role(header, self.renaming)
        return role == "value" or role == columns.known(role) and role not in _NOT_MEASURED

    def _query(self, queries: list[str]) -> None:
        self.account.queries.extend(f"{self.file}: {query}" for query in queries)

    def _part(self, text: pd.DataFrame, source: Source) -> Part | None:
        """One table's part of the log, or None if it has nothing that reelib knows."""
        plan = long_tables.find_plan(text, self.renaming)
        found = self._meanings(text, plan)
        time = _find_time(text, found, self.renaming)
        if not time:
            found = _with_runs_as_cases(text, found)
        if plan and plan.by_stage:
            text = long_tables.filled_down(text, plan, self.renaming)
            time = time and replace(time, text=long_tables.fill_down(time.text))
        source = replace(source, is_timed=time is not None)

        first_entry = len(self.account.columns)
        taken = {*(plan.positions if plan else ()), *(time.positions if time else ())}
        qualities = _quality_columns(text, found, self.renaming) if time and not plan else {}
        free = sorted(set(range(len(found))) - taken - set(qualities.values()))
        measured = [j for j in free if found[j].name not in _NOT_MEASURED]
        wide = [self._wide_measure(text, j, qualities.get(j), found[j], source) for j in measured]
        rest = {j: found[j].name for j in free if j not in measured}
        others = self._others(text, rest, source, is_wide=plan is None)
        long = self._long_measures(text, plan, source) if plan else []
        # A table of nothing but times asks for estimates at them.
        is_only_times = not plan and not free
        if not (wide or long or set(others) - {"case", "sample"} or is_only_times):
            return None

        recorded = _rows_with_values(wide + long, text.index)
        times = None
        if time:
            # The rows of tags that are not used may hold anything.
            times = time.read(source.usual_marks, recorded if plan else None)
            entry = sources.time_entry(self.file, text, time, times)
            self.account.columns.insert(first_entry, entry)
            others.insert(0, "time", times.values)
            _check_times(others["time"], recorded, entry.header)
            others = others[others["time"].notna()]
        if plan:
            others, measures = _pivoted(others[recorded[others.index]], wide, long)
        else:
            measures = [one.take(one.values.index.isin(others.index)) for one in wide]
        measures, queries = settle_unmarked(measures, source.is_timed)
        self._query(queries)
        return Part(self.file, others, measures, plan is None, times.zone if times else None)

    def _wide_measure(
        self, text: pd.DataFrame, position: int, quality: int | None, found: Meaning, source: Source
    ) -> Measure:
        """A whole column, less the rows that its column of quality rejects."""
        column = text.iloc[:, position]
        if quality is None:
            return self._measure(column, found, source, {})
        codes = text.iloc[:, quality]
        is_good = long_tables.is_good_quality(codes, self.renaming)
        rejected = long_tables.count_codes(codes[~is_good])
        return self._measure(column.where(is_good, ""), found, source, rejected)

    def _others(
        self, text: pd.DataFrame, names: dict[int, str], source: Source, is_wide: bool
    ) -> pd.DataFrame:
        """The labels and the user's own numbers, among the columns that are not measures."""
        asked = {columns.key(name): name for name in self.numeric}
        others = {}
        for position, name in names.items():
            header, column = text.columns[position], text.iloc[:, position]
            if name == "case" or name == "sample" and is_wide:
                others[name] = sources.own_column(column, name, source)[1]
            elif own := asked.get(columns.key(header)):
                _, others[own], entry = sources.asked_column(column, own, source)
                self.account.columns.append(entry)
            elif self.renaming.apply(header):
                if not name:
                    self.renaming.check_unread(header)
                self.account.unused.append(header)
        return pd.DataFrame(others, text.index)

    def _meanings(self, text: pd.DataFrame, plan: long_tables.LongLayout | None) -> list[Meaning]:
        found = self.renaming.recognise(list(text))
        title = self.renaming.apply(self.title)
        title = "" if title.isdigit() else title  # a sheet "2" need not be stage 2
        for j, header in enumerate(text):
            renamed = self.renaming.apply(header)
            is_value = long_tables.role(header, self.renaming) == "value"
            if not plan and renamed and (is_value or not found[j].name):
                rest = "".join(re.findall(r"[(\[（].*", renamed)) if is_value else renamed
                if (is_value or parse_phrase(rest)) and title and columns.known(f"{title} {rest}"):
                    renamed = f"{title} {rest}"
                    found[j] = self.renaming.meaning(renamed)
            found[j] = sources.with_cell_units(text.iloc[:, j], found[j], renamed)
        return found

    def _measure(
        self, column: pd.Series, found: Meaning, source: Source, rejected: dict[str, int]
    ) -> Measure:
        reading = read_measure(column, found, source)
        statuses = reading.entry.status_words | rejected
        self.account.columns.append(replace(reading.entry, status_words=statuses))
        return reading.measure

    def _long_measures(
        self, text: pd.DataFrame, plan: long_tables.LongLayout, source: Source
    ) -> list[Measure]:
        title = self.renaming.apply(self.title)
        phase = title if columns.known(f"{title} 1").endswith("_1") else ""
        measures, unknown = [], []
        for series in long_tables.split(text, plan, self.renaming, phase):
            if series.found.name:
                measures.append(self._measure(series.text, series.found, source, series.rejected))
            elif not series.is_ignored and "".join(series.text.iloc[:1000]).strip():
                self.renaming.check_unread(str(series.text.name))
                unknown.append(str(series.text.name))
        if not measures and any(columns.known(f"aqueous {header}") for header in unknown):
            raise ValueError(
                "the rows give a stage but no phase; add a column phase, or name the columns in "
                "`columns`, as in 'aqueous Nd (g/L)'"
            )
        self.account.unused.extend(unknown)
        return measures


def _side_by_side(text: pd.DataFrame) -> list[pd.DataFrame]:
    """Split a trend export, in which each tag has its own column of times before its values."""
    starts = [
        j
        for j, header in enumerate(text)
        if re.search("(time|timestamp|时间)$", columns.key(header))
        and sources.holds(text.iloc[:, j], dates.is_date)
    ]
    widths = np.diff([*starts, text.shape[1]])
    if len(starts) < 2 or starts[0] != 0 or widths.min() < 2:
        return [text]
    is_repeated = len({columns.key(text.columns[j]) for j in starts}) == 1
    if not is_repeated and len(set(widths)) > 1:
        return [text]
    blocks = [text.iloc[:, start : start + n] for start, n in zip(starts, widths, strict=True)]
    return [block.set_axis(["time", *block.columns[1:]], axis=1) for block in blocks]


def _quality_columns(
    text: pd.DataFrame, found: list[Meaning], renaming: Renaming
) -> dict[int, int]:
    """For each meter in a wide table, the column of its quality: the next, or the table's own."""
    keys = [columns.key(renaming.apply(header)) for header in text]
    qualities = [j for j, key in enumerate(keys) if re.search("(quality|validity|质量码)$", key)]
    meters = [j for j, one in enumerate(found) if one.name in columns.METERS]
    if len(qualities) == 1 and long_tables.role(text.columns[qualities[0]], renaming) == "quality":
        return dict.fromkeys(meters, qualities[0])
    return {j: j + 1 for j in meters if j + 1 in qualities}


def _find_time(
    text: pd.DataFrame, found: list[Meaning], renaming: Renaming
) -> sources.TimeColumn | None:
    """The table's time, whose date or time of day may have a header of the user's own."""
    unknown = [j for j, one in enumerate(found) if not one.name and renaming.apply(text.columns[j])]

    def holding(test: Callable[[str], bool]) -> list[int]:
        return [j for j in unknown if sources.holds(text.iloc[:, j], test)]

    time = sources.find_time(text, found)
    if time and not sources.holds(time.text, lambda cell: dates.is_date(cell) and ":" not in cell):
        return time
    dated = time.positions if time else holding(lambda c: dates.is_date(c) and not c.isdigit())
    if len(dated) > 1 and not time:
        raise ValueError(
            f"the columns {listed([text.columns[j] for j in dated])} each hold dates; name one "
            "'time' in `columns`"
        )
    clocks = holding(dates.is_clock)
    is_daily = len(dated) == 1 and ":" not in "".join(text.iloc[:200, dated[0]])
    chosen = dated + (clocks if is_daily and len(clocks) == 1 else [])
    named = [replace(one, name="time" if j in chosen else "") for j, one in enumerate(found)]
    return sources.find_time(text, named)


def _survey_date(title: str, body: Body) -> str:
    """The date of a survey that has a sheet to itself: the sheet's name, or a title "Date: …"."""
    for line in body.titles:
        word, _, rest = re.sub("[:：]", " ", line, count=1).partition(" ")
        if columns.known(word) == "time" and dates.is_date(rest):
            return rest.strip()
    return title if dates.is_date(title) else ""


def _with_runs_as_cases(text: pd.DataFrame, found: list[Meaning]) -> list[Meaning]:
    runs = [j for j, header in enumerate(text) if _RUN.fullmatch(columns.key(header))]
    if not runs or Meaning("case") in found:
        return found
    return [Meaning("case") if j == runs[0] else one for j, one in enumerate(found)]


def _check_times(times: pd.Series, recorded: pd.Series, header: str) -> None:
    """Stop at a value with no time, and at plain numbers that may be dates from 2000 to 2100."""
    if (undated := recorded & times.isna()).any():
        raise ValueError(f"row {undated.idxmax()}, column {header}: the cell is blank")
    if pd.api.types.is_numeric_dtype(times) and times.notna().any():
        for remark, (low, high) in _COUNTED_DATES.items():
            if times.dropna().between(low, high).all():
                raise ValueError(
                    f"row {times.first_valid_index()}, column {header}: {times.dropna().iloc[0]} "
                    f"may be a date; if so, name the column 'time ({remark})' in its header or in "
                    "`columns`, or else give its unit, as in 'time (h)'"
                )


def _rows_with_values(measures: list[Measure], index: pd.Index) -> pd.Series:
    recorded = np.zeros(index[-1] + 1, dtype=bool)
    for one in measures:
        recorded[one.rows[one.values.notna()]] = True
    return pd.Series(recorded[index], index)


def _pivoted(
    table: pd.DataFrame, wide: list[Measure], long: list[Measure]
) -> tuple[pd.DataFrame, list[Measure]]:
    """Give the measures one index: a label for each time and case, and one more for each repeat.

    The `wide` measures are whole columns, which say the same on each row of a survey.
    """
    keys = [name for name in KEYS if name in table]
    moments = pd.Series(0, table.index)
    if keys:
        moments = table.groupby(keys, sort=False, dropna=False).ngroup()
    n_moments = int(moments.max()) + 1 if len(table) else 1
    labelled = []
    for number, one in enumerate(wide + long):
        one = one.take(one.values.index.isin(table.index))
        moment = moments[one.values.index]
        if moment.duplicated().any():
            # An export may overlap the one before, but a survey's rows must stay whole.
            if number < len(wide) or not columns.is_of_sample(one.name):
                is_repeat = pd.concat([moment, one.values], axis=1).duplicated()
                is_new = ~is_repeat & one.values.notna()
                one, moment = one.take(is_new), moment[is_new]
            moment = moment + n_moments * moment.groupby(moment).cumcount()
        labelled.append(one.labelled(pd.Index(moment.to_numpy())))
    labels = np.unique(np.concatenate([one.values.index for one in labelled]))
    of_moments = table.groupby(moments).first()
    return of_moments.loc[labels % n_moments].set_axis(labels), labelled

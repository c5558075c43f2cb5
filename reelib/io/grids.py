"""A file's cells as text, before anything is known of its layout."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

from reelib.io import cells, dates
from reelib.io.columns import known
from reelib.io.vocabulary import parse_phrase

# Ten tags, once a minute for a year, make 5,256,000 rows of a historian's export.
MAX_BYTES = 500_000_000
MAX_ROWS = 10_000_000
MAX_CELLS = 30_000_000
HEADER_WITHIN = 50
SEPARATORS = ",;\t|"
# What Excel on Windows writes as "CSV" in China and in the West, and UTF-16 without its mark.
LEGACY_ENCODINGS = ["gb18030", "cp1252", "utf_16_le"]
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Grid:
    """Text by row and column, with short rows padded by blanks. `lengths` are the rows' own.

    `separator` is "" for a workbook's sheet. `hides_formats` is true of a workbook whose per cent
    cells cannot be told from plain ones.
    """

    cells: np.ndarray
    lengths: np.ndarray
    separator: str = ""
    sheet: str = ""
    hides_formats: bool = False
    guessed_encoding: str = ""


def text_grid(file: Path, encoding: str | None, score: Callable[[list[str]], tuple]) -> Grid:
    """Read delimited text, with the separator under which some row has the best `score`."""
    data = file.read_bytes()
    chosen, is_guess = _encoding(data, encoding)

    def lines() -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(data), chosen, newline="")

    def best_score(separator: str) -> tuple:
        top = [line[:100_000] for line in islice(lines(), HEADER_WITHIN)]
        rows = csv.reader(top, delimiter=separator, skipinitialspace=True)
        try:
            return max(map(score, rows), default=())
        except csv.Error:
            return ()

    def rows(separator: str) -> Iterator[list[str]]:
        reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True)
        count = 0
        try:
            for count, row in enumerate(reader, 1):  # noqa: B007
                yield row
        except csv.Error as error:
            raise ValueError(f"row {count + 1}: {error}; look for a stray quote") from error

    try:
        if "\0" in lines().read(100_000):
            raise ValueError("this is not a table; save it as CSV (UTF-8) or as .xlsx")
        separator = max(SEPARATORS, key=best_score)
        block, lengths = stack_rows(rows(separator))
    except UnicodeError as error:
        raise ValueError(f"the text is not in {chosen}; state the file's `encoding`") from error
    return Grid(block, lengths, separator, guessed_encoding=chosen if is_guess else "")


def stack_rows(rows: Iterable[list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Rows of text as one block, and their lengths. Equal cells share their memory."""
    source = iter(rows)
    blocks, lengths, height, width = [], [], 0, 1
    while True:
        # Rows kept as lists would keep the garbage collector busy, and double the time.
        flat: list[str] = []
        ends = []
        for row in islice(source, _ROWS_AT_ONCE):
            flat += row
            ends.append(len(flat))
        if not ends:
            break
        lengths.append(np.diff(ends, prepend=0).astype(np.int32))
        height, width = height + len(ends), max(width, int(lengths[-1].max()))
        check_size(height, width)
        codes, texts = pd.factorize(np.array(flat, dtype=object))
        blocks.append(np.full((len(ends), width), "", dtype=object))
        blocks[-1][np.arange(width) < lengths[-1][:, None]] = texts[codes]
    whole = np.full((height, width), "", dtype=object, order="F")
    while blocks:
        block = blocks.pop()
        start = len(blocks) * _ROWS_AT_ONCE
        whole[start : start + len(block), : block.shape[1]] = block
    return whole, np.concatenate(lengths or [np.zeros(0, np.int32)])


def check_size(height: int, width: int) -> None:
    if height > MAX_ROWS + HEADER_WITHIN or height * width > MAX_CELLS:
        raise ValueError(f"the table is over the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells")


def _encoding(data: bytes, stated: str | None) -> tuple[str, bool]:
    """The encoding, and whether it is a guess. Valid UTF-8 is UTF-8, whatever was stated."""
    for mark, name in _MARKS.items():
        if data.startswith(mark):
            return name, False
    if stated:
        try:
            "".encode(stated)
        except LookupError:
            raise ValueError(f"encoding is '{stated}'; give one such as gbk or cp1252") from None
    if b"\0" not in data[:1000] and _is_utf_8(data):
        return "utf-8", False
    if stated:
        return stated, False
    # A table has few words among its numbers, and the default five short samples miss them.
    lines = (line for line in io.BytesIO(data) if not line.isascii())
    sample = data[:100_000] if b"\0" in data[:1000] else b"".join(islice(lines, 200))
    matches = charset_normalizer.from_bytes(
        sample, steps=1, chunk_size=len(sample), threshold=1, cp_isolation=LEGACY_ENCODINGS
    )
    if not matches:
        raise ValueError("this is not a table; save it as CSV (UTF-8), or state its `encoding`")
    return max(matches, key=lambda match: _sense(str(match))).encoding, True


def _is_utf_8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _sense(text: str) -> int:
    """How many of a text's cells beyond ASCII are headers, phases, bounds or dates."""
    return sum(
        bool(known(cell) or parse_phrase(cell)) or cells.is_number(cell) or dates.is_date(cell)
        for cell in set(re.split('[,;|"\t\r\n]', text))
        if not cell.isascii()
    )

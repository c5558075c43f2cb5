"""A folder of photos: its files, and which of them each name in an assay sheet stands for."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from reelib.photo.image_files import RAW_SUFFIXES, SUFFIXES

Words = tuple[str, ...]


def is_photo(path: str | Path) -> bool:
    """Whether a file is named as a photo is. A raw one counts, so that it is refused by name."""
    return Path(path).suffix.lower() in SUFFIXES | RAW_SUFFIXES


def list_photos(path: str | Path) -> list[Path]:
    """The photos in a folder, with 2.jpg before 10.jpg, or else the one photo named.

    Inner folders and hidden files are passed over, as is a raw file with a developed twin.
    """
    folder = Path(path)
    if not folder.is_dir():
        return [folder]
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    photos = [entry for entry in entries if is_photo(entry) and entry.is_file()]
    developed = {photo.stem for photo in photos if photo.suffix.lower() in SUFFIXES}
    photos = [p for p in photos if p.suffix.lower() in SUFFIXES or p.stem not in developed]
    if not photos:
        inner = sorted(entry.name for entry in entries if entry.is_dir())
        hint = f"; give one of the folders in it, such as {inner[0]}" if inner else ""
        raise ValueError(f"the folder {folder.name} holds no JPEG, PNG, TIFF or HEIC photo{hint}")
    return sorted(photos, key=lambda p: ([word.zfill(20) for word in words(p.stem)], p.name))


def words(name: str) -> Words:
    """A name's runs of letters and its numbers, without case, punctuation or leading zeros.

    >>> words("S-007 (2)"), words("0.05mM")
    (('s', '7', '2'), ('0.05', 'mm'))
    """
    text = unicodedata.normalize("NFKC", name).casefold()
    runs = re.findall(r"\d+(?:\.\d+)?|[^\W\d_]+", text)
    return tuple(re.sub(r"^0+(?=\d)", "", run) for run in runs)


def match_names(names: Sequence[str], files: Sequence[Path]) -> dict[str, list[Path]]:
    """Each name's photos. No photo goes to two names; a name with none is left out.

    A name with a suffix is that one file. Any other is each file whose name starts with the same
    `words`, where a start that all the files share, such as IMG_, may be left off. Of two names
    that fit a file, the longer has it.

    >>> files = [Path(name) for name in ("S01.jpg", "s1 (2).JPG", "S10.jpg", "S1-b.jpg")]
    >>> found = match_names(["S1", "S1b", "S2"], files)
    >>> {name: [file.name for file in photos] for name, photos in found.items()}
    {'S1': ['S01.jpg', 's1 (2).JPG'], 'S1b': ['S1-b.jpg']}
    """
    by_file_name, by_words = defaultdict(list), defaultdict(list)
    for name in dict.fromkeys(names):
        if is_photo(name):
            by_file_name[_spelling(Path(name).name)].append(name)
        elif words(name):
            by_words[words(name)].append(name)
    stems = [words(file.stem) for file in files]
    shared = len(os.path.commonprefix(stems)) if len(stems) > 1 else 0

    found = defaultdict(list)
    for file, stem in zip(files, stems, strict=True):
        # A name must reach past the shared words, which tell no file from another.
        starts, ends = range(shared + 1), range(len(stem), min(shared, len(stem) - 1), -1)
        parts = (stem[start:end] for end in ends for start in starts)
        fitting = [by_words[part] for part in parts if part in by_words]
        claims = by_file_name.get(_spelling(file.name)) or next(iter(fitting), [])
        claims = [name for name in claims if name == file.stem] or claims
        if len(claims) > 1:
            raise ValueError(
                f"both '{claims[0]}' and '{claims[1]}' could be {file.name}; write each photo's "
                "whole file name in a column named photo"
            )
        for name in claims:
            found[name].append(file)
    return dict(found)


def _spelling(file_name: str) -> str:
    return unicodedata.normalize("NFKC", file_name).casefold()

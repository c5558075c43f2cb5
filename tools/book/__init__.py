"""From the `.py` sources in `book/` to the rendered book, and to notebooks for JupyterLab.

`runs` executes the code, into `_build/run`. `pages` puts the outputs under the present prose, and
`site` renders those pages from `_build/src`. `lab` makes the user's own copies in `lab/`. Nothing
is written in `book/`, and nothing is read from `lab/`.
"""

import sys
from pathlib import Path

# jsonschema takes a second to load this optional grammar, which no notebook needs.
sys.modules.setdefault("rfc3987_syntax", None)

ROOT = Path(__file__).parents[2]
BOOK = ROOT / "book"
BUILD = ROOT / "_build"


def notebooks() -> list[str]:
    """Every notebook of the book, by a name such as `cascade/process`."""
    paths = (path.relative_to(BOOK) for path in [*BOOK.glob("*.py"), *BOOK.glob("*/*.py")])
    return sorted(path.with_suffix("").as_posix() for path in paths if path.parent.name != "kit")


def source(name: str) -> Path:
    """A notebook's source, in jupytext's percent format."""
    return BOOK / f"{name}.py"

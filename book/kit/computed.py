"""Numbers that the run computes and the prose quotes, as in {glue:text}`rmse:.3f`.

The build writes each value into the page's text. In JupyterLab, the prose has a marked span in the
role's place, which `computed.js` fills in when the value is computed.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from reelib.display import publish

ROLE = re.compile(r"\{glue:text\}`([^`]+)`")
METADATA_KEY = "computed"
_KIT = Path(__file__).parent


def glue(**values: Any) -> None:
    """Hand numbers or words to this chapter's prose."""
    texts = {name: str(value) for name, value in values.items()}
    filled = dict(texts)
    for quote in _quotes_in_the_book():
        # Another chapter may give the same name to a number, where this one has words.
        with suppress(KeyError, ValueError, OverflowError):
            filled[quote] = formatted(quote, texts)
    script = f"({(_KIT / 'computed.js').read_text('utf-8')})(element, {json.dumps(filled)});"
    publish({"application/javascript": script}, {METADATA_KEY: texts})


def formatted(quote: str, texts: Mapping[str, str]) -> str:
    """The text for a role's `name` or `name:format`.

    >>> formatted("share:.1%", {"share": "0.256"}), formatted("rows:,d", {"rows": "1200"})
    ('25.6%', '1,200')
    """
    name, _, specification = quote.partition(":")
    if not specification:
        return texts[name]
    value = float(texts[name])
    return format(round(value) if specification.endswith("d") else value, specification)


@cache
def _quotes_in_the_book() -> set[str]:
    """A kernel cannot see its notebook's prose, so it learns the formats from the sources."""
    sources = (path.read_text("utf-8") for path in _KIT.parent.rglob("*.py"))
    return {quote for source in sources for quote in ROLE.findall(source)}

"""The sources' MyST, turned into the plain Markdown that JupyterLab shows, and back."""

import html
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from pybtex.database import Entry, parse_file

from book.kit.computed import ROLE, formatted
from tools.book import BOOK

NOT_COMPUTED_YET = "…"

_CITATION = re.compile(r"\{cite:([pt])\}`([^`]+)`")
_INCLUDE = re.compile(r"^```\{include\} (\S+)\n```$", re.MULTILINE)
_ADMONITION = re.compile(r"^```\{(note|warning|tip|important)\}\n(.*?)\n```$", re.M | re.S)
_MARKDOWN_SIGNS = re.compile(r"[*_$`\[\]\\|]")

_COMPUTED_SPAN = re.compile(r'<span title="Computed: ([^"]+)">.*?</span>')
_CITATION_SPAN = re.compile(r'<span title="Cited \(([pt])\): ([^"]+)">.*?</span>')
_INCLUDED = re.compile(r"<!-- From (\S+) -->\n.*?<!-- End of \1 -->", re.DOTALL)
_QUOTED = re.compile(r"^> \*\*(Note|Warning|Tip|Important)\*\*\n>\n((?:>.*\n?)+)", re.MULTILINE)


def for_the_book(text: str, computed: Mapping[str, str]) -> str:
    """The prose with its computed values written in. A KeyError names one that is missing."""
    return ROLE.sub(lambda role: _literal(formatted(role[1], computed)), text)


def for_jupyterlab(text: str, computed: Mapping[str, str], folder: Path) -> str:
    """The prose as plain Markdown. A computed value is in a span, which a new run rewrites."""

    def include(match: re.Match[str]) -> str:
        included = (folder / match[1]).read_text("utf-8")
        return f"<!-- From {match[1]} -->\n\n{included}\n<!-- End of {match[1]} -->"

    def value(role: re.Match[str]) -> str:
        is_known = role[1].partition(":")[0] in computed
        shown = _literal(formatted(role[1], computed)) if is_known else NOT_COMPUTED_YET
        return f'<span title="Computed: {role[1]}">{shown}</span>'

    def quote(match: re.Match[str]) -> str:
        lines = [f"**{match[1].title()}**", "", *match[2].split("\n")]
        return "\n".join(f"> {line}".rstrip() for line in lines)

    text = _INCLUDE.sub(include, text)
    text = ROLE.sub(value, text)
    text = _CITATION.sub(_citation, text)
    return _ADMONITION.sub(quote, text)


def for_the_source(text: str) -> str:
    """Undo `for_jupyterlab`."""

    def admonition(match: re.Match[str]) -> str:
        body = re.sub("(?m)^> ?", "", match[2].removesuffix("\n"))
        return f"```{{{match[1].lower()}}}\n{body}\n```" + "\n" * match[2].endswith("\n")

    text = _INCLUDED.sub(r"```{include} \1\n```", text)
    text = _QUOTED.sub(admonition, text)
    text = _CITATION_SPAN.sub(r"{cite:\1}`\2`", text)
    return _COMPUTED_SPAN.sub(r"{glue:text}`\1`", text)


def _literal(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(lambda sign: f"&#{ord(sign[0])};", html.escape(text, quote=False))


def _citation(role: re.Match[str]) -> str:
    """`p` gives "(Xu et al., 2024)" and `t` gives "Xu et al. (2024)", linked to the work."""
    in_brackets, works = role[1] == "p", []
    for key in role[2].split(","):
        entry = _bibliography()[key.strip()]
        name, year = _authors(entry), entry.fields.get("year")
        label = name if not year else f"{name}, {year}" if in_brackets else f"{name} ({year})"
        doi = entry.fields.get("doi")
        link = f"https://doi.org/{doi}" if doi else entry.fields.get("url")
        works.append(f'<a href="{html.escape(link)}">{label}</a>' if link else label)
    shown = f"({'; '.join(works)})" if in_brackets else "; ".join(works)
    return f'<span title="Cited ({role[1]}): {role[2]}">{shown}</span>'


def _authors(entry: Entry) -> str:
    people = entry.persons.get("author", [])
    names = [" ".join(part.render_as("text") for part in it.rich_last_names) for it in people]
    if len(names) > 2 or "others" in names:
        return f"{names[0]} et al."
    return " and ".join(names) or entry.fields.get("key", entry.key)


@cache
def _bibliography() -> Mapping[str, Entry]:
    return parse_file(BOOK / "references.bib").entries

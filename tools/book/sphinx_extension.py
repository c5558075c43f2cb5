"""Additions to Sphinx: links to the glossary, and tables and equations that fit a phone."""

import re
from html import escape
from itertools import cycle
from pathlib import Path

from docutils import nodes
from sphinx.application import Sphinx

GLOSSARY = "book/reference/glossary"
# These terms are also everyday words, so they are linked only where they are used like this.
USAGES = {
    "content": r"(?:Nd|stage|component) contents?",
    "cut": r"(?<=[Tt]he )cut",
    "front": r"(?<=[Tt]he )front",
    "gap": r"(?<=the )gap(?! between)",
    "log": r"(?:(?<=the )|(?<=[Aa] )|(?<=its )|(?<=plant.s ))log(?! of| scale| axis)",
    "points": r"(?<=\d )points|(?<=in )points",
    "prior": r"priors?(?! to)",
    "evidence": r"(?<=the )evidence",
    "reading": r"readings|(?<=[Aa] )reading",
    "standard": r"standards|(?<=[Aa] )standard(?=[,.:]| is)",
}
# A Markdown table with more columns than this becomes cards on a phone.
MOST_COLUMNS_ON_A_PHONE = 2
CHARACTERS_IN_A_SHORT_CELL = 16
_PARTS_OF_AN_EQUATION = re.compile(r"\\qquad")


def setup(app: Sphinx) -> dict[str, bool]:
    app.setup_extension("sphinx.ext.autodoc")
    app.connect("autodoc-skip-member", skip_plumbing)
    app.connect("doctree-read", note_anchors)
    app.connect("doctree-resolved", link_terms)
    app.connect("doctree-resolved", split_equations)
    app.connect("html-page-context", label_cells)
    return {"parallel_read_safe": True}


def skip_plumbing(_: Sphinx, __: str, name: str, *___: object) -> bool | None:
    """Leave out the methods that only scikit-learn and `reelib.load` call."""
    return True if re.fullmatch(r"set_\w+_request|from_state|from_format_\d+", name) else None


def note_anchors(app: Sphinx, page: nodes.document) -> None:
    """Let other pages link to a `<span id="...">`. By itself MyST knows only the headings."""
    known = app.env.metadata[app.env.docname].setdefault("myst_slugs", {})
    for html in page.findall(nodes.raw):
        for anchor in re.findall(r'<span id="([^"]+)"', html.astext()):
            known[anchor] = (html.line, anchor, anchor)


def link_terms(app: Sphinx, page: nodes.document, name: str) -> None:
    """Link the first use of each term on a page to its row of the glossary."""
    if name == GLOSSARY:
        for row in page.findall(nodes.row):
            row["ids"].append(_anchor(row[0].astext()))
        return
    glossary = app.builder.get_relative_uri(name, GLOSSARY)
    terms = _terms(Path(app.srcdir, f"{GLOSSARY}.md"))
    # "Export fraction" is linked before "fraction" can be.
    for term in sorted(terms, key=len, reverse=True):
        word = re.sub(r", .*", "", term)
        first_letter = f"[{word[0].upper()}{word[0]}]"
        usage = USAGES.get(word, f"{first_letter}{re.escape(word[1:])}s?".replace(r"\ ", r"\s"))
        pattern = re.compile(rf"(?<![\w-])(?:{usage})(?![\w-])")
        if any(pattern.fullmatch(bold.astext()) for bold in page.findall(nodes.strong)):
            continue  # this page defines it
        for text in page.findall(nodes.Text):
            if _is_prose(text) and (use := pattern.search(text)):
                start = f'<a class="term" href="{glossary}#{_anchor(term)}" title="{terms[term]}">'
                link = nodes.raw("", f"{start}{escape(use[0])}</a>", format="html")
                parts = [nodes.Text(text[: use.start()]), link, nodes.Text(text[use.end() :])]
                position = next(i for i, child in enumerate(text.parent) if child is text)
                text.parent[position : position + 1] = parts
                break


def split_equations(_: Sphinx, page: nodes.document, __: str) -> None:
    r"""Let equations that share a line, with \qquad between them, wrap as words do."""
    for block in list(page.findall(nodes.math_block)):
        parts = _PARTS_OF_AN_EQUATION.split(block.astext())
        if len(parts) > 1 and not block["ids"] and all(map(_is_balanced, parts)):
            line = nodes.container(classes=["equations"])
            line += [nodes.math_block(part, part, nowrap=False, number=None) for part in parts]
            block.replace_self(line)


def label_cells(_: Sphinx, __: str, ___: str, context: dict, ____: object) -> None:
    """Give Markdown tables the markup of `reelib.display.table_html`, and so its cards."""

    def fitted(table: re.Match[str]) -> str:
        headers = re.findall("(?s)<th .*?</th>", table[1])
        labels = [
            re.sub("<[^>]*>", "", header).strip().replace('"', "&quot;") for header in headers
        ]
        if len(labels) <= MOST_COLUMNS_ON_A_PHONE:
            return table[0]
        remaining = cycle(labels)

        def cell(match: re.Match[str]) -> str:
            is_long = len(re.sub("<[^>]*>", "", match[1])) > CHARACTERS_IN_A_SHORT_CELL
            kind = "prose" if is_long else "word"
            return f'<td class="{kind}" data-label="{next(remaining)}">{match[1]}</td>'

        rows = re.sub("(?s)<td[^>]*>(.*?)</td>", cell, table[1])
        width = 36 if len(labels) < 6 else 48
        return (
            f'<div class="fitted needs-{width}"><table class="table written">{rows}</table></div>'
        )

    if "body" in context:
        context["body"] = re.sub('(?s)<table class="table">(.*?)</table>', fitted, context["body"])


def _terms(glossary: Path) -> dict[str, str]:
    """Each term of the glossary's tables, with its meaning as an HTML attribute."""
    lines = glossary.read_text("utf-8").splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line[:2] == "| "]
    return {row[0]: escape(row[-1].replace("`", "")) for row in rows if row[0] != "term"}


def _anchor(term: str) -> str:
    return nodes.make_id(f"term {term.partition(', ')[0]}")


def _is_prose(text: nodes.Text) -> bool:
    """Plain words of a paragraph: not code, a link, a heading or a table."""
    parent = text.parent
    return type(parent) is nodes.paragraph and not isinstance(parent.parent, nodes.entry)


def _is_balanced(latex: str) -> bool:
    pairs = [("{", "}"), (r"\left", r"\right"), (r"\begin", r"\end")]
    return all(latex.count(opening) == latex.count(closing) for opening, closing in pairs)

"""The papers' claims and their verdicts, as the chapters and the claims page show them."""

from collections.abc import Sequence

import pandas as pd

from book.kit.show import say
from studies.claims import Claim
from studies.record import Study


def show(claims: Sequence[Claim], study: Study, *anchors: str) -> None:
    """Show these claims with their verdicts, each under its anchor."""
    for claim in _named(claims, anchors):
        finding = claim.judge(study)
        say(
            f'> <span id="{claim.anchor}"></span>**{claim.text}:** *{finding.verdict}*.\n>\n'
            f"> Published: {claim.published}. Ours: {finding.ours}."
        )


def verdicts(claims: Sequence[Claim], study: Study, *anchors: str) -> list[str]:
    """The verdicts on these claims, for the prose to quote or to assert."""
    return [claim.judge(study).verdict for claim in _named(claims, anchors)]


def show_all(claims: Sequence[Claim], study: Study) -> pd.Series:
    """Show a table of claims, each linked to the place that tests it. Count the verdicts."""
    lines, found = ["| claim | verdict | published | ours |", "|---|---|---|---|"], []
    for claim in claims:
        finding = claim.judge(study)
        link = f"[{claim.text}](../{claim.chapter}.ipynb#{claim.anchor})"
        cells = [link, f"**{finding.verdict}**", claim.published, finding.ours]
        lines.append(f'| <span id="{claim.anchor}"></span>{" | ".join(cells)} |')
        found.append(finding.verdict)
    say("\n".join(lines))
    return pd.Series(found).value_counts()


def _named(claims: Sequence[Claim], anchors: Sequence[str]) -> list[Claim]:
    by_anchor = {claim.anchor: claim for claim in claims}
    return [by_anchor[anchor] for anchor in anchors]

"""A paper's claim, and how a study's record judges it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from studies import verdicts
from studies.record import Study


@dataclass(frozen=True)
class Finding:
    """What our runs show, as a sentence, and the verdict."""

    ours: str
    verdict: str


Judge = Callable[[Study], Finding]


@dataclass(frozen=True)
class Claim:
    """`anchor` names the claim's place in `chapter`, and on the claims page."""

    anchor: str
    chapter: str
    text: str
    published: str
    judge: Judge


def lowest_of(table: pd.DataFrame, claimed: str, what: str) -> Finding:
    """Judge "this column is the lowest", and quote the comparison that is closest to failing."""
    rivals = table.columns.drop(claimed)
    ratios = {rival: verdicts.ratio(table[claimed], table[rival]) for rival in rivals}
    closest = max(ratios, key=lambda rival: ratios[rival].mean)
    both = table[[claimed, closest]].dropna()
    means = [f"{value:#.3g}".rstrip(".") for value in both.mean()]
    ours = (
        f"{what} {means[0]} against {means[1]} for “{closest}”, "
        f"a ratio of {ratios[closest]} in {len(both)} seeds"
    )
    return Finding(ours, verdicts.lowest([(table[claimed], table[rival]) for rival in rivals]))


def lower(claimed: str, rivals: Sequence[str], measure: str = "RMSE", what: str = "") -> Judge:
    """The judge of "this arm scores lower than each of these"."""

    def judge(study: Study) -> Finding:
        return lowest_of(study.scores(measure, [claimed, *rivals]), claimed, what or measure)

    return judge


def best_of_search(claimed: str, rivals: Sequence[str]) -> Judge:
    """Like `lower`, for a costly search. While an arm is unrecorded, the claim cannot pass."""

    def judge(study: Study) -> Finding:
        recorded = study.recorded(rivals)
        waiting = ", ".join(arm for arm in rivals if arm not in recorded)
        if not recorded:
            return Finding("not run", verdicts.UNDECIDED)
        finding = lower(claimed, recorded)(study)
        if not waiting:
            return finding
        refuted = finding.verdict == verdicts.NOT_REPRODUCED
        verdict = finding.verdict if refuted else verdicts.UNDECIDED
        return Finding(f"{finding.ours}; not run: {waiting}", verdict)

    return judge


def untestable(ours: str, measure: str = "RMSE", **arms: str) -> Judge:
    """No verdict. `ours` is a format, and each named arm's mean score is put into it."""

    def judge(study: Study) -> Finding:
        means = {name: study.scores(measure, [arm])[arm].mean() for name, arm in arms.items()}
        return Finding(ours.format(**means), verdicts.NOT_TESTABLE)

    return judge

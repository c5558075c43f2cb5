"""Look for a mistake in how the cascade was described.

Each rival description (another numbering, stage count, feed stage or order of the elements) gets a
quick fit with few weights, on a sample of the rows. The best of each kind then gets a full fit,
and is named as the cause if its evidence is far above that of the description given.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reelib.cascade.hybrid import fitting
from reelib.cascade.hybrid.estimate import Fit, TrainingRows

# The sample has this many rows, or fewer if they hold this many assays.
SAMPLE_ROWS, SAMPLE_ASSAYS = 40, 1000
QUICK_STEPS = 7
# A rival is mentioned if it wins by the first in ln(evidence). It is decisive if it wins by the
# second, and by the third for each assay. These were set on virtual plants, where no rival of a
# true description won by 3, and those of most false ones won by over 25.
LEAST_LOG_ODDS, DECISIVE_LOG_ODDS, DECISIVE_LOG_ODDS_PER_ASSAY = 3, 15, 0.1
STAGE_COUNT_FACTORS = (0.7, 0.85, 1.2, 1.45)
FEED_SHIFTS = (-0.15, -0.05, 0.05, 0.15)  # as shares of the number of stages
MOST_REFINEMENTS = 3


@dataclass(frozen=True)
class Rival:
    """Another description of the cascade, and the sentence that suggests it."""

    cause: str
    suggestion: str
    rows: TrainingRows
    decisive: bool = False


def likely_cause(rows: TrainingRows, noisy_meters: bool) -> Rival | None:
    """The description that explains the assays better than the given one, if there is one."""
    rows = rows.sample(min(SAMPLE_ROWS, max(3, SAMPLE_ASSAYS // len(rows.quantities))))
    search = _Search(rows, noisy_meters)
    finalists = [
        search.best(_renumbered(rows)),
        search.best(_reordered(rows)),
        search.best_stage_count(),
        search.best_feed_stage(),
    ]
    rivals = [found.rival for found in finalists if found and found.log_evidence > search.given]
    if not rivals:
        return None
    fits = [search.full_fit(rival.rows) for rival in rivals]
    evidence = [-np.inf if fit.poor else _evidence(fit) for fit in fits]
    log_odds = max(evidence) - _evidence(search.full_fit(rows))
    if not log_odds > LEAST_LOG_ODDS:
        return None
    n_assays = np.isfinite(rows.assays.values).sum()
    decisive = log_odds > max(DECISIVE_LOG_ODDS, DECISIVE_LOG_ODDS_PER_ASSAY * n_assays)
    return replace(rivals[int(np.argmax(evidence))], decisive=bool(decisive))


@dataclass(frozen=True)
class _Scored:
    rival: Rival
    log_evidence: float


@dataclass(frozen=True)
class _Search:
    rows: TrainingRows
    noisy_meters: bool

    @cached_property
    def given(self) -> float:
        """The quick evidence for the description as it was given."""
        return self.quick_evidence(self.rows)

    def quick_evidence(self, rows: TrainingRows) -> float:
        fit = fitting.start(rows, self.noisy_meters, families=["level"], stage_offsets=False)
        return _evidence(fitting.converge(fit, QUICK_STEPS))

    def full_fit(self, rows: TrainingRows) -> Fit:
        return fitting.complete(fitting.start(rows, self.noisy_meters))

    def best(self, rivals: Iterator[Rival]) -> _Scored | None:
        scored = [_Scored(rival, self.quick_evidence(rival.rows)) for rival in rivals]
        return max(scored, key=lambda found: found.log_evidence, default=None)

    def best_stage_count(self) -> _Scored | None:
        n_stages = self.rows.n_stages
        changes = [round(n_stages * factor) - n_stages for factor in STAGE_COUNT_FACTORS]
        return self._best_change(changes, _recounted)

    def best_feed_stage(self) -> _Scored | None:
        changes = [int(np.sign(s) * np.ceil(abs(s) * self.rows.n_stages)) for s in FEED_SHIFTS]
        return self._best_change(changes, _feed_moved)

    def _best_change(
        self, changes: list[int], rival_for: Callable[[TrainingRows, int], Iterator[Rival]]
    ) -> _Scored | None:
        """Try these whole numbers, and then halve the distance to the best one's neighbours."""
        tried = {change: self.best(rival_for(self.rows, change)) for change in {*changes} - {0}}

        def evidence(change: int) -> float:
            found = tried[change]
            return found.log_evidence if found else -np.inf

        for _ in range(MOST_REFINEMENTS):
            best = max(tried, key=evidence, default=0)
            if not best or evidence(best) < self.given:
                break
            known = sorted({0, *tried})
            place = known.index(best)
            for neighbour in known[max(place - 1, 0) : place + 2]:
                if (between := (best + neighbour) // 2) not in known:
                    tried[between] = self.best(rival_for(self.rows, between))
        return tried[max(tried, key=evidence)] if tried else None


def _evidence(fit: Fit) -> float:
    return float(np.nan_to_num(fit.log_evidence(), nan=-np.inf))


def _renumbered(rows: TrainingRows) -> Iterator[Rival]:
    """Assays counted from the other end, the feed stage, or both."""
    last = rows.n_stages
    quantities = replace(rows.quantities, stage=last - 1 - rows.quantities.stage)
    points = rows.points.replace(feed_stage=last + 1 - rows.points.feed_stage)
    rule = (
        "numbered from the other end. Stage 1 is where fresh organic enters and the aqueous "
        f"product leaves, so stage k should be stage {last + 1} − k."
    )
    both = replace(rows, quantities=quantities, points=points)
    yield Rival("numbering", f"The stages seem to be {rule}", both)
    assays = replace(rows, quantities=quantities)
    yield Rival("numbering", f"The assayed stages seem to be {rule}", assays)
    yield Rival("feed stage", f"The feed stage seems to be {rule}", replace(rows, points=points))
    swapped = replace(rows, quantities=replace(rows.quantities, phase=1 - rows.quantities.phase))
    yield Rival("numbering", "The assays' aqueous and organic labels seem to be swapped.", swapped)


def _recounted(rows: TrainingRows, change: int) -> Iterator[Rival]:
    """More or fewer stages at the top. Assays of the last stage stay with the last stage."""
    n_stages, stage = rows.n_stages + change, rows.quantities.stage
    at_the_top = stage == rows.n_stages - 1
    if n_stages <= max(stage[~at_the_top].max(initial=0) + 1, rows.points.feed_stage.max()):
        return
    quantities = replace(rows.quantities, stage=np.where(at_the_top, n_stages - 1, stage))
    suggestion = f"The assays fit about {n_stages} stages better than {rows.n_stages}."
    yield Rival("stage count", suggestion, replace(rows, n_stages=n_stages, quantities=quantities))


def _feed_moved(rows: TrainingRows, change: int) -> Iterator[Rival]:
    moved = rows.points.feed_stage + change
    if moved.min() < 1 or moved.max() > rows.n_stages:
        return
    if np.ptp(moved):
        where = f"about {abs(change)} stages {'above' if change > 0 else 'below'} the stated one"
    else:
        where = f"near stage {moved[0]:.0f}, not {moved[0] - change:.0f}"
    points = rows.points.replace(feed_stage=moved)
    yield Rival("feed stage", f"The feed seems to enter {where}.", replace(rows, points=points))


def _reordered(rows: TrainingRows) -> Iterator[Rival]:
    """Two neighbours swapped, or Y anywhere else, since its place depends on the extractant."""
    elements = rows.points.elements
    places = list(range(len(elements)))
    orders = {(*places[:i], i + 1, i, *places[i + 2 :]) for i in places[:-1]}
    if "Y" in elements:
        yttrium = elements.index("Y")
        others = [place for place in places if place != yttrium]
        orders |= {(*others[:i], yttrium, *others[i:]) for i in places if i != yttrium}
    for order in map(list, sorted(orders)):
        names = tuple(elements[place] for place in order)
        points = rows.points.replace(elements=names, feed=rows.points.feed[:, order])
        inside, outside = rows.quantities.inside[:, order], rows.quantities.outside[:, order]
        quantities = replace(rows.quantities, inside=inside, outside=outside)
        suggestion = f"The elements' order seems to be {' < '.join(names)}; give it as `order`."
        yield Rival("order", suggestion, replace(rows, points=points, quantities=quantities))

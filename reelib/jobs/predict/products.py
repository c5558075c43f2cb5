"""What `predict` says of a hybrid's two products, and the conditions on which that rests."""

import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd

from reelib.cascade.hybrid import meters
from reelib.cascade.hybrid.estimator import HybridCascade
from reelib.display import per_cent, span
from reelib.io.elements import oxide_weight_fraction

PHASES = ("aqueous", "organic")
LEAST_BIAS = 1e-6  # a relative bias below this is the rounding of a fit
CASES_AT_ONCE = 2000  # bounds the memory that whole profiles take


def predict_purities(model: HybridCascade, X: pd.DataFrame, coverage: float) -> pd.DataFrame:
    """Each product's purity as a mole fraction with its range, and by weight of oxides."""
    table = model.predict_purity(X, coverage)
    starts = range(0, len(X), CASES_AT_ONCE)
    table = table.join(pd.concat(_by_oxide(model, X.iloc[k : k + CASES_AT_ONCE]) for k in starts))
    parts = ("", "_low", "_high", "_oxide")
    return table[[*(f"{phase}_purity{p}" for phase in PHASES for p in parts), "purity_verified"]]


def headline(model: HybridCascade, purities: pd.DataFrame, labels: pd.Series) -> str:
    """Both purities and, for a what-if, the case that moves one furthest from the first case's."""
    both = purities[[f"{phase}_purity" for phase in PHASES]].set_axis(PHASES, axis=1).dropna()
    if both.empty:
        return ""
    held = {phase: _purity_in_words(model, purities.loc[both.index], phase) for phase in PHASES}
    text = (
        f"At steady state, the aqueous product is {held['aqueous']}, and the organic product is "
        f"{held['organic']}"
    )
    if len(both) == 1:
        return f"{text}."
    text += f", over {len(both):,} cases."
    row, phase = (both - both.iloc[0]).abs().stack().idxmax()
    first, changed = per_cent(both[phase].iloc[0]), per_cent(both.loc[row, phase])
    if first == changed:
        return text
    return (
        f"{text} The largest change from {labels[both.index[0]]} is in {labels[row]}, where the "
        f"{phase} product goes from {first} to {changed}."
    )


def meter_fault(model: HybridCascade) -> str:
    """What sets the meters' readings apart from the true flows, or "" if nothing does."""
    if model.meter_noise_:
        return f"about {per_cent(model.meter_noise_, 2)} noise"
    bias = np.delete(model.plant_.meters.bias, meters.STATED)
    return "a bias" if np.abs(bias).max() > LEAST_BIAS else ""


def conditions(model: HybridCascade) -> list[str]:
    """What the reader must know before acting on a hybrid's numbers, a paragraph each."""
    plant, paragraphs = model.plant_, []
    if model.flows == "exact":
        paragraphs.append(
            "The flows are taken as true, for a what-if. Pumps and meters are seldom this exact."
        )
    elif fault := meter_fault(model):
        paragraphs.append(
            f"The flows are taken as readings of meters that have {fault}. Each answer is an "
            "average over the true flows that they may stand for, so go by its range. It does not "
            "show what a small change of flow would do."
        )
    checks = {"aqueous": plant.aqueous_product, "organic": plant.organic_product}
    evidence = [
        f"The purest {phase} product that was assayed is {per_cent(1 - check.purest)}."
        for phase, check in checks.items()
        if np.isfinite(check.purest)
    ]
    if unverified := [phase for phase in PHASES if not model.verified_[phase]]:
        evidence.append(
            f"No held-out assays bear out the {' or the '.join(unverified)} product's purity, so "
            "a real plant may fall well short of the model's."
        )
    paragraphs.append(" ".join(evidence))
    stages = model.efficiencies()
    if len(weak := stages.loc[stages["verdict"] == "weak", "first"]):
        paragraphs.append(f"The fit found weak stages, which are allowed for: {_runs(weak)}.")
    paragraphs.append(
        "A plant takes days or weeks to reach a steady state. The track job says where it is now."
    )
    return paragraphs


def _purity_in_words(model: HybridCascade, purities: pd.DataFrame, phase: str) -> str:
    """A product's purity, with its range for one case, or the word that it has none."""

    def spanned(ends: Iterable[float]) -> str:
        return span(per_cent(end, unit="") for end in ends)

    purity = purities[f"{phase}_purity"]
    text = f"{spanned([purity.min(), purity.max()])} mol % {' + '.join(_meant_for(model, phase))}"
    if not model.verified_[phase]:
        return f"{text} (unverified)"
    ends = purities[[f"{phase}_purity_low", f"{phase}_purity_high"]].to_numpy()
    return f"{text} ({spanned(ends[0])})" if len(ends) == 1 and np.isfinite(ends).all() else text


def _by_oxide(model: HybridCascade, X: pd.DataFrame) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"):  # the answers hold each refusal
        profiles = model.predict_profile(X)
    ends = {"aqueous": profiles.aqueous[:, 0], "organic": profiles.organic[:, -1]}
    purities = {
        f"{phase}_purity_oxide": oxide_weight_fraction(
            product, profiles.elements, _meant_for(model, phase)
        )
        for phase, product in ends.items()
    }
    return pd.DataFrame(purities, X.index)


def _meant_for(model: HybridCascade, phase: str) -> list[str]:
    is_organic = phase == "organic"
    return [name for name in model.elements_ if (name in model.plant_.extracted) == is_organic]


def _runs(stages: pd.Series) -> str:
    """Stage numbers, with neighbours joined.

    >>> _runs(pd.Series([4, 5, 6, 9]))
    '4 to 6, 9'
    """
    runs = stages.groupby((stages.diff() != 1).cumsum())
    return ", ".join(span([str(run.min()), str(run.max())]) for _, run in runs)

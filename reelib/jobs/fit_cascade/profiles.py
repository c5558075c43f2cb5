"""The figure of measured against fitted profiles."""

from dataclasses import dataclass, replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from reelib import plots
from reelib.cascade.quantities import PHASES, Quantities
from reelib.cascade.readings import place_fronts
from reelib.jobs.fit_cascade.fitting import FittedCascade
from reelib.jobs.fit_cascade.records import AssayedRows, Parameters
from reelib.jobs.report import Report

ROWS_DRAWN = 3
MOST_CURVES_OF_BOTH_PHASES = 4


@dataclass(frozen=True)
class AssayedProfile:
    """Assays that differ only in their stage: what they count, their phase, and their columns."""

    counted: str
    phase: int
    columns: np.ndarray


def show_profiles(rows: AssayedRows, found: FittedCascade, report: Report[Parameters]) -> None:
    """Draw the fitted profiles of a few rows through their assays."""
    if not found.is_hybrid:
        return
    report.section("Measured and fitted profiles")
    plant, chosen = found.model.plant_, _varied_rows(rows.assayed)
    _, solution = place_fronts(found.model, rows.X.join(rows.y).loc[chosen])
    profiles, assays = plant.profiles(solution), plant.quantities(list(rows.y))
    measured, stages = rows.assayed.loc[chosen].to_numpy(), np.arange(plant.n_stages)
    size = (7, 0.8 + 1.9 * len(chosen))
    axes = list(plt.subplots(len(chosen), figsize=size, sharex=True, squeeze=False)[1][:, 0])
    for position, curve in enumerate(_curves(assays, plant.elements)):
        every_stage = replace(assays.take([curve.columns[0]] * plant.n_stages), stage=stages)
        color = plots.element_style(curve.counted, position, marked=False)["color"]
        label, line = f"{curve.counted}, {PHASES[curve.phase]}", plots.LINE_STYLES[curve.phase]
        for ax, fitted, values in zip(axes, every_stage.shares(profiles), measured, strict=True):
            ax.plot(stages + 1, fitted, line, color=color, label=plots.literal(label))
            ax.plot(assays.stage[curve.columns] + 1, values[curve.columns], "o", color=color, ms=4)
    for ax, name in zip(axes, rows.labels.loc[chosen], strict=True):
        ax.set(title=plots.literal(name), ylabel="Mole fraction", ylim=(-0.05, 1.05))
    axes[-1].set(xlabel="Stage")
    plots.share_legend(axes)
    report.figure(
        "Assays (points) and the fitted profiles (lines) of rows whose fronts lie far apart. Each "
        "row's own assays place its front.",
        "Mole fraction against stage number, with a panel for each row.",
    )


def _varied_rows(assayed: pd.DataFrame) -> pd.Index:
    """Well-assayed rows from both ends and the middle of the assays' first principal component."""
    counts = assayed.notna().sum(axis=1)
    full = assayed[counts >= counts.median()]
    centred = (full - full.mean()).fillna(0).to_numpy()
    order = np.argsort(np.linalg.svd(centred, full_matrices=False).U[:, 0])
    places = np.linspace(0.1, 0.9, ROWS_DRAWN) * len(order)
    return full.index[order[np.unique(places.astype(int))]]


def _curves(assays: Quantities, elements: tuple[str, ...]) -> list[AssayedProfile]:
    """The curves to draw. If there are many, only those of the phase with the most assays."""
    names, columns = np.array(elements), dict[tuple[str, int], list[int]]()
    for column, (inside, outside) in enumerate(zip(assays.inside, assays.outside, strict=True)):
        among = "" if all(inside | outside) else f" in {''.join(names[inside | outside])}"
        columns.setdefault(("".join(names[inside]) + among, assays.phase[column]), []).append(
            column
        )
    curves = [
        AssayedProfile(counted, phase, np.array(own)) for (counted, phase), own in columns.items()
    ]
    if len(curves) <= MOST_CURVES_OF_BOTH_PHASES:
        return curves
    main_phase = np.bincount(assays.phase).argmax()
    return [curve for curve in curves if curve.phase == main_phase]

"""Fitting the twin: the prediction-error method, on the Kalman filter's likelihood.

Three kinds of unknown take turns. The fixed parameters take Gauss-Newton steps, the assays' noise
follows the size of its innovations, and the process noise takes BHHH steps (Newton's, with the
scores' outer product for the Hessian). The noise starts large, so a poor first guess is forgiven.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from reelib.cascade.case import beta_columns
from reelib.cascade.twin import priors, review
from reelib.cascade.twin.filter import DEFAULT_NOISE, Filter, Innovations
from reelib.cascade.twin.history import STRENGTHS, History
from reelib.cascade.twin.model import AssayNoise, Layout, ProcessNoise, TwinModel
from reelib.cascade.twin.priors import FixedPrior, Known

FIRST_LOOK_ASSAYS = 200  # the first guess is made on the start of the log, as far as this many
HOLDUP_GUESSES = np.geomspace(0.03, 10, 6)  # hours of feed in a stage
BETA_GUESSES = (1.15, 1.3, 1.5, 1.8, 2.2, 2.8, 4, 8)  # at the cut
FLOOR_GUESSES = (1, 15, 30, 60)  # times the prior's
ROUNDS = 10
DISTURBANCE_ROUNDS = (1, 3, 5, 7)
DISTURBANCE_SD = 1.0  # of the prior on each size's logarithm
POOLED_ASSAYS = 5  # the weight, in assays, of its kind's noise on each column's
STUDENT_DEGREES = 3  # of the prior on the stages' offsets: most are alike, and a few are weak


def fit_twin(layout: Layout, history: History, known: Known) -> TwinModel:
    """Learn a plant from its history."""
    history = _thinned(history, layout.step)
    prior = priors.fixed_prior(layout, history, known)
    usual = ProcessNoise(meter_noise=priors.meter_noise(history))
    inputs = priors.input_series(history)
    model = TwinModel(
        layout=layout,
        fixed=prior.mean,
        covariance=np.diag(prior.sd**2),
        inputs=inputs,
        assay_noise={},
        noise_by_kind={},
        readings=history.columns.readings,
        mistyped=0.02,
        disturbances=replace(usual, power_drift=0.01, misfit=0.1),
        usual_bias=priors.usual_bias(layout, history, inputs, known),
        known_meters=tuple(known.meter_bias),
        fitted_until=history.end,
    )
    model = replace(model, assay_noise=_first_noise(model, history))
    model = _first_guess(model, history, prior)

    for turn in range(ROUNDS):
        model, innovations = _gauss_newton_step(model, history, prior)
        model = _update_noise(model, history, innovations, known)
        if turn in DISTURBANCE_ROUNDS:
            model = _update_disturbances(model, history, usual)
        if turn >= DISTURBANCE_ROUNDS[1]:
            prior = _reweigh_stages(model, prior)
    return replace(model, misfit=review.misfit(model, history, innovations))


def _thinned(history: History, step: int) -> History:
    """Move measurements that come faster than the steps to the nearest step."""
    measured = history.measurements
    if len(np.unique(measured.time)) <= 2 * (history.end - history.start) / step:
        return history
    times = np.clip((measured.time + step // 2) // step * step, history.start, history.end)
    inputs_first = np.lexsort([history.is_assay, times])
    return replace(history, measurements=replace(measured, time=times).take(inputs_first))


def _innovations(models: Sequence[TwinModel], history: History) -> list[Innovations]:
    """Filter the history with each model, on all cores."""

    def run(model: TwinModel) -> Innovations:
        no_slopes = np.zeros((len(model.fixed), 0))
        return Filter(model, history.columns, no_slopes).follow(history, history.end).innovations

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(run, models))


def _log_posterior(model: TwinModel, innovations: Innovations, prior: FixedPrior) -> float:
    free = prior.sd > 0
    deviations = (model.fixed - prior.mean)[free] / prior.sd[free]
    total = innovations.log_density.sum() - 0.5 * np.sum(deviations**2)
    return float(np.nan_to_num(total, nan=-np.inf))


def _most_probable(
    models: Sequence[TwinModel], history: History, prior: FixedPrior
) -> tuple[TwinModel, Innovations]:
    found = zip(models, _innovations(models, history), strict=True)
    return max(found, key=lambda pair: _log_posterior(pair[0], pair[1], prior))


def _first_noise(model: TwinModel, history: History) -> dict[str, AssayNoise]:
    """No assay is noisier than its change from one time to the next."""
    kinds, noise = Filter(model, history.columns), {}
    for name in history.columns.assays:
        kind = kinds.kind(name)
        changes = np.abs(np.diff(history.of(name).value))
        changes = changes[changes > 0]
        absolute = DEFAULT_NOISE[kind].absolute
        if len(changes) >= 5 and kind != "reading":
            absolute = float(np.median(changes)) * (0.3 if kind == "product" else 1.0)
        noise[name] = AssayNoise(absolute, 3 * DEFAULT_NOISE[kind].relative)
    return noise


def _first_guess(model: TwinModel, history: History, prior: FixedPrior) -> TwinModel:
    """Try each plausible β at the cut, floor under an impurity, and holdup, in turn."""
    layout, measured = model.layout, history.measurements
    assay_times = measured.time[history.is_assay]
    early = history.until(assay_times[:FIRST_LOOK_ASSAYS][-1])
    cut = beta_columns(layout.elements)[-len(layout.extracted)]
    guesses = {cut: np.log(np.log(BETA_GUESSES)), "log_holdup": np.log(HOLDUP_GUESSES)}
    floors = ["logit_aqueous_bypass", "logit_organic_bypass"]
    guesses |= {name: prior.mean[name] + np.log(FLOOR_GUESSES) for name in floors}
    for name in (cut, *floors, "log_holdup", cut):
        if prior.sd[name] > 0:
            is_guessed = model.fixed.index == name
            tried = [replace(model, fixed=model.fixed.mask(is_guessed, g)) for g in guesses[name]]
            model = _most_probable(tried, early, prior)[0]
    return model


def _gauss_newton_step(
    model: TwinModel, history: History, prior: FixedPrior
) -> tuple[TwinModel, Innovations]:
    """Improve the fixed parameters, in units of their priors, and find their covariance."""
    free = (prior.sd > 0).to_numpy()
    slopes = np.diag(prior.sd)[:, free]
    found = Filter(model, history.columns, slopes).follow(history, history.end)
    deviations = ((model.fixed - prior.mean)[free] / prior.sd[free]).to_numpy()
    precision = found.information + np.eye(len(deviations))
    model = replace(model, covariance=slopes @ np.linalg.solve(precision, slopes.T))
    before = _log_posterior(model, found.innovations, prior)

    gradient = found.gradient - deviations
    if gradient @ np.linalg.solve(precision, gradient) < 1:  # within a standard error of the best
        return model, found.innovations

    # Levenberg's damping, two values at a time, since two cores try both as quickly as one.
    for dampings in ((0, 3), (30, 1000)):
        tried = []
        for damping in dampings:
            damped = precision + damping * np.eye(len(deviations))
            step = np.linalg.solve(damped, gradient)
            step /= max(np.abs(step).max() / 1.5, 1)
            tried.append(replace(model, fixed=model.fixed + slopes @ step))
        best, innovations = _most_probable(tried, history, prior)
        if _log_posterior(best, innovations, prior) > before:
            return best, innovations
    return model, found.innovations


def _reweigh_stages(model: TwinModel, prior: FixedPrior) -> FixedPrior:
    """Widen the prior of each stage that stands out: the EM step for Student's t."""
    names = [name for name in model.layout.stage_offsets if prior.sd[name] > 0]
    variance = pd.Series(np.diag(model.covariance), model.fixed.index)
    second_moment = model.fixed[names] ** 2 + variance[names]
    widened = (STUDENT_DEGREES * priors.STAGE_OFFSET_SD**2 + second_moment) / (STUDENT_DEGREES + 1)
    return FixedPrior(prior.mean, np.sqrt(widened).reindex(prior.sd.index).fillna(prior.sd))


def _update_noise(
    model: TwinModel, history: History, innovations: Innovations, known: Known
) -> TwinModel:
    """Scale each noise until its scores' squares match their curvatures, as they should."""
    measured, kinds = history.measurements, Filter(model, history.columns)
    sound = 1 - innovations.mistyped
    impurity = expit(innovations.expected) * expit(-innovations.expected)
    rows = []
    for source, name in enumerate(history.columns.assays):
        noise, mine = kinds.noise(name), measured.source == source
        absolute = (noise.absolute * measured.stated[mine]) ** 2
        absolute_share = absolute / (absolute + (noise.relative * impurity[mine]) ** 2)
        for part, share in (("absolute", absolute_share), ("relative", 1 - absolute_share)):
            count = np.sum(share * (sound * innovations.curvature)[mine])
            squares = np.sum(share * (sound * innovations.score**2)[mine])
            ratio = np.clip((squares + 1e-3) / (count + 1e-3), 0.1, 10)
            log_sd = np.log(getattr(noise, part) * np.sqrt(ratio))
            rows.append((kinds.kind(name), part, name, count, log_sd))
    table = pd.DataFrame(rows, columns=["kind", "part", "name", "weight", "log_sd"])

    by_kind: dict[str, dict[str, float]] = {}
    by_column: dict[str, dict[str, float]] = {name: {} for name in history.columns.assays}
    for (kind, part), group in table.groupby(["kind", "part"]):
        default = np.log(getattr(DEFAULT_NOISE[kind], part))
        pooled = (group.weight @ group.log_sd + 0.3 * default) / (group.weight.sum() + 0.3)
        by_kind.setdefault(kind, {})[part] = float(np.exp(pooled))
        for column in group.itertuples():
            # The pull is limited, since one column may come from another instrument altogether.
            pull = np.clip(pooled - column.log_sd, -1, 1)
            own = np.exp(column.log_sd + pull * POOLED_ASSAYS / (column.weight + POOLED_ASSAYS))
            by_column[column.name][part] = float(own)
    for name, sd in known.assay_noise.items():
        kind = kinds.kind(name)
        part = "relative" if kind == "product" else "absolute"
        by_column[name] = asdict(DEFAULT_NOISE[kind]) | {part: sd}

    is_assay = history.is_assay
    # As if one more slip had been seen in a hundred more assays. Past a tenth, the model is wrong.
    mistyped = (innovations.mistyped[is_assay].sum() + 1) / (is_assay.sum() + 100)
    return replace(
        model,
        assay_noise={name: AssayNoise(**parts) for name, parts in by_column.items()},
        noise_by_kind={kind: AssayNoise(**parts) for kind, parts in by_kind.items()},
        mistyped=float(min(mistyped, 0.1)),
    )


def _update_disturbances(model: TwinModel, history: History, usual: ProcessNoise) -> TwinModel:
    """One BHHH step in the logarithms of the process noise's sizes."""
    sizes, nudge = pd.Series(asdict(model.disturbances)), 0.2
    deviations = np.log(sizes / pd.Series(asdict(usual))).to_numpy() / DISTURBANCE_SD

    def scaled(step: np.ndarray) -> TwinModel:
        return replace(model, disturbances=ProcessNoise(**(sizes * np.exp(step)).to_dict()))

    nudges = np.vstack([np.zeros(len(sizes)), nudge * np.eye(len(sizes))])
    found = _innovations([scaled(step) for step in nudges], history)
    # The feed's own assays are left out: many and sharp, they would outvote those of the stages.
    counted = history.measurements.source < len(history.columns.assays) + len(STRENGTHS)
    base, *nudged = (innovations.log_density[counted] for innovations in found)
    scores = (np.array(nudged) - base) / nudge
    outer = scores @ scores.T
    # A forward difference is the slope half a nudge along.
    gradient = scores.sum(axis=1) + np.diag(outer) * nudge / 2 - deviations / DISTURBANCE_SD
    step = np.linalg.solve(outer + np.eye(len(sizes)) / DISTURBANCE_SD**2, gradient).clip(-1.5, 1.5)

    steps = [0.4 * step, step]
    found = _innovations([scaled(step) for step in steps], history)
    densities = [innovations.log_density[counted] for innovations in found]
    steps, densities = [0 * step, *steps], [base, *densities]
    posteriors = [
        density.sum() - 0.5 * np.sum((deviations + step / DISTURBANCE_SD) ** 2)
        for step, density in zip(steps, densities, strict=True)
    ]
    return scaled(steps[int(np.nanargmax(posteriors))])

"""From a table of operating points and assays to a `FittedPlant`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from reelib.cascade.case import Points, beta_columns, numbers, raise_first
from reelib.cascade.hybrid import correction, diagnosis, fitting, meters, noise, review
from reelib.cascade.hybrid.diagnosis import Diagnosis
from reelib.cascade.hybrid.estimate import Fit, TrainingRows, sample_rows
from reelib.cascade.hybrid.held_out import HeldOut, rms_miss
from reelib.cascade.hybrid.plant import FittedPlant, data_range, recorded_points
from reelib.cascade.quantities import Quantities
from reelib.io.assays import Assays
from reelib.outliers import OUTLIER_DEVIATIONS, Range

# A table with more rows than the first takes most of its steps on a sample of the second.
MANY_ROWS, SAMPLE_ROWS = 300, 150
# Meter noise below this may be the model's own error, so it must beat a fit with exact flows.
FAINT_METER_NOISE = 1e-3
# A model leans on the data if its correction cuts the typical error by this factor; assumed.
LEANING_FACTOR = 2
# Errors from the recorded flows have a pattern if a correction leaves less than this share of them.
PATTERNED = 0.85
SETTINGS = ["feed_mode", "feed_stage", "feed_mol_l", "loading_mol_l", "acid_mol_l"]


@dataclass(frozen=True)
class Learned:
    """A plant, the training assays that look wrong, and each training row's true export."""

    plant: FittedPlant
    suspects: pd.DataFrame
    exports: np.ndarray


@dataclass(frozen=True)
class _Candidate:
    """One way to fit the table, and its root-mean-square errors on held-out rows.

    Wild assays are left out. `error` is from the recorded flows alone. With noisy meters,
    `error_given_export` is smaller.
    """

    fit: Fit
    learned: Learned
    error: float
    error_given_export: float
    patterned: bool


def learn(
    cases: pd.DataFrame,
    assays: Assays,
    n_stages: int,
    elements: Sequence[str],
    extracted: Sequence[str],
    find_cause: bool,
) -> Learned:
    """Fit the rows that have assays, and diagnose the fit."""
    rows, cases = _training_rows(cases, assays, n_stages, elements, extracted)
    fit = _fitted(rows, noisy_meters=True)
    if 0 < fit.meter_noise < FAINT_METER_NOISE:
        exact_fit = _fitted(rows, noisy_meters=False)
        if fit.log_evidence() < exact_fit.log_evidence() + meters.NOISE_LOG_ODDS:
            fit = exact_fit
    review.check_units(fit)
    best = _candidate(cases, fit)
    # Wrong physics can pass for meter noise, or bend the departures out of all sense. So while a
    # fit is in doubt, a plainer one is tried, and the one that predicts best is kept.
    physical = best
    if best.fit.meter_noise and (best.patterned or best.fit.poor):
        exact = _candidate(cases, _fitted(rows, noisy_meters=False))
        best = physical = min(best, exact, key=lambda candidate: candidate.error)
    if best.fit.poor:
        ideal = _candidate(cases, fitting.unfitted(rows))
        best = min(best, ideal, key=lambda candidate: candidate.error)

    plant = best.learned.plant
    verdict = review.diagnose(
        physical.fit,
        physical.learned.plant,
        error=physical.error,
        error_given_export=physical.error_given_export,
        patterned=physical.patterned,
        find_cause=find_cause,
    )
    if not verdict.physics_fits:
        plant = replace(
            plant,
            betas=dict.fromkeys(plant.betas, np.nan),
            organic_product=replace(plant.organic_product, verified=False),
            aqueous_product=replace(plant.aqueous_product, verified=False),
            data_range=_data_range(best.fit),
        )
    return replace(best.learned, plant=replace(plant, diagnosis=verdict))


def _training_rows(
    cases: pd.DataFrame,
    assays: Assays,
    n_stages: int,
    elements: Sequence[str],
    extracted: Sequence[str],
) -> tuple[TrainingRows, pd.DataFrame]:
    """The rows that have assays, as arrays and as a table."""
    unknown = [name for name in beta_columns(elements) if name not in cases]
    points, faults = recorded_points(cases, n_stages, elements, unknown)
    assayed = np.isfinite(assays.values).any(axis=1)
    raise_first(cases, [fault if used else "" for fault, used in zip(faults, assayed, strict=True)])
    rows = TrainingRows(
        points=points,
        exports=meters.MeteredExports.read(cases, points),
        assays=noise.as_fractions(assays),
        quantities=Quantities.named(assays.names, elements, extracted, n_stages),
        n_stages=n_stages,
        extracted=np.isin(elements, list(extracted)),
        unknown_betas=np.isin(beta_columns(elements), unknown),
    )
    return rows.take(assayed), cases[assayed]


def _fitted(rows: TrainingRows, noisy_meters: bool) -> Fit:
    if len(rows) <= MANY_ROWS:
        return fitting.complete(fitting.start(rows, noisy_meters))
    fit = fitting.complete(fitting.start(rows.sample(SAMPLE_ROWS), noisy_meters))
    return fitting.complete(fitting.with_rows(fit, rows))


def _candidate(cases: pd.DataFrame, fit: Fit) -> _Candidate:
    """Learn a correction if one is called for, and judge the fit on held-out rows."""
    knee, exact = fit.assay_noise.knee, fit.rows.assays.exact
    fractions = expit(fit.logits)
    fitted_residuals = noise.to_scale(exact, knee) - noise.to_scale(fractions, knee)

    found, corrected = None, fitted_residuals
    if not fit.meter_noise:
        found, corrected = _correction(fit, fit.solution.points, fractions, exact)
    gain = noise.pooled_sd(fitted_residuals, knee) / (noise.pooled_sd(corrected, knee) + 1e-300)
    leans_on_data = found is not None and np.nanmedian(gain) > LEANING_FACTOR
    held_out = HeldOut.of(fit, corrected, leans_on_data)

    plant = _plant(cases, fit, held_out)
    plant = replace(plant, correction=found, data_range=_data_range(fit) if leans_on_data else None)
    learned = Learned(plant, held_out.suspects(cases.index), fit.solution.points.export)

    exact = np.where(np.abs(fit.residuals.values) < OUTLIER_DEVIATIONS, exact, np.nan)
    error = rms_miss(held_out.residuals, exact, knee)
    if not fit.meter_noise:
        return _Candidate(fit, learned, error, error, patterned=found is not None)

    from_meters, patterned = _error_from_meters(cases, fit, plant, exact)
    return _Candidate(fit, learned, from_meters, error, patterned)


def _error_from_meters(
    cases: pd.DataFrame, fit: Fit, plant: FittedPlant, exact: np.ndarray
) -> tuple[float, bool]:
    """The error from the recorded flows alone, and whether it has a pattern, as noise has not."""
    sample, knee = sample_rows(len(cases), correction.TUNING_ROWS), fit.assay_noise.knee
    points, exact = fit.rows.points.take(sample), exact[sample]
    exports = plant.meters.likely_exports(cases.iloc[sample], points, plant.cut(points))
    every_fourth = exports[:, min(2, exports.shape[1] - 1) :: 4]
    fractions = plant.at_exports(points, every_fourth, plant.output_values, average=True)
    residuals = noise.to_scale(exact, knee) - noise.to_scale(fractions, knee)
    from_meters = rms_miss(residuals, exact, knee)
    left = rms_miss(_correction(fit, points, fractions, exact)[1], exact, knee)
    return from_meters, left < PATTERNED * from_meters


def _correction(
    fit: Fit, points: Points, fractions: np.ndarray, exact: np.ndarray
) -> tuple[correction.Correction | None, np.ndarray]:
    knee = fit.assay_noise.knee
    operating = correction.operating_inputs(points, points.feed @ fit.rows.extracted)
    inputs = np.hstack([operating, np.nan_to_num(fractions)])
    physics = noise.to_scale(np.nan_to_num(fractions, nan=0.5), knee)
    return correction.learn(inputs, physics, noise.to_scale(exact, knee) - physics)


def _plant(cases: pd.DataFrame, fit: Fit, held_out: HeldOut) -> FittedPlant:
    """The physical part of a plant, before any correction or diagnosis."""
    rows, parameters = fit.rows, fit.parameters
    points, pairs = rows.points, np.array(beta_columns(rows.points.elements))
    log_betas = review.solved_sample(fit).settings.log_beta.mean(axis=(0, 1))
    flows = {"extractant": points.extractant, "scrub": points.scrub}
    organic, aqueous = held_out.product_checks()

    kept = np.arange(parameters.bias_places[0])
    covariance = fit.cautious_covariance()[np.ix_(kept, kept)]
    # A floor that was too unclear to keep may still be there.
    floors = parameters.floor_places
    covariance[floors, floors] += (fit.posterior.mean[floors] - parameters.floors).clip(0) ** 2
    # Nothing is known of the floor of a product that was never assayed, so it is not verified.
    unassayed = parameters.floor_places[~rows.impurity_columns.any(axis=1)]
    covariance[unassayed, unassayed] = 0
    stated = parameters.bias_places[meters.STATED]
    gaps = fit.solution.points.export - fit.front.cut
    return FittedPlant(
        elements=points.elements,
        extracted=tuple(np.array(points.elements)[rows.extracted].tolist()),
        outputs=tuple(rows.assays.names),
        constants=_constants(cases, points.elements),
        unknown_betas=tuple(pairs[rows.unknown_betas].tolist()),
        betas=dict(zip(pairs.tolist(), np.exp(log_betas).tolist(), strict=True)),
        flow_range={name: (float(flow.min()), float(flow.max())) for name, flow in flows.items()},
        departures=parameters.departures,
        covariance=covariance,
        separations=review.stage_separations(fit),
        organic_product=organic,
        aqueous_product=aqueous,
        meters=meters.Meters(
            noise=fit.meter_noise,
            bias=parameters.bias,
            stated_covariance=fit.posterior.covariance[np.ix_(stated, stated)],
            gap_quantiles=meters.gap_quantiles(gaps, meters.product_modes(cases)),
        ),
        errors=held_out.errors,
        correction=None,
        data_range=None,
        diagnosis=Diagnosis(diagnosis.MISFIT, "The fit has not been diagnosed."),
    )


def _data_range(fit: Fit) -> Range:
    points = fit.rows.points
    inputs = correction.operating_inputs(points, fit.front.cut)
    return data_range(inputs.min(axis=0), inputs.max(axis=0))


def _constants(cases: pd.DataFrame, elements: Sequence[str]) -> dict[str, float]:
    """The settings, separation factors and feed that are the same in every row."""
    feed = [f"feed_{name}" for name in elements]
    names = [name for name in [*SETTINGS, *beta_columns(elements), *feed] if name in cases]
    columns = dict(zip(names, numbers(cases, names).T, strict=True))
    constants = {name: float(v[0]) for name, v in columns.items() if (v == v[0]).all()}
    if not set(feed) <= set(constants):
        return {name: value for name, value in constants.items() if name not in feed}
    return constants

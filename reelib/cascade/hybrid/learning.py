"""From a table of operating points and assays to a `FittedPlant`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from reelib.cascade.case import Points, beta_columns, numbers, raise_first
from reelib.cascade.hybrid import correction, diagnosis, fitting, intervals, meters, noise, review
from reelib.cascade.hybrid.diagnosis import Diagnosis
from reelib.cascade.hybrid.fitting import Fit, TrainingRows
from reelib.cascade.hybrid.plant import FittedPlant, data_range, recorded_points
from reelib.cascade.hybrid.products import ProductCheck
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
# A row's assays share the model's errors, so for the intervals they count as about this many.
DEGREES_PER_ROW = 2
SUSPECT_FINEST_FACTOR = 20  # no assay is suspect for a miss near the finest that a laboratory sees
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

    Wild assays are left out. `error` is from the recorded flows alone. With noisy meters, `error_given_export` is smaller.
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
    rows, assay_noise = fit.rows, fit.assay_noise
    knee, exact = assay_noise.knee, rows.assays.exact
    fractions = expit(fit.logits)
    fitted_residuals = noise.to_scale(exact, knee) - noise.to_scale(fractions, knee)

    found, corrected = None, fitted_residuals
    if not fit.meter_noise:
        found, corrected = _correction(fit, fit.solution.points, fractions, exact)
    held_out = _held_out(fit, corrected)
    gain = noise.pooled_sd(fitted_residuals, knee) / (noise.pooled_sd(corrected, knee) + 1e-300)
    leans_on_data = found is not None and np.nanmedian(gain) > LEANING_FACTOR
    errors = _assay_errors(fit, held_out, leans_on_data)

    plant = _plant(cases, fit, errors, held_out.residuals)
    plant = replace(plant, correction=found, data_range=_data_range(fit) if leans_on_data else None)
    learned = Learned(plant, _suspects(cases, fit, corrected, errors), fit.solution.points.export)
    exact = np.where(np.abs(fit.residuals.values) < OUTLIER_DEVIATIONS, exact, np.nan)
    error = _size(held_out.residuals, exact, knee)
    if not fit.meter_noise:
        return _Candidate(fit, learned, error, error, patterned=found is not None)

    # From the recorded flows alone, true meter noise leaves errors that have no pattern.
    sample = fitting.sample_rows(len(rows), correction.TUNING_ROWS)
    points, exact = rows.points.take(sample), exact[sample]
    exports = plant.meters.likely_exports(cases.iloc[sample], points, plant.cut(points))
    some = exports[:, min(2, exports.shape[1] - 1) :: 4]
    fractions = plant.at_exports(points, some, plant.output_values, average=True)
    residuals = noise.to_scale(exact, knee) - noise.to_scale(fractions, knee)
    from_meters = _size(residuals, exact, knee)
    left = _size(_correction(fit, points, fractions, exact)[1], exact, knee)
    return _Candidate(fit, learned, from_meters, error, patterned=left < PATTERNED * from_meters)


def _correction(
    fit: Fit, points: Points, fractions: np.ndarray, exact: np.ndarray
) -> tuple[correction.Correction | None, np.ndarray]:
    knee = fit.assay_noise.knee
    operating = correction.operating_inputs(points, points.feed @ fit.rows.extracted)
    inputs = np.hstack([operating, np.nan_to_num(fractions)])
    physics = noise.to_scale(np.nan_to_num(fractions, nan=0.5), knee)
    return correction.learn(inputs, physics, noise.to_scale(exact, knee) - physics)


def _size(residuals: np.ndarray, exact: np.ndarray, knee: np.ndarray) -> float:
    """The root mean square of these residuals, in mole fraction."""
    misses = noise.from_scale(noise.to_scale(exact, knee) - residuals, knee) - exact
    return float(np.sqrt(np.nansum(misses**2) / max(np.isfinite(misses).sum(), 1)))


@dataclass(frozen=True)
class _HeldOut:
    """Leave-one-row-out residuals on each output's scale, and the weights' share in their sd."""

    residuals: np.ndarray
    doubt: np.ndarray


def _held_out(fit: Fit, residuals: np.ndarray) -> _HeldOut:
    """Add to these residuals what each row's own pull on the weights has taken from them."""
    sd, weight = fit.assay_noise.sd, noise.robust_weight(fit.residuals.values)
    weighted = fit.residuals.values * weight
    variance = fit.export_variance(fit.meter_noise)
    found = fit.linear.held_out(weighted, fit.posterior.covariance, variance)
    pull = (found.residual - weighted) / weight * sd
    # An assay that sets its own row's export tests nothing.
    free = np.where(found.free > fitting.LEAST_FREE_SHARE, found.free, np.nan)
    return _HeldOut((residuals + pull) / np.sqrt(free), np.sqrt(found.doubt / free) / weight * sd)


def _assay_errors(fit: Fit, held_out: _HeldOut, leans_on_data: bool) -> intervals.AssayErrors:
    knee, sd = fit.assay_noise.knee, fit.assay_noise.sd
    doubt = np.zeros_like(held_out.doubt) if leans_on_data else held_out.doubt
    scatter = noise.pooled_sd(held_out.residuals * sd / np.hypot(sd, doubt), knee)
    scatter = np.where(np.isnan(scatter), sd, np.maximum(scatter, 1e-9))
    standardised = held_out.residuals / np.hypot(scatter, doubt)
    spare = np.isfinite(standardised).sum() - fit.posterior.determined.sum()
    degrees_of_freedom = max(min(spare, DEGREES_PER_ROW * len(fit.rows)), 2)
    return intervals.AssayErrors(knee, scatter, intervals.tails(standardised, degrees_of_freedom))


def _suspects(
    cases: pd.DataFrame, fit: Fit, residuals: np.ndarray, errors: intervals.AssayErrors
) -> pd.DataFrame:
    assays, knee = fit.rows.assays, errors.knee
    sd = np.maximum(errors.scatter, SUSPECT_FINEST_FACTOR * noise.finest(knee))
    exact = assays.side == 0
    corrected = noise.from_scale(noise.to_scale(assays.values, knee) - residuals, knee)
    return diagnosis.suspects(
        cases.index,
        assays,
        expected=np.where(exact, corrected, expit(fit.logits)),
        deviations=np.where(exact, residuals / sd, fit.residuals.values),
    )


def _plant(
    cases: pd.DataFrame, fit: Fit, errors: intervals.AssayErrors, held_out: np.ndarray
) -> FittedPlant:
    """The physical part of a plant, before any correction or diagnosis."""
    rows, parameters = fit.rows, fit.parameters
    points, pairs = rows.points, np.array(beta_columns(rows.points.elements))
    log_betas = review.solved_sample(fit).settings.log_beta.mean(axis=(0, 1))
    flows = {"extractant": points.extractant, "scrub": points.scrub}
    organic, aqueous = _product_checks(fit, held_out)

    kept = np.arange(parameters.bias_places[0])
    covariance = fit.posterior.covariance[np.ix_(kept, kept)]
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
        errors=errors,
        correction=None,
        data_range=None,
        diagnosis=Diagnosis(diagnosis.MISFIT, "The fit has not been diagnosed."),
    )


def _product_checks(fit: Fit, held_out: np.ndarray) -> list[ProductCheck]:
    """Check each product by the column of its impurity that has the most held-out assays."""
    checks, assays = [], fit.rows.assays
    for columns, floor in zip(fit.rows.impurity_columns, fit.parameters.floors, strict=True):
        if not columns.any():
            checks.append(ProductCheck())
            continue
        column = np.argmax(columns * (1 + np.isfinite(held_out).sum(axis=0)))
        values, side = assays.values[:, column], assays.side[:, column]
        knee = float(fit.assay_noise.knee[column])
        checks.append(ProductCheck.of(values, side, held_out[:, column], knee, float(floor)))
    return checks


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

"""Judge a finished fit: are its errors those of a laboratory, and its values those of a plant?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from reelib.cascade.case import beta_columns
from reelib.cascade.hybrid import causes, diagnosis, products
from reelib.cascade.hybrid.departures import STARTING_BETA
from reelib.cascade.hybrid.diagnosis import SURELY, Diagnosis, StageSeparations
from reelib.cascade.hybrid.estimate import POOR_FIT, Fit
from reelib.cascade.hybrid.plant import FittedPlant
from reelib.cascade.steady import Solution
from reelib.outliers import robust_scale

# All these limits are assumed. A value surely outside the wide range is absurd. One outside the
# narrow range is odd, and starts a search for a mistake in the cascade's description.
ABSURD_BETAS, ODD_BETAS = (1.03, 30), (1.2, 8)
ABSURD_POWERS, ODD_POWERS = (0.5, 1.6), (0.8, 1.2)  # achieved ln β over stated ln β
ABSURD_SEPARATIONS, ODD_SEPARATIONS = (0.1, 1.6), (0.6, 1.1)  # of a block of stages
ABSURD_MEDIAN_SEPARATION = 0.3
ABSURD_METER_NOISE, ABSURD_METER_BIAS = 0.04, 0.1  # relative to the flows
ABSURD_COLUMN_ERROR = 0.05  # in mole fraction, for any one column
PER_CENT_RATIOS = (50, 200)  # assayed over fitted, in a column that is really in per cent
ODD_ERROR = 0.005  # on held-out assays, in mole fraction
BLOCKS = 6
# The meters cannot place the front if they make the error this many times that of the plant's fit.
METERS_FACTOR = 2
# The fit's own prior would call a stage sound just because the visible ones are. So stages are
# judged with this much wider one on each stage's power.
OPEN_STAGE_SD = 0.2
_SAMPLE_ROWS = 500


@dataclass(frozen=True)
class Symptom:
    """Something wrong or, if not `absurd`, only odd. `cause` is what it suggests by itself."""

    text: str
    absurd: bool
    cause: str = "unknown"


def diagnose(
    fit: Fit,
    plant: FittedPlant,
    error: float,
    error_given_export: float,
    patterned: bool,
    find_cause: bool,
) -> Diagnosis:
    """Give the verdict. The errors are on held-out rows, in mole fraction."""
    symptoms = [*_misses(fit, plant), *_betas(fit, plant), *_stages(plant), *_meters(fit)]
    if not np.isfinite(error + plant.covariance.sum()):
        symptoms.append(Symptom("its fit does not converge", absurd=True))
    absurd = [symptom for symptom in symptoms if symptom.absurd]
    rival = None
    if find_cause and (symptoms or patterned or error_given_export > ODD_ERROR):
        rival = causes.likely_cause(fit.rows, noisy_meters=bool(fit.meter_noise))

    if rival and rival.decisive:
        grounds = f": {absurd[0].text}" if absurd else " as the cascade is described"
        return _misfit(f"{grounds}. {rival.suggestion}", rival.cause)
    # A rival that is only a little better may be right, or may be standing in for weak stages.
    hint = f" Check the description, though. {rival.suggestion}" if rival else ""
    if absurd:
        first = next((symptom for symptom in absurd if symptom.cause != "unknown"), absurd[0])
        if rival and first.cause == "unknown":
            return _misfit(f": {first.text}. {rival.suggestion}", rival.cause)
        return _misfit(f": {first.text}. {_ADVICE[first.cause]}", first.cause)
    if fit.meter_noise and error > min(METERS_FACTOR * error_given_export, POOR_FIT):
        message = (
            "The plant is learned, but the meters cannot place the front. They scatter by about "
            f"{100 * fit.meter_noise:.2g} %, so an assay is predicted to {_digits(error)} in mole "
            f"fraction from the flows alone, and to {_digits(error_given_export)} once other "
            "assays place the front."
        )
        return Diagnosis(diagnosis.METERS, message + hint)
    if 0 < error <= POOR_FIT:
        message = (
            f"The physics fits: it predicts held-out assays to {_digits(error)} in mole fraction."
        )
    else:
        message = (
            "The assays do not contradict the physics, but they are too few to pin the plant down: "
            "a row that is left out of the fit is not predicted well."
        )
    return Diagnosis(diagnosis.GOOD, message + hint)


def _misfit(grounds: str, cause: str) -> Diagnosis:
    message = f"The physics does not fit{grounds}"
    return Diagnosis(diagnosis.MISFIT, message, cause, assayed_only=True)


def _digits(value: float) -> str:
    """Two significant digits, with no exponent."""
    return np.format_float_positional(value, precision=2, fractional=False, trim="-")


_ADVICE = {
    "betas": "Check the beta columns, or leave them out so that they are fitted.",
    "order": "Check the order of the elements.",
    "unknown": "Check the stages' numbering and count, the feed stage, the elements' order, the "
    "separation factors and the units, and that each row was a steady state.",
}


def solved_sample(fit: Fit) -> Solution:
    """Enough of the training rows to show the plant's usual state."""
    solved = np.flatnonzero(fit.solution.solved)
    if not solved.size:
        raise ValueError("no training row has a steady state; check the flows and their units")
    return fit.solution.take(solved[:_SAMPLE_ROWS])


def stage_separations(fit: Fit) -> StageSeparations:
    """Each stage's separation in the plant's usual state, with an open mind about every stage."""
    prior_sd = np.where(fit.prior.group == "stage power", OPEN_STAGE_SD, fit.posterior.prior_sd)
    posterior = fit.equations.posterior(prior_sd)
    found = fit.parameters.departures.log_separation(_mean_features(fit))
    own = slice(found.by_weight.shape[1])
    moved = found.by_weight @ (posterior.mean - fit.parameters.vector)[own]
    covariance = found.by_weight @ posterior.covariance[own, own] @ found.by_weight.T
    return StageSeparations(found.values + moved, covariance)


def _mean_features(fit: Fit) -> np.ndarray:
    sample = solved_sample(fit)
    return fit.parameters.departures.features(sample.points, sample.aqueous).mean(axis=0)


def _misses(fit: Fit, plant: FittedPlant) -> Iterator[Symptom]:
    if fit.poor:
        yield Symptom("it misses the assays by more than any laboratory's noise", absurd=True)
    if plant.data_range is not None:
        yield Symptom("most of what it misses has a pattern", absurd=False)
    for name in _badly_missed(fit):
        yield Symptom(f"it misses the assays in {name} by far", absurd=True)
    checks = plant.organic_product, plant.aqueous_product
    for name, check in zip(products.NAMES, checks, strict=True):
        if check.n_assays >= products.LEAST_ASSAYS and not check.verified:
            yield Symptom(f"it misses the assays of the {name} product", absurd=False)


def _badly_missed(fit: Fit) -> list[str]:
    """The columns that the fit misses by far."""
    misses = fit.rows.assays.exact - expit(fit.logits)
    return [
        name
        for name, column in zip(fit.rows.assays.names, misses.T, strict=True)
        if np.isfinite(column).sum() >= products.LEAST_ASSAYS
        and robust_scale(column) > ABSURD_COLUMN_ERROR
    ]


def check_units(fit: Fit) -> None:
    """Stop for a column of small per cents, which only the other columns can give away."""
    for name in _badly_missed(fit):
        column = fit.rows.assays.names.index(name)
        assayed, fitted = fit.rows.assays.exact[:, column], expit(fit.logits[:, column])
        large = assayed > ABSURD_COLUMN_ERROR
        ratio = np.median(assayed[large] / (fitted[large] + 1e-300)) if large.any() else 0
        if not fit.poor and PER_CENT_RATIOS[0] < ratio < PER_CENT_RATIOS[1]:
            raise ValueError(
                f"column {name}: its assays are about 100 times what the other columns imply; "
                "give mole fractions from 0 to 1, or mark the column as per cent"
            )


def _betas(fit: Fit, plant: FittedPlant) -> Iterator[Symptom]:
    found = fit.parameters.departures.log_powers(_mean_features(fit))
    own = slice(found.by_weight.shape[1])
    spread = found.by_weight @ fit.posterior.covariance[own, own] * found.by_weight
    margins = SURELY * np.sqrt(spread.sum(axis=1).clip(0))
    stated = np.exp(fit.rows.points.log_beta.mean(axis=0))
    for pair, name in enumerate(beta_columns(plant.elements)):
        log_power, text = found.values[pair], f"it needs a {name} of {_digits(plant.betas[name])}"
        if name in plant.unknown_betas:
            absurd, odd = np.log(np.log([ABSURD_BETAS, ODD_BETAS]) / np.log(STARTING_BETA))
            cause = "order" if log_power < 0 else "unknown"
        else:
            absurd, odd = np.log([ABSURD_POWERS, ODD_POWERS])
            text += f", where the table has {_digits(stated[pair])}"
            cause = "betas"
        if _outside(log_power, odd):
            yield Symptom(text, _outside(log_power, absurd, margins[pair]), cause)


def _stages(plant: FittedPlant) -> Iterator[Symptom]:
    median = np.exp(np.median(plant.separations.log_mean))
    if median < ABSURD_MEDIAN_SEPARATION:
        yield Symptom(
            f"it needs a typical stage efficiency of {_digits(round(median, 3))}", absurd=True
        )
    for block in plant.separations.table(width=-(-plant.n_stages // BLOCKS)).to_dict("records"):
        text = (
            f"it needs an efficiency of {_digits(round(block['efficiency'], 3))} in stages "
            f"{block['first']} to {block['last']}"
        )
        if _outside(block["efficiency"], ODD_SEPARATIONS):
            least, most = ABSURD_SEPARATIONS
            yield Symptom(text, absurd=block["high"] < least or block["low"] > most)


def _meters(fit: Fit) -> Iterator[Symptom]:
    if fit.meter_noise > ABSURD_METER_NOISE:
        yield Symptom(f"it needs meters that scatter by {fit.meter_noise:.0%}", absurd=True)
    exports = fit.rows.exports
    bias = np.median(np.abs(exports.corrected(fit.parameters.bias) - exports.mean) / fit.flow_size)
    if bias > ABSURD_METER_BIAS:
        yield Symptom(f"it needs meters that are {bias:.0%} off", absurd=True)


def _outside(value: float, limits: np.ndarray | tuple[float, float], margin: float = 0.0) -> bool:
    return bool(value + margin < limits[0] or value - margin > limits[1])

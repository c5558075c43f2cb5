"""Read a `HybridCascade` from a model file of format 1, which held the estimator's attributes.

Such a model has the first-order features, no impurity floor and no remembered constants. It kept
no held-out residuals, so its products are checked by the scatter of its fitted ones.
"""

from typing import Any

import numpy as np

from reelib.cascade.hybrid import diagnosis, meters, noise, products
from reelib.cascade.hybrid.estimate import POOR_FIT
from reelib.cascade.hybrid.plant import data_range
from reelib.cascade.hybrid.review import ABSURD_BETAS, ABSURD_SEPARATIONS
from reelib.cascade.quantities import Quantities
from reelib.io.state import to_plain

_FAMILIES = (
    *("level", "side", "tilt", "long waves", "flows", "flows by side"),
    *("feed phase", "feed stage", "betas", "aqueous"),
)
_USUAL_IMPURITY = 1e-3  # where the products are judged, since the file holds no assays


def from_format_1(
    parameters: dict[str, Any], fitted: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The parameters and state of format 2."""
    n_stages, elements = parameters["n_stages"], tuple(fitted["elements_"])
    weights, covariance = fitted["weights_"], fitted["covariance_"]
    shared, stage_power, stage_efficiency = np.split(weights, [-2 * n_stages, -n_stages])
    own, stated = slice(len(weights)), slice(len(weights), len(weights) + 2)
    log_separations, separation_covariance = fitted["stage_worth_"]
    organic, aqueous = _product_checks(parameters, fitted)
    leans_on_data = fitted["leans_on_data_"]
    plant = {
        "elements": elements,
        "extracted": tuple(name for name in elements if name in parameters["extracted"]),
        "outputs": tuple(fitted["outputs_"]),
        "constants": {},
        "unknown_betas": tuple(fitted["unknown_betas_"]),
        "betas": fitted["betas_"],
        "flow_range": fitted["flow_range_"],
        "departures": {
            "families": _FAMILIES,
            "typical": fitted["typical_"],
            "shared": shared.reshape(len(elements) + 2, -1),
            "stage_power": stage_power,
            "stage_efficiency": stage_efficiency,
        },
        "covariance": np.pad(covariance[own, own], (0, len(products.NAMES))),
        "separations": {"log_mean": log_separations, "covariance": separation_covariance},
        "organic_product": organic,
        "aqueous_product": aqueous,
        "meters": {
            "noise": fitted["meter_noise_"],
            "bias": fitted["bias_"],
            "stated_covariance": covariance[stated, stated].copy(),
            "gap_quantiles": fitted["habits_"],
        },
        "errors": {
            "knee": fitted["floor_"],
            "scatter": fitted["scatter_"],
            "tails": fitted["tails_"],
        },
        "correction": _correction(fitted["correction_"]),
        "data_range": to_plain(data_range(*fitted["input_range_"])) if leans_on_data else None,
        "diagnosis": _diagnosis(fitted),
    }
    state = {
        "plant": plant,
        "flat": fitted["flat_"],
        "suspects": fitted["suspects_"],
        "exports": fitted["exports_"],
    }
    flows = "metered" if parameters["flows"] == "auto" else parameters["flows"]
    return parameters | {"flows": flows}, state


def _correction(old: dict[str, Any] | None) -> dict[str, Any] | None:
    """The old inputs were scaled already, for a Matérn kernel that lacked the factor √3."""
    if not old:
        return None
    intercept, slope = old["lines"]
    return {
        "centre": old["centre"],
        "scale": 1 / old["reach"],
        "kernel": {"inverse_lengths": np.full(len(old["reach"]), 3**-0.5), "smoothness": 1.5},
        "inputs": old["inputs"],
        "weights": old["weights"],
        "intercept": intercept,
        "slope": slope,
    }


def _product_checks(parameters: dict[str, Any], fitted: dict[str, Any]) -> list[dict[str, Any]]:
    n_stages, elements, extracted = (
        parameters["n_stages"],
        fitted["elements_"],
        list(parameters["extracted"]),
    )
    assayed = Quantities.named(fitted["outputs_"], elements, extracted, n_stages)
    columns = products.impurity_columns(assayed, np.isin(elements, extracted), n_stages)
    checks = []
    for name, own in zip(products.NAMES, columns, strict=True):
        check: dict[str, Any] = {}
        if own.any() and fitted["verified_"][name]:
            column = own.argmax()
            check = {
                "n_assays": products.LEAST_ASSAYS,  # at least
                "log_error": float(fitted["scatter_"][column]),
                "knee": float(fitted["floor_"][column]),
            }
            error = products.ProductCheck(**check).error_at(_USUAL_IMPURITY)
            check["verified"] = bool(error < products.LARGEST_LOG_ERROR)
        checks.append(check)
    return checks


def _diagnosis(fitted: dict[str, Any]) -> dict[str, Any]:
    """The verdict, as far as the file shows it. Whatever it is, the model predicts as it did."""
    knee = fitted["floor_"]
    fraction = np.where(knee == noise.LINEAR_KNEE, 0.5, _USUAL_IMPURITY)
    misses = fitted["scatter_"] / noise.scale_slope(fraction, knee)
    typical_separation = np.exp(np.median(fitted["stage_worth_"][0]))
    plausible = (
        np.median(misses) < POOR_FIT
        and max(fitted["betas_"].values()) < ABSURD_BETAS[1]
        and ABSURD_SEPARATIONS[0] < typical_separation < ABSURD_SEPARATIONS[1]
    )
    again = "This model is from an older reelib; fit it again for a full diagnosis."
    if fitted["leans_on_data_"] or not plausible:
        message = f"The physics does not fit. {again}"
        return {"verdict": diagnosis.MISFIT, "message": message, "cause": "unknown"}
    if fitted["meter_noise_"] > meters.NEGLIGIBLE:
        message = f"The plant is learned, but the meters cannot place the front. {again}"
        return {"verdict": diagnosis.METERS, "message": message}
    return {"verdict": diagnosis.GOOD, "message": f"The physics fits. {again}"}

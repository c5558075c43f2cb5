"""The calibration curve from colour to content: an average of Gaussian processes.

A few dozen standards cannot say for sure whether the curve is straight, which view of the colour
it is smoothest in, or whether the white reference helps. Picking one form by its evidence is then
a gamble, so all are fitted and averaged (Bayesian model averaging, with tempered weights).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit, softmax

from reelib.gaussian_process import GaussianProcess, Hyperprior, Kernel, tune
from reelib.outliers import deleted_residual_limit, worst_deleted_residual
from reelib.photo.colours import RESOLUTION, VIEWS, Colours, principal_axes

MOST_TUNED = 150  # standards that choose a kernel; every standard is then used
# A form's weight is its evidence to the power 1 / TEMPERATURE, since the evidence is found at the
# best kernel and so is too sure. Chosen, with the forms, on the virtual bench, a plate of dyes and
# two sets of pH strips; from 3 to 5 does as well.
TEMPERATURE = 4
LEAST_WEIGHT = 0.01
# A share flattens towards its limits, where a trace of the other solute moves the colour a lot.
# Its logit is taken between ends this share of the range beyond them. Set on 2 cm cuvettes.
LOGIT_MARGIN = 0.15

# Weak priors, for inputs and an output that vary by about one. All are assumed.
_OFFSET, _NOISE, _HEIGHT, _INVERSE_LENGTH = 10**0.5, 0.05, 2.7, 0.135
_STRAIGHT = {"noise": Hyperprior(3e-4, 3, sd=3), "slopes": Hyperprior(2e-3, 50, sd=2)}
_CURVED = _STRAIGHT | {
    "height": Hyperprior(7e-3, 150, sd=2),
    "inverse_lengths": Hyperprior(3e-4, 7, sd=1.5),
}


@dataclass(frozen=True)
class Form:
    """One candidate curve: a view of the colour, and how many of its principal axes it takes.

    With `logit` it is fitted to the content's logit, which needs a limit at each end.
    """

    view: str
    n_inputs: int
    curved: bool
    hue_first: bool = False
    logit: bool = False


GENERAL_FORM = Form("log transmittance", 3, curved=True, hue_first=True)
FORMS = [
    GENERAL_FORM,
    Form("log transmittance", 1, curved=False),
    Form("levels", 3, curved=False),
    Form("levels", 3, curved=True),
    replace(GENERAL_FORM, logit=True),
]
# With no white reference, these would repeat the others.
FORMS_WITH_WHITE = [
    Form("balanced levels", 3, curved=True),
    Form("log light", 1, curved=False),
    Form("log light", 3, curved=True, hue_first=True),
    Form("with white", 5, curved=True),
    Form("with white", 5, curved=True, hue_first=True),
    Form("with white", 5, curved=True, logit=True),
]


def _tuned_rows(y: np.ndarray) -> np.ndarray:
    return np.argsort(y)[:: -(-len(y) // MOST_TUNED)]


def regress(x: np.ndarray, y: np.ndarray, curved: bool = True) -> tuple[GaussianProcess, float]:
    """The likeliest process for inputs that vary by about one, and its negative log evidence."""
    centre, scale = y.mean(), y.std() or 1.0
    rows = _tuned_rows(y)
    ones = np.ones(x.shape[1])
    start = Kernel(_INVERSE_LENGTH * ones, _HEIGHT * curved, _NOISE, slopes=ones, offset=_OFFSET)
    priors = _CURVED if curved else _STRAIGHT
    tuned = tune(start, x[rows], (y[rows] - centre) / scale, priors, tolerance=1e-4)
    return GaussianProcess.fit(tuned.kernel, x, y, centre, scale), tuned.cost


@dataclass(frozen=True, eq=False)
class Member:
    """One fitted form. Its process takes (view − centre) @ axes.

    It gives the content or, if there are `ends`, the logit of its position between them.
    """

    view: str
    centre: np.ndarray
    axes: np.ndarray
    process: GaussianProcess
    ends: np.ndarray | None = None

    def inputs(self, colours: Colours) -> np.ndarray:
        """What the process sees of these colours."""
        return (VIEWS[self.view](colours) - self.centre) @ self.axes

    def mean(self, colours: Colours) -> np.ndarray:
        """The content of each colour."""
        output = self.process.mean(self.inputs(colours))
        return output if self.ends is None else self.ends[0] + np.ptp(self.ends) * expit(output)

    def variance(self, colours: Colours) -> np.ndarray:
        """The variance of a new assay of each colour, to first order in the logit."""
        variance = self.process.variance(self.inputs(colours))
        return (
            variance
            if self.ends is None
            else variance * _stretch(self.mean(colours), self.ends) ** 2
        )


def _stretch(y: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The change in content for a unit of its logit, taken no farther out than the limits."""
    least = LOGIT_MARGIN / (1 + 2 * LOGIT_MARGIN)
    position = ((y - ends[0]) / np.ptp(ends)).clip(least, 1 - least)
    return np.ptp(ends) * position * (1 - position)


def _fit_member(
    form: Form, colours: Colours, y: np.ndarray, limits: np.ndarray | None = None
) -> tuple[Member, float]:
    """The member, and its negative log evidence for `y`."""
    viewed = VIEWS[form.view](colours)
    centre = viewed.mean(axis=0)
    axes = principal_axes(viewed - centre, form.hue_first)
    # The axes are scaled only halfway to equal spread, since a thin one is mostly noise.
    spreads = ((viewed - centre) @ axes[:, :3]).std(axis=0) + RESOLUTION
    axes[:, :3] /= np.sqrt(spreads * spreads.max())
    axes = axes[:, : form.n_inputs].copy()
    x = (viewed - centre) @ axes
    if limits is None or not form.logit:
        process, cost = regress(x, y, form.curved)
        return Member(form.view, centre, axes, process), cost
    ends = limits + LOGIT_MARGIN * np.ptp(limits) * np.array([-1, 1])
    process, cost = regress(x, logit((y - ends[0]) / np.ptp(ends)), form.curved)
    # The Jacobian of the change of variable, so that the evidence compares with the other forms'.
    jacobians = np.log(_stretch(y, ends) * process.scale / (y.std() or 1.0))
    return Member(form.view, centre, axes, process, ends), cost + jacobians[_tuned_rows(y)].sum()


@dataclass(frozen=True, eq=False)
class Curve:
    """The members, and their weights, which sum to one."""

    members: list[Member]
    weights: np.ndarray

    @classmethod
    def fit(cls, colours: Colours, y: np.ndarray, limits: np.ndarray) -> Self:
        """Fit every form, and keep those with any weight."""
        forms = FORMS + (FORMS_WITH_WHITE if colours.white.any() else [])
        forms = [form for form in forms if np.isfinite(limits).all() or not form.logit]
        fits = [_fit_member(form, colours, y, limits) for form in forms]
        members, costs = zip(*fits, strict=True)
        weights = softmax(-np.array(costs) / TEMPERATURE)
        kept = np.flatnonzero(weights >= LEAST_WEIGHT)
        return cls([members[k] for k in kept], weights[kept] / weights[kept].sum())

    def mean(self, colours: Colours) -> np.ndarray:
        """The content of each colour."""
        return self.weights @ self._means(colours)

    def predict(self, colours: Colours) -> tuple[np.ndarray, np.ndarray]:
        """The content, and the variance of a new assay: the members' own, plus their discord.

        Their own are averaged in logarithms, or a poor line with a small weight would set it.
        """
        means = self._means(colours)
        variances = np.array([member.variance(colours) for member in self.members])
        mean = self.weights @ means
        return mean, np.exp(self.weights @ np.log(variances)) + self.weights @ (means - mean) ** 2

    def _means(self, colours: Colours) -> np.ndarray:
        return np.array([member.mean(colours) for member in self.members])


def mistyped_assay(colours: Colours, y: np.ndarray) -> int | None:
    """The standard, if any, whose assay is absurd given all the others, as a mistyped one is."""
    if np.isinf(deleted_residual_limit(len(y))):
        return None
    process = _fit_member(GENERAL_FORM, colours, y)[0].process

    def predict_without(row: int) -> tuple[float, float]:
        others, _ = regress(np.delete(process.x, row, axis=0), np.delete(y, row))
        return others.mean(process.x[[row]]).item(), others.variance(process.x[[row]]).item()

    misses = np.abs(process.held_out_residuals() / process.held_out_sd())
    return worst_deleted_residual(y, np.argsort(-misses)[:3], predict_without)

"""What the models share: whole fits, targets with gaps, refusals, intervals and scoring.

A model keeps all that it learns in attributes whose names end in an underscore. What it saves is
the state of `reelib.io.model_files.Savable`.
"""

import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import ThreadpoolController

from reelib.io.assays import Assays, read_assays
from reelib.metrics import errors

# A decorator for fits. On their small matrices, threads wait for each other longer than they work.
one_thread = ThreadpoolController().wrap(limits=1, user_api="blas")


def all_or_nothing[Fit: Callable[..., Any]](fit: Fit) -> Fit:
    """Decorate `fit`, so that it starts unfitted and, if it fails, leaves the model as it was.

    The decorator is one more frame for a warning's `stacklevel` to count.
    """

    @wraps(fit)
    def whole_fit(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = vars(self)
        self.__dict__ = {name: value for name, value in before.items() if not name.endswith("_")}
        try:
            return fit(self, *args, **kwargs)
        except BaseException:  # Ctrl-C too
            self.__dict__ = before
            raise

    return cast(Fit, whole_fit)


def integer_seed(random_state: int | np.random.RandomState | np.random.Generator | None) -> int:
    """A seed for NumPy, TensorFlow or scikit-learn, from any `random_state`. Call it once a fit.

    An integer is its own seed. A generator is drawn from, and None gives a fresh seed.

    >>> integer_seed(7), integer_seed(np.random.RandomState(0))
    (7, 209652396)
    """
    limit = np.iinfo(np.int32).max
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(limit))
    return int(np.random.default_rng(random_state).integers(limit))


class Answer(NamedTuple):
    """A model's answer before refusals, by row and output.

    `values` is NaN where a row cannot be computed at all. `doubts` holds, for each row, "" or why
    it should be refused. `bounds` gives the low and high ends for a coverage.
    """

    values: np.ndarray
    doubts: list[str]
    bounds: Callable[[float], tuple[np.ndarray, np.ndarray]] | None = None


class Model(RegressorMixin, BaseEstimator):
    """A scikit-learn regressor that refuses the rows that it has no ground to answer."""

    refuse: bool
    takes_many_outputs: ClassVar[bool] = True

    def predict(self, X: Any) -> np.ndarray:
        """Predict an array shaped like `y`, with NaN and one warning for refused rows."""
        answer = self._screened(X, warn=True)
        return self._like_y(answer.values)

    def check(self, X: Any) -> np.ndarray:
        """Give a string for each row: "" if it is answered, or why it is refused."""
        return np.array(self._screened(X).doubts, dtype=object)

    def predict_table(self, X: Any, coverage: float = 0.9) -> pd.DataFrame:
        """Give `<name>_predicted` (and `_low`, `_high`) for each output, then `note`."""
        answer = self._screened(X)
        parts = {"predicted": answer.values}
        if answer.bounds:
            parts["low"], parts["high"] = _interval(answer, coverage)
        columns = {
            f"{name}_{part}": values[:, j]
            for j, name in enumerate(self.outputs_)
            for part, values in parts.items()
        }
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(columns | {"note": answer.doubts}, index=index)

    def score(self, X: Any, y: Any, sample_weight: None = None) -> float:
        """R² over the assays that were taken, averaged over the outputs. Doubted rows count.

        `y` may hold only some of the outputs, by name.
        """
        if sample_weight is not None:
            raise ValueError("score takes no sample_weight")
        check_is_fitted(self)
        assays = read_assays(y)
        if len(assays.values) != len(X):
            raise ValueError(f"X has {len(X)} rows and y has {len(assays.values)}")
        predicted = self._answer(X).values[:, self._positions(assays.names)]
        computed = ~np.isnan(predicted).any(axis=1)
        return float(errors(assays.exact[computed], predicted[computed])["R2"].mean())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.takes_many_outputs
        return tags

    def _answer(self, X: Any) -> Answer:
        raise NotImplementedError

    def _positions(self, names: list[str]) -> list[int]:
        """Which outputs the columns of a `y` are: by name, or else all of them in order."""
        if set(names) <= set(self.outputs_):
            return [self.outputs_.index(name) for name in names]
        if len(names) != len(self.outputs_):
            raise ValueError(
                f"y has {len(names)} columns, and the model {len(self.outputs_)}; give them all, "
                f"or name each as one of {', '.join(self.outputs_)}"
            )
        return list(range(len(names)))

    def _take_targets(self, X: Any, y: Any) -> Assays:
        """Read `y` at the start of `fit`, and remember its names and shape."""
        # The first and last messages have the words that scikit-learn's tools look for.
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        if sparse.issparse(X):
            raise TypeError("X is sparse; give a table or an array")
        if np.iscomplexobj(X) or np.iscomplexobj(y):
            raise ValueError("Complex data not supported")
        assays = read_assays(y)
        if len(assays.values) != len(X):
            raise ValueError(f"X has {len(X)} rows and y has {len(assays.values)}")
        if np.isnan(assays.values).all():
            raise ValueError("y holds no assays")
        self.outputs_, self.flat_ = assays.names, np.ndim(y) == 1
        return assays

    def _screened(self, X: Any, warn: bool = False) -> Answer:
        check_is_fitted(self)
        values, doubts, bounds = self._answer(X)
        failed = np.isnan(values).any(axis=1)
        doubts = [
            why if self.refuse or bad else "" for why, bad in zip(doubts, failed, strict=True)
        ]
        refused = np.array([bool(why) for why in doubts], dtype=bool)
        if warn and refused.any():
            first = int(refused.argmax())
            label = X.index[first] if isinstance(X, pd.DataFrame) else first
            warnings.warn(
                f"{refused.sum()} of {len(refused)} rows refused; check(X) gives every reason. "
                f"Row {label}: {doubts[first]}",
                stacklevel=3,
            )
        return Answer(np.where(refused[:, None], np.nan, values), doubts, bounds)

    def _like_y(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] if self.flat_ else values


class IntervalModel(Model):
    """A model that also says how sure it is."""

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Give the range that should hold a new assay, noise included, with this probability."""
        low, high = _interval(self._screened(X, warn=True), coverage)
        return self._like_y(low), self._like_y(high)


def _interval(answer: Answer, coverage: float) -> tuple[np.ndarray, np.ndarray]:
    if not 0 < coverage < 1:
        raise ValueError(f"coverage is {coverage}; it must lie between 0 and 1, such as 0.9")
    assert answer.bounds
    low, high = np.where(np.isnan(answer.values), np.nan, answer.bounds(coverage))
    return low, high

"""SAE-MBDFFN and the four simpler networks that its paper compares it with (Xu et al., 2024)."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from reelib.estimator import Answer, Model, all_or_nothing, integer_seed
from reelib.io.state import from_plain, to_plain
from reelib.papers import format_1, training
from reelib.papers.domain import Domain, as_table, inputs
from reelib.papers.program import Weights, backend
from reelib.papers.training import Scale

DROPOUT_PLACES = ("taps", "trunk", "branches")
# Assays at stages are fractions if none is further than this outside 0 to 1. Assumed: more than
# an assay's noise, and far less than a per cent would be.
FRACTION_SLACK = 0.05
# Keeps the penalty's logarithms finite when a unit is always on, or always off.
_LEAST_ACTIVITY = 1e-6
_STAGED = re.compile(r"(?:organic|aqueous)_(\d+)(?:_\w+)?")

_PLAIN = {"fused_inputs": 0, "short_connections": False, "pretrain": False}
# The paper gives dropout only to the networks with branches, and it harms the others.
_TRUNK = _PLAIN | {"branches": False, "dropout": 0.0}

#: The paper's five networks, as settings of `SAEMBDFFN`.
NETWORKS: dict[str, dict[str, Any]] = {
    "BPNN": _TRUNK | {"depth": 1},
    "DNN": _TRUNK,
    "SAE-DNN": _TRUNK | {"pretrain": True},
    "MBDNN": _PLAIN,
    "SAE-MBDFFN": {},
}


@dataclass(frozen=True)
class SparseAutoencoder:
    r"""A tanh encoder and a linear decoder, with the penalty of the paper's eqs. 3 and 4.

    A unit's activity :math:`\hat\rho` is its mean output over a batch, moved from (-1, 1) to
    (0, 1). The loss is twice eq. 3: the mean squared error plus
    :math:`2\beta\sum_j KL(\rho \| \hat\rho_j)`.
    """

    inputs: int
    width: int
    rho: float
    beta: float

    def build(self) -> Any:
        _, keras = backend()
        ops, rho, beta = keras.ops, self.rho, self.beta

        class Sparsity(keras.Layer):  # type: ignore[name-defined]
            def call(self, hidden: Any) -> Any:
                mean = (1 + ops.mean(hidden, axis=0)) / 2
                mean = ops.clip(mean, _LEAST_ACTIVITY, 1 - _LEAST_ACTIVITY)
                kl = rho * ops.log(rho / mean) + (1 - rho) * ops.log((1 - rho) / (1 - mean))
                self.add_loss(2 * beta * ops.sum(kl))
                return hidden

        rows = keras.Input((self.inputs,))
        hidden = Sparsity()(keras.layers.Dense(self.width, "tanh", name="encoder")(rows))
        return keras.Model(rows, keras.layers.Dense(self.inputs, name="decoder")(hidden))

    @staticmethod
    def encode(weights: Weights, X: np.ndarray) -> np.ndarray:
        """The hidden units' outputs (eq. 1)."""
        return np.tanh(X @ weights["encoder/kernel"] + weights["encoder/bias"])


@dataclass(frozen=True)
class Architecture:
    """The one builder of all five networks.

    `heads` gives the number of outputs of each branch; with a `branch_width` of 0 there are no
    branches, and one output layer ends the trunk. The network's input is the table's columns and
    then each branch's `fused_inputs` chosen columns, so that the choice is no part of the shape.
    The other fields are `SAEMBDFFN`'s parameters.
    """

    inputs: int
    heads: tuple[int, ...]
    depth: int
    width: int
    branch_width: int
    fused_inputs: int
    short_connections: bool
    dropout: float
    dropout_on: str = "taps"

    def build(self) -> Any:
        _, keras = backend()
        Dense, join = keras.layers.Dense, keras.layers.concatenate

        def drop(layer: Any, place: str) -> Any:
            return keras.layers.Dropout(self.dropout)(layer) if place == self.dropout_on else layer

        rows = keras.Input((self.inputs + len(self.heads) * self.fused_inputs,))
        trunk = [rows[:, : self.inputs]]
        for j in range(self.depth):
            trunk.append(drop(Dense(self.width, "tanh", name=f"trunk{j}")(trunk[-1]), "trunk"))
        if not self.branch_width:
            return keras.Model(rows, Dense(sum(self.heads), name="output")(drop(trunk[-1], "taps")))
        outputs, previous = [], list[Any]()
        for j, size in enumerate(self.heads):
            first = self.inputs + j * self.fused_inputs
            chosen = [rows[:, first : first + self.fused_inputs]] if self.fused_inputs else []
            fused = join([drop(trunk[j + 1], "taps"), *previous, *chosen])
            hidden = Dense(self.branch_width, "tanh", name=f"branch{j}")(fused)
            outputs.append(Dense(size, name=f"output{j}")(drop(hidden, "branches")))
            previous = [hidden] if self.short_connections else []
        return keras.Model(rows, join(outputs))


class SAEMBDFFN(Model):
    r"""The multi-branch deep feature fusion network, pretrained by sparse auto-encoders.

    The trunk has a tanh layer :math:`H_j` for each branch. Branch :math:`j` reads
    :math:`H_j \oplus h_{j-1} \oplus X_j` (eq. 6): its trunk layer, the previous branch's hidden
    units, and the inputs that a decision tree ranks highest for its outputs. There is a branch for
    each stage named in `y`'s columns (`organic_15`, `aqueous_15_Nd`), or else for each column.

    It takes any numeric table, in any units, and knows only its training rows: it refuses a row
    far outside them. Predicted fractions at a stage stay between 0 and 1. The defaults are the
    paper's (Xu, Zhu and Wang, Processes 12, 2861, 2024) wherever it gives one.

    Parameters
    ----------
    epochs
        The most passes over the labelled rows. The best one on the validation rows is kept.
    patience
        Stop once this many epochs have brought no new low on the validation rows. The paper
        trains until the loss converges. None runs every epoch.
    pretrain
        Start the trunk from stacked sparse auto-encoders, trained on all rows' inputs.
    width, branch_width
        Units in a trunk layer, and in a branch's hidden layer.
    branches, depth
        With `branches=False`, one output layer ends a trunk of `depth` layers.
    fused_inputs, short_connections
        How many inputs skip to each branch, and whether a branch feeds the next.
    dropout, dropout_on
        The share of units dropped, and which: a trunk layer's on their way to a branch or the
        output layer ("taps"), on their way anywhere ("trunk"), or a branch's own ("branches").
    rho, beta, pretrain_epochs
        The auto-encoders' target activity, the weight of their penalty, and passes for each.
    validation_fraction
        The share of labelled rows held back to choose the epoch. With 0 the last is kept.

    Attributes
    ----------
    history_ : DataFrame
        Training and validation loss by epoch, on standardised targets. Epoch 0 is before training.
    chosen_ : dict
        For each branch, its fused inputs, the most important first.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(size=(200, 3))
    >>> model = SAEMBDFFN(epochs=30, pretrain=False).fit(X, X[:, 0] - X[:, 1])
    >>> model.check([[0.5, 0.5, 0.5], [0.5, 9, 0.5]]).astype(bool)
    array([False,  True])
    """

    def __init__(
        self,
        epochs: int = 5000,
        pretrain: bool = True,
        random_state: int | np.random.RandomState | None = 0,
        *,
        width: int = 64,
        branch_width: int = 32,
        branches: bool = True,
        depth: int = 5,
        fused_inputs: int = 8,
        short_connections: bool = True,
        dropout: float = 0.5,
        rho: float = 0.05,
        beta: float = 0.001,
        pretrain_epochs: int = 10,
        batch_size: int = 32,
        learning_rate: float = 1e-3,
        validation_fraction: float = 0.1,
        patience: int | None = 500,
        dropout_on: str = "taps",
        refuse: bool = True,
    ) -> None:
        self.epochs, self.pretrain, self.random_state = epochs, pretrain, random_state
        self.width, self.branch_width = width, branch_width
        self.branches, self.depth, self.dropout = branches, depth, dropout
        self.fused_inputs, self.short_connections = fused_inputs, short_connections
        self.rho, self.beta, self.pretrain_epochs = rho, beta, pretrain_epochs
        self.batch_size, self.learning_rate = batch_size, learning_rate
        self.validation_fraction, self.refuse = validation_fraction, refuse
        self.patience, self.dropout_on = patience, dropout_on

    @all_or_nothing
    def fit(self, X: Any, y: Any, unlabelled: Any = None) -> Self:
        """Learn from assayed rows. `unlabelled` and rows without assays serve the pretraining.

        A bound such as "<0.01" counts as an assay that was not taken.
        """
        self._check_settings()
        table = as_table(X)
        y = self._take_targets(table, y).exact
        for name, count in zip(self.outputs_, np.isfinite(y).sum(axis=0), strict=True):
            if count < 2:
                raise ValueError(f"column {name} has {count} assays; give it more, or leave it out")
        names = [str(name) for name in table.columns]
        X = inputs(X, names)
        every_row = X if unlabelled is None else np.vstack([X, inputs(unlabelled, names)])
        assayed = np.isfinite(y).any(axis=1)
        X, y = X[assayed], y[assayed]

        self.domain_, self.target_scale_ = Domain.of(X, names), Scale.of(y)
        self.branches_ = _branches(self.outputs_)
        staged = all(map(_STAGED.fullmatch, self.outputs_))
        self.fractions_ = bool(staged and np.nanmax(np.abs(y - 0.5)) < 0.5 + FRACTION_SLACK)
        self.architecture_ = self._architecture()
        X, y = self.domain_.scale.standardise(X), self.target_scale_.standardise(y)

        # Separate streams, so that settings compared under one seed share their split and order.
        rng = np.random.default_rng(integer_seed(self.random_state))
        splitting, pretraining, tuning = rng.spawn(3)
        n_held = min(int(np.ceil(self.validation_fraction * len(X))), len(X) - 1)
        held, taught = np.split(splitting.permutation(len(X)), [n_held])
        self.chosen_ = {}
        for branch, columns in self.branches_.items():
            top = _top_inputs(X[taught], y[taught][:, columns], self.architecture_.fused_inputs)
            self.chosen_[branch] = [names[i] for i in top]

        trunk = {}
        if self.pretrain:
            trunk = self._pretrained(self.domain_.scale.standardise(every_row), pretraining)
        X, y = self._with_chosen(X), y[:, self._branch_order()]
        trained = training.train(
            self.architecture_,
            X[taught],
            y[taught],
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            seed=tuning,
            validation=(X[held], y[held]) if n_held else None,
            patience=self.patience,
            start=trunk,
            progress="Training",
        )
        self.weights_, self.history_ = trained.weights, trained.history
        self.best_epoch_ = trained.best_epoch
        return self

    @property
    def inputs_(self) -> list[str]:
        """The names of the input columns."""
        return self.domain_.names

    @property
    def n_features_in_(self) -> int:
        """The number of input columns."""
        return len(self.domain_.names)

    def to_state(self) -> dict[str, Any]:
        """All that `fit` learned.

        - `outputs`, `flat`: the targets' names, and whether `y` had one dimension.
        - `domain`: the inputs' names, scale, range and ellipsoid.
        - `target_scale`, `fractions`: the targets' scale, and whether they lie from 0 to 1.
        - `branches`, `chosen`: each branch's targets by position, and its fused inputs by name.
        - `architecture`, `weights`: the network's shape, and each layer's kernel and bias.
        - `history`, `best_epoch`: the losses by epoch, and the epoch that was kept.
        """
        return {
            "outputs": self.outputs_,
            "flat": self.flat_,
            "domain": to_plain(self.domain_),
            "target_scale": to_plain(self.target_scale_),
            "fractions": self.fractions_,
            "branches": self.branches_,
            "chosen": self.chosen_,
            "architecture": to_plain(self.architecture_),
            "weights": self.weights_,
            "history": self.history_,
            "best_epoch": self.best_epoch_,
        }

    @classmethod
    def from_state(cls, parameters: dict[str, Any], state: dict[str, Any]) -> Self:
        """The fitted model with these parameters and the state of `to_state`."""
        model = cls(**parameters)
        model.outputs_, model.flat_ = state["outputs"], state["flat"]
        model.domain_ = from_plain(Domain, state["domain"])
        model.target_scale_ = from_plain(Scale, state["target_scale"])
        model.fractions_ = state["fractions"]
        model.branches_, model.chosen_ = state["branches"], state["chosen"]
        model.architecture_ = from_plain(Architecture, state["architecture"])
        model.weights_ = state["weights"]
        model.history_, model.best_epoch_ = state["history"], state["best_epoch"]
        return model

    from_format_1 = staticmethod(format_1.sae_mbdffn)

    def _answer(self, X: Any) -> Answer:
        X = inputs(X, self.inputs_, gaps=True)
        rows = self._with_chosen(self.domain_.scale.standardise(X))
        by_branch = training.predict(self.architecture_, self.weights_, rows)
        values = self.target_scale_.restore(by_branch[:, np.argsort(self._branch_order())])
        values[np.isnan(X).any(axis=1)] = np.nan
        return Answer(values.clip(0, 1) if self.fractions_ else values, self.domain_.doubts(X))

    def _architecture(self) -> Architecture:
        return Architecture(
            inputs=self.n_features_in_,
            heads=tuple(map(len, self.branches_.values())),
            depth=len(self.branches_) if self.branches else int(self.depth),
            width=int(self.width),
            branch_width=int(self.branch_width) if self.branches else 0,
            fused_inputs=min(int(self.fused_inputs), self.n_features_in_) if self.branches else 0,
            short_connections=bool(self.short_connections),
            dropout=float(self.dropout),
            dropout_on=self.dropout_on,
        )

    def _pretrained(self, X: np.ndarray, rng: np.random.Generator) -> Weights:
        """Train each auto-encoder on the one before's hidden units, and keep the encoders."""
        trunk: Weights = {}
        depth = self.architecture_.depth
        for j in range(depth):
            coder = SparseAutoencoder(
                X.shape[1], int(self.width), float(self.rho), float(self.beta)
            )
            weights = training.train(
                coder,
                X,
                X,
                epochs=self.pretrain_epochs,
                batch_size=self.batch_size,
                learning_rate=self.learning_rate,
                seed=rng,
                progress=f"Pretraining layer {j + 1} of {depth}",
            ).weights
            trunk |= {f"trunk{j}/{part}": weights[f"encoder/{part}"] for part in ("kernel", "bias")}
            X = coder.encode(weights, X)
        return trunk

    def _with_chosen(self, X: np.ndarray) -> np.ndarray:
        chosen = [self.inputs_.index(name) for names in self.chosen_.values() for name in names]
        return np.hstack([X, X[:, chosen]])

    def _branch_order(self) -> np.ndarray:
        return np.concatenate(list(self.branches_.values()))

    def _check_settings(self) -> None:
        counts = {
            "width": 1,
            "branch_width": 1,
            "depth": 1,
            "pretrain_epochs": 1,
            "fused_inputs": 0,
        }
        for name, least in counts.items():
            training.check_count(name, getattr(self, name), least)
        training.check_choice("dropout_on", self.dropout_on, DROPOUT_PLACES)
        for name in ("dropout", "validation_fraction"):
            if not 0 <= getattr(self, name) < 1:
                raise ValueError(f"{name} is {getattr(self, name)}; it must be 0 or more, below 1")
        if not (0 < self.rho < 1 and self.beta >= 0):
            raise ValueError(f"rho is {self.rho} and beta {self.beta}; use 0 < rho < 1, beta ≥ 0")


def _branches(outputs: list[str]) -> dict[str, list[int]]:
    """The columns of each branch: the stages in order, then any other column by itself."""
    stages: dict[int, list[int]] = {}
    others: dict[str, list[int]] = {}
    for j, name in enumerate(outputs):
        if found := _STAGED.fullmatch(name):
            stages.setdefault(int(found[1]), []).append(j)
        else:
            others.setdefault(f"column {name}", []).append(j)
    return {f"stage {stage}": stages[stage] for stage in sorted(stages)} | others


def _top_inputs(X: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    """Rank the inputs by a decision tree for each output (eq. 5), on the rows that assay it."""
    importance = np.zeros(X.shape[1])
    for output in y.T:
        if count and (taken := np.isfinite(output)).any():
            tree = DecisionTreeRegressor(random_state=0).fit(X[taken], output[taken])
            importance += tree.feature_importances_
    return np.argsort(-importance, kind="stable")[:count]

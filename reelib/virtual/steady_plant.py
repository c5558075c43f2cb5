"""A virtual plant: the source of every simulated record in the book."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from reelib.cascade.case import Points, beta_columns, checked_points
from reelib.cascade.stages import StageSettings
from reelib.cascade.steady import Profiles, Solution, settle, strictly

# Assumed: mole shares like those of the two ores, and ranges of β for P507. Neither has a source.
ARAXA = {"La": 23.5, "Ce": 49.2, "Pr": 4.2, "Nd": 16.4}
MOUNTAIN_PASS = {"La": 33.0, "Ce": 49.0, "Pr": 5.0, "Nd": 12.0}
TYPICAL_BETAS = {"beta_Ce_La": (2.0, 5.0), "beta_Pr_Ce": (1.8, 2.3), "beta_Nd_Pr": (1.3, 1.6)}
ASSAYS = [f"{phase}_{stage}" for stage in (15, 25, 30, 35, 45) for phase in ("organic", "aqueous")]


class PaperData(NamedTuple):
    """The SAE-MBDFFN paper's data set. The test assays carry no noise."""

    X_train: pd.DataFrame
    y_train: pd.DataFrame
    X_test: pd.DataFrame
    y_test: pd.DataFrame
    unlabelled: pd.DataFrame


@dataclass(frozen=True)
class VirtualPlant:
    """A cascade that falls short of the ideal, run as operators would run it.

    It keeps constant net flows and has no entrainment, crud, or drift in time.

    Parameters
    ----------
    n_stages, extracted
        The cascade, and the elements meant for the organic product.
    ore
        Each element's usual share of the feed, from least to most extractable.
    betas
        The range of each separation factor.
    efficiency
        Murphree efficiency of a sound stage. The shortfall grows with the flow through the mixer.
    weak_stages
        Stages with a worn mixer, and their efficiency.
    warmth
        Strength of a temperature wave along the cascade, and of the scrub acid. They scale ln β by
        a few per cent, and each pair of elements differently.
    coupling
        Strength of chemistry outside the theory. At 1, each ln β moves by up to 8 % with the
        local excess of one of its pair, and the loading by as much with the local composition.
    """

    n_stages: int = 60
    extracted: Sequence[str] = ("Pr", "Nd")
    ore: Mapping[str, float] = field(default_factory=lambda: ARAXA)
    betas: Mapping[str, tuple[float, float]] = field(default_factory=lambda: TYPICAL_BETAS)
    efficiency: float = 0.92
    weak_stages: Mapping[int, float] = field(default_factory=lambda: {19: 0.6, 20: 0.6, 33: 0.55})
    warmth: float = 1.0
    coupling: float = 0.0

    def cases(self, n: int, seed: int = 0) -> pd.DataFrame:
        """Draw operating points, with the export fraction held just to the main product's side."""
        rng, elements = np.random.default_rng(seed), list(self.ore)
        feed = np.array(list(self.ore.values())) * rng.lognormal(0, 0.12, (n, len(elements)))
        feed = (feed / feed.sum(axis=1, keepdims=True)).round(5)
        feed[:, 0] += 1 - feed.sum(axis=1)
        cases = pd.DataFrame(feed.round(5), columns=[f"feed_{name}" for name in elements])
        for name in beta_columns(elements):
            cases[name] = rng.uniform(*self.betas[name], n).round(3)
        cases["product_mode"], cases["feed_mode"] = rng.integers(0, 2, (2, n))
        cut = len(elements) - len(self.extracted)
        wanted, beta = feed[:, cut:].sum(axis=1), cases[beta_columns(elements)[cut - 1]]
        margin = np.exp(rng.uniform(np.log(3e-4), np.log(1e-2), n))
        export = (wanted + (2 * cases.product_mode - 1) * margin).round(5)
        scrub = (1 / (beta ** rng.uniform(0.6, 0.8, n) - 1) + cases.feed_mode * (1 - wanted)).round(
            4
        )
        cases["extractant"], cases["scrub"] = (scrub + export - cases.feed_mode).round(5), scrub
        middle, reach = self.n_stages // 2, self.n_stages // 10
        cases["feed_stage"] = rng.integers(middle - reach, middle + reach + 1, n)
        return cases.assign(organic_fraction=export, aqueous_fraction=(1 - export).round(5))

    def chemistry(self, points: Points, aqueous: np.ndarray) -> StageSettings:
        """Every stage's true settings, as `steady.solve` takes them, given the aqueous profile."""
        stage = np.arange(1, self.n_stages + 1)
        scrubbing = stage > points.feed_stage[:, None]
        sound = np.array([self.weak_stages.get(j, self.efficiency) for j in stage.tolist()])
        efficiency = sound ** ((points.extractant + points.scrub)[:, None] / 4) ** 0.4
        wave = 0.03 * np.sin(2 * np.pi * stage / self.n_stages + 0.8) - 0.04 * scrubbing
        by_pair = np.linspace(1.3, 0.7, len(points.elements) - 1)
        excess = np.diff(aqueous) / (aqueous[..., 1:] + aqueous[..., :-1] + 0.05)
        power = 1 + self.warmth * wave[..., None] * by_pair - 0.08 * self.coupling * excess
        log_beta = np.diff(points.log_alpha)[:, None] * power
        alpha = np.exp(np.cumsum(np.pad(log_beta, ((0, 0), (0, 0), (1, 0))), axis=2))
        heaviness = aqueous @ np.linspace(0, 1, len(points.elements))
        loading = 1 + 0.08 * self.coupling * np.tanh(3 * (heaviness - 0.5))
        return StageSettings(alpha, efficiency, circulation=loading)

    def solve(self, points: Points, start: Solution | None = None) -> Solution:
        """The true steady state of checked points."""
        return settle(points, self.n_stages, self.chemistry, start)

    def profiles(self, cases: pd.DataFrame) -> Profiles:
        """The true steady profiles, like `simulate`'s."""
        return strictly(self.solve(checked_points(cases, self.n_stages)), cases)

    def assay(
        self,
        cases: pd.DataFrame,
        names: Sequence[str] = ASSAYS,
        noise: float = 0.002,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Assay the named quantities, with normal noise of this size, clipped to [0, 1].

        A product is assayed for its impurity, so there the noise is relative: 25 times `noise`,
        or 5 % of the impurity by default.
        """
        truth = self.profiles(cases).table(names, self.extracted).set_axis(cases.index)
        scatter = np.random.default_rng([seed, 1]).normal(0, noise, truth.shape)
        product = truth.columns.str.fullmatch(rf"(aqueous_1|organic_{self.n_stages})(_\D+)?")
        return (truth + scatter * np.where(product, 25 * truth * (1 - truth), 1)).clip(0, 1)

    def meter(
        self, cases: pd.DataFrame, noise: float = 0.005, bias: float = 0.0, seed: int = 0
    ) -> pd.DataFrame:
        """Record the cases through flow meters with relative noise, and a bias on the scrub's.

        The export fractions are worked out from the recorded flows, so they are no better.
        """
        errors = np.random.default_rng([seed, 2]).normal(1, noise, (2, len(cases)))
        extractant, scrub = cases.extractant * errors[0], cases.scrub * errors[1] * (1 + bias)
        export = extractant - scrub + cases.feed_mode
        flows = {"extractant": extractant, "scrub": scrub}
        return cases.assign(**flows, organic_fraction=export, aqueous_fraction=1 - export)

    def paper_data(self, seed: int = 0) -> PaperData:
        """Make 1,000 training, 200 test and 4,200 unlabelled rows of 14 inputs and 10 outputs."""
        cases = self.cases(5400, seed)
        train, test, unlabelled = cases[:1000], cases[1000:1200], cases[1200:]
        noisy, exact = self.assay(train, seed=seed), self.assay(test, noise=0)
        return PaperData(train, noisy, test, exact, unlabelled)

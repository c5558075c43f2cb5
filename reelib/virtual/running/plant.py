"""A running plant: the source of every simulated log in the book."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from reelib.cascade.case import beta_columns
from reelib.cascade.sizing import USUAL_K, xu_scrub
from reelib.cascade.steady import Profiles
from reelib.virtual.running import steady
from reelib.virtual.running.chemistry import VALENCE, Battery, Streams
from reelib.virtual.running.disturbances import Disturbances
from reelib.virtual.running.laboratory import Laboratory
from reelib.virtual.running.operators import Operator, PIOperator
from reelib.virtual.running.run import Run, mole_fractions, simulate_run

# Assumed: a light ore after some of its cerium is taken out, and P507's usual separation factors.
ORE = {"La": 0.28, "Ce": 0.44, "Pr": 0.06, "Nd": 0.22}
BETAS = {"beta_Ce_La": 3.0, "beta_Pr_Ce": 2.1, "beta_Nd_Pr": 1.45}
# How much the plant's own operator varies the flows from week to week; see `PIOperator`.
USUAL_RESTLESSNESS = 0.05


@dataclass(frozen=True)
class RunningPlant:
    """A cascade of mixer-settlers in time, which shares no stage equation with the models.

    Each mixer moves towards Dᵢ = Kᵢ [(HA)₂]³ / [H⁺]³, with the free extractant and the acid set by
    their own balances. Saponified organic enters stage 1, and acid the last stage. So the molar
    flows vary along the cascade, and the acid that leaves with the raffinate adds to the export.
    Defaults are assumed, unless a source is given.

    Parameters
    ----------
    n_stages, feed_stage, feed_mode, extracted
        The cascade. The feed enters the middle stage by default; mode 0 is aqueous, 1 organic.
    ore, betas
        The usual feed in moles, from least to most extractable, and the separation factors.
    extraction_constant
        K of the least extractable of the `extracted`; the default is Pr's median over the six
        studies in the outside checks. A larger one leaves more free acid, and takes the plant
        further from the constant-flow theory.
    extractant_mol_l, loading_mol_l, acid_mol_l
        The extractant as monomer; a third of its saponified part; and the scrub's acid.
    feed_mol_min, feed_mol_l
        The usual throughput, and an aqueous feed's strength. An organic feed has the loading's.
    scrub
        The usual scrub, in moles per mole of feed; by default Xu's, with k = 0.7.
    efficiency, weak_stages, weak_from_day
        The approach to equilibrium at the usual flows, in sound and in worn mixers, and when the
        worn ones become so. By default two are worn, at 35 and 70 % of the cascade's length.
    entrainment
        Litres of aqueous phase that a litre of organic carries to the next stage.
    aqueous_l, organic_l
        What each stage holds.
    disturbances, laboratory
        What goes wrong, and what is measured.

    Examples
    --------
    >>> run = RunningPlant().run(days=5)
    >>> run.log.shape, run.profiles.aqueous.shape
    ((121, 17), (121, 40, 4))
    >>> run.on_specification(purity=0.999)
    1.0
    """

    n_stages: int = 40
    feed_stage: int | None = None
    feed_mode: int = 0
    extracted: Sequence[str] = ("Pr", "Nd")
    ore: Mapping[str, float] = field(default_factory=lambda: ORE)
    betas: Mapping[str, float] = field(default_factory=lambda: BETAS)
    extraction_constant: float = 0.01
    extractant_mol_l: float = 1.5
    loading_mol_l: float = 0.18
    acid_mol_l: float = 4.0
    feed_mol_min: float = 15.0
    feed_mol_l: float = 1.5
    scrub: float | None = None
    efficiency: float = 0.93
    weak_stages: Mapping[int, float] | None = None
    weak_from_day: float = 0.0
    entrainment: float = 0.002
    aqueous_l: float = 500.0
    organic_l: float = 3000.0
    disturbances: Disturbances = Disturbances()
    laboratory: Laboratory = Laboratory()

    def __post_init__(self) -> None:
        if not 0 < self.cut < len(self.ore) or set(self.extracted) != {*self.elements[self.cut :]}:
            raise ValueError(f"extracted is {self.extracted}; give the last few of {self.elements}")
        if missing := [name for name in beta_columns(self.elements) if name not in self.betas]:
            raise ValueError(f"betas lacks {', '.join(missing)}")
        if not all(1 <= j <= self.n_stages for j in [self.fed_stage, *self.worn_stages]):
            raise ValueError(f"feed_stage and weak_stages must lie from 1 to {self.n_stages}")
        if self.feed_mode not in (0, 1):
            raise ValueError(f"feed_mode is {self.feed_mode}; give 0 (aqueous) or 1 (organic)")
        # A mole of metal binds three dimers.
        if 2 * VALENCE * self.loading_mol_l >= self.extractant_mol_l:
            raise ValueError("loading_mol_l must be less than a sixth of extractant_mol_l")

    def run(
        self,
        days: float,
        operator: Operator | None = None,
        *,
        seed: int = 0,
        handover_day: float = 0.0,
        start_error: float = 0.0,
        upset: float = 0.0,
    ) -> Run:
        """Run the plant from a steady state, and keep its log and the truth, a row for each hour.

        A seed fixes the disturbances and the laboratory's errors, whoever operates, and a longer
        run begins exactly as a shorter one.

        Parameters
        ----------
        days
            The run's length.
        operator, handover_day
            From that day on, `operator(log so far)` gives the set points of the organic's and the
            scrub's meters at the start of each shift but the very first, unless the plant is
            stopped. The log's last row is now: it has the new feed flow, and blanks for those two.
            Until then, or without one, the plant's own PI operator does.
        start_error
            The export's excess in the first steady state. At ±0.005, one product is about 99 %.
        upset
            For the three days before the handover, nobody watches, and the export is this much
            too high. About ±0.2 hands over a plant that is off specification.
        """
        usual = self.operator(restlessness=USUAL_RESTLESSNESS, seed=seed)
        start = self.steady_state(start_error)
        return simulate_run(self, start, days, usual, operator, handover_day, upset, seed)

    def operator(
        self, watching: Sequence[str] | None = None, equally_pure: bool = False, **tuning: Any
    ) -> PIOperator:
        """A `PIOperator` who watches the stage assays, with a true steady profile for targets.

        That is the usual one, or with `equally_pure` the one whose products are equally pure.
        """
        state = self.steady_state()
        if equally_pure:
            state = steady.equally_pure(self.battery(), self.usual_streams, self.cut)
        names = watching or self.laboratory.stage_assays(self.n_stages) or self.laboratory.photos
        balanced = mole_fractions(self.elements, state.settlers[None])
        targets = balanced.table(list(names), self.extracted).iloc[0].to_dict()
        settings = {"targets": targets, "scrub": self.usual_scrub} | tuning
        return PIOperator(extracted=self.extracted, feed_mode=self.feed_mode, **settings)

    def steady_state(self, export_error: float = 0.0) -> steady.SteadyState:
        """The usual steady state, whose export is the feed's extracted share plus the error."""
        export = self.usual_feed[self.cut :].sum() + export_error
        return steady.at_export(self.battery(), self.usual_streams, export)

    def least_organic(self, purity: float) -> float:
        """The least L/min of organic that hold both products at `purity`, on the usual feed."""
        least = steady.with_least_organic(self.battery(), self.usual_streams, self.cut, purity)
        return least.streams.organic_l_min

    def profiles(self, cases: pd.DataFrame, as_pumped: bool = False) -> Profiles:
        """The true steady profiles of cases in `simulate`'s columns, whose βs replace the plant's.

        The saponification is trimmed until the export is the case's, extractant − scrub +
        feed_mode. With `as_pumped` it is not, and the raffinate's acid adds to the export.
        """
        states = []
        for case in cases.to_dict("records"):
            feed = np.array([case[f"feed_{element}"] for element in self.elements])
            mode = int(case["feed_mode"])
            streams = self._streams(feed / feed.sum(), mode, case["extractant"], case["scrub"])
            battery = self.battery()._replace(
                constants=self._constants({**self.betas, **case}),
                feed_stage=int(case["feed_stage"]),
                feed_phase=mode,
            )
            states.append(steady.settle(battery, streams._replace(holds_export=not as_pumped)))
        return mole_fractions(self.elements, np.array(states))

    def battery(self, day: float = 0.0, log_beta_factor: float = 1.0) -> Battery:
        """The stages and their chemistry on some day."""
        battery = self._worn_battery if day >= self.weak_from_day else self._sound_battery
        relative = (battery.constants / self.extraction_constant) ** log_beta_factor
        return battery._replace(constants=self.extraction_constant * relative)

    @property
    def elements(self) -> tuple[str, ...]:
        """From least to most extractable."""
        return tuple(self.ore)

    @property
    def cut(self) -> int:
        """The number of elements that are meant for the aqueous product."""
        return len(self.ore) - len(self.extracted)

    @property
    def fed_stage(self) -> int:
        """`feed_stage`, or its default."""
        return self.n_stages // 2 if self.feed_stage is None else self.feed_stage

    @property
    def worn_stages(self) -> Mapping[int, float]:
        """`weak_stages`, or its default."""
        usual = {round(0.35 * self.n_stages): 0.6, round(0.7 * self.n_stages): 0.55}
        return usual if self.weak_stages is None else self.weak_stages

    @property
    def usual_feed(self) -> np.ndarray:
        """The ore's mole fractions."""
        return np.array(list(self.ore.values())) / sum(self.ore.values())

    @property
    def usual_scrub(self) -> float:
        """`scrub`, or its default."""
        beta = self.betas[beta_columns(self.elements)[self.cut - 1]]
        xu = xu_scrub(np.log(beta), USUAL_K) + self.feed_mode * self.usual_feed[: self.cut].sum()
        return xu if self.scrub is None else self.scrub

    @cached_property
    def usual_streams(self) -> Streams:
        """The inflows that the constant-flow theory would choose."""
        extractant = self.usual_scrub + self.usual_feed[self.cut :].sum() - self.feed_mode
        return self._streams(self.usual_feed, self.feed_mode, extractant, self.usual_scrub)

    def _streams(self, feed: np.ndarray, mode: int, extractant: float, scrub: float) -> Streams:
        feed_mol_l = self.loading_mol_l if mode else self.feed_mol_l
        return Streams(
            feed_l_min=self.feed_mol_min / feed_mol_l,
            feed_mol_l=feed * feed_mol_l,
            organic_l_min=extractant * self.feed_mol_min / self.loading_mol_l,
            soap_mol_l=VALENCE * self.loading_mol_l,
            scrub_l_min=VALENCE * scrub * self.feed_mol_min / self.acid_mol_l,
            acid_mol_l=float(self.acid_mol_l),
        )

    def _constants(self, betas: Mapping[Any, float]) -> np.ndarray:
        alpha = np.cumprod([1.0, *(betas[name] for name in beta_columns(self.elements))])
        return self.extraction_constant * alpha / alpha[self.cut]

    @cached_property
    def _sound_battery(self) -> Battery:
        streams = self.usual_streams
        return Battery(
            constants=self._constants(self.betas),
            efficiency=np.full(self.n_stages, float(self.efficiency)),
            rated_l_min=streams.feed_l_min + streams.organic_l_min + streams.scrub_l_min,
            feed_stage=self.fed_stage,
            feed_phase=self.feed_mode,
            dimer_mol_l=self.extractant_mol_l / 2,
            entrainment=float(self.entrainment),
            aqueous_l=float(self.aqueous_l),
            organic_l=float(self.organic_l),
        )

    @cached_property
    def _worn_battery(self) -> Battery:
        stages = range(1, self.n_stages + 1)
        efficiency = np.array([self.worn_stages.get(j, self.efficiency) for j in stages], float)
        return self._sound_battery._replace(efficiency=efficiency)

"""The twin's fit as its log grows, and one new assay to one advice beside do-mpc."""

import resource
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import pandas as pd

from reelib.cascade import CascadeTwin
from reelib.virtual import RunningPlant
from reelib.virtual.running.operators import Operator
from tools.bench.timing import Row, afresh
from tools.bench.twin_peer import DoMPCOperator

PLANT = RunningPlant()
PURITY = 0.9995
FIT_DAYS, FIT_AIM_S = 90, 20.0
CONTROL_DAYS, SEEDS = 30, (0, 1)
ROUNDS = 3  # each side's loops are run in turn, so that both meet the host's quiet spells
# The pumps' limits, in L/min; the peer's bounds are as wide.
ORGANIC_LIMITS, SCRUB_LIMITS = (30, 300), (2, 35)


@dataclass(frozen=True)
class Fit:
    """A fitted twin, the seconds that it took, and the process's peak memory."""

    twin: CascadeTwin
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Control:
    """The median seconds for an advice, and how well the plant ran on them."""

    seconds: float
    on_specification: float
    organic_over_least: float

    def __str__(self) -> str:
        return (
            f"{self.on_specification:.1%} of hours on specification, "
            f"{self.organic_over_least:.2f} × the least organic"
        )


def fit(days: int) -> Fit:
    """Fit a log, once a short one has loaded the compiled code."""
    log = PLANT.run(days, seed=SEEDS[0]).log
    twin = CascadeTwin(PLANT.n_stages, PLANT.extracted, PLANT.fed_stage).fit(log[: 3 * 24])
    start = time.perf_counter()
    twin.fit(log)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Fit(twin, seconds, peak / (1e6 if sys.platform == "darwin" else 1e3))


def control(operators: list[Operator]) -> Control:
    """Hand each seed's plant to its operator, after as many days as the twin was fitted on."""
    times, runs = [], []
    for seed, operator in zip(SEEDS, operators, strict=True):

        def timed(log: pd.DataFrame, operator: Operator = operator) -> tuple[float, float]:
            start = time.perf_counter()
            flows = operator(log)
            times.append(time.perf_counter() - start)
            return flows

        runs.append(PLANT.run(FIT_DAYS + CONTROL_DAYS, timed, seed=seed, handover_day=FIT_DAYS))
    return Control(
        seconds=float(np.median(times)),
        on_specification=np.mean([run.on_specification(PURITY, FIT_DAYS) for run in runs]),
        organic_over_least=np.mean([run.organic_over_least(PURITY, FIT_DAYS) for run in runs]),
    )


def against_do_mpc(twin: CascadeTwin) -> Row:
    def advised(log: pd.DataFrame) -> tuple[float, float]:
        advice = twin.advise(log, PURITY, ORGANIC_LIMITS, SCRUB_LIMITS)
        return advice.organic_l_min.item(), advice.scrub_l_min.item()

    our_rounds, peer_rounds = [], []
    for _ in range(ROUNDS):
        our_rounds.append(control([advised] * len(SEEDS)))
        peer_rounds.append(control([DoMPCOperator(PLANT, PURITY) for _ in SEEDS]))
    ours = min(our_rounds, key=attrgetter("seconds"))
    peer = min(peer_rounds, key=attrgetter("seconds"))
    size = f"one new assay; over {len(SEEDS)} × {CONTROL_DAYS} days, {ours}"
    name = f"do-mpc's estimator and controller, told the true plant: {peer}"
    return Row("CascadeTwin.advise", size, name, ours.seconds, peer.seconds, target=10)


def measure() -> Iterator[Row]:
    afresh(fit, 3)  # compiling takes more memory than a fit, so it has a process of its own
    short, long = afresh(fit, FIT_DAYS), afresh(fit, 10 * FIT_DAYS)
    size = f"{FIT_DAYS} days of 40 stages and 4 elements, in {short.megabytes:.0f} MB"
    yield Row("CascadeTwin.fit", size, f"the aim, {FIT_AIM_S:g} s", short.seconds, FIT_AIM_S, 1)
    size = f"{10 * FIT_DAYS} days, in {long.megabytes:.0f} MB"
    peer = f"ten times its time on {FIT_DAYS} days"
    yield Row("CascadeTwin.fit", size, peer, long.seconds, 10 * short.seconds, target=0.8)
    yield against_do_mpc(short.twin)

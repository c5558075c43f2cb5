"""The steady solver beside stages-thermo, how it scales, and the hybrid model beside Keras."""

import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import stages

from reelib.cascade import HybridCascade, VirtualPlant, simulate
from reelib.cascade.case import Points, checked_points
from tools.bench.cascade_networks import keras_default_fit_seconds, keras_predict_seconds
from tools.bench.timing import Row, seconds

N_STAGES, PRESSURE = 60, 101.325
PEAK_MEMORY = """import resource
from reelib.cascade import VirtualPlant, simulate
simulate(VirtualPlant().cases(100_000))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"""


def peer_solution(point: Points, start: str) -> tuple[float, np.ndarray | None]:
    """Solve one case as a distillation column. Gives the solver's own time, and its profile."""
    heat = {"antoine_b": 3500.0, "antoine_c": 0.0, "cp_liquid": 0.0, "cp_vapor": 0.0}
    system = stages.IdealProvider(
        [
            {"name": name, "antoine_a": np.log(PRESSURE) + 9 + log_alpha, "latent_heat": 3e4} | heat
            for name, log_alpha in zip(point.elements, point.log_alpha, strict=True)
        ]
    )
    column = stages.Column.simple(N_STAGES + 1, len(point.feed), "total", "partial", PRESSURE)
    phase = "saturated_vapor" if point.feed_mode else "saturated_liquid"
    column = column.with_feed(N_STAGES + 1 - int(point.feed_stage), list(point.feed), phase)
    above = point.feed[::-1].cumsum()[::-1] - point.feed
    top = np.clip(point.export - above, 1e-6 * point.feed, (1 - 1e-6) * point.feed)
    ends = [list(flow / flow.sum()) for flow in (top, point.feed - top)]
    reflux = point.scrub / point.export
    specs = [stages.Spec.reflux_ratio(reflux), stages.Spec.product_rate("distillate", point.export)]
    temperatures = [3500 / (9 + np.log(np.exp(point.log_alpha) @ end)) for end in ends]
    began = time.process_time()
    try:
        seed = stages.seed_profiles(
            column, system, *temperatures, reflux, point.export, *ends, start
        )
        found = stages.inside_out(column, system, specs, seed)
    except RuntimeError, ValueError:
        return np.inf, None
    spent = time.process_time() - began
    aqueous = np.reshape(found.profiles.x, (N_STAGES + 1, -1))[:0:-1]
    return (spent, aqueous) if found.report.converged else (np.inf, None)


def against_peer(count: int) -> Row:
    cases = VirtualPlant().cases(count, seed=count)
    points, ours = checked_points(cases, N_STAGES), simulate(cases).aqueous
    times = np.empty(count)
    for row in range(count):
        tries = [peer_solution(points.take(row), start) for start in ("linear", "feed_flash")]
        times[row], aqueous = min(tries, key=lambda attempt: attempt[0])
        assert aqueous is None or np.allclose(aqueous, ours[row], atol=2e-3)
    solved = np.isfinite(times)
    work = partial(simulate, cases[solved])
    size = f"the {solved.sum():,} of {count:,} cases that the peer solves"
    mine = seconds(work, 5, time.process_time)
    return Row("simulate, processor time", size, "stages-thermo", mine, times[solved].sum(), 50)


def measure() -> Iterator[Row]:
    plant = VirtualPlant()
    yield from map(against_peer, (100, 1000))

    cases = plant.cases(100_000, seed=7)
    base, whole = (seconds(partial(simulate, part), 2) for part in (cases[:10_000], cases))
    began = time.process_time()
    wall, busy = seconds(partial(simulate, cases)), time.process_time() - began
    yield Row("simulate, two cores", "100,000 cases", "its processor time", wall, busy, 1.5)
    yield Row("simulate, 10× the cases", "100,000 cases", "10 × 10,000", whole, 10 * base, 0.8)
    longer = cases[:10_000].assign(feed_stage=10 * cases.feed_stage)
    slow = seconds(partial(simulate, longer, 600), 2)
    yield Row("simulate, 10× the stages", "600 stages", "10 × 60 stages", slow, 10 * base, 0.8)
    peak = int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY]))
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    yield Row("simulate, peak memory in GB", "100,000 cases", "1.5 GB", gigabytes, 1.5, 1)

    X, y, *_ = plant.paper_data(seed=7)
    model = HybridCascade().fit(X[:20], y[:20])
    for rows, target in ((100, None), (1000, 4)):
        ours = seconds(partial(model.fit, X[:rows], y[:rows]), 2)
        peer = keras_default_fit_seconds(X[:rows], y[:rows])
        yield Row("HybridCascade.fit", f"{rows:,} rows", "Keras's default fit", ours, peer, target)
    ours, peer = seconds(partial(model.predict, X[:1]), 50), keras_predict_seconds(X, y)
    yield Row("HybridCascade.predict", "1 row", "a compiled Keras call", ours, peer)

"""The cascade in time, beside SciPy's quickest stiff integrator."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.integrate import solve_ivp

from reelib.cascade import VirtualPlant, simulate, simulate_dynamics
from reelib.cascade.case import Points, checked_points
from tools.bench.timing import Row, seconds

N_STAGES, HOURS = 60, np.linspace(0, 2000, 21)


def peer_run(point: Points, start: np.ndarray, tolerance: float) -> np.ndarray:
    """One case by LSODA with a banded Jacobian, with all the holdup in the aqueous phase."""
    alpha, fed, export = np.exp(point.log_alpha), int(point.feed_stage), point.export
    above = np.arange(1, N_STAGES) >= fed
    up = np.append(np.where(above, point.scrub + export, point.extractant), export)[:, None]
    down = np.append(1 - export, up[:-1, 0] - export + ~above)[:, None]

    def rates(_: float, flat: np.ndarray) -> np.ndarray:
        x = flat.reshape(start.shape)
        rising, falling = up * alpha * x / (x @ alpha)[:, None], down * x
        net = -rising - falling
        net[1:] += rising[:-1]
        net[:-1] += falling[1:]
        net[fed - 1] += point.feed
        return net.ravel()

    band = dict.fromkeys(["lband", "uband"], 2 * len(alpha) - 1)
    span, limits = HOURS[[0, -1]], {"rtol": tolerance, "atol": 1e-4 * tolerance}
    run = solve_ivp(rates, span, start.ravel(), "LSODA", HOURS, **band, **limits)
    return run.y.T.reshape(-1, *start.shape)


def against_peer(count: int) -> Row:
    """Raise the scrub by 0.5%. The peer gets the loosest tolerance that is as accurate as ours."""
    before = VirtualPlant().cases(count, seed=count).iloc[:, :-2]
    after, start = before.assign(scrub=1.005 * before.scrub), simulate(before)
    ours = partial(simulate_dynamics, after, HOURS, start=start, organic_share=0)
    points = checked_points(after, N_STAGES)

    def peer(tolerance: float) -> np.ndarray:
        return np.array([peer_run(points.take(k), x, tolerance) for k, x in enumerate(start[1])])

    exact = peer(1e-10)
    error = np.abs(ours().aqueous - exact).max()
    loosest = next(t for t in np.logspace(-3, -9, 13) if np.abs(peer(t) - exact).max() <= error)
    size = f"{count} case{'s' * (count > 1)}, 2,000 hours"
    times = seconds(ours, 5), seconds(partial(peer, loosest), 3)
    return Row("simulate_dynamics", size, "SciPy's banded LSODA", *times)


def measure() -> Iterator[Row]:
    yield from map(against_peer, (1, 100))

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from reelib.cascade import VirtualPlant, simulate, simulate_dynamics
from reelib.cascade.stages import StageSettings
from reelib.cascade.steady import Profiles

CASE = dict(feed_Ce=0.5, feed_Pr=0.2, feed_Nd=0.3, beta_Pr_Ce=2.0, beta_Nd_Pr=1.5)
CASE |= dict(feed_mode=0, feed_stage=5, extractant=2.0, scrub=1.5)
BEFORE = pd.DataFrame([CASE])
AFTER = BEFORE.assign(scrub=1.6, feed_Ce=0.45, feed_Nd=0.35)
ALPHA, TIMES = np.array([1, 2, 3.0]), [0.5, 5, 50]


def net_inflow(x, y):
    """The balances of AFTER's ten stages."""
    rising = np.array([2.0] * 9 + [0.4])[:, None] * y
    falling = np.array([0.6] + [2.6] * 4 + [1.6] * 5)[:, None] * x
    net = -rising - falling
    net[1:] += rising[:-1]
    net[:-1] += falling[1:]
    net[4] += [0.45, 0.2, 0.35]
    return net


def equilibrium(x):
    return ALPHA * x / (x @ ALPHA)[:, None]


def radau(rates, start):
    def flat(_, state):
        return rates(state.reshape(start.shape)).ravel()

    run = solve_ivp(flat, (0, 50), start.ravel(), "Radau", TIMES, rtol=1e-9, atol=1e-12)
    return run.y.T.reshape(-1, *start.shape)


def test_ideal_stages_agree_with_scipy():
    holdup = np.linspace(0.5, 2, 10)

    def rates(x):
        y = equilibrium(x)
        slopes = (np.eye(3) - y[:, :, None]) * ALPHA / (x @ ALPHA)[:, None, None]
        mass = holdup[:, None, None] * (0.7 * np.eye(3) + 0.3 * slopes)
        return np.linalg.solve(mass, net_inflow(x, y)[..., None])

    run = simulate_dynamics(AFTER, TIMES, 10, holdup, BEFORE, organic_share=0.3)
    expected = radau(rates, simulate(BEFORE, 10).aqueous[0])
    np.testing.assert_allclose(run.aqueous[0], expected, rtol=5e-5)


def test_inefficient_stages_agree_with_scipy():
    def chemistry(points, aqueous):
        return StageSettings(np.tile(ALPHA, (len(aqueous), 1, 1)), efficiency=0.8, circulation=1.0)

    def rates(state):
        x, y = state
        # Stage 1 is at equilibrium, which a very quick transfer stands for.
        transfer = np.array([1e7] + [2.0 * 0.8 / 0.2] * 9)[:, None] * (equilibrium(x) - y)
        organic = transfer + 2.0 * np.diff(y[::-1], axis=0, append=y[:1])[::-1]
        return 2 * np.array([net_inflow(x, y) - organic, organic])

    start = simulate(BEFORE, 10)
    run = simulate_dynamics(AFTER, TIMES, 10, start=start, chemistry=chemistry)
    expected = radau(rates, np.array([start.aqueous[0], start.organic[0]]))
    np.testing.assert_allclose(run.organic[0], expected[:, 1], rtol=1e-4)


@settings(derandomize=True, deadline=None, max_examples=12)
@given(
    seed=st.integers(0, 1000),
    n_stages=st.integers(2, 25),
    share=st.sampled_from([0, 0.4, 0.9]),
    coupling=st.sampled_from([None, 0.0, 1.0]),
)
def test_a_start_up_conserves_mass_and_ends_at_the_steady_state(seed, n_stages, share, coupling):
    plant = VirtualPlant(n_stages, coupling=coupling or 0, weak_stages={3: 0.6})
    cases = plant.cases(2, seed).assign(feed_stage=[1 + seed % n_stages, n_stages])
    chemistry = None if coupling is None else plant.chemistry
    run = simulate_dynamics(cases, [0, 3, 40, 1e7], n_stages, 0.7, None, share, chemistry, 1e-3)
    steady = plant.profiles(cases) if chemistry else simulate(cases, n_stages)
    np.testing.assert_allclose(run.at(-1)[1:], steady[1:], rtol=1e-5, atol=1e-12)
    held = 0.7 * ((1 - share) * run.aqueous + share * run.organic).sum(axis=2)
    fed = run.times[:, None] * cases.iloc[:, :4].to_numpy()[:, None]
    gained = held - held[:, :1] + run.aqueous_product + run.organic_product
    np.testing.assert_allclose(gained, fed, rtol=1e-7, atol=1e-9)


def test_a_restart_continues_the_run():
    whole = simulate_dynamics(AFTER, [5, 12], 10, start=BEFORE)
    rest = simulate_dynamics(AFTER, 7, 10, start=whole.at(0))
    np.testing.assert_allclose(rest.aqueous[:, 0], whole.aqueous[:, 1], rtol=1e-4)


def test_a_new_element_enters_and_an_old_one_washes_out():
    without = BEFORE.assign(feed_Ce=0.7, feed_Pr=0.0)
    for old, new in [(without, BEFORE), (BEFORE, without)]:
        run = simulate_dynamics(new, [1, 1e5], 10, start=old, tolerance=1e-3)
        np.testing.assert_allclose(run.at(-1)[1:], simulate(new, 10)[1:], atol=1e-8)


def test_many_cases_are_run_in_parts():
    cases = BEFORE.loc[[0] * 230].assign(scrub=np.linspace(1.4, 1.6, 230))
    together = simulate_dynamics(cases, 1, 10, start=BEFORE, tolerance=1e-4)
    alone = simulate_dynamics(cases[-1:], 1, 10, start=BEFORE)
    np.testing.assert_allclose(together.aqueous[-1:], alone.aqueous, rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": [2, 1]}, "rising order"),
        ({"times": [-1]}, "from 0 on"),
        ({"times": np.inf}, "finite"),
        ({"holdup": 0}, "one positive number"),
        ({"holdup": [1, 2]}, "or 10 of them"),
        ({"organic_share": 1}, "organic_share is 1"),
        ({"start": simulate(BEFORE, 12)}, "these cases need"),
        ({"start": Profiles(("Ce", "Pr", "Nd"), *np.ones((2, 1, 10, 3)))}, "sum to 1"),
        ({"times": np.arange(20_000), "n_stages": 5000}, "past the limit"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        simulate_dynamics(AFTER, **{"times": [1], "n_stages": 10} | options)

"""The twin's step, against the other integrator, finite differences and conservation."""

import numpy as np
import pandas as pd
import pytest

from reelib.cascade import simulate_dynamics
from reelib.cascade.kernels import balances

N, ELEMENTS, BETAS, FEED = 12, 3, [2.5, 1.5], [0.5, 0.2, 0.3]
SIZE, FIXED = N * ELEMENTS, balances.FEED + ELEMENTS


def ideal(mode):
    """A cascade with ideal stages, strengths of 1 (3 for the acid), and a holdup of one hour."""
    cascade = balances.Cascade(N, 5, mode, np.array([0.0, 1, 1]), FIXED, 1.0, 5.0)
    parameters = np.zeros(FIXED + balances.BETAS + ELEMENTS - 1 + N)
    parameters[balances.ACID], parameters[balances.FEED : FIXED] = np.log(3), np.log(FEED)
    fixed = parameters[FIXED:]
    fixed[balances.EFFICIENCY] = 30
    fixed[[balances.AQUEOUS_BYPASS, balances.ORGANIC_BYPASS]] = -40
    fixed[balances.BETAS : balances.BETAS + 2] = np.log(np.log(BETAS))
    return cascade, np.append(np.tile(np.log(FEED), N), parameters)


def stepped(cascade, state, pumps, hours, columns=None):
    state = state.copy()
    columns = np.zeros((len(state), 0)) if columns is None else columns
    balances.advance(cascade, state, columns, np.array(pumps), hours, False, state)
    return state


def imperfect(seed):
    """A plant that departs from the ideal in every way, part of the way through a start-up."""
    cascade, state = ideal(mode=seed % 2)
    fixed = state[SIZE + FIXED :]
    fixed[[balances.EFFICIENCY, balances.AQUEOUS_BYPASS, balances.ORGANIC_BYPASS]] = 1, -4, -4
    state[SIZE:] += np.random.default_rng(seed).normal(0, 0.02, len(state) - SIZE)
    # The slopes leave out how these two follow the profile.
    fixed[[balances.REFLUX_BY_HEAVINESS, balances.POWER_BY_HEAVINESS]] = 0
    pumps = [1.0, 2.5 - seed % 2, 2.0]
    return cascade, stepped(cascade, state, pumps, 20.0), pumps


def settled(cascade, state, pumps, hours):
    """A step whose Newton iteration is run again, so that it is exact enough to difference."""
    guess, new = stepped(cascade, state, pumps, hours), state.copy()
    balances.advance(cascade, new, np.zeros((len(new), 0)), np.array(pumps), hours, False, guess)
    return new


@pytest.mark.parametrize("mode", [0, 1])
def test_small_steps_follow_the_adaptive_integrator(mode):
    cascade, state = ideal(mode)
    case = dict(feed_Ce=0.5, feed_Pr=0.2, feed_Nd=0.3, beta_Pr_Ce=2.5, beta_Nd_Pr=1.5)
    case |= dict(feed_mode=mode, feed_stage=6, extractant=2.5 - mode, scrub=2.0)
    for _ in range(2):
        state = stepped(cascade, state, [1.0, 2.5 - mode, 2.0], 1.0)
    aqueous = balances.aqueous_of(cascade, state)[None]
    organic = aqueous * np.cumprod([1, *BETAS])
    start = simulate_dynamics(pd.DataFrame([case]), [0], N).at(0)
    start = start._replace(aqueous=aqueous, organic=organic / organic.sum(axis=2, keepdims=True))
    expected = simulate_dynamics(pd.DataFrame([case]), [10], N, start=start).aqueous[0, -1]
    for _ in range(1000):
        state = stepped(cascade, state, [1.0, 2.5 - mode, 2.0], 0.01)
    np.testing.assert_allclose(balances.aqueous_of(cascade, state), expected, atol=2e-4)


@pytest.mark.parametrize("hours", [0.1, 8.0, 500.0])
def test_a_step_of_any_length_conserves_each_element(hours):
    cascade, state = ideal(mode=0)
    new = settled(cascade, state, [1.0, 2.5, 2.0], hours)
    held = []
    for aqueous in (balances.aqueous_of(cascade, one) for one in (state, new)):
        organic = aqueous * np.cumprod([1, *BETAS])
        organic /= organic.sum(axis=1, keepdims=True)
        held.append((aqueous + organic).sum(axis=0) / 2)
    net = np.array(FEED) - 0.5 * aqueous[0] - 0.5 * organic[-1]
    np.testing.assert_allclose(held[1] - held[0], hours * net, atol=1e-5)


@pytest.mark.parametrize("seed", range(2))
def test_the_columns_follow_finite_differences(seed):
    cascade, state, pumps = imperfect(seed)
    columns = np.eye(len(state))
    stepped(cascade, state, pumps, 4.0, columns)
    for k, nudge in enumerate(1e-5 * np.eye(len(state))):
        up, down = (settled(cascade, state + sign * nudge, pumps, 4.0) for sign in (1, -1))
        np.testing.assert_allclose(columns[:, k], (up - down) / 2e-5, atol=2e-3, rtol=2e-3)


def test_an_observation_has_the_slopes_of_finite_differences():
    cascade, state, pumps = imperfect(seed=0)
    inside, outside = (
        np.array([[0.0, 1, 1]] * 3 + [[0, 0, 1]]),
        np.array([[1.0, 0, 0]] * 3 + [[0, 1, 0]]),
    )
    wanted = balances.Wanted(np.array([0, 1, 1, 0]), np.array([0, N - 1, 6, 7]), inside, outside)

    def observed(state):
        return balances.observe(cascade, state, np.array(pumps), wanted, len(state))

    slopes = observed(state)[1]
    for k, nudge in enumerate(1e-5 * np.eye(len(state))):
        difference = (observed(state + nudge)[0] - observed(state - nudge)[0]) / 2e-5
        np.testing.assert_allclose(slopes[:, k], difference, atol=1e-4)

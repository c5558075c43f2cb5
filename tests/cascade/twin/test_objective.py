"""The planner's least-squares problem, against the cost that it stands for."""

import numpy as np
import pytest

from reelib.cascade.kernels.objective import Objective, cost, linearised


@pytest.mark.parametrize("steps_per_block", [1, 4])
@pytest.mark.parametrize("seed", range(5))
def test_the_squares_add_up_to_the_cost_when_impurities_are_linear(seed, steps_per_block):
    random, blocks = np.random.default_rng(seed), 3
    scale, steps = np.array([150.0, 15.0]), blocks * steps_per_block
    low, high = np.tile(0.5 * scale, (blocks, 1)), np.tile(2 * scale, (blocks, 1))
    targets, weights = np.array([-8.0, -7.0]), random.dirichlet(np.ones(blocks))
    objective = Objective(targets, weights, steps_per_block, 1.1 * scale, scale, low, high)
    flows, trial = random.uniform(low, high), random.uniform(low, high)
    impurities = targets + random.normal(size=(steps, 2))
    slopes = 0.02 * random.normal(size=(steps, 2, flows.size))

    matrix, wanted = linearised(objective, flows, impurities, slopes, 0.0)
    moved = impurities + slopes @ (trial - flows).ravel()
    rooms = [(trial - low) / scale, np.maximum(targets - moved, 0), (high - trial) / scale]
    misses = matrix @ np.concatenate([room.ravel() for room in rooms]) - wanted
    assert misses @ misses == pytest.approx(cost(objective, trial, moved))

"""The products' impurities along a plan, and their slopes in its flows."""

from typing import NamedTuple

import numpy as np

from reelib.cascade.kernels import compiled
from reelib.cascade.kernels.balances import (
    ORGANIC_BIAS,
    SCRUB_BIAS,
    Array,
    Cascade,
    Wanted,
    add_row,
    advance,
    observe,
    scale_row,
)


class Path(NamedTuple):
    """After each step: the state, both impurities' logits, and their slopes in each flow."""

    states: Array
    impurities: Array
    slopes: Array


@compiled
def follow(
    cascade: Cascade,
    start: Array,
    products: Wanted,
    hours: Array,
    pumps: Array,
    block: Array,
    guesses: Array,
    stop_above: float,
) -> Path:
    """Take each step at its flows. `products` are the aqueous one and then the organic one.

    The slopes are in the organic and scrub flows of each `block` of steps; with blocks of −1 there
    are none. `guesses` are the states along a plan nearby, if there is one. The path ends early
    once an impurity's logit passes `stop_above`.
    """
    size, width = cascade.n_stages * len(cascade.extracted), 2 * (block[-1] + 1)
    state, columns = start.copy(), np.zeros((size + SCRUB_BIAS + 1, width))
    steps = len(hours)
    path = Path(np.empty((steps, len(state))), np.empty((steps, 2)), np.zeros((steps, 2, width)))
    for step in range(steps):
        if width:
            # More flow acts as a meter that reads lower does.
            for k, meter in enumerate((ORGANIC_BIAS, SCRUB_BIAS)):
                scale_row(columns, size + meter, 0.0)
                columns[size + meter, 2 * block[step] + k] = -1 / (pumps[step, 1 + k] + 1e-9)
        guess = guesses[step] if len(guesses) else state
        advance(cascade, state, columns, pumps[step], hours[step], False, guess)
        logits, by_state = observe(cascade, state, pumps[step], products, size)
        for product, sign in enumerate((1.0, -1.0)):
            path.impurities[step, product] = sign * logits[product]
            for row in range(size):
                add_row(path.slopes[step], product, sign * by_state[product, row], columns, row)
        for row in range(len(state)):
            path.states[step, row] = state[row]
        if max(path.impurities[step, 0], path.impurities[step, 1]) > stop_above:
            taken = slice(step + 1)
            return Path(path.states[taken], path.impurities[taken], path.slopes[taken])
    return path

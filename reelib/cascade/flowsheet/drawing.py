"""Draw a train's flowsheet."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from reelib.cascade.flowsheet.train import Train
from reelib.plots import COLORS, GREY, INK

ROW_INCHES = 0.62
COLUMN_INCHES = 1.45


def draw_flowsheet(train: Train, cascades: Sequence[str], products: Sequence[str]) -> Axes:
    """Draw the cascades from left to right, down to a row for each product.

    `cascades` and `products` hold a line of text for each of the train's cuts and products.
    """
    depth = {(0, len(train.products)): 0}
    for cut in train.cuts:
        below = depth[cut.first, cut.end] + 1
        depth[cut.first, cut.split] = depth[cut.split, cut.end] = below
    last = max(depth.values())
    # A cascade is drawn between the two products that it parts, so no two boxes meet.
    places = {
        (cut.first, cut.end): (depth[cut.first, cut.end], cut.split - 0.5) for cut in train.cuts
    }
    places |= {(row, row + 1): (last, row) for row in range(len(train.products))}

    size = (max(7, COLUMN_INCHES * (last + 1.4)), ROW_INCHES * len(train.products) + 0.7)
    ax = plt.subplots(figsize=size)[1]
    text: dict[str, Any] = {"va": "center", "fontsize": 9, "color": INK}
    box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": GREY}
    for cut, line in zip(train.cuts, cascades, strict=True):
        x, y = places[cut.first, cut.end]
        for phase, run in (("aqueous", (cut.first, cut.split)), ("organic", (cut.split, cut.end))):
            to_x, to_y = places[run]
            end = to_x - 0.3 if to_x == last else to_x
            label = f"{phase} product" if cut is train.cuts[0] else None
            style = "-" if phase == "aqueous" else "--"
            ax.plot([x, x, end], [y, to_y, to_y], style, color=COLORS[phase], label=label)
        ax.text(x, y, f"{cut.name}\n{line}", ha="center", bbox=box, **text)
    for row, (product, line) in enumerate(zip(train.products, products, strict=True)):
        ax.text(last - 0.25, row, f"{product.name}\n{line}", ha="left", **text)
    start = places[0, len(train.products)][1]
    ax.plot([-0.62, 0], [start, start], color=INK)
    ax.text(-0.65, start, "ore", ha="right", **text)
    ax.set(xlim=(-0.9, last + 0.7), ylim=(len(train.products) - 0.5, -0.5))
    ax.set_axis_off()
    ax.figure.legend(loc="outside lower center", ncols=2)
    return ax

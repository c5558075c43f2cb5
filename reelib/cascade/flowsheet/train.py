"""A train of cascades that splits an ore into products, with the least reagent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from reelib.cascade.case import Points
from reelib.cascade.flowsheet.factors import Factors, chain_factors
from reelib.cascade.sizing import MOST_K, USUAL_K, fewest_stages, with_xu_flows, xu_scrub
from reelib.cascade.steady import simulate
from reelib.io.elements import ELEMENTS, oxide_mass, oxide_weight_fraction, symbols

# Assumed: a cut may always lose this share of a product to its neighbour, and no more unless the
# product's own purity is loose. Without it, a small product could vanish into a large one.
USUAL_LOSS = 0.005
# Past this, rounding in the export fraction of a large stream decides a small product's purity.
HIGHEST_PURITY = 1 - 1e-7
# The allowances are worked out from the ore. Should a product still fall short, they are cut.
TIGHTENINGS = (1.0, 0.7, 0.3)


@dataclass(frozen=True)
class Product:
    """Neighbouring elements that leave together. A by-product, not asked for, has no purity."""

    elements: tuple[str, ...]
    purity: float | None

    @property
    def name(self) -> str:
        """Such as PrNd."""
        return "".join(self.elements)


@dataclass(frozen=True)
class Cut:
    """One cascade of a train. It takes `products[first:end]` and extracts those from `split` on.

    The three streams are each element's moles per mole of ore. `point` holds the flows and the
    feed stage, and `limits` the impurity allowed in the organic and the aqueous stream.
    """

    name: str
    first: int
    split: int
    end: int
    unextracted: int  # the number of elements that are meant for the aqueous stream
    point: Points
    limits: np.ndarray
    n_stages: int
    feed: np.ndarray
    aqueous: np.ndarray
    organic: np.ndarray


@dataclass(frozen=True)
class Train:
    """Ideal cascades that take an ore to its products, upstream ones first.

    `ore` is in mole fractions, and `outputs` in moles per mole of ore, by product and element.
    """

    factors: Factors
    ore: np.ndarray
    products: tuple[Product, ...]
    cuts: tuple[Cut, ...]
    outputs: np.ndarray

    @property
    def oxide_masses(self) -> np.ndarray:
        """Grams of oxide in a mole of each element."""
        return np.array([oxide_mass(element) for element in self.factors.elements])

    @property
    def n_stages(self) -> int:
        """The ideal stages of all the cascades."""
        return sum(cut.n_stages for cut in self.cuts)

    @property
    def extractant(self) -> float:
        """The moles extracted in all the cascades, per mole of ore. Acid and base go with it."""
        return float(sum(cut.point.extractant[0] * cut.feed.sum() for cut in self.cuts))

    def cases(self) -> pd.DataFrame:
        """A row for each cascade, in `simulate`'s columns."""
        rows = [_case(self.factors, cut.point) | {"n_stages": cut.n_stages} for cut in self.cuts]
        return pd.DataFrame(rows, pd.Index([cut.name for cut in self.cuts], name="case"))

    def product_table(self, tonnes_per_year: float) -> pd.DataFrame:
        """Each product's purity, recovery and tonnes, and its oxides in weight per cent."""
        elements, grams = self.factors.elements, self.outputs * self.oxide_masses
        fed, rows = self.ore * self.oxide_masses, []
        for product, moles, weights in zip(self.products, self.outputs, grams, strict=True):
            own = np.isin(elements, product.elements)
            row = {
                "product": product.name,
                "purity": oxide_weight_fraction(moles, elements, product.elements).item(),
                "recovery": weights[own].sum() / fed[own].sum(),
                "tonnes_per_year": tonnes_per_year * weights.sum() / fed.sum(),
                "purity_wanted": np.nan if product.purity is None else product.purity,
            }
            per_cents = zip(elements, 100 * weights / weights.sum(), strict=True)
            rows.append(row | {f"oxide_{element}": share for element, share in per_cents})
        return pd.DataFrame(rows)


def design_train(
    ore: Mapping[str, float],
    products: Sequence[str],
    purity: float | Sequence[float] = 0.999,
    betas: Mapping[str, float] | None = None,
    k: float = USUAL_K,
    quantile: str = "median",
) -> Train:
    """Choose the order of cuts that needs the least reagent, and size each cascade.

    Every cascade has an aqueous feed, ideal stages and Xu Guangxian's scrub, W = 1/(β^k − 1). What
    strays across a cut ends in the product next to it, so each product's allowance of impurity is
    shared between the cuts on its two sides. Each cascade is then run through `simulate` on the
    stream that really reaches it, and the purities are those of the final products.

    Parameters
    ----------
    ore
        Each element's weight as oxide, in any one unit: {"La": 26, "Ce": 50, …}.
    products
        Such as ["La", "Ce", "PrNd"]. Other elements leave in by-products, of no set purity.
    purity
        The weight fraction of oxides: one for all, or one for each product.
    betas
        Such as {"beta_Sm_Nd": 8}, or a fitted model's `betas_`. La to Nd default to P507's.
    k
        A larger k saves reagent and costs stages.
    quantile
        Of the measured βs: "lower_quartile", "median" or "upper_quartile".

    Examples
    --------
    >>> train = design_train({"La": 26, "Ce": 50, "Pr": 5, "Nd": 16}, ["La", "Ce", "PrNd"])
    >>> [cut.name for cut in train.cuts]
    ['LaCe/PrNd', 'La/Ce']
    >>> bool(train.product_table(tonnes_per_year=1000).purity.min() >= 0.999)
    True
    """
    if not 0 < k <= MOST_K:
        raise ValueError(f"k is {k}; it must lie between 0 and {MOST_K}, such as {USUAL_K}")
    for element, weight in ore.items():
        if element not in ELEMENTS:
            raise ValueError(f"the ore has {element}; choose among {', '.join(ELEMENTS)}")
        if not 0 <= weight < np.inf:
            raise ValueError(f"the ore's {element} is {weight}; give 0 or a positive number")
    present = [element for element, weight in ore.items() if weight > 0]
    if len(present) < 2:
        raise ValueError("the ore needs two or more elements, or there is nothing to separate")
    factors = chain_factors(present, betas or {}, quantile)
    moles = np.array([ore[element] / oxide_mass(element) for element in factors.elements])
    planner = _Planner(factors, moles / moles.sum(), _grouped(factors, products, purity), k)
    for tightening in TIGHTENINGS:
        train = planner.build(tightening)
        table = train.product_table(1.0)
        short = table["product"][table.purity < table.purity_wanted]
        if short.empty:
            return train
    raise ValueError(f"no train was found that brings {short.iloc[0]} to its purity; lower it")


def _grouped(
    factors: Factors, names: Sequence[str], purity: float | Sequence[float]
) -> tuple[Product, ...]:
    """The products in order of extraction, with by-products for the elements between them."""
    elements, purities = factors.elements, np.ravel(np.asarray(purity, float))
    if len(purities) not in (1, len(names)):
        raise ValueError(f"give one purity, or one for each of {', '.join(names)}")
    if not np.all((purities > 0.5) & (purities <= HIGHEST_PURITY)):
        raise ValueError(
            f"purity is {purity}; give fractions above 0.5 and up to {HIGHEST_PURITY}, like 0.999"
        )
    owner: dict[str, Product] = {}
    for name, wanted in zip(names, np.resize(purities, len(names)), strict=True):
        if not symbols(name):
            raise ValueError(f"the product '{name}' is not a list of elements, such as La or PrNd")
        if absent := [element for element in symbols(name) if element not in elements]:
            raise ValueError(f"the product {name} has {absent[0]}, but the ore has none")
        places = sorted({elements.index(element) for element in symbols(name)})
        product = Product(elements[places[0] : places[-1] + 1], float(wanted))
        if between := [element for element in product.elements if element not in symbols(name)]:
            raise ValueError(
                f"the product {name} skips {', '.join(between)}; a product's elements must be "
                f"neighbours in {' < '.join(elements)}"
            )
        if twice := [element for element in product.elements if element in owner]:
            raise ValueError(f"{twice[0]} is in two products; put it in one")
        owner |= dict.fromkeys(product.elements, product)

    grouped: list[Product] = []
    for element in elements:
        if element in owner:
            grouped += [owner[element]] if owner[element] not in grouped else []
        elif grouped and grouped[-1].purity is None:
            grouped[-1] = Product((*grouped[-1].elements, element), None)
        else:
            grouped.append(Product((element,), None))
    if len(grouped) < 2:
        raise ValueError("the products leave the ore whole, so there is nothing to separate")
    return tuple(grouped)


class _Planner:
    """Orders and sizes the cuts. A cut is known by `split`, the first product that it extracts."""

    def __init__(
        self, factors: Factors, ore: np.ndarray, products: tuple[Product, ...], k: float
    ) -> None:
        self.factors, self.ore, self.products, self.k = factors, ore, products, k
        self.starts = np.cumsum([0, *(len(product.elements) for product in products[:-1])])
        self.masses = np.array([oxide_mass(element) for element in factors.elements])
        self.moles = np.add.reduceat(ore, self.starts)
        self.grams = np.add.reduceat(ore * self.masses, self.starts)
        # By split; there is none before the first product.
        self.log_beta = np.diff(factors.log_alpha, prepend=np.nan)[self.starts]
        for split in np.flatnonzero(self.log_beta < 1e-9):
            name = list(factors.betas)[self.starts[split] - 1]
            raise ValueError(f"{name} is 1, which separates nothing; put both in one product")
        self.cheapest = cache(self._cheapest)

    def _cheapest(self, first: int, end: int) -> tuple[float, int]:
        """The least extractant that parts products[first:end], and the split to begin with.

        This is dynamic programming over runs of products, with every cut taken as sharp.
        """
        costs = {}
        for split in range(first + 1, end):
            scrub = self.moles[first:end].sum() * xu_scrub(self.log_beta[split], self.k)
            downstream = self.cheapest(first, split)[0] + self.cheapest(split, end)[0]
            costs[split] = scrub + self.moles[split:end].sum() + downstream
        return min(((cost, split) for split, cost in costs.items()), default=(0.0, first))

    def allowed_stray(self, source: int, target: int) -> float:
        """The moles of one product, per mole of ore, that may stray into its neighbour."""
        own, other = self.products[source].purity, self.products[target].purity
        loss = max(USUAL_LOSS, (1 - own) / 2 if own else 0) * self.moles[source]
        if other is None:
            # Nobody minds the by-product's purity, so long as it does not fill with the product.
            return min((1 - (own or 0)) / 2 * self.moles[source], self.moles[target] / 10)
        sides = (target > 0) + (target < len(self.products) - 1)
        grams = (1 - other) * (1 - 2 * USUAL_LOSS) * self.grams[target] / sides
        heaviest = max(oxide_mass(element) for element in self.products[source].elements)
        return min(grams / heaviest, loss)

    def build(self, tightening: float) -> Train:
        """Size the cascades from the ore down, each on the stream that reaches it."""
        cuts, outputs = [], np.empty((len(self.products), len(self.ore)))
        waiting = [(0, len(self.products), self.ore)]
        while waiting:
            first, end, stream = waiting.pop(0)
            if end - first == 1:
                outputs[first] = stream
                continue
            cut = self.size(first, end, stream, tightening)
            cuts.append(cut)
            waiting += [(first, cut.split, cut.aqueous), (cut.split, end, cut.organic)]
        return Train(self.factors, self.ore, self.products, tuple(cuts), outputs)

    def size(self, first: int, end: int, stream: np.ndarray, tightening: float) -> Cut:
        """Size the cascade that takes products[first:end], and confirm it with `simulate`."""
        split = self.cheapest(first, end)[1]
        unextracted = int(self.starts[split])
        name = f"{_label(self.products[first:split])}/{_label(self.products[split:end])}"
        into_organic = tightening * self.allowed_stray(split - 1, split)
        into_aqueous = tightening * self.allowed_stray(split, split - 1)
        organic_moles = stream[unextracted:].sum() + into_organic - into_aqueous
        aqueous_moles = stream.sum() - organic_moles
        limits = np.array([into_organic / organic_moles, into_aqueous / aqueous_moles])

        zero = np.zeros(1)
        point = Points(
            elements=self.factors.elements,
            feed=stream[None] / stream.sum(),
            log_alpha=self.factors.log_alpha[None],
            feed_mode=zero,
            extractant=zero,
            scrub=zero,
            feed_stage=zero,
        )
        try:
            found = fewest_stages(
                with_xu_flows(point, unextracted, limits, self.k), unextracted, limits
            )
        except ValueError as error:
            raise ValueError(f"in the cut {name}, {error}") from None
        point = found.solution.points
        profiles = simulate(_case(self.factors, point), found.n_stages)
        export = point.export[0]
        return Cut(
            name=name,
            first=first,
            split=split,
            end=end,
            unextracted=unextracted,
            point=point,
            limits=limits,
            n_stages=found.n_stages,
            feed=stream,
            aqueous=stream.sum() * (1 - export) * profiles.aqueous[0, 0],
            organic=stream.sum() * export * profiles.organic[0, -1],
        )


def _label(products: Sequence[Product]) -> str:
    elements = [element for product in products for element in product.elements]
    return "".join(elements) if len(elements) <= 4 else f"{elements[0]}-{elements[-1]}"


def _case(factors: Factors, point: Points) -> dict[str, float]:
    feed = {
        f"feed_{name}": share for name, share in zip(point.elements, point.feed[0], strict=True)
    }
    flows = {"extractant": point.extractant[0], "scrub": point.scrub[0]}
    return feed | factors.betas | flows | {"feed_mode": 0, "feed_stage": int(point.feed_stage[0])}

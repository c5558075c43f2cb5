import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reelib.cascade import Basis, design_train, equip, simulate
from reelib.cascade.flowsheet.factors import chain_factors
from reelib.io.elements import oxide_mass

LIGHT = {"La": 27, "Ce": 51, "Pr": 5, "Nd": 17}
ALL = "La Ce Pr Nd Sm Eu Gd Tb Dy Ho Y Er Tm Yb Lu".split()  # noqa: SIM905


def betas_of(elements, values):
    return {f"beta_{b}_{a}": v for a, b, v in zip(elements, elements[1:], values, strict=False)}


def run_rows(train):
    """Each product's moles, from the table's flows alone, with every feed worked out afresh."""
    streams = {(0, len(train.products)): train.ore}
    for cut, row in zip(train.cuts, train.cases().to_dict("records"), strict=True):
        fed = streams.pop((cut.first, cut.end))
        row |= {
            f"feed_{e}": x for e, x in zip(train.factors.elements, fed / fed.sum(), strict=True)
        }
        profiles, export = simulate(row, row["n_stages"]), row["extractant"] - row["scrub"]
        streams[cut.first, cut.split] = fed.sum() * (1 - export) * profiles.aqueous[0, 0]
        streams[cut.split, cut.end] = fed.sum() * export * profiles.organic[0, -1]
    return np.array([streams[run] for run in sorted(streams)])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(seed=st.integers(0, 10**6), count=st.integers(2, 15), k=st.floats(0.3, 0.9))
def test_final_products_reach_their_purities_and_every_balance_closes(seed, count, k):
    rng = np.random.default_rng(seed)
    elements = ALL[-count:]
    ore = dict(zip(elements, 10 ** rng.uniform(-2, 1.7, count), strict=True))
    edges = sorted({0, count, *rng.integers(1, count, count)})
    groups = ["".join(elements[a:b]) for a, b in zip(edges, edges[1:], strict=False)]
    wanted = groups[:1] + [group for group in groups[1:] if rng.random() < 0.8]
    purities = 1 - 10 ** rng.uniform(-5.5, -1, len(wanted))
    train = design_train(ore, wanted, purities, betas_of(elements, rng.uniform(1.3, 6, count)), k)

    grams = run_rows(train) * [oxide_mass(element) for element in elements]
    shares = np.array(list(ore.values())) / sum(ore.values())
    assert grams.sum(axis=0) / grams.sum() == pytest.approx(shares, rel=1e-6)
    table = train.product_table(100).set_index("product")
    assert table.tonnes_per_year.sum() == pytest.approx(100)
    for product, weights in zip(train.products, grams, strict=True):
        purity = weights[np.isin(elements, product.elements)].sum() / weights.sum()
        assert table.purity[product.name] == pytest.approx(purity, abs=1e-8)
    assert (table.purity[wanted] >= purities).all()
    assert (table.recovery[wanted] >= np.minimum(purities - 0.02, 0.98)).all()


def test_no_other_order_of_cuts_needs_less_extractant():
    elements, betas = ALL[:6], [2.5, 2.4, 1.4, 8, 2]
    ore = dict(zip(elements, [26, 50, 5, 16, 2, 1], strict=True))
    train = design_train(ore, elements, 0.9999, betas_of(elements, betas))

    def every_cost(first, end):
        if end - first == 1:
            yield 0
        for split in range(first + 1, end):
            own = train.ore[first:end].sum() / (betas[split - 1] ** 0.7 - 1)
            for left in every_cost(first, split):
                for right in every_cost(split, end):
                    yield own + train.ore[split:end].sum() + left + right

    costs = sorted(every_cost(0, 6))
    assert len(costs) == 42 and costs[1] > 1.002 * costs[0]
    assert train.extractant == pytest.approx(costs[0], rel=1e-3)


def test_equipment_agrees_with_a_calculation_by_hand():
    # 1000 t of oxide, half La2O3 and half Nd2O3, in 8000 h: 6.394 and 6.192 mol/min.
    train = design_train({"La": 50, "Nd": 50}, ["La", "Nd"], 0.999, {"beta_Nd_La": 4}, k=0.5)
    basis = Basis(efficiency=1, margin=0, loading_mol_l=0.2, acid_mol_l=3, hours_per_year=8000)
    row = equip(train, 1000, basis).iloc[0]
    fed, extracted = 12.586, 6.192  # and the scrub is 1 mol per mol of feed
    organic = (fed + extracted) / 0.2
    expected = {
        "feed_l_min": fed / 1.5,
        "scrub_l_min": fed,
        "organic_l_min": organic,
        "strip_l_min": 1.1 * extracted,
        "phase_ratio_scrub": organic / fed,
        "mixer_m3": 5e-3 * (organic + fed + fed / 1.5),
        "settler_m3": 15e-3 * (organic + fed + fed / 1.5),
        "organic_held_m3": 20e-3 * organic * row.n_stages,
        "acid_t_per_t": 3 * (fed + 1.1 * extracted) * 36.46 / 2083.3,
        "base_t_per_t": 3 * (fed + extracted) * 40 / 2083.3,
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, rel=2e-3)
    held_mol = 20 * ((2 * fed + extracted) * row.n_stages + fed * row.feed_stage)
    assert row.oxide_held_t == pytest.approx(held_mol * 165.5e-6, rel=0.01)
    assert (row.built_stages, row.built_feed_stage) == (row.n_stages, row.feed_stage)


def test_efficiency_and_margin_add_stages():
    train = design_train(LIGHT, ["LaCe", "PrNd"])
    poor = equip(train, 1, Basis(efficiency=0.5, margin=0)).built_stages[0]
    assert poor == pytest.approx(2 * train.n_stages, rel=0.15)
    assert 0 <= equip(train, 1, Basis(efficiency=0.5, margin=0.5)).built_stages[0] - 1.5 * poor <= 1


def test_given_factors_set_the_order_and_measured_ones_fill_only_the_gaps():
    found = chain_factors(["La", "Y", "Nd"], {"beta_La_Y": 1.5, "beta_Nd_Pr": 1.5})
    assert found.betas == pytest.approx({"beta_La_Y": 1.5, "beta_Nd_La": 2.5 * 2.44 * 1.5})
    assert found.measured == ("beta_Ce_La", "beta_Pr_Ce")
    assert chain_factors(["Pr", "Nd"], {}, "upper_quartile").betas == {"beta_Nd_Pr": 1.54}
    assert chain_factors(["La", "Nd"], {"beta_Nd_La": 9}).measured == ()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ore": LIGHT | {"Sm": 1, "Eu": 1}}, "lacks beta_Sm_Nd, beta_Eu_Sm"),
        ({"ore": LIGHT | {"Fe": 1}}, "the ore has Fe"),
        ({"ore": LIGHT | {"Nd": -1}}, "positive number"),
        ({"products": ["LaPr"]}, "skips Ce"),
        ({"products": ["LaCe", "Ce"]}, "in two products"),
        ({"products": ["Dy"]}, "the ore has none"),
        ({"products": ["LaCePrNd"]}, "nothing to separate"),
        ({"products": ["didymium"]}, "not a list of elements"),
        ({"purity": [0.99, 0.999]}, "one for each"),
        ({"purity": 99.9}, "purity is 99.9"),
        ({"betas": {"beta_Ce_La": 1}}, "separates nothing"),
        ({"betas": {"beta_Ce_La": 0.4}}, "more extractable element first"),
        ({"betas": {"beta_Ce_La": 2, "beta_Pr_Ce": 2, "beta_Pr_La": 9}}, "make it 4"),
        ({"k": 3}, "in the cut .* stalls"),
    ],
)
def test_impossible_requests_name_their_cause(change, message):
    with pytest.raises(ValueError, match=message):
        design_train(**{"ore": LIGHT, "products": ["La", "Ce", "PrNd"]} | change)

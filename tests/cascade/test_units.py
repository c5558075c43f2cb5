import numpy as np
import pandas as pd
import pytest

from reelib.cascade import units

METERS = dict(feed_l_min=10, feed_mol_l=1.5, organic_l_min=150, loading_mol_l=0.2)
METERS |= dict(scrub_l_min=18, acid_mol_l=4)


def records(constants="", **row):
    return units.read_records(pd.DataFrame([row], [7]), constants)


@pytest.mark.parametrize(
    ("element", "atoms", "molar_mass"),
    [("La", 2, 325.81), ("Ce", 1, 172.11), ("Pr", 6, 1021.44), ("Tb", 4, 747.70), ("Y", 2, 225.81)],
)
def test_oxides_have_their_handbook_masses(element, atoms, molar_mass):
    assert atoms * units.oxide_mass(element) == pytest.approx(molar_mass, rel=5e-5)


def test_equal_moles_of_two_oxides():
    cases = records(oxide_La=32.581 / 2, oxide_Ce=17.211).cases
    np.testing.assert_allclose(cases[["feed_La", "feed_Ce"]], [[0.5, 0.5]], atol=2e-5)


def test_flows_convert_both_ways():
    found = records(**METERS)
    assert found.cases.loc[7].tolist() == pytest.approx([30 / 15, 72 / 45])
    assert 1.6 * units.litres_per_unit(found.given, "scrub") == pytest.approx([18])


def test_per_cents_and_extra_columns():
    found = records(feed_La=40, feed_Ce=60, organic_fraction=0.6, feed_tank=3, beta_x_y=1)
    assert found.cases.loc[7].to_dict() == dict(feed_La=0.4, feed_Ce=0.6, organic_fraction=0.6)
    assert found.unused == ["feed_tank", "beta_x_y"]


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        (METERS | {"feed_l_min": 0}, "column feed_l_min"),
        (METERS | {"acid_mol_l": np.nan}, "column acid_mol_l"),
        (METERS | {"scrub": 1.7}, "column scrub: it disagrees"),
        ({"oxide_La": 400, "oxide_Ce": 60}, "over 100"),
        ({"oxide_La": -4, "oxide_Ce": 60}, "column oxide_La"),
    ],
)
def test_a_faulty_row_names_the_users_column(row, fault):
    found = records(**row)
    assert fault in found.faults[0] and found.cases.isna().all(axis=None)


def test_constants():
    cases = records("Feed Stage=30,beta_Nd_Pr=1.4", scrub=1).cases
    assert cases.loc[7].to_dict() == dict(beta_Nd_Pr=1.4, scrub=1, feed_stage=30)
    with pytest.raises(ValueError, match="row 7, column scrub: it differs"):
        records("scrub=2", scrub=1)
    for text in ("beta_Nd_Pr=1,4", "colour=2"):
        with pytest.raises(ValueError, match="should be like"):
            records(text, scrub=1)
    with pytest.raises(ValueError, match="needs acid_mol_l"):
        records(scrub_l_min=1, feed_l_min=1, feed_mol_l=1)

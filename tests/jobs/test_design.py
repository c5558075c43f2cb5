import pandas as pd
import pytest

import reelib
from reelib.cascade import HybridCascade, design_train, simulate
from reelib.cascade.case import P507_ORDER, beta_columns
from reelib.jobs import design
from reelib.jobs.report import Report
from tests.jobs import running

LIGHT = {"La": 27.0, "Ce": 51.0, "Pr": 5.0, "Nd": 17.0}
ASKED = {"products": "La,Ce,PrNd", "purity": 0.999, "tonnes_per_year": 5000}


def feed_from(tmp_path, **values):
    given = design.Parameters(**ASKED | values, out=str(tmp_path / "out"))
    return design.read_feed(given, Report(given))


def test_the_files_hold_the_design_and_its_rows_run_in_simulate(tmp_path):
    ore = pd.DataFrame([{f"oxide_{e}": x for e, x in LIGHT.items()} | {"oxide_Sm": 1.5}])
    asked = ASKED | {"products": "La,Ce,Nd", "purity": "99.9,99.5%,0.9999", "betas": "Sm/Nd=8"}
    text = running.words(running.run("design", tmp_path / "out", ore=ore, **asked))
    products = pd.read_csv(tmp_path / "out/products.csv", index_col="product")
    assert list(products.index) == ["La", "Ce", "Pr", "Nd", "Sm"]
    assert (products.purity[["La", "Ce", "Nd"]] >= [0.999, 0.995, 0.9999]).all()
    assert products.tonnes_per_year.sum() == pytest.approx(5000)
    assert "by-product" in text and "lower quartile" in text and "LLEPE" in text

    cascades = pd.read_csv(tmp_path / "out/cascades.csv", index_col="case")
    assert f"{cascades.built_stages.sum()} mixer-settlers" in text
    case = cascades[cascades.index.str.startswith("La/")]
    raffinate = simulate(case, case.n_stages.item()).aqueous[0, 0]
    assert 1 - raffinate[0] == pytest.approx(1 - products.purity["La"], rel=0.08)


@pytest.mark.parametrize(
    "text",
    [
        "oxide_La,oxide_Ce,oxide_Pr,oxide_Nd\n27,51,5,17\n",
        "La2O3;CeO2;Pr6O11;Nd2O3\n27,0;51,0;5,0;17,0\n",
        "La (%),Ce O2,Pr,Nd\n27,51,5,17\n",
        "Ore assay\n\noxide,weight\nLa₂O₃,27\nCeO2,51\nPr6O11,5\nnd,17\nTotal,100\n",
        "element,wt %\nLa,27\nCe,51\nPr,5\nNd,17\n",
        "Oxide,Value,Unit\nLa2O3,27,%\nCeO2,51,%\nPr6O11,50000,ppm\nNd2O3,17,%\nTREO,100,%\n",
        "Oxide,Content (%)\nLa2O3,27\nCeO2,51\nPr6O11,<10\nNd2O3,17\n",
        "Element,g/L REO\nLa,54\nCe,102\nPr,10\nNd,34\n",
    ],
)
def test_an_ore_reads_the_same_however_it_is_written(text, tmp_path):
    (tmp_path / "ore.csv").write_text(text, "utf-8")
    weights = pd.Series(feed_from(tmp_path, ore=str(tmp_path / "ore.csv")).weights)
    assert (100 * weights / weights.sum()).to_dict() == pytest.approx(LIGHT)


@pytest.mark.parametrize(
    "text",
    [
        "Element,mol %\nLa,50\nY,50\n",
        "Unit: mol%\nElement,Content\nLa,50\nY,50\n",
        "No.,Element,mol %\n1,La,50\n2,Y,50\n",
        "Element,mol/L\nLa,0.7\nY,0.7\n",
        "Element,Metal (mg/kg)\nLa,138905\nY,88906\n",
        "Element,g/L\nLa,138.905\nY,88.906\n",
    ],
)
def test_an_ore_in_moles_or_in_metal_becomes_oxide(text, tmp_path):
    (tmp_path / "ore.csv").write_text(text, "utf-8")
    weights = feed_from(tmp_path, ore=str(tmp_path / "ore.csv")).weights
    assert weights["La"] / weights["Y"] == pytest.approx(325.81 / 225.81, rel=1e-4)  # handbook


def test_an_ore_with_units_of_two_kinds_is_refused(tmp_path):
    (tmp_path / "ore.csv").write_text("Element,Value,Unit\nLa,50,%\nNd,20,g/L\n")
    with pytest.raises(ValueError, match="not of the same kind"):
        feed_from(tmp_path, ore=str(tmp_path / "ore.csv"))


def test_an_ore_may_be_listed_or_given_in_moles(tmp_path):
    assert feed_from(tmp_path, ore="La2O3=27, ce=51%, Pr=5, Nd=17").weights == LIGHT
    assert feed_from(tmp_path, ore=LIGHT).weights == LIGHT
    (tmp_path / "ore.csv").write_text("feed_La,feed_Nd\n0.25,0.75\n")
    weights = feed_from(tmp_path, ore=str(tmp_path / "ore.csv")).weights
    assert design_train(weights, ["La"]).ore == pytest.approx([0.25, 0.75])


def test_a_fitted_model_s_factors_are_used_unless_overruled(tmp_path):
    cases = running.PLANT.cases(30)
    model = HybridCascade().fit(
        cases.drop(columns=list(cases.filter(like="beta"))), running.PLANT.assay(cases)
    )
    reelib.save(model, tmp_path / "model.reelib")
    feed = feed_from(tmp_path, ore=LIGHT, model=str(tmp_path / "model.reelib"), betas="Nd/Pr=1.7")
    assert feed.betas == model.betas_ | {"beta_Nd_Pr": 1.7}
    assert feed.sources["beta_Ce_La"] == "the fitted model"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ore": "La=27,Fe=3"}, "Fe is not a rare earth"),
        ({"ore": "La=27,La2O3=3"}, "given twice"),
        ({"ore": "La (ppm)=270,Ce=3"}, "in weight per cent"),
        ({"ore": "La=27,5,Ce=3"}, "should be like"),
        ({"betas": "big=3"}, "should name a separation factor"),
        ({"efficiency": 0.01}, "efficiency is 0.01"),
        ({"hours_per_year": 9000}, "hours_per_year is 9000"),
        ({"purity": "0.99,0.999"}, "one for each"),
        ({"tonnes_per_year": 0}, "needs the parameter tonnes_per_year"),
    ],
)
def test_bad_parameters_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        design.Parameters(**ASKED | {"ore": LIGHT} | change)


def test_fifteen_elements_are_parted_and_the_rows_run_in_the_simulate_job(tmp_path):
    elements = [element for element in P507_ORDER if element not in ("Pm", "Sc")]
    asked = {
        "ore": dict(
            zip(
                elements,
                [27, 3, 6, 20, 4, 0.5, 4, 0.6, 3.5, 0.7, 26, 2, 0.3, 1.6, 0.2],
                strict=True,
            )
        ),
        "betas": dict.fromkeys(beta_columns(elements[3:]), 1.8),
        "products": elements,
    }
    running.run("design", tmp_path / "design", **ASKED | asked | {"purity": 0.9999})
    products = pd.read_csv(tmp_path / "design/products.csv", index_col="product")
    assert len(products) == 15 and products.purity.min() >= 0.9999
    running.run("simulate", tmp_path / "simulate", cases=tmp_path / "design/cascades.csv")
    solved = pd.read_csv(tmp_path / "simulate/profiles.csv", index_col="case")
    last = solved[solved.index.str.endswith("/Lu")].iloc[0]
    impurity = 1 - last[f"organic_{last.n_stages:.0f}_Lu"]
    assert impurity == pytest.approx(1 - products.purity["Lu"], rel=0.02)

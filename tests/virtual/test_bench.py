import numpy as np
import pandas as pd
import pytest

from reelib.photo import VirtualBench, optics
from reelib.photo.decoding import read_photo
from reelib.photo.icc import to_linear
from reelib.photo.regions import find_liquid
from reelib.virtual import spectra

SAMPLES = pd.DataFrame({"nd_percent": [5, 40, 70, 85, 100], "total_mol_l": 1.0})


def test_a_grey_filter_obeys_beers_law():
    bench = VirtualBench(path_cm=2, exposure=1, bands={"ink": [(550, 0.5, 1e9)]})
    assert to_linear(bench.colour({"ink": 0.3})) == pytest.approx([10**-0.3] * 3)


@pytest.mark.parametrize("camera", ["nikon", "phone"])
def test_colours_are_near_those_that_the_eye_sees(camera):
    colour = spectra._colour()
    for mol_l in ({"Pr": 1.0}, {"Nd": 1.0}):
        passed = dict(zip(spectra.WAVELENGTHS, 10 ** -spectra.absorbance(mol_l), strict=True))
        xyz = colour.sd_to_XYZ(
            colour.SpectralDistribution(passed),
            colour.MSDS_CMFS["CIE 1931 2 Degree Standard Observer"]
            .copy()
            .trim(colour.SpectralShape(400, 780, 1)),
            colour.SpectralDistribution(spectra.lamp("D65"), spectra.WAVELENGTHS),
            method="Integration",
        )
        seen = VirtualBench(camera=camera, exposure=1).colour(mol_l)
        assert seen == pytest.approx(colour.XYZ_to_sRGB(xyz / 100), abs=0.09)


def test_a_seed_gives_the_same_files_and_another_overwrites_none(tmp_path):
    def shoot(folder, seed):
        return VirtualBench().photograph(SAMPLES, tmp_path / folder, seed)["photo"]

    first, again, other = shoot("a", 0), shoot("b", 0), shoot("a", 1)
    assert np.array_equal(read_photo(first[0]).rgb, read_photo(again[0]).rgb)
    assert not set(first) & set(other)


@pytest.mark.parametrize(
    "name", ["camera", "lamp", "cuvette", "background", "file_format", "scene"]
)
def test_a_bad_choice_lists_the_good_ones(tmp_path, name):
    with pytest.raises(ValueError, match=f"{name} is 'x'; choose from"):
        VirtualBench(**{name: "x"}).photograph(SAMPLES, tmp_path)


@pytest.mark.parametrize(
    "setup",
    [
        {},
        {"vignetting": 0.5, "bubbles": 15, "glare": 0.5},
        {"cuvette": "narrow", "path_cm": 0.2},
        {"background": "framed", "camera": "sigma"},
        {"lamp": "LED-B3", "exposure": 0.4, "size": (1000, 1300)},
        {"noise": 6, "file_format": "png", "size": (200, 150)},
    ],
)
def test_measured_transmittance_is_the_spectrums(tmp_path, setup):
    bench = VirtualBench(drift=0, **setup)
    light, _ = optics.Photometer().measure_table(bench.photograph(SAMPLES, tmp_path))
    lamp = spectra.lamp(bench.lamp)[:, None] * spectra.response(bench.camera, "D65")
    for nd, found in zip(SAMPLES["nd_percent"] / 100, light.liquid - light.panel, strict=True):
        absorbance = spectra.absorbance({"Pr": 1 - nd, "Nd": nd}, shift_nm=0.3)
        passed = 0.92 * 10 ** (-bench.path_cm * absorbance) @ lamp / lamp.sum(axis=0)
        flare = 0.003  # the lens spreads 0.4 % of the frame's mean light over it
        assert np.exp(found) == pytest.approx(passed + flare, abs=0.015)


@pytest.mark.parametrize("background", ["dark", "none"])
def test_the_liquid_is_found_with_no_panel(tmp_path, background):
    bench = VirtualBench(background=background, glare=0.4, bubbles=8)
    for path in bench.photograph(pd.concat([SAMPLES] * 6), tmp_path)["photo"]:
        region = find_liquid(read_photo(path))
        assert region.liquid.sum() > 9000 and region.box[2] < 166 and region.box[3] < 235
        assert background == "none" or not region.backdrop.any()


@pytest.mark.parametrize("scene", ["back-lit", "front-lit", "rack", "dark-field", "strip"])
def test_each_box_holds_its_own_sample(tmp_path, scene):
    bench = VirtualBench(scene=scene, clutter=3, drift=0, size=(320, 240))
    photos = bench.photograph(SAMPLES, tmp_path, boxes=True)
    light, _ = optics.Photometer().measure_table(photos)
    seen = light.liquid[:, 1] - light.liquid[:, 0]
    true = np.log(
        [to_linear(bench.colour({"Pr": 1 - x, "Nd": x})) for x in SAMPLES.nd_percent / 100]
    )
    assert seen == pytest.approx(true[:, 1] - true[:, 0], abs=0.15)
    assert photos["photo"].nunique() == (1 if scene == "rack" else 5)


def test_faults_add_or_take_the_light_that_they_say():
    def light(**fault):
        bench = VirtualBench(noise=0, drift=0, vignetting=0, glare=0, bubbles=0, **fault)
        return to_linear(bench.render({"Nd": 1.0}, np.random.default_rng(0))) / bench.exposure

    clean, middle, corner = light(), np.s_[220, 240], np.s_[0, 0]
    assert (light(veil=0.03) - clean)[corner] == pytest.approx([0.03] * 3, abs=1e-3)
    assert (light(stray_light=0.03) - clean)[middle] == pytest.approx([0.03] * 3, abs=1e-3)
    assert (light(stray_light=0.03) - clean)[corner] == pytest.approx([0] * 3, abs=1e-3)
    assert (light(shadow=0.2) / clean).min() == pytest.approx(0.8, abs=0.01)

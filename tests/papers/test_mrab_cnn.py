import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import softmax
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import reelib
from reelib.metrics import rmse
from reelib.papers.features import COLOUR
from reelib.papers.mrab_cnn import Architecture, measure
from reelib.photo import MRABCNN, VirtualBench

BENCH = VirtualBench()
WITH_STAGE = ["V", "h", "stage", "U", "s", "v"]


def shoot(folder, count, seed, bench=BENCH, **columns):
    rng = np.random.default_rng(seed)
    nd = rng.permutation(np.linspace(5, 99.9, count))
    stage = np.rint(nd / 3 + rng.normal(0, 2, count))
    return bench.photograph(
        pd.DataFrame({"nd_percent": nd, "stage": stage, **columns}), folder, seed
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("photos")


@pytest.fixture(scope="module")
def train(folder):
    return shoot(folder, 63, 0)


@pytest.fixture(scope="module")
def unseen(folder):
    return shoot(folder, 100, 1)


@pytest.fixture(scope="module")
def model(train):
    return MRABCNN().fit(train, train.nd_percent)


def brief(**settings):
    return MRABCNN(**{"epochs": 3, "features": WITH_STAGE} | settings)


def test_reads_and_answers_unseen_photos(model, unseen):
    assert rmse(unseen.nd_percent, model.predict(unseen)) < 2.5
    assert len(model.features_) >= 6
    assert model.history_.loss.iloc[-1] < 0.01 * model.history_.loss.iloc[0]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"attention": False},
        {"global_residual": False},
        {"fusion": "concatenate", "pooling": "pairs"},
    ],
)
def test_network_follows_the_papers_equations(changes):
    shape, rng = replace(Architecture(11), **changes), np.random.default_rng(0)
    network, x = shape.build(), rng.normal(size=(1, 11))
    network.set_weights([rng.normal(0, 0.2, w.shape) for w in network.get_weights()])

    def dense(v, name):
        kernel, bias = network.get_layer(name).get_weights()
        return v @ kernel + bias

    def conv(v, name):
        kernel, bias = network.get_layer(name).get_weights()
        kernel = kernel.reshape(-1, v.shape[1], len(bias))
        sums = [
            sum(np.correlate(v[:, i], kernel[:, i, c], "same") for i in range(v.shape[1]))
            for c in range(len(bias))
        ]
        return np.maximum(np.transpose(sums) + bias, 0)

    def attend(h, name):
        return h * softmax(dense(h.mean(axis=0), name)) if shape.attention else h

    first = [conv(x.T, "narrow"), conv(x.T, "wide")]
    v = fused = attend(
        sum(first) if shape.fusion == "add" else np.vstack(first), "fusion_attention"
    )
    for n, channels in enumerate([16, 32, 64], 1):
        v = conv(v, f"unit{n}_entry")
        h = conv(conv(v, f"unit{n}_first"), f"unit{n}_second")
        v = np.maximum(attend(h, f"unit{n}_attention") + v, 0)
        assert v.shape == (11 if shape.fusion == "add" else 22, channels)
    pooled = v.mean(axis=0) if shape.pooling == "global" else v.reshape(11, 2, 64).mean(axis=1)
    v = np.r_[pooled.ravel(), fused.ravel() if shape.global_residual else []]
    hidden = np.maximum(dense(v, "hidden1"), 0)
    assert len(hidden) == 256
    np.testing.assert_allclose(network(x)[0], dense(hidden, "content"), rtol=1e-3)


def test_the_dnn_has_five_layers_of_64():
    expected = 12 * 64 + 4 * 65 * 64 + 65
    assert Architecture(11, convolution=False).build().count_params() == expected


def test_the_seed_decides_and_the_unit_does_not(train):
    table = measure(train)
    first = brief().fit(table, train.nd_percent).predict(table)
    np.testing.assert_array_equal(first, brief().fit(train, train.nd_percent).predict(train))
    assert rmse(first, brief(random_state=1).fit(table, train.nd_percent).predict(table)) > 0.01
    tiny = brief().fit(table, train[["nd_percent"]] * 1e-9 - 1).predict(table)
    np.testing.assert_allclose((tiny + 1) * 1e9, first[:, None], atol=0.5)


def test_a_random_state_is_a_seed(train):
    table = measure(train)
    models = [brief(random_state=np.random.RandomState(0)) for _ in range(2)]
    np.testing.assert_array_equal(*(m.fit(table, train.nd_percent).predict(table) for m in models))


def test_rows_without_an_assay_are_not_read(train):
    gaps = pd.concat([train, pd.DataFrame({"photo": ["absent.jpg"], "nd_percent": [np.nan]})])
    expected = brief().fit(train, train.nd_percent).predict(train[:3])
    np.testing.assert_array_equal(brief().fit(gaps, gaps.nd_percent).predict(train[:3]), expected)


def test_only_listed_columns_are_used(train):
    photos = train[["nd_percent", "photo"]].assign(h=train.nd_percent, fault="none")
    fitted = brief(features=COLOUR).fit(photos, train.nd_percent)
    np.testing.assert_array_equal(fitted.predict(photos[:3]), fitted.predict(train[["photo"]][:3]))


def test_a_stage_with_gaps_is_no_candidate(train):
    gaps = train.assign(stage=train.stage.mask(train.index == 4))
    with pytest.raises(ValueError, match="choose from .*'correlation']"):
        brief().fit(gaps, train.nd_percent)


def test_a_model_that_uses_the_stage_needs_it(train):
    fitted = brief().fit(train, train.nd_percent)
    with pytest.raises(ValueError, match="`stage` column"):
        fitted.predict(train[["photo"]])
    reasons = fitted.check(train[:4].assign(stage=[None, "top", 500, train.stage.max() + 2]))
    assert [why.startswith("stage is") for why in reasons] == [True, True, True, False]


@pytest.fixture(scope="module")
def bad_photos(folder, train):
    (folder / "cut.jpg").write_bytes(Path(train.photo[0]).read_bytes()[:2000])
    Image.new("RGB", (480, 360), (200, 200, 200)).save(folder / "panel.png")
    return {
        "no file": str(folder / "absent.jpg"),
        "cannot be read": str(folder / "cut.jpg"),
        "no liquid was found": str(folder / "panel.png"),
        "no liquid": shoot(folder, 1, 2, total_mol_l=0).photo[0],
        "light differs": shoot(folder, 1, 3, replace(BENCH, lamp="LED-B3")).photo[0],
    }


def test_bad_photos_are_refused_by_row(model, train, bad_photos):
    table = pd.DataFrame({"photo": [train.photo[0], *bad_photos.values()], "stage": train.stage[0]})
    for why, words in zip(model.check(table)[1:], bad_photos, strict=True):
        assert words in why
    with pytest.warns(UserWarning, match="5 of 6 rows refused"):
        readings = model.predict(table)
    assert readings[0] == pytest.approx(model.predict(train[:1])[0], abs=1e-3)
    assert np.isnan(readings[1:]).all()
    lenient = pickle.loads(pickle.dumps(model)).set_params(refuse=False)
    assert (lenient.check(table) != "").tolist() == [False, True, True, False, False, False]


def test_bad_photos_stop_a_fit(train, bad_photos):
    for words, path in bad_photos.items():
        table = train[:20].assign(photo=train.photo.mask(train.index == 7, path))
        with pytest.raises(ValueError, match=f"1 of 20 photos .* row 7: .*{words}"):
            brief().fit(table, table.nd_percent)


@pytest.mark.parametrize("lamp", ["A", "D50", "LED-B3", "FL2"])
@pytest.mark.parametrize("auto_white", [False, True])
def test_another_lamp_is_refused_or_read_well(model, folder, lamp, auto_white):
    table = shoot(folder, 20, 4, replace(BENCH, lamp=lamp, auto_white=auto_white))
    answer = model.predict_table(table)
    wrong = (answer.nd_percent_predicted - table.nd_percent).abs() > 3
    # White balance hides the lamp from the panel, and only the liquid's colour can give it away.
    assert wrong.mean() <= (0.3 if auto_white else 0)


@pytest.mark.parametrize(
    "changes",
    [{"background": "dark"}, {"background": "none"}, {"cuvette": "round", "camera": "phone"}],
)
def test_other_benches_are_fitted_and_answered(folder, changes):
    table = shoot(folder, 80, 5, replace(BENCH, **changes))
    fitted = brief(epochs=100, features=COLOUR).fit(table[:50], table.nd_percent[:50])
    assert rmse(table.nd_percent[50:], fitted.predict(table[50:])) < 4


def test_boxes_pick_wells_out_of_one_photo(tmp_path):
    dye = np.random.default_rng(0).permutation(np.linspace(0, 1, 40))
    colours = 220 * np.exp(-np.outer(dye, [0.2, 1, 0.6]))
    plate = colours.reshape(5, 8, 3).repeat(30, axis=0).repeat(30, axis=1)
    Image.fromarray(plate.astype(np.uint8)).save(tmp_path / "plate.png")
    down, across = np.divmod(np.arange(40), 8)
    wells = pd.DataFrame({"x": 30 * across + 5, "y": 30 * down + 5, "width": 20, "height": 20})
    wells["photo"] = tmp_path / "plate.png"
    assert cross_val_score(brief(epochs=60, features=COLOUR), wells, dye, cv=2).min() > 0.95


def test_the_same_scene_at_another_size_reads_the_same(model, unseen, tmp_path):
    large = unseen[:5].assign(photo=[tmp_path / f"{k}.tif" for k in range(5)])
    for small, path in zip(unseen.photo, large.photo, strict=False):
        Image.open(small).resize((1440, 1080), Image.Resampling.NEAREST).save(path)
    np.testing.assert_allclose(model.predict(large), model.predict(unseen[:5]), atol=0.3)


def test_saved_and_cloned(model, unseen, tmp_path):
    reelib.save(model, tmp_path / "model.reelib")
    loaded = reelib.load(tmp_path / "model.reelib")
    np.testing.assert_array_equal(loaded.predict(unseen[:5]), model.predict(unseen[:5]))
    assert clone(model).get_params() == loaded.get_params()
    assert model.predict(unseen[:0]).shape == (0,)


def test_bad_input(train):
    for fitting, words in [
        (lambda: brief().fit(train, train[["nd_percent", "stage"]]), "one model for each"),
        (lambda: brief().fit(train[:3], train.nd_percent[:3]), "at least 5 photos"),
        (lambda: brief().fit(train, np.ones(63)), "must differ"),
        (lambda: brief(units=40).fit(train, train.nd_percent), "units is 40"),
        (lambda: brief(fusion="both").fit(train, train.nd_percent), "fusion is 'both'"),
        (lambda: brief(epochs=0).fit(train, train.nd_percent), "epochs is 0"),
        (lambda: brief(features=["hue"]).fit(train, train.nd_percent), "choose from"),
        (lambda: brief().fit(list(train.photo), train.nd_percent), "`photo` column"),
    ]:
        with pytest.raises(ValueError, match=words):
            fitting()

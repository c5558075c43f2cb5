import ast
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reelib.jobs import parameters


@dataclass(frozen=True, kw_only=True)
class Everything(parameters.JobParameters):
    job = "everything"
    writes = {}

    table: str = parameters.file("a table")
    photos: str = parameters.file("photos", folders=True)
    log: tuple = parameters.files("logs")
    columns: object = parameters.column_map()
    encoding: str = parameters.file_encoding()
    n_stages: int = parameters.whole("stages", least=2, needed=True, sample="60")
    tolerance: float = parameters.number("a tolerance", most=1)
    purity: float = parameters.fraction("a purity", 0.999)
    box: tuple = parameters.numbers("a box", count=4)
    pump: tuple = parameters.limits("limits")
    extracted: str = parameters.text("elements")
    outputs: tuple = parameters.names("outputs")
    model: str = parameters.choice("a model", ["hybrid", "sae-mbdffn"], "hybrid")
    refit: bool = parameters.flag("refit")
    constants: str = parameters.constant_columns()


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("a.csv", "b.xlsx", "March, April.csv"):
        (tmp_path / name).touch()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "spellings", "expected"),
    [
        ("n_stages", ["60", " 60 ", 60, 60.0], 60),
        ("purity", ["0.9995", 0.9995, 99.95, "99.95", "99.95 %", "99.95％"], 0.9995),
        ("purity", ["", None], 0.999),
        ("pump", ["5,25", "5， 25", (5, 25), [5.0, "25"]], (5, 25)),
        ("box", ["1,2,30,40", [1, 2, 30, 40]], (1, 2, 30, 40)),
        ("extracted", ["Pr,Nd", ("Pr", "Nd"), ["Pr", "Nd"]], "Pr,Nd"),
        ("outputs", ["a, b", ["a", "b"]], ("a", "b")),
        ("model", ["SAE-MBDFFN"], "sae-mbdffn"),
        ("refit", ["yes", "True", True], True),
        (
            "columns",
            [{"F-1.PV": "scrub (L/h)"}, '{"F-1.PV": "scrub (L/h)"}'],
            {"F-1.PV": "scrub (L/h)"},
        ),
        ("constants", [{"feed_stage": 30}], "feed_stage=30.0"),
    ],
)
def test_every_spelling_gives_one_value(name, spellings, expected):
    assert [getattr(Everything(**{name: it}), name) for it in spellings] == [expected] * len(
        spellings
    )


def test_paths(home):
    found = Everything(
        table=Path("~/a.csv"),
        photos=".",
        log="a.csv, ~/b.xlsx#March",
        columns="a.csv",
        n_stages=2,
        out="~/x",
    )
    assert (found.table, found.photos, found.out) == (
        str(home / "a.csv"),
        str(home),
        str(home / "x"),
    )
    assert found.log == (str(home / "a.csv"), str(home / "b.xlsx#March"))
    assert len(found.input_paths) == 5 and replace(found) == found
    assert Everything(log="March, April.csv", n_stages=2).log == (str(home / "March, April.csv"),)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"table": "absent.csv"}, "table: there is no file 'absent.csv' in "),
        ({"table": "."}, "is a folder"),
        ({"table": ["a.csv"]}, "not a list"),
        ({"log": "a.csv,absent.csv"}, "no file 'absent.csv'"),
        ({"n_stages": "sixty"}, "whole number"),
        ({"n_stages": True}, "whole number"),
        ({"n_stages": 1}, "from 2 up"),
        ({"tolerance": -1}, "not negative"),
        ({"tolerance": 2}, "up to 1"),
        ({"tolerance": float("nan")}, "not a number"),
        ({"purity": 1}, "below 1"),
        ({"purity": 2}, "with its sign"),
        ({"purity": "100%"}, "below 1"),
        ({"pump": "25,5"}, "the lower first"),
        ({"box": "1,2,3"}, "4 numbers"),
        ({"model": "hybird"}, "did you mean hybrid"),
        ({"encoding": "chinese-ish"}, "not an encoding"),
        ({"columns": "{a: [}"}, "write a dict"),
        ({"columns": {"a": 1}}, "a name for each header"),
        ({"n_stage": 60}, "did you mean n_stages"),
        ({"feed_stage": "middle"}, "feed_stage: 'middle' is not a number"),
    ],
)
def test_a_bad_value_gets_one_line(home, values, message):
    with pytest.raises(ValueError, match=message) as raised:
        Everything.from_values(values, "notebook")
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("interface", "how"), [("command", "-p n_stages 60"), ("notebook", "n_stages = 60")]
)
def test_a_missing_parameter_is_asked_for_in_the_terms_of_the_interface(home, interface, how):
    with pytest.raises(ValueError, match=f"as in {how}$"):
        Everything.from_values({"table": "a.csv"}, interface)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.sampled_from(
        ["n_stages", "tolerance", "purity", "box", "pump", "extracted", "outputs", "model", "refit"]
    ),
    st.one_of(
        st.text("0123456789.,e-% ab", max_size=8), st.floats(), st.lists(st.integers(), max_size=4)
    ),
)
def test_a_value_is_refused_or_survives_the_notebook(name, value):
    """The command writes checked values into a cell, where they are checked again."""
    try:
        first = Everything(**{name: value})
    except ValueError as error:
        assert str(error).startswith(f"{name}: ")
    else:
        assert Everything(**{name: ast.literal_eval(repr(getattr(first, name)))}) == first

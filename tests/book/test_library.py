import pytest

from tools.book import library

# Users' programs import these, since the first release's library page gave them.
RELEASED = """read_table save load estimator.IntervalModel cascade.simulate cascade.steady.Profiles
cascade.design cascade.simulate_dynamics cascade.dynamics.Trajectory cascade.SAEMBDFFN
cascade.HybridCascade cascade.advise cascade.reconcile cascade.readings.Reconciled
cascade.readings.best_stages cascade.VirtualPlant photo.MRABCNN photo.ColorSensor
photo.VirtualBench""".split()  # noqa: SIM905


def test_the_released_paths_are_still_on_the_page_and_true():
    assert {f"reelib.{path}" for path in RELEASED} <= set(library.listed())
    assert all(callable(library.find(path)) for path in library.listed())


@pytest.mark.parametrize("package", ["reelib", "reelib.cascade", "reelib.photo", "reelib.virtual"])
def test_the_page_lists_all_that_a_package_exports(package):
    listed, exported = map(library.find, library.listed()), library.find(package).__all__
    public = {name: library.find(f"{package}.{name}") for name in exported}
    shown = {id(it) for it in listed}
    assert [name for name, it in public.items() if callable(it) and id(it) not in shown] == []


def test_names_are_found_however_a_chapter_imports_them():
    code = "import reelib\nfrom reelib import plots\nfrom reelib.metrics import rmse as error\n"
    code += "plots.parity(reelib.load('m'), error.__name__)"
    assert library.used_in(code) == {"reelib.plots.parity", "reelib.load", "reelib.metrics.rmse"}
    assert "autofunction:: reelib.plots.profile" in library.the_rest()

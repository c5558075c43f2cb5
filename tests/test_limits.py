import re
from pathlib import Path


def test_the_reference_states_the_limits_in_force():
    from reelib.cascade import case as flows
    from reelib.cascade import steady
    from reelib.io import grids, joins, long_tables
    from reelib.io import model_files as storage
    from reelib.photo import decoding as images
    from reelib.photo import standards

    page = (Path(__file__).parents[1] / "book/reference/formats.md").read_text("utf-8")
    stated = re.findall(r"\d[\d,]*\d", page.split("## Limits")[1])
    limits = [grids.MAX_BYTES // 10**6, grids.MAX_ROWS, grids.MAX_CELLS, grids.HEADER_WITHIN]
    limits += [joins.MAX_LOG_CELLS, long_tables.MAX_SERIES]
    limits += [flows.MAX_STAGES, steady.MAX_VALUES, images.MAX_PIXELS, standards.MAX_SAMPLES]
    assert {f"{limit:,}" for limit in [*limits, storage.MAX_UNPACKED // 10**6]} <= set(stated)

import shutil

import pytest

from tests.jobs.running import MODELS, run


def test_a_job_does_not_overwrite_its_input(tmp_path):
    model = shutil.copy(MODELS / "ColorSensor.reelib", tmp_path / "model.reelib")
    with pytest.raises(ValueError, match="overwrite its input"):
        run("recalibrate", tmp_path, model=model, standards=MODELS / "photos.csv")

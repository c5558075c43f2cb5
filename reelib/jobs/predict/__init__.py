"""The `predict` job: a saved model's answers for new photos, or for new operating points."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from reelib import photo
from reelib.io.model_files import load
from reelib.jobs.predict.given import Parameters
from reelib.jobs.report import Report

__all__ = ["Parameters", "Predictions", "example", "predict"]


class Predictions(Protocol):
    """What the notebook does with a model's answers, whichever kind of model gave them."""

    def show_answers(self, report: Report[Parameters]) -> None:
        """Give the answer, the predictions and the refusals."""

    def show_inputs(self, report: Report[Parameters]) -> None:
        """Show what the model was given."""

    def table(self) -> pd.DataFrame:
        """The contents of predictions.csv."""


def example(report: Report[Parameters]) -> Parameters:
    """Write a sensor, and a folder of four photos named by stage and time. The last is turbid."""
    bench = photo.VirtualBench()
    samples = pd.DataFrame({"nd_percent": np.linspace(5, 99, 40)})
    known = bench.photograph(samples, report.example("standards"))
    model = report.example("model.reelib", photo.ColorSensor().fit(known, known[["nd_percent"]]))
    folder = report.example("today")
    clear = bench.photograph(pd.DataFrame({"nd_percent": [20, 45, 70]}), folder, seed=1)
    hazy = photo.VirtualBench(haze=0.5)
    turbid = hazy.photograph(pd.DataFrame({"nd_percent": [85]}), folder, seed=2)
    paths = map(Path, [*clear["photo"], *turbid["photo"]])
    for path, stage in zip(paths, (20, 25, 30, 35), strict=True):
        path.replace(path.with_stem(f"stage{stage}_2026-03-04_0800"))
    return report.use_example(model=model, photos=folder)


def predict(given: Parameters, report: Report[Parameters]) -> Predictions:
    """Open the model, read the user's rows or photos, and answer each or say why not."""
    model: Any = load(given.model)
    kind = type(model).__name__
    report.section("")
    if kind == "CascadeTwin":
        raise ValueError(
            f"{Path(given.model).name} holds a twin, which follows a log in time; give it to the "
            "track job, with a plan for flows to come"
        )
    # A run needs only one half of the library, and each is slow to import.
    if kind in ("ColorSensor", "MRABCNN"):
        from reelib.jobs.predict.photos import predict_photos

        return predict_photos(model, given, report)
    from reelib.jobs.predict.cascade import predict_cases

    return predict_cases(model, given, report)

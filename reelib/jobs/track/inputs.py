"""What `track` takes, and its example."""

from dataclasses import dataclass

from reelib.jobs import parameters
from reelib.jobs.report import Report

CASCADE = ("n_stages", "extracted", "feed_stage", "feed_mode")
_ONLY_FOR_A_FIT = ("order", "holdup_mol")


@dataclass(frozen=True, kw_only=True)
class Parameters(parameters.JobParameters):
    """What `track` takes."""

    job = "track"
    writes = {
        "advice.csv": "The flows to set, with the plant's state and the conditions.",
        "profiles.csv": "Every stage and phase through the log, with the range of a new assay.",
        "forecast.csv": "The same for the flows of your plan.",
        "model.reelib": "The twin. Give it as the parameter model, to carry on from a longer log.",
    }

    log: tuple[str, ...] = parameters.files(
        "the plant's flows and assays, in time", needed=True, sample="flows.csv,lab.csv"
    )
    purity: float = parameters.fraction("that both products must have, by mole", default=0.999)
    model: str = parameters.file("a twin from an earlier run, in place of the next four")
    n_stages: int = parameters.whole("the number of stages", least=3, sample="40")
    extracted: str = parameters.text("the elements of the organic product", sample="Pr,Nd")
    feed_stage: int = parameters.whole("counted from the aqueous product's end", sample="21")
    feed_mode: str = parameters.choice(
        "0 for an aqueous feed, 1 for an organic one", ["0", "1"], sample="0"
    )
    organic_l_min_limits: tuple[float, float] | None = parameters.limits(
        "of the organic pump; by default what the log has seen"
    )
    scrub_l_min_limits: tuple[float, float] | None = parameters.limits("of the scrub pump")
    shift_hours: float = parameters.number("for how long the flows will be held", default=8)
    plan: str = parameters.file("flows that you plan, in time, to forecast")
    order: tuple[str, ...] = parameters.names(
        "the elements from least to most extractable, if not as with P507"
    )
    holdup_mol: float = parameters.number("the rare earth in one stage, if you know it")
    constants: str = parameters.constant_columns()
    columns: dict[str, str] | str | None = parameters.column_map()
    encoding: str | None = parameters.file_encoding()

    def check(self) -> None:
        if not (self.model or self.is_example):
            self.require(*CASCADE)
        for name in _ONLY_FOR_A_FIT:
            if self.model and self.is_stated(name):
                raise ValueError(f"{name} is for fitting a new twin; leave it out, or the model")
        if self.purity <= 0.5:
            raise ValueError(
                f"purity is {self.purity:g}; give it as in {self.how('purity', 0.999)}"
            )


def example(report: Report[Parameters]) -> Parameters:
    """Write 40 days of the running virtual plant, as a control room and a laboratory keep them."""
    from reelib.virtual import Laboratory, RunningPlant

    plant = RunningPlant(laboratory=Laboratory(mistyped=0.01))
    log = plant.run(days=40).log
    meters = ["feed_l_min", "organic_l_min", "scrub_l_min"]
    flows = report.example("flows.csv", log[["time", *meters]].round(dict.fromkeys(meters, 3)))
    assays = log.drop(columns=meters).set_index("time").dropna(how="all").round(8)
    lab = report.example("lab.csv", assays.reset_index())
    return report.use_example(
        log=(flows, lab),
        purity=0.9995,
        n_stages=plant.n_stages,
        extracted=",".join(plant.extracted),
        feed_stage=plant.fed_stage,
        feed_mode=str(plant.feed_mode),
        organic_l_min_limits=(80, 260),
        scrub_l_min_limits=(5, 30),
    )

"""What the photo paper's text and tables claim."""

import numpy as np
import pandas as pd

from studies import verdicts
from studies.claims import Claim, Finding, best_of_search, lower, lowest_of, untestable
from studies.photos import ELEVEN
from studies.record import FOLDER, Study

BEST = "MRAB-CNN"
RIVALS = ["GA-ELM", "LSSVM", "XGBoost"]
FOUR_MODELS = ["BP", "SVM", "GBDT", "ELM"]
TABLE_1 = pd.read_csv(FOLDER.parent / "published" / "mrab-cnn-table1.csv", index_col=[0, 1])
TABLE_2 = pd.read_csv(FOLDER.parent / "published" / "mrab-cnn-table2.csv", index_col="model")
PUBLISHED_MEGABYTES = 3.3  # §5.5
RELATIVE_LIMIT = 5  # per cent, §5.4
REAL_TIME_SECONDS = 1  # assumed: the paper names no time


def selections(study: Study, measure: str) -> pd.Series:
    """One of the findings of RF-RFECV, by seed."""
    return study.scores(measure, ["selection"])["selection"]


def by_feature_set(study: Study, features: str) -> pd.Series:
    """By seed: the geometric mean RMSE of the four models of the paper's Table 1."""
    rmse = study.scores("RMSE", [f"{model}, {features}" for model in FOUR_MODELS])
    return np.exp(np.log(rmse).mean(axis=1))


def megabytes(study: Study, arm: str) -> float:
    """The size of a Keras file after training: each weight and Adam's two averages, in 4 bytes."""
    return 3 * 4 * study.scores("weights", [arm])[arm].median() / 1e6


def _best_count(study: Study) -> Finding:
    counts = 1 + selections(study, "scores").map(np.argmax)
    ours = (
        f"a median of {counts.median():g}, and from {counts.min()} to {counts.max()}; "
        "the bench decides how many features carry the content"
    )
    return Finding(ours, verdicts.NOT_TESTABLE)


def _which_eleven(study: Study) -> Finding:
    shared = selections(study, "ranking").map(lambda names: len(set(names[:11]) & set(ELEVEN)))
    ours = f"our top eleven hold {shared.min()} to {shared.max()} of them; the bench has no texture"
    return Finding(ours, verdicts.NOT_TESTABLE)


def _stage_first(study: Study) -> Finding:
    first = selections(study, "importances").map(lambda shares: max(shares, key=shares.get))
    ours = (
        f"first in {(first == 'stage').sum()} of {len(first)} seeds; "
        "how steadily we run the simulated cascade decides this"
    )
    return Finding(ours, verdicts.NOT_TESTABLE)


def _no_randomness(study: Study) -> Finding:
    pairs = zip(selections(study, "ranking"), selections(study, "ranking_again"), strict=True)
    same = [set(first[:11]) == set(again[:11]) for first, again in pairs]
    ours = f"a second search of the same rows finds the same eleven in {sum(same)} of {len(same)}"
    return Finding(ours, verdicts.fact(all(same)))


def _mixed_features(study: Study) -> Finding:
    eleven, colour = (by_feature_set(study, name).mean() for name in ("eleven", "HSV + YUV"))
    ours = (
        f"RMSE {eleven:.2f} with the paper's eleven, against {colour:.2f} with HSV + YUV; "
        "four of the eleven are texture, and the bench has none"
    )
    return Finding(ours, verdicts.NOT_TESTABLE)


def _yuv_helps(study: Study) -> Finding:
    table = pd.DataFrame({name: by_feature_set(study, name) for name in ("HSV + YUV", "HSV")})
    return lowest_of(table, "HSV + YUV", "RMSE")


def _ten_times_faster(study: Study) -> Finding:
    losses = {BEST: study.curves(BEST).loc[20], "DNN at epoch 200": study.curves("DNN").loc[200]}
    return lowest_of(pd.DataFrame(losses), BEST, "training loss")


def _below_ga_elm(study: Study) -> Finding:
    rmse = study.scores("RMSE", [BEST, "GA-ELM"])
    published = TABLE_2.RMSE[BEST] / TABLE_2.RMSE["GA-ELM"]
    verdict = verdicts.size(rmse[BEST], rmse["GA-ELM"], published)
    return Finding(lowest_of(rmse, BEST, "RMSE").ours, verdict)


def _relative_errors(study: Study) -> Finding:
    tables = {name: study.scores(name, [BEST, "RAB-CNN", *RIVALS]) for name in ("MeanRE", "MaxRE")}
    contests = [
        (table[BEST], table[arm]) for table in tables.values() for arm in table.columns.drop(BEST)
    ]
    ours = ". ".join(lowest_of(table, BEST, name).ours for name, table in tables.items())
    return Finding(ours, verdicts.lowest(contests))


def _within_limit(study: Study) -> Finding:
    largest = study.scores("MaxRE_15", [BEST])[BEST]
    ours = (
        f"true of {(largest <= RELATIVE_LIMIT).sum()} of {len(largest)} sets of 15 test photos; "
        "the bench's noise and the number of Pr-rich samples decide this"
    )
    return Finding(ours, verdicts.NOT_TESTABLE)


def _file_size(study: Study) -> Finding:
    described, follow_up = (megabytes(study, f"{arm}, eleven") for arm in (BEST, "follow-up"))
    ours = (
        f"{described:.1f} MB as the text describes it, counting the optimiser's state; "
        f"{follow_up:.1f} MB in the shape that a later paper suggests"
    )
    factor = described / PUBLISHED_MEGABYTES
    return Finding(ours, verdicts.fact(max(factor, 1 / factor) <= verdicts.SIZE_TOLERANCE))


def _real_time(study: Study) -> Finding:
    speed = pd.read_csv(FOLDER.parent / "speed.csv")
    seconds = speed.ours_s[speed.work == "MRABCNN, one photo from file to reading"].max()
    ours = (
        f"{1000 * seconds:.0f} ms from a 12-megapixel file to the reading (measured); "
        f"we ask for {REAL_TIME_SECONDS} s"
    )
    return Finding(ours, verdicts.fact(seconds < REAL_TIME_SECONDS))


def _attention_and_noise(study: Study) -> Finding:
    arms = [BEST, "no attention"]
    noisy = study.scores("RMSE", [f"{arm}, noisy" for arm in arms]).set_axis(arms, axis=1)
    growth = noisy / study.scores("RMSE", arms)
    return lowest_of(growth, BEST, "noise multiplies the RMSE by")


def _table_2(claimed: str, rival: str) -> str:
    return f"RMSE {TABLE_2.RMSE[claimed]:.2f} against {TABLE_2.RMSE[rival]:.2f} (Table 2)"


_SELECTION, _NETWORK = "photos/selection", "photos/network"
_COMPARISON, _ABLATIONS = "photos/comparison", "photos/ablations"
_BY_SET = TABLE_1.RMSE.groupby("features").mean()

CLAIMS = [
    Claim(
        "eleven-features",
        _SELECTION,
        "The forest's score is highest with 11 features",
        "stated in §5.1.2",
        _best_count,
    ),
    Claim(
        "which-features",
        _SELECTION,
        "The 11 are the stage, all six of colour, and four of texture",
        "listed in §5.1.2",
        _which_eleven,
    ),
    Claim(
        "stage-is-first",
        _SELECTION,
        "The stage is the most important feature",
        "stated in §5.1.2",
        _stage_first,
    ),
    Claim(
        "no-randomness",
        _SELECTION,
        "The selection is unaffected by randomness",
        "stated in §3.3, and not measured",
        _no_randomness,
    ),
    Claim(
        "mixed-features",
        _SELECTION,
        "The eleven mixed features beat colour alone",
        f"RMSE {_BY_SET['mixed']:.2f} against {_BY_SET['HSV + YUV']:.2f} (Table 1, four models)",
        _mixed_features,
    ),
    Claim(
        "yuv-helps",
        _SELECTION,
        "HSV + YUV beats HSV, on average over four models",
        f"RMSE {_BY_SET['HSV + YUV']:.2f} against {_BY_SET['HSV']:.2f} (Table 1)",
        _yuv_helps,
    ),
    Claim(
        "three-units",
        _NETWORK,
        "Three residual attention units are the best of one to six",
        "stated in §5.2",
        best_of_search(BEST, [f"depth {units}" for units in (1, 2, 4, 5, 6)]),
    ),
    Claim(
        "ten-times-faster",
        _NETWORK,
        "MRAB-CNN reaches in 20 epochs the loss that the DNN reaches in 200",
        "stated in §5.3",
        _ten_times_faster,
    ),
    Claim(
        "faster-than-rab-cnn",
        _NETWORK,
        "MRAB-CNN converges faster than RAB-CNN",
        "slightly, stated in §5.3",
        lower(BEST, ["RAB-CNN"], "early_loss", "training loss over the first 20 epochs"),
    ),
    Claim(
        "file-size",
        _NETWORK,
        f"The model takes {PUBLISHED_MEGABYTES} MB",
        "stated in §5.5",
        _file_size,
    ),
    Claim(
        "below-ga-elm",
        _COMPARISON,
        "MRAB-CNN's RMSE is 44.3% below GA-ELM's",
        _table_2(BEST, "GA-ELM") + ", a ratio of 0.56",
        _below_ga_elm,
    ),
    *(
        Claim(
            f"beats-{rival}".lower(),
            _COMPARISON,
            f"MRAB-CNN has a lower RMSE than {rival}",
            _table_2(BEST, rival),
            lower(BEST, [rival]),
        )
        for rival in ("LSSVM", "XGBoost")
    ),
    Claim(
        "global-residual",
        _COMPARISON,
        "The global residual helps: MRAB-CNN has a lower RMSE than RAB-CNN",
        _table_2(BEST, "RAB-CNN"),
        lower(BEST, ["RAB-CNN"]),
    ),
    Claim(
        "rab-cnn-beats-the-rest",
        _COMPARISON,
        "RAB-CNN has a lower RMSE than GA-ELM, LSSVM and XGBoost",
        _table_2("RAB-CNN", "GA-ELM"),
        lower("RAB-CNN", RIVALS),
    ),
    Claim(
        "relative-errors",
        _COMPARISON,
        "MRAB-CNN also has the lowest mean and largest relative error",
        "first in every column of Table 2",
        _relative_errors,
    ),
    Claim(
        "five-per-cent",
        _COMPARISON,
        "Every reading is within the plants' limit of 5% relative error",
        f"at most {TABLE_2.MaxRE[BEST]:.1f}%, on one split (Table 2)",
        _within_limit,
    ),
    Claim(
        "real-time",
        _COMPARISON,
        "A reading is fast enough for real time",
        "stated in §5.5, with no time",
        _real_time,
    ),
    Claim(
        "plant-accuracy",
        _COMPARISON,
        "MRAB-CNN reads plant samples with an RMSE of 0.44 points",
        "Table 2, on photos that are not public",
        untestable("{network:.2f} points, a level that the bench's noise sets", network=BEST),
    ),
    Claim(
        "earlier-studies",
        _COMPARISON,
        "MRAB-CNN beats three earlier studies",
        "RMSE 0.44 against 1.71, 0.64 and 1.15 (§5.5)",
        untestable("each figure comes from its own study's data"),
    ),
    Claim(
        "attention-helps",
        _ABLATIONS,
        "Attention improves the accuracy",
        "argued in §4.3, and not measured",
        lower(BEST, ["no attention"]),
    ),
    Claim(
        "attention-and-noise",
        _ABLATIONS,
        "Attention suppresses noise in the colour features",
        "stated in §4.2, and not measured",
        _attention_and_noise,
    ),
    Claim(
        "stage-helps",
        _ABLATIONS,
        "The stage supports the colour features",
        "stated in §5.1.3, and not measured alone",
        lower("MRAB-CNN, colour + stage", ["MRAB-CNN, HSV + YUV"]),
    ),
    Claim(
        "texture-helps",
        _ABLATIONS,
        "Texture supports the colour features",
        "stated in §5.1.3, and not measured alone",
        untestable(
            "RMSE {texture:.2f} with it and {plain:.2f} without; the bench's liquid has no texture",
            texture="MRAB-CNN, eleven",
            plain="MRAB-CNN, colour + stage",
        ),
    ),
]

"""What the cascade paper's text and tables claim."""

from itertools import pairwise

import numpy as np
import pandas as pd

from studies import verdicts
from studies.cascade import FEW_ROWS, MANY_BRANCHES, WIDTHS
from studies.claims import Claim, Finding, best_of_search, lower, lowest_of, untestable
from studies.record import FOLDER, Study

BEST = "SAE-MBDFFN"
SIX = ["SVR", "BPNN", "DNN", "SAE-DNN", "MBDNN", BEST]
TABLE_3 = pd.read_csv(FOLDER.parent / "published" / "sae-mbdffn-table3.csv")
PUBLISHED_RMSE = TABLE_3.groupby("model").RMSE.mean()
# A network has converged once its loss is within this factor of the weakest network's best.
CONVERGED = 2


def by_output(study: Study, measure: str, arm: str) -> pd.DataFrame:
    """A measure with a row for each seed, and a column for each of the ten assays in order."""
    return pd.DataFrame(study.scores(f"{measure}_by_output", [arm])[arm].tolist())


def epochs_to_converge(study: Study) -> pd.DataFrame:
    """By seed and network: the epochs needed to reach a validation loss that all three reach."""
    curves = {arm: study.curves(arm) for arm in ("DNN", "MBDNN", BEST)}
    level = CONVERGED * pd.DataFrame({arm: loss.min() for arm, loss in curves.items()}).max(axis=1)
    return pd.DataFrame(
        {
            arm: [np.interp(-level[seed], -loss[seed], loss.index) for seed in loss]
            for arm, loss in curves.items()
        }
    )


def gradient_kept(study: Study) -> pd.DataFrame:
    """By seed: the first layer's gradient in the deep trunk, as a share of that in the shallow."""
    arms = {"gradient, fusion": "fusion", "gradient, no fusion": "no fusion"}
    kept = study.scores("deep", list(arms)) / study.scores("shallow", list(arms))
    return kept.rename(columns=arms)


def _best_everywhere(study: Study) -> Finding:
    contests = []
    for measure in ("MAE", "RMSE", "R2"):
        scores = {arm: by_output(study, measure, arm) for arm in SIX}
        if measure == "R2":
            scores = {arm: 1 - table for arm, table in scores.items()}
        for output in scores[BEST]:
            contests.append([(scores[BEST][output], scores[arm][output]) for arm in SIX[:-1]])
    ahead = sum(all(verdicts.ratio(*pair).mean < 1 for pair in pairs) for pairs in contests)
    surely = sum(verdicts.lowest(pairs) == verdicts.REPRODUCED for pairs in contests)
    ours = f"best on average in {ahead} of {len(contests)}, and beyond doubt in {surely}"
    return Finding(ours, verdicts.lowest([pair for pairs in contests for pair in pairs]))


def _shallow_are_worst(study: Study) -> Finding:
    rmse = study.scores("RMSE", SIX)
    contests = [(rmse[deep], rmse[shallow]) for deep in SIX[2:] for shallow in SIX[:2]]
    order = ", ".join(rmse.mean().sort_values(ascending=False).index)
    return Finding(f"from worst to best: {order}", verdicts.lowest(contests))


def _gradient(study: Study) -> Finding:
    lost = 1 / gradient_kept(study)
    what = f"from 5 to {MANY_BRANCHES} layers, the first layer's gradient shrinks by a factor of"
    return lowest_of(lost, "fusion", what)


_NETWORK, _COMPARISON, _ABLATIONS = "cascade/network", "cascade/comparison", "cascade/ablations"
_OTHER_WIDTHS = [f"width {width}" for width in WIDTHS if width != 64]
_PARTS = {
    "pretraining": "argued in §4.3",
    "input fusion": "argued in §3.1",
    "short connections": "argued in §3.1",
    "dropout": "assumed in §4.2",
}

CLAIMS = [
    Claim(
        "width-64",
        _NETWORK,
        "A trunk of 64 units is the best of 32 to 80",
        "stated in §4.2",
        best_of_search(BEST, _OTHER_WIDTHS),
    ),
    Claim(
        "lowest-loss-before-training",
        _NETWORK,
        "SAE-MBDFFN has the lowest initial loss, if that means before any update",
        "stated in §4.3, with no values",
        lower(BEST, ["DNN", "MBDNN"], "loss_before", "loss"),
    ),
    Claim(
        "lowest-loss-after-one-epoch",
        _NETWORK,
        "SAE-MBDFFN has the lowest initial loss, if that means after one epoch",
        "stated in §4.3, with no values",
        lower(BEST, ["DNN", "MBDNN"], "loss_after_one", "loss"),
    ),
    Claim(
        "branches-start-lower",
        _NETWORK,
        "MBDNN's loss after one epoch is below DNN's",
        "stated in §4.3 of the initial loss, with no values",
        lower("MBDNN", ["DNN"], "loss_after_one", "loss"),
    ),
    Claim(
        "converges-fastest",
        _NETWORK,
        "SAE-MBDFFN converges faster than DNN and MBDNN",
        "stated in §4.3, with no values",
        lambda study: lowest_of(epochs_to_converge(study), BEST, "epochs to converge,"),
    ),
    Claim(
        "decision-support",
        _NETWORK,
        "The network's errors are small enough to support decisions in production",
        "stated in §4.3, with no tolerance",
        untestable("it predicts neither product's purity"),
    ),
    *(
        Claim(
            f"{better}-beats-{worse}".lower(),
            _COMPARISON,
            f"{better} has a lower RMSE than {worse}",
            f"{PUBLISHED_RMSE[better]:.4f} against {PUBLISHED_RMSE[worse]:.4f} (Table 3)",
            lower(better, [worse]),
        )
        for worse, better in pairwise(SIX)
    ),
    Claim(
        "shallow-models-are-worst",
        _COMPARISON,
        "The two shallow models, SVR and BPNN, are the worst",
        "they have the highest errors in Table 3",
        _shallow_are_worst,
    ),
    Claim(
        "best-everywhere",
        _COMPARISON,
        "SAE-MBDFFN is best by three measures, at five stages, in both phases",
        "all 30, stated in §4.3",
        _best_everywhere,
    ),
    Claim(
        "largest-miss",
        _COMPARISON,
        "SAE-MBDFFN's largest miss at stage 30 is smaller than SAE-DNN's and MBDNN's",
        "stated in §4.3, with no values",
        lower(BEST, ["SAE-DNN", "MBDNN"], "largest_at_30", "largest miss"),
    ),
    Claim(
        "industrial-accuracy",
        _COMPARISON,
        "The network reaches its accuracy on an industrial plant",
        f"RMSE {PUBLISHED_RMSE[BEST]:.4f} (Table 3), on records that are not public",
        untestable("RMSE {network:.4f} on the virtual plant", network=BEST),
    ),
    Claim(
        "mechanism-is-inaccurate",
        _COMPARISON,
        "Models built on the extraction mechanism are inaccurate",
        "stated in §1, and not measured",
        untestable(
            "the ideal cascade's RMSE is {ideal:.4f}, on a plant made from the same theory",
            ideal="ideal cascade",
        ),
    ),
    *(
        Claim(
            f"{part}-helps".replace(" ", "-"),
            _ABLATIONS,
            f"SAE-MBDFFN is more accurate with {part} than without",
            f"{place}, and not measured alone",
            lower(BEST, [f"no {part}"]),
        )
        for part, place in _PARTS.items()
    ),
    Claim(
        "fusion-and-gradients",
        _ABLATIONS,
        "Feature fusion overcomes vanishing gradients",
        "stated in §1 and §3.1, and not measured",
        _gradient,
    ),
    Claim(
        "scarce-assays",
        _ABLATIONS,
        "Pretraining helps when labelled rows are scarce",
        "argued in §3.2, and measured at 1,000 rows only",
        lower(f"{BEST}, {FEW_ROWS[0]} rows", [f"no pretraining, {FEW_ROWS[0]} rows"]),
    ),
]

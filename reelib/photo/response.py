"""How well a region's colour follows the assay, over the standards. Colours are sRGB."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc
from scipy.stats import rankdata

# All set by trial on the virtual bench's scenes and two sets of pH strips.
NEARLY = 0.6  # share of the greatest change that counts as much the same
LEAST_R2 = 0.6
FEW = 8  # with fewer standards, colour is taken as straight in the assay's rank
MISTYPED = 0.1  # share of the standards whose misses are forgiven
# The chance of so good a fit by luck. A prominent candidate is allowed more while the standards are
# so few that a true sample cannot do better: the first at six standards, halved for each one more.
LUCK_OF_PROMINENT, LUCK = 0.02, 1e-5
SIZE_POWER = 0.25  # a sliver at a moving edge changes a lot, so size must count for something
HUE_NOISE = 0.002  # half an 8-bit level


@dataclass(frozen=True)
class ColourResponse:
    """How a region's colour goes with the assay.

    `signal` is the spread of colour that the assay explains, and `hue_spread` the spread of colour
    apart from brightness, explained or not. `r2` is the leave-one-out R² of the assay from the
    colour, `trimmed_r2` the same without the worst few standards, and `luck` the F-test's p-value.
    `area` is the region's share of the frame, and `level` its brightness.
    """

    signal: float
    hue_spread: float
    r2: float
    trimmed_r2: float
    luck: float
    area: float
    level: float
    n_standards: int

    @property
    def prominence(self) -> float:
        """How much the region looks like a sample, whatever the assays."""
        return (self.hue_spread + HUE_NOISE) * self.area**SIZE_POWER

    @property
    def strength(self) -> float:
        """The change that goes with the assay. Hue counts, since exposure moves brightness too."""
        return float(np.sqrt(self.signal * (self.hue_spread + HUE_NOISE)))

    @property
    def merit(self) -> float:
        """Large for a strong change that predicts the assay, over many pixels."""
        return self.strength * max(self.trimmed_r2, 0) ** 2 * self.area**SIZE_POWER

    def is_credible(self, most_prominent: float) -> bool:
        """Among many candidates one fits by luck, so one that varies little must fit very well."""
        luck = LUCK
        if self.prominence >= NEARLY * most_prominent:
            luck = max(LUCK, LUCK_OF_PROMINENT / 2 ** np.clip(self.n_standards - 6, 0, 20))
        return self.trimmed_r2 >= LEAST_R2 and self.luck <= luck


def explained_spread(colours: np.ndarray, assays: np.ndarray) -> np.ndarray:
    """The spread of colour that a parabola in the assay's rank explains, beyond chance.

    `colours` is by standard, any axes of pixels, and channel.
    """
    n, degree = len(assays), 1 if len(assays) < FEW else 2
    powers = np.vander(rankdata(assays) / n, degree + 1, increasing=True)
    basis = np.linalg.qr(powers)[0][:, 1:].astype(colours.dtype)
    explained = np.square(np.tensordot(basis.T, colours, 1)).sum(axis=0)
    unexplained = n * colours.var(axis=0) - explained
    by_chance = unexplained * degree / (n - 1 - degree)
    return np.sqrt((explained - by_chance).sum(axis=-1).clip(0) / n)


def response_of(colours: np.ndarray, assays: np.ndarray, area: float) -> ColourResponse:
    """Regress the assay, and its rank, on the colour's principal components; keep the best."""
    n, centre = len(assays), colours.mean(axis=0)
    components = np.linalg.svd(colours - centre, full_matrices=False)[0]
    terms = np.column_stack([np.ones(n), components, components[:, :1] ** [2, 3]])
    r2, trimmed_r2, luck, kept = -np.inf, -np.inf, 1.0, n - int(MISTYPED * n)
    for count in range(2, min(terms.shape[1], n // 2 + 1) + 1):
        basis = np.linalg.qr(terms[:, :count])[0]
        leverage = np.square(basis).sum(axis=1)
        for target in (assays, rankdata(assays)):
            residuals = target - basis @ (basis.T @ target)
            misses = np.sort(np.square(residuals / (1 - leverage).clip(1e-3)))
            spreads = np.sort(np.square(target - target.mean())) + 1e-300
            r2 = max(r2, 1 - misses.sum() / spreads.sum())
            trimmed_r2 = max(trimmed_r2, 1 - misses[:kept].sum() / spreads[:kept].sum())
            unexplained = min(1, residuals @ residuals / spreads.sum())
            luck = min(luck, betainc((n - count) / 2, (count - 1) / 2, unexplained))
    hues = colours - np.outer(colours @ centre, centre) / (centre @ centre + 1e-12)
    hue_spread = np.median(np.linalg.norm(hues - np.median(hues, axis=0), axis=1))
    return ColourResponse(
        signal=float(explained_spread(colours, assays)),
        hue_spread=hue_spread,
        r2=r2,
        trimmed_r2=trimmed_r2,
        luck=luck,
        area=area,
        n_standards=n,
        level=float(np.linalg.norm(centre)) + HUE_NOISE,
    )

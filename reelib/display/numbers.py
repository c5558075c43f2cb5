"""Numbers as an engineer writes them: no exponents, and no purity rounded up to the whole."""

import math
from collections.abc import Iterable

# One part in a million is about the limit of a plant's assays; less is only the solver's.
DECIMALS = 6
SMALLEST = 10.0**-DECIMALS
BLANK = "–"


def readable(value: float, digits: int = 4) -> str:
    """A number to `digits` significant figures, or more where it is just short of 1 or of 100.

    >>> [readable(value) for value in (0.123456, 123456.7, 0.9999873, 1e-138, 1 - 1e-12, 0.0)]
    ['0.1235', '123,457', '0.999987', '< 0.000001', '> 0.999999', '0']
    """
    if math.isnan(value):
        return BLANK
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value == 0:
        return "0"
    if abs(value) < SMALLEST:
        return f"< {SMALLEST:.{DECIMALS}f}" if value > 0 else "≈ 0"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    for whole in (1, 100):
        shortfall = whole - value
        if 0 < shortfall < SMALLEST:
            return f"> {whole - SMALLEST:.{DECIMALS}f}"
        if 0 < shortfall < whole / 100:
            decimals = max(decimals, 1 - math.floor(math.log10(shortfall)))
    text = f"{value:,.{min(max(decimals, 0), DECIMALS + 2)}f}"
    # Zeros at the end of a rounded value are significant: 99.00 is not exactly 99.
    is_exact = math.isclose(float(text.replace(",", "")), value, rel_tol=1e-12)
    return text.rstrip("0").rstrip(".") if is_exact and "." in text else text


def per_cent(share: float, digits: int = 4, unit: str = "%") -> str:
    """A fraction in per cent. A computed purity is never shown as 100 %, nor an impurity as 0.

    >>> [per_cent(share) for share in (0.5, 0.9999873, 1.0, 1e-30)]
    ['50 %', '99.9987 %', '> 99.9999 %', '< 0.0001 %']
    """
    if share > 1 - SMALLEST and math.isclose(share, 1, abs_tol=SMALLEST):
        return f"> {100 * (1 - SMALLEST):g} {unit}".strip()
    if 0 <= share < SMALLEST:
        return f"< {100 * SMALLEST:g} {unit}".strip()
    return BLANK if math.isnan(share) else f"{readable(100 * share, digits)} {unit}".strip()


def span(texts: Iterable[str]) -> str:
    """The two ends of a range, or one if they read the same.

    >>> span(["1.5", "4"]), span(["2", "2"])
    ('1.5 to 4', '2')
    """
    return " to ".join(dict.fromkeys(texts))

"""The fitted equation, with as many digits as it takes to give the fitted values."""

from collections.abc import Sequence

import numpy as np

from truefit.report.numbers import DIGITS, significant

_ALL_DIGITS = 17


def digits_needed(coef: np.ndarray, leeway: np.ndarray) -> int | None:
    """The fewest digits with Σ |rounding of βⱼ| / leewayⱼ ≤ 1. None if even float64 has too few.

    `leeway` is the error in one coefficient that would visibly move the fitted values.
    """
    used = np.isfinite(coef) & (coef != 0) & (leeway > 0)
    coef, leeway = coef[used], leeway[used]
    if np.sum(np.spacing(np.abs(coef)) / leeway) > 4:
        return None
    for digits in range(DIGITS, _ALL_DIGITS):
        rounded = np.array([float(significant(value, digits)) for value in coef.tolist()])
        if np.sum(np.abs(rounded - coef) / leeway) <= 1:
            return digits
    return _ALL_DIGITS


def equation(response: str, terms: Sequence[str], coef: np.ndarray, intercept: bool, digits: int) -> str:
    """As in `y = 1.5 - 2 * x`. Terms that are aliased or zero are left out."""
    right = ""
    for index in np.flatnonzero(np.nan_to_num(coef)).tolist():
        sign = (" - " if right else "-") if coef[index] < 0 else (" + " if right else "")
        factor = "" if intercept and index == 0 else f" * {terms[index]}"
        right += sign + significant(abs(coef[index]), digits) + factor
    return f"{response} = {right or 0}"

"""Tail probabilities and quantiles. Each is NaN without degrees of freedom."""

from numbers import Real
from typing import Any

import numpy as np

from truefit.errors import OptionError


def t_critical(level: float, df: float) -> float:
    """The t with P(|T| ≤ t) = level."""
    from scipy.special import stdtrit

    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise OptionError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    return -float(stdtrit(df, (1 - float(level)) / 2)) if df > 0 else np.nan


def t_tails(t: Any, df: float) -> Any:
    """P(|T| > |t|), from the lower tail, where tiny values keep their digits."""
    from scipy.special import stdtr

    return 2 * stdtr(df if df > 0 else np.nan, -np.abs(t))


def f_tail(f: Any, df1: Any, df2: float) -> Any:
    from scipy.special import fdtrc

    return fdtrc(np.where(df1 > 0, df1, np.nan), df2 if df2 > 0 else np.nan, f)


def chi2_tail(statistic: float, df: float) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df, statistic)) if df > 0 else np.nan

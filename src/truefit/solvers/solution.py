"""`Solution`: what every solver returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from truefit.core.problem import Columns


@dataclass(frozen=True, eq=False)
class Solution:
    """Arrays have a row for each response. "Scaled" is in the units of `Columns` and of the tally."""

    method: str  # for the summary, as in "least squares" or "lasso (alpha = 0.1)"
    coef: np.ndarray  # [response, column], in the user's units; NaN where aliased
    residual: np.ndarray  # [response, basis column], double-double: the scaled residual is Σₖ residual[k] zₖ
    rss: np.ndarray  # Σ w r², scaled
    # Σ w (y - ȳ)², or Σ w y² without an intercept, scaled. Least squares leaves it to `Problem.effects`.
    tss: np.ndarray | None = None
    classical: bool = True  # the least-squares optimum was reached, so errors and p-values apply
    model_df: float | None = None  # effective number of parameters, if that is not the rank
    notes: tuple[str, ...] = ()  # sentences for the summary
    # Further results by name, such as "history" or "alpha". They are saved with the model, so each is a
    # plain JSON value, a float array, or a dict of those.
    details: Mapping[str, Any] = field(default_factory=dict)


def user_coefficients(columns: Columns, scaled: np.ndarray) -> np.ndarray:
    """Coefficients of the scaled columns in the user's units, or an error if float64 cannot hold them."""
    return columns.to_user_units(scaled, checked=True)

"""What the lasso and elastic-net estimators share: their options, their stopping rule and their path."""

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import StrOptions

from truefit.errors import OptionError
from truefit.sklearn.validation import NOT_NEGATIVE, check_alphas
from truefit.solvers.penalised import ElasticNet, Lasso, Penalty
from truefit.solvers.penalised.path import EXACT, Step, Stopping
from truefit.solvers.penalised.system import System
from truefit.solvers.selection.grids import alpha_grid

MAX_ITER = 1000
CONSTRAINTS = {
    "tol": [NOT_NEGATIVE],
    "copy_X": ["boolean"],
    "positive": ["boolean"],
    "random_state": ["random_state"],
    "selection": [StrOptions({"cyclic", "random"})],
}


def penalty_of(l1_ratio: float, positive: bool) -> Penalty:
    if l1_ratio == 1:
        return Lasso(standardize=False, positive=positive)
    return ElasticNet(l1_ratio=l1_ratio, standardize=False, positive=positive)


def stopping_of(tol: float, max_iter: int | None) -> Stopping:
    """Run to the optimum, unless a `max_iter` below the default asks to stop early."""
    if max_iter is not None and max_iter < MAX_ITER:
        return Stopping(max(tol, EXACT.tol), max_iter, strict=False)
    return Stopping(max_iter=max(max_iter or 0, EXACT.max_iter), strict=False)


def alphas_for(system: System, penalty: Penalty, alphas: Any, eps: float) -> np.ndarray:
    """In falling order: those given, or a grid of that many."""
    if not isinstance(alphas, Integral):
        return np.sort(check_alphas(alphas, "alphas"))[::-1]
    if penalty.l1_share == 0:
        raise OptionError(
            "Automatic alpha grid generation is not supported for l1_ratio=0. Please supply a grid by "
            "providing your estimator with the appropriate `alphas=` argument."
        )
    return alpha_grid(system, penalty, int(alphas), eps)


def dual_gap(system: System, step: Step, target: int = 0) -> float:
    """The gap of scikit-learn's objective, Σ w r² / 2Σw + the penalty."""
    return float(system.squares_to_user_units(max(step.gap, 0.0) / system.weight, target))


def warn_if_stopped(steps: Sequence[Step]) -> None:
    if not all(step.converged for step in steps):
        warnings.warn(
            "Objective did not converge. You might want to increase the number of iterations. Leave "
            "max_iter out to reach the optimum.",
            ConvergenceWarning,
            stacklevel=2,
        )

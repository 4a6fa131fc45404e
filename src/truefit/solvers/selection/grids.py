"""The alphas to choose among."""

import numpy as np

from truefit.solvers.penalised.on_moments import OnMoments
from truefit.solvers.penalised.path import path
from truefit.solvers.penalised.penalties import Penalty
from truefit.solvers.penalised.system import System


def largest_alpha(system: System, penalty: Penalty, response: int = 0) -> float:
    """The least alpha at which every penalised slope is 0: max |gⱼ| / l1ⱼ, after the unpenalised fit."""
    l1, pull = system.strengths(penalty, response)[0], system.products[response]
    penalised = (l1 > 0) & (system.squares > 0)

    def reach(gradient: np.ndarray) -> float:
        sizes = gradient if penalty.positive else np.abs(gradient)
        return float(np.max(sizes[penalised] / l1[penalised], initial=0))

    if not penalised.any() or not system.squares[l1 == 0].any():
        return reach(pull)
    # No gradient can exceed ‖x‖ ‖y‖, so at this alpha only the unpenalised slopes move.
    beyond = 2 * reach(np.sqrt(system.squares * system.totals[response]))
    return reach(system.gradient(next(path(system, penalty, [beyond], response)).slopes, response))


def alpha_grid(
    system: System, penalty: Penalty, count: int = 100, eps: float = 1e-3, response: int = 0
) -> np.ndarray:
    """scikit-learn's grid for a lasso or elastic net: from `largest_alpha` down to `eps` times that."""
    top = largest_alpha(system, penalty, response)
    return np.geomspace(top, top * eps, count) if top > 0 else np.full(count, np.finfo(np.float64).resolution)


def candidate_alphas(system: System, penalty: Penalty) -> np.ndarray:
    """The penalty's own alphas, or else 100 from all but no fit to all but no penalty. They fall."""
    if penalty.alpha is not None:
        return np.unique(penalty.alpha)[::-1]
    l1, l2 = system.strengths(penalty)
    penalised = (l1 + l2 > 0) & (system.squares > 0)
    if not penalised.any():
        return np.ones(1)
    # The alpha at which the penalty begins to tell on each column.
    if penalty.l1_share:
        reach = np.sqrt(system.squares[penalised]) / l1[penalised]
        top, depth = largest_alpha(system, penalty), 1e-3 * penalty.l1_share**0.5
    else:
        reach = system.squares[penalised] / l2[penalised]
        top, depth = 1e3 * reach.sum(), 1e-9
    if not top > 0:
        return np.ones(1)
    bottom = min(top * depth * (np.median(reach) / reach.max()), _harmless_alpha(system, l1, l2))
    return np.geomspace(top, max(bottom, top * 1e-100), 100)


def _harmless_alpha(system: System, l1: np.ndarray, l2: np.ndarray) -> float:
    """An alpha that leaves the least-squares fit all but alone; infinite if there is no such fit.

    A small penalty raises the residual sum by α² ‖R (l1 sign b + l2 b)‖². Hold that to a tenth of s².
    """
    if not isinstance(system, OnMoments):
        return np.inf
    factorisation, first = system.centred.problem.factorisation, int(system.intercept)
    if (spare := system.count - factorisation.rank) < 1:
        return np.inf
    slopes = factorisation.coefficients[0, first:]
    harm = np.hypot.reduce(factorisation.root[:, first:] @ (l1 * np.sign(slopes) + l2 * slopes))
    variance = max(factorisation.rss[0], 1e-20 * system.totals[0]) / spare
    return float(np.sqrt(0.1 * variance) / harm) if harm > 0 and variance > 0 else np.inf

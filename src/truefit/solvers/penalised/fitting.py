"""From a system and an alpha to a `Solution`."""

from collections.abc import Sequence

import numpy as np

from truefit.solvers.penalised.path import EXACT, Step, Stopping, path
from truefit.solvers.penalised.penalties import Penalty
from truefit.solvers.penalised.system import System
from truefit.solvers.solution import Solution


def fit_penalised(
    system: System,
    penalty: Penalty,
    alpha: float | Sequence[float] | np.ndarray,
    start: np.ndarray | None = None,
    stopping: Stopping = EXACT,
) -> tuple[Solution, list[Step]]:
    """The solution at `alpha`, which may differ by response, and each response's step.

    `start` holds slopes [response, slope] in the user's units.
    """
    alphas = np.broadcast_to(np.asarray(alpha, np.float64), len(system.totals)).tolist()
    steps: list[Step] = []
    with system.threads():
        for response, own in enumerate(alphas):
            if steps and steps[-1].ridge and own == alphas[response - 1]:
                steps.append(steps[-1]._replace(slopes=steps[-1].ridge.slopes(own, response)))
            else:
                steps += path(
                    system, penalty, [own], response, None if start is None else start[response], stopping
                )
        details = {"alpha": alphas[0]} | (
            {"l1_ratio": penalty.l1_share} if hasattr(penalty, "l1_ratio") else {}
        )
        solution = system.solution(
            penalty.describe(alphas[0]),
            np.array([step.slopes for step in steps], np.complex128),
            classical=False,
            model_df=system.intercept + _freedom(system, penalty, alphas[0], steps[0]),
            details=details,
        )
    return solution, steps


def _freedom(system: System, penalty: Penalty, alpha: float, step: Step) -> float:
    """tr C (C + diag(l2))⁻¹ over the slopes in use. For the lasso, that is how many they are."""
    if step.ridge:
        return step.ridge.freedom(alpha)
    active = np.flatnonzero(step.slopes)
    if alpha == 0 or penalty.l1_share == 1 or not (l2 := system.strengths(penalty)[1])[active].any():
        return float(min(len(active), system.count - system.intercept))
    return system.ridge(l2, np.array([alpha]), active).freedom(alpha)

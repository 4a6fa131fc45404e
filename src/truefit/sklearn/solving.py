"""From data to a `Fitted`, by truefit's solvers, with scikit-learn's meaning of each penalty."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truefit.engine.dataset import Dataset
from truefit.engine.measurement import Measurement
from truefit.sklearn.fitted import Fitted
from truefit.sklearn.minimum_norm import METHOD, minimum_norm, shortest_slopes
from truefit.solvers.penalised import Penalty, Ridge
from truefit.solvers.penalised.dual import ConjugateRidge
from truefit.solvers.penalised.fitting import fit_penalised
from truefit.solvers.penalised.on_moments import OnMoments
from truefit.solvers.penalised.on_rows import OnRows
from truefit.solvers.penalised.path import EXACT, Step, Stopping
from truefit.solvers.penalised.system import System
from truefit.solvers.penalised.wide import is_wide, read_rows

Summed = Measurement | System  # data once they are read: moments, or for wide data the rows themselves


def read(data: Dataset) -> Summed:
    return read_rows(data)[0] if is_wide(data) else data.measure()


def as_system(summed: Summed) -> System:
    return OnMoments(summed) if isinstance(summed, Measurement) else summed


def penalised(
    system: System,
    penalty: Penalty,
    alphas: Sequence[float] | np.ndarray,
    start: np.ndarray | None = None,
    stopping: Stopping = EXACT,
) -> tuple[Fitted, list[Step]]:
    """The fit with an alpha for each target, and the step that reached each."""
    solution, steps = fit_penalised(system, penalty, alphas, start, stopping)
    return Fitted(replace(system.measurement, folds=()), solution, penalty, tuple(map(float, alphas))), steps


def unpenalised(summed: Summed, positive: bool) -> tuple[Fitted, list[Step]]:
    """Least squares, non-negative or of minimum norm. The closed form takes no steps."""
    if isinstance(summed, OnMoments):
        summed = summed.measurement
    if isinstance(summed, Measurement) and not positive:
        return Fitted(summed, minimum_norm(summed.problem)), []
    system = as_system(summed)
    solution, steps = fit_penalised(system, Ridge(standardize=False, positive=positive), 0.0)
    if isinstance(system, OnRows) and isinstance(solver := steps[0].ridge, ConjugateRidge):
        slopes = shortest_slopes(system, solver)
        solution = system.solution(METHOD, slopes, classical=False, model_df=solution.model_df)
    method = "non-negative least squares" if positive else METHOD
    return Fitted(system.measurement, replace(solution, method=method, details={})), steps


def chosen_by(method: str, part: Fitted) -> Fitted:
    """The fit, with a note for its summary on how alpha was chosen."""
    return replace(part, solution=replace(part.solution, notes=(f"The penalty was chosen by {method}.",)))


def ridge(summed: Summed, alphas: np.ndarray, positive: bool = False) -> tuple[Fitted, list[Step]]:
    if not alphas.any():
        return unpenalised(summed, positive)
    return penalised(as_system(summed), Ridge(standardize=False, positive=positive), alphas)

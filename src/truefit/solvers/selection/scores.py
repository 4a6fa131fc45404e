"""Held-out errors, and the choice that follows from them."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from truefit.core.problem import Problem
from truefit.solvers.penalised.on_moments import mean_squares
from truefit.solvers.penalised.path import FOR_SCORES, Step, Stopping, path
from truefit.solvers.penalised.penalties import Penalty
from truefit.solvers.penalised.ridge import input_noise
from truefit.solvers.penalised.system import Scorer, System
from truefit.solvers.selection.folds import Folds, MomentFolds

_HELD_SLOPES = 1 << 20
_STAGE = 10


def fold_scores(
    folds: Folds,
    penalty: Penalty,
    alphas: Sequence[float] | np.ndarray,
    response: int = 0,
    stopping: Stopping = FOR_SCORES,
) -> np.ndarray:
    """The held-out Σ w r² / Σ w, [alpha, fold], scaled: see `System.squares_to_user_units`.

    Each fold is centred and standardised on its own training rows.
    """
    return _scores(folds, penalty, alphas, response, stopping, {})


def scores_until_worse(folds: Folds, penalty: Penalty, alphas: np.ndarray) -> np.ndarray:
    """`fold_scores` for falling alphas, cut short once the error has clearly risen from its least.

    On the rows, the small alphas that only overfit would take nearly all of the time.
    """
    scores, starts = np.empty((0, len(folds.pairs))), dict[int, np.ndarray]()
    for at in range(0, len(alphas), _STAGE):
        scores = np.vstack([scores, _scores(folds, penalty, alphas[at : at + _STAGE], 0, FOR_SCORES, starts)])
        rise = Curve.of(scores[-_STAGE:] - scores[scores.mean(axis=1).argmin()])
        if (rise.mse > np.minimum(2 * rise.stderr, 0.1 * scores.mean(axis=1).min())).all():
            break
    return scores


def _scores(
    folds: Folds,
    penalty: Penalty,
    alphas: Sequence[float] | np.ndarray,
    response: int,
    stopping: Stopping,
    starts: dict[int, np.ndarray],
) -> np.ndarray:
    """Each fold starts from its entry in `starts`, and leaves its last slopes there."""

    def of_fold(k: int, system: System, score: Scorer) -> np.ndarray:
        found = []
        for slopes in _stacked(
            path(system, penalty, alphas, response, starts.get(k), stopping), len(system.squares)
        ):
            found.append(score(slopes, response))
            starts[k] = system.to_user_units(slopes[-1], response)
        return np.concatenate(found)

    with folds.system.threads():
        return np.column_stack(folds.map(of_fold))


def _stacked(steps: Iterator[Step], size: int) -> Iterator[np.ndarray]:
    while slopes := [step.slopes for step in islice(steps, _HELD_SLOPES // (size + 1) + 1)]:
        yield np.array(slopes)


def least_squares_scores(folds: MomentFolds) -> np.ndarray:
    """The same without a penalty, as one row."""
    columns = folds.measurement.problem.columns
    residuals = (Problem(columns, training).factorisation.in_basis[-1:] for training, _ in folds.pairs)
    return np.column_stack([mean_squares(r, pair[1]) for r, pair in zip(residuals, folds.pairs, strict=True)])


def rounding_floor(problem: Problem) -> float:
    """A scaled mean squared error that the rounding of the response could account for."""
    response = problem.columns.responses()
    response[:, 0] = 0
    return float(16 * input_noise(problem, response)[0] ** 2 / problem.moments.gram[0, 0].real)


class Curve(NamedTuple):
    """The error of each candidate, the simplest first."""

    mse: np.ndarray  # the mean over the folds
    stderr: np.ndarray  # of that mean

    @classmethod
    def of(cls, scores: np.ndarray) -> "Curve":
        return cls(scores.mean(axis=1), scores.std(axis=1, ddof=1) / np.sqrt(scores.shape[1]))

    def choose(self, rule: str, floor: float = 0.0) -> int:
        """The simplest candidate that is as good as the best, but for rounding or by `rule`."""
        best = self.mse.argmin()
        allowed = self.mse[best] * (1 + 1e-9) + floor + self.stderr[best] * (rule == "1se")
        return int(np.argmax(self.mse <= allowed))

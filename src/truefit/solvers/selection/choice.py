"""Choosing a degree and a penalty by cross-validation, and saying what was chosen."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from truefit.engine.dataset import Dataset
from truefit.solvers.penalised.on_moments import OnMoments
from truefit.solvers.penalised.path import FOR_SCORES, path
from truefit.solvers.penalised.penalties import Penalty
from truefit.solvers.penalised.system import System
from truefit.solvers.penalised.wide import is_wide
from truefit.solvers.selection.degrees import each_degree, folds_at_highest_degree
from truefit.solvers.selection.folds import Folds, MomentFolds, RowFolds, moment_folds, row_folds
from truefit.solvers.selection.grids import candidate_alphas
from truefit.solvers.selection.options import CrossValidation
from truefit.solvers.selection.scores import (
    Curve,
    fold_scores,
    least_squares_scores,
    rounding_floor,
    scores_until_worse,
)

_PATH_ENTRIES = 250_000
_SPARSE_COLUMNS = 1_000


class Choice(NamedTuple):
    system: System  # of all the rows, at the degree chosen
    penalty: Penalty | None  # with one alpha
    details: dict[str, Any]
    notes: tuple[str, ...]


class _Trial(NamedTuple):
    """The errors of one degree and one kind of penalty, at each alpha."""

    system: System  # of all the rows
    folds: Folds
    penalty: Penalty | None
    alphas: np.ndarray
    curve: Curve


def _best_trial(folds: Folds, penalty: Penalty | None, whole: System | None = None) -> _Trial:
    system = whole or folds.system
    if penalty is None:
        assert isinstance(folds, MomentFolds)
        return _Trial(system, folds, None, np.zeros(1), Curve.of(least_squares_scores(folds)))
    trials = []
    for variant in penalty.variants():
        alphas = candidate_alphas(system, variant)
        iterates = isinstance(folds, RowFolds) and (variant.l1_share > 0 or not folds.system.has_dual)
        scores = (scores_until_worse if iterates and variant.alpha is None else fold_scores)(
            folds, variant, alphas
        )
        trials.append(_Trial(system, folds, variant, alphas[: len(scores)], Curve.of(scores)))
    return min(trials, key=lambda trial: trial.curve.mse.min())


def _scores_on_rows(data: Dataset, penalty: Penalty) -> bool:
    """Whether sweeping the rows of each fold is quicker than sweeping its cross-products."""
    recipe = data.spec.recipe
    is_large = recipe.sparse and len(recipe.others) > _SPARSE_COLUMNS
    return is_large and all(each.l1_share for each in penalty.variants())


def choose(data: Dataset, auto_degree: bool, penalty: Penalty | None, cv: CrossValidation) -> Choice:
    """With both to choose, each degree competes at its best alpha. The rule then applies to each in turn."""
    floor = 0.0
    if penalty is not None and is_wide(data):
        trials = [_best_trial(row_folds(data, cv), penalty)]
    elif penalty is not None and _scores_on_rows(data, penalty):
        trials = [_best_trial(row_folds(data, cv), penalty, OnMoments(data.measure()))]
    elif auto_degree:
        folds = folds_at_highest_degree(data, cv)
        trials = [_best_trial(each, penalty) for each in each_degree(folds, penalty is not None)]
        floor = rounding_floor(folds.measurement.problem)
    else:
        trials = [_best_trial(moment_folds(data, cv), penalty)]
    by_degree = Curve(*np.array([np.array(t.curve)[:, t.curve.mse.argmin()] for t in trials]).T)
    degree = 1 + by_degree.choose(cv.rule, floor)
    trial = trials[degree - 1]
    scored, alphas, details, chosen = trial.folds.system, trial.alphas, dict[str, Any](), []
    if auto_degree:
        details = {"degree": degree, "cv": _table(scored, "degree", np.arange(len(trials)) + 1.0, by_degree)}
        chosen.append(f"degree {degree} (of 1 to {len(trials)})")
    fixed = trial.penalty
    if penalty is not None and fixed is not None and not penalty.is_fixed:
        fixed = replace(fixed, alpha=float(alphas[trial.curve.choose(cv.rule)]))
        details.setdefault("cv", _table(scored, "alpha", alphas, trial.curve))
        details |= _path(scored, fixed, alphas)
        chosen.append(
            f"alpha = {fixed.alpha:.4g} (of {len(alphas)} from {alphas[-1]:.3g} to {alphas[0]:.3g})"
        )
        if len(penalty.variants()) > 1:
            chosen.append(f"l1_ratio = {fixed.l1_share:g}")
    rule = "the simplest within one standard error of " * (cv.rule == "1se")
    notes = (
        f"Chosen by {cv.describe(len(trial.folds.pairs))}, as {rule}the least error: {' and '.join(chosen)}.",
        "Errors and p-values do not account for that choice."
        if penalty is None
        else "R² and the other figures, like any p-values from a refit, do not account for that choice.",
    )
    return Choice(trial.system, fixed, details, notes)


def _table(system: System, name: str, values: np.ndarray, curve: Curve) -> dict[str, np.ndarray]:
    mse, stderr = system.squares_to_user_units(np.array(curve))
    return {name: values.copy(), "mse": mse, "stderr": stderr}


def _path(system: System, penalty: Penalty, alphas: np.ndarray) -> dict[str, Any]:
    """The slopes at each alpha; with very many columns, at fewer alphas or not at all."""
    if (most := _PATH_ENTRIES // max(len(system.squares), 1)) < 3:
        return {}
    if most < len(alphas):
        spaced = alphas[np.linspace(0, len(alphas) - 1, most - 1).astype(int)]
        alphas = np.unique([*spaced, penalty.alpha])[::-1]
    with system.threads():
        slopes = np.array([step.slopes.real for step in path(system, penalty, alphas, stopping=FOR_SCORES)])
    return {"path": {"alpha": alphas.copy(), "coef": system.to_user_units(slopes)}}

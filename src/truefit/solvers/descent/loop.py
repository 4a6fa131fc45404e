"""The one loop under every rule, and the report of where it ended."""

import math
from typing import Any

import numpy as np

from truefit.engine.dataset import Dataset
from truefit.engine.measurement import Measurement
from truefit.engine.scan import RemoteSource
from truefit.errors import ConvergenceError, OptionError
from truefit.solvers.descent.coordinates import Coordinates, choose_coordinates, raw, starting_point
from truefit.solvers.descent.full_batch import FullBatch
from truefit.solvers.descent.rules import Rule, Stochastic
from truefit.solvers.descent.stochastic import Epochs
from truefit.solvers.descent.surface import Point, Surface
from truefit.solvers.solution import Solution, user_coefficients

# Within this share of the least cost, no coefficient is off by 10⁻⁶ √n of its standard error.
_AT_OPTIMUM = 1e-12


def descend(
    solver: Rule, measurement: Measurement, data: Dataset | None, ridge: np.ndarray | None = None
) -> Solution:
    """Minimise Σ w r² + Σ λⱼ βⱼ², with `ridge` holding λ for each slope in the units of `Centred.gram`."""
    problem = measurement.problem
    penalty = np.zeros(problem.columns.predictors)
    penalty[int(problem.columns.intercept) :] = 0 if ridge is None else ridge
    surface = Surface(problem, penalty)
    coordinates = choose_coordinates(solver, surface)
    point = starting_point(solver, coordinates, measurement.design.names)
    walker = _walker(solver, coordinates, point, measurement, data)

    least = surface.optimum.cost
    stops = solver.iterations is None or solver.tolerance is not None
    target = (solver.tolerance or solver.aim) * least + walker.floor if stops else -math.inf
    limit, taken = solver.iterations or walker.patience, 0
    gaps, path = [np.array([point.gap])], [surface.coefficients(point.residual)]
    is_plane = len(penalty) == len(coordinates.rows) == 2
    while taken < limit and (point.gap > target or taken == 0):
        leg = walker.advance(point, limit - taken, target)
        if is_plane:
            path.append(surface.coefficients(point.residual) + leg.moves @ coordinates.in_model)
        point, taken = leg.end, taken + len(leg.gaps)
        gaps.append(leg.gaps)

    converged = point.gap <= (solver.tolerance or solver.promise) * least + walker.floor
    progress = _progress(solver, surface, point, taken)
    if solver.iterations is None and not converged:
        raise ConvergenceError(f"No convergence. {progress} {_advice(solver, coordinates)}")
    arrived = point.gap <= _AT_OPTIMUM * least + walker.floor * (least == 0 or not solver.needs_rows)
    notes = [] if arrived else [progress]
    if coordinates.name == "decorrelated":
        notes.append("The columns are correlated, so the descent ran on decorrelated ones.")
    details = {
        "history": _in_user_units(surface, least + np.concatenate(gaps)),
        "minimum": float(_in_user_units(surface, least)),
        "iterations": taken,
        "converged": converged,
        "step": walker.step,
        "columns": coordinates.name,
        **(_contours(surface, np.vstack(path)) if is_plane else {}),
    }
    return _solution(solver, surface, point, arrived, tuple(notes), details)


def _walker(
    rule: Rule, coordinates: Coordinates, start: Point, measurement: Measurement, data: Dataset | None
) -> FullBatch | Epochs:
    if not isinstance(rule, Stochastic):
        return FullBatch(rule, coordinates, start)
    if data is None or isinstance(data.source, RemoteSource):
        raise OptionError(
            f"{type(rule).__name__} steps through the rows in turn, so it can neither update a model "
            'nor run on a cluster. Use solver="gd" or "momentum", which need only the cross-products.'
        )
    return Epochs(rule, coordinates, start, measurement, data)


def _in_user_units(surface: Surface, cost: Any) -> np.ndarray:
    with np.errstate(over="ignore", under="ignore"):
        return np.ldexp(cost, 2 * int(surface.problem.columns.exponents[-1]))


def _progress(rule: Rule, surface: Surface, point: Point, taken: int) -> str:
    least = surface.optimum.cost
    count = f"{taken:,} {'epoch' if rule.needs_rows else 'step'}{'s' * (taken != 1)}"
    excess = f"{100 * point.gap / least:.3g}% " if point.gap < 10 * least else ""
    return (
        f"After {count} the cost is {_in_user_units(surface, least + point.gap):.6g}, which is {excess}above "
        f"the optimum's {_in_user_units(surface, least):.6g}."
    )


def _advice(rule: Rule, coordinates: Coordinates) -> str:
    changes = ["use standardize=True"] * (not rule.standardize)
    chosen = ("step", "momentum", "schedule", "batch_size", "tolerance")
    changes += [f"leave out {name}" for name in chosen if getattr(rule, name, None) is not None]
    changes.append("fit exactly by leaving out the solver")
    cause = ""
    if coordinates.condition > 100:
        cause = (
            f"The {coordinates.name} columns have a condition number of {coordinates.condition:.2g} or "
            "more, so a step that is stable in one direction hardly moves in another. "
        )
    return f"{cause}Set iterations to accept a short run, or {', or '.join(changes)}."


def _contours(surface: Surface, path: np.ndarray) -> dict[str, np.ndarray]:
    """C(θ) = minimum + (θ - optimum)ᵀ curvature (θ - optimum) / 2, and the iterates on it."""
    columns = surface.problem.columns
    return {
        "iterates": columns.to_user_units(path),
        "optimum": columns.to_user_units(surface.coefficients(surface.optimum.residual))[0],
        "curvature": raw(surface).hessian,
    }


def _solution(
    rule: Rule, surface: Surface, end: Point, arrived: bool, notes: tuple[str, ...], details: dict[str, Any]
) -> Solution:
    optimum, size = surface.optimum, surface.basis_size
    coef = user_coefficients(surface.problem.columns, surface.coefficients(end.residual))
    model_df = None
    if penalised := bool(surface.ridge.any()):
        rss = max(float(surface.squares(end.residual)[0, 0].real), 0.0)
        # The trace of the hat matrix, tr((G + Λ)⁻¹ G) = rank - Σ λⱼ (G + Λ)⁻¹ⱼⱼ.
        model_df = len(optimum.orthonormal) - float(
            np.sum(optimum.orthonormal[:, size:].real ** 2 @ surface.ridge)
        )
    else:
        rss = 2 * surface.weight * (optimum.cost + (0.0 if arrived else end.gap))
        coef[:, ~optimum.kept] = np.nan
    classical = arrived and not penalised
    tss = None if classical else np.maximum(surface.squares(surface.centred[-1:])[0].real, 0)
    residual = end.residual[:, :size].copy()
    return Solution(rule.title, coef, residual, np.array([rss]), tss, classical, model_df, notes, details)

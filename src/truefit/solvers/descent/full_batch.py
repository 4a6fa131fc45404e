"""Gradient descent and momentum on the moments: a step costs the same however many rows there are."""

import math
from typing import NamedTuple

import numpy as np

from truefit.core.kernels.compiled import kernel
from truefit.errors import ConvergenceError
from truefit.solvers.descent.coordinates import Coordinates
from truefit.solvers.descent.rules import Momentum, Rule
from truefit.solvers.descent.surface import Point

_LEG_STEPS = 4096
# The gap is tracked by subtraction, so it is measured anew each time that it has fallen this far.
_LEG_FALL = 1e-4


class Leg(NamedTuple):
    """Some iterations from one point."""

    end: Point
    gaps: np.ndarray  # [iteration]
    moves: np.ndarray  # [iteration, coordinate]: from the leg's first point


@kernel
def heavy_ball(
    hessian: np.ndarray,
    first_gradient: np.ndarray,
    step: float,
    momentum: float,
    velocity: np.ndarray,
    first_gap: float,
    stop_gap: float,
    gaps: np.ndarray,
    moves: np.ndarray,
) -> int:
    """v ← β v - γ ∇C, θ ← θ + v; with β = 0 it is gradient descent. Returns the number of steps taken.

    C is quadratic, so after a move d from θ₀: ∇C = ∇C₀ + H d, and C = C₀ + d·(∇C₀ + ∇C)/2.
    """
    size = len(velocity)
    gradient, move = first_gradient.copy(), np.zeros(size)
    for t in range(len(gaps)):
        for j in range(size):
            velocity[j] = momentum * velocity[j] - step * gradient[j]
            move[j] += velocity[j]
            moves[t, j], gradient[j] = move[j], first_gradient[j]
        for j in range(size):
            column, distance = hessian[j], move[j]
            for k in range(size):
                gradient[k] += column[k] * distance
        gaps[t] = first_gap
        for j in range(size):
            gaps[t] += move[j] * (first_gradient[j] + gradient[j]) / 2
        if gaps[t] <= stop_gap:
            return t + 1
    return len(gaps)


def check_stable(step: float, coordinates: Coordinates, momentum: float = 0.0) -> None:
    """Along the steepest direction each step multiplies the error by 1 - γ λmax, so γ < 2/λmax.

    Momentum widens that to 2 (1 + β)/λmax.
    """
    limit = 2 * (1 + momentum) / coordinates.curvatures[1]
    if step >= limit:
        raise ConvergenceError(
            f"The step {step:g} diverges. The largest stable step on these {coordinates.name} columns is "
            f"just under {limit:.3g} ({'2 (1 + momentum)' if momentum else '2'}/λmax = {limit:.7g}). "
            "Use a smaller step, or leave it out to have it chosen."
        )


class FullBatch:
    def __init__(self, rule: Rule, coordinates: Coordinates, start: Point) -> None:
        least, greatest = coordinates.curvatures
        self.coordinates, self.step = coordinates, rule.step or 1 / greatest
        self.momentum = 0.0
        if isinstance(rule, Momentum):
            critical = max(1 - math.sqrt(self.step * least), 0) ** 2
            self.momentum = critical if rule.momentum is None else rule.momentum
        check_stable(self.step, coordinates, self.momentum)
        self.velocity = np.zeros(len(coordinates.rows))
        # The most steps of a run to convergence.
        self.patience = min(1_000_000, max(20_000, 4_000_000_000 // (len(self.velocity) + 1) ** 2))
        # A gap that is nothing, even for a perfect fit: far below float64's rounding of the data.
        self.floor = coordinates.surface.rounding_cost(1e-19) or 1e-38 * start.gap

    def advance(self, point: Point, most: int, target: float) -> Leg:
        """Up to `most` steps, but none after the gap reaches `target`."""
        count, coordinates = min(most, _LEG_STEPS), self.coordinates
        gaps, moves = np.empty(count), np.empty((count, len(self.velocity)))
        stop = max(target, _LEG_FALL * point.gap if point.gap > self.floor else -math.inf)
        rule = (self.step, self.momentum, self.velocity)
        count = heavy_ball(
            coordinates.hessian, coordinates.gradient(point), *rule, point.gap, stop, gaps, moves
        )
        end = coordinates.moved(point, moves[count - 1])
        gaps[count - 1] = end.gap
        return Leg(end, np.maximum(gaps[:count], 0), moves[:count])

"""SGD and Adam: an epoch at a time over shuffled rows, with the exact cost after each from the moments."""

import math

import numpy as np

from truefit.engine.dataset import Dataset
from truefit.engine.measurement import Measurement
from truefit.errors import ConvergenceError
from truefit.solvers.descent import updates
from truefit.solvers.descent.coordinates import Coordinates
from truefit.solvers.descent.full_batch import Leg, check_stable
from truefit.solvers.descent.rows import Rows, padded
from truefit.solvers.descent.rules import Adam, Stochastic
from truefit.solvers.descent.surface import Point
from truefit.solvers.descent.updates import MASK, MEAN, MOVE, PULL, RIDGE, SQUARE

_ADAM_STEPS = 64  # in an epoch, by default
_DECAY_POWERS = {"adaptive": 0.0, "constant": 0.0, "sqrt": 0.5, "inverse": 1.0}
_GROWTH = 1.25  # of an adaptive step, after an epoch that lowered the cost
_RESTART = 1e-2  # of the gap at which Adam last started
_BLOWN_UP = 100  # times the first cost


class Epochs:
    def __init__(
        self,
        rule: Stochastic,
        coordinates: Coordinates,
        start: Point,
        measurement: Measurement,
        data: Dataset,
    ) -> None:
        surface, size = coordinates.surface, len(coordinates.rows)
        self.rule, self.coordinates, self.first_gap = rule, coordinates, start.gap
        self.count = count = measurement.moments.tally.used
        self.schedule = rule.schedule or ("constant" if rule.step and rule.iterations else "adaptive")
        self.adam = np.empty(0)
        if isinstance(rule, Adam):
            self.adam = np.array([rule.beta1, rule.beta2, rule.epsilon * coordinates.unit])
        elif rule.step:
            check_stable(rule.step, coordinates)
        self.batch_size = min(rule.batch_size or (-(-count // _ADAM_STEPS) if len(self.adam) else 1), count)
        generator = np.random.default_rng([rule.seed, 1]) if rule.shuffle else None
        self.rows = Rows(data, measurement, padded(size), generator)

        self.state, self.counts = np.zeros((updates.STATE_ROWS, padded(size))), np.zeros(2, np.int64)
        self.pull = coordinates.in_model * surface.ridge / surface.weight
        ridge = self.pull @ coordinates.in_model.T
        self.state[MASK, :size], self.state[RIDGE, :size] = 1, ridge.diagonal()
        # On decorrelated columns the penalty has cross terms too. They are brought up to date each epoch.
        self.stale = float(np.abs(ridge - np.diag(ridge.diagonal())).sum(axis=1).max(initial=0))

        self.epoch, self.damping, self.longest = 0, 1.0, 0.0
        self.patience = min(10_000, max(2_000, 500_000_000 // (count * (size + 1))))
        # Rows are rounded to float64, which no step can see beyond.
        self.floor = surface.rounding_cost(4e-16) or 1e-31 * start.gap
        self.step = self.current_step = rule.step or self._chosen_step(start.gap)
        self.chosen_at = start.gap

    def _choose_again(self, gap: float) -> None:
        if not len(self.adam):
            self.current_step = self._chosen_step(gap)
        elif self.coordinates.surface.optimum.cost + self.floor < gap < _RESTART * self.chosen_at:
            # Adam scales its steps by gradients that were far larger than they are now, so it starts afresh.
            self.state[SQUARE], self.counts[1], self.damping = 0, 0, 1.0
            self.current_step, self.chosen_at = self._chosen_step(gap), gap
            self.adam[2] *= math.sqrt(_RESTART)

    def _chosen_step(self, gap: float) -> float:
        """For SGD, the γ that minimises the gap expected after n rows: gap exp(-2 n γ λmin) + γ C* tr(H)/2.

        Adam's steps are about γ long, so its γ is a share of the distance to go.
        """
        coordinates, count = self.coordinates, self.count
        least, greatest = coordinates.curvatures
        if len(self.adam):
            share = min(4 * self.batch_size / count, 0.25)
            return (
                share * math.sqrt(2 * gap / max(greatest * len(coordinates.rows), 1e-300)) / coordinates.unit
            )
        trace = max(float(np.trace(coordinates.hessian)), greatest)
        noise = max(coordinates.surface.optimum.cost + self.floor, 1e-300)
        best = math.log(max(4 * count * least / trace * gap / noise, math.e)) / (2 * count * least)
        if self.stale:
            best = min(best, 1 / (count * self.stale))
        return min(self.batch_size * best, 1 / (greatest + trace / self.batch_size))

    def advance(self, point: Point, _most: int, _target: float) -> Leg:
        """One epoch."""
        rule, adaptive = self.rule, self.schedule == "adaptive"
        self.epoch += 1
        if adaptive and not rule.step:
            self._choose_again(point.gap)
        step = self.current_step * self.damping / self.epoch ** _DECAY_POWERS[self.schedule]
        squares, steps = self.state[SQUARE].copy(), self.counts[1]
        move = self._run(point, step * self.coordinates.unit if len(self.adam) else step)
        end = self.coordinates.moved(point, move)
        if rule.step or not adaptive:
            self._check_bounded(end, step)
        if adaptive and end.gap < point.gap:
            self.damping = min(self.damping * _GROWTH, 1e30 if len(self.adam) and not rule.step else 1)
        elif adaptive:
            if end.gap > _BLOWN_UP * (point.gap + self.coordinates.surface.optimum.cost):
                self.state[SQUARE], self.counts[1] = squares, steps  # Adam would remember it for long
            end, move, self.damping = point, np.zeros_like(move), self.damping / 2
        return Leg(end, np.array([end.gap]), move[None])

    def _run(self, point: Point, step: float) -> np.ndarray:
        """The move that one pass over the rows makes."""
        coordinates, state, counts, adam = self.coordinates, self.state, self.counts, self.adam
        surface, size = coordinates.surface, len(coordinates.rows)
        weights = np.zeros((surface.basis_size, state.shape[1]))
        weights[:, :size] = coordinates.rows[:, : surface.basis_size].real.T * coordinates.scales
        weights[:, -1] = point.residual[0, : surface.basis_size].real
        state[MOVE], state[PULL, :size] = 0, self.pull @ surface.coefficients(point.residual)[0]

        adaptive = self.schedule == "adaptive"
        overall = coordinates.gradient(point) if adaptive and self.rows.held is None else None

        def visitor(rows: np.ndarray, order: np.ndarray) -> None:
            if overall is not None and len(order):
                # A stream cannot be shuffled as a whole, and a window of a sorted one pulls its own way.
                # So its mean gradient at the epoch's start is swapped for that of all the rows.
                used = rows[order]
                state[PULL, :size] = overall + np.einsum("i,ij", used[:, -1], used[:, :size]) / len(order)
            if self.batch_size == 1 and not len(adam):
                longest = updates.row_steps(rows, order, state, step, math.inf if self.rule.step else 1.0)
            else:
                longest = updates.batch_steps(rows, order, state, counts, step, self.batch_size, adam)
            self.longest = max(self.longest, longest)

        self.rows.visit(weights * math.sqrt(self.count / surface.weight), visitor)
        # An adaptive epoch is judged on its own, so each row must count alike, and in full, by its end.
        if counts[0]:
            updates.batch_step(state, counts, step, self.batch_size if adaptive else int(counts[0]), adam)
        if adaptive and len(adam):
            (beta1, beta2, epsilon), t = adam, max(counts[1], 1)
            with np.errstate(all="ignore"):
                spread = np.sqrt(state[SQUARE] / (1 - beta2**t)) + epsilon
                state[MOVE] -= step * beta1 / (1 - beta1) * state[MEAN] / (1 - beta1**t) / spread
            state[MEAN] = 0
        return state[MOVE, :size].copy()

    def _check_bounded(self, end: Point, step: float) -> None:
        if len(self.adam):
            if end.gap == math.inf:
                raise ConvergenceError(f"Adam overflows with the step {step:g}. Use a smaller one.")
            return
        safe = 2 / (self.longest + self.state[RIDGE].max() or 1.0)
        first_cost = self.first_gap + self.coordinates.surface.optimum.cost + self.floor
        if end.gap == math.inf or (step > safe and end.gap > _BLOWN_UP * first_cost):
            raise ConvergenceError(
                f"The step {step:g} diverges in epoch {self.epoch}. The largest step that is stable for "
                f"every row of these {self.coordinates.name} columns is {safe:.3g} (2/max ‖x‖²). Use a "
                "smaller step or a larger batch_size, or leave out step and schedule to have them chosen."
            )

"""`Training`: scikit-learn's learning rates and stopping rules, over the loop that needs only rows."""

import copy
import math
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from truefit.errors import ConvergenceError, DataError
from truefit.sklearn.validation import Rows
from truefit.solvers.descent.online import LOSSES, RATES, Iterate, Online, Scaling, Steps
from truefit.solvers.descent.spread import Spread
from truefit.sources.arrays import is_sparse

_LAZY_COLUMNS = 200  # from here on, a step touches only a sparse row's own columns
_BLOWN_UP = 1e4  # times the squared error at the start


def _with_powers(x: Any, degree: int) -> Any:
    """x in float64, with each column followed by its powers; a sparse x in canonical form."""
    x = x.astype(np.float64, copy=False)
    if not is_sparse(x):
        return x if degree == 1 else (x[:, :, None] ** np.arange(1, degree + 1)).reshape(len(x), -1)
    if not x.has_canonical_format:
        x = x.copy()
        x.sum_duplicates()
    if degree == 1:
        return x
    values = x.data[:, None] ** np.arange(1, degree + 1)
    indices, indptr = x.indices[:, None] * np.int64(degree) + np.arange(degree), x.indptr * np.int64(degree)
    return type(x)((values.ravel(), indices.ravel(), indptr), (x.shape[0], x.shape[1] * degree))


class _Run:
    """The rows of one call, split for early stopping, and the settings of `model` in the loop's terms."""

    def __init__(self, model: Any, rows: Rows) -> None:
        self.model = model
        self.x, self.y = _with_powers(rows.x, model.degree), rows.y.astype(np.float64, copy=False)
        self.weights = np.ones(len(self.y)) if rows.weights is None else rows.weights.astype(np.float64)
        if model.early_stopping:
            from sklearn.model_selection import ShuffleSplit

            state = 0 if model.random_state is None else model.random_state
            splitter = ShuffleSplit(1, test_size=model.validation_fraction, random_state=state)
            train, test = map(np.sort, next(splitter.split(self.y)))
            self.held_out = (self.x[test], self.y[test], self.weights[test])
            self.x, self.y, self.weights = self.x[train], self.y[train], self.weights[train]
            if not (self.held_out[2].any() and self.weights.any()):
                raise DataError(
                    "The sample weights for the validation set, or for the rest, are all zero. Use a "
                    "different random_state or validation_fraction."
                )
        self.seed = model._seed()  # after the split, which must get a RandomState's first draws
        self.lazy = is_sparse(self.x) and self.x.shape[1] > _LAZY_COLUMNS and not model.average

    def steps(self) -> Steps:
        model = self.model
        rate, delay, power = model.eta0, 0.0, model.power_t * (model.learning_rate == "invscaling")
        if model.learning_rate == "optimal":  # Bottou's: 1/(alpha (t + t₀)), starting at alpha^(-1/4)
            rate, delay, power = 1 / model.alpha, model.alpha**-0.75 - 1, 1.0
        kind = RATES.index(model.learning_rate) if model.learning_rate in RATES else 0
        l1, l2 = model._strengths
        loss, schedule = (LOSSES.index(model.loss), float(model.epsilon)), (float(rate), delay, float(power))
        return Steps(*loss, kind, *schedule, l2, l1, float(model.average), bool(model._chooses_steps))

    def scaling(self, columns: Spread, response: Spread) -> Scaling:
        """That of standardised columns and response, for weights of mean 1."""
        model, size = self.model, self.x.shape[1]
        centres = columns.mean * (model.fit_intercept and not self.lazy)
        squares = columns.largest**2 if self.lazy else columns.variance + (columns.mean - centres) ** 2
        # A loss whose slope is bounded needs steps in proportion to the response.
        bound = {"huber": model.epsilon, "epsilon_insensitive": 1.0}.get(model.loss)
        gain = (math.sqrt(response.variance[0]) or 1.0) / bound if bound else 1.0
        gain = max(gain, 1.0) if model.loss == "huber" else gain
        # The first step, 0.01, should take a typical row at most half way to its target.
        if self.lazy:
            shares = (columns.variance + columns.mean**2)[squares > 0] / squares[squares > 0]
            gain *= 50 / (1 + shares.sum())
        else:
            gain *= min(1, 50 / size)
        gain *= columns.rows / columns.weight
        gains = np.divide(gain, squares + gain * model._strengths[1], np.zeros(size), where=squares > 0)
        return Scaling(centres, gains, gain * bool(model.fit_intercept), self.lazy)

    def order(self, t: float) -> np.ndarray:
        if not self.model.shuffle:
            return np.arange(len(self.y))
        return np.random.default_rng([self.seed, int(t)]).permutation(len(self.y))

    def squared_error(self, beta: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            return float(self.weights @ (self.x @ beta[:-1] + beta[-1] - self.y) ** 2)

    def held_out_r2(self, beta: np.ndarray) -> float:
        x, y, weights = self.held_out
        total = weights @ (y - np.average(y, weights=weights)) ** 2
        with np.errstate(all="ignore"):
            return float(1 - weights @ (x @ beta[:-1] + beta[-1] - y) ** 2 / (total or 1.0))


class Training:
    """The state that lasts from one `partial_fit` to the next. It holds no rows."""

    def __init__(self, t: float = 1.0) -> None:
        self.iterate = Iterate(np.empty(0), np.empty(0), t)
        self.spreads: list[Spread] = []  # of the columns and of the response, over all rows so far

    def copy(self) -> "Training":
        return copy.deepcopy(self)

    def result(self, average: float) -> np.ndarray:
        """The slopes, then the intercept."""
        return self.iterate.mean if 0 < average <= self.iterate.t - 1 else self.iterate.current

    def fit(self, model: Any, rows: Rows, start: np.ndarray | None) -> tuple[int, bool]:
        """Returns the number of epochs, and whether the stopping rule ended them."""
        run = _Run(model, rows)
        loop, steps, ceiling = self._begin(run, start)
        # With chosen steps, `tol` is relative, and a plateau is met with shorter steps twice.
        shortest = model.eta0 / 24 if steps.guard else 1e-6 if model.learning_rate == "adaptive" else math.inf
        first, best, stalled, epoch, converged = 0.0, math.inf, 0, 0, False
        while epoch < model.max_iter and not converged:
            epoch += 1
            cost = self._epoch(run, loop, steps, epoch)
            cost = -run.held_out_r2(self.iterate.current) if model.early_stopping else cost
            if model.tol is None:
                continue
            first = cost if epoch == 1 else first
            relative = steps.guard and not model.early_stopping
            margin = model.tol * max(cost, 1e-6 * first) if relative else model.tol
            stalled, best = stalled + 1 if cost >= best - margin else 0, min(best, cost)
            if stalled >= model.n_iter_no_change:
                converged = steps.rate <= shortest
                steps, stalled = steps._replace(rate=steps.rate / 5), 0
        if not run.squared_error(self.result(model.average)) <= ceiling:
            raise ConvergenceError(_diverged(model))
        return epoch, converged

    def partial_fit(self, model: Any, rows: Rows, start: np.ndarray | None) -> None:
        run = _Run(model, rows)
        loop, steps, ceiling = self._begin(run, start)
        self._epoch(run, loop, steps, 1)
        # Only a warning: a falling learning rate may yet recover.
        if not run.squared_error(self.iterate.current) <= ceiling:
            warnings.warn(_diverged(model), ConvergenceWarning, stacklevel=3)

    def _begin(self, run: _Run, start: np.ndarray | None) -> tuple[Online, Steps, float]:
        """The loop, its steps, and a squared error past which it has blown up."""
        model, at, size, steps = run.model, self.iterate, run.x.shape[1], run.steps()
        scaling = Scaling(np.zeros(size), np.ones(size), float(model.fit_intercept), run.lazy)
        origin = np.zeros(size + 1)
        if steps.guard:
            spreads = [Spread.of(run.x, run.weights), Spread.of(run.y[:, None], run.weights)]
            self.spreads = list(map(Spread.merge, self.spreads, spreads)) or spreads
            scaling = run.scaling(*self.spreads)
            origin[-1] = self.spreads[1].mean[0]
        # While averaging, `start` is the mean, and the run goes on from its own last iterate.
        if len(at.mean) == 0 or not model.average:
            at.current, at.mean = origin if start is None else start, np.zeros(size + 1)
        at.current[-1] *= bool(model.fit_intercept)
        ceiling = _BLOWN_UP * (run.squared_error(at.current) + run.squared_error(np.zeros(size + 1)))
        bounded = steps.guard or model.loss in ("huber", "epsilon_insensitive")
        return Online(run.x, run.y, run.weights, scaling, at), steps, math.inf if bounded else ceiling

    def _epoch(self, run: _Run, loop: Online, steps: Steps, epoch: int) -> float:
        cost = loop.epoch(steps, run.order(self.iterate.t))
        if not np.isfinite(self.iterate.current).all():
            raise ConvergenceError(_diverged(run.model))
        if run.model.verbose:
            print(f"-- Epoch {epoch}\nObjective: {cost:.6g}")
        return cost


def _diverged(model: Any) -> str:
    return (
        f"The descent diverged: the steps of learning_rate={model.learning_rate!r} with eta0={model.eta0:g} "
        "are too long for these columns. Leave learning_rate, eta0 and power_t at their defaults to have "
        "the steps chosen, or scale the columns."
    )

"""A model of one column x as a curve, over the stretch where it only rises or only falls."""

from collections.abc import Callable
from typing import Any

import numpy as np

from truefit.errors import DataError, FormulaError
from truefit.formula.batch import MICROSECONDS_PER_DAY, Batch
from truefit.formula.encoding import values_of
from truefit.formula.expressions import LEARNED, Expression, evaluate
from truefit.formula.spec import Spec
from truefit.inference.estimate import Estimate
from truefit.inference.intervals import fit_errors

_WITHIN = np.linspace(0, 1, 513)
_BEYOND = np.geomspace(1e-3, 1e9, 400)  # in widths of the fitted range

_INVERSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda v: 10**v,
    "log1p": np.expm1,
    "exp": np.log,
    "sqrt": lambda v: np.where(v < 0, np.nan, v * v),
    "negate": np.negative,
    "keep": np.positive,
    "I": np.positive,
}
# From v = x op c to x, and from v = c op x to x.
_BINARY_INVERSES: dict[str, tuple[Callable[[Any, Any], Any], ...]] = {
    "+": (np.subtract, np.subtract),
    "-": (np.add, lambda v, c: c - v),
    "*": (np.divide, np.divide),
    "/": (np.multiply, lambda v, c: c / v),
    "**": (
        lambda v, c: np.abs(v) ** (1 / c) * np.where(v >= 0, 1, -1 if c % 2 == 1 else np.nan),
        lambda v, c: np.log(v) / np.log(c),
    ),
}


def _undo(expression: Expression, values: np.ndarray, spec: Spec) -> np.ndarray | None:
    """The column's values at which an expression has `values`; None if it has no inverse."""
    op, arguments = expression.op, expression.arguments
    if op == "column":
        return values
    if op in LEARNED:
        mean, divisor = spec.recipe.learned[spec.buried.index(expression)]
        return _undo(arguments[0], values * divisor + mean, spec)
    if op in _INVERSES:
        return _undo(arguments[0], _INVERSES[op](values), spec)
    if op not in _BINARY_INVERSES or len(expression.columns()) != 1:
        return None
    side = 0 if arguments[0].columns() else 1
    constant = evaluate(arguments[1 - side], np.asarray, {})
    return _undo(arguments[side], _BINARY_INVERSES[op][side](values, constant), spec)


class Curve:
    """Its parameter v is a variable of the model, such as log(x), since a fit keeps only their ranges."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate, spec = estimate, estimate.design.spec
        if len(spec.predictor_fields) != 1 or spec.factors:
            raise FormulaError(
                "Inverse prediction needs a model of one numeric column, such as 'y ~ x' with any degree or "
                "'y ~ log(x)'. Fit a curve for each group or setting."
            )
        (self.field,) = spec.predictor_fields
        self.unit = MICROSECONDS_PER_DAY if self.field[1] == "time" else 1
        ranges = dict(zip(spec.predictors, estimate.measurement.moments.tally.ranges.T[1:], strict=False))
        with np.errstate(all="ignore"):
            usable = [variable for variable in ranges if _undo(variable, ranges[variable], spec) is not None]
        if not usable:
            raise FormulaError(
                f"{spec.predictors[0].text} has no inverse. Compute it as a column, and fit that."
            )
        self.variable = min(usable, key=lambda variable: variable.op != "column")
        self.low, self.high = ranges[self.variable]
        self.width = (self.high - self.low) or abs(self.low)
        self._trace()

    def _trace(self) -> None:
        """Tabulate the curve over the fitted range, and onwards for as long as it keeps its direction."""
        within = np.unique(self.low + (self.high - self.low) * _WITHIN)
        grid = np.concatenate(
            [self.low - self.width * _BEYOND[::-1], within, self.high + self.width * _BEYOND]
        )
        start, end = len(_BEYOND), len(_BEYOND) + len(within) - 1
        (fit, errors), x = self.at(grid), self.to_x(grid)
        after = max(end, start + 1)
        self.sign, self.direction = (1 if values[after] > values[start] else -1 for values in (fit, x))
        with np.errstate(all="ignore"):
            rounding = 1e-15 * np.abs(fit[start:after]).max()
            onwards = (self.sign * np.diff(fit) >= -rounding) & (self.direction * np.diff(x) >= 0)
        if not onwards[start:after].all() or fit[after] == fit[start]:
            rising = np.diff(fit[start : after + 1]) > 0
            turn = self.for_user(x[start + np.argmax(rising != rising[0])])
            place = f"turns near {self.field[0]} = {turn if self.unit > 1 else format(turn, '.6g')}"
            raise DataError(
                f"The curve {place if np.ptp(fit[start : after + 1]) else 'is flat'}, so one y does not give "
                "one x. Lower the degree, or fit only the rows where the response keeps rising or falling."
            )
        breaks = np.flatnonzero(~onwards)
        kept = slice(
            breaks[breaks < start].max(initial=-1) + 1, breaks[breaks >= end].min(initial=len(grid)) + 1
        )
        self.grid, self.fit, self.errors = grid[kept], fit[kept], errors[kept]
        # Far from the data a polynomial's band holds every y; a straight line's means something anywhere.
        self.trusted = self.covers(self.grid) | (self.estimate.rank <= 2)

    def covers(self, v: np.ndarray) -> np.ndarray:
        return (self.low - 1e-12 * self.width <= v) & (v <= self.high + 1e-12 * self.width)

    def to_x(self, v: np.ndarray) -> np.ndarray:
        """x as a batch holds it; NaN where there is none."""
        with np.errstate(all="ignore"):
            x = np.array(_undo(self.variable, v, self.estimate.design.spec), np.float64)
            return np.where(np.isfinite(x), x, np.nan) * (1 if self.variable.op == "column" else self.unit)

    def for_user(self, x: np.ndarray) -> np.ndarray:
        if self.unit == 1:
            return x
        return np.where(np.abs(x) < 2.5e17, np.round(x), -(2.0**63)).astype(np.int64).view("datetime64[us]")

    def at(self, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fitted value and its standard error; NaN where a variable is undefined."""
        x, spec = self.to_x(v).ravel(), self.estimate.design.spec
        batch = Batch({self.field: x}, len(x), np.asarray)
        for variable in spec.predictors:
            x[np.isinf(values_of(variable, batch, spec))] = np.nan
        fit, errors = self.estimate.predict_batch(batch), fit_errors(self.estimate, batch)
        return fit.reshape(v.shape), errors.reshape(v.shape)

    def slope(self, v: np.ndarray) -> np.ndarray:
        """df/dx by a central difference, one-sided at the edge of the domain."""
        step = np.maximum(1e-5 * self.width, 4 * np.spacing(np.abs(v)))
        ends = np.array([v - step, v + step])
        ends = np.where(np.isnan(self.at(ends)[0]), v, ends)
        return np.diff(self.at(ends)[0], axis=0)[0] / np.diff(self.to_x(ends), axis=0)[0]

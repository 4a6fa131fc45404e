"""The columns that a descent sees: raw, standardised or decorrelated."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truefit.core.threads import single_threaded_blas
from truefit.errors import ConvergenceError, OptionError, listing
from truefit.solvers.descent.rules import Rule
from truefit.solvers.descent.surface import Point, Surface, minus


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Column j is the vector scales[j] rows[j]. A move is a change in the coefficients of these columns."""

    name: str
    surface: Surface
    rows: np.ndarray
    scales: np.ndarray
    hessian: np.ndarray  # H = XᵀWX / Σw for these columns, plus any penalty
    unit: float  # a coefficient of 1, as the user means it, in the units of the scaled response

    @cached_property
    def curvatures(self) -> tuple[float, float]:
        """λmin and λmax of H. Below the rounding of λmax, λmin is unknown."""
        with single_threaded_blas():  # the same step, to the last bit, on any number of threads
            values = np.linalg.eigvalsh(self.hessian) if len(self.hessian) else np.ones(1)
        return float(max(values[0], values[-1] * 1e-16)), float(values[-1])

    @property
    def condition(self) -> float:
        return self.curvatures[1] / self.curvatures[0]

    @cached_property
    def in_model(self) -> np.ndarray:
        """[coordinate, model column]: a move times this is the change in θ."""
        return self.rows[:, self.surface.basis_size :].real * self.scales[:, None]

    def gradient(self, point: Point) -> np.ndarray:
        return self.surface.gradient(point.residual, self.rows) * self.scales

    def moved(self, point: Point, move: np.ndarray) -> Point:
        with np.errstate(all="ignore"):
            return self.surface.point(minus(point.residual, move * self.scales, self.rows))


def raw(surface: Surface) -> Coordinates:
    """The user's own columns, as in the textbook."""
    kept, exponents = surface.optimum.kept, surface.problem.columns.exponents
    rows = surface.columns[:-1][kept]
    with np.errstate(all="ignore"):
        scales = np.ldexp(1.0, exponents[:-1][kept])
        hessian = surface.products(rows).real / surface.weight * np.outer(scales, scales)
    return Coordinates("raw", surface, rows, scales, hessian, math.ldexp(1.0, -int(exponents[-1])))


def standardised(surface: Surface) -> Coordinates:
    """(x - mean) / standard deviation; without an intercept, x / root mean square. H has a unit diagonal."""
    kept, products = surface.optimum.kept, surface.centred_products.real / surface.weight
    hessian = products[:-1, :-1][np.ix_(kept, kept)]
    scales = 1 / np.sqrt(hessian.diagonal())
    unit = math.sqrt(max(products[-1, -1], 0)) or 1.0
    rows = surface.centred[:-1][kept]
    return Coordinates("standardised", surface, rows, scales, hessian * np.outer(scales, scales), unit)


def decorrelated(surface: Surface, unit: float) -> Coordinates:
    """Each column less what those before it explain, then scaled. H is the identity."""
    rows = surface.optimum.orthonormal
    scales = np.full(len(rows), math.sqrt(surface.weight))
    return Coordinates("decorrelated", surface, rows, scales, np.eye(len(rows)), unit)


def choose_coordinates(rule: Rule, surface: Surface) -> Coordinates:
    """What the user asked for; but with no step given, decorrelate where standardising is not enough."""
    if not rule.standardize:
        found = raw(surface)
        if not (np.isfinite(found.hessian).all() and (found.hessian.diagonal() > 1e-300).all()):
            raise ConvergenceError(
                "The curvature of the raw columns is beyond the range of float64. Use standardize=True."
            )
        return found
    found = standardised(surface)
    size = max(len(found.rows), 1)
    # A full-batch run takes about 20 κ steps of size² work; a stochastic one needs many rows per κ size.
    # Decorrelating costs a stochastic run size² a row, so with many columns it bears more.
    rows = surface.problem.moments.tally.used
    bearable = max(rows / (500 * size), min(size / 20, 10)) if rule.needs_rows else 1e8 / size**2
    if rule.step is not None or (
        np.isfinite(found.hessian).all() and found.condition <= min(max(bearable, 2), 1000)
    ):
        return found
    return decorrelated(surface, found.unit)


def starting_point(rule: Rule, coordinates: Coordinates, names: tuple[str, ...]) -> Point:
    surface = coordinates.surface
    if rule.start == "zeros":
        return surface.point(surface.columns[-1:])
    if rule.start is None or rule.start == "random":
        origin = surface.point((surface.centred if rule.standardize else surface.columns)[-1:])
        if rule.start is None:
            return origin
        draws = np.random.default_rng(rule.seed).standard_normal(len(coordinates.rows))
        return coordinates.moved(origin, draws * coordinates.unit)
    if len(rule.start) != len(names):
        raise OptionError(
            f"start has {len(rule.start)} values, but the model has {len(names)} terms: {listing(names)}."
        )
    exponents = surface.problem.columns.exponents
    with np.errstate(all="ignore"):
        scaled = np.ldexp(np.where(surface.optimum.kept, rule.start, 0.0), exponents[:-1] - exponents[-1])
    point = surface.point(minus(surface.columns[-1:], scaled, surface.columns[:-1]))
    if point.gap == math.inf:
        raise OptionError("The cost at start is not a finite number. Give moderate values, with no NaN.")
    return point

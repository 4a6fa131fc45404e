"""`Problem`: a model's columns over the `Moments` of some rows. It is what every solver takes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truefit.core.block import Layout
from truefit.core.factorisation import Factorisation, factorise
from truefit.core.kernels.expansion import rounding_noise, scatter, unscale
from truefit.core.kernels.linalg import combine_rows, eliminate, multiply
from truefit.core.moments import Moments
from truefit.errors import DataError


@dataclass(frozen=True, eq=False)
class Columns:
    """The model's columns, then its responses, in the basis: column j = 2^exponents[j] Σₖ T[j, k] zₖ.

    Solvers work with the "scaled" columns T z, so that no choice of units can overflow.
    """

    layout: Layout
    places: np.ndarray  # [entry, (j, k)]
    entries: np.ndarray  # T[j, k], double-double; entries at one place add up
    exponents: np.ndarray
    predictors: int  # how many columns are not responses, counting the intercept
    intercept: bool  # if so, it is column 0

    def dense(self) -> np.ndarray:
        """T, as a new matrix."""
        return scatter(self.places, self.entries, len(self.exponents), len(self.layout.tile_columns))

    def responses(self) -> np.ndarray:
        """The rows of T that are responses."""
        chosen = self.places[:, 0] >= self.predictors
        places, count = self.places[chosen] - (self.predictors, 0), len(self.exponents) - self.predictors
        return scatter(places, self.entries[chosen], count, len(self.layout.tile_columns))

    def to_user_units(self, scaled: np.ndarray, checked: bool = False) -> np.ndarray:
        """Coefficients [response, column] of the scaled columns, in the user's units."""
        coef = np.array(scaled, np.float64, order="C", ndmin=2)
        if not unscale(coef, self.exponents) and checked:
            raise DataError(
                "A coefficient is too large or too small for float64 in these units. Rescale the columns, or "
                "use scale() or poly() in the formula."
            )
        return coef


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise Σ w (y - Xβ)², where X and y are `columns` and the rows are summed up in `moments`."""

    columns: Columns
    moments: Moments

    @cached_property
    def factorisation(self) -> Factorisation:
        columns, gram, tally = self.columns, self.moments.gram, self.moments.tally
        working = columns.dense()
        mixing = eliminate(working, columns.predictors)
        layout = columns.layout
        noise = rounding_noise(
            gram, tally.units, tally.rounding, layout.products, layout.tile_columns, working
        )
        return factorise(gram, working, mixing, noise, columns.predictors)

    @cached_property
    def effects(self) -> np.ndarray:
        """Qᵀy, [response, column], scaled. Squared, it is what each column explains beyond those before it.

        It is 0 for the intercept and for aliased columns.
        """
        responses, factorisation = self.columns.responses(), self.factorisation
        if self.columns.intercept:
            responses[:, 0] = 0  # the offset belongs to the intercept
        projected = combine_rows(responses, self.moments.gram)
        orthonormal = factorisation.in_basis[: self.columns.predictors]
        effects = multiply(orthonormal, projected, True).real.T * ~factorisation.aliased
        effects[:, : int(self.columns.intercept)] = 0
        return effects

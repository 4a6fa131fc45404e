"""`Design`: a spec with its factors' levels. It names the model's columns and writes them in the basis."""

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from truefit.core.kernels.expansion import Expansion, expand
from truefit.core.kernels.linalg import multiply, orthogonalise
from truefit.core.moments import Moments
from truefit.core.problem import Columns
from truefit.errors import DataError
from truefit.formula.basis import Basis, Monomial, check_size
from truefit.formula.contrasts import Coding, codings
from truefit.formula.levels import Levels
from truefit.formula.parts import Factor, Feature, Product
from truefit.formula.spec import Spec, multiply_all

INTERCEPT = "Intercept"


class Column(NamedTuple):
    """A numeric product, times the indicator of a cell."""

    name: str
    term: str
    product: Product
    cell: tuple[tuple[int, int], ...] = ()  # sorted (factor, level) pairs


class Design:
    def __init__(self, spec: Spec, levels: tuple[Levels, ...] = ()) -> None:
        self.spec, self.levels = spec, levels
        self.tile_column = {variable: index for index, variable in enumerate(spec.variables, 1)}
        self._codings = list(codings(spec))
        needed = [(self._monomial(response), ()) for response in spec.responses]
        self.basis = Basis(
            len(spec.variables),
            [*needed, *self._needed()],
            [max(len(each), 1) for each in levels],
            len(self.sparse_names),
        )

    def __reduce__(self) -> tuple[object, ...]:
        return design_of, (self.spec, self.levels)

    @property
    def sparse_names(self) -> tuple[str, ...]:
        return self.spec.recipe.others if self.spec.recipe.sparse else ()

    @cached_property
    def columns(self) -> list[Column]:
        """The model's columns, but for those of a sparse matrix."""
        found = [Column(INTERCEPT, INTERCEPT, Product("", ()))] if self.spec.intercept else []
        for term, coding in self._codings:
            found += self._coded_columns(term.name, coding)
        return found

    @cached_property
    def names(self) -> tuple[str, ...]:
        names = [*(column.name for column in self.columns), *self.sparse_names]
        if self.spec.intercept and INTERCEPT in names[1:]:
            names[names.index(INTERCEPT, 1)] = f"`{INTERCEPT}`"  # a column of the user's
        return tuple(names)

    @cached_property
    def terms(self) -> dict[str, list[int]]:
        """The columns of each term, without the intercept."""
        owners = [*(column.term for column in self.columns), *self.sparse_names]
        found: dict[str, list[int]] = {}
        for index in range(int(self.spec.intercept), len(owners)):
            found.setdefault(owners[index], []).append(index)
        return found

    def _monomial(self, numeric: Product) -> Monomial:
        return tuple(sorted(self.tile_column[f.variable] for f in numeric.features for _ in range(f.degree)))

    def _needed(self) -> Iterator[tuple[Monomial, tuple[int, ...]]]:
        for term in self.spec.terms:
            factors = sorted(self.spec.factors.index(p) for p in term.parts if isinstance(p, Factor))
            highest = multiply_all(p.columns[-1] for p in term.parts if not isinstance(p, Factor))
            yield self._monomial(highest), tuple(factors)

    def _coded_columns(self, term: str, coding: Coding) -> Iterator[Column]:
        choices: list[list[tuple[str, Product | None, tuple[int, int] | None]]] = []
        for part, reduced in coding:
            if isinstance(part, Factor):
                index, mark = self.spec.factors.index(part), "T." * reduced
                levels = self.levels[index]
                kept = [at for at in levels.listed(part) if at or not reduced]
                choices.append(
                    [(f"{part.name}[{mark}{levels.values[at]}]", None, (index, at)) for at in kept]
                )
            else:
                choices.append([(column.name, column, None) for column in part.columns])
        for backwards in product(*reversed(choices)):  # the first part runs fastest
            names, numeric, cell = zip(*reversed(backwards), strict=True)
            yield Column(
                ":".join(names), term, multiply_all(filter(None, numeric)), tuple(sorted(filter(None, cell)))
            )

    @cached_property
    def _features(self) -> dict[Feature, int]:
        products = [*(column.product for column in self.columns), *self.spec.responses]
        distinct = dict.fromkeys(feature for each in products for feature in each.features)
        return {feature: index for index, feature in enumerate(distinct)}

    @cached_property
    def degree(self) -> int:
        """The highest degree of a feature."""
        return max(feature.degree for feature in self._features)

    def _signed_cells(self, column: Column) -> list[tuple[tuple[tuple[int, int], ...], int]]:
        """A cell's indicator, with each baseline written as 1 minus the other levels.

        That leaves no hidden dependence among the basis columns that a model uses.
        """
        signed: list[tuple[tuple[tuple[int, int], ...], int]] = [((), 1)]
        for factor, level in column.cell:
            others = ((((factor, other),), -1) for other in range(1, len(self.levels[factor])))
            choices = [(((factor, level),), 1)] if level else [((), 1), *others]
            signed = [(cell + more, sign * flip) for cell, sign in signed for more, flip in choices]
        return signed

    @cached_property
    def expansion(self) -> Expansion:
        first_response = len(self.names)
        responses = [Column(each.name, each.name, each) for each in self.spec.responses]
        places, factors, multipliers = [], [], []
        for row, column in [*enumerate(self.columns), *enumerate(responses, first_response)]:
            features = column.product.features
            check_size(math.prod(feature.degree + 1 for feature in features))
            variables = [self.tile_column[feature.variable] for feature in features]
            numbers, cells = [self._features[feature] for feature in features], self._signed_cells(column)
            for powers in product(*(range(feature.degree + 1) for feature in features)):
                monomial = tuple(sorted(v for v, k in zip(variables, powers, strict=True) for _ in range(k)))
                for cell, sign in cells:
                    places.append((row, self.basis.index(monomial, cell)))
                    factors.append(list(zip(numbers, powers, strict=True)))
                    multipliers.append(sign * column.product.multiplier)
        for offset in range(len(self.sparse_names)):
            places.append((len(self.columns) + offset, self.basis.first_sparse + offset))
            factors.append([])
            multipliers.append(1.0)
        depth = max(map(len, factors))
        described = [
            (self.tile_column[f.variable], f.degree * (f.kind in ("raw", "center")), f.kind == "raw")
            for f in self._features
        ]
        return Expansion(
            np.array(described, np.int64),
            np.array(places, np.int64),
            np.array([each + [(-1, 0)] * (depth - len(each)) for each in factors], np.int64),
            np.array(multipliers, np.float64),
        )

    def in_basis(self, units: np.ndarray, sample: Moments | None = None) -> Columns:
        """The model's columns for these units. `sample` is what center(), scale() and poly() learn from."""
        expansion, predictors = self.expansion, len(self.names)
        polynomials = np.zeros((len(expansion.features), self.degree + 1), np.complex128)
        if self.spec.learns:
            assert sample is not None
            for feature, index in self._features.items():
                if feature.kind != "raw":
                    polynomials[index, : feature.degree + 1] = self._learn(feature, sample)
        entries, exponents = expand(expansion, units, polynomials, predictors + len(self.spec.responses))
        layout = self.basis.layout
        return Columns(layout, expansion.places, entries, exponents, predictors, self.spec.intercept)

    def _learn(self, feature: Feature, sample: Moments) -> np.ndarray:
        """A feature's coefficients: zᵏ less its projection on the lower powers, then normalised."""
        degree, variable = feature.degree, self.tile_column[feature.variable]
        powers = [self.basis.index((variable,) * k) for k in range(degree + 1)]
        gram, noise = sample.gram[np.ix_(powers, powers)], 2e-14 * sample.norms[powers]
        # As a response, the last power comes back unnormalised: z - mean.
        inverse, squares = orthogonalise(gram, degree + (feature.kind != "center"), noise)
        if feature.kind == "center":
            return inverse[degree]
        if not squares.all():
            raise DataError(
                f"{feature.kind}() needs more than {degree} different values of {feature.variable.text}."
            )
        # poly() has length 1, and scale() has standard deviation 1.
        squared = (sample.weight_sum - 1 if feature.kind == "scale" else 1) * sample.tally.weight_unit
        return multiply(inverse[degree][:, None], np.array([[math.sqrt(squared)]], np.complex128), False)[
            :, 0
        ]


_without_factors = lru_cache(maxsize=64)(Design)


def design_of(spec: Spec, levels: tuple[Levels, ...] = ()) -> Design:
    return Design(spec, levels) if levels else _without_factors(spec)

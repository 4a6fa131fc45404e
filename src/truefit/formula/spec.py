"""`Spec`: a formula bound to the kinds of its columns. It is all that is known before the rows are read."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

from truefit import limits
from truefit.errors import FormulaError, LimitError
from truefit.formula.batch import Field, Kind
from truefit.formula.expressions import LEARNED, Expression, column
from truefit.formula.parser import parse
from truefit.formula.parts import Factor, Numeric, Part, Product, as_product, interpret


class Recipe(NamedTuple):
    """Plain data from which a `Spec` is built, and rebuilt when a model is loaded."""

    formula: str | None  # None for a matrix: `others` are then its columns, as terms
    others: tuple[str, ...]  # the columns that `.` stands for
    kinds: tuple[Field, ...] = ()  # columns that are not numbers
    degree: int = 1
    interactions: bool = False
    weights: str | None = None
    # The mean and divisor of each center() or scale() that is buried in other arithmetic.
    learned: tuple[tuple[float, float], ...] = ()
    # The rest applies to a matrix only.
    intercept: bool = True
    responses: tuple[str, ...] = ()
    sparse: bool = False


class Term(NamedTuple):
    name: str
    parts: tuple[Part, ...]


@dataclass(frozen=True, eq=False)
class Spec:
    recipe: Recipe
    intercept: bool
    terms: tuple[Term, ...]
    responses: tuple[Product, ...]

    def __reduce__(self) -> tuple[object, ...]:
        return build_spec, (self.recipe,)

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """The columns that are not numbers."""
        return dict(self.recipe.kinds)

    @cached_property
    def products(self) -> list[Product]:
        """The numeric columns of all the terms."""
        parts = dict.fromkeys(part for term in self.terms for part in term.parts)
        return [product for part in parts if isinstance(part, Numeric) for product in part.columns]

    @cached_property
    def predictors(self) -> tuple[Expression, ...]:
        """The numeric variables of the terms."""
        return _variables(self.products)

    @cached_property
    def variables(self) -> tuple[Expression, ...]:
        """The predictors, then the variables that only a response uses. Variable v is tile column v + 1."""
        return tuple(dict.fromkeys(self.predictors + _variables(self.responses)))

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        parts = (part for term in self.terms for part in term.parts)
        return tuple(dict.fromkeys(part for part in parts if isinstance(part, Factor)))

    @cached_property
    def separate_responses(self) -> int:
        """The number of responses if each is a variable of its own, else 0."""
        count = len(self.responses)
        simple = all(len(response.features) == 1 for response in self.responses)
        return count if simple and len(self.variables) == len(self.predictors) + count else 0

    @cached_property
    def buried(self) -> tuple[Expression, ...]:
        """Each center() or scale() inside a variable, inner ones first. They need a pass of their own."""
        nodes = (node for variable in self.variables if variable.arguments for node in variable.walk())
        return tuple(dict.fromkeys(node for node in nodes if node.op in LEARNED))

    @cached_property
    def learns(self) -> bool:
        """Whether a column depends on statistics of the whole data."""
        products = (*self.products, *self.responses)
        return any(feature.kind != "raw" for product in products for feature in product.features)

    def field(self, name: str) -> Field:
        """How a column is read for arithmetic."""
        return name, "time" if self.kinds.get(name) == "time" else "number"

    def _fields(self, variables: Iterable[Expression]) -> list[Field]:
        fields = [self.field(name) for variable in variables for name in variable.columns()]
        for factor in self.factors:
            bare = factor.expression.op == "column"
            fields += [(name, "label") if bare else self.field(name) for name in factor.expression.columns()]
        return fields

    @cached_property
    def predictor_fields(self) -> tuple[Field, ...]:
        """The columns that a prediction needs."""
        return tuple(dict.fromkeys(self._fields(self.predictors)))

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        """The columns that a fit needs."""
        weights: list[Field] = [] if self.recipe.weights is None else [(self.recipe.weights, "number")]
        return tuple(dict.fromkeys(self._fields(self.variables) + weights))


def _variables(products: Iterable[Product]) -> tuple[Expression, ...]:
    return tuple(dict.fromkeys(feature.variable for product in products for feature in product.features))


class _Kinds(dict[str, Kind]):
    def __missing__(self, name: str) -> Kind:
        return "number"


@lru_cache(maxsize=64)
def build_spec(recipe: Recipe) -> Spec:
    kinds = _Kinds(recipe.kinds)
    if len(recipe.others) > limits.WIDE_COLUMNS:
        raise LimitError(f"{len(recipe.others):,} columns are past the limit of {limits.WIDE_COLUMNS:,}.")
    if recipe.formula is None:
        factors: Sequence[tuple[Expression, ...]] = [(column(name),) for name in recipe.others]
        factors = [] if recipe.sparse else factors
        responses, intercept = [column(name) for name in recipe.responses], recipe.intercept
    else:
        formula = parse(recipe.formula, recipe.others)
        factors, responses, intercept = formula.terms, [formula.response], formula.intercept
    if (responses[0],) in factors:
        raise FormulaError(f"The response {responses[0].text} is also a predictor. Take it off the right.")
    terms = [_term([interpret(factor, kinds) for factor in term]) for term in factors]
    if not (terms or intercept or recipe.sparse):
        raise FormulaError("The model has no terms and no intercept, so there is nothing to fit.")
    if recipe.degree > 1 or recipe.interactions:
        terms = _with_powers(terms, recipe.degree, recipe.interactions)
    return Spec(recipe, intercept, tuple(terms), tuple(as_product(y, kinds) for y in responses))


def _term(parts: Sequence[Part]) -> Term:
    return Term(":".join(part.name for part in parts), tuple(parts))


def _raised(part: Numeric, degree: int) -> Numeric:
    if len(part.columns) > 1:
        raise FormulaError(f"{part.name} is already a polynomial: use either it or the degree option.")
    name = f"{part.name}^{degree}"
    return part if degree == 1 else Numeric(name, (part.columns[0].power(degree, name),))


def _with_powers(terms: list[Term], degree: int, interactions: bool) -> list[Term]:
    """Follow each term that has one numeric part with its powers; then add the cross terms."""
    mains = [term.parts[0] for term in terms if len(term.parts) == 1 and isinstance(term.parts[0], Numeric)]
    count = len(terms) * degree
    if interactions:
        count = math.comb(len(mains) + degree, degree) if degree > 1 else math.comb(len(mains) + 1, 2)
    if count > limits.COLUMNS:
        raise LimitError(
            f"Degree {degree}{' with interactions' * interactions} on {len(mains):,} columns makes "
            f"{count:,} terms; the limit is {limits.COLUMNS:,}. Lower the degree or use fewer columns."
        )
    grown = []
    for term in terms:
        grown.append(term)
        if sum(isinstance(part, Numeric) for part in term.parts) == 1:
            for k in range(2, degree + 1):
                grown.append(_term([_raised(p, k) if isinstance(p, Numeric) else p for p in term.parts]))
    choose = combinations_with_replacement if degree > 1 else combinations
    for order in range(2, max(degree, 2) + 1 if interactions else 0):
        for chosen in choose(range(len(mains)), order):
            if len(powers := Counter(chosen)) > 1:
                grown.append(_term([_raised(mains[index], k) for index, k in powers.items()]))
    unique: dict[frozenset[Part], Term] = {}
    for term in grown:
        unique.setdefault(frozenset(term.parts), term)
    return sorted(unique.values(), key=lambda term: len(term.parts))


def multiply_all(products: Iterable[Product]) -> Product:
    return reduce(lambda a, b: a.times(b, "") if a.features else b, products, Product("", ()))

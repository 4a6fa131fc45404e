"""Binding a formula or a matrix, and the columns that options name, to a source."""

from collections.abc import Sequence
from typing import Any

from truefit.errors import FormulaError, OptionError, check_whole
from truefit.formula.batch import Field
from truefit.formula.expressions import Expression
from truefit.formula.parser import parse, tokenize
from truefit.formula.parts import check_degree
from truefit.formula.spec import Recipe, Spec, build_spec
from truefit.sources import Source
from truefit.sources.arrays import Extended, MatrixSource
from truefit.sources.compact_dates import compact_date


def attach(source: Source, **options: Any) -> tuple[Source, dict[str, str | None]]:
    """Options such as `weights` name a column or give an array. Returns the source with the arrays set
    beside it, and the column name of each option."""
    names: dict[str, str | None] = {}
    arrays = {}
    for option, value in options.items():
        if value is None or isinstance(value, str):
            names[option] = value and source.resolve(value)
        elif _are_columns(value, source):
            raise OptionError(
                f"{option} takes the name of one column, or a value for each row, not {value!r}."
            )
        else:
            names[option] = name = beside_name(option)
            arrays[name] = value
    return Extended(source, arrays) if arrays else source, names


def _are_columns(value: Any, source: Source) -> bool:
    is_short = isinstance(value, list | tuple) and 0 < len(value) <= 3
    return is_short and all(isinstance(item, str) and item in source.names for item in value)


def beside_name(option: str) -> str:
    """The column name of an array that was passed as an option."""
    return f"<{option}>"


def check_formula(formula: object) -> None:
    if not isinstance(formula, str):
        raise FormulaError(
            f"The first argument is a formula such as 'y ~ x', not a {type(formula).__name__}. "
            "For arrays, use fit_xy(X, y)."
        )


def bind_formula(
    formula: str,
    source: Source,
    degree: int = 1,
    interactions: bool = False,
    weights: str | None = None,
    reserved: Sequence[str | None] = (),
) -> Spec:
    """`.` stands for every column but the response's, the weights and the `reserved` ones."""
    check_formula(formula)
    degree = _checked_degree(degree)
    tokens = tokenize(formula)
    parsed = parse(formula, tuple(source.names) * ("." in tokens))
    typed = [name for token in tokens if isinstance(token, Expression) for name in token.columns()]
    spelling = {source.resolve(name): name for name in typed}
    others: tuple[str, ...] = ()
    if "." in tokens:
        taken = {weights, *reserved, *map(source.resolve, parsed.response.columns())}
        others = tuple(spelling.get(name, name) for name in source.names if name not in taken)
        parsed = parse(formula, others)
    factors = [parsed.response, *(factor for term in parsed.terms for factor in term)]
    used = dict.fromkeys(name for factor in factors for name in factor.columns())
    kinds = _kinds(source, list(used))
    if times := {name for name, kind in kinds if kind == "time"}:
        for factor in factors:
            _refuse_digits_of_dates(factor, times)
    return build_spec(Recipe(formula, others, kinds, degree, bool(interactions), weights))


def _refuse_digits_of_dates(factor: Expression, times: set[str]) -> None:
    """Refuse arithmetic such as date > 20240131 or date % 100, which takes a date for its digits."""
    for node in factor.walk():
        if len(node.arguments) != 2 or node.op in ("*", "/", "**", "list"):
            continue
        for date, other in (node.arguments, node.arguments[::-1]):
            if date.op != "column" or date.value not in times or other.op != "constant":
                continue
            if compact_date(other.value) or (node.op in ("%", "//") and other.value in (100, 10_000)):
                raise FormulaError(
                    f"{date.value!r} holds dates, which count in days from 1970-01-01, so {node.text} does "
                    "not see their digits. Write a date as its day (2024-01-01 is 19723), or add a column."
                )


def bind_matrix(
    source: Source,
    names: tuple[str, ...],
    responses: tuple[str, ...],
    degree: int = 1,
    interactions: bool = False,
    weights: str | None = None,
    intercept: bool = True,
) -> Spec:
    degree = _checked_degree(degree)
    plain = isinstance(source, MatrixSource)
    kinds, sparse = () if plain else _kinds(source, names), isinstance(source, MatrixSource) and source.sparse
    return build_spec(
        Recipe(
            None, names, kinds, degree, bool(interactions), weights, (), bool(intercept), responses, sparse
        )
    )


def _checked_degree(degree: int) -> int:
    check_whole("degree", degree)
    check_degree(degree)
    return int(degree)


def _kinds(source: Source, names: Sequence[str]) -> tuple[Field, ...]:
    return tuple((name, kind) for name in names if (kind := source.kind(name)) != "number")

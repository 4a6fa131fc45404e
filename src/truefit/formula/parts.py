"""What one factor of a term stands for: numeric columns, or a set of categories."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from truefit import limits
from truefit.errors import FormulaError, LimitError, suggest
from truefit.formula.batch import MICROSECONDS_PER_DAY, Kind, Level
from truefit.formula.expressions import LEARNED, Expression, check_numeric


class Feature(NamedTuple):
    """A polynomial in one variable: a raw power, its centred or scaled self, or an orthogonal one."""

    variable: Expression
    kind: Literal["raw", "center", "scale", "poly"]
    degree: int


class Product(NamedTuple):
    """A numeric column. Keeping it as a product lets the core form it in double-double."""

    name: str
    features: tuple[Feature, ...]
    multiplier: float = 1.0

    def times(self, other: "Product", name: str) -> "Product":
        powers: dict[Expression, int] = {}
        for feature in self.features + other.features:
            if feature.kind == "raw":
                powers[feature.variable] = powers.get(feature.variable, 0) + feature.degree
        rest = [feature for feature in self.features + other.features if feature.kind != "raw"]
        features = (*(Feature(variable, "raw", degree) for variable, degree in powers.items()), *rest)
        check_degree(sum(feature.degree for feature in features))
        return Product(name, features, self.multiplier * other.multiplier)

    def power(self, degree: int, name: str) -> "Product":
        check_degree(degree)
        result = self._replace(name=name)
        for _ in range(degree - 1):
            result = result.times(self, name)
        return result


@dataclass(frozen=True)
class Numeric:
    name: str
    columns: tuple[Product, ...]


@dataclass(frozen=True)
class Factor:
    name: str
    expression: Expression  # a column, or arithmetic whose distinct values are the levels
    explicit: bool = False  # written with C()
    baseline: Level | None = None
    levels: tuple[Level, ...] | None = None  # if the formula lists them


Part = Numeric | Factor


def check_degree(degree: int) -> None:
    if degree > limits.DEGREE:
        raise LimitError(f"A term of degree {degree} is past the limit of {limits.DEGREE}.")


def interpret(expression: Expression, kinds: Mapping[str, Kind]) -> Part:
    """The meaning of a factor, given what each column holds."""
    if expression.op == "column" and kinds[expression.value] == "label":
        return Factor(expression.text, expression)
    if expression.op == "C":
        return _explicit_factor(expression)
    if expression.op == "poly":
        return _polynomial(expression, kinds)
    return Numeric(expression.text, (as_product(expression, kinds),))


def as_product(expression: Expression, kinds: Mapping[str, Kind]) -> Product:
    """Numeric arithmetic, with its outer products, whole powers, center() and scale() left uncomputed."""
    check_numeric(expression)
    name, op, arguments = expression.text, expression.op, expression.arguments
    constants: list[Any] = [argument.value if argument.op == "constant" else None for argument in arguments]
    if op == "I":
        return as_product(arguments[0], kinds)._replace(name=name)
    if op in LEARNED:
        variable, unit = _variable(arguments[0], kinds)
        if op == "center":
            return Product(name, (Feature(variable, "center", 1),), unit)
        return Product(name, (Feature(variable, "scale", 1),))
    if op == "**" and constants[1] in range(1, limits.DEGREE + 1):
        return as_product(arguments[0], kinds).power(int(constants[1]), name)
    if op == "*" and all(argument.columns() for argument in arguments):
        return as_product(arguments[0], kinds).times(as_product(arguments[1], kinds), name)
    for side in (1, 0) if op == "*" else (1,) if op == "/" else ():
        if (constant := constants[side]) and 1e-30 < abs(constant) < 1e30:
            multiplier = Product("", (), constant if op == "*" else 1 / constant)
            return as_product(arguments[1 - side], kinds).times(multiplier, name)
    variable, unit = _variable(expression, kinds)
    return Product(name, (Feature(variable, "raw", 1),), unit)


def _variable(expression: Expression, kinds: Mapping[str, Kind]) -> tuple[Expression, float]:
    """The variable and its unit. A time is read in whole microseconds, and modelled in days."""
    check_numeric(expression)
    is_time = expression.op == "column" and kinds[expression.value] == "time"
    return expression, 1 / MICROSECONDS_PER_DAY if is_time else 1.0


def _arguments(call: Expression, positional: tuple[str, ...], named: tuple[str, ...] = ()) -> dict[str, Any]:
    given = dict(zip(positional, call.arguments, strict=False))
    if len(call.arguments) > len(positional):
        raise FormulaError(f"{call.text} has too many arguments; it takes {', '.join(positional)}.")
    for name, value in call.value:
        if name not in positional + named or name in given:
            raise FormulaError(f"{call.text} cannot take {name!r}. {suggest(name, positional + named)}")
        given[name] = value
    if positional[0] not in given:
        raise FormulaError(f"{call.text} needs its argument {positional[0]!r}.")
    return given


def _constant(expression: Expression, call: Expression) -> Any:
    if expression.op != "constant":
        raise FormulaError(f"In {call.text}, {expression.text} must be a number or text in quotes.")
    return expression.value


def _polynomial(call: Expression, kinds: Mapping[str, Kind]) -> Numeric:
    given = _arguments(call, ("x", "degree", "raw"))
    degree = _constant(given["degree"], call) if "degree" in given else 1
    if type(degree) is not int or degree < 1:
        raise FormulaError(f"The degree in {call.text} must be a whole number, 1 or more.")
    check_degree(degree)
    if "raw" in given and _constant(given["raw"], call):
        base = as_product(given["x"], kinds)
        columns = [base.power(k + 1, f"{call.text}[{k}]") for k in range(degree)]
    else:
        variable, _ = _variable(given["x"], kinds)
        columns = [
            Product(f"{call.text}[{k}]", (Feature(variable, "poly", k),)) for k in range(1, degree + 1)
        ]
    return Numeric(call.text, tuple(columns))


def _explicit_factor(call: Expression) -> Factor:
    given = _arguments(call, ("data", "contrasts"), ("levels", "base"))
    check_numeric(given["data"])
    if any(node.op in LEARNED for node in given["data"].walk()):
        raise FormulaError(f"center() and scale() cannot be used inside {call.text}.")
    baseline = given.get("base", given.get("contrasts"))
    if baseline is not None and baseline.op in ("contr.treatment", "Treatment"):
        chosen = [*baseline.arguments, *(value for _, value in baseline.value)]
        baseline = chosen[0] if chosen else None
    levels = None
    if "levels" in given:
        levels = tuple(dict.fromkeys(_constant(level, call) for level in given["levels"].arguments))
        if given["levels"].op != "list" or not levels:
            raise FormulaError(f"In {call.text}, levels must be a list, such as ['low', 'high'].")
    return Factor(call.text, given["data"], True, baseline and _constant(baseline, call), levels)

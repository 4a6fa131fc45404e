"""The arithmetic inside a term, such as `log(x + 1)`: read by `ast`, checked against a closed list,
and computed by NumPy. Nothing is ever executed."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from truefit import limits
from truefit.errors import FormulaError, LimitError, suggest

FUNCTIONS = {
    name: getattr(np, name)
    for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "sin", "cos", "tan", "abs")
}
LEARNED = ("center", "scale")  # these depend on the whole column
_STRUCTURAL = ("I", "C", "poly", "contr.treatment", "Treatment")
_OPERATORS: dict[type, tuple[str, Any]] = {
    ast.Add: ("+", np.add),
    ast.Sub: ("-", np.subtract),
    ast.Mult: ("*", np.multiply),
    ast.Div: ("/", np.divide),
    ast.FloorDiv: ("//", np.floor_divide),
    ast.Mod: ("%", np.mod),
    ast.Pow: ("**", np.power),
    ast.USub: ("negate", np.negative),
    ast.UAdd: ("keep", np.positive),
    ast.Lt: ("<", np.less),
    ast.LtE: ("<=", np.less_equal),
    ast.Gt: (">", np.greater),
    ast.GtE: (">=", np.greater_equal),
    ast.Eq: ("==", np.equal),
    ast.NotEq: ("!=", np.not_equal),
}
_UFUNCS = FUNCTIONS | dict(_OPERATORS.values())

NAME = r"[^\W\d][\w.]*"
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
QUOTED = r"""`[^`]*`|'[^']*'|"[^"]*\""""
_TOKEN = re.compile(rf"{QUOTED}|{NUMBER}|{NAME}|\^")


@dataclass(frozen=True)
class Expression:
    """A tree whose `op` is "column", "constant", an operator or a function."""

    op: str
    arguments: tuple["Expression", ...] = ()
    value: Any = None  # a column's name, a constant, or a call's keywords as (name, Expression) pairs
    text: str = field(default="", compare=False)

    def walk(self) -> Iterator["Expression"]:
        """Every node, inner ones first."""
        for argument in self.arguments:
            yield from argument.walk()
        yield self

    def columns(self) -> list[str]:
        return [node.value for node in self.walk() if node.op == "column"]


def column(name: str) -> Expression:
    return Expression("column", value=name, text=name)


def parse_expression(text: str) -> Expression:
    """Read a term's inside. `^` means a power, as in R."""
    spellings: dict[str, str] = {}

    # Names become placeholders, so that `my col`, Solar.R and yield are all valid to Python's parser.
    def disguise(match: re.Match[str]) -> str:
        token = match[0]
        if token == "^":
            return "**"
        if token in ("True", "False") or not re.match(rf"`|{NAME}", token):
            return token.replace("\\", "\\\\")
        spellings[placeholder := f"_{len(spellings)}_"] = token
        return f" {placeholder} "

    try:
        tree = ast.parse(" ".join(_TOKEN.sub(disguise, text).splitlines()).strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise FormulaError(
            f"Cannot read {text[:200]!r} in the formula. A column name with spaces or symbols goes in "
            "back-quotes, as in log(`unit price`)."
        ) from None
    except (RecursionError, MemoryError):
        raise too_deep() from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = spellings.get(node.id, node.id)
        elif isinstance(node, ast.keyword):
            node.arg = spellings.get(node.arg or "")
    if _depth(tree) > limits.FORMULA_NESTING:
        raise too_deep()
    return _convert(tree)


def too_deep() -> LimitError:
    return LimitError(f"A formula may nest at most {limits.FORMULA_NESTING} deep. Compute a column first.")


def _depth(tree: ast.AST) -> int:
    level, depth = [tree], 0
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        depth += 1
    return depth


def _convert(node: ast.expr) -> Expression:
    text = ast.unparse(node)

    def operation(operator: ast.AST, *operands: ast.expr) -> Expression:
        return Expression(_OPERATORS[type(operator)][0], tuple(map(_convert, operands)), text=text)

    match node:
        case ast.Name(id=name):
            return Expression("column", value=name.strip("`"), text=text)
        case ast.Constant(value=str() as value):
            return Expression("constant", value=value, text=text)
        case ast.Constant(value=int() | float() as number) if abs(number) < 1e308:
            return Expression("constant", value=number, text=text)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return Expression("list", tuple(map(_convert, items)), text=text)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float()) as operand):
            return Expression("constant", value=-_convert(operand).value, text=text)
        case ast.UnaryOp(op=unary, operand=operand) if type(unary) in _OPERATORS:
            return operation(unary, operand)
        case ast.BinOp(left=left, op=binary, right=right) if type(binary) in _OPERATORS:
            return operation(binary, left, right)
        case ast.Compare(left=left, ops=[comparison], comparators=[right]) if type(comparison) in _OPERATORS:
            return operation(comparison, left, right)
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=keywords):
            function, known = name.removeprefix("np."), (*FUNCTIONS, *LEARNED, *_STRUCTURAL)
            if function not in known:
                raise FormulaError(
                    f"Unknown function {name!r} in the formula. {suggest(name, known)} "
                    "A column name with brackets goes in back-quotes, as in `price (EUR)`."
                )
            if function in (*FUNCTIONS, *LEARNED, "I") and (len(arguments) != 1 or keywords):
                raise FormulaError(f"{name}() takes exactly one argument, not as in {text}.")
            options = tuple((keyword.arg, _convert(keyword.value)) for keyword in keywords)
            return Expression(function, tuple(map(_convert, arguments)), options, text)
    raise FormulaError(f"{text[:200]!r} is not allowed in a formula: use arithmetic, columns and functions.")


def check_numeric(expression: Expression) -> None:
    """Refuse an expression that `evaluate` cannot compute."""
    for node in expression.walk():
        if node.op not in (*_UFUNCS, *LEARNED, "I", "column", "constant") or (
            node.op == "constant" and isinstance(node.value, str)
        ):
            raise FormulaError(f"{node.text} cannot be used in arithmetic, as in {expression.text}.")
    if not expression.columns():
        raise FormulaError(f"{expression.text} uses no column. The intercept is written 1.")


def evaluate(
    expression: Expression,
    read: Callable[[str], np.ndarray],
    learned: dict[Expression, tuple[float, float]],
) -> np.ndarray:
    """The float64 value in each row: NaN where an input is missing, infinite where it is undefined.

    `learned` holds the mean and the divisor of each center() or scale() in the expression.
    """
    if expression.op == "column":
        return np.asarray(read(expression.value), np.float64)
    if expression.op == "constant":
        return np.asarray(expression.value, np.float64)
    inputs = [evaluate(argument, read, learned) for argument in expression.arguments]
    if expression.op == "I":
        return inputs[0]
    if expression.op in LEARNED:
        mean, divisor = learned[expression]
        return (inputs[0] - mean) / divisor
    with np.errstate(all="ignore"):
        result = np.asarray(_UFUNCS[expression.op](*inputs), np.float64)
    if all(np.isfinite(values).all() for values in (result, *inputs)):
        return result
    undefined, missing = ~np.isfinite(result), np.False_
    for values in inputs:
        undefined, missing = undefined | np.isinf(values), missing | np.isnan(values)
    return np.where(missing, np.nan, np.where(undefined, np.inf, result))

"""The formula language, `response ~ terms`, with formulaic's operators and term order."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

from truefit import limits
from truefit.errors import FormulaError, LimitError
from truefit.formula.expressions import NAME, NUMBER, QUOTED, Expression, column, parse_expression, too_deep

# A term is a product of factors; the empty one is the intercept. Order within it affects only names.
Term = tuple[Expression, ...]
_Terms = dict[frozenset[Expression], Term]

_TOKEN = re.compile(rf"\s*(?:(?P<call>{NAME}\s*\(|\{{)|(?P<name>`[^`]+`|{NAME})|({NUMBER}|\*\*|\S))")
_BRACKET = re.compile(rf"{QUOTED}|[(){{}}]")
_QUOTING = "A column name with spaces or symbols goes in back-quotes, as in `unit price`."


@dataclass(frozen=True)
class Formula:
    response: Expression
    terms: tuple[Term, ...]  # by order of interaction, without the intercept
    intercept: bool


@lru_cache(maxsize=256)
def tokenize(text: str) -> tuple[str | Expression, ...]:
    """Operators and numbers as text, factors as expressions."""
    if len(text) > limits.FORMULA_CHARACTERS:
        raise LimitError(f"A formula may have {limits.FORMULA_CHARACTERS:,} characters. Try 'y ~ .'.")
    return tuple(_tokens(text.strip()))


def _tokens(text: str) -> Iterator[str | Expression]:
    position = 0
    while match := _TOKEN.match(text, position):
        position = match.end()
        if match["call"]:
            start, position = match.start("call"), _closing_bracket(text, position)
            braced = match["call"] == "{"
            yield parse_expression(text[start + 1 : position - 1] if braced else text[start:position])
        else:
            yield column(match["name"].strip("`")) if match["name"] else match[3]


def _closing_bracket(text: str, position: int) -> int:
    depth = 1
    for match in _BRACKET.finditer(text, position):
        depth += (match[0] in "({") - (match[0] in ")}")
        if depth > limits.FORMULA_NESTING:
            raise too_deep()
        if depth == 0:
            return match.end()
    raise FormulaError(f"A bracket is never closed in the formula {text[:200]!r}.")


@lru_cache(maxsize=256)
def parse(text: str, others: tuple[str, ...] = ()) -> Formula:
    """Read a formula. `others` are the columns that `.` stands for."""
    tokens = tokenize(text)
    if tokens.count("~") != 1:
        raise FormulaError(f"A formula is written 'response ~ predictors', not {text[:200]!r}.")
    if tokens[1:2] != ("~",) or not isinstance(response := tokens[0], Expression):
        raise FormulaError(
            f"One response goes left of '~' in {text[:200]!r}: a column, or an expression such as log(y) or "
            f"I(y / 1000). {_QUOTING}"
        )
    reader = _Reader(tokens[2:], others)
    terms = reader.sum({frozenset(): ()})
    reader.expect(None)
    ordered = sorted((term for term in terms.values() if term), key=len)
    return Formula(response, tuple(ordered), frozenset() in terms)


def _collect(terms: Iterable[Term]) -> _Terms:
    found: _Terms = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    return found


def _cross(left: _Terms, right: _Terms) -> _Terms:
    if len(left) * len(right) <= 20 * limits.COLUMNS:
        crossed = _collect(a + b for a, b in product(left.values(), right.values()))
        if len(crossed) <= limits.COLUMNS:
            return crossed
    raise LimitError(f"The formula expands to more than {limits.COLUMNS:,} terms. Cross fewer columns.")


class _Reader:
    """Recursive descent. From loosest to tightest: + and -, * and /, :, **."""

    def __init__(self, tokens: tuple[str | Expression, ...], others: tuple[str, ...]) -> None:
        self.pending: list[str | Expression | None] = [None, *reversed(tokens)]
        self.others, self.depth = others, 0

    def accept(self, *operators: str) -> str | None:
        return str(self.pending.pop()) if self.pending[-1] in operators else None

    def expect(self, wanted: str | None) -> None:
        if (token := self.pending.pop()) != wanted:
            raise self.unexpected(token)

    def unexpected(self, token: str | Expression | None) -> FormulaError:
        if token is None:
            return FormulaError("The formula ends too soon: a term or a closing bracket is missing.")
        shown = token.text if isinstance(token, Expression) else token
        return FormulaError(
            f"Unexpected {shown!r} in the formula. Join terms with +, and put arithmetic inside I(), as in "
            f"I(2 * x). {_QUOTING}"
        )

    def sum(self, terms: _Terms) -> _Terms:
        sign = self.accept("+", "-") or "+"
        while sign:
            adding = sign == "+"
            while extra := self.accept("+", "-"):
                adding ^= extra == "-"
            if self.accept("0"):  # no intercept: + 0 is - 1
                adding, operand = not adding, _collect([()])
            else:
                operand = self.product()
            for key, term in operand.items():
                if adding:
                    terms.setdefault(key, term)
                else:
                    terms.pop(key, None)
            sign = self.accept("+", "-") or ""
        return terms

    def product(self) -> _Terms:
        terms = self.interaction()
        while operator := self.accept("*", "/"):
            right = self.interaction()
            if operator == "*":
                added = [*right.values(), *_cross(terms, right).values()]
            else:  # a / b nests b within all of a
                added = [*_cross(_collect([sum(terms.values(), ())]), right).values()]
            terms = _collect([*terms.values(), *added])
        return terms

    def interaction(self) -> _Terms:
        terms = self.power()
        while self.accept(":"):
            terms = _cross(terms, self.power())
        return terms

    def power(self) -> _Terms:
        terms = self.atom()
        while operator := self.accept("**", "^"):
            exponent = self.pending.pop()
            if not isinstance(exponent, str):
                raise self.unexpected(exponent)
            if len(terms) == 1:
                name = " * ".join(_quoted(factor) for term in terms.values() for factor in term) or "1"
                raise FormulaError(
                    f"In a formula, {name}{operator}{exponent} would mean just {name}. For the power, write "
                    f"I({name}**{exponent}), or use the degree option."
                )
            if not re.fullmatch("[1-9][0-9]{0,2}", exponent):
                raise FormulaError(f"Terms can be crossed a whole number of times, not {exponent}.")
            base = terms
            for _ in range(min(int(exponent), len(base)) - 1):
                terms = _cross(terms, base)
        return terms

    def atom(self) -> _Terms:
        token = self.pending.pop()
        if isinstance(token, Expression):
            return _collect([(token,)])
        if token == "1":
            return _collect([()])
        if token == ".":
            return _collect((column(name),) for name in self.others)
        if token != "(":
            raise self.unexpected(token)
        self.depth += 1
        if self.depth > limits.FORMULA_NESTING:
            raise too_deep()
        terms = self.sum({})
        self.expect(")")
        self.depth -= 1
        return terms


def _quoted(factor: Expression) -> str:
    return (
        f"`{factor.text}`" if factor.op == "column" and not re.fullmatch(NAME, factor.text) else factor.text
    )

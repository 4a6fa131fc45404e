"""Reading linear restrictions Lβ = c, from text such as "a = b, 2*c + d = 1" or from a matrix."""

import re
from itertools import pairwise
from typing import Any

import numpy as np

from truefit.errors import OptionError, suggest
from truefit.formula.design import Design
from truefit.formula.expressions import NUMBER


def read_restrictions(restrictions: Any, values: Any, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """L and c, without the restrictions that follow from earlier ones."""
    texts = [restrictions] if isinstance(restrictions, str) else restrictions
    if isinstance(texts, list | tuple) and texts and all(isinstance(text, str) for text in texts):
        if values is not None:
            raise OptionError('values goes with a matrix. In text, write the value after "=".')
        rows = np.array([row for text in texts for row in _Reader(text, design).restrictions()])
    else:
        rows = _from_matrix(restrictions, values, len(design.names))
    if not np.isfinite(rows).all():
        raise OptionError("The restrictions must have finite numbers only.")
    rows = rows[_independent(rows)]
    return rows[:, :-1], -rows[:, -1]


def _from_matrix(matrix: Any, values: Any, count: int) -> np.ndarray:
    try:
        left = np.atleast_2d(np.asarray(matrix, np.float64))
        right = np.broadcast_to(np.ravel(np.asarray(0 if values is None else values, np.float64)), len(left))
        if left.shape[1:] == (count,):
            return np.column_stack([left, -right])
    except (TypeError, ValueError):
        pass
    raise OptionError(
        f'Restrictions are text such as "a = b, c = 0", or a matrix with a column for each of the {count:,} '
        "terms, with one of `values` for each row."
    )


def _independent(rows: np.ndarray) -> list[int]:
    """The rows [L, -c] that Gaussian elimination does not reduce to rounding."""
    rest, sizes, kept = rows.copy(), np.abs(rows), []
    for index, row in enumerate(rest):
        row[np.abs(row) <= 1e-15 * sizes[index]] = 0
        if row[:-1].any():
            kept.append(index)
            pivot = np.abs(row[:-1]).argmax()
            change = np.outer(rest[index + 1 :, pivot] / row[pivot], row)
            rest[index + 1 :] -= change
            sizes[index + 1 :] += np.abs(change)
        elif row[-1]:
            raise OptionError(f"Restriction {index + 1} cannot hold, or contradicts those before it.")
    if not kept:
        raise OptionError("The restrictions leave every coefficient free, so there is nothing to test.")
    return kept


class _Reader:
    """A recursive-descent reader. A value is a row [weight of each coefficient, constant]."""

    def __init__(self, text: str, design: Design) -> None:
        self.text, self.at, self.size = text, 0, len(design.names) + 1
        self.columns = design.terms | {name: [index] for index, name in enumerate(design.names)}
        # Names may hold any symbol, so the longest that fits is taken.
        longest = sorted((name for name in self.columns if name in text), key=len, reverse=True)
        ends = (re.escape(name) + r"(?![\w.])" * name[-1].isalnum() for name in longest)
        self.name = "|".join(ends) or "(?!)"

    def restrictions(self) -> list[np.ndarray]:
        found: list[np.ndarray] = []
        while True:
            sides = [self._sum()]
            while self._take("==?"):
                sides.append(self._sum())
            for left, right in pairwise(sides if len(sides) > 1 else [*sides, np.zeros((1, self.size))]):
                found.extend(self._paired(left, right) - right)
            if self._take(r"[,;]?\s*\Z") is not None:
                return found
            if not self._take("[,;]"):
                raise self._error("Expected +, -, *, /, = or a comma.")

    def _take(self, pattern: str) -> str | None:
        match = re.compile(rf"\s*({pattern})").match(self.text, self.at)
        self.at = match.end() if match else self.at
        return match[1] if match else None

    def _error(self, advice: str) -> OptionError:
        rest = self.text[self.at :].strip()
        return OptionError(
            f"Cannot read the restrictions at {repr(rest[:60]) if rest else 'their end'}. {advice}"
        )

    def _paired(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """A term with several columns has a row for each, and pairs with one row or as many."""
        if len(left) != len(right) and min(len(left), len(right)) > 1:
            raise self._error("The terms before this have different numbers of columns.")
        return left

    def _sum(self, depth: int = 0) -> np.ndarray:
        total = self._product(depth)
        while sign := self._take("[-+]"):
            more = self._product(depth)
            total = self._paired(total, more) + (more if sign == "+" else -more)
        return total

    def _product(self, depth: int) -> np.ndarray:
        total = self._atom(depth)
        while operator := self._take("[*/]"):
            factor = self._atom(depth)
            if operator == "*" and factor[:, :-1].any():
                total, factor = factor, total
            if factor[:, :-1].any() or (operator == "/" and not factor.any()):
                raise self._error("Before this, a term may only be multiplied or divided by a number.")
            total = total * factor[0, -1] if operator == "*" else total / factor[0, -1]
        return total

    def _atom(self, depth: int) -> np.ndarray:
        if depth > 40:
            raise self._error("They nest too deep.")
        if not (name := self._take(self.name)) and (quoted := self._take("`[^`]*`")):
            name = quoted[1:-1]
        if name in self.columns:
            rows = np.zeros((len(columns := self.columns[name]), self.size))
            rows[np.arange(len(rows)), columns] = 1
            return rows
        if not name and (number := self._take(NUMBER)):
            return np.append(np.zeros(self.size - 1), float(number))[None]
        if not name and (sign := self._take("[-+]")):
            return self._atom(depth + 1) * (1 if sign == "+" else -1)
        if not name and self._take(r"\("):
            inner = self._sum(depth + 1)
            if not self._take(r"\)"):
                raise self._error("Expected a closing bracket.")
            return inner
        word = name or re.split(r"[-+*/=,;]", self.text[self.at :])[0].strip()
        raise self._error(f"There is no term {word!r}. {suggest(word, self.columns)}")

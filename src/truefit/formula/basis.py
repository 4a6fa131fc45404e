"""The basis that `Moments` are summed in: shifted monomials, each also split over the cells of factors.

It holds every lower term of every model column, and every level of every factor. So it does not
depend on the baselines, means or orthogonal polynomials, which are known only after the last row.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from truefit import limits
from truefit.core.block import Layout
from truefit.errors import LimitError

# Tile columns of variables, sorted and repeated by power: (1, 1, 2) is z₁² z₂, and () is the constant.
Monomial = tuple[int, ...]
# Indices of factors, sorted. Its cells are the combinations of their levels, the last running fastest.
FactorSet = tuple[int, ...]


def check_size(columns: float, limit: int = limits.COLUMNS) -> None:
    if columns > limit:
        raise LimitError(
            f"This model needs {columns:,} columns, counting every level and lower-order term; the limit is "
            f"{limit:,}. Use fewer terms or levels, fit_groups for a model per level, or a penalty if there "
            "are more columns than rows."
        )


def divisors(monomial: Monomial) -> list[Monomial]:
    powers = Counter(monomial)
    check_size(math.prod(power + 1 for power in powers.values()))
    found: list[Monomial] = [()]
    for variable, power in powers.items():
        found = [lower + (variable,) * k for lower in found for k in range(power + 1)]
    return found


class Basis:
    """Columns in order: the constant, the variables, their products, the slots' cells, a CSR's columns."""

    def __init__(
        self,
        variables: int,
        needed: Iterable[tuple[Monomial, FactorSet]],
        level_counts: Sequence[int],
        sparse_columns: int,
    ) -> None:
        self.level_counts = level_counts
        monomials: set[Monomial] = set()
        slots: set[tuple[FactorSet, Monomial]] = set()
        for monomial, factors in needed:
            if len(monomial) > 1 or factors:
                monomials.update(lower := divisors(monomial))
                slots.update((subset, each) for subset in divisors(factors)[1:] for each in lower)
                check_size(len(monomials) + len(slots))
        products = sorted((m for m in monomials if len(m) > 1), key=lambda m: (len(m), m))
        order = [(), *((v,) for v in range(1, variables + 1)), *products]
        self.tile_column = {monomial: index for index, monomial in enumerate(order)}
        self.factor_sets = sorted({factors for factors, _ in slots})

        self.offsets: dict[tuple[FactorSet, Monomial], int] = {}
        size, table = len(order), []
        for factors, monomial in sorted(slots):
            self.offsets[factors, monomial] = size
            table.append((size, self.factor_sets.index(factors), self.tile_column[monomial]))
            size += math.prod(self.shape(factors))
            check_size(size - len(order))
        self.first_sparse, self.size = size, size + sparse_columns

        tile_columns = np.zeros(self.size, np.int64)
        tile_columns[: len(order)] = np.arange(len(order))
        for start, _, source in table:
            tile_columns[start : self.first_sparse] = source
        pairs = [(self.tile_column[monomial[:-1]], monomial[-1]) for monomial in products]
        self.layout = Layout(
            np.array(pairs, np.int64).reshape(-1, 2), np.array(table, np.int64).reshape(-1, 3), tile_columns
        )

    def shape(self, factors: FactorSet) -> list[int]:
        return [self.level_counts[factor] for factor in factors]

    def index(self, monomial: Monomial, cell: Sequence[tuple[int, int]] = ()) -> int:
        """The column of a monomial within a cell, given as sorted (factor, level) pairs."""
        if not cell:
            return self.tile_column[monomial]
        position = 0
        for factor, level in cell:
            position = position * self.level_counts[factor] + level
        return self.offsets[tuple(factor for factor, _ in cell), monomial] + position

    def cells(self, factors: FactorSet, codes: Sequence[np.ndarray]) -> np.ndarray:
        """The cell that each combination of level codes falls in; negative if a code is."""
        cell = codes[0]
        for factor, code in zip(factors[1:], codes[1:], strict=True):
            cell = np.where(code < 0, -1, cell * self.level_counts[factor] + code)
        return cell

    def sources_in(self, other: "Basis", positions: Sequence[np.ndarray]) -> np.ndarray:
        """For each column, the same one in a basis with other levels, or -1.

        `positions[f]` gives the place there of each of our levels of factor f.
        """
        sources = np.arange(self.size)
        for (factors, monomial), start in self.offsets.items():
            grid = np.meshgrid(*(positions[factor] for factor in factors), indexing="ij")
            cells = other.cells(factors, [axis.ravel() for axis in grid])
            theirs = other.offsets[factors, monomial]
            sources[start : start + len(cells)] = np.where(cells < 0, -1, theirs + cells)
        return sources

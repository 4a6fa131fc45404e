"""`Moments`: all that a linear model needs to know about a set of rows. Two of them merge into one."""

from dataclasses import dataclass, replace

import numpy as np

from truefit.core.kernels import tiles
from truefit.core.kernels.linalg import add_into


@dataclass(frozen=True, eq=False)
class Tally:
    """What a scan saw, apart from the cross-products. Arrays hold the weights first, then each variable."""

    units: np.ndarray  # [(2⁻ᵉ, centre), 1 + V]: z = x 2⁻ᵉ - centre
    rounding: np.ndarray  # [1 + V]: relative precision of the input
    ranges: np.ndarray  # [(least, greatest), 1 + V], over the rows used
    counts: np.ndarray  # indexed by the names in `tiles`

    @property
    def used(self) -> int:
        return int(self.counts[tiles.USED])

    @property
    def missing(self) -> int:
        return int(self.counts[tiles.MISSING])

    @property
    def zero_weight(self) -> int:
        return int(self.counts[tiles.ZERO_WEIGHT])

    @property
    def left_out_checksum(self) -> int:
        """The sum of the positions of the rows left out."""
        return int(self.counts[tiles.CHECKSUM])

    @property
    def weight_unit(self) -> float:
        """The power of four by which the weights were multiplied."""
        return float(self.units[0, 0])

    @property
    def log_weight_sum(self) -> float:
        """Σ log w over the rows used."""
        return float(self.counts[tiles.LOG_WEIGHT] - self.used * np.log(self.weight_unit))

    def after(self, earlier: "Tally") -> "Tally":
        """The same tally, with its rows' positions counted on from those of `earlier`."""
        counts, offset = self.counts.copy(), earlier.used + earlier.missing + earlier.zero_weight
        counts[tiles.CHECKSUM] += offset * (self.missing + self.zero_weight)
        return replace(self, counts=counts)

    def merge(self, other: "Tally") -> "Tally":
        low, high = np.minimum(self.ranges[0], other.ranges[0]), np.maximum(self.ranges[1], other.ranges[1])
        rounding = np.maximum(self.rounding, other.rounding)
        units = self.units if self.used else other.units  # with no rows, units were never chosen
        return Tally(units, rounding, np.array([low, high]), self.counts + other.counts)


@dataclass(frozen=True, eq=False)
class Moments:
    """G = Σ w z zᵀ over the rows, in double-double, for the basis z = [1, shifted columns, cells]."""

    gram: np.ndarray
    tally: Tally

    @property
    def weight_sum(self) -> float:
        return float(self.gram[0, 0].real) / self.tally.weight_unit

    @property
    def norms(self) -> np.ndarray:
        """The weighted length of each basis column."""
        return np.sqrt(np.abs(self.gram.diagonal().real))

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows. They must share their basis and units."""
        gram = self.gram.copy()
        add_into(gram, other.gram)
        return Moments(gram, self.tally.merge(other.tally))

    def rearranged(self, sources: np.ndarray) -> "Moments":
        """The same rows in a basis whose column k is our column sources[k], or is empty where that is -1."""
        gram = self.gram[np.ix_(sources, sources)]
        gram[sources < 0] = 0
        gram[:, sources < 0] = 0
        return replace(self, gram=gram)

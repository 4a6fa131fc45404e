"""`Spread`: the size of each column on its own, where there are too many for their cross-products."""

from typing import Any, NamedTuple

import numpy as np

_CELLS = 1 << 18  # of a dense matrix at a time


class Spread(NamedTuple):
    rows: int
    weight: float  # Σ w
    mean: np.ndarray
    variance: np.ndarray  # Σ w (x - mean)² / Σ w; exactly 0 for a constant column
    largest: np.ndarray  # max |x|

    @classmethod
    def of(cls, x: Any, weights: np.ndarray) -> "Spread":
        """For a dense or canonical CSR matrix, and weights that are not all zero."""
        weight, size = float(weights.sum()), x.shape[1]
        if isinstance(x, np.ndarray):
            step = max(_CELLS // size, 1)
            parts = [slice(start, start + step) for start in range(0, len(x), step)]
            mean = weights @ x / weight
            squares = np.sum([weights[part] @ (x[part] - mean) ** 2 for part in parts], axis=0)
            largest = np.maximum(x.max(axis=0), -x.min(axis=0))
        else:
            each, largest = np.repeat(weights, np.diff(x.indptr)), np.zeros(size)
            mean = np.bincount(x.indices, each * x.data, size) / weight
            of_zeros = weight - np.bincount(x.indices, each, size)
            squares = np.bincount(x.indices, each * (x.data - mean[x.indices]) ** 2, size)
            squares = squares + np.where(of_zeros > 1e-12 * weight, of_zeros, 0) * mean**2
            np.maximum.at(largest, x.indices, np.abs(x.data))
        return cls(len(weights), weight, mean, _beyond_rounding(squares / weight, mean), largest)

    def merge(self, other: "Spread") -> "Spread":
        """The variance of both is the mean of the variances plus the variance of the means."""
        weight = self.weight + other.weight
        share, shift = other.weight / weight, other.mean - self.mean
        mean, largest = self.mean + share * shift, np.maximum(self.largest, other.largest)
        variance = (1 - share) * self.variance + share * other.variance + share * (1 - share) * shift**2
        return Spread(self.rows + other.rows, weight, mean, _beyond_rounding(variance, mean), largest)


def _beyond_rounding(variance: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return np.where(variance > (1e-13 * mean) ** 2, variance, 0.0)

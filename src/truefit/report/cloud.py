"""`Cloud`: any number of points in bounded memory. Two clouds merge into one."""

import math
from dataclasses import dataclass

import numpy as np

# Past this many points, dots hide each other and density reads better.
MOST_DOTS = 20_000


@dataclass(frozen=True, eq=False)
class Cloud:
    """The points themselves while they are few, and then the centroid and count of each occupied cell.

    A lone outlier has a cell to itself, so it keeps its place.
    """

    x: np.ndarray
    y: np.ndarray
    count: np.ndarray
    span: np.ndarray  # the least and greatest x
    cells: int  # at most, along an axis

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, count: np.ndarray | None = None, cells: int = 256) -> "Cloud":
        """The points whose coordinates are both finite, each `count` times."""
        count = np.ones(len(x)) if count is None else count
        if not (kept := np.isfinite(x) & np.isfinite(y)).all():
            x, y, count = x[kept], y[kept], count[kept]
        span = np.array([x.min(initial=np.inf), x.max(initial=-np.inf)])
        return cls(x, y, count, span, cells)._thinned()

    @property
    def total(self) -> int:
        return int(self.count.sum())

    def merge(self, other: "Cloud") -> "Cloud":
        x, y, count = map(np.concatenate, ((self.x, other.x), (self.y, other.y), (self.count, other.count)))
        span = np.array([min(self.span[0], other.span[0]), max(self.span[1], other.span[1])])
        return Cloud(x, y, count, span, self.cells)._thinned()

    def grid(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cell edges along x and along y, and each point's cell, with x running fastest."""
        (x_edges, across), (y_edges, up) = _bins(self.x, self.cells), _bins(self.y, self.cells)
        return x_edges, y_edges, up * (len(x_edges) - 1) + across

    def _thinned(self) -> "Cloud":
        if self.total <= MOST_DOTS:
            return self
        cell = self.grid()[2]
        count = np.bincount(cell, self.count)
        used = count > 0
        # Centroids are taken about a point of the cloud, so that a far offset costs no digits.
        x, y = (
            np.bincount(cell, (v - v[0]) * self.count)[used] / count[used] + v[0] for v in (self.x, self.y)
        )
        return Cloud(x, y, count[used], self.span, self.cells)


def _bins(values: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Cells a power of two wide, from zero, so that those of a part nest in those of the whole."""
    low, high = float(values.min()), float(values.max())
    least = max((high - low) / most, max(abs(low), abs(high)) * 2**-48, 1e-300)
    step = math.ldexp(1.0, math.frexp(least)[1])
    # The small lead keeps a centroid of round values in its cell despite rounding.
    places = np.floor(values / step + 2**-10)
    first = places.min()
    return np.arange(first, places.max() + 2) * step, (places - first).astype(np.intp)

"""Inverse prediction: the x at which a calibration curve f gives a measured y.

Its interval holds each x whose prediction band holds y:  |y - f(x)| ≤ t* √(se(x)² + s² / (m w)),
for a y that is the mean of m readings of weight w. For a straight line that is Fieller's interval.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from truefit.errors import DataError
from truefit.inference.curve import Curve
from truefit.inference.distributions import t_critical
from truefit.inference.estimate import Estimate
from truefit.inference.intervals import observation_errors
from truefit.inference.tables import Table, concatenate

_CHUNK = 1024  # values of y that are compared with the whole grid at once


def inverse_table(
    estimate: Estimate, y: Any, level: float = 0.95, replicates: Any = 1, weights: Any = None
) -> Table:
    """A row for each y: y, x, stderr (by the delta method), lower, upper, extrapolated, and a note."""
    estimate.require_classical("Inverse prediction")
    critical, curve = t_critical(level, estimate.test_df), Curve(estimate)
    try:
        measured = np.array(y, np.float64).ravel()
        counts = np.broadcast_to(np.asarray(replicates, np.float64), len(measured))
    except (TypeError, ValueError):
        raise DataError("y must be numbers, and replicates one number or one for each y.") from None
    if np.isinf(measured).any() or not (counts >= 1).all():
        raise DataError("y must be finite, and replicates 1 or more.")
    noise = observation_errors(estimate, weights, len(measured)) / np.sqrt(counts)
    chunks = [slice(at, at + _CHUNK) for at in range(0, max(len(measured), 1), _CHUNK)]
    return concatenate([_invert(curve, measured[rows], noise[rows], critical) for rows in chunks])


def _invert(curve: Curve, y: np.ndarray, noise: np.ndarray, critical: float) -> Table:
    grid, last = curve.grid, len(curve.grid) - 1
    above = np.searchsorted(curve.sign * curve.fit, curve.sign * y).clip(1, last)
    reached = (curve.fit.min() <= y) & (y <= curve.fit.max())
    root = _bisect(lambda v: curve.sign * (curve.at(v)[0] - y) <= 0, grid[above - 1], grid[above])
    root[~reached] = np.nan

    def holds(fit: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return np.abs(y - fit) <= critical * np.hypot(errors, noise)

    held, places = holds(curve.fit[:, None], curve.errors[:, None]), np.arange(last + 1)[:, None]
    # The limits enclose the root and every trusted point that holds y, then go on while points do.
    trusted = held & curve.trusted[:, None]
    first = np.minimum(np.where(trusted, places, last).min(axis=0), above)
    final = np.maximum(np.where(trusted, places, 0).max(axis=0), above - 1)
    below = np.where(~held & (places < first), places, -1).max(axis=0)
    beyond = np.where(~held & (places > final), places, last + 1).min(axis=0)
    inner = np.array(
        [np.minimum(grid[below.clip(None, last - 1) + 1], root), np.maximum(grid[beyond.clip(1) - 1], root)]
    )
    limits = _bisect(lambda v: holds(*curve.at(v)), inner, grid[np.clip([below, beyond], 0, last)])
    limits = curve.to_x(limits)
    limits[0, below < 0], limits[1, beyond > last] = -curve.direction * np.inf, curve.direction * np.inf
    with np.errstate(all="ignore"):
        stderr = np.hypot(curve.at(root)[1], noise) / np.abs(curve.slope(root))
    limits[:, np.isnan(stderr)] = np.nan

    outside = ~np.isnan(y) & ~curve.covers(root)
    cases = {
        "y is missing": np.isnan(y),
        "the curve does not reach this y": ~reached,
        "the weight is missing": np.isnan(noise) & (critical > 0),
        "no finite interval: the curve is too flat or too uncertain here": np.isinf(limits).any(axis=0),
        "outside the calibrated range": outside,
    }
    lower, upper = limits[:: curve.direction]
    return {
        "y": y,
        "x": curve.for_user(curve.to_x(root)),
        "stderr": stderr / curve.unit,
        "lower": curve.for_user(lower),
        "upper": curve.for_user(upper),
        "extrapolated": outside,
        "note": np.select(list(cases.values()), list(cases), "").tolist(),
    }


def _bisect(holds: Callable[[np.ndarray], np.ndarray], inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """The last point from `inside` towards `outside` at which a condition holds."""
    for _ in range(52):
        middle = inside + (outside - inside) / 2
        good = holds(middle)
        inside, outside = np.where(good, middle, inside), np.where(good, outside, middle)
    return inside

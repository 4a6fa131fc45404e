"""Checking the units that a sample chose against what the whole pass saw."""

import numpy as np

from truefit.core.moments import Moments, Tally


def in_range(moments: Moments) -> bool:
    """Whether no sum of squares overflowed, or came so near underflow that it lost digits."""
    squares = moments.gram.diagonal().real
    if not sum(listed := squares.tolist()) < 1e250:  # for a few columns, lists are quicker than NumPy
        return False
    if min(listed) > 1e-250:
        return True
    low, high = moments.tally.ranges
    return not ((squares[squares > 0] <= 1e-250).any() or (squares[: len(low)][low < high] == 0).any())


def units_from_ranges(tally: Tally) -> np.ndarray:
    """The same centres, with scales that bring every variable within ±2."""
    units = tally.units.copy()
    centres = units[1, 1:] / units[0, 1:]
    reach = np.abs(tally.ranges[:, 1:] / 2 - centres / 2).max(axis=0)
    scales = np.ldexp(1.0, -np.clip(np.frexp(reach)[1], -1000, 1000))
    units[0, 1:] = np.where(reach > 0, scales, units[0, 1:])
    units[1, 1:] = centres * units[0, 1:]
    return units

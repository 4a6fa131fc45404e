"""A column of arbitrary cells, held as its distinct values so that each is interpreted only once."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

# Below this many rows a dict is quicker than the array operations of `group_keys`.
FEW_ROWS = 2_000
_SAMPLED_KEYS = 4_096
_SLOT_BITS = 16
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it spreads keys over the top bits
_TILE = 32_768  # keys whose temporaries fit in the cache


class Cells(NamedTuple):
    codes: np.ndarray  # index into `values`; -1 where missing
    values: Sequence[Any]  # may repeat, and may hold spellings of "missing"
    categorical: bool = False  # its type says that it holds categories, whatever they look like
    ordered: bool = False  # the user chose the order of `values`


class Gapped(NamedTuple):
    """Integers with missing values. As floats they would make other levels, and lose digits."""

    integers: np.ndarray
    missing: np.ndarray


# A column before it is given a kind. An array holds numbers, booleans, datetime64 or timedelta64.
RawColumn = np.ndarray | Gapped | Cells


def with_gaps(array: np.ndarray, missing: np.ndarray) -> RawColumn:
    """Numbers or booleans, of which those marked `missing` are to be ignored."""
    if array.dtype.kind == "f":
        return np.where(missing, np.nan, array)
    if array.dtype.kind == "b":
        return Cells(np.where(missing, -1, array.view(np.int8)), [False, True], categorical=True)
    return Gapped(array, missing)


def cells_of(items: Sequence[Any]) -> Cells:
    """Python objects as cells. Raises TypeError if one of them is a list or the like."""
    codes, index = _coded(items)
    if (0 in index or 1 in index) and bool in set(map(type, items)):
        # True == 1, but a boolean among numbers is not the number.
        codes, index = _coded([(item, type(item)) for item in items])
        return Cells(codes, [item for item, _ in index])
    return Cells(codes, list(index))


def _coded(items: Sequence[Any]) -> tuple[np.ndarray, dict[Any, int]]:
    index: dict[Any, int] = defaultdict(count().__next__)
    return np.fromiter(map(index.__getitem__, items), np.int32, len(items)), index


def cells_of_array(array: np.ndarray) -> Cells:
    """A 1-D array of text or objects as cells."""
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8", "replace")
    if len(array) >= FEW_ROWS and array.dtype.kind in "UO":
        keys = _text_keys(array) if array.dtype.kind == "U" else _identities(array)
        if cells := group_keys(keys, lambda rows: array[rows].tolist()):
            return cells
    return cells_of(array.tolist())


def cells_of_typed(array: np.ndarray) -> Cells:
    """An array of numbers or times as cells, for use as categories."""
    if array.dtype.kind in "mM":
        array = array.astype(f"{array.dtype.kind}8[us]")  # finer units would become bare integers
    if array.dtype.kind == "i" and len(array) and int(array.max()) - int(low := array.min()) < 4 * len(array):
        offsets = np.subtract(array, low, dtype=np.intp)  # such as store numbers: count, and do not sort
        seen = np.bincount(offsets) > 0
        codes = (np.cumsum(seen, dtype=np.int32) - 1).take(offsets, mode="clip")
        return Cells(codes, (np.flatnonzero(seen) + low).tolist())
    if len(array) >= FEW_ROWS:
        keys = array.astype(np.float64 if array.dtype.kind == "f" else np.int64, copy=False).view(np.uint64)
        if cells := group_keys(keys, lambda rows: array[rows].tolist()):
            return cells
    values, codes = np.unique(array, return_inverse=True)
    return Cells(codes, values.tolist())


def _text_keys(array: np.ndarray) -> np.ndarray:
    letters = np.ascontiguousarray(array).view(np.uint32).reshape(len(array), -1)
    factors = np.random.default_rng(0).integers(2**64, size=letters.shape[1], dtype=np.uint64) | np.uint64(1)
    return np.einsum("ij,j->i", letters, factors)


def _identities(array: np.ndarray) -> np.ndarray:
    """The address of each object. Equal strings in a column are usually the very same object."""
    return np.frombuffer(np.ascontiguousarray(array).data, np.uint64)


def group_keys(keys: np.ndarray, values_at: Callable[[np.ndarray], list[Any]]) -> Cells | None:
    """Cells from a 64-bit key for each row, or None if there are too many distinct keys to gain by it.

    The keys of a sample go in a table, which every row then looks itself up in. Only rows that miss
    are sorted.
    """
    step = max(1, len(keys) // _SAMPLED_KEYS) | 1
    sample = keys[::step]
    known, firsts = np.unique(sample, return_index=True)
    if 2 * len(known) > len(sample):
        return None
    shift = np.uint64(64 - _SLOT_BITS)
    table = np.zeros(1 << _SLOT_BITS, np.intp)
    table[known * _GOLDEN >> shift] = np.arange(len(known))
    codes, missed = np.empty(len(keys), np.int32), np.empty(len(keys), bool)
    for start in range(0, len(keys), _TILE):
        tile = slice(start, start + _TILE)
        slots = keys[tile] * _GOLDEN
        slots >>= shift
        codes[tile] = found = table.take(slots.view(np.intp), mode="clip")  # clip is the quickest mode
        np.not_equal(known.take(found, mode="clip"), keys[tile], out=missed[tile])
    rest = np.flatnonzero(missed)
    _, rest_firsts, rest_codes = np.unique(keys[rest], return_index=True, return_inverse=True)
    codes[rest] = len(known) + rest_codes
    return Cells(codes, values_at(np.concatenate([firsts * step, rest[rest_firsts]])))

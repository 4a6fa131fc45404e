"""Turning an array that already has a type into numbers, times or labels."""

import numpy as np

from truefit.formula.batch import Kind, Labels
from truefit.sources.cells import Cells, Gapped, cells_of_typed
from truefit.sources.dates import array_microseconds


def kind_of_array(array: np.ndarray | Gapped) -> Kind:
    if isinstance(array, Gapped):
        return "number"
    return "label" if array.dtype.kind == "b" else "time" if array.dtype.kind == "M" else "number"


def convert_array(array: np.ndarray | Gapped, kind: Kind) -> np.ndarray | Labels | Cells:
    """A typed array in the kind asked for, or as cells if its values must be looked at one by one."""
    if isinstance(array, Gapped):
        if kind == "number":
            return np.where(array.missing, np.nan, array.integers)
        cells = cells_of_typed(array.integers[~array.missing])
        codes = np.full(len(array.missing), -1, np.int32)
        codes[~array.missing] = cells.codes
        return Cells(codes, cells.values)
    stored = array.dtype.kind
    if kind == "number" and stored in "fiu":
        return array
    if kind == "number" and stored in "bm":
        return array.view(np.uint8) if stored == "b" else array / np.timedelta64(1, "D")
    if kind == "time" and stored == "M":
        return array_microseconds(array)
    if kind == "label" and stored == "b":
        return Labels(array.view(np.int8), (False, True))
    return cells_of_typed(array)

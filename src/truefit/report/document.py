"""The pieces of a document, apart from any format. Their text is never markup: each format escapes it."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from truefit.report.numbers import ABSENT, p_value, r_squared, significant

Table = Mapping[str, np.ndarray | Sequence[Any]]
Formats = Mapping[str, Callable[[float], str]]

_USUAL_FORMATS: Formats = {
    "p": p_value,
    "t": partial(significant, digits=4),
    "r2": r_squared,
    "adj_r2": r_squared,
}
# Controls, surrogates and line separators; then the marks that reorder the text after them.
_UNSAFE_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_UNSAFE_DIRECTIONS = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")


class Facts(NamedTuple):
    """Labelled statements, one to a line."""

    pairs: Sequence[tuple[str, str]]


class Figures(NamedTuple):
    """Labelled numbers, several to a line."""

    pairs: Sequence[tuple[str, str]]


class Grid(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[bool]  # for each column: it is set to the right


class Notes(NamedTuple):
    sentences: Sequence[str]


Piece = Facts | Figures | Grid | Notes


def grid_of(table: Table, formats: Formats | None = None) -> Grid:
    """A table's cells as text. `formats` says how to write the floats of some columns."""
    chosen = {**_USUAL_FORMATS, **(formats or {})}
    cells, numeric = [], []
    for name, column in table.items():
        is_time = isinstance(column, np.ndarray) and column.dtype.kind in "mM"
        values = column.tolist() if isinstance(column, np.ndarray) and not is_time else list(column)
        cells.append([_cell(value, chosen.get(name, significant)) for value in values])
        numeric.append(any(isinstance(v, int | float | np.number) and type(v) is not bool for v in values))
    return Grid(list(table), list(zip(*cells, strict=True)), numeric)


def _cell(value: object, write: Callable[[float], str]) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto"))
    if isinstance(value, float | np.floating):
        return write(float(value))
    return ABSENT if value is None else str(value)


def harmless(text: str) -> str:
    """`text` with each character that could steer a terminal or break a line spelt out, as in \\x1b."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if _is_unsafe(c) else c for c in text)


def _is_unsafe(character: str) -> bool:
    return (
        unicodedata.category(character) in _UNSAFE_CATEGORIES
        or unicodedata.bidirectional(character) in _UNSAFE_DIRECTIONS
    )

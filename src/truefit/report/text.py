"""Documents as plain text for a terminal."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from truefit.report.document import Facts, Figures, Grid, Notes, Piece, harmless

LINE = 100


def width(text: str) -> int:
    """Terminal cells: two for a wide character, none for a combining one."""
    if text.isascii():
        return len(text)
    visible = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)


def aligned(rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> list[list[str]]:
    """The cells, padded to the width of their column."""
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, room: int, right: bool) -> str:
        padding = " " * (room - width(cell))
        return padding + cell if right else cell + padding

    return [list(map(padded, row, widths, numeric)) for row in rows]


def as_text(piece: Piece) -> str:
    match piece:
        case Facts(pairs):
            leads = aligned([[harmless(label) + "  "] for label, _ in pairs], [False])
            return "\n".join(map(_wrapped, (_phrases(v) for _, v in pairs), (lead for (lead,) in leads)))
        case Figures(pairs):
            return _wrapped((harmless(f"{label} {value}") for label, value in pairs), "", "   ")
        case Grid(header, rows, numeric):
            cells = aligned([list(map(harmless, row)) for row in (header, *rows)], numeric)
            cells.insert(1, ["-" * width(cell) for cell in cells[0]])
            return "\n".join("  ".join(row).rstrip() for row in cells)
        case Notes(sentences):
            return "\n".join(_wrapped(harmless(sentence).split(" "), "- ") for sentence in sentences)


def _phrases(text: str) -> list[str]:
    """Where a line may break: between the terms of a sum, and after a clause."""
    return re.split(r" (?=[+-] )|(?<=[,;]) ", harmless(text))


def _wrapped(words: Iterable[str], lead: str, gap: str = " ") -> str:
    lines: list[str] = []
    for word in words:
        if lines and width(lead + lines[-1] + gap + word) <= LINE:
            lines[-1] += gap + word
        else:
            lines.append(word)
    return lead + ("\n" + " " * width(lead)).join(lines)

"""Rendering a document or a plain table in a chosen format."""

from collections.abc import Sequence

from truefit.errors import check_choice
from truefit.report.document import Formats, Piece, Table, grid_of
from truefit.report.markup import as_html, as_latex, as_markdown
from truefit.report.text import as_text

_WRITERS = {"text": as_text, "markdown": as_markdown, "latex": as_latex, "html": as_html}


class Rendered(str):
    """Text that shows as itself at a prompt, and formatted in a notebook."""

    language = "text"

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str | None:
        return str(self) if self.language == "html" else None

    def _repr_markdown_(self) -> str | None:
        return str(self) if self.language == "markdown" else None


def render(pieces: Sequence[Piece], format: str = "text") -> Rendered:
    check_choice("format", format, _WRITERS)
    rendered = Rendered("\n\n".join(_WRITERS[format](piece) for piece in pieces if piece[0]))
    rendered.language = format
    return rendered


def render_table(table: Table, format: str = "text", formats: Formats | None = None) -> Rendered:
    """A plain table, with floats to six significant digits unless `formats` has their column."""
    return render([grid_of(table, formats)], format)

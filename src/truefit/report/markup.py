"""Documents as Markdown, LaTeX and HTML, in which every name shows as it was typed."""

import html
import re
from collections.abc import Sequence

from truefit.report.document import Facts, Figures, Grid, Notes, Piece, harmless
from truefit.report.text import aligned

# Between spaces * and ~ mean nothing to Markdown, and nor does _ inside a word.
_MARKDOWN_MARKS = re.compile(r"[\\`\[\]<>|&$]|(?<! )[*~]|[*~](?! )|(?<![^\W_])_|_(?![^\W_])")
_LATEX_MARKS = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # after \\ or \item they would be read as options
    | {
        "\\": r"\textbackslash{}",
        "~": r"$\sim$",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
        "²": r"\textsuperscript{2}",
    }
)


def _markdown(text: str) -> str:
    return _MARKDOWN_MARKS.sub(r"\\\g<0>", harmless(text))


def as_markdown(piece: Piece) -> str:
    match piece:
        case Facts(pairs):
            return "  \n".join(f"**{_markdown(label)}:** {_markdown(value)}" for label, value in pairs)
        case Figures(pairs):
            return ", ".join(_markdown(f"{label} {value}") for label, value in pairs)
        case Grid(header, rows, numeric):
            cells = aligned([list(map(_markdown, row)) for row in (header, *rows)], numeric)
            rules = ["-" * max(len(cell) - 1, 1) for cell in cells[0]]
            cells.insert(1, [r + ":" if right else ":" + r for r, right in zip(rules, numeric, strict=True)])
            return "\n".join(f"| {' | '.join(row)} |" for row in cells)
        case Notes(sentences):
            return "\n".join(f"- {_markdown(sentence)}" for sentence in sentences)


def _latex(text: str) -> str:
    escaped = harmless(text).translate(_LATEX_MARKS)
    escaped = re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # doubled, these would join into one sign
    return re.sub(r"(?<![^ (])-(?= ?\d)", "$-$", escaped)


def as_latex(piece: Piece) -> str:
    """It needs no package."""
    match piece:
        case Facts(pairs):
            lines = (rf"\textbf{{{_latex(label)}:}} {_latex(value)}" for label, value in pairs)
            return "\\noindent " + " \\\\\n".join(lines)
        case Figures(pairs):
            return "\\noindent " + ", ".join(_latex(f"{label} {value}") for label, value in pairs)
        case Grid(header, rows, numeric):
            cells = aligned([list(map(_latex, row)) for row in (header, *rows)], numeric)
            head, *body = (" & ".join(row) + r" \\" for row in cells)
            begin = rf"\begin{{tabular}}{{{''.join('r' if right else 'l' for right in numeric)}}}"
            table = [begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
            return "\n".join([r"\begin{center}\small", *table, r"\end{center}"])
        case Notes(sentences):
            items = (rf"\item {_latex(sentence)}" for sentence in sentences)
            return "\n".join([r"\begin{itemize}", *items, r"\end{itemize}"])


def _html(text: str) -> str:
    return html.escape(harmless(text), quote=False)


def _html_row(tag: str, cells: Sequence[str], numeric: Sequence[bool]) -> str:
    sides = ("right" if right else "left" for right in numeric)
    parts = (f'<{tag} style="text-align:{s}">{_html(c)}</{tag}>' for c, s in zip(cells, sides, strict=True))
    return f"<tr>{''.join(parts)}</tr>"


def as_html(piece: Piece) -> str:
    match piece:
        case Facts(pairs):
            lines = (f"<b>{_html(label)}</b> {_html(value)}" for label, value in pairs)
            name, inside = "facts", "".join(f"<div>{line}</div>" for line in lines)
        case Figures(pairs):
            lines = (f"<span>{_html(label)} <b>{_html(value)}</b>&emsp;</span>" for label, value in pairs)
            name, inside = "figures", f"<p>{' '.join(lines)}</p>"
        case Grid(header, rows, numeric):
            head, body = _html_row("th", header, numeric), (_html_row("td", row, numeric) for row in rows)
            name, inside = (
                "grid",
                "\n".join([f"<table><thead>{head}</thead><tbody>", *body, "</tbody></table>"]),
            )
        case Notes(sentences):
            name, inside = "notes", f"<ul>{''.join(f'<li>{_html(s)}</li>' for s in sentences)}</ul>"
    # The two "ignore" classes keep a notebook from typesetting a name such as $x$.
    return f'<div class="truefit-{name} tex2jax_ignore mathjax_ignore">{inside}</div>'
